r"""The lower bound that duals prove on a program, in exact arithmetic.

For any y that is not positive on the ``<=`` rows, no point of the program costs less than

.. math:: \text{offset} + y^T b + \sum_j \min_{l_j \le x_j \le u_j} (c - A^T y)_j x_j + q_j x_j^2

Every float is a whole number of some small unit, so the sum is taken in Python's integers. Where a
variable has no bound, a reduced cost of the wrong sign makes it minus infinity, however small that
cost is. So a solver's duals are first repaired, in fractions, until each such cost is exactly 0.
"""

from fractions import Fraction
from heapq import heapify, heappop, heappush
from math import gcd, inf, nextafter
from sys import float_info

import numpy as np

from ermopt.formulations.programs.program import Program
from ermopt.instances.arrays import Array

_MANTISSA = 53  # bits
_LEAST_BITS = 64  # so that rounding a term down to a whole unit loses nothing that shows
_NOISE = 1e-9  # beside the largest dual, one this small is probably an interior point's 0
_MOST_ROUNDS = 30
_MOST_STEPS = 1_000_000  # operations on fractions, which come to a few seconds
_BITS_A_STEP = 256

type _Terms = dict[int, Fraction]  # an equation's coefficients, by row of the program


class _Unrepaired(Exception):
    """The repair has found no duals, or has run out of steps."""


def exact_bound(program: Program, duals: Array) -> float:
    """Return a float that is no more than the optimum; minus infinity if these duals prove none.

    The duals may be any finite numbers. If a MILP's objective comes in steps, the bound is raised
    to the next one.
    """
    signed = np.where(program.equal, duals, np.minimum(duals, 0))
    quiet = np.where(np.abs(signed) > _NOISE * np.abs(signed).max(initial=0), signed, 0)
    for tried in [signed] if (quiet == signed).all() else [signed, quiet]:
        priced = _Priced(program, tried)
        try:
            priced.repair()
        except _Unrepaired:
            continue
        return _rounded_down(priced.bound())
    return -inf


