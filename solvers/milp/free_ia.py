"""Free IA ERM through a MILP back end."""

import logging
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from ermopt.formulations.classifiers.listed import ListedRule
from ermopt.formulations.programs.program import Program
from ermopt.formulations.solution import Answer, rounded_up
from ermopt.formulations.strategic.free_class import FreeClass
from ermopt.formulations.strategic.ia_milp import textbook_milp
from ermopt.formulations.strategic.presolve import as_lists
from ermopt.formulations.strategic.problems import IAERM
from ermopt.instances.arrays import Array
from ermopt.instances.compiled.kernels import Kernel
from ermopt.instances.tables.rows import find_rows
from ermopt.solvers.interface import Backend, Clock, Result
from ermopt.solvers.milp.clusters import by_clusters, fractional

_log = logging.getLogger(__name__)


def solve_free_ia(
    problem: IAERM, clock: Clock, backend: Backend, formulation: Any
) -> Iterator[Answer]:
    """Start from a heuristic rule, solve the relaxation, then close its gap."""
    free, total = FreeClass.of(problem), problem.sample.total
    best = _Incumbent(free)
    if clock.limited:
        yield Answer(best.rule, claim="stopped")
    program = formulation.build(problem, free)
    clock.built()
    _log.info("solving the relaxation of %r", program)
    relaxed = backend.relax(program, clock.left)
    answer, bound = Answer(best.rule, claim="stopped"), 0.0
    if relaxed.x is not None and relaxed.duals is not None:
        best.offer(program, relaxed.x)
        bound = program.dual_bound(relaxed.duals)
        assert program.certify is not None
        answer = Answer(best.rule, program.certify(relaxed.duals), claim="stopped")
    relaxation, unit, margin = bound, problem.unit * total, 0.1 * problem.tolerance * total

    def current(claim: str) -> Answer:
        figures = {"relaxation": relaxation / total}
        if claim == "optimal":
            figures["integrality_gap"] = max(best.errors - relaxation, 0.0) / total
        return replace(
            answer, classifier=best.rule, bound=bound / total, claim=claim, figures=figures
        )

    def closed() -> bool:
        return best.errors - rounded_up(bound, unit) <= margin

    claim = "stopped"
    if not closed():
        if clock.limited:
            yield current(claim)
        rival = partial(textbook_milp, problem, free) if formulation.name == "auto" else None
        for stated, result in _integer_search(program, relaxed, backend, clock, unit, rival):
            if result.x is not None:
                best.offer(stated, result.x)
            bound, claim = max(bound, result.bound or 0.0), result.claim
            if closed():
                break
            if clock.limited:
                yield current("stopped")
    yield current("optimal" if closed() else claim)


def _integer_search(
    program: Program,
    relaxed: Result,
    backend: Backend,
    clock: Clock,
    unit: float,
    rival: Callable[[], Program] | None,
) -> Iterator[tuple[Program, Result]]:
    if "enter" in program.blocks and relaxed.x is not None and relaxed.duals is not None:
        if fractional(relaxed.x[program.integer]).mean() < 0.5:
            yield from ((program, r) for r in by_clusters(program, relaxed, backend, clock, unit))
            return
        if rival is not None:
            # Where the strong program's bound is little better, the smaller one branches faster.
            textbook = rival()
            weaker = backend.relax(textbook, clock.left).duals
            if weaker is not None and textbook.dual_bound(weaker) > 0.9 * program.dual_bound(
                relaxed.duals
            ):
                program = textbook
    _log.info("branching on %r", program)
    yield program, backend.solve(program, clock.left)


class _Incumbent:
    """The best rule so far."""

    def __init__(self, free: FreeClass) -> None:
        self._free, self.errors = free, np.inf
        self._admitted = np.zeros(len(free.negatives), bool)
        for admitted in (self._admitted, ~self._admitted):
            self._improve(free.open_to_negatives @ ~admitted == 0)

    @property
    def rule(self) -> ListedRule:
        return self._free.rule(self._admitted)

    def offer(self, program: Program, x: Array) -> None:
        """Start from the rule at a point of a program."""
        assert program.decode is not None
        rule = program.decode(x)
        assert isinstance(rule, ListedRule)
        self._improve(find_rows(rule.reports, self._free.reports) >= 0)

    def _improve(self, accepted: Array) -> None:
        """Improve a set of reports by local search, and keep it if it is the best."""
        free, weights = self._free, self._free.types.weights
        arrays = [*as_lists(free.open_to_positives), *as_lists(free.open_to_negatives)]
        arrays += [weights.net[free.positives], -weights.net[free.negatives]]
        _descend.sized(5 * (free.open_to_positives.nnz + free.open_to_negatives.nnz))(
            accepted, *arrays
        )
        admitted = free.open_to_negatives.T @ accepted > 0
        winners = free.open_to_positives.T @ (free.open_to_negatives @ ~admitted == 0) > 0
        errors = weights.cost(np.append(free.positives[winners], free.negatives[admitted]))
        if errors / weights.scale < self.errors:
            self.errors, self._admitted = errors / weights.scale, admitted


@Kernel
def _descend(
    accepted: Array,
    win_starts: Array,
    winners: Array,
    loss_starts: Array,
    losers: Array,
    gains: Array,
    costs: Array,
) -> None:
    """Flip one report at a time while that helps; drop one whenever that does no harm."""
    ways_in, leaks = np.zeros(len(gains), np.int64), np.zeros(len(costs), np.int64)
    wanted, counted, changed = accepted.copy(), False, True
    accepted[:] = False
    while changed:
        changed = not counted
        for report in range(len(accepted)):
            own, worth = int(accepted[report]), 0
            for slot in range(win_starts[report], win_starts[report + 1]):
                worth += gains[winners[slot]] * (ways_in[winners[slot]] == own)
            for slot in range(loss_starts[report], loss_starts[report + 1]):
                worth -= costs[losers[slot]] * (leaks[losers[slot]] == own)
            if (worth > 0 if counted else wanted[report]) != accepted[report]:
                accepted[report], changed = not own, True
                for slot in range(win_starts[report], win_starts[report + 1]):
                    ways_in[winners[slot]] += 1 - 2 * own
                for slot in range(loss_starts[report], loss_starts[report + 1]):
                    leaks[losers[slot]] += 1 - 2 * own
        counted = True
