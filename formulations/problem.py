"""What every problem has in common, and the formulations that state one as a program."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from importlib import import_module
from typing import Any

import numpy as np

from ermopt.formulations.classifiers.classifier import Classifier
from ermopt.formulations.constraints import Constraint, Limit
from ermopt.formulations.kinds import CUTS, STRATEGIC, Kind
from ermopt.formulations.programs.program import Program
from ermopt.formulations.settings import number
from ermopt.formulations.stored.schema import digest
from ermopt.instances.arrays import Array
from ermopt.instances.errors import InputError, listing, suggestion
from ermopt.instances.sample import Sample

# The gap, as a share of the total weight, that counts as closed where the data are not whole.
TOLERANCE = 1e-7


class Problem(ABC):
    """A learning problem: least weighted error on a sample, within a class of classifiers.

    It holds only what was given. Each solver, and the checker, builds its own model of it.
    """

    sample: Sample
    false_positive: float
    false_negative: float
    constraints: Sequence[Constraint]
    randomized: bool

    @property
    @abstractmethod
    def kind(self) -> Kind:
        """Which kind of problem it is."""

    @abstractmethod
    def statement(self) -> dict[str, Any]:
        """Return everything that defines it, as JSON's types and arrays."""

    @abstractmethod
    def notes(self, figures: Mapping[str, Any]) -> list[str]:
        """Return what a reader of a result with these figures should know."""

    @abstractmethod
    def outcomes(self, classifier: Classifier, truthful: bool = False) -> Array:
        """Run one classifier on the sample, as people respond to it or are `truthful`."""

    @property
    def costs(self) -> tuple[float, float]:
        """The cost of a false positive, and of a false negative."""
        return self.false_positive, self.false_negative

    @property
    def named_costs(self) -> dict[str, Any]:
        """The costs, as keywords for another problem."""
        return {"false_positive": self.false_positive, "false_negative": self.false_negative}

    @property
    def settings(self) -> dict[str, Any]:
        """The costs and constraints, as keywords for another problem."""
        return self.named_costs | {"constraints": self.constraints}

    def without_index(self) -> Any:
        """Return the same without any limit on the index."""
        return self

    def errors(self, accepted: Array) -> float:
        """Return the weighted errors of one outcome a row."""
        return float(np.dot(self.costs, self.sample.mistakes(accepted)))

    @property
    def limits(self) -> list[Limit]:
        """Each side of each constraint, on the sample."""
        return [limit for each in self.constraints for limit in each.limits(self.sample)]

    def with_limit(self, place: int, value: float) -> Any:
        """Return the same with one limit changed; gamma and between_gamma come after `limits`."""
        problem: Any = self
        if (beyond := place - len(self.limits)) >= 0:
            return replace(problem, **{("gamma", "between_gamma")[beyond]: value})
        constraints: list[Any] = list(self.constraints)
        owners = [k for k, each in enumerate(constraints) for _ in each.limits(self.sample)]
        changed = {self.limits[place].key: value}
        constraints[owners[place]] = replace(constraints[owners[place]], **changed)
        return replace(problem, constraints=constraints)

    def refuse_idle_limits(self) -> None:
        """Refuse a limit that no rule could break, since it would pass for a guarantee."""
        for limit in self.limits:
            if not len(limit.rows.limits):
                raise InputError(
                    f"The limit on the {limit.quantity} compares no two groups, since fewer than "
                    "two have rows of the label that it needs; check the groups, or leave it out."
                )

    def cautions(self) -> list[tuple[str, str]]:
        """Return lines for a reader to see before any result."""
        return []

    def if_nobody_lies(self, rule: Classifier) -> dict[str, float] | None:
        """If a rule expects inflated reports, return its error and approval rate on honest ones."""
        return None

    def program(self, formulation: str = "plain", integer: bool = False) -> Program:
        """State the problem as a linear or mixed-integer program.

        Parameters
        ----------
        formulation : str
            In ``plain``, every point is an allowed decision, so rows may be added to it. ``auto``
            is the smaller form that solvers are given, which only has the same optimum.
        integer : bool
            Make an LP's variables whole, so that it gives one rule whatever is added.
        """
        self.refuse_idle_limits()
        program = formulation_for(self, formulation).build(self)
        if integer and not program.integer.any():
            return replace(program, integer=~program.integer, integral=True)
        return program

    @property
    def unit(self) -> float:
        """The step between possible objectives; 0 if there is none."""
        return 0.0

    @property
    def tolerance(self) -> float:
        """The largest gap that counts as closed."""
        # In step with the costs; under one unit where there are units; and above rounding.
        loosest = TOLERANCE * min(*self.costs, 10.0)
        return max(min(loosest, self.unit / 2 or loosest), 1e-14 * min(max(self.costs), 1e8))

    @cached_property
    def fingerprint(self) -> str:
        """A digest of the data and the settings."""
        return digest(self.statement())

    def _check_shared_settings(self) -> None:
        if not isinstance(self.sample, Sample):
            raise InputError("The first argument is not a sample; give ermopt.Sample(X, y).")
        given = self.constraints
        if not isinstance(given, list | tuple) or not all(isinstance(c, Constraint) for c in given):
            raise InputError(
                "constraints must be a list of ApprovalRate, BadRate, Parity or Linear."
            )
        if not isinstance(self.randomized, bool | np.bool_):
            raise InputError("randomized is not true or false; make it one.")
        self._set(
            false_positive=number(self.false_positive, "false_positive", strict=True),
            false_negative=number(self.false_negative, "false_negative", strict=True),
            constraints=tuple(given),
            randomized=bool(self.randomized),
        )
        _ = self.limits  # so that one that does not fit the sample is refused now

    def _constraint_notes(self, figures: Mapping[str, Any]) -> list[str]:
        if figures.get("approved") == 0:
            return ["The result approves nobody."]
        if self.constraints and not figures.keys() & {"approved", "conflict"}:
            cure = "; with randomized, a mixture may" * (self.kind in CUTS and not self.randomized)
            return [f"No rule was found that meets the constraints{cure}."]
        return []

    def _set(self, **fields: Any) -> None:
        """Normalise fields of a frozen problem as it is made."""
        for name, value in fields.items():
            object.__setattr__(self, name, value)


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
    takes: Callable[[Any], bool]
    build: Callable[[Any], Program]
    integer: bool = False


