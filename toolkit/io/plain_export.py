"""A problem as plain JSON, for the second checker."""

from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from ermopt.formulations.classes.finite import Finite
from ermopt.formulations.classes.thresholds import Thresholds
from ermopt.formulations.classifiers.column import CANDIDATE
from ermopt.formulations.problems.groups import Groups
from ermopt.formulations.problems.problem import Problem
from ermopt.formulations.stored.schema import record
from ermopt.instances.errors import InputError
from ermopt.instances.reporting.features import Feature
from ermopt.instances.reporting.network import Network
from ermopt.io.writing import replacing

# The second checker orders rows by these alone, so a move that has any other key is not exported.
_MOVE_KEYS = {"type", "down", "up", "blank", "order", "categorical", "better", "verified"}
_MOVE_KEYS |= {"required", "percent", "per_person"}  # which must be at their defaults

type _Parts = tuple[dict[str, Any], dict[str, list[Any]]]  # settings, and more columns for the rows


def export_plain(problem: Problem, path: str | Path) -> None:
    """Write a problem's rows and settings, for a checker that shares no code with this one."""
    if problem.constraints or any(len(rows) for rows in problem.forced):
        raise _out_of_scope("constraints or forced rows")
    settings, more = _free_ic(problem) if problem.fairness is None else _listed_fair(problem)
    sample = problem.sample
    columns = {
        "label": sample.y.astype(int).tolist(),
        "weight": sample.weights.tolist(),
        "cost": problem.objective.stakes.tolist(),
        **more,
    }
    rows = [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]
    document = {"fingerprint": problem.fingerprint, **settings, "rows": rows}
    with replacing(path, private=True) as draft:
        draft.write_bytes(msgspec.json.encode(document) + b"\n")  # which writes a blank as null


def _free_ic(problem: Problem) -> _Parts:
    if not (problem.is_cut and problem.compatible_only):
        raise _out_of_scope("this problem")
    relation = problem.relation
    X = problem.sample.X
    settings: dict[str, Any] = {"problem": "ic", "scale": problem.objective.units.scale}
    if isinstance(relation, Network):
        if relation.idle is not None:
            raise _out_of_scope("nodes that only rows without weight have")
        graph = relation.graph
        settings["column"] = relation.column
        settings["nodes"] = [*graph.nodes.numbers.tolist(), *graph.nodes.words]
        settings["edges"] = np.column_stack([graph.sources, graph.targets]).tolist()
        return settings, {"node": relation.nodes(X).tolist()}
    if any(feature.move.special for feature in relation.features):
        raise InputError(
            "A plain export cannot hold special codes; check this problem with verify."
        )
    if relation.requires or any(any(feature.move.percent) for feature in relation.features):
        raise _out_of_scope("required columns or moves in percent")
    settings["features"] = list(map(record(Feature).write, relation.closure().features))
    for feature in settings["features"]:
        if others := feature["move"].keys() - _MOVE_KEYS:
            raise _out_of_scope(f"moves that have {min(others)!r}")
    return settings, {"values": relation.values(X).tolist()}


def _listed_fair(problem: Problem) -> _Parts:
    hypotheses = problem.hypotheses
    sample = problem.sample
    fair = problem.fair
    if problem.response is not None or not isinstance(hypotheses, Thresholds | Finite):
        raise _out_of_scope("this problem")
    settings: dict[str, Any] = {
        "problem": "fair",
        "alpha": float(fair.entropy.alpha),
        "a": float(fair.entropy.a),
        "c": float(fair.entropy.c),
        "gamma": fair.gamma,
        "between_gamma": [] if fair.between_gamma is None else [float(fair.between_gamma)],
        "randomized": problem.randomized,
    }
    columns: dict[str, list[Any]] = {"group": [0] * len(sample)}
    if problem.limits_between_groups:
        columns["group"] = Groups.of(sample).group.tolist()
    if isinstance(hypotheses, Finite):
        settings["candidates"] = {
            column.name: column.binary(CANDIDATE).tolist() for column in hypotheses.predictions
        }
    else:
        scores = hypotheses.scores(sample)
        settings["column"] = [scores.name, scores.origin.codes]
        columns["score"] = scores.numeric().tolist()
    return settings, columns


def _out_of_scope(what: str) -> InputError:
    return InputError(
        "A plain export is of free IC ERM, or of fair ERM over thresholds or candidates without "
        f"moves, and cannot hold {what}; use verify."
    )
