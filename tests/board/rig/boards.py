"""The CoreSight components of each board, and what their registers hold at reset."""
import struct
from collections.abc import Mapping
from dataclasses import dataclass, field

RAM_BASE = 0x4000_0000
RAM_SIZE = 1 << 30
# The kernel is told of this much. The rest holds the components' register pages.
KERNEL_RAM_SIZE = RAM_SIZE - (16 << 20)

CLAIMSET, AUTHSTATUS, DEVARCH, DEVID, DEVTYPE, PIDR0, CIDR0 = 0xfa0, 0xfb8, 0xfbc, 0xfc8, 0xfcc, 0xfe0, 0xff0
TRCSTATR, TRCIDR0, TRCOSLSR, TRCPDSR = 0x00c, 0x1e0, 0x304, 0x314
TMC_RSZ, TMC_STS = 0x004, 0x00c
FUNNEL_CONTROL, TPIU_FFSR = 0x000, 0x300
TRBIDR = 0x038  # at 8 times the op2 of its encoding


@dataclass(frozen=True)
class Part:
    kind: str  # as the model knows it
    compatible: tuple[str, ...]
    peripheral_id: int = 0  # none for a part without a page that the kernel sees
    registers: Mapping[int, int] = field(default_factory=dict)

    @property
    def in_cpu(self) -> bool:
        """Whether its registers are system registers. Their page is then the model's alone."""
        return self.kind in ('ete', 'trbe')


def trcidr_values(trcidr0: int, trcidr1: int, trcidr2: int, trcidr5: int) -> dict[int, int]:
    values = [trcidr0, trcidr1, trcidr2, 0x0d7b0004, 0x11170004, trcidr5]
    return {TRCIDR0 + 4 * number: value for number, value in enumerate(values)}


def etm_part(peripheral_id: int, architecture: int, trcidr1: int, trcidr2: int) -> Part:
    return Part('etm', ('etm4x',), peripheral_id, {
        TRCSTATR: 3, TRCOSLSR: 0xa, TRCPDSR: 1, AUTHSTATUS: 0xcc, DEVARCH: architecture, DEVTYPE: 0x13,
        **trcidr_values(0x28000ea1, trcidr1, trcidr2, 0x28c7081e)})


# TRCIDR0-2 of v4.0 are a Juno's, and those of the ETE follow Arm's model. The other values are plausible, not measured.
# All but v4.0 can trace CONTEXTIDR_EL2.
ETMS = {'v4.0': etm_part(0xbb95d, 0x47704a13, 0x4100f403, 0x00000488),
        'v4.2': etm_part(0xbbd0c, 0x47724a13, 0x4100f421, 0x20001088)}
ETE = Part('ete', ('embedded-trace-extension',), registers={
    TRCSTATR: 3, TRCOSLSR: 0x10, AUTHSTATUS: 0xcc, DEVARCH: 0x47705a13,
    **trcidr_values(0x2801cea1, 0x4100fff0, 0x40001088, 0x280709ff)})
TRBE = Part('trbe', ('trace-buffer-extension',), registers={TRBIDR: 0x26})  # aligned to 64 bytes
FUNNEL = Part('funnel', ('dynamic-funnel',), 0xbb908, {FUNNEL_CONTROL: 0x300, DEVID: 0x38, DEVTYPE: 0x12})
STATIC_FUNNEL = Part('static-funnel', ('static-funnel',))
REPLICATOR = Part('replicator', ('dynamic-replicator',), 0xbb909, {DEVID: 2, DEVTYPE: 0x22})
ETF = Part('etf', ('tmc',), 0xbb961, {TMC_RSZ: (64 << 10) // 4, TMC_STS: 4, DEVID: 0x380, DEVTYPE: 0x32})
ETR = Part('etr', ('tmc',), 0xbb961, {TMC_STS: 4, AUTHSTATUS: 3, DEVID: 0x340, DEVTYPE: 0x21})
TPIU = Part('tpiu', ('tpiu',), 0xbb912, {TPIU_FFSR: 2, DEVID: 0xa0, DEVTYPE: 0x11})
CTI = Part('cti', ('cti-v8-arch', 'cti'), 0xbb906, {DEVID: 0x40800, DEVTYPE: 0x14})


@dataclass
class Component:
    name: str
    part: Part
    outputs: list[tuple[str, int]] = field(default_factory=list)  # the next component and its input port
    cpu: int | None = None
    address: int = 0

    def register_page(self, pokes: Mapping[int, int]) -> bytes:
        registers = {CLAIMSET: 0xf, **self.part.registers}
        for byte in range(4):
            registers[PIDR0 + 4 * byte] = self.part.peripheral_id >> 8 * byte & 0xff
            registers[CIDR0 + 4 * byte] = 0xb105900d >> 8 * byte & 0xff
        page = bytearray(4096)
        for offset, value in {**registers, **pokes}.items():
            struct.pack_into('<I', page, offset, value)
        return bytes(page)


def placed(components: list[Component]) -> list[Component]:
    for number, component in enumerate(components, start=1):
        if component.part.registers:
            component.address = RAM_BASE + KERNEL_RAM_SIZE + 0x10000 * number
    return components


def juno(etm: Part) -> list[Component]:
    """Two clusters that share an ETF, which can pass the trace on to a TPIU or an ETR."""
    return placed([
        Component('etf', ETF, [('replicator', 0)]),
        Component('tpiu', TPIU),
        Component('main_funnel', FUNNEL, [('etf', 0)]),
        Component('etr', ETR),
        Component('replicator', REPLICATOR, [('tpiu', 0), ('etr', 0)]),
        *(Component(f'cluster{cluster}_funnel', FUNNEL, [('main_funnel', cluster)]) for cluster in range(2)),
        *(Component(f'etm{cpu}', etm, [(f'cluster{cpu // 2}_funnel', cpu % 2)], cpu) for cpu in range(4)),
        *(Component(f'cti{cpu}', CTI, cpu=cpu) for cpu in range(4))])


def tx2(etm: Part) -> list[Component]:
    """Two sockets, each with an ETF that the other's CPUs cannot reach."""
    components = []
    for socket in range(2):
        components += [Component(f'etf{socket}', ETF),
                       Component(f'funnel{socket}', FUNNEL, [(f'etf{socket}', 0)]),
                       Component(f'aggregator{socket}', STATIC_FUNNEL, [(f'funnel{socket}', 0)])]
    components += [Component(f'etm{cpu}', etm, [(f'aggregator{cpu // 2}', cpu % 2)], cpu) for cpu in range(4)]
    return placed(components)


def v9(ete: Part) -> list[Component]:
    """An ETE and a TRBE in each CPU, and nothing else."""
    return placed([*(Component(f'trbe{cpu}', TRBE, cpu=cpu) for cpu in range(4)),
                   *(Component(f'ete{cpu}', ete, [(f'trbe{cpu}', 0)], cpu) for cpu in range(4))])
