"""Which rules the built-in classes recognise. A subclass could decide anything, so none counts."""

import re

import numpy as np

from ermopt.formulations.classifiers.classifier import Classifier
from ermopt.formulations.classifiers.constant import Constant
from ermopt.formulations.classifiers.dominance import DominanceRule
from ermopt.formulations.classifiers.graded import GradedTableRule
from ermopt.formulations.classifiers.isotonic import NodeLevels
from ermopt.formulations.classifiers.linear import LinearRule
from ermopt.formulations.classifiers.listed import ListedRule
from ermopt.formulations.classifiers.monotone import MonotoneRule
from ermopt.formulations.classifiers.nodes import NodeRule
from ermopt.formulations.classifiers.score import ScoreRule
from ermopt.formulations.classifiers.scorecard import Scorecard
from ermopt.formulations.classifiers.terms import Term
from ermopt.formulations.problems.problem import Problem
from ermopt.instances.reporting.binding import Relation
from ermopt.instances.reporting.features import Feature
from ermopt.instances.reporting.network import Network

_ON_A_GRAPH = (Constant, ListedRule, NodeRule)
_ON_A_TABLE = (Constant, ListedRule, DominanceRule, ScoreRule, LinearRule, Scorecard)


def relation_of(rule: Classifier) -> Relation | None:
    """Return the columns or the nodes through which a rule reads a table, if it has any."""
    if isinstance(rule, MonotoneRule | GradedTableRule):
        return rule.encoding
    if isinstance(rule, NodeRule | NodeLevels):
        return rule.nodes
    return rule.expects


def reads_own_columns(problem: Problem, rule: Classifier) -> bool:
    """Whether a rule that has columns or nodes has the problem's."""
    theirs = relation_of(rule)
    if theirs is None:
        return True
    if problem.response is None or type(theirs) is not type(problem.relation):
        return False
    ours = problem.relation
    if len(theirs.names) != len(ours.names):
        return False
    for name, own in zip(theirs.names, ours.names, strict=True):
        if name != own and not _is_other_spelling(name, own, problem.sample.X.names):
            return False
    if isinstance(theirs, Network) and isinstance(ours, Network):
        return _same_nodes(theirs, ours) or _same_nodes(theirs, ours.published)
    return True


def _is_other_spelling(name: str, own: str, columns: list[str]) -> bool:
    """An array's column x2 is a frame's 2, unless the table has both."""
    positions = [re.sub(r"^x(?=\d+$)", "", each) for each in (name, own)]
    return positions[0] == positions[1] and name not in columns


def _same_nodes(first: Network, second: Network) -> bool:
    ours = first.graph.nodes
    theirs = second.graph.nodes
    return ours.words == theirs.words and np.array_equal(ours.numbers, theirs.numbers)


def is_free_rule(relation: Relation, rule: Classifier) -> bool:
    """Whether a rule is of a kind that the free classes have. Its moves are checked apart."""
    if type(rule) not in (_ON_A_GRAPH if isinstance(relation, Network) else _ON_A_TABLE):
        return False
    if isinstance(rule, ScoreRule) and rule.trees is None:  # trees never read an unseen term
        pairs = zip(rule.terms, rule.encoding.features, strict=True)
        return all(_gives_unseen_the_least(term, feature) for term, feature in pairs)
    return True


def _gives_unseen_the_least(term: Term, feature: Feature) -> bool:
    """Whether no value that the sample lacked, in a fixed column, outscores one that it had."""
    if feature.seen is None or not feature.can_be_unseen:
        return True
    if not feature.categorical:  # only a blank can be unseen
        return bool(term.blank <= term(term.corners).min())
    if not term.by_level:
        return False
    unseen = term.corners[feature.unseen(term.corners)]
    most = term(unseen).max(initial=term.heights[-1])
    return bool(most <= term(feature.seen).min())
