"""The commands that fit a rule to deploy, choose its cut-off, and judge it on new rows."""

from argparse import Namespace
from dataclasses import replace
from pathlib import Path
from typing import Any

import ermopt
from ermopt.analysis.comparison import Comparison
from ermopt.analysis.held_out import held_out_figures, split
from ermopt.analysis.review import OWN_CUTOFF, refitted, score_to_cut
from ermopt.cli.display import print_records, say_what_was_saved
from ermopt.cli.shared import load_problem, save_csv, saved_solution, show
from ermopt.formulations.certificates.verification import conclude
from ermopt.formulations.classifiers.classifier import Classifier
from ermopt.formulations.classifiers.graded_score import GradedScore
from ermopt.formulations.classifiers.mixture import Mixture
from ermopt.formulations.classifiers.score import ScoreRule
from ermopt.formulations.describe import Record, figure_lines
from ermopt.formulations.problems.problem import Problem
from ermopt.formulations.problems.require import require_problem
from ermopt.formulations.problems.solution import Answer, Solution
from ermopt.formulations.progress import progress
from ermopt.formulations.settings import number
from ermopt.instances.errors import InputError
from ermopt.instances.tables.table import Table
from ermopt.io.problem_file import ProblemFile
from ermopt.io.report import write_report
from ermopt.io.writing import as_json
from ermopt.solvers.learning.search import NoCutoff

# What `fit` says of the score, which is true at any cut-off.
_OF_THE_SCORE = ("model", "held_out_log_loss")


def fit(arguments: Namespace) -> int:
    """Fit a rule to deploy."""
    options = {"confidence": arguments.confidence} if "confidence" in arguments else {}
    if arguments.cutoff is not None:
        number(arguments.cutoff, "--cutoff", least=-1e100)
    held_out: dict[str, Any] = {}
    with progress("fitting"):
        file, problem = load_problem(arguments.problem, arguments.out, arguments.report)
        _refuse_for_graded(problem, arguments, "cutoff", "holdout", "report")
        if arguments.cutoff is None:
            solution = ermopt.fit(problem, arguments.model, seed=file.seed, **options)
        else:
            solution = _fit_at_cutoff(
                problem, arguments.model, arguments.cutoff, file.seed, options
            )
    rule = solution.classifier
    score = rule.score if isinstance(rule, GradedScore) else rule
    usable = isinstance(score, ScoreRule) and solution.verified and not solution.crashed
    # A user's own cut-off is kept even if it breaks a limit; the file then says which.
    kept = usable or (arguments.cutoff is not None and isinstance(rule, ScoreRule))
    points = score.points() if isinstance(score, ScoreRule) and score.model == "additive" else None
    table = {} if points is None else {"points": _records(points)}
    try:
        if kept and arguments.holdout is not None:
            with progress("testing"):
                held_out = _held_out(problem, solution, arguments.holdout, file.seed)
        lines = solution.lines() + figure_lines(held_out)
        show(arguments, solution.summary() | held_out | table, lines)
        if isinstance(score, ScoreRule) and score.model != "trees" and not arguments.json:
            print()
            print_records(_weights(score) if points is None else _with_percentages(points))
    finally:  # a full disk or a closed pipe on standard output must not cost the answer
        with progress("saving"):
            if kept and arguments.out:
                ermopt.save(solution, arguments.out)
            if kept and arguments.report:
                ermopt.report(problem, solution, arguments.report)
    if kept:
        say_what_was_saved(arguments.out, arguments.report)
    return 0 if usable else 1


def _with_percentages(points: Table) -> list[Record]:
    """Write the bad rates as percentages. A table for tiers or amounts has none."""
    return [
        row if row.get("bad_rate") is None else row | {"bad_rate": f"{row['bad_rate']:.1%}"}
        for row in _records(points)
    ]


def _weights(rule: ScoreRule) -> list[Record]:
    """List what one unit more of each column adds to a linear score."""
    records: list[Record] = []
    for feature, term in zip(rule.encoding.features, rule.terms, strict=True):
        by_value = not term.slope and term.levels.min() < term.levels.max()
        weight = "by value; see ermopt sql" if by_value else term.slope
        records.append({"column": feature.name, "weight": weight})
    return records


