"""Compares a coverage report of ours, line by line, with what gcov counted."""
import itertools
import json
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from arm64 import output_of

Place = tuple[str, int]  # a path relative to the root, and a line


@dataclass
class GcovLine:
    count: int = 0
    branches: list[int] = field(default_factory=list)  # without the two edges of each call that may throw


def read_gcov(data_files: Iterable[Path], root: Path) -> dict[Place, GcovLine]:
    """The lines below `root`. Copies of a line add up, and their branches pair by position, as in lcov."""
    lines: dict[Place, GcovLine] = {}
    for text in output_of('aarch64-linux-gnu-gcov', '-b', '--json-format', '--stdout', *data_files).splitlines():
        report = json.loads(text)
        for file in report['files']:
            path = Path(report['current_working_directory'], file['file']).resolve()
            for line in file['lines'] if path.is_relative_to(root) else []:
                total = lines.setdefault((str(path.relative_to(root)), line['line_number']), GcovLine())
                edges = line['branches']
                thrown = {index + step for index, edge in enumerate(edges) if edge['throw'] for step in (-1, 0)}
                counts = [edge['count'] for index, edge in enumerate(edges) if index not in thrown]
                total.count += line['count']
                total.branches = [sum(pair) for pair in itertools.zip_longest(total.branches, counts, fillvalue=0)]
    return lines


@dataclass
class Agreement:
    lines: int = 0  # in our report
    compared: int = 0  # of those, the ones that we measured and that gcov lists too
    unmeasured: list[Place] = field(default_factory=list)
    only_we_cover: list[Place] = field(default_factory=list)
    only_gcov_covers: list[Place] = field(default_factory=list)


def compare_lines(report: Any, gcov: dict[Place, GcovLine]) -> Agreement:
    agreement = Agreement()
    for file in report['files']:
        for line in file['lines']:
            place = file['path'], line['line']
            agreement.lines += 1
            if 'unmeasured' in line:
                agreement.unmeasured.append(place)
            elif place in gcov:
                agreement.compared += 1
                if bool(line['count']) != bool(gcov[place].count):
                    (agreement.only_we_cover if line['count'] else agreement.only_gcov_covers).append(place)
    return agreement