_formulations: list[Formulation] = []
# Each of these registers its own formulations when it is imported.
_BUILT_IN = (
    "strategic.ic_lp",
    "strategic.conflict_lp",
    "strategic.ia_milp",
    "strategic.scorecard_milp",
    "strategic.finite_milp",
    "fair.mixture_lp",
)


def register_formulation(formulation: Formulation) -> Formulation:
    """Make a formulation available by its name, for the problems that it takes.

    Examples
    --------
    >>> again = ermopt.Formulation("again", lambda problem: True, lambda p: p.program())
    >>> _ = ermopt.register_formulation(again)
    >>> ermopt.solve(ermopt.examples.savings(), formulation="again").status
    'optimal'
    """
    _formulations.append(formulation)
    return formulation


def built_in(formulation: Formulation) -> None:
    """Register one of ermopt's own formulations, behind all of the user's."""
    _formulations.insert(0, formulation)


def _load_built_in() -> None:
    for module in _BUILT_IN:
        import_module(f"{__package__}.{module}")


def formulations_named(name: str) -> list[Formulation]:
    """Return those of one name, the latest first; refuse a name that none has."""
    _load_built_in()
    if not (named := [each for each in _formulations[::-1] if each.name == name]):
        known = (each.name for each in _formulations)
        raise InputError(f"There is no formulation {name!r}; {suggestion(str(name), known)}")
    return named


def formulation_for(problem: Problem, name: str) -> Formulation:
    """Find the formulation of this name that takes a problem. ``auto`` is the one to solve by."""
    named = formulations_named(name)
    if problem.constraints and any(each.takes(problem) for each in formulations_named("plain")):
        return _constrained(problem, name)
    for formulation in named:
        if formulation.takes(problem):
            return formulation
    if not (able := dict.fromkeys(each.name for each in _formulations if each.takes(problem))):
        raise InputError(
            "This class is generated as it is solved, so it has no one program; use solve."
        )
    raise InputError(f"The formulation {name!r} cannot state this problem; use {listing(able)}.")


def _constrained(problem: Any, name: str) -> Formulation:
    if name not in ("auto", "plain"):
        raise InputError(f'The formulation {name!r} is not valid under constraints; use "plain".')
    if problem.randomized and problem.kind in STRATEGIC - CUTS:
        raise InputError(
            "Mixtures of this class are generated as they are solved, so they have no one "
            "program; use solve, or leave out randomized."
        )
    plain = next(each for each in formulations_named("plain") if each.takes(problem))
    extend = import_module(f"{__package__}.programs.constrained").with_constraints
    return Formulation(name, plain.takes, partial(extend, plain.build), not problem.randomized)
