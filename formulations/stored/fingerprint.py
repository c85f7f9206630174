"""What a problem's fingerprint covers. The keys here are part of the format."""

from collections.abc import Mapping
from dataclasses import is_dataclass
from typing import Any

import numpy as np

from ermopt.formulations.stored.schema import record
from ermopt.instances.errors import InputError
from ermopt.instances.reporting.binding import Relation
from ermopt.instances.reporting.moves import Move
from ermopt.instances.reporting.network import Network
from ermopt.instances.sample import Sample
from ermopt.instances.tables.table import Table


def of_table(table: Table | None) -> Any:
    """Return a table's names and cells."""
    return table and [[c.name, c.numbers, c.codes, c.words] for c in table]


def of_sample(sample: Sample) -> dict[str, Any]:
    """Return a sample's content."""
    tables = {"X": of_table(sample.X), "groups": of_table(sample.groups)}
    content = tables | {"y": sample.y, "weights": None if sample.unweighted else sample.weights}
    return content if sample.counts is None else content | {"counts": sample.counts}


def of_relation(relation: Relation) -> dict[str, Any]:
    """Return who can report what."""
    if isinstance(relation, Network):
        graph = relation.graph
        return {
            "nodes": [graph.nodes.numbers, graph.nodes.words],
            "edges": [graph.sources, graph.targets],
        }
    return {f.name: [record(Move).write(f.move), f.time, f.blank_codes] for f in relation.features}


def of_settings(settings: object) -> object:
    """Return the settings of a user's class, as JSON's types and arrays."""
    if isinstance(settings, Mapping):
        return {str(key): of_settings(value) for key, value in settings.items()}
    if isinstance(settings, list | tuple):
        return list(map(of_settings, settings))
    if isinstance(settings, np.generic):
        return settings.item()
    if isinstance(settings, Table):
        return of_table(settings)
    if is_dataclass(settings):
        return [type(settings).__name__, of_settings(vars(settings))]
    if isinstance(settings, np.ndarray) and settings.dtype.kind not in "biuf":
        return of_settings(settings.tolist())
    if isinstance(settings, np.ndarray | str | int | float | None):
        return settings
    raise InputError(
        f"A fingerprint cannot cover a {type(settings).__name__}; give your class a statement() "
        "that lists what defines it, in numbers and text."
    )
