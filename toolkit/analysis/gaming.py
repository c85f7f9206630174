"""Finding who can get past a rule by a lie, where the rule does not say."""

import numpy as np

from ermopt.analysis.probing import Model, probe
from ermopt.formulations.classifiers.classifier import Classifier
from ermopt.formulations.classifiers.linear_response import LinearResponse
from ermopt.formulations.problems.problem import Problem
from ermopt.formulations.problems.response import counted_rows
from ermopt.instances.arrays import Array
from ermopt.instances.errors import InputError
from ermopt.instances.reporting.binding import Relation, bind
from ermopt.instances.reporting.encoding import Encoding
from ermopt.instances.reporting.moves import Moves
from ermopt.instances.reporting.network import Network
from ermopt.instances.tables.rows import distinct_rows
from ermopt.instances.tables.table import Table


def open_reports(problem: Problem) -> Relation | None:
    """Return who can report what to a rule that need not be monotone."""
    if isinstance(problem.reporting, Moves):
        sample = problem.sample
        return bind(problem.responding.undirected, sample.X, counted_rows(sample))
    return None if problem.response is None else problem.relation


def misses_nobody(problem: Problem, model: Model | None) -> bool:
    """Whether the decision on every report is known, so that `gaming` finds all who can."""
    relation = problem.relation
    if isinstance(relation, Network):
        nodes_seen = np.unique(relation.values(problem.sample.X))
        return model is not None or len(nodes_seen) == len(relation.graph)
    if model is None or not isinstance(model.model, Classifier):
        return False
    if linear_response(model.model, model.relation) is not None:
        return True
    return not model.model.ic_violations(relation)


def linear_response(rule: object, relation: Relation | None) -> LinearResponse | None:
    """Return how people respond to a rule, if they have a budget and the rule is linear."""
    if not isinstance(relation, Encoding) or relation.budget is None:
        return None
    if not isinstance(rule, Classifier) or not rule.columns:
        return None
    if not set(rule.columns) <= set(relation.names):
        return None
    return rule.response_to(relation.on(rule.columns))


def gaming(
    relation: Relation,
    X: Table,
    accepted: Array,
    model: Model | None,
) -> tuple[Array, Array]:
    """Find the refused rows that can make an approved report, and those reports."""
    values = relation.values(X)
    if model and (response := linear_response(model.model, relation)):
        return _linear_lies(response, relation, X, values)
    refused = np.flatnonzero(~accepted)
    parts = [(refused[:0], values[:0])]
    approved = values[accepted]
    if model and len(refused):
        if isinstance(model.model, Classifier):
            expected = _expected_lies(model.model, relation, X.take(refused))
            approved = np.concatenate([approved, *expected])
        if isinstance(relation, Encoding):
            parts.append(probe(model, refused, relation))
        else:
            approved = relation.everyone[
                model.approves(np.zeros(len(relation.graph), int), relation.everyone)
            ]
    refused = np.setdiff1d(refused, parts[-1][0])
    people = relation.people(X)[refused]
    if relation.budget is not None:  # each pair is priced, so repeats would be slow
        approved = approved[distinct_rows(approved)[0]]
    found = relation.witness(people, approved)
    rows = refused[found >= 0]
    lies = approved[found[found >= 0]]
    if model and len(rows):  # the model may read columns that are not reported
        confirmed = model.approves(rows, lies)
        rows = rows[confirmed]
        lies = lies[confirmed]
    rows, lies = (np.concatenate(side) for side in zip(*parts, (rows, lies), strict=True))
    return rows[np.argsort(rows)], lies[np.argsort(rows)]


def _linear_lies(
    response: LinearResponse, relation: Relation, X: Table, values: Array
) -> tuple[Array, Array]:
    """Put the cheapest lies, in the columns that a rule reads, into whole reports."""
    liars, lies = response.respond(X)
    reports = values[liars]
    read = [relation.names.index(name) for name in response.moves.names]
    reports[:, read] = response.moves.values(lies)
    return liars, reports


def _expected_lies(rule: Classifier, relation: Relation, people: Table) -> list[Array]:
    """Return the lies that a rule itself expects, if they are whole reports."""
    liars, lies = rule.respond(people)
    try:
        return [relation.values(lies)] if len(liars) else []
    except InputError:  # the rule reads only some of the columns
        return []
