"""What each approval should be charged, for the limits that need people reordered."""

import numpy as np

from ermopt.formulations.problems.constraints import Rows
from ermopt.formulations.problems.intervals import z_score
from ermopt.formulations.problems.problem import Problem
from ermopt.instances.arrays import Array
from ermopt.solvers.learning.models import Learning

_STEPS = 20
_FIRST_STEP = 0.1  # of a typical gain
_FASTER, _SLOWER = 1.3, 0.5


def charges(
    problem: Problem, learning: Learning, rows: Array, gains: Array, confidence: float
) -> Array:
    """Return a charge for each of `learning`'s rows, which are these `rows` of the problem.

    Each row of the constraints has a price. A points table, which is quick, is fitted to the gains
    less the charges. A price rises while that table breaks its row's margin, and otherwise falls.
    """
    from scipy import sparse

    whole = problem.sample
    sample = learning.sample
    stated = Rows.stacked([limit.rows for limit in problem.limits])
    margins = np.concatenate(
        [
            np.full(len(limit.rows.limits), 0.0 if limit.interval is None else z_score(confidence))
            for limit in problem.limits
        ]
    )
    amounts = stated.matrix[:, rows] @ sparse.diags_array(whole.total / whole.weights[rows])
    squares = amounts.power(2)
    open_share = whole.weights @ problem.eligible / whole.total
    shares = open_share * sample.weights / sample.total
    squared_shares = open_share**2 * sample.squared_shares
    # A price of 1 makes a row's charges as large as the gains.
    units = np.sqrt(shares @ gains**2) / np.sqrt(np.maximum(squares @ shares, 1e-300))
    (table,) = learning.tuned(learning.real(gains), [learning.quick_model])
    prices = np.zeros(len(units))
    steps = np.full(len(units), _FIRST_STEP)
    signs = np.zeros(len(units))
    for _ in range(_STEPS):
        targets = learning.real(gains - amounts.T @ (prices * units))
        predictions = table.fit(targets, sample.people).predictions
        approved = targets.centre + targets.unit * predictions > 0
        values = amounts @ (shares * approved)
        variances = squares @ (squared_shares * approved) - values**2 * squared_shares.sum()
        broken = values + margins * np.sqrt(np.maximum(variances, 0)) > stated.limits
        before = signs
        signs = np.where(broken, 1.0, -np.sign(prices))
        steps *= np.select([signs * before > 0, signs * before < 0], [_FASTER, _SLOWER], 1.0)
        prices = np.maximum(prices + signs * steps / np.sqrt(max(broken.sum(), 1)), 0)
    return np.asarray(amounts.T @ (prices * units))
