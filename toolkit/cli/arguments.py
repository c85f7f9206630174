"""The command line's arguments. Nothing numerical loads until a command runs."""

import argparse
import gc
import io
import os
import signal
import sys
from collections.abc import Sequence
from importlib import import_module
from typing import Any, NoReturn

import ermopt
from ermopt.instances.errors import InputError, SolverCrashed, out_of_room

_DEPLOYING = ("fit", "evaluate", "cutoffs")  # the commands in deploying.py
_SWITCH_SECONDS = 2e-4
_BLAS_SPIN = "16"  # the base 2 logarithm of a number of cycles; OpenBLAS's own is 26


def parser() -> argparse.ArgumentParser:
    """Describe the commands."""
    top = argparse.ArgumentParser(
        prog="ermopt",
        description="Classifiers that cannot be gamed, or are fair, solved exactly and proved.",
        epilog="Exit status: 0 an answer; 1 infeasible, no answer, a failed check or a broken "
        "limit; 2 bad input or a full disk.",
    )
    top.add_argument("--version", action="version", version=f"ermopt {ermopt.__version__}")
    commands = top.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def command(name: str, summary: str, *operands: str, json: bool = False) -> Any:
        sub = commands.add_parser(name, help=summary, description=summary)
        for operand in operands:
            sub.add_argument(operand, metavar=operand.upper())
        if json:
            sub.add_argument("--json", action="store_true", help="print one JSON object")
        if "table" in operands:
            sub.add_argument(
                "--decimal", choices=[".", ","], metavar="MARK", help="the decimal mark"
            )
            sub.add_argument("--thousands", metavar="MARK", help="the mark in 1,000 or 1 000")
            sub.add_argument("--date-format", metavar="FORMAT", help="such as %%d/%%m/%%Y")
            sub.add_argument("--encoding", help="such as cp1252 or utf-16; by default utf-8")
            sub.add_argument("--delimiter", help='such as ";", tab, or " " for runs of spaces')
            sub.add_argument("--columns", metavar="A,B,...", help="names, if there is no header")
            sub.add_argument("--sheet", help="which sheet of a workbook")
        return sub.add_argument

    option = {
        "action": "append",
        "default": [],
        "metavar": "KEY=VALUE",
        "help": "a solver's option",
    }
    holdout = {"type": float, "nargs": "?", "const": 0.3, "metavar": "FRACTION"}
    command("demo", "solve the bundled examples, offline")

    add = command("init", "write a commented problem file for a table", "table")
    add("--label", metavar="COLUMN", help="the column of outcomes")
    add("--favourable", metavar="VALUE", help="the outcome that people want")
    add("--out", metavar="PROBLEM", help="by default, the table's name with .toml, in this folder")

    add = command("solve", "solve a problem and check the answer", "problem", json=True)
    add("--solver", default="auto", metavar="NAME", help="see: ermopt solvers")
    add("--option", **option)
    add("--time-limit", type=float, metavar="SECONDS")
    add("--out", metavar="SOLUTION", help="save the rule and its certificate")
    add("--plot", metavar="FILE", help="save a picture")
    add("--holdout", **holdout, help="also solve without some rows (0.3), and test on them")
    add("--compare", action="store_true", help="also fit plain ERM, and let people respond to it")
    add("--relaxation", action="store_true", help="solve only the program's linear relaxation")

    add = command("fit", "fit a rule to deploy, and check it", "problem", json=True)
    add("--model", default="auto", metavar="NAME", help="auto, linear, additive or trees")
    add("--out", metavar="SOLUTION", help="save the rule and its certificate")
    add("--report", metavar="FILE.html", help="write a page for a reviewer")
    add(
        "--confidence",
        type=_confidence,
        default=argparse.SUPPRESS,
        metavar="C",
        help="that each limit holds on new rows (0.95); none holds them on the sample alone",
    )
    add("--cutoff", type=float, metavar="T", help="approve scores over this; see: ermopt cutoffs")
    add("--holdout", **holdout, help="also fit without some rows (0.3), and test on them")

    operands = "problem", "solution"
    data = {"metavar": "TABLE", "help": "use these rows, laid out as the problem's own"}
    add = command("evaluate", "judge a saved rule on any rows", *operands, json=True)
    add("--data", **data)
    add("--against", metavar="SOLUTION_OR_COLUMN", help="what the rule would replace")
    add("--approves", metavar="VALUE", help="the decision that approves in that column")
    add("--swaps", metavar="CSV", help="list the rows on which the two differ")
    add("--report", metavar="FILE.html", help="write a page for a reviewer")

    add = command("cutoffs", "list what each cut-off of a fitted score gives", *operands, json=True)
    add("--data", **data)
    add("--most", type=int, default=21, metavar="N", help="how many to list (21)")

    add = command("sql", "print a saved rule as one SQL expression", "solution")
    add(
        "--dialect",
        metavar="NAME",
        help="sqlite, duckdb, postgres, mysql or spark; by default, SQL that the first three share",
    )
    add("--output", default="decision", metavar="NAME", help="decision, score or probability")
    add("--draw", action="store_true", help="write the member drawn from a mixture")

    add = command(
        "verify", "check a saved solution, without a solver", "problem", "solution", json=True
    )
    add("--checks", action="store_true", help="list every check")
    add("--max-work", type=float, metavar="STEPS", help="the most steps to spend on a search")

    add = command("predict", "print a table as CSV, with a prediction column", "solution", "table")
    add("--respond", action="store_true", help="take rows as true, and add outcomes and reports")
    add("--scores", action="store_true", help="add the score and the probability")
    add("--reasons", type=int, metavar="N", help="add the N columns that cost each refusal most")
    add("--draw", action="store_true", help="decide by the member drawn from a mixture")

    add = command("explain", "say why a row is approved or refused", "solution", "table", json=True)
    add(
        "--row",
        type=int,
        help="its number, as a spreadsheet shows it; by default the first",
    )

    add = command(
        "audit", "find gaming and unfairness in a column of decisions", "problem", json=True
    )
    add(
        "--predictions",
        required=True,
        metavar="COLUMN",
        help="labels, or 1 to accept and 0 to refuse",
    )
    add("--approves", metavar="VALUE", help="the decision that approves, if that is unclear")
    add("--out", metavar="CSV", help="list who can game them, and by what report")

    add = command(
        "inspect", "report sizes, transitivity, dimensions and bounds", "problem", json=True
    )
    add("--epsilon", type=float, default=0.05, help="the excess error to size a sample for")
    add("--delta", type=float, default=0.05, help="the chance that a bound fails")

    add = command("frontier", "print the least error at each gamma or limit", "problem", json=True)
    add("--points", type=int, help="at this many even steps, rather than at the vertices")
    add("--plot", metavar="FILE", help="save a picture")
    add("--limit", type=int, default=0, metavar="N", help="which side constraint's limit, from 0")
    add("--holdout", type=float, metavar="FRACTION", help="measure each limit on held-out rows")
    add("--scores", metavar="CSV", help="for the IC class, save each row's score")

    add = command("export", "write a problem as .mps, .lp, .dimacs or .json", "problem", "file")
    add("--formulation", help="plain, or auto for the smaller form that solvers are given")

    command("solvers", "list the solvers, and what each can solve")

    add = command("bench", "compare solvers on problems")
    add(
        "problems",
        nargs="+",
        metavar="PROBLEM",
        help="a problem file, a folder of them, or a suite (tiny, small, medium, large, shapes); "
        "or one study file",
    )
    add(
        "--out",
        metavar="FOLDER",
        help="for results.csv and report.html; a run resumes from it. A study has its own",
    )
    add("--solver", action="append", default=[], metavar="NAME", help="by default, auto")
    add(
        "--formulation",
        action="append",
        default=[],
        metavar="NAME",
        help="tried on the problems that it takes",
    )
    add("--option", **option)
    add("--repeats", type=int, metavar="N", help="runs of each, of which the median counts (1)")
    add("--seeds", type=int, metavar="N", help="draws of each random instance of a suite (1)")
    add("--gap", type=float, help="rank by the time until objective - checked_bound fell to this")
    add("--logs", action="store_true", default=None, help="keep each solver's log")
    add("--time-limit", type=float, metavar="SECONDS", help="for each run (60)")
    add("--memory-limit", type=float, metavar="MB", help="for each run (4096)")
    add("--scheduler", metavar="ADDRESS", help="run on this Dask scheduler")
    add(
        "--baselines",
        action="store_true",
        help="instead, run the comparisons named (such as ic, ia, fair, accuracy or sql; the "
        "manual lists them all) against what one would write without ermopt",
    )
    add(
        "--data",
        metavar="FOLDER",
        help="with --baselines: where the Adult and credit problem files are",
    )
    return top


