"""How each column of a table can be misreported."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from math import inf
from typing import Any

import numpy as np

from ermopt.instances.errors import InputError, listing, suggestion
from ermopt.instances.reporting.budget import Budget
from ermopt.instances.tables.columns import Cell, Column, folded
from ermopt.instances.tables.table import Table

MOST_SPECIAL = 20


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
    better : int
        1 if a rule may only rise with the value, -1 if it may only fall, and 0 if it is free.
    required : bool
        Whether a rule must refuse a blank.
    percent : pair of float
        For `down` and `up`, the limit as a percentage of the value's size; 0 if it is not one.
    per_person : pair of str
        For `down` and `up`, the column that holds each person's own limit; "" if there is none.
    verified : bool
        Whether it was given as fixed, before `directed` opened its worse side.
    special : tuple of float, optional
        Codes that are no amounts, in ascending order. Nobody can move to one, or from one.
    """

    down: float = 0.0
    up: float = 0.0
    blank: bool = True
    order: tuple[Cell, ...] = ()
    categorical: bool | None = None
    better: int = 0
    required: bool = False
    percent: tuple[float, ...] = (0.0, 0.0)
    per_person: tuple[str, ...] = ("", "")
    verified: bool = False
    special: tuple[float, ...] | None = None

    def __post_init__(self) -> None:
        for limit in (self.down, self.up):
            if not (0 <= limit <= 1e200 or limit == inf) or (limit and not self.blank):
                raise ValueError("a move's limit is out of range, or the move is fixed")
        if self.better not in (-1, 0, 1) or not len(self.percent) == len(self.per_person) == 2:
            raise ValueError("a move has no such direction, or not two sides")
        if (codes := self.special) is not None and (
            self.order or not 0 < len(codes) <= MOST_SPECIAL or list(codes) != sorted(set(codes))
        ):
            raise ValueError("a move's special codes are out of order, or are for levels")

    @property
    def transitive(self) -> bool:
        """Whether two moves reach no further than one."""
        return self.closure() == self

    def closure(self) -> Move:
        """Return the move that a chain of these moves amounts to."""
        down, up = (inf if limit else 0.0 for limit in (self.down, self.up))
        return replace(self, down=down, up=up, per_person=("", ""))

    @property
    def has_best_report(self) -> bool:
        """Whether one report is as good for a person as any, whatever the rule may be made."""
        return self.transitive or inf in (self.down, self.up)

    @property
    def inflates(self) -> bool:
        """Whether that best report is a bounded lie."""
        return self.has_best_report and not self.transitive

    @property
    def alterable(self) -> bool:
        """Whether it was given as anything but fixed."""
        return self.blank and not self.verified

    def can_buy(self, slope: float) -> bool:
        """Whether a budget can be spent on this column to raise a score with such a slope."""
        if self.order or not slope or slope * self.better < 0:
            return False
        return bool(self.up if slope > 0 else self.down)

    @property
    def costly(self) -> bool:
        """Whether a budget can be spent on this column at all."""
        return self.can_buy(1) or self.can_buy(-1)

    def directed(self) -> Move:
        """Let people also report anything worse. They gain by that what `better` gives them."""
        if not self.better:
            return self
        side = {"down" if self.better > 0 else "up": inf}
        percent, per_person = (
            (none, pair[1]) if self.better > 0 else (pair[0], none)
            for pair, none in ((self.percent, 0.0), (self.per_person, ""))
        )
        more: Any = side | {"percent": percent, "per_person": per_person}
        return replace(self, blank=True, verified=not self.alterable, **more)

    def published(self) -> Move:
        """Return the move to the reports that a rule must accept if it accepts the one moved to."""
        if not self.better:
            return Move(blank=False, order=self.order, required=self.required)
        down, up = (inf if limit == inf else 0.0 for limit in (self.down, self.up))
        return Move(down, up, order=self.order, required=self.required, special=self.special)

    def ordered(self, levels: Any, place: str) -> Move:
        """Return the same move on these levels. A limit that spans them all is none."""
        order = _order(levels, place)
        if self.special:
            raise InputError(
                f"{place} has special codes, which are for amounts, not levels; remove them."
            )
        if any(self.percent) or any(limit < inf and limit % 1 for limit in (self.down, self.up)):
            raise InputError(f"{place} has a fraction for a limit; give a whole number of levels.")
        sides = zip((self.down, self.up), self.per_person, strict=True)
        down, up = (inf if d >= max(len(order) - 1, 1) and not own else d for d, own in sides)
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

        A limit may be a percentage of the value's size, ``"20%"``, or each person's own,
        ``{"column": "hideable"}``. ``"better": "higher"`` or ``"lower"`` allows only rules that
        are monotone that way, and ``"required": True`` only rules that refuse a blank.

        ``"special": [-7, -8]`` lists codes that are no amounts, such as "no record". Nobody else
        can report one, and its holder can report only that code or a blank.
    budget : Budget, optional
        A limit on what a person's changes cost together.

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
    budget: Budget | None = None

    def __init__(
        self, moves: Sequence[Any] | Mapping[Any, Any] | Moves, budget: Budget | None = None
    ) -> None:
        if not isinstance(budget, Budget | None):
            raise InputError(f"budget is {budget!r}; give ermopt.Budget(amount, norm).")
        if isinstance(moves, Moves):
            parsed = moves.moves
            names = moves.names
            budget = budget or moves.budget
        elif isinstance(moves, str) or not hasattr(moves, "__len__") or not len(moves):
            raise InputError(f"The moves are {moves!r}; give a list or dict with one a column.")
        else:
            by_name = isinstance(moves, Mapping)
            entries = moves.items() if isinstance(moves, Mapping) else enumerate(moves)
            every = {str(key): _parse(entry, str(key)) for key, entry in entries}
            parsed = tuple(every.values())
            names = tuple(every) if by_name else None
        object.__setattr__(self, "moves", parsed)
        object.__setattr__(self, "names", names)
        object.__setattr__(self, "budget", budget)

    @property
    def limit_columns(self) -> list[str]:
        """The columns that hold people's own limits, and then any that holds their budgets."""
        return limit_columns(self.moves, self.budget)

    def refuse_special(self, rules: str) -> None:
        """Refuse special codes, for some `rules` that would take them for amounts."""
        if any(move.special for move in self.moves):
            raise InputError(
                f"{rules} would take special codes for amounts; list the codes in blanks instead, "
                'or use fit with model="additive".'
            )

    def undirected(self) -> Moves:
        """Return what people can do, without what is asked of a rule."""
        moves = [replace(move, better=0, required=False) for move in self.moves]
        given = moves if self.names is None else dict(zip(self.names, moves, strict=True))
        return Moves(given, self.budget)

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


