"""Sums of a certificate's amounts, in whole numbers that cannot wrap around."""

import numpy as np

from ermopt.formulations.models.closure import Closure
from ermopt.instances.arrays import Array
from ermopt.instances.reporting.order import Flow, Order
from ermopt.instances.weights import Weights

EPSILON = float(np.finfo(float).eps)
MAX_PRICE = 1e100  # so that no product with a sum of weights overflows
_ROOM = 2.0**61


def unsafe(amounts: Array, *owners: Array) -> int:
    """Count the reasons why sums of these amounts, by each kind of owner, could be wrong."""
    if amounts.dtype != np.int64 or any(owner.shape != amounts.shape for owner in owners):
        return 1
    heaviest = max(np.bincount(owner, amounts).max(initial=0) for owner in owners)
    return int((amounts < 0).sum() + (heaviest > _ROOM))


def too_fine(parts: int, weights: Weights) -> bool:
    """Whether cutting each unit of weight into so many parts could overflow."""
    return not (isinstance(parts, int) and 1 <= parts <= weights.fine)


def bound_of(terms: Array, parts: int, weights: Weights) -> float:
    """Add up terms given in parts, round up to a whole unit, and convert to weight."""
    could_wrap = np.abs(terms).sum(dtype=float) >= 2 * _ROOM
    total = 0 if could_wrap else int(terms.sum())
    units = -(-total // parts)  # rounded up
    return (weights.lost + units) / weights.scale


def least_terms(closure: Closure, refuse: Array, accept: Array) -> Array:
    """Return each point's term: the lesser of the two, unless its outcome is forced."""
    least: Array = np.minimum(refuse, accept)
    least[closure.required] = accept[closure.required]
    least[closure.barred] = refuse[closure.barred]
    return least


def on_points(order: Order, flow: Flow) -> tuple[Flow, int]:
    """Turn a certificate's flow into one on points, and count what is invalid in it."""
    tails = order.locate(flow.tails)
    heads = order.locate(flow.heads)
    invalid = unsafe(flow.amounts, tails, heads) or order.false_implications(tails, heads)
    return Flow(tails, heads, flow.amounts), invalid
