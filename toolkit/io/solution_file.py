"""Solution files: JSON, with a format version and no code."""

from dataclasses import replace
from importlib import import_module
from pathlib import Path
from pkgutil import iter_modules
from typing import Any

import msgspec

from ermopt.formulations import certificates
from ermopt.formulations.evidence import Check
from ermopt.formulations.migrations import format1
from ermopt.formulations.problems.solution import Solution
from ermopt.formulations.stored.schema import (
    FORMAT,
    TEXT,
    WHOLE,
    Malformed,
    by_name,
    digest,
    record,
)
from ermopt.instances.errors import InputError
from ermopt.io.writing import replacing

# Importing these registers their stored forms.
for _module in iter_modules(certificates.__path__, f"{certificates.__name__}."):
    import_module(_module.name)
import_module("ermopt.formulations.classifiers.score")

_SEALED = ("classifier", "certificate")


def save(solution: Solution, path: str | Path) -> None:
    """Write a solution, fitting first whatever its rule has left to fit.

    A failed write leaves an existing file as it was. A file that holds rows of the sample is
    readable by its owner alone.

    Examples
    --------
    >>> ermopt.save(ermopt.solve(ermopt.examples.savings()), "rule.json")
    """
    solution = solution.for_storage()
    document = {"format": FORMAT} | record(Solution).write(solution)
    parts = solution.classifier, solution.certificate
    text = msgspec.json.encode(document | {"seals": _seals(document)})
    with replacing(path, any(part.holds_records for part in parts if part)) as draft:
        draft.write_bytes(text + b"\n")


def load_solution(path: str | Path) -> Solution:
    """Read a solution of any format. If it was altered since it was saved, it is not `verified`.

    Examples
    --------
    >>> ermopt.save(ermopt.solve(ermopt.examples.savings()), "rule.json")
    >>> ermopt.load_solution("rule.json").classifier.predict({"savings": [9000]})
    array([1])
    """
    try:
        text = Path(path).read_text(encoding="utf-8-sig")
        document = msgspec.json.decode(text, type=dict[str, Any])
        version, seals = WHOLE.read(document.get("format")), document.pop("seals", None)
        if version not in (1, FORMAT):
            raise InputError(
                f"{path} has format {version}, and this ermopt reads up to {FORMAT}; upgrade it."
            )
        found, stated = (
            (format1.seals if version == 1 else _seals)(document),
            by_name(TEXT).read(seals),
        )
        del document["format"]
        solution: Solution = record(Solution).read(
            format1.migrated(document) | {"type": "solution"} if version == 1 else document
        )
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
        Check(f"seal.{n}", f"the {n} is as it was saved", float(s != stated.get(n)))
        for n, s in found.items()
    ]
    return replace(solution, checks=tuple(checks))


def _seals(document: dict[str, Any]) -> dict[str, str]:
    claim = {key: value for key, value in document.items() if key not in _SEALED}
    return {name: digest(document.get(name)) for name in _SEALED} | {"claim": digest(claim)}
