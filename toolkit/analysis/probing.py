"""Searching for the reports that get refused people past someone else's model."""

from dataclasses import dataclass
from math import inf
from typing import Any

import numpy as np

from ermopt.formulations.classifiers.classifier import Classifier
from ermopt.formulations.classifiers.fitted import Fitted
from ermopt.formulations.classifiers.graded import yes_or_no
from ermopt.formulations.classifiers.threshold import Threshold
from ermopt.instances.arrays import Array
from ermopt.instances.errors import InputError, listing
from ermopt.instances.reporting.binding import Relation
from ermopt.instances.reporting.encoding import Encoding
from ermopt.instances.sample import approvals, spelling
from ermopt.instances.tables.columns import Column
from ermopt.instances.tables.rows import find_rows
from ermopt.instances.tables.table import Table, find_name

_STEPS = (0.0, 0.1, 0.5, 0.9, 1.0)
_SMALL_STEP = 1e-3  # of a budget, over which a model's slope is measured
_NEARLY_ALL = 1 - 1e-9  # of the best changes, so that rounding takes none past a limit


@dataclass(frozen=True, eq=False)
class Model:
    """A rule, estimator or function, asked about rows of a sample with other reports in them.

    Attributes
    ----------
    frame : pandas or Polars frame, optional
        The user's own form of the table. The model sees that, in its own types and spellings.
    """

    model: Any
    favourable: Any
    table: Table
    frame: Any
    relation: Relation | None

    def approves(self, rows: Array, reports: Array | None = None) -> Array:
        """Return the model's decisions."""
        if isinstance(self.model, Classifier):
            return yes_or_no(self.model).predict(self._table(rows, reports)).astype(bool)
        found = getattr(self.model, "predict", self.model)(self._input(rows, reports))
        return approvals(Column.of(found, "the model's predictions"), self.favourable)

    def leaning(self, rows: Array, reports: Array | None = None) -> Array:
        """Return how near each row is to approval, as far as the model says."""
        scores = self.scores(rows, reports)
        return self.approves(rows, reports).astype(float) if scores is None else scores

    def scores(self, rows: Array, reports: Array | None = None) -> Array | None:
        """Return a rule's scores or an estimator's probabilities, if it has any."""
        if isinstance(self.model, Classifier):
            return scores_of(self.model, self._table(rows, reports))
        classes = [spelling(label) for label in getattr(self.model, "classes_", ())]
        if not hasattr(self.model, "predict_proba") or spelling(self.favourable) not in classes:
            return None
        chances = np.asarray(self.model.predict_proba(self._input(rows, reports)))
        return chances[:, classes.index(spelling(self.favourable))]

    def _table(self, rows: Array, reports: Array | None) -> Table:
        lies = () if self.relation is None or reports is None else self.relation.table(reports)
        changed = {column.name: column for column in lies}
        return Table(tuple(changed.get(c.name) or c.take(rows) for c in self.table))

    def _input(self, rows: Array, reports: Array | None) -> Any:
        wanted = list(getattr(self.model, "feature_names_in_", ()))
        on_arrays = hasattr(self.model, "n_features_in_") and not wanted
        if self.frame is not None:
            frame = self._frame(rows, reports)
        elif on_arrays or self.table.unnamed:
            return np.column_stack([column.cells() for column in self._table(rows, reports)])
        else:
            frame = self._table(rows, reports).to_frame()
        if missing := [name for name in wanted if name not in frame.columns]:
            raise InputError(f"The model also reads {listing(missing)}; give the whole table as X.")
        return frame.to_numpy() if on_arrays else frame[wanted or list(frame.columns)]

    def _frame(self, rows: Array, reports: Array | None) -> Any:
        in_pandas = hasattr(self.frame, "iloc")
        frame = self.frame.iloc[rows].reset_index(drop=True) if in_pandas else self.frame[rows]
        if self.relation is None or reports is None:
            return frame
        values = self.relation.values(self.table)
        names = list(map(str, frame.columns))
        for k, lie in enumerate(self.relation.table(reports)):
            changed = (reports[:, k] != values[rows, k]) & ~np.isnan(values[rows, k])
            if not changed.any():
                continue
            # A value that some row has is copied from that row.
            donors = np.where(changed, find_rows(values[:, [k]], reports[:, [k]]), rows)
            name = frame.columns[find_name(lie.name, names)]
            new = np.flatnonzero(donors < 0)
            cells = [lie[row] for row in new.tolist()]
            if in_pandas:
                series = self.frame[name].iloc[donors].reset_index(drop=True)
                if any(cell is not None for cell in cells):
                    series = series.astype(object if lie.words else float)
                    frame[name] = series.mask(donors < 0, lie.cells())
                else:
                    frame[name] = series.mask(donors < 0)
            else:
                series = self.frame[name].gather(donors)
                series = series.cast(float) if any(isinstance(c, float) for c in cells) else series
                frame = frame.with_columns(series.scatter(new, cells) if cells else series)
        return frame


