"""Plain ERM, which expects the truth, as the comparison."""

from typing import Any, NamedTuple

import numpy as np

from ermopt.formulations.classes.finite import Finite
from ermopt.formulations.classes.free.definition import AllRules
from ermopt.formulations.classes.scorecards.definition import Scorecards
from ermopt.formulations.classes.thresholds import Thresholds
from ermopt.formulations.classifiers.classifier import Classifier
from ermopt.formulations.classifiers.listed import ListedRule
from ermopt.formulations.classifiers.scorecard import Scorecard
from ermopt.formulations.models.finite_class import FiniteClass
from ermopt.formulations.problems.problem import Problem
from ermopt.formulations.problems.require import require_problem
from ermopt.formulations.problems.response import Incentives, counted_rows
from ermopt.formulations.progress import shows_progress
from ermopt.instances.errors import InputError
from ermopt.instances.reporting.binding import bind
from ermopt.instances.reporting.encoding import Encoding
from ermopt.instances.reporting.moves import Move, Moves
from ermopt.instances.tables.rows import distinct_rows, find_rows
from ermopt.solvers.solve import solve, solved_rule


class PlainERM(NamedTuple):
    """The rule that is best if nobody lies, and its error if nobody does and once people do."""

    classifier: Classifier
    truthful_error: float
    strategic_error: float


@shows_progress("solving")
def plain_erm(problem: Problem, **options: Any) -> PlainERM:
    """Fit the problem's class as if reports were true, then let people respond.

    Parameters
    ----------
    problem : ICERM or IAERM
    **options
        For scorecards, passed to `solve`.

    References
    ----------
    Zhang and Conitzer, *Incentive-Aware PAC Learning*, Section 3.1.

    Examples
    --------
    >>> plain = ermopt.plain_erm(ermopt.examples.three_points())
    >>> plain.truthful_error, plain.strategic_error
    (0.0, 0.5)
    """
    require_problem(problem, "plain_erm")
    if problem.fairness is not None:
        raise InputError("Plain ERM is compared with IC or IA ERM; give one of those problems.")
    types = problem.types()
    sample = problem.sample
    hypotheses = problem.hypotheses
    rule: Classifier | None
    if isinstance(hypotheses, AllRules):
        relation = problem.relation
        moves = problem.responding.undirected
        if isinstance(moves, Moves):  # it knows nothing of directions either
            relation = bind(moves, sample.X, counted_rows(problem.sample))
        kinds = distinct_rows(types.values)[1]
        rule = ListedRule(relation, types.values[np.bincount(kinds, types.weights.net)[kinds] > 0])
    elif isinstance(hypotheses, Finite):
        finite = FiniteClass.of(problem.without_limits(incentives=Incentives.AWARE))
        truthful = finite.choices[:, find_rows(finite.reports, types.values)]
        rule = finite.rule(int(np.argmax(truthful @ types.weights.net)))
    elif not isinstance(hypotheses, Scorecards | Thresholds):
        raise InputError("Plain ERM is compared only for the built-in classes; use solve.")
    else:
        assert isinstance(problem.relation, Encoding)
        fixed = {
            f.name: Move(
                blank=False,
                order=f.move.order,
                categorical=False,
                better=f.move.better,
                required=f.move.required,
            )
            for f in problem.relation.features
        }
        rule = solved_rule(
            solve(problem.without_limits(reporting=fixed, incentives=Incentives.AWARE), **options),
            "wait longer",
        )
        assert isinstance(rule, Scorecard)
        rule = rule.under(problem.encoding.with_budget(problem.budget))
    errors = (
        problem.errors(problem.outcomes(rule, truthful)) / sample.total
        for truthful in (True, False)
    )
    return PlainERM(rule, *errors)
