"""perf.data in each of its forms. The recordings are real, and the counts are those in the source of calls.c."""
import json
import os
import re
import shutil
import struct
import subprocess

import pytest

import perfdata as pd
from support import calls, corpus, cstrace, gap_causes, profile

TRUTH = {'prologue': 10, 'leaf': 1000, 'sometimes': 250, 'epilogue': 20}


@pytest.fixture
def recording():
    return pd.PerfData(corpus('perf/per-thread.data'))


def counted(path, **options):
    return profile(path, '--symfs', corpus('perf/symfs'), **options)


def assert_exact(report):
    assert TRUTH.items() <= calls(report).items() and report['gaps'] == []


@pytest.mark.parametrize('version', [0, 1])
def test_older_header_versions_give_the_trace_ids_themselves(recording, tmp_path, version):
    info = recording.first(pd.AUXTRACE_INFO)
    kind, _, cpus, snapshot, *blocks = info.words()
    words = [kind, version, cpus, snapshot]
    for at in range(0, len(blocks), 11):
        words += blocks[at:at + 2] + [7] * version + blocks[at + 3:at + 10]
    info.body = struct.pack(f'<{len(words)}Q', *words)
    recording.drop(pd.HW_ID)
    assert_exact(counted(recording.write(tmp_path / 'old.data')))


def test_hardware_ids_overrule_the_header(recording, tmp_path):
    info = recording.first(pd.AUXTRACE_INFO)
    info.set_word(8, 0x80000044)  # CPU 0 ran, and its real ID is now CPU 1's guess
    info.set_word(19, 0x80000010)
    report = counted(recording.write(tmp_path / 'guessed.data'))
    assert_exact(report)
    assert [(s['buffer'], s['trace_id'], s['cpu']) for s in report['sources']] == [('tmc_etr0', 0x10, 0)]


@pytest.mark.parametrize('kind', [pd.COMPRESSED, pd.COMPRESSED2])
def test_records_may_straddle_compressed_ones(recording, tmp_path, kind):
    stream = pd.zstd_frame(b''.join(bytes(record) for record in recording.records if record.type < 64))
    pieces = [stream[at:at + 21] for at in range(0, len(stream), 21)]
    if kind == pd.COMPRESSED2:
        pieces = [struct.pack('<Q', len(piece)) + piece.ljust(24, b'\xff') for piece in pieces]
    recording.records = [r for r in recording.records if r.type >= 64] + [pd.Record(kind, piece) for piece in pieces]
    assert_exact(counted(recording.write(tmp_path / 'z.data')))


def test_raw_fragments_belong_to_the_cpu_that_wrote_them(recording, tmp_path):
    chunk, aux = recording.first(pd.AUXTRACE), recording.first(pd.AUX)
    stream = pd.unframe(chunk.payload)
    chunk.payload = b'\x70' * 64 + stream + bytes(-len(stream) % 8)  # the driver skips to an aligned address
    chunk.set_word(0, len(chunk.payload))
    aux.body = struct.pack('<3Q', 64, len(stream), pd.RAW) + aux.body[24:]
    assert_exact(counted(recording.write(tmp_path / 'trbe.data')))


@pytest.mark.parametrize('name', ['pipe.data', 'per-thread.data'])
def test_standard_input_may_be_a_pipe_or_a_file(name):
    with open(corpus('perf') / name, 'rb') as file:
        assert_exact(counted('-', stdin=file))
    with subprocess.Popen(['cat', corpus('perf') / name], stdout=subprocess.PIPE) as cat:
        assert_exact(counted('-', stdin=cat.stdout))


def test_the_directory_form(tmp_path):
    (tmp_path / 'perf.data/kcore_dir').mkdir(parents=True)
    shutil.copy(corpus('perf/per-thread.data'), tmp_path / 'perf.data/data')
    assert_exact(counted(tmp_path / 'perf.data'))


def test_trace_beyond_4_gib(recording, tmp_path):
    recording.first(pd.AUX).set_word(0, 6 << 30)
    recording.first(pd.AUXTRACE).set_word(1, 6 << 30)
    assert_exact(counted(recording.write(tmp_path / 'huge.data', hole=5 << 30)))


