"""Code from a JIT compiler, through the kernel's drivers. The counts are those in the source of samples/jit.c."""
from recordings import assert_exact, report
from support import calls, gap_causes

STEPS = {
    'jitdump': 'cstrace record -- jit jitdump && rm jit-*.dump',
    'perf': 'perf record -q -N --no-bpf-event -e cs_etm//u -- jit jitdump',
    'map': 'cstrace record -- jit map',
}


class GeneratedCode:
    def test_a_jitdumps_times_tell_two_functions_at_one_address_apart(self, board):
        board['jitdump'].check()
        assert_exact(report(board, 'jitdump'), add_9=100, add_19=100)

    def test_perf_has_another_clock_so_a_reused_address_is_a_gap(self, board):
        board['perf'].check()
        result = report(board, 'perf')
        assert ('ambiguous-mapping', '[jit]') in {(gap['cause'], gap['detail']) for gap in result['gaps']}
        assert not {'add_9', 'add_19'} & calls(result).keys()

    def test_a_copy_of_memory_is_decoded_and_not_called_complete(self, board):
        board['map'].check()
        result = report(board, 'map')
        assert calls(result)['add_9'] == 100 and gap_causes(result) == {'unverified-code'}

    def test_bytes_that_the_user_supplies_are_trusted(self, board):
        assert_exact(report(board, 'map', '--image', f'{board["map"].check().folder}/jit.bin@0x10000000'), add_9=100)
