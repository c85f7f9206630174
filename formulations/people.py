"""A sample with its equal rows merged."""

from dataclasses import dataclass

import numpy as np

from ermopt.formulations.stakes import Stakes
from ermopt.instances.arrays import Array
from ermopt.instances.reporting import Relation
from ermopt.instances.rows import distinct_rows
from ermopt.instances.sample import Sample


@dataclass(frozen=True, eq=False)
class People:
    """The distinct rows that have weight.

    Attributes
    ----------
    ids : ndarray
        Each person's first row, which names them in a certificate.
    person : ndarray
        Each row's person; 0 for a row without weight.
    """

    relation: Relation
    values: Array
    ids: Array
    person: Array
    stakes: Stakes
    total: float

    @classmethod
    def of(cls, sample: Sample, relation: Relation, costs: tuple[float, float]) -> "People":
        """Merge a sample's rows."""
        rows, person = np.flatnonzero(sample.weights), np.zeros(len(sample), np.int64)
        values = relation.values(sample.X)[rows]
        first, person[rows] = distinct_rows(values)
        stakes = Stakes.of(sample, person, len(first), costs)
        return cls(relation, values[first], rows[first], person, stakes, sample.total)
