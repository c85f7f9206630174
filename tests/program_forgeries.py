"""False results of programs. Each is keyed by a check, and fails that one alone."""

from dataclasses import replace

import numpy as np

import ermopt
from ermopt.formulations.programs.checking import Offer, conclude_program


def knapsack(integer=False):
    """Minimise -5a - 4b - 3c with 4a + 3b + 2c <= 6: -8 as a MILP, and -8.25 as an LP."""
    builder = ermopt.Builder()
    x = builder.variables("take", np.array([-5.0, -4.0, -3.0]), integer=integer)
    builder.rows(np.array([6.0]), (0, x, np.array([4.0, 3.0, 2.0])))
    return builder.program()


BEST = np.array([0.25, 1, 1])
DUALS = np.array([-1.25])


def offered(x=BEST, duals=DUALS, **more):
    return conclude_program(knapsack(), Offer(x, duals, **more))


def _barely_over():
    """A breach inside the tolerance, on a row whose price makes it worth a great deal."""
    builder = ermopt.Builder()
    x = builder.variables("x", np.array([-1.0]), 0, 1e6)
    y = builder.variables("y", np.zeros(1), 1, 1)
    builder.rows(np.ones(1), (0, x, 1e-5), (0, y, 1.0))
    program = builder.program()
    return program, conclude_program(program, Offer(np.array([0.005, 1]), np.array([-1e5])))


def _of_knapsack(make):
    return lambda: (knapsack(), make())


PROGRAM_FORGERIES = {
    "problem.same": lambda: (replace(knapsack(), upper=np.array([2.0, 1, 1])), offered()),
    "point.feasible": _of_knapsack(lambda: offered(np.array([1.0, 1, 0]), None)),
    "bound.valid": _barely_over,
    "answer.fits": _of_knapsack(lambda: replace(offered(), duals=np.zeros(2))),
    "answer.exists": _of_knapsack(lambda: offered(None, infeasible=True)),
    "stated.status": _of_knapsack(lambda: replace(offered(np.zeros(3)), status="optimal")),
    "stated.objective": _of_knapsack(lambda: replace(offered(np.zeros(3)), objective=-8.0)),
    "stated.checked_bound": _of_knapsack(lambda: replace(offered(), checked_bound=-8.0)),
    "stated.bound": _of_knapsack(lambda: replace(offered(np.zeros(3)), bound=0.0)),
    "stated.proof": _of_knapsack(lambda: replace(offered(), proof="solver")),
    "stated.figures": _of_knapsack(
        lambda: replace(offered(np.zeros(3)), residuals=offered().residuals)
    ),
}
