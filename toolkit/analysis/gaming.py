"""Finding who can get past a rule by a lie, where the rule does not say."""

import numpy as np

from ermopt.analysis.probing import Model, probe
from ermopt.analysis.spending import Spending
from ermopt.formulations.classifiers.classifier import Classifier
from ermopt.formulations.problems.problem import Problem
from ermopt.formulations.problems.response import counted_rows
from ermopt.instances.arrays import Array
from ermopt.instances.errors import InputError
from ermopt.instances.reporting.binding import Relation, bind
from ermopt.instances.reporting.encoding import Encoding
from ermopt.instances.reporting.moves import Moves
from ermopt.instances.reporting.network import Network
from ermopt.instances.tables.table import Table


def open_reports(problem: Problem) -> Relation | None:
    """Return who can report what to a rule that need not be monotone."""
    if isinstance(problem.reporting, Moves):
        sample = problem.sample
        return bind(problem.reporting.undirected(), sample.X, counted_rows(sample))
    return None if problem.response is None else problem.relation


def misses_nobody(problem: Problem, model: Model | None) -> bool:
    """Whether the decision on every report is known, so that `gaming` finds all who can."""
    relation = problem.relation
    if isinstance(relation, Network):
        nodes_seen = np.unique(relation.values(problem.sample.X))
        return model is not None or len(nodes_seen) == len(relation.graph)
    if model is None or not isinstance(model.model, Classifier):
        return False
    return not model.model.ic_violations(relation)


def gaming(
    relation: Relation,
    X: Table,
    accepted: Array,
    model: Model | None,
    budget: Spending | None = None,
) -> tuple[Array, Array]:
    """Find the refused rows that can make an approved report, and those reports."""
    values = relation.values(X)
    refused = np.flatnonzero(~accepted)
    parts = [(refused[:0], values[:0])]
    approved = values[accepted]
    if model and len(refused):
        if isinstance(model.model, Classifier):
            expected = _expected_lies(model.model, relation, X.take(refused))
            approved = np.concatenate([approved, *expected])
        if isinstance(relation, Encoding):
            parts.append(probe(model, refused, relation, budget))
        else:
            approved = relation.everyone[
                model.approves(np.zeros(len(relation.graph), int), relation.everyone)
            ]
    refused = np.setdiff1d(refused, parts[-1][0])
    people = relation.people(X)[refused]
    if budget is not None and isinstance(relation, Encoding):
        found = budget.witness(relation, people, approved)
    else:
        found = relation.witness(people, approved)
    rows = refused[found >= 0]
    lies = approved[found[found >= 0]]
    if model and len(rows):  # the model may read columns that are not reported
        confirmed = model.approves(rows, lies)
        rows = rows[confirmed]
        lies = lies[confirmed]
    rows, lies = (np.concatenate(side) for side in zip(*parts, (rows, lies), strict=True))
    return rows[np.argsort(rows)], lies[np.argsort(rows)]


def _expected_lies(rule: Classifier, relation: Relation, people: Table) -> list[Array]:
    """Return the lies that a rule itself expects, if they are whole reports."""
    liars, lies = rule.respond(people)
    try:
        return [relation.values(lies)] if len(liars) else []
    except InputError:  # the rule reads only some of the columns
        return []
