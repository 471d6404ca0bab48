"""Drives the HTML report in Chromium, by mouse and keyboard."""
import json
import os

import pytest
from coverage_support import line_with, record
from support import cross_compile, cstrace, run, tool, unavailable

FILES = 1000
LIBRARY = '''volatile int effect;
int pick(int n) {
    switch (n) {
    case 0: effect = 10; break;  // chosen
    case 1: effect += 11; break;  // not chosen
''' + ''.join(f'    case {n}: effect {"^|-*"[n % 4]}= {n}; break;\n' for n in range(2, 12)) + '''    }
    return effect;
}
''' + '// Far from the rest.\n' * 200 + '''int larger(int a, int b) {
    return a > b ? a : b;  // select
}
int rarely(int n) {
    if (n > 5)  // lost
        effect = 1;  // rare
    return 0;
}
'''
MAIN = '''int pick(int), larger(int, int), rarely(int), gone(void), bare(int);
void test_pick(void) { pick(0); }
void test_rest(int n) { pick(0); larger(1, 2); rarely(0); rarely(n); gone(); bare(0); bare(n); }
int main(int argc, char** argv) { test_pick(); test_rest(argc > 1 ? 9 : 0); }
'''


@pytest.fixture(scope='module')
def site(tmp_path_factory):
    """Reports of a program, a library with 1,000 more files and a missing one, and a library with no lines."""
    folder = tmp_path_factory.mktemp('page')
    (folder / 'many').mkdir()
    for number in range(FILES):
        (folder / f'many/file{number:03}.h').write_text(f'int routine_{number:03}(void) {{ return {number}; }}\n')
    sources = {'library.c': LIBRARY, 'main.c': MAIN, 'gone.c': 'int gone(void) {\n  return 1;\n}\n',
               'bare.c': 'volatile int seen;\nint bare(int n) { if (n) seen = 1; return 0; }\n',
               'many.c': ''.join(f'#include "many/file{number:03}.h"\n' for number in range(FILES))}
    for name, text in sources.items():
        (folder / name).write_text(text)
    run(tool('aarch64-linux-gnu-gcc'), '-g', '-O1', '-fPIC', '-c', 'library.c', cwd=folder)
    libraries = [cross_compile(folder / 'libours.so', '-shared', 'library.o', 'many.c', 'gone.c', cwd=folder),
                 cross_compile(folder / 'libbare.so', '-g0', '-shared', '-fPIC', 'bare.c', cwd=folder)]
    program = cross_compile(folder / 'app', 'main.c', *libraries, cwd=folder)
    (folder / 'gone.c').unlink()
    binaries = ['--binary=app', '--binary=libours.so', '--binary=libbare.so']
    cstrace('coverage', record(program, 'more'), *binaries, '-o', 'baseline.json', cwd=folder)

    # As from hardware, which loses trace and sees no conditions.
    stored = json.loads(cstrace('profile', record(program), '--test-functions', 'test_*', '--format', 'json').stdout)
    stored.update(complete=False, conditions_measured=False, gaps=[{'cause': 'wrapped', 'count': 1, 'detail': 'etr0'}])
    for binary in stored['binaries']:
        binary.pop('conditions', None)
    (folder / 'stored.json').write_text(json.dumps(stored))
    common = ['stored.json', *binaries, '--per-test', '--baseline', 'baseline.json']
    cstrace('coverage', *common, '-o', 'all.html', cwd=folder)
    changed = line_with(folder / 'library.c', '// not chosen')
    cstrace('coverage', *common, '-o', 'change.html', '--diff', '-', cwd=folder,
            input=f'--- a/library.c\n+++ b/library.c\n@@ -{changed - 2},0 +{changed - 1},2 @@\n'
                  + ''.join(f'+{text}\n' for text in LIBRARY.splitlines()[changed - 2:changed]))
    return folder


