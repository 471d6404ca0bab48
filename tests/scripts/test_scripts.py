"""Puts each trace script through both engines. docs/development.md describes their form."""
import json
import re
from pathlib import Path

import pytest
from packet_assembler import PacketAssembler
from support import cstrace, profile, run, tool

FOLDER = Path(__file__).parent
SCRIPTS = sorted(FOLDER.glob('*/*.trace'))
REGISTERS = {'TRCCONFIGR': 0x41, 'TRCTRACEIDR': 0x10, 'TRCIDR0': 0x28000ea1, 'TRCIDR1': 0x4100f442, 'TRCIDR2': 0x1088,
             'TRCIDR8': 0, 'TRCDEVARCH': 0x47705a13}


class Script:
    def __init__(self, path):
        header, *parts = re.split(r'^== (\w+)\n', re.sub(r' *//.*', '', path.read_text()), flags=re.MULTILINE)
        self.settings = dict(re.findall(r'^([\w ]+): (.*)', header, re.MULTILINE))
        self.sections = dict(zip(parts[::2], parts[1::2]))
        self.core = self.settings.get('core', 'Cortex-A53')
        self.thumb = self.core != 'Cortex-A53'
        self.labels = {}

    def assemble_code(self, folder):
        prefix = 'arm-linux-gnueabihf-' if self.thumb else 'aarch64-linux-gnu-'
        preamble = '.syntax unified\n.arch armv7-a\n.thumb\n' if self.thumb else '.arch armv8.3-a\n'
        run(tool(prefix + 'as'), '-o', folder / 'code.o', input=preamble + self.sections['code'])
        run(prefix + 'ld', '-Ttext=0x1000', '-e0x1000', '-o', folder / 'code.elf', folder / 'code.o')
        symbols = run(prefix + 'nm', folder / 'code.o').stdout
        self.labels = {name: 0x1000 + int(offset, 16) for offset, _, name in map(str.split, symbols.splitlines())}

    def write_snapshot(self, folder):
        self.assemble_code(folder)
        (folder / 'trace.bin').write_bytes(PacketAssembler(self.labels, self.thumb).assemble(self.sections['packets']))
        registers = ''.join(f'{name}={self.settings.get(name, usual)}\n' for name, usual in REGISTERS.items())
        for name, text in {
            'snapshot': '[device_list]\ncore=core.ini\nunit=unit.ini\n[trace]\nmetadata=trace.ini\n',
            'core': f'[device]\nname=core\nclass=core\ntype={self.core}\n[dump]\nfile=code.elf\naddress=0\n',
            'unit': f'[device]\nname=unit\nclass=trace_source\ntype={self.settings.get("unit", "ETM4")}\n'
                    f'[regs]\n{registers}',
            'trace': '[trace_buffers]\nbuffers=sink\n[sink]\nname=sink\nfile=trace.bin\nformat=source_data\n'
                     '[source_buffers]\nunit=sink\n[core_trace_sources]\ncore=unit\n',
        }.items():
            (folder / f'{name}.ini').write_text(text)

    def place(self, text):
        address = int(text, 16)
        offset, label = min(((address - at, name) for name, at in self.labels.items() if 0 <= address - at < 0x100),
                            default=(0, text))
        return f'{label}+{offset}' if offset else label

    def line_for(self, event):
        match event['type']:
            case 'run':
                is_branch = event['last'] not in ('none', 'barrier', 'wait')
                outcome = ' taken' if event['taken'] else ' not taken' if is_branch else ''
                return f'{self.place(event["start"])} {event["instructions"]}{outcome}'
            case 'target': return '-> ' + self.place(event['address'])
            case 'exception': return 'exception: ' + event['name']
            case 'gap': return 'gap: ' + event['cause']
            case 'timestamp': return f'time: {event["ticks"]}'
            case 'cycles': return f'cycles: {event["elapsed"]}'
            case 'context' if 'tid' in event: return f'thread: {event["tid"]}'

    def listing(self, folder, *options):
        events = cstrace('decode', '--format', 'jsonl', *options, folder, status=None).stdout
        return [line for event in events.splitlines() if (line := self.line_for(json.loads(event)))]


@pytest.mark.parametrize('path', SCRIPTS, ids=lambda path: f'{path.parent.name}/{path.stem}')
def test_script(path, tmp_path):
    script = Script(path)
    script.write_snapshot(tmp_path)
    expected = [' '.join(line.split()) for line in script.sections['listing'].splitlines() if line]
    assert script.listing(tmp_path) == expected
    assert script.listing(tmp_path, '--engine', 'block', '--verify') == expected

    # Counting has a path of its own through the block engine.
    instructions = sum(int(line.split()[1]) for line in expected if re.match(r'[\w+]+ \d', line))
    if instructions:
        assert profile(tmp_path)['instructions'] == instructions
    if 'left to OpenCSD' in script.settings:
        account = json.loads(cstrace('info', '--format', 'json', tmp_path).stdout)['funnel']
        assert account['opencsd'] == int(script.settings['left to OpenCSD'].split()[0])
