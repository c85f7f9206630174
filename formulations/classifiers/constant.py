"""The two rules that read nothing."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from ermopt.formulations.classifiers.classifier import Classifier
from ermopt.formulations.classifiers.sql.dialects import Dialect
from ermopt.formulations.stored.schema import FLAG, stored
from ermopt.instances.arrays import Array
from ermopt.instances.reporting.binding import Relation
from ermopt.instances.tables.table import Table


@stored("constant", accept=FLAG)
@dataclass(frozen=True)
class Constant(Classifier):
    """Accepts everyone, or no one.

    Examples
    --------
    >>> ermopt.Constant(True).predict({"income": [10, None]})
    array([1, 1])
    """

    accept: bool

    @property
    def columns(self) -> list[str]:
        return []

    @property
    def estimator(self) -> Any:
        """The same rule as a fitted scikit-learn classifier, as a learner's other rules have."""
        from sklearn.dummy import DummyClassifier

        return DummyClassifier(strategy="constant", constant=int(self.accept)).fit(
            [[0], [0]], [0, 1]
        )

    def _predict(self, table: Table) -> Array:
        return np.full(len(table), self.accept)

    def ic_violations(self, relation: Relation) -> int:
        return int(self.accept and getattr(relation, "requires", False))

    def _sql(self, dialect: Dialect) -> str:
        return f"1 = {int(self.accept)}"

    def __str__(self) -> str:
        return "accept everyone" if self.accept else "refuse everyone"
