"""Random small problems, and brute-force answers that share no code with ermopt."""

import itertools
import math
from pathlib import Path

import numpy as np
import pytest
from scipy.optimize import linprog

import ermopt
from ermopt.formulations.certificates.rules import evaluate
from ermopt.solvers.registry import find

SHARED = Path(__file__).resolve().parents[2] / "shared"
needs_shared = pytest.mark.skipif(not SHARED.is_dir(), reason="../shared is not here")

LP_SOLVERS = ["cvxpy-clarabel", "ortools-glop", "ortools-pdlp"]
MILP_SOLVERS = ["highs", "cvxpy-highs", "pulp-highs", "pulp-cbc", "ortools-scip", "ortools-cpsat"]
MOVES = {
    "understate": (math.inf, 0),
    "overstate": (0, math.inf),
    "withhold": (0, 0),
    "fixed": (0, 0),
}
BOUNDED = [
    {"down": 1, "up": 0},
    {"down": 0, "up": 1},
    {"down": 1, "up": 1},
    {"down": math.inf, "up": 1},
]
LIMITS = [0, 0, 1, math.inf, "50%", "100%", "150%", {"column": "own"}]


def shared(name):
    return ermopt.load(SHARED / "problems" / f"{name}.toml")


def require(solver):
    if not find(solver).installed():
        pytest.skip(f"{solver} is not installed")


def can_report(moves, truth, report):
    for move, v, r in zip(moves, truth, report, strict=True):
        down, up = MOVES[move] if isinstance(move, str) else (move["down"], move["up"])
        if math.isnan(r):
            if move == "fixed" and not math.isnan(v):
                return False
        elif not v - down <= r <= v + up:
            return False
    return True


def relation(moves, people, reports):
    return np.array([[can_report(moves, x, r) for r in reports] for x in people])


def closure(steps):
    reach = steps | np.eye(len(steps), dtype=bool)
    for k in range(len(reach)):
        reach |= reach[:, [k]] & reach[[k]]
    return reach


def subsets(count):
    return np.array(list(itertools.product([False, True], repeat=count)))


def compatible_rules(reach):
    rules = subsets(len(reach))
    return rules[~(rules @ reach.T & ~rules).any(axis=1)]


def random_weights(random, rows):
    choices = [
        None,
        random.integers(0, 5, rows) + np.eye(rows)[0],
        random.random(rows),
        random.integers(1, 30, rows) / 10,
    ]
    return choices[random.integers(4)]


def random_table(seed, bounded=False, rows=9):
    """Return a sample, its moves, its values, and a grid that holds every report that matters."""
    random = np.random.default_rng(seed)
    kinds = list(MOVES) + BOUNDED * (2 if bounded else 1)
    moves = [kinds[k] for k in random.integers(len(kinds), size=2)]
    X = random.integers(0, 4, (rows, 2)).astype(float)
    X[random.random(X.shape) < 0.1] = np.nan
    space = np.array(list(itertools.product([np.nan, *range(-2, 6)], repeat=2)))
    return (
        ermopt.Sample(X, random.integers(0, 2, rows), random_weights(random, rows)),
        moves,
        X,
        space,
    )


def random_move(random):
    down, up = (LIMITS[k] for k in random.integers(len(LIMITS), size=2))
    move = {"move": "fixed"} if random.random() < 0.2 else {"down": down, "up": up}
    better = [{}, {"better": "higher"}, {"better": "lower"}][random.integers(3)]
    return move | better | {"required": bool(random.random() < 0.15)}


def random_moves(seed, rows=8):
    """Return a sample, moves of any kind on its two columns, and its values."""
    random = np.random.default_rng(seed)
    moves = {"a": random_move(random), "b": random_move(random)}
    X = {name: random.choice([-2, -1, 0, 1, 2, np.nan], rows) for name in moves}
    X["own"] = random.choice([0, 0.5, 1], rows)
    return ermopt.Sample(X, random.integers(0, 2, rows), random_weights(random, rows)), moves, X


def random_graph(seed, nodes=8, rows=10):
    """Return a sample, a graph with cycles and unseen nodes, each row's node, and the relation."""
    random = np.random.default_rng(seed)
    steps = (random.random((nodes, nodes)) < random.choice([0.1, 0.2, 0.3])) | np.eye(
        nodes, dtype=bool
    )
    at = random.integers(0, nodes, rows)
    sample = ermopt.Sample(at, random.integers(0, 2, rows), random_weights(random, rows))
    return sample, ermopt.Graph(np.argwhere(steps)), at, steps


def errors(sample, outcomes, costs=(1, 1)):
    """Return the weighted share of errors of each row of outcomes."""
    outcomes = np.atleast_2d(outcomes).astype(bool)
    wrong = costs[0] * (outcomes & ~sample.y) + costs[1] * (~outcomes & sample.y)
    return wrong @ sample.weights / sample.weights.sum()


