"""Amounts against other tools: ``python -m ermopt.benchmarks.isotonic JOB``.

The jobs are ``clarabel COLUMNS`` and ``isodistrreg COLUMNS``, on 8,000 rows; ``million``; and
``booster FOLDER``, on the real tables in a folder.
"""

import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from statistics import median
from time import perf_counter
from typing import Any

import numpy as np

import ermopt
from ermopt.formulations.describe import as_grid
from ermopt.instances.arrays import Array
from ermopt.instances.compiled.kernels import always_compile
from ermopt.instances.reporting.covers import covering_pairs

type Record = dict[str, Any]

_ROWS = 8000
_REPEATS = 7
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


def _timed[T](run: Callable[[], T]) -> tuple[float, T]:
    start = perf_counter()
    result = run()
    return perf_counter() - start, result


def _solved(X: Array, y: Array) -> float:
    """State the problem, solve it and check it."""
    solution = ermopt.solve(ermopt.AmountERM(X, y, [_UP] * X.shape[1]))
    assert solution.status == "optimal" and solution.objective is not None
    return solution.objective


def _beside(X: Array, y: Array, other: Callable[[], Array]) -> Iterator[Record]:
    ours = median(_timed(lambda: _solved(X, y))[0] for _ in range(_REPEATS))
    theirs, fitted = _timed(other)
    losses = {"our_loss": _solved(X, y), "their_loss": float(np.mean((y - fitted) ** 2))}
    yield {"ours_s": ours, "theirs_s": theirs, "times": theirs / ours} | losses


def clarabel(columns: str) -> Iterator[Record]:
    """Time Clarabel, at its defaults, on covering pairs that are listed beforehand."""
    import cvxpy

    X, y = gaussian(_ROWS, int(columns))
    (lower, upper), f = covering_pairs(X, "", 10**8), cvxpy.Variable(_ROWS)

    def run() -> Array:
        model = cvxpy.Problem(cvxpy.Minimize(cvxpy.sum_squares(y - f)), [f[lower] <= f[upper]])
        model.solve("CLARABEL")
        return np.asarray(f.value)

    return _beside(X, y, run)


def isodistrreg(columns: str) -> Iterator[Record]:
    """Time that library's fit to labels of 0 and 1. It is no dependency, so install it first."""
    from importlib import import_module

    X, amounts = gaussian(_ROWS, int(columns))
    y = 1.0 * (amounts > 0)
    library = import_module("isodistrreg")
    return _beside(X, y, lambda: np.asarray(library.IDR(y, X).predict(X)))


def million() -> Iterator[Record]:
    """Time a million rows of five columns."""
    _solved(*gaussian(200_000, 3))  # so that no kernel is left to load
    X, y = gaussian(1_000_000, 5)
    seconds, loss = _timed(lambda: _solved(X, y))
    yield {"ours_s": seconds, "our_loss": loss}


def booster(folder: str, losses: str = "squared") -> Iterator[Record]:
    """Compare `fit`'s held-out loss with that of scikit-learn's monotone booster."""
    for (name, target), moves in _TARGETS.items():
        table = ermopt.read_table(Path(folder, f"{name}.csv"))
        cells = np.column_stack([table[column].numeric() for column in (*moves, target)])
        cells = cells[~np.isnan(cells).any(axis=1)]  # the booster's constraints ignore a blank
        for loss in losses.split(","):
            splits = [_held_out(cells, list(moves.values()), loss, s) for s in range(_SPLITS)]
            ours, theirs = np.mean(splits, axis=0).tolist()
            record = {"table": name, "target": target, "loss": loss, "fit": ours, "booster": theirs}
            yield record | {"ratio": ours / theirs}


def _held_out(cells: Array, moves: list[str], loss: str, seed: int) -> tuple[float, float]:
    """For tiers, the target's quartiles are four tiers, and each step of error costs 1."""
    from sklearn.ensemble import HistGradientBoostingRegressor

    X, y = cells[:, :-1], cells[:, -1]
    held = np.random.default_rng(seed).random(len(y)) < _HELD_OUT
    settings: Record = {"loss": "squared_error" if loss == "squared" else "absolute_error"}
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


if __name__ == "__main__":
    jobs: dict[str, Callable[..., Iterator[Record]]] = {
        job.__name__: job for job in (clarabel, isodistrreg, million, booster)
    }
    if len(sys.argv) < 2 or sys.argv[1] not in jobs:
        sys.exit(__doc__)
    always_compile()
    print(as_grid(list(jobs[sys.argv[1]](*sys.argv[2:]))))
