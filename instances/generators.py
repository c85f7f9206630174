"""Seeded random instances. Each returns a sample and, unless it is a score pool, its reporting."""

import numpy as np

from ermopt.instances.arrays import Array
from ermopt.instances.reporting.graph import Graph
from ermopt.instances.reporting.moves import Moves
from ermopt.instances.sample import Sample


def gaussian_table(
    rows: int, columns: int = 5, noise: float = 0.5, correlation: float = 0.0, seed: int = 0
) -> tuple[Sample, Moves]:
    """Normal columns that can be understated; y says if their scaled sum plus noise is positive.

    `correlation` is that of every two columns, from ``-1 / (columns - 1)`` to 1.
    """
    random = np.random.default_rng(seed)
    X = random.normal(size=(rows, columns))
    mean = X.mean(axis=1, keepdims=True)
    X = np.sqrt(1 - correlation) * (X - mean) + np.sqrt(1 + (columns - 1) * correlation) * mean
    y = mean[:, 0] * np.sqrt(columns) + noise * random.normal(size=rows) > 0
    return Sample(X, y), Moves(["understate"] * columns)


def census_table(rows: int, seed: int = 0) -> tuple[Sample, Moves]:
    """Whole-number age, schooling and hours, like Adult's, with bounded moves on the last two."""
    random = np.random.default_rng(seed)
    age = np.clip(17 + random.gamma(2.5, 8.5, rows), 17, 90).round()
    schooling = np.clip(random.normal(10, 2.6, rows), 1, 16).round()
    hours = np.where(
        random.random(rows) < 0.45, 40, np.clip(random.normal(41, 16, rows), 1, 99)
    ).round()
    odds = -8.4 + 0.045 * age + 0.34 * schooling + 0.043 * hours
    X = {"age": age, "schooling": schooling, "hours": hours}
    moves = Moves(["fixed", {"down": 1, "up": 1}, {"down": 5, "up": 5}])
    return Sample(X, random.logistic(size=rows) < odds), moves


def score_pool(rows: int, seed: int = 0) -> Sample:
    """Calibrated scores for two groups, one of which scores lower."""
    random = np.random.default_rng(seed)
    group = random.random(rows) < 0.4
    score = 1 / (1 + np.exp(-random.normal(-1 - 0.8 * group, 1.8)))
    return Sample({"score": score}, random.random(rows) < score, groups={"group": group})


def chain(nodes: int, noise: float = 0.5, seed: int = 0) -> tuple[Sample, Graph]:
    """A path on which each node can report the one before it."""
    steps = np.arange(1, nodes)
    return _labelled(steps, steps - 1, np.linspace(-1, 1, nodes), noise, seed)


def grid(side: int, noise: float = 0.5, seed: int = 0) -> tuple[Sample, Graph]:
    """A square grid on which each node can report its left and lower neighbours."""
    node = np.arange(side * side).reshape(side, side)
    sources = np.append(node[1:], node[:, 1:])
    targets = np.append(node[:-1], node[:, :-1])
    return _labelled(
        sources, targets, np.add(*np.divmod(node.ravel(), side)) / side - 1, noise, seed
    )


def dag(nodes: int, degree: int = 3, noise: float = 0.5, seed: int = 0) -> tuple[Sample, Graph]:
    """Each node can report `degree` random earlier ones."""
    sources = np.repeat(np.arange(nodes), degree)
    targets = (sources * np.random.default_rng([seed, 1]).random(len(sources))).astype(int)
    return _labelled(sources, targets, np.linspace(-1, 1, nodes), noise, seed)


def cyclic(nodes: int, degree: int = 2, noise: float = 0.5, seed: int = 0) -> tuple[Sample, Graph]:
    """Each node can report `degree` near ones, mostly earlier, which makes many short cycles."""
    sources = np.repeat(np.arange(nodes), degree)
    steps = np.random.default_rng([seed, 1]).integers(-8, 3, len(sources))
    targets = np.clip(sources + steps, 0, nodes - 1)
    return _labelled(sources, targets, np.linspace(-1, 1, nodes), noise, seed)


def random_graph(nodes: int, degree: int = 3, seed: int = 0) -> tuple[Sample, Graph]:
    """Each node can report `degree` random others, and labels are coin flips."""
    sources = np.repeat(np.arange(nodes), degree)
    targets = np.random.default_rng([seed, 1]).integers(0, nodes, len(sources))
    return _labelled(sources, targets, np.zeros(nodes), 1.0, seed)


def geometric(
    nodes: int, neighbours: int = 8, noise: float = 0.3, nearest: bool = False, seed: int = 0
) -> tuple[Sample, Graph]:
    """Points in a square, labelled by a noisy diagonal.

    Each can report all within a radius that holds `neighbours` on average; or with `nearest`,
    exactly that many, which is one-sided and harder.
    """
    from scipy.spatial import KDTree

    points = np.random.default_rng([seed, 1]).random((nodes, 2))
    if nearest:
        targets = KDTree(points).query(points, min(neighbours + 1, nodes))[1].ravel()
        sources = np.repeat(np.arange(nodes), len(targets) // nodes)
    else:
        pairs = KDTree(points).query_pairs(
            np.sqrt(neighbours / np.pi / nodes), output_type="ndarray"
        )
        sources = pairs.ravel()
        targets = pairs[:, ::-1].ravel()
    return _labelled(sources, targets, points.sum(axis=1) - 1, noise, seed)


def set_cover(elements: int, sets: int, covers: int = 3, seed: int = 0) -> tuple[Sample, Graph]:
    """IA ERM whose least number of errors is the size of a smallest set cover.

    Each element is a positive of weight 2 that can report `covers` sets, and each set a negative.
    A heavy negative can report the elements, so that none is accepted directly.
    """
    random = np.random.default_rng(seed)
    last = elements + sets
    chosen = elements + np.argsort(random.random((elements, sets)))[:, :covers]
    sources = np.append(np.repeat(np.arange(elements), covers), np.full(elements, last))
    graph = Graph(sources, np.append(chosen, np.arange(elements)), nodes=range(last + 1))
    weights = np.repeat([2, 1, 2 * elements + 1], [elements, sets, 1])
    return Sample({"node": np.arange(last + 1)}, np.arange(last + 1) < elements, weights), graph


def _labelled(
    sources: Array, targets: Array, merit: Array, noise: float, seed: int
) -> tuple[Sample, Graph]:
    nodes = np.arange(len(merit))
    y = merit + noise * np.random.default_rng(seed).normal(size=len(merit)) > 0
    return Sample({"node": nodes}, y), Graph(sources, targets, nodes=nodes)
