"""The LP over mixtures of listed classifiers."""

from math import inf
from typing import Any

import numpy as np

from ermopt.formulations.classifiers.classifier import Classifier
from ermopt.formulations.classifiers.mixture import Mixture
from ermopt.formulations.fair.candidates import Candidates, Limits
from ermopt.formulations.fair.problem import FairERM
from ermopt.formulations.hypotheses import Thresholds
from ermopt.formulations.listing import all_candidates
from ermopt.formulations.problem import Formulation, built_in
from ermopt.formulations.programs.builder import Builder, refuse_if_large
from ermopt.formulations.programs.plain import SMALLER_FORM, as_plain, selecting
from ermopt.formulations.programs.program import Program
from ermopt.instances.arrays import Array


def mixture_lp(
    candidates: Candidates,
    limits: Limits,
    columns: Any = slice(None),
    whole: bool = False,
    **fields: Any,
) -> Program:
    r"""State the LP over distributions D on some of the candidates; if `whole`, choose one.

    .. math:: \min R \cdot D \quad \text{with} \quad I \cdot D \le \gamma,\ \sum D = 1,\ D \ge 0

    With no limit on the index, it is the index that is minimised.
    """
    _add_shares(builder := Builder(), candidates, limits, columns, whole)
    return builder.program(integral=whole, **fields)


def _add_shares(
    builder: Builder, candidates: Candidates, limits: Limits, columns: Any, whole: bool
) -> Array:
    scales = row_scales(candidates)
    costs = candidates.errors if limits.index < inf else candidates.indices / scales[0]
    refuse_if_large(3 * len(costs[columns]), "use the hull solver")
    # A bound of 1 could take the dual that belongs to the sum, so the box is looser.
    share = builder.variables("share", costs[columns], upper=1 if whole else 2, integer=whole)
    builder.rows(np.ones(1), (0, share, 1.0), equal=True)
    for values, limit, scale in zip(
        (candidates.indices, candidates.between), limits, scales, strict=True
    ):
        if values is not None and limit < inf:
            builder.rows(np.array([limit / scale]), (0, share, values[columns] / scale))
    return share


def row_scales(candidates: Candidates) -> list[float]:
    """Return what each limit's row is divided by, as an index can be below a solver's tolerance."""
    rows = candidates.indices, candidates.between
    return [
        1.0 if v is None else max(float(np.median(v[:: 1 + len(v) // 1000])), 1e-9) for v in rows
    ]


def _whole_class(problem: FairERM) -> Program:
    candidates = all_candidates(problem)

    def decode(x: Array) -> Classifier:
        support = np.flatnonzero(x > (1e-9 if problem.randomized else 0.5))
        return problem.mixture(candidates, support, x[support] / x[support].sum())

    return mixture_lp(candidates, problem.gammas, whole=not problem.randomized, decode=decode)


def _with_outcomes(problem: FairERM) -> Program:
    from scipy import sparse

    candidates, builder, counted = all_candidates(problem), Builder(), problem.sample.weights > 0
    share = _add_shares(builder, candidates, problem.gammas, slice(None), not problem.randomized)
    if problem.strategic is None and isinstance(problem.hypotheses, Thresholds):
        # A score gets the shares of all the cuts below it. Running sums keep that sparse.
        ranks, rows = np.unique(problem.scores.numeric(), return_inverse=True)[1], share[:-1]
        accept = builder.variables("accept", 0.0 * rows, upper=2)
        sums = (rows, accept, 1), (rows[1:], accept[:-1], -1), (rows, share[:-1], -1)
        builder.rows(0.0 * rows, *sums, equal=True)
        outcomes = selecting(accept[ranks], counted, len(share) + len(accept))
    else:
        refuse_if_large(len(share) * len(counted), SMALLER_FORM)
        each = [problem.outcomes(candidates.member(k)) & counted for k in range(len(share))]
        outcomes = sparse.csr_array(np.transpose(each), dtype=float)

    def decode(x: Array) -> Classifier:
        support = np.flatnonzero(x[share] > (1e-9 if problem.randomized else 0.5))
        members = tuple(map(candidates.member, support.tolist()))
        if len(members) == 1:
            return members[0]
        # The class's best single rule might break an added row, so only a draw decides.
        return Mixture.of(members, x[support] / x[support].sum(), problem.seed, None)

    return as_plain(builder, outcomes, decode, integral=not problem.randomized)


for _name, _build in (("auto", _whole_class), ("plain", _with_outcomes)):
    built_in(
        Formulation(_name, lambda problem: isinstance(problem, FairERM) and problem.listed, _build)
    )
