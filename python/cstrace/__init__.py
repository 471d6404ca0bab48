"""Reads Arm CoreSight trace: `cstrace.open('perf.data').profile().instructions`."""
from ._native import (
    CALL, EXCEPTION_RETURN, JUMP, RETURN, UNKNOWN_BINARY, Binary, Coverage, Cursor, Error, FileCoverage, Frame,
    Function, Gap, Location, Position, Profile, Ratio, Thread, Trace, __version__, open)

__all__ = [
    'CALL', 'EXCEPTION_RETURN', 'JUMP', 'RETURN', 'UNKNOWN_BINARY', 'Binary', 'Coverage', 'Cursor', 'Error',
    'FileCoverage', 'Frame', 'Function', 'Gap', 'Location', 'Position', 'Profile', 'Ratio', 'Thread', 'Trace',
    '__version__', 'open']
