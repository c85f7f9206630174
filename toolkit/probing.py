"""Searching for the reports that get refused people past someone else's model."""

from typing import Any

import numpy as np

from ermopt.formulations.classifier import Classifier
from ermopt.instances.arrays import Array
from ermopt.instances.encoding import Encoding
from ermopt.instances.errors import InputError
from ermopt.instances.reporting import Relation
from ermopt.instances.table import Table

_STEPS = (0.0, 0.1, 0.5, 0.9, 1.0)


class Model:
    """A rule, estimator or function, called with the kind of table it expects."""

    def __init__(self, model: Any, favourable: Any) -> None:
        self._model, self._favourable = model, favourable
        classes = list(getattr(model, "classes_", [favourable]))
        if favourable not in classes:
            raise InputError(
                f"The model predicts {classes}; set favourable to the one people want."
            )
        self._class = classes.index(favourable)

    def accepts(self, table: Table) -> Array:
        """Return the model's decisions."""
        if isinstance(self._model, Classifier):
            return self._model.accepts(table)
        predict = getattr(self._model, "predict", self._model)
        return np.asarray(np.ravel(predict(self._input(table))) == self._favourable)

    def leaning(self, table: Table) -> Array:
        """Return how near each row is to approval, as far as the model says."""
        if hasattr(self._model, "predict_proba"):
            return np.asarray(self._model.predict_proba(self._input(table)))[:, self._class]
        return self.accepts(table).astype(float)

    def _input(self, table: Table) -> Any:
        names = list(getattr(self._model, "feature_names_in_", table.names))
        columns = table.select(names)
        on_arrays = hasattr(self._model, "n_features_in_") and not hasattr(
            self._model, "feature_names_in_"
        )
        cells = [column.cells() for column in columns]
        if table.unnamed or on_arrays:
            return np.column_stack(cells)
        try:
            import pandas
        except ImportError:
            import polars

            return polars.DataFrame(
                {n: c.tolist() for n, c in zip(names, cells, strict=True)}, strict=False
            )
        return pandas.DataFrame(dict(zip(names, cells, strict=True)))


def with_reports(X: Table, rows: Array, relation: Relation, reports: Array) -> Table:
    """Return some rows of a table with other values in the reported columns."""
    changed = {column.name: column for column in relation.table(reports)}
    return Table(tuple(changed.get(c.name) or c.take(rows) for c in X))


def probe(model: Model, X: Table, rows: Array, encoding: Encoding) -> tuple[Array, Array]:
    """Try each column in turn at a blank and at five values, keeping whatever helps most.

    Returns the rows that got in, and the reports that did it.
    """
    values = encoding.values(X)
    reports, won = values[rows], np.zeros(len(rows), bool)
    leaning = model.leaning(X.take(rows))
    for k, feature in enumerate(encoding.features):
        seen = values[~np.isnan(values[:, k]), k]
        movable = len(seen) and (feature.move.down or feature.move.up)
        targets = np.unique(np.quantile(seen, _STEPS, method="nearest")).tolist() if movable else []
        for target in [np.nan] * feature.move.blank + targets:
            trial = np.clip(target, *feature.limits(values[rows, k]))
            who = np.flatnonzero(~won & (trial != reports[:, k]) & ~np.isnan(values[rows, k]))
            if not len(who):
                continue
            attempt = reports[who]
            attempt[:, k] = trial[who]
            try:
                found = model.leaning(with_reports(X, rows[who], encoding, attempt))
            except (ValueError, TypeError):
                if np.isnan(target):  # a model that cannot take a blank cannot be gamed by one
                    continue
                raise
            better = who[found > leaning[who]]
            if len(better):
                reports[better, k], leaning[better] = trial[better], found[found > leaning[who]]
                won[better] = model.accepts(
                    with_reports(X, rows[better], encoding, reports[better])
                )
    return rows[won], reports[won]
