"""The programs for tiers: those of their stack."""

from dataclasses import replace

import numpy as np

from ermopt.formulations.certificates.stacked import StackedProof
from ermopt.formulations.classifiers.classifier import Classifier
from ermopt.formulations.classifiers.mixture import Mixture
from ermopt.formulations.models.stack import Stack
from ermopt.formulations.problems.problem import Problem
from ermopt.formulations.programs.plain import selecting
from ermopt.formulations.programs.program import Program
from ermopt.instances.arrays import Array, Sparse
from ermopt.instances.errors import InputError


def tier_program(formulation: str, problem: Problem) -> Program:
    r"""State the LP, with u[i, k] = 1 if point i gets tier k or more. Under limits, u is integer.

    .. math:: \min \sum_{i,k} (C_{ik} - C_{i,k-1}) u_{ik} \quad \text{with} \quad
              u_{tail,k} \le u_{head,k},\ u_{i,k+1} \le u_{ik},\ 0 \le u \le 1
    """
    stack = problem.hypotheses.model(problem)
    assert isinstance(stack, Stack)
    program = stack.problem.program(formulation)
    certify = program.certify

    def decode(x: Array) -> Classifier:
        assert program.decode is not None
        if isinstance(rule := program.decode(x), Mixture):
            raise InputError("The point is fractional, so it is no rule; solve it as a MILP.")
        return stack.rule(rule)

    return replace(
        program,
        offset=program.offset + stack.offset,
        total=problem.sample.total,
        outcomes=None if program.outcomes is None else _tiers(stack, program.outcomes),
        decode=decode,
        certify=None if certify is None else lambda duals: StackedProof(certify(duals)),
    )


def _tiers(stack: Stack, by_layer: Sparse) -> Sparse:
    """Add up each row's layers."""
    rows = stack.placement.rows
    problem = stack.placement.problem
    owners = np.tile(rows, by_layer.shape[0] // len(rows))
    adding = selecting(owners, np.ones(len(owners), bool), len(problem.sample)).T
    return (adding @ by_layer).tocsr()
