"""One phase of Dinic's algorithm on conflicts that are never listed.

A phase starts from one label's points, the near side, and ends at the other's, the far side.
Trees find each point's partners, and a point that is of no more use is removed from its tree.
"""

from typing import NamedTuple

import numpy as np

from ermopt.instances.arrays import Array
from ermopt.instances.compiled.kernels import Kernel
from ermopt.instances.compiled.lanes import LANES
from ermopt.instances.reporting.boxtree import Cloud, Forest, Scratch, collect, remove


class Arcs(NamedTuple):
    """Amounts on pairs of a near point and a far point."""

    near: Array
    far: Array
    amount: Array


@Kernel
def label_levels(far_tree: Forest, cloud: Cloud, roots: Array, arcs: Arcs, space: Scratch) -> Array:
    """Search breadth first: to any partner, and back along amounts. -1 is out of reach."""
    level = np.full(len(cloud.points), -1, np.int32)
    first, following = np.full(len(level), -1, np.int32), np.empty(len(arcs.far), np.int32)
    for arc in range(len(following)):
        following[arc], first[arcs.far[arc]] = first[arcs.far[arc]], arc
    queue, front, back = np.empty(len(level), np.int32), 0, len(roots)
    for k in range(back):
        queue[k], level[roots[k]] = roots[k], 0
    while front < back:
        near = queue[front]
        count = collect(far_tree, 0, cloud, near, space)
        for k in range(count):
            far = ~far_tree.links[space.slots[k]]
            remove(far_tree, space.slots[k])
            level[far], arc = level[near], first[far]
            while arc >= 0:
                if level[arcs.near[arc]] < 0:
                    level[arcs.near[arc]], queue[back] = level[near] + 1, arcs.near[arc]
                    back += 1
                arc = following[arc]
        front += count < len(space.slots)
    return level


@Kernel
def send(
    by_level: Forest,
    cloud: Cloud,
    ends: Array,
    level: Array,
    height: Array,
    spare: Array,
    arcs: Arcs,
    used: int,
    space: Scratch,
) -> tuple[int, int]:
    """Route what each of `ends` has spare down the levels, until no such path is left.

    A point with no way down may step sideways once, which halves the phases on hard input.
    New arcs go after the first `used`. Returns the arcs now used and the ends finished, which is
    fewer than all only if the arcs ran out of room. A dead end's level becomes -1.
    """
    first, following = np.full(len(level), -1, np.int32), np.empty(used, np.int32)
    for arc in range(used):
        near, below = arcs.near[arc], level[arcs.far[arc]]
        if below >= 0 and below == level[near] - 1:
            following[arc], first[near] = first[near], arc
    slot_of, arc_of = np.full(len(level), -1, np.int32), np.full(len(level), -1, np.int32)
    path, on_path = np.empty(len(level), np.int32), np.zeros(len(level), np.bool_)
    tree_of = level.copy()
    for done in range(len(ends)):
        end, depth = ends[done], 0
        path[0] = end
        while depth >= 0 and spare[end] > 0 and level[end] >= 0:
            far = path[depth]
            on_path[far] = True
            slot = int(slot_of[far])
            if slot < 0 or not by_level.live[slot // LANES] >> slot % LANES & 1:
                found = collect(by_level, tree_of[far], cloud, far, space)
                if not found:
                    tree_of[far] += 1
                    if tree_of[far] > min(level[far] + 1, len(by_level.roots) - 1):
                        level[far] = -1
                        depth -= 1
                        if depth >= 0:
                            on_path[~by_level.links[slot_of[path[depth]]]] = False
                    continue
                slot = space.slots[0]
                for other in space.slots[1:found]:
                    if height[~by_level.links[other]] > height[~by_level.links[slot]]:
                        slot = other
                slot_of[far], arc_of[far] = slot, -1
            near = ~by_level.links[slot]
            if tree_of[far] > 0:
                if on_path[near]:
                    remove(by_level, slot)
                    continue
                arc = first[near]
                while arc >= 0 and (
                    arcs.amount[arc] == 0 or level[arcs.far[arc]] < 0 or on_path[arcs.far[arc]]
                ):
                    arc = following[arc]
                first[near] = arc
                if arc < 0:
                    remove(by_level, slot)
                else:
                    depth += 1
                    path[depth], on_path[near] = arcs.far[arc], True
                continue
            if used + depth >= len(arcs.amount):
                return used, done
            amount = min(spare[end], spare[near])
            for step in range(depth):
                amount = min(amount, arcs.amount[first[~by_level.links[slot_of[path[step]]]]])
            for step in range(depth + 1):
                far = path[step]
                partner = ~by_level.links[slot_of[far]]
                on_path[far] = on_path[partner] = False
                if arc_of[far] < 0:
                    arcs.near[used], arcs.far[used], arcs.amount[used] = partner, far, 0
                    arc_of[far] = used
                    used += 1
                arcs.amount[arc_of[far]] += amount
                if step < depth:
                    arcs.amount[first[partner]] -= amount
            spare[end] -= amount
            spare[near] -= amount
            if spare[near] == 0:
                remove(by_level, slot)
            depth = 0
    return used, len(ends)
