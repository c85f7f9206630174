"""How each column of a table can be misreported."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from math import inf
from numbers import Real
from typing import Any

from ermopt.instances.columns import Cell, Column, folded
from ermopt.instances.errors import InputError, suggestion
from ermopt.instances.table import Table, column_name


@dataclass(frozen=True)
class Move:
    """A person with value v can report anything from ``v - down`` to ``v + up``.

    Attributes
    ----------
    down, up : float
        How far the value can be moved; ``inf`` for no limit.
    blank : bool
        Whether it can also be left blank. Only a fixed column cannot.
    order : tuple
        The levels of an ordered text column, lowest first. Limits then count levels.
    """

    down: float = 0.0
    up: float = 0.0
    blank: bool = True
    order: tuple[Cell, ...] = ()

    @property
    def transitive(self) -> bool:
        """Whether two moves reach no further than one."""
        return self.closure() == self

    def closure(self) -> "Move":
        """Return the move that a chain of these moves amounts to."""
        return replace(self, down=inf if self.down else 0.0, up=inf if self.up else 0.0)


NAMED = {
    "understate": Move(down=inf),
    "overstate": Move(up=inf),
    "withhold": Move(),
    "fixed": Move(blank=False),
}


@dataclass(frozen=True, init=False)
class Moves:
    """A reporting structure on a table, given column by column.

    Parameters
    ----------
    moves : list or dict
        One entry a column, or a dict by column name that leaves other columns unused. An entry
        is ``"understate"``, ``"overstate"``, ``"withhold"``, ``"fixed"`` or
        ``{"down": D, "up": U}``. An ordered text column gives its levels:
        ``{"move": "understate", "order": ["low", "high"]}``.
    """

    moves: tuple[Move, ...]
    names: tuple[str, ...] | None

    def __init__(self, moves: "Sequence[Any] | Mapping[Any, Any] | Moves") -> None:
        if isinstance(moves, Moves):
            parsed, names = moves.moves, moves.names
        elif isinstance(moves, str) or not hasattr(moves, "__len__") or not len(moves):
            raise InputError(f"The moves are {moves!r}; give a list or dict with one a column.")
        else:
            by_name = isinstance(moves, Mapping)
            entries = moves.items() if isinstance(moves, Mapping) else enumerate(moves)
            every = {column_name(key): _parse(entry, column_name(key)) for key, entry in entries}
            parsed, names = tuple(every.values()), tuple(every) if by_name else None
        object.__setattr__(self, "moves", parsed)
        object.__setattr__(self, "names", names)

    def bind(self, table: Table) -> list[tuple[Column, Move]]:
        """Pair each move with its column, in the table's order."""
        if self.names is None and len(self.moves) != len(table.columns):
            raise InputError(
                f"There are {len(self.moves)} moves for {len(table.columns)} columns; "
                "give one a column, or a dict by column name."
            )
        columns = table.columns if self.names is None else table.select(self.names)
        pairs = zip(columns, self.moves, strict=True)
        return sorted(pairs, key=lambda pair: table.columns.index(pair[0]))


def _parse(entry: Any, column: str) -> Move:
    place = f"The move for {column!r}"
    if isinstance(entry, Move):
        return entry
    if isinstance(entry, str):
        if entry not in NAMED:
            raise InputError(f"{place} is {entry!r}, which is unknown; {suggestion(entry, NAMED)}")
        return NAMED[entry]
    if not isinstance(entry, Mapping):
        raise InputError(f"{place} is {entry!r}; name a move, or give down and up.")
    for key in entry:
        if key not in (keys := ("move", "down", "up", "order")):
            raise InputError(f"{place} has the unknown key {key!r}; {suggestion(str(key), keys)}")
    limits = {key: entry[key] for key in ("down", "up") if key in entry}
    if ("move" in entry) == bool(limits):
        raise InputError(f"{place} needs either move, or down and up; give one of the two.")
    order = _order(entry["order"], place) if "order" in entry else ()
    for key, limit in limits.items():
        if isinstance(limit, bool) or not isinstance(limit, Real) or not float(limit) >= 0:
            raise InputError(f"{place} has {key} = {limit!r}; give a number from 0 to inf.")
        if order and limit != inf and float(limit) % 1:
            raise InputError(f"{place} has {key} = {limit!r}; give a whole number of levels.")
    if "move" in entry:
        return replace(_parse(str(entry["move"]), column), order=order)
    everything = max(len(order) - 1, 1) if order else inf  # a limit that spans all levels is none
    down, up = (float(limits.get(key, 0)) for key in ("down", "up"))
    return Move(inf if down >= everything else down, inf if up >= everything else up, order=order)


def _order(levels: Any, place: str) -> tuple[Cell, ...]:
    if isinstance(levels, list | tuple) and levels:
        column = Column.from_cells("order", list(levels))
        order = tuple(column[k] for k in range(len(column)))
        if None not in order and len({folded(str(level)) for level in order}) == len(order):
            return order
    raise InputError(f"{place} has order = {levels!r}; list each level once, lowest first.")