def scores_of(rule: Classifier, reports: Table) -> Array | None:
    """Return the scores that a rule cuts, if it has any."""
    if isinstance(rule, Threshold):
        scores = reports.select(rule.columns)[0].without(rule.blank_codes).numeric()
        return np.where(np.isnan(scores), -np.inf, scores)
    if isinstance(rule, Fitted) and hasattr(rule.estimator, "predict_proba"):
        return np.asarray(rule.estimator.predict_proba(rule.schema.input(reports))[:, -1])
    try:
        return rule.outputs(reports)["score"].numeric().copy()
    except InputError:
        return None


def probe(model: Model, rows: Array, encoding: Encoding) -> tuple[Array, Array]:
    """Try each column in turn at a blank and at five values, keeping whatever helps most.

    Under a budget, people first spend it along the model's slopes, if it has a score. Returns the
    rows that got in, and the reports that did it.
    """
    values = encoding.values(model.table)
    people = list(encoding.people(model.table)[rows].T)
    limits = encoding.limits(people)
    reports = values[rows]
    won = np.zeros(len(rows), bool)
    leaning = model.leaning(rows)
    if encoding.budget is not None and model.scores(rows[:1]) is not None:
        reports = _uphill(model, rows, encoding, people)
        leaning = model.leaning(rows, reports)
        won = model.approves(rows, reports)
    for k, feature in enumerate(encoding.features):
        seen = values[~np.isnan(feature.ordinary(values[:, k])), k]
        movable = len(seen) and (feature.move.down or feature.move.up)
        targets = np.unique(np.quantile(seen, _STEPS, method="nearest")).tolist() if movable else []
        for target in [np.nan] * feature.move.blank + targets:
            trial = np.clip(target, *limits[k])
            if encoding.budget is not None:
                trial = np.clip(trial, *_affordable(encoding, people, reports, k))
            who = np.flatnonzero(~won & (trial != reports[:, k]) & ~np.isnan(values[rows, k]))
            if not len(who):
                continue
            attempt = reports[who]
            attempt[:, k] = trial[who]
            try:
                found = model.leaning(rows[who], attempt)
            except ValueError, TypeError:
                if np.isnan(target):  # a model that cannot take a blank cannot be gamed by one
                    continue
                raise
            better = who[found > leaning[who]]
            if len(better):
                reports[better, k], leaning[better] = trial[better], found[found > leaning[who]]
                won[better] = model.approves(rows[better], reports[better])
    return rows[won], reports[won]


def _uphill(model: Model, rows: Array, encoding: Encoding, people: list[Array]) -> Array:
    """Return the reports that would be best if the model's score were linear near each person."""
    budget = encoding.budget
    assert budget is not None
    truths = np.column_stack(people[: len(encoding.features)])
    own = people[-1] if budget.per_person else None
    steps = _SMALL_STEP * np.outer(encoding.amounts(people), 1 / budget.prices_of(encoding.names))
    now = model.leaning(rows)
    slopes = np.zeros(truths.shape)
    room = np.zeros(truths.shape)
    for k, (low, high) in enumerate(encoding.limits(people)):
        if not encoding.features[k].move.costly:
            continue
        for end in (low, high):
            space = np.fmax(np.abs(end - truths[:, k]), 0)
            step = np.sign(end - truths[:, k]) * np.minimum(steps[:, k], space)
            who = np.flatnonzero(np.abs(step) > 0)
            if not len(who):
                continue
            trials = truths[who]
            trials[:, k] += step[who]
            rises = (model.leaning(rows[who], trials) - now[who]) / np.abs(step[who])
            steeper = rises > np.abs(slopes[who, k])
            slopes[who[steeper], k] = (rises * np.sign(step[who]))[steeper]
            room[who[steeper], k] = space[who[steeper]]
    changes = budget.changes(encoding.names, np.abs(slopes), room, own)
    return np.asarray(truths + np.sign(slopes) * changes * _NEARLY_ALL)


def _affordable(
    encoding: Encoding, people: list[Array], reports: Array, column: int
) -> tuple[Array, Array]:
    """Return the least and greatest value of a column that the other changes leave open."""
    budget = encoding.budget
    assert budget is not None
    truths = np.column_stack(people[: len(encoding.features)])
    truth = truths[:, column]
    if not encoding.features[column].move.costly:
        return truth, truth
    left = encoding.amounts(people)
    if budget.norm < inf:
        others = reports.copy()
        others[:, column] = truth
        spent = encoding.costs(truths, others)
        left = np.maximum(left**budget.norm - spent**budget.norm, 0) ** (1 / budget.norm)
    room = left / budget.prices_of(encoding.names)[column]
    return truth - room, truth + room
