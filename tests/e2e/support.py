"""Runs cstrace as a user would, and finds what the tests need."""
import json
import os
import shutil
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
CSTRACE = Path(os.environ.get('CSTRACE', ROOT / 'build/cstrace')).resolve()
CORPUS = Path(os.environ.get('CSTRACE_CORPUS', ROOT / '../shared/corpus')).resolve()


def unavailable(why):
    """Skips the test, except in CI, where everything must run."""
    if os.environ.get('CI') == 'true':
        pytest.fail(why)
    pytest.skip(why)


def tool(name):
    return shutil.which(name) or unavailable(f'{name} is not installed')


def corpus(relative):
    if not CORPUS.is_dir():
        unavailable(f'no corpus in {CORPUS}; set CSTRACE_CORPUS')
    return CORPUS / relative


def run(*command, status=0, **options):
    """Returns the finished process, having checked its exit status (None accepts any)."""
    options.setdefault('timeout', 300)
    done = subprocess.run([str(word) for word in command], capture_output=True, text=True, errors='replace', **options)
    assert status is None or done.returncode == status, f'exit status {done.returncode}\n{done.stderr}'
    return done


def cstrace(*arguments, **options):
    return run(CSTRACE, *arguments, **options)


def peak_kib(*arguments, **options):
    process = subprocess.Popen([CSTRACE, *arguments], stdout=subprocess.DEVNULL, **options)
    _, status, usage = os.wait4(process.pid, 0)
    assert status == 0
    return usage.ru_maxrss


def profile(*arguments, **options):
    return json.loads(cstrace('profile', '--format', 'json', *arguments, **options).stdout)


def calls(report):
    """Function name to number of calls, over all binaries of a profile."""
    return {f['name']: f['calls'] for binary in report['binaries'] for f in binary['functions']}


def counts(report):
    """All of a profile that depends on neither process IDs nor CPUs."""
    return report['instructions'], report['binaries']


def hottest(report, prefix=''):
    """The names of the ten functions that ran most instructions, among those with that prefix."""
    functions = [function for binary in report['binaries'] for function in binary['functions']
                 if function['name'].startswith(prefix)]
    return [function['name'] for function in sorted(functions, key=lambda each: -each['instructions'])[:10]]


def gap_causes(report):
    return {gap['cause'] for gap in report['gaps']}


def cross_compile(output, *arguments, compiler='aarch64-linux-gnu-gcc', **options):
    run(tool(compiler), '-g', '-o', output, *arguments, **options)
    return output
