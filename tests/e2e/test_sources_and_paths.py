"""Sources that have moved or changed, and binaries in awkward places."""
import json
import os
import shutil

from recordings import bare_metal_trace
from support import ROOT, cross_compile, cstrace, run, tool


def record_demo(folder):
    (folder / 'src').mkdir()
    cross_compile(folder / 'demo', shutil.copy(ROOT / 'samples/demo.c', folder / 'src'))
    cstrace('record', '--emulate', '--', './demo', cwd=folder)


def test_a_listing_follows_a_source_map_and_warns_of_an_edited_source(tmp_path):
    record_demo(tmp_path)
    command = 'decode', '--source', '--binary', 'demo', '--function', 'main'
    before = cstrace(*command, cwd=tmp_path)
    assert 'main(' in before.stdout and before.stderr == ''

    source = (tmp_path / 'src').rename(tmp_path / 'moved') / 'demo.c'
    command += '--source-map', f'{tmp_path}/src=moved'
    assert cstrace(*command, cwd=tmp_path).stdout == before.stdout
    built = (tmp_path / 'demo').stat().st_mtime
    os.utime(source, (built + 10, built + 10))
    assert cstrace(*command, cwd=tmp_path).stderr.count('demo.c is newer than the binary') == 1
    source.write_text('\n')
    os.utime(source, (0, 0))
    assert cstrace(*command, cwd=tmp_path).stderr.count('demo.c has changed since it was compiled') == 1


def test_a_stored_profile_finds_its_binary_in_a_latin_1_folder(tmp_path):
    folder = tmp_path / os.fsdecode(b'caf\xe9')
    folder.mkdir()
    record_demo(folder)
    cstrace('profile', '--format', 'json', '-o', 'stored.json', cwd=folder)
    json.loads((folder / 'stored.json').read_bytes())
    from_trace, from_stored = (cstrace('profile', name, '--annotate', 'main', cwd=folder).stdout
                               for name in ('perf.data', 'stored.json'))
    assert from_stored == from_trace


def test_the_remedy_for_a_bare_dump_is_an_image(tmp_path):
    dump, *options, _ = bare_metal_trace(tmp_path / 'dump', interrupted=False)
    for command, status in ('profile', 2), ('info', 0):
        done = cstrace(command, dump, *options[:-1], status=status)
        assert '--image FILE@ADDRESS' in done.stdout + done.stderr and '--symfs' not in done.stdout + done.stderr


def test_a_branch_to_address_0_has_a_target(tmp_path):
    source = '.global start\n.type start, %function\nstart:\nnop\nb start\n.size start, 8\n'
    run(tool('aarch64-linux-gnu-gcc'), '-nostdlib', '-static', '-Wl,-Ttext=0,-e,start,--build-id=none', '-xassembler',
        '-', '-o', tmp_path / 'firmware', input=source)
    synchronised_at_0 = bytes(11) + b'\x80\x01\x01\x00\x04\x85' + bytes(8) + b'\x31'
    (tmp_path / 'dump').write_bytes(synchronised_at_0 + b'\xf7' * 3)
    arguments = '--raw', '--unframed', tmp_path / 'dump', '--image', f'{tmp_path}/firmware@0'
    assert 'unknown' not in cstrace('profile', '--annotate', 'start', *arguments).stdout
    assert cstrace('profile', '--format', 'llvm', *arguments).stdout == '1\n0-4:3\n1\n4->0:3\n'
