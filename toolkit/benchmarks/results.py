"""Benchmark rows: their file, and what they add up to."""

import csv
import io
import os
from collections import defaultdict
from dataclasses import dataclass
from math import inf
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np

from ermopt.formulations.describe import as_grid, as_html_grid, printable
from ermopt.instances.errors import InputError
from ermopt.io.writing import as_cell

Row: TypeAlias = dict[str, Any]
FORMAT = 1
_TEXT = (
    "key instance family fingerprint solver formulation options "
    "outcome status proof claim agreed message versions"
)
_WHOLE = "format repeat rows"
_REAL = (
    "build_s solve_s check_s peak_mb objective bound checked_bound "
    "gap known_optimum time_limit memory_limit"
)
COLUMNS = {
    name: kind
    for names, kind in ((_TEXT, str), (_REAL, float), (_WHOLE, int))
    for name in names.split()
}
_AGREEMENT = 3e-7
_SHIFT = 0.1  # seconds added before a geometric mean, so that tiny times do not rule it


class ResultFile:
    """results.csv, to which whole lines are only ever added."""

    def __init__(self, path: Path) -> None:
        self._path = path
        content = path.read_bytes() if path.exists() else b""
        header, whole = _line(list(COLUMNS)), content[: content.rfind(b"\n") + 1]
        # A killed run can leave half a line, which was never a row.
        try:
            reader = csv.DictReader(io.StringIO(whole.decode("utf-8-sig"), newline=""))
            if (reader.fieldnames != list(COLUMNS)) if whole else not header.startswith(content):
                raise ValueError
            self.rows = {text["key"]: _parse(text) for text in reader}
        except (ValueError, TypeError, csv.Error):
            raise InputError(
                f"{path} is not a results file of format {FORMAT}; choose another folder."
            ) from None
        if whole != content:
            os.truncate(path, len(whole))
        if not whole:
            self._append(header)

    def add(self, row: Row) -> None:
        """Save a row at once."""
        cells = {name: row.get(name) for name in COLUMNS} | {"format": FORMAT}
        text = {
            n: "" if v is None else _escaped(str(v)) if COLUMNS[n] is str else str(v)
            for n, v in cells.items()
        }
        self._append(_line(list(text.values())))
        self.rows[row["key"]] = _parse(text)

    def _append(self, line: bytes) -> None:
        with self._path.open("ab") as file:
            file.write(line)
            file.flush()
            os.fsync(file.fileno())


def _escaped(text: str) -> str:
    text = printable(text)
    return f"'{text}" if text.startswith("'") else as_cell(text)


def _line(cells: list[str]) -> bytes:
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerow(cells)
    return text.getvalue().encode()


def _parse(text: dict[str, str]) -> Row:
    return {
        n: text[n].removeprefix("'") if kind is str else kind(text[n]) if text[n] else None
        for n, kind in COLUMNS.items()
    }


def entrant(row: Row) -> str:
    """Name a row's solver and formulation."""
    return str(
        row["solver"] if row["formulation"] == "auto" else f"{row['solver']}/{row['formulation']}"
    )


def seconds(row: Row) -> float:
    """Return the time to a checked, proved answer; infinite if there was none."""
    proved = row["outcome"] == "finished" and row["status"] in ("optimal", "infeasible")
    return float(row["build_s"] + row["solve_s"] + row["check_s"]) if proved else inf


@dataclass(frozen=True, repr=False)
class Results:
    """The rows of one sweep, as dicts, ready for a data frame."""

    rows: list[Row]

    @property
    def ran(self) -> list[Row]:
        """The rows in which the solver could take the problem."""
        return [row for row in self.rows if row["outcome"] != "unsupported"]

    @property
    def timed(self) -> list[Row]:
        """Those of them whose problem could be read."""
        return [row for row in self.ran if row["fingerprint"]]

    @property
    def disagreements(self) -> list[str]:
        """Where one solver's bound is above another's error, or above or below a known optimum."""
        by_problem = defaultdict(list)
        for row in self.ran:
            if row["status"] in ("optimal", "feasible", "infeasible"):
                by_problem[row["fingerprint"]].append(row)
        found = []
        for rows in by_problem.values():
            known = [
                (row["known_optimum"], "the known optimum")
                for row in rows[:1]
                if row["known_optimum"] is not None
            ]
            bound, prover = max([(row["bound"], entrant(row)) for row in rows] + known)
            achieved = [
                (row["objective"], entrant(row)) for row in rows if row["objective"] is not None
            ]
            error, finder = min(achieved + known, default=(inf, ""))
            if bound > error + _AGREEMENT:
                found.append(
                    f"{rows[0]['instance']}: {prover} says at least "
                    f"{bound:.10g}, but {finder} has {error:.10g}"
                )
        return found

    def times(self) -> dict[str, dict[str, float]]:
        """Return each entrant's median `seconds` on each problem, by fingerprint."""
        runs: dict[str, dict[str, list[float]]] = defaultdict(lambda: defaultdict(list))
        for row in self.timed:
            runs[entrant(row)][row["fingerprint"]].append(seconds(row))
        return {
            name: {k: float(np.median(v)) for k, v in each.items()} for name, each in runs.items()
        }

    def ranking(self) -> list[Row]:
        """Summarise each entrant. An unproved run counts as its time limit."""
        times = self.times()
        shared = set.intersection(*(set(each) for each in times.values())) if times else set()
        limit = max((row["time_limit"] for row in self.timed), default=0.0)

        def mean(values: list[float]) -> float | None:
            logs = np.log(np.minimum(values, limit) + _SHIFT)
            return round(float(np.exp(logs.mean()) - _SHIFT), 3) if values else None

        return [
            {
                "solver": name,
                "proved": f"{sum(t < inf for t in each.values())} of {len(each)}",
                "shifted_mean_s": mean(list(each.values())),
                f"on_the_{len(shared)}_all_take": mean([each[k] for k in shared]),
            }
            for name, each in times.items()
        ]

    def table(self) -> list[Row]:
        """Return the main columns of each row."""
        return [
            {"instance": row["instance"], "solver": entrant(row), "outcome": row["outcome"]}
            | {name: row[name] for name in ("status", "objective", "gap", "agreed")}
            | {
                n: row[n] and round(row[n], 3 if n != "peak_mb" else None)
                for n in ("build_s", "solve_s", "check_s", "peak_mb")
            }
            for row in self.ran
        ]

    def __repr__(self) -> str:
        skipped = len(self.rows) - len(self.ran)
        messages = dict.fromkeys(printable(row["message"]) for row in self.ran if row["message"])
        parts = [as_grid(self.table()), as_grid(self.ranking()), "\n".join(messages)]
        parts += [f"{skipped} runs were skipped, as the solver cannot take the problem."] * bool(
            skipped
        )
        return "\n\n".join(
            filter(None, parts + [printable(f"DISAGREEMENT on {d}") for d in self.disagreements])
        )

    def _repr_html_(self) -> str:
        return as_html_grid(self.table()) + as_html_grid(
            [{"disagreement": d} for d in self.disagreements]
        )
