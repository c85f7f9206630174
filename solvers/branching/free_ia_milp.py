"""Free IA ERM through a MILP back end."""

import logging
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any

from ermopt.formulations.certificates.duals import EqualRows
from ermopt.formulations.classes.free.ia_milp import textbook_milp
from ermopt.formulations.models.free_class import FreeClass
from ermopt.formulations.problems.problem import Problem
from ermopt.formulations.problems.solution import Answer, rounded_up
from ermopt.formulations.programs.program import Program
from ermopt.solvers.branching.clusters import by_clusters
from ermopt.solvers.branching.incumbent import Incumbent
from ermopt.solvers.branching.split import fractional
from ermopt.solvers.interface import Backend, Clock, Result

_log = logging.getLogger(__name__)


def solve_free_ia(
    problem: Problem, clock: Clock, backend: Backend, formulation: Any
) -> Iterator[Answer]:
    """Start from a heuristic rule, solve the relaxation, then close its gap."""
    free = FreeClass.of(problem)
    total = problem.sample.total
    best = Incumbent(problem, free)
    best.try_simpler_rules()
    if clock.limited:
        yield Answer(best.rule, EqualRows(), claim="stopped")
    program = formulation.build(problem, free)
    clock.built()
    _log.info("solving the relaxation of %r", program)
    relaxed = backend.relax(program, clock.left)
    answer = Answer(best.rule, EqualRows(), claim="stopped")
    bound = 0.0
    if relaxed.x is not None and relaxed.duals is not None:
        best.offer(program, relaxed.x)
        bound = program.dual_bound(relaxed.duals)
        assert program.certify is not None
        answer = Answer(best.rule, program.certify(relaxed.duals), claim="stopped")
    relaxation = bound
    unit = problem.unit * total
    margin = 0.1 * problem.tolerance * total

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
            bound = max(bound, result.bound or 0.0)
            claim = result.claim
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
