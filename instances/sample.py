"""A labelled sample."""

from collections import Counter
from dataclasses import dataclass, field
from functools import cached_property
from itertools import islice
from typing import Any

import numpy as np

from ermopt.instances.arrays import Array, frozen
from ermopt.instances.errors import InputError, listing
from ermopt.instances.tables.columns import Column, folded
from ermopt.instances.tables.levels import Levels
from ermopt.instances.tables.table import Table, refuse_misaligned

_MOST_LABELS = 1000  # enough to see that a column is no label
MOST_PEOPLE = 10**12


@dataclass(frozen=True, eq=False, init=False)
class Sample:
    """People's true features, and the outcomes they should get.

    Parameters
    ----------
    X : array, data frame or dict of columns
        One row a person. NaN, None and "" are blanks. For a graph, one column of nodes.
    y : array of 0 and 1
        1 is the outcome that people want.
    weights : array, optional
        How much each person matters; finite and not negative. A row of weight 0 is as if absent.
        Their scale changes nothing: they never say how many people there are.
    groups : array or table, optional
        Group membership, in one column or several. No rule ever sees it.
    counts : array of whole numbers, optional
        How many people each row stands for, as in a grouped table. The attribute `weights` is then
        each row's total: its count times any weight given.

    Examples
    --------
    >>> ermopt.Sample({"income": [30, None, 80]}, [0, 0, 1])
    Sample(3 rows, 33.3% favourable)
    """

    X: Table
    y: Array
    weights: Array
    groups: Table | None
    counts: Array | None  # None if each row is one person
    # A view of X if it is a data frame, for auditing a model that expects its types.
    frame: Any = field(compare=False)

    def __init__(
        self, X: Any, y: Any, weights: Any = None, groups: Any = None, *, counts: Any = None
    ) -> None:
        table = Table.of(X)
        if not len(table):
            raise InputError("The sample has no rows; give it at least one.")
        fields: dict[str, Any] = {
            "X": table,
            "y": frozen(as_labels(y, "y")),
            "weights": as_weights(weights, len(table)),
            "groups": None if groups is None else Table.of(groups),
            "counts": None if counts is None else as_counts(counts),
        }
        refuse_misaligned(
            {"X": table, "y": y, "weights": weights, "groups": fields["groups"], "counts": counts}
        )
        for name, value in fields.items():
            if value is not None and len(value) != len(table):
                raise InputError(
                    f"X has {len(table)} rows and {name} has {len(value)}; match them."
                )
            object.__setattr__(self, name, value)
        if self.counts is not None:
            totals = as_weights(self.weights * self.counts, len(table))
            object.__setattr__(self, "weights", totals)
            if (self.counts == 1).all():
                object.__setattr__(self, "counts", None)
        object.__setattr__(
            self, "frame", X[:] if hasattr(X, "dtypes") and hasattr(X, "columns") else None
        )

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"frame": None}  # no worker needs it

    def __len__(self) -> int:
        return len(self.y)

    def __repr__(self) -> str:
        if self.counts is None:
            return f"Sample({len(self):,} rows, {self.y.mean():.1%} favourable)"
        share = np.average(self.y, weights=self.counts)
        return (
            f"Sample({len(self):,} rows for {self.counts.sum():,} people, {share:.1%} favourable)"
        )

    @cached_property
    def total(self) -> float:
        """The total weight."""
        return float(self.weights.sum())

    @cached_property
    def unweighted(self) -> bool:
        """Whether every row counts once."""
        return bool((self.weights == 1).all())

    @cached_property
    def people(self) -> Array:
        """How many people each row stands for; 0 if it has no weight."""
        return np.where(self.weights > 0, 1 if self.counts is None else self.counts, 0)

    @cached_property
    def squared_shares(self) -> Array:
        """For each row, the sum over its people of their squared shares of the total weight."""
        return np.asarray((self.weights / self.total) ** 2 / np.maximum(self.people, 1))

    @cached_property
    def effective_size(self) -> float:
        """How many people of equal weight would tell as much: (sum w)^2 / sum w^2, over people."""
        return float(f"{1 / self.squared_shares.sum():.12g}")

    def refuse_misaligned(self, **given: Any) -> None:
        """Refuse values, one a row, that are on another pandas index than X."""
        refuse_misaligned({"X": self.X, **given})

    def take(self, rows: Array) -> Sample:
        """Select rows."""
        groups = None if self.groups is None else self.groups.take(rows)
        part = Sample(self.X.take(rows), self.y[rows], self.weights[rows], groups)
        return part._counted(None if self.counts is None else self.counts[rows])

    def reweighted(self, weights: Array) -> Sample:
        """Return the same people, with another total weight for each row."""
        return Sample(self.X, self.y, weights, self.groups)._counted(self.counts)

    def relabelled(self, y: Array) -> Sample:
        """Return the same people with other labels."""
        return Sample(self.X, y, self.weights, self.groups)._counted(self.counts)

    def recounted(self, counts: Array) -> Sample:
        """Return so many of each row's people, each of whom weighs what they did."""
        each = self.weights / np.maximum(self.people, 1)
        return Sample(self.X, self.y, each, self.groups, counts=counts)

    def _counted(self, counts: Array | None) -> Sample:
        """Give a new sample the counts that its weights already include."""
        object.__setattr__(self, "counts", None if counts is None else frozen(counts))
        return self

    def mistakes(self, accepted: Array) -> tuple[float, float]:
        """Return the weights of the false positives and of the false negatives."""
        wrong = (accepted > self.y, accepted < self.y)
        false_positive, false_negative = (
            float(np.count_nonzero(rows) if self.unweighted else self.weights[rows].sum())
            for rows in wrong
        )
        return false_positive, false_negative


