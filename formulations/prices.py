"""Certificates for free IA ERM. They speak of the problem as given, so they cover presolve too."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from ermopt.formulations.problem import Certificate, Check, Finding
from ermopt.instances.arrays import Array, positions, totals
from ermopt.instances.rows import find_rows

if TYPE_CHECKING:
    from ermopt.formulations.cover import Cover
    from ermopt.formulations.strategic import StrategicERM

_VALID = "the prices are between positives, negatives and reports open to them"


@dataclass(frozen=True, eq=False)
class PairPrices(Certificate):
    r"""What positive i pays negative j for getting in through a report that j can make too.

    With w the net weights and N(i) the reports open to i, every rule errs on at least

    .. math:: \sum_i \min\big(w_i, \min_{v \in N(i)} \sum_{j: v \in N(j)} \mu_{ij}\big)
              + \sum_j \min\big(0, w_j - \sum_i \mu_{ij}\big)

    besides the equal rows with opposite labels. People are named by row.
    """

    positives: Array
    negatives: Array
    prices: Array
    parts: int

    def check(self, problem: "StrategicERM") -> Finding:
        from scipy import sparse

        cover = problem.cover
        people, wins = cover.people, cover.wins.T.tocsr()
        i = positions(cover.positives, people.person[self.positives])
        j = positions(cover.negatives, people.person[self.negatives])
        if (i < 0).any() or (j < 0).any() or people.stakes.unsafe(self.prices, self.parts, i, j):
            return Finding(0.0, (Check(_VALID, 1.0),))
        shape = len(cover.positives), len(cover.negatives)
        prices, losses = (
            sparse.csr_array((self.prices, (i, j)), shape=shape),
            cover.losses.T.tocsr(),
        )
        cheapest = np.empty(shape[0], np.int64)
        for start in range(0, shape[0], 4096):
            rows = slice(start, start + 4096)
            tolls = (prices[rows] @ losses).multiply(wins[rows]) + wins[rows]  # +1 keeps the zeros
            # Everyone can report the truth, so no row is empty.
            cheapest[rows] = np.minimum.reduceat(tolls.data, tolls.indptr[:-1]) - 1
        return _bound(cover, cheapest, totals(j, self.prices, shape[1]), self.parts)


@dataclass(frozen=True, eq=False)
class ReportPrices(Certificate):
    r"""What positive i offers any report open to them, and what report v pays negative j.

    .. math:: \sum_i \min(w_i, \pi_i) + \sum_j \min\big(0, w_j - \sum_v \nu_{jv}\big)
              + \sum_v \min\big(0, \sum_j \nu_{jv} - \sum_{i: v \in N(i)} \pi_i\big)
    """

    positives: Array
    offers: Array
    negatives: Array
    reports: Array
    prices: Array
    parts: int

    def check(self, problem: "StrategicERM") -> Finding:
        cover = problem.cover
        people, (reports, negatives) = cover.people, cover.losses.shape
        i = positions(cover.positives, people.person[self.positives])
        j = positions(cover.negatives, people.person[self.negatives])
        v = find_rows(cover.reports, self.reports)
        if (
            min(found.min(initial=0) for found in (i, j, v)) < 0
            or (len(v) and not cover.losses[v, j].all())
            or people.stakes.unsafe(self.offers, self.parts, 0 * i)
            or people.stakes.unsafe(self.prices, self.parts, j, v)
        ):
            return Finding(0.0, (Check(_VALID, 1.0),))
        offers = totals(i, self.offers, len(cover.positives))
        profits = np.minimum(totals(v, self.prices, reports) - cover.wins @ offers, 0)
        return _bound(cover, offers, totals(j, self.prices, negatives), self.parts, profits)


def _bound(cover: "Cover", paid: Array, received: Array, parts: int, *more: Array) -> Finding:
    stakes = cover.people.stakes
    terms = [
        np.minimum(stakes.positive, stakes.negative) * parts,
        np.minimum(stakes.net[cover.positives] * parts, paid),
        np.minimum(-stakes.net[cover.negatives] * parts - received, 0),
    ]
    bound = stakes.bound(np.concatenate([*terms, *more]), parts)
    return Finding(bound / cover.people.total, (Check(_VALID, 0.0),))


@dataclass(frozen=True)
class EqualRows(Certificate):
    """Says only that equal rows get the same outcome, so the lighter label among them is lost."""

    def check(self, problem: "StrategicERM") -> Finding:
        stakes = problem.people.stakes
        unavoidable = np.minimum(stakes.positive, stakes.negative)
        return Finding(stakes.bound(unavoidable, 1) / problem.sample.total)
