#!/usr/bin/python3
"""Unpacks Debian's arm64 packages into a cache, and prints where.

apt runs with private state derived from the host's own sources, so this needs no root and changes nothing outside
$XDG_CACHE_HOME/cstrace. Delete that folder to fetch newer versions.
"""
import argparse
import fcntl
import hashlib
import os
import platform
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path

CACHE = Path(os.environ.get('XDG_CACHE_HOME') or Path.home() / '.cache').resolve() / 'cstrace'
KEYRING = '/usr/share/keyrings/debian-archive-keyring.gpg'


class Unavailable(Exception):
    """A program or package that is needed cannot be had on this machine."""


def output_of(*command: str | Path, cwd: Path | None = None) -> str:
    try:
        done = subprocess.run(command, cwd=cwd, capture_output=True, text=True)
    except FileNotFoundError:
        raise Unavailable(f'{command[0]} is not installed') from None
    if done.returncode:
        raise Unavailable(f'{command[0]} failed: {done.stderr.strip() or done.stdout[-2000:].strip()}')
    return done.stdout


def cached(name: str, inputs: object, fill: Callable[[Path], object]) -> Path:
    """A folder that `fill` has filled, once for each value of `inputs`, however many processes ask for it."""
    folder = CACHE / f'{name}-{hashlib.sha256(repr(inputs).encode()).hexdigest()[:12]}'
    CACHE.mkdir(parents=True, exist_ok=True)
    with open(f'{folder}.lock', 'w') as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not folder.exists():
            partial = Path(f'{folder}.partial')
            shutil.rmtree(partial, ignore_errors=True)
            partial.mkdir()
            fill(partial)
            partial.rename(folder)
    return folder


def sources(suite: str | None, kind: str) -> str:
    """The host's Debian sources, or another suite from the same mirror. `kind` is deb or deb-src."""
    release = platform.freedesktop_os_release().get('VERSION_CODENAME')
    targets = output_of('apt-get', 'indextargets', '--no-release-info', '--format', '$(REPO_URI) $(RELEASE)')
    known = {name: uri for uri, _, name in (line.partition(' ') for line in targets.splitlines()[::-1])}
    if release not in known or not os.path.exists(KEYRING):
        raise Unavailable("packages come from the host's Debian mirror, and apt's sources name none")
    chosen = {suite: known[release]} if suite else {
        name: known[name] for name in (release, f'{release}-security') if name in known}
    return ''.join(f'{kind} [signed-by={KEYRING}] {uri} {name} main\n' for name, uri in chosen.items())


def private_apt(state: Path, suite: str | None, kind: str = 'deb', architecture: str = 'arm64') -> list[str | Path]:
    """Returns the options that make apt see an empty system, whose package lists are fresh."""
    for folder in ('lists/partial', 'archives/partial', 'empty'):
        (state / folder).mkdir(parents=True)
    (state / 'sources.list').write_text(sources(suite, kind))
    (state / 'apt.conf').write_text('\n'.join([
        '#clear APT::Architectures;',
        '#clear APT::Update::Post-Invoke;',
        '#clear APT::Update::Post-Invoke-Success;',
        f'APT::Architecture "{architecture}"; APT::Architectures {{ "{architecture}"; }};',
        'APT::Update::Error-Mode "any"; Acquire::Retries "3"; Acquire::Languages "none";',
        'Acquire::GzipIndexes "false"; Debug::NoLocking "true";',
        f'Dir::State "{state}"; Dir::State::Lists "{state}/lists"; Dir::State::status "/dev/null";',
        f'Dir::Cache "{state}"; Dir::Cache::pkgcache "pkgcache.bin"; Dir::Cache::srcpkgcache "";',
        f'Dir::Etc::sourcelist "{state}/sources.list"; Dir::Etc::sourceparts "{state}/empty";\n']))
    options: list[str | Path] = ['-c', state / 'apt.conf']
    output_of('apt-get', *options, 'update')
    return options


def unpacked(packages: Sequence[str], suite: str | None = None, dependencies: bool = False,
             architecture: str = 'arm64') -> Path:
    """A tree that holds the files of `packages`, from `suite` (by default the host's).

    A package may also be one of apt's patterns.
    """
    def fill(tree: Path) -> None:
        print(f'Fetching for {architecture}: {" ".join(packages)}', file=sys.stderr)
        with tempfile.TemporaryDirectory(dir=CACHE) as state:
            archives = Path(state, 'archives')
            verb = ['install', '-y', '--download-only', '--no-install-recommends'] if dependencies else ['download']
            options = private_apt(Path(state), suite, architecture=architecture)
            output_of('apt-get', *options, *verb, *packages, cwd=archives)
            for archive in sorted(archives.glob('*.deb')):
                output_of('dpkg-deb', '-x', archive, tree)
        # Debian 13's packages put everything below /usr, and leave this link to the base system.
        if (tree / 'usr/lib').is_dir() and not os.path.lexists(tree / 'lib'):
            (tree / 'lib').symlink_to('usr/lib')

    return cached('packages' if architecture == 'arm64' else f'{architecture}-packages',
                  (sorted(packages), suite, dependencies), fill)


def source_package(package: str) -> Path:
    """The patched tree of a source package, from the host's release without its security updates."""
    def fill(folder: Path) -> None:
        print(f'Fetching the source of {package}', file=sys.stderr)
        with tempfile.TemporaryDirectory(dir=CACHE) as state:
            release = platform.freedesktop_os_release().get('VERSION_CODENAME')
            output_of('apt-get', *private_apt(Path(state), release, 'deb-src'), 'source', package, cwd=folder)

    return next(path for path in cached('source', package, fill).iterdir() if path.is_dir())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument('packages', nargs='+', metavar='PACKAGE')
    parser.add_argument('--suite', help="a Debian suite other than the host's")
    parser.add_argument('--dependencies', action='store_true', help='also unpack what the packages depend on')
    arguments = parser.parse_args()
    try:
        print(unpacked(arguments.packages, arguments.suite, arguments.dependencies))
    except Unavailable as why:
        sys.exit(f'{parser.prog}: {why}')


if __name__ == '__main__':
    main()
