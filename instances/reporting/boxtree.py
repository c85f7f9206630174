"""32-way trees of bounding corners, to find and remove the points below or above a query.

A tree holds 16-bit codes, so one vector comparison an axis tests all of a node's children. A
point that passes with a tie is then confirmed on its exact coordinates.
"""

from typing import NamedTuple

import numpy as np

from ermopt.instances.arrays import Array
from ermopt.instances.compiled.kernels import Kernel, helper, in_slices
from ermopt.instances.compiled.lanes import LANES, lanes_at_most, least_lane, lowest_bit

_EMPTY = 32767
_MOST_LAYERS = 7  # LANES ** 7 is more points than an int32 can number


class CodedPoints(NamedTuple):
    """Points, their codes on a grid, and their blocks. Only points of one block are compared."""

    points: Array
    codes: Array  # they may have one more axis, in front, on which no two are tied
    blocks: Array  # of type int32, and numbered from 0
    block_count: int


class Forest(NamedTuple):
    """Trees over some points. A slot is ``node * LANES + lane``."""

    boxes: Array  # by node, axis and lane: the least code under that lane
    links: Array  # by slot: a child node, or the complement (~) of a point
    live: Array  # by node: a bit for each lane that still holds something
    stale: Array  # by node: whether it lost a point since its parent's box was made
    roots: Array  # by block: its tree's top node, or -1 if it has no point
    points: Array
    flip: int  # -1 in trees searched for points above the query, which store complements; else 0


class Scratch(NamedTuple):
    """Working space for `collect`."""

    code: Array
    path: Array
    slots: Array


def build(coded: CodedPoints, members: Array, above: bool, nearest: bool = True) -> Forest:
    """Index `members`, given by block and then in curve order, in one tree for each block.

    A search meets near matches first; or without `nearest`, far ones, which are quicker to find.
    """
    step = 1 if above == nearest else -1
    flip = -int(above)
    pack = _pack.sized(len(members) * coded.codes.shape[1] * 4)
    ordered = np.ascontiguousarray(members[::step], np.int64)
    return Forest(*pack(coded, ordered, flip), coded.points, flip)


def recode_first_axis(forest: Forest, codes: Array) -> None:
    """Give the points new codes on the first axis, one for each point, in trees that lost none."""
    _recode_first_axis.sized(len(forest.links))(forest, codes)


def scratch(forest: Forest, most: int) -> Scratch:
    """Make room for one thread to collect `most` points at a time."""
    # Each array is cut from the middle of a larger one, so that threads share no cache line.
    code = np.empty((129, forest.boxes.shape[1]), np.int16)
    slots = np.empty(most + 32, np.int64)
    return Scratch(code[64:65], np.empty((24, 2), np.int64)[8:16], slots[16:-16])


def search(forest: Forest, queries: CodedPoints, rows: Array, most: int) -> Array:
    """Find up to `most` points for each of `rows`, padding with -1."""
    found = np.empty((len(rows), most), np.int32)
    run = _search.sized(len(rows) * (50 + 4 * len(forest.boxes)))
    in_slices(
        lambda part: run(forest, queries, rows[part], scratch(forest, most), found[part]),
        len(rows),
        least=1024,
    )
    return found


def compiled() -> bool:
    """Whether searches no longer have to wait for numba."""
    return _search.loaded


