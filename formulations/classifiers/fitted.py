"""A classifier that a learner produced. It is code, so it has no stored form."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from ermopt.formulations.classifiers.classifier import Classifier
from ermopt.instances.arrays import Array
from ermopt.instances.tables.frames import Schema
from ermopt.instances.tables.table import Table


@dataclass(frozen=True, eq=False)
class Fitted(Classifier):
    """A scikit-learn classifier, fitted with false positives weighted 1 + t and negatives 1 - t."""

    estimator: Any
    schema: Schema
    tilt: float

    @property
    def columns(self) -> list[str]:
        return list(self.schema.names)

    def _predict(self, table: Table) -> Array:
        return self.decide(self.schema.input(table))

    def decide(self, X: Any) -> Array:
        """Apply the estimator to input in its own form."""
        return np.asarray(self.estimator.predict(X) == 1)

    def __str__(self) -> str:
        return f"{type(self.estimator).__name__} at t = {self.tilt:.4g}"
