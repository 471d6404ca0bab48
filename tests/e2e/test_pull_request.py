"""Coverage of a diff, the formats that reviewers read, and the project's configuration file."""
import json
import os
import re
import shutil
from xml.etree import ElementTree

import pytest
from coverage_support import line_with, record
from support import CSTRACE, ROOT, cross_compile, cstrace, run, tool

BEFORE = '''volatile int effect;
void old(int n) {
    if (n > 5)
        effect = 1;  // old miss
}
void sign(int n) {
    effect = 2;
}
void test_old(void) { old(0); }
void test_sign(void) { sign(1); }
int main(void) {
    test_old();
    test_sign();
}
'''
AFTER = BEFORE.replace('    effect = 2;\n', '    // A comment.\n    if (n < 0)\n        effect = 3;  // new miss\n'
                                            '    effect = 4;  // new hit\n')
NAME = 'src/café "1".c'


def git(folder, *arguments):
    return run(tool('git'), '-c', 'user.name=test', '-c', 'user.email=test@invalid', *arguments, cwd=folder).stdout


@pytest.fixture(scope='module')
def project(tmp_path_factory):
    """A repository whose last commit renames and changes a source, with a trace of that in build/perf.data."""
    folder = tmp_path_factory.mktemp('project')
    for name in 'src', 'build':
        (folder / name).mkdir()
    (folder / 'src/old.c').write_text(BEFORE)
    git(folder, 'init', '-q', '-b', 'main')
    git(folder, 'add', '.')
    git(folder, 'commit', '-qm', 'Before')
    (folder / 'src/old.c').unlink()
    (folder / NAME).write_text(AFTER)
    (folder / 'README').write_text('Words.\n')
    git(folder, 'add', '.')
    git(folder, 'commit', '-qm', 'After')
    (folder / 'change.diff').write_text(git(folder, 'diff', 'HEAD^'))
    record(cross_compile(folder / 'build/app', f'../{NAME}', cwd=folder / 'build')).rename(folder / 'build/perf.data')
    return folder


def of_diff(project, diff, *arguments, **options):
    options.setdefault('cwd', project)
    return cstrace('coverage', project / 'build/perf.data', '--diff', '-', *arguments, input=diff, **options)


def adding(name, *lines):
    return f'--- /dev/null\n+++ b/{name}\n@@ -0,0 +1,{len(lines)} @@\n' + ''.join(f'+{line}\n' for line in lines)


def counts(done):
    return {line['line']: line['count'] for file in json.loads(done.stdout)['files'] for line in file['lines']}


CHANGED = {8: 1, 9: 0, 10: 1}


@pytest.mark.parametrize('command', [['diff', 'HEAD^'], ['diff', '--no-prefix', '-U0', 'HEAD^'], ['show'],
                                     ['format-patch', '--stdout', '-1'], ['-c', 'core.quotePath=off', 'show']],
                         ids=' '.join)
def test_only_the_changed_lines_count_however_git_writes_them(project, command):
    diff = git(project, *command)
    assert counts(of_diff(project, diff, '--format', 'json')) == CHANGED
    assert counts(of_diff(project, diff.replace('\n', '\r\n'), '--format', 'json')) == CHANGED


@pytest.mark.parametrize('folder', ['build', 'src', '..'])
def test_the_diff_finds_its_files_from_any_folder(project, folder):
    assert counts(of_diff(project, git(project, 'show'), '--format', 'json', cwd=project / folder)) == CHANGED


def test_diff_u_needs_no_repository(project, tmp_path):
    (tmp_path / 'old.c').write_text(BEFORE)
    for new in NAME, project / NAME:
        diff = run('diff', '-u', tmp_path / 'old.c', new, cwd=project, status=1).stdout
        assert counts(of_diff(project, diff, '--format', 'json')) == CHANGED


def test_gates_judge_the_change_alone(project):
    diff = git(project, 'show')
    of_diff(project, diff, '--fail-under-line', 66, '--fail-under-branch', 50)
    assert '66.6% (2 of 3)' in of_diff(project, diff, '--fail-under-line', 67, status=1).stderr
    cstrace('coverage', 'build/perf.data', '--fail-under-line', 67, cwd=project)


@pytest.mark.parametrize('diff', ['', adding('README', 'Words.'), adding('src/win32.c', '/* Only', ' * words. */'),
                                  adding('src/api.h', 'int sign(int);')], ids=['empty', 'text', 'comment', 'header'])
