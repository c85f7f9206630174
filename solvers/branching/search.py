"""Branch and bound on one program."""

import heapq
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from math import inf
from typing import NamedTuple

import numpy as np

from ermopt.formulations.certificates.tree import MAX_DEPTH
from ermopt.formulations.problems.problem import Problem
from ermopt.formulations.programs.program import Program
from ermopt.instances.arrays import Array
from ermopt.solvers.branching.relaxation import Relaxation
from ermopt.solvers.interface import Clock

# A search stops once its leaves hold this many duals, as its proof would be too large to keep.
MAX_DUALS = 20_000_000
_NOISE = 1e-6
_STRETCH = 10_000_000
_RELIABLE = 2
_MOST_TRIALS = 12
_PATIENCE = 4


def least_step(problem: Problem) -> float:
    """Return by how many errors, or a little less, one rule must beat another for it to matter."""
    return problem.sample.total * (problem.unit * (1 - 1e-3) or problem.tolerance / 2)


class Duals(NamedTuple):
    """The rows that have a dual, and those duals: d(objective)/d(limit)."""

    rows: Array
    values: Array


@dataclass(eq=False)
class Node:
    """A relaxation with some variables fixed. A leaf keeps the duals that prove its bound.

    Attributes
    ----------
    variable : int
        The one that its two children fix at 0 and 1; -1 if it has none.
    """

    bound: float
    duals: Duals | None
    fixed: tuple[tuple[int, int], ...] = ()
    x: Array | None = None
    variable: int = -1
    children: list[Node] = field(default_factory=list)

    def preorder(self) -> Iterator[Node]:
        """Yield this node and all below it."""
        waiting = [self]
        while waiting:
            yield (node := waiting.pop())
            waiting += node.children[::-1]


class Search:
    """Takes the open node of least bound, and dives from it. It can be paused between nodes.

    The program's integer variables come first, and all variables are from 0 to 1.

    Attributes
    ----------
    best, x : float and ndarray
        The best whole point known. `best` may be lowered from outside.
    step : float
        A node is closed if it cannot beat `best` by this much.
    """

    def __init__(
        self,
        program: Program,
        step: float,
        clock: Clock,
        accept: Callable[[Array], bool] = lambda x: True,
    ) -> None:
        self.program = program
        self.step = step
        self._accept = accept
        self.best = inf
        self.x = np.empty(0)
        self.nodes = self.held = 0
        self._count = count = int(program.integer.sum())
        self._clock = clock
        self._relaxation = Relaxation(program, clock, presolve="off")
        self._gains = np.zeros((2, count))
        self._trials = np.zeros((2, count))
        self._open: list[tuple[float, int, Node]] = []
        self.root = Node(-inf, Duals(np.empty(0, int), np.empty(0)))
        self._diving: Node | None = self.root
        self._unclosed = inf

    @property
    def bound(self) -> float:
        """The least bound of any node that is still open, or else the best point's value."""
        diving = inf if self._diving is None else self._diving.bound
        return min(self._open[0][0] if self._open else inf, diving, self._unclosed, self.best)

    @property
    def finished(self) -> bool:
        """Whether there is nothing left that it can do."""
        waiting = self._diving is not None or (self._open and not self._closes(self._open[0][0]))
        return not waiting or self.held > MAX_DUALS

    def offer(self, whole: Array) -> None:
        """Start from the best point that has these values of the integer variables."""
        self._relax(tuple(enumerate(whole.astype(int).tolist())), self.root)

    def run(self) -> None:
        """Go on for a moment. That is measured in work and not in time, so that runs repeat."""
        until = self._relaxation.work + _STRETCH
        while not self.finished and self._relaxation.work < until and self._clock.left > 0:
            node = self._diving or heapq.heappop(self._open)[2]
            self._diving = None
            if node.bound == -inf:
                self._diving = self.root = self._relax((), node)
            elif not self._closes(node.bound):
                self._branch(node)

    def _closes(self, bound: float) -> bool:
        return bound > min(self.best - self.step, self._relaxation.ceiling)

    def _branch(self, node: Node) -> None:
        if node.x is None or len(node.fixed) >= MAX_DEPTH - 2:
            self._unclosed = min(self._unclosed, node.bound)
            return
        variable, children = self._choose(node, node.x)
        assert node.duals is not None
        self.held += sum(len(c.duals.rows) for c in children if c.duals) - len(node.duals.rows)
        node.variable = variable
        node.children = children
        node.duals = None
        node.x = None
        self.nodes += 2
        self._clock.count(nodes=2)
        for child in sorted(children, key=lambda each: each.bound):
            if self._closes(child.bound):
                child.x = None
            elif self._diving is None:
                self._diving = child
            else:
                heapq.heappush(self._open, (child.bound, -self.nodes, child))

    def _choose(self, node: Node, x: Array) -> tuple[int, list[Node]]:
        """Pick a variable by its past gains, trying out those that have too few on record."""
        candidates = np.flatnonzero(np.abs(x - np.rint(x)) > _NOISE)
        if not len(candidates):  # whole but for a tolerance that matters
            candidates = np.setdiff1d(np.arange(len(x)), [k for k, _ in node.fixed])[:1]
        moves = np.array([x[candidates], 1 - x[candidates]])
        trials = self._trials[:, candidates]
        usual = (self._gains.sum() + 1e-9) / (self._trials.sum() + 1e-9)
        expected = (
            np.where(trials, self._gains[:, candidates] / np.maximum(trials, 1), usual) * moves
        )
        floor = 1e-3 * usual + 1e-12
        scores = np.maximum(expected, floor).prod(axis=0)
        best = -inf
        chosen = None
        tried = 0
        idle = 0
        for k in np.argsort(-scores, kind="stable").tolist():
            reliable = trials[:, k].min() >= _RELIABLE
            if chosen is not None and (
                tried >= _MOST_TRIALS or idle >= _PATIENCE or self._clock.left <= 0
            ):
                break
            if chosen is not None and reliable and scores[k] <= best:
                continue
            variable = int(candidates[k])
            tried = tried + 1
            children = [self._relax((*node.fixed, (variable, side)), node) for side in (0, 1)]
            room = max(self.best - self.step - node.bound, floor)
            gains = np.clip(
                [child.bound - node.bound for child in children], 0, min(room, 1e3 * usual)
            )
            self._gains[:, variable] += gains / np.maximum(moves[:, k], 0.05)
            self._trials[:, variable] += 1
            score = np.maximum(gains, floor).prod()
            idle = idle + 1
            if any(self._closes(child.bound) for child in children):
                return variable, children
            if score > best:
                best = score
                chosen = (variable, children)
                idle = 0
        assert chosen is not None
        return chosen

    def _relax(self, fixed: tuple[tuple[int, int], ...], parent: Node) -> Node:
        bound, duals, x = self._relaxation.solve(fixed, self.best - self.step / 2)
        rows = np.flatnonzero(duals)
        count = self._count
        node = Node(bound, Duals(rows.astype(np.int32), duals[rows]), fixed)
        if not bound >= parent.bound - _NOISE * self.step:  # as when HiGHS was cut short
            node.bound = parent.bound
            node.duals = parent.duals
        if x is not None and not self._closes(bound):
            whole = np.abs(x[:count] - np.rint(x[:count])).max(initial=0) <= _NOISE
            if whole and self._accept(x):
                value = float(self.program.costs @ x + self.program.offset)
                self.best = min(self.best, value)
                self.x = x
            elif len(fixed) < count:
                node.x = x[:count]
        return node
