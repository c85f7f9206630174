"""Linear stand-ins for a limit on the between-group term.

The term is convex, so the rules that meet it may all lie inside the class's hull, where no price
finds them. Under linear rows, the search for one rule does.
"""

import numpy as np

from ermopt.formulations.problems.constraints import Linear
from ermopt.formulations.problems.entropy import divergence
from ermopt.formulations.problems.restrictions import Restrictions
from ermopt.instances.arrays import Array

_WIDTHS = np.geomspace(1e-9, 0.99, 2000)
_STEP = 1e-7  # for a slope by differences


def inner_box(restrictions: Restrictions) -> list[Linear]:
    """Keep each group's mean benefit so near to everyone's that the limit is sure to hold."""
    assert restrictions.groups is not None
    problem = restrictions.problem
    shares = restrictions.groups.sizes.sum(axis=1)
    rows = []
    for side in (-1, 1):
        fits = divergence(side * _WIDTHS, problem.fair.entropy.alpha) <= problem.fair.between_gamma
        ratio = 1 + side * _WIDTHS[fits].max(initial=0)
        rows += [_row(restrictions, side * (own - ratio * shares)) for own in np.eye(len(shares))]
    return rows


def breaks_between(restrictions: Restrictions, outcomes: Array) -> bool:
    """Whether some outcomes break the limit."""
    used = restrictions.measured(restrictions.sums([outcomes]))[1]
    return bool(used[-1, 0] > restrictions.rows.limits[-1])


def tangent(restrictions: Restrictions, outcomes: Array) -> Linear:
    """Cut off some outcomes that break the limit, and none that meet it."""
    assert restrictions.groups is not None
    problem = restrictions.problem
    shares = restrictions.groups.sizes.sum(axis=1)
    gaps = restrictions.gaps(restrictions.sums([outcomes])[:, 0])
    # Touching where the limit is just met cuts deepest.
    terms = divergence(np.outer(_WIDTHS, gaps), problem.fair.entropy.alpha) @ shares
    gaps = gaps * _WIDTHS[terms >= problem.fair.between_gamma].min(initial=1)
    above, below = (divergence(gaps + step, problem.fair.entropy.alpha) for step in (_STEP, -_STEP))
    slopes = (above - below) / (2 * _STEP)
    at_zero = shares @ (divergence(gaps, problem.fair.entropy.alpha) - slopes * (1 + gaps))
    return _row(restrictions, shares * (slopes + at_zero - problem.fair.between_gamma))


def _row(restrictions: Restrictions, coefficients: Array) -> Linear:
    """State that the groups' mean benefits, times some coefficients, add up to at most 0."""
    assert restrictions.groups is not None
    groups = restrictions.groups
    ratio = restrictions.problem.fair.entropy.ratio
    shares = groups.sizes.sum(axis=1)
    if_none_approved = 1 - ratio * groups.sizes[:, 1] / shares
    amounts = (coefficients * ratio / shares)[groups.group] / groups.sample.total
    return Linear(amounts, at_most=-float(coefficients @ if_none_approved))
