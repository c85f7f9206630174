"""Certificates for free IA ERM: the duals of its two relaxations.

They are checked against reports that the checker lists for itself, so they cover presolve too.
"""

from dataclasses import dataclass

import numpy as np

from ermopt.formulations.certificates.arithmetic import bound_of, too_fine, unsafe
from ermopt.formulations.certificates.recognition import is_built_in
from ermopt.formulations.evidence import Certificate, Check, Finding
from ermopt.formulations.problems.kinds import CUTS, Kind
from ermopt.formulations.problems.problem import Problem
from ermopt.formulations.stored.schema import (
    VALUES,
    WHOLE,
    WHOLES,
    optional,
    record,
    require,
    stored,
)
from ermopt.instances.arrays import Array, totals
from ermopt.instances.reporting.binding import Relation
from ermopt.instances.reporting.encoding import Encoding
from ermopt.instances.tables.rows import find_rows

_FREE = CUTS | {Kind.FREE_IA}
_BATCH = 4096  # positives whose reports are added up at once


@stored("pair_duals", positives=WHOLES, negatives=WHOLES, duals=WHOLES, parts=WHOLE)
@dataclass(frozen=True, eq=False)
class PairDuals(Certificate):
    r"""The strong program's duals, on pairs of a positive i and a negative j, named by row.

    With w the sizes of the net weights and N(i) the reports open to i, every rule errs on at least

    .. math:: \sum_i \min\big(w_i, \min_{v \in N(i)} \sum_{j: v \in N(j)} \mu_{ij}\big)
              + \sum_j \min\big(0, w_j - \sum_i \mu_{ij}\big)

    besides the equal rows with opposite labels.
    """

    positives: Array
    negatives: Array
    duals: Array
    parts: int

    def suits(self, problem: Problem) -> bool:
        return problem.kind in _FREE

    def __post_init__(self) -> None:
        require(
            len(self.positives) == len(self.negatives) == len(self.duals),
            "its arrays differ in length",
        )

    def check(self, problem: Problem) -> Finding:
        from scipy import sparse

        types = problem.once(Problem.types)
        positives, i = np.unique(types.of_row[self.positives], return_inverse=True)
        negatives, j = np.unique(types.of_row[self.negatives], return_inverse=True)
        if unsafe(self.duals, i, j):
            return _INVALID
        reports = types.reports(positives, problem.responding.observed)
        own = types.incidence(reports, positives).T.tocsr()
        theirs = types.incidence(reports, negatives).T.tocsr()
        duals = sparse.csr_array((self.duals, (i, j)), shape=(len(positives), len(negatives)))
        cheapest = np.empty(len(positives), np.int64)
        for start in range(0, len(positives), _BATCH):
            rows = slice(start, start + _BATCH)
            sums = (duals[rows] @ theirs).multiply(own[rows]) + own[rows]  # +1 keeps the zeros
            if not np.diff(sums.indptr).all():  # everyone can report the truth
                return _INVALID
            cheapest[rows] = np.minimum.reduceat(sums.data, sums.indptr[:-1]) - 1
        return _bound(problem, self.parts, (positives, cheapest), (negatives[j], self.duals))


