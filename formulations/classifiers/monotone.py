"""What the rules share that can only rise in an encoding's coordinates."""

from abc import abstractmethod
from collections.abc import Sequence
from math import inf

import numpy as np

from ermopt.formulations.classifiers.advice import Adviser, Ladder
from ermopt.formulations.classifiers.classifier import Classifier
from ermopt.instances.arrays import Array
from ermopt.instances.reporting.binding import Relation
from ermopt.instances.reporting.encoding import Encoding
from ermopt.instances.tables.table import Table


class MonotoneRule(Classifier):
    """A rule under which each person's best report is known: the truth, or the most inflated."""

    encoding: Encoding

    @abstractmethod
    def approves(self, columns: list[Array]) -> Array:
        """Apply the rule to reports' values, given by column."""

    @property
    def columns(self) -> list[str]:
        return self.encoding.names

    @property
    def expects(self) -> Encoding | None:
        return None if self.encoding.transitive else self.encoding

    def _predict(self, table: Table) -> Array:
        columns = self.encoding.columns(table)
        return self.approves(columns) & ~self.encoding.lacking(columns)

    def _outcome(self, table: Table) -> Array:
        if self.expects is None:
            return self._predict(table)
        best = list(self.encoding.best_reports(self.encoding.people(table)).T)
        return self.approves(best) & ~self.encoding.lacking(best)

    def respond(self, table: Table) -> tuple[Array, Table]:
        if self.expects is None:
            return super().respond(table)
        people = table.take(liars := np.flatnonzero(self._outcome(table) > self._predict(table)))
        best = self.encoding.best_reports(self.encoding.people(people))
        return liars, self.encoding.reports(best, people)

    def ic_violations(self, relation: Relation) -> int:
        return int(
            not isinstance(relation, Encoding) or not relation.closure().same_moves(self.encoding)
        )

    def _adviser(self, truth: Array, known: Sequence[Array]) -> Adviser:
        """Let a person improve, within the `known` values of each column that is not fixed."""
        ladders = {}
        disclosures = {}
        for k, (feature, values) in enumerate(zip(self.encoding.features, known, strict=True)):
            signs = [axis.sign for axis in self.encoding.axes if axis.feature == k and axis.sign]
            values = values[~np.isnan(feature.ordinary(values))]
            holds_code = truth[k] in (feature.move.special or ())
            if not feature.move.alterable or not len(values) or holds_code:
                continue
            if len(signs) == 1:
                ladders[k] = Ladder.of(signs[0], values, whole=bool(feature.time))
            elif np.isnan(truth[k]):
                disclosures[k] = values

        def approves(values: Array) -> Array:
            approved = self.approves(list(values.T)) & ~self.encoding.lacking(values.T)
            for feature, own, tried in zip(self.encoding.features, truth, values.T, strict=True):
                approved &= (tried == own) | ~np.isin(tried, feature.move.special or ())
            return approved  # nobody is advised to take a special code

        return Adviser(approves, truth, ladders, disclosures)

    def _special_reason(self, truth: Array, accepted: bool) -> str | None:
        """Speak of a required blank or an unseen value, if that is what decides."""
        features = self.encoding.features
        if missing := [
            f.name for f, v in zip(features, truth, strict=True) if f.move.required and np.isnan(v)
        ]:
            return f"{' and '.join(missing)} is required"
        if not (unseen := self.encoding.unseen(truth[None])[0]).any():
            return None
        lacked = f"the sample had no such {' and '.join(np.compress(unseen, self.columns))}"
        if accepted:
            return f"{lacked}, and it would be approved with every one that it had"
        return f"{lacked}, so it is decided by the worst case"

    def _with_required_first(self, costs: Array, values: Array) -> Array:
        required = np.array([feature.move.required for feature in self.encoding.features])
        return np.where(required & np.isnan(values), inf, costs)
