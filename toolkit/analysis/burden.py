"""The social burden: what approval costs the people who deserve it."""

from typing import NamedTuple

import numpy as np

from ermopt.analysis.estimates import Estimate, cells_of, mean_amount, share
from ermopt.formulations.problems.intervals import Cells
from ermopt.instances.arrays import Array
from ermopt.instances.sample import Sample


class Burden(NamedTuple):
    """The mean cost where it is finite, and the share where it is not. Each is None of nobody."""

    mean: Estimate | None = None
    unapprovable: Estimate | None = None


def burden_of(sample: Sample, costs: Array, among: Array | bool = True) -> Burden:
    """Measure the costs of approval of the favourable people `among` some rows."""
    deserving = sample.y & (sample.weights > 0) & among
    finite = deserving & (costs < np.inf)
    # Cell 0 holds everyone else, 1 those who cannot be approved, and 2 those who can.
    cells = cells_of(sample, deserving.astype(np.intp) + finite, 3)
    shares = cells.shares
    squares = cells.squares
    unapprovable = share(Cells(shares[1], squares[1]), Cells(shares[1:], squares[1:]).total(0))
    if not finite.any():
        return Burden(None, unapprovable)
    rows = np.flatnonzero(finite)
    return Burden(mean_amount(sample.take(rows), costs[rows]), unapprovable)
