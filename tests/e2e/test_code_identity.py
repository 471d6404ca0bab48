"""Code that was replaced, reloaded or mapped out of an APK is decoded as it was."""
import struct
import zipfile

import pytest

import perfdata as pd
from recordings import library, program
from support import cross_compile, cstrace, gap_causes, peak_kib, profile


def record_reloads(folder, rounds, *libraries):
    cstrace('record', '--emulate', '--', program('reload.c'), rounds, *libraries, cwd=folder)
    return folder / 'perf.data'


def counts_of(report, ending):
    return sorted(binary['instructions'] for binary in report['binaries'] if binary['path'].endswith(ending))


@pytest.mark.parametrize('build_id', ['sha1', 'none'])
def test_two_builds_at_one_path_are_decoded_apart(build_id, tmp_path):
    builds = [library(tmp_path / f'{size}.so', size, f'-Wl,--build-id={build_id}') for size in (2, 10)]
    trace = record_reloads(tmp_path, 1, *builds)
    cstrace('archive', '-o', 'run.cstrace', cwd=tmp_path)
    for report in profile(trace), profile(tmp_path / 'run.cstrace'):
        assert counts_of(report, 'plug.so') == [2, 10] and report['complete']


def test_a_replaced_file_that_perf_did_not_identify_is_a_gap(tmp_path):
    builds = [library(tmp_path / f'{size}.so', size, '-Wl,--build-id=none') for size in (2, 10)]
    data = pd.PerfData(record_reloads(tmp_path, 1, *builds))
    loads = [record for record in data.records if record.type == pd.MMAP2 and b'plug.so' in record.body]
    for inode, record in enumerate(loads, 1):
        record.set_word(5, inode)
        record.set_word(6, 0)
    report = profile(data.write(tmp_path / 'by-inode.data'))
    assert counts_of(report, 'plug.so') == [10] and gap_causes(report) == {'wrong-code'}


def test_blocks_of_libraries_that_came_and_went_are_let_go(tmp_path):
    # Each load is at a new address. Its 400 blocks, with their tables, would take about 100 KiB.
    source = '.global f\nf:\n.rept 200\ncbz xzr, . + 4\ncbnz xzr, . + 8\n.endr\nret\n'
    plug = cross_compile(tmp_path / 'a.so', '-shared', '-nostdlib', '-xassembler', '-', input=source)
    peaks = [peak_kib('profile', '-j1', record_reloads(tmp_path, rounds, plug)) for rounds in (50, 500)]
    assert peaks[1] - peaks[0] < 450 * 10
    assert counts_of(profile(tmp_path / 'perf.data'), 'plug.so') == [500 * 401]


@pytest.mark.parametrize('named_by', ['kernel', 'simpleperf'])
def test_a_library_is_read_out_of_an_apk(named_by, tmp_path):
    member, page = 'lib/arm64-v8a/libplug.so', 4096
    plug = library(tmp_path / 'a.so', 7)
    data = pd.PerfData(record_reloads(tmp_path, 1, plug))
    with zipfile.ZipFile(tmp_path / 'base.apk', 'w') as apk:
        apk.writestr('classes.dex', bytes(5000))
        entry = zipfile.ZipInfo(member)
        entry.extra = bytes(-(apk.fp.tell() + 30 + len(member)) % page)  # as zipalign pads it
        apk.writestr(entry, plug.read_bytes())
    offset = (tmp_path / 'base.apk').read_bytes().index(b'\x7fELF')

    [load] = [record for record in data.records if record.type == pd.MMAP2 and b'plug.so' in record.body]
    path = b'/data/app/base.apk' + (b'!/' + member.encode() if named_by == 'simpleperf' else b'')
    file_offset = load.words()[3] + (offset if named_by == 'kernel' else 0)
    load.body = (load.body[:24] + struct.pack('<Q', file_offset) + bytes(24) + load.body[56:64] + path.ljust(64, b'\0')
                 + load.body[-32:])
    load.misc &= 7  # no build ID
    trace = data.write(tmp_path / 'android.data')
    plug.unlink()

    cstrace('archive', trace, '--symfs', tmp_path, '-o', tmp_path / 'run.cstrace')
    for report in profile(trace, '--symfs', tmp_path), profile(tmp_path / 'run.cstrace'):
        assert counts_of(report, f'/data/app/base.apk!/{member}') == [7] and report['complete']
