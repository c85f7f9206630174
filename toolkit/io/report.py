"""One self-contained HTML page about a fitted rule, for a reviewer."""

from importlib.resources import files
from math import inf
from pathlib import Path

import numpy as np

from ermopt.analysis.review import review
from ermopt.formulations.certificates.verification import verify
from ermopt.formulations.classifiers.score import ScoreRule
from ermopt.formulations.classifiers.trees import chance
from ermopt.formulations.problems.directions import as_toml
from ermopt.formulations.problems.notes import cautions_for
from ermopt.formulations.problems.problem import Problem
from ermopt.formulations.problems.require import require_problem
from ermopt.formulations.problems.solution import Solution
from ermopt.instances.arrays import Array
from ermopt.instances.errors import InputError
from ermopt.instances.reporting.moves import Move, Moves
from ermopt.instances.tables.columns import plain
from ermopt.io.writing import replacing


def report(problem: Problem, solution: Solution, path: str | Path) -> None:
    """Write a page with the moves, the rule, its held-out figures and its proof.

    The page holds no row of the sample.

    Parameters
    ----------
    problem : ICERM, IAERM or FairERM
    solution : Solution
        From `fit`.
    path : path

    Examples
    --------
    >>> problem = ermopt.examples.loans(500)
    >>> ermopt.report(problem, ermopt.fit(problem), "report.html")
    """
    require_problem(problem, "report")
    from jinja2 import Template

    if not isinstance(rule := solution.classifier, ScoreRule):
        raise InputError("A report is about a rule from fit; give that solution.")
    assert isinstance(problem.reporting, Moves)
    checks = verify(problem, solution)
    moves = [
        (c.name, _in_words(move), as_toml(move))
        for c, move in problem.reporting.bind(problem.sample.X)
    ]
    columns, points = (
        rule.encoding.columns(problem.sample.X),
        rule.model == "additive" and rule.points(),
    )
    template = Template(
        files(__package__).joinpath("report.html.jinja").read_text("utf-8"), autoescape=True
    )
    page = template.render(
        problem=problem,
        solution=solution,
        cautions=cautions_for(problem),
        checks=checks,
        rule=rule,
        moves=moves,
        points=points and [points.row(k) for k in range(len(points))],
        influence=_influence(rule, columns),
        review=review(problem, rule.model),
        in_costs=not problem.objective.counts_errors,
        expects_lies=rule.expects is not None,
    )
    with replacing(path) as draft:
        draft.write_text(page, encoding="utf-8")


def _in_words(move: Move) -> str:
    ways = []
    for word, limit, percent, own in zip(
        ("lower", "higher"), (move.down, move.up), move.percent, move.per_person, strict=True
    ):
        amount = f"the person's {own}" if own else f"{plain(limit)}{'%' * bool(percent)}"
        ways += [f"anything {word}" if limit == inf else f"up to {amount} {word}"] * bool(limit)
    return ", ".join(["the truth", *ways, *["or a blank"] * move.blank])


def _influence(rule: ScoreRule, columns: list[Array]) -> list[tuple[str, float]]:
    """Measure how far the probability moves, on average, when each column is shuffled."""
    rows = np.random.default_rng(0).permutation(len(columns[0]))[:5000]
    columns = [column[rows] for column in columns]

    def chances(columns: list[Array]) -> Array:
        return chance(rule.offset + rule.scale * rule.scores(columns))

    shifts = [
        float(
            np.abs(
                chances([*columns[:k], np.roll(values, 1), *columns[k + 1 :]]) - chances(columns)
            ).mean()
        )
        for k, values in enumerate(columns)
    ]
    return sorted(zip(rule.columns, shifts, strict=True), key=lambda pair: -pair[1])
