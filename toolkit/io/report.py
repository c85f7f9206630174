"""One self-contained HTML page about a rule, for a reviewer."""

from contextlib import suppress
from importlib.resources import files
from math import inf
from pathlib import Path
from typing import Any

import numpy as np

from ermopt.analysis.evaluation import OWN_ROWS, Evaluation, evaluate
from ermopt.analysis.limit_table import limit_value
from ermopt.analysis.review import Review, review
from ermopt.formulations.certificates.verification import verify
from ermopt.formulations.classifiers.score import ScoreRule
from ermopt.formulations.problems.directions import as_toml
from ermopt.formulations.problems.notes import cautions_for, lowered_confidence
from ermopt.formulations.problems.problem import Problem
from ermopt.formulations.problems.require import require_problem
from ermopt.formulations.problems.solution import Solution
from ermopt.formulations.progress import shows_progress
from ermopt.instances.errors import InputError
from ermopt.instances.reporting.moves import Move, Moves
from ermopt.instances.sample import Sample
from ermopt.instances.tables.columns import plain
from ermopt.io.writing import replacing

_SHUFFLED = 5000  # people


@shows_progress("writing the report")
def report(
    problem: Problem, solution: Solution, path: str | Path, *, against: Any = None, **options: Any
) -> None:
    """Write a page for a reviewer: `evaluate`'s figures for a rule, the rule, and its proof.

    If `fit` chose the rule on these very rows, the page also shows how the same fit does on
    held-out rows. The page holds no row of the sample.

    Parameters
    ----------
    problem : ICERM, IAERM or FairERM
        The one that was solved, or one on other rows.
    solution : Solution
    path : path
    against, **options
        As in `evaluate`.

    Examples
    --------
    >>> problem = ermopt.examples.loans(500)
    >>> ermopt.report(problem, ermopt.fit(problem), "report.html")
    """
    require_problem(problem, "report")
    if not isinstance(solution, Solution):
        raise InputError("report takes a problem and then a solution; for a rule, use check_rule.")
    found = evaluate(problem, solution, against, **options)
    held_out: Review | str | None = None
    if solution.solver == "fit" and OWN_ROWS in found.notes:
        try:
            held_out = review(problem, solution)
        except InputError as error:  # such as a limit that fewer rows cannot keep
            held_out = str(error)
    write_report(problem, solution, found, path, held_out)


def write_report(
    problem: Problem,
    solution: Solution,
    found: Evaluation,
    path: str | Path,
    held_out: Review | str | None = None,
) -> None:
    """Write the page, fitting nothing. `held_out` is a review, or why there is none."""
    from jinja2 import Environment, StrictUndefined

    rule = solution.classifier
    solved_here = solution.fingerprint == problem.fingerprint
    moves = []
    points = []
    influence = []
    if isinstance(problem.reporting, Moves):
        bound = problem.reporting.bind(problem.sample.X)
        moves = [(column.name, _in_words(move), as_toml(move)) for column, move in bound]
    if isinstance(rule, ScoreRule) and rule.model == "additive":
        table = rule.points()
        points = [table.row(k) for k in range(len(table))]
    if isinstance(rule, ScoreRule):
        with suppress(InputError):  # it may read columns that the problem does not have
            influence = _influence(rule, problem.sample)
    source = files(__package__).joinpath("report.html.jinja").read_text("utf-8")
    template = Environment(autoescape=True, undefined=StrictUndefined).from_string(source)
    page = template.render(
        solution=solution,
        found=found,
        cautions=lowered_confidence(solution.figures) + cautions_for(problem),
        checks=verify(problem, solution) if solved_here else None,
        moves=moves,
        budget=problem.budget and problem.budget.in_words(),
        costly=problem.costly,
        points=points,
        influence=influence,
        review=held_out,
        limit_value=limit_value,
    )
    with replacing(path) as draft:
        draft.write_text(page, encoding="utf-8")


def _in_words(move: Move) -> str:
    ways = []
    for word, limit, percent, own in zip(
        ("lower", "higher"), (move.down, move.up), move.percent, move.per_person, strict=True
    ):
        amount = f"{plain(limit)}%" if percent else plain(limit)
        if own:
            ways.append(f"up to the person's {own} {word}")
        elif limit:
            ways.append(f"anything {word}" if limit == inf else f"up to {amount} {word}")
    words = ", ".join(["the truth", *ways, *(["or a blank"] if move.blank else [])])
    if move.special:
        words += "; a special code cannot be changed to an amount, or claimed by others"
    return words


def _influence(rule: ScoreRule, sample: Sample) -> list[tuple[str, float]]:
    """Measure how far the probability moves, on average, when each column is shuffled."""
    rows = np.random.default_rng(0).choice(len(sample), _SHUFFLED, p=sample.weights / sample.total)
    columns = rule.encoding.columns(sample.X.take(rows))
    chances = rule.probability_at(rule.scores(columns))
    shifts = []
    for k, values in enumerate(columns):
        shuffled = [*columns[:k], np.roll(values, 1), *columns[k + 1 :]]
        shifts.append(float(np.abs(rule.probability_at(rule.scores(shuffled)) - chances).mean()))
    return sorted(zip(rule.columns, shifts, strict=True), key=lambda pair: -pair[1])
