"""What the rows of a sweep add up to."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from math import inf, isclose
from statistics import fmean, median
from typing import Any

from ermopt.benchmarks.entries import label
from ermopt.benchmarks.markup import as_latex, as_markdown
from ermopt.benchmarks.means import shifted_mean
from ermopt.benchmarks.rows import Row
from ermopt.formulations.describe import as_grid, as_html_grid, printable
from ermopt.solvers.programs import SETTLED
from ermopt.solvers.tally import SIZES, WORK

_AGREEMENT = 3e-7  # as a difference, or for a program's larger objective, as a share of it


def entrant(row: Row) -> str:
    """Name a row's entry."""
    return row["entry"] or label(row["solver"], row["formulation"], row["options"])


def seconds(row: Row) -> float:
    """Return the time to the gap asked for, or else to a proved answer; infinite if never."""
    if row["target_gap"] is not None:
        return inf if row["to_gap_s"] is None else float(row["to_gap_s"])
    proved = row["outcome"] == "finished" and row["status"] in SETTLED
    return float(row["build_s"] + row["solve_s"] + row["check_s"]) if proved else inf


def unseeded(row: Row) -> str:
    """Name a row's instance without its seed."""
    return str(row["instance"].removesuffix(f"-seed{row['seed']}" if row["seed"] else ""))


def grouped(rows: Iterable[Row], by: str | Callable[[Row], Any]) -> dict[Any, list[Row]]:
    """Group rows by a column or a function, in the order met."""
    groups = defaultdict(list)
    for row in rows:
        groups[row[by] if isinstance(by, str) else by(row)].append(row)
    return dict(groups)


def _median_times(rows: Iterable[Row]) -> dict[str, float]:
    return {key: median(map(seconds, runs)) for key, runs in grouped(rows, "fingerprint").items()}


def _mean_of(rows: list[Row], column: str) -> float | None:
    """Average a column, unless a row lacks it and the mean would be of other instances."""
    values = [row[column] for row in rows]
    return None if None in values else fmean(values)


def _summary(rows: list[Row]) -> Row:
    """Summarise one entry's runs. One that does not reach the goal counts as its time limit."""
    limit = max(row["time_limit"] for row in rows)
    times = _median_times(rows)
    # Two files can share a name, and are still not draws of one instance.
    name_of = {
        row["fingerprint"]: row["fingerprint"] if row["seed"] is None else unseeded(row)
        for row in rows
    }
    draws = defaultdict(list)
    for key, time in times.items():
        draws[name_of[key]].append(min(time, limit))
    mean, interval = shifted_mean(list(draws.values()))
    goal = "proved" if rows[0]["target_gap"] is None else "reached_gap"
    return {
        "solver": entrant(rows[0]),
        goal: f"{sum(time < inf for time in times.values())} of {len(times)}",
        "shifted_mean_s": _rounded(mean),
        "interval_s": interval and " to ".join(f"{_rounded(end):g}" for end in interval),
        "integral_s": _rounded(_mean_of(rows, "integral_s")),
    }


def _rounded(value: float | None) -> float | None:
    return value and float(f"{value:.3g}")


