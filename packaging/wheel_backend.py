"""What pip calls to build the Python package. It needs only CMake and the distribution's packages, and no download.

`pip wheel --config-settings build-dir=build .` takes the module from a build folder that is already configured.
"""
import base64
import hashlib
import io
import os
import re
import subprocess
import sys
import sysconfig
import tarfile
import tempfile
import tomllib
import zipfile
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
PROJECT = tomllib.loads((ROOT / 'pyproject.toml').read_text())['project']
VERSION, = re.findall(r'^project\(cstrace VERSION (\S+)', (ROOT / 'CMakeLists.txt').read_text(), re.MULTILINE)
STEM = f'cstrace-{VERSION}'

Settings = dict[str, str] | None


def metadata() -> bytes:
    lines = ['Metadata-Version: 2.1', 'Name: cstrace', f'Version: {VERSION}', f'Summary: {PROJECT["description"]}',
             'License: Apache-2.0', f'Requires-Python: {PROJECT["requires-python"]}',
             *(f'Requires-Dist: {name}' for name in PROJECT['dependencies'])]
    for extra, names in PROJECT['optional-dependencies'].items():
        lines += [f'Provides-Extra: {extra}', *(f'Requires-Dist: {name}; extra == "{extra}"' for name in names)]
    return '\n'.join([*lines, '']).encode()


def cmake(*arguments: str | Path) -> None:
    if subprocess.run(['cmake', *arguments]).returncode != 0:
        sys.exit('cstrace: the build failed; docs/library.md lists the packages that it needs')


def built_package(build: Path) -> dict[str, bytes]:
    if not (build / 'CMakeCache.txt').exists():
        cmake('-S', ROOT, '-B', build, f'-DPython_EXECUTABLE={sys.executable}', '-DBUILD_TESTING=OFF',
              '-DCMAKE_UNITY_BUILD=ON', '-DCSTRACE_WERROR=OFF')
    cmake('--build', build, '--target', 'cstrace_python', '--parallel', str(min(4, len(os.sched_getaffinity(0)))))
    module = build / f'python/cstrace/_native{sysconfig.get_config_var("EXT_SUFFIX")}'
    if not module.exists():
        sys.exit(f'cstrace: {build} is configured for another Python than {sys.executable}; choose another build-dir')
    scripts = sorted(path for path in (ROOT / 'python/cstrace').iterdir() if path.is_file())
    return {f'cstrace/{path.name}': path.read_bytes() for path in (module, *scripts)}


def record_line(name: str, data: bytes) -> str:
    digest = base64.urlsafe_b64encode(hashlib.sha256(data).digest()).rstrip(b'=').decode()
    return f'{name},sha256={digest},{len(data)}\n'


def build_wheel(wheel_directory: str, config_settings: Settings = None, metadata_directory: str | None = None) -> str:
    with tempfile.TemporaryDirectory() as scratch:
        files = built_package(Path((config_settings or {}).get('build-dir', scratch)))
    python = f'cp{sysconfig.get_config_var("py_version_nodot")}'
    tag = f'{python}-{python}{sys.abiflags}-{re.sub("[-.]", "_", sysconfig.get_platform())}'
    info = f'{STEM}.dist-info'
    files[f'{info}/LICENSE'] = (ROOT / 'LICENSE').read_bytes()
    files[f'{info}/METADATA'] = metadata()
    files[f'{info}/WHEEL'] = f'Wheel-Version: 1.0\nGenerator: cstrace\nRoot-Is-Purelib: false\nTag: {tag}\n'.encode()
    files[f'{info}/RECORD'] = ''.join([*(record_line(*file) for file in files.items()), f'{info}/RECORD,,\n']).encode()
    with zipfile.ZipFile(Path(wheel_directory, f'{STEM}-{tag}.whl'), 'w', zipfile.ZIP_DEFLATED) as wheel:
        for name, data in files.items():
            wheel.writestr(name, data)
    return f'{STEM}-{tag}.whl'


def prepare_metadata_for_build_wheel(metadata_directory: str, config_settings: Settings = None) -> str:
    """So that pip can find the dependencies before minutes of compiling."""
    info = Path(metadata_directory, f'{STEM}.dist-info')
    info.mkdir()
    (info / 'METADATA').write_bytes(metadata())
    return info.name


def build_sdist(sdist_directory: str, config_settings: Settings = None) -> str:
    names = subprocess.check_output(['git', 'ls-files', '-z'], cwd=ROOT, text=True).split('\0')[:-1]
    with tarfile.open(Path(sdist_directory, f'{STEM}.tar.gz'), 'w:gz') as archive:
        for name in names:
            archive.add(ROOT / name, f'{STEM}/{name}')
        member = tarfile.TarInfo(f'{STEM}/PKG-INFO')
        member.size = len(metadata())
        archive.addfile(member, io.BytesIO(metadata()))
    return f'{STEM}.tar.gz'
