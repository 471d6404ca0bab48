"""Boots the modelled board and runs shell commands on it. The exit status is that of the last command."""
import argparse
import shutil
import sys
from pathlib import Path

from arm64 import Unavailable

from . import NEOVERSE_N2, BootFailed, Machine, boot, software
from .boards import ETMS
from .machine import BOARDS


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog='./dev board', description=__doc__)
    parser.add_argument('commands', nargs='+', metavar='COMMAND', help='each runs in its own folder: 1, 2, ...')
    parser.add_argument('--board', choices=BOARDS, default='juno')
    parser.add_argument('--el1', action='store_true', help='boot at EL1 rather than EL2')
    parser.add_argument('--cpu', help="a QEMU CPU model other than the board's")
    parser.add_argument('--n2', dest='cpu', action='store_const', const=NEOVERSE_N2,
                        help="with v9: a CPU that gets Linux's workarounds for the Neoverse N2")
    parser.add_argument('--etm', choices=ETMS, help="an ETM other than the board's")
    parser.add_argument('--host-clock', action='store_true', help="follow the host's time, not 1 ns an instruction")
    parser.add_argument('--no-pmu', action='store_true')
    parser.add_argument('--poke', action='append', default=[], metavar='COMPONENT:OFFSET:VALUE',
                        help="change a register's value at reset")
    parser.add_argument('--device-tree', default='', metavar='SOURCE', help='source to append to the device tree')
    parser.add_argument('--append', default='', metavar='ARGUMENTS', help='more kernel arguments')
    parser.add_argument('--file', action='append', default=[], type=Path, help="put this file in the guest's /rig")
    return parser.parse_args()


def main() -> int:
    arguments = parse_arguments()
    pokes: dict[str, dict[int, int]] = {}
    for component, offset, value in (poke.split(':') for poke in arguments.poke):
        pokes.setdefault(component, {})[int(offset, 0)] = int(value, 0)
    machine = Machine(arguments.board, el2=not arguments.el1, cpu=arguments.cpu, etm=arguments.etm,
                      icount=None if arguments.host_clock else 0, pmu=not arguments.no_pmu, pokes=pokes,
                      device_tree=arguments.device_tree, kernel_arguments=arguments.append)
    steps = {str(number): command for number, command in enumerate(arguments.commands, start=1)}
    folder = software.ROOT / 'build-board'
    shutil.rmtree(folder, ignore_errors=True)
    run = boot(machine, steps, folder, {path.name: path for path in arguments.file})
    for name, command in steps.items():
        step = run[name]
        print(f'$ {command}\n{step.stdout}{step.stderr}' + (f'[exit status {step.status}]\n' if step.status else ''))
    print(f'Files and logs are in {folder}/results.', file=sys.stderr)
    return step.status


if __name__ == '__main__':
    try:
        sys.exit(main())
    except (BootFailed, Unavailable) as why:
        sys.exit(f'board: {why}')
