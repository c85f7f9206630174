"""What the scikit-learn estimators share: reading X, and holding a solution."""

from typing import Any

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted, validate_data

from ermopt.formulations.classifiers.classifier import Classifier
from ermopt.formulations.evidence import Certificate
from ermopt.formulations.problems.solution import Solution
from ermopt.instances.reporting.binding import Reporting, as_reporting
from ermopt.instances.tables.table import Table


class RuleEstimator(BaseEstimator):  # type: ignore[misc]
    """Predicts with the rule of its `solution_`."""

    group: Any = None
    solution_: Solution
    _names: list[str]
    _features: list[str]

    def __getstate__(self) -> dict[str, Any]:
        # A pickle holds no training rows.
        state = {
            name: value for name, value in super().__getstate__().items() if name != "problem_"
        }
        return state | ({"solution_": self.solution_.for_storage()} if "solution_" in state else {})

    @property
    def certificate_(self) -> Certificate | None:
        """The solution's certificate."""
        return self.solution_.certificate

    @property
    def _rule(self) -> Classifier:
        check_is_fitted(self, "solution_")
        assert self.solution_.classifier is not None
        return self.solution_.classifier

    def _table(self, X: Any, reset: bool = False) -> Table:
        if isinstance(X, Table) or type(X) is dict:
            return Table.of(X)
        if hasattr(X, "columns"):  # a frame is read by name, so other columns and orders are fine
            if reset:
                validate_data(self, X, skip_check_array=True)
                return Table.of(X)
            labels = {str(label): label for label in getattr(X, "column_names", X.columns)}
            needed = self._rule.columns + [n for n in self._rule.limit_columns if n in labels]
            if set(needed) <= set(labels) and needed:
                X = {name: X[labels[name]] for name in needed}
            return Table.of(X)
        plain = isinstance(X, np.ndarray) and not reset and self.group is not None
        if plain and X.shape[1:] == (len(self._features),):  # without the groups
            return Table.of(dict(zip(self._features, X.T, strict=True)))
        if np.ma.isMaskedArray(X):  # scikit-learn would drop the mask
            X = np.column_stack([column.cells() for column in Table.of(X)])
        table = Table.of(
            validate_data(self, X, reset=reset, dtype=None, ensure_all_finite="allow-nan")
        )
        if reset or len(self._names) != len(table.columns):
            return table
        return Table.of(dict(zip(self._names, table, strict=True)))


def reporting_for(moves: Any, X: Table) -> Reporting:
    """Read an estimator's moves. One move by name applies to every column."""
    return as_reporting([moves] * len(X.columns) if isinstance(moves, str) else moves)
