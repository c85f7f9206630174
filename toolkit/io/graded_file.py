"""The parts of a problem file that state tiers or amounts."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from ermopt.formulations.graded_erm import AmountERM, TierERM
from ermopt.formulations.problems.problem import Problem
from ermopt.instances.errors import InputError
from ermopt.instances.reporting.binding import Reporting
from ermopt.instances.reporting.moves import Moves
from ermopt.instances.tables.columns import folded
from ermopt.instances.tables.table import Table

GRADED_PROBLEMS = ("tiers", "amounts")
GRADED_KEYS = ("incentives", "loss", "tiers")
_YES_OR_NO = ("randomized", "costs", "hypotheses", "fairness")
_YES_OR_NO_DATA = ("favourable", "group", "count", "must_accept", "must_reject")
_OF_THE_OTHER = {"tiers": ("loss", "label"), "amounts": ("tiers", "constraints")}

type Reader = Callable[[Sequence[str], Sequence[str]], Table]


def check_graded_keys(top: Mapping[str, Any], error: Callable[[str], InputError]) -> None:
    """Refuse keys that such a problem would ignore, and outcomes that a rule could read."""
    kind = top["problem"]
    data = top.get("data", {})
    for key in (*_YES_OR_NO, *_YES_OR_NO_DATA, *_OF_THE_OTHER[kind]):
        if key in top or key in data:
            raise error(f"{key} does not go with problem = {kind!r}; remove it.")
    if kind == "amounts" and "label" not in data:
        raise error("label is missing; in [data], name the column of amounts.")
    outcomes = _outcome_columns(top)
    if kind == "tiers" and (len(outcomes) < 2 or not all(isinstance(c, str) for c in outcomes)):
        raise error('[tiers] needs a line for each tier, lowest first: name = "its cost column".')
    if bool(top.get("features")) == ("graph" in top):
        raise error("it needs either [features] or [graph]; give one of the two.")
    if "graph" in top and "node" not in top["graph"]:
        raise error("node is missing; add it to [graph].")
    for column in outcomes:
        if folded(column) in map(folded, _features(top)):
            raise error(f"the outcome {column!r} is also a feature; remove it from the features.")


def graded_problem(
    top: Mapping[str, Any], read: Reader, reporting: Reporting, constraints: list[Any]
) -> Problem:
    """Read the data, and make the problem."""
    features = _features(top)
    outcomes = _outcome_columns(top)
    weight = [top["data"]["weight"]] if "weight" in top.get("data", {}) else []
    if isinstance(reporting, Moves):
        used = list(dict.fromkeys([*features, *reporting.limit_columns]))
        nodes = []
    else:
        used, nodes = features, features
    table = read([*used, *outcomes, *weight], [*outcomes, *weight, *nodes])
    X = Table(tuple(table[name] for name in used))
    weights = table[weight[0]] if weight else None
    incentives = top.get("incentives", "compatible")
    if top["problem"] == "amounts":
        y = table[outcomes[0]]
        loss = top.get("loss", "squared")
        return AmountERM(X, y, reporting, weights, loss=loss, incentives=incentives)
    return TierERM(
        X,
        Table(tuple(table[name] for name in outcomes)),
        reporting,
        weights,
        tiers=list(top["tiers"]),
        incentives=incentives,
        constraints=constraints,
    )


def _features(top: Mapping[str, Any]) -> list[str]:
    return [top["graph"]["node"]] if "graph" in top else list(top["features"])


def _outcome_columns(top: Mapping[str, Any]) -> list[str]:
    if top["problem"] == "amounts":
        return [top["data"]["label"]]
    return list(top.get("tiers", {}).values())
