"""Boots a machine, runs named steps on it and collects what each one left."""
import json
import os
import re
import shutil
import subprocess
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO

from arm64 import Unavailable

from . import device_tree, software
from .boards import KERNEL_RAM_SIZE, RAM_BASE, RAM_SIZE, Component
from .machine import Machine

# These take a third of the boot, for BPF, ftrace and cryptography that no test uses.
SKIPPED_INITCALLS = (
    'jent_mod_init', 'load_system_certificate_list', 'init_blk_tracer', 'tracer_init_tracefs', 'trace_eval_init',
    'slab_late_init', 'bpf_tcp_ca_kfunc_init', 'bpf_dummy_struct_ops_init', 'btf_module_init')
KERNEL_ARGUMENTS = (f'console=ttyAMA0 quiet panic=-1 mem={KERNEL_RAM_SIZE >> 20}M cryptomgr.notests '
                    f'sysctl.kernel.hung_task_timeout_secs=0 initcall_blacklist={",".join(SKIPPED_INITCALLS)}')


class BootFailed(Exception):
    """The machine stopped before the end of a step."""


@dataclass(frozen=True)
class Step:
    status: int
    stdout: str
    stderr: str
    folder: Path  # a copy of the folder that it ran in
    hardware_log: str  # what the drivers programmed; a line with LOST says that they threw trace away
    kernel_log: str

    def check(self, status: int = 0) -> 'Step':
        assert self.status == status, f'exit status {self.status}\n{self.stdout}{self.stderr}'
        return self

    def json(self, status: int = 0) -> Any:
        return json.loads(self.check(status).stdout)


@dataclass(frozen=True)
class Run:
    folder: Path

    @property
    def root(self) -> Path:
        """The guest's programs and libraries, for --symfs."""
        return self.folder / 'root'

    def kernel_warnings(self) -> list[str]:
        """Those of the boot, and of every step."""
        logs = self.log_by_step('kernel.log')
        if not logs:
            return ['the machine stopped before it had saved its log']
        return [f'{step}: {line}' for step, log in logs.items() for line in log.splitlines()
                if re.search(r'WARNING:|BUG:|Oops|Call trace:', line)]

    def log_by_step(self, name: str) -> dict[str, str]:
        path = self.folder / 'results' / name
        if not path.exists():
            return {}
        parts = ['boot', *re.split(r'^(?:\[[ \d.]+\] )?== (\S+)\n', path.read_text(errors='replace'), flags=re.M)]
        return dict(zip(parts[::2], parts[1::2]))

    def __getitem__(self, name: str) -> Step:
        def text(part: str) -> str:
            return (self.folder / 'results' / f'{name}.{part}').read_text(errors='replace')

        if not (self.root / 'steps' / name).exists():
            raise KeyError(name)
        if not (self.folder / 'results' / f'{name}.status').exists():
            console = (self.folder / 'console.log').read_text(errors='replace')
            raise BootFailed(f'step {name} did not finish. The console ends:\n{console[-4000:]}')
        return Step(int(text('status')), text('stdout'), text('stderr'), self.folder / 'results' / name,
                    self.log_by_step('hardware.log')[name], self.log_by_step('kernel.log').get(name, ''))


def write_registers(ram: BinaryIO, components: Sequence[Component], machine: Machine) -> None:
    ram.truncate(RAM_SIZE)
    for component in components:
        if component.address:
            ram.seek(component.address - RAM_BASE)
            ram.write(component.register_page(machine.pokes.get(component.name, {})))
    ram.flush()


def wiring(components: Sequence[Component]) -> str:
    """For the model: a line for each component, of its name, kind, address and where its outputs lead."""
    return ''.join(f'{component.name} {component.part.kind} {component.address:#x} '
                   + ' '.join(f'{to} {port}' for to, port in component.outputs) + '\n' for component in components)


def write_device_tree(scratch: Path, qemu: Sequence[str], additions: str) -> None:
    subprocess.run([*qemu, '-machine', 'dumpdtb=virt.dtb'], cwd=scratch, check=True, capture_output=True)
    virt = subprocess.check_output(['dtc', '-q', '-I', 'dtb', '-O', 'dts', scratch / 'virt.dtb'], text=True)
    subprocess.run(['dtc', '-q', '-O', 'dtb', '-o', scratch / 'board.dtb'], input=virt + additions, text=True,
                   check=True)


def write_initramfs(path: Path, root: Path) -> None:
    names = '\n'.join(str(entry.relative_to(root)) for entry in sorted(root.rglob('*')))
    subprocess.run(['cpio', '--quiet', '--create', '--format=newc', '--owner=0:0', '-O', path], input=names, text=True,
                   cwd=root, check=True)


def boot(machine: Machine, steps: Mapping[str, str], folder: Path, files: Mapping[str, Path] | None = None,
         timeout: float = 1200) -> Run:
    """Runs each shell script of `steps` in turn, as root, in a folder of its name: ../NAME is an earlier one's.

    cstrace, perf, strace, busybox, the programs of programs/ and `files` are on PATH. `folder` must be empty.
    """
    for program in ('qemu-system-aarch64', 'dtc', 'cpio'):
        if not shutil.which(program):
            raise Unavailable(f'{program} is not installed')
    run = Run(folder.resolve())
    results = run.folder / 'results'
    results.mkdir(parents=True)
    software.lay_out(run.root, machine.drivers, files or {})
    (run.root / 'steps').mkdir()
    for name, script in steps.items():
        (run.root / 'steps' / name).write_text(script + '\n')
    (run.root / 'steps/.order').write_text(''.join(f'{name}\n' for name in steps))

    components = machine.components()
    with tempfile.TemporaryDirectory() as temporary, open(os.memfd_create('ram'), 'wb') as ram:
        scratch, ram_path = Path(temporary), f'/proc/self/fd/{ram.fileno()}'
        qemu = [*software.qemu_command(), '-nodefaults', '-nic', 'none', '-display', 'none', '-no-reboot',
                *machine.qemu_options(), '-kernel', str(software.kernel())]
        write_device_tree(scratch, qemu, device_tree.source(components) + machine.device_tree)
        write_initramfs(scratch / 'initramfs', run.root)
        (run.root / 'usr').symlink_to(software.userland())
        write_registers(ram, components, machine)
        (scratch / 'wiring').write_text(wiring(components))
        qemu += ['-dtb', 'board.dtb', '-initrd', 'initramfs',
                 '-append', f'{KERNEL_ARGUMENTS} {machine.all_kernel_arguments()}',
                 '-machine', 'memory-backend=ram',
                 '-object', f'memory-backend-file,id=ram,size={RAM_SIZE},mem-path={ram_path},share=on',
                 '-serial', f'file:{run.folder}/console.log',
                 '-virtfs', f'local,path={software.userland()},mount_tag=usr,security_model=none,readonly=on',
                 '-virtfs', f'local,path={results},mount_tag=results,security_model=none',
                 '-plugin', f'{software.model()},ram={ram_path},wiring=wiring,log={results}/hardware.log,'
                            f'turns={"off" if machine.icount is None else "on"}']
        try:
            subprocess.run(qemu, cwd=scratch, stdin=subprocess.DEVNULL, pass_fds=[ram.fileno()], timeout=timeout,
                           check=True)
        except subprocess.TimeoutExpired:
            # The steps that did finish are still worth their tests.
            with open(run.folder / 'console.log', 'a') as console:
                print(f'Stopped after {timeout} s.', file=console)
    return run
