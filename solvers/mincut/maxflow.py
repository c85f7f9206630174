"""Minimum cuts by OR-Tools, on listed conflicts or a graph's edges."""

import numpy as np

from ermopt.instances.arrays import Array, mask_of
from ermopt.instances.reporting.order import Flow, Order
from ermopt.solvers.interface import Clock

_UNLIMITED = np.iinfo(np.int64).max


def cut(order: Order, net: Array, clock: Clock, blocks: Array | None = None) -> tuple[Array, Flow]:
    """Return the least upward-closed set of greatest net weight, and a flow that proves it.

    With `blocks`, each block is a problem of its own.
    """
    from ortools.graph.python.max_flow import SimpleMaxFlow

    tails, heads = order.implications(net, blocks)
    clock.built()
    network = SimpleMaxFlow()
    source = len(net)
    sink = len(net) + 1
    arcs = network.add_arcs_with_capacity(tails, heads, np.full(len(tails), _UNLIMITED))
    gains = np.flatnonzero(net > 0)
    losses = np.flatnonzero(net < 0)
    network.add_arcs_with_capacity(np.full(len(gains), source), gains, net[gains])
    network.add_arcs_with_capacity(losses, np.full(len(losses), sink), -net[losses])
    network.add_arc_with_capacity(source, sink, 0)  # without both in an arc, the cut is empty
    if (status := network.solve(source, sink)) != network.OPTIMAL:
        raise RuntimeError(f"OR-Tools' max-flow ended with {status}")
    accepted = mask_of(np.array(network.get_source_side_min_cut(), int), sink + 1)[:source]
    flow = Flow(tails, heads, network.flows(arcs))
    return accepted, flow.select(flow.amounts > 0)
