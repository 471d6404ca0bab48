"""Traces that arrive zipped or compressed."""
import bz2
import gzip
import lzma
import shutil
import zipfile
from functools import partial

import pytest

import perfdata as pd
from recordings import bare_metal_trace, program, recording
from support import ROOT, calls, corpus, cstrace, profile

STORED = ROOT / 'tests/formats/0.1'
TINY_CALLS = {'_start': 1, 'leaf': 100, 'sometimes': 25}


def zip_of(path, files):
    with zipfile.ZipFile(path, 'w', zipfile.ZIP_DEFLATED) as packed:
        for name, content in files.items():
            packed.writestr(name, content)
    return path


@pytest.mark.parametrize('compress', [gzip.compress, lzma.compress, pd.zstd_frame, bz2.compress,
                                      partial(bz2.compress, compresslevel=1)])
def test_a_compressed_recording_gives_the_same_profile(compress, tmp_path):
    trace = recording(program('counted.c', '-O1'))
    (tmp_path / 'packed').write_bytes(compress(trace.read_bytes()))
    assert profile(tmp_path / 'packed') == profile(trace)


def test_a_zip_brings_its_binaries_with_it(tmp_path):
    files = {f'run/{name}': (STORED / name).read_bytes() for name in ('tiny.data', 'tiny')}
    report = profile(zip_of(tmp_path / 'run.zip', {**files, '__MACOSX/run/._tiny.data': b'\0\5'}))
    assert calls(report) == TINY_CALLS and report['complete']


def test_a_zipped_archive_opens(tmp_path):
    assert calls(profile(zip_of(tmp_path / 'artifact.zip', {'run.cstrace': (STORED / 'tiny.cstrace').read_bytes()}))) \
        == TINY_CALLS


@pytest.mark.parametrize('form', ['zip', 'gztar'])
def test_a_packed_snapshot_gives_the_same_count(form, tmp_path):
    packed = shutil.make_archive(tmp_path / 'packed', form, corpus('snapshots'), 'ete-bc-instr')
    assert profile(packed)['instructions'] == profile(corpus('snapshots/ete-bc-instr'))['instructions'] > 0


def test_a_gzipped_bare_dump_gives_the_same_profile(tmp_path):
    dump, *options = bare_metal_trace(tmp_path / 'dump', interrupted=True)
    (tmp_path / 'dump.gz').write_bytes(gzip.compress(dump.read_bytes()))
    assert profile(tmp_path / 'dump.gz', *options)['binaries'] == profile(dump, *options)['binaries']
    assert '--raw' in cstrace('profile', tmp_path / 'dump.gz', status=2).stderr


@pytest.mark.parametrize('names, message', [(['a.data', 'b.data'], 'name one: a.data, b.data'),
                                            (['../a.data'], 'would lie outside its folder')])
def test_a_zip_without_one_clear_trace_is_refused(names, message, tmp_path):
    packed = zip_of(tmp_path / 'packed', dict.fromkeys(names, (STORED / 'tiny.data').read_bytes()))
    assert message in cstrace('profile', packed, status=2).stderr


def test_a_cut_gzip_is_refused(tmp_path):
    (tmp_path / 'packed').write_bytes(gzip.compress((STORED / 'tiny.data').read_bytes())[:-40])
    assert 'is damaged' in cstrace('profile', tmp_path / 'packed', status=2).stderr
