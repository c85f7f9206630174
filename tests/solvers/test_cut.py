"""The contract of a minimum cut on a table: the least best set, and a flow that proves it."""

from itertools import product

import numpy as np
import pytest

from ermopt import ICERM, Closure, Sample
from ermopt.benchmarks.cut_shapes import SHAPES, compare_cut_shapes
from ermopt.benchmarks.timing import Shelf
from ermopt.instances.compiled import kernels
from ermopt.solvers.interface import Clock
from ermopt.solvers.mincut import greedy, matching, maxflow, parts
from ermopt.solvers.mincut.crossings import Crossings
from ermopt.solvers.mincut.warm_start import WarmStart


def order_of(X, fixed=0):
    moves = ["fixed"] * fixed + ["understate"] * (X.shape[1] - fixed)
    return Closure.of(ICERM(Sample(X, np.arange(len(X)) % 2), moves)).order


def random_case(seed, rows):
    """Ties or none, fixed columns, blocks, and weights that are even, zero or far apart."""
    random = np.random.default_rng(seed)
    columns = 1 + seed % 6
    X = random.normal(size=(rows, columns))
    fixed = min(columns, random.choice([0, 0, 1, 2]))
    X[:, :fixed] = X[:, :fixed] > 0
    order = order_of(X.round() if random.random() < 0.3 else X, fixed)
    size = len(order)
    sizes = [np.ones(size), random.integers(0, 4, size), 2 ** random.uniform(0, 45, size)]
    net = (random.choice([-1, 1], size) * sizes[random.integers(3)]).astype(np.int64)
    blocks = random.integers(0, random.choice([3, 40]), size) if random.random() < 0.5 else None
    return order, net, blocks


def proved_cut(order, net, blocks=None, start=None):
    accepted, flow = matching.cut(order, net, Clock(), blocks, start)
    assert (flow.amounts > 0).all()
    assert not order.false_implications(flow.tails, flow.heads)
    assert blocks is None or (blocks[flow.tails] == blocks[flow.heads]).all()
    assert len(flow.amounts) < len(net)  # a forest
    left = net - flow.outflow(len(net))
    assert ((np.minimum(net, 0) <= left) & (left <= np.maximum(net, 0))).all()
    assert left[left > 0].sum() == net[accepted].sum()
    return accepted, flow


def test_the_least_best_set_against_enumeration():
    for seed in range(120):
        order, net, blocks = random_case(seed, 10)
        points = order.within(blocks)[0]
        tails, heads = np.nonzero((points[:, None] <= points).all(axis=2))
        sets = np.array(list(product([False, True], repeat=len(net))))
        closed = sets[(sets[:, tails] <= sets[:, heads]).all(axis=1)]
        gains = closed @ net
        least = closed[gains == gains.max()].all(axis=0)
        assert (proved_cut(order, net, blocks)[0] == least).all()


@pytest.mark.parametrize("in_pieces", [False, True])
def test_the_very_set_that_ortools_finds(in_pieces, monkeypatch):
    if in_pieces:  # as a large table is
        monkeypatch.setattr(parts, "_PART", 100)
        monkeypatch.setattr(parts, "_PROBES", 8)
        monkeypatch.setattr(greedy, "LEAST_FOR_THREADS", 0)
        monkeypatch.setattr(kernels, "LEAST_FOR_THREADS", 0)
    for seed in range(48):
        order, net, blocks = random_case(seed, 1200)
        expected = maxflow.cut(order, net, Clock(), blocks)[0]
        assert (proved_cut(order, net, blocks)[0] == expected).all()


def test_a_warm_start_finds_the_same_set_as_weights_and_blocks_change():
    for seed in range(24):
        order, net, blocks = random_case(seed, 800)
        random, start = np.random.default_rng(seed), WarmStart()
        net = net * 100
        for step in range(4):
            now = blocks if step % 2 else None
            expected = maxflow.cut(order, net, Clock(), now)[0]
            assert (proved_cut(order, net, now, start)[0] == expected).all()
            change = random.uniform(0.9, 1.1, len(net)) * random.choice(
                [1] * 40 + [0, -1], len(net)
            )
            net = (net * change).astype(np.int64)


@pytest.fixture
def rounds(monkeypatch):
    calls, find = [], Crossings.find
    monkeypatch.setattr(Crossings, "find", lambda *args: calls.append(1) or find(*args))
    return calls


def test_a_warm_start_saves_most_rounds(rounds):
    random, start = np.random.default_rng(0), WarmStart()
    order = order_of(random.normal(size=(5000, 4)))
    net = random.integers(-(10**6), 10**6, len(order))
    proved_cut(order, net, start=start)
    cold = len(rounds)
    proved_cut(order, net + 10, start=start)
    assert len(rounds) - cold <= cold / 3


def test_clusters_whose_nearest_partners_coincide_take_few_rounds(rounds):
    """The greedy pass gives the first cluster the partners that only the second can use."""
    centres = np.repeat([[1, 0, 3], [0, 1, 0], [2, 2, 4], [9, 0.5, 9]], 3000, axis=0)
    random = np.random.default_rng(0)
    order = order_of(centres + random.uniform(0, 0.1, centres.shape))
    accepted, flow = proved_cut(order, np.repeat([1, 1, -1, -1], 3000))
    assert (accepted.sum(), flow.amounts.sum()) == (0, 6000)
    assert 1 < len(rounds) < 20


def test_the_flow_is_the_same_on_one_core(monkeypatch):
    random = np.random.default_rng(0)
    order = order_of(random.normal(size=(50_000, 4)))
    net = random.integers(-3, 4, len(order))
    for blocks in (None, random.integers(0, 5, len(order))):
        flow = proved_cut(order, net, blocks)[1]
        with monkeypatch.context() as patch:
            patch.setattr(kernels, "CORES", 1)
            patch.setattr(kernels, "_threads", lambda: kernels.ThreadPoolExecutor(1, "ermopt-core"))
            alone = proved_cut(order, net, blocks)[1]
        assert all(map(np.array_equal, flow, alone, strict=True))


@pytest.mark.slow
def test_the_benchmark_solves_every_shape():
    rows = list(compare_cut_shapes(Shelf(None), sizes=(400, 800)))
    assert [row["case"].split(",")[0] for row in rows[::2]] == list(SHAPES)
    assert {row["against"] for row in rows} == {"ermopt on 400"}
