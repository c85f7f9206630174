"""What the commands share: reading their inputs, and giving their results."""

from argparse import Namespace
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from ermopt.cli.display import print_lines
from ermopt.cli.terminal import write_csv
from ermopt.formulations.classifiers.classifier import Classifier
from ermopt.formulations.describe import Line
from ermopt.formulations.problems.problem import Problem
from ermopt.formulations.problems.solution import Solution
from ermopt.instances.errors import InputError
from ermopt.instances.tables.dialect import Dialect
from ermopt.io.problem_file import ProblemFile
from ermopt.io.solution_file import load_problem_solution
from ermopt.io.writing import as_json, replacing


def load_problem(
    path: str, *outputs: str | None, table: str | None = None, also_read: Sequence[str] = ()
) -> tuple[ProblemFile, Problem]:
    """Read a problem, perhaps on another `table`. Refuse an output that is one of the inputs."""
    file = ProblemFile(path)
    file.read += map(Path, also_read)
    if table is not None:
        file.use_table(table)
    problem = file.problem()
    inputs = [read for read in file.read if read.exists()]
    targets = [Path(output).resolve() for output in outputs if output]
    if len(set(targets)) < len(targets):
        raise InputError(f"{outputs[0]} is named for two outputs; give each its own path.")
    for output in filter(None, outputs):
        if Path(output).exists() and any(Path(output).samefile(read) for read in inputs):
            raise InputError(f"{output} is one of the problem's own files; choose another path.")
        if not Path(output).resolve().parent.is_dir():
            raise InputError(f"The folder of {output} does not exist; create it first.")
    return file, problem


def dialect_of(arguments: Namespace, **more: Any) -> Dialect:
    """Return how the options say that a table is written."""
    keys = "decimal", "thousands", "date_format", "encoding", "sheet", "delimiter"
    given = {key: getattr(arguments, key, None) for key in keys} | more
    given["names"] = getattr(arguments, "columns", None) and arguments.columns.split(",")
    return Dialect(**{key: value for key, value in given.items() if value is not None})


def show(arguments: Namespace, fields: dict[str, Any], lines: Sequence[Line]) -> None:
    """Print a result, as JSON if that was asked for."""
    if arguments.json:
        print(as_json(fields), flush=True)
    else:
        print_lines(lines)


def save_csv(
    path: str | Path, header: Sequence[str], rows: Iterable[Sequence[Any]], private: bool = True
) -> None:
    """Write a CSV file, whole or not at all."""
    with replacing(path, private) as draft, draft.open("w", newline="", encoding="utf-8") as file:
        write_csv(file, header, rows)


def saved_solution(path: str) -> tuple[Solution, Classifier]:
    """Read a solution and its rule, unless it has none or was altered."""
    solution = load_problem_solution(path)
    if solution.classifier is None:
        raise InputError(f"{path} is {solution.status}, so it has no rule; solve another problem.")
    if any(check.is_seal and not check.holds for check in solution.checks):
        raise InputError(f"{path} was altered after it was saved; solve again.")
    return solution, solution.classifier