def best_union(sample, open_to):
    """Return the least error over all sets of reports, given who can make each."""
    unions = {0}
    for people in open_to.T:
        mask = sum(1 << int(i) for i in np.flatnonzero(people))
        unions |= {union | mask for union in unions}
    return errors(sample, [[u >> i & 1 for i in range(len(sample))] for u in unions]).min()


def index_by_definition(benefits, alpha, weights=None):
    ratios = np.asarray(benefits, float) / np.average(benefits, weights=weights)
    if alpha == 0:
        return np.average(-np.log(ratios), weights=weights)
    if alpha == 1:
        return np.average(ratios * np.log(np.where(ratios > 0, ratios, 1)), weights=weights)
    return np.average(ratios**alpha - 1, weights=weights) / (alpha * (alpha - 1))


def fair_points(sample, outcomes, alpha, a, c):
    benefits = a * (np.asarray(outcomes, float) - sample.y) + c
    indices = np.array([index_by_definition(b, alpha, sample.weights) for b in benefits])
    return errors(sample, outcomes), indices


def best_mixture(risks, rows, limits):
    result = linprog(risks, np.atleast_2d(rows), limits, np.ones((1, len(risks))), [1])
    return result.fun if result.success else None


def judged(problem, rule):
    """Return what the checker finds of a rule."""
    return evaluate(problem.for_checker(), rule)


def unions(open_to):
    found = np.zeros((1, len(open_to)), bool)
    for people in np.unique(open_to, axis=1).T:
        found = np.unique(np.vstack([found, found | people]), axis=0)
    return found


def problem_and_outcomes(kind, seed):
    """Return a problem, and from the definitions every outcome that its class can give."""
    if kind.endswith("graph"):
        sample, moves, at, steps = random_graph(seed)
        if kind == "ic graph":
            return ermopt.ICERM(sample, moves), compatible_rules(closure(steps))[:, at]
        return ermopt.IAERM(sample, moves), unions(steps[at])
    sample, moves, X, space = random_table(seed, bounded=True)
    if kind == "ia table":
        return ermopt.IAERM(sample, moves), unions(relation(moves, X, space))
    reach = closure(relation(moves, space, space))
    at = [np.flatnonzero(np.isclose(space, x, equal_nan=True).all(axis=1))[0] for x in X]
    return ermopt.ICERM(sample, moves), compatible_rules(reach[np.ix_(at, at)])


def group_error(sample, groups, limit):
    """Return the constraint, and by its definition its rows and limits."""
    parts = [part for g in np.unique(groups) if (part := sample.weights * (groups == g)).any()]
    shares = np.array([part / part.sum() for part in parts])
    rows = shares * ~sample.y - shares * sample.y
    return ermopt.GroupError(at_most=limit), rows, limit - shares @ sample.y


def random_constraint(random, sample, groups):
    """Return one, and by its definition the rows and limits that it puts on the outcomes."""
    w, y, limit = sample.weights, sample.y, float(random.choice([0.1, 0.25, 0.5, 0.8]))
    kind = random.integers(7)
    if kind == 0:
        return ermopt.ApprovalRate(at_most=limit), [w / w.sum()], [limit]
    if kind == 1:
        return ermopt.ApprovalRate(at_least=limit), [-w / w.sum()], [-limit]
    if kind == 2:
        return ermopt.BadRate(at_most=limit), [w * ~y - limit * w], [0]
    if kind == 3:
        amounts = random.integers(-3, 6, len(w))
        return ermopt.Linear(amounts, at_least=1, at_most=4), [w * amounts, -w * amounts], [4, -1]
    of = random.choice(["approval", "true_positive", "false_positive", "odds"])
    among = {"approval": [y | ~y], "true_positive": [y], "false_positive": [~y], "odds": [y, ~y]}
    ratio, difference = (limit, 0) if kind == 4 else (1, limit / 2)
    rows = [0 * w]
    for people in among[of]:
        parts = [part for g in range(3) if (part := w * people * (groups == g)).any()]
        rows += [ratio * a / a.sum() - b / b.sum() for a, b in itertools.permutations(parts, 2)]
    if len(rows) == 1:  # parity between no two groups is an error
        return ermopt.ApprovalRate(at_most=1), rows, [0]
    setting = {"ratio": ratio} if kind == 4 else {"difference": difference}
    return ermopt.Parity(str(of), **setting), rows, [difference] * len(rows)


def scorecard_outcomes(X, moves, most, keep=lambda weights: True):
    """Return every outcome of a scorecard once people respond, from the definition."""
    found = []
    for weights in itertools.product(range(-most, most + 1), repeat=len(moves)):
        scores = np.zeros(len(X))
        for w, move, values in zip(weights, moves, X.T, strict=True):
            down, up = MOVES[move] if isinstance(move, str) else (move["down"], move["up"])
            if w and not np.isnan(values).all():
                best = w * (values + (up if w > 0 else -down))
                scores += np.where(np.isnan(values), np.nanmin(w * values), best)
        if np.isfinite(scores).all() and keep(np.array(weights)):
            found += [scores >= cutoff for cutoff in [*scores, np.inf]]
    return np.unique(found, axis=0)
