"""Answers that need no solver."""

from dataclasses import replace

import numpy as np

from ermopt.formulations.certificates.certificate import Certificate
from ermopt.formulations.certificates.duals import EqualRows
from ermopt.formulations.certificates.given import Given
from ermopt.formulations.certificates.infeasibility import ForcedPair, NoCandidate
from ermopt.formulations.certificates.rules import evaluate
from ermopt.formulations.classifiers.constant import Constant
from ermopt.formulations.classifiers.listed import ListedRule
from ermopt.formulations.hypotheses import Finite
from ermopt.formulations.kinds import STRATEGIC, Kind
from ermopt.formulations.problem import Problem
from ermopt.formulations.solution import Answer
from ermopt.formulations.strategic.closure import Closure
from ermopt.formulations.strategic.finite_class import FiniteClass
from ermopt.formulations.strategic.problems import ICERM, StrategicERM
from ermopt.formulations.strategic.scorecard_class import ScorecardClass
from ermopt.instances.arrays import Array, mask_of
from ermopt.instances.reporting.order import order_of


def contradiction(problem: Problem) -> Certificate | None:
    """Return a proof of infeasibility that is quick to find, if there is one."""
    if not isinstance(problem, ICERM):
        return None
    if problem.kind is Kind.FINITE:
        return None if len(FiniteClass.of(problem).allowed) else NoCandidate()
    required, barred = problem.forced
    if not len(required) or not len(barred):
        return None
    order = order_of(problem.relation, problem.sample.X)

    def reaching(rows: Array) -> Array:
        return order.above(mask_of(order.point[rows], len(order)))[order.point]

    if not len(clash := barred[reaching(required)[barred]]):
        return None
    while len(required) > 1:  # halve the suspects until one is left
        half, rest = np.array_split(required, 2)
        required = half if reaching(half)[clash[0]] else rest
    return ForcedPair(int(required[0]), int(clash[0]))


def fallback(problem: Problem) -> Answer:
    """Return an answer that takes no time to find."""
    if (proof := contradiction(problem)) is not None:
        return Answer(None, proof)
    answer = _quick_rule(problem)
    if (
        problem.constraints
        and answer.classifier
        and not evaluate(Given(problem), answer.classifier).holds
    ):
        answer = Answer(None)
    return replace(answer, certificate=EqualRows()) if problem.kind in STRATEGIC else answer


def _quick_rule(problem: Problem) -> Answer:
    if isinstance(problem, StrategicERM):
        if any(map(len, problem.forced)):
            closure = Closure.of(problem)
            return Answer(
                closure.rule(closure.order.above(mask_of(closure.required, len(closure.order))))
            )
        if problem.kind is Kind.FINITE:
            return Answer(FiniteClass.of(problem).best.classifier)
        if problem.kind is Kind.SCORECARD:
            cards = ScorecardClass.of(problem)
            return Answer(cards.rule(cards.smallest))
        if problem.observed:
            return Answer(ListedRule(problem.relation, np.empty((0, len(problem.relation.names)))))
    elif isinstance(getattr(problem, "hypotheses", None), Finite):
        return Answer(None)
    given = Given(problem)
    found = {rule: evaluate(given, rule) for rule in (Constant(False), Constant(True))}
    allowed = (rule for rule in found if found[rule].holds)
    return Answer(min(allowed, key=lambda rule: found[rule].value, default=None))
