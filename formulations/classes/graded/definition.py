"""The classes of all monotone tiers, and of all monotone amounts."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import override

import numpy as np

from ermopt.formulations.classes.free.definition import Free
from ermopt.formulations.classes.graded.amount_program import amount_program
from ermopt.formulations.classes.graded.tier_program import tier_program
from ermopt.formulations.classifiers.classifier import Classifier
from ermopt.formulations.classifiers.graded import GradedRule, GradedTableRule
from ermopt.formulations.classifiers.graded_score import GradedScore
from ermopt.formulations.classifiers.isotonic import IsotonicRule, NodeLevels
from ermopt.formulations.evidence import Check
from ermopt.formulations.models.membership import is_free_rule
from ermopt.formulations.models.placement import Placement
from ermopt.formulations.models.stack import Stack
from ermopt.formulations.problems.directions import refuse_undirected
from ermopt.formulations.problems.formulation import Formulation, offered
from ermopt.formulations.problems.hypothesis_class import HypothesisClass, in_class
from ermopt.formulations.problems.kinds import Kind
from ermopt.formulations.problems.problem import Problem
from ermopt.formulations.problems.response import Incentives, Response, counted_rows
from ermopt.instances.arrays import Array
from ermopt.instances.errors import InputError
from ermopt.instances.reporting.binding import Reporting
from ermopt.instances.reporting.network import Network
from ermopt.instances.sample import Sample


class GradedRules(HypothesisClass):
    """Every rule under which whoever can reach a report gets at least what that gets."""

    @override
    def statement(self) -> list[object]:
        return ["graded"]

    @override
    def response(
        self, sample: Sample, reporting: Reporting | None, incentives: Incentives
    ) -> Response:
        response = Free().response(sample, reporting, incentives)
        if response.relation.budget is not None:
            raise InputError(
                "Tiers and amounts need each person to have one best report, and a budget leaves "
                'none; leave it out, or use incentives = "compatible".'
            )
        refuse_undirected(sample, response)
        return response

    @override
    def kind(self, problem: Problem) -> Kind:
        return problem.graded.kind

    @override
    def best(self, problem: Problem) -> Classifier:
        raise InputError("Rules for tiers and amounts cannot be listed; use the auto solver.")

    @override
    def contains(self, problem: Problem, rule: Classifier) -> bool:
        on_a_graph = isinstance(problem.relation, Network)
        # A subclass could decide anything, so none counts.
        if type(rule) not in ((NodeLevels,) if on_a_graph else (IsotonicRule, GradedScore)):
            return False
        if isinstance(rule, GradedScore) and not is_free_rule(problem.relation, rule.score):
            return False
        return isinstance(rule, GradedRule) and rule.scale == problem.graded.scale

    @override
    def outcomes(self, problem: Problem, rule: Classifier, truthful: bool) -> Array:
        scale = problem.graded.scale
        X = problem.sample.X
        rule = scale.rule_of_its_kind(rule)
        if (counted := counted_rows(problem.sample)) is None:
            return rule.levels(X, truthful)
        levels = np.full(len(X), float(scale.least))
        levels[counted] = rule.levels(X.take(counted), truthful)
        return levels

    @override
    def checked_outcomes(self, problem: Problem, rule: Classifier) -> tuple[Array, list[Check]]:
        belongs = in_class(self.contains(problem, rule))
        if isinstance(rule, GradedTableRule) and rule.expects and not problem.compatible_only:
            wrong = rule.descents() + (not problem.relation.same_moves(rule.expects))
            check = Check("rule.moves", "the rule is monotone, and expects these moves", wrong)
            return problem.outcomes(rule), [check, belongs]
        violations = rule.ic_violations(problem.relation)
        check = Check("rule.ic", "the rule is incentive compatible", violations)
        return problem.outcomes(rule, truthful=True), [check, belongs]


@dataclass(frozen=True)
class AllTiers(GradedRules):
    """Those that give tiers."""

    @override
    def model(self, problem: Problem) -> Stack:
        return Stack.of(problem, Free())

    @override
    def formulations(self, problem: Problem) -> list[Formulation]:
        names = ["plain", "auto"] if problem.constraints else ["plain", "auto", "conflicts"]
        builds = {name: partial(tier_program, name) for name in names}
        return offered(bool(problem.constraints), **builds)

    @override
    def quick_rules(self, problem: Problem) -> Sequence[Classifier]:
        scale = problem.graded.scale
        limited = {share.position(scale) for share in problem.tier_shares}
        levels = {0, problem.graded.best_constant, *limited}
        return list(map(Placement.of(problem).constant_rule, sorted(levels)))


@dataclass(frozen=True)
class AllAmounts(GradedRules):
    """Those that give amounts."""

    @override
    def formulations(self, problem: Problem) -> list[Formulation]:
        return offered(plain=amount_program, auto=partial(amount_program, standardised=True))

    @override
    def quick_rules(self, problem: Problem) -> Sequence[Classifier]:
        return [Placement.of(problem).constant_rule(problem.graded.best_constant)]
