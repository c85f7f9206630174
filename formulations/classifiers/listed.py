"""A rule that accepts the reports on a list."""

from dataclasses import dataclass, replace
from functools import cached_property
from math import prod
from typing import Any

import numpy as np

from ermopt.formulations.classifiers.advice import SUGGESTIONS, Reason, as_changes, differs, nearest
from ermopt.formulations.classifiers.classifier import Classifier
from ermopt.formulations.classifiers.dominance import DominanceRule
from ermopt.formulations.classifiers.nodes import NodeRule
from ermopt.formulations.classifiers.sql.dialects import Dialect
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
    """Accepts `reports`, and whatever is `better` than one. People respond within `relation`."""

    relation: Relation
    reports: Array
    name: str = ""

    def __post_init__(self) -> None:
        relation = self.relation
        reports = self.reports
        require(reports.shape[1:] == (len(relation.names),), "its reports do not match its columns")
        if isinstance(relation, Network):
            possible = (reports >= 0) & (reports < len(relation.graph)) & (reports % 1 == 0)
        else:
            possible = np.array(
                [f.can_hold(v) for f, v in zip(relation.features, reports.T, strict=True)]
            )
            possible &= ~relation.lacking(reports.T)
        require(possible.all(), "it lists a report that nobody could make")

    @property
    def holds_records(self) -> bool:
        return True

    @property
    def columns(self) -> list[str]:
        return self.relation.names

    @property
    def expects(self) -> Relation:
        return self.relation

    @property
    def accepted(self) -> Table:
        """The accepted reports, in the user's terms."""
        return self.relation.table(self.reports)

    def _predict(self, table: Table) -> Array:
        if any(feature.move.better for feature in getattr(self.relation, "features", ())):
            return self._as_points._predict(table)
        values, reports = self._lists(self.relation.values(table))
        return find_rows(reports, values) >= 0

    @cached_property
    def _as_points(self) -> DominanceRule:
        assert isinstance(self.relation, Encoding)
        published = self.relation.published()
        points = published.place(self.reports)
        points = points[np.sort(distinct_rows(points)[0])]
        return DominanceRule(published, points, points[:0], None)

    def _outcome(self, table: Table) -> Array:
        return self.relation.reaches(*self._lists(self.relation.people(table)))

    def respond(self, table: Table) -> tuple[Array, Table]:
        people, reports = self._lists(self.relation.people(table))
        found = self.relation.witness(people, reports)
        liars = np.flatnonzero((found >= 0) & ~self._predict(table))
        lies = reports[found[liars]]
        if isinstance(self.relation, Network):
            return liars, self.relation.table(lies)
        for k, feature in enumerate(self.relation.features):
            if sign := feature.move.better:  # nobody need report worse than the truth
                lies[:, k] = sign * np.fmax(sign * lies[:, k], sign * people[liars, k])
        return liars, self.relation.reports(lies, table.take(liars))

    def cost_of_approval(self, X: Any) -> Array:
        if not isinstance(self.relation, Encoding) or self.relation.budget is None:
            return super().cost_of_approval(X)
        people = self.relation.with_budget(None).people(X)
        return self.relation.cheapest(*self._lists(people))[1]

    def _shortfalls(self, table: Table) -> Array:
        if isinstance(self.relation, Network):
            return super()._shortfalls(table)
        return self._as_points._costs(table)

    def _sql(self, dialect: Dialect) -> str:
        if isinstance(self.relation, Encoding):
            return self._as_points._sql(dialect)
        accepted = self._predict(self.relation.table(self.relation.everyone))
        return NodeRule(self.relation, accepted, accepted)._sql(dialect)

    def reason(self, person: Table) -> Reason:
        if self._predict(person)[0]:
            return Reason(True, "this report is on the approved list")
        relation = self.relation
        # Without their own limits, a person is taken to be unable to move.
        own = [
            person[name].numeric() if name in person.names else [0] for name in self.limit_columns
        ]
        people, reports = self._lists(np.column_stack([relation.values(person), *own]))
        truth = people[:, : len(self.columns)]
        open_ = reports[relation.pairs(people, reports, "")[1]]
        because = "this report is not on the approved list, but one open to this person is"
        if not len(open_):
            because = "no report open to this person is on the approved list"
            open_ = open_ if isinstance(relation, Network) else reports.copy()
        for k, feature in enumerate(getattr(relation, "features", ())):
            if sign := feature.move.better:
                open_[:, k] = sign * np.fmax(sign * open_[:, k], sign * truth[0, k])
            if not feature.move.alterable:
                open_ = open_[~differs(open_[:, k], truth[:, k])]
        # A listed report cannot be rounded, and two of its values could be somebody's record.
        open_ = open_[(differs(open_, truth) & ~np.isnan(open_)).sum(axis=1) <= 1]
        best = nearest(truth[0], open_, reports, SUGGESTIONS)
        return Reason(False, because, as_changes(relation, truth[0], best))

    def ic_violations(self, relation: Relation) -> int:
        if not relation.same_moves(self.relation):  # `outcome` would let people make other moves
            return 1
        return super().ic_violations(relation)

    def for_storage(self) -> ListedRule:
        if not isinstance(self.relation, Network) or self.relation.idle is None:
            return self
        reports = (published := self.relation.published).values(self.accepted)
        return replace(self, relation=published, reports=reports[reports[:, 0] >= 0])

    def _lists(self, values: Array) -> tuple[Array, Array]:
        """Mark unseen values, and list for those the reports listed with every seen one."""
        lists = [self.reports]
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
        noun = "report" if len(self.reports) == 1 else "reports"
        return f"accept {len(self.reports):,} listed {noun}"
