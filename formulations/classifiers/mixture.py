"""A distribution over classifiers."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ermopt.formulations.classifiers.advice import Reason
from ermopt.formulations.classifiers.classifier import Classifier
from ermopt.formulations.classifiers.linear_response import LinearResponse
from ermopt.formulations.classifiers.sql.dialects import Dialect
from ermopt.formulations.stored.schema import (
    FLAG,
    REALS,
    WHOLE,
    many,
    optional,
    record,
    require,
    stored,
)
from ermopt.instances.arrays import Array
from ermopt.instances.errors import InputError
from ermopt.instances.reporting.binding import Relation
from ermopt.instances.reporting.encoding import Encoding
from ermopt.instances.tables.table import Table


@stored(
    "mixture",
    members=many(record(Classifier)),
    weights=REALS,
    drawn=WHOLE,
    single=optional(record(Classifier)),
    by_draw=FLAG,
)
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

    def __post_init__(self) -> None:
        require(0 <= self.drawn < len(self.members) == len(self.weights), "it has no such member")
        require(
            self.weights.min() >= 0 and abs(self.weights.sum() - 1) <= 1e-12,
            "its weights are no distribution",
        )
        require(self.weights[self.drawn] > 0, "the member drawn has no weight")
        require(not (self.by_draw and self.single), "both a draw and a single rule decide")
        require(
            not any(isinstance(rule, Mixture) for rule in self.rules), "it holds another mixture"
        )

    @property
    def rules(self) -> list[Classifier]:
        """The members and the single rule, each once."""
        return list({id(rule): rule for rule in (*self.members, self.single) if rule}.values())

    @property
    def estimator(self) -> Any:
        """For a learner, the fitted scikit-learn classifier behind `predict`."""
        return self.deciding.estimator  # type: ignore[attr-defined]

    @classmethod
    def of(
        cls, members: tuple[Classifier, ...], weights: Array, seed: int, single: Classifier | None
    ) -> Mixture:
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
    def holds_records(self) -> bool:
        return any(rule.holds_records for rule in self.rules)

    @property
    def columns(self) -> list[str]:
        return self.deciding.columns

    def _predict(self, table: Table) -> Array:
        return self.deciding._predict(table)

    def _outcome(self, table: Table) -> Array:
        return self.deciding._outcome(table)

    def respond(self, table: Table) -> tuple[Array, Table]:
        return self.deciding.respond(table)

    def cost_of_approval(self, X: Any) -> Array:
        return self.deciding.cost_of_approval(X)

    def response_to(self, moves: Encoding) -> LinearResponse | None:
        return self.deciding.response_to(moves)

    @property
    def limit_columns(self) -> list[str]:
        return self.deciding.limit_columns

    def _shortfalls(self, table: Table) -> Array:
        return self.deciding._shortfalls(table)

    def _joint_shortfalls(self, table: Table) -> Array:
        return self.deciding._joint_shortfalls(table)

    def outputs(self, X: Any) -> Table:
        return self.deciding.outputs(X)

    def _sql(self, dialect: Dialect) -> str:
        return self.deciding._sql(dialect)

    def _score_sql(self, dialect: Dialect) -> str:
        return self.deciding._score_sql(dialect)

    def _probability_sql(self, dialect: Dialect) -> str:
        return self.deciding._probability_sql(dialect)

    def unseen(self, X: Any) -> Array:
        return self.deciding.unseen(X)

    def reason(self, person: Table) -> Reason:
        return self.deciding.reason(person)

    def ic_violations(self, relation: Relation) -> int:
        return sum(rule.ic_violations(relation) for rule in self.rules)

    def for_storage(self) -> Mixture:
        return self._each("for_storage")

    def unfilled(self) -> Mixture:
        return self._each("unfilled")

    def _each(self, method: str) -> Mixture:
        made = {id(rule): getattr(rule, method)() for rule in self.rules}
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
