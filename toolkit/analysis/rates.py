"""What some decisions come to on a problem's rows: the rates, each group's, and each limit's."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from math import isnan
from typing import Any, Literal

import numpy as np

from ermopt.analysis.burden import Burden, burden_of
from ermopt.analysis.decisions import Decisions
from ermopt.analysis.estimates import ONE_SIDED, Estimate, cells_of, estimate_of, mean_amount, share
from ermopt.analysis.ranking import Band, Ranking
from ermopt.formulations.problems import intervals
from ermopt.formulations.problems.constraints import Limit
from ermopt.formulations.problems.entropy import Entropy
from ermopt.formulations.problems.groups import Groups
from ermopt.formulations.problems.intervals import Approvals, Cells, Interval, PopulationLimit
from ermopt.formulations.problems.problem import Problem
from ermopt.instances.arrays import Array

type Verdict = Literal["holds", "broken", "unclear"]

# People are marked by their outcome (the row) and their label (the column).
_EVERYONE = np.array([[1, 1], [1, 1]])
_APPROVED = np.array([[0, 0], [1, 1]])
_BAD = np.array([[1, 0], [1, 0]])
_GOOD = _EVERYONE - _BAD
_WRONG = np.array([[0, 1], [1, 0]])


@dataclass(frozen=True)
class JudgedLimit:
    """A limit, and what the rows say of it.

    Attributes
    ----------
    value : float or None
        None where it is undefined, as the bad rate is if nobody is approved.
    verdict : {"holds", "broken", "unclear"}
        Whether the interval is all within the limit, all beyond it, or neither.
    """

    name: str
    quantity: str
    limit: float
    at_most: bool
    value: float | None
    low: float
    high: float
    verdict: Verdict

    @property
    def slack(self) -> float | None:
        """How far the value is within the limit."""
        if self.value is None:
            return None
        return self.limit - self.value if self.at_most else self.value - self.limit


@dataclass(frozen=True)
class GroupRates:
    """One group's share of everyone, and its rates. A rate among no rows is None."""

    name: str
    share: float
    approved: Estimate | None
    error: Estimate | None
    bad_rate: Estimate | None
    false_positive_rate: Estimate | None
    false_negative_rate: Estimate | None
    burden: Estimate | None = None
    unapprovable: Estimate | None = None

    def values(self) -> dict[str, Any]:
        """Return the record that an audit lists, without intervals."""
        rates = {
            "approved": self.approved,
            "error": self.error,
            "false_positive_rate": self.false_positive_rate,
            "false_negative_rate": self.false_negative_rate,
        }
        values = {name: None if rate is None else rate.value for name, rate in rates.items()}
        return {"group": self.name, "share": self.share} | values


@dataclass(frozen=True, eq=False)
class Rates:
    """The figures of one set of decisions.

    Attributes
    ----------
    error : Estimate
        In the objective's units: the mean cost, if errors have costs.
    error_share : Estimate
        The share of decisions that are wrong.
    bad_rate : Estimate or None
        The unfavourable share of those approved; None if nobody is.
    auc : Estimate or None
        Of the rule's score, or else of its decisions; None if the rows have only one label.
    index, between : Estimate
        The generalized entropy index, and if there are groups, its between-group term.
    calibration : list of Band
        Empty if the rule gives no probability.
    burden : Estimate or None
        Under a budget, the mean cost of approval of the favourable people who have one.
    unapprovable : Estimate or None
        The share of the favourable people who cannot be approved at any cost.
    """

    error: Estimate
    error_share: Estimate
    approved: Estimate
    bad_rate: Estimate | None
    auc: Estimate | None
    index: Estimate
    between: Estimate | None
    groups: list[GroupRates]
    calibration: list[Band]
    limits: list[JudgedLimit]
    burden: Estimate | None
    unapprovable: Estimate | None