def as_labels(values: Any, name: str) -> Array:
    """Check outcomes given as 0 and 1, and return them as booleans."""
    if isinstance(values, np.ndarray) and values.dtype == bool and values.ndim == 1:
        return values.copy()
    column = values if isinstance(values, Column) else Column.of(values, name)
    return column.binary("use 1 for the outcome people want and 0 for the other")


def as_weights(values: Any, rows: int) -> Array:
    """Check row weights; None counts every row once."""
    if values is None:
        return np.broadcast_to(1.0, rows)
    column = values if isinstance(values, Column) else Column.of(values, "weights")
    weights = column.numeric("give each row a weight of 0 or more")
    column.refuse(~(weights >= 0), "is not a weight; give each row a weight of 0 or more.")
    if not weights.sum() > 1e-200:
        raise InputError(f"{column.where()}: every weight is zero; give some row a weight.")
    return weights


def as_counts(values: Any) -> Array:
    """Check how many people each row stands for."""
    column = values if isinstance(values, Column) else Column.of(values, "counts")
    counts = column.numeric("give each row a whole number of people")
    column.refuse(
        ~(counts >= 0) | (counts != np.floor(counts)),
        "is not a count; give a whole number of 0 or more, or use weights.",
    )
    if not counts.any():
        raise InputError(f"{column.where()}: every count is zero; give some row a count.")
    if counts.sum() > MOST_PEOPLE:
        raise InputError(
            f"{column.where()}: the counts add up to over {MOST_PEOPLE:,} people; "
            "if they are amounts, give them as weights."
        )
    return frozen(counts.astype(np.int64))


def favoured(column: Column, favourable: object) -> Array:
    """Mark the rows of a two-valued column that hold the outcome people want."""
    column.refuse(column.blank, "is not a label; fill it in or remove the row.")
    labels = spellings(column)
    if len(set(labels)) > 2:
        _refuse_third_label(column)
    levels = Levels.of(column)
    if spelling(favourable) not in labels:
        values = listing(levels[code] for code in range(len(labels)))
        raise InputError(
            f"{column.where()} never holds {favourable!r}; set favourable to one of {values}."
        )
    return np.array([label == spelling(favourable) for label in labels]).take(levels.find(column))


def _refuse_third_label(column: Column) -> None:
    """Name the first row that has neither of the two commonest labels."""
    levels = Levels.of(column)
    which = levels.find(column)
    rows: Counter[str] = Counter()
    by_level = [spelling(level) for level in islice(levels, _MOST_LABELS)]
    for label, count in zip(by_level, np.bincount(which).tolist(), strict=False):
        rows[label] += count
    common = [label for label, _ in rows.most_common(2)]
    usual = [level for level, label in enumerate(by_level) if label in common]
    named = " and ".join(repr(levels[by_level.index(label)]) for label in common)
    column.refuse(
        ~np.isin(which, usual),
        f"makes more than two labels, beside {named}; correct it, or recode the column to two.",
    )


def approvals(column: Column, favourable: object) -> Array:
    """Read decisions as `favoured` does, but allow them all to be the other one."""
    kinds = set(spellings(column))
    refusal = len(kinds) == 1 and not column.blank.any() and kinds != {spelling(favourable)}
    if refusal and (kinds <= {"-1", "0", "1"} or spelling(favourable) != "1"):
        return np.zeros(len(column), bool)
    return favoured(column, favourable)


def spellings(column: Column) -> list[str]:
    """Return the `spelling` of a column's levels; of the first thousand, if there are more."""
    levels = Levels.of(column)
    return [spelling(levels[code]) for code in range(min(len(levels), _MOST_LABELS))]


def spelling(label: object) -> str:
    """Reduce a label to what it says, so that "Yes " is "yes", and TRUE and 1.0 are 1."""
    text = folded(str(Column.from_cells("label", [label])[0]))
    return {"true": "1", "false": "0"}.get(text, text)
