"""How far one limit must be eased for a problem to have an answer."""

from collections.abc import Callable
from dataclasses import replace
from decimal import ROUND_CEILING, ROUND_FLOOR, Context, Decimal

from ermopt.formulations.problems.constraints import Limit
from ermopt.formulations.problems.restrictions import Restrictions
from ermopt.solvers.interface import Clock

_DIGITS = 4
_FINEST = -6  # as a power of ten of the limit given; anything finer is a solver's tolerance
_MOST_HALVINGS = 50
# Where one rule is sought, as shares of the way from a mixture's nearest limit to the loosest.
_EASINGS = (0.0, 0.02, 0.2, 1.0)


def eased(restrictions: Restrictions, place: int, value: float) -> Restrictions:
    """Return the same restrictions with one limit changed."""
    limits = list(restrictions.limits)
    limits[place] = replace(limits[place], limit=value)
    return replace(restrictions, limits=limits)


def by_halving(limit: Limit, is_met: Callable[[float], bool], clock: Clock) -> float | None:
    """Return the nearest value of a limit that is met; None if even the loosest is not."""
    tight = limit.limit
    loose = limit.loosest
    if not is_met(loose):
        return None
    for _ in range(_MOST_HALVINGS):
        if printed(limit, tight) == printed(limit, loose) or clock.left <= 0:
            break
        middle = (tight + loose) / 2
        if is_met(middle):
            loose = middle
        else:
            tight = middle
    return printed(limit, loose)


def by_trials(
    limit: Limit, nearest: float, known: list[float], is_met: Callable[[float], bool], clock: Clock
) -> float | None:
    """The same where each trial is a search: try a few values beyond `nearest`, and `known`."""
    steps = [nearest + share * (limit.loosest - nearest) for share in _EASINGS]
    low, high = sorted((nearest, limit.loosest))
    trials = {printed(limit, value) for value in (*steps, *known) if low <= value <= high}
    for value in sorted(trials, reverse=not limit.at_most):
        if clock.left > 0 and is_met(value):
            return value
    return None


def printed(limit: Limit, value: float) -> float:
    """Round a value toward the loose side, so that it still holds as it is printed."""
    outward = ROUND_CEILING if limit.at_most else ROUND_FLOOR
    rounded = Context(_DIGITS, outward).create_decimal(f"{value:.12g}")
    finest = Decimal(limit.limit).adjusted() + _FINEST
    if limit.limit and rounded.adjusted() - _DIGITS < finest:
        rounded = rounded.quantize(Decimal(1).scaleb(finest), outward)
    return float(rounded) + 0.0
