"""Hochbaum's pseudoflow algorithm, highest label first, on a list of pairs that can grow.

A pair joins a positive point to a negative one, and can carry any amount from the first to the
second. The points are numbered with the positives first. The pairs that carry something form a
forest, so the flow cannot splinter however uneven the weights are. Only a root has an excess.

Hochbaum, *The pseudoflow algorithm: a new algorithm for the maximum-flow problem* (2008).
"""

from typing import NamedTuple

import numpy as np

from ermopt.instances.arrays import Array
from ermopt.instances.compiled.kernels import Kernel, helper

NONE = -1


class Pseudoflow(NamedTuple):
    """A forest of pairs with their amounts. Every array has an entry for each point."""

    positives: int
    excess: Array  # its net weight, plus what enters, less what leaves
    amount: Array  # on the pair with its parent
    parent: Array
    first_child: Array
    next_sibling: Array
    previous_sibling: Array

    @classmethod
    def empty(cls, net: Array) -> Pseudoflow:
        """Start with each point as a tree of its own."""
        positives = int(np.count_nonzero(net > 0))
        links = np.full((4, len(net)), NONE, np.int32)
        return cls(positives, net.astype(np.int64), np.zeros(len(net), np.int64), *links)

    def pairs(self) -> tuple[Array, Array]:
        """List the forest's pairs: each child, and its parent."""
        children = np.flatnonzero(self.parent != NONE).astype(np.int32)
        return children, self.parent[children]


class Pairs(NamedTuple):
    """Each point's partners are ``partners[starts[point] : starts[point + 1]]``."""

    starts: Array
    partners: Array

    @classmethod
    def empty(cls, size: int) -> Pairs:
        """Start with no pair among `size` points."""
        return cls(np.zeros(size + 1, np.int64), np.empty(0, np.int32))


class _Queues(NamedTuple):
    """For each label, the roots with an excess that wait their turn, first in first out."""

    first: Array
    last: Array
    following: Array  # by point


@Kernel
def with_pairs(pairs: Pairs, ones: Array, others: Array) -> Pairs:
    """Add a pair of each of `ones` and its entry of `others`."""
    size = len(pairs.starts) - 1
    added = np.zeros(size, np.int32)
    for k in range(len(ones)):
        added[ones[k]] += 1
        added[others[k]] += 1
    starts = np.empty(size + 1, np.int64)
    partners = np.empty(len(pairs.partners) + 2 * len(ones), np.int32)
    filled = 0
    for point in range(size):
        starts[point] = filled
        filled += int(added[point])
        for k in range(pairs.starts[point], pairs.starts[point + 1]):
            partners[filled] = pairs.partners[k]
            filled += 1
    starts[size] = filled
    for k in range(len(ones)):
        for point, partner in ((ones[k], others[k]), (others[k], ones[k])):
            added[point] -= 1
            partners[starts[point] + added[point]] = partner
    return Pairs(starts, partners)


