"""The big-M MILP for scorecards."""

import numpy as np

from ermopt.formulations.certificates.duals import EqualRows
from ermopt.formulations.kinds import Kind
from ermopt.formulations.problem import Formulation, register_formulation
from ermopt.formulations.programs.builder import Builder, refuse_if_large
from ermopt.formulations.programs.program import Program
from ermopt.formulations.strategic.problems import StrategicERM
from ermopt.formulations.strategic.scorecard_class import ScorecardClass
from ermopt.instances.arrays import EXACT, Array
from ermopt.instances.tables.decimals import decimal_scale

# With a larger big M, a solver's tolerances would swallow the margin of one step.
_BIG_M = 1e6


def scorecard_milp(problem: StrategicERM) -> Program:
    r"""State the MILP, with :math:`w = w^+ - w^-`, one of them zero, and binary misses.

    .. math:: w^+ \cdot \text{high}_i - w^- \cdot \text{low}_i \ge t - M \text{miss}_i, \quad
              w^+ \cdot \text{high}_j - w^- \cdot \text{low}_j \le t - 1 + M \text{miss}_j

    Values are counted in steps of their last decimal. If that makes M too large, they are
    rounded to a coarser step in each person's favour, and the program is a relaxation.
    """
    cards = ScorecardClass.of(problem)
    units, builder, columns = cards.types.weights, Builder(), len(cards.least)
    who = np.flatnonzero(units.net)
    refuse_if_large(len(who) * (2 * columns + 2), "use fewer rows or columns")
    limits, side = np.append(cards.most, -cards.least), np.sign(units.net[who])
    terms = _steps(np.hstack([cards.high, -cards.low])[who], limits, side)
    top = float(
        (np.abs(terms) * limits).reshape(-1, 2, columns).max(axis=1).sum(axis=1).max(initial=0)
    )
    weights = builder.variables("weight", np.zeros(2 * columns), 0, limits, integer=True)
    rising = builder.variables("rising", np.zeros(columns), integer=True)
    cutoff = builder.variables("cutoff", np.zeros(1), -top, top + 1)
    miss = builder.variables("miss", np.abs(units.net[who]) / units.scale, integer=True)
    rows = np.arange(2 * columns)
    switches = (rows, np.tile(rising, 2), np.append(-cards.most, -cards.least))
    builder.rows(np.append(0.0 * cards.most, -cards.least), (rows, weights, 1), switches)
    rows = np.arange(len(who))
    score = rows[:, None], weights, -side[:, None] * terms
    builder.rows(-1.0 * (side < 0), score, (rows, cutoff, side), (rows, miss, -2 * top - 1))
    return builder.program(
        offset=units.cost(units.net > 0) / units.scale,
        total=cards.types.total,
        integral=True,
        decode=lambda x: cards.rule(weights_at(cards, x)),
        certify=lambda duals: EqualRows(),
    )


def weights_at(cards: ScorecardClass, x: Array) -> Array:
    """Read the weights from a point of the program."""
    rising, falling = x[: 2 * len(cards.most)].reshape(2, -1)
    return np.asarray(np.rint(rising - falling), int)


def _steps(terms: Array, limits: Array, side: Array) -> Array:
    """Count terms in whole steps from each column's middle, which only shifts the cut-off."""
    if not len(terms):
        return terms
    scale = decimal_scale(terms.ravel(), EXACT / max(np.abs(terms).max(), 1))
    if scale:
        terms = np.rint(terms * scale)
    middle = (terms.max(axis=0) + terms.min(axis=0)) / 2
    terms = np.subtract(terms, middle.round() if scale else middle)
    step = 2 * (np.abs(terms).max(axis=0) @ limits) / _BIG_M
    exact = not step or (scale and step <= 1)
    return np.asarray(terms if exact else side[:, None] * np.ceil(side[:, None] * terms / step))


register_formulation(
    Formulation(
        "auto", lambda problem: problem.kind is Kind.SCORECARD, scorecard_milp, integer=True
    )
)
