"""Why a rule decided as it did, and what would change a refusal."""

from dataclasses import dataclass, field
from functools import singledispatch
from typing import Any, TypeAlias

import numpy as np

from ermopt.formulations.classifier import Classifier
from ermopt.formulations.describe import Described, shown
from ermopt.formulations.listed import ListedRule
from ermopt.formulations.members import Mixture, Threshold
from ermopt.formulations.monotone import DominanceRule, NodeRule
from ermopt.formulations.scorecard import Scorecard
from ermopt.formulations.trees import chance
from ermopt.instances.arrays import Array, decimal_scale
from ermopt.instances.columns import Cell
from ermopt.instances.encoding import BLANK, Encoding
from ermopt.instances.errors import InputError
from ermopt.instances.reporting import Relation
from ermopt.instances.table import Table

Change: TypeAlias = dict[str, tuple[Cell, Cell]]
_SUGGESTIONS = 3


@dataclass(frozen=True, repr=False)
class Reason(Described):
    """A decision explained.

    Attributes
    ----------
    improvements : list of dict
        For a refusal, changes that would each be approved, as ``{column: (now, needed)}``. Those
        in fewest columns come first.
    """

    accepted: bool
    because: str
    improvements: list[Change] = field(default_factory=list)

    def lines(self) -> list[tuple[str, str]]:
        ways = (
            " and ".join(
                f"{n} were {_word(new)} (now {_word(old)})" for n, (old, new) in change.items()
            )
            for change in self.improvements
        )
        rows = [("approved" if self.accepted else "refused", self.because)]
        return rows + [("or if" if k else "approved if", way) for k, way in enumerate(ways)]


def explain(classifier: Any, X: Any, row: int = 0) -> Reason:
    """Explain a rule's decision on one row, in the table's own column names.

    Parameters
    ----------
    classifier : Classifier, Solution or fitted ermopt estimator
    X : table, or dict of one person's values
    row : int
        Which row, counted from 0.
    """
    rule = getattr(getattr(classifier, "solution_", classifier), "classifier", classifier)
    if not isinstance(rule, Classifier):
        raise InputError("There is no ermopt rule to explain; give a solution that has one.")
    if isinstance(X, dict) and all(np.ndim(value) == 0 for value in X.values()):
        X = {name: [value] for name, value in X.items()}
    table = Table.of(X)
    if not 0 <= row < len(table):
        raise InputError(f"There is no row {row}; the table has {len(table):,}, counted from 0.")
    person = table.take(np.array([row]))
    return _reason(rule, person, bool(rule.accepts(person)[0]))


@singledispatch
def _reason(rule: Classifier, person: Table, accepted: bool) -> Reason:
    return Reason(accepted, f"the rule is: {rule}")


@_reason.register
def _(rule: Mixture, person: Table, accepted: bool) -> Reason:
    return _reason(rule.members[rule.drawn], person, accepted)


@_reason.register
def _(rule: Threshold, person: Table, accepted: bool) -> Reason:
    score = person.select(rule.columns)[0][0]
    needed: list[Change] = [] if accepted else [{rule.score: (score, rule.cutoff)}]
    return Reason(accepted, f"{rule.score} is {_word(score)}, and the rule is {rule}", needed)


@_reason.register
def _(rule: NodeRule, person: Table, accepted: bool) -> Reason:
    if rule.nodes.nodes(person)[0] < 0:
        return Reason(accepted, "the graph does not have this node")
    return Reason(
        accepted,
        "this node is on the approved list"
        if accepted
        else "neither this node nor any it can report is approved",
    )


@_reason.register
def _(rule: ListedRule, person: Table, accepted: bool) -> Reason:
    relation, truth = rule.relation, rule.relation.values(person)
    if accepted:
        return Reason(True, "this report is on the approved list")
    if (found := relation.witness(truth, rule.reports)[0]) >= 0:
        change = _change(relation, truth[0], rule.reports[found])
        return Reason(
            False,
            "this report is not on the approved list, but one open to this person is",
            [change],
        )
    nearest: Any = []
    if isinstance(relation, Encoding) and len(rule.reports):
        fixed = [not feature.move.blank for feature in relation.features]
        reports = rule.reports[~_differs(rule.reports, truth)[:, fixed].any(axis=1)]
        nearest = reports[np.argsort(_effort(truth[0], reports, rule.reports))[:_SUGGESTIONS]]
    changes = [_change(relation, truth[0], report) for report in nearest]
    return Reason(False, "no report open to this person is on the approved list", changes)


@_reason.register
def _(rule: Scorecard, person: Table, accepted: bool) -> Reason:
    truth = rule.relation.values(person)
    score, changes = float(rule.scores(truth)[0]), []
    for k in np.flatnonzero(rule.weights * (not accepted)):
        weight, better = rule.weights[k], truth[0].copy()
        counted = np.fmax(weight * truth[0, k], weight * rule.worst[k])
        scale = decimal_scale(np.nan_to_num([truth[0, k], rule.worst[k]]), 1e6) or 1e6
        better[k] = (
            np.sign(weight)
            * np.ceil((rule.cutoff - score + counted) / abs(weight) * scale + 1e-9)
            / scale
        )
        levels = len(rule.relation.features[k].move.order)
        if not levels or 0 <= better[k] < levels:
            changes.append(_change(rule.relation, truth[0], better))
    return Reason(accepted, f"the score is {shown(score)}, and the rule is: {rule}", changes)


