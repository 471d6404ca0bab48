"""Snapshots as people write them, and bare dumps. The trace is that of calls.c, taken out of a real recording."""
import json
import os
import re

import pytest

import perfdata as pd
from support import calls, corpus, cstrace, gap_causes, profile

FILES = {
    'snapshot.ini': '[snapshot]\nversion=1.0\n[device_list]\ndevice0=cpu.ini\ndevice1=etm.ini\n'
                    '[trace]\nmetadata=trace.ini\n',
    'cpu.ini': '[device]\nname=cpu_0\nclass=core\ntype=Cortex-A53\n[regs]\nPC(size:64)=0\n'
               '[dump]\nfile=code/calls\naddress=0x400000\n',
    'etm.ini': '[device]\nname=ETM_0\nclass=trace_source\ntype=ETM4\n[regs]\nTRCCONFIGR(id:0x4)=0x1\n'
               'TRCTRACEIDR(0x010)=0x10\nTRCIDR0=0x28000EA1\nTRCIDR2=0x488\n',
    'trace.ini': '[trace_buffers]\nbuffers=buffer0\n[buffer0]\nname=ETB\nfile=trace.bin\nformat=coresight\n'
                 '[source_buffers]\nETM_0=ETB\n[core_trace_sources]\ncpu_0=ETM_0\n',
}
SYNC = b'\xff\xff\xff\x7f'


@pytest.fixture
def frames():
    return pd.PerfData(corpus('perf/per-thread.data')).first(pd.AUXTRACE).payload


@pytest.fixture
def program():
    return corpus('perf/symfs/opt/corpus/calls')


@pytest.fixture
def snapshot(tmp_path, frames, program):
    """Writes the snapshot, with each (pattern, replacement) applied to its INI files."""
    def write(*changes, trace=frames):
        folder = tmp_path / 'snapshot'
        (folder / 'code').mkdir(parents=True)
        (folder / 'code/calls').write_bytes(program.read_bytes())
        (folder / 'trace.bin').write_bytes(trace)
        for name, text in FILES.items():
            for pattern, replacement in changes:
                text = re.sub(pattern, replacement, text, flags=re.MULTILINE)
            (folder / name).write_bytes(text.encode())
        return folder
    return write


def assert_exact(report):
    assert (calls(report)['leaf'], calls(report)['sometimes'], report['gaps']) == (1000, 250, [])


SPELLINGS = {
    'plain': [],
    'CRLF and a byte order mark': [('\n', '\r\n'), (r'\A', '\ufeff')],
    'upper case, file names too': [('.+', lambda line: line[0].upper())],
    'lower case': [('.+', lambda line: line[0].lower())],
    'comments': [('(.+)\n', r'; above\n# too\n\1 ; beside\n')],
    'comments after a hash': [('(.+)\n', r'\1  # beside\n')],
    'indented and spaced': [('^', '\t '), ('=', ' = ')],
    'quoted': [('^(file|name)=(.*)', r'\1="\2"')],
    'backslashes': [('code/', r'code\\')],
    'trailing comma and a very long line': [('=buffer0', '=' + ',' * 400 + 'buffer0,')],
    'unknown core': [('Cortex-A53', 'Neoverse-V3')],
    'unknown sections and keys': [(r'\Z', '[clusters]\nCluster 0=cpu_0\n')],
    'decimal': [('0x[0-9A-F]+$', lambda number: str(int(number[0], 16)))],
    'one buffer and one core need no tables': [(r'(?s)\[source_buffers.*', '')],
    'a repeated dump section': [(r'^\[dump\]', '[dump]\nfile=trace.bin\naddress=0\n[dump]')],
    'ELF where it was linked': [('0x400000', '0')],
    'memory space': [('^address', 'space=EL1N\naddress')],
}


@pytest.mark.parametrize('spelling', SPELLINGS)
def test_spellings(snapshot, spelling):
    assert_exact(profile(snapshot(*SPELLINGS[spelling])))


def test_the_index_file_names_its_snapshot(snapshot):
    assert_exact(profile('snapshot.ini', cwd=snapshot()))


def test_a_dump_with_an_offset_is_bare_bytes(snapshot):
    expected = profile(corpus('perf/per-thread.data'), '--symfs', corpus('perf/symfs'))['instructions']
    report = profile(snapshot(('address=0x400000', 'address=0x400040\noffset=0x40')))
    assert (report['instructions'], report['gaps']) == (expected, []) and 'leaf' not in calls(report)


def test_a_dump_of_another_memory_space_is_not_used(snapshot):
    assert 'none of the code' in cstrace('profile', snapshot(('^address', 'space=S\naddress')), status=2).stderr


def test_unframed_buffers(snapshot, frames):
    assert_exact(profile(snapshot(('=coresight', '=source_data'), trace=pd.unframe(frames))))


def test_dstream_captures(snapshot, frames):
    port = b'\x12\x34' + b''.join(SYNC + frames[at:at + 6] + b'\xff\x7f' + frames[at + 6:at + 32]
                                  for at in range(0, len(frames), 32)) + SYNC * 126
    blocks = b''.join(port[at:at + 504] + b'its own.' for at in range(0, len(port) - 503, 504))
    assert calls(profile(snapshot(('=coresight', '=dstream_coresight'), trace=blocks)))['leaf'] == 1000


