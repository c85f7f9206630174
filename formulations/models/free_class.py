"""The class of all rules, for IA ERM: each is a choice of reports to accept."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from ermopt.formulations.classifiers.classifier import Classifier
from ermopt.formulations.classifiers.listed import ListedRule
from ermopt.formulations.models.enumeration import Best, Unions, refuse_to_enumerate
from ermopt.formulations.models.membership import is_free_rule
from ermopt.formulations.problems.listing import Listing
from ermopt.formulations.problems.problem import Problem
from ermopt.instances.arrays import Array, Sparse
from ermopt.instances.errors import TooLargeError
from ermopt.instances.tables.rows import find_rows
from ermopt.instances.types import Types


@dataclass(frozen=True, eq=False)
class FreeClass:
    """Types of people, positive or negative by net weight, and the reports open to them."""

    types: Types
    observed: bool

    @classmethod
    def of(cls, problem: Problem) -> FreeClass:
        """Merge a problem's equal rows."""
        return cls(problem.types(), problem.responding.observed)

    @cached_property
    def positives(self) -> Array:
        """The types worth letting in."""
        return np.flatnonzero(self.types.weights.net > 0)

    @cached_property
    def negatives(self) -> Array:
        """The types worth keeping out."""
        return np.flatnonzero(self.types.weights.net < 0)

    @cached_property
    def reports(self) -> Array:
        """The reports to choose from."""
        return self.types.reports(self.positives, self.observed)

    @cached_property
    def open_to_positives(self) -> Any:
        """A sparse matrix of reports by the positives who can make them."""
        return self.types.incidence(self.reports, self.positives)

    @cached_property
    def open_to_negatives(self) -> Any:
        """A sparse matrix of reports by the negatives who can make them."""
        return self.types.incidence(self.reports, self.negatives)

    def rule(self, admitted: Array) -> ListedRule:
        """Accept each useful report all of whose negatives are among those `admitted`."""
        useful = np.diff(self.open_to_positives.indptr) > 0
        return ListedRule(
            self.types.relation, self.reports[useful & (self.open_to_negatives @ ~admitted == 0)]
        )

    @cached_property
    def best(self) -> Best:
        """Try every set of reports."""
        weights = self.types.weights
        refuse_to_enumerate(np.count_nonzero(weights.net))
        options = np.zeros((len(self.reports), len(weights.net)), bool)
        options[:, self.positives] = self.open_to_positives.toarray()
        options[:, self.negatives] = self.open_to_negatives.toarray()
        unions = Unions(options, weights.net)
        chosen = unions.parts(unions.sums(weights.net).argmax())
        errors = weights.cost(options[chosen].any(axis=0)) / weights.scale
        return Best(errors, ListedRule(self.types.relation, self.reports[chosen]))

    def contains(self, classifier: Classifier) -> bool:
        """Whether a rule is one of these. If `observed`, it lists only rows of the sample."""
        if not self.observed:
            return is_free_rule(self.types.relation, classifier)
        if type(classifier) is not ListedRule:
            return False
        reports = self.types.relation.values(classifier.accepted)
        return bool((find_rows(self.types.values, reports) >= 0).all())

    def listing(self, eligible: Array, amounts: Sparse) -> Listing:
        """Refuse, since even a tiny problem has many sets of reports."""
        raise TooLargeError("This class cannot be listed; use the auto solver.")