def test_a_diff_with_no_code_passes_and_says_so(project, diff, tmp_path):
    formats = [f'--format={name}={tmp_path}/{name}'
               for name in ('markdown', 'html', 'json', 'lcov', 'cobertura', 'sonarqube')]
    done = of_diff(project, diff, '--fail-under-line', 100, '--fail-under-branch', 100, '--format', 'text', *formats)
    for text in done.stdout, (tmp_path / 'markdown').read_text(), (tmp_path / 'html').read_text():
        assert 'The diff adds or changes no code' in text
        assert ('api.h' in text) == ('api.h' in diff)
    assert 'changes no code' in of_diff(project, diff, '--format', 'lcov').stderr


def test_a_changed_source_in_no_binary_is_named_and_fails_a_gate(project):
    diff = git(project, 'show') + adding('src/new.c', 'int untested(void) { return 1; }')
    assert json.loads(of_diff(project, diff, '--format', 'json').stdout)['diff']['unbuilt_sources'] == ['src/new.c']
    for name in 'text', 'markdown', 'html', 'lcov', 'cobertura', 'sonarqube':
        assert 'src/new.c is changed, and is in no binary' in of_diff(project, diff, '--format', name).stdout
    assert 'error: src/new.c' in of_diff(project, diff, '--fail-under-line', 1, status=1).stderr
    assert 'left out by' in of_diff(project, diff, '--fail-under-line', 1, '--exclude', 'new.c').stdout


def gate_on_lines(folder, name, numbers, program, status=1):
    text = (folder / name).read_text().splitlines()
    diff = (f'--- a/{name}\n+++ b/{name}\n@@ -{numbers[0] - 1},0 +{numbers[0]},{len(numbers)} @@\n'
            + ''.join(f'+{text[number - 1]}\n' for number in numbers))
    return cstrace('coverage', record(program), '--diff', '-', '--fail-under-line', 100, '--fail-under-branch', 100,
                   input=diff, cwd=folder, status=status).stderr


def test_a_header_that_was_compiled_through_a_link_is_found(tmp_path):
    (tmp_path / 'real.h').write_text('static int f(int x) {\n  if (x > 5)\n    return 77;\n  return 0;\n}\n')
    (tmp_path / 'link.h').symlink_to('real.h')
    (tmp_path / 'app.c').write_text('#include "link.h"\nint main(void) { return f(0); }\n')
    program = cross_compile(tmp_path / 'app', 'app.c', cwd=tmp_path)
    assert 'line coverage is 50.0% (1 of 2)' in gate_on_lines(tmp_path, 'real.h', [2, 3], program)


def test_a_new_operand_is_gated_wherever_clang_puts_its_branch(tmp_path):
    (tmp_path / 'app.c').write_text('int f(int a, int b) {\n  if (a > 0\n      && b > 0\n      && b != 99)\n'
                                    '    return 1;\n  return 0;\n}\n'
                                    'int main(void) { return f(0, 0) + f(1, 0) + f(1, 1) - 1; }\n')
    program = cross_compile(tmp_path / 'app', '--target=aarch64-linux-gnu', 'app.c', compiler='clang-19', cwd=tmp_path)
    assert 'branch coverage is 83.3% (5 of 6)' in gate_on_lines(tmp_path, 'app.c', [4], program)


def test_a_new_function_that_the_linker_dropped_fails_a_gate(tmp_path):
    (tmp_path / 'app.c').write_text('struct pair {\n  int a, b;\n};\nint main(void) { return 0; }\n'
                                    'int untested(int x)\n{\n  return x + 1;\n}\n')
    program = cross_compile(tmp_path / 'app', '-ffunction-sections', '-Wl,--gc-sections', 'app.c', cwd=tmp_path)
    assert 'app.c:5 is changed, and is in no binary' in gate_on_lines(tmp_path, 'app.c', [5, 6, 7, 8], program)
    gate_on_lines(tmp_path, 'app.c', [1, 2, 3, 4], program, status=0)


def test_a_diff_of_another_version_fails_a_gate(project):
    diff = git(project, 'show').replace('effect = 4', 'effect = 5')
    done = of_diff(project, diff, '--fail-under-line', 1, status=1)
    assert f'{NAME}:10 does not read as the diff says' in done.stderr


def test_a_bad_diff_is_refused_before_the_command_runs(project, tmp_path):
    (tmp_path / 'page.diff').write_text('<html>Not Found</html>\n')
    done = cstrace('coverage', '--diff', 'page.diff', '--emulate', '--keep-trace', 'kept', '--', project / 'build/app',
                   cwd=tmp_path, status=2)
    assert 'page.diff is not a unified diff' in done.stderr and not (tmp_path / 'kept').exists()


def test_a_regression_outside_the_change_still_fails(project, tmp_path):
    (tmp_path / 'all.info').write_text(f'SF:{NAME}\nBRDA:3,0,0,1\nBRDA:3,0,1,1\nend_of_record\n')
    done = of_diff(project, git(project, 'show'), '--baseline', tmp_path / 'all.info', '--fail-on-regression', status=1)
    assert f'{NAME}:3' in done.stdout


