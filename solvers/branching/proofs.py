"""From searches' trees to a certificate."""

from collections.abc import Sequence

import numpy as np

from ermopt.formulations.certificates.tree import Inequalities, ProofTree
from ermopt.formulations.classes.free.pair_programs import PairProgram
from ermopt.instances.arrays import Array, mask_of
from ermopt.solvers.branching.search import Duals, Node

type Part = tuple[Node, Array, Array]


def proof_tree(
    pairs: PairProgram,
    scale: float,
    outer: Array,
    parts: Sequence[Part],
    side_scales: Array | None = None,
) -> ProofTree:
    """Put independent trees below a root that holds the `outer` duals.

    Each part is a tree, and the rows and variables of the whole program that it was grown on. With
    side constraints, those are the program's last rows, each multiplied by one of `side_scales`.
    """
    height = len(outer)
    sides = 0 if side_scales is None else len(side_scales)
    duals = [Duals(np.flatnonzero(outer), outer[outer != 0])]
    children = [len(parts)]
    branches = [-1]
    prices = []
    for root, rows, variables in parts:
        for node in root.preorder():
            children.append(len(node.children))
            branches.append(pairs.people[variables[node.variable]] if node.children else -1)
            own = node.duals or Duals(rows[:0], outer[:0])
            duals.append(own := Duals(rows[own.rows], own.values))
            if sides and not node.children:
                last = own.rows >= height - sides
                prices.append(
                    np.bincount(own.rows[last] - height + sides, -own.values[last], sides)
                )
    rows, values = map(np.concatenate, zip(*duals, strict=True))
    owners = np.repeat(np.arange(len(duals)), [len(each.rows) for each in duals])
    amounts = -values * scale
    amounts[owners > 0] = _shortened(amounts[owners > 0])
    kept = (pairs.rows.start <= rows) & (rows < pairs.rows.stop) & (amounts > 0)
    used, places = np.unique(rows[kept] - pairs.rows.start, return_inverse=True)
    return ProofTree(
        np.array(children),
        np.array(branches),
        np.bincount(owners[kept], minlength=len(duals)),
        places,
        amounts[kept],
        some_of(pairs.inequalities, mask_of(used, len(pairs.inequalities.lengths))),
        np.array(prices) * side_scales + 0.0 if side_scales is not None else np.empty((0, 0)),
    )


def some_of(every: Inequalities, kept: Array) -> Inequalities:
    """Keep the inequalities that are marked."""
    steps = np.repeat(kept, every.lengths)
    return Inequalities(
        every.lengths[kept], every.tails[steps], every.heads[steps], every.either[steps]
    )


def _shortened(amounts: Array) -> Array:
    """Drop the noise that would make a half take seventeen digits in a file."""
    return np.round(amounts, 10)
