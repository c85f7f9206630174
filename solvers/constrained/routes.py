"""From the best mixture under some limits to one rule that meets them itself."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from ermopt.formulations.certificates.duals import EqualRows
from ermopt.formulations.certificates.given import Given
from ermopt.formulations.classifiers.listed import ListedRule
from ermopt.formulations.classifiers.mixture import Mixture
from ermopt.formulations.kinds import CUTS, Kind
from ermopt.formulations.restrictions import Restrictions
from ermopt.formulations.solution import Answer
from ermopt.formulations.strategic.problems import ICERM
from ermopt.instances.arrays import Array
from ermopt.instances.errors import TooLargeError
from ermopt.solvers.constrained.columns import ColumnGeneration, Mix
from ermopt.solvers.constrained.pricing import Column, CutPricer, ListPricer, Pricer, outcomes_of
from ermopt.solvers.constrained.relabelling import LearnerPricer, PlainPricer
from ermopt.solvers.constrained.single import one_rule
from ermopt.solvers.interface import Backend, Clock

_ATTEMPTS = 4  # pricing by tangents can miss a rule that the proof then finds

type PlainSolver = Callable[[Any, Clock], Answer]


def by_columns(
    plain: PlainSolver, problem: Any, clock: Clock, /, master: Backend | None = None
) -> Iterator[Answer]:
    """Find the best mixture; then, unless that is what is asked, the best single rule.

    `plain` solves problems that have no limits.
    """
    restrictions = Restrictions.of(problem)
    # Under a limit, time is kept for the proof, for one rule and for the check.
    columns = ColumnGeneration(_pricer(restrictions, clock.share(0.75), plain), clock.share(0.55))
    clock.built()
    if problem.kind is Kind.FREE_IA and (clock.limited or not problem.randomized):
        columns.add(_compatible_rules(plain, problem, clock))
        if clock.limited and (start := columns.best_single(restrictions)):
            yield Answer(start.rule(), EqualRows(), claim="stopped")
    if refusal := infeasibility(columns, restrictions):
        yield refusal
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
            rule = Mixture.of(rules, shares, getattr(problem, "seed", 0), rule)
        return Answer(rule, proof, None, claim if rule is not None else "none", figures)

    if isinstance(pricer := columns.pricer, ListPricer):
        place = pricer.listing(restrictions).best_single(restrictions)[1]
        yield answer(None if place is None else pricer.column(place))
        return
    best = columns.best_single(restrictions)
    if problem.randomized or (len(members) == 1 and best is not None):
        # Approving as few as possible is no stand-in for the mixture.
        yield answer(None if best is columns.columns[0] and len(members) > 1 else best)
        return
    if clock.limited:
        yield answer(best)
    for single, better_proof in one_rule(columns, restrictions, members, proof, clock):
        yield replace(answer(single), certificate=better_proof)


def _compatible_rules(plain: PlainSolver, problem: Any, clock: Clock) -> Iterator[Column]:
    """Yield the best IC rule found under the same limits, as a list of its people's reports."""
    compatible = ICERM(problem.sample, problem.reporting, **problem.settings)
    *_, answer = by_columns(plain, compatible, clock.share(0.25))
    if answer.classifier is not None:
        types, outcomes = problem.types(), compatible.outcomes(answer.classifier)
        yield Column.of(problem, ListedRule(types.relation, types.values[outcomes[types.ids]]))


def _pricer(restrictions: Restrictions, clock: Clock, plain: PlainSolver) -> Pricer:
    problem = restrictions.problem
    if problem.kind in CUTS:
        return CutPricer(problem)
    if getattr(problem, "learned", False):
        return LearnerPricer(problem, clock)
    if getattr(problem, "strategic", problem) is not None:
        with suppress(TooLargeError):
            return ListPricer(restrictions)
        return PlainPricer(problem, clock, plain)
    return ListPricer(restrictions)


def infeasibility(columns: ColumnGeneration, restrictions: Restrictions) -> Answer | None:
    """If no mixture is found that meets the limits, prove it, and say how far to ease each."""
    for _ in range(_ATTEMPTS):
        if (prices := columns.conflict(restrictions)) is None:
            return None
        proof, beaten = columns.proof(prices)
        if not beaten:
            break
    if beaten and not columns.conflict(restrictions):
        return None
    nearest = (
        {"constraint": limit.name, "nearest_limit": columns.nearest_limit(restrictions, k)}
        for k, limit in enumerate(restrictions.limits)
    )
    figures = {"could_be_met_by": [each for each in nearest if each["nearest_limit"] is not None]}
    found = proof.check(Given(restrictions.problem))
    if found.holds and found.value == np.inf:
        return Answer(None, proof, claim="infeasible", figures=figures)
    return Answer(None, claim="none", figures=figures)


def _shadow_prices(mix: Mix, outcomes: Array) -> list[dict[str, Any]]:
    """Return d(objective)/d(limit), which rows that are linear in the limit give exactly."""
    restrictions, records = mix.prices.restrictions, []
    for limit, own in zip(restrictions.limits, restrictions.split(mix.prices.rows), strict=True):
        step, total = abs(limit.limit) + 1, restrictions.problem.sample.total
        at, beyond = limit.rows, limit.rows_at(limit.limit + step)
        growth = (beyond.matrix - at.matrix) @ outcomes - (beyond.limits - at.limits)
        records.append({"constraint": limit.name, "price": float(own @ growth) / step / total})
    return records
