"""Fair ERM under gamma alone: each route is a master, and a pricer that suits the class."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from math import inf
from typing import Any

from ermopt.formulations.certificates.lagrangian import LagrangianCertificate, Multipliers
from ermopt.formulations.problems.candidates import Candidates, Prices
from ermopt.formulations.problems.problem import Problem
from ermopt.formulations.problems.solution import Answer
from ermopt.solvers.interface import Backend, Clock
from ermopt.solvers.mixtures import hedge
from ermopt.solvers.mixtures.gamma_lp import ALL_AT_ONCE, best_choice, best_mixture
from ermopt.solvers.mixtures.generation import Master, Mix, generate
from ermopt.solvers.mixtures.hull import Hull, best_single
from ermopt.solvers.mixtures.learner import TiltPricer
from ermopt.solvers.mixtures.listed import ListPricer
from ermopt.solvers.mixtures.nested import NestedPricer
from ermopt.solvers.mixtures.pricing import GammaPricer


def pricer_for(problem: Problem, clock: Clock, most_listed: float = inf) -> GammaPricer:
    """Return the pricer of a problem's class."""
    if problem.listed:
        return ListPricer(problem, most_listed)
    return NestedPricer(problem, clock) if problem.is_cut else TiltPricer(problem, clock)


def by_hull(problem: Problem, clock: Clock) -> Iterator[Answer]:
    """Solve exactly, by the convex hull."""
    yield _solved(problem, clock, pricer_for(problem, clock), _on_hull(problem))


def by_enumeration(problem: Problem, clock: Clock) -> Iterator[Answer]:
    """List the whole class, even the IC one, and take its hull."""
    yield _solved(problem, clock, ListPricer(problem), _on_hull(problem))


def by_program(backend: Backend, problem: Problem, clock: Clock) -> Iterator[Answer]:
    """Solve the LP over mixtures, generating its columns if the class is not a list."""
    if problem.listed and not problem.randomized:
        method = best_choice
        pricer = pricer_for(problem, clock)
    else:
        method = best_mixture
        pricer = pricer_for(problem, clock, ALL_AT_ONCE)
    master = partial(method, limits=problem.fair.gammas, backend=backend, clock=clock)
    yield _solved(problem, clock, pricer, master)


def by_hedge(
    problem: Problem,
    clock: Clock,
    *,
    nu: float = 1e-3,
    lambda_max: float = 20.0,
    theorem: bool = False,
) -> Iterator[Answer]:
    """Play Hedge, corrected: until the gap is nu, or for the theorem's rounds with a fixed cap."""
    options = hedge.settings(nu, lambda_max)
    pricer = pricer_for(problem, clock)
    if theorem:
        yield _play_once(problem, clock, pricer, *options, None)
    else:
        yield _solved(
            problem,
            clock,
            pricer,
            lambda candidates: hedge.until_close(candidates, problem, clock, *options),
        )


def by_printed_hedge(
    problem: Problem, clock: Clock, *, nu: float = 1e-2, lambda_max: float = 20.0
) -> Iterator[Answer]:
    """Play Algorithm 1 as printed."""
    options = hedge.settings(nu, lambda_max)
    yield _play_once(problem, clock, pricer_for(problem, clock), *options, problem.seed)


def _play_once(
    problem: Problem, clock: Clock, pricer: GammaPricer, nu: float, cap: float, seed: int | None
) -> Answer:
    pricer.complete()
    clock.built()
    return answer(
        problem, pricer, hedge.by_theorem(pricer.candidates, problem, clock, nu, cap, seed)
    )


def _on_hull(problem: Problem) -> Master:
    if problem.fair.between_gamma is not None:
        return lambda candidates: best_single(candidates, problem.fair.gammas, Prices.under_gamma())
    return lambda candidates: Hull.of(candidates).mix(problem.fair.gamma)


def _solved(problem: Problem, clock: Clock, pricer: GammaPricer, master: Master) -> Answer:
    """Find the best mixture; then, unless that is what is asked, the best single rule."""
    clock.built()
    mix = pricer.widened(generate(pricer, master))
    settled = (
        len(mix.members) == 1 and pricer.candidates.meeting(problem.fair.gammas)[mix.members[0]]
    )
    if not problem.randomized and not settled:
        pricer.seek(problem.fair.gamma)
        mix = best_single(pricer.candidates, problem.fair.gammas, mix.prices)
    return answer(problem, pricer, mix)


def _comparisons(problem: Problem, candidates: Candidates, mix: Mix) -> dict[str, Any]:
    """Set a result beside the best single classifier and the best mixture."""
    single = candidates.least_error(problem.fair.gammas)
    figures: dict[str, Any] = {}
    if problem.fair.between_gamma is None:
        exact = (
            Hull.of(candidates).mix(problem.fair.gamma)
            if mix.trace or not problem.randomized
            else mix
        )
        mixed = float(candidates.errors[exact.members] @ exact.weights)
        if exact is not mix and exact.prices.with_errors:
            figures["randomized_optimum"] = mixed
        if problem.listed and single < inf:
            figures["randomizing_gains"] = max(single - mixed, 0.0)
    return figures


def answer(problem: Problem, pricer: GammaPricer, mix: Mix) -> Answer:
    """Package a mixture of the pricer's classifiers."""
    rule = pricer.candidates.mixture(problem, mix.members, mix.weights)
    if pricer.cut_short:  # its evidence would bound only the classifiers that it had time for
        return Answer(rule if mix.prices.with_errors else None, claim="stopped")
    certificate = LagrangianCertificate(Multipliers.of(mix.prices), pricer.evidence())
    if not mix.prices.with_errors:
        return Answer(None, replace(certificate, fairest=rule), claim=mix.claim)
    figures = mix.figures | _comparisons(problem, pricer.candidates, mix)
    return Answer(rule, certificate, claim=mix.claim, figures=figures, trace=mix.trace)
