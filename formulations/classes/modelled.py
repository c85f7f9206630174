"""What the built-in classes share: each has a model of its rules on one sample."""

from abc import abstractmethod
from typing import ClassVar, Protocol, override

from ermopt.formulations.classifiers.classifier import Classifier
from ermopt.formulations.evidence import Check
from ermopt.formulations.models.enumeration import Best
from ermopt.formulations.models.membership import reads_own_columns
from ermopt.formulations.problems.hypothesis_class import HypothesisClass, in_class
from ermopt.formulations.problems.listing import Listing
from ermopt.formulations.problems.problem import Problem
from ermopt.instances.arrays import Array, Sparse


class Model(Protocol):
    """A class's rules on one sample."""

    @property
    def best(self) -> Best:
        """Try every rule."""

    def contains(self, classifier: Classifier) -> bool:
        """Whether a rule is one of these."""

    def listing(self, eligible: Array, amounts: Sparse) -> Listing:
        """Add up, for each rule, the columns of `amounts` of the `eligible` rows approved."""


class Modelled(HypothesisClass):
    """A class that answers by its model. `best` tries every rule; solvers know faster ways."""

    takes_budget: ClassVar[bool] = True

    @override
    @abstractmethod
    def model(self, problem: Problem) -> Model: ...

    @override
    def best(self, problem: Problem) -> Classifier:
        return problem.once(self.model).best.classifier

    @override
    def least_errors(self, problem: Problem) -> float:
        return problem.once(self.model).best.errors

    @override
    def contains(self, problem: Problem, rule: Classifier) -> bool:
        return reads_own_columns(problem, rule) and problem.once(self.model).contains(rule)

    @override
    def listing(self, problem: Problem, amounts: Sparse) -> Listing:
        return problem.once(self.model).listing(problem.eligible, amounts)

    @override
    def checked_outcomes(self, problem: Problem, rule: Classifier) -> tuple[Array, list[Check]]:
        belongs = in_class(self.contains(problem, rule))
        if problem.response is None:
            return problem.outcomes(rule), [belongs]
        # Either nobody gains by lying, or the rule says how people respond to the problem's moves.
        if rule.expects is None or self.bars_lies(problem):
            violations = rule.ic_violations(problem.relation)
            compatible = Check("rule.ic", "the rule is incentive compatible", violations)
            return problem.outcomes(rule, truthful=True), [compatible, belongs]
        same = problem.relation.same_moves(rule.expects)
        expected = Check.that(same, "rule.moves", "the rule expects these moves")
        return problem.outcomes(rule), [expected, belongs]

    def bars_lies(self, problem: Problem) -> bool:
        """Whether its rules must be incentive compatible on every report that there could be."""
        return problem.compatible_only
