"""The best rule so far for free IA ERM, and local search from it."""

import numpy as np

from ermopt.formulations.classes.free.definition import IncentiveCompatible
from ermopt.formulations.classes.free.presolve import as_lists
from ermopt.formulations.classifiers.listed import ListedRule
from ermopt.formulations.models.closure import Closure
from ermopt.formulations.models.free_class import FreeClass
from ermopt.formulations.problems.problem import Problem
from ermopt.formulations.programs.program import Program
from ermopt.instances.arrays import Array
from ermopt.instances.compiled.kernels import Kernel
from ermopt.instances.tables.rows import distinct_rows
from ermopt.solvers.interface import Clock
from ermopt.solvers.mincut.routes import fastest_cut

_NOISE = np.random.default_rng(0).logistic(size=8191)


class Incumbent:
    """A rule, held as the negatives that it lets in.

    Attributes
    ----------
    errors : float
    admitted : ndarray of bool
        By the class's negatives.
    """

    def __init__(self, problem: Problem, free: FreeClass) -> None:
        self._problem = problem
        self._free = free
        self.errors = np.inf
        net = free.types.weights.net
        self._runs = 0
        lists = *as_lists(free.open_to_positives), *as_lists(free.open_to_negatives)
        self._arrays = *lists, net[free.positives], -net[free.negatives]
        self._work = free.open_to_positives.nnz + free.open_to_negatives.nnz
        self.admitted = np.zeros(len(free.negatives), bool)
        self.admit(self.admitted)

    @property
    def rule(self) -> ListedRule:
        """The rule."""
        return self._free.rule(self.admitted)

    def try_simpler_rules(self) -> None:
        """Start from accepting everyone, from plain ERM, and from the best IC rule."""
        problem = self._problem
        types = self._free.types
        negatives = self._free.negatives
        self.admit(np.ones(len(negatives), bool))
        kinds = distinct_rows(types.values)[1]
        paying = types.values[np.bincount(kinds, types.weights.net)[kinds] > 0]
        self.admit(types.relation.reaches(types.people[negatives], paying))
        closure = Closure.of(problem.without_limits(hypotheses=IncentiveCompatible()))
        accepted = fastest_cut(closure.order)(closure.order, closure.net, Clock(), None)[0]
        self.admit(accepted[closure.order.point[types.ids[negatives]]])

    def offer(self, program: Program, x: Array) -> None:
        """Start from the rule at a point of a program."""
        assert program.decode is not None
        rule = program.decode(x)
        types = self._free.types
        assert isinstance(rule, ListedRule)
        self.admit(types.relation.reaches(types.people[self._free.negatives], rule.reports))

    def anneal(self, work: float) -> None:
        """Shake the rule and let it settle, for about so many steps; each time differently."""
        self._runs += 1
        if len(gains := self._arrays[4]) and (sweeps := int(work / max(self._work, 1))) > 0:
            hottest = (0.25, 0.17, 0.4)[self._runs % 3] * np.median(gains)
            self.admit(self.admitted, np.linspace(hottest, hottest / 2.5, sweeps))

    def admit(self, admitted: Array, temperatures: Array = _NOISE[:0]) -> None:
        """Search from the rule that lets in at most these negatives, and keep it if it is best."""
        free = self._free
        weights = self._free.types.weights
        accepted = free.open_to_negatives @ ~admitted == 0
        flip = _flip_reports.sized((5 + len(temperatures)) * self._work)
        flip(accepted, *self._arrays, temperatures, _NOISE, self._runs)
        admitted = free.open_to_negatives.T @ accepted > 0
        winners = free.open_to_positives.T @ (free.open_to_negatives @ ~admitted == 0) > 0
        errors = weights.cost(np.append(free.positives[winners], free.negatives[admitted]))
        if errors / weights.scale <= self.errors:
            self.errors = errors / weights.scale
            self.admitted = admitted


@Kernel
def _flip_reports(
    accepted: Array,
    win_starts: Array,
    winners: Array,
    loss_starts: Array,
    losers: Array,
    gains: Array,
    costs: Array,
    temperatures: Array,
    noise: Array,
    seed: int,
) -> None:
    """Sweep over the reports at each temperature; then flip them while that helps."""
    ways_in = np.zeros(len(gains), np.int64)
    leaks = np.zeros(len(costs), np.int64)
    wanted = accepted.copy()
    sweep = -1
    changed = True
    accepted[:] = False
    while changed:
        changed = sweep < len(temperatures)
        heat = temperatures[sweep] if 0 <= sweep < len(temperatures) else 0.0
        for report in range(len(accepted)):
            own = int(accepted[report])
            worth = 0
            for slot in range(win_starts[report], win_starts[report + 1]):
                worth += gains[winners[slot]] * (ways_in[winners[slot]] == own)
            for slot in range(loss_starts[report], loss_starts[report + 1]):
                worth -= costs[losers[slot]] * (leaks[losers[slot]] == own)
            seed = (seed * 48271 + 11) % 2147483647
            luck = heat * noise[seed % len(noise)]
            if (worth > luck if sweep >= 0 else wanted[report]) != accepted[report]:
                accepted[report], changed = not own, True
                for slot in range(win_starts[report], win_starts[report + 1]):
                    ways_in[winners[slot]] += 1 - 2 * own
                for slot in range(loss_starts[report], loss_starts[report + 1]):
                    leaks[losers[slot]] += 1 - 2 * own
        sweep += 1
