"""A few rules that are simply run on the sample."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ermopt.formulations.classifiers.classifier import Classifier
from ermopt.formulations.models.enumeration import Best
from ermopt.formulations.problems.listing import Listing
from ermopt.formulations.problems.problem import Problem
from ermopt.instances.arrays import Array, Sparse


@dataclass(frozen=True, eq=False)
class ListedModel:
    """The rules of a class, on a problem to which nobody responds."""

    problem: Problem
    rules: Sequence[Classifier]

    @cached_property
    def best(self) -> Best:
        """Try every rule."""
        errors = [self.problem.errors(self.problem.outcomes(rule)) for rule in self.rules]
        return Best(min(errors), self.rules[int(np.argmin(errors))])

    def contains(self, classifier: Classifier) -> bool:
        """Whether a rule is one of these."""
        return any(type(rule) is type(classifier) and rule == classifier for rule in self.rules)

    def listing(self, eligible: Array, amounts: Sparse) -> Listing:
        """Add up, for each rule, the columns of `amounts` of the rows that it approves."""
        return Listing.of(self.rules, self.problem.outcomes, amounts)
