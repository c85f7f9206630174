"""A good scorecard within some limits, from a class that is too large to list."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from math import inf
from typing import cast

import numpy as np

from ermopt.formulations.classifiers.scorecard import Scorecard
from ermopt.formulations.models.scorecard_class import ScorecardClass
from ermopt.formulations.problems.kinds import Kind
from ermopt.formulations.problems.listing import MAX_SUMS
from ermopt.formulations.problems.restrictions import Restrictions
from ermopt.instances.arrays import Array
from ermopt.solvers.interface import Clock
from ermopt.solvers.mixtures.generation import Column
from ermopt.solvers.mixtures.pricing import PoolPricer

_SUMS_AT_ONCE = MAX_SUMS // 20
_MOST_LISTINGS = 200  # with no time limit; a count, so that the search repeats


def round_scorecards(
    pricer: PoolPricer, restrictions: Restrictions, members: Sequence[Column], clock: Clock
) -> bool:
    """Add the scorecards found by climbing from the `members`. Better ones may remain."""
    if restrictions.problem.plain_kind is Kind.SCORECARD:
        pricer.add(climb_within(restrictions, members, clock))
    return False


def climb_within(
    restrictions: Restrictions, starts: Sequence[Column], clock: Clock
) -> Iterator[Column]:
    """List the smallest weights, and those near each start; yield each improvement."""
    problem = restrictions.problem
    cards = ScorecardClass.of(problem)
    least = inf
    vectors = _SUMS_AT_ONCE / len(cards.low) / restrictions.amounts.shape[0]
    axes = np.eye(len(cards.most), dtype=int)

    def best_near(centre: Array, reach: Array) -> tuple[float, Scorecard | None]:
        low, high = (np.clip(centre + side * reach, cards.least, cards.most) for side in (-1, 1))
        listing = replace(cards, least=low, most=high).listing(
            problem.eligible, restrictions.amounts
        )
        errors, place = restrictions.best_listed(listing)
        return errors, None if place is None else cast(Scorecard, listing.member(place))

    radius = int((vectors ** (1 / len(axes)) - 1) / 2)
    centres = [
        (cards.smallest, radius),
        *((cast(Scorecard, each.rule()).weights, 0) for each in starts),
    ]
    listings = 0
    for weights, reach in centres:
        errors, rule = best_near(weights, np.full(len(axes), max(reach, 0)))
        k = idle = 0
        while True:
            if rule is not None:
                weights = rule.weights
            if rule is not None and errors < least:
                least = errors
                yield Column.of(problem, rule)
            spent = clock.left <= 0 if clock.limited else listings >= _MOST_LISTINGS
            if idle == len(axes) or spent:
                break
            listings += 1
            lower, other = best_near(weights, axes[k] * int(np.clip(vectors / 2, 1, 10)))
            errors, rule, idle = (lower, other, 0) if lower < errors else (errors, rule, idle + 1)
            k = (k + 1) % len(axes)