@pytest.fixture(scope='module')
def browser(tmp_path_factory):
    try:
        from selenium import webdriver
        from selenium.webdriver.chrome.service import Service
    except ImportError:
        unavailable('python3-selenium is not installed')
    options = webdriver.ChromeOptions()
    options.binary_location = tool('chromium')
    options.set_capability('goog:loggingPrefs', {'browser': 'SEVERE'})
    for flag in ('--headless', '--disable-gpu', '--disable-quic', '--no-first-run', '--disable-sync',
                 '--disable-background-networking', '--disable-component-update',
                 f'--user-data-dir={tmp_path_factory.mktemp("browser")}',
                 *(['--no-sandbox'] if os.geteuid() == 0 else [])):
        options.add_argument(flag)
    with webdriver.Chrome(service=Service(tool('chromedriver')), options=options) as driver:
        yield driver


class Page:
    ENTER, ESCAPE, TAB = '\ue007', '\ue00c', '\ue004'

    def __init__(self, browser, site):
        self.browser, self.site = browser, site

    def open(self, address, width=1200):
        name, _, fragment = address.partition('#')
        self.browser.execute_cdp_cmd('Emulation.setDeviceMetricsOverride',
                                     {'width': width, 'height': 700, 'deviceScaleFactor': 1, 'mobile': False})
        self.browser.get('about:blank')
        self.browser.get(f'{(self.site / name).as_uri()}#{fragment}')

    def settle(self):
        """Lets the page handle a change of address, and draw the result."""
        self.browser.execute_async_script('requestAnimationFrame(() => requestAnimationFrame(arguments[0]))')

    def click(self, selector):
        self.browser.find_element('css selector', selector).click()
        self.settle()

    def press(self, keys):
        self.browser.switch_to.active_element.send_keys(keys)
        self.settle()

    def texts(self, selector):
        return self.browser.execute_script('return [...document.querySelectorAll(arguments[0])]'
                                           '.filter((node) => node.checkVisibility()).map((node) => node.textContent)',
                                           selector)

    def in_sight(self, selector):
        """Whether it is in the window, with nothing over it."""
        return self.browser.execute_script('''const node = document.querySelector(arguments[0]);
            const box = node.getBoundingClientRect();
            return node.contains(document.elementFromPoint(box.x + box.width / 2, box.y + box.height / 2))''', selector)

    def has_focus(self, selector):
        return self.browser.execute_script('return document.activeElement.matches(arguments[0])', selector)

    def line(self, text):
        return line_with(self.site / 'library.c', text)


@pytest.fixture
def page(browser, site):
    yield Page(browser, site)
    assert browser.get_log('browser') == []


def test_the_search_finds_files_functions_and_tests(page):
    page.open('all.html#library.c')
    page.press('/')
    page.press('file99')
    assert page.texts('#files tbody a') == [f'many/file99{digit}.h' for digit in range(10)]
    page.open('all.html')
    assert len(page.texts('#files tbody a')) == FILES + 4
    page.press('/')
    page.press('ROUTINE_777')
    assert (page.texts('#files a'), page.texts('#found-functions a')) == ([], ['routine_777'])
    page.press(page.ENTER)
    assert page.texts('#file-name') == ['many/file777.h'] and page.has_focus('#line-1')
    page.press('/')
    page.press('test_pi')
    assert page.texts('#tests th') == ['test_pick']
    page.press('zzz')
    assert page.texts('#no-match') == ['No file, function or test matches.']


def test_each_lost_branch_links_to_its_line(page):
    page.open('all.html')
    links = page.texts('#lost a')
    assert f'library.c:{page.line("// lost")}' in links and any(link.startswith('libbare.so:0x') for link in links)
    for row in range(1, len(links) + 1):
        page.click(f'#lost tr:nth-child({row}) a')
        assert page.in_sight('.current .lost')
        page.browser.back()
        page.settle()


def test_the_warning_stays_in_sight(page):
    page.open(f'all.html#library.c:{page.line("// rare")}')
    assert page.browser.execute_script('return scrollY') > 1000
    assert page.in_sight('#doubts summary') and page.in_sight('.current')
    page.click('#doubts summary')
    assert 'wrapped' in page.texts('#doubts p')[0]


