"""A rule that accepts the reports on a list."""

from dataclasses import dataclass

import numpy as np

from ermopt.formulations.classifier import Classifier
from ermopt.instances.arrays import Array
from ermopt.instances.reporting import Relation
from ermopt.instances.rows import find_rows
from ermopt.instances.table import Table


@dataclass(frozen=True, eq=False, repr=False)
class ListedRule(Classifier):
    """Accepts exactly `reports`. People respond within `relation`."""

    relation: Relation
    reports: Array
    name: str = ""

    @property
    def columns(self) -> list[str]:
        return self.relation.names

    @property
    def accepted(self) -> Table:
        """The accepted reports, in the user's terms."""
        return self.relation.table(self.reports)

    def accepts(self, table: Table) -> Array:
        return find_rows(self.reports, self.relation.values(table)) >= 0

    def admits(self, table: Table) -> Array:
        return self.relation.reaches(self.relation.values(table), self.reports)

    def respond(self, table: Table) -> tuple[Array, Table]:
        truth = self.relation.values(table)
        found = self.relation.witness(truth, self.reports)
        liars = np.flatnonzero((found >= 0) & (find_rows(self.reports, truth) < 0))
        return liars, self.relation.table(self.reports[found[liars]])

    def __repr__(self) -> str:
        if self.name:
            return f"candidate {self.name!r}"
        return f"accept {len(self.reports):,} listed report{'s' * (len(self.reports) != 1)}"
