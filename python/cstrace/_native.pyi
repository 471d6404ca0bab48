from collections.abc import Callable, Iterable, Iterator
from os import PathLike
from typing import NamedTuple, SupportsIndex, TypeAlias

import numpy
from numpy.typing import NDArray

_Path: TypeAlias = str | bytes | PathLike[str] | PathLike[bytes]
_Paths: TypeAlias = _Path | Iterable[_Path]
_Table: TypeAlias = NDArray[numpy.void]  # a structured array
_Progress: TypeAlias = Callable[[int, int], object] | None

__version__: str
UNKNOWN_BINARY: int
JUMP: int
CALL: int
RETURN: int
EXCEPTION_RETURN: int

class Error(Exception): ...

class Gap(NamedTuple):
    cause: str
    detail: str
    explanation: str
    remedy: str
    times: int

class Binary(NamedTuple):
    path: str
    build_id: str
    instructions: int

class Thread(NamedTuple):
    pid: int
    tid: int
    comm: str
    instructions: int

class Function(NamedTuple):
    binary: int
    address: int
    name: str
    instructions: int
    calls: int

class Location(NamedTuple):
    function: str
    offset: int
    file: str
    line: int

class Position(NamedTuple):
    number: int
    time: int
    binary: int
    address: int
    cpu: int
    after_exception: bool
    after_gap: bool

class Frame(NamedTuple):
    binary: int
    address: int
    in_call: bool

class Ratio(NamedTuple):
    covered: int
    unmeasured: int
    total: int

class FileCoverage(NamedTuple):
    name: str
    lines: Ratio
    functions: Ratio
    branches: Ratio
    by_line: _Table

class Coverage(NamedTuple):
    lines: Ratio
    functions: Ratio
    branches: Ratio
    files: list[FileCoverage]
    complete: bool
    gaps: list[Gap]
    uncounted: list[str]

class Profile:
    @staticmethod
    def from_json(text: str | bytes) -> Profile: ...
    @staticmethod
    def merge(profiles: Iterable[Profile]) -> Profile: ...
    def to_json(self) -> str: ...
    def save(self, path: _Path) -> None: ...
    @property
    def instructions(self) -> int: ...
    @property
    def complete(self) -> bool: ...
    @property
    def emulated(self) -> bool: ...
    @property
    def filtered(self) -> bool: ...
    @property
    def gaps(self) -> list[Gap]: ...
    @property
    def binaries(self) -> list[Binary]: ...
    @property
    def threads(self) -> list[Thread]: ...
    @property
    def functions(self) -> list[Function]: ...
    @property
    def ranges(self) -> _Table: ...
    @property
    def branches(self) -> _Table: ...
    @property
    def edges(self) -> _Table: ...

class Cursor:
    @property
    def thread(self) -> Thread: ...
    @property
    def position(self) -> Position: ...
    def stack(self) -> list[Frame]: ...
    def seek(self, number: SupportsIndex) -> None: ...
    def seek_time(self, time: SupportsIndex) -> bool: ...
    def step(self, instructions: SupportsIndex = 1) -> bool: ...

class Trace:
    @property
    def paths(self) -> list[str]: ...
    @property
    def notes(self) -> list[str]: ...
    def profile(self, *, progress: _Progress = None) -> Profile: ...
    def coverage(self, *, root: _Path | None = None, include: _Paths = (), exclude: _Paths = (),
                 progress: _Progress = None) -> Coverage: ...
    def locate(self, binary: SupportsIndex, address: SupportsIndex) -> Location: ...
    def runs(self, batch_size: int = 65536) -> Iterator[_Table]: ...
    def cursors(self, *, progress: _Progress = None) -> list[Cursor]: ...
    def close(self) -> None: ...
    def __enter__(self) -> Trace: ...
    def __exit__(self, *details: object) -> None: ...

def open(path: _Paths = 'perf.data', *, symfs: _Paths = (), vmlinux: _Path | None = None, images: _Paths = (),
         debuginfod: bool = False, all_processes: bool = False, jobs: int = 0, raw: bool = False,
         unframed: bool = False, protocol: str = '', core: str = '', trace_id: int | None = None,
         registers: str | Iterable[str] = ()) -> Trace: ...
