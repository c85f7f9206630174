"""What each command does. Each takes the parsed arguments and returns the exit status."""

import sys
import tomllib
from argparse import Namespace
from contextlib import ExitStack, nullcontext
from pathlib import Path
from typing import Any

import numpy as np

import ermopt
from ermopt.cli.display import print_grid, print_lines, print_records, say_what_was_saved
from ermopt.cli.shared import dialect_of, load_problem, save_csv, saved_solution, show
from ermopt.cli.terminal import as_argument, write_csv
from ermopt.formulations.classifiers.classifier import Classifier
from ermopt.formulations.classifiers.linear import LinearRule
from ermopt.formulations.classifiers.mixture import Mixture
from ermopt.formulations.classifiers.scorecard import BudgetedScorecard
from ermopt.formulations.describe import figure_lines, printable
from ermopt.formulations.problems.require import require_problem
from ermopt.formulations.progress import progress
from ermopt.instances.errors import InputError
from ermopt.instances.reporting.encoding import Encoding
from ermopt.instances.tables.dialect import Dialect
from ermopt.instances.tables.reading import Source, open_table
from ermopt.instances.tables.table import Table
from ermopt.io.solution_file import load_problem_solution
from ermopt.io.writing import replacing

_IN_THE_DEMO = ("status", "objective", "bound", "rule", "gamma", "index", "solver", "FAILED")


def demo(arguments: Namespace) -> int:
    """Solve and verify the bundled examples."""
    examples = ermopt.examples
    verified = True
    for title, problem, solver in (
        ("Loans: the best rule that no misreport can beat", examples.loans(), "auto"),
        (
            "Two people, three reports: the best rule accepts the one that nobody has",
            examples.three_points(),
            "auto",
        ),
        (
            "Scores: the best mixture of thresholds with an unfairness index within gamma",
            examples.fair_scores(),
            "auto",
        ),
        ("Loans again: fair, and impossible to game", examples.fair_loans(), "auto"),
    ):
        with progress("solving"):
            solution = ermopt.solve(problem, solver)
            verified &= bool(ermopt.verify(problem, solution))
        lines = [line for line in solution.lines() if line[0] in _IN_THE_DEMO]
        if problem.fairness is None:
            plain = ermopt.plain_erm(problem)
            lines.append(
                (
                    "plain ERM",
                    f"{plain.truthful_error:.4g} if nobody lies, "
                    f"{plain.strategic_error:.4g} once they do",
                )
            )
        print(f"{title}\n{'-' * len(title)}")
        print_lines(lines)
        print()
    print("The objective is the share of errors, and the bound is a proof that no rule has fewer.")
    print("To go on, follow one of the two tutorials in the README.")
    return 0 if verified else 1


def init(arguments: Namespace) -> int:
    """Write a problem file to start from."""
    from ermopt.io.starter import starter

    table = Path(arguments.table)
    target = Path(arguments.out or table.with_suffix(".toml").name)
    if target.exists():
        raise InputError(f"{target} exists; remove it, or choose another name with --out.")
    with progress("reading"):
        text, choices = starter(
            table, target, dialect_of(arguments), arguments.label, arguments.favourable
        )
    with replacing(target) as draft:
        draft.write_text(text, encoding="utf-8")
    command = f"ermopt fit {as_argument(target)}"
    print(printable(f"Wrote {target}. Check its guesses, then run: {command}"))
    for choice in choices:
        print(printable(choice))
    return 0


