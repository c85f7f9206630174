"""The checked bound of a MILP under side constraints, from its relaxation's prices."""

import numpy as np

from ermopt.formulations.certificates.duals import EqualRows
from ermopt.formulations.certificates.priced_class import Band, PricedBands, relabelled
from ermopt.formulations.evidence import Certificate
from ermopt.formulations.models.scorecard_class import ScorecardClass
from ermopt.formulations.problems.kinds import Kind
from ermopt.formulations.problems.problem import Problem
from ermopt.formulations.problems.restrictions import Restrictions
from ermopt.formulations.programs.program import Program, row_scales
from ermopt.instances.arrays import Array
from ermopt.solvers.interface import Backend, Clock
from ermopt.solvers.scorecards.milp import proof_of_relaxation


def priced_relaxation(
    problem: Problem, program: Program, duals: Array, backend: Backend, clock: Clock
) -> Certificate:
    """Price the side constraints at their duals, and bound the plain problem that is left."""
    restrictions = Restrictions.of(problem)
    scales = row_scales(restrictions.rows.matrix)
    prices = np.maximum(-duals[-len(scales) :], 0) * scales
    no_gaps = np.empty(0)
    slopes, constant = restrictions.minorant(prices, True, 0.0, 1.0, no_gaps)
    plain, unit, floor = relabelled(problem, restrictions.amounts.T @ slopes)
    needed = (program.dual_bound(duals) - constant - floor) / unit
    proof = _BOUNDS.get(plain.kind, _by_class)(plain, needed, backend, clock)
    return PricedBands(prices, True, (Band(1.0, 0.0, no_gaps, proof),))


def _by_class(plain: Problem, needed: float, backend: Backend, clock: Clock) -> Certificate:
    return plain.hypotheses.proof(plain, plain.hypotheses.best(plain))


def _by_weights(plain: Problem, needed: float, backend: Backend, clock: Clock) -> Certificate:
    return proof_of_relaxation(ScorecardClass.of(plain), needed)


def _by_duals(plain: Problem, needed: float, backend: Backend, clock: Clock) -> Certificate:
    program = plain.program("auto")
    duals = backend.relax(program, clock.left).duals
    return EqualRows() if duals is None or program.certify is None else program.certify(duals)


# For the kinds that are NP-hard, a bound of `needed` that takes no search for the optimum.
_BOUNDS = {Kind.SCORECARD: _by_weights, Kind.FREE_IA: _by_duals}