@stored(
    "report_duals",
    positives=WHOLES,
    entry_duals=WHOLES,
    negatives=WHOLES,
    reports=VALUES,
    duals=WHOLES,
    parts=WHOLE,
    columns=optional(record(Encoding)),
)
@dataclass(frozen=True, eq=False)
class ReportDuals(Certificate):
    r"""The textbook program's duals: on each positive i, and on a negative j with a report v.

    .. math:: \sum_i \min(w_i, \pi_i) + \sum_j \min\big(0, w_j - \sum_v \nu_{jv}\big)
              + \sum_v \min\big(0, \sum_j \nu_{jv} - \sum_{i: v \in N(i)} \pi_i\big)

    Attributes
    ----------
    encoding : Encoding, optional
        On a table, how to read `reports`.
    """

    positives: Array
    entry_duals: Array
    negatives: Array
    reports: Array
    duals: Array
    parts: int
    encoding: Encoding | None

    def suits(self, problem: Problem) -> bool:
        return problem.kind in _FREE

    def __post_init__(self) -> None:
        require(len(self.positives) == len(self.entry_duals), "its arrays differ in length")
        require(
            len(self.negatives) == len(self.reports) == len(self.duals),
            "its arrays differ in length",
        )

    @property
    def holds_records(self) -> bool:
        return True

    def check(self, problem: Problem) -> Finding:
        types = problem.once(Problem.types)
        i = types.of_row[self.positives]
        j = types.of_row[self.negatives]
        reports = types.reports(np.flatnonzero(types.weights.net > 0), problem.responding.observed)
        v = self._among(reports, types.relation)
        # All the entry duals can meet on one report, so they are added up as if of one owner.
        if (v < 0).any() or unsafe(self.entry_duals, np.zeros_like(i)) or unsafe(self.duals, j, v):
            return _INVALID
        negatives, column = np.unique(j, return_inverse=True)
        if len(v) and not types.incidence(reports, negatives)[v, column].all():
            return _INVALID
        positives, owner = np.unique(i, return_inverse=True)
        entry_duals = totals(owner, self.entry_duals, len(positives))
        on_reports = totals(v, self.duals, len(reports))
        on_reports = on_reports - types.incidence(reports, positives) @ entry_duals
        on_reports = np.minimum(on_reports, 0)
        return _bound(problem, self.parts, (positives, entry_duals), (j, self.duals), on_reports)

    def _among(self, reports: Array, relation: Relation) -> Array:
        """Find the listed reports. Any match is sound, so each value goes to the nearest."""
        if self.encoding is None or not len(self.reports):
            return find_rows(reports, self.reports)
        named = relation.values(self.encoding.table(self.reports))
        for values, column in zip(named.T, reports.T, strict=True):
            known = np.unique(column[~np.isnan(column)])
            if len(known):
                midpoints = known[:-1] / 2 + known[1:] / 2
                nearest = known[np.searchsorted(midpoints, values)]
                values[:] = np.where(np.isnan(values) | np.isin(values, known), values, nearest)
        return find_rows(reports, named)


@stored("equal_rows")
@dataclass(frozen=True)
class EqualRows(Certificate):
    """Says only that equal rows get the same outcome, so the lighter label among them is lost."""

    def suits(self, problem: Problem) -> bool:
        return problem.response is not None and problem.fairness is None

    def check(self, problem: Problem) -> Finding:
        if not is_built_in(problem.hypotheses):
            return Finding(0.0)  # its rules may tell rows apart by a column that has no move
        weights = problem.once(Problem.types).weights
        unavoidable = np.minimum(weights.positive, weights.negative)
        return Finding(bound_of(unavoidable, 1, weights) / problem.sample.total)


_VALID = Check("duals.valid", "the duals are on positives, negatives and reports open to them", 0.0)
_INVALID = Finding(0.0, (_VALID._replace(residual=1.0),))


def _bound(
    problem: Problem,
    parts: int,
    positives: tuple[Array, Array],
    negatives: tuple[Array, Array],
    *more: Array,
) -> Finding:
    """Add up the terms, from the types of each label and the amounts on them."""
    weights = problem.once(Problem.types).weights
    net = weights.net
    if (net[positives[0]] <= 0).any() or (net[negatives[0]] >= 0).any() or too_fine(parts, weights):
        return _INVALID
    terms = [
        np.minimum(weights.positive, weights.negative) * parts,
        np.minimum(np.maximum(net, 0) * parts, totals(*positives, len(net))),
        np.minimum(np.maximum(-net, 0) * parts - totals(*negatives, len(net)), 0),
    ]
    bound = bound_of(np.concatenate([*terms, *more]), parts, weights)
    return Finding(bound / problem.sample.total, (_VALID,))
