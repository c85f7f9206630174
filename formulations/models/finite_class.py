"""A finite class of classifiers, under a reporting structure."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ermopt.formulations.classifiers.classifier import Classifier
from ermopt.formulations.classifiers.column import CANDIDATE
from ermopt.formulations.classifiers.dominance import DominanceRule
from ermopt.formulations.classifiers.extension import Extension
from ermopt.formulations.classifiers.listed import ListedRule
from ermopt.formulations.classifiers.nodes import NodeRule
from ermopt.formulations.models.enumeration import Best
from ermopt.formulations.problems.listing import Listing
from ermopt.formulations.problems.problem import Problem
from ermopt.formulations.programs.plain import selecting
from ermopt.instances.arrays import Array, Sparse, mask_of
from ermopt.instances.errors import InputError
from ermopt.instances.reporting.network import Network
from ermopt.instances.reporting.order import Order, order_of
from ermopt.instances.tables.rows import distinct_rows, find_rows
from ermopt.instances.tables.table import Table
from ermopt.instances.types import Types
from ermopt.instances.weights import Weights


@dataclass(frozen=True, eq=False)
class FiniteClass:
    """Candidates, each known on the same list of reports.

    Attributes
    ----------
    choices : ndarray of bool
        By candidate and report.
    complete : bool
        Whether the list is the whole space. If not, chains of moves can pass outside it.
    compatible_only : bool
        Whether only the incentive-compatible candidates may be chosen.
    """

    types: Types
    names: list[str]
    reports: Array
    choices: Array
    complete: bool
    compatible_only: bool

    @classmethod
    def of(cls, problem: Problem) -> FiniteClass:
        """Return the model of a problem whose class is finite, and to which people respond."""
        model = problem.once(problem.hypotheses.model)
        assert isinstance(model, FiniteClass)
        return model

    @classmethod
    def within(cls, problem: Problem, predictions: Table, reports: Table | None) -> FiniteClass:
        """Check a table of candidates, and merge its equal reports."""
        types = problem.types()
        compatible_only = problem.compatible_only
        relation = types.relation
        rows = problem.sample.X if reports is None else reports
        if len(predictions) != len(rows):
            raise InputError(
                f"The candidates have {len(predictions)} rows for {len(rows)} reports; "
                "give one each."
            )
        values = relation.values(rows)
        first, kind = distinct_rows(values)
        choices = np.array([column.binary(CANDIDATE) for column in predictions])
        for column, choice in zip(predictions, choices, strict=True):
            fault = "differs from an earlier row with the same features; list every column it uses."
            column.refuse(choice != choice[first][kind], fault)
        complete = reports is not None
        needed = types.values
        if isinstance(relation, Network):
            first = first[values[first, 0] >= 0]  # nobody can report a node outside the graph
            if complete:
                nodes = relation.everyone
                needed = nodes[np.unique(relation.pairs(needed, nodes, "")[1])]
        if len(missing := needed[find_rows(values, needed) < 0]):
            raise InputError(
                f"The candidates do not cover the report {relation.table(missing).row(0)}; add it."
            )
        if compatible_only and (isinstance(relation, Network) or relation.transitive):
            complete = False  # so the rule is made IC on whatever the list leaves out
        names = predictions.names
        return cls(types, names, values[first], choices[:, first], complete, compatible_only)

    @cached_property
    def outcomes(self) -> Array:
        """Who gets in, by candidate and type."""
        reaches = self.types.relation.reaches
        return np.array([reaches(self.types.values, self.reports[c]) for c in self.choices])

    @cached_property
    def effective(self) -> Array:
        """The effective class, by candidate and report."""
        reaches = self.types.relation.reaches
        return np.array([reaches(self.reports, self.reports[c]) for c in self.choices])

    @cached_property
    def _order(self) -> Order:
        return order_of(self.types.relation, self.types.relation.table(self.reports))

    def _closed(self, candidate: int) -> Array:
        order = self._order
        return order.above(mask_of(order.point[self.choices[candidate]], len(order)))

    @cached_property
    def compatible(self) -> Array:
        """Which candidates are incentive compatible."""
        if self.complete:
            reached = self.effective
        else:
            reached = np.array([self._closed(k)[self._order.point] for k in range(len(self.names))])
        return np.asarray((reached == self.choices).all(axis=1))

    @cached_property
    def allowed(self) -> Array:
        """The candidates that may be chosen."""
        return (
            np.flatnonzero(self.compatible) if self.compatible_only else np.arange(len(self.names))
        )

    def rule(self, candidate: int) -> Classifier:
        """Return a candidate. An IC one known only on the sample is extended so as to stay IC."""
        if self.compatible_only and not self.complete:
            accepted = self._closed(candidate)
            nothing = np.zeros(len(self._order), np.int64)
            extension = Extension(self._order, Weights(nothing, nothing, 1, True), ~accepted)
            return extension.rule(accepted, accepted).unfilled()
        reports = self.reports[self.choices[candidate]]
        return ListedRule(self.types.relation, reports, self.names[candidate])

    def contains(self, classifier: Classifier) -> bool:
        """Whether a classifier is an allowed candidate."""
        return self.identify(classifier) is not None

    def identify(self, classifier: Classifier) -> str | None:
        """Name an allowed candidate that a rule equals, on the list of reports and off it."""
        extended = self.compatible_only and not self.complete
        if type(classifier) not in ((DominanceRule, NodeRule) if extended else (ListedRule,)):
            return None
        accepted = classifier.predict(self.types.relation.table(self.reports)).astype(bool)
        same = self.allowed[(self.choices[self.allowed] == accepted).all(axis=1)]
        if not len(same) or self._accepts_more(classifier, int(same[0])):
            return None
        names: list[str] = [self.names[k] for k in same]
        if isinstance(classifier, ListedRule) and classifier.name not in ("", *names):
            return None  # it goes by another's name
        return names[0]

    def _accepts_more(self, classifier: Classifier, candidate: int) -> bool:
        """Whether a rule that agrees with a candidate on the list accepts anything else."""
        if isinstance(classifier, ListedRule):
            return len(classifier.reports) != int(self.choices[candidate].sum())
        if isinstance(classifier, DominanceRule):
            listed = classifier.encoding.points(self.types.relation.table(self.reports))
            unlisted = find_rows(listed, classifier.accepted) < 0
            return classifier.fill is not None or bool(unlisted.any())
        assert isinstance(self.types.relation, Network)
        nodes = self.types.relation.table(self.types.relation.everyone)
        return bool((classifier.predict(nodes) > self._closed(candidate)).any())

    @cached_property
    def errors(self) -> Array:
        """The weighted errors of each allowed candidate."""
        weights = self.types.weights
        return np.array([weights.cost(self.outcomes[k]) / weights.scale for k in self.allowed])

    @cached_property
    def best(self) -> Best:
        """Try every allowed candidate, of which there must be one."""
        winner = np.argmin(self.errors)
        return Best(float(self.errors[winner]), self.rule(self.allowed[winner]))

    def listing(self, eligible: Array, amounts: Sparse) -> Listing:
        """Add up, for each allowed candidate, the columns of `amounts` of the rows approved."""
        by_type = amounts @ selecting(self.types.of_row, eligible, len(self.types.ids))
        outcomes = self.outcomes[self.allowed].T
        return Listing(by_type @ (1.0 * outcomes), lambda k: self.rule(self.allowed[k]))
