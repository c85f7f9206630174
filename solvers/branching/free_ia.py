"""Free IA ERM with a checked proof, and a checked bound on the way to it."""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from dataclasses import replace
from time import monotonic

import numpy as np

from ermopt.formulations.certificates.duals import EqualRows
from ermopt.formulations.classes.free.ia_milp import strong_pairs
from ermopt.formulations.classes.free.pair_programs import PairProgram
from ermopt.formulations.evidence import Certificate
from ermopt.formulations.models.free_class import FreeClass
from ermopt.formulations.problems.formulation import formulation_for
from ermopt.formulations.problems.problem import Problem
from ermopt.formulations.problems.solution import Answer
from ermopt.instances.arrays import Array
from ermopt.instances.errors import TooLargeError
from ermopt.solvers.backends.highs import run_highs
from ermopt.solvers.branching.ascent import Ascent
from ermopt.solvers.branching.cycles import Cycles
from ermopt.solvers.branching.forest import Forest
from ermopt.solvers.branching.free_ia_milp import solve_free_ia
from ermopt.solvers.branching.incumbent import Incumbent
from ermopt.solvers.branching.relaxation import Relaxation, Solved
from ermopt.solvers.branching.search import least_step
from ermopt.solvers.branching.split import fractional
from ermopt.solvers.interface import Backend, Clock

_HIGHS = Backend(run_highs, True, concurrent=True)
_STALLED = 0.1  # of the gap, gained in two rounds of cycles
_STEPS_A_SECOND = 1e8  # of annealing, roughly
_QUICK_RELAXATION = 0.3  # seconds; past that, bounds by ascent are worth having meanwhile
_ASCENT_WORK = 2e7  # nonzeros times rounds, once time has run out
_MOST_ASCENT_ROUNDS = 50
_FEW_FRACTIONAL = 30  # outcomes; with so few, rounding alone finds the optimum
_ANNEALING_BY_PAIR = 100  # steps, for each two fractional outcomes
_MOST_ANNEALING = 3e7  # steps
_FEW_PEOPLE = 4  # a gap counts as at most so many people's weight, as a poor rule overstates it


def by_tree(problem: Problem, clock: Clock) -> Iterator[Answer]:
    """Solve the strong relaxation, then grow a tree for each cluster of its fractional part."""
    run = _Run(problem, clock)
    if clock.limited:
        run.best.try_simpler_rules()
        yield run.answer()
    try:
        pairs = strong_pairs(run.free)
    except TooLargeError:  # only the textbook program fits, and only its relaxation is checked
        answers = solve_free_ia(problem, clock, _HIGHS, formulation_for(problem, "textbook"))
        yield from (replace(answer, bound=None, claim="stopped") for answer in answers)
        return
    clock.built()
    with ThreadPoolExecutor(1) as pool:
        relaxing = pool.submit((relaxation := Relaxation(pairs.program, clock)).solve)
        if (
            clock.limited
            and not wait([relaxing], min(_QUICK_RELAXATION, max(clock.left, 0) / 4)).done
        ):
            yield from run.meanwhile(pairs, relaxing.done)
    yield from run.from_relaxation(pairs, relaxation, relaxing.result())


