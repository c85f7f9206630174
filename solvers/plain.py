"""Plain ERM, which expects the truth, as the comparison."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from ermopt.formulations.classifier import Classifier
from ermopt.formulations.hypotheses import Finite, Free
from ermopt.formulations.listed import ListedRule
from ermopt.formulations.menu import Menu
from ermopt.formulations.scorecard import Scorecard
from ermopt.formulations.strategic import IAERM, StrategicERM
from ermopt.instances.encoding import Encoding
from ermopt.instances.errors import InputError
from ermopt.instances.moves import Move
from ermopt.instances.rows import find_rows
from ermopt.solvers.solving import solve, solved_rule


class PlainERM(NamedTuple):
    """The rule that is best if nobody lies, and its error if nobody does and once people do."""

    classifier: Classifier
    truthful_error: float
    strategic_error: float


def plain_erm(problem: StrategicERM, **options: Any) -> PlainERM:
    """Fit the problem's class as if reports were true, then let people respond.

    Parameters
    ----------
    problem : ICERM or IAERM
    **options
        For scorecards, passed to `solve`.
    """
    if not isinstance(problem, StrategicERM):
        raise InputError("Plain ERM is compared with IC or IA ERM; give one of those problems.")
    people, sample, hypotheses = problem.people, problem.sample, problem.hypotheses
    rule: Classifier | None
    if isinstance(hypotheses, Free):
        rule = ListedRule(problem.relation, people.values[people.stakes.net > 0])
    elif isinstance(hypotheses, Finite):
        menu = Menu.of(hypotheses, people, sample.X)
        truthful = menu.choices[:, find_rows(menu.reports, people.values)]
        rule = menu.rule(int(np.argmax(truthful @ people.stakes.net)))
    else:
        moves = problem.relation
        assert isinstance(moves, Encoding)
        fixed = {
            f.name: Move(blank=False, order=f.move.order, categorical=False) for f in moves.features
        }
        costs = dict(zip(("false_positive", "false_negative"), problem.costs, strict=True))
        rule = solved_rule(
            solve(IAERM(sample, fixed, hypotheses, **costs), **options), "wait longer"
        )
        assert isinstance(rule, Scorecard)
        rule = replace(rule, relation=moves)
    errors = (problem.errors(run(sample.X)) / sample.total for run in (rule.accepts, rule.admits))
    return PlainERM(rule, *errors)
