"""Tiers, by any solver of their stack."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

from ermopt.formulations.certificates.stacked import StackedProof
from ermopt.formulations.models.stack import Stack
from ermopt.formulations.problems.problem import Problem
from ermopt.formulations.problems.solution import Answer
from ermopt.solvers.interface import Clock

type Run = Callable[[Problem, Clock], Iterator[Answer]]


def by_stacking(run: Run, problem: Problem, clock: Clock, /) -> Iterator[Answer]:
    """Solve the yes-or-no problem on the stack by `run`, and put each answer in terms of tiers."""
    stack = problem.hypotheses.model(problem)
    assert isinstance(stack, Stack)
    factor = stack.problem.sample.total / problem.sample.total
    for answer in run(stack.problem, clock):
        rule, proof = answer.classifier, answer.certificate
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
