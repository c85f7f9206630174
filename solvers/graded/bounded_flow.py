"""A flow whose outflow at each point is within a range."""

import numpy as np

from ermopt.instances.arrays import Array
from ermopt.instances.reporting.order import Flow


def flow_within(tails: Array, heads: Array, least: Array, most: Array) -> Flow:
    """Find amounts on some pairs, given that there are some, by one maximum flow.

    Each point starts with its `least` outflow. A hub shares out what those fall short of 0 by.
    """
    from ortools.graph.python.max_flow import SimpleMaxFlow

    points = np.arange(len(least))
    network = SimpleMaxFlow()
    source, sink, hub = range(len(points), len(points) + 3)
    needed = np.maximum(-least, 0)

    def add(*ends_and_capacities: Array | int) -> Array:
        parts = np.broadcast_arrays(*map(np.atleast_1d, ends_and_capacities))
        return np.asarray(network.add_arcs_with_capacity(*map(np.ascontiguousarray, parts)))

    arcs = add(tails, heads, int(needed.sum()))
    add(source, points, np.maximum(least, 0))
    add(points, sink, needed)
    add(source, hub, max(-int(least.sum()), 0))
    add(hub, points, most - least)
    if (status := network.solve(source, sink)) != network.OPTIMAL:
        raise RuntimeError(f"OR-Tools' max-flow ended with {status}")
    flow = Flow(tails, heads, network.flows(arcs))
    return flow.select(flow.amounts > 0)
