"""What the rules share whose outcome is a tier or an amount."""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, override

import numpy as np

from ermopt.formulations.classifiers.advice import Reason
from ermopt.formulations.classifiers.classifier import Classifier
from ermopt.formulations.classifiers.sql.dialects import Dialect, dialect_for
from ermopt.formulations.classifiers.sql.layout import bracketed, finished
from ermopt.formulations.stored.schema import CELL, FLAG, REAL, many, require, stored
from ermopt.instances.arrays import Array
from ermopt.instances.errors import InputError
from ermopt.instances.reporting.binding import Relation
from ermopt.instances.reporting.encoding import Encoding
from ermopt.instances.tables.table import Table

type Name = str | int | float


@stored("scale", least=REAL, greatest=REAL, tiered=FLAG, names=many(CELL))
@dataclass(frozen=True)
class Scale:
    """The outcomes that there are: every amount in a range, or tiers 0, 1, ..., with any names."""

    least: float
    greatest: float
    tiered: bool = False
    names: tuple[Name, ...] = ()

    def __post_init__(self) -> None:
        require(self.least <= self.greatest, "its least outcome is over its greatest")
        if self.tiered:
            require(self.least == 0 and self.greatest % 1 == 0, "its tiers are not 0, 1, ...")
        require(len(self.names) in (0, self.count), "it has not one name a tier")

    @property
    def noun(self) -> str:
        """What the outcomes are."""
        return "tiers" if self.tiered else "amounts"

    @property
    def count(self) -> int:
        """How many tiers there are; 0 for amounts."""
        return int(self.greatest) + 1 if self.tiered else 0

    @property
    def tiers(self) -> Sequence[Name]:
        """The tiers as `predict` gives them."""
        return self.names or range(self.count)

    def rule_of_its_kind(self, rule: Classifier) -> GradedRule:
        """Return a rule that gives amounts if these are amounts, or else just these tiers."""
        if not isinstance(rule, GradedRule) or rule.scale.tiered != self.tiered:
            raise InputError(f"This problem needs a rule that gives {self.noun}; give one.")
        if self.tiered and rule.scale != self:
            raise InputError("The rule's tiers are not the problem's; give the same in both.")
        return rule

    def nearest(self, values: Array) -> Array:
        """Return the outcome nearest to each value. It never falls as the value rises."""
        clipped = np.clip(values, self.least, self.greatest)
        return np.asarray(np.rint(clipped) if self.tiered else clipped)

    def shown(self, levels: Array) -> Array:
        """Put outcomes in the user's terms: amounts, or tiers by name or position."""
        if not self.tiered:
            return levels
        positions = levels.astype(np.int64)
        if not self.names:
            return positions
        return np.array(self.names)[positions]


class GradedRule(Classifier):
    """A published rule that gives a tier or an amount. Everyone wants more.

    Its `levels` are those outcomes as numbers, a tier's being its position.
    """

    scale: Scale

    @abstractmethod
    def levels(self, table: Table, truthful: bool = True) -> Array:
        """Return what reports get; or if not `truthful`, what people get once they respond."""

    @override
    def predict(self, X: Any) -> Array:
        """Apply the rule to what people report, giving tiers or amounts."""
        return self.scale.shown(self.levels(Table.of(X)))

    @override
    def outcome(self, X: Any) -> Array:
        """Return what people with these true features get once they respond."""
        return self.scale.shown(self.levels(Table.of(X), truthful=False))

    @override
    def _predict(self, table: Table) -> Array:
        raise self.is_not_yes_or_no()

    @override
    def reason(self, person: Table) -> Reason:
        raise self.is_not_yes_or_no()

    def is_not_yes_or_no(self) -> InputError:
        """Return the error for a feature that needs approvals."""
        return InputError(
            f"This needs a rule that approves or refuses, and this one gives {self.scale.noun}; "
            "use predict."
        )

    @override
    def to_sql(self, dialect: str | None = None, output: str = "decision") -> str:
        """Return `predict` as one SQL expression on the rule's columns."""
        if output != "decision":
            return super().to_sql(dialect, output)
        return finished(bracketed(self._outcome_sql(dialect_for(dialect, self.columns))))

    def _outcome_sql(self, dialect: Dialect) -> str:
        raise InputError(f"An exact rule for {self.scale.noun} has no SQL; use a rule from fit.")

    @override
    def _lacks(self, output: str) -> InputError:
        return InputError(f"This rule gives {self.scale.noun}, and no {output}; leave that out.")


def yes_or_no(rule: Classifier) -> Classifier:
    """Return a rule, for code that takes what it gives as approvals."""
    if isinstance(rule, GradedRule):
        raise rule.is_not_yes_or_no()
    return rule


class GradedTableRule(GradedRule):
    """A graded rule that can only rise in an encoding's coordinates."""

    encoding: Encoding

    @abstractmethod
    def _of_reports(self, columns: list[Array]) -> Array:
        """Return the levels of reports, given by column, whatever blanks they have."""

    @property
    @override
    def columns(self) -> list[str]:
        return self.encoding.names

    @property
    @override
    def expects(self) -> Encoding | None:
        return None if self.encoding.transitive else self.encoding

    @override
    def levels(self, table: Table, truthful: bool = True) -> Array:
        encoding = self.encoding
        if truthful or self.expects is None:
            columns = encoding.columns(table)
        else:
            columns = list(encoding.best_reports(encoding.people(table)).T)
        levels = np.full(len(table), float(self.scale.least))
        if len(rows := np.flatnonzero(~encoding.lacking(columns))):
            levels[rows] = self._of_reports([values[rows] for values in columns])
        return levels

    @override
    def respond(self, table: Table) -> tuple[Array, Table]:
        if self.expects is None:
            return super().respond(table)
        liars = np.flatnonzero(self.levels(table, truthful=False) > self.levels(table))
        people = table.take(liars)
        best = self.encoding.best_reports(self.encoding.people(people))
        return liars, self.encoding.reports(best, people)

    @override
    def ic_violations(self, relation: Relation) -> int:
        same = isinstance(relation, Encoding) and relation.closure().same_moves(self.encoding)
        return int(not same) + self.descents()

    @abstractmethod
    def descents(self) -> int:
        """Count the places at which it could fall as a coordinate rises."""
