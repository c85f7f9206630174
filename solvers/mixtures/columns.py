"""The best mixture under any limits, by column generation."""

from collections.abc import Iterable
from dataclasses import dataclass
from math import inf

import numpy as np

from ermopt.formulations.evidence import Certificate
from ermopt.formulations.problems.restrictions import Restrictions
from ermopt.formulations.programs.builder import Builder
from ermopt.formulations.programs.program import row_scales
from ermopt.instances.arrays import Array
from ermopt.instances.errors import InputError
from ermopt.solvers.backends.highs import run_highs
from ermopt.solvers.interface import Backend, Clock
from ermopt.solvers.mixtures.pricing import Column, Pricer, Prices, outcomes_of

_EXACT = Backend(
    run_highs, options={"primal_feasibility_tolerance": 1e-9, "dual_feasibility_tolerance": 1e-9}
)
_NO_BREACH = 1e-9  # in people
_MOST_COLUMNS = 2000


@dataclass(frozen=True, eq=False)
class Mix:
    """Shares of the columns found so far, and the prices that bound every other mixture best.

    Attributes
    ----------
    value : float
        Its errors; or while a feasible one is sought, by how much it breaks the rows.
    """

    shares: Array
    value: float
    prices: Prices
    converged: bool


class ColumnGeneration:
    """Holds the rules found so far, which serve any limits on the same problem."""

    def __init__(self, pricer: Pricer, clock: Clock) -> None:
        self.pricer, self._clock = pricer, clock
        self.columns: list[Column] = []
        self._seen: set[bytes] = set()
        self.add(pricer.first())

    def add(self, columns: Iterable[Column]) -> list[Column]:
        """Keep those that are new, and return them."""
        count = len(self.columns)
        for column in columns:
            if (key := np.packbits(column.outcomes).tobytes()) not in self._seen:
                self._seen.add(key)
                self.columns.append(column)
        return self.columns[count:]

    def conflict(self, restrictions: Restrictions) -> Prices | None:
        """Return prices at which all rules found break the limits; None if a mixture meets them."""
        mix = self._generate(restrictions, False, _EXACT)
        return mix.prices if mix.value > _NO_BREACH else None

    def best(self, restrictions: Restrictions, backend: Backend | None = None) -> Mix:
        """Return the best mixture, for limits that have no `conflict`."""
        if backend is not None:  # its shares may meet the rows only to its tolerance
            self._generate(restrictions, True, backend)
        return self._generate(restrictions, True, _EXACT)

    def proof(self, prices: Prices) -> tuple[Certificate, bool]:
        """Prove what some prices show; also return whether that came upon a cheaper rule."""
        known = prices.restrictions.sums(outcomes_of(self.columns))
        proof, least = self.pricer.proof(prices, known), prices.of(known).min()
        if not (new := self.add(self.pricer.found)):
            return proof, False
        return proof, prices.of(
            prices.restrictions.sums(outcomes_of(new))
        ).min() < least - 1e-9 * abs(least)

    def best_single(self, restrictions: Restrictions) -> Column | None:
        """Return the most accurate rule found that keeps to every limit itself."""
        meeting = (each for each in self.columns if restrictions.met_by(each.outcomes))
        return min(meeting, key=lambda c: restrictions.problem.errors(c.outcomes), default=None)

    def _generate(self, restrictions: Restrictions, with_errors: bool, backend: Backend) -> Mix:
        sums, best_bound, best_prices = restrictions.sums(outcomes_of(self.columns)), -inf, None
        scales, limits = scaled_limits(restrictions)
        while True:
            errors, used = restrictions.measured(sums)
            shares, value, duals = _master(
                errors * with_errors, used * scales[:, None], limits, with_errors, backend
            )
            prices = Prices(restrictions, duals * scales, with_errors)
            if not with_errors and value <= _NO_BREACH:
                return Mix(shares, value, prices, True)
            new = self.add(self.pricer.cheapest(prices, sums))
            sums = np.hstack([sums, restrictions.sums(outcomes_of(new))]) if new else sums
            # Where the index is followed by tangents, only the last prices have been searched well.
            if (bound := prices.of(sums).min()) > best_bound or restrictions.nonlinear:
                best_bound, best_prices = bound, prices
            closed = not new or value - best_bound <= 1e-12 * (abs(value) + duals @ abs(limits))
            if closed or self._clock.left <= 0 or len(self.columns) > _MOST_COLUMNS:
                return Mix(shares, value, best_prices or prices, bool(closed))


def scaled_limits(restrictions: Restrictions) -> tuple[Array, Array]:
    """Return what to multiply each row by for a solver, and the limits then."""
    rows, nonlinear = restrictions.rows, restrictions.is_nonlinear
    scales = np.where(nonlinear, 1e3 / np.maximum(rows.limits, 1e-6), row_scales(rows.matrix))
    beyond = scales * (abs(rows.matrix) @ np.ones(rows.matrix.shape[1])) + np.where(
        nonlinear, inf, 1
    )
    return scales, np.clip(rows.limits * scales, -beyond, beyond)  # any limit past that is the same


def _master(
    costs: Array, used: Array, limits: Array, with_errors: bool, backend: Backend
) -> tuple[Array, float, Array]:
    """Mix the rules found; return their shares, the optimum and the rows' prices."""
    builder, rows = Builder(), np.arange(len(limits))
    shares = builder.variables("share", costs, upper=2)
    breach = builder.variables("breach", np.ones(len(rows)), upper=0 if with_errors else inf)
    builder.rows(limits, (rows[:, None], shares, used), (rows, breach, -1))
    builder.rows(np.ones(1), (0, shares, 1), equal=True)
    result = backend.relax(program := builder.program())
    if result.x is None or result.duals is None:
        raise InputError(
            f"The solver could not mix the rules ({result.claim}); look for extreme amounts or "
            "weights."
        )
    return result.x[shares], float(program.costs @ result.x), np.maximum(-result.duals[:-1], 0)
