"""The big-M MILPs for scorecards."""

import numpy as np

from ermopt.formulations.certificates.duals import EqualRows
from ermopt.formulations.classifiers.classifier import Classifier
from ermopt.formulations.models.scorecard_class import ScorecardClass
from ermopt.formulations.problems.problem import Problem
from ermopt.formulations.programs.builder import Builder, refuse_if_large
from ermopt.formulations.programs.plain import as_plain, selecting
from ermopt.formulations.programs.program import Program
from ermopt.instances.arrays import EXACT, Array
from ermopt.instances.errors import InputError, TooLargeError
from ermopt.instances.tables.decimals import decimal_scale

# With a larger big M, a solver's tolerances would swallow the margin of one step.
_BIG_M = 1e6


def scorecard_milp(problem: Problem) -> Program:
    r"""State the MILP, with :math:`w = w^+ - w^-`, one of them zero, and binary misses.

    .. math:: w^+ \cdot \text{high}_i - w^- \cdot \text{low}_i \ge t - M \text{miss}_i, \quad
              w^+ \cdot \text{high}_j - w^- \cdot \text{low}_j \le t - 1 + M \text{miss}_j

    Values are counted in steps of their last decimal. If that makes M too large, they are
    rounded to a coarser step in each person's favour, and the program is a relaxation.
    """
    cards = ScorecardClass.of(problem)
    units = cards.types.weights
    builder = Builder()
    who = np.flatnonzero(units.net)
    side = np.sign(units.net[who])
    weights, cutoff, terms, big_m = _scores(builder, cards, who, side)
    miss = builder.variables("miss", np.abs(units.net[who]) / units.scale, integer=True)
    rows = np.arange(len(who))
    score = rows[:, None], weights, -side[:, None] * terms
    builder.rows(-1.0 * (side < 0), score, (rows, cutoff, side), (rows, miss, -big_m))
    return builder.program(
        offset=units.cost(units.net > 0) / units.scale,
        total=cards.types.total,
        integral=True,
        decode=lambda x: cards.rule(weights_at(cards, x)),
        certify=lambda duals: EqualRows(),
    )


def plain_scorecard_milp(problem: Problem) -> Program:
    r"""With :math:`s_i` the best score open to type i, hold each binary outcome to it both ways.

    .. math:: s_i \ge t - M (1 - z_i), \quad s_i \le t - 1 + M z_i
    """
    cards = ScorecardClass.of(problem)
    builder = Builder()
    eligible = problem.eligible
    units = cards.types.weights
    of_row = cards.types.of_row
    who = np.unique(of_row[eligible])
    weights, cutoff, terms, big_m = _scores(builder, cards, who, None)
    z = builder.variables("admit", -units.net[who] / units.scale, integer=True)
    rows = np.arange(len(who))
    for sign, limit in ((1, big_m), (-1, -1.0)):
        score = rows[:, None], weights, -sign * terms
        builder.rows(np.full(len(who), limit), score, (rows, cutoff, sign), (rows, z, sign * big_m))

    def decode(x: Array) -> Classifier:
        chosen = weights_at(cards, x)
        accepted = x[z] > 0.5
        rule = cards.rule(chosen, cards.cutoff_between(chosen, who[accepted], who[~accepted]))
        # Times M, a solver's tolerance can let through an outcome that the weights do not give.
        if (problem.outcomes(rule) != (outcomes @ x > 0.5)).any():
            raise InputError("No scorecard has these outcomes; tighten the solver's tolerances.")
        return rule

    first = cutoff[0] + 1
    outcomes = selecting(first + np.searchsorted(who, of_row), eligible, first + len(z))
    return as_plain(
        builder,
        outcomes,
        decode,
        offset=units.cost([]) / units.scale,
        total=cards.types.total,
        integral=True,
        certify=lambda duals: EqualRows(),
    )


def _scores(
    builder: Builder, cards: ScorecardClass, who: Array, side: Array | None
) -> tuple[Array, Array, Array, float]:
    """Add the weights and the cut-off; return them, what multiplies each weight, and M."""
    if not cards.separable:
        raise InputError(
            "This budget gains people different amounts, which no MILP here states; use auto."
        )
    columns, (floors, limits) = len(cards.least), weight_bounds(cards.least, cards.most)
    refuse_if_large(len(who) * (2 * columns + 2), "use fewer rows or columns")
    terms = _steps(np.hstack([cards.high, -cards.low])[who], limits, side)
    top = float(
        (np.abs(terms) * limits).reshape(-1, 2, columns).max(axis=1).sum(axis=1).max(initial=0)
    )
    weights = builder.variables("weight", np.zeros(2 * columns), floors, limits, integer=True)
    rising = builder.variables("rising", np.zeros(columns), integer=True)
    rows, (up, down) = np.arange(2 * columns), limits.reshape(2, -1)
    switches = (rows, np.tile(rising, 2), np.append(-up, down))
    builder.rows(np.append(0.0 * up, down), (rows, weights, 1), switches)
    if cards.max_columns < columns:
        used = builder.variables("used", np.zeros(columns), integer=True)
        builder.rows(0.0 * rows, (rows, weights, 1), (rows, np.tile(used, 2), -limits))
        builder.rows(np.full(1, float(cards.max_columns)), (0, used, 1))
    return weights, builder.variables("cutoff", np.zeros(1), -top, top + 1), terms, 2 * top + 1


def weight_bounds(least: Array, most: Array) -> tuple[Array, Array]:
    """Turn bounds on the weights into bounds on their rising and their falling parts."""
    return np.maximum(np.append(least, -most), 0), np.maximum(np.append(most, -least), 0)


def weights_at(cards: ScorecardClass, x: Array) -> Array:
    """Read the weights from a point of the program."""
    rising, falling = x[: 2 * len(cards.most)].reshape(2, -1)
    return np.asarray(np.rint(rising - falling), int)


def _steps(terms: Array, limits: Array, side: Array | None) -> Array:
    """Count terms in whole steps from each column's middle, which only shifts the cut-off."""
    if not len(terms):
        return terms
    scale = decimal_scale(terms.ravel(), EXACT / max(np.abs(terms).max(), 1))
    if scale:
        terms = np.rint(terms * scale)
    middle = (terms.max(axis=0) + terms.min(axis=0)) / 2
    terms = np.subtract(terms, middle.round() if scale else middle)
    step = 2 * (np.abs(terms).max(axis=0) @ limits) / _BIG_M
    if not step or (scale and step <= 1):
        return np.asarray(terms)
    if side is None:
        raise TooLargeError(
            f"A score can take over {_BIG_M:,.0f} steps, too many for a solver to tell "
            "apart; round "
            'the columns, or use the formulation "auto", to which no row can be added.'
        )
    return np.asarray(side[:, None] * np.ceil(side[:, None] * terms / step))
