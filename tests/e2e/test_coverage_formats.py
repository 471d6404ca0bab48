"""Each format of coverage, read by the programs that it is meant for."""
import html
import json
import os
import re
from xml.etree import ElementTree

import pytest
from coverage_support import PATHS, coverage, lcov, line_with, record
from support import corpus, cross_compile, cstrace, run, tool

FORMATS = ['text', 'json', 'lcov', 'cobertura', 'html', 'markdown']
HOSTILE = '<script>alert("é&\'|")<'


def write_all(folder, *arguments, **options):
    folder.mkdir(exist_ok=True)
    cstrace('coverage', *arguments, *(f'--format={name}={folder}/report.{name}' for name in FORMATS), **options)
    return {name: folder / f'report.{name}' for name in FORMATS}


@pytest.fixture(scope='module')
def trace(tmp_path_factory):
    folder = tmp_path_factory.mktemp('formats')
    (folder / 'paths.c').write_text(PATHS.read_text())
    return record(cross_compile(folder / 'paths', 'paths.c', cwd=folder), 'aaaxxxxxd')


@pytest.fixture(scope='module')
def reports(trace):
    return write_all(trace.parent / 'reports', trace, cwd=trace.parent)


def test_output_is_the_same_each_time_and_on_each_engine(trace, reports, tmp_path):
    again = write_all(tmp_path, trace, '--engine', 'opencsd', '--jobs', 1, cwd=trace.parent)
    for name in FORMATS:
        assert again[name].read_bytes() == reports[name].read_bytes(), name
        assert 'emulat' in reports[name].read_text(), name


def test_lcov_and_genhtml_read_the_same_totals(trace, reports, tmp_path):
    totals = coverage(trace)['totals']
    added = lcov('lcov', '--rc', 'lcov_branch_coverage=1', '-a', reports['lcov'], '-a', reports['lcov'],
                 '-o', tmp_path / 'sum.info')
    drawn = lcov('genhtml', '--branch-coverage', '-o', tmp_path / 'html', reports['lcov'])
    for done in added, drawn:
        assert done.stderr == ''
        for kind, ratio in totals.items():
            assert f'({ratio["covered"]} of {ratio["total"]} {kind})' in done.stdout


def test_diff_cover_reads_cobertura(trace, reports):
    def git(*arguments):
        run(tool('git'), '-c', 'user.name=test', '-c', 'user.email=test@invalid', *arguments, cwd=trace.parent)

    git('init', '-q', '-b', 'base')
    git('commit', '-q', '--allow-empty', '-m', 'Start')
    git('add', 'paths.c')
    xml = reports['cobertura'].with_suffix('.xml')
    xml.write_bytes(reports['cobertura'].read_bytes())
    run(tool('diff-cover'), xml, '--compare-branch', 'base', '--json-report', 'diff.json', cwd=trace.parent)
    found = json.loads((trace.parent / 'diff.json').read_text())['src_stats']['paths.c']
    assert found['violation_lines'] == [line_with(PATHS, 'banana')]
    line = ElementTree.parse(xml).find(f'.//class/lines/line[@number="{line_with(PATHS, "== " + repr("b"))}"]')
    assert line.get('condition-coverage') == '50% (1/2)'


@pytest.mark.parametrize('doubt, word', [
    ({'gaps': [{'cause': 'wrapped', 'count': 2, 'detail': 'etr0'}], 'complete': False}, 'wrapped'),
    ({'filtered': True}, 'address filter'),
])
def test_every_format_says_when_it_does_not_know(trace, tmp_path, doubt, word):
    stored = tmp_path / 'profile.json'
    stored.write_text(json.dumps({**json.loads(cstrace('profile', trace, '--format', 'json').stdout), **doubt}))
    written = write_all(tmp_path, stored, '--require-complete', status=1)
    assert json.loads(written.pop('json').read_text())['complete'] is False
    for name, path in written.items():
        assert re.search(f'{word}.*may still have run', path.read_text()), name
    assert 'never' not in written['text'].read_text()
    assert lcov('lcov', '--summary', written['lcov']).stderr == ''


def test_a_wrapped_trace_from_the_drivers_is_not_complete():
    report = coverage(corpus('perf/wrapped.data'), '--symfs', corpus('perf/symfs'), '--require-complete', status=1)
    assert 'wrapped' in {gap['cause'] for gap in report['gaps']}


def in_chromium(page, steps, folder):
    """Runs the body of an async function in the page, and returns its result."""
    driver = f'''<script type="module">
        const $ = (selector) => document.querySelector(selector);
        const texts = (selector) => [...document.querySelectorAll(selector)].map((node) => node.textContent);
        const moved = () => new Promise((resolve) => addEventListener('hashchange', resolve, {{ once: true }}));
        document.body.textContent = JSON.stringify(await (async () => {{ {steps} }})());
        </script>'''
    driven = folder / 'driven.html'
    driven.write_text(page.read_text() + driver)
    done = run(tool('chromium'), '--headless', '--disable-gpu', '--disable-quic', '--no-first-run', '--disable-sync',
               '--disable-background-networking', '--disable-component-update', f'--user-data-dir={folder}/browser',
               *(['--no-sandbox'] if os.geteuid() == 0 else []), '--virtual-time-budget=5000', '--dump-dom',
               driven.as_uri(), timeout=120)
    return json.loads(html.unescape(re.search(r'<body[^>]*>(.*)</body>', done.stdout, re.S)[1]))


