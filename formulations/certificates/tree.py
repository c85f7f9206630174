r"""A tree of relaxations, for free IA ERM and for one rule under side constraints.

With z the outcomes, the errors are a constant plus :math:`\sum_i c_i z_i`. If person i gets in, some
report v open to them is accepted, so everyone who can make v is in too. For any amounts
:math:`\mu \ge 0` on pairs of people, therefore,

.. math:: z_i \min_{v \in N(i)} \sum_{j: v \in N(j)} \mu_{ij} - \sum_j \mu_{ij} z_j \le 0

In a minimum cut, i has one report, shared by those who can reach i. Adding these inequalities, and
the side constraints at any prices, leaves one term for each person. The least of each, over the
outcomes that a node leaves open, adds up to that node's bound.
"""

from dataclasses import dataclass
from math import ceil, fsum, inf
from typing import Any

import numpy as np

from ermopt.formulations.certificates.certificate import Certificate, Check, Finding
from ermopt.formulations.certificates.given import Given
from ermopt.formulations.certificates.priced_class import ONLY_MIXTURES
from ermopt.formulations.kinds import CUTS, Kind
from ermopt.formulations.restrictions import Restrictions
from ermopt.formulations.stored.schema import INTEGERS, POINTS, REALS, WHOLES, require, stored
from ermopt.instances.arrays import Array, runs

MAX_DEPTH = 400
GRAIN = 2.0**24
_EPS = np.finfo(float).eps


@stored(
    "proof_tree",
    children=WHOLES,
    branches=INTEGERS,
    counts=WHOLES,
    pairs=WHOLES,
    amounts=REALS,
    tails=WHOLES,
    heads=WHOLES,
    prices=POINTS,
)
@dataclass(frozen=True, eq=False)
class ProofTree(Certificate):
    """Nodes in preorder. Each adds its amounts to those of the nodes above it.

    A node that branches has two children, which refuse and approve one person, and the lesser
    bound holds. Any other node's children concern different people, so their gains add up.

    Attributes
    ----------
    children : ndarray
        How many each node has.
    branches : ndarray
        The person that each node branches on, named as in a flow; or -1.
    counts : ndarray
        How many of `pairs` and `amounts` each node has.
    pairs, amounts : ndarray
        Places in `tails` and `heads`, and amounts in the weights' whole units.
    prices : ndarray
        Under side constraints, a row for each leaf.
    """

    children: Array
    branches: Array
    counts: Array
    pairs: Array
    amounts: Array
    tails: Array
    heads: Array
    prices: Array

    kinds = CUTS | {Kind.FREE_IA}

    def __post_init__(self) -> None:
        nodes = {len(self.children), len(self.branches), len(self.counts)}
        sizes = {len(self.pairs), len(self.amounts), self.counts.sum(dtype=float)}
        require(
            len(nodes) == len(sizes) == 1 and len(self.tails) == len(self.heads),
            "its arrays differ in length",
        )

    @property
    def leaves(self) -> int:
        """How many nodes have no children."""
        return int(np.count_nonzero(self.children == 0))

    def check(self, given: Given) -> Finding:
        problem, name = given.strategic, "the tree covers every case, with valid duals"
        try:
            units = _Walk(self, given).bound()
        except _Invalid:
            return Finding(0.0, (Check("tree.valid", name, 1.0),))
        weights = (given.closure if given.kind in CUTS else given.types).weights
        checks = (Check("tree.valid", name, 0.0),)
        if units > weights.total and problem.constraints:
            return Finding(inf, checks, {"conflict": ONLY_MIXTURES})
        return Finding(units / weights.scale / given.sample.total, checks, {"leaves": self.leaves})


class _Invalid(Exception):
    pass


def _insist(holds: Any) -> None:
    if not holds:
        raise _Invalid


def _slots(matrix: Any, rows: Array) -> tuple[Array, Array]:
    """Return the entries of some rows of a sparse matrix: which of those rows, and where."""
    which, steps = runs(matrix.indptr[rows + 1] - matrix.indptr[rows])
    return which, matrix.indptr[rows][which] + steps


