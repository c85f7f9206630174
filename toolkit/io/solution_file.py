"""Solution files: JSON, with a format version and no code."""

from dataclasses import replace
from importlib import import_module
from pathlib import Path
from pkgutil import iter_modules
from typing import Any

import msgspec

from ermopt.formulations import certificates, classifiers
from ermopt.formulations.evidence import Check
from ermopt.formulations.migrations import format1, format2
from ermopt.formulations.problems.solution import Solution
from ermopt.formulations.programs.result import ProgramResult
from ermopt.formulations.progress import shows_progress
from ermopt.formulations.stored.schema import (
    FORMAT,
    TEXT,
    WHOLE,
    JsonSchema,
    Malformed,
    by_name,
    definitions,
    digest,
    record,
)
from ermopt.instances.errors import InputError
from ermopt.io.writing import replacing

# Importing these registers their stored forms.
for _package in (certificates, classifiers):
    for _module in iter_modules(_package.__path__, f"{_package.__name__}."):
        import_module(_module.name)

_SEALED = ("classifier", "certificate")
_PROGRAM_RESULT = "program_result"
_SEALED_IN_RESULT = {"x": "point", "duals": "certificate"}  # by key, the name of its seal
# By format, the steps that bring a document to today's.
_MIGRATIONS = {1: [format1.migrated, format2.migrated], 2: [format2.migrated], FORMAT: []}


@shows_progress("saving")
def save(solution: Solution | ProgramResult, path: str | Path) -> None:
    """Write a solution or a program's result, fitting first whatever a rule has left to fit.

    A failed write leaves an existing file as it was. A file that holds rows of the sample is
    readable by its owner alone.

    Examples
    --------
    >>> ermopt.save(ermopt.solve(ermopt.examples.savings()), "rule.json")
    """
    if not isinstance(solution, Solution | ProgramResult):
        raise InputError("save takes what solve or fit returns; to write a program, use export.")
    private = False
    if isinstance(solution, Solution):
        solution = solution.for_storage()
        parts = solution.classifier, solution.certificate
        private = any(part.holds_records for part in parts if part)
    document = {"format": FORMAT} | record(Solution, ProgramResult).write(solution)
    text = msgspec.json.encode(document | {"seals": _seals(document)})
    with replacing(path, private) as draft:
        draft.write_bytes(text + b"\n")


def load_solution(path: str | Path) -> Solution | ProgramResult:
    """Read a solution of any format. If it was altered since it was saved, it is not `verified`.

    A file that was saved from a program's result gives a `ProgramResult`.

    Examples
    --------
    >>> ermopt.save(ermopt.solve(ermopt.examples.savings()), "rule.json")
    >>> ermopt.load_solution("rule.json").classifier.predict({"savings": [9000]})
    array([1])
    """
    try:
        text = Path(path).read_text(encoding="utf-8-sig")
        document = msgspec.json.decode(text, type=dict[str, Any])
        version = WHOLE.read(document.get("format"))
        seals = document.pop("seals", None)
        if version not in _MIGRATIONS:
            raise InputError(
                f"{path} has format {version}, and this ermopt reads up to {FORMAT}; upgrade it."
            )
        found = format1.seals(document) if version == 1 else _seals(document)
        stated = by_name(TEXT).read(seals)
        del document["format"]
        for migrate in _MIGRATIONS[version]:
            document = migrate(document)
        solution: Solution | ProgramResult = record(Solution, ProgramResult).read(document)
    except OSError as error:
        raise InputError(f"{path} cannot be read ({error.strerror}); check the path.") from None
    except InputError:
        raise
    except (
        ValueError,
        TypeError,
        LookupError,
        AttributeError,
        OverflowError,
        RecursionError,
        msgspec.MsgspecError,
    ) as error:
        cause = f" ({error})" if isinstance(error, Malformed | msgspec.MsgspecError) else ""
        raise InputError(
            f"{path} is not a whole solution file{cause}; make one with solve --out."
        ) from None
    checks = [check for check in solution.checks if not (check.is_seal and check.holds)]
    checks += [
        Check.that(seal == stated.get(part), f"seal.{part}", f"the {part} is as it was saved")
        for part, seal in found.items()
    ]
    if isinstance(solution, ProgramResult):
        return replace(solution, checks=tuple(checks), from_file=True)
    return replace(solution, checks=tuple(checks))


def load_problem_solution(path: str | Path) -> Solution:
    """Read a solution, for code that needs a problem's and not a program's."""
    solution = load_solution(path)
    if isinstance(solution, ProgramResult):
        raise InputError(
            f"{path} is a program's result, which holds no rule; verify it in Python, or save "
            "check_rule(problem, program.decode(result.x))."
        )
    return solution


def json_schema() -> JsonSchema:
    """Return the JSON Schema of the files that `save` writes.

    Its root is a solution's. That of a program's result is ``#/$defs/program_result``.
    """
    types = definitions()
    root = types.pop("solution")
    seal = {"type": "string", "pattern": "^[0-9a-f]{64}$"}
    for whole, sealed in ((root, _SEALED), (types[_PROGRAM_RESULT], _SEALED_IN_RESULT.values())):
        parts = [*sealed, "claim"]
        seals = {"type": "object", "properties": dict.fromkeys(parts, seal), "required": parts}
        whole["properties"] = {"format": {"const": FORMAT}, **whole["properties"], "seals": seals}
        whole["required"] = ["format", *whole["required"], "seals"]
    return {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "title": f"An ermopt solution file, format {FORMAT}",
        **root,
        "$defs": types,
    }


def _seals(document: dict[str, Any]) -> dict[str, str]:
    is_result = document.get("type") == _PROGRAM_RESULT
    sealed = _SEALED_IN_RESULT if is_result else {key: key for key in _SEALED}
    claim = {key: value for key, value in document.items() if key not in sealed}
    seals = {name: digest(document.get(key)) for key, name in sealed.items()}
    return seals | {"claim": digest(claim)}
