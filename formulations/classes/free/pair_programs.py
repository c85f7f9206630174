"""MILPs on outcomes whose duals are amounts of inequalities that a `ProofTree` can hold."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from ermopt.formulations.certificates.tree import Inequalities
from ermopt.formulations.classifiers.classifier import Classifier
from ermopt.formulations.classifiers.listed import ListedRule
from ermopt.formulations.problems.problem import Problem
from ermopt.formulations.programs.builder import Builder, refuse_if_large
from ermopt.formulations.programs.plain import selecting
from ermopt.formulations.programs.program import Program
from ermopt.instances.arrays import Array, runs


class PairProgram(NamedTuple):
    """A program whose first variables are outcomes.

    Attributes
    ----------
    people : ndarray
        Whose those outcomes are, named as in a flow.
    rows : slice
        The rows that are the `inequalities`.
    """

    program: Program
    people: Array
    rows: slice
    inequalities: Inequalities


def as_pairs(tails: Array, heads: Array) -> Inequalities:
    """Say that each tail gets in through a report open to its head only if the head is in."""
    ones = np.ones(len(tails), np.int64)
    return Inequalities(ones, tails * ones, heads * ones, ones == 0)


def add_shared_reports(
    builder: Builder, y: Array, i: Array, v: Array, leaks: Any, z: Array
) -> tuple[slice, Array, Array]:
    r"""Add :math:`\sum_{v \in N(i) \cap N(j)} y_{iv} \le z_j`; return its rows, and their i and j.

    `leaks` is a sparse matrix of reports by the people j who can make them.
    """
    ways, steps = runs(np.diff(leaks.indptr)[v])
    j = leaks.indices[leaks.indptr[v[ways]] + steps]
    pairs, row = np.unique(i[ways] * np.int64(len(z)) + j, return_inverse=True)
    i, j = np.divmod(pairs, max(len(z), 1))
    return builder.rows(0.0 * pairs, (row, y[ways], 1), (np.arange(len(j)), z[j], -1)), i, j


def two_sided_milp(
    problem: Problem, most: int
) -> tuple[PairProgram, Callable[[Array], Classifier]]:
    """State the strong program for everyone, so that it holds under side constraints.

    Also return the way from its outcomes to a rule.
    """
    types = problem.types()
    builder = Builder()
    weights = types.weights
    everyone = np.arange(len(types.ids))
    reports = types.reports(everyone, problem.responding.observed)
    open_to = types.incidence(reports, everyone)
    refuse_if_large((np.diff(open_to.indptr).astype(float) ** 2).sum(), "use fewer rows", most)
    v, i = open_to.nonzero()
    z = builder.variables("admit", -weights.net / weights.scale, integer=True)
    y = builder.variables("enter", np.zeros(len(i)))
    builder.rows(0.0 * everyone, (everyone, z, 1), (i, y, -1), equal=True)
    rows, tails, heads = add_shared_reports(builder, y, i, v, open_to, z)
    program = builder.program(
        offset=weights.cost([]) / weights.scale,
        outcomes=selecting(z[types.of_row], problem.eligible, len(z) + len(y)),
    )

    def rule(admitted: Array) -> Classifier:
        useful = np.diff(open_to.indptr) > 0
        return ListedRule(types.relation, reports[useful & (open_to @ ~admitted == 0)])

    return PairProgram(program, types.ids, rows, as_pairs(types.ids[tails], types.ids[heads])), rule
