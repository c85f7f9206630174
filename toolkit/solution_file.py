"""Solution files: JSON, with a format version and no code."""

import hashlib
import json
import math
from dataclasses import fields, is_dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from ermopt.formulations import (
    classifier,
    closure,
    contradictions,
    exhaustive,
    lagrangian,
    listed,
    members,
    monotone,
    order,
    outline,
    pool,
    prices,
    scorecard,
    trees,
)
from ermopt.formulations.problem import Check
from ermopt.formulations.solution import Seconds, Solution
from ermopt.formulations.verification import SEAL
from ermopt.instances import encoding, features, graph, levels, moves, network
from ermopt.instances.errors import InputError
from ermopt.writing import replacing

FORMAT = 1

# The only types that a file can hold. Their names and fields are part of the format.
_TYPES: dict[str, Any] = {
    kind.__name__: kind
    for kind in (
        *(classifier.Constant, listed.ListedRule, monotone.DominanceRule, monotone.NodeRule),
        *(members.ColumnRule, members.Mixture, members.Threshold, scorecard.Scorecard, trees.Trees),
        *(closure.FlowCertificate, order.Flow, exhaustive.Exhaustive, prices.EqualRows),
        *(
            prices.PairPrices,
            prices.ReportPrices,
            contradictions.ForcedPair,
            contradictions.NoCandidate,
        ),
        *(lagrangian.LagrangianCertificate, lagrangian.WholeClass, lagrangian.Produced),
        *(outline.Layers, pool.Multipliers, Check, Seconds),
        *(
            levels.Levels,
            encoding.Encoding,
            features.Feature,
            graph.Graph,
            network.Network,
            moves.Move,
        ),
    )
}
_DTYPES = {"b": "bool", "i": "int64", "u": "int64", "f": "float64"}
_SEALED = ("classifier", "certificate")


def save(solution: Solution, path: str | Path) -> None:
    """Write a solution, fitting first whatever its rule has left to fit.

    A failed write leaves an existing file as it was.
    """
    stored = {name: (part := getattr(solution, name)) and part.finished() for name in _SEALED}
    finished = replace(solution, source=solution.fingerprint, **stored)
    content = {field.name: _encode(getattr(finished, field.name)) for field in fields(finished)}
    document = {"format": FORMAT, "fingerprint": content.pop("source"), **content}
    document["seals"] = _seals(document)
    private = any(getattr(part, "holds_records", False) for part in stored.values())
    with replacing(path, private) as draft:
        draft.write_text(
            json.dumps(document, allow_nan=False, separators=(",", ":")) + "\n", "ascii"
        )


def load_solution(path: str | Path) -> Solution:
    """Read a solution. If it was altered since it was saved, it is not `verified`."""
    try:
        document = json.loads(Path(path).read_text(encoding="utf-8-sig"))
        if (version := document.pop("format")) != FORMAT:
            raise InputError(
                f"{path} has format {version!r}, and this ermopt reads {FORMAT}; upgrade it."
            )
        seals = document.pop("seals")
        broken = [
            Check(f"the {n} {SEAL}", float(s != seals[n])) for n, s in _seals(document).items()
        ]
        document["source"] = document.pop("fingerprint")
        solution = Solution(**{name: _decode(value) for name, value in document.items()})
        kept = [
            check for check in solution.checks if not (check.name.endswith(SEAL) and check.holds)
        ]
        return replace(solution, checks=(*kept, *broken))
    except OSError as error:
        raise InputError(f"{path} cannot be read ({error.strerror}); check the path.") from None
    except InputError:
        raise
    except (ValueError, TypeError, LookupError, AttributeError, OverflowError, RecursionError):
        raise InputError(
            f"{path} is not a whole solution file; make one with solve --out."
        ) from None


def _seals(document: dict[str, Any]) -> dict[str, str]:
    parts = {name: document[name] for name in _SEALED}
    parts["claim"] = [document[name] for name in ("status", "bound", "proof")]
    texts = {name: json.dumps(part, sort_keys=True) for name, part in parts.items()}
    return {name: hashlib.sha256(text.encode()).hexdigest() for name, text in texts.items()}


def _encode(value: Any) -> Any:
    if isinstance(value, np.ndarray):
        flat = value.ravel()
        values = np.where(np.isfinite(flat), flat, None) if value.dtype.kind == "f" else flat  # type: ignore[call-overload]
        return {
            "type": _DTYPES[value.dtype.kind],
            "shape": list(value.shape),
            "values": values.tolist(),
        }
    if is_dataclass(value) or hasattr(value, "_fields"):
        if _TYPES.get(type(value).__name__) is not type(value):
            raise InputError(
                f"A solution file holds no code, so it cannot hold {value}; keep it with joblib."
            )
        names = [field.name for field in fields(value)] if is_dataclass(value) else value._fields
        return {"type": type(value).__name__} | {
            n: _encode(getattr(value, n)) for n in names if n != "idle"
        }
    if isinstance(value, tuple):
        return {"type": "tuple", "values": [_encode(item) for item in value]}
    if isinstance(value, list):
        return [_encode(item) for item in value]
    if isinstance(value, dict):
        return {key: _encode(item) for key, item in value.items()}
    value = value.item() if isinstance(value, np.generic) else value
    return (
        {"type": "float", "value": str(value)}
        if isinstance(value, float) and not math.isfinite(value)
        else value
    )


def _decode(value: Any) -> Any:
    if isinstance(value, list):
        return [_decode(item) for item in value]
    if not isinstance(value, dict):
        return value
    kind = value.get("type")
    if kind in _DTYPES.values():
        return np.array(value["values"], kind).reshape(value["shape"])
    content = {key: _decode(item) for key, item in value.items() if key != "type"}
    if kind == "tuple":
        return tuple(content["values"])
    if kind == "float":
        return float(content["value"])
    if kind == "Graph":
        return graph.Graph.numbered(**content)
    if kind == "Feature" and isinstance(content["levels"], levels.Levels):
        content["levels"] = tuple(content["levels"])
    if kind == "Mixture" and "single" not in content:
        content["by_draw"] = True
    return content if kind is None else _TYPES[kind](**content)