class _Priced:
    """A program and its duals, each number as a multiple of a unit u.

    The data and the duals count units of u, the reduced costs u^2, and the bound's terms u^3.
    """

    def __init__(self, program: Program, duals: Array) -> None:
        self._program = program
        rows = np.flatnonzero((duals != 0) | program.equal)
        self._equal = program.equal[rows]
        self._matrix = matrix = program.matrix[rows].tocsc()
        squares = np.zeros(len(program.costs)) if program.squares is None else program.squares
        self._linear = squares == 0
        ends = [np.where(np.isfinite(end), end, 0) for end in (program.lower, program.upper)]
        given = [program.costs, squares, *ends, matrix.data, program.limits[rows], duals[rows]]
        self._bits = max(map(_bits_after_the_point, given))
        counted = (_in_units(each, self._bits) for each in given)
        self._costs, self._squares, self._lower, self._upper, *by_row = counted
        self._entries, self._limits, self._duals = by_row

    def _reduced_costs(self) -> Array:
        matrix = self._matrix
        reduced: Array = self._costs << self._bits
        filled = np.flatnonzero(np.diff(matrix.indptr))
        if len(filled):
            products = self._entries * self._duals[matrix.indices]
            reduced[filled] -= np.add.reduceat(products, matrix.indptr[filled])
        return reduced

    def repair(self) -> None:
        """Move the duals until each has its sign, and no cost falls toward an infinite bound."""
        program = self._program
        no_lower = self._linear & np.isinf(program.lower)
        no_upper = self._linear & np.isinf(program.upper)
        if not (no_lower | no_upper).any():
            return
        equations = _Equations(self._duals, self._equal)
        for _ in range(_MOST_ROUNDS):
            reduced = self._reduced_costs()
            falling = np.flatnonzero(no_lower & (reduced > 0) | no_upper & (reduced < 0))
            positive = np.flatnonzero(~self._equal & (self._duals > 0))
            if not len(falling) and not len(positive):
                return  # only this test is trusted, and nothing in `_Equations`
            for row in positive.tolist():
                equations.add({row: Fraction(1)}, Fraction(0))
            for variable in falling.tolist():
                equations.add(self._column(variable), Fraction(self._costs[variable] << self._bits))
            self._duals = equations.solved()
        raise _Unrepaired

    def _column(self, variable: int) -> _Terms:
        start, stop = self._matrix.indptr[variable : variable + 2]
        pairs = zip(
            self._matrix.indices[start:stop].tolist(), self._entries[start:stop], strict=True
        )
        return {row: Fraction(entry) for row, entry in pairs if entry}

    def bound(self) -> Fraction:
        """Add up the formula, once the duals are repaired. Each term is rounded down."""
        reduced = self._reduced_costs()
        terms = reduced * np.where(reduced > 0, self._lower, self._upper) // 1
        squared = np.flatnonzero(~self._linear)
        terms[squared] = self._least_of_squares(squared, reduced[squared])
        by_row = self._duals * self._limits * 2**self._bits // 1
        units = int(terms.sum()) + int(by_row.sum())
        if step := self._step() << 2 * self._bits:
            units = -(-units // step) * step
        return Fraction(units, 2 ** (3 * self._bits)) + Fraction(float(self._program.offset))

    def _least_of_squares(self, variables: Array, reduced: Array) -> Array:
        """Return each parabola's least value: at its vertex, or at a bound that it falls toward."""
        squares = self._squares[variables]
        least: Array = -(reduced**2) // (4 * squares)
        program = self._program
        for sign, ends, given in (
            (1, self._lower, program.lower),
            (-1, self._upper, program.upper),
        ):
            end = ends[variables]
            slope = reduced + 2 * squares * end
            stops_there = np.isfinite(given[variables]) & (sign * slope > 0)
            least = np.where(stops_there, (reduced + squares * end) * end // 1, least)
        return least

    def _step(self) -> int:
        """Return what every point's cost is a multiple of, but for the offset; 0 if nothing."""
        program = self._program
        if not self._linear.all() or program.costs[~program.integer].any():
            return 0
        return gcd(*self._costs)


class _Equations:
    """Equations on the duals, by Gaussian elimination. Each moves one dual: its pivot."""

    def __init__(self, duals: Array, equal: Array) -> None:
        self._duals = duals
        self._equal = equal
        self._rows: list[tuple[int, _Terms, Fraction]] = []  # pivot = value - terms @ duals
        self._place: dict[int, int] = {}  # of each pivot, in that list
        self._steps = 0

    def add(self, terms: _Terms, value: Fraction) -> None:
        """Require that ``terms @ duals == value``."""
        waiting = [self._place[row] for row in terms if row in self._place]
        heapify(waiting)
        while waiting:
            pivot, others, known = self._rows[heappop(waiting)]
            if not (factor := terms.pop(pivot, None)):
                continue
            self._spend(len(others), factor)
            value -= factor * known
            for row, entry in others.items():
                if row in self._place and row not in terms:
                    heappush(waiting, self._place[row])
                terms[row] = terms.get(row, 0) - factor * entry
        terms = {row: entry for row, entry in terms.items() if entry}
        if not terms:  # it follows from the others or contradicts them, as the next round shows
            return
        # An equality's dual may have either sign. Any other moves least if its term is largest.
        pivot = max(terms, key=lambda row: (self._equal[row], abs(terms[row] * self._duals[row])))
        size = terms.pop(pivot)
        self._spend(len(terms), size)
        self._place[pivot] = len(self._rows)
        self._rows.append((pivot, {row: e / size for row, e in terms.items()}, value / size))

    def solved(self) -> Array:
        """Return the duals, with each pivot moved so that every equation holds."""
        duals = self._duals.copy()
        for pivot, others, value in reversed(self._rows):
            self._spend(len(others), value)
            duals[pivot] = value - sum(entry * duals[row] for row, entry in others.items())
        return duals

    def _spend(self, terms: int, typical: Fraction) -> None:
        self._steps += (1 + terms) * (1 + typical.denominator.bit_length() // _BITS_A_STEP)
        if self._steps > _MOST_STEPS:
            raise _Unrepaired


def _bits_after_the_point(values: Array) -> int:
    exponents = np.frexp(np.asarray(values, float))[1]
    return max(_MANTISSA - int(exponents.min(initial=0)), _LEAST_BITS)


def _in_units(values: Array, bits: int) -> Array:
    """Return ``values * 2**bits``, exactly, as Python's integers."""
    mantissas, exponents = np.frexp(np.asarray(values, float))
    whole = np.ldexp(mantissas, _MANTISSA).astype(np.int64).astype(object)
    return np.asarray(whole << (exponents + (bits - _MANTISSA)).astype(object))


def _rounded_down(value: Fraction) -> float:
    if abs(value) > float_info.max:
        return float_info.max if value > 0 else -inf
    nearest = float(value)
    return nearest if nearest <= value else nextafter(nearest, -inf)
