"""The frame in which execution goes on after an exception."""
import pytest
from recordings import program, recording
from support import cstrace


@pytest.mark.parametrize('level', ['-O0', '-O2'])
def test_a_catch_in_a_recursive_function_lands_in_the_frame_that_catches(level):
    trace = recording(program('catch_in_recursion.cpp', level, '-static', '-fno-reorder-blocks-and-partition'))
    stacks = cstrace('profile', '--format', 'folded', '--require-complete', trace).stdout.splitlines()
    assert [stack.split(';main;')[1].split()[0] for stack in stacks if ';after_catch ' in stack] == [
        'descend;descend;descend;after_catch']
