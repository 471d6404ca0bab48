"""Where the code of a trace is looked for, and what its functions are called."""
import os
import re
import shutil

import pytest
from coverage_support import PATHS, disassembly, record
from support import calls, corpus, cross_compile, cstrace, profile, run, tool


@pytest.fixture
def moved(tmp_path):
    """A trace, the path that its program had, and the program, which is now elsewhere."""
    (tmp_path / 'bin').mkdir()
    program = cross_compile(tmp_path / 'bin/paths', PATHS)
    return record(program, 'a'), program, program.rename(tmp_path / 'kept')


def place(file, path):
    path.parent.mkdir(parents=True, exist_ok=True)
    shutil.copy(file, path)


def build_id(program):
    return re.search(r'Build ID: (\w+)', run(tool('readelf'), '-n', program).stdout)[1]


@pytest.mark.parametrize('where', ['by path', 'by name', 'on the host'])
def test_symfs(moved, tmp_path, where):
    trace, path, program = moved
    symfs = tmp_path / 'symfs'
    # Another build must not hide the right one.
    place(cross_compile(tmp_path / 'other', '-O1', PATHS), symfs / path.relative_to('/'))
    place(program, {'by path': symfs / path.relative_to('/'), 'by name': symfs / 'paths', 'on the host': path}[where])
    assert calls(profile(trace, '--symfs', symfs, '--require-complete'))['main'] == 1


def test_the_build_id_cache_of_perf(moved, tmp_path):
    trace, _, program = moved
    identity = build_id(program)
    place(program, tmp_path / '.debug/.build-id' / identity[:2] / identity[2:] / 'elf')
    assert calls(profile(trace, env={**os.environ, 'HOME': str(tmp_path)}))['main'] == 1


def test_under_symfs_a_host_file_needs_a_build_id(tmp_path):
    trace = record(cross_compile(tmp_path / 'paths', '-Wl,--build-id=none', PATHS), 'a')
    (tmp_path / 'empty').mkdir()
    assert 'main' in calls(profile(trace))
    assert 'main' not in calls(profile(trace, '--symfs', tmp_path / 'empty'))


@pytest.mark.parametrize('impostor, message', [
    ('rebuilt', 'is another build, with build ID'),
    ('foreign', 'not Arm'),
    ('debug', 'debug information but no code'),
    ('text', 'not an ELF file'),
    ('cut', 'damaged'),
])
def test_a_file_that_will_not_do_is_named_with_the_reason(moved, impostor, message):
    trace, path, program = moved
    contents = program.read_bytes()
    if impostor == 'rebuilt':
        cross_compile(path, '-O1', PATHS)
    elif impostor == 'debug':
        run(tool('aarch64-linux-gnu-objcopy'), '--only-keep-debug', program, path)
    else:
        path.write_bytes({'foreign': contents[:18] + b'\x3e\0' + contents[20:], 'text': b'#!/bin/sh\n',
                          'cut': contents[:30]}[impostor])
    errors = cstrace('profile', trace, '--require-complete', status=1).stderr
    assert message in errors
    assert build_id(program) in errors


@pytest.mark.parametrize('name, contents, message', [
    ('vmlinuz', b'\x1f\x8b\x08' + bytes(99), 'compressed kernel'),
    ('boot.efi', b'MZ\0\0zimg' + bytes(99), 'compressed kernel'),
    ('Image', b'MZ' + bytes(54) + b'ARM\x64' + bytes(99), 'bare kernel Image'),
])
def test_a_packed_kernel_is_explained(tmp_path, name, contents, message):
    (tmp_path / name).write_bytes(contents)
    done = cstrace('profile', corpus('simpleperf/perf_kernel.data'), '--vmlinux', tmp_path / name, status=2)
    assert re.search(f'{message}.*ELF vmlinux', done.stderr)


@pytest.mark.parametrize('flags', [
    [], ['-no-pie', '-Wl,-z,force-bti,-z,pac-plt'], ['-fuse-ld=lld'], ['-fuse-ld=lld', '-no-pie', '-Wl,-z,force-bti']
], ids=['ld', 'ld-bti-pac', 'lld', 'lld-bti'])
def test_plt_stubs_are_named_after_what_they_call(tmp_path, flags, monkeypatch):
    monkeypatch.setenv('QEMU_CPU', 'cortex-a57')  # ignores BTI, which Debian's start-up code would break
    program = cross_compile(tmp_path / 'paths', '--target=aarch64-linux-gnu', *flags, PATHS, compiler='clang')
    report = profile(record(program, 'aab'), '--binary', 'paths', '--require-complete')
    [stub] = [function for function in report['binaries'][0]['functions'] if function['name'] == 'puts@plt']
    assert stub['calls'] == 3
    assert {int(operands.split()[0], 16) for function, mnemonic, operands in disassembly(program).values()
            if (function, mnemonic) == ('main', 'bl')} == {int(stub['address'], 16)}


def test_a_static_program_has_its_everyday_names(tmp_path):
    counted = calls(profile(record(cross_compile(tmp_path / 'paths', '-static', PATHS), 'aab')))
    assert (counted['puts'], counted['write']) == (3, 1)
    assert counted['strlen@plt'] >= 3
