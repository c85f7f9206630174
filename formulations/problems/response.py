"""The response: what people do once a rule is published."""

from dataclasses import dataclass, field, replace
from enum import Enum

import numpy as np
from numpy.typing import ArrayLike

from ermopt.instances.arrays import Array, frozen
from ermopt.instances.errors import InputError
from ermopt.instances.reporting.binding import Relation, Reporting, bind
from ermopt.instances.reporting.budget import Budget
from ermopt.instances.reporting.encoding import Encoding
from ermopt.instances.reporting.moves import Moves
from ermopt.instances.sample import Sample
from ermopt.instances.tables.columns import Column


class Incentives(Enum):
    """How a problem deals with lies."""

    COMPATIBLE = "compatible"  # no lie may pay, so everyone tells the truth
    AWARE = "aware"  # everyone makes their best report


def _no_rows() -> Array:
    return np.empty(0, np.intp)


@dataclass(frozen=True, eq=False)
class Response:
    """Who can report what, on one sample.

    Attributes
    ----------
    reporting : Moves or Graph
        As it was given.
    relation : Encoding or Network
        The same, bound to the sample, as the class must reckon with it. A chain of small moves
        reaches anywhere, so if no lie may pay, it has no budget.
    incentives : Incentives
    budget : Budget or None
        The one that people have, whether or not it makes a difference to the class.
    observed : bool
        Whether a rule may approve only reports that are rows of the sample.
    required, barred : ndarray of int
        The rows that must be approved, and refused.
    """

    reporting: Reporting
    relation: Relation
    incentives: Incentives
    budget: Budget | None = None
    observed: bool = False
    required: Array = field(default_factory=_no_rows)
    barred: Array = field(default_factory=_no_rows)

    @classmethod
    def of(cls, sample: Sample, reporting: Reporting, incentives: Incentives) -> Response:
        """Bind moves or a graph to the rows that have weight."""
        relation = bind(reporting, sample.X, counted_rows(sample))
        return cls(reporting, relation, incentives).spending(relation.budget)

    def spending(self, budget: Budget | None) -> Response:
        """Return the same, for people who have this budget."""
        if not isinstance(self.relation, Encoding):
            return self
        relation = self.relation.with_budget(None if self.compatible else budget)
        return replace(self, relation=relation, budget=budget)

    @property
    def actual(self) -> Relation:
        """The `relation` with any budget: what people can do about a rule from elsewhere."""
        if not isinstance(self.relation, Encoding):
            return self.relation
        return self.relation.with_budget(self.budget)

    @property
    def undirected(self) -> Reporting:
        """The `reporting` with any budget, and without what it asks of a rule."""
        if not isinstance(self.reporting, Moves):
            return self.reporting
        return Moves(self.reporting, self.budget).undirected()

    @property
    def compatible(self) -> bool:
        """Whether no lie may pay."""
        return self.incentives is Incentives.COMPATIBLE

    def lacking(self, sample: Sample) -> Array:
        """Mark the rows that lack a required value, which every rule refuses."""
        if isinstance(self.relation, Encoding) and self.relation.requires:
            return self.relation.lacking(self.relation.columns(sample.X))
        return np.zeros(len(sample), bool)

    def forcing(self, sample: Sample, accept: Array | None, reject: Array | None) -> Response:
        """Return the same with some rows forced. A row without weight is as if absent."""
        required, barred = (
            _no_rows() if marks is None else np.flatnonzero(marks & (sample.weights > 0))
            for marks in (accept, reject)
        )
        if len(required) and len(hopeless := required[self.lacking(sample)[required]]):
            raise InputError(
                f"Row {sample.X.row_number(hopeless[0])} must be accepted, but lacks a "
                "required value; fill it in."
            )
        return replace(self, required=required, barred=barred)


def counted_rows(sample: Sample) -> Array | None:
    """Mark the rows that have weight; None if all do."""
    counted = sample.weights > 0
    return None if counted.all() else counted


def as_marks(given: ArrayLike | Column | None, name: str, sample: Sample) -> Array | None:
    """Check the marks of the rows to force. A blank is no mark."""
    if given is None:
        return None
    column = given if isinstance(given, Column) else Column.of(given, name)
    if len(column) != len(sample):
        raise InputError(f"{name} needs the free class, and a 0 or 1 for every row.")
    sample.refuse_misaligned(**{name: given})
    marks = replace(column, numbers=np.where(column.blank, 0, column.numbers))
    return frozen(marks.binary("mark a row with 1, and the others with 0"))