@pytest.mark.parametrize('change, cause', [
    (lambda r: r.first(pd.AUX).set_word(2, pd.TRUNCATED), 'wrapped'),
    (lambda r: r.first(pd.AUX).set_word(2, pd.COLLISION), 'wrapped'),
    (lambda r: r.first(pd.AUX).set_word(1, 6000), 'lost-records'),
    (lambda r: r.drop(pd.AUX), 'lost-records'),
    (lambda r: r.records.append(pd.Record(pd.LOST, struct.pack('<2Q', 0, 3) + r.first(pd.AUX).body[24:])),
     'lost-records'),
    (lambda r: r.records.append(bytes(8)), 'incomplete-file'),
], ids=['truncated', 'collision', 'bytes absent', 'AUX record absent', 'LOST record', 'record of no size'])
def test_what_is_there_is_decoded_and_what_is_not_is_a_gap(recording, tmp_path, change, cause):
    change(recording)
    report = counted(recording.write(tmp_path / 'lossy.data'))
    assert calls(report)['leaf'] == 1000 and cause in gap_causes(report)


def test_time_on_a_cpu_that_cannot_reach_the_sink_is_a_gap(recording, tmp_path):
    start = recording.first(pd.ITRACE_START)
    elsewhere = pd.Record(pd.ITRACE_START, start.body)
    elsewhere.set_word(2, 3)
    recording.records.insert(recording.records.index(recording.first(pd.AUX)) + 1, elsewhere)
    report = counted(recording.write(tmp_path / 'two-sockets.data'))
    assert [(gap['cause'], gap['detail']) for gap in report['gaps']] == [('not-recorded', 'CPU 3')]


def test_a_child_that_a_per_thread_recording_did_not_follow_is_a_gap(recording, tmp_path):
    fork = pd.Record(pd.FORK, struct.pack('<4IQ', 175, 175, 176, 175, 0) + recording.first(pd.AUX).body[24:])
    recording.records.append(fork)
    assert gap_causes(counted(recording.write(tmp_path / 'forks.data'))) == {'not-recorded'}


@pytest.mark.parametrize('name', ['per-thread.data', 'pipe.data', 'compressed.data'])
def test_a_cut_file_is_never_complete(tmp_path, name):
    whole = (corpus('perf') / name).read_bytes()
    for missing in [1, 8, 9, 56, 1000, 5000, 5544, len(whole) - 104, len(whole) - 16]:
        (tmp_path / name).write_bytes(whole[:-missing])
        done = cstrace('profile', '--format', 'json', '--symfs', corpus('perf/symfs'), tmp_path / name, status=None)
        assert done.returncode == 2 or 'incomplete-file' in gap_causes(json.loads(done.stdout))


def test_a_killed_perf_leaves_a_file_that_reads(recording, tmp_path):
    killed = recording.head[:48] + bytes(8) + recording.head[56:] + b''.join(map(bytes, recording.records))
    (tmp_path / 'killed.data').write_bytes(killed)
    report = counted(tmp_path / 'killed.data')
    assert calls(report)['leaf'] == 1000 and gap_causes(report) == {'incomplete-file'}


@pytest.mark.parametrize('name, cause', [
    ('perf/empty.data', 'contextid2, which works only when the kernel runs at EL2'),
    ('simpleperf/perf_with_missing_aux_data.data', 'announce 1.5 MiB of trace, but the recorder stored none'),
])
def test_an_empty_recording_is_an_error_with_the_likely_cause(name, cause):
    assert cause in cstrace('profile', corpus(name), status=2).stderr


def test_a_recording_with_no_etm_event_says_how_to_make_one(recording, tmp_path):
    for kind in (pd.AUXTRACE_INFO, pd.AUXTRACE, pd.AUX):
        recording.drop(kind)
    message = cstrace('decode', recording.write(tmp_path / 'cycles.data'), status=2).stderr
    assert 'no ETM event' in message and '`cstrace record -- /opt/corpus/calls`' in message
    assert 'cstrace record -- /opt/corpus/calls' in cstrace('decode', corpus('perf/empty.data'), status=2).stderr


@pytest.mark.parametrize('offset, value, what', [(68, 0x7c3ddd57, 'strobing'),  # the upper half of config2
                                                 (116, 1, 'AUX pause'), (116, 2, 'AUX pause')])  # aux_action
def test_strobed_or_paused_trace_is_not_complete(recording, tmp_path, offset, value, what):
    recording.set_in_first_event(offset, value)
    assert [gap['detail'] for gap in counted(recording.write(tmp_path / 'sample.data'))['gaps']] == [what]


