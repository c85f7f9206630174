"""Formulations: the ways to state a problem as a program."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from ermopt.formulations.evidence import Certificate
from ermopt.formulations.problems.constraints import Rows
from ermopt.formulations.problems.listed_programs import choice_milp, mixture_lp, plain_mixture_lp
from ermopt.formulations.programs.program import Program, row_scales
from ermopt.instances.arrays import Array
from ermopt.instances.errors import InputError, listing, suggestion

if TYPE_CHECKING:
    from ermopt.formulations.problems.problem import Problem

BUILT_IN_NAMES = "auto", "plain", "conflicts", "strong", "textbook"


@dataclass(frozen=True)
class Formulation:
    """One way to state some problems as a program. Every back end can then solve them by it.

    Attributes
    ----------
    name : str
    takes : callable
        Whether it can state a given problem.
    build : callable
        From a problem to a `Program`, whose ``decode`` and ``certify`` are the way back to a rule
        and a certificate.
    integer : bool
        Whether its programs have integer variables.

    Examples
    --------
    >>> ermopt.Formulation("mine", lambda problem: True, lambda problem: problem.program()).name
    'mine'
    """

    name: str
    takes: Callable[[Problem], bool]
    build: Callable[[Problem], Program]
    integer: bool = False


_registered: list[Formulation] = []


def register_formulation(formulation: Formulation) -> Formulation:
    """Make a formulation available by its name, for the problems that it takes.

    Examples
    --------
    >>> again = ermopt.Formulation("again", lambda problem: True, lambda p: p.program())
    >>> _ = ermopt.register_formulation(again)
    >>> ermopt.solve(ermopt.examples.savings(), formulation="again").status
    'optimal'
    """
    _registered.insert(0, formulation)
    return formulation


def offered(integer: bool = False, **builds: Callable[[Problem], Program]) -> list[Formulation]:
    """Name the programs that a class offers for a problem."""
    return [Formulation(name, _any_problem, build, integer) for name, build in builds.items()]


def _any_problem(problem: Problem) -> bool:
    return True


def refuse_unknown_formulation(name: str) -> None:
    """Refuse a name that no formulation has."""
    known = [*BUILT_IN_NAMES, *(each.name for each in _registered)]
    if name not in known:
        raise InputError(f"There is no formulation {name!r}; {suggestion(str(name), known)}")


def formulations_of(problem: Problem) -> dict[str, Formulation]:
    """Return by name those that can state a problem, but for its side constraints."""
    able: dict[str, Formulation] = {}
    for each in [*_registered, *_own_formulations(problem)]:
        if each.takes(problem):
            able.setdefault(each.name, each)
    return able


def _own_formulations(problem: Problem) -> list[Formulation]:
    if problem.fairness is None:
        by_list = offered(True, auto=choice_milp, plain=choice_milp) if problem.listed else []
        return problem.hypotheses.formulations(problem) or by_list
    # The index is not linear in the outcomes, so only a list gives it a program.
    return offered(auto=mixture_lp, plain=plain_mixture_lp) if problem.listed else []


def formulation_for(problem: Problem, name: str) -> Formulation:
    """Find the formulation of this name that takes a problem. ``auto`` is the one to solve by."""
    able = formulations_of(problem)
    if name not in able:
        refuse_unknown_formulation(name)
    # The programs for tiers have their limits in them already.
    if problem.constraints and problem.loss is None and "plain" in able:
        return _under_constraints(problem, name, able["plain"])
    if not able:
        raise InputError(
            "This class is generated as it is solved, so it has no one program; use solve."
        )
    if name not in able:
        raise InputError(
            f"The formulation {name!r} cannot state this problem; use {listing(able)}."
        )
    return able[name]


def _under_constraints(problem: Problem, name: str, plain: Formulation) -> Formulation:
    if name not in ("auto", "plain"):
        raise InputError(f'The formulation {name!r} is not valid under constraints; use "plain".')
    if problem.randomized and plain.integer:
        raise InputError(
            "Mixtures of this class are generated as they are solved, so they have no one "
            "program; use solve, or leave out randomized."
        )
    build = partial(_with_constraints, plain.build)
    return Formulation(name, plain.takes, build, not problem.randomized)


def _with_constraints(plain: Callable[[Problem], Program], problem: Problem) -> Program:
    r"""Add :math:`A z \le b` on the outcomes z; for one rule, make an LP's variables integer."""
    program = plain(problem)
    rows = Rows.stacked([limit.rows for limit in problem.limits])
    if not problem.randomized and not program.integer.any():
        program = replace(program, integer=~program.integer)
    scales = row_scales(rows.matrix)
    height = len(program.limits)
    certify = program.certify

    def priced(duals: Array) -> Certificate:
        assert certify is not None
        prices = np.maximum(-duals[height:], 0) * scales
        return problem.hypotheses.priced(problem, certify(duals[:height]), prices)

    return replace(rows.added_to(program, scales), certify=certify and priced)
