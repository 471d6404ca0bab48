"""The choices that one boot is made with."""
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

from . import boards

CORESIGHT_DRIVERS = ('coresight', 'coresight-tmc', 'coresight-funnel', 'coresight-replicator', 'coresight-tpiu',
                     'coresight-etm4x', 'coresight-cti', 'coresight-trbe')
# With this MIDR, Linux applies its workarounds for the errata of the Neoverse N2's TRBE.
NEOVERSE_N2 = 'neoverse-n1,midr=0x410fd490'


@dataclass(frozen=True)
class Board:
    components: Callable[[boards.Part], list[boards.Component]]
    smp: str
    cpu: str
    etm: boards.Part
    kernel_arguments: str = ''


BOARDS = {'juno': Board(boards.juno, '4,sockets=1,clusters=2,cores=2', 'cortex-a53', boards.ETMS['v4.0']),
          'tx2': Board(boards.tx2, '4,sockets=2,cores=2', 'neoverse-n1', boards.ETMS['v4.2']),
          'v9': Board(boards.v9, '4', 'neoverse-n1', boards.ETE, 'kpti=off')}


@dataclass(frozen=True)
class Machine:
    board: str = 'juno'
    # Boot at EL2. The kernel stays there (VHE) on a CPU that allows it: all but juno's do.
    el2: bool = True
    cpu: str | None = None  # a QEMU CPU model other than the board's
    etm: str | None = None  # one of boards.ETMS other than the board's
    # Guest time is 2**icount ns an instruction, whatever the load on the host. None follows the host's clock.
    icount: int | None = 0
    pmu: bool = True
    # Other values at reset, by component and offset: {'etm1': {0xfa4: 1}} is an ETM that a debugger has claimed.
    pokes: Mapping[str, Mapping[int, int]] = field(default_factory=dict)
    # Loaded at boot. All of CORESIGHT_DRIVERS are in /modules, for insmod.
    drivers: Sequence[str] = CORESIGHT_DRIVERS
    device_tree: str = ''  # source to append, in which each component's name is a label
    kernel_arguments: str = ''

    def components(self) -> list[boards.Component]:
        board = BOARDS[self.board]
        components = board.components(boards.ETMS[self.etm] if self.etm else board.etm)
        if unknown := set(self.pokes) - {component.name for component in components}:
            raise ValueError(f'{self.board} has no {", ".join(unknown)} to poke')
        return components

    def all_kernel_arguments(self) -> str:
        return f'{BOARDS[self.board].kernel_arguments} {self.kernel_arguments}'

    def qemu_options(self) -> list[str]:
        board = BOARDS[self.board]
        return ['-machine', f'virt,gic-version=3,virtualization={"on" if self.el2 else "off"}',
                '-cpu', f'{self.cpu or board.cpu},pmu={"on" if self.pmu else "off"}', '-smp', board.smp,
                '-m', f'{boards.RAM_SIZE >> 20}M',
                # The model has no locks, and one thread is also the fastest on a host with few cores.
                '-accel', 'tcg,thread=single',
                *([] if self.icount is None else ['-icount', f'shift={self.icount},sleep=off'])]
