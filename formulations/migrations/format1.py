"""Migration of a solution from format 1, whose tags were Python's names, to format 2."""

import hashlib
import json
from dataclasses import replace
from math import inf
from typing import Any

import numpy as np

from ermopt.formulations.classifiers.dominance import DominanceRule
from ermopt.formulations.classifiers.listed import ListedRule
from ermopt.formulations.problems.solution import FORMAT_1_PREFIX
from ermopt.formulations.stored.schema import record
from ermopt.instances.reporting.encoding import Encoding
from ermopt.instances.tables.columns import Column
from ermopt.instances.tables.decimals import widened

# Each old type's new tag, the keys that were renamed, and the keys that are new.
_TYPES: dict[str, tuple[str, dict[str, str], dict[str, Any]]] = {
    "Constant": ("constant", {}, {}),
    "ListedRule": ("listed_rule", {"relation": "reporting"}, {}),
    "DominanceRule": ("dominance_rule", {"encoding": "columns"}, {}),
    "NodeRule": ("node_rule", {}, {}),
    "ColumnRule": ("column_rule", {}, {}),
    "Mixture": ("mixture", {}, {"single": None, "by_draw": True}),
    "Threshold": ("threshold", {}, {"blank_codes": []}),
    "Scorecard": ("scorecard", {"relation": "columns"}, {"best": None}),
    "Trees": ("trees", {}, {}),
    "FlowCertificate": ("flow_certificate", {}, {}),
    "Flow": ("flow", {}, {}),
    "Exhaustive": ("exhaustive", {}, {}),
    "EqualRows": ("equal_rows", {}, {}),
    "PairPrices": ("pair_duals", {"prices": "duals"}, {}),
    "ReportPrices": (
        "report_duals",
        {"offers": "entry_duals", "prices": "duals"},
        {"columns": None},
    ),
    "ForcedPair": ("forced_pair", {}, {}),
    "NoCandidate": ("no_candidate", {}, {}),
    "LagrangianCertificate": ("lagrangian", {}, {}),
    "WholeClass": ("whole_class", {}, {}),
    "Layers": ("nested_cuts", {}, {}),
    "Multipliers": ("multipliers", {}, {}),
    "Check": ("check", {}, {"id": "format1"}),
    "Seconds": ("seconds", {}, {}),
    "Levels": ("nodes", {}, {}),
    "Encoding": ("columns", {}, {}),
    "Feature": (
        "feature",
        {},
        {"time": None, "blank_codes": [], "seen": None, "categorical": False},
    ),
    "Graph": ("graph", {}, {}),
    "Network": ("network", {}, {}),
    "Move": (
        "move",
        {},
        {
            "categorical": None,
            "better": 0,
            "required": False,
            "percent": [0, 0],
            "per_person": ["", ""],
            "verified": False,
        },
    ),
}
_SEAL = "is as it was saved"


def seals(document: dict[str, Any]) -> dict[str, str]:
    """Recompute a format 1 document's seals."""
    parts = {name: document[name] for name in ("classifier", "certificate")}
    parts["claim"] = [document[name] for name in ("status", "bound", "proof")]
    texts = {name: json.dumps(part, sort_keys=True) for name, part in parts.items()}
    return {name: hashlib.sha256(text.encode()).hexdigest() for name, text in texts.items()}


def migrated(document: dict[str, Any]) -> dict[str, Any]:
    """Return the same solution in format 2, still to be checked as any other is."""
    new = {key: _converted(value) for key, value in document.items()}
    new["type"] = "solution"
    new["fingerprint"] = FORMAT_1_PREFIX + new["fingerprint"]
    for check in new["checks"]:
        check["id"] = (
            f"seal.{check['name'].split()[1]}" if check["name"].endswith(_SEAL) else "format1"
        )
    rule = new["classifier"] or {}
    certificate = new["certificate"] or {}
    if rule.get("type") == "listed_rule" and rule["reporting"]["type"] == "columns":
        if certificate.get("type") == "report_duals":  # its levels are numbered as the rule's are
            certificate["columns"] = rule["reporting"]
        if certificate.get("type", "").endswith("duals") and not any(
            "Only rows" in n for n in new["notes"]
        ):
            new["classifier"] = _within_reach(rule)
    return new


def _converted(tree: Any) -> Any:
    if isinstance(tree, list):
        return [_converted(item) for item in tree]
    if not isinstance(tree, dict) or (kind := tree.get("type")) == "float":
        return tree
    if kind in ("bool", "int64", "float64"):
        return {"shape": tree["shape"], "values": tree["values"]}
    if kind == "tuple":
        return _converted(tree["values"])
    if kind is None:
        return {key: _converted(value) for key, value in tree.items()}
    tag, renamed, added = _TYPES[kind]
    new: Any = (
        {renamed.get(key, key): _converted(value) for key, value in tree.items()}
        | added
        | {"type": tag}
    )
    if tag == "feature" and new["levels"] is not None:
        new["levels"] = _as_read_now([*new["levels"]["numbers"]["values"], *new["levels"]["words"]])
    elif tag == "move":
        new["order"] = _as_read_now(new["order"])
    if tag == "dominance_rule":
        return _in_either_precision(_with_seen_values(new))
    return _in_either_precision(new) if tag == "listed_rule" and not new["name"] else new


def _as_read_now(cells: list[Any]) -> list[Any]:
    """A percentage was text."""
    column = Column.from_cells("levels", cells)
    return [column[k] for k in range(len(column))]


def _with_seen_values(tree: dict[str, Any]) -> Any:
    """A rule with a fill has a point, accepted or refused, for each value of a fixed column."""
    rule = record(DominanceRule).read(tree)
    values = rule.encoding.unplace(np.concatenate([rule.accepted, rule.refused]))
    if rule.fill is None or not len(values):
        return tree
    pairs = zip(rule.encoding.features, values.T, strict=True)
    features = tuple(f if f.move.blank else f.having_seen(seen) for f, seen in pairs)
    return tree | {"columns": record(Encoding).write(Encoding(features))}


def _in_either_precision(tree: dict[str, Any]) -> Any:
    """Single precision was read with its binary noise, so let its points hold without that too."""
    rule = record(DominanceRule, ListedRule).read(tree)
    listed = isinstance(rule, ListedRule)
    old = rule.reports if listed else np.concatenate([rule.accepted, rule.refused])
    new = old.copy()
    for axis in new.T:
        given = np.abs(axis) < 1e30
        if (axis[given].astype(np.float32) == axis[given]).all() and (axis[given] % 1).any():
            axis[given] = widened(axis[given].astype(np.float32))
    if listed:
        changed = new[((new != old) & ~np.isnan(old)).any(axis=1)]
        return record(ListedRule).write(replace(rule, reports=np.concatenate([old, changed])))
    floor = np.minimum(old, new)[: len(rule.accepted)]
    ceiling = np.maximum(old, new)[len(rule.accepted) :]
    return record(DominanceRule).write(replace(rule, accepted=floor, refused=ceiling))


def _within_reach(tree: dict[str, Any]) -> Any:
    """Gammas on long decimals were added in binary, so list a report just inside them as well."""
    rule = record(ListedRule).read(tree)
    down = np.array([f.move.down if f.move.down < inf else 0 for f in rule.relation.features])
    long = (rule.reports != np.round(rule.reports, 9)) & ~np.isnan(rule.reports) & (down > 0)
    inside = rule.reports + long * 4 * np.finfo(float).eps * (np.abs(rule.reports) + down)
    reports = np.concatenate([rule.reports, inside[long.any(axis=1)]])
    return record(ListedRule).write(replace(rule, reports=reports))
