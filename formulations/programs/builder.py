"""Writing a program block by block."""

from typing import Any

import numpy as np

from ermopt.formulations.programs.program import Program
from ermopt.instances.arrays import Array
from ermopt.instances.errors import TooLargeError

MAX_NONZEROS = 20_000_000


class Builder:
    """Collects a program's variables and rows, block by block.

    Examples
    --------
    >>> import numpy as np
    >>> builder = ermopt.Builder()
    >>> x = builder.variables("x", np.array([-1.0, -2.0]))
    >>> _ = builder.rows(np.ones(1), (0, x, 1))  # x0 + x1 <= 1
    >>> builder.program()
    Program(2 variables, 0 integer, 1 rows)
    """

    def __init__(self) -> None:
        self.blocks: dict[str, slice] = {}
        self._variables: list[list[Array]] = []
        self._rows: list[list[Array]] = [[np.empty(0), np.empty(0, bool)]]
        self._entries: list[list[Array]] = [[np.empty(0, int), np.empty(0, int), np.empty(0)]]
        self._width = self._height = 0

    @property
    def width(self) -> int:
        """How many variables there are so far."""
        return self._width

    def variables(
        self, name: str, costs: Array, lower: Any = 0.0, upper: Any = 1.0, integer: bool = False
    ) -> Array:
        """Add one variable for each cost, and return their positions."""
        start = self._width
        self._width = self._width + len(costs)
        self.blocks[name] = slice(start, self._width)
        arrays = (np.asarray(part, float) for part in (costs, lower, upper))
        self._variables.append(list(np.broadcast_arrays(*arrays, integer)))
        return np.arange(start, self._width)

    def rows(self, limits: Array, *terms: tuple[Any, Any, Any], equal: bool = False) -> slice:
        """Add one row for each limit. A term is (rows among these, variables, coefficients)."""
        start = self._height
        self._height = self._height + len(limits)
        self._rows.append([limits, np.full(len(limits), equal)])
        for rows, variables, values in terms:
            entries = np.broadcast_arrays(np.add(rows, start), variables, values)
            self._entries.append([part.ravel() for part in entries])
        return slice(start, self._height)

    def program(self, **fields: Any) -> Program:
        """Assemble the program; `fields` are its remaining attributes."""
        from scipy import sparse

        rows, variables, values = map(np.concatenate, zip(*self._entries, strict=True))
        matrix = sparse.csr_array((values, (rows, variables)), shape=(self._height, self._width))
        matrix.eliminate_zeros()
        costs, lower, upper, integer = map(np.concatenate, zip(*self._variables, strict=True))
        limits, equal = map(np.concatenate, zip(*self._rows, strict=True))
        return Program(costs, matrix, limits, equal, lower, upper, integer, self.blocks, **fields)


def refuse_if_large(nonzeros: float, cure: str, most: float = MAX_NONZEROS) -> None:
    """Refuse a program before it is built."""
    if nonzeros > most:
        raise TooLargeError(
            f"The program would have {nonzeros:,.0f} nonzeros, over the limit of {most:,}; {cure}."
        )
