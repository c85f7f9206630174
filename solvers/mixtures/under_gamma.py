"""The routes to fair ERM: a way to mix classifiers, and an oracle that supplies them."""

from collections.abc import Callable, Iterator
from math import inf
from typing import Any

from ermopt.formulations.certificates.lagrangian import LagrangianCertificate
from ermopt.formulations.problems.candidates import Candidates, Multipliers
from ermopt.formulations.problems.problem import Problem
from ermopt.formulations.problems.solution import Answer
from ermopt.solvers.interface import Backend, Clock
from ermopt.solvers.mixtures import hedge
from ermopt.solvers.mixtures.hull import Hull, Mix, best_single
from ermopt.solvers.mixtures.mixture_lp import best_choice, best_mixture
from ermopt.solvers.mixtures.nested import NestedOracle
from ermopt.solvers.mixtures.oracles import LearnerOracle, ListedOracle, Oracle


def oracle_for(problem: Problem, clock: Clock) -> Oracle:
    """Return the oracle of a problem's class."""
    if problem.listed:
        return ListedOracle(problem)
    return NestedOracle(problem, clock) if problem.is_cut else LearnerOracle(problem, clock)


def by_hull(problem: Problem, clock: Clock) -> Iterator[Answer]:
    """Solve exactly, by the convex hull."""
    yield _generate(problem, clock, oracle_for(problem, clock), _on_hull(problem))


def by_enumeration(problem: Problem, clock: Clock) -> Iterator[Answer]:
    """List the whole class, even the IC one, and take its hull."""
    yield _generate(problem, clock, ListedOracle(problem), _on_hull(problem))


def by_program(backend: Backend, problem: Problem, clock: Clock) -> Iterator[Answer]:
    """Solve the LP over mixtures, generating its columns if the class is not a list."""
    method = best_choice if problem.listed and not problem.randomized else best_mixture
    oracle = oracle_for(problem, clock)
    yield _generate(
        problem,
        clock,
        oracle,
        lambda candidates: method(candidates, problem.fair.gammas, backend, clock),
    )


def by_hedge(
    problem: Problem,
    clock: Clock,
    *,
    nu: float = 1e-3,
    lambda_max: float = 20.0,
    theorem: bool = False,
) -> Iterator[Answer]:
    """Play Hedge, corrected: until the gap is nu, or for the theorem's rounds with a fixed cap."""
    options, oracle = hedge.settings(nu, lambda_max), oracle_for(problem, clock)
    if theorem:
        yield _play_once(problem, clock, oracle, *options, None)
    else:
        yield _generate(
            problem,
            clock,
            oracle,
            lambda candidates: hedge.until_close(candidates, problem, clock, *options),
        )


def by_printed_hedge(
    problem: Problem, clock: Clock, *, nu: float = 1e-2, lambda_max: float = 20.0
) -> Iterator[Answer]:
    """Play Algorithm 1 as printed."""
    options = hedge.settings(nu, lambda_max)
    yield _play_once(problem, clock, oracle_for(problem, clock), *options, problem.seed)


def _play_once(
    problem: Problem, clock: Clock, oracle: Oracle, nu: float, cap: float, seed: int | None
) -> Answer:
    oracle.complete()
    clock.built()
    return answer(
        problem, oracle, hedge.by_theorem(oracle.candidates, problem, clock, nu, cap, seed)
    )


def _on_hull(problem: Problem) -> Callable[[Candidates], Mix]:
    if problem.fair.between_gamma is not None:
        return lambda candidates: best_single(candidates, problem.fair.gammas, Multipliers())
    return lambda candidates: Hull.of(candidates).mix(problem.fair.gamma)


def _generate(
    problem: Problem, clock: Clock, oracle: Oracle, master: Callable[[Candidates], Mix]
) -> Answer:
    """Alternate between mixing and pricing, until no classifier would improve the mixture."""
    clock.built()
    mix = master(oracle.candidates)
    while oracle.improve(mix.multipliers):
        mix = master(oracle.candidates)
    settled = (
        len(mix.members) == 1 and oracle.candidates.meeting(problem.fair.gammas)[mix.members[0]]
    )
    if not problem.randomized and not settled:
        oracle.seek(problem.fair.gamma)
        mix = best_single(oracle.candidates, problem.fair.gammas, mix.multipliers)
    return answer(problem, oracle, mix)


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
        if exact is not mix and exact.multipliers.error:
            figures["randomized_optimum"] = mixed
        if problem.listed and single < inf:
            figures["randomizing_gains"] = max(single - mixed, 0.0)
    return figures


def answer(problem: Problem, oracle: Oracle, mix: Mix) -> Answer:
    """Package a mixture of the oracle's classifiers."""
    rule = oracle.candidates.mixture(problem, mix.members, mix.weights)
    if oracle.cut_short:  # its evidence would bound only the classifiers that it had time for
        return Answer(rule if mix.multipliers.error else None, claim="stopped")
    if not mix.multipliers.error:
        return Answer(
            None, LagrangianCertificate(mix.multipliers, oracle.evidence(), rule), claim=mix.claim
        )
    certificate = LagrangianCertificate(mix.multipliers, oracle.evidence())
    figures = mix.figures | _comparisons(problem, oracle.candidates, mix)
    return Answer(rule, certificate, claim=mix.claim, figures=figures, trace=mix.trace)
