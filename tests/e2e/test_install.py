"""What `cmake --install` and CPack produce, used away from the build folder."""
import gzip
import json
import re

import pytest

from support import CSTRACE, ROOT, cross_compile, run, tool

BUILD = CSTRACE.parent


@pytest.fixture(scope='module')
def prefix(tmp_path_factory):
    folder = tmp_path_factory.mktemp('install')
    run(tool('cmake'), '--install', BUILD, '--prefix', folder / 'first')
    return (folder / 'first').rename(folder / 'moved here')


def check_that_it_works(prefix, folder):
    tool('qemu-aarch64')
    program = prefix / 'bin/cstrace'
    assert str(BUILD).encode() not in program.read_bytes()
    cross_compile(folder / 'demo', ROOT / 'samples/demo.c')
    assert '82: A' in run(program, 'record', '--emulate', '--', './demo', cwd=folder).stdout
    assert re.search(r'^FNDA:5,grade$', run(program, 'coverage', '--format', 'lcov', cwd=folder).stdout, re.MULTILINE)


def test_an_installation_works_after_it_is_moved(prefix, tmp_path):
    check_that_it_works(prefix, tmp_path)


def test_the_package_works_and_names_its_libraries(tmp_path):
    run(tool('cpack'), '--config', BUILD / 'CPackConfig.cmake', '-B', tmp_path)
    (package,) = tmp_path.glob('cstrace_*.deb')
    depends = run(tool('dpkg-deb'), '--field', package, 'Depends').stdout
    for library in ('libc6', 'libcapstone', 'libdw', 'libopencsd', 'libarchive'):
        assert library in depends
    assert run('dpkg-deb', '--field', package, 'Recommends').stdout == 'qemu-user\n'
    run('dpkg-deb', '--extract', package, tmp_path / 'root')
    check_that_it_works(tmp_path / 'root/usr', tmp_path)


def test_the_man_page_has_every_option(prefix):
    source = gzip.decompress((prefix / 'share/man/man1/cstrace.1.gz').read_bytes()).decode()
    page = run(tool('groff'), '-man', '-Tascii', '-P-cbou', '-ww', input=source)
    assert page.stderr == ''
    commands = re.findall(r'^  ([a-z]+) ', run(CSTRACE, '--help').stdout, re.MULTILINE)
    assert 'record' in commands
    for command in commands:
        assert f'cstrace {command} [OPTIONS]' in page.stdout
        for option in set(re.findall(r'^  (-\S+)', run(CSTRACE, command, '--help').stdout, re.MULTILINE)):
            assert option == '-h,--help' or re.search(rf'^ +{option}\b', page.stdout, re.MULTILINE)


@pytest.mark.parametrize('line, expected', [
    ('re', ['record']),
    ('record --los', ['--lossless']),
    ('decode --engine ', ['opencsd', 'block']),
    ('record --lossless --emu', ['--emulate']),
    ('record -o ', []),
    ('record -- ./app --los', []),
])
def test_completion(prefix, line, expected):
    words = ' '.join(json.dumps(word) for word in ['cstrace', *line.split(' ')])
    script = f'''. "$0/share/bash-completion/completions/cstrace"
        PATH=$0/bin:$PATH COMP_WORDS=({words}) COMP_CWORD={line.count(" ") + 1}
        _cstrace cstrace "${{COMP_WORDS[-1]}}" "${{COMP_WORDS[-2]}}"
        echo "${{COMPREPLY[@]}}"'''
    assert run('bash', '-c', script, prefix).stdout.split() == expected
