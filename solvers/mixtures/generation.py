"""Column generation: the one loop by which any class is mixed under any limits.

A master mixes the rules found so far, and prices the limits. A pricer looks in the class for rules
that are cheaper at those prices. The masters are the hull, Hedge and two LPs.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

from ermopt.formulations.classifiers.classifier import Classifier
from ermopt.formulations.problems.candidates import Candidates, Prices
from ermopt.formulations.problems.problem import Problem
from ermopt.instances.arrays import Array


@dataclass(frozen=True, eq=False)
class Mix:
    """Weights on some candidates, and the prices that go with them.

    If errors do not count in those prices, the candidates cannot meet the limits.
    """

    members: Array
    weights: Array
    prices: Prices
    claim: str = "optimal"
    figures: dict[str, float] = field(default_factory=dict)
    trace: dict[str, Array] = field(default_factory=dict)


class Column(NamedTuple):
    """A rule's outcome for each row, and the way to make the rule."""

    outcomes: Array
    rule: Callable[[], Classifier]

    @classmethod
    def of(cls, problem: Problem, rule: Classifier) -> Column:
        """Run a rule on a problem's sample."""
        return cls(problem.outcomes(rule), lambda: rule)


class Pricer(ABC):
    """A class of rules, as far as column generation needs to know it.

    Attributes
    ----------
    candidates : Candidates
        The rules found so far.
    cut_short : bool
        Whether time ran out while it could still find better ones.
    """

    candidates: Candidates
    cut_short = False

    @abstractmethod
    def improve(self, prices: Prices) -> bool:
        """Look for rules that are cheaper at some prices; return whether to mix again."""


type Master = Callable[[Candidates], Mix]


def generate(pricer: Pricer, master: Master) -> Mix:
    """Alternate between mixing and pricing, until no rule would improve the mixture."""
    mix = master(pricer.candidates)
    while pricer.improve(mix.prices):
        mix = master(pricer.candidates)
    return mix