def solve(arguments: Namespace) -> int:
    """Solve a problem file."""
    options = {"solver": arguments.solver, "time_limit": arguments.time_limit} | _options(arguments)
    if arguments.relaxation:
        return _solve_relaxation(arguments, options)
    extra: dict[str, Any] = {}
    with progress("solving"):
        problem = load_problem(arguments.problem, arguments.out, arguments.plot)[1]
        if ax := _canvas(arguments.plot):
            ermopt.plots.view_for(problem)
        if arguments.holdout is not None:
            require_problem(problem, "--holdout")
        if arguments.compare:
            plain = ermopt.plain_erm(problem, time_limit=arguments.time_limit)
            extra["plain_erm"] = {
                "if_nobody_lies": plain.truthful_error,
                "once_they_do": plain.strategic_error,
            }
        solution = ermopt.solve(problem, **options)
        has_final_rule = solution.classifier is not None and solution.reason != "interrupted"
        if arguments.holdout is not None and has_final_rule:
            extra |= ermopt.holdout(problem, arguments.holdout, problem.seed, **options)
        lines = solution.lines() + figure_lines(extra)  # some figures are measured only now
    answered = not solution.crashed and solution.status != "unknown"
    try:
        show(arguments, solution.summary() | extra, lines)
    finally:  # a full disk or a closed pipe on standard output must not cost the answer
        with progress("saving"):
            if answered and arguments.out:
                ermopt.save(solution, arguments.out)
            if answered and arguments.plot:
                _save_plot(arguments.plot, ermopt.plots.view_for(problem)(problem, solution, ax))
    if not answered:
        print("ermopt: the solver gave no final answer, so nothing was saved.", file=sys.stderr)
        return 1
    say_what_was_saved(arguments.out, arguments.plot)
    return 0 if solution.verified and solution.classifier is not None else 1


def _solve_relaxation(arguments: Namespace, options: dict[str, Any]) -> int:
    if arguments.out or arguments.plot or arguments.compare or arguments.holdout is not None:
        raise InputError(
            "A relaxation gives a bound and no rule; leave out --out, --plot, --holdout "
            "and --compare."
        )
    with progress("solving"):
        program = load_problem(arguments.problem)[1].program(options.pop("formulation", "auto"))
        result = ermopt.solve_program(program.relaxed(), **options)
    least = result.bound / program.total
    lines = [*result.lines(), ("error", f"at least {least:.10g}")]
    show(arguments, result.summary() | {"least_error": least}, lines)
    return 0 if result.status == "optimal" else 1


def sql(arguments: Namespace) -> int:
    """Print a saved rule as SQL."""
    with progress("writing"):
        text = _saved_rule(arguments)[0].to_sql(arguments.dialect, arguments.output)
    _print_utf8()
    print("\n".join(map(printable, text.split("\n"))) if sys.stdout.isatty() else text)
    return 0


def verify(arguments: Namespace) -> int:
    """Check a solution file against a problem file."""
    with progress("checking"):
        problem = ermopt.load(arguments.problem)  # first, as a large table loads numba meanwhile
        solution = load_problem_solution(arguments.solution)
        limit = {} if arguments.max_work is None else {"max_work": arguments.max_work}
        result = ermopt.verify(problem, solution, **limit)
    checks = [check._asdict() | {"holds": check.holds} for check in result]
    fields = solution.summary() | {
        "verified": bool(result),
        "checks": checks,
        "unchecked": result.unchecked,
    }
    fields["failed_checks"] = {check.name: check.residual for check in result.failed}
    show(arguments, fields, result.lines())
    if arguments.checks and not arguments.json:
        print()
        print_grid(result.table())
    return 0 if result else 1


def predict(arguments: Namespace) -> int:
    """Print a table with the rule's decisions."""
    with ExitStack() as opened:
        with progress("deciding"):
            rule, dialect = _saved_rule(arguments)
            source = opened.enter_context(open_table(arguments.table, rule.columns, dialect))
            table = _reports(rule, source, rule.limit_columns if arguments.respond else [])
            added = _predicted_columns(rule, table, arguments)
        header = [f"{name}_input" if name in added else name for name in source.header]
        _print_utf8()
        rows = zip(source.rows(), zip(*added.values(), strict=True), strict=True)
        # On a terminal, the rows themselves show the progress.
        with nullcontext() if sys.stdout.isatty() else progress("writing"):
            write_csv(sys.stdout, [*header, *added], (old + new for old, new in rows))
    if count := int(rule.unseen(table).sum()):
        sys.stdout.flush()  # so that this follows the rows, and only once they are written
        print(
            f"ermopt: {count:,} row{' has' if count == 1 else 's have'} a value in a fixed or "
            "withhold column that the sample did not. With one in a fixed column, a row is "
            "approved only if it would be with every value that the sample had.",
            file=sys.stderr,
        )
    return 0