def test_every_buffer_is_decoded(snapshot):
    another = ('=buffer0', '=buffer0,again\n[again]\nname=ETR\nfile=trace.bin')
    report = profile(snapshot(another, ('_0=ETB', '_0=ETB,ETR')))
    assert calls(report)['leaf'] == 2000 and {source['buffer'] for source in report['sources']} == {'ETB', 'ETR'}


def test_stm_is_skipped_with_a_note_but_an_undescribed_source_is_a_gap(snapshot, frames):
    folder = snapshot(('^device1', 'device2=stm.ini\ndevice1'), ('^ETM_0=', 'STM=ETB\nETM_0='),
                      trace=frames + bytes([0x20 << 1 | 1]) + b'\x02' * 15)
    stm = '[device]\nname=STM\nclass=trace_source\ntype=STM\n[regs]\nSTMTCSR=0x%x0000\n'
    (folder / 'stm.ini').write_text(stm % 0x20)
    done = cstrace('profile', '--format', 'json', folder)
    assert_exact(json.loads(done.stdout))
    assert 'skipped STM' in done.stderr
    (folder / 'stm.ini').write_text(stm % 0x21)
    assert gap_causes(profile(folder)) == {'unknown-source'}


@pytest.mark.parametrize('change, message', [
    (('0x488', '488h'), "etm.ini:9: trcidr2 is '488h', which is not a number"),
    (('TRCIDR2.*', ''), 'etm.ini needs a line TRCIDR2=... under [regs]'),
    (('address.*', ''), 'cpu.ini needs a line address=... under [dump]'),
    (('_0=ETB', '_0=ETB0'), "trace.ini:8: the snapshot has no buffer named 'ETB0'; did you mean ETB?"),
    (('=coresight', '=tpiu'), "the format 'tpiu'"),
    (('^version=', 'version '), 'snapshot.ini:2: expected [section], key=value or a comment'),
    (('trace.bin', 'gone.bin'), 'gone.bin: No such file'),
    (('(?s).+', lambda text: '\0'.join(text[0])), 'save it as UTF-8'),
])
def test_mistakes_are_pointed_at(snapshot, change, message):
    assert message in cstrace('profile', snapshot(change), status=2).stderr


@pytest.mark.parametrize('name', ['etm.ini', 'trace.bin', 'code/calls'])
def test_a_fifo_is_not_opened(snapshot, name):
    folder = snapshot()
    (folder / name).unlink()
    os.mkfifo(folder / name)
    assert 'not a regular file' in cstrace('profile', folder, status=2, timeout=20).stderr


@pytest.mark.parametrize('options', [[], ['--trace-id', '0x10'], ['--reg', 'trcidr1=0x4100f443'],
                                     ['--unframed'], ['--unframed', '--protocol', 'ete']], ids=' '.join)
def test_bare_dumps(tmp_path, frames, program, options):
    (tmp_path / 'dump').write_bytes(pd.unframe(frames) if '--unframed' in options else frames)
    assert_exact(profile(tmp_path / 'dump', '--raw', '--image', f'{program}@0', *options))


def test_a_bare_dump_from_silicon_gives_every_trace_id():
    juno = corpus('snapshots/juno_r1_1')
    report = profile(juno / 'cstrace.bin', '--raw', '--image', f'{juno}/kernel_dump.bin@0xFFFFFFC000081000')
    counts = {source['trace_id']: source['instructions'] for source in report['sources'] if source['instructions']}
    assert counts == {0x10: 38212, 0x11: 225, 0x13: 342, 0x15: 1467}  # expected.tsv


@pytest.mark.parametrize('options, message', [
    (['--trace-id', '0x12'], 'no frame in it has the trace ID 0x12; it holds 0x10'),
    (['--trace-id', '0x70'], 'outside the valid IDs'),
    (['--protocol', 'stm'], 'choose etmv4, ete, etmv3 or ptm'),
    (['--reg', 'TRCIDR=1'], 'TRCIDR0, TRCIDR2'),
    (['--reg', 'TRCIDR2'], 'needs a 32-bit value'),
    (['--image', 'kernel.bin'], 'needs an address'),
])
def test_mistakes_in_describing_a_bare_dump(tmp_path, frames, options, message):
    (tmp_path / 'dump').write_bytes(frames)
    assert message in cstrace('profile', tmp_path / 'dump', '--raw', *options, status=2).stderr


def test_a_dump_that_is_elsewhere_is_found_under_symfs(snapshot, program):
    folder = snapshot(('code/calls', '"gone #1/calls"'))
    assert 'gone #1/calls' in cstrace('profile', folder, status=2).stderr
    assert_exact(profile(folder, '--symfs', program.parent))


@pytest.mark.parametrize('line, message', [('address=0x400000', 'second address'), ('TRCIDR2=0x488', 'two values')])
def test_a_key_with_two_values_is_refused(snapshot, line, message):
    assert message in cstrace('profile', snapshot((line, f'{line}\n{line}0')), status=2).stderr


@pytest.mark.parametrize('trace_id', [0, 0x70])
def test_trace_under_a_reserved_id_is_no_padding(snapshot, frames, trace_id):
    stray = bytes([trace_id << 1 | 1]) + b'\xf6' * 14 + b'\0'
    assert gap_causes(profile(snapshot(trace=frames + stray))) == {'unknown-source'}
