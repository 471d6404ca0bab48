#!/usr/bin/python3
"""Builds a qemu-aarch64 that loads plugins, from the distribution's source package, and prints where it is.

Debian 13's own qemu-aarch64 is static, and built without plugins. The build needs no root and happens once: delete
$XDG_CACHE_HOME/cstrace/qemu-* to build a newer version.
"""
import os
import platform
import shutil
import sys
import tempfile
from pathlib import Path

from arm64 import CACHE, Unavailable, cached, output_of, private_apt

CONFIGURATION = [
    '--target-list=aarch64-linux-user', '--without-default-features', '--enable-tcg', '--enable-plugins',
    '--disable-debug-info', '--disable-docs', '--disable-download', '--disable-install-blobs', '--disable-tools',
    '--disable-werror']


def build(folder: Path) -> None:
    print('Building a QEMU with plugins from its source package. This takes a few minutes, once.', file=sys.stderr)
    with tempfile.TemporaryDirectory(dir=CACHE) as name:
        scratch = Path(name)
        output_of('apt-get', *private_apt(scratch / 'apt', None, 'deb-src'), 'source', '--only-source', 'qemu',
                  cwd=scratch)
        configure, = scratch.glob('qemu-*/configure')
        objects = scratch / 'objects'
        objects.mkdir()
        output_of(configure, f'--python={sys.executable}', *CONFIGURATION, cwd=objects)
        output_of('ninja', f'-j{len(os.sched_getaffinity(0))}', 'qemu-aarch64', cwd=objects)
        shutil.copy(objects / 'qemu-aarch64', folder)


def main() -> None:
    release = platform.freedesktop_os_release().get('VERSION_CODENAME')
    try:
        print(cached('qemu', (release, platform.machine(), CONFIGURATION), build) / 'qemu-aarch64')
    except Unavailable as why:
        sys.exit(f'qemu.py: {why}')


if __name__ == '__main__':
    main()
