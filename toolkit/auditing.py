"""How someone else's decisions can be gamed, and how fair they are."""

from collections import Counter
from dataclasses import dataclass
from typing import Any

import numpy as np

from ermopt.formulations.classifier import Classifier
from ermopt.formulations.describe import Described, figure_lines, shown
from ermopt.formulations.entropy import Entropy
from ermopt.formulations.fair import FairERM
from ermopt.formulations.groups import Groups
from ermopt.formulations.strategic import ICERM, StrategicERM
from ermopt.instances.arrays import Array, mask_of
from ermopt.instances.encoding import Encoding
from ermopt.instances.errors import InputError
from ermopt.instances.reporting import Relation
from ermopt.instances.sample import Sample, as_labels
from ermopt.instances.table import Table
from ermopt.probing import Model, probe, with_reports
from ermopt.solvers.solving import solve


@dataclass(frozen=True, eq=False, repr=False)
class Audit(Described):
    """What an audit found.

    Attributes
    ----------
    figures : dict
        Errors before and after gaming, the index and group rates, and the distance from IC rules.
    gamers : ndarray
        The rows that are refused, and can make a report that is approved.
    reports : Table or None
        That report, for each of them.
    """

    figures: dict[str, Any]
    gamers: Array
    reports: Table | None

    def lines(self) -> list[tuple[str, str]]:
        return figure_lines(self.figures)


def audit(
    problem: Any, decisions: Any, favourable: Any = 1, entropy: Entropy | None = None
) -> Audit:
    """Audit a model, or a column of decisions, on a problem's sample and reporting structure.

    Everyone listed can really game it. Others may too: a column of decisions shows only the
    reports that some row made, and a model is probed at a few values of each column.

    Parameters
    ----------
    problem : ICERM, IAERM or FairERM
    decisions : array of 0 and 1, classifier, estimator or function
        A model is given the sample's columns: as a data frame if they have names, else an array.
    favourable : label
        What a model predicts when it approves.
    entropy : Entropy, optional
        The index to report; by default a fair problem's own, or else alpha = 2 and a = c = 1.
    """
    sample = problem.sample
    model = (
        Model(decisions, favourable)
        if hasattr(decisions, "predict") or callable(decisions)
        else None
    )
    accepted = model.accepts(sample.X) if model else as_labels(decisions, "decisions")
    if len(accepted) != len(sample):
        raise InputError(
            f"There are {len(accepted)} decisions for {len(sample)} rows; give one each."
        )
    p, q = (weight / sample.total for weight in sample.mistakes(accepted))
    figures: dict[str, Any] = {
        "rows": len(sample),
        "refused": int((~accepted).sum()),
        "error": p + q,
    }
    strategic = problem.strategic if isinstance(problem, FairERM) else problem
    gamers, reports = np.empty(0, np.intp), None
    if isinstance(strategic, StrategicERM):
        gamers, lies = _gaming(strategic.relation, sample.X, accepted, model, decisions)
        reports = strategic.relation.table(lies)
        figures |= _gaming_figures(strategic, accepted, gamers, lies)
    entropy = entropy or (problem.entropy if isinstance(problem, FairERM) else Entropy())
    figures["index"] = entropy.of_shares(p, q).item()
    if sample.groups is not None:
        figures |= Groups.of(sample).decompose(accepted, entropy)._asdict()
    return Audit(figures, gamers, reports)


def _gaming(
    relation: Relation, X: Table, accepted: Array, model: Model | None, given: Any
) -> tuple[Array, Array]:
    values, refused = relation.values(X), np.flatnonzero(~accepted)
    parts, approved = [(refused[:0], values[:0])], values[accepted]
    if model and len(refused):
        if isinstance(given, Classifier) and len((response := given.respond(X.take(refused)))[0]):
            approved = np.concatenate([approved, relation.values(response[1])])
        if isinstance(relation, Encoding):
            parts.append(probe(model, X, refused, relation))
        else:
            approved = relation.everyone[model.accepts(relation.table(relation.everyone))]
    refused = np.setdiff1d(refused, parts[-1][0])
    found = relation.witness(values[refused], approved)
    rows, lies = refused[found >= 0], approved[found[found >= 0]]
    if model and len(rows):  # the model may read columns that are not reported
        confirmed = model.accepts(with_reports(X, rows, relation, lies))
        rows, lies = rows[confirmed], lies[confirmed]
    rows, lies = (np.concatenate(side) for side in zip(*parts, (rows, lies), strict=True))
    return rows[np.argsort(rows)], lies[np.argsort(rows)]


def _gaming_figures(
    problem: StrategicERM, accepted: Array, gamers: Array, lies: Array
) -> dict[str, Any]:
    sample, relation = problem.sample, problem.relation
    truths = relation.values(sample.X.take(gamers))
    changed = (truths != lies) & ~np.isnan(truths)
    by_column = Counter(dict(zip(relation.names, changed.sum(axis=0).tolist(), strict=True)))
    simplest = np.argsort(
        np.where(changed.any(axis=1), changed.sum(axis=1), np.inf), kind="stable"
    )[:3]
    before, after = relation.table(truths[simplest]), relation.table(lies[simplest])
    examples = [
        {
            "row": str(sample.X.row_number(gamers[gamer])),
            "reports": _changes(before.row(k), after.row(k)),
        }
        for k, gamer in enumerate(simplest)
    ]
    best = solve(ICERM(sample, problem.reporting), extension="paper")
    nearest = solve(ICERM(Sample(sample.X, accepted, sample.weights), problem.reporting))
    assert best.classifier is not None
    return {
        "can_game": len(gamers),
        "columns_misreported": [
            {"column": n, "rows": count} for n, count in by_column.most_common() if count
        ],
        "examples": examples,
        "error_once_gamed": sum(sample.mistakes(accepted | mask_of(gamers, len(sample))))
        / sample.total,
        "best_ic_error": best.objective,
        "differs_from_best_ic": float(
            sample.weights @ (best.classifier.accepts(sample.X) != accepted)
        )
        / sample.total,
        "least_change_to_be_ic": nearest.objective,
    }


def _changes(truth: dict[str, Any], lie: dict[str, Any]) -> str:
    changed = (name for name in truth if truth[name] != lie[name])
    words = (
        f"{n} {shown(truth[n])} as {'blank' if lie[n] is None else shown(lie[n])}" for n in changed
    )
    return "; ".join(words) or "the same features as an approved row"
