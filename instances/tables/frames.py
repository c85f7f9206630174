"""Giving a table to someone else's model in the form that it was fitted on."""

from dataclasses import dataclass
from importlib import import_module
from typing import Any

import numpy as np

from ermopt.instances.tables.columns import Column
from ermopt.instances.tables.table import Table


@dataclass(frozen=True, eq=False)
class Schema:
    """The columns of a model's input.

    Attributes
    ----------
    framed : bool
        Whether it is a data frame, rather than an array of numbers.
    types : tuple of series, optional
        An empty copy of each column, if they came from a pandas or Polars frame.
    """

    names: tuple[str, ...]
    framed: bool
    types: tuple[Any, ...] | None = None

    @classmethod
    def of(cls, table: Table, by_name: bool) -> Schema:
        """Describe a table. With `by_name`, any table that has names is given as a frame."""
        series = [column.origin.series for column in table]
        if (
            len({type(each) for each in series}) == 1
            and series[0] is not None
            and not table.unnamed
        ):
            empty = (s.iloc[:0].copy() if hasattr(s, "iloc") else s.clear() for s in series)
            return cls(tuple(table.names), True, tuple(empty))
        return cls(tuple(table.names), by_name and not table.unnamed)

    def input(self, table: Table) -> Any:
        """Return the model's input."""
        columns = table.select(self.names)
        if not self.framed:
            cure = "encode it, or give a pipeline that does"
            return np.column_stack([column.numeric(cure) for column in columns])
        if self.types is None:
            return Table.of(dict(zip(self.names, columns, strict=True))).to_frame()
        pairs = zip(self.names, columns, self.types, strict=True)
        if hasattr(self.types[0], "iloc"):
            frame = import_module("pandas").DataFrame({n: _in_pandas(c, t) for n, c, t in pairs})
            labels = zip(self.names, self.types, strict=True)  # a whole number stays one
            return frame.rename(columns={n: t.name for n, t in labels if str(t.name) == n})
        return import_module("polars").DataFrame({n: _in_polars(c, like) for n, c, like in pairs})


def _in_pandas(column: Column, like: Any) -> Any:
    if type(own := column.origin.series) is type(like):
        return own.reset_index(drop=True)
    if like.dtype.kind in "biuf":  # a cast could cut off decimals or blanks
        return column.numeric()
    as_text = getattr(like.dtype, "categories", like).dtype.kind in "OT"
    return type(like)(_texts(column) if as_text else column.cells()).astype(like.dtype)


def _in_polars(column: Column, like: Any) -> Any:
    if type(own := column.origin.series) is type(like):
        return own
    if like.dtype.is_numeric() or like.dtype.to_python() is bool:
        return type(like)(column.numeric(), nan_to_null=True)
    return type(like)(_texts(column), dtype=str).cast(like.dtype)


def _texts(column: Column) -> list[str | None]:
    return [None if (cell := column[row]) is None else str(cell) for row in range(len(column))]
