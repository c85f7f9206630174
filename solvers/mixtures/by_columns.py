"""From the best mixture under some limits to one rule that meets them itself."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from ermopt.formulations.certificates.duals import EqualRows
from ermopt.formulations.classes.free.definition import IncentiveCompatible
from ermopt.formulations.classifiers.classifier import Classifier
from ermopt.formulations.classifiers.listed import ListedRule
from ermopt.formulations.classifiers.mixture import Mixture
from ermopt.formulations.problems.constraints import Linear
from ermopt.formulations.problems.kinds import Kind
from ermopt.formulations.problems.problem import Problem
from ermopt.formulations.problems.restrictions import Restrictions
from ermopt.formulations.problems.solution import Answer
from ermopt.instances.arrays import Array
from ermopt.instances.errors import TooLargeError
from ermopt.solvers.interface import Backend, Clock
from ermopt.solvers.mixtures.between import inner_box, tangent
from ermopt.solvers.mixtures.columns import ColumnGeneration, Mix
from ermopt.solvers.mixtures.nearest import by_halving, by_trials, eased
from ermopt.solvers.mixtures.pricing import Column, CutPricer, ListPricer, Pricer, outcomes_of
from ermopt.solvers.mixtures.relabelling import LearnerPricer, PlainPricer
from ermopt.solvers.mixtures.single import one_rule

_MOST_TANGENTS = 12
_KNOWN_TRIALS = 4
_ATTEMPTS = 4  # pricing by tangents can miss a rule that the proof then finds

type PlainSolver = Callable[[Problem, Clock], Answer]


def by_columns(
    plain: PlainSolver,
    problem: Problem,
    clock: Clock,
    /,
    master: Backend | None = None,
    with_cures: bool = True,
) -> Iterator[Answer]:
    """Find the best mixture; then, unless that is what is asked, the best single rule.

    `plain` solves problems that have no limits.
    """
    restrictions = Restrictions.of(problem)
    # Under a limit, time is kept for the proof, for one rule and for the check.
    columns = ColumnGeneration(_pricer(restrictions, clock.share(0.85), plain), clock.share(0.7))
    clock.built()
    if problem.kind is Kind.FREE_IA and (clock.limited or not problem.randomized):
        columns.add(_compatible_rules(plain, problem, clock))
        if clock.limited and (start := columns.best_single(restrictions)):
            yield Answer(start.rule(), EqualRows(), claim="stopped")
    refusal = _infeasibility(columns, restrictions)
    if (
        refusal
        and refusal.certificate is None
        and _add_within_between(plain, columns, restrictions, clock)
    ):
        refusal = _infeasibility(columns, restrictions)
    if refusal:
        cures = _cures(plain, columns, restrictions, clock) if with_cures else []
        yield replace(refusal, figures={"could_be_met_by": cures})
        return
    for _ in range(_ATTEMPTS):
        proof, beaten = columns.proof((mix := columns.best(restrictions, master)).prices)
        if not beaten or not mix.converged:
            break
    used = np.flatnonzero(mix.shares > 1e-13)
    members, shares = [columns.columns[k] for k in used], mix.shares[used] / mix.shares[used].sum()
    mean = shares @ np.array(outcomes_of(members))
    figures = {"shadow_prices": _shadow_prices(mix, mean)} if mix.converged else {}

    claim = "feasible" if mix.converged else "stopped"

    def answer(single: Column | None) -> Answer:
        rule = single and single.rule()
        if problem.randomized:
            rules = tuple(member.rule() for member in members)
            rule = Mixture.of(rules, shares, problem.seed, rule)
        return Answer(rule, proof, None, claim if rule is not None else "none", figures)

    if isinstance(pricer := columns.pricer, ListPricer):
        place = restrictions.best_listed(pricer.listing(restrictions))[1]
        yield answer(None if place is None else pricer.column(place))
        return
    best = columns.best_single(restrictions)
    if problem.randomized or (len(members) == 1 and best is not None):
        # Approving as few as possible is no stand-in for the mixture.
        yield answer(None if best is columns.columns[0] and len(members) > 1 else best)
        return
    if clock.limited:
        yield answer(best)
    if best is None:
        _add_within_between(plain, columns, restrictions, clock)
    for single, better_proof in one_rule(columns, restrictions, members, proof, clock):
        yield replace(answer(single), certificate=better_proof)


def _compatible_rules(plain: PlainSolver, problem: Problem, clock: Clock) -> Iterator[Column]:
    """Yield the best IC rule found under the same limits, as a list of its people's reports."""
    compatible = problem.restated(hypotheses=IncentiveCompatible(), randomized=False)
    if (rule := _rule_found(plain, compatible, clock.share(0.25))) is not None:
        types, outcomes = problem.types(), compatible.outcomes(rule)
        yield Column.of(problem, ListedRule(types.relation, types.values[outcomes[types.ids]]))


