"""Steps that record on the board, and checks of their files on the host."""
import os
import re

from support import calls, profile

# The longest runs, and most steps that save the kernel's code, are optional.
LONG = os.environ.get('CSTRACE_LONG') == '1'
REPEATS = 10 if LONG else 2
DEVICES = '/sys/bus/coresight/devices'
# The file gets its name once tracing is about to start.
UNTIL_RECORDING = 'await perf.data $! || exit 99; usleep 2000'


def only_if_long(test):
    """Leaves a test out, where a skip would count as a failure in CI."""
    return test if LONG else None


def as_user(command, paranoid=2):
    return f"echo {paranoid} > /proc/sys/kernel/perf_event_paranoid; su user -c 'PATH=/rig:/bin; {command}'"


def repeatedly(options, count):
    return f'for i in $(seq {REPEATS}); do cstrace record -o $i.data {options} -- threads {count} || exit; done'


def report(run, step, *options, file='perf.data'):
    return profile(run[step].folder / file, '--symfs', run.root, *options)


def leaves(count):
    """What `threads COUNT` calls."""
    return {'leaf0': count, 'leaf1': 2 * count, 'leaf2': 3 * count}


def assert_exact(result, **expected):
    assert result['gaps'] == [] and result['complete']
    assert {name: calls(result).get(name, 0) for name in expected} == expected


def cpus_in(result):
    return {source['cpu'] for source in result['sources'] if source['instructions']}


def assert_exact_runs(run, step, count, sink_size):
    done = run[step].check()
    sizes = re.findall(r'([\d.]+) MiB of trace .* nothing was lost', done.stderr)
    assert len(sizes) == REPEATS, done.stderr
    assert min(map(float, sizes)) * 2**20 >= 20 * sink_size
    assert 'LOST' not in done.hardware_log
    for number in range(1, REPEATS + 1):
        assert_exact(report(run, step, file=f'{number}.data'), **leaves(count))
