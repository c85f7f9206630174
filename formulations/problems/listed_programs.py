"""The programs of any class that is a list: a share for each of its rules."""

from collections.abc import Sequence
from dataclasses import replace
from math import inf
from typing import TYPE_CHECKING

import numpy as np

from ermopt.formulations.classifiers.classifier import Classifier
from ermopt.formulations.classifiers.mixture import Mixture
from ermopt.formulations.problems.candidates import Candidates, all_candidates
from ermopt.formulations.problems.exhaustive import Exhaustive
from ermopt.formulations.problems.fairness import Gammas
from ermopt.formulations.programs.builder import Builder, refuse_if_large
from ermopt.formulations.programs.plain import SMALLER_FORM, as_plain, selecting
from ermopt.formulations.programs.program import Program
from ermopt.instances.arrays import Array, Sparse

if TYPE_CHECKING:
    from ermopt.formulations.problems.problem import Problem

_LEAST_SHARE = 1e-9  # anything less is a solver's rounding


def choice_milp(problem: Problem) -> Program:
    r"""With :math:`R_h` the error of rule h once people respond, and binary :math:`x_h`:

    .. math:: \min \sum_h R_h x_h \quad \text{with} \quad \sum_h x_h = 1
    """
    from scipy import sparse

    gains = sparse.csr_array(problem.objective.gains[None])
    sums, member = problem.hypotheses.listing(problem, gains)
    builder = Builder()
    choose = builder.variables("choose", problem.objective.refusing.sum() - sums[0], integer=True)
    builder.rows(np.ones(1), (0, choose, 1), equal=True)
    return as_plain(
        builder,
        _outcomes_of(problem, [member(k) for k in range(len(choose))]),
        lambda x: member(int(np.argmax(x))),
        total=problem.sample.total,
        integral=True,
        certify=lambda duals: Exhaustive(),
    )


def mixture_lp(problem: Problem) -> Program:
    r"""State the LP over distributions D on the rules; or if it is not randomized, choose one.

    .. math:: \min R \cdot D \quad \text{with} \quad I \cdot D \le \gamma,\ \sum D = 1,\ D \ge 0
    """
    candidates = all_candidates(problem)

    def decode(x: Array) -> Classifier:
        support = _support(problem, x)
        return candidates.mixture(problem, support, x[support] / x[support].sum())

    program = shares_lp(candidates, problem.fair.gammas, integer=not problem.randomized)
    return replace(program, decode=decode)


def plain_mixture_lp(problem: Problem) -> Program:
    """State the same with each row's outcome, so that rows can be added."""
    candidates = all_candidates(problem)
    builder = Builder()
    share = _add_shares(
        builder, candidates, problem.fair.gammas, slice(None), not problem.randomized
    )
    if candidates.ranks is None:
        refuse_if_large(len(share) * len(problem.sample), SMALLER_FORM)
        outcomes = _outcomes_of(problem, [candidates.member(k) for k in range(len(share))])
    else:  # a score gets the shares of all the cuts below it, and running sums keep that sparse
        rows = share[:-1]
        accept = builder.variables("accept", np.zeros(len(rows)), upper=2)
        sums = (rows, accept, 1), (rows[1:], accept[:-1], -1), (rows, share[:-1], -1)
        builder.rows(np.zeros(len(rows)), *sums, equal=True)
        outcomes = selecting(accept[candidates.ranks()], problem.eligible, len(share) + len(accept))

    def decode(x: Array) -> Classifier:
        support = _support(problem, x[share])
        members = tuple(map(candidates.member, support.tolist()))
        if len(members) == 1:
            return members[0]
        # The class's best single rule might break an added row, so only a draw decides.
        return Mixture.of(members, x[support] / x[support].sum(), problem.seed, None)

    return as_plain(builder, outcomes, decode, integral=not problem.randomized)


def shares_lp(
    candidates: Candidates,
    gammas: Gammas,
    columns: Array | slice = slice(None),
    integer: bool = False,
) -> Program:
    """State that LP on some of the candidates. With no limit on the index, it minimises that."""
    builder = Builder()
    _add_shares(builder, candidates, gammas, columns, integer)
    return builder.program(integral=integer)


def typical_sizes(candidates: Candidates) -> list[float]:
    """Return what each limit's row is divided by, as an index can be below a solver's tolerance."""
    rows = candidates.indices, candidates.between
    return [
        1.0 if v is None else max(float(np.median(v[:: 1 + len(v) // 1000])), 1e-9) for v in rows
    ]


def _add_shares(
    builder: Builder, candidates: Candidates, gammas: Gammas, columns: Array | slice, integer: bool
) -> Array:
    sizes = typical_sizes(candidates)
    costs = candidates.errors if gammas.index < inf else candidates.indices / sizes[0]
    refuse_if_large(3 * len(costs[columns]), "use the hull solver")
    # A bound of 1 could take the dual that belongs to the sum, so the box is looser.
    share = builder.variables("share", costs[columns], upper=1 if integer else 2, integer=integer)
    builder.rows(np.ones(1), (0, share, 1.0), equal=True)
    rows = candidates.indices, candidates.between
    for values, limit, size in zip(rows, gammas, sizes, strict=True):
        if values is not None and limit < inf:
            builder.rows(np.array([limit / size]), (0, share, values[columns] / size))
    return share


def _support(problem: Problem, shares: Array) -> Array:
    return np.flatnonzero(shares > (_LEAST_SHARE if problem.randomized else 0.5))


def _outcomes_of(problem: Problem, rules: Sequence[Classifier]) -> Sparse:
    from scipy import sparse

    counted = problem.sample.weights > 0
    outcomes = [problem.outcomes(rule) & counted for rule in rules]
    return sparse.csr_array(np.transpose(outcomes), dtype=float)
