"""The programs that show why another has no optimum."""

from dataclasses import replace
from math import inf

import numpy as np

from ermopt.formulations.programs.program import Program


def feasibility(program: Program) -> Program:
    """Ask only for a point."""
    return replace(program, costs=np.zeros(len(program.costs)), offset=0.0, squares=None)


def least_breach(program: Program) -> Program:
    """State the LP that breaks the rows least in sum. If it must, its duals prove that."""
    from scipy import sparse

    identity = sparse.identity(len(program.limits), format="csc")
    breaches = sparse.hstack([-identity, identity[:, program.equal]])
    count = breaches.shape[1]
    costs = np.append(np.zeros(len(program.costs)), np.ones(count))
    return Program(
        costs,
        sparse.csr_array(sparse.hstack([program.matrix, breaches])),
        program.limits,
        program.equal,
        lower=np.append(program.lower, np.zeros(count)),
        upper=np.append(program.upper, np.full(count, inf)),
        integer=np.zeros(len(costs), bool),
    )


def steepest_ray(program: Program) -> Program:
    """State the LP for the direction that lowers the objective most, of those that never end."""
    linear = True if program.squares is None else program.squares == 0
    return Program(
        program.costs,
        program.matrix,
        np.zeros(len(program.limits)),
        program.equal,
        lower=np.where(np.isinf(program.lower) & linear, -1.0, 0.0),
        upper=np.where(np.isinf(program.upper) & linear, 1.0, 0.0),
        integer=np.zeros(len(program.costs), bool),
    )
