"""The generalized entropy index of Jin and Lee."""

from dataclasses import dataclass
from functools import cached_property
from math import inf, log, sqrt
from typing import Any

import numpy as np

from ermopt.formulations.settings import number, probability
from ermopt.instances.arrays import Array
from ermopt.instances.errors import InputError
from ermopt.instances.sample import Sample, as_labels, as_weights
from ermopt.instances.tables.columns import Column
from ermopt.instances.tables.table import refuse_misaligned

_GOLDEN = (sqrt(5) - 1) / 2


def divergence(u: Any, alpha: float, ratio: Any = None) -> Array:
    r"""Return the paper's :math:`f_\alpha(1 + u)` less its tangent at 1, which averages to 0.

    .. math:: \varphi(u) = \frac{(1 + u)^\alpha - 1 - \alpha u}{\alpha (\alpha - 1)}

    It is accurate for alpha near 0 and 1 and for tiny u; for u near -1, give `ratio` = 1 + u too.
    """
    u = np.atleast_1d(np.asarray(u, float))
    with np.errstate(all="ignore"):
        logs = np.log1p(u) if ratio is None else np.where(u < -0.5, np.log(ratio), np.log1p(u))
        if alpha < 0.5:
            values: Array = (_expm1_over(logs, alpha) - u) / (alpha - 1)
        else:
            values = (
                (1 + u if ratio is None else ratio) * _expm1_over(logs, alpha - 1) - u
            ) / alpha
            values[logs == -inf] = 1 / alpha
    small = np.abs(u) < 0.005 / max(alpha, 1)
    if small.any():
        tiny = u[small]
        series = 1.0
        for k in range(8, 2, -1):
            series = 1 + (alpha - k + 1) / k * tiny * series
        values[small] = tiny * tiny / 2 * series
    return values


def _expm1_over(logs: Array, power: float) -> Array:
    return np.asarray(np.expm1(power * logs) / power) if abs(power) > 1e-200 else logs


def least_between(function: Any, low: Array, high: Array) -> Array:
    """Minimise a unimodal function on several intervals at once, by golden section."""
    for _ in range(44):
        step = (high - low) * _GOLDEN
        left, right = function(np.stack([high - step, low + step]))
        low, high = (
            np.where(left < right, low, high - step),
            np.where(left < right, low + step, high),
        )
    return np.asarray(function((low + high) / 2))


@dataclass(frozen=True)
class Entropy:
    """The index of order `alpha`, for benefits ``a * (prediction - label) + c``.

    References
    ----------
    Jin and Lee, *A Fair Empirical Risk Minimization with Generalized Entropy*, Sections 2.1 and
    2.2.

    Examples
    --------
    >>> ermopt.Entropy(alpha=2, a=1, c=1).of_shares(0.25, 0.25)
    array([0.25])
    """

    alpha: float = 2.0
    a: float = 1.0
    c: float = 1.0

    def __post_init__(self) -> None:
        if number(self.alpha, "alpha") > 100:
            raise InputError(
                f"alpha is {self.alpha!r}, at which the index overflows; use 0 to 100."
            )
        if number(self.a, "a", strict=True) > number(self.c, "c", strict=True):
            raise InputError(
                f"a is {self.a!r} and c is {self.c!r}, so a benefit "
                "would be negative; make c at least a."
            )

    @property
    def ratio(self) -> float:
        """r = a / c, through which alone the index depends on the two."""
        return self.a / self.c

    @cached_property
    def slopes(self) -> tuple[float, float]:
        """What a first false positive and a first false negative add, per share.

        These are the costs of the paper's Theorem 4.3, corrected.
        """
        up, down = divergence([self.ratio, -self.ratio], self.alpha)
        return float(up), float(down)

    def of_shares(self, p: Any, q: Any) -> Array:
        r"""Return the index when shares p and q are false positives and false negatives.

        .. math:: I = \frac{p \varphi(r) + q \varphi(-r) - \varphi(r d)}{(1 + r d)^\alpha},
                  \quad d = p - q
        """
        up, down = self.slopes
        shift = self.ratio * np.subtract(p, q)
        with np.errstate(all="ignore"):
            refused = np.multiply(q, down) if down < inf else np.where(q > 0, inf, 0)
            spread = p * up + refused - divergence(shift, self.alpha)
            # With no benefit at all, everyone is equal: fmax turns that 0 / 0 into 0.
            return np.asarray(
                np.fmax(spread / (1 + shift) ** self.alpha if self.alpha else spread, 0)
            )

    @cached_property
    def maximum(self) -> float:
        """The largest index there is. It is reached when everyone is misclassified."""
        if self.ratio == 1:
            return 1 / (self.alpha * (1 - self.alpha)) if 0 < self.alpha < 1 else inf
        return -float(
            least_between(lambda p: -self.of_shares(p, 1 - p), np.zeros(1), np.ones(1))[0]
        )

    @property
    def printed_maximum(self) -> float:
        """The paper's formula for `maximum`, which is too large, or negative if 0 < alpha < 1."""
        alpha = self.alpha
        spread = (self.c + self.a) / (self.c - self.a) if self.ratio < 1 else inf
        if alpha == 1:
            return (self.c + self.a) * log(self.c + self.a)
        return float((spread**alpha - 1) / (alpha * (alpha - 1))) if alpha else log(spread)

    @property
    def psi(self) -> float:
        """The constant of the paper's Theorem 3.4, for a whole alpha and c - a >= 1."""
        k = self.alpha
        a = self.a
        low = self.c - self.a
        high = self.c + self.a
        if k % 1 or low < 1:
            raise InputError("The deviation bound needs a whole alpha and c - a >= 1; change them.")
        if k == 1:
            return (high / low) ** 2 * log(high) + 2 * a / low - log(low)
        return (
            float(((1 + 2 * a * k / low) * (high / low) ** k - 1) / (k * (k - 1)))
            if k
            else 4 * a / low
        )


