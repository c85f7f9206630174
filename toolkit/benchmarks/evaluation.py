"""The time of `evaluate` on a million rows, against three predictions and one sort."""

from collections.abc import Iterator
from functools import partial
from math import inf

import numpy as np

from ermopt.analysis.evaluation import evaluate
from ermopt.benchmarks.rows import Row
from ermopt.benchmarks.timing import Shelf, side_by_side, timed
from ermopt.formulations.classifiers.score import MODELS
from ermopt.formulations.erm import IAERM, ICERM
from ermopt.instances import generators
from ermopt.solvers.learning.fit import fit
from ermopt.solvers.solve import solved_rule

_COLUMNS = 5
_INFLATED = {"up": 0.2, "down": inf, "better": "higher"}


def compare_evaluate(shelf: Shelf) -> Iterator[Row]:
    """Time each model, with moves that cannot pay and with one that people make."""
    train, honest = generators.gaussian_table(3000, _COLUMNS, seed=7)
    test = generators.gaussian_table(10**6, _COLUMNS, seed=8)[0]
    sort = timed(partial(np.argsort, test.X.columns[0].numbers))[0]
    inflated = [_INFLATED, *["understate"] * (_COLUMNS - 1)]
    for kind, moves in ((ICERM, honest), (IAERM, inflated)):
        for model in MODELS:
            rule = solved_rule(fit(kind(train, moves), model), "try again")
            predict = timed(partial(rule.predict, test.X))[0]
            ours = timed(partial(evaluate, kind(test, moves), rule))[0]
            case = f"{kind.__name__}, {model}, 1,000,000 x {_COLUMNS}"
            yield side_by_side(case, "3 predictions and a sort", 3 * predict + sort, ours)
