"""How the time of a minimum cut grows with the rows, on the tables that are hard for it."""

from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np

from ermopt.benchmarks.rows import Row
from ermopt.benchmarks.timing import Shelf, side_by_side, timed
from ermopt.formulations.erm import ICERM
from ermopt.formulations.problems.constraints import Parity
from ermopt.instances.arrays import Array
from ermopt.instances.sample import Sample
from ermopt.solvers.solve import solve_or_stop

SHAPES = ("signal", "noise", "correlated", "parity")
_ROWS = (125_000, 250_000, 500_000, 1_000_000)
_WARM_UP_ROWS = 20_000


def compare_cut_shapes(shelf: Shelf, sizes: Sequence[int] = _ROWS) -> Iterator[Row]:
    """Yield the seconds for each shape and size, beside those for the size before."""
    for shape in SHAPES:
        for weights in ("unit", "uneven"):
            table = partial(cut_table, shape, uneven=weights == "uneven")
            _solve(shape, *table(min(_WARM_UP_ROWS, *sizes)))
            seconds = [timed(partial(_solve, shape, *table(n)), warm=False)[0] for n in sizes]
            for k in range(1, len(sizes)):
                case = f"{shape}, {weights} weights, {sizes[k]:,} rows"
                yield side_by_side(case, f"ermopt on {sizes[k - 1]:,}", seconds[k - 1], seconds[k])


def cut_table(
    shape: str, rows: int, uneven: bool = False, seed: int = 0
) -> tuple[Array, Array, Array | None, Array]:
    """Make a table of one of the `SHAPES`: its columns, labels, weights and groups."""
    random = np.random.default_rng(seed)
    groups = random.random(rows) < 0.4
    if shape == "correlated":
        X = random.normal(size=(rows, 40)) + 2 * random.normal(size=(rows, 1))
    else:
        X = random.normal(size=(rows, 5)) + 0.25 * groups[:, None]
    signal = 0 if shape == "noise" else X.sum(axis=1) / X.sum(axis=1).std()
    y = signal + 0.6 * random.logistic(size=rows) > 0
    weights = random.lognormal(size=rows) if uneven else None
    return X, y, weights, groups


def _solve(shape: str, X: Array, y: Array, weights: Array | None, groups: Array) -> None:
    """State the problem from plain arrays, solve it and check the answer."""
    moves = ["understate"] * X.shape[1]
    if shape == "parity":
        limits = [Parity("approval", difference=0.02)]
        sample = Sample(X, y, weights, groups=groups)
        problem = ICERM(sample, moves, constraints=limits, randomized=True)
    else:
        problem = ICERM(Sample(X, y, weights), moves)
    if (status := solve_or_stop(problem).status) != "optimal":
        raise RuntimeError(f"{shape}, {len(y):,} rows: ermopt's answer is {status}")