def test_markdown_leads_with_the_misses_of_the_change_and_names_its_tests(project):
    text = of_diff(project, git(project, 'show'), '--format', 'markdown', '--test-functions', 'test_*').stdout
    assert text.startswith('## Coverage of the change: lines 66.6% (2/3), branches 50.0% (1/2)\n\n| Where |')
    assert re.findall(r'\.c:(\d+) \| never (\w+)', text) == [('8', 'fell'), ('9', 'ran')]
    assert '1 test reaches the change' in text and r'test\_sign' in text and r'test\_old' not in text


def test_sonarqube_has_each_line_and_its_branches(project):
    root = ElementTree.fromstring(cstrace('coverage', 'build/perf.data', '--format', 'sonarqube', cwd=project).stdout)
    assert (root.tag, root.attrib, [file.get('path') for file in root]) == ('coverage', {'version': '1'}, [NAME])
    lines = {int(line.attrib.pop('lineNumber')): line.attrib for line in root.iterfind('file/lineToCover')}
    assert lines[8] == {'covered': 'true', 'branchesToCover': '2', 'coveredBranches': '1'}
    assert [number for number, line in lines.items() if line['covered'] == 'false'] == [4, 9]


@pytest.fixture
def configured(project):
    """Writes the project's cstrace.toml, and runs in a folder below it."""
    def configure(text, *arguments, **options):
        (project / 'cstrace.toml').write_text(text)
        return cstrace('coverage', *arguments, cwd=project / 'build', **options)

    yield configure
    (project / 'cstrace.toml').unlink()


SETTINGS = '''# For every machine.
[coverage]
include = [
    "src",  # ours
]
exclude-line-marker = ["old miss"]
exclude-branch-marker = ["n > 5", "n < 0"]  # these cannot fail
fail-under-line = 95
'''


@pytest.mark.parametrize('text', [SETTINGS, '\ufeff' + SETTINGS.replace('\n', '\r\n'),
                                  SETTINGS.replace('[coverage]\n', '').replace('fail-under-line', 'Fail_Under_Line')],
                         ids=['plain', 'windows', 'spelling'])
def test_the_projects_file_holds_includes_markers_and_gates(configured, text):
    done = configured(text, '--format', 'json', status=1)
    report = json.loads(done.stdout)
    assert [file['path'] for file in report['files']] == [NAME]
    assert [number for number, count in counts(done).items() if count == 0] == [9]
    assert report['totals']['branches']['total'] == 0
    assert 'under the 95%' in done.stderr


def test_the_command_line_overrides_the_file(configured, project, tmp_path):
    configured(SETTINGS, '--fail-under-line', 90)
    assert counts(configured(SETTINGS, '--no-config', '--format', 'json'))[4] == 0
    (project / 'other.toml').write_text('diff = "change.diff"\n')
    assert counts(configured(SETTINGS, '--config', '../other.toml', '--format', 'json')) == CHANGED
    assert 'absent.toml' in configured(SETTINGS, '--config', 'absent.toml', status=2).stderr


@pytest.mark.parametrize('text, words', [
    ('fail-under-lines = 90', 'did you mean fail-under-line?'), ('[gates]\nfail-under-line = 90', 'no section [gates]'),
    ('output = "/tmp/anywhere"', 'no setting output'), ('fail-under-line = high', '--fail-under-line'),
    ('exclude-line-marker = "#error"', 'keep # and'), ('include = ["src"\nexclude = ["lib"]', 'no closing ]')])
def test_a_mistake_in_the_file_is_named(configured, text, words):
    message = configured(text + '\n', status=2).stderr
    assert words in message and '../cstrace.toml' in message


def test_the_sample_gates_on_a_change(tmp_path):
    folder = shutil.copytree(ROOT / 'samples/coverage', tmp_path / 'sample')
    git(folder, 'init', '-q', '-b', 'main')
    git(folder, 'add', '.')
    git(folder, 'commit', '-qm', 'Start')
    source = folder / 'duration.c'

    def review(old, new, status):
        source.write_text(source.read_text().replace(old, new))
        run(tool('make'), 'review', 'BASE=main', cwd=folder, status=status,
            env={**os.environ, 'PATH': f'{CSTRACE.parent}:{os.environ["PATH"]}'})
        return (folder / 'change.md').read_text()

    assert 'Every changed line' in review('return DURATION_EMPTY;', 'return DURATION_EMPTY;  // tested', 0)
    summary = review('if (text == start) {', 'if (start == text) {', 2)
    assert f'duration.c:{line_with(source, "start == text")} | never' in summary
