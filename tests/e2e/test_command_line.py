import pytest

from support import cstrace


def test_an_unknown_command_is_a_usage_error():
    assert 'there is no command frobnicate' in cstrace('frobnicate', status=2).stderr


@pytest.mark.parametrize('command',
                         'topology doctor record dump stat info decode profile coverage archive diff'.split())
def test_each_commands_help_has_an_example(command):
    assert f'Example:\n  cstrace {command}' in cstrace('help', command).stdout
