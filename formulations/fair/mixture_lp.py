"""The LP over mixtures of listed classifiers."""

from math import inf
from typing import Any

import numpy as np

from ermopt.formulations.classifiers.classifier import Classifier
from ermopt.formulations.fair.candidates import Candidates, Limits
from ermopt.formulations.fair.listing import all_candidates
from ermopt.formulations.fair.problem import FairERM
from ermopt.formulations.problem import Formulation, register_formulation
from ermopt.formulations.programs.builder import Builder, refuse_if_large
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
    builder, scales = Builder(), row_scales(candidates)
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
    return builder.program(integral=whole, **fields)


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

    return mixture_lp(candidates, problem.limits, whole=not problem.randomized, decode=decode)


register_formulation(
    Formulation(
        "auto", lambda problem: isinstance(problem, FairERM) and problem.listed, _whole_class
    )
)
