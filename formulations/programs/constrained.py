"""A plain program with the rows of its problem's side constraints."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from ermopt.formulations.certificates.certificate import Certificate
from ermopt.formulations.certificates.flow import FlowCertificate
from ermopt.formulations.certificates.priced_flow import PricedFlow
from ermopt.formulations.constraints import Rows
from ermopt.formulations.programs.program import Program, row_scales
from ermopt.instances.arrays import Array
from ermopt.instances.weights import whole_units


def with_constraints(plain: Callable[[Any], Program], problem: Any) -> Program:
    r"""Add :math:`A z \le b` on the outcomes z; for one rule, make an LP's variables whole."""
    program, rows = plain(problem), Rows.stacked([limit.rows for limit in problem.limits])
    scales, height = row_scales(rows.matrix), len(program.limits)
    if not problem.randomized and not program.integer.any():
        program = replace(program, integer=~program.integer)
    matrix = rows.matrix.multiply(scales[:, None]).tocsr() @ program.outcomes
    certify = program.certify

    def priced(duals: Array) -> Certificate:
        assert certify is not None
        proof = certify(duals[:height])
        if not isinstance(proof, FlowCertificate):
            return proof  # a bound without the constraints holds with them too
        unit = 1 / whole_units(problem.sample, problem.costs)[1] / proof.parts
        return PricedFlow(np.maximum(-duals[height:], 0) * scales, proof.flow, unit)

    return replace(program.with_rows(matrix, rows.limits * scales), certify=certify and priced)