def _pricer(restrictions: Restrictions, clock: Clock, plain: PlainSolver) -> Pricer:
    problem = restrictions.problem
    if problem.is_cut and problem.fairness is None:
        return CutPricer(problem)
    if not problem.hypotheses.exact:
        return LearnerPricer(problem, clock)
    with suppress(TooLargeError):
        return ListPricer(restrictions)
    return PlainPricer(problem, clock, plain)


def _rule_found(plain: PlainSolver, problem: Problem, clock: Clock) -> Classifier | None:
    *_, answer = by_columns(plain, problem, clock, with_cures=False)
    return answer.classifier


def _add_within_between(
    plain: PlainSolver, columns: ColumnGeneration, restrictions: Restrictions, clock: Clock
) -> bool:
    """Look for a rule that meets between_gamma; return whether any new one was found."""
    problem, count = restrictions.problem, len(columns.columns)
    if restrictions.groups is None or not isinstance(columns.pricer, PlainPricer):
        return False

    def solve_under(rows: list[Linear]) -> Column | None:
        linear = problem.restated(
            constraints=[*problem.constraints, *rows], fairness=None, randomized=False
        )
        if (rule := _rule_found(plain, linear, clock.share(0.25))) is None:
            return None
        columns.add([column := Column.of(problem, rule)])
        return column

    solve_under(inner_box(restrictions))
    tangents: list[Linear] = []
    latest: Column | None = min(columns.columns, key=lambda each: problem.errors(each.outcomes))
    while latest and len(tangents) < _MOST_TANGENTS and not columns.best_single(restrictions):
        tangents.append(tangent(restrictions, latest.outcomes))
        latest = solve_under(tangents)
    return len(columns.columns) > count


def _infeasibility(columns: ColumnGeneration, restrictions: Restrictions) -> Answer | None:
    """If no mixture is found that meets the limits, try to prove that there is none."""
    for _ in range(_ATTEMPTS):
        if (prices := columns.conflict(restrictions)) is None:
            return None
        proof, beaten = columns.proof(prices)
        if not beaten:
            break
    if beaten and not columns.conflict(restrictions):
        return None
    found = proof.check(restrictions.problem.for_checker())
    if found.holds and found.value == np.inf:
        return Answer(None, proof, claim="infeasible")
    return Answer(None, claim="none")


def _cures(
    plain: PlainSolver, columns: ColumnGeneration, restrictions: Restrictions, clock: Clock
) -> list[dict[str, Any]]:
    """Give each limit's nearest value at which this problem, with the rest unchanged, is solved."""
    cures = []
    for place, limit in enumerate(restrictions.limits):
        if (nearest := _nearest_limit(plain, columns, restrictions, place, clock)) is not None:
            cures.append({"constraint": limit.name, "nearest_limit": nearest})
    return cures


def _nearest_limit(
    plain: PlainSolver,
    columns: ColumnGeneration,
    restrictions: Restrictions,
    place: int,
    clock: Clock,
) -> float | None:
    problem, pricer, limit = restrictions.problem, columns.pricer, restrictions.limits[place]

    def has_mixture(value: float) -> bool:
        return not columns.conflict(eased(restrictions, place, value))

    def has_listed_rule(value: float) -> bool:
        assert isinstance(pricer, ListPricer)
        looser = eased(restrictions, place, value)
        return looser.best_listed(pricer.listing(looser))[1] is not None

    def is_solved(value: float) -> bool:
        return _rule_found(plain, problem.with_limit(place, value), clock.share(0.3)) is not None

    if isinstance(pricer, ListPricer):
        return by_halving(limit, has_mixture if problem.randomized else has_listed_rule, clock)
    nearest = by_halving(limit, has_mixture, clock)
    if nearest is None or (problem.randomized and not restrictions.nonlinear):
        return nearest
    # The search is not exact here, so a value counts only if solving afresh finds a rule.
    values = (limit.value(1.0 * each.outcomes) for each in columns.columns)
    known = sorted((v for v in values if v is not None), key=lambda v: abs(v - nearest))
    return by_trials(limit, nearest, known[:_KNOWN_TRIALS], is_solved, clock)


def _shadow_prices(mix: Mix, outcomes: Array) -> list[dict[str, Any]]:
    """Return d(objective)/d(limit), which rows that are linear in the limit give exactly."""
    restrictions, records = mix.prices.restrictions, []
    for limit, own in zip(restrictions.limits, restrictions.split(mix.prices.rows), strict=True):
        step, total = abs(limit.limit) + 1, restrictions.problem.sample.total
        at, beyond = limit.rows, limit.rows_at(limit.limit + step)
        growth = (beyond.matrix - at.matrix) @ outcomes - (beyond.limits - at.limits)
        records.append({"constraint": limit.name, "price": float(own @ growth) / step / total})
    return records
