"""`fit` against logistic regression and a monotone booster, on rows that none of them has seen."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from ermopt.formulations.erm import ICERM
from ermopt.formulations.problems.problem import Problem
from ermopt.instances.arrays import Array
from ermopt.instances.sample import Sample
from ermopt.solvers.learning.fit import fit_rule

_TEST_ROWS = 20_000
# Log-odds that rise with every column.
_TRUTHS: dict[str, Callable[[Array], Array]] = {
    "linear": lambda X: X @ np.linspace(1.5, 0.1, X.shape[1]),
    "saturating": lambda X: (2 * np.tanh(2 * X) + (X > 1)) @ np.linspace(1, 0.2, X.shape[1]),
    "weakest link": lambda X: 3 * X[:, :3].min(axis=1) + X[:, 3] + 2,
    "skewed": lambda X: np.exp(X) @ np.linspace(0.8, 0.1, X.shape[1]) - 0.7 * X.shape[1],
    "rare": lambda X: X @ np.linspace(0.8, 0.1, X.shape[1]) + 4.5,
    "few of many": lambda X: X[:, :3] @ np.array([1.0, 0.7, 0.5]),
    "faint": lambda X: 0.15 * X.sum(axis=1) + 1,
    "either way in": lambda X: 3.0 * ((X[:, :2].min(axis=1) > 0) | (X[:, 2:4].min(axis=1) > 0)) - 1,
}


def _flags(random: np.random.Generator, rows: int, columns: int) -> tuple[Array, Array]:
    X = 1.0 * (random.random((rows, columns)) < np.geomspace(0.5, 0.02, columns))
    return X, X @ np.linspace(0.3, 1.5, columns) - 2.5


def _correlated(random: np.random.Generator, rows: int, columns: int) -> tuple[Array, Array]:
    common = random.normal(size=rows)
    return common[:, None] + random.normal(size=(rows, columns)), 1.2 * common + 1


def _amounts(random: np.random.Generator, rows: int, columns: int) -> tuple[Array, Array]:
    """Heavy tails, in columns that are mostly 0."""
    X = random.lognormal(0, 2, (rows, columns)) * (random.random((rows, columns)) < 0.3)
    return X, np.log1p(X) @ np.linspace(1, 0.2, columns) - 1.5


def _gaps(random: np.random.Generator, rows: int, columns: int) -> tuple[Array, Array]:
    """A fifth of the cells are blank, and count as low."""
    X = np.where(random.random((rows, columns)) < 0.2, np.nan, random.normal(size=(rows, columns)))
    return X, np.nan_to_num(X, nan=-2) @ np.linspace(1, 0.2, columns) + 1


# Tables whose columns are not independent and normal. Each gives its rows and their log-odds.
_SHAPES = {"flags": _flags, "correlated": _correlated, "amounts": _amounts, "blanks": _gaps}
_SYNTHETIC = (
    ("linear", 500, 5),
    ("linear", 1000, 15),
    ("linear", 50_000, 10),
    ("saturating", 2000, 6),
    ("saturating", 30_000, 8),
    ("weakest link", 1000, 5),
    ("weakest link", 20_000, 6),
    ("skewed", 5000, 8),
    ("rare", 5000, 8),
    ("few of many", 1000, 40),
    ("faint", 600, 20),
    ("either way in", 3000, 6),
    ("flags", 1500, 20),
    ("correlated", 500, 12),
    ("amounts", 2000, 6),
    ("blanks", 2000, 6),
)

type Split = tuple[Sample, Sample, Any]


def _synthetic(name: str, rows: int, columns: int, seed: int) -> Split:
    random = np.random.default_rng([seed, rows, columns])
    if name in _SHAPES:
        X, odds = _SHAPES[name](random, rows + _TEST_ROWS, columns)
    else:
        X = random.normal(size=(rows + _TEST_ROWS, columns))
        odds = _TRUTHS[name](X)
    y = odds + random.logistic(size=len(X)) > 0
    return Sample(X[:rows], y[:rows]), Sample(X[rows:], y[rows:]), ["understate"] * columns


def _real(problem: Problem, most: int, seed: int) -> Split:
    rows = np.random.default_rng(seed).permutation(len(problem.sample))
    train, test = np.split(rows, [min(most, len(rows) * 7 // 10)])
    return problem.sample.take(train), problem.sample.take(test), problem.reporting


def _scored(split: Split) -> list[list[float]]:
    """Return accuracy and AUC in percent: of `fit`, of the regression, and of the booster."""
    train, test, moves = split
    problem = ICERM(train, moves)
    rule = fit_rule(problem).rule
    found = [(rule.predict(test.X), rule.probability(test.X))]
    regression = make_pipeline(
        SimpleImputer(strategy="median"), StandardScaler(), LogisticRegression(max_iter=1000)
    )
    for model, read in (
        (regression, problem.encoding.values),
        (monotone_booster(problem), problem.encoding.points),
    ):
        model.fit(read(train.X), train.y)
        found.append((model.predict(read(test.X)), model.predict_proba(read(test.X))[:, 1]))
    return [[100 * np.mean(d == test.y), 100 * roc_auc_score(test.y, p)] for d, p in found]


def monotone_booster(problem: Problem) -> Any:
    """Return scikit-learn's booster with its defaults, for a problem's coordinates."""
    movable = np.arange(len(problem.encoding.axes)) >= 2 * problem.encoding.fixed
    return HistGradientBoostingClassifier(monotonic_cst=movable.astype(int), random_state=0)


def compare_fit(
    real: list[tuple[str, Any]], seeds: Sequence[int] = range(100, 110)
) -> Iterator[tuple[str, str, float, float]]:
    """Yield (case, baseline, its figure, ours), each the mean over the seeds."""
    cases = {f"{t} {n:,} x {d}": partial(_synthetic, t, n, d) for t, n, d in _SYNTHETIC}
    for name, problem in real:
        cases[name] = partial(_real, problem, len(problem.sample))
        if len(problem.sample) > 10_000:
            cases[f"{name}, 2,000 rows"] = partial(_real, problem, 2000)
    for name, case in cases.items():
        ours, *theirs = np.mean([_scored(case(seed)) for seed in seeds], axis=0)
        for k, figure in enumerate(("accuracy", "AUC")):
            better = int(theirs[1][k] > theirs[0][k])
            yield (
                f"{name}, % {figure}",
                ("logistic regression", "monotone booster")[better],
                theirs[better][k],
                ours[k],
            )
