"""Amounts against other tools: in time on Gaussian tables, and in held-out loss on real ones."""

from collections.abc import Callable, Iterator
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np

import ermopt
from ermopt.benchmarks.rows import Row
from ermopt.benchmarks.timing import Shelf, side_by_side, timed
from ermopt.instances.arrays import Array
from ermopt.instances.reporting.covers import covering_pairs

_ROWS = 8000
_AGREEMENT = 1e-3  # of two losses; the other tools stop at their own tolerances
_LOSSES = ("squared", "absolute", "0.2", "tiers")
_SPLITS = 3
_HELD_OUT = 0.3
_UP, _DOWN = "understate", "overstate"
_LATE = "NumberOfTime30-59DaysPastDueNotWorse", "NumberOfTimes90DaysLate"
# By table and target, the columns and how each can move.
_TARGETS = {
    ("adult", "hours_per_week"): dict.fromkeys(("age", "education_num", "capital_gain"), _UP),
    ("adult", "education_num"): dict.fromkeys(
        ("age", "hours_per_week", "capital_gain", "capital_loss"), _UP
    ),
    ("credit", "NumberOfOpenCreditLinesAndLoans"): dict.fromkeys(
        ("age", "MonthlyIncome", "NumberRealEstateLoansOrLines", "DebtRatio"), _UP
    )
    | dict.fromkeys(_LATE, _DOWN),
    ("german", "credit-amount"): {"duration": _UP, "age": _UP, "installment-rate": _DOWN},
    ("compas", "decile_score"): dict.fromkeys(
        ("priors_count", "juv_fel_count", "juv_misd_count", "juv_other_count"), _UP
    )
    | {"age": _DOWN},
}


def gaussian(rows: int, columns: int) -> tuple[Array, Array]:
    """Return Gaussian columns, and their standardised sum with logistic noise."""
    random = np.random.default_rng(0)
    X = random.normal(size=(rows, columns))
    return X, X.sum(axis=1) / np.sqrt(columns) + 0.6 * random.logistic(size=rows)


def compare_amounts(shelf: Shelf) -> Iterator[Row]:
    """Time isotonic regression against Clarabel and isodistrreg, and on a million rows."""
    for columns in (2, 5):
        X, y = gaussian(_ROWS, columns)
        case = f"{_ROWS:,} x {columns}"
        yield _race(f"squared loss, {case}", "Clarabel", X, y, _by_clarabel(X, y))
        labels = 1.0 * (y > 0)
        theirs = partial(_by_isodistrreg, X, labels)
        yield _race(f"labels of 0 and 1, {case}", "isodistrreg", X, labels, theirs)
    X, y = gaussian(10**6, 5)
    one_cut = timed(partial(_cut, X, y > 0))[0]
    ours = timed(partial(_solved, X, y), warm=False)[0]
    yield side_by_side("squared loss, 1,000,000 x 5", "one IC solve", one_cut, ours)


def _cut(X: Array, labels: Array) -> None:
    ermopt.solve(ermopt.ICERM(ermopt.Sample(X, labels), [_UP] * X.shape[1]))


def _solved(X: Array, y: Array) -> float:
    """State the problem, solve it and check it."""
    solution = ermopt.solve(ermopt.AmountERM(X, y, [_UP] * X.shape[1]))
    assert solution.status == "optimal" and solution.objective is not None
    return solution.objective


def _race(case: str, baseline: str, X: Array, y: Array, fitted: Callable[[], Array]) -> Row:
    ours, least = timed(partial(_solved, X, y))
    theirs, amounts = timed(fitted, warm=False)
    if abs((loss := np.mean((y - amounts) ** 2)) - least) > _AGREEMENT * least:
        raise RuntimeError(f"{case}: {baseline} has {loss}, and ermopt {least}")
    return side_by_side(case, baseline, theirs, ours)


def _by_clarabel(X: Array, y: Array) -> Callable[[], Array]:
    """List the covering pairs, and return a call that solves on them at Clarabel's defaults."""
    import cvxpy

    lower, upper = covering_pairs(X, "", 10**8)
    f = cvxpy.Variable(len(y))

    def solve() -> Array:
        model = cvxpy.Problem(cvxpy.Minimize(cvxpy.sum_squares(y - f)), [f[lower] <= f[upper]])
        model.solve("CLARABEL")
        return np.asarray(f.value)

    return solve


def _by_isodistrreg(X: Array, y: Array) -> Array:
    return np.asarray(import_module("isodistrreg").IDR(y, X).predict(X))


def compare_amount_loss(shelf: Shelf) -> Iterator[Row]:
    """Compare `fit`'s held-out loss with that of scikit-learn's monotone booster."""
    if shelf.folder:
        adult = shelf.table("adult-ic")
        for (name, target), moves in _TARGETS.items():
            if (table := adult.with_name(f"{name}.csv")).exists():
                yield from _losses(table, target, moves)


def _losses(path: Path, target: str, moves: dict[str, str]) -> Iterator[Row]:
    table = ermopt.read_table(path)
    cells = np.column_stack([table[column].numeric() for column in (*moves, target)])
    cells = cells[~np.isnan(cells).any(axis=1)]  # the booster's constraints ignore a blank
    for loss in _LOSSES:
        splits = [_held_out(cells, list(moves.values()), loss, seed) for seed in range(_SPLITS)]
        ours, theirs = np.mean(splits, axis=0).tolist()
        yield side_by_side(f"{path.stem}, {target}, {loss}", "monotone booster", theirs, ours)


def _held_out(cells: Array, moves: list[str], loss: str, seed: int) -> tuple[float, float]:
    """For tiers, the target's quartiles are four tiers, and each step of error costs 1."""
    from sklearn.ensemble import HistGradientBoostingRegressor

    X, y = cells[:, :-1], cells[:, -1]
    held = np.random.default_rng(seed).random(len(y)) < _HELD_OUT
    settings: dict[str, Any] = {"loss": "squared_error" if loss == "squared" else "absolute_error"}
    if loss == "tiers":
        y = np.searchsorted(np.unique(np.quantile(y, [0.25, 0.5, 0.75])), y)
    elif loss not in ("squared", "absolute"):
        settings = {"loss": "quantile", "quantile": float(loss)}

    def problem(rows: Array) -> ermopt.Problem:
        if loss == "tiers":
            return ermopt.TierERM(X[rows], np.abs(y[rows, None] - np.arange(y.max() + 1)), moves)
        return ermopt.AmountERM(X[rows], y[rows], moves, loss=settings.get("quantile", loss))

    signs = [1 if move == _UP else -1 for move in moves]
    model = HistGradientBoostingRegressor(monotonic_cst=signs, random_state=0, **settings)
    theirs = model.fit(X[~held], y[~held]).predict(X[held])
    if loss == "tiers":
        theirs = np.clip(np.rint(theirs), 0, y.max())
    new = problem(held)
    ours = ermopt.fit(problem(~held))
    return ermopt.evaluate(new, ours).error.value, ermopt.evaluate(new, theirs).error.value
