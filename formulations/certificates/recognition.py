"""What the checker asks of a rule and a certificate before it runs either."""

import numpy as np

from ermopt.formulations.classifiers.classifier import Classifier
from ermopt.formulations.classifiers.graded_score import GradedScore
from ermopt.formulations.classifiers.mixture import Mixture
from ermopt.formulations.classifiers.score import ScoreRule
from ermopt.formulations.classifiers.scorecard import Scorecard
from ermopt.formulations.evidence import Certificate, Check, Finding
from ermopt.formulations.models.membership import reads_own_columns, relation_of
from ermopt.formulations.problems.hypothesis_class import HypothesisClass, in_class
from ermopt.formulations.problems.problem import Problem
from ermopt.instances.reporting.encoding import Encoding
from ermopt.instances.reporting.features import Feature
from ermopt.instances.tables.columns import Cell

_OUR_CLASSES = "ermopt.formulations.classes."
_OUR_CERTIFICATES = "ermopt.formulations."


def is_built_in(hypotheses: HypothesisClass) -> bool:
    """Whether a class is one of ermopt's, or derives from one."""
    return any(base.__module__.startswith(_OUR_CLASSES) for base in type(hypotheses).__mro__)


def rules_in(rule: Classifier) -> list[Classifier]:
    """Return every rule that can decide a row: those of a mixture, or else the rule itself."""
    return rule.rules if type(rule) is Mixture else [rule]


def proved_by(problem: Problem, certificate: Certificate | None) -> Finding:
    """Return the bound that a certificate proves, if it is one that this problem can have."""
    if certificate is None:
        return Finding(problem.least_objective)
    ours = type(certificate).__module__.startswith(_OUR_CERTIFICATES)
    has_own_proofs = type(problem.hypotheses).proof is not HypothesisClass.proof
    suits = (ours or has_own_proofs) and certificate.suits(problem)
    kind = Check.that(suits, "certificate.kind", "the certificate is for this kind of problem")
    if not suits:
        return Finding(0.0, (kind,))
    proved = problem.once(certificate.check)
    return proved._replace(checks=(*proved.checks, kind))


def recognise(problem: Problem, rule: Classifier, in_format_1: bool) -> list[Check]:
    """Check a rule that was published for this very sample, up to the first check that fails.

    Each check makes the next safe to run. That the rule is in the class is listed only if it is
    not, since running the rule lists it again.
    """
    rules = rules_in(rule)
    checks = []
    if is_built_in(problem.hypotheses) and any(relation_of(each) for each in rules):
        own = all(_reads_as_the_problem(problem, each, in_format_1) for each in rules)
        checks.append(Check.that(own, "rule.columns", "the rule reads the problem's columns"))
        if not own:
            return checks
        if not in_format_1:
            checks += _seen_values(problem, rules)
    if all(check.holds for check in checks):
        contained = all(problem.hypotheses.contains(problem, each) for each in rules)
        if not contained:
            checks.append(in_class(False))
    return checks


def has_fixed_columns(problem: Problem) -> bool:
    """Whether a new row can have a value that the sample did not, and that nobody can hide."""
    if problem.response is None or not isinstance(problem.relation, Encoding):
        return False
    return problem.relation.fixed > 0


def _reads_as_the_problem(problem: Problem, rule: Classifier, in_format_1: bool) -> bool:
    if not reads_own_columns(problem, rule):
        return False
    encoding = relation_of(rule)
    if not isinstance(encoding, Encoding):
        return True
    if in_format_1:  # it numbered levels in its own way, and had no scores
        return not isinstance(rule, ScoreRule)
    return all(map(_same_cells, encoding.features, problem.encoding.features, strict=True))


def _same_cells(theirs: Feature, ours: Feature) -> bool:
    """Whether two features turn cells into the same values. Format 2 recorded less."""
    if set(theirs.levels or ()) != set(ours.levels or ()):
        return False
    if len(theirs.levels or ()) != len(ours.levels or ()):
        return False
    if theirs.categories not in (None, ours.categories):
        return False
    if theirs.blank_words and ours.blank_words:  # a table that is no file has no such words
        return set(theirs.blank_words) == set(ours.blank_words)
    return True


def _seen_values(problem: Problem, rules: list[Classifier]) -> list[Check]:
    """Check that each rule takes as unseen, in fixed columns, just what the sample did not have."""
    wrong = 0
    for rule in rules:
        if isinstance(encoding := relation_of(rule), Encoding):
            for place, ours in enumerate(problem.encoding.features):
                wrong += not _saw_the_same(rule, place, encoding.features[place], ours)
    if not wrong and not has_fixed_columns(problem):
        return []
    return [Check("rule.seen", "the rule knows which values the sample had", wrong)]


def _saw_the_same(rule: Classifier, place: int, theirs: Feature, ours: Feature) -> bool:
    if isinstance(rule, GradedScore):
        rule = rule.score
    if theirs.categorical != ours.categorical:
        return False
    if theirs.seen is None or ours.seen is None:
        return theirs.seen is ours.seen
    if ours.categorical:
        return _categories(theirs) == _categories(ours)
    # Of a column of amounts, only a blank can be unseen.
    if np.isnan(theirs.seen[-1]) != np.isnan(ours.seen[-1]):
        return False
    if not ours.can_be_unseen or isinstance(rule, Scorecard):
        return True
    if not isinstance(rule, ScoreRule):
        return np.array_equal(theirs.seen, ours.seen)
    if rule.trees is None or rule.least_leaf:
        return True
    # These trees try a blank as each value that they keep, which must be one from every range.
    term = rule.terms[place]
    return bool(np.isin(term(ours.seen), term(theirs.seen)).all())


def _categories(feature: Feature) -> list[Cell | None]:
    assert feature.seen is not None
    cells = feature.column(feature.seen)
    return sorted((cells[k] for k in range(len(cells))), key=repr)
