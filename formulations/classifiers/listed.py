"""A rule that accepts the reports on a list."""

from dataclasses import dataclass, replace
from math import prod

import numpy as np

from ermopt.formulations.classifiers.advice import SUGGESTIONS, Reason, as_changes, differs, nearest
from ermopt.formulations.classifiers.classifier import Classifier
from ermopt.formulations.stored.schema import TEXT, VALUES, record, require, stored
from ermopt.instances.arrays import Array
from ermopt.instances.reporting.binding import Relation
from ermopt.instances.reporting.encoding import Encoding
from ermopt.instances.reporting.network import Network
from ermopt.instances.reporting.unseen import by_unseen_columns
from ermopt.instances.tables.rows import distinct_rows, find_rows
from ermopt.instances.tables.table import Table

_UNSEEN = -1e250  # beyond any value that a table can hold


@stored("listed_rule", reporting=record(Encoding, Network), reports=VALUES, name=TEXT)
@dataclass(frozen=True, eq=False, repr=False)
class ListedRule(Classifier):
    """Accepts exactly `reports`. People respond within `relation`."""

    relation: Relation
    reports: Array
    name: str = ""

    def __post_init__(self) -> None:
        relation, reports = self.relation, self.reports
        require(reports.shape[1:] == (len(relation.names),), "its reports do not match its columns")
        if isinstance(relation, Network):
            possible = (reports >= 0) & (reports < len(relation.graph)) & (reports % 1 == 0)
        else:
            possible = np.array(
                [f.can_hold(v) for f, v in zip(relation.features, reports.T, strict=True)]
            )
        require(possible.all(), "it lists a report that nobody could make")

    @property
    def holds_records(self) -> bool:
        return True

    @property
    def columns(self) -> list[str]:
        return self.relation.names

    @property
    def accepted(self) -> Table:
        """The accepted reports, in the user's terms."""
        return self.relation.table(self.reports)

    def _predict(self, table: Table) -> Array:
        values, reports = self._lists(table)
        return find_rows(reports, values) >= 0

    def _outcome(self, table: Table) -> Array:
        return self.relation.reaches(*self._lists(table))

    def respond(self, table: Table) -> tuple[Array, Table]:
        truth, reports = self._lists(table)
        found = self.relation.witness(truth, reports)
        liars = np.flatnonzero((found >= 0) & (find_rows(reports, truth) < 0))
        if isinstance(self.relation, Network):
            return liars, self.relation.table(reports[found[liars]])
        return liars, self.relation.reports(reports[found[liars]], table.take(liars))

    def reason(self, person: Table) -> Reason:
        if self._predict(person)[0]:
            return Reason(True, "this report is on the approved list")
        relation, (truth, reports) = self.relation, self._lists(person)
        open_ = reports[relation.pairs(truth, reports, "")[1]]
        because = "this report is not on the approved list, but one open to this person is"
        if not len(open_):
            because = "no report open to this person is on the approved list"
            if not isinstance(relation, Network):
                fixed = [not feature.move.blank for feature in relation.features]
                open_ = reports[~differs(reports, truth)[:, fixed].any(axis=1)]
        # A listed report cannot be rounded, and two of its values could be somebody's record.
        open_ = open_[(differs(open_, truth) & ~np.isnan(open_)).sum(axis=1) <= 1]
        best = nearest(truth[0], open_, reports, SUGGESTIONS)
        return Reason(False, because, as_changes(relation, truth[0], best))

    def for_storage(self) -> "ListedRule":
        if not isinstance(self.relation, Network) or self.relation.idle is None:
            return self
        reports = (published := self.relation.published).values(self.accepted)
        return replace(self, relation=published, reports=reports[reports[:, 0] >= 0])

    def _lists(self, table: Table) -> tuple[Array, Array]:
        """Read people, and list for unseen values the reports listed with every seen one."""
        values, lists = self.relation.values(table), [self.reports]
        if isinstance(self.relation, Network) or not self.relation.fixed:
            return values, self.reports
        for rows, seen in list(by_unseen_columns(self.relation, values)):
            others = self.reports[~self.relation.unseen(self.reports).any(axis=1)]
            others = others[distinct_rows(others)[0]]
            others[:, list(seen)] = values[rows[:, None], list(seen)] = _UNSEEN
            first, kind = distinct_rows(others)
            lists.append(others[first[np.bincount(kind) == prod(map(len, seen.values()))]])
        return values, np.concatenate(lists)

    def __repr__(self) -> str:
        if self.name:
            return f"candidate {self.name!r}"
        return f"accept {len(self.reports):,} listed report{'s' * (len(self.reports) != 1)}"
