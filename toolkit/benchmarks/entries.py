"""What a benchmark compares: a solver, with a formulation and options."""

import json
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from typing import Any

import msgspec
from msgspec.structs import replace

from ermopt.benchmarks.code_digest import code_digest
from ermopt.formulations.problems.formulation import formulation_for, refuse_unknown_formulation
from ermopt.formulations.problems.problem import Problem
from ermopt.formulations.programs.program import Program
from ermopt.instances.errors import InputError, suggestion
from ermopt.solvers.interface import Solver
from ermopt.solvers.programs import choose_for_program, solver_for_programs, why_not
from ermopt.solvers.registry import can_solve, choose, find


class Entry(msgspec.Struct, frozen=True):
    """One competitor.

    Attributes
    ----------
    formulation : str, optional
        Without one, it stands for an entry with each of the study's formulations.
    name : str, optional
        For tables and pictures; by default, its settings spelled out.
    """

    solver: str
    formulation: str | None = None
    options: dict[str, Any] = {}
    name: str = ""

    @classmethod
    def of(cls, given: Any) -> Entry:
        """Read a solver's name, or a table of an entry's keys."""
        if isinstance(given, str):
            return cls(given)
        if isinstance(given, Mapping):
            refuse_unknown(given, cls.__struct_fields__, "an entry")
        try:
            return msgspec.convert(given, cls)
        except msgspec.ValidationError as error:
            raise InputError(f"The entry {given!r} is not valid ({error}); correct it.") from None

    @property
    def cells(self) -> dict[str, str]:
        """Its settings, as a row holds them."""
        options = json.dumps(self.options, sort_keys=True, default=repr)
        formulation = self.formulation or "auto"
        return {"solver": self.solver, "formulation": formulation, "options": options}

    @property
    def title(self) -> str:
        """What tables call it."""
        return self.name or label(**self.cells)

    @property
    def keywords(self) -> dict[str, Any]:
        """Its settings, as `solve` takes them."""
        return self.options | ({"formulation": self.formulation} if self._stated else {})

    @property
    def _stated(self) -> str | None:
        return None if self.formulation == "auto" else self.formulation

    def chosen(self, problem: Problem | Program) -> tuple[Solver, dict[str, Any]]:
        """Return the solver that runs it, and that solver's options."""
        if isinstance(problem, Program):
            return choose_for_program(self.solver, problem, self.keywords), self.options
        return choose(self.solver, problem, self.keywords)

    def code(self, problem: Problem | Program) -> str:
        """Return a digest of the user's code that it runs on a problem; empty if there is none."""
        run = None if self.solver == "auto" else find(self.solver).run
        build = None
        if self._stated and isinstance(problem, Problem) and self.states(problem):
            build = formulation_for(problem, self._stated).build
        return code_digest(run, build)

    def states(self, problem: Problem | Program) -> bool:
        """Whether its formulation takes a problem. A program is stated already."""
        if isinstance(problem, Program):
            return not self._stated
        try:
            return not self._stated or bool(formulation_for(problem, self._stated))
        except InputError:
            return False

    def takes(self, problem: Problem | Program) -> bool:
        """Whether its formulation and its solver both do."""
        if not self.states(problem):
            return False
        if isinstance(problem, Program):
            return why_not(solver_for_programs(self.solver), problem) is None
        stated = formulation_for(problem, self._stated) if self._stated else None
        return self.solver == "auto" or can_solve(find(self.solver), problem, stated)


class Field:
    """All the entries of a study, with its formulations and options shared out."""

    def __init__(
        self, solvers: Sequence[Any], formulations: Sequence[str], options: Mapping[str, Any]
    ) -> None:
        given = [replace(e, options={**options, **e.options}) for e in map(Entry.of, solvers)]
        self._variants = [(entry, _variants(entry, formulations)) for entry in given]
        entries = [each for _, variants in self._variants for each in variants]
        for entry in entries:
            refuse_unknown_formulation(entry.cells["formulation"])
            if entry.solver != "auto":
                find(entry.solver)
        distinct = {(entry.title, repr(entry.cells)) for entry in entries}
        titles, settings = (Counter(each) for each in zip(*distinct, strict=True))
        for title, cells in sorted(distinct):
            if titles[title] > 1:
                raise InputError(f"Two entries are called {title!r}; give each its own name.")
            if settings[cells] > 1:
                raise InputError(f"The entry {title!r} has the settings of another; remove one.")

    def entries_for(self, problem: Problem | Program) -> list[Entry]:
        """Return those to try. Where no shared formulation takes a problem, its default does."""
        return [
            each
            for entry, variants in self._variants
            for each in [variant for variant in variants if variant.states(problem)] or [entry]
        ]


def _variants(entry: Entry, formulations: Sequence[str]) -> list[Entry]:
    if entry.formulation is not None:
        return [entry]
    return [
        replace(entry, formulation=each, name=entry.name and label(entry.name, each, "{}"))
        for each in formulations
    ]


def label(solver: str, formulation: str, options: str) -> str:
    """Spell out an entry's settings, its options being in JSON."""
    words = (f"{key}={value}" for key, value in json.loads(options or "{}").items())
    return " ".join([solver if formulation == "auto" else f"{solver}/{formulation}", *words])


def refuse_unknown(given: Mapping[str, Any], known: Collection[str], place: str) -> None:
    """Refuse a key that nothing would read."""
    for key in given:
        if key not in known:
            raise InputError(
                f"The key {key!r} of {place} is unknown; {suggestion(str(key), known)}"
            )