def _predicted_columns(rule: Classifier, table: Table, arguments: Namespace) -> dict[str, Any]:
    added: dict[str, Any] = {"prediction": rule.predict(table).tolist()}
    if arguments.scores:
        added |= rule.outputs(table).to_dict()
    if arguments.reasons is not None:
        added |= rule.reasons(table, arguments.reasons).to_dict()
    if arguments.respond:
        added["outcome"] = rule.outcome(table).tolist()
        if isinstance(rule, LinearRule | BudgetedScorecard):
            added["cost_of_approval"] = rule.cost_of_approval(table).tolist()
        reports = rule.report(table).to_dict()
        added |= {f"reported_{name}": cells for name, cells in reports.items()}
    return added


def explain(arguments: Namespace) -> int:
    """Explain one row's decision."""
    rule, dialect = _saved_rule(arguments)
    with progress("reading"), open_table(arguments.table, rule.columns, dialect) as source:
        table = _reports(
            rule, source, [name for name in rule.limit_columns if name in source.header]
        )
    first = table.row_number(0)
    last = table.row_number(-1)
    found = np.flatnonzero(
        table.columns[0].origin.rows == (first if arguments.row is None else arguments.row)
    )
    if not len(found):
        raise InputError(
            f"{arguments.table} has no data in row {arguments.row}; choose from {first} to {last}."
        )
    with progress("explaining"):
        reason = ermopt.explain(rule, table, int(found[0]))
    person = table.row(int(found[0]))
    values = ", ".join(
        f"{name} {'blank' if value is None else value}" for name, value in person.items()
    )
    heading = f"row {table.row_number(found[0])}", values
    show(arguments, {"row": person} | vars(reason), [heading, *reason.lines()])
    return 0


def audit(arguments: Namespace) -> int:
    """Audit a column of decisions."""
    with progress("auditing"):
        file, problem = load_problem(arguments.problem, arguments.out)
        result = ermopt.audit(problem, file.decisions(arguments.predictions, arguments.approves))
    show(arguments, result.figures, result.lines())
    if arguments.out:
        reports = {} if result.reports is None else result.reports.to_dict()
        numbers = [problem.sample.X.row_number(row) for row in result.gamers]
        save_csv(arguments.out, ["row", *reports], zip(numbers, *reports.values(), strict=True))
    return 0


def inspect(arguments: Namespace) -> int:
    """Describe a problem."""
    with progress("inspecting"):
        facts = ermopt.inspect(ermopt.load(arguments.problem), arguments.epsilon, arguments.delta)
    show(arguments, facts, figure_lines(facts))
    return 0


def frontier(arguments: Namespace) -> int:
    """Print error against gamma, or against a limit."""
    with progress("solving"):
        problem = load_problem(arguments.problem, arguments.plot, arguments.scores)[1]
        ax = _canvas(arguments.plot)
        which = {"limit": arguments.limit, "holdout": arguments.holdout}
        result = ermopt.frontier(problem, arguments.points, **which)
    if arguments.scores:
        if result.score is None:
            raise InputError(
                "Only the ic and monotone classes under gamma alone have scores; leave out "
                "--scores."
            )
        rows = (
            (problem.sample.X.row_number(k), s)
            for k, s in enumerate(result.score.on_sample.tolist())
        )
        save_csv(arguments.scores, ["row", "score"], rows)
    fields: dict[str, Any] = {} if result.whole is None else {"least_gamma": result.least_gamma}
    fields["verified"] = result.verified
    if result.score is not None:
        fields["nested_rules"] = len(result.score.rates) + 1
    if not arguments.json:
        print_records(result.records())
        print()
    show(arguments, fields | {"points": result.records()}, figure_lines(fields))
    if arguments.plot:
        _save_plot(arguments.plot, ermopt.plots.frontier(result, ax))
    return 0 if result.verified else 1


def export(arguments: Namespace) -> int:
    """Write a problem for another solver."""
    with progress("exporting"):
        relation = ermopt.export(
            load_problem(arguments.problem, arguments.file)[1],
            arguments.file,
            arguments.formulation,
        )
    print(printable(f"Wrote {arguments.file}; {relation}."))
    return 0