@pytest.mark.parametrize('address, message', [
    ('nowhere.c:3', 'There is no file nowhere.c in this report.'), ('%', 'There is no file % in this report.'),
    ('main.c:999', 'main.c has no line 999 in this report.'),
    ('main.c:x"]', 'main.c has no line x%22] in this report.')])
def test_a_link_to_nothing_says_so(page, address, message):
    page.open(f'all.html#{address}')
    assert page.texts('#notice') == [message] and page.in_sight('#notice')
    page.click('h1 a')
    assert page.texts('#notice') == []


def test_the_focus_follows_the_keys(page):
    page.open('all.html')
    page.click('#files a[href="#library.c"]')
    page.press('p')
    page.press(page.TAB)
    assert page.has_focus('.current:is(.missed, .unmeasured) .count') and page.in_sight(':focus')
    assert int(page.texts('.current > a')[0]) >= page.line('// rare')
    page.press(page.ENTER)
    assert page.texts('.details h3')
    page.press('n')
    assert page.has_focus(f'#line-{page.line("switch")}')
    page.press(page.ESCAPE)
    assert page.has_focus('#files a[href="#library.c"]')


def test_a_line_shows_its_cases_its_tests_and_why_it_is_unmeasured(page):
    page.open('all.html#library.c')
    page.click(f'#line-{page.line("switch")} .count')
    assert page.texts('.cases .ran') == [f'✓ case at line {page.line("// chosen")}: 2']
    assert len(page.texts('.cases .missed')) >= 11
    assert page.texts('.line-tests li') == ['test_pick', 'test_rest']
    page.click('.cases .ran a')
    assert page.has_focus(f'#line-{page.line("// chosen")}')

    page.open(f'all.html#library.c:{page.line("// select")}')
    assert page.texts('.current .unknown') == ['T ?', 'F ?']
    assert 'condition' in page.texts('.current .cause')[0]
    page.click('.current .test-count')
    assert page.texts('.line-tests li') == ['test_rest'] and '-fno-if-conversion' in page.texts('.details p')[0]


def test_a_missing_source_still_has_its_lines_and_instructions(page):
    page.open('all.html#gone.c:2')
    assert '--source-map' in page.texts('#source > p')[0]
    page.click('.current .count')
    assert page.texts('.instructions h3') == ['libours.so: gone']


def test_a_diff_is_shown_alone_until_the_reader_leaves_it(page):
    first, last = page.line('// chosen'), page.line('// not chosen')
    page.open('change.html')
    assert page.texts('#files tbody a') == ['library.c'] and page.texts('#summary .card b')[0] == '50.0%'
    page.click('#files [data-in="change"] a')
    assert page.texts('.line > a') == [str(number) for number in range(first - 3, last + 4)]
    assert page.texts('.line.changed .mark') == ['✓', '✕'] and len(page.texts('button.count')) == 2
    page.click('#only-change')
    assert len(page.texts('.line > a')) == len(LIBRARY.splitlines())
    page.click('#only-change')
    page.press(page.ESCAPE)
    page.click(f'#lost a[href="#library.c:{page.line("// lost")}"]')
    assert page.in_sight('.current .lost') and not page.browser.find_element('id', 'only-change').is_selected()


def test_nothing_is_wider_than_a_phone(page):
    def overflow():
        return page.browser.execute_script('''return [...document.querySelectorAll(
            'header, header *, .card, #lost *, #files thead *, #tests *, ' +
            '#files tbody tr:first-child *, #line-3 *, .details *, footer *')]
            .filter((node) => node.getBoundingClientRect().right > innerWidth).map((node) => node.outerHTML)''')

    page.open('all.html', width=360)
    assert overflow() == [] and page.browser.execute_script('return document.documentElement.scrollWidth') <= 360
    page.click('#files thead th:last-child button')
    assert page.texts('#files tbody a')[0] == 'library.c'
    page.open(f'all.html#library.c:{page.line("switch")}', width=360)
    page.click('.current .count')
    assert overflow() == []
