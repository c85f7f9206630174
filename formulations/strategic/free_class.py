"""The class of all rules, for IA ERM: each is a choice of reports to accept."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from ermopt.formulations.classifiers.listed import ListedRule
from ermopt.formulations.strategic.enumeration import Best, Unions, refuse_to_enumerate
from ermopt.formulations.strategic.problems import StrategicERM
from ermopt.instances.arrays import Array
from ermopt.instances.types import Types


@dataclass(frozen=True, eq=False)
class FreeClass:
    """Types of people, positive or negative by net weight, and the reports open to them."""

    types: Types
    observed: bool

    @classmethod
    def of(cls, problem: StrategicERM) -> FreeClass:
        """Merge a problem's equal rows."""
        return cls(problem.types(), problem.observed)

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
