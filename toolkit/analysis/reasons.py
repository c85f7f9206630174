"""Why a rule decided as it did, and what would change a refusal."""

from typing import Any

import numpy as np

from ermopt.formulations.classifiers.advice import Reason
from ermopt.formulations.classifiers.classifier import Classifier
from ermopt.instances.errors import InputError
from ermopt.instances.tables.table import Table


def explain(classifier: Any, X: Any, row: int = 0) -> Reason:
    """Explain a rule's decision on one row, in the table's own column names.

    A reason speaks only of this person, and of limits on single columns.

    Parameters
    ----------
    classifier : Classifier, Solution or fitted ermopt estimator
    X : table, or dict of one person's values
    row : int
        Which row, counted from 0.

    Examples
    --------
    >>> solution = ermopt.solve(ermopt.examples.savings())
    >>> ermopt.explain(solution, {"savings": 300}).improvements
    [{'savings': (300, 1200)}]
    """
    rule = getattr(getattr(classifier, "solution_", classifier), "classifier", classifier)
    if not isinstance(rule, Classifier):
        raise InputError("There is no ermopt rule to explain; give a solution that has one.")
    if isinstance(X, dict) and all(np.ndim(value) == 0 for value in X.values()):
        X = {name: [value] for name, value in X.items()}
    table = Table.of(X)
    if not 0 <= row < len(table):
        raise InputError(f"There is no row {row}; the table has {len(table):,}, counted from 0.")
    return rule.reason(table.take(np.array([row])))
