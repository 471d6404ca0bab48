"""`coverage -- COMMAND` through the kernel's drivers."""
from rig import Machine


def test_one_command_loses_nothing_though_the_sink_is_small(boot):
    run = boot(Machine('juno'), {
        'coverage': 'cstrace coverage --sink etf0 --require-complete --format json -- workload 200000'})
    report = run['coverage'].check().json()
    assert (report['complete'], report['emulated']) == (True, False)
    [file] = report['files']
    assert {function['name']: function['calls'] for function in file['functions']} == {'leaf': 200000, 'main': 1}
    counts = [(branch['taken'], branch['not_taken']) for line in file['lines'] for branch in line['branches']]
    assert (200000, 1) in counts  # `i < calls`, whose copies before and in the loop are one decision
