"""`fit` under a budget: its held-out error on Adult, and its time."""

from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from statistics import fmean
from typing import Any

import numpy as np

import ermopt
from ermopt.benchmarks.isotonic import gaussian
from ermopt.benchmarks.rows import Row
from ermopt.benchmarks.timing import Shelf, side_by_side, timed
from ermopt.formulations.classifiers.trees import chance
from ermopt.instances.arrays import Array

type Amounts = Callable[[np.random.Generator, Array], Array]

# The first two can be moved either way.
_COLUMNS = "age", "education_num", "capital_gain", "capital_loss", "hours_per_week"
_MOVING = 2
_CLIP = 4  # standard deviations
_TRAINING_ROWS = 10_000
_FEW_ROWS = 1000
_MANY_ROWS = 100_000
_MILLION = 1_000_000
_SEEDS = 5
# With CVXPY, training stops about as near to the optimum as `fit` does, in a mean loss's gradient.
# At a kink it would go on for hundreds of evaluations, which it is spared.
_PRECISION = 0.07
_MOST_EVALUATIONS = 30
# How amounts are drawn.
_CASES: dict[str, Amounts] = {
    "everyone's amount is 1": lambda random, y: np.ones(len(y)),
    "exponential with mean 1.5": lambda random, y: random.exponential(1.5, len(y)),
    "mean 2 if unfavourable, else 1": lambda random, y: random.exponential(2.0 - y),
}


def compare_costly(shelf: Shelf) -> Iterator[Row]:
    """Compare with plain logistic regression, and with best responses solved by CVXPY."""
    if shelf.folder:
        adult = _adult(shelf.table("adult-ic"))
        yield from _errors(*adult)
        yield from _million(adult)
        yield from _against_cvxpy(adult)


def _adult(path: Path) -> tuple[Array, Array]:
    table = ermopt.read_table(path)
    X = np.column_stack([table[name].numeric() for name in _COLUMNS])
    y = np.array([str(cell).startswith(">") for cell in table["income"].cells()])
    return np.clip((X - X.mean(axis=0)) / X.std(axis=0), -_CLIP, _CLIP), y


def _problem(X: Array, y: Array, amounts: Array) -> ermopt.IAERM:
    columns = dict(zip(_COLUMNS, X.T, strict=True))
    moves: dict[str, Any] = dict.fromkeys(_COLUMNS, "fixed")
    moves |= {name: {"down": np.inf, "up": np.inf} for name in _COLUMNS[:_MOVING]}
    budget = ermopt.Budget({"column": "amount"})
    sample = ermopt.Sample(columns | {"amount": amounts}, y)
    return ermopt.IAERM(sample, ermopt.Moves(moves, budget=budget))


def _fitted(X: Array, y: Array, amounts: Array) -> ermopt.Solution:
    """State the problem, fit its rule and check it."""
    solution = ermopt.fit(_problem(X, y, amounts))
    assert solution.verified
    return solution


def _split(
    X: Array, y: Array, draw: Amounts, seed: int, size: int
) -> list[tuple[Array, Array, Array]]:
    random = np.random.default_rng(seed)
    amounts = draw(random, y)
    parts = np.split(random.permutation(len(y)), [size])
    return [(X[rows], y[rows], amounts[rows]) for rows in parts]


def _best_scores(weights: Array, X: Array, amounts: Array) -> Array:
    return np.asarray(X @ weights + amounts * np.linalg.norm(weights[:_MOVING]))


def _error_at_the_best_cutoff(
    weights: Array, train: tuple[Array, Array, Array], test: tuple[Array, Array, Array]
) -> float:
    X, y, amounts = train
    scores = _best_scores(weights, X, amounts)
    order = np.argsort(scores)
    errors = np.cumsum(np.where(y[order], 1, -1))
    errors[:-1][np.diff(scores[order]) == 0] = len(y)
    cutoff = scores[order[errors.argmin()]]
    X, y, amounts = test
    return float(np.mean((_best_scores(weights, X, amounts) > cutoff) != y))


def _errors(X: Array, y: Array) -> Iterator[Row]:
    """Average the held-out error over five seeds, beside plain logistic regression's."""
    from sklearn.linear_model import LogisticRegression

    for case, draw in _CASES.items():
        ours = []
        plain = []
        for seed in range(_SEEDS):
            train, test = _split(X, y, draw, seed, _TRAINING_ROWS)
            ours.append(ermopt.evaluate(_problem(*test), _fitted(*train)).error.value)
            weights = LogisticRegression().fit(*train[:2]).coef_[0]
            plain.append(_error_at_the_best_cutoff(weights, train, test))
        errors = 100 * fmean(plain), 100 * fmean(ours)
        yield side_by_side(f"{case}, % held-out error", "plain, at its best cut-off", *errors)


