"""Boots Debian's arm64 kernel, with its real CoreSight drivers, on a modelled board. See docs/development.md."""
from .machine import NEOVERSE_N2, Machine
from .run import BootFailed, Run, Step, boot

__all__ = ['NEOVERSE_N2', 'BootFailed', 'Machine', 'Run', 'Step', 'boot']
