"""Solving any problem through a back end."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from functools import partial
from typing import Any

from ermopt.formulations.certificates.duals import EqualRows
from ermopt.formulations.certificates.verification import conclude
from ermopt.formulations.classes.free.ia_milp import strong_milp, strong_or_textbook, textbook_milp
from ermopt.formulations.classes.scorecards.milp import scorecard_milp
from ermopt.formulations.problems.formulation import Formulation, formulation_for, formulations_of
from ermopt.formulations.problems.problem import Problem
from ermopt.formulations.problems.solution import Answer
from ermopt.formulations.programs.program import Program
from ermopt.instances.errors import InputError
from ermopt.solvers.branching.free_ia_milp import solve_free_ia
from ermopt.solvers.graded.tiers import by_stacking
from ermopt.solvers.interface import Backend, Clock
from ermopt.solvers.mixtures import under_gamma
from ermopt.solvers.mixtures.by_columns import by_columns
from ermopt.solvers.mixtures.priced_relaxation import priced_relaxation
from ermopt.solvers.routes import plain_answer
from ermopt.solvers.scorecards.milp import solve_scorecards

# Formulations whose structure a search makes use of. Any other is solved as it is stated.
_SEARCHES: dict[Callable[..., Program], Callable[..., Iterator[Answer]]] = {
    textbook_milp: solve_free_ia,
    strong_milp: solve_free_ia,
    strong_or_textbook: solve_free_ia,
    scorecard_milp: solve_scorecards,
}


def by_backend(
    backend: Backend,
    problem: Problem,
    clock: Clock,
    /,
    formulation: Formulation | None = None,
    prove: bool = False,
    **options: Any,
) -> Iterator[Answer]:
    """Solve a program; to `prove` its optimum, then look for a checked bound as high."""
    if not isinstance(prove, bool):
        raise InputError(f"prove is {prove!r}; give true or false.")
    if formulation is not None and problem.is_cut and problem.is_plain:
        prove = prove or not problem.compatible_only  # a solver's word never counts for a cut
    answer = None
    for answer in _by_program(replace(backend, options=options), problem, clock, formulation):
        yield answer
    if prove and answer is not None and problem.fairness is None and clock.left > 0:
        yield from _proved(answer, problem, clock)


def _proved(answer: Answer, problem: Problem, clock: Clock) -> Iterator[Answer]:
    """Add the certificate that `auto` finds, unless the answer's own is enough."""
    given = problem.for_checker()
    found = conclude(given, replace(answer, bound=None))
    if found.status in ("optimal", "infeasible"):
        return
    # Some time is kept, so that the better proof is checked and handed over before the limit.
    spare = clock.share(0.75)
    own = plain_answer(problem, spare)
    rules: Any = [rule for rule in (answer.classifier, own.classifier) if rule is not None]
    answers = [replace(answer, classifier=r, certificate=own.certificate) for r in rules or [None]]
    solutions = [conclude(given, each) for each in answers]
    step = given.tolerance or 1.0
    best = min(solutions, key=lambda s: (not s.verified, (s.objective or 0) // step))
    if best.checked_bound > found.checked_bound:
        yield answers[solutions.index(best)]


def _by_program(
    backend: Backend, problem: Problem, clock: Clock, formulation: Formulation | None
) -> Iterator[Answer]:
    """Solve a formulation's program; by default, with the search that suits the problem."""
    if problem.tier_shares:
        return by_stacking(partial(_by_program, backend, formulation=None), problem, clock)
    if problem.constraints and problem.fairness is None and not problem.is_cut:
        formulation = None  # only the plain one is valid, and it needs a bound of its own
    if formulation is None and problem.needs_columns:
        return _under_limits(backend, problem, clock)
    if formulation is None and problem.fairness is not None:
        return under_gamma.by_program(backend, problem, clock)
    formulation = formulation or formulation_for(problem, "auto")
    if search := _SEARCHES.get(formulation.build):
        return search(problem, clock, backend, formulation)
    return _as_stated(formulation.build(problem), clock, backend)


def _under_limits(backend: Backend, problem: Problem, clock: Clock) -> Iterator[Answer]:
    """Give the back end the plain program, or else the mixing of column generation."""
    one_program = problem.fairness is None and (problem.is_cut or not problem.randomized)
    one_program = one_program and "plain" in formulations_of(problem)
    if not one_program:
        yield from by_columns(plain_answer, problem, clock, backend)
        return
    figures: Mapping[str, Any] = {}
    if problem.is_cut:  # a back end's "infeasible" proves nothing, and a MILP has no prices
        (mixed,) = by_columns(plain_answer, replace(problem, randomized=True), clock)
        if mixed.classifier is None:
            yield mixed
            return
        figures = mixed.figures
    program = formulation_for(problem, "auto").build(problem)
    proof = None
    if not problem.is_cut:
        duals = backend.relax(program, clock.left).duals
        proof = (
            EqualRows()
            if duals is None
            else priced_relaxation(problem, program, duals, backend, clock)
        )
        program = replace(program, certify=None)
    for answer in _as_stated(program, clock, backend):
        yield replace(answer, certificate=proof or answer.certificate, figures=figures)


def _as_stated(program: Program, clock: Clock, backend: Backend) -> Iterator[Answer]:
    clock.built()
    if program.decode is None:
        raise InputError("The formulation's program has no decode; give it the way back to a rule.")
    result = backend.solve(program, clock.left)
    x = result.x
    duals = result.duals
    if x is not None and program.rounded:
        x = program.rounded(x)
    if program.certify and (backend.relaxer or program.integer.any()):
        duals = backend.relax(program, clock.left).duals
    bound = None if program.own_objective else result.bound
    yield Answer(
        None if x is None else program.decode(x),
        program.certify(0 * program.limits if duals is None else duals)
        if program.certify
        else None,
        None if bound is None else bound / program.total,
        result.claim,
    )