def solvers(arguments: Namespace) -> int:
    """List the solvers."""
    records = [
        {"solver": "auto", "installed": True, "solves": "everything, by the fastest exact route"}
    ]
    records += [
        {"solver": s.name, "installed": s.installed(), "solves": s.solves}
        for s in ermopt.available_solvers()
    ]
    print_records(records)
    return 0


def bench(arguments: Namespace) -> int:
    """Compare solvers, or time ermopt against baselines."""
    if arguments.baselines:
        return _bench_baselines(arguments)
    from ermopt.benchmarks.runner import run_study
    from ermopt.benchmarks.study import plan

    names = "out", "repeats", "seeds", "gap", "time_limit", "memory_limit", "logs"
    study = plan(
        arguments.problems,
        solvers=arguments.solver or None,
        formulations=arguments.formulation or None,
        options=_options(arguments),
        **{name: getattr(arguments, name) for name in names},
    )
    folder = _bench_folder(study.out)
    with progress("starting"):
        results = run_study(study, arguments.scheduler)
    if all(row["outcome"] in ("unsupported", "refused") for row in results.rows):
        raise InputError(results.rows[0]["message"])
    for records in filter(None, (results.table(), results.ranking())):
        print_records(records)
        print()
    for remark in results.remarks():
        print(remark, end="\n\n")
    print(printable(f"Wrote results.csv and report.html in {folder}, with tables and pictures."))
    return 1 if results.disagreements else 0


def _bench_baselines(arguments: Namespace) -> int:
    from ermopt.benchmarks.headline import compare

    folder = _bench_folder(arguments.out)
    with progress("timing"):
        records = compare(arguments.problems, arguments.data)
    print_records(records)
    folder.mkdir(parents=True, exist_ok=True)
    rows = (list(record.values()) for record in records)
    save_csv(folder / "baselines.csv", list(records[0]), rows, private=False)
    return 0


def _bench_folder(out: str | Path | None) -> Path:
    if out is None:
        raise InputError("bench needs a folder for its results; give one with --out.")
    return Path(out)


def _options(arguments: Namespace) -> dict[str, Any]:
    options = {}
    for option in arguments.option:
        key, equals, text = option.partition("=")
        if not equals or key.strip() in ("problem", "solver", "time_limit", "seed", "fraction"):
            raise InputError(f"{option!r} is not a solver's option; write KEY=VALUE.")
        try:
            options[key.strip()] = tomllib.loads(f"value = {text}")["value"]
        except tomllib.TOMLDecodeError:
            options[key.strip()] = text
    return options


def _saved_rule(arguments: Namespace) -> tuple[Classifier, Dialect]:
    solution, rule = saved_solution(arguments.solution)
    if getattr(arguments, "draw", False) and isinstance(rule, Mixture):
        rule = rule.draw()
    return rule, dialect_of(arguments, blanks=solution.blanks)


def _reports(rule: Classifier, source: Source, more: list[str]) -> Table:
    """Read a rule's columns. It knows its own codes for a blank; a constant one reads nothing."""
    names = rule.columns + more or [next(name for name in source.header if name)]
    table = source.table(names, uncoded=names)
    # The rule would read them so anyway; this is for the cells that are printed beside it.
    for member in getattr(rule, "rules", [rule]):
        if isinstance(encoding := getattr(member, "encoding", member.expects), Encoding):
            return encoding.with_own_blanks(table)
    return table


def _print_utf8() -> None:
    """What is printed for another program to read is UTF-8, whatever the console is."""
    if hasattr(sys.stdout, "reconfigure"):
        sys.stdout.reconfigure(encoding="utf-8")


def _canvas(path: str | None) -> Any:
    """Return axes for a picture, refusing before any work a path that it could not be saved to."""
    if path is None:
        return None
    from matplotlib.figure import Figure

    figure = Figure(figsize=(6.4, 4.2), dpi=150, layout="constrained")
    if Path(path).suffix[1:].lower() not in figure.canvas.get_supported_filetypes():
        raise InputError(f"{path} has no known picture ending; use .png, .svg or .pdf.")
    return figure.subplots()


def _save_plot(path: str, ax: Any) -> None:
    with replacing(path, private=bool(ax.collections)) as draft:  # those draw the sample's rows
        ax.figure.savefig(draft)