def _confidence(text: str) -> float | None:
    try:
        return None if text.lower() == "none" else float(text)
    except ValueError:
        raise argparse.ArgumentTypeError("give a number such as 0.95, or none") from None


def main(argv: Sequence[str] | None = None) -> int:
    """Run a command, and return its exit status."""
    for stream in (sys.stdout, sys.stderr):  # a console may lack the letters in users' text
        if hasattr(stream, "reconfigure"):
            stream.reconfigure(errors="backslashreplace")
    try:
        return _command(argv)
    except (InputError, SolverCrashed) as error:
        from ermopt.formulations.describe import printable

        print(f"ermopt: {printable(str(error))}", file=sys.stderr)
        return 2 if isinstance(error, InputError) else 1
    except KeyboardInterrupt:
        print("ermopt: stopped.", file=sys.stderr)
        return 130
    except BrokenPipeError:  # as when piped into head
        return 141
    except OSError as error:
        if not out_of_room(error):
            raise
        print(
            f"ermopt: the output is incomplete ({error.strerror}); free some room, and run again.",
            file=sys.stderr,
        )
        return 2


def _command(argv: Sequence[str] | None) -> int:
    try:
        arguments = parser().parse_args(argv)
        module = "deploying" if arguments.command in _DEPLOYING else "commands"
        status: int = getattr(import_module(f"ermopt.cli.{module}"), arguments.command)(arguments)
        return status
    finally:
        sys.stdout.flush()  # while a failure can still be reported, even after --help


def _buffer_output() -> None:
    """Write by lines under PYTHONUNBUFFERED, where Python drops what a short write leaves over."""
    if isinstance(raw := getattr(sys.stdout, "buffer", None), io.FileIO):
        buffered = io.BufferedWriter(io.FileIO(raw.fileno(), "w", closefd=False))
        sys.stdout = io.TextIOWrapper(buffered, sys.stdout.encoding, line_buffering=True)


def _drop_unwritten_output() -> None:
    """Keep Python from trying again at exit what `main` has reported, and printing a traceback."""
    try:
        sys.stdout.flush()
    except OSError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def run() -> NoReturn:
    """Be the ``ermopt`` program, which tidies up when it is told to end."""
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    # Importing libraries makes many objects and no garbage; nor is any worth collecting at exit.
    gc.set_threshold(2_000_000)
    # numba loads on one thread while DuckDB reads on another, which needs the interpreter briefly
    # after each query. Nor should OpenBLAS's idle threads spin on the cores that those two need.
    sys.setswitchinterval(_SWITCH_SECONDS)
    os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", _BLAS_SPIN)
    _buffer_output()
    status = main()
    _drop_unwritten_output()
    gc.freeze()
    sys.exit(status)
