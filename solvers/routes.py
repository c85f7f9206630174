"""The routes that take many kinds of problem: through a back end, and by enumeration."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from typing import Any, cast

from ermopt.formulations.certificates.duals import EqualRows
from ermopt.formulations.certificates.exhaustive import Exhaustive
from ermopt.formulations.certificates.given import Given, class_of
from ermopt.formulations.certificates.verification import conclude
from ermopt.formulations.kinds import CUTS, FAIR, STRATEGIC, Kind
from ermopt.formulations.problem import Formulation, formulation_for
from ermopt.formulations.programs.program import Program
from ermopt.formulations.restrictions import is_restricted
from ermopt.formulations.solution import Answer
from ermopt.formulations.strategic.closure import Closure
from ermopt.formulations.strategic.ia_milp import strong_milp, strong_or_textbook, textbook_milp
from ermopt.formulations.strategic.scorecard_class import ScorecardClass
from ermopt.formulations.strategic.scorecard_milp import scorecard_milp
from ermopt.instances.errors import InputError
from ermopt.solvers.constrained.relaxation import priced_relaxation
from ermopt.solvers.constrained.routes import by_columns
from ermopt.solvers.fair import routes as fair
from ermopt.solvers.interface import Backend, Clock
from ermopt.solvers.milp.free_ia import solve_free_ia
from ermopt.solvers.milp.scorecards import solve_scorecards
from ermopt.solvers.mincut.routes import cut_answer, fastest_cut
from ermopt.solvers.scorecards.climbing import climb
from ermopt.solvers.scorecards.routes import by_weights
from ermopt.solvers.tree.free_ia import by_tree

# Formulations whose structure a search makes use of. Any other is solved as it is stated.
_SEARCHES: dict[Callable[..., Program], Callable[..., Iterator[Answer]]] = {
    textbook_milp: solve_free_ia,
    strong_milp: solve_free_ia,
    strong_or_textbook: solve_free_ia,
    scorecard_milp: solve_scorecards,
}


def by_backend(
    backend: Backend,
    problem: Any,
    clock: Clock,
    /,
    formulation: Formulation | None = None,
    prove: bool = False,
    **options: Any,
) -> Iterator[Answer]:
    """Solve a program; to `prove` its optimum, then look for a checked bound as high."""
    if not isinstance(prove, bool):
        raise InputError(f"prove is {prove!r}; give true or false.")
    answer = None
    for answer in _by_program(replace(backend, options=options), problem, clock, formulation):
        yield answer
    if prove and answer is not None and problem.kind in STRATEGIC and clock.left > 0:
        yield from _proved(answer, problem, clock)


def _proved(answer: Answer, problem: Any, clock: Clock) -> Iterator[Answer]:
    """Add the certificate that `auto` finds, unless the answer's own is enough."""
    given = Given(problem)
    found = conclude(given, replace(answer, bound=None))
    if found.status in ("optimal", "infeasible"):
        return
    # Some time is kept, so that the better proof is checked and handed over before the limit.
    spare = clock.share(0.75)
    if problem.constraints:
        *_, own = by_columns(plain_answer, problem, spare)
    else:
        own = plain_answer(problem, spare)
    rules: Any = [rule for rule in (answer.classifier, own.classifier) if rule is not None]
    answers = [replace(answer, classifier=r, certificate=own.certificate) for r in rules or [None]]
    solutions = [conclude(given, each) for each in answers]
    best = min(solutions, key=lambda s: (not s.verified, (s.objective or 0) // given.tolerance))
    if best.checked_bound > found.checked_bound:
        yield answers[solutions.index(best)]


def _by_program(
    backend: Backend, problem: Any, clock: Clock, formulation: Formulation | None
) -> Iterator[Answer]:
    """Solve a formulation's program; by default, with the search that suits the problem."""
    if problem.constraints and problem.kind in STRATEGIC - CUTS:
        formulation = None  # only the plain one is valid under constraints
    if formulation is None and is_restricted(problem):
        return _restricted(backend, problem, clock)
    if formulation is None and problem.kind in FAIR:
        return fair.by_program(backend, problem, clock)
    formulation = formulation or formulation_for(problem, "auto")
    if search := _SEARCHES.get(formulation.build):
        return search(problem, clock, backend, formulation)
    return _as_stated(formulation.build(problem), clock, backend)


def _restricted(backend: Backend, problem: Any, clock: Clock) -> Iterator[Answer]:
    """Give the back end the plain program, or else the mixing of column generation."""
    one_program = problem.kind in CUTS or (problem.kind in STRATEGIC and not problem.randomized)
    if not one_program:
        yield from by_columns(plain_answer, problem, clock, backend)
        return
    figures: Mapping[str, Any] = {}
    if problem.kind in CUTS:  # a back end's "infeasible" proves nothing, and a MILP has no prices
        (mixed,) = by_columns(plain_answer, replace(problem, randomized=True), clock)
        if mixed.classifier is None:
            yield mixed
            return
        figures = mixed.figures
    program = formulation_for(problem, "auto").build(problem)
    proof = None
    if problem.kind not in CUTS:
        duals = backend.relax(program, clock.left).duals
        proof = (
            EqualRows()
            if duals is None
            else priced_relaxation(problem, program, duals, backend, clock)
        )
        program = replace(program, certify=None)
    for answer in _as_stated(program, clock, backend):
        yield replace(answer, certificate=proof or answer.certificate, figures=figures)


def plain_answer(problem: Any, clock: Clock) -> Answer:
    """Solve IC or IA ERM without constraints, by the fastest route whose bound is checked."""
    if problem.kind in CUTS:
        closure = Closure.of(problem)
        return cut_answer(fastest_cut(closure.order), closure, clock)
    searches: Any = {Kind.FREE_IA: by_tree, Kind.SCORECARD: by_weights}
    *_, answer = searches.get(problem.kind, by_enumeration)(problem, clock)
    return cast(Answer, answer)


def _as_stated(program: Program, clock: Clock, backend: Backend) -> Iterator[Answer]:
    clock.built()
    if program.decode is None:
        raise InputError("The formulation's program has no decode; give it the way back to a rule.")
    result = backend.solve(program, clock.left)
    x, duals = result.x, result.duals
    if x is not None and program.rounded:
        x = program.rounded(x)
    if program.certify and (backend.relaxer or program.integer.any()):
        duals = backend.relax(program, clock.left).duals
    yield Answer(
        None if x is None else program.decode(x),
        program.certify(0 * program.limits if duals is None else duals)
        if program.certify
        else None,
        None if result.bound is None else result.bound / program.total,
        result.claim,
    )


def by_enumeration(problem: Any, clock: Clock) -> Iterator[Answer]:
    """Try every classifier."""
    if problem.kind in FAIR:
        yield from fair.by_enumeration(problem, clock)
        return
    members = class_of(problem)
    if clock.limited and isinstance(members, ScorecardClass):
        yield Answer(
            members.rule(climb(members, members.smallest, clock)[0]), EqualRows(), claim="stopped"
        )
    yield Answer(members.best.classifier, Exhaustive())