@Kernel
def maximize(flow: Pseudoflow, pairs: Pairs, hopeful: Array) -> None:
    """Move excess along the pairs until none can reach a deficit.

    `hopeful` marks every point that can reach one now, and any point that can reach those marked.
    A label is a lower bound on the pairs outside the forest between a point and any deficit.
    """
    size = len(flow.excess)
    cut_off = size + 1
    label = np.full(size, cut_off, np.int32)
    labelled = np.zeros(size + 2, np.int32)  # how many points have each label
    queues = _Queues(
        np.full(size + 2, NONE, np.int32), np.empty(size + 2, np.int32), np.empty(size, np.int32)
    )
    for point in range(size):
        if hopeful[point] and flow.parent[point] != NONE and not hopeful[flow.parent[point]]:
            _detach(flow, point)  # the pair carries nothing, or the parent would be hopeful too
    found = np.empty(size, np.int32)
    count = _label_trees(flow, pairs, np.logical_not(hopeful), label, found)
    level = 0
    for point in found[:count]:
        level = int(label[point])
        labelled[level] += 1
        if flow.excess[point] > 0:
            _enqueue(queues, point, level)
    next_pair = pairs.starts.copy()
    next_child = np.empty(size, np.int32)
    while level >= 0:
        root = queues.first[level]
        if root == NONE:
            level -= 1
            continue
        queues.first[level] = queues.following[root]
        # No path to a deficit can cross a label that no point has.
        gap = level > 0 and labelled[level - 1] == 0
        point = root
        partner = NONE
        next_child[root] = flow.first_child[root]
        while point != NONE:  # depth first, over the top of the tree that has the root's label
            if point < flow.positives and level > 0 and not gap:
                partner = _partner_at(pairs, next_pair, label, point, level - 1)
                if partner != NONE:
                    break
            child = next_child[point]
            while child != NONE and label[child] != level and not gap:
                child = flow.next_sibling[child]
            if child != NONE:
                next_child[point] = flow.next_sibling[child]
                next_child[child] = flow.first_child[child]
                point = child
                continue
            labelled[label[point]] -= 1
            label[point] = cut_off if gap else level + 1
            labelled[label[point]] += 1
            next_pair[point] = pairs.starts[point]
            point = flow.parent[point]
        if partner != NONE:
            _hang(flow, point, partner)
            _push(flow, root, queues, label)
        elif not gap:
            level += 1
            _enqueue(queues, root, level)


@Kernel
def spread(flow: Pseudoflow, pairs: Pairs, forward: bool, seeds: Array, seen: Array) -> None:
    """Mark in `seen` all that the seeds can reach; or if not `forward`, all that reach them."""
    stack = np.empty(len(seen), np.int32)
    for seed in seeds:
        depth = visit(seen, stack, 0, seed)
        while depth:
            depth -= 1
            point = stack[depth]
            if (point < flow.positives) == forward:
                for k in range(pairs.starts[point], pairs.starts[point + 1]):
                    depth = visit(seen, stack, depth, pairs.partners[k])
            else:
                depth = visit_along_flow(flow, seen, stack, depth, point)


@Kernel
def regrow(flow: Pseudoflow, tails: Array, heads: Array) -> None:
    """Fill an empty flow along a forest of pairs, from the leaves in.

    Each point passes all its excess inward. Where that would take a negative amount, it is a root.
    """
    degree = np.zeros(len(flow.excess), np.int32)
    partner_sum = np.zeros(len(flow.excess), np.int64)  # which for a leaf is its partner
    for k in range(len(tails)):
        for point, partner in ((tails[k], heads[k]), (heads[k], tails[k])):
            degree[point] += 1
            partner_sum[point] += partner
    for start in range(len(degree)):
        leaf = start
        while degree[leaf] == 1:
            parent = int(partner_sum[leaf])
            amount = flow.excess[leaf] if leaf < flow.positives else -flow.excess[leaf]
            if amount >= 0:
                attach(flow, leaf, parent, amount)
                flow.excess[parent] += flow.excess[leaf]
                flow.excess[leaf] = 0
            degree[leaf] = 0
            degree[parent] -= 1
            partner_sum[parent] -= leaf
            leaf = parent


@Kernel
def feasible_amounts(flow: Pseudoflow) -> Array:
    """Return the amounts, less whatever a root has sent or taken beyond its own weight."""
    amounts = flow.amount.copy()
    beyond = flow.excess.copy()
    for point in range(flow.positives):
        beyond[point] = -beyond[point]
    for child in range(len(amounts)):
        root = flow.parent[child]
        if root != NONE and beyond[root] > 0:
            returned = min(beyond[root], amounts[child])
            amounts[child] -= returned
            beyond[root] -= returned
    return amounts


@helper
def attach(flow: Pseudoflow, child: int, parent: int, amount: int) -> None:
    """Make a root the child of a point in another tree."""
    sibling = flow.first_child[parent]
    flow.parent[child] = parent
    flow.amount[child] = amount
    flow.first_child[parent] = child
    flow.next_sibling[child] = sibling
    flow.previous_sibling[child] = NONE
    if sibling != NONE:
        flow.previous_sibling[sibling] = child