def _filled(records: list[Row]) -> list[Row]:
    """Drop the columns that are empty throughout."""
    used = {name for record in records for name, value in record.items() if value is not None}
    return [{name: value for name, value in each.items() if name in used} for each in records]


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
    def gap(self) -> float | None:
        """The checked gap that runs were timed to, if they were not timed to a proof."""
        return next((row["target_gap"] for row in self.timed), None)

    @property
    def disagreements(self) -> list[str]:
        """Where one solver's bound is above another's error, or above or below a known optimum."""
        answered = (r for r in self.ran if r["status"] in (*SETTLED, "feasible"))
        found = []
        for rows in grouped(answered, "fingerprint").values():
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
            if bound > error and not isclose(bound, error, rel_tol=_AGREEMENT, abs_tol=_AGREEMENT):
                found.append(
                    f"{rows[0]['instance']}: {prover} says at least "
                    f"{bound:.10g}, but {finder} has {error:.10g}"
                )
        return found

    def times(self) -> dict[str, dict[str, float]]:
        """Return each entry's median `seconds` on each problem, by fingerprint."""
        return {name: _median_times(rows) for name, rows in grouped(self.timed, entrant).items()}

    def ranking(self) -> list[Row]:
        """Rank the entries by shifted geometric mean, fastest first.

        Means compare only over the same instances. So instances are grouped by which entries
        take them, and each group has its own ranking.
        """
        takers = {
            key: frozenset(map(entrant, rows))
            for key, rows in grouped(self.timed, "fingerprint").items()
        }
        groups = grouped(self.timed, lambda row: takers[row["fingerprint"]])
        records = []
        for rows in groups.values():
            names = list(dict.fromkeys(row["family"] or row["instance"] for row in rows))
            title = ", ".join(names[:2])
            if len(names) > 2:
                title += f" and {len(names) - 2} more"
            entries = list(map(_summary, grouped(rows, entrant).values()))
            means = sorted(entry["shifted_mean_s"] for entry in entries)
            ranked = [{"rank": 1 + means.index(e["shifted_mean_s"])} | e for e in entries]
            heading = {"instances": title if len(groups) > 1 else None}
            records += [heading | entry for entry in sorted(ranked, key=lambda e: e["rank"])]
        return _filled(records)

    def means(self) -> list[Row]:
        """Summarise each entry on each instance, over its seeds and repeats."""
        records = []
        for name, same in grouped(self.timed, unseeded).items():
            for rows in grouped(same, entrant).values():
                counts = {column: _mean_of(rows, column) for column in (*SIZES, *WORK)}
                whole = {
                    column: None if mean is None else round(mean) for column, mean in counts.items()
                }
                root = _mean_of(rows, "root_bound")
                records.append(
                    {"instance": name}
                    | _summary(rows)
                    | whole
                    | {"root_bound": root and round(root, 5)}
                )
        return _filled(records)

    def table(self) -> list[Row]:
        """Return the main columns of each row."""
        return [
            {"instance": row["instance"], "solver": entrant(row), "outcome": row["outcome"]}
            | {name: row[name] for name in ("status", "objective", "gap", "agreed")}
            | ({} if self.gap is None else {"to_gap_s": _rounded(row["to_gap_s"])})
            | {
                n: row[n] and round(row[n], 3 if n != "peak_mb" else None)
                for n in ("build_s", "solve_s", "check_s", "peak_mb")
            }
            for row in self.ran
        ]

    def progress(self) -> list[Row]:
        """Return each run's error and bounds over time, one record a moment."""
        return [
            {"key": row["key"], "instance": row["instance"], "entry": entrant(row)}
            | {"repeat": row["repeat"], **point._asdict()}
            for row in self.timed
            for point in row["progress"] or ()
        ]

    def to_markdown(self) -> str:
        """Return `ranking` and `means` as Markdown tables."""
        return "\n".join(map(as_markdown, filter(None, (self.ranking(), self.means()))))

    def to_latex(self) -> str:
        """Return `ranking` and `means` as LaTeX ``tabular`` environments."""
        return "\n".join(map(as_latex, filter(None, (self.ranking(), self.means()))))

    def remarks(self) -> list[str]:
        """Return the solvers' messages, and any runs that were skipped or that disagree."""
        remarks = list(dict.fromkeys(row["message"] for row in self.ran if row["message"]))
        if skipped := len(self.rows) - len(self.ran):
            remarks.append(f"{skipped} runs were skipped, as the solver cannot take the problem.")
        remarks += [f"DISAGREEMENT on {each}" for each in self.disagreements]
        return list(map(printable, remarks))

    def __repr__(self) -> str:
        parts = as_grid(self.table()), as_grid(self.ranking()), *self.remarks()
        return "\n\n".join(filter(None, parts))

    def _repr_html_(self) -> str:
        return as_html_grid(self.table()) + as_html_grid(
            [{"disagreement": d} for d in self.disagreements]
        )
