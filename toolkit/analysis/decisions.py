"""What any kind of rule decides on a problem's rows: if nobody lies, and once people respond."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from ermopt.analysis.gaming import gaming, linear_response, open_reports
from ermopt.analysis.probing import Model, scores_of
from ermopt.formulations.classifiers.classifier import Classifier
from ermopt.formulations.classifiers.graded import yes_or_no
from ermopt.formulations.classifiers.mixture import Mixture
from ermopt.formulations.classifiers.score import ScoreRule
from ermopt.formulations.problems.problem import Problem
from ermopt.formulations.problems.response import counted_rows
from ermopt.instances.arrays import Array, mask_of
from ermopt.instances.errors import InputError
from ermopt.instances.reporting.binding import Relation
from ermopt.instances.reporting.encoding import Encoding
from ermopt.instances.reporting.network import Network
from ermopt.instances.sample import Sample, approvals
from ermopt.instances.tables.columns import Column
from ermopt.instances.tables.table import Table


@dataclass(frozen=True, eq=False)
class Decisions:
    """Who is approved, by one rule or by each member of a mixture.

    Attributes
    ----------
    weights : ndarray
        The chance that each member is drawn.
    scores : ndarray, optional
    probability : callable, optional
        From scores to the chances of a favourable label.
    """

    members: tuple[Array, ...]
    weights: Array
    scores: Array | None = None
    probability: Callable[[Array], Array] | None = None

    @classmethod
    def of(
        cls,
        approved: Array,
        scores: Array | None = None,
        probability: Callable[[Array], Array] | None = None,
    ) -> Decisions:
        """Hold the decisions of one rule."""
        return cls((approved,), np.ones(1), scores, None if scores is None else probability)

    @cached_property
    def approved(self) -> Array:
        """Each row's decision, or under a mixture its chance of approval."""
        if len(self.members) == 1:
            return self.members[0]
        return np.asarray(np.average(self.members, axis=0, weights=self.weights))

    def among(self, counted: Array) -> Decisions:
        """Place decisions on the `counted` rows among all rows. The others have no weight."""

        def placed(values: Array) -> Array:
            everyone = np.full(len(counted), values.min())
            everyone[counted] = values
            return everyone

        scores = None if self.scores is None else placed(self.scores)
        return replace(self, members=tuple(map(placed, self.members)), scores=scores)


class Run(NamedTuple):
    """A rule's decisions in both cases. They are one object if no lie pays.

    Attributes
    ----------
    searched : bool
        Whether the lies were found by probing, which can miss some.
    columns : list of ndarray, optional
        For a `ScoreRule`, the columns as it read them, in the rows that have weight.
    costs : ndarray, optional
        Under a budget, each row's cost of approval, if that is known.
    """

    honest: Decisions
    responding: Decisions
    searched: bool = False
    columns: list[Array] | None = None
    costs: Array | None = None


def is_model(given: object) -> bool:
    """Whether something makes decisions, and is no list of them."""
    return hasattr(given, "predict") or callable(given)


def recorded(sample: Sample, decisions: Any, favourable: Any) -> Array:
    """Read a column of decisions that have been made."""
    sample.refuse_misaligned(decisions=decisions)
    column = decisions if isinstance(decisions, Column) else Column.of(decisions, "decisions")
    if len(column) != len(sample):
        raise InputError(
            f"There are {len(column)} decisions for {len(sample)} rows; give one each."
        )
    return approvals(column, favourable)


def run_rule(problem: Problem, rule: Classifier, table: Table | None = None) -> Run:
    """Run a rule under the problem's moves, on its rows or on a wider `table` of the same rows."""
    rule = yes_or_no(rule)
    if isinstance(rule, Mixture):
        return _run_mixture(problem, rule, table)
    counted = counted_rows(problem.sample)
    people = problem.sample.X if table is None else table
    if counted is not None:
        people = people.take(counted)
    if problem.response is None and table is None:  # the class may hold the decisions itself
        approved = problem.outcomes(rule)
        honest = Decisions.of(approved if counted is None else approved[counted])
        honest = _with_scores(honest, rule, people)
        found = Run(honest, honest, columns=_columns(rule, people))
    else:
        found = _run_on(problem, rule, people)
    if counted is None:
        return found
    if found.costs is not None:
        costs = np.zeros(len(counted))
        costs[counted] = found.costs
        found = found._replace(costs=costs)
    honest = found.honest.among(counted)
    unmoved = found.responding is found.honest
    return found._replace(
        honest=honest, responding=honest if unmoved else found.responding.among(counted)
    )


def run_model(problem: Problem, model: Model) -> Run:
    """Run someone else's model, and probe it for lies that pay."""
    everyone = np.arange(len(model.table))
    honest = Decisions.of(model.approves(everyone), model.scores(everyone), np.asarray)
    return _searched(problem, model, honest)


