"""What the guest runs: Debian's kernel and programs, and ours."""
import lzma
import os
import platform
import re
import shutil
from collections.abc import Mapping, Sequence
from pathlib import Path

from arm64 import Unavailable, cached, output_of, unpacked

from .machine import CORESIGHT_DRIVERS

HERE = Path(__file__).resolve().parents[1]
ROOT = HERE.parents[1]
# Debian 13. Debian 12's kernel, 6.1, is built without the TMC driver, and its 6.12 is only in the security archive.
SUITE = 'trixie'
# Whichever release the meta-package stands for.
KERNEL = r'?and(?name(^linux-image-6\.12\.),?reverse-depends(?exact-name(linux-image-arm64)))'
SHARED_FOLDER_DRIVERS = ('virtio_pci', '9pnet_virtio', '9p')


def built(variable: str, default: str, command: str) -> Path:
    path = Path(os.environ.get(variable, ROOT / default)).resolve()
    if not path.exists():
        raise Unavailable(f'{path} is not built; run {command}')
    return path


def model() -> Path:
    return built('CSTRACE_BOARD_MODEL', 'build/tests/board/board_model.so', 'cmake --build build')


def qemu_command() -> list[str]:
    """The model needs QEMU 7.2's plugin API and two of its internals, so any other host gets Debian 12's QEMU."""
    if ' version 7.2.' in output_of('qemu-system-aarch64', '--version'):
        return ['qemu-system-aarch64']
    tree = unpacked(['qemu-system-arm'], 'bookworm', dependencies=True,
                    architecture=output_of('dpkg', '--print-architecture').strip())
    # The host's libraries come first, since its loader and the model need those.
    libraries = f'lib/{platform.machine()}-linux-gnu'
    return ['env', f'LD_LIBRARY_PATH=/usr/{libraries}:{tree}/usr/{libraries}:{tree}/{libraries}',
            f'{tree}/usr/bin/qemu-system-aarch64']


def kernel() -> Path:
    return next(unpacked([KERNEL], SUITE).glob('boot/vmlinuz-*'))


def userland() -> Path:
    """The guest's /usr."""
    return unpacked(['busybox-static', 'libstdc++6', 'linux-perf', 'strace'], SUITE, dependencies=True) / 'usr'


def modules() -> Path:
    """A folder of the drivers that the guest may load, and those that they depend on."""
    tree = unpacked([KERNEL], SUITE)
    wanted = [*SHARED_FOLDER_DRIVERS, *CORESIGHT_DRIVERS, 'overlay']

    def fill(folder: Path) -> None:
        packaged = {path.name.removesuffix('.ko.xz'): path for path in tree.rglob('*.ko.xz')}
        pending = list(wanted)
        for name in pending:
            module = folder / f'{name}.ko'
            if name in packaged and not module.exists():  # otherwise it is built in, or done
                module.write_bytes(lzma.decompress(packaged[name].read_bytes()))
                # This also drops the signature. Checking the two takes the kernel longer than all the rest of loading.
                output_of('aarch64-linux-gnu-objcopy', '--remove-section=.BTF', module)
                pending += dependencies(module)

    return cached('modules', (tree, wanted), fill)


def dependencies(module: Path) -> list[str]:
    field = re.search(rb'\0depends=([^\0]+)', module.read_bytes())
    return field[1].decode().split(',') if field else []


def load_order(folder: Path, names: Sequence[str]) -> list[str]:
    order = []
    for name in names:
        if (module := folder / f'{name}.ko').exists():
            order += [*load_order(folder, dependencies(module)), name]
    return list(dict.fromkeys(order))


def compiled(source: Path) -> Path:
    command = ['aarch64-linux-gnu-gcc', '-O1', '-g', '-static', '-Wall', '-Wextra', '-Werror']
    folder = cached(source.stem, (command, source.name, source.read_bytes()),
                    lambda into: output_of(*command, '-o', into / source.stem, source))
    return folder / source.stem


def lay_out(root: Path, drivers: Sequence[str], files: Mapping[str, Path]) -> None:
    """Fills `root` with the guest's file system, apart from /usr."""
    shutil.copytree(modules(), root / 'modules')
    order = load_order(root / 'modules', [*SHARED_FOLDER_DRIVERS, *drivers])
    (root / 'modules/order').write_text(''.join(f'{name}\n' for name in order))
    shutil.copy(HERE / 'guest/init', root)
    (root / 'lib').symlink_to('usr/lib')
    (root / 'bin').mkdir()
    shutil.copy(userland() / 'bin/busybox', root / 'bin')
    (root / 'bin/sh').symlink_to('busybox')
    (root / 'rig').mkdir()
    programs = {source.stem: compiled(source) for source in HERE.glob('programs/*.c')}
    cstrace = built('CSTRACE_ARM64', 'build-arm64/cstrace', './dev cross')
    for name, path in {'cstrace': cstrace, **programs, **files}.items():
        shutil.copy(path, root / 'rig' / name)
