"""The limits on the generalized entropy index."""

from dataclasses import dataclass
from math import inf
from typing import NamedTuple

from ermopt.formulations.problems.entropy import Entropy
from ermopt.formulations.settings import number
from ermopt.instances.errors import InputError


@dataclass(frozen=True)
class Fairness:
    """The most that the index, and perhaps its between-group term, may be."""

    entropy: Entropy
    gamma: float
    between_gamma: float | None = None

    def __post_init__(self) -> None:
        object.__setattr__(self, "gamma", number(self.gamma, "gamma"))
        if self.between_gamma is not None:
            number(self.between_gamma, "between_gamma")
        if self.entropy.ratio == 1 and not self.entropy.alpha:
            raise InputError(
                "With alpha = 0 and a = c, one false negative makes the index infinite; raise c."
            )

    @property
    def gammas(self) -> Gammas:
        """Both limits, with infinity for none."""
        return Gammas(self.gamma, inf if self.between_gamma is None else self.between_gamma)


class Gammas(NamedTuple):
    """The most that the index and the between-group term may be."""

    index: float  # type: ignore[assignment]
    between: float = inf


def slack(limit: float) -> float:
    """Return by how much rounding may take a figure past its limit."""
    return 1e-9 * limit + 1e-15
