"""The classifiers that fair ERM mixes, and their mixtures."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ermopt.formulations.advice import Change, Ladder, Reason, typed
from ermopt.formulations.classifier import Classifier
from ermopt.formulations.describe import printable
from ermopt.formulations.menu import CANDIDATE
from ermopt.instances.arrays import Array
from ermopt.instances.columns import plain
from ermopt.instances.errors import InputError
from ermopt.instances.frames import Schema
from ermopt.instances.reporting import Relation
from ermopt.instances.table import Table


@dataclass(frozen=True)
class Threshold(Classifier):
    """Accepts a score of at least `cutoff`, and refuses a blank or a code for one."""

    score: str
    cutoff: float
    blank_codes: tuple[float, ...] = ()

    @property
    def columns(self) -> list[str]:
        return [self.score]

    def accepts(self, table: Table) -> Array:
        return table.select(self.columns)[0].without(self.blank_codes).numeric() >= self.cutoff

    def reason(self, person: Table) -> Reason:
        now, accepted = person.select(self.columns)[0][0], bool(self.accepts(person)[0])
        changes: list[Change] = []
        if not accepted:
            spread = abs(self.cutoff) or 1
            ladder = Ladder(1, self.cutoff - spread, self.cutoff + spread, None)
            least = ladder.least(lambda scores: scores >= self.cutoff, np.nan)
            changes.append({self.score: (now, plain(self.cutoff if least is None else least))})
        return Reason(accepted, f"{self.score} is {typed(now)}, and the rule is {self}", changes)

    def __str__(self) -> str:
        return printable(f"{self.score} >= {self.cutoff:.10g}")


@dataclass(frozen=True)
class ColumnRule(Classifier):
    """Repeats the decision in a column."""

    name: str

    @property
    def columns(self) -> list[str]:
        return [self.name]

    def accepts(self, table: Table) -> Array:
        return table[self.name].binary(CANDIDATE)

    def __str__(self) -> str:
        return f"candidate {self.name!r}"


@dataclass(frozen=True, eq=False)
class Fitted(Classifier):
    """A scikit-learn classifier, fitted with false positives weighted 1 + t and negatives 1 - t."""

    estimator: Any
    schema: Schema
    tilt: float

    @property
    def columns(self) -> list[str]:
        return list(self.schema.names)

    def accepts(self, table: Table) -> Array:
        return self.decide(self.schema.input(table))

    def decide(self, X: Any) -> Array:
        """Apply the estimator to input in its own form."""
        return np.asarray(self.estimator.predict(X) == 1)

    def __str__(self) -> str:
        return f"{type(self.estimator).__name__} at t = {self.tilt:.4g}"


@dataclass(frozen=True, eq=False, repr=False)
class Mixture(Classifier):
    """A distribution over classifiers. Its error and index are means over one draw for everybody.

    A member can break a limit that the mean meets, so `single` makes the decisions.

    Attributes
    ----------
    drawn : int
        The member that the problem's seed draws.
    single : Classifier, optional
        The best single rule found that meets every limit.
    by_draw : bool
        Whether the drawn member decides, as in a mixture that was stored without `single`.
    """

    members: tuple[Classifier, ...]
    weights: Array
    drawn: int
    single: Classifier | None = None
    by_draw: bool = False

    @classmethod
    def of(
        cls, members: tuple[Classifier, ...], weights: Array, seed: int, single: Classifier | None
    ) -> "Mixture":
        """Mix classifiers."""
        return cls(members, weights, _drawn(weights, seed), single)

    def draw(self, seed: int | None = None) -> Classifier:
        """Draw one member for everybody, as Jin and Lee do; by default with the problem's seed."""
        return self.members[self.drawn if seed is None else _drawn(self.weights, seed)]

    @property
    def deciding(self) -> Classifier:
        """The rule behind `predict`."""
        if self.by_draw:
            return self.draw()
        if self.single is None:
            raise InputError(
                "No single rule was found that meets every limit, so only the mixture's mean does; "
                "to decide by one member all the same, use draw(seed), or predict --draw."
            )
        return self.single

    @property
    def holds_records(self) -> bool:  # type: ignore[override]
        return any(rule.holds_records for rule in (*self.members, self.single) if rule)

    @property
    def columns(self) -> list[str]:
        return self.deciding.columns

    def accepts(self, table: Table) -> Array:
        return self.deciding.accepts(table)

    def admits(self, table: Table) -> Array:
        return self.deciding.admits(table)

    def respond(self, table: Table) -> tuple[Array, Table]:
        return self.deciding.respond(table)

    def unseen(self, X: Any) -> Array:
        return self.deciding.unseen(X)

    def reason(self, person: Table) -> Reason:
        return self.deciding.reason(person)

    def loopholes(self, relation: Relation) -> int:
        return sum(rule.loopholes(relation) for rule in (*self.members, self.single) if rule)

    def finished(self) -> "Mixture":
        return self._each("finished")

    def unfilled(self) -> "Mixture":
        return self._each("unfilled")

    def _each(self, method: str) -> "Mixture":
        rules = {id(rule): rule for rule in (*self.members, self.single) if rule}
        made = {key: getattr(rule, method)() for key, rule in rules.items()}
        members = tuple(made[id(member)] for member in self.members)
        return replace(self, members=members, single=made.get(id(self.single)))

    def __repr__(self) -> str:
        if len(self.members) == 1:
            return str(self.members[0])
        decider = "the best single rule found decides" if self.single else "only a draw can decide"
        return f"a mixture of {len(self.members)} rules; " + (
            "the one drawn decides" if self.by_draw else decider
        )


def _drawn(weights: Array, seed: int) -> int:
    return int(np.random.default_rng(seed).choice(len(weights), p=weights))