def _run_mixture(problem: Problem, mixture: Mixture, table: Table | None) -> Run:
    if mixture.single is not None or mixture.by_draw:
        return run_rule(problem, mixture.deciding, table)
    runs = [run_rule(problem, member, table) for member in mixture.members]
    honest = Decisions(tuple(run.honest.approved for run in runs), mixture.weights)
    responding = Decisions(tuple(run.responding.approved for run in runs), mixture.weights)
    if all(run.responding is run.honest for run in runs):
        responding = honest
    return Run(honest, responding, any(run.searched for run in runs))


def _run_on(problem: Problem, rule: Classifier, people: Table) -> Run:
    columns = _columns(rule, people)
    if isinstance(rule, ScoreRule) and columns is not None:
        honest = _by_score(rule, columns)
    else:
        honest = _with_scores(Decisions.of(rule.predict(people) > 0), rule, people)
    if problem.response is None:
        return Run(honest, honest, columns=columns)
    relation = _moves_on(problem.response.actual, rule.columns)
    if relation.budget is None:
        return _responding(problem, rule, relation, people, honest, columns)
    if relation.same_moves(rule.expects):
        response = linear_response(rule, relation)
    else:
        response = linear_response(rule, open_reports(problem))
    if response is not None:
        best = response.best_reports(response.people(people))
        scores = response.scores(best)
        responding = Decisions.of(response.approves(best), scores, honest.probability)
        return Run(honest, responding, columns=columns, costs=response.costs(people))
    run = _responding(problem, rule, relation, people, honest, columns)
    if relation.same_moves(rule.expects):
        return run._replace(costs=rule.cost_of_approval(people))
    if not rule.ic_violations(relation):  # then no amount would help
        return run._replace(costs=np.where(honest.approved, 0.0, np.inf))
    return run


def _responding(
    problem: Problem,
    rule: Classifier,
    relation: Relation,
    people: Table,
    honest: Decisions,
    columns: list[Array] | None,
) -> Run:
    """Let people respond in the way that the rule expects, or else in the ways that are found."""
    if relation.same_moves(rule.expects):
        if isinstance(rule, ScoreRule) and columns is not None:
            best = rule.best_reports(columns + rule.encoding.own_limits(people))
            return Run(honest, _by_score(rule, best), columns=columns)
        return Run(honest, _as_expected(rule, people, honest))
    if not rule.ic_violations(relation):
        return Run(honest, honest, columns=columns)
    # A user's own rule may say how people respond to it, without naming the moves.
    if rule.expects is None and (rule.outcome(people) != honest.approved).any():
        return Run(honest, _as_expected(rule, people, honest))
    model = Model(rule, 1, people, None, open_reports(problem))
    return _searched(problem, model, honest)._replace(columns=columns)


def _columns(rule: Classifier, people: Table) -> list[Array] | None:
    return rule.encoding.columns(people) if isinstance(rule, ScoreRule) else None


def _by_score(rule: ScoreRule, columns: list[Array]) -> Decisions:
    """Score the rows once, for both the decisions and the ranking."""
    scores = rule.scores(columns)
    approved = (scores > rule.cutoff) & ~rule.encoding.lacking(columns)
    return Decisions.of(approved, scores, rule.probability_at)


def _with_scores(decisions: Decisions, rule: Classifier, reports: Table) -> Decisions:
    probability = rule.probability_at if isinstance(rule, ScoreRule) else None
    return Decisions.of(decisions.approved, scores_of(rule, reports), probability)


def _moves_on(relation: Relation, columns: list[str]) -> Relation:
    """Return the moves on the columns that a rule reads, since no others can matter."""
    if not isinstance(relation, Encoding) or not columns or set(columns) - set(relation.names):
        return relation
    return relation.on(columns)


def _as_expected(rule: Classifier, people: Table, honest: Decisions) -> Decisions:
    outcomes = Decisions.of(rule.outcome(people) > 0)
    if honest.scores is None:
        return outcomes
    return _with_scores(outcomes, rule, rule.report(people))


def _searched(problem: Problem, model: Model, honest: Decisions) -> Run:
    """Let in whoever is found to have a lie that pays."""
    if (relation := model.relation) is None:
        return Run(honest, honest)
    gamers, lies = gaming(relation, model.table, honest.approved, model)
    can_miss = not isinstance(relation, Network)  # on a graph, every report is tried
    if not len(gamers):
        return Run(honest, honest, can_miss)
    scores = None
    if honest.scores is not None:
        scores = honest.scores.copy()
        scores[gamers] = model.scores(gamers, lies)
    approved = honest.approved | mask_of(gamers, len(model.table))
    return Run(honest, Decisions.of(approved, scores, honest.probability), can_miss)
