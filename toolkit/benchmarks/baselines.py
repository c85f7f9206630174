"""What a good engineer would write without ermopt. Each returns its optimum."""

import numpy as np
from ortools.graph.python.max_flow import SimpleMaxFlow

from ermopt.instances.arrays import Array


def conflict_graph(points: Array, y: Array) -> tuple[Array, Array, Array, Array]:
    """Merge equal rows, and list the conflicts by blocked comparisons of ranks.

    Returns tails, heads, and each point's negatives and positives.
    """
    ranks = np.column_stack([np.unique(c, return_inverse=True)[1] for c in points.T]).astype(
        np.int32
    )
    rows = ranks.view(f"V{ranks.itemsize * ranks.shape[1]}").ravel()
    _, first, point = np.unique(rows, return_index=True, return_inverse=True)
    negatives, positives = np.bincount(2 * point + y, minlength=2 * len(first)).reshape(-1, 2).T
    gains = np.flatnonzero(positives > negatives)
    losses = np.flatnonzero(positives < negatives)
    return *_dominated(ranks[first], gains, losses), negatives, positives


def _dominated(ranks: Array, lows: Array, highs: Array) -> tuple[Array, Array]:
    low = ranks[lows].T.copy()
    high = ranks[highs].T.copy()
    step = 1 + 2**19 // len(highs)
    found = []
    for start in range(0, len(lows), step):
        below = low[0, start : start + step, None] <= high[0]
        for k in range(1, len(low)):
            below &= low[k, start : start + step, None] <= high[k]
        found.append(np.flatnonzero(below) + start * len(highs))
    tails, heads = np.divmod(np.concatenate(found), len(highs))
    return lows[tails], highs[heads]


def max_flow(tails: Array, heads: Array, negatives: Array, positives: Array) -> tuple[int, Array]:
    """Return the least errors and the accepted points, by one call of SimpleMaxFlow."""
    net = positives - negatives
    size = len(positives)
    network = SimpleMaxFlow()
    gains = np.flatnonzero(net > 0)
    losses = np.flatnonzero(net < 0)
    network.add_arcs_with_capacity(tails, heads, np.full(len(tails), 2**62))
    network.add_arcs_with_capacity(np.full(len(gains), size), gains, net[gains])
    network.add_arcs_with_capacity(losses, np.full(len(losses), size + 1), -net[losses])
    network.solve(size, size + 1)
    accepted = np.array(network.get_source_side_min_cut(), int)
    return int(network.optimal_flow() + np.minimum(negatives, positives).sum()), accepted[
        accepted < size
    ]


def hull_by_cuts(points: Array, y: Array) -> int:
    """Count the hull's vertices over IC rules, with one max-flow from scratch for each cut."""
    distinct, point = np.unique(points, axis=0, return_inverse=True)
    negatives, positives = np.bincount(2 * point + y, minlength=2 * len(distinct)).reshape(-1, 2).T
    tails, heads = _dominated(distinct, np.flatnonzero(positives), np.flatnonzero(negatives))
    corners = 2
    chords = [((0, 0), (int(negatives.sum()), int(positives.sum())))]
    while chords:
        left, right = chords.pop()
        run = right[0] - left[0]
        rise = right[1] - left[1]
        if not run or not rise:
            continue
        net = run * positives - rise * negatives
        conflict = (net[tails] > 0) & (net[heads] <= 0)
        # A point that nets to 0 is made a slight loss, so that the cut holds it only if it must.
        losses = len(net) * rise * negatives + (net == 0)
        gains = len(net) * run * positives
        accepted = max_flow(tails[conflict], heads[conflict], losses, gains)[1]
        corner = int(negatives[accepted].sum()), int(positives[accepted].sum())
        if run * (corner[1] - left[1]) > rise * (corner[0] - left[0]):
            corners = corners + 1
            chords = [*chords, (left, corner), (corner, right)]
    return corners


def mixture_lp(errors: Array, indices: Array, gamma: float) -> float:
    """Solve the plain LP over mixtures, with CVXPY's default solver."""
    import cvxpy

    shares = cvxpy.Variable(len(errors), nonneg=True)
    constraints = [cvxpy.sum(shares) == 1, indices @ shares <= gamma]
    return float(cvxpy.Problem(cvxpy.Minimize(errors @ shares), constraints).solve())
