"""Free IA ERM with a checked proof, and a checked bound on the way to it."""

import logging
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from dataclasses import replace
from time import monotonic

import numpy as np

from ermopt.formulations.certificates.certificate import Certificate
from ermopt.formulations.certificates.duals import EqualRows
from ermopt.formulations.problem import formulation_for
from ermopt.formulations.solution import Answer
from ermopt.formulations.strategic.free_class import FreeClass
from ermopt.formulations.strategic.ia_milp import strong_pairs
from ermopt.formulations.strategic.pair_programs import PairProgram
from ermopt.formulations.strategic.problems import IAERM
from ermopt.instances.arrays import Array
from ermopt.instances.errors import TooLargeError
from ermopt.solvers.backends.highs import run_highs
from ermopt.solvers.interface import Backend, Clock, Result
from ermopt.solvers.milp.free_ia import solve_free_ia
from ermopt.solvers.milp.incumbent import Incumbent
from ermopt.solvers.tree.ascent import Ascent
from ermopt.solvers.tree.forest import Forest
from ermopt.solvers.tree.search import least_step

_log = logging.getLogger(__name__)
_HIGHS = Backend(run_highs, True, concurrent=True)
_STEPS_A_SECOND = 1e8  # of annealing, roughly


def by_tree(problem: IAERM, clock: Clock) -> Iterator[Answer]:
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
        relaxing = pool.submit(_HIGHS.relax, pairs.program, clock.left)
        if clock.limited and not wait([relaxing], min(0.3, clock.left / 4)).done:
            for _ in run.meanwhile(pairs):
                if relaxing.done():
                    break
                if run.is_due():
                    yield run.answer()
    yield from run.from_relaxation(pairs, relaxing.result())


class _Run:
    """The best rule and the best proof so far."""

    def __init__(self, problem: IAERM, clock: Clock) -> None:
        self.free, self._clock = FreeClass.of(problem), clock
        self.best, self._total = Incumbent(problem, self.free), problem.sample.total
        self._unit, self._step = problem.unit * self._total, least_step(problem)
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
        now, left = monotonic(), self._clock.left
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
        _log.info("%.10g errors, and at least %.10g", self.best.errors, max(bound, self._bound))

    def _take_duals(self, pairs: PairProgram, duals: Array) -> float:
        assert pairs.program.certify is not None
        if (bound := pairs.program.dual_bound(duals)) > self._bound:
            self._bound, self._proof = bound, pairs.program.certify(duals)
        self._progress(bound)
        return bound

    def meanwhile(self, pairs: PairProgram) -> Iterator[None]:
        """Improve the bound and the rule in turn, while the relaxation is being solved."""
        ascent, negatives = Ascent(pairs), len(pairs.people)
        x = np.zeros(len(pairs.program.costs))
        while self._clock.left > 0:
            stretch = min(0.2 + (monotonic() - self._clock.start) / 20, 1.0, self._clock.left)
            until = monotonic() + stretch
            while monotonic() < until or not ascent.rounds:
                ascent.play()
            self._take_duals(pairs, ascent.duals)
            x[:negatives] = ascent.outcomes
            self.best.offer(pairs.program, x)
            self.best.anneal(stretch * _STEPS_A_SECOND)
            yield

    def from_relaxation(self, pairs: PairProgram, relaxed: Result) -> Iterator[Answer]:
        """Close the relaxation's gap."""
        if relaxed.x is not None and relaxed.duals is not None and relaxed.claim == "optimal":
            self._figures["relaxation"] = self._take_duals(pairs, relaxed.duals) / self._total
            self.best.offer(pairs.program, relaxed.x)
            if not self.closed:
                yield from self._branch(pairs, relaxed.x, relaxed.duals)
        if not self.closed and not self._clock.limited:
            self.best.try_simpler_rules()
        yield self.answer()

    def _branch(self, pairs: PairProgram, x: Array, duals: Array) -> Iterator[Answer]:
        forest = Forest(pairs, self.free, x, duals, self._unit, self._step)
        # Annealing is for fixed amounts of work, so that a run without a time limit repeats.
        self.best.anneal(min(forest.size**2 * 100, 3e7) * (forest.size > 30))
        while self._clock.left > 0 and forest.grow(self.best, min(0.25, self._clock.left)):
            self._progress(forest.bound)
            if self._clock.limited and forest.is_stuck:
                self.best.anneal(_STEPS_A_SECOND / 10)
            if monotonic() > self._clock.start + 1 and self.is_due():
                self._take_tree(forest)
                yield self.answer()
        self._take_tree(forest)

    def _take_tree(self, forest: Forest) -> None:
        if forest.bound > self._bound:
            self._bound, self._proof = forest.bound, forest.proof()