@_reason.register
def _(rule: DominanceRule, person: Table, accepted: bool) -> Reason:
    encoding = rule.encoding
    truth = encoding.values(person)
    point = encoding.place(truth)
    index, words = (
        (rule.floor, "at least as good as the approved")
        if accepted
        else (rule.ceiling, "no better than the refused")
    )
    if (found := index.find(point)[0]) >= 0:
        case = encoding.table(encoding.unplace(index.points[[found]])).row(0)
        because = f"in every column it is {words} case " + ", ".join(
            f"{n} {_word(v)}" for n, v in case.items()
        )
    elif rule.fill is None:
        because = "it is not at least as good as any approved case"
    else:
        given, needed = chance(np.append(rule.fill.fitted.scores(point), rule.cutoff))
        because = (
            f"no past case settles it, and the monotone model gives {given:.1%}, "
            f"where over {needed:.1%} is approved"
        )
    return Reason(accepted, because, [] if accepted else _Ladders(rule, truth[0]).improvements())


class _Ladders:
    """For each column, the values better than a refused person's at which the rule can change."""

    def __init__(self, rule: DominanceRule, truth: Array) -> None:
        self._rule, self._truth, encoding = rule, truth, rule.encoding
        self._cases = encoding.unplace(np.concatenate([rule.accepted, rule.refused]))
        self._rungs: dict[int, Array] = {}
        for axis, (k, sign) in enumerate(encoding.axes):
            move, seen = encoding.features[k].move, np.unique(self._cases[:, k])
            seen = seen[~np.isnan(seen)]
            if move.blank and bool(move.down) != bool(move.up):
                self._rungs[k] = self._steps(axis, sign, seen, truth[k], len(move.order))
            elif move.blank and np.isnan(truth[k]):  # only disclosing it can help
                self._rungs[k] = seen

    def _steps(self, axis: int, sign: int, seen: Array, now: float, levels: int) -> Array:
        trees = None if self._rule.fill is None else self._rule.fill.fitted
        edges = np.append(sign * seen, [] if trees is None else trees.values[trees.axes == axis])
        edges, scale = edges[edges > BLANK / 4], decimal_scale(seen, 1e12) or 1e12
        rungs = np.append(sign * seen, (np.floor(edges * scale + 1e-3) + 1) / scale)
        if scale > 100:  # the ninth decimal is no advice, so round up to three digits
            unit = np.minimum(10.0 ** (2 - np.floor(np.log10(np.abs(rungs) + 1e-300))), scale)
            rungs = np.minimum(np.ceil((rungs * unit).round(9)) / unit, (sign * seen).max())
        rungs = np.unique(rungs)
        # A value past any that the sample had is no realistic advice.
        rungs = sign * rungs[~(rungs <= sign * now) & (rungs <= (sign * seen).max(initial=-np.inf))]
        return np.asarray(rungs)

    def improvements(self) -> list[Change]:
        """Find single columns that are enough; then shrink the nearest approved cases."""
        truth, encoding = self._truth, self._rule.encoding
        found = [better for k in self._rungs if (better := self._least(truth, k)) is not None]
        if len(found) < _SUGGESTIONS:
            raised = np.maximum(self._rule.accepted, encoding.place(truth[None]))
            targets = encoding.unplace(raised)
            stuck = [k for k in range(len(truth)) if k not in self._rungs]
            targets[:, stuck] = truth[stuck]
            targets = targets[(encoding.place(targets) >= raised).all(axis=1)]
            for target in targets[
                np.argsort(_effort(truth, targets, self._cases))[: 2 * _SUGGESTIONS]
            ]:
                for k in np.flatnonzero(_differs(target, truth)).tolist():
                    target = self._least(target, k, from_truth=True)
                found.append(target)
        ranked = [
            found[k]
            for k in np.argsort(_effort(truth, np.reshape(found, (-1, len(truth))), self._cases))
        ]
        changes = [_change(encoding, truth, better) for better in ranked]
        return [c for k, c in enumerate(changes) if c not in changes[:k]][:_SUGGESTIONS]

    def _least(self, values: Array, k: int, from_truth: bool = False) -> Any:
        """Set column k to its first rung that is approved; None if there is none."""
        rungs = np.append(self._truth[k], self._rungs[k]) if from_truth else self._rungs[k]
        move = self._rule.encoding.features[k].move
        while len(rungs):
            stride = 1 + len(rungs) // 64 * bool(move.down or move.up)
            picks = np.unique(np.append(np.arange(0, len(rungs), stride), len(rungs) - 1))
            trials = np.tile(values, (len(picks), 1))
            trials[:, k] = rungs[picks]
            approved = self._rule.decide(self._rule.encoding.place(trials))
            first = int(approved.argmax())
            if approved[first] and (stride == 1 or first == 0):
                return trials[first]
            rungs = rungs[picks[first - 1] + 1 : picks[first] + 1] if approved[first] else rungs[:0]
        return values if from_truth else None


def _differs(values: Array, others: Array) -> Array:
    return np.asarray((values != others) & ~(np.isnan(values) & np.isnan(others)))


def _effort(truth: Array, targets: Array, cases: Array) -> Array:
    """Count the columns changed, and break ties by the share of cases that the changes pass."""
    changed, passed = _differs(targets, truth), np.zeros(len(targets))
    for k, column in enumerate(np.sort(cases, axis=0).T):
        passed += np.abs(
            np.searchsorted(column, targets[:, k]) - np.searchsorted(column, truth[k])
        ) / len(column)
    return np.asarray(changed.sum(axis=1) + passed / (len(truth) + 1))


def _change(relation: Relation, truth: Array, better: Array) -> Change:
    return {c.name: (c[0], c[1]) for c in relation.table(np.array([truth, better])) if c[0] != c[1]}


def _word(value: Cell) -> str:
    return "blank" if value is None else shown(value)
