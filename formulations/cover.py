"""Free IA ERM: choose reports that let in the positives and keep out the negatives."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from ermopt.formulations.exhaustive import Best, Unions, refuse_to_enumerate
from ermopt.formulations.listed import ListedRule
from ermopt.formulations.people import People
from ermopt.formulations.presolve import Core, presolve
from ermopt.formulations.prices import PairPrices, ReportPrices
from ermopt.formulations.program import Builder, Program, refuse_if_large
from ermopt.formulations.reports import SHRINK, open_reports
from ermopt.instances.arrays import Array, mask_of, runs
from ermopt.instances.errors import InputError
from ermopt.instances.network import Network

# Past this many nonzeros, the strong program's relaxation is too slow to be worth its bound.
STRONG_NONZEROS = 5_000_000


def check_formulation(name: str) -> None:
    """Refuse a formulation that does not exist."""
    if name not in ("auto", "strong", "textbook"):
        raise InputError(f'formulation is {name!r}; use "auto", "strong" or "textbook".')


@dataclass(frozen=True, eq=False)
class Cover:
    """People, the reports open to them, and the two programs for choosing among those.

    Equal rows are one person, positive or negative by net weight.
    """

    people: People
    observed: bool

    @cached_property
    def positives(self) -> Array:
        """The people worth letting in."""
        return np.flatnonzero(self.people.stakes.net > 0)

    @cached_property
    def negatives(self) -> Array:
        """The people worth keeping out."""
        return np.flatnonzero(self.people.stakes.net < 0)

    @cached_property
    def reports(self) -> Array:
        """The reports to choose from."""
        relation, values = self.people.relation, self.people.values
        if self.observed:
            return values
        if isinstance(relation, Network):
            return relation.everyone
        return open_reports(relation, values, self.positives)

    @cached_property
    def wins(self) -> Any:
        """A sparse matrix of reports by the positives who can make them."""
        return self._incidence(self.positives)

    @cached_property
    def losses(self) -> Any:
        """A sparse matrix of reports by the negatives who can make them."""
        return self._incidence(self.negatives)

    @cached_property
    def core(self) -> Core:
        """What is left after presolve."""
        return presolve(self.wins, self.losses)

    def _incidence(self, members: Array) -> Any:
        from scipy import sparse

        who, what = self.people.relation.pairs(self.people.values[members], self.reports, SHRINK)
        shape = len(self.reports), len(members)
        return sparse.csr_array((np.ones(len(who), np.int32), (what, who)), shape=shape)

    def rule(self, admitted: Array) -> ListedRule:
        """Accept each useful report all of whose negatives are among those `admitted`."""
        accepted = (self.losses @ ~admitted == 0) & (np.diff(self.wins.indptr) > 0)
        return ListedRule(self.people.relation, self.reports[accepted])

    def admitted(self, blocks: Mapping[str, slice], x: Array) -> Array:
        """Read the admitted negatives from a point of either program."""
        if "accept" in blocks:
            return np.asarray(self.losses.T @ (x[blocks["accept"]] > 0.5) > 0)
        return mask_of(self.core.negatives[x[blocks["admit"]] > 0.5], len(self.negatives))

    @cached_property
    def best(self) -> Best:
        """Try every set of reports."""
        stakes = self.people.stakes
        refuse_to_enumerate(np.count_nonzero(stakes.net))
        options = np.zeros((len(self.reports), len(stakes.net)), bool)
        options[:, self.positives], options[:, self.negatives] = (
            self.wins.toarray(),
            self.losses.toarray(),
        )
        unions = Unions(options, stakes.net)
        chosen = unions.parts(unions.sums(stakes.net).argmax())
        errors = stakes.cost(options[chosen].any(axis=0)) / stakes.scale
        return Best(errors, ListedRule(self.people.relation, self.reports[chosen]))

    def program(self, formulation: str = "auto") -> Program:
        """State the ``strong`` or the ``textbook`` program; ``auto`` is strong unless too large."""
        check_formulation(formulation)
        if formulation == "textbook":
            return self._textbook()
        core = self.core
        wins = self.wins[core.reports][:, core.positives]
        losses = self.losses[core.reports][:, core.negatives]
        nonzeros = np.diff(wins.indptr).astype(float) @ np.diff(losses.indptr)
        if formulation == "auto" and nonzeros > STRONG_NONZEROS:
            return self._textbook()
        refuse_if_large(nonzeros, 'use formulation = "textbook"')
        return self._strong(wins.tocoo(), losses)

    def _textbook(self) -> Program:
        r"""With N(i) the reports open to i, binary :math:`f_v` and outcomes :math:`z`:

        .. math:: z_i \le \sum_{v \in N(i)} f_v \text{ for positives}, \quad
                  z_j \ge f_v \text{ for negatives and } v \in N(j)
        """
        stakes, builder = self.people.stakes, Builder()
        wins, losses = self.wins.tocoo(), self.losses.tocoo()
        refuse_if_large(wins.nnz + 2 * losses.nnz, SHRINK)
        builder.variables("accept", np.zeros(len(self.reports)), integer=True)
        admit = builder.variables("admit", -stakes.net / stakes.scale)
        rows, pairs = np.arange(len(self.positives)), np.arange(losses.nnz)
        ways_in = builder.rows(
            0.0 * rows, (rows, admit[self.positives], 1), (wins.col, wins.row, -1)
        )
        leaks = builder.rows(
            0.0 * pairs, (pairs, losses.row, 1), (pairs, admit[self.negatives[losses.col]], -1)
        )

        def certify(duals: Array) -> ReportPrices:
            prices, ids = stakes.prices(duals), self.people.ids
            paid = np.flatnonzero(prices[leaks])
            reports, payers = self.reports[losses.row[paid]], ids[self.negatives[losses.col[paid]]]
            offers = ids[self.positives], prices[ways_in]
            return ReportPrices(*offers, payers, reports, prices[leaks][paid], stakes.fine)

        return builder.program(
            offset=stakes.positive.sum() / stakes.scale,
            total=self.people.total,
            integral=True,
            decode=lambda x: self.rule(self.admitted(builder.blocks, x)),
            certify=certify,
        )

    def _strong(self, wins: Any, losses: Any) -> Program:
        r"""With :math:`y_{iv}` for positive i getting in through v, and binary :math:`z_j`:

        .. math:: \sum_v y_{iv} \le 1, \quad \sum_{v \in N(i) \cap N(j)} y_{iv} \le z_j
        """
        stakes, core, builder = self.people.stakes, self.core, Builder()
        positives, negatives = self.positives[core.positives], self.negatives[core.negatives]
        worth = stakes.net / stakes.scale
        admit = builder.variables("admit", -worth[negatives], integer=True)
        enter = builder.variables("enter", -worth[positives[wins.col]])
        builder.rows(np.ones(len(positives)), (wins.col, enter, 1))
        ways, steps = runs(np.diff(losses.indptr)[wins.row])
        with_them = losses.indices[losses.indptr[wins.row[ways]] + steps]
        keys = wins.col[ways] * np.int64(len(negatives)) + with_them
        pairs, row = np.unique(keys, return_inverse=True)
        i, j = np.divmod(pairs, max(len(negatives), 1))
        shared = builder.rows(0.0 * pairs, (row, enter[ways], 1), (np.arange(len(j)), admit[j], -1))

        def certify(duals: Array) -> PairPrices:
            prices, ids = stakes.prices(duals[shared]), self.people.ids
            paid = np.flatnonzero(prices)
            return PairPrices(
                ids[positives[i[paid]]], ids[negatives[j[paid]]], prices[paid], stakes.fine
            )

        offset = stakes.cost(mask_of(self.positives[core.admitted], len(worth))) / stakes.scale
        return builder.program(
            offset=offset,
            total=self.people.total,
            integral=True,
            decode=lambda x: self.rule(self.admitted(builder.blocks, x)),
            certify=certify,
        )