def test_simpleperfs_initial_mappings_are_read(recording, tmp_path):
    recording.add_last_feature(134, b''.join(bytes(record) for record in recording.records if record.type == pd.MMAP2))
    recording.drop(pd.MMAP2)
    recording.records = [record for record in recording.records if not record.misc & pd.COMM_EXEC]
    assert_exact(counted(recording.write(tmp_path / 'system-wide.data')))


def test_a_cut_file_does_not_blame_the_recorder(tmp_path):
    data = corpus('perf/per-thread.data').read_bytes()
    trace = pd.PerfData(corpus('perf/per-thread.data')).first(pd.AUXTRACE).payload
    (tmp_path / 'cut.data').write_bytes(data[:data.index(trace) + len(trace) * 3 // 4])
    assert gap_causes(counted(tmp_path / 'cut.data')) - {'cut-packet'} == {'incomplete-file'}


def test_other_kinds_of_trace_are_named(recording, tmp_path):
    recording.first(pd.AUXTRACE_INFO).set_word(0, 4)
    assert 'Arm SPE' in cstrace('decode', recording.write(tmp_path / 'spe.data'), status=2).stderr


@pytest.mark.parametrize('content, advice', [(b'', 'is empty'), (b'\x7fELF', 'is a program'), (b'\x21\0', '--raw'),
                                             (pd.zstd_frame(b'some text'), 'holds no perf.data')])
def test_other_files_get_advice(tmp_path, content, advice):
    (tmp_path / 'input').write_bytes(content)
    assert advice in cstrace('decode', tmp_path / 'input', status=2).stderr


def test_compressed_records_that_unpack_without_end_are_refused(recording, tmp_path):
    samples = pd.zstd_frame(bytes(pd.Record(pd.SAMPLE, bytes(0xfff8 - 8)))[:8], zeros=0xfff8 - 8)
    recording.records += [pd.Record(pd.COMPRESSED, samples * 1000)] * 16
    assert 'is refused' in cstrace('info', recording.write(tmp_path / 'bomb.data'), status=2).stderr


def test_a_mapping_that_names_a_fifo_is_not_opened(tmp_path):
    (tmp_path / 'opt/corpus').mkdir(parents=True)
    os.mkfifo(tmp_path / 'opt/corpus/calls')
    done = cstrace('profile', corpus('perf/per-thread.data'), '--symfs', tmp_path, status=2, timeout=20)
    assert 'not a regular file' in done.stderr


SIMPLEPERF = {  # trace bytes and fragments, as `perf report -D` lists the AUX records
    'perf_etm.data': (384, 4, 'ETMv4', 'etm_test_loop'),
    'perf_header_v0.data': (800, 7, 'ETMv4', 'etm_test_loop'),
    'perf_with_unformatted_trace.data': (76, 1, 'ETE', 'etm_test_loop'),
    'perf_kernel.data': (39200, 3, 'ETMv4', 'rq_stats.ko'),
}
# As `perf report -D` prints them. It cannot read the raw one, in which the same program ran as in the first two.
ATOM_PACKETS = {'perf_etm.data': 12, 'perf_header_v0.data': 12, 'perf_with_unformatted_trace.data': 12,
                'perf_kernel.data': 18657}


@pytest.mark.parametrize('name', SIMPLEPERF)
def test_simpleperf_packet_counts(name):
    listing = cstrace('decode', '--packets', corpus('simpleperf') / name).stdout
    assert listing.count('I_ATOM') == ATOM_PACKETS[name] and 'I_BAD' not in listing and 'I_RESERVED' not in listing


@pytest.mark.parametrize('name', SIMPLEPERF)
def test_simpleperf_recordings_parse_and_name_their_missing_binary(name):
    size, fragments, protocol, binary = SIMPLEPERF[name]
    path = corpus('simpleperf') / name
    info = json.loads(cstrace('info', '--format', 'json', path).stdout)
    assert info['recorder'].startswith('simpleperf')
    assert (info['funnel']['bytes'], info['fragments'], info['sources'][0]['protocol']) == (size, fragments, protocol)
    assert 'bad-packet' not in gap_causes(info)
    missing = next(b for b in info['missing_binaries'] if b['path'].endswith(binary))
    assert bytes.fromhex(missing['build_id']) in path.read_bytes()
    assert re.search(f'{missing["path"]} .*{missing["build_id"].rstrip("0")}', cstrace('info', path).stdout)
    costliest = info['missing_binaries'][0]
    message = cstrace('profile', path, status=2).stderr
    assert re.search(f'{re.escape(costliest["path"])}.*{costliest["build_id"].rstrip("0")}', message)
