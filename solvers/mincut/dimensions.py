"""VC dimensions: the intrinsic one of a reporting structure, and that of a small finite class."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from ermopt.formulations.classes.finite import Finite
from ermopt.formulations.classifiers.column import CANDIDATE
from ermopt.instances.arrays import Array
from ermopt.instances.errors import InputError, TooLargeError
from ermopt.instances.reporting.binding import bind
from ermopt.instances.reporting.dominance import Dominance
from ermopt.instances.reporting.graph import Graph
from ermopt.instances.reporting.network import Network
from ermopt.instances.reporting.order import Flow, GraphOrder, Order, order_of
from ermopt.instances.tables.levels import Levels
from ermopt.instances.tables.table import Table
from ermopt.solvers.interface import Clock
from ermopt.solvers.mincut.routes import fastest_cut

MAX_SHATTER_TESTS = 1_000_000_000


@dataclass(frozen=True)
class IntrinsicDimension:
    """The most points of which none can reach another, with Dilworth's proof.

    Attributes
    ----------
    scope : {"space", "sample"}
        On a sample's rows it is only a lower bound on the space's, so it guarantees nothing.
    antichain : list
        So many such points: nodes of a graph, or row numbers of a table.
    chains : list of lists
        As many chains, which cover every point. In each, a point can reach all before it.
    """

    dimension: int
    scope: str
    antichain: list[Any] = field(repr=False)
    chains: list[list[Any]] = field(repr=False)


def intrinsic_dimension(reporting: Any, X: Any = None) -> IntrinsicDimension:
    """Return the VC dimension of all IC classifiers: of a graph's nodes, or of a table's rows.

    References
    ----------
    Zhang and Conitzer, *Incentive-Aware PAC Learning*, Definition 4.

    Examples
    --------
    >>> ermopt.intrinsic_dimension(ermopt.Graph([("a", "c"), ("b", "c")])).antichain
    ['a', 'b']
    """
    if isinstance(reporting, Graph):
        graph = reporting if X is None else Network.fit(reporting, Table.of(X)).graph
        kind, doubled = _collapsed(graph)
    elif X is None:
        raise InputError("Moves have no list of points; give the rows as X.")
    else:
        table = Table.of(X)
        order = order_of(bind(reporting, table), table)
        assert not isinstance(order, GraphOrder)
        # A place in a sorted list, as one more coordinate, keeps a point from matching itself.
        kind = order.point
        place = np.argsort(np.lexsort(order.points.T))
        points = np.column_stack([np.tile(order.points, (2, 1)), np.append(place + 0.5, place)])
        doubled = replace(order, points=points)
    count = len(doubled) // 2
    reached, flow = fastest_cut(doubled)(doubled, np.repeat([1, -1], count), Clock(), None)
    antichain = np.flatnonzero(reached[:count] > reached[count:])
    chains = _chains(flow, count)
    if (
        len(antichain) != len(chains)
        or doubled.false_implications(flow.tails, flow.heads)
        or _related(doubled, antichain)
    ):
        raise RuntimeError("the antichain and the chain cover do not prove each other")
    members: list[list[Any]] = [[] for _ in range(count)]
    for point, k in enumerate(kind.tolist()):
        members[k].append(graph.nodes[point] if isinstance(reporting, Graph) else point)
    return IntrinsicDimension(
        len(chains),
        "space" if isinstance(reporting, Graph) else "sample",
        [members[k][0] for k in antichain],
        [[point for k in chain for point in members[k]] for chain in chains],
    )


def _collapsed(graph: Graph) -> tuple[Array, Order]:
    """Collapse cycles, then give each node a copy that supplies and a copy that takes."""
    from scipy.sparse.csgraph import connected_components

    count, kind = connected_components(graph.steps, connection="strong")
    sources = kind[graph.sources]
    targets = kind[graph.targets]
    own = np.arange(count)
    across = sources != targets
    ends = np.append(sources[across] + count, own), np.append(targets[across], own + count)
    return kind, GraphOrder(Network(Graph.numbered(Levels(np.arange(2 * count)), *ends), ""), own)


def _related(doubled: Order, points: Array) -> bool:
    count = len(doubled) // 2
    if isinstance(doubled, GraphOrder):
        return bool(doubled.above(np.isin(np.arange(2 * count), points))[points + count].any())
    return bool(Dominance(doubled.points[points]).any(doubled.points[points + count]).any())


def _chains(flow: Flow, count: int) -> list[list[int]]:
    """Follow each unit of flow from the point that supplies it to the one that takes it."""
    leaving: list[list[tuple[int, int]]] = [[] for _ in range(2 * count)]
    for tail, head, amount in zip(*(part.tolist() for part in flow), strict=True):
        leaving[tail].append((head, amount))
    waiting = np.bincount(flow.heads, minlength=2 * count).tolist()
    supplies = (flow.outflow(2 * count) > 0).tolist()
    held: list[list[int]] = [[node] if supplies[node] else [] for node in range(2 * count)]
    ready = [node for node in range(2 * count) if not waiting[node]]
    following: dict[int, int] = {}
    while ready:
        node = ready.pop()
        for head, amount in leaving[node]:
            held[head] += held[node][-amount:]
            del held[node][-amount:]
            waiting[head] -= 1
            if not waiting[head]:
                ready.append(head)
        following |= dict.fromkeys(held[node], node - count)
    chains = [[first] for first in sorted(set(range(count)) - set(following.values()))]
    for chain in chains:
        while chain[-1] in following:
            chain.append(following[chain[-1]])
    return chains


def vc_dimension(hypotheses: Any) -> int:
    """Return the size of the largest set of points that a small finite class shatters.

    Parameters
    ----------
    hypotheses : Finite, or table of 0 and 1
        One column a classifier, and one row a point.

    References
    ----------
    Zhang and Conitzer, *Incentive-Aware PAC Learning*, Definition 1.

    Examples
    --------
    >>> ermopt.vc_dimension({"none": [0, 0], "a": [1, 0], "b": [0, 1], "both": [1, 1]})
    2
    """
    table = hypotheses.predictions if isinstance(hypotheses, Finite) else Table.of(hypotheses)
    choices = np.unique([column.binary(CANDIDATE) for column in table], axis=0)
    points = np.unique((choices ^ choices[:1]).T, axis=0)  # a point and its opposite are alike
    best = 0
    tests = 0
    ceiling = len(choices).bit_length() - 1
    # Depth first. An entry is a shattered set's size, its patterns, and the points that may follow.
    stack = [(0, np.zeros(len(choices), np.int64), np.arange(len(points)))]
    while stack and best < ceiling:
        size, patterns, rest = stack.pop()
        tests += len(rest) * len(choices) + 20_000
        if tests > MAX_SHATTER_TESTS:
            raise TooLargeError(
                f"The VC dimension of {len(choices):,} classifiers on {len(points):,} points is at "
                f"least {best} and at most {ceiling}; for the exact one, use fewer of either."
            )
        seen = np.zeros((len(rest), 2 << size), bool)
        np.put_along_axis(seen, 2 * patterns + points[rest], True, axis=1)
        rest = rest[seen.all(axis=1)]
        best = max(best, size + bool(len(rest)))
        stack += [
            (size + 1, 2 * patterns + points[point], rest[k + 1 :])
            for k, point in enumerate(rest)
            if size + len(rest) - k > best
        ]
    return best
