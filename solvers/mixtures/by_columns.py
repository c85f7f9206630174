"""From the best mixture under some limits to one rule that meets them itself."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from math import inf
from typing import Any

import numpy as np

from ermopt.formulations.certificates.duals import EqualRows
from ermopt.formulations.classes.free.definition import IncentiveCompatible
from ermopt.formulations.classifiers.classifier import Classifier
from ermopt.formulations.classifiers.listed import ListedRule
from ermopt.formulations.classifiers.mixture import Mixture
from ermopt.formulations.evidence import Certificate
from ermopt.formulations.problems.candidates import Prices
from ermopt.formulations.problems.constraints import Linear
from ermopt.formulations.problems.kinds import Kind
from ermopt.formulations.problems.problem import Problem
from ermopt.formulations.problems.restrictions import Restrictions
from ermopt.formulations.problems.solution import Answer
from ermopt.instances.arrays import Array
from ermopt.instances.errors import TooLargeError
from ermopt.solvers.interface import Backend, Clock
from ermopt.solvers.mixtures.between import breaks_between, inner_box, tangent
from ermopt.solvers.mixtures.by_gains import LearnerPricer, PlainPricer, PlainSolver
from ermopt.solvers.mixtures.cut_pricer import CutPricer
from ermopt.solvers.mixtures.generation import Column, Mix
from ermopt.solvers.mixtures.listed import ListPricer
from ermopt.solvers.mixtures.mixing_lp import best_mix, conflict
from ermopt.solvers.mixtures.nearest import by_halving, by_trials, eased
from ermopt.solvers.mixtures.pricing import LimitPricer, PoolPricer
from ermopt.solvers.mixtures.single import one_rule

_ATTEMPTS = 4  # pricing by tangents can miss a rule that the proof then finds
_MOST_TANGENTS = 12
_KNOWN_TRIALS = 2
_LISTED_AT_FIRST = 50
# Under a time limit, the shares of it by which rules are generated, and by which they are proved.
# The rest is for one rule and the check.
_GENERATING, _PROVING = 0.7, 0.85


def by_columns(
    plain: PlainSolver, problem: Problem, clock: Clock, /, master: Backend | None = None
) -> Iterator[Answer]:
    """Find the best mixture; then, unless that is what is asked, the best single rule.

    `plain` solves problems that have no limits.
    """
    run = _Run(plain, problem, clock)
    for answer in run.answers(master):
        if answer.classifier is None and run.in_conflict:
            answer = replace(answer, figures={"could_be_met_by": run.cures()})
        yield answer


def pricer_under_limits(
    restrictions: Restrictions, clock: Clock, plain: PlainSolver
) -> LimitPricer:
    """Return the pricer of a problem's class."""
    problem = restrictions.problem
    clocks = (clock.share(_GENERATING), clock.share(_PROVING))
    if problem.is_cut and problem.fairness is None:
        return CutPricer(restrictions, clocks[0])
    if not problem.hypotheses.exact:
        return LearnerPricer(restrictions, *clocks)
    with suppress(TooLargeError):
        return ListPricer(problem, _LISTED_AT_FIRST)
    return PlainPricer(restrictions, *clocks, plain)


