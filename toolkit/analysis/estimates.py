"""A figure measured on some rows, with its 95% interval for the population that they came from."""

from dataclasses import asdict, dataclass

import numpy as np

from ermopt.formulations.problems.intervals import Cells, Interval, wilson, z_score
from ermopt.instances.arrays import Array
from ermopt.instances.sample import Sample

ONE_SIDED = 0.975  # the confidence of each end of a 95% interval


@dataclass(frozen=True)
class Estimate:
    """A figure, and the ends of its 95% confidence interval.

    Examples
    --------
    >>> sample = ermopt.Sample({"x": [1, 2, 3, 4]}, [0, 1, 0, 1])
    >>> print(ermopt.evaluate(ermopt.ICERM(sample, ["understate"]), [0, 1, 1, 1]).error)
    0.25 (0.04559 to 0.6994)
    """

    value: float
    low: float
    high: float

    def summary(self) -> dict[str, float]:
        """Return the three numbers by name."""
        return asdict(self)

    def __format__(self, spec: str) -> str:
        """Format all three numbers alike."""
        spec = spec or ".4g"
        return f"{self.value:{spec}} ({self.low:{spec}} to {self.high:{spec}})"

    def __str__(self) -> str:
        return format(self)


def estimate_of(interval: Interval) -> Estimate:
    """Convert the interval of one rule's figure."""
    return Estimate(*(np.asarray(each).item() for each in interval))


def one_person_a_row(sample: Sample) -> bool:
    """Whether rows can simply be counted, which is much quicker than weighing them."""
    return sample.counts is None and sample.unweighted


def cells_of(sample: Sample, cell: Array, count: int) -> Cells:
    """Tally the people in each of so many cells, given each row's."""
    if one_person_a_row(sample):
        shares = np.bincount(cell, minlength=count) / len(sample)
        return Cells(shares, shares / len(sample))
    shares = np.bincount(cell, sample.weights, count) / sample.total
    return Cells(shares, np.bincount(cell, sample.squared_shares, count))


def share(part: Cells, whole: Cells) -> Estimate | None:
    """Estimate what share of some people a part of them is; None if there are no such people."""
    if not whole.shares > 0:
        return None
    rate = min(float(part.shares / whole.shares), 1.0)
    # If those in the part weigh more than the rest, the rate varies more than the size suggests.
    rest = max(float(whole.squares - part.squares), 0.0)
    variance = float(part.squares * (1 - rate) ** 2 + rest * rate**2) / float(whole.shares) ** 2
    size = float(whole.size)
    if variance > 0 and 0 < rate < 1:
        size = min(size, rate * (1 - rate) / variance)
    return estimate_of(wilson(rate, size, ONE_SIDED))


def mean_amount(sample: Sample, amounts: Array, possible: Array | None = None) -> Estimate:
    """Estimate the weighted mean of amounts of 0 or more, such as each row's loss.

    Losses are skewed, so the interval is a gamma distribution's, and its upper end allows for one
    more of the largest. If few rows have any, what was `possible` in each row gives its size.
    """
    from scipy.special import gammaincinv

    def quantile(mean: float, variance: float, level: float) -> float:
        if not (mean > 0 and variance > 0):
            return mean
        return float(gammaincinv(mean**2 / variance, level)) * variance / mean

    mean, variance = _moments(sample, amounts)
    step = _largest_step(sample, amounts)
    if possible is not None:
        step = max(step, _typical_step(sample, possible))
    low = quantile(mean, variance, 1 - ONE_SIDED)
    high = quantile(mean + step, variance + step**2, ONE_SIDED)
    return Estimate(mean, min(low, mean), max(high, mean))


def mean_difference(sample: Sample, differences: Array, possible: Array | float) -> Estimate:
    """Estimate the weighted mean of each row's difference between two rules.

    The variance allows for one more difference each way, of a size that is `possible`, since two
    rules that agree on these rows may not on others.
    """
    mean, variance = _moments(sample, differences)
    step = _typical_step(sample, possible)
    margin = z_score(ONE_SIDED) * float(np.sqrt(variance + 2 * step**2))
    return Estimate(mean, mean - margin, mean + margin)


def _moments(sample: Sample, amounts: Array) -> tuple[float, float]:
    """Return a weighted mean, and its variance."""
    mean = float((sample.weights * amounts).sum()) / sample.total
    return mean, float(sample.squared_shares @ np.square(amounts - mean))


def _largest_step(sample: Sample, amounts: Array) -> float:
    """Return the most that one person adds to a weighted mean."""
    each = sample.weights if sample.counts is None else sample.weights / sample.counts.clip(1)
    return float((each * amounts).max()) / sample.total


def _typical_step(sample: Sample, amounts: Array | float) -> float:
    """Return the root mean square of what one person adds to a weighted mean."""
    return float(np.sqrt((sample.squared_shares * np.square(amounts)).sum() / sample.people.sum()))