def test_html_shows_a_known_branch_in_chromium(reports, tmp_path):
    apples, bananas = (line_with(PATHS, f"== '{letter}'") for letter in 'ab')
    seen = in_chromium(reports['html'], f'''
        $('#files tbody a').click();
        await moved();
        $('#line-{apples} .branch').click();
        $('#next-miss').click();
        await moved();
        return {{ apples: texts('#line-{apples} .branch span'), bananas: texts('#line-{bananas} .branch .never'),
                 marks: texts('#line-{apples} .mark, #line-{bananas} .mark, #line-{bananas + 1} .mark'),
                 instructions: texts('.instructions code'), current: $('.current').id }};''', tmp_path)
    assert seen['apples'] == ['↗ 6', '↓ 3']
    assert seen['bananas'] == ['↓ 0']
    assert seen['marks'] == ['✓', '◐', '✕']
    assert [text.split()[0] for text in seen['instructions']][-2:] == ['cmp', 'b.ne']
    assert seen['current'] == f'line-{line_with(PATHS, "digit > ")}'


def test_characters_that_reorder_text_or_break_xml_are_escaped(tmp_path):
    name = 'a\u202e\uffff.c'
    (tmp_path / name).write_text('int main(int c, char** v) {\n  return c > 1 && v[1][0];\n}\n')
    written = write_all(tmp_path / 'reports', record(cross_compile(tmp_path / 'app', name, cwd=tmp_path)), cwd=tmp_path)
    assert ElementTree.parse(written['cobertura']).find('.//class').get('filename') == r'a\u202e\uffff.c'
    for format in 'text', 'markdown', 'html', 'lcov':
        assert '\u202e' not in written[format].read_text(), format


def test_hostile_names_stay_text_in_every_format(tmp_path):
    name = f'{HOSTILE}/script>.c'
    comment = f'// {HOSTILE}/script> <!-- ]]> \x1b[2J'
    (tmp_path / HOSTILE).mkdir()
    (tmp_path / name).write_bytes(f'int odd(int n) {{\n  if (n) return 1;  {comment} '.encode() + b'\xff\n'
                                  b'  return 0; }\nint main(void) { return odd(0); }\n')
    (tmp_path / 'plain.c').write_text('int plain(void) { return 0; }\n')
    # No compiler takes such a name, but a binary can hold one.
    function = b'<script>"&\'\xc3\xa9\n,\xff</script>'
    program = cross_compile(tmp_path / 'app', f'-Dodd={"o" * len(function)}', f'./{name}', 'plain.c', cwd=tmp_path)
    program.write_bytes(program.read_bytes().replace(b'o' * len(function), function))
    written = write_all(tmp_path / 'reports', record(program), cwd=tmp_path)

    report = json.loads(written['json'].read_text())
    assert report['files'][0]['path'] == name
    assert report['files'][0]['functions'][0]['name'] == function.decode(errors='replace')

    source = ElementTree.parse(written['cobertura']).find('.//class[@filename!="plain.c"]')
    assert source.get('filename') == name
    assert source.find('.//method').get('name').startswith('<script>"&\'é')

    lcov = written['lcov'].read_text(errors='replace')
    assert f'SF:{tmp_path}/{name}\n' in lcov
    assert all(re.match(r'[A-Z]+:|end_of_record$', line) for line in lcov.splitlines())

    text = written['text'].read_text(errors='replace')
    assert name in text and '\x1b' not in text

    markdown = written['markdown'].read_text()
    assert set(re.findall(r'</?(\w+|!)', markdown)) == {'details', 'summary', 'code'}
    assert f'{name}:2' in html.unescape(markdown).replace('\\|', '|')

    seen = in_chromium(written['html'], '''
        const order = [texts('#files tbody a')];
        $('#files thead button').click();
        order.push(texts('#files tbody a'));
        $('#files tbody tr:last-child a').click();
        await moved();
        $('#line-2 .count').click();
        return { order, scripts: document.querySelectorAll('script:not([type])').length, title: texts('#file-name'),
                 line: texts('#line-2 code'), names: texts('#functions a, .instructions h3') };''', tmp_path)
    assert seen['order'] == [[name, 'plain.c'], ['plain.c', name]]
    assert (seen['scripts'], seen['title']) == (0, [name])
    assert comment in seen['line'][0]
    assert seen['names'] == [function.decode(errors='replace'), 'main', function.decode(errors='replace')]
