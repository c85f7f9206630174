"""Cutting a column into ranges whose ends people can read."""

from decimal import Decimal
from math import ceil, floor

import numpy as np

from ermopt.instances.arrays import Array


def edges_of(values: Array, weights: Array, bins: int) -> Array:
    """Cut near the quantiles. A common value takes one range, so the rest share the others."""
    present = ~np.isnan(values)
    distinct, which = np.unique(values[present], return_inverse=True)
    cuts = np.arange(1, len(distinct))
    if len(distinct) > bins:
        mass = np.bincount(which, weights[present])
        for _ in range(8):
            mass = np.minimum(mass, mass.sum() / bins)
        # The ends get narrower ranges, as that is where the odds change fastest.
        shares = (1 - np.cos(np.linspace(0, np.pi, bins + 1)[1:-1])) / 4 + np.arange(
            1, bins
        ) / bins / 2
        cuts = np.unique(np.searchsorted(np.cumsum(mass) - mass / 2, shares * mass.sum()))
        cuts = cuts[(cuts > 0) & (cuts < len(distinct))]
    room = np.diff([0, *cuts, len(distinct)]) // 4
    ends = distinct[cuts - 1 - room[:-1]], distinct[cuts], distinct[cuts + room[1:]]
    return np.array(
        [roundest(*three) for three in zip(*(end.tolist() for end in ends), strict=True)]
    )


def without_small_ranges(edges: Array, values: Array, people: Array, least: int) -> Array:
    """Join each range of under `least` people to its smaller neighbour, the smallest first."""
    present = ~np.isnan(values)
    ranges = np.searchsorted(edges, values[present], "right")
    sizes = np.bincount(ranges, people[present], len(edges) + 1)
    while len(edges) and sizes.min() < least:
        small = int(sizes.argmin())
        before, _, after = np.pad(1.0 * sizes, 1, constant_values=np.inf)[small : small + 3]
        edge = small - 1 if before < after else small
        sizes[edge + 1] += sizes[edge]
        sizes = np.delete(sizes, edge)
        edges = np.delete(edges, edge)
    return edges


def roundest(above: float, near: float, at_most: float) -> float:
    """Return a number of few digits, over `above` and up to `at_most`, that is close to `near`."""
    for power in range(
        Decimal(max(-above, at_most)).adjusted() + 1, Decimal(at_most - above).adjusted() - 2, -1
    ):
        middle = round(Decimal(near).scaleb(-power))
        for multiple in (middle, middle + 1, middle - 1):
            if above < (value := float(f"{multiple}e{power}")) <= at_most:
                return value
    return near


def outward(low: float, high: float) -> tuple[float, float]:
    """Widen a range to ends of three digits, so that they are nobody's values."""
    power = Decimal(high - low or abs(high) or 1).adjusted() - 2
    if low % 1 == 0 and high % 1 == 0:
        power = max(power, 0)
    ends = floor(Decimal(repr(low)).scaleb(-power)), ceil(Decimal(repr(high)).scaleb(-power))
    return float(f"{ends[0]}e{power}"), float(f"{ends[1]}e{power}")
