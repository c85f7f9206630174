import networkx as nx
import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import sparse

import ermopt
from cases import random_table, relation
from ermopt import Graph, InputError, Moves, Sample
from ermopt.instances.compiled.kernels import Kernel
from ermopt.instances.reporting.binding import bind
from ermopt.instances.reporting.dominance import Dominance
from ermopt.instances.tables.rows import distinct_rows


@pytest.mark.parametrize("seed", range(30))
def test_coordinates_say_who_can_report_what(seed):
    sample, moves, X, space = random_table(seed, bounded=True)
    encoding = bind(moves, sample.X)
    found = (encoding.reach(X)[:, None] >= encoding.place(space)).all(axis=2)
    assert (found == relation(moves, X, space)).all()


def test_limits_add_as_decimals():
    encoding = bind([{"up": 0.1}], ermopt.Table.of([0.7]))
    assert encoding.witness(np.array([[0.7]]), np.array([[0.8000001], [0.8]])).tolist() == [1]


@pytest.mark.parametrize("axes", [1, 3, 12])
@pytest.mark.parametrize("above", [False, True])
def test_the_tree_finds_what_comparing_everything_finds(axes, above, monkeypatch):
    monkeypatch.setattr(Dominance, "_is_small", lambda *_: False)
    monkeypatch.setattr(Kernel, "small_work", -1)
    random = np.random.default_rng(axes)
    # Ties, blanks, outliers, and differences far below the tree's resolution.
    points = random.normal(size=(2500, 1)).round(1) + random.integers(0, 3, (2500, axes)) * 1e-13
    points[random.random(points.shape) < 0.02] = -1e300
    points[0] = 1e199
    points, queries = points[:2000], points[2000:]
    truth = (points >= queries[:, None] if above else points <= queries[:, None]).all(axis=2)
    index = Dominance(points, above=above)
    assert sorted(zip(*index.pairs(queries, ""), strict=True)) == list(
        map(tuple, np.argwhere(truth))
    )
    assert (index.any(queries) == truth.any(axis=1)).all()


@pytest.mark.parametrize("copies", [1, 50_000])
def test_equal_rows_merge_with_blanks_and_signed_zeros(copies):
    rows = np.tile([[0.0, np.nan], [-0.0, -np.nan], [np.nan, 0.0], [1, 2]], (copies, 1))
    first, kind = distinct_rows(rows)
    assert first.tolist() == [0, 2, 3]
    assert kind.tolist() == [0, 0, 1, 2] * copies


@pytest.mark.parametrize("frame", [dict, pd.DataFrame, pl.DataFrame])
def test_frames_keep_blanks_text_and_long_identifiers(frame):
    data = {"n": [1.5, None], "t": ["007", None], "id": [2**60, 2**60 + 1]}
    expected = data | {"id": [str(2**60), str(2**60 + 1)]}
    assert ermopt.Table.of(frame(data)).to_dict() == expected


def test_a_sample_does_not_follow_its_arrays():
    X, y = np.array([[1.0], [2.0]]), np.array([True, False])
    sample = Sample(X, y)
    X[0], y[0] = 9, False
    assert (sample.X.row(0), sample.y[0]) == ({"x0": 1}, True)


@pytest.mark.parametrize(
    "graph",
    [
        Graph([(0, 1), (1, 2)]),
        Graph(np.array([[0, 1], [1, 2]])),
        Graph([0, 1], [1, 2]),
        Graph(pd.DataFrame({"to": [1, 2], "from": [0, 1]})),
        Graph(sparse.csr_array([[0, 1, 0], [0, 1, 1], [0, 0, 0]])),
        Graph(nx.path_graph(3, nx.DiGraph)),
        Graph.from_costs([[0, 1, 2], [9, 0, 1], [np.inf, 9, 0]], budget=1),
        Graph.from_predicate(range(3), lambda u, v: v == u + 1),
    ],
)
def test_every_way_to_give_a_graph(graph):
    assert graph.steps.toarray().astype(int).tolist() == [[1, 1, 0], [0, 1, 1], [0, 0, 1]]


def test_an_undirected_graph_goes_both_ways():
    assert Graph(nx.Graph([((0, 0), "b")])).steps.toarray().all()


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: Sample([], []), "no rows"),
        (lambda: Sample([1, 2], [0, 2]), "row 1: 2 is not 0 or 1"),
        (lambda: Sample([1, 2], [0]), "X has 2 rows and y has 1"),
        (lambda: Sample([1, 2], [0, 1], [1, -1]), "row 1: -1 is not a weight"),
        (lambda: Sample([1, 2], [0, 1], [1, np.inf]), "infinite"),
        (lambda: Sample([1, 2], [0, 1], [np.nan, 1]), "a blank is not a weight"),
        (lambda: Sample([1, 2], [0, 1], [0, 0]), "every weight is zero"),
        (lambda: Moves(["understat"]), "did you mean 'understate'"),
        (lambda: Moves([{"down": -1}]), "from 0 to inf"),
        (lambda: Moves([{"move": "fixed", "order": ["a", "A"]}]), "each level once"),
        (lambda: ermopt.ICERM(Sample([[1, 2]], [1]), ["fixed"]), "1 moves for 2 columns"),
        (lambda: ermopt.ICERM(Sample({"age": [1]}, [1]), {"aeg": "fixed"}), "did you mean 'age'"),
        (lambda: ermopt.ICERM(Sample([1, "x"], [1, 0]), ["overstate"]), "'x' is not a number"),
        (
            lambda: ermopt.ICERM(Sample(["c"], [1]), [{"up": 1, "order": ["a", "b"]}]),
            "not in the order",
        ),
        (lambda: Graph.from_predicate(range(10**5), max), "list the edges"),
        (lambda: Graph([(1, 2, 3)]), "not a pair"),
        (lambda: Graph([("1.1", "a"), ("1.10", "b")]), "spell one number"),
    ],
)
def test_bad_input_names_its_cause(make, message):
    with pytest.raises(InputError, match=message):
        make()
