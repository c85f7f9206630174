"""Which reports a budget lets people make."""

from dataclasses import dataclass
from math import inf

import numpy as np

from ermopt.formulations.classes.scorecards.definition import Scorecards
from ermopt.formulations.problems.problem import Problem
from ermopt.instances.arrays import Array
from ermopt.instances.reporting.encoding import Encoding
from ermopt.instances.tables.rows import distinct_rows

_ROUNDING = 1e-9  # of the budget: a report that spends all of it is computed in floats
_CELLS_AT_ONCE = 4_000_000


@dataclass(frozen=True, eq=False)
class Spending:
    """A `Budget` on a table's columns. Leaving a value blank costs nothing.

    Attributes
    ----------
    reach : ndarray
        How far the whole budget would move each column.
    """

    encoding: Encoding
    reach: Array
    norm: float

    @classmethod
    def of(cls, problem: Problem) -> Spending | None:
        """Return a problem's budget, if it has one."""
        cards = problem.hypotheses
        encoding = problem.relation
        if isinstance(cards, Scorecards) and cards.budget and isinstance(encoding, Encoding):
            return cls(encoding, cards.budget.reach(encoding.names), cards.budget.norm)
        return None

    def share(self, truths: Array, reports: Array) -> Array:
        """Return the share of the budget that each report takes."""
        changes = np.nan_to_num(reports - truths) / self.reach
        return np.asarray(np.linalg.norm(changes, self.norm, axis=1))

    def limits(self, truths: Array, reports: Array, column: int) -> tuple[Array, Array]:
        """Return the least and greatest value of a column that the other changes leave open."""
        others = reports.copy()
        others[:, column] = truths[:, column]
        left = np.ones(len(truths))
        if self.norm < inf:
            left = np.maximum(1 - self.share(truths, others) ** self.norm, 0) ** (1 / self.norm)
        room = left * self.reach[column]
        if self.encoding.features[column].move.order:
            room = np.floor(room)  # there is nothing between two levels
        return truths[:, column] - room, truths[:, column] + room

    def witness(self, relation: Encoding, people: Array, reports: Array) -> Array:
        """For each person, return one of `reports` that they can make and afford, or -1."""
        found = np.full(len(people), -1)
        hopeful = np.flatnonzero(relation.witness(people, reports) >= 0)
        if not len(hopeful):
            return found
        distinct = distinct_rows(reports)[0]
        choices = reports[distinct]
        step = max(_CELLS_AT_ONCE // choices.size, 1)
        for start in range(0, len(hopeful), step):
            block = hopeful[start : start + step]
            who, what = relation.pairs(people[block], choices, "audit fewer rows")
            truths = people[block[who], : len(self.reach)]
            affordable = self.share(truths, choices[what]) <= 1 + _ROUNDING
            found[block[who[affordable]]] = distinct[what[affordable]]
        return found