def entropy_of_benefits(benefits: Any, alpha: float = 2, weights: Any = None) -> float:
    r"""Return the generalized entropy index of benefits that are not negative.

    .. math:: I_\alpha = \frac{1}{\alpha (\alpha - 1)} \, \mathbb{E}\big[(b / \mu)^\alpha - 1\big]

    with its limits, the mean log deviation and Theil's index, at alpha = 0 and 1.

    References
    ----------
    Jin and Lee, *A Fair Empirical Risk Minimization with Generalized Entropy*, Definition 2.1.

    Examples
    --------
    >>> ermopt.entropy_of_benefits([1, 3], alpha=2)
    0.125
    """
    column = Column.of(benefits, "benefits")
    values = column.numeric()
    shares = as_weights(weights, len(column))
    column.refuse(~(values >= 0), "is not a benefit; give numbers of 0 or more.")
    if not 0 < len(values) == len(shares):
        raise InputError(f"There are {len(values)} benefits and {len(shares)} weights; match them.")
    values = values[shares > 0]
    shares = shares[shares > 0] / shares.sum()
    alpha = Entropy(alpha).alpha
    if values.min() == values.max():
        return 0.0
    values = np.ldexp(values, -np.frexp(values.max())[1])
    mean = shares @ values
    deviations = values - mean
    deviations -= shares @ deviations  # what rounding the mean left over
    return float(shares @ divergence(np.maximum(deviations / mean, -1), alpha, values / mean))


def entropy_of_counts(
    correct: float,
    false_positives: float,
    false_negatives: float,
    alpha: float = 2,
    a: float = 1,
    c: float = 1,
) -> float:
    """Return `generalized_entropy` from the numbers, or weights, of each kind of decision.

    References
    ----------
    Jin and Lee, *A Fair Empirical Risk Minimization with Generalized Entropy*, Section 2.2.

    Examples
    --------
    >>> ermopt.entropy_of_counts(correct=2, false_positives=1, false_negatives=1)
    0.25
    """
    Entropy(alpha, a, c)
    return entropy_of_benefits(
        [c, c + a, c - a], alpha, [correct, false_positives, false_negatives]
    )


def generalized_entropy(
    y_true: Any, y_pred: Any, alpha: float = 2, a: float = 1, c: float = 1, weights: Any = None
) -> float:
    r"""Return how unequally decisions treat individuals; 0 is equal treatment.

    .. math:: b_i = a \, (\hat y_i - y_i) + c, \quad
              I_\alpha = \frac{1}{\alpha (\alpha - 1)} \, \mathbb{E}\big[(b / \mu)^\alpha - 1\big]

    Parameters
    ----------
    y_true, y_pred : arrays of 0 and 1
        1 is the outcome that people want.
    alpha : float
        From 0 to 100. The larger it is, the more the index weighs the best-off.
    a, c : float
        With ``0 < a <= c``. If they are equal, alpha = 0 and any false negative give infinity.
    weights : array, optional

    References
    ----------
    Jin and Lee, *A Fair Empirical Risk Minimization with Generalized Entropy*, Definition 2.1 and
    Section 2.2.

    Examples
    --------
    >>> ermopt.generalized_entropy([1, 0, 0, 1], [1, 1, 0, 0])
    0.25
    """
    refuse_misaligned({"y_true": y_true, "y_pred": y_pred, "weights": weights})
    accepted = as_labels(y_pred, "y_pred")
    sample = Sample(accepted, as_labels(y_true, "y_true"), weights)
    correct = float(sample.weights[accepted == sample.y].sum())
    return entropy_of_counts(correct, *sample.mistakes(accepted), alpha, a, c)


def deviation_bound(
    rows: int, alpha: float, a: float, c: float, delta: float = 0.05, classifiers: int = 1
) -> float:
    r"""Bound how far a sample's index is from the population's, with probability 1 - delta.

    .. math:: \psi_\alpha(a, c) \sqrt{\ln(4 |H| / \delta) / 2n}

    The paper's proof covers one fixed classifier. For a learned one use held-out rows, or give the
    number of `classifiers` in a class fixed beforehand.

    References
    ----------
    Jin and Lee, *A Fair Empirical Risk Minimization with Generalized Entropy*, Theorem 3.4.

    Examples
    --------
    >>> round(ermopt.deviation_bound(100_000, alpha=0, a=5, c=8), 4)
    0.0312
    """
    risk = probability(delta) / number(classifiers, "classifiers", 1)
    return Entropy(alpha, a, c).psi * sqrt(log(4 / risk) / (2 * number(rows, "rows", 1)))