class _Walk:
    """One pass over a tree, which holds the sums of the amounts on the way down to a node."""

    def __init__(self, tree: ProofTree, given: Given) -> None:
        problem, self._tree = given.strategic, tree
        _insist(not problem.allows_mixtures and len(tree.children))
        _insist(((tree.amounts >= 0) & (tree.amounts < 1e100)).all())
        if given.kind in CUTS:
            self._read_order(given)
        else:
            self._read_reports(given)
        size = len(self._weights.net)
        self._costs, self._credit = -self._weights.net.astype(float), np.zeros(size)
        self._paid = np.zeros(self._reports.nnz)
        self._least, self._most = np.zeros(size), np.ones(size)
        if given.kind in CUTS:
            self._least[given.closure.required], self._most[given.closure.barred] = 1, 0
        self._eligible, self._prices = problem.eligible, iter(tree.prices)
        self._rows = Restrictions.of(problem).rows if problem.constraints else None
        wanted = (0, 0) if self._rows is None else (tree.leaves, len(self._rows.limits))
        _insist(tree.prices.shape == wanted and (tree.prices >= 0).all())
        self._starts, self._next = np.append(0, np.cumsum(tree.counts)).tolist(), 0
        self._touched: list[Array] = []
        # A sum that looks whole is so only if it was not rounded, which no sum of these is.
        splitting = np.repeat(tree.children > 0, tree.counts)
        self._exact = not (tree.amounts[splitting] * GRAIN % 1).any()

    def _read_order(self, given: Given) -> None:
        from scipy import sparse

        order, self._weights = given.closure.order, given.closure.weights
        self._person, self._of_row = order.locate, order.point
        self._tails, self._heads = order.locate(self._tree.tails), order.locate(self._tree.heads)
        _insist(not order.false_implications(self._tails, self._heads))
        self._reports = sparse.identity(len(order), format="csr")
        self._shared = self._reports[self._tails]

    def _read_reports(self, given: Given) -> None:
        """List each tail's reports, and for each pair, the places of those that its head shares."""
        types, self._weights = given.types, given.types.weights
        self._person, self._of_row = types.of_row.take, types.of_row
        self._tails, self._heads = self._person(self._tree.tails), self._person(self._tree.heads)
        reports = types.reports(np.unique(self._tails), given.strategic.observed)
        self._reports = types.incidence(reports, np.arange(len(types.ids))).T.tocsr()
        places = self._reports.copy()
        places.data = np.arange(1, places.nnz + 1)  # from 1, since a product drops zeros
        self._shared = places[self._tails].multiply(self._reports[self._heads]).tocsr()
        self._shared.indices = self._shared.data - 1

    def bound(self) -> float:
        """Return the root's bound, in units."""
        everyone = np.arange(len(self._costs))
        start = fsum(self._terms(everyone)[0]) + self._weights.cost([])
        value = start + self._gain(0, 0)
        value -= 4 * _EPS * (abs(value) + self._weights.total)
        _insist(self._next == len(self._tree.children) and np.isfinite(value))
        return float(ceil(value))

    def _terms(self, people: Array, charges: Any = 0.0) -> tuple[Array, float]:
        """Return some people's least terms, and the size of all that was added up for them."""
        which, slots = _slots(self._reports, people)
        cheapest = np.full(len(people), inf)
        np.minimum.at(cheapest, which, self._paid[slots])
        cheapest[cheapest == inf] = 0
        costs, credit = self._costs[people], self._credit[people]
        net = costs + charges + cheapest - credit
        terms = np.minimum(net * self._least[people], net * self._most[people])
        return terms, float((np.abs(costs) + cheapest + credit).sum())

    def _gain(self, depth: int, steps: int, fixed: tuple[int, int] | None = None) -> float:
        """Return by how much the next node's subtree raises the bound, rounded down."""
        tree, node = self._tree, self._next
        _insist(node < len(tree.children) and depth <= MAX_DEPTH)
        self._next += 1
        own = slice(self._starts[node], self._starts[node + 1])
        pairs, amounts = tree.pairs[own], tree.amounts[own]
        heads, (which, slots) = self._heads[pairs], _slots(self._shared, pairs)
        slots, steps = self._shared.indices[slots], steps + len(pairs) + 4
        people = np.unique(
            np.concatenate([self._tails[pairs], heads, (fixed or ())[:1]]).astype(int)
        )
        charges, constant, priced = 0.0, 0.0, 0.0
        if self._rows is not None and not tree.children[node]:
            people, steps = (
                np.arange(len(self._costs)),
                steps + len(self._of_row) + tree.prices.shape[1],
            )
            charges, constant, priced = self._priced()
        self._touched.append(people)
        before = self._terms(people)[0]
        saved = self._paid[slots], self._credit[heads], self._least[people], self._most[people]
        np.add.at(self._paid, slots, amounts[which])
        np.add.at(self._credit, heads, amounts)
        if fixed is not None:
            self._least[fixed[0]] = self._most[fixed[0]] = fixed[1]
        after, size = self._terms(people, charges)
        gain = float((after - before).sum()) + constant
        gain -= 4 * _EPS * (steps + len(people)) * (size + priced)
        if tree.branches[node] >= 0:
            _insist(tree.children[node] == 2)
            person = int(self._person(tree.branches[[node]])[0])
            refused = self._gain(depth + 1, steps, (person, 0))
            gains = refused, self._gain(depth + 1, steps, (person, 1))
            _insist(np.isfinite(gains).all())
            gain += min(gains)
        elif tree.children[node]:
            gain += self._sum_of_parts(int(tree.children[node]), depth + 1, steps)
        self._paid[slots], self._credit[heads], self._least[people], self._most[people] = saved
        return gain - _EPS * abs(gain)

    def _priced(self) -> tuple[Any, float, float]:
        """Return what the next leaf's prices charge each person, their constant, and their size."""
        assert self._rows is not None
        rows, prices = self._rows, next(self._prices) * self._weights.scale
        charges = np.bincount(
            self._of_row, rows.matrix.T @ prices * self._eligible, len(self._costs)
        )
        allowance = float(prices @ rows.allowance())
        return charges, -float(prices @ rows.limits) - allowance, allowance * 1e9

    def _sum_of_parts(self, count: int, depth: int, steps: int) -> float:
        gains, parts = [], []
        for _ in range(count):
            start = len(self._touched)
            gain = self._gain(depth, steps)
            people = np.unique(np.concatenate(self._touched[start:]))
            self._touched[start:] = [people]
            _insist(np.isfinite(gain))
            if self._rows is None and self._is_whole(people):
                gain = float(ceil(gain))
            gains.append(gain)
            parts.append(people)
        people = np.concatenate(parts)
        _insist(len(np.unique(people)) == len(people) and (count == 1 or self._rows is None))
        return fsum(gains)

    def _is_whole(self, people: Array) -> bool:
        """Whether these people's terms add up to whole units, whatever their outcomes."""
        sums = np.append(self._paid[_slots(self._reports, people)[1]], self._credit[people])
        return not (sums % 1).any() and self._exact and self._terms(people)[1] < 2**52 / GRAIN
