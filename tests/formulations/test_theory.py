import itertools

import numpy as np
import pytest

import ermopt
from cases import (
    can_report,
    closure,
    compatible_rules,
    random_graph,
    random_table,
    relation,
    subsets,
)
from ermopt import Finite, Graph, examples, generators, vc_dimension

NODES = np.arange(8)


def as_array(finite):
    return np.array([column.numbers for column in finite.predictions]) == 1


def shattered(rules):
    sets = (
        s
        for size in range(rules.shape[1] + 1)
        for s in itertools.combinations(range(rules.shape[1]), size)
    )
    return max(len(s) for s in sets if len({tuple(rule[list(s)]) for rule in rules}) == 2 ** len(s))


@pytest.mark.parametrize("seed", range(15))
def test_proposition_1(seed):
    _, graph, _, steps = random_graph(seed)
    random, every = np.random.default_rng(seed), compatible_rules(steps)
    rules = np.vstack([subsets(8)[random.choice(256, 20)], every[random.choice(len(every), 6)]])
    effective = as_array(ermopt.effective_class(Finite(rules.T), graph))
    kept = [int(name[1:]) for name in ermopt.compatible_subclass(Finite(rules.T), graph)]
    assert (effective == rules @ steps.T).all()
    assert kept == np.flatnonzero((effective == rules).all(axis=1)).tolist()
    assert vc_dimension(rules.T) == shattered(rules)
    assert vc_dimension(rules[kept].T) <= min(vc_dimension(rules.T), vc_dimension(effective.T))


def check_dilworth(found, reach):
    assert len(found.antichain) == len(found.chains) == found.dimension
    assert reach[np.ix_(found.antichain, found.antichain)].sum() == found.dimension
    assert sorted(itertools.chain(*found.chains)) == list(range(len(reach)))
    assert all(reach[b, a] for chain in found.chains for a, b in itertools.pairwise(chain))


@pytest.mark.parametrize("seed", range(20))
def test_proposition_2(seed):
    _, graph, _, steps = random_graph(seed)
    found = ermopt.intrinsic_dimension(graph)
    assert found.dimension == shattered(compatible_rules(steps))
    check_dilworth(found, closure(steps))


@pytest.mark.parametrize("rows", [30, 3000])
def test_a_tables_dimension_is_only_the_samples(rows):
    X = np.random.default_rng(0).integers(0, rows // 3, (rows, 3))
    found = ermopt.intrinsic_dimension(["understate"] * 3, X)
    check_dilworth(found, (X[:, None] >= X).all(axis=2))
    assert found.scope == "sample"


def test_the_dimension_of_a_grid_of_a_hundred_thousand_nodes():
    assert ermopt.intrinsic_dimension(generators.grid(317)[1]).dimension == 317


@pytest.mark.parametrize("seed", range(20))
def test_proposition_3(seed):
    sample, _, _, steps = random_graph(seed)
    steps = closure(steps) if seed % 2 else steps
    graph = Graph(np.argwhere(steps))
    verdict, effective = ermopt.is_transitive(graph), subsets(8) @ steps.T
    assert bool(verdict) == (effective @ steps.T == effective).all()
    rule = ermopt.plain_erm(ermopt.IAERM(sample, graph)).classifier
    if verdict:
        revealed = ermopt.revelation(rule)
        assert ermopt.is_incentive_compatible(revealed, graph)
        assert (revealed.predict(NODES) == ermopt.effective_classifier(rule)(NODES)).all()
    else:
        x, y, z = verdict.counterexample
        assert steps[x, y] and steps[y, z] and not steps[x, z]
        with pytest.raises(ermopt.InputError, match="not transitive"):
            ermopt.revelation(rule)


@pytest.mark.parametrize("seed", range(20))
def test_counterexamples_on_tables(seed):
    sample, moves, X, space = random_table(seed)
    verdict = ermopt.is_incentive_compatible(sample.y, moves, X)
    assert bool(verdict) == (not relation(moves, X[~sample.y], X[sample.y]).any())
    if not verdict:
        assert can_report(
            moves, *(np.array(list(row.values()), float) for row in verdict.counterexample)
        )
    steps = relation(moves, space, space)
    assert bool(ermopt.is_transitive(moves)) == (steps @ steps == steps).all()


def test_the_papers_examples():
    singletons, savings = examples.singletons(4), examples.savings()
    assert vc_dimension(singletons.hypotheses) == 1
    assert vc_dimension(ermopt.effective_class(singletons.hypotheses, singletons.reporting)) == 4
    assert ermopt.intrinsic_dimension(savings.reporting, savings.sample.X).dimension == 1
    threshold = ermopt.revelation(ermopt.plain_erm(savings).classifier)
    assert threshold.predict([249, 250, 10**6]).tolist() == [0, 1, 1]


def test_bounds_have_explicit_constants():
    assert ermopt.generalization_bound(10_000, 10, 0.05) == pytest.approx(0.26891, abs=1e-5)
    rows = ermopt.sample_size(10, 0.1)
    assert ermopt.generalization_bound(rows, 10) <= 0.05 < ermopt.generalization_bound(rows - 1, 10)
