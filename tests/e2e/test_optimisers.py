"""Profiles for optimisers, judged by the programs that read them."""
import os
import re

import pytest

from recordings import PROGRAMS, program, recording
from support import CSTRACE, ROOT, cstrace, profile, run, tool


@pytest.fixture(scope='module', params=['ld -no-pie', 'ld -pie', 'lld -no-pie', 'lld -pie'])
def binary(request, tmp_path_factory):
    linker, position = request.param.split()
    flags = '-O1', '-gdwarf-4', '-Wl,--emit-relocs', position
    if linker == 'ld':
        return program('counted.c', *flags)
    # lld puts the code in a later segment, in the middle of a page, so that the three address bases all differ.
    folder = tmp_path_factory.mktemp('lld')
    run(tool('aarch64-linux-gnu-gcc'), '-c', *flags[:2], PROGRAMS / 'counted.c', '-o', folder / 'counted.o')
    run(tool('clang-19'), '--target=aarch64-linux-gnu', '-fuse-ld=lld', *flags[2:], 'counted.o', '-o', 'counted',
        cwd=folder)
    return folder / 'counted'


def export(binary, form, folder):
    cstrace('profile', recording(binary), '--format', form, '-o', folder / form)
    return folder / form


def check_call_targets(text):
    for targets in 'rare:100', 'common:900', 'usual_handler:750 +other_handler:250':
        assert re.search(rf'^ +[\d.]+: \d+ +{targets}$', text, re.M), text


def test_create_gcov_finds_the_known_counts(binary, tmp_path):
    run(tool('create_gcov'), f'--binary={binary}', '--profiler=text',
        f'--profile={export(binary, "autofdo", tmp_path)}', '--gcov=out', '--gcov_version=1', cwd=tmp_path)
    text = run(tool('dump_gcov'), '--gcov_version=1', 'out', cwd=tmp_path).stdout
    heads = dict(re.findall(r'^(\w+) total:\d+ head:(\d+)$', text, re.M))
    assert heads.items() >= {'work': '1', 'common': '900', 'rare': '100'}.items()
    check_call_targets(text)
    assert re.search(r'^ +9(\.\d+)?: 7000$', text, re.M)


def test_autofdo_offsets_are_where_the_code_lies_in_the_file(binary, tmp_path):
    listing = run(tool('aarch64-linux-gnu-objdump'), '-dF', binary).stdout
    offset = re.search(r'^\w+ <rare> \(File Offset: 0x(\w+)\)', listing, re.M)[1]
    offsets = export(binary, 'autofdo-offsets', tmp_path).read_text()
    assert re.search(rf'^{offset}-\w+:100$', offsets, re.M) and re.search(rf'^\w+->{offset}:100$', offsets, re.M)
    old = cstrace('profile', recording(binary), '--format', 'autofdo')
    assert ('need --format autofdo-offsets' in old.stderr) == (old.stdout != offsets) == ('lld' in binary.parent.name)


def test_llvm_profgen_finds_the_known_counts(binary, tmp_path):
    run(tool('llvm-profgen-19'), '--binary', binary, '--unsymbolized-profile', export(binary, 'llvm', tmp_path),
        '--format=text', '--output', tmp_path / 'out')
    text = (tmp_path / 'out').read_text()
    heads = dict(re.findall(r'^(\w+):\d+:(\d+)$', text, re.M))
    assert heads == {'main': '1', 'work': '1', 'common': '900', 'rare': '100', 'usual_handler': '750',
                     'other_handler': '250'}
    check_call_targets(text)
    assert re.search(r'^ 9(\.\d+)?: 7000$', text, re.M)


def test_perf2bolt_finds_the_known_counts_and_no_mismatch(binary, tmp_path):
    done = run(tool('perf2bolt-19'), '--aggregate-only', '--pa', '-p', export(binary, 'bolt', tmp_path),
               '-o', tmp_path / 'out', binary)
    assert 'traces mismatching disassembled function contents: 0 ' in done.stdout
    assert 'involving unknown regions: 0 ' in done.stdout
    edges = [line.split() for line in (tmp_path / 'out').read_text().splitlines()]
    entries = {to: int(count) for _, _, _, _, to, offset, _, count in edges if offset == '0'}
    assert entries.items() >= {'main': 1, 'common': 900, 'rare': 100, 'usual_handler': 750}.items()

    # BOLT infers the not-taken edges, and must arrive at the real ones.
    [counts] = profile(recording(binary), '--binary', 'counted')['binaries']
    [work] = [int(function['address'], 16) for function in counts['functions'] if function['name'] == 'work']
    inferred = {int(offset, 16) + work: int(count) for _, name, offset, _, to, to_offset, _, count in edges
                if name == to == 'work' and int(to_offset, 16) == int(offset, 16) + 4}
    hot = {int(branch['address'], 16): branch['not_taken'] for branch in counts['branches'] if branch['not_taken'] > 1}
    assert inferred.items() >= hot.items() and len(hot) >= 3


def test_one_file_is_for_one_binary():
    traces = [recording(program('counted.c', level, '-static')) for level in ('-O1', '-O2')]
    assert 'choose it with --binary' in cstrace('profile', *traces, '--format', 'llvm', status=2).stderr
    empty = cstrace('profile', traces[0], '--format', 'bolt', '--binary', 'libm.so.6', status=2)
    assert 'no code of libm.so.6' in empty.stderr


def test_the_manuals_recipe_leaves_fewer_taken_branches(tmp_path):
    for name in 'clang-19', 'llvm-profgen-19', 'llvm-bolt-19':
        tool(name)
    (tmp_path / 'samples').symlink_to(ROOT / 'samples')
    script = ''.join(re.findall(r'```sh\n(.*?)```', (ROOT / 'docs/optimisation.md').read_text(), re.S))
    environment = {**os.environ, 'PATH': f'{CSTRACE.parent}:{os.environ["PATH"]}'}
    output = run('sh', '-ec', script, cwd=tmp_path, env=environment).stdout
    results = re.findall(r'\d+ words.*', output)
    assert len(results) == 3 and len(set(results)) == 1
    assert 'traces mismatching disassembled function contents: 0 ' in output
    rows = re.findall(r'^ +([\d,]+) +\S+% +([\d,]+)  /\S+/(plain|guided|bolted)$', output, re.M)
    for instructions, taken, name in rows:
        print(f'{name}: {instructions} instructions, {taken} taken branches')
    taken = {name: int(count.replace(',', '')) for _, count, name in rows}
    assert taken['bolted'] <= taken['guided'] < taken['plain'] / 2
