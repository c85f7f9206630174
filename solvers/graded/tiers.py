"""Tiers, by any solver of their stack."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any, override

from ermopt.formulations.certificates.stacked import StackedProof
from ermopt.formulations.models.stack import Stack
from ermopt.formulations.problems.problem import Problem
from ermopt.formulations.problems.solution import Answer
from ermopt.solvers.interface import Clock

type Run = Callable[[Problem, Clock], Iterator[Answer]]


class _StackClock(Clock):
    """The same time, with progress put in terms of the tiers' objective."""

    def __init__(self, clock: Clock, stack: Stack) -> None:
        vars(self).update(vars(clock))
        self._clock = clock
        self._stack = stack

    @override
    def built(self) -> None:
        self._clock.built()

    @override
    def progress(self, error: float | None = None, bound: float | None = None) -> None:
        self._clock.progress(*(v if v is None else self._stack.as_tiers(v) for v in (error, bound)))


def by_stacking(run: Run, problem: Problem, clock: Clock, /) -> Iterator[Answer]:
    """Solve the yes-or-no problem on the stack by `run`, and put each answer in terms of tiers."""
    stack = problem.hypotheses.model(problem)
    assert isinstance(stack, Stack)
    factor = stack.problem.sample.total / problem.sample.total
    for answer in run(stack.problem, _StackClock(clock, stack)):
        rule = answer.classifier
        proof = answer.certificate
        figures: dict[str, Any] = dict(answer.figures)
        if "shadow_prices" in figures:
            prices = figures["shadow_prices"]
            figures["shadow_prices"] = [p | {"price": p["price"] * factor} for p in prices]
        yield replace(
            answer,
            classifier=None if rule is None else stack.rule(rule),
            certificate=None if proof is None else StackedProof(proof),
            bound=None if answer.bound is None else stack.as_tiers(answer.bound),
            figures=figures,
        )
