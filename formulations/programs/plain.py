"""What plain programs share: each row's outcome, and a way back that keeps to it."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from ermopt.formulations.classifiers.classifier import Classifier
from ermopt.formulations.programs.builder import Builder
from ermopt.formulations.programs.program import LOOSEST, Program, as_point
from ermopt.instances.arrays import Array
from ermopt.instances.errors import InputError

SMALLER_FORM = 'use fewer rows, or the smaller formulation "auto", to which no row can be added'


def as_plain(
    builder: Builder, outcomes: Any, decode: Callable[[Array], Classifier], **fields: Any
) -> Program:
    """Assemble a program whose `decode` is given only points that meet it."""
    program = builder.program(outcomes=outcomes, **fields)

    def checked(point: Any) -> Classifier:
        x = as_point(point, len(program.costs))
        if (excess := program.relaxed().violation(x)) > LOOSEST:
            raise InputError(f"The point breaks the program by {excess:.3g}, so it is no rule.")
        if program.violation(x) > LOOSEST:
            raise InputError("The point is fractional, so it is no rule; solve it as a MILP.")
        return decode(x)

    return replace(program, decode=checked)


def selecting(variables: Array, eligible: Array, width: int) -> Any:
    """Return the matrix that gives each `eligible` row its variable, and the others 0."""
    from scipy import sparse

    rows = np.flatnonzero(eligible)
    return sparse.csr_array((np.ones(len(rows)), (rows, variables[rows])), (len(eligible), width))
