"""How far new rows have moved from those that a rule was fitted to."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from ermopt.formulations.classifiers.baseline import Baseline, Bins
from ermopt.instances.arrays import Array

# The customary marks for the population stability index.
_SHIFTED = 0.1
_MOVED_FAR = 0.25
_FALSE_ALARMS = 0.01  # for each column

type Stability = Literal["stable", "shifted", "far"]


@dataclass(frozen=True)
class Shift:
    r"""The population stability index of the score, or of a column.

    .. math:: \text{psi} = \sum_k (a_k - e_k) \ln (a_k / e_k)

    Here e is each bin's share at the fit, and a its share now.

    Attributes
    ----------
    noise : float
        What chance alone stays under 99 times in 100, at these numbers of rows.
    verdict : {"stable", "shifted", "far"}
        ``shifted`` is over 0.1 and ``far`` over 0.25, if that is over `noise` too.
    """

    name: str
    psi: float
    noise: float
    verdict: Stability


@dataclass(frozen=True)
class Drift:
    """The shift in the score, and in each column by name."""

    score: Shift
    columns: dict[str, Shift]


def drift_since(
    baseline: Baseline,
    columns: dict[str, Array],
    scores: Array,
    weights: Array | None,
    people: float,
) -> Drift:
    """Compare rows that tell as much as so many `people` with a rule's baseline."""

    def shift(name: str, bins: Bins, values: Array) -> Shift:
        return _shift(name, bins.shares, baseline.people, bins.tally(values, weights), people)

    pairs = zip(columns.items(), baseline.columns, strict=True)
    by_column = {name: shift(name, bins, values) for (name, values), bins in pairs}
    return Drift(shift("score", baseline.score, scores), by_column)


def _shift(name: str, then: Array, people_then: float, now: Array, people_now: float) -> Shift:
    from scipy.special import chdtri

    used = (then > 0) | (now > 0)
    # Half a person stands in an empty bin, or the logarithm would be infinite.
    expected = np.where(then > 0, then, np.minimum(0.5 / people_then, now))[used]
    actual = np.where(now > 0, now, np.minimum(0.5 / people_now, then))[used]
    psi = float((actual - expected) @ np.log(actual / expected))
    freedom = max(len(expected) - 1, 1)
    noise = float(chdtri(freedom, _FALSE_ALARMS)) * (1 / people_then + 1 / people_now)
    if psi <= max(_SHIFTED, noise):
        return Shift(name, psi, noise, "stable")
    return Shift(name, psi, noise, "far" if psi > _MOVED_FAR else "shifted")
