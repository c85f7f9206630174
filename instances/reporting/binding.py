"""The two kinds of reporting structure, as given and as bound to a table."""

from collections.abc import Mapping, Sequence
from typing import Any

from ermopt.instances.arrays import Array
from ermopt.instances.reporting.encoding import Encoding
from ermopt.instances.reporting.graph import Graph
from ermopt.instances.reporting.moves import Moves
from ermopt.instances.reporting.network import Network
from ermopt.instances.tables.table import Table

type Reporting = Moves | Graph
type GivenReporting = Reporting | Mapping[Any, Any] | Sequence[Any]
type Relation = Encoding | Network


def as_reporting(reporting: Any) -> Reporting:
    """Accept a graph, moves, or what `Moves` accepts."""
    return reporting if isinstance(reporting, Graph) else Moves(reporting)


def bind(reporting: Any, table: Table, counted: Array | None = None) -> Relation:
    """Bind a reporting structure to a table, of which only the `counted` rows shape a rule."""
    if isinstance(reporting, Encoding | Network):
        return reporting
    given = as_reporting(reporting)
    if isinstance(given, Graph):
        return Network.fit(given, table, counted)
    return Encoding.fit(given, table, counted)