@helper
def _label_trees(flow: Pseudoflow, pairs: Pairs, seen: Array, label: Array, found: Array) -> int:
    """Label entire trees by their distance from a deficit, breadth first, skipping those `seen`.

    The points are put in `found` by label. Returns how many there are.
    """
    count = 0
    for point in range(len(label)):
        if flow.excess[point] < 0:
            count = visit(seen, found, count, point)
    done = distance = 0
    while done < count:
        first = done
        while done < count:
            point = found[done]
            label[point] = distance
            done += 1
            if flow.parent[point] != NONE:
                count = visit(seen, found, count, flow.parent[point])
            child = flow.first_child[point]
            while child != NONE:
                count = visit(seen, found, count, child)
                child = flow.next_sibling[child]
        for point in found[first:done]:
            if point >= flow.positives:
                for k in range(pairs.starts[point], pairs.starts[point + 1]):
                    count = visit(seen, found, count, pairs.partners[k])
        distance += 1
    return count


@helper
def _detach(flow: Pseudoflow, child: int) -> None:
    before = flow.previous_sibling[child]
    after = flow.next_sibling[child]
    if before == NONE:
        flow.first_child[flow.parent[child]] = after
    else:
        flow.next_sibling[before] = after
    if after != NONE:
        flow.previous_sibling[after] = before
    flow.parent[child] = NONE


@helper
def _hang(flow: Pseudoflow, point: int, partner: int) -> None:
    """Turn a tree over so that `point` is its top, and attach that to `partner`."""
    amount = 0
    while point != NONE:
        old_parent = flow.parent[point]
        old_amount = flow.amount[point]
        if old_parent != NONE:
            _detach(flow, point)
        attach(flow, point, partner, amount)
        partner = point
        point = old_parent
        amount = old_amount


@helper
def _push(flow: Pseudoflow, point: int, queues: _Queues, label: Array) -> None:
    """Move a point's excess up its tree, which splits wherever not all of it can pass."""
    moving = flow.excess[point]
    flow.excess[point] = 0
    while moving > 0 and flow.parent[point] != NONE:
        parent = flow.parent[point]
        if point < flow.positives:
            flow.amount[point] += moving
        elif flow.amount[point] >= moving:
            flow.amount[point] -= moving
        else:
            flow.excess[point] = moving - flow.amount[point]
            moving = flow.amount[point]
            _detach(flow, point)
            _enqueue(queues, point, label[point])
        point = parent
    if flow.excess[point] <= 0 < flow.excess[point] + moving:
        _enqueue(queues, point, label[point])
    flow.excess[point] += moving


@helper
def _partner_at(pairs: Pairs, next_pair: Array, label: Array, point: int, wanted: int) -> int:
    """Find a partner with the wanted label. Labels only rise, so none is looked at twice."""
    for k in range(next_pair[point], pairs.starts[point + 1]):
        if label[pairs.partners[k]] == wanted:
            next_pair[point] = k
            return int(pairs.partners[k])
    next_pair[point] = pairs.starts[point + 1]
    return NONE


@helper
def _enqueue(queues: _Queues, root: int, label: int) -> None:
    if queues.first[label] == NONE:
        queues.first[label] = root
    else:
        queues.following[queues.last[label]] = root
    queues.last[label] = root
    queues.following[root] = NONE


@helper
def visit(seen: Array, stack: Array, depth: int, point: int) -> int:
    """Mark a point and put it on the stack, unless it was seen; return the stack's depth."""
    if seen[point]:
        return depth
    seen[point] = True
    stack[depth] = point
    return depth + 1


@helper
def visit_along_flow(flow: Pseudoflow, seen: Array, stack: Array, depth: int, point: int) -> int:
    """Visit each point whose pair with `point` carries something; return the stack's depth."""
    if flow.parent[point] != NONE and flow.amount[point] > 0:
        depth = visit(seen, stack, depth, flow.parent[point])
    child = flow.first_child[point]
    while child != NONE:
        if flow.amount[child] > 0:
            depth = visit(seen, stack, depth, child)
        child = flow.next_sibling[child]
    return depth
