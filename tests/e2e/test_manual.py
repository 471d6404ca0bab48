"""Runs the ```sh blocks of each page in order, as a reader would: in a new folder that holds only samples/."""
import os
import re
import shutil
import textwrap

import pytest

from support import CSTRACE, ROOT, run, tool, unavailable

SHELL_BLOCK = re.compile(r'^ *```sh\n(.*?)^ *```$', re.MULTILINE | re.DOTALL)
PAGES = sorted([*ROOT.glob('README.md'), *ROOT.glob('docs/*.md')])
COMMAND_NOT_FOUND = 127


@pytest.mark.parametrize('page', [page for page in PAGES if SHELL_BLOCK.search(page.read_text())],
                         ids=lambda page: page.name)
def test_the_commands_work(page, tmp_path):
    tool('qemu-aarch64')
    shutil.copytree(ROOT / 'samples', tmp_path / 'samples')
    script = ''.join(textwrap.dedent(block) for block in SHELL_BLOCK.findall(page.read_text()))
    done = run('bash', '-e', '-x', '-c', script, status=None, cwd=tmp_path, input='',
               env={**os.environ, 'PATH': f'{CSTRACE.parent}:{os.environ["PATH"]}'})
    if done.returncode == COMMAND_NOT_FOUND:
        unavailable(done.stderr.splitlines()[-1])
    assert done.returncode == 0, done.stderr[-3000:]


@pytest.mark.parametrize('page', PAGES, ids=lambda page: page.name)
def test_the_links_lead_somewhere(page):
    prose = re.sub(r'```.*?```|`[^`\n]*`', '', page.read_text(), flags=re.DOTALL)
    targets = re.findall(r'\]\(([^)#:]+)(?:#[^)]*)?\)', prose)
    assert [target for target in targets if not (page.parent / target).exists()] == []
