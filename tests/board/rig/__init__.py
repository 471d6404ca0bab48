"""Boots Debian's arm64 kernel, with its real CoreSight drivers, on a modelled board. See docs/development.md."""
from .machine import Machine
from .run import BootFailed, Run, Step, boot

__all__ = ['BootFailed', 'Machine', 'Run', 'Step', 'boot']
