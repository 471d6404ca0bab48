"""The emulator saves each version of the code that a program writes, so the trace decodes to QEMU's own count."""
import sys
from pathlib import Path

import pytest

from qemu_truth import PROGRAMS, record_and_count
from qemus import QEMUS, choose_qemu
from support import ROOT, cross_compile, profile, run, unavailable


@pytest.fixture(scope='module')
def program(tmp_path_factory):
    return cross_compile(tmp_path_factory.mktemp('generates') / 'generates', '-O2', PROGRAMS / 'generates.c')


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def generated_instructions(*command, **options):
    """Having checked that the whole profile is exact."""
    _, truth = record_and_count('perf.data', *command, **options)
    report = profile('--verify')
    assert (report['gaps'], report['instructions']) == ([], truth.total())
    return sum(binary['instructions'] for binary in report['binaries'] if binary['path'] == '[jit]')


REWRITTEN = sum(length * 7 % 40 for length in range(1, 40))


@pytest.mark.parametrize('which', QEMUS)
@pytest.mark.parametrize('scenario, instructions, status', [
    ('appends', 217 * 2 * 301, 0),
    ('rewrites', REWRITTEN, 0),
    ('patches', 5 * (9 + 5 + 6) + 5 * (8 + 5 + 7), 0),
    ('forks', 4 + (3 + 4) + (11 + 4), 0),
    ('threads', sum(range(11, 31)) + sum(range(12, 31, 2)), 0),
    ('remaps', sum(range(10)), 0),
    ('nameless_file', REWRITTEN, 0),
    ('killed', REWRITTEN, 137)])
def test_generated_code_is_decoded_as_it_was(program, monkeypatch, which, scenario, instructions, status):
    choose_qemu(monkeypatch, which)
    assert generated_instructions(program, scenario, status=status) == instructions


def test_luajit():
    unpacked = run(sys.executable, ROOT / 'tools/arm64.py', 'luajit', '--dependencies', status=None)
    if unpacked.returncode != 0:
        unavailable(f"cannot get Debian's arm64 luajit: {unpacked.stderr}")
    tree = Path(unpacked.stdout.strip())
    # Side traces patch their parents, and a flush makes later traces reuse the memory.
    script = '''for round = 1, 3 do
        local sum = 0
        for i = 1, 20000 do if i % (round + 2) == 0 then sum = sum + i elseif i % 7 == 1 then sum = sum - 1 end end
        jit.flush()
    end'''
    assert generated_instructions(tree / 'usr/bin/luajit', '-e', script, options=['--sysroot', tree]) > 500_000
