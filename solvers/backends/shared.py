"""What several adapters need."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace

import numpy as np

from ermopt.formulations.programs.program import Program
from ermopt.instances.errors import InputError, listing

# Left alone, Clarabel stops at 1e-8, where its duals do not close the gap.
EXACT_CLARABEL = {"tol_gap_abs": 1e-10, "tol_gap_rel": 1e-10, "tol_feas": 1e-10}


@contextmanager
def blaming_options(
    engine: str, options: Mapping[str, object], *errors: type[Exception]
) -> Iterator[None]:
    """Put in words what a library raises for the user's options. Each has its own way."""
    kinds: tuple[type[Exception], ...] = TypeError, ValueError, AttributeError, LookupError, *errors
    try:
        yield
    except InputError:
        raise
    except kinds as error:
        if not options:
            raise
        cause: BaseException = error
        if isinstance(error, AttributeError):  # MathOpt fails as it translates the real error
            cause = error.__context__ or error
        raise InputError(
            f"{engine} refused an option ({cause}); check {listing(options)}."
        ) from None


def all_integer(program: Program, engine: str) -> Program:
    """Restate a program for an engine that would round continuous variables without a word."""
    if not (program.integral or program.integer.all()):
        raise InputError(
            f"{engine} would round this program's continuous variables; use highs or ortools-scip."
        )
    return replace(program, integer=np.ones_like(program.integer))
