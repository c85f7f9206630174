"""The error for something else given where a problem is expected."""

import os
import reprlib

from ermopt.formulations.problems.problem import Problem
from ermopt.formulations.programs.program import Program
from ermopt.instances.errors import InputError


def require_problem(given: object, caller: str, graded: bool = False) -> None:
    """Raise an `InputError` unless the public function `caller` was given a problem.

    Its outcomes must be yes or no, unless the caller takes `graded` ones too.
    """
    if isinstance(given, Problem):
        if given.loss is not None and not graded:
            raise InputError(
                f"{caller} is for yes-or-no decisions, and this problem has "
                f"{given.loss.scale.noun}; use solve, fit or evaluate."
            )
        return
    if isinstance(given, Program):
        raise InputError(
            f"{caller} takes a problem, and this is a program; give it the problem that the "
            "program came from, or solve the program with solve_program."
        )
    is_path = isinstance(given, str | os.PathLike)
    shown = repr(given) if is_path else reprlib.repr(given)
    raise InputError(f"{shown} is not a problem; make one with ICERM, IAERM, FairERM or load.")
