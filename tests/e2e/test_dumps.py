"""Buffer dumps as probes and debuggers really give them."""
import json

import pytest
from packet_assembler import PacketAssembler
from support import cstrace, gap_causes, profile, run, tool

LOOP = 'first: bl leaf; cbz x0, last; nop; last: b first; leaf: nop; ret'  # six instructions a trip
TRIPS = 7 * 32
ITM = b'\0\0\0\0\0\x80' + b'\x01A\xc0\x81\x02\x0e\x0f\x10\x17\x00\x10\x00\x00' * 10
STM = b'\xff' * 10 + b'\x0f\x0f\x30' + bytes(range(0x40, 0x80))


def frames(trace_id, data):
    """Each frame gives the ID, and then 14 bytes."""
    parts = (data[at:at + 14].ljust(14, b'\0') for at in range(0, len(data), 14))
    return b''.join(bytes([trace_id << 1 | 1, *(byte & ~(at & 1) for at, byte in enumerate(part)),
                           sum((part[at] & 1) << (at + 1) // 2 for at in range(1, 14, 2))]) for part in parts)


def link(folder, prefix, text):
    run(tool(prefix + 'as'), '-o', folder / 'code.o', input=text + '\n')
    run(prefix + 'ld', '-Ttext=0x1000', '-e0x1000', '-o', folder / 'code.elf', folder / 'code.o')
    return f'{folder}/code.elf@0'


def packets(text, thumb=False):
    return PacketAssembler({}, thumb).assemble(text)


TRACE = packets('start 0x1000;' + 'atoms EE; short_address 0x1004; atoms N; atoms E;' * 32) * 7


@pytest.fixture(scope='module')
def dump(tmp_path_factory):
    folder = tmp_path_factory.mktemp('dump')
    image = link(folder, 'aarch64-linux-gnu-', LOOP)

    def write(data):
        (folder / 'dump').write_bytes(data)
        return '--raw', folder / 'dump', '--image', image
    return write


@pytest.mark.parametrize('extra', range(1, 16))
def test_a_dump_that_starts_inside_a_frame_loses_only_that_frame(dump, extra):
    whole = frames(0x10, TRACE)
    report = profile(*dump(whole[-extra:] + whole))
    assert report['instructions'] == 6 * TRIPS and gap_causes(report) == {'unsynchronised'}


def test_a_capture_from_a_trace_port_has_its_syncs_taken_out(dump):
    whole = frames(0x10, TRACE)
    port = b''.join(b'\xff\xff\xff\x7f' * (at % 48 == 0) + whole[at:at + 6] + b'\xff\x7f' + whole[at + 6:at + 16]
                    for at in range(0, len(whole), 16))
    assert profile(*dump(b'\x12' + port), '--require-complete')['instructions'] == 6 * TRIPS


@pytest.mark.parametrize('other', [ITM, STM], ids=['ITM', 'STM'])
def test_software_trace_beside_instruction_trace_is_counted_and_is_no_gap(dump, other):
    options = dump(frames(1, other) + frames(0x10, TRACE))
    assert profile(*options, '--require-complete')['instructions'] == 6 * TRIPS
    account = json.loads(cstrace('info', '--format', 'json', *options).stdout)['funnel']
    assert len(other) <= account['other_sources'] < len(other) + 14


def test_instruction_trace_with_no_sync_is_not_taken_for_software_trace(dump):
    report = profile(*dump(frames(0x12, TRACE[30:180]) + frames(0x10, TRACE)))
    assert gap_causes(report) == {'unsynchronised'}


@pytest.mark.parametrize('data, options', [(frames(1, ITM), []), (ITM, []), (ITM[7:], ['--unframed'])],
                         ids=['framed', 'from SWO', 'unframed'])
def test_itm_alone_is_recognised(dump, data, options):
    assert 'is ITM trace' in cstrace('decode', *dump(data), *options, status=2).stderr


def test_a_wide_vmid_needs_only_trcidr2(dump):
    at_el2 = packets('sync; trace_info; trace_on; raw 85 00 08 0 0 0 0 0 0 72 4d 0 0 0; atoms EE')
    report = profile(*dump(at_el2), '--unframed', '--reg', 'TRCIDR2=0x20001088', '--require-complete')
    assert report['instructions'] == 3


def test_firmware_tells_that_its_exceptions_are_of_the_m_profile(tmp_path):
    (tmp_path / 'dump').write_bytes(packets('start 0x1000; exception 15 0x1002', thumb=True))
    image = link(tmp_path, 'arm-linux-gnueabihf-', '.cpu cortex-m4\n.thumb\nnop\nnop')
    options = ['decode', '--raw', '--unframed', tmp_path / 'dump', '--image', image]
    assert 'exception: SysTick' in cstrace(*options).stdout
    assert 'exception: FIQ' in cstrace(*options, '--core', 'cortex-a7').stdout
    assert '--core M7 is unknown' in cstrace(*options, '--core', 'M7', status=2).stderr


@pytest.mark.parametrize('engine', ['opencsd', 'block'])
def test_a_thread_that_moves_between_sinks_is_listed_in_time_order(tmp_path, engine):
    link(tmp_path, 'aarch64-linux-gnu-', 'ret; ret; ret; ret')
    turn = 'trace_on; address_context {} tid=7; timestamp {}; atoms E;'.format
    sinks = [turn(0x1004, 20) + turn(0x100c, 40), turn(0x1000, 10) + turn(0x1008, 30)]
    files = {'snapshot': '[device_list]\na=core0.ini\nb=core1.ini\nc=unit0.ini\nd=unit1.ini\n[trace]\nmetadata=t.ini\n',
             't': '[trace_buffers]\nbuffers=sink0,sink1\n[source_buffers]\nunit0=sink0\nunit1=sink1\n'
                  '[core_trace_sources]\ncore0=unit0\ncore1=unit1\n'}
    for n, text in enumerate(sinks):
        (tmp_path / f'{n}.bin').write_bytes(packets('sync; trace_info;' + text))
        files['t'] += f'[sink{n}]\nname=sink{n}\nfile={n}.bin\nformat=source_data\n'
        files[f'core{n}'] = f'[device]\nname=core{n}\nclass=core\ntype=Cortex-A53\n[dump]\nfile=code.elf\naddress=0\n'
        files[f'unit{n}'] = (f'[device]\nname=unit{n}\nclass=trace_source\ntype=ETM4\n[regs]\nTRCCONFIGR=0x841\n'
                             f'TRCTRACEIDR={16 + n}\nTRCIDR0=0x28000ea1\nTRCIDR2=0x488\n')
    for name, text in files.items():
        (tmp_path / f'{name}.ini').write_text(text)
    events = map(json.loads, cstrace('decode', '--format', 'jsonl', '--engine', engine, tmp_path).stdout.splitlines())
    assert [(event['number'], event['start']) for event in events if event['type'] == 'run'] == [
        (1, '0x1000'), (2, '0x1004'), (3, '0x1008'), (4, '0x100c')]