def limit_columns(moves: Iterable[Move], budget: Budget | None) -> list[str]:
    """Name the columns that hold people's own limits, and then any that holds their budgets."""
    names = [name for move in moves for name in move.per_person if name]
    return [*names, budget.per_person] if budget and budget.per_person else names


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
        if key not in (
            keys := ("move", "down", "up", "order", "categorical", "better", "required", "special")
        ):
            raise InputError(f"{place} has the unknown key {key!r}; {suggestion(str(key), keys)}")
    limits = {key: entry[key] for key in ("down", "up") if key in entry}
    if ("move" in entry) == bool(limits):
        raise InputError(f"{place} needs either move, or down and up; give one of the two.")
    if "move" in entry:
        move = _parse(str(entry["move"]), column)
    else:
        amounts, percent, own = zip(
            *(_limit(limits.get(k, 0), k, place) for k in ("down", "up")), strict=True
        )
        move = Move(amounts[0], amounts[1], percent=percent, per_person=own)
    better = entry.get("better")
    required = entry.get("required", False)
    if better not in (None, "higher", "lower"):
        raise InputError(f'{place} has better = {better!r}; give "higher" or "lower".')
    if not isinstance(required, bool):
        raise InputError(f"{place} has required = {required!r}; give true or false.")
    move = replace(move, better=(better == "higher") - (better == "lower"), required=required)
    if better and entry.get("categorical"):
        raise InputError(f"{place} has better, but codes have no order; remove it or categorical.")
    if "categorical" in entry:
        if move.blank or not isinstance(entry["categorical"], bool):
            raise InputError(f'{place} has categorical; give true or false, with move = "fixed".')
        move = replace(move, categorical=entry["categorical"])
    if "special" in entry:
        move = replace(move, special=_special(entry["special"], place))
    return move.ordered(entry["order"], place) if "order" in entry else move


def _special(codes: Any, place: str) -> tuple[float, ...] | None:
    listed = list(codes) if isinstance(codes, list | tuple | np.ndarray) else [codes]
    if len(listed) > MOST_SPECIAL or not all(
        isinstance(code, int | float | np.number)
        and not isinstance(code, bool)
        and abs(float(code)) < 1e15
        for code in listed
    ):
        raise InputError(
            f"{place} has special = {codes!r}; list up to {MOST_SPECIAL} numbers, such as [-7, -8]."
        )
    numbers = Column.from_cells("special", listed).numeric()  # keeps a float32's decimals
    return tuple(np.unique(numbers + 0.0).tolist()) or None


def _limit(limit: Any, key: str, place: str) -> tuple[float, float, str]:
    """Return a limit's amount, its percentage, and its column."""
    if (
        isinstance(limit, Mapping)
        and list(limit) == ["column"]
        and isinstance(limit["column"], str | int)
    ):
        return 1.0, 0.0, str(limit["column"])
    in_percent = isinstance(limit, str) and limit.strip().endswith("%")
    if in_percent or (
        isinstance(limit, int | float | np.number | Fraction)
        and not isinstance(limit, bool)
        and (-1e200 <= limit <= 1e200 or limit == inf)
    ):
        cell = Column.from_cells("limit", [limit])  # keeps a float32's decimals
        amount = inf if limit == inf else float(cell.numeric(text=-1)[0])
        if 0 <= amount <= 1e6 or (amount >= 0 and not in_percent):
            return amount, amount if in_percent else 0.0, ""
    raise InputError(
        f"{place} has {key} = {limit!r}; give a number from 0 to inf, a percentage such as "
        '"20%", or { column = "name" }.'
    )


def _order(levels: Any, place: str) -> tuple[Cell, ...]:
    if isinstance(levels, list | tuple) and levels:
        column = Column.from_cells("order", list(levels))
        order = tuple(column[k] for k in range(len(column)))
        if None not in order and len({folded(str(level)) for level in order}) == len(order):
            return order
    raise InputError(f"{place} has order = {levels!r}; list each level once, lowest first.")
