"""A sample with its equal rows merged."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from ermopt.instances.arrays import Array
from ermopt.instances.reporting.binding import Relation
from ermopt.instances.reporting.encoding import Encoding
from ermopt.instances.reporting.network import Network
from ermopt.instances.reporting.reports import SHRINK, open_reports
from ermopt.instances.sample import Sample
from ermopt.instances.tables.rows import distinct_rows
from ermopt.instances.weights import Units, Weights


@dataclass(frozen=True, eq=False)
class Types:
    """The types of people: the distinct rows that have weight.

    Attributes
    ----------
    people : ndarray
        Each type's true features, and any limits of its own.
    ids : ndarray
        Each type's first row, which names it in a certificate.
    of_row : ndarray
        Each row's type; 0 for a row without weight.
    """

    relation: Relation
    people: Array
    ids: Array
    of_row: Array
    weights: Weights
    total: float

    @classmethod
    def of(cls, sample: Sample, relation: Relation, costs: Units) -> Types:
        """Merge a sample's rows."""
        rows = np.flatnonzero(sample.weights)
        of_row = np.zeros(len(sample), np.int64)
        values = relation.people(sample.X)[rows]
        first, of_row[rows] = distinct_rows(values)
        weights = Weights.of(sample, of_row, len(first), costs, relation)
        return cls(relation, values[first], rows[first], of_row, weights, sample.total)

    @property
    def values(self) -> Array:
        """Each type's truthful report."""
        return self.people[:, : len(self.relation.names)]

    def reports(self, hopeful: Array, observed: bool) -> Array:
        """List the reports that a free rule may accept, or at least those open to `hopeful`."""
        if observed:
            reports = self.values[distinct_rows(self.values)[0]]
            return (
                reports[~self.relation.lacking(reports.T)]
                if isinstance(self.relation, Encoding)
                else reports
            )
        if isinstance(self.relation, Network):
            return self.relation.everyone
        return open_reports(self.relation, self.people, hopeful)

    def incidence(self, reports: Array, members: Array) -> Any:
        """Return a sparse matrix of reports by the `members` who can make them."""
        from scipy import sparse

        who, what = self.relation.pairs(self.people[members], reports, SHRINK)
        return sparse.csr_array(
            (np.ones(len(who), np.int32), (what, who)), (len(reports), len(members))
        )
