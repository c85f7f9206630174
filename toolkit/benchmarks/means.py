"""The shifted geometric mean, and how far other seeds could move it."""

from collections.abc import Sequence

import numpy as np

SHIFT = 0.1  # seconds added before a geometric mean, so that tiny times do not rule it


def shifted_mean(draws: Sequence[Sequence[float]]) -> tuple[float, tuple[float, float] | None]:
    """Return the mean of some times, and its 95% interval if any instance has several seeds.

    Parameters
    ----------
    draws : list of lists
        For each instance, its time on each seed. The instances are fixed, so only the spread
        within each counts: this is Student's interval for a stratified sample.
    """
    from scipy.special import stdtrit

    logs = [np.log(np.add(times, SHIFT)) for times in draws]
    centre = np.concatenate(logs).mean()
    count = sum(map(len, logs))
    mean = _unshifted(centre)
    if not (seeded := [each for each in logs if len(each) > 1]):
        return mean, None
    error = np.sqrt(sum(len(each) * each.var(ddof=1) for each in seeded)) / count
    # The fewest degrees of freedom, since one instance can hold nearly all the variance.
    reach = stdtrit(min(map(len, seeded)) - 1, 0.975) * error
    return mean, (_unshifted(centre - reach), _unshifted(centre + reach))


def _unshifted(log: float) -> float:
    return max(float(np.exp(log)) - SHIFT, 0.0)
