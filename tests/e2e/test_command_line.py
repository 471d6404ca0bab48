from support import cstrace


def test_an_unknown_command_is_a_usage_error():
    assert 'there is no command frobnicate' in cstrace('frobnicate', status=2).stderr
