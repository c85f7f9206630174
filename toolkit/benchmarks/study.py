"""The settings of a sweep, and the TOML file that can hold them."""

import tomllib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any

import msgspec

from ermopt.benchmarks.entries import Entry, refuse_unknown
from ermopt.formulations.settings import number
from ermopt.instances.errors import InputError

_FILE_TYPES: dict[str, Any] = {
    "problems": str | list[str],
    "solvers": str | list[str],
    "entries": list[dict[str, Any]],
    "formulations": str | list[str],
    "options": dict[str, Any],
    "out": str,
    "logs": bool,
}


@dataclass
class Study:
    """Everything that decides a sweep's rows. The fields are `bench`'s parameters."""

    problems: Any
    solvers: Sequence[Any] = ("auto",)
    out: str | Path | None = None
    formulations: Sequence[str] = ("auto",)
    options: Mapping[str, Any] = field(default_factory=dict)
    repeats: int = 1
    seeds: int = 1
    gap: float | None = None
    time_limit: float = 60.0
    memory_limit: float = 4096.0
    logs: bool = False

    def __post_init__(self) -> None:
        self.solvers = _as_list(self.solvers)
        self.formulations = _as_list(self.formulations) or ["auto"]
        if not self.solvers:
            raise InputError("There is no solver to run; name at least one.")
        for name in ("repeats", "seeds"):
            if (count := number(getattr(self, name), name, 1)) % 1:
                raise InputError(f"{name} is {count!r}; give a whole number.")
            setattr(self, name, int(count))
        self.time_limit = number(self.time_limit, "time_limit", strict=True)
        self.memory_limit = number(self.memory_limit, "memory_limit", strict=True)
        self.gap = None if self.gap is None else number(self.gap, "gap")


_KEYS = ["entries", *(each.name for each in fields(Study))]


def plan(problems: Any, **settings: Any) -> Study:
    """Make a study of the settings that are not None, over those of a study file if it is one."""
    given = {name: value for name, value in settings.items() if value is not None}
    only = problems[0] if isinstance(problems, list | tuple) and len(problems) == 1 else problems
    if not isinstance(only, str | Path) or not is_study(only):
        return Study(problems, **given)
    try:
        stated = _settings(Path(only))
        Study(**stated)  # so that a fault in the file is named as the file's
    except InputError as error:
        raise InputError(f"{only}: {error}") from None
    options = stated.get("options", {}) | given.get("options", {})
    return Study(**stated | given | {"options": options})


def is_study(path: str | Path) -> bool:
    """Whether a file has some key of a study, and neither of those that a problem file needs."""
    try:
        keys = _read(Path(path)).keys() if Path(path).is_file() else set()
    except OSError, ValueError, RecursionError:  # reading it as a problem says what is wrong
        return False
    if keys & {"problem", "data"}:  # but a study may have only misspelt its "problems"
        return "data" not in keys and bool(keys & {"entries", "solvers"})
    return bool(keys & set(_KEYS))


def _read(path: Path) -> dict[str, Any]:
    return tomllib.loads(path.read_text(encoding="utf-8-sig"))


def _settings(path: Path) -> dict[str, Any]:
    stated = _read(path)
    refuse_unknown(stated, _KEYS, "the study")
    for key, value in stated.items():
        try:
            msgspec.convert(value, _FILE_TYPES.get(key, Any))
        except msgspec.ValidationError as error:
            raise InputError(f"{key} is {value!r} ({error}); correct it.") from None
    if not stated.get("problems"):
        raise InputError('The study has no problems; add a line such as problems = ["small"].')
    if entries := [Entry.of(each) for each in stated.pop("entries", [])]:
        stated["solvers"] = _as_list(stated.get("solvers", [])) + entries
    stated["problems"] = [_beside(path, name) for name in _as_list(stated["problems"])]
    return stated | {"out": path.parent / stated.get("out", f"{path.stem}-results")}


def _beside(study: Path, name: str) -> str | Path:
    """Find a file or a folder of problems from the study's own; anything else may be a suite."""
    path = study.parent / name
    bare = name.isidentifier() and not path.is_file() and not any(path.glob("*.toml"))
    return name if bare else path


def _as_list(value: Any) -> list[Any]:
    return [value] if isinstance(value, str | Mapping) else list(value)