@dataclass(frozen=True, eq=False)
class Meter:
    """Measures any decisions on one problem's rows."""

    problem: Problem
    entropy: Entropy
    groups: Groups | None

    @classmethod
    def of(cls, problem: Problem, entropy: Entropy | None = None) -> Meter:
        """The index is by default a fair problem's own, or else that of alpha = 2 and a = c = 1."""
        own = Entropy() if problem.fairness is None else problem.fairness.entropy
        groups = None if problem.sample.groups is None else Groups.of(problem.sample)
        return cls(problem, entropy or own, groups)

    def measure(self, decisions: Decisions, costs: Array | None = None) -> Rates:
        """Return the figures, with the burden of any `costs` of approval.

        A mixture's are means over the draw.
        """
        sample = self.problem.sample
        tally = _Tally(self._tallies(decisions), decisions.weights)
        by_group = tally.mean.by_outcome
        everyone = by_group.total(-2)
        error_share = _rate(everyone, _WRONG)
        approved = _rate(everyone, _APPROVED)
        assert error_share is not None and approved is not None
        scores = decisions.scores
        ranking = Ranking.of(sample, 1.0 * decisions.approved if scores is None else scores)
        bands = []
        between = None
        if decisions.probability is not None:
            bands = ranking.calibration(decisions.probability, sample.effective_size)
        if self.groups is not None:
            between = tally.over_draws(partial(intervals.between_groups, entropy=self.entropy))
        burden = Burden() if costs is None else burden_of(sample, costs)
        return Rates(
            error=error_share if self.problem.objective.counts_errors else self._cost(decisions),
            error_share=error_share,
            approved=approved,
            bad_rate=_rate(everyone, _BAD, among=_APPROVED),
            auc=ranking.auc(),
            index=tally.over_draws(partial(intervals.index, entropy=self.entropy)),
            between=between,
            groups=self._group_rates(by_group, costs),
            calibration=bands,
            limits=self._limits(tally, decisions.approved),
            burden=burden.mean,
            unapprovable=burden.unapprovable,
        )

    def _tallies(self, decisions: Decisions) -> list[Approvals]:
        sample = self.problem.sample
        tallies = []
        groups = 1 if self.groups is None else len(self.groups.names)
        for approved in decisions.members:
            cell = 2 * sample.y.view(np.uint8) + approved
            if self.groups is not None:
                cell = 4 * self.groups.group + cell
            cells = cells_of(sample, cell, 4 * groups)
            shares = cells.shares.reshape(-1, 2, 2)
            squares = cells.squares.reshape(-1, 2, 2)
            everyone = Cells(shares, squares).total(-1)
            tallies.append(Approvals(everyone, Cells(shares[..., 1], squares[..., 1])))
        return tallies

    def _cost(self, decisions: Decisions) -> Estimate:
        sample = self.problem.sample
        stakes = self.problem.objective.stakes
        return mean_amount(sample, stakes * np.abs(1.0 * decisions.approved - sample.y), stakes)

    def _group_rates(self, by_group: Cells, costs: Array | None) -> list[GroupRates]:
        found = []
        for k, name in enumerate([] if self.groups is None else self.groups.names):
            cells = Cells(by_group.shares[:, k], by_group.squares[:, k])
            burden = Burden()
            if costs is not None and self.groups is not None:
                burden = burden_of(self.problem.sample, costs, self.groups.group == k)
            rates = GroupRates(
                name,
                share=float(cells.shares.sum()),
                approved=_rate(cells, _APPROVED),
                error=_rate(cells, _WRONG),
                bad_rate=_rate(cells, _BAD, among=_APPROVED),
                false_positive_rate=_rate(cells, _WRONG, among=_BAD),
                false_negative_rate=_rate(cells, _WRONG, among=_GOOD),
                burden=burden.mean,
                unapprovable=burden.unapprovable,
            )
            found.append(rates)
        return found

    def _limits(self, tally: _Tally, approved: Array) -> list[JudgedLimit]:
        constraints = self.problem.limits
        judged = {
            place: _on_these_rows(limit, approved)
            for place, limit in enumerate(constraints)
            if limit.interval is None
        }
        for limit in intervals.population_limits(self.problem):
            if limit.place >= len(constraints):  # an index is not linear in the outcomes
                found = tally.over_draws(limit.interval)
            elif len(constraints[limit.place].rows.limits):
                found = estimate_of(limit.interval(tally.mean, ONE_SIDED))
            else:  # these rows have no two groups to compare
                found = Estimate(np.nan, 0.0, 1.0)
            judged[limit.place] = on_the_population(limit, found)
        return [judged[place] for place in sorted(judged)]


@dataclass(frozen=True, eq=False)
class _Tally:
    """Whom each member of a mixture approves, and the chance that it is drawn."""

    members: list[Approvals]
    weights: Array

    @property
    def mean(self) -> Approvals:
        shares = np.average([each.approved.shares for each in self.members], 0, self.weights)
        squares = np.average([each.approved.squares for each in self.members], 0, self.weights)
        return Approvals(self.members[0].everyone, Cells(shares, squares))

    def over_draws(self, interval: Callable[[Approvals, float], Interval]) -> Estimate:
        """Average a figure and its limits. That is as wide as if the members erred together."""
        drawn = np.flatnonzero(self.weights)
        each = [np.ravel(interval(self.members[k], ONE_SIDED)) for k in drawn]
        return Estimate(*np.average(each, 0, self.weights[drawn]).tolist())


def _rate(cells: Cells, marked: Array, among: Array = _EVERYONE) -> Estimate | None:
    def those(marks: Array) -> Cells:
        return Cells(cells.shares * marks, cells.squares * marks).total()

    return share(those(marked * among), those(among))


def on_the_population(limit: PopulationLimit | Limit, found: Estimate) -> JudgedLimit:
    """Judge a limit by its quantity's interval."""
    sign = 1 if limit.at_most else -1
    best, worst = sorted((sign * found.low, sign * found.high))
    verdict: Verdict = "unclear"
    if worst <= sign * limit.limit:
        verdict = "holds"
    elif best > sign * limit.limit:
        verdict = "broken"
    value = None if isnan(found.value) else found.value
    stated = limit.name, limit.quantity, limit.limit, limit.at_most
    return JudgedLimit(*stated, value, found.low, found.high, verdict)


def _on_these_rows(limit: Limit, approved: Array) -> JudgedLimit:
    """A budget is about the rows at hand, so nothing in it is uncertain."""
    total = limit.measured(approved)["value"]
    verdict: Verdict = "broken" if limit.rows.breach(approved) > 0 else "holds"
    stated = limit.name, limit.quantity, limit.limit, limit.at_most
    return JudgedLimit(*stated, total, total, total, verdict)
