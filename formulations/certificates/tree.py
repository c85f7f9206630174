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

from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise
from math import ceil, fsum, inf, isfinite
from typing import NamedTuple

import numpy as np

from ermopt.formulations.certificates.arithmetic import EPSILON, MAX_PRICE
from ermopt.formulations.certificates.priced_class import ONLY_MIXTURES
from ermopt.formulations.evidence import Certificate, Check, Finding, Work
from ermopt.formulations.models.closure import Closure
from ermopt.formulations.problems.constraints import ROUNDING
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
from ermopt.instances.arrays import Array, Sparse, runs
from ermopt.instances.errors import TooLargeError
from ermopt.instances.weights import Weights

MAX_DEPTH = 400
GRAIN = 2.0**24
MAX_ENTRIES = 100_000_000  # pairs of an inequality and a report, held at once
_ENTRIES_AT_ONCE = 2**22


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
            people = _people_of(problem)
            units = _Walk(self, problem, people).bound()
        except _Invalid:
            return Finding(0.0, (Check.that(False, "tree.valid", name),))
        checks = (Check.that(True, "tree.valid", name),)
        if units > people.weights.total and problem.constraints:
            return Finding(inf, checks, {"conflict": ONLY_MIXTURES})
        bound = units / people.weights.scale / problem.sample.total
        return Finding(bound, checks, {"leaves": self.leaves})


class _Invalid(Exception):
    pass


def _insist(holds: object) -> None:
    if not holds:
        raise _Invalid


def _refuse_if_many(entries: int) -> None:
    if entries > MAX_ENTRIES:
        raise TooLargeError(
            f"The tree charges over {MAX_ENTRIES:,} reports at once; use a MILP solver."
        )


class _People(NamedTuple):
    """A cut's points, or else the sample's types.

    Attributes
    ----------
    locate : callable
        Finds the people that a certificate names.
    least, most : ndarray
        The outcomes that are open to each.
    """

    weights: Weights
    of_row: Array
    locate: Callable[[Array], Array]
    least: Array
    most: Array


def _people_of(problem: Problem) -> _People:
    if not problem.is_cut:
        types = problem.once(Problem.types)
        size = len(types.ids)
        return _People(
            types.weights, types.of_row, types.of_row.take, np.zeros(size), np.ones(size)
        )
    closure = problem.once(Closure.of)
    order = closure.order
    least = np.zeros(len(order))
    most = np.ones(len(order))
    least[closure.required] = 1
    most[closure.barred] = 0
    return _People(closure.weights, order.point, order.locate, least, most)


class _Effects(NamedTuple):
    """What one unit of each inequality does. Each matrix but the first has a row for each.

    Attributes
    ----------
    reports : sparse matrix
        The reports that are open to each person. Its entries are called slots.
    charges : sparse matrix
        What it charges each slot.
    credits, concerned : sparse matrix
        What it credits each person, and whose terms it changes.
    constants : ndarray
        What it takes off the bound.
    """

    reports: Sparse
    charges: Sparse
    credits: Sparse
    concerned: Sparse
    constants: Array


def _effects(cycles: Inequalities, problem: Problem, people: _People) -> _Effects:
    from scipy import sparse

    size = len(people.weights.net)
    tails = people.locate(cycles.tails)
    heads = people.locate(cycles.heads)
    cycle, step = runs(cycles.lengths)
    if problem.is_cut:
        _insist((cycles.lengths == 1).all())
        _insist(not problem.once(Closure.of).order.false_implications(tails, heads))
        reports = sparse.identity(size, format="csr")
        by_step = reports[tails]
    else:
        types = problem.once(Problem.types)
        listed = types.reports(np.unique(tails), problem.responding.observed)
        reports = types.incidence(listed, np.arange(size)).T.tocsr().sorted_indices()
        first_step = np.arange(len(heads)) - step
        following = heads[first_step + (step + 1) % cycles.lengths[cycle]]
        by_step = _charged_slots(reports, tails, heads, following, cycles.either)

    def by_cycle(columns: Array, width: int) -> Sparse:
        shape = len(cycles.lengths), width
        return sparse.csr_array((np.ones(len(cycle)), (cycle, columns)), shape)

    steps = by_cycle(np.arange(len(cycle)), len(cycle))
    credits = by_cycle(heads, size)
    return _Effects(
        reports=reports,
        charges=sparse.csr_array(steps @ by_step),
        credits=credits,
        concerned=by_cycle(tails, size) + credits,
        constants=steps @ cycles.either // 2,
    )


