"""The LP that is the master under any limits."""

from dataclasses import replace
from math import inf

import numpy as np

from ermopt.formulations.problems.candidates import Candidates, Prices
from ermopt.formulations.problems.restrictions import Restrictions
from ermopt.formulations.programs.builder import Builder
from ermopt.formulations.programs.program import row_scales
from ermopt.instances.arrays import Array
from ermopt.instances.errors import InputError
from ermopt.solvers.backends.highs import run_highs
from ermopt.solvers.interface import Backend
from ermopt.solvers.mixtures.generation import Mix, generate
from ermopt.solvers.mixtures.pricing import LimitPricer

_EXACT = Backend(
    run_highs, options={"primal_feasibility_tolerance": 1e-9, "dual_feasibility_tolerance": 1e-9}
)
_NO_BREACH = 1e-9  # in people
_LEAST_SHARE = 1e-13


def conflict(pricer: LimitPricer, restrictions: Restrictions) -> Prices | None:
    """Return prices at which all rules found break the limits; None if a mixture meets them."""
    prices = _generated(pricer, restrictions, _EXACT, with_errors=False).prices
    return prices if prices.duals.any() else None


def best_mix(
    pricer: LimitPricer, restrictions: Restrictions, backend: Backend | None = None
) -> Mix:
    """Return the best mixture, for limits that have no `conflict`."""
    if backend is not None:  # its shares may meet the rows only to its tolerance
        _generated(pricer, restrictions, backend, with_errors=True)
    return _generated(pricer, restrictions, _EXACT, with_errors=True)


def _generated(
    pricer: LimitPricer, restrictions: Restrictions, backend: Backend, with_errors: bool
) -> Mix:
    pricer.restrict(restrictions)
    scales, limits = scaled_limits(restrictions)
    total = restrictions.problem.sample.total

    def master(candidates: Candidates) -> Mix:
        errors = candidates.errors * total if with_errors else np.zeros(len(candidates))
        used = np.array(candidates.used) * scales[:, None]
        shares, value, duals = _mixed(errors, used, limits, with_errors, backend)
        if not with_errors and value <= _NO_BREACH:
            duals = np.zeros(len(duals))
        members = np.flatnonzero(shares > _LEAST_SHARE)
        weights = shares[members] / shares[members].sum()
        # Only the certificate may say that it is optimal.
        return Mix(members, weights, Prices(duals * scales / total, with_errors), "feasible")

    mix = generate(pricer, master)
    claim = "stopped" if pricer.cut_short else mix.claim
    return replace(mix, prices=pricer.best_prices(mix.prices), claim=claim)


def scaled_limits(restrictions: Restrictions) -> tuple[Array, Array]:
    """Return what to multiply each row by for a solver, and the limits then."""
    rows = restrictions.rows
    nonlinear = restrictions.is_nonlinear
    scales = np.where(nonlinear, 1e3 / np.maximum(rows.limits, 1e-6), row_scales(rows.matrix))
    beyond = scales * (abs(rows.matrix) @ np.ones(rows.matrix.shape[1])) + np.where(
        nonlinear, inf, 1
    )
    return scales, np.clip(rows.limits * scales, -beyond, beyond)  # any limit past that is the same


def _mixed(
    costs: Array, used: Array, limits: Array, with_errors: bool, backend: Backend
) -> tuple[Array, float, Array]:
    """Mix the rules found; return their shares, the optimum and the rows' prices."""
    builder = Builder()
    rows = np.arange(len(limits))
    # A bound of 2 never binds, so the rows carry all the duals.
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
