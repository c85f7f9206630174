"""The classifiers that fair ERM mixes, and their mixtures."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ermopt.formulations.classifier import Classifier
from ermopt.formulations.menu import CANDIDATE
from ermopt.instances.arrays import Array
from ermopt.instances.reporting import Relation
from ermopt.instances.table import Table


@dataclass(frozen=True)
class Threshold(Classifier):
    """Accepts a score of at least `cutoff`, and refuses a blank."""

    score: str
    cutoff: float

    @property
    def columns(self) -> list[str]:
        return [self.score]

    def accepts(self, table: Table) -> Array:
        return table.select(self.columns)[0].numeric() >= self.cutoff

    def __str__(self) -> str:
        return f"{self.score} >= {self.cutoff:.10g}"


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
    names: tuple[str, ...]
    tilt: float

    @property
    def columns(self) -> list[str]:
        return list(self.names)

    def accepts(self, table: Table) -> Array:
        return np.asarray(
            self.estimator.predict(as_input(table, self.columns, self.estimator)) == 1
        )

    def __str__(self) -> str:
        return f"{type(self.estimator).__name__} at t = {self.tilt:.4g}"


def as_input(table: Table, names: list[str], estimator: Any) -> Any:
    """Return columns as an estimator takes them: numbers; or for a pipeline, a frame by name."""
    table = Table.of(dict(zip(names, table.select(names), strict=True)))
    if hasattr(estimator, "steps") and not table.unnamed:
        return table.to_frame()
    return np.column_stack([c.numeric("encode it, or give a pipeline that does") for c in table])


@dataclass(frozen=True, eq=False, repr=False)
class Mixture(Classifier):
    """A distribution over classifiers, of which one was drawn, once, to decide for everybody.

    Its error and index are the means over that draw. The drawn member's own may be higher.
    """

    members: tuple[Classifier, ...]
    weights: Array
    drawn: int

    @classmethod
    def draw(cls, members: tuple[Classifier, ...], weights: Array, seed: int) -> "Mixture":
        """Mix classifiers, and draw one."""
        return cls(
            members, weights, int(np.random.default_rng(seed).choice(len(members), p=weights))
        )

    @property
    def columns(self) -> list[str]:
        return self.members[self.drawn].columns

    def accepts(self, table: Table) -> Array:
        return self.members[self.drawn].accepts(table)

    def admits(self, table: Table) -> Array:
        return self.members[self.drawn].admits(table)

    def respond(self, table: Table) -> tuple[Array, Table]:
        return self.members[self.drawn].respond(table)

    def loopholes(self, relation: Relation) -> int:
        return sum(member.loopholes(relation) for member in self.members)

    def finished(self) -> "Mixture":
        return replace(self, members=tuple(member.finished() for member in self.members))

    def unfilled(self) -> "Mixture":
        return replace(self, members=tuple(member.unfilled() for member in self.members))

    def __repr__(self) -> str:
        if len(self.members) == 1:
            return str(self.members[0])
        return f"a mixture of {len(self.members)} rules, of which the one drawn decides"
