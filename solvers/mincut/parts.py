"""From a table's points to independent parts, each arranged for the search of its conflicts."""

import numpy as np

from ermopt.instances.arrays import Array
from ermopt.instances.reporting.boxtree import CodedPoints, build, search
from ermopt.instances.reporting.grid import Grid, curve_order
from ermopt.instances.reporting.order import TableOrder
from ermopt.instances.tables.rows import distinct_rows
from ermopt.solvers.mincut import sweep

_PART = 16_384  # small blocks go together, in parts of about so many points
_PROBES = 256
_WORTH_DROPPING = 0.25  # the share of points in no conflict that repays a search for them


def free_axes(order: TableOrder, blocks: Array | None) -> tuple[Array, Array]:
    """Return the axes that are not fixed, and blocks in which the fixed ones do not vary."""
    fixed_axes = 2 * order.encoding.fixed
    keys = order.points[:, :fixed_axes:2]
    if blocks is not None:
        keys = np.column_stack([blocks, keys])
    if keys.size:
        numbers = distinct_rows(np.ascontiguousarray(keys))[1]
    else:
        numbers = np.zeros(len(order), np.uint8)
    free = order.points[:, fixed_axes:] if order.points.shape[1] > fixed_axes else numbers[:, None]
    return np.ascontiguousarray(free, float), numbers


def parts_of(blocks: Array, positive: Array) -> list[Array]:
    """Share out the blocks that have points of both signs, entire; the largest part first."""
    if not blocks.any():
        return [np.arange(len(blocks))] if 0 < np.count_nonzero(positive) < len(blocks) else []
    sizes = np.bincount(blocks)
    positives = np.bincount(blocks, positive)
    mixed = (positives > 0) & (positives < sizes)
    sizes *= mixed
    middles = sizes.cumsum() - sizes // 2
    members = np.flatnonzero(mixed[blocks])
    part = narrowed(middles // _PART)[blocks[members]]
    parts = np.split(members[np.argsort(part, kind="stable")], np.bincount(part).cumsum()[:-1])
    return sorted(filter(len, parts), key=len, reverse=True)


def arranged(points: Array, blocks: Array, positive: Array) -> tuple[CodedPoints, Array]:
    """Put the positives first, and sort each sign by block and along a curve.

    Points in no conflict may be left out. Also return the place of each one that is kept.
    """
    blocks = narrowed(blocks - blocks.min())
    codes = Grid.fit(points).codes(points)
    coded = CodedPoints(points, codes, blocks.astype(np.int32), int(blocks.max()) + 1)
    swept = points.shape[1] <= sweep.MOST_AXES
    curve = np.argsort(points[:, -1]) if swept else curve_order(codes, 0)
    if coded.block_count > 1:
        curve = curve[np.argsort(blocks[curve], kind="stable")]
    positives = curve.compress(positive[curve])
    negatives = curve.compress(~positive[curve])
    if not swept:
        positives = _in_conflict(coded, positives, negatives, above=True)
        negatives = _in_conflict(coded, negatives, positives, above=False)
    places = np.concatenate([positives, negatives])
    kept = points.take(places, 0), codes.take(places, 0), coded.blocks[places]
    return CodedPoints(*kept, coded.block_count), places


def _in_conflict(coded: CodedPoints, members: Array, others: Array, above: bool) -> Array:
    """Drop the members that have no partner among the others, if there seem to be many."""
    tree = build(coded, others, above, nearest=False)
    if len(members) > 16 * _PROBES:
        probes = members[:: len(members) // _PROBES].copy()
        if (search(tree, coded, probes, 1) < 0).mean() < _WORTH_DROPPING:
            return members
    return members.compress(search(tree, coded, members, 1)[:, 0] >= 0)


def narrowed(numbers: Array) -> Array:
    """Store numbers that are not negative in few bytes, since NumPy sorts one or two by radix."""
    return numbers.astype(np.min_scalar_type(numbers.max(initial=0)))
