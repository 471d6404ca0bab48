"""Reads Arm CoreSight trace: `cstrace.open('perf.data').profile().instructions`."""
from ._native import (
    CALL, EXCEPTION_RETURN, JUMP, RETURN, UNKNOWN_BINARY, Binary, Coverage, Error, FileCoverage, Function, Gap,
    Location, Profile, Ratio, Thread, Trace, __version__, open)

__all__ = [
    'CALL', 'EXCEPTION_RETURN', 'JUMP', 'RETURN', 'UNKNOWN_BINARY', 'Binary', 'Coverage', 'Error', 'FileCoverage',
    'Function', 'Gap', 'Location', 'Profile', 'Ratio', 'Thread', 'Trace', '__version__', 'open']