class _Run:
    """The best rule and the best proof so far."""

    def __init__(self, problem: Problem, clock: Clock) -> None:
        self.free = FreeClass.of(problem)
        self._clock = clock
        self.best = Incumbent(problem, self.free)
        self._total = problem.sample.total
        self._unit = problem.unit * self._total
        self._step = least_step(problem)
        weights = self.free.types.weights
        self._bound = weights.cost(weights.net > 0) / weights.scale
        self._proof: Certificate = EqualRows()
        self._figures: dict[str, float] = {}
        self._due = 0.0

    @property
    def closed(self) -> bool:
        return self._bound > self.best.errors - self._step

    def is_due(self) -> bool:
        """Whether to hand over an answer, which costs a check: ever less often, but at the end."""
        now = monotonic()
        left = self._clock.left
        if now < self._due or not self._clock.limited:
            return False
        self._due = now + max(min((now - self._clock.start) / 2, left * 0.7), 0.5)
        return True

    def answer(self) -> Answer:
        figures = dict(self._figures)
        if self.closed and "relaxation" in figures:
            gap = self.best.errors / self._total - figures["relaxation"]
            figures["integrality_gap"] = max(gap, 0.0)
        claim = "optimal" if self.closed else "stopped"
        return Answer(self.best.rule, self._proof, claim=claim, figures=figures)

    def _progress(self, bound: float) -> None:
        self._clock.progress(self.best.errors / self._total, max(bound, self._bound) / self._total)

    def _take_duals(self, pairs: PairProgram, duals: Array) -> float:
        assert pairs.program.certify is not None
        if (bound := pairs.program.dual_bound(duals)) > self._bound:
            self._bound = bound
            self._proof = pairs.program.certify(duals)
        self._progress(bound)
        return bound

    def meanwhile(self, pairs: PairProgram, done: Callable[[], bool]) -> Iterator[Answer]:
        """Improve the bound and the rule in turn, until the relaxation is `done`."""
        ascent = Ascent(pairs)
        x = np.zeros(len(pairs.program.costs))
        while not done() and self._clock.left > 0:
            stretch = min(0.2 + (monotonic() - self._clock.start) / 20, 1.0, self._clock.left)
            until = monotonic() + stretch
            ascent.play()
            while monotonic() < until and not done():
                ascent.play()
            self._take_duals(pairs, ascent.duals)
            if done():
                return
            x[: len(pairs.people)] = ascent.outcomes
            self.best.offer(pairs.program, x)
            self.best.anneal(min(stretch, self._clock.left) * _STEPS_A_SECOND)
            if self.is_due():
                yield self.answer()

    def from_relaxation(
        self, pairs: PairProgram, relaxation: Relaxation, root: Solved
    ) -> Iterator[Answer]:
        """Close the relaxation's gap."""
        bound = self._take_duals(pairs, root.duals)
        if root.x is None:  # time ran out, but a few rounds cost little beside the check
            ascent = Ascent(pairs)
            for _ in range(int(min(_ASCENT_WORK / pairs.program.matrix.nnz, _MOST_ASCENT_ROUNDS))):
                ascent.play()
            self._take_duals(pairs, ascent.duals)
        else:
            self._figures["relaxation"] = bound / self._total
            self.best.offer(pairs.program, root.x)
            # Annealing is for fixed amounts of work, so that a run without a time limit repeats.
            size = fractional(root.x[: len(pairs.people)]).sum()
            if size > _FEW_FRACTIONAL and not self.closed:
                self.best.anneal(min(size**2 * _ANNEALING_BY_PAIR, _MOST_ANNEALING))
            if not self.closed:
                yield from self._cut_and_branch(Cycles(pairs, relaxation), relaxation, root)
        if not self.closed and not self._clock.limited:
            self.best.try_simpler_rules()
        yield self.answer()

    def _cut_and_branch(
        self, cycles: Cycles, relaxation: Relaxation, root: Solved
    ) -> Iterator[Answer]:
        def new_forest() -> Forest:
            assert root.x is not None
            return Forest(pairs, self.free, root.x, root.duals, self._unit, self._step, self._clock)

        pairs = cycles.pairs
        gains = []
        person = np.median(np.abs(pairs.program.costs))
        while root.x is not None and cycles.renew(root.x, root.duals):
            if (tighter := relaxation.solve()).x is None:
                break
            gains.append(tighter.bound - root.bound)
            pairs = cycles.pairs
            root = tighter
            self.best.offer(pairs.program, tighter.x)
            self._progress(root.bound)
            left = self.best.errors - self._step - root.bound
            stalled = sum(gains[-2:]) < _STALLED * min(left, _FEW_PEOPLE * person)
            if left < 0 or (len(gains) > 1 and stalled):
                break
            if monotonic() > self._clock.start + 1 and self.is_due():
                self._take_tree(new_forest())
                yield self.answer()
        self._take_tree(forest := new_forest())
        while not self.closed and self._clock.left > 0 and forest.grow(self.best):
            self._progress(forest.bound)
            if self._clock.limited and forest.is_stuck:
                # Early on it is brief, so that twice the time that the proof needs is enough.
                early = self._clock.left > self._clock.limit / 2
                self.best.anneal(_STEPS_A_SECOND / (100 if early else 10))
            if monotonic() > self._clock.start + 1 and self.is_due():
                self._take_tree(forest)
                yield self.answer()
        self._take_tree(forest)

    def _take_tree(self, forest: Forest) -> None:
        if forest.bound > self._bound:
            self._bound = forest.bound
            self._proof = forest.proof()
