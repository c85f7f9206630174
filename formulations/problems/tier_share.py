"""The limit on the share of people at or above a tier."""

from dataclasses import KW_ONLY, dataclass, replace
from numbers import Integral
from typing import Any

import numpy as np

from ermopt.formulations.classifiers.graded import Name, Scale
from ermopt.formulations.problems.constraints import ApprovalRate, Constraint, Limit
from ermopt.instances.errors import InputError, listing
from ermopt.instances.sample import Sample


@dataclass(frozen=True)
class TierShare(Constraint):
    r"""Limit the share of people at or above a tier k, :math:`\sum_i w_i [f_i \ge k] / \sum_i w_i`.

    Parameters
    ----------
    tier : str or number
        Its name if the tiers have names; else its position, from 0.
    at_least, at_most : float, optional

    Examples
    --------
    >>> costs = [[0, 1, 2], [2, 1, 0], [2, 1, 0], [2, 1, 0]]
    >>> cap = ermopt.TierShare(2, at_most=0.25)
    >>> problem = ermopt.TierERM([1, 2, 3, 4], costs, ["understate"], constraints=[cap])
    >>> ermopt.solve(problem).classifier.predict([1, 2, 3, 4])
    array([0, 1, 1, 2])
    """

    tier: Name
    _: KW_ONLY
    at_least: float | None = None
    at_most: float | None = None

    def __post_init__(self) -> None:
        if isinstance(self.tier, np.generic):
            object.__setattr__(self, "tier", self.tier.item())
        self._check_limits("at_least", "at_most")

    def statement(self) -> dict[str, Any]:
        return super().statement() | {"kind": "tier_share"}

    @property
    def quantity(self) -> str:
        """What it limits, in words."""
        return f"share from tier {self.tier} up"

    def position(self, scale: Scale) -> int:
        """Find its tier. It is an error to limit the lowest, as everyone is at or above that."""
        tiers = scale.tiers
        is_name = bool(scale.names) or isinstance(self.tier, Integral)
        if isinstance(self.tier, bool) or not is_name or self.tier not in tiers[1:]:
            raise InputError(
                f"A share is limited from tier {self.tier!r}; name one above the lowest: "
                f"{listing(tiers[1:])}."
            )
        return list(tiers).index(self.tier)

    def limits(self, sample: Sample) -> list[Limit]:
        """State it on the marks of the rows that are at or above its tier."""
        rate = ApprovalRate(at_least=self.at_least, at_most=self.at_most)
        return [replace(limit, quantity=self.quantity) for limit in rate.limits(sample)]
