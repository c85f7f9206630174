"""A problem's fingerprint in format 1, which hashed the Python names of that release."""

import hashlib
from collections.abc import Iterator
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from ermopt.formulations.problems.hypothesis_class import HypothesisClass
from ermopt.formulations.problems.problem import Problem
from ermopt.instances.reporting.binding import Reporting
from ermopt.instances.reporting.graph import Graph
from ermopt.instances.reporting.moves import Move
from ermopt.instances.tables.table import Table


class _Record(NamedTuple):
    name: str
    fields: dict[str, Any]


# A field at its default was left out.
_DEFAULTS: dict[str, Any] = {
    **dict.fromkeys(("codes", "must_accept", "must_reject", "score", "between_gamma", "reporting")),
    **dict.fromkeys(("false_positive", "false_negative", "a", "c", "blank", "randomized"), 1),
    "words": (),
    "order": (),
    "down": 0,
    "up": 0,
    "alpha": 2,
    "seed": 0,
    "reports": "all",
    "costs": "search",
}

# By the first word of its statement, each class's name and fields.
_CLASSES = {
    "free": ("Free", ("reports",)),
    "finite": ("Finite", ("predictions", "reports")),
    "scorecard": ("Scorecards", ("max_weight",)),
    "thresholds": ("Thresholds", ("score",)),
    "learner": ("Learner", ("costs",)),
    "ic": ("IncentiveCompatible", ()),
}


def fingerprints(problem: Problem) -> Iterator[str]:
    """Yield a problem's; and then its other one, as a frame's column 2 was then called x2."""
    if _is_newer(problem):
        return
    for prefix in ("", "x"):
        digest = hashlib.sha256()
        for chunk in _chunks(_Names(prefix).problem(problem)):
            digest.update(chunk)
        yield digest.hexdigest()


def _is_newer(problem: Problem) -> bool:
    """Whether a problem has a setting that format 1 did not, and so would not have hashed."""
    if problem.loss is not None or problem.budget is not None:
        return True
    name, *settings = problem.hypotheses.statement()
    fair = problem.fairness is not None
    if name == "scorecard" and (fair or len(settings) > 1):
        return True
    if problem.objective.by_row or (fair and not problem.objective.counts_errors):
        return True
    return bool(problem.constraints)


def misreadings(problem: Problem) -> list[str]:
    """Say what in a problem's data format 1 read otherwise."""
    found = []
    for column in (*problem.sample.X, *(problem.sample.groups or ())):
        cause = (
            "a number that stands for a blank" if column.origin.codes else column.origin.converted
        )
        if cause:
            found.append(f"{cause} in {column.name!r}")
    return found


class _Names(NamedTuple):
    prefix: str

    def problem(self, problem: Problem) -> _Record:
        sample = problem.sample
        rows = {"X": self.table(sample.X), "y": sample.y, "weights": sample.weights}
        fields = {"sample": _Record("Sample", rows | {"groups": self.table(sample.groups)})}
        reporting = self.reporting(problem.response.reporting if problem.response else None)
        hypotheses = self.hypotheses(problem.hypotheses)
        if (fairness := problem.fairness) is not None:
            settings: dict[str, object] = {
                "hypotheses": hypotheses,
                "gamma": fairness.gamma,
                "alpha": fairness.entropy.alpha,
                "a": fairness.entropy.a,
                "c": fairness.entropy.c,
                "randomized": problem.randomized,
                "between_gamma": fairness.between_gamma,
                "reporting": reporting,
                "seed": problem.seed,
            }
            return _Record("FairERM", fields | settings)
        settings = {
            "reporting": reporting,
            "hypotheses": hypotheses,
            "false_positive": problem.objective.false_positive,
            "false_negative": problem.objective.false_negative,
            "must_accept": problem.must_accept,
            "must_reject": problem.must_reject,
        }
        return _Record("ICERM" if problem.compatible_only else "IAERM", fields | settings)

    def name(self, name: str) -> str:
        return self.prefix * name.isdecimal() + name

    def table(self, table: Table | None) -> _Record | None:
        columns = (
            {"name": self.name(c.name), "numbers": c.numbers, "codes": c.codes, "words": c.words}
            for c in table or ()
        )
        listed = tuple(_Record("Column", column) for column in columns)
        return _Record("Table", {"columns": listed}) if listed else None

    def reporting(self, given: Reporting | None) -> _Record | None:
        if isinstance(given, Graph):
            nodes = _Record("Levels", {"numbers": given.nodes.numbers, "words": given.nodes.words})
            return _Record(
                "Graph", {"nodes": nodes, "sources": given.sources, "targets": given.targets}
            )
        if given is None:
            return None
        moves = tuple(
            _Record("Move", {"down": m.down, "up": m.up, "blank": m.blank, "order": m.order})
            if m == Move(m.down, m.up, m.blank, m.order, m.categorical)
            else "a move that format 1 did not have"
            for m in given.moves
        )
        names = given.names and tuple(map(self.name, given.names))
        return _Record("Moves", {"moves": moves, "names": names})

    def hypotheses(self, given: HypothesisClass) -> _Record:
        name, keys = _CLASSES.get(str(given.statement()[0]), ("", ()))
        settings = {key: vars(given)[key] for key in keys}
        tables = {k: self.table(v) for k, v in settings.items() if isinstance(v, Table)}
        return _Record(name, settings | tables)


def _chunks(value: Any) -> Iterator[bytes]:
    if isinstance(value, np.ndarray | Real):
        numbers = np.asarray(value, "<f8")
        yield repr(numbers.shape).encode()
        yield np.where(np.isnan(numbers), np.nan, numbers + 0.0).tobytes()
    elif isinstance(value, _Record):
        yield value.name.encode()
        for key, content in value.fields.items():
            if isinstance(content, np.ndarray) or content != _DEFAULTS.get(key, ...):
                yield f".{key}".encode()
                yield from _chunks(content)
    elif isinstance(value, tuple):
        yield f"({len(value)}".encode()
        for item in value:
            yield from _chunks(item)
    else:
        yield ascii(value).encode()
