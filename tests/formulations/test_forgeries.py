"""Whatever verifies is true: alter stored rules and certificates, and restate the claims."""

import itertools
import os
from copy import deepcopy
from dataclasses import replace

import numpy as np
import pytest

import cases
import ermopt
from ermopt import IAERM, ICERM, Answer, FairERM, Solution, solve, verify
from ermopt.formulations.certificates.verification import conclude
from ermopt.formulations.stored.schema import record

ATTEMPTS = int(os.environ.get("ERMOPT_FORGERIES", 60))
INDEX = {"alpha": 2, "a": 5, "c": 8}
# `verify` asks more than `conclude`: that the rule was made for this very sample and seed.
ONLY_OF_FILES = {"rule.columns", "rule.seen", "rule.deciding", "rule.drawn", "rule.shown"}
WILD = [0, 1, -1, 0.5, 2**31, 2**53, 2**62, 2.0**80, -1e300, 1e300, 1e-300, None]


def places(tree):
    for key, value in tree.items() if isinstance(tree, dict) else enumerate(tree):
        yield tree, key
        if isinstance(value, dict | list):
            yield from places(value)


def alter(tree, random, donors):
    """Change a number, a whole array, or put in a part of another solution."""
    spots = list(places(tree))
    arrays = [holder for holder, key in spots if key == "shape" and type(holder["values"]) is list]
    choice = random.integers(5)
    if choice == 0:
        holder, key = spots[random.integers(len(spots))]
        if alike := [h[k] for donor in donors for h, k in places(donor) if k == key]:
            holder[key] = deepcopy(alike[random.integers(len(alike))])
    elif choice == 1 and arrays:
        array, factor = arrays[random.integers(len(arrays))], [-1, 0, 2, 2**40][random.integers(4)]
        values = [v * factor if isinstance(v, int | float) else v for v in array["values"]]
        array["values"] = values if random.integers(2) else array["values"][::-1]
    elif numbers := [(h, k) for h, k in spots if isinstance(h[k], int | float)]:
        holder, key = numbers[random.integers(len(numbers))]
        old = holder[key]
        near = [not old] if isinstance(old, bool) else [old + 1, old - 1, 2 * old, old // 2, -old]
        options = WILD if choice == 2 else near
        holder[key] = options[random.integers(len(options))]


def world(seed, on_graph):
    """Return a sample, its reporting, all reports, the rows among them, and the relation."""
    if on_graph:
        sample, graph, at, steps = cases.random_graph(seed)
        return sample, graph, np.arange(len(steps)), at, steps
    sample, moves, X, space = cases.random_table(seed, bounded=bool(seed % 2), rows=8)
    same = (X[:, None] == space) | (np.isnan(X[:, None]) & np.isnan(space))
    return (
        sample,
        ermopt.Moves(moves),
        space,
        same.all(axis=2).argmax(axis=1),
        cases.relation(moves, space, space),
    )


@pytest.mark.parametrize("on_graph", [False, True])
@pytest.mark.parametrize(
    "seed", [0, *(pytest.param(k, marks=pytest.mark.slow) for k in range(1, 6))]
)
@pytest.mark.slow
def test_whatever_verifies_is_true(seed, on_graph, tmp_path):
    sample, reporting, space, at, steps = world(seed, on_graph)
    random = np.random.default_rng(seed)
    compatible = cases.compatible_rules(cases.closure(steps)[np.ix_(at, at)])
    risks, indices = cases.fair_points(sample, compatible, **INDEX)
    candidates = random.random((len(space), 4)) < 0.3
    routes = [
        (ICERM(sample, reporting), risks.min(), {}),
        (ICERM(sample, reporting), risks.min(), {"solver": "highs"}),
        (
            IAERM(sample, reporting, ermopt.Finite(candidates, space)),
            cases.errors(sample, (steps[at] @ candidates).T).min(),
            {},
        ),
    ]
    for formulation in ("strong", "textbook"):
        routes.append(
            (
                IAERM(sample, reporting),
                cases.best_union(sample, steps[at]),
                {"formulation": formulation},
            )
        )
    if not on_graph:
        routes += [
            (routes[0][0], risks.min(), {"model": model}) for model in ("linear", "additive")
        ]
        problem = IAERM(sample, reporting, ermopt.Scorecards(2))
        routes.append((problem, solve(problem, "highs").objective, {}))
    for gamma, randomized in itertools.product(
        (indices.min() / 2, indices.min() + 0.004), (True, False)
    ):
        best = (
            cases.best_mixture(risks, indices, [gamma])
            if randomized
            else risks[indices <= gamma].min(initial=np.inf)
        )
        problem = FairERM(sample, reporting, gamma=gamma, randomized=randomized, **INDEX)
        routes.append((problem, np.inf if best is None else best, {}))

    cap, few = [ermopt.ApprovalRate(at_most=0.4)], compatible @ sample.weights / sample.total
    for randomized in (True, False):
        best = (
            cases.best_mixture(risks, few, [0.4]) if randomized else risks[few <= 0.4 + 1e-12].min()
        )
        routes.append((ICERM(sample, reporting, constraints=cap, randomized=randomized), best, {}))
    outcomes = cases.unions(steps[at])
    best = cases.best_mixture(
        cases.errors(sample, outcomes), outcomes @ sample.weights / sample.total, [0.4]
    )
    routes.append((IAERM(sample, reporting, constraints=cap, randomized=True), best, {}))
    best = cases.best_mixture(risks, [few, indices], [0.4, gamma := np.median(indices)])
    problem = FairERM(sample, reporting, gamma=gamma, constraints=cap, **INDEX)
    routes.append((problem, np.inf if best is None else best, {}))
    trees = []
    for problem, _, options in routes:
        found = ermopt.fit(problem, **options) if "model" in options else solve(problem, **options)
        parts = {name: getattr(found, name) for name in ("classifier", "certificate")}
        parts = {name: part and part.for_storage() for name, part in parts.items()}
        trees.append(record(Solution).write(replace(found, source="", **parts)))
    passed = 0
    for (problem, optimum, _), tree in zip(routes, trees, strict=True):
        for attempt in range(ATTEMPTS):
            parts = deepcopy({name: tree[name] for name in ("classifier", "certificate")})
            for _ in range(random.integers(1, 4)):
                alter(parts, random, trees)
            try:
                forged = record(Solution).read(tree | parts)
                with np.errstate(all="ignore"):
                    restated = conclude(
                        problem.for_checker(),
                        Answer(
                            *(
                                p and p.for_storage()
                                for p in (forged.classifier, forged.certificate)
                            )
                        ),
                    )
            except ValueError, TypeError, LookupError, AttributeError, ArithmeticError:
                continue
            if not restated.verified:
                continue
            passed += 1
            assert restated.checked_bound <= optimum + 1e-7, parts
            assert restated.figures.get("least_gamma_bound", 0) <= indices.min() + 1e-9, parts
            if restated.classifier is not None:
                rules = getattr(restated.classifier, "members", [restated.classifier])
                shares = (
                    getattr(restated.classifier, "weights", [1])[: len(rules)]
                    if len(rules) > 1
                    else [1]
                )
                decisions = np.array([rule.predict(space) for rule in rules], bool)
                outcomes = decisions @ steps.T
                if not isinstance(problem, IAERM):
                    assert (outcomes == decisions).all(), parts
                if not isinstance(problem, IAERM) or on_graph or all(map(on_the_grid, rules)):
                    assert shares @ cases.errors(sample, outcomes[:, at]) == pytest.approx(
                        restated.objective
                    ), parts
                if isinstance(problem, FairERM):
                    assert (
                        shares @ cases.fair_points(sample, outcomes[:, at], **INDEX)[1]
                        <= problem.gamma + 1e-9
                    )
            if attempt % 20 == 0:
                ermopt.save(restated, tmp_path / "s.json")
                failed = verify(problem, ermopt.load_solution(tmp_path / "s.json")).failed
                assert {check.id for check in failed} <= ONLY_OF_FILES, parts
    assert passed > ATTEMPTS / 2


def on_the_grid(rule):
    """Whether the best reports under a rule are sure to be among those that the test lists."""
    if hasattr(rule, "reports"):
        return np.isin(np.nan_to_num(rule.reports), range(-2, 6)).all()
    moves = [f.move for f in getattr(getattr(rule, "relation", None), "features", ())]
    weights = getattr(rule, "weights", [0] * len(moves))
    return all(
        (m.up if w > 0 else m.down) < np.inf for m, w in zip(moves, weights, strict=True) if w
    )
