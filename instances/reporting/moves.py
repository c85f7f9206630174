"""How each column of a table can be misreported."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from math import inf
from numbers import Real
from typing import Any

from ermopt.instances.errors import InputError, listing, suggestion
from ermopt.instances.tables.columns import Cell, Column, folded
from ermopt.instances.tables.table import Table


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
    categorical : bool, optional
        Whether a fixed column's numbers are codes; by default, if they are few and whole.
    """

    down: float = 0.0
    up: float = 0.0
    blank: bool = True
    order: tuple[Cell, ...] = ()
    categorical: bool | None = None

    def __post_init__(self) -> None:
        for limit in (self.down, self.up):
            if not (0 <= limit <= 1e200 or limit == inf) or (limit and not self.blank):
                raise ValueError("a move's limit is out of range, or the move is fixed")

    @property
    def transitive(self) -> bool:
        """Whether two moves reach no further than one."""
        return self.closure() == self

    def closure(self) -> "Move":
        """Return the move that a chain of these moves amounts to."""
        return replace(self, down=inf if self.down else 0.0, up=inf if self.up else 0.0)

    def ordered(self, levels: Any, place: str) -> "Move":
        """Return the same move on these levels. A limit that spans them all is none."""
        order = _order(levels, place)
        if any(limit < inf and limit % 1 for limit in (self.down, self.up)):
            raise InputError(f"{place} has a fraction for a limit; give a whole number of levels.")
        down, up = (inf if d >= max(len(order) - 1, 1) else d for d in (self.down, self.up))
        return replace(self, down=down, up=up, order=order)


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
        ``{"move": "understate", "order": ["low", "high"]}``. A fixed column can say whether its
        numbers are codes: ``{"move": "fixed", "categorical": True}``.

    References
    ----------
    Zhang and Conitzer, *Incentive-Aware PAC Learning*, Section 2.2.

    Examples
    --------
    >>> ermopt.Moves({"income": "understate", "age": {"down": 2, "up": 2}}).names
    ('income', 'age')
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
            every = {str(key): _parse(entry, str(key)) for key, entry in entries}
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
        named = [name for name in self.names or () if not name.removeprefix("x").isdecimal()]
        if named and table.unnamed:
            raise InputError(
                f"The moves name the column {named[0]!r}, but X is an array without names; give "
                "a list of moves in the columns' order, or a data frame (in a pipeline, with "
                'set_output(transform="pandas")).'
            )
        columns = table.columns if self.names is None else [table[name] for name in self.names]
        if len(set(columns)) < len(columns):
            raise InputError(f"Two of {listing(self.names or ())} are one column; remove one.")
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
        if key not in (keys := ("move", "down", "up", "order", "categorical")):
            raise InputError(f"{place} has the unknown key {key!r}; {suggestion(str(key), keys)}")
    limits = {key: entry[key] for key in ("down", "up") if key in entry}
    if ("move" in entry) == bool(limits):
        raise InputError(f"{place} needs either move, or down and up; give one of the two.")
    for key, limit in limits.items():
        real = isinstance(limit, Real) and not isinstance(limit, bool)
        if not real or not (0 <= limit <= 1e200 or limit == inf):
            raise InputError(f"{place} has {key} = {limit!r}; give a number from 0 to inf.")
    if "move" in entry:
        move = _parse(str(entry["move"]), column)
    else:
        move = Move(_limit(limits.get("down", 0)), _limit(limits.get("up", 0)))
    if "categorical" in entry:
        if move.blank or not isinstance(entry["categorical"], bool):
            raise InputError(f'{place} has categorical; give true or false, with move = "fixed".')
        move = replace(move, categorical=entry["categorical"])
    return move.ordered(entry["order"], place) if "order" in entry else move


def _limit(value: Any) -> float:
    return float(Column.from_cells("limit", [value])[0] or 0)  # keeps a float32's decimals


def _order(levels: Any, place: str) -> tuple[Cell, ...]:
    if isinstance(levels, list | tuple) and levels:
        column = Column.from_cells("order", list(levels))
        order = tuple(column[k] for k in range(len(column)))
        if None not in order and len({folded(str(level)) for level in order}) == len(order):
            return order
    raise InputError(f"{place} has order = {levels!r}; list each level once, lowest first.")
