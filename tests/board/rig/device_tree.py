"""Describes the components to Linux."""
from collections.abc import Sequence

from .boards import CTI, TRBE, Component

CLOCK = 'trace_clock: trace-clock { compatible = "fixed-clock"; #clock-cells = <0>; clock-frequency = <50000000>; };'


def ports(group: str, links: Sequence[tuple[int, str, str]]) -> list[str]:
    """Each link is a port's number, its endpoint's label and the label at the far end."""
    if not links:
        return []
    numbered = [number for number, _, _ in links] != [0]
    lines = [f'{group} {{', '#address-cells = <1>; #size-cells = <0>;' if numbered else '']
    for number, label, remote in links:
        port = f'port@{number} {{ reg = <{number}>;' if numbered else 'port {'
        lines.append(f'{port} {label}: endpoint {{ remote-endpoint = <&{remote}>; }}; }};')
    return [*lines, '};']


def node_in_cpu(component: Component) -> list[str]:
    """An ETE and its TRBE need no link, and one node stands for all the TRBEs."""
    compatible = f'compatible = "arm,{component.part.compatible[0]}";'
    if component.part is TRBE:
        return [] if component.cpu else [f'trbe: trbe {{ {compatible} interrupts = <1 15 4>; }};']
    return [f'{component.name}: ete-{component.cpu} {{ {compatible} cpu = <&{{/cpus/cpu@{component.cpu}}}>; }};']


def node(component: Component, board: Sequence[Component]) -> list[str]:
    if component.part.in_cpu:
        return node_in_cpu(component)
    name = component.name
    compatible = ', '.join(f'"arm,coresight-{part}"' for part in component.part.compatible)
    if component.address:
        lines = [f'{name}: {component.part.kind}@{component.address:x} {{',
                 f'compatible = {compatible}, "arm,primecell";',
                 f'reg = <0 {component.address:#x} 0 0x1000>;',
                 'clocks = <&trace_clock>; clock-names = "apb_pclk";']
    else:
        lines = [f'{name}: {name} {{', f'compatible = {compatible};']
    if component.cpu is not None:
        lines.append(f'cpu = <&{{/cpus/cpu@{component.cpu}}}>;')
    if component.part is CTI:
        lines.append(f'arm,cs-dev-assoc = <&etm{component.cpu}>;')
    inputs = [(port, f'{name}_in{port}', f'{source.name}_out{output}')
              for source in board for output, (to, port) in enumerate(source.outputs) if to == name]
    outputs = [(output, f'{name}_out{output}', f'{to}_in{port}') for output, (to, port) in enumerate(component.outputs)]
    return [*lines, *ports('in-ports', inputs), *ports('out-ports', outputs), '};']


def source(board: Sequence[Component]) -> str:
    """To be appended to the source of QEMU's own tree."""
    return '\n'.join(['/ {', CLOCK, *(line for component in board for line in node(component, board)), '};\n'])