class _Run:
    """One problem under its limits.

    Attributes
    ----------
    in_conflict : bool
        Whether no mixture was found that meets them.
    """

    def __init__(self, plain: PlainSolver, problem: Problem, clock: Clock) -> None:
        self._plain = plain
        self._problem = problem
        self._clock = clock
        self._restrictions = Restrictions.of(problem)
        self._pricer = pricer_under_limits(self._restrictions, clock, plain)
        self.in_conflict = False

    def answers(self, master: Backend | None = None) -> Iterator[Answer]:
        """Yield ever better answers."""
        problem = self._problem
        pricer = self._pricer
        restrictions = self._restrictions
        self._clock.built()
        if problem.kind is Kind.FREE_IA and (self._clock.limited or not problem.randomized):
            self._add_compatible_rule()
            if self._clock.limited and (start := pricer.best_single(restrictions)):
                yield Answer(start.rule(), EqualRows(), claim="stopped")
        no_mixture = self._phase_one()
        if no_mixture and no_mixture.certificate is None and self._add_within_between():
            no_mixture = self._phase_one()
        if no_mixture:
            self.in_conflict = True
            yield no_mixture
            return
        for _ in range(_ATTEMPTS):
            mix = best_mix(pricer, restrictions, master)
            proof, beaten = self._proved(mix.prices)
            if not beaten or mix.claim == "stopped":
                break
        yield from self._from_mixture(mix, proof)

    def _from_mixture(self, mix: Mix, proof: Certificate) -> Iterator[Answer]:
        problem = self._problem
        pricer = self._pricer
        restrictions = self._restrictions
        members = [pricer.column(place) for place in mix.members.tolist()]
        figures = {}
        if mix.claim != "stopped":
            mean = mix.weights @ np.array([member.outcomes for member in members])
            figures["shadow_prices"] = _shadow_prices(restrictions, mix.prices, mean)

        def answer(single: Column | None) -> Answer:
            rule = None if single is None else single.rule()
            if problem.randomized:
                rules = tuple(member.rule() for member in members)
                rule = Mixture.of(rules, mix.weights, problem.seed, rule)
            return Answer(rule, proof, None, "none" if rule is None else mix.claim, figures)

        best = pricer.best_single(restrictions)
        if not isinstance(pricer, PoolPricer):  # a list has no better rule to find
            yield answer(best)
        elif problem.randomized or (len(members) == 1 and best is not None):
            # Approving as few as possible is no stand-in for the mixture.
            yield answer(None if best is pricer.columns[0] and len(members) > 1 else best)
        else:
            if self._clock.limited:
                yield answer(best)
            if best is None:
                self._add_within_between()
            for single, tree in one_rule(pricer, restrictions, members, proof, self._clock):
                yield replace(answer(single), certificate=tree)

    def _proved(self, prices: Prices) -> tuple[Certificate, bool]:
        """Prove what some prices show; also return whether that came upon a cheaper rule."""
        before = self._pricer.candidates.lowest(prices)
        proof = self._pricer.proof(prices)
        return proof, self._pricer.candidates.lowest(prices) < before - 1e-9 * abs(before)

    def _phase_one(self) -> Answer | None:
        """Generate rules until a mixture meets the limits; if none does, return that answer."""
        for _ in range(_ATTEMPTS):
            if (prices := conflict(self._pricer, self._restrictions)) is None:
                return None
            proof, beaten = self._proved(prices)
            if not beaten:
                break
        if beaten and not conflict(self._pricer, self._restrictions):
            return None
        found = proof.check(self._problem.for_checker())
        if found.holds and found.value == inf:
            return Answer(None, proof, claim="infeasible")
        return Answer(None, claim="none")

    def _rule_for(self, other: Problem) -> Classifier | None:
        """Solve a related problem, in a part of the time."""
        *_, answer = _Run(self._plain, other, self._clock.share(0.25)).answers()
        return answer.classifier

    def _add_compatible_rule(self) -> None:
        """Start from the best IC rule found under the same limits, as a list of its reports."""
        problem = self._problem
        pricer = self._pricer
        compatible = problem.restated(hypotheses=IncentiveCompatible(), randomized=False)
        if isinstance(pricer, PoolPricer) and (rule := self._rule_for(compatible)) is not None:
            types = problem.types()
            outcomes = compatible.outcomes(rule)
            listed = ListedRule(types.relation, types.values[outcomes[types.ids]])
            pricer.add([Column.of(problem, listed)])

    def _add_within_between(self) -> bool:
        """Look for a rule that meets between_gamma; return whether any new one was found."""
        problem = self._problem
        pricer = self._pricer
        restrictions = self._restrictions
        if restrictions.groups is None or not isinstance(pricer, PlainPricer):
            return False

        def solve_under(rows: list[Linear]) -> Column | None:
            constraints = [*problem.constraints, *rows]
            linear = problem.restated(constraints=constraints, fairness=None, randomized=False)
            if (rule := self._rule_for(linear)) is None:
                return None
            pricer.add([column := Column.of(problem, rule)])
            return column

        count = len(pricer.columns)
        solve_under(inner_box(restrictions))
        if pricer.best_single(restrictions):
            return len(pricer.columns) > count
        tangents: list[Linear] = []
        latest: Column | None = pricer.column(int(pricer.candidates.errors.argmin()))
        while (
            latest
            and len(tangents) < _MOST_TANGENTS
            and breaks_between(restrictions, latest.outcomes)
        ):
            tangents.append(tangent(restrictions, latest.outcomes))
            latest = solve_under(tangents)
        return len(pricer.columns) > count

    def cures(self) -> list[dict[str, Any]]:
        """Give each limit's nearest value at which the problem, otherwise unchanged, is solved."""
        cures = []
        for place, limit in enumerate(self._restrictions.limits):
            if (nearest := self._nearest_limit(place)) is not None:
                cures.append({"constraint": limit.name, "nearest_limit": nearest})
        return cures

    def _nearest_limit(self, place: int) -> float | None:
        problem = self._problem
        pricer = self._pricer
        restrictions = self._restrictions
        limit = restrictions.limits[place]
        clock = self._clock

        def has_mixture(value: float) -> bool:
            return not conflict(pricer, eased(restrictions, place, value))

        def has_listed_rule(value: float) -> bool:
            return pricer.best_single(eased(restrictions, place, value)) is not None

        def is_solved(value: float) -> bool:
            return self._rule_for(problem.with_limit(place, value)) is not None

        if not isinstance(pricer, PoolPricer):
            return by_halving(limit, has_mixture if problem.randomized else has_listed_rule, clock)
        nearest = by_halving(limit, has_mixture, clock)
        if nearest is None or (problem.randomized and not restrictions.nonlinear):
            return nearest
        # The search is not exact here, so a value counts only if solving afresh finds a rule.
        values = (limit.value(1.0 * each.outcomes) for each in pricer.columns)
        known = sorted((v for v in values if v is not None), key=lambda v: abs(v - nearest))
        return by_trials(limit, nearest, known[:_KNOWN_TRIALS], is_solved, clock)


def _shadow_prices(
    restrictions: Restrictions, prices: Prices, outcomes: Array
) -> list[dict[str, Any]]:
    """Return d(objective)/d(limit), which rows that are linear in the limit give exactly."""
    records = []
    for limit, own in zip(restrictions.limits, restrictions.split(prices.duals), strict=True):
        step = abs(limit.limit) + 1
        at = limit.rows
        beyond = limit.rows_at(limit.limit + step)
        growth = (beyond.matrix - at.matrix) @ outcomes - (beyond.limits - at.limits)
        records.append({"constraint": limit.name, "price": float(own @ growth) / step})
    return records
