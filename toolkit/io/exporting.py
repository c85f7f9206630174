"""Problems and programs as files for other solvers."""

import re
from contextlib import suppress
from pathlib import Path

import numpy as np

from ermopt.formulations.models.closure import Closure
from ermopt.formulations.problems.kinds import CUTS, Kind
from ermopt.formulations.problems.problem import Problem
from ermopt.formulations.problems.require import require_problem
from ermopt.formulations.programs.program import Program
from ermopt.formulations.progress import shows_progress
from ermopt.instances.errors import InputError, TooLargeError
from ermopt.io.plain_export import export_plain
from ermopt.io.writing import replacing

# HiGHS shortens these in ways that CBC, GLPK or Gurobi take for the names of variables.
_HEADINGS = {b"bin": b"Binaries\n", b"gen": b"Generals\n", b"semi": b"", b"st": b"Subject To\n"}
_HEADING = rb"(?m)^(bin|gen|semi|st)\r?\n"
_EMPTY_SUM = rb"(?m)^( \w+:) *(?=[<=]|\r?$)"  # which GLPK refuses


@shows_progress("exporting")
def export(problem: Problem | Program, path: str | Path, formulation: str | None = None) -> str:
    """Write a problem's program as ``.mps`` or ``.lp``, or its minimum cut as ``.dimacs``.

    By default that is the plain program. It is the smaller form if the plain one is too large, and
    for free IA ERM and scorecards. A ``.json`` file holds the rows and settings instead, for the
    second checker. A `Program` is written as it is, as ``.mps`` or ``.lp``.

    Returns
    -------
    str
        How the file's optimum relates to a solution's objective.

    Examples
    --------
    >>> ermopt.export(ermopt.examples.savings(), "savings.lp")
    'objective = optimum / 8'
    """
    suffix = Path(path).suffix.lower()
    if isinstance(problem, Program):
        if formulation is not None:
            raise InputError("A program is one formulation already; leave out formulation.")
        if suffix not in (".mps", ".lp"):
            raise InputError(f"{path} cannot hold a program; use .mps or .lp.")
        problem.refuse_malformed()
        _write_program(problem, path)
        return "objective = optimum"
    require_problem(problem, "export", graded=True)
    if suffix == ".dimacs":
        return _export_cut(problem, path)
    if suffix == ".json":
        export_plain(problem, path)
        return "the second checker reads it"
    if suffix not in (".mps", ".lp"):
        raise InputError(f"{path} has no known ending; use .mps, .lp, .dimacs or .json.")
    program = problem.program(formulation) if formulation else _default_program(problem)
    _write_program(program, path)
    remark = "this is the smaller form, so add no row to it; " if program.outcomes is None else ""
    return f"{remark}objective = optimum / {program.total:.17g}"


def _write_program(program: Program, path: str | Path) -> None:
    suffix = Path(path).suffix.lower()
    highs = program.to_highs()
    # Readers disagree on a constant in the objective, so a variable fixed at 1 carries it.
    highs.changeObjectiveOffset(0.0)
    highs.addCol(program.offset, 1.0, 1.0, 0, [], [])
    highs.passColName(len(program.costs), "constant")
    highs.addRow(1.0, 1.0, 1, [len(program.costs)], [1.0])  # GLPK refuses a file with no row
    with replacing(path, private=True) as draft:
        # HiGHS goes by the ending, and does not report a write that ran out of room.
        written = draft.with_suffix(suffix)
        highs.writeModel(str(written))
        with written.open("rb") as file:
            file.seek(max(written.stat().st_size - 16, 0))
            if not file.read().rstrip().lower().endswith((b"endata", b"end")):
                raise OSError(0, "the write was cut short")
        if suffix == ".lp":
            text = re.sub(_HEADING, lambda found: _HEADINGS[found[1]], written.read_bytes())
            written.write_bytes(re.sub(_EMPTY_SUM, rb"\1 0 constant ", text))
        written.replace(draft)


def _default_program(problem: Problem) -> Program:
    # Other solvers can take far longer on these kinds' plain MILPs.
    if problem.kind not in (Kind.FREE_IA, Kind.SCORECARD):
        with suppress(TooLargeError):
            return problem.program()
    return problem.program("auto")


def _export_cut(problem: Problem, path: str | Path) -> str:
    if problem.kind not in CUTS or problem.constraints:
        raise InputError("This problem is not a minimum cut; export it as .mps or .lp.")
    closure = Closure.of(problem)
    net = closure.net
    weights = closure.weights
    source = len(closure.net)
    sink = len(closure.net) + 1
    gains = np.flatnonzero(net > 0)
    losses = np.flatnonzero(net < 0)
    # The arc from source to sink carries what equal rows with opposite labels must lose.
    lost = np.where(net > 0, weights.negative, weights.positive)
    groups = (
        (*closure.order.implications(net), weights.total + 1),
        (source, gains, net[gains]),
        (losses, sink, -net[losses]),
        ([source], sink, lost.sum() + weights.lost),
    )
    arcs = np.concatenate([np.column_stack(np.broadcast_arrays(*group)) for group in groups])
    arcs[:, :2] += 1
    relation = f"objective = maximum flow / {weights.scale * problem.sample.total:.17g}"
    with replacing(path) as draft, draft.open("w", encoding="ascii") as file:
        file.write(
            f"c {relation}\np max {sink + 1} {len(arcs)}\nn {source + 1} s\nn {sink + 1} t\n"
        )
        for block in np.array_split(arcs, 1 + len(arcs) // 100_000):
            file.write("a %d %d %d\n" * len(block) % tuple(block.ravel().tolist()))
    return relation
