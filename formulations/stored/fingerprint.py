"""What a problem's fingerprint covers. The keys here are part of the format."""

from typing import Any

from ermopt.formulations.stored.schema import record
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
    return tables | {"y": sample.y, "weights": None if sample.unweighted else sample.weights}


def of_relation(relation: Relation) -> dict[str, Any]:
    """Return who can report what."""
    if isinstance(relation, Network):
        graph = relation.graph
        return {
            "nodes": [graph.nodes.numbers, graph.nodes.words],
            "edges": [graph.sources, graph.targets],
        }
    return {f.name: [record(Move).write(f.move), f.time, f.blank_codes] for f in relation.features}
