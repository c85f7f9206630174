"""`evaluate` for tiers and amounts."""

from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from ermopt.analysis.estimates import ONE_SIDED, Estimate, estimate_of, mean_amount, mean_difference
from ermopt.analysis.limit_table import limit_lines
from ermopt.analysis.rates import JudgedLimit, on_the_population
from ermopt.formulations.classifiers.classifier import Classifier
from ermopt.formulations.classifiers.graded import GradedRule, GradedTableRule
from ermopt.formulations.describe import Described, Line, table_lines
from ermopt.formulations.problems.intervals import Approvals, approval_rate
from ermopt.formulations.problems.problem import Problem
from ermopt.formulations.problems.response import counted_rows
from ermopt.instances.arrays import Array
from ermopt.instances.errors import InputError
from ermopt.instances.reporting.network import Network
from ermopt.instances.tables.columns import Column
from ermopt.instances.tables.table import Table


@dataclass(frozen=True, eq=False)
class GradedRates:
    """The figures of some tiers or amounts. Each is an `Estimate`.

    Attributes
    ----------
    loss : Estimate
        The weighted mean, in the objective's units. It is also called `error`.
    mean : Estimate
        The mean amount given, or the mean position of the tier.
    shares : dict
        By tier, the share of people who get it.
    limits : list of JudgedLimit
    """

    loss: Estimate
    mean: Estimate
    shares: dict[str, Estimate]
    limits: list[JudgedLimit]

    @property
    def error(self) -> Estimate:
        """The `loss`, by the name that it has for yes and no."""
        return self.loss


@dataclass(frozen=True, eq=False, repr=False)
class GradedEvaluation(Described, GradedRates):
    """A rule's figures once people respond.

    Attributes
    ----------
    honest : GradedRates
        The same, if nobody lies.
    difference : Estimate or None
        Its loss less that of the rule that it is set against, row by row.
    """

    honest: GradedRates
    difference: Estimate | None
    rule: str
    rows: int
    notes: tuple[str, ...]

    @property
    def broken(self) -> list[JudgedLimit]:
        """The limits that are broken once people respond."""
        return [limit for limit in self.limits if limit.verdict == "broken"]

    def summary(self) -> dict[str, Any]:
        """Return every figure in JSON's types. It names no row."""
        return asdict(self)

    def lines(self) -> list[Line]:
        rows: list[Line] = [("rule", self.rule), ("rows", f"{self.rows:,}; intervals are 95%")]
        rows.append(("loss", str(self.loss)))
        if self.honest.loss != self.loss:
            rows.append(("if nobody lies", str(self.honest.loss)))
        if self.difference is not None:
            rows.append(("change in loss", format(self.difference, "+.4g")))
        if not self.shares:
            rows.append(("mean amount", str(self.mean)))
        shares = [{"tier": name, "share": f"{share:.2%}"} for name, share in self.shares.items()]
        rows += table_lines("tiers", shares, len(shares))
        rows += limit_lines(self.limits)
        return rows + [("note", note) for note in self.notes]


def evaluate_graded(
    problem: Problem, rule: Any, against: Any, X: Any, notes: list[str]
) -> GradedEvaluation:
    """Judge a rule, or a column of outcomes, on a problem's rows."""
    sample = problem.sample
    loss = problem.graded
    table = sample.X if X is None else Table.of(X)
    if len(table) != len(sample):
        raise InputError(f"X has {len(table)} rows and the sample has {len(sample)}; match them.")
    sample.refuse_misaligned(**{"the table given": table})
    responding, honest = _levels(problem, rule, table)
    difference = None
    if against is not None:
        changes = loss.of_rows(responding) - loss.of_rows(_levels(problem, against, table)[0])
        difference = mean_difference(sample, changes, np.abs(changes))
    return GradedEvaluation(
        **vars(_rates(problem, responding)),
        honest=_rates(problem, honest),
        difference=difference,
        rule=str(rule) if isinstance(rule, Classifier) else "given outcomes",
        rows=int(np.count_nonzero(sample.weights)),
        notes=tuple(notes),
    )


def _levels(problem: Problem, given: Any, table: Table) -> tuple[Array, Array]:
    """Return each row's outcome once people respond to the problem's moves, and if they do not."""
    if not isinstance(given, Classifier):
        recorded = _recorded(problem, table[given] if isinstance(given, str) else given)
        return recorded, recorded
    rule = problem.graded.scale.rule_of_its_kind(given)
    counted = counted_rows(problem.sample)
    rows = slice(None) if counted is None else counted
    people = table if counted is None else table.take(counted)
    responding, honest = np.zeros((2, len(table)))
    honest[rows] = rule.levels(people)
    responding[rows] = _responding(problem, rule, people, honest[rows])
    return responding, honest


def _responding(problem: Problem, rule: GradedRule, people: Table, honest: Array) -> Array:
    relation = problem.responding.actual
    if isinstance(relation, Network):  # each takes the best of the truth and its edges
        levels = rule.levels(relation.table(relation.everyone))
        np.maximum.at(levels, relation.graph.sources, levels[relation.graph.targets])
        return np.asarray(levels[relation.nodes(people)])
    if not rule.ic_violations(relation):
        return honest
    if isinstance(rule, GradedTableRule) and relation.same_moves(rule.encoding):
        return rule.levels(people, truthful=False)
    raise InputError(
        "This rule was made for other columns or moves, so what people would get from it is not "
        "known; give the problem the rule's moves, or give rule.predict(X) as the outcomes."
    )


def _recorded(problem: Problem, given: Any) -> Array:
    """Read a column of amounts, or of tiers as `predict` gives them."""
    sample = problem.sample
    scale = problem.graded.scale
    if callable(given) or hasattr(given, "predict"):
        raise InputError(f"Another model's {scale.noun} cannot be probed; give its predictions.")
    column = given if isinstance(given, Column) else Column.of(given, "outcomes")
    if len(column) != len(sample):
        raise InputError(f"X has {len(sample)} rows and outcomes has {len(column)}; match them.")
    sample.refuse_misaligned(outcomes=given)
    if scale.tiered:
        tiers = Column.from_cells("tiers", list(scale.tiers)).to_list()
        positions = {tier: k for k, tier in enumerate(tiers)}
        levels = np.array([positions.get(cell, np.nan) for cell in column.to_list()], float)
    else:
        levels = column.numeric("give each row its amount")
    levels = np.where(sample.weights > 0, levels, 0.0)
    column.refuse(np.isnan(levels), f"is not one of the {scale.noun}; correct it.")
    return levels


def _rates(problem: Problem, levels: Array) -> GradedRates:
    sample = problem.sample
    loss = problem.graded

    def mean(values: Array) -> Estimate:
        least = min(float(values[sample.weights > 0].min()), 0.0)  # a profit is a negative loss
        above = mean_amount(sample, np.maximum(values - least, 0))
        return Estimate(above.value + least, above.low + least, above.high + least)

    def share(marks: Array) -> Estimate:
        return estimate_of(approval_rate(Approvals.of(sample, marks), ONE_SIDED))

    limits = [
        on_the_population(limit, share(levels >= constraint.position(loss.scale)))
        for constraint in problem.tier_shares
        for limit in constraint.limits(sample)
    ]
    shares = {str(tier): share(levels == k) for k, tier in enumerate(loss.scale.tiers)}
    return GradedRates(mean(loss.of_rows(levels)), mean(levels), shares, limits)
