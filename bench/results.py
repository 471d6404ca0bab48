"""What a row of the benchmark gives."""
from dataclasses import dataclass

from measure import Cost, Failure
from workloads import Trace


@dataclass(frozen=True)
class Target:
    limit: float
    at_most: bool = False
    unit: str = 'x'

    def is_met_by(self, value: float) -> bool:
        return value <= self.limit if self.at_most else value >= self.limit


@dataclass(frozen=True)
class Result:
    what: str
    trace: Trace
    ours: float  # seconds
    theirs: float | None
    peak_mib: float
    value: float
    target: Target | None


def faster(what: str, trace: Trace, ours: Cost, theirs: Cost, times: float | None) -> Result:
    return Result(what, trace, ours.cpu, theirs.cpu, ours.peak_mib, theirs.cpu / ours.cpu,
                  Target(times) if times else None)


def slower(what: str, trace: Trace, ours: Cost, theirs: Cost, times: float) -> Result:
    return Result(what, trace, ours.cpu, theirs.cpu, ours.peak_mib, ours.cpu / theirs.cpu, Target(times, at_most=True))


def expect(what: str, found: object, expected: object) -> None:
    if found != expected:
        raise Failure(f'{what}: {found!s:.200}, where {expected!s:.200} was expected')
