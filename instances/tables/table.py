"""Tables of named columns, from arrays and data frames."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from importlib import import_module
from importlib.util import find_spec
from typing import Any

import numpy as np

from ermopt.instances.arrays import Array
from ermopt.instances.errors import InputError, listing, suggestion
from ermopt.instances.tables.columns import Cell, Column, folded


@dataclass(frozen=True, eq=False)
class Table:
    """Columns of equal length. Those of a plain array are called x0, x1, ...

    Examples
    --------
    >>> ermopt.Table.of({"x": [1, None], "home": ["own", ""]}).row(1)
    {'x': None, 'home': None}
    """

    columns: tuple[Column, ...]

    def __post_init__(self) -> None:
        if not self.columns:
            raise InputError("The table has no columns; give it at least one.")
        if len({len(column) for column in self.columns}) > 1:
            lengths = listing(len(column) for column in self.columns)
            raise InputError(f"The columns have {lengths} rows; make them equally long.")

    @classmethod
    def of(cls, data: Any) -> Table:
        """Copy an array, a list of rows, a dict of columns, or a pandas, Polars or Arrow table."""
        if isinstance(data, Table):
            return data
        if isinstance(data, Column):
            return cls((data,))
        if hasattr(data, "toarray"):
            raise InputError("Sparse features are not supported; pass X.toarray().")
        if isinstance(data, Mapping):
            refuse_misaligned({f"column {name!r}": values for name, values in data.items()})
            return cls(tuple(Column.of(values, str(name)) for name, values in data.items()))
        if hasattr(data, "columns"):
            names = list(getattr(data, "column_names", data.columns))
            if len(set(map(str, names))) < len(names):
                raise InputError(f"A column name occurs twice in {listing(names)}; rename one.")
            return cls(tuple(Column.of(data[name], str(name)) for name in names))
        if isinstance(name := getattr(data, "name", None), str) and name:
            return cls((Column.of(data, name),))
        if hasattr(data, "to_frame") or hasattr(data, "categories"):  # a series with no name
            return cls((_at(0, data),))
        listed = isinstance(data, list | tuple)
        array = np.array(data, dtype=object) if listed else np.asanyarray(data)
        if array.ndim == 1:
            array = array[:, None]
        if array.ndim != 2:
            raise InputError(f"The table has shape {array.shape}; give rows by columns.")
        return cls(tuple(_at(k, array[:, k]) for k in range(array.shape[1])))

    def __len__(self) -> int:
        return len(self.columns[0])

    def __iter__(self) -> Iterator[Column]:
        return iter(self.columns)

    def __getitem__(self, name: str) -> Column:
        return self.columns[find_name(name, self.names, self.columns[0].origin.file)]

    def __repr__(self) -> str:
        return f"Table({len(self):,} rows; {listing(self.names)})"

    @property
    def names(self) -> list[str]:
        """The column names."""
        return [column.name for column in self.columns]

    @property
    def unnamed(self) -> bool:
        """Whether the columns have only the names of their positions."""
        return all(column.origin.by_position for column in self.columns)

    def select(self, names: Sequence[str]) -> list[Column]:
        """Pick a rule's columns by name, or by position where either side has no names."""
        as_many = len(names) == len(self.columns)
        if as_many and self.unnamed:
            return list(self.columns)
        try:
            return [self[name] for name in names]
        except InputError:
            if as_many and (are_positions(names) or are_positions(self.names)):
                return list(self.columns)
            if not self.unnamed:
                raise
        raise InputError(
            f"The array has {len(self.columns)} columns; "
            f"give these {len(names)}: {listing(names, 20)}."
        )

    def take(self, rows: Array) -> Table:
        """Select rows."""
        return Table(tuple(column.take(rows) for column in self.columns))

    def row_number(self, row: int) -> int:
        """Return a row's number in the file it came from, or else its position."""
        numbers = self.columns[0].origin.rows
        return int(row if numbers is None else numbers[row])

    def row(self, row: int) -> dict[str, Cell]:
        """Return one row by column name; None is a blank."""
        return {column.name: column[row] for column in self.columns}

    def to_frame(self) -> Any:
        """Return a pandas frame; or a Polars one, if only that is installed."""
        if find_spec("pandas"):
            return import_module("pandas").DataFrame({c.name: c.cells() for c in self.columns})
        if find_spec("polars"):
            return import_module("polars").DataFrame(self.to_dict(), strict=False)
        raise InputError("This model needs a data frame; install pandas or Polars.")

    def to_dict(self) -> dict[str, list[Cell]]:
        """Return the columns as lists, ready for ``pandas.DataFrame`` or ``polars.DataFrame``."""
        return {column.name: column.to_list() for column in self.columns}


def _at(position: int, values: Any) -> Column:
    column = Column.of(values, f"x{position}")
    return replace(column, origin=replace(column.origin, by_position=True))


def are_positions(names: Sequence[str]) -> bool:
    """Whether names are just 0, 1, ..., as a frame has by default, or an array's x0, x1, ..."""
    return all(name.removeprefix("x") == str(k) for k, name in enumerate(names))


def refuse_misaligned(given: Mapping[str, Any]) -> None:
    """Refuse pandas objects of one length on different indexes, as rows are paired by position."""
    first = None
    for name, values in given.items():
        values = values.columns[0] if isinstance(values, Table) else values
        values = values.origin.series if isinstance(values, Column) else values
        if not hasattr(values, "iloc"):
            continue
        first = first or (name, values.index)
        if len(values.index) == len(first[1]) and not values.index.equals(first[1]):
            raise InputError(
                f"{name} is on another index than {first[0]}; align it with .loc, "
                "or pass its .to_numpy() if the rows are in the same order."
            )


def find_name(name: str, names: Sequence[str], file: str = "") -> int:
    """Find a column, ignoring letter case and stray spaces unless that is ambiguous."""
    place = file or "The table"
    found = [k for k, known in enumerate(names) if known == name] or [
        k for k, known in enumerate(names) if folded(known) == folded(name)
    ]
    if not found and name.removeprefix("x").isdecimal():  # an array's x2 is a frame's 2
        found = [k for k, known in enumerate(names) if f"x{known}" == name or known == f"x{name}"]
    if not found:
        raise InputError(f"{place} has no column {name!r}; {suggestion(name, names)}")
    if len(found) > 1:
        raise InputError(f"{place} has {len(found)} columns called {name!r}; rename all but one.")
    return found[0]
