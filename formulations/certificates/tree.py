r"""A tree of relaxations, for free IA ERM and for one rule under side constraints.

With z the outcomes, the errors are a constant plus :math:`\sum_i c_i z_i`. If person i gets in, it
is through one accepted report, and everyone who can make that report is in too. Let
:math:`y_{ij}` be 1 if i gets in through a report that j can make. Two kinds of inequality follow.

- A pair: :math:`y_{ij} \le z_j`. In a minimum cut, i has one report, shared by those who reach i.
- A cycle of people j, with a person i between each j and the next, k. Each step is
  :math:`2 y_{ij} y_{ik} \le z_j + z_k`, or :math:`2 \max(y_{ij}, y_{ik}) \le z_j + z_k + 1`. Their
  sum is even on the left and in each z, so its constant can be halved and rounded down.

Adding any amounts of these, and the side constraints at any prices, leaves one term for each
person. The least of each, over the outcomes that a node leaves open, adds up to that node's bound.
"""

from dataclasses import dataclass
from math import ceil, fsum, inf
from typing import Any

import numpy as np

from ermopt.formulations.certificates.priced_class import ONLY_MIXTURES
from ermopt.formulations.evidence import Certificate, Check, Finding
from ermopt.formulations.models.closure import Closure
from ermopt.formulations.problems.kinds import CUTS, Kind
from ermopt.formulations.problems.problem import Problem
from ermopt.formulations.problems.restrictions import Restrictions
from ermopt.formulations.stored.schema import (
    FLAGS,
    INTEGERS,
    POINTS,
    REALS,
    WHOLES,
    record,
    require,
    stored,
)
from ermopt.instances.arrays import Array, runs

MAX_DEPTH = 400
GRAIN = 2.0**24
_EPS = np.finfo(float).eps


@stored("inequalities", lengths=WHOLES, tails=WHOLES, heads=WHOLES, either=FLAGS)
@dataclass(frozen=True, eq=False)
class Inequalities:
    """Cycles of steps. A pair is a cycle of one step, from its head to itself.

    Attributes
    ----------
    lengths : ndarray
        How many steps each has.
    tails, heads : ndarray
        By step, its i and its j, named as in a flow.
    either : ndarray of bool
        The steps of the second kind.
    """

    lengths: Array
    tails: Array
    heads: Array
    either: Array

    def __post_init__(self) -> None:
        sizes = {len(self.tails), len(self.heads), len(self.either), self.lengths.sum(dtype=float)}
        require(len(sizes) == 1 and self.lengths.all(), "its arrays differ in length")