def _fit_at_cutoff(
    problem: Problem, model: str, cutoff: float, seed: int, options: dict[str, Any]
) -> Solution:
    """Fit the score, and check it at the user's cut-off. The bound is the problem's own."""
    try:
        fitted = ermopt.fit(problem, model, seed=seed, **options)
    except NoCutoff:
        fitted = ermopt.check_rule(problem, score_to_cut(problem, model, seed))
    if not isinstance(rule := fitted.classifier, ScoreRule):
        return fitted
    figures = {key: fitted.figures[key] for key in _OF_THE_SCORE if key in fitted.figures}
    figures[OWN_CUTOFF] = cutoff
    answer = Answer(rule.with_cutoff(cutoff), fitted.certificate, claim="none", figures=figures)
    checked = conclude(problem.for_checker(), answer)
    return replace(
        checked, source=problem, solver="fit", reason=fitted.reason, seconds=fitted.seconds
    )


def _refuse_for_graded(problem: Problem, arguments: Namespace, *options: str) -> None:
    for option in options:
        if getattr(arguments, option) is not None:
            require_problem(problem, f"--{option}")


def _held_out(problem: Problem, solution: Solution, fraction: float, seed: int) -> dict[str, Any]:
    rest, held = split(problem, fraction, seed)
    return held_out_figures(ermopt.evaluate(held, refitted(rest, solution, seed)))


def evaluate(arguments: Namespace) -> int:
    """Judge a saved rule, and fail if a limit is broken."""
    name = arguments.against
    if name is None and (arguments.swaps or arguments.approves):
        raise InputError("--swaps and --approves need something to compare with; add --against.")
    is_file = name is not None and (Path(name).is_file() or name.lower().endswith(".json"))
    with progress("evaluating"):
        solution, rule = saved_solution(arguments.solution)
        rules = [rule, saved_solution(name)[1]] if is_file else [rule]
        file, problem = load_problem(
            arguments.problem,
            arguments.report,
            arguments.swaps,
            table=arguments.data,
            also_read=[arguments.solution, name] if is_file else [arguments.solution],
        )
        _refuse_for_graded(problem, arguments, "report", "swaps", "approves")
        against: Any = rules[1] if is_file else None
        if name is not None and not is_file:
            if problem.loss is None:
                against = file.decisions(name, arguments.approves)
            else:
                against = file.data([name], [name])[name]
        found = ermopt.evaluate(problem, solution, against, X=_wider_table(file, problem, rules))
    try:
        show(arguments, found.summary(), found.lines())
    finally:  # as in fit
        with progress("saving"):
            if arguments.swaps and found.against is not None:
                _save_swaps(arguments.swaps, problem, found.against)
            if arguments.report:
                write_report(problem, solution, found, arguments.report)
    return 1 if found.broken else 0


def _wider_table(file: ProblemFile, problem: Problem, rules: list[Classifier]) -> Table | None:
    """Add to the problem's columns any others that some rules read; None if there are none."""
    own = problem.sample.X
    members = [m for r in rules for m in (r.rules if isinstance(r, Mixture) else [r])]
    read = dict.fromkeys(name for rule in members for name in rule.columns + rule.limit_columns)
    if not (others := [name for name in read if not _has(own, name)]):
        return None
    return Table((*own.columns, *file.data(others, others).columns))


def _has(table: Table, name: str) -> bool:
    try:
        table[name]
    except InputError:
        return False
    return True


def _save_swaps(path: str, problem: Problem, against: Comparison) -> None:
    sample = problem.sample
    swaps = [(row, "in") for row in against.swapped_in.rows.tolist()]
    swaps += [(row, "out") for row in against.swapped_out.rows.tolist()]
    rows = ((sample.X.row_number(row), way, int(sample.y[row])) for row, way in sorted(swaps))
    save_csv(path, ["row", "swapped", "favourable"], rows)


def cutoffs(arguments: Namespace) -> int:
    """List what each cut-off of a saved score would give."""
    with progress("scoring"):
        rule = saved_solution(arguments.solution)[1]
        if not isinstance(rule, ScoreRule):
            raise InputError(f"This rule ({rule}) has no cut-off to move; use a rule from fit.")
        table = rule.cutoffs(
            load_problem(arguments.problem, table=arguments.data)[1], arguments.most
        )
    if arguments.json:
        print(as_json({"cutoffs": _records(table)}))
    else:
        print_records(_records(table))
    return 0


def _records(table: Table) -> list[dict[str, Any]]:
    return [table.row(k) for k in range(len(table))]
