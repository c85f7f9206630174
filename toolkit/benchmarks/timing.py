"""What the comparisons with baselines share: their data, their stopwatch and their rows."""

import logging
from collections.abc import Callable
from dataclasses import dataclass
from math import inf
from pathlib import Path
from statistics import geometric_mean, median
from time import perf_counter
from typing import Any

from ermopt.benchmarks.rows import Row
from ermopt.io.problem_file import ProblemFile, load

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Shelf:
    """The folder of problem files on real data. Without one, it holds nothing."""

    folder: str | None

    def files(self, *names: str) -> list[tuple[str, Path]]:
        """Return (name, path) pairs."""
        return [(name, Path(self.folder, f"{name}.toml")) for name in names] if self.folder else []

    def table(self, name: str) -> Path:
        """Return the path of the table that a problem file reads."""
        ((_, path),) = self.files(name)
        file = ProblemFile(path)
        file.problem()
        return file.read[1]

    def __call__(self, *names: str) -> list[tuple[str, Any]]:
        return [(name, load(path)) for name, path in self.files(*names)]


def wants_more(times: list[float]) -> bool:
    """Whether to time another run: up to nine, as many as fit in six seconds."""
    return len(times) < 9 and sum(times) < 6


def timed(call: Callable[[], Any], warm: bool = True) -> tuple[float, Any]:
    """Return the median time of a call, and its result."""
    result = call() if warm else None
    times: list[float] = []
    while wants_more(times):
        start = perf_counter()
        result = call()
        times.append(perf_counter() - start)
    return median(times), result


def side_by_side(case: str, baseline: str, theirs: float, ours: float) -> Row:
    """Return a row, in which ``ratio`` is theirs over ours and ``multiple`` ours over theirs."""
    _log.info("timed %s", case)
    figures = {"theirs": theirs, "ermopt": ours}
    figures |= {
        "ratio": theirs / ours if ours else inf,
        "multiple": ours / theirs if theirs else inf,
    }
    # A count of errors keeps all its digits.
    rounded = {k: float(f"{v:.4g}" if v < 1000 else f"{v:.0f}") for k, v in figures.items()}
    return {"case": case, "against": baseline} | rounded


def with_mean(rows: list[Row]) -> list[Row]:
    """Add a row of geometric means."""
    means = (geometric_mean(row[side] for row in rows) for side in ("theirs", "ermopt"))
    return [*rows, side_by_side(f"geometric mean of those {len(rows)}", "", *means)]