@stored(
    "proof_tree",
    children=WHOLES,
    branches=INTEGERS,
    counts=WHOLES,
    places=WHOLES,
    amounts=REALS,
    inequalities=record(Inequalities),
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
        How many of `places` and `amounts` each node has.
    places, amounts : ndarray
        Places among the `inequalities`, and amounts of them in the weights' whole units.
    prices : ndarray
        Under side constraints, a row for each leaf.
    """

    children: Array
    branches: Array
    counts: Array
    places: Array
    amounts: Array
    inequalities: Inequalities
    prices: Array

    def suits(self, problem: Problem) -> bool:
        return problem.kind in CUTS | {Kind.FREE_IA}

    def __post_init__(self) -> None:
        nodes = {len(self.children), len(self.branches), len(self.counts)}
        sizes = {len(self.places), len(self.amounts), self.counts.sum(dtype=float)}
        require(len(nodes) == len(sizes) == 1, "its arrays differ in length")

    @property
    def leaves(self) -> int:
        """How many nodes have no children."""
        return int(np.count_nonzero(self.children == 0))

    def check(self, problem: Problem) -> Finding:
        name = "the tree covers every case, with valid duals"
        try:
            units = _Walk(self, problem).bound()
        except _Invalid:
            return Finding(0.0, (Check("tree.valid", name, 1.0),))
        weights = (
            problem.once(Closure.of) if problem.is_cut else problem.once(Problem.types)
        ).weights
        checks = (Check("tree.valid", name, 0.0),)
        if units > weights.total and problem.constraints:
            return Finding(inf, checks, {"conflict": ONLY_MIXTURES})
        return Finding(
            units / weights.scale / problem.sample.total, checks, {"leaves": self.leaves}
        )


class _Invalid(Exception):
    pass


def _insist(holds: Any) -> None:
    if not holds:
        raise _Invalid


def _slots(matrix: Any, rows: Array) -> tuple[Array, Array]:
    """Return the entries of some rows of a sparse matrix: which of those rows, and where."""
    which, steps = runs(matrix.indptr[rows + 1] - matrix.indptr[rows])
    return which, matrix.indptr[rows][which] + steps


def _spread(matrix: Any, rows: Array, amounts: Array) -> tuple[Array, Array]:
    """Return the columns and the values of some rows, each row times its amount."""
    which, slots = _slots(matrix, rows)
    return matrix.indices[slots], matrix.data[slots] * amounts[which]


class _Walk:
    """One pass over a tree, which holds the sums of the amounts on the way down to a node."""

    def __init__(self, tree: ProofTree, problem: Problem) -> None:
        self._tree = tree
        _insist(not problem.allows_mixtures and len(tree.children))
        _insist(((tree.amounts >= 0) & (tree.amounts < 1e100)).all())
        self._read_inequalities(problem)
        size = len(self._weights.net)
        self._costs, self._credit = -self._weights.net.astype(float), np.zeros(size)
        self._paid = np.zeros(self._reports.nnz)
        self._least, self._most = np.zeros(size), np.ones(size)
        if problem.is_cut:
            (
                self._least[problem.once(Closure.of).required],
                self._most[problem.once(Closure.of).barred],
            ) = 1, 0
        self._eligible, self._prices = problem.eligible, iter(tree.prices)
        self._rows = Restrictions.of(problem).rows if problem.constraints else None
        wanted = (0, 0) if self._rows is None else (tree.leaves, len(self._rows.limits))
        _insist(tree.prices.shape == wanted and (tree.prices >= 0).all())
        self._starts, self._next = np.append(0, np.cumsum(tree.counts)).tolist(), 0
        self._touched: list[Array] = []
        # A sum that looks whole is so only if it was not rounded, which no sum of these is.
        splitting = np.repeat(tree.children > 0, tree.counts)
        self._exact = not (tree.amounts[splitting] * GRAIN % 1).any()

    def _read_inequalities(self, problem: Problem) -> None:
        """Work out what a unit of each charges people's reports, credits people, and adds."""
        from scipy import sparse

        cycles, model = (
            self._tree.inequalities,
            problem.once(Closure.of) if problem.is_cut else problem.once(Problem.types),
        )
        self._weights, (owner, step) = model.weights, runs(cycles.lengths)
        self._of_row = (
            problem.once(Closure.of).order.point
            if problem.is_cut
            else problem.once(Problem.types).of_row
        )
        self._person: Any = (
            problem.once(Closure.of).order.locate if problem.is_cut else self._of_row.take
        )
        tails, heads, size = (
            self._person(cycles.tails),
            self._person(cycles.heads),
            len(model.weights.net),
        )
        if problem.is_cut:
            _insist((cycles.lengths == 1).all())
            _insist(not problem.once(Closure.of).order.false_implications(tails, heads))
            self._reports = sparse.identity(size, format="csr")
            shared = self._reports[tails]
        else:
            reports = problem.once(Problem.types).reports(
                np.unique(tails), problem.responding.observed
            )
            self._reports = (
                problem.once(Problem.types)
                .incidence(reports, np.arange(size))
                .T.tocsr()
                .sorted_indices()
            )
            following = heads[np.arange(len(heads)) - step + (step + 1) % cycles.lengths[owner]]
            shared = self._shared(tails, heads, following, cycles.either)

        def by_cycle(people: Array) -> Any:
            return sparse.csr_array(
                (np.ones(len(owner)), (owner, people)), (len(cycles.lengths), size)
            )

        steps = sparse.csr_array(
            (np.ones(len(owner)), (owner, np.arange(len(owner)))), (len(cycles.lengths), len(owner))
        )
        self._charges, self._credits = sparse.csr_array(steps @ shared), by_cycle(heads)
        self._concerned = by_cycle(tails) + self._credits
        self._constants = steps @ cycles.either // 2

    def _shared(self, tails: Array, heads: Array, following: Array, either: Array) -> Any:
        """Mark, for each step, the places of its tail's reports that it charges."""
        from scipy import sparse

        reports = self._reports
        parts = [sparse.csr_array((0, reports.nnz))]
        for start in range(0, len(tails), 2**14):
            i, j, k, one = (
                each[start : start + 2**14] for each in (tails, heads, following, either)
            )
            which, slots = _slots(reports, i)
            own, sharing = reports[i], reports[j] + reports[k]
            count = (own + own.multiply(sharing)).tocsr().sorted_indices().data - 1
            charged = count >= 2 - one[which]
            parts.append(
                sparse.csr_array(
                    (np.ones(charged.sum()), (which[charged], slots[charged])),
                    (len(i), reports.nnz),
                )
            )
        return sparse.vstack(parts)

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
        places, amounts = tree.places[own], tree.amounts[own]
        slots, charged = _spread(self._charges, places, amounts)
        heads, credited = _spread(self._credits, places, amounts)
        people = _spread(self._concerned, places, amounts)[0]
        people = np.unique(people if fixed is None else np.append(people, fixed[0]))
        steps, added = steps + len(places) + 4, float(self._constants[places] @ amounts)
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
        np.add.at(self._paid, slots, charged)
        np.add.at(self._credit, heads, credited)
        if fixed is not None:
            self._least[fixed[0]] = self._most[fixed[0]] = fixed[1]
        after, size = self._terms(people, charges)
        gain = float((after - before).sum()) + constant - added
        gain -= 4 * _EPS * (steps + len(people)) * (size + priced + added)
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
