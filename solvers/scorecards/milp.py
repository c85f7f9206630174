"""Scorecards through a MILP back end, with every answer recomputed exactly."""

from collections.abc import Iterator
from dataclasses import replace
from math import ceil

import numpy as np

from ermopt.formulations.certificates.duals import EqualRows
from ermopt.formulations.classes.scorecards.milp import weight_bounds, weights_at
from ermopt.formulations.evidence import Certificate
from ermopt.formulations.models.scorecard_class import ScorecardClass
from ermopt.formulations.problems.formulation import Formulation
from ermopt.formulations.problems.problem import Problem
from ermopt.formulations.problems.solution import Answer, rounded_up
from ermopt.formulations.programs.program import Program
from ermopt.instances.arrays import Array
from ermopt.solvers.interface import Backend, Clock
from ermopt.solvers.scorecards.climbing import climb
from ermopt.solvers.scorecards.routes import bound_at_least

_SOLVER_NOISE = 1e-9
_BOUNDING_STEPS = 2e8  # about a second


def solve_scorecards(
    problem: Problem, clock: Clock, backend: Backend, formulation: Formulation
) -> Iterator[Answer]:
    """Solve the MILP; if its weights do worse than it promised, exclude them and solve again.

    That happens when the solver's tolerances, or the program's rounding, hide an error.
    """
    cards = ScorecardClass.of(problem)
    units = cards.types.weights
    total = cards.types.total
    weights, cost = climb(cards, cards.smallest, clock)
    if clock.limited:
        yield Answer(cards.rule(weights), EqualRows(), claim="stopped")
    program = formulation.build(problem)
    clock.built()
    relaxed = backend.relax(program, clock.left).duals
    relaxation = 0.0 if relaxed is None else program.dual_bound(relaxed)
    boxes = [(relaxation, cards.least, cards.most)]
    proof = proof_of_relaxation(cards, relaxation)
    if clock.limited:
        yield Answer(cards.rule(weights), proof, claim="stopped")
    unit = units.exact / units.scale
    margin = 0.1 * problem.tolerance * total
    while boxes := [box for box in boxes if rounded_up(box[0], unit) < cost / units.scale - margin]:
        bound, least, most = boxes.pop()
        result = backend.solve(_within(program, least, most), clock.left)
        bound = max(bound, result.bound or 0.0)
        if result.x is not None:
            found = weights_at(cards, result.x)
            better, lower = climb(cards, found, clock)
            if lower < cost:
                weights, cost = better, lower
        if result.x is None or result.claim != "optimal":
            boxes.append((bound, least, most))
            break
        boxes += [(bound, *box) for box in _around(found, least, most)]
    bound = min([cost / units.scale, *(box[0] for box in boxes)])
    figures = {"relaxation": relaxation / total}
    if not boxes:
        figures["integrality_gap"] = max(bound - relaxation, 0.0) / total
    yield Answer(
        cards.rule(weights), proof, bound / total, "stopped" if boxes else "optimal", figures
    )


def proof_of_relaxation(cards: ScorecardClass, relaxation: float) -> Certificate:
    """Prove a bound as high as the MILP's relaxation, without the checker trusting that program.

    Big M makes the relaxation weak, so the search over weights soon passes it.
    """
    units = cards.types.weights
    target = ceil(relaxation * units.scale * (1 - _SOLVER_NOISE))
    if target <= units.cost(units.net > 0):
        return EqualRows()
    return bound_at_least(cards, target, _BOUNDING_STEPS) or EqualRows()


def _within(program: Program, least: Array, most: Array) -> Program:
    lower = program.lower.copy()
    upper = program.upper.copy()
    block = program.blocks["weight"]
    lower[block], upper[block] = weight_bounds(least, most)
    return replace(program, lower=lower, upper=upper)


def _around(point: Array, least: Array, most: Array) -> Iterator[tuple[Array, Array]]:
    """Cover a box, less one point, with smaller boxes."""
    axis = np.arange(len(point))
    for k in axis:
        low = np.where(axis < k, point, least)
        high = np.where(axis < k, point, most)
        if point[k] > least[k]:
            yield low, np.where(axis == k, point - 1, high)
        if point[k] < most[k]:
            yield np.where(axis == k, point + 1, low), high