@helper
def collect(forest: Forest, queries: CodedPoints, row: int, space: Scratch) -> int:
    """Put the slots of matching points in ``space.slots`` until it is full; return how many."""
    boxes, links, live, stale, roots, points, flip = forest
    code, path, slots = space
    node = roots[queries.blocks[row]]
    if node < 0:
        return 0
    axes = code.shape[1]
    sign = -1.0 if flip else 1.0
    for axis in range(axes):
        code[0, axis] = queries.codes[row, axis] ^ flip
    count = depth = 0
    mask = lanes_at_most(boxes, node, code, 0) & live[node]
    while count < len(slots):
        if not mask:
            if not depth:
                break
            depth -= 1
            child = node
            node = path[depth, 0]
            mask = path[depth, 1]
            if stale[child]:  # only a box that wasted a visit is worth tightening
                _tighten(boxes, live, node, lowest_bit(mask), child)
                stale[child], stale[node] = False, True
            mask &= mask - 1
            continue
        lane = lowest_bit(mask)
        slot = node * LANES + lane
        if links[slot] >= 0:
            path[depth, 0], path[depth, 1] = node, mask
            depth = depth + 1
            node = int(links[slot])
            mask = lanes_at_most(boxes, node, code, 0) & live[node]
            continue
        confirmed = True
        for axis in range(axes):
            confirmed &= boxes[node, axis, lane] < code[0, axis]
        if not confirmed:
            point = ~links[slot]
            confirmed = True
            for axis in range(points.shape[1]):
                confirmed &= sign * points[point, axis] <= sign * queries.points[row, axis]
        slots[count] = slot
        count += int(confirmed)
        mask &= mask - 1
    return count


@helper
def remove(forest: Forest, slot: int) -> None:
    """Take the point in a slot out of its tree."""
    node = slot // LANES
    lane = slot % LANES
    forest.live[node] &= ~(1 << lane)
    forest.stale[node] = True
    for axis in range(forest.boxes.shape[1]):
        forest.boxes[node, axis, lane] = _EMPTY


@helper
def _tighten(boxes: Array, live: Array, node: int, lane: int, child: int) -> None:
    for axis in range(boxes.shape[1]):
        boxes[node, axis, lane] = least_lane(boxes, child, axis)
    if not live[child]:
        live[node] &= ~(1 << lane)


@Kernel
def _pack(
    coded: CodedPoints, members: Array, flip: int
) -> tuple[Array, Array, Array, Array, Array]:
    codes = coded.codes
    blocks = coded.blocks
    sizes = np.zeros(coded.block_count, np.int64)
    for member in members:
        sizes[blocks[member]] += 1
    nodes = len(members) // (LANES - 1) + 1
    for size in sizes:  # each layer of each tree may end in a node that is not full
        if size > 0:
            nodes += 1 if size <= LANES else _MOST_LAYERS
    boxes = np.empty((nodes, codes.shape[1], LANES), np.int16)
    links = np.empty(nodes * LANES, np.int32)
    live = np.zeros(nodes, np.int64)
    roots = np.full(len(sizes), -1, np.int64)
    node = packed = 0
    while packed < len(members):
        block = blocks[members[packed]]
        first = packed
        count = sizes[block]
        leaves = True
        packed += count
        while leaves or count > 1:
            layer = node
            for start in range(first, first + count, LANES):
                lanes = min(LANES, first + count - start)
                live[node] = (1 << lanes) - 1
                if lanes < LANES:
                    for axis in range(codes.shape[1]):
                        for lane in range(lanes, LANES):
                            boxes[node, axis, lane] = _EMPTY
                for lane in range(lanes):
                    if leaves:
                        member = members[start + lane]
                        links[node * LANES + lane] = ~member
                        for axis in range(codes.shape[1]):
                            boxes[node, axis, lane] = codes[member, axis] ^ flip
                    else:
                        links[node * LANES + lane] = start + lane
                        _tighten(boxes, live, node, lane, start + lane)
                node += 1
            first = layer
            count = node - layer
            leaves = False
        roots[block] = node - 1
    return boxes, links, live, np.zeros(nodes, np.bool_), roots


@Kernel
def _recode_first_axis(forest: Forest, codes: Array) -> None:
    boxes = forest.boxes
    links = forest.links
    for node in range(len(boxes)):  # a node comes after its children
        lane = 0
        while forest.live[node] >> lane:
            link = links[node * LANES + lane]
            if link < 0:
                boxes[node, 0, lane] = codes[~link] ^ forest.flip
            else:
                boxes[node, 0, lane] = least_lane(boxes, link, 0)
            lane += 1


@Kernel
def _search(
    forest: Forest, queries: CodedPoints, rows: Array, space: Scratch, found: Array
) -> None:
    for k in range(len(rows)):
        count = collect(forest, queries, rows[k], space)
        for j in range(found.shape[1]):
            found[k, j] = ~forest.links[space.slots[j]] if j < count else -1