def _resampled(X: Array, y: Array, size: int) -> tuple[Array, Array]:
    """Draw rows again, with a little noise so that no two are equal."""
    random = np.random.default_rng(0)
    rows = random.integers(0, len(y), size)
    return X[rows] + 0.05 * random.normal(size=(size, len(_COLUMNS))), y[rows]


def _million(adult: tuple[Array, Array]) -> Iterator[Row]:
    """Time a million rows: drawn from Adult, and Gaussian, on which scikit-learn is quickest."""
    from sklearn.linear_model import LogisticRegression

    X, amounts = gaussian(_MILLION, len(_COLUMNS))
    tables = {"Adult": _resampled(*adult, _MILLION), "Gaussian": (X, amounts > 0)}
    for table, (X, y) in tables.items():
        theirs, _ = timed(partial(LogisticRegression().fit, X, y))
        for case, draw in _CASES.items():
            ours, _ = timed(partial(_fitted, X, y, draw(np.random.default_rng(0), y)))
            name = f"{table}, {_MILLION:,} rows, {case}"
            yield side_by_side(name, "logistic regression", theirs, ours)


def _in_one_program(amounts: Array) -> Callable[[Array], Array]:
    """Return a function from the slopes to everyone's best changes."""
    import cvxpy

    changes = cvxpy.Variable((len(amounts), _MOVING))
    affordable = cvxpy.norm(changes, 2, axis=1) <= amounts

    def respond(slopes: Array) -> Array:
        # With the slopes as a parameter, CVXPY's memory would grow with the square of the rows.
        gain = np.ones(len(amounts)) @ changes @ slopes
        cvxpy.Problem(cvxpy.Maximize(gain), [affordable]).solve("CLARABEL")
        return np.asarray(changes.value)

    return respond


def _person_by_person(amounts: Array) -> Callable[[Array], Array]:
    """Return the same function, which solves one compiled program again for each person."""
    import cvxpy

    slopes = cvxpy.Parameter(_MOVING)
    amount = cvxpy.Parameter(nonneg=True)
    change = cvxpy.Variable(_MOVING)
    program = cvxpy.Problem(cvxpy.Maximize(slopes @ change), [cvxpy.norm(change) <= amount])

    def respond(values: Array) -> Array:
        slopes.value = values
        changes = []
        for amount.value in amounts:
            program.solve("CLARABEL")
            changes.append(change.value)
        return np.array(changes)

    return respond


def _trained(
    responder: Callable[[Array], Callable[[Array], Array]], X: Array, y: Array, amounts: Array
) -> Array:
    """Run L-BFGS on the log loss of the best reports, from the plain fit."""
    from scipy.optimize import minimize
    from sklearn.linear_model import LogisticRegression

    respond = responder(amounts)

    def loss(point: Array) -> tuple[float, Array]:
        reports = np.column_stack([X, np.ones(len(y))])
        reports[:, :_MOVING] += respond(point[:_MOVING])
        odds = reports @ point
        gradient = (chance(odds) - y) @ reports / len(y)
        return np.logaddexp(0, np.where(y, -odds, odds)).mean(), gradient

    plain = LogisticRegression().fit(X, y)
    start = np.append(plain.coef_[0], plain.intercept_)
    options = {"gtol": _PRECISION / np.sqrt(len(y)), "maxfun": _MOST_EVALUATIONS}
    return np.asarray(minimize(loss, start, jac=True, method="L-BFGS-B", options=options).x[:-1])


def _against_cvxpy(adult: tuple[Array, Array]) -> Iterator[Row]:
    """Time the same training with best responses by CVXPY, against all that `fit` does."""
    equal = next(iter(_CASES))  # where CVXPY needs fewest steps
    runs = [(_person_by_person, _FEW_ROWS, equal)]
    runs += [(_in_one_program, _TRAINING_ROWS, case) for case in _CASES]
    runs += [(_in_one_program, _MANY_ROWS, equal)]
    for responder, rows, case in runs:
        X, y = adult if rows < len(adult[1]) else _resampled(*adult, 2 * rows)
        train, test = _split(X, y, _CASES[case], 0, rows)
        theirs, weights = timed(partial(_trained, responder, *train), warm=False)
        ours, solution = timed(partial(_fitted, *train))
        name = f"{rows:,} rows, {case}"
        baseline = f"CVXPY, {responder.__name__.strip('_').replace('_', ' ')}"
        yield side_by_side(name, baseline, theirs, ours)
        their_error = _error_at_the_best_cutoff(weights, train, test)
        our_error = ermopt.evaluate(_problem(*test), solution).error.value
        yield side_by_side(
            f"{name}, % held-out error", baseline, 100 * their_error, 100 * our_error
        )
