"""Free IA ERM through a MILP back end."""

import logging
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from ermopt.formulations.cover import Cover
from ermopt.formulations.listed import ListedRule
from ermopt.formulations.presolve import as_lists
from ermopt.formulations.problem import Answer
from ermopt.formulations.program import Program
from ermopt.formulations.solution import rounded_up
from ermopt.formulations.strategic import StrategicERM
from ermopt.instances.arrays import Array
from ermopt.instances.compiled import Kernel
from ermopt.solvers.clusters import by_clusters, fractional
from ermopt.solvers.interface import Backend, Clock, Result

_log = logging.getLogger(__name__)


def solve_cover(
    problem: StrategicERM, clock: Clock, backend: Backend, formulation: str
) -> Iterator[Answer]:
    """Start from a heuristic rule, solve the relaxation, then close its gap."""
    cover, total = problem.cover, problem.sample.total
    best = _Incumbent(cover)
    if clock.limited:
        yield Answer(best.rule, claim="stopped")
    program = cover.program(formulation)
    clock.built()
    _log.info("solving the relaxation of %r", program)
    relaxed = backend.relax(program, clock.left)
    answer, bound = Answer(best.rule, claim="stopped"), 0.0
    if relaxed.x is not None and relaxed.duals is not None:
        best.offer(cover.admitted(program.blocks, relaxed.x))
        bound = program.dual_bound(relaxed.duals)
        assert program.certify is not None
        answer = Answer(best.rule, program.certify(relaxed.duals), claim="stopped")
    relaxation, unit = bound, problem.unit * total

    def current(claim: str) -> Answer:
        figures = {"relaxation": relaxation / total}
        if claim == "optimal":
            figures["integrality_gap"] = max(best.errors - relaxation, 0.0) / total
        return replace(
            answer, classifier=best.rule, bound=bound / total, claim=claim, figures=figures
        )

    def closed() -> bool:
        return best.errors - rounded_up(bound, unit) <= 0.1 * problem.tolerance * total

    claim = "stopped"
    if not closed():
        if clock.limited:
            yield current(claim)
        for stated, result in _integer_search(
            cover, program, relaxed, backend, clock, unit, formulation
        ):
            if result.x is not None:
                best.offer(cover.admitted(stated.blocks, result.x))
            bound, claim = max(bound, result.bound or 0.0), result.claim
            if closed():
                break
            if clock.limited:
                yield current("stopped")
    yield current("optimal" if closed() else claim)


def _integer_search(
    cover: Cover,
    program: Program,
    relaxed: Result,
    backend: Backend,
    clock: Clock,
    unit: float,
    formulation: str,
) -> Iterator[tuple[Program, Result]]:
    if "enter" in program.blocks and relaxed.x is not None and relaxed.duals is not None:
        if fractional(relaxed.x[program.integer]).mean() < 0.5:
            yield from ((program, r) for r in by_clusters(program, relaxed, backend, clock, unit))
            return
        if formulation == "auto":
            # Where the strong program's bound is little better, the smaller one branches faster.
            textbook = cover.program("textbook")
            weaker = backend.relax(textbook, clock.left).duals
            if weaker is not None and textbook.dual_bound(weaker) > 0.9 * program.dual_bound(
                relaxed.duals
            ):
                program = textbook
    _log.info("branching on %r", program)
    yield program, backend.solve(program, clock.left)


class _Incumbent:
    """The best rule so far."""

    def __init__(self, cover: Cover) -> None:
        self._cover, self.errors = cover, np.inf
        self._admitted = np.zeros(len(cover.negatives), bool)
        for start in (self._admitted, ~self._admitted):
            self.offer(start)

    @property
    def rule(self) -> ListedRule:
        return self._cover.rule(self._admitted)

    def offer(self, admitted: Array) -> None:
        """Improve a set of admitted negatives by local search, and keep it if it is the best."""
        cover, stakes = self._cover, self._cover.people.stakes
        accepted = cover.losses @ ~admitted == 0
        arrays = [*as_lists(cover.wins), *as_lists(cover.losses)]
        arrays += [stakes.net[cover.positives], -stakes.net[cover.negatives]]
        _descend.sized(5 * (cover.wins.nnz + cover.losses.nnz))(accepted, *arrays)
        admitted = cover.losses.T @ accepted > 0
        winners = cover.wins.T @ (cover.losses @ ~admitted == 0) > 0
        errors = stakes.cost(np.append(cover.positives[winners], cover.negatives[admitted]))
        if errors / stakes.scale < self.errors:
            self.errors, self._admitted = errors / stakes.scale, admitted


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