def _charged_slots(
    reports: Sparse, tails: Array, heads: Array, following: Array, either: Array
) -> Sparse:
    """Mark, for each step, the reports of its tail that both heads can make, or `either` can."""
    from scipy import sparse

    counts = np.diff(reports.indptr).astype(np.int64)
    ends = np.cumsum(counts[tails] + counts[heads] + counts[following])
    Work.current().spend(ends.max(initial=0))
    starts = np.flatnonzero(np.diff(ends // _ENTRIES_AT_ONCE, prepend=-1)).tolist()
    parts = [sparse.csr_array((0, reports.nnz))]
    entries = 0
    for start, stop in pairwise([*starts, len(tails)]):
        part = slice(start, stop)
        which, slots = _slots(reports, tails[part])
        own = reports[tails[part]]
        sharing = reports[heads[part]] + reports[following[part]]
        sharers = (own + own.multiply(sharing)).tocsr().sorted_indices().data - 1  # +1 keeps zeros
        charged = sharers >= np.where(either[part], 1, 2)[which]
        marks = np.ones(np.count_nonzero(charged))
        entries += len(marks)
        _refuse_if_many(entries)
        shape = stop - start, reports.nnz
        parts.append(sparse.csr_array((marks, (which[charged], slots[charged])), shape))
    return sparse.vstack(parts)


def _slots(matrix: Sparse, rows: Array) -> tuple[Array, Array]:
    """Return the entries of some rows of a sparse matrix: which of those rows, and where."""
    which, steps = runs(matrix.indptr[rows + 1] - matrix.indptr[rows])
    return which, matrix.indptr[rows][which] + steps


def _spread(matrix: Sparse, rows: Array, amounts: Array) -> tuple[Array, Array]:
    """Return the columns and the values of some rows, each row times its amount."""
    which, slots = _slots(matrix, rows)
    return matrix.indices[slots], matrix.data[slots] * amounts[which]


def _amounts_by_node(tree: ProofTree) -> Sparse:
    """Return each node's amount of each inequality. One that is listed twice is added up."""
    from scipy import sparse

    nodes = np.repeat(np.arange(len(tree.counts)), tree.counts)
    shape = len(tree.counts), len(tree.inequalities.lengths)
    return sparse.csr_array((tree.amounts.astype(float), (nodes, tree.places)), shape)


class _Walk:
    """One pass over a tree, which holds the sums of the amounts on the way down to a node."""

    def __init__(self, tree: ProofTree, problem: Problem, people: _People) -> None:
        _insist(not problem.allows_mixtures and len(tree.children))
        _insist(((tree.amounts >= 0) & (tree.amounts < MAX_PRICE)).all())
        self._rows = Restrictions.of(problem).rows if problem.constraints else None
        wanted = (0, 0) if self._rows is None else (tree.leaves, len(self._rows.limits))
        _insist(tree.prices.shape == wanted)
        _insist(((tree.prices >= 0) & (tree.prices < MAX_PRICE)).all())

        self._tree = tree
        self._people = people
        self._eligible = problem.eligible
        self._effects = _effects(tree.inequalities, problem, people)
        self._amounts = _amounts_by_node(tree)
        self._costs = -people.weights.net.astype(float)
        self._everyone = np.arange(len(self._costs))
        self._work = Work.current()
        # A sum that looks whole is so only if it was not rounded, which no sum of these is.
        above_leaves = np.repeat(tree.children > 0, tree.counts)
        self._exact = not (tree.amounts[above_leaves] * GRAIN % 1).any()

        # What changes as the walk goes on.
        self._next = 0
        self._prices = iter(tree.prices)
        self._paid = np.zeros(self._effects.reports.nnz)
        self._credit = np.zeros(len(self._costs))
        self._least = people.least.copy()
        self._most = people.most.copy()
        self._entries = 0

    def bound(self) -> float:
        """Return the root's bound, in units."""
        weights = self._people.weights
        start = fsum(self._terms(self._everyone)[0]) + weights.cost([])
        value = start + self._gain(0, 0, None, set())
        value -= 4 * EPSILON * (abs(value) + weights.total)
        _insist(self._next == len(self._tree.children) and np.isfinite(value))
        return float(ceil(value))

    def _terms(self, people: Array, charges: Array | float = 0.0) -> tuple[Array, float]:
        """Return some people's least terms, and the size of all that was added up for them."""
        which, slots = _slots(self._effects.reports, people)
        self._work.spend(len(people) + len(slots))
        cheapest = np.full(len(people), inf)
        np.minimum.at(cheapest, which, self._paid[slots])
        cheapest[cheapest == inf] = 0
        costs = self._costs[people]
        credit = self._credit[people]
        net = costs + charges + cheapest - credit
        terms = np.minimum(net * self._least[people], net * self._most[people])
        return terms, float((np.abs(costs) + cheapest + credit).sum())

    def _gain(
        self, depth: int, operations: int, fixed: tuple[int, int] | None, touched: set[int]
    ) -> float:
        """Return by how much the next node's subtree raises the bound, rounded down.

        `operations` counts the roundings in the sums so far, and `fixed` is the person and the
        outcome that the node stands for. Everyone whose term changes is added to `touched`.
        """
        tree = self._tree
        effects = self._effects
        node = self._next
        _insist(node < len(tree.children) and depth <= MAX_DEPTH)
        self._next += 1

        # What the node's own amounts and prices do.
        own = slice(self._amounts.indptr[node], self._amounts.indptr[node + 1])
        places = self._amounts.indices[own]
        amounts = self._amounts.data[own]
        slots, charged = _spread(effects.charges, places, amounts)
        heads, credited = _spread(effects.credits, places, amounts)
        added = float(effects.constants[places] @ amounts)
        operations += int(tree.counts[node]) + 4
        people = _spread(effects.concerned, places, amounts)[0]
        people = np.unique(people if fixed is None else np.append(people, fixed[0]))
        prices = _NO_PRICES
        if self._rows is None:
            touched.update(people.tolist())
        elif not tree.children[node]:
            people = self._everyone
            operations += len(self._people.of_row) + tree.prices.shape[1]
            prices = self._next_prices()
        self._work.spend(len(slots) + len(heads))
        self._entries += len(slots)
        _refuse_if_many(self._entries)

        # Apply them, and see how far the terms rise.
        before = self._terms(people)[0]
        saved = self._paid[slots], self._credit[heads], self._least[people], self._most[people]
        np.add.at(self._paid, slots, charged)
        np.add.at(self._credit, heads, credited)
        if fixed is not None:
            person, outcome = fixed
            self._least[person] = self._most[person] = outcome
        after, size = self._terms(people, prices.charges)
        gain = float((after - before).sum()) + prices.constant - added
        gain -= 4 * EPSILON * (operations + len(people)) * (size + prices.size + added)

        # Add the children's gain, and put everything back.
        if tree.branches[node] >= 0:
            _insist(tree.children[node] == 2)
            person = int(self._people.locate(tree.branches[[node]])[0])
            refused = self._gain(depth + 1, operations, (person, 0), touched)
            approved = self._gain(depth + 1, operations, (person, 1), touched)
            _insist(isfinite(refused) and isfinite(approved))
            gain += min(refused, approved)
        elif tree.children[node]:
            gain += self._sum_of_parts(int(tree.children[node]), depth + 1, operations, touched)
        self._paid[slots], self._credit[heads], self._least[people], self._most[people] = saved
        self._entries -= len(slots)
        return gain - EPSILON * abs(gain)

    def _next_prices(self) -> _LeafPrices:
        assert self._rows is not None
        rows = self._rows
        prices = next(self._prices) * self._people.weights.scale
        by_row = rows.matrix.T @ prices * self._eligible
        self._work.spend(rows.matrix.nnz)
        allowance = float(prices @ rows.allowance())
        return _LeafPrices(
            charges=np.bincount(self._people.of_row, by_row, len(self._costs)),
            constant=-float(prices @ rows.limits) - allowance,
            size=allowance / ROUNDING,
        )

    def _sum_of_parts(self, count: int, depth: int, operations: int, touched: set[int]) -> float:
        """Add up the gains of children that concern different people."""
        _insist(count == 1 or self._rows is None)  # prices concern everyone
        gains = []
        in_any_part: set[int] = set()
        for _ in range(count):
            in_part: set[int] = set()
            gain = self._gain(depth, operations, None, in_part)
            _insist(isfinite(gain) and in_any_part.isdisjoint(in_part))
            in_any_part |= in_part
            if self._rows is None and self._is_whole(np.array(sorted(in_part), np.intp)):
                gain = float(ceil(gain))
            gains.append(gain)
        touched |= in_any_part
        return fsum(gains)

    def _is_whole(self, people: Array) -> bool:
        """Whether these people's terms add up to whole units, whatever their outcomes."""
        slots = _slots(self._effects.reports, people)[1]
        sums = np.append(self._paid[slots], self._credit[people])
        if not self._exact or (sums % 1).any():
            return False
        return self._terms(people)[1] < 2**52 / GRAIN


class _LeafPrices(NamedTuple):
    """What a leaf's prices charge each person, their constant, and the size of both."""

    charges: Array | float
    constant: float
    size: float


_NO_PRICES = _LeafPrices(0.0, 0.0, 0.0)
