"""Seeded random walks must stop where they do in the live program, with the same frames."""
import pytest

from gdb_support import gdb_16, walk_live, walk_trace
from recordings import PROGRAMS, program, recording
from support import cross_compile, tool


def check_walk(gdb, binary, folder, **walk):
    expected = walk_live(gdb, binary, walk, folder)
    assert len(expected) > 15
    assert walk_trace(gdb, recording(binary), walk) == expected


@pytest.mark.parametrize('language, level, version, reverse, seed', [
    ('c', '-O0', 13, True, 1), ('c', '-O2', 16, False, 2), ('c++', '-O0', 16, False, 3), ('c++', '-O2', 13, True, 4)])
def test_walks_agree_with_qemu(language, level, version, reverse, seed, tmp_path):
    binary = cross_compile(tmp_path / 'walked', level, '-Wl,-z,now', '-x', language, PROGRAMS / 'walked.c')
    gdb = gdb_16(tmp_path) if version == 16 else tool('gdb-multiarch')
    check_walk(gdb, binary, tmp_path, starts=['walk'], steps=80, seed=seed, reverse=reverse)


@pytest.mark.parametrize('level', ['-O0', '-O2'])
def test_frames_agree_with_qemu_in_handlers_and_after_longjmp_and_exceptions(level, tmp_path):
    starts = ['recurse', 'tail_first', 'is_even', 'on_signal', 'after_signal', 'after_jump', 'after_catch']
    check_walk(tool('gdb-multiarch'), program('stacks.cpp', level), tmp_path, starts=starts, steps=10, seed=1,
               reverse=False)
