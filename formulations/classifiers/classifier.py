"""What every classifier can do."""

from abc import ABC, abstractmethod
from numbers import Integral
from typing import Any

import numpy as np

from ermopt.formulations.classifiers.advice import Reason
from ermopt.formulations.classifiers.linear_response import LinearResponse
from ermopt.formulations.classifiers.sql.dialects import Dialect, dialect_for
from ermopt.formulations.classifiers.sql.layout import bracketed, decision, finished
from ermopt.instances.arrays import Array
from ermopt.instances.errors import InputError, suggestion
from ermopt.instances.reporting.binding import Relation
from ermopt.instances.reporting.encoding import Encoding
from ermopt.instances.reporting.network import Network
from ermopt.instances.tables.columns import Column
from ermopt.instances.tables.levels import replaced
from ermopt.instances.tables.table import Table

OUTPUTS = ("decision", "score", "probability")
NOBODY_APPROVED = "the rule refuses everyone"


class Classifier(ABC):
    """A published rule. Its methods take arrays, data frames or dicts of columns.

    References
    ----------
    Zhang and Conitzer, *Incentive-Aware PAC Learning*, Section 2.2.

    Examples
    --------
    >>> rule = ermopt.solve(ermopt.examples.three_points()).classifier
    >>> rule.predict({"node": ["x2"]}), rule.outcome({"node": ["x2"]})
    (array([0]), array([1]))
    """

    @property
    def holds_records(self) -> bool:
        """Whether it is made of people's records, so that its file is kept private."""
        return False

    @property
    @abstractmethod
    def columns(self) -> list[str]:
        """The columns that the rule reads."""

    @property
    def expects(self) -> Relation | None:
        """The moves that `outcome` lets people make; None if it takes nobody to gain by any."""
        return None

    @property
    def limit_columns(self) -> list[str]:
        """The columns of people's own limits, which `outcome` and `report` read too."""
        return list(getattr(self.expects, "limit_columns", ()))

    @abstractmethod
    def _predict(self, table: Table) -> Array:
        """Apply the rule to reports, giving booleans."""

    def _outcome(self, table: Table) -> Array:
        """Return whether each person can make a report that the rule accepts."""
        return self._predict(table)

    def predict(self, X: Any) -> Array:
        """Apply the rule to what people report: 1 accepts and 0 refuses."""
        return self._predict(Table.of(X)).astype(np.int64)

    def outcome(self, X: Any) -> Array:
        r"""Return what people with these true features get once they respond.

        .. math:: \hat f(x) = \max_{x \to x'} f(x')
        """
        return self._outcome(Table.of(X)).astype(np.int64)

    def report(self, X: Any) -> Table:
        """Return the report that each person would make: the truth, unless a lie gets them in.

        Under a `Budget`, that lie is their cheapest.
        """
        table = Table.of(X)
        liars, lies = self.respond(table)
        if not len(liars):
            return Table(tuple(table.select(self.columns))) if self.columns else table
        pairs = zip(table.select(self.columns), lies, strict=True)
        return Table(tuple(replaced(truth, liars, lie) for truth, lie in pairs))

    def cost_of_approval(self, X: Any) -> Array:
        r"""Return what each person's cheapest approved report costs, whatever their budget is.

        .. math:: \min_{x \to x'} c(x' - x) \quad \text{with} \quad f(x') = 1

        It is inf if the moves allow no such report. Without a `Budget`, moves cost nothing.
        """
        table = Table.of(X)
        moves = self.expects
        if not isinstance(moves, Encoding) or moves.budget is None:
            return np.where(self._outcome(table), 0.0, np.inf)
        if (response := self.response_to(moves)) is None:
            raise self._lacks("cost of approval")
        return response.costs(table)

    def response_to(self, moves: Encoding) -> LinearResponse | None:
        """Return how people respond within some moves' budget; None unless the rule is linear.

        The moves are those of the rule's `columns`.
        """
        return None

    def unseen(self, X: Any) -> Array:
        """Mark the rows with a blank or a category, in a fixed column, that the sample lacked.

        Each is approved only if it would be with every value that the sample had. A new category
        in a withheld column is marked too, and is decided like any other report.
        """
        encoding = getattr(self, "encoding", getattr(self, "relation", None))
        if not isinstance(encoding, Encoding):
            return np.zeros(len(Table.of(X)), bool)
        return encoding.unseen_rows(X)

    def reasons(self, X: Any, most: int = 4) -> Table:
        """Name the columns that cost each refused row most, in ``reason_1``, ``reason_2``, ...

        A column costs what the row's score would gain if that column alone were at its best. If
        no column gains alone, those are named that hold the row back together. If no values at
        all would help, the one reason is ``the rule refuses everyone``.
        """
        if not isinstance(most, Integral) or not 1 <= most <= 1000:
            raise InputError(f"The number of reasons is {most!r}; ask for 1 to 1,000.")
        refused = np.flatnonzero(~self._predict(table := Table.of(X)))
        named = np.full((len(table), most), -1)
        if len(refused) and self.columns:
            costs = self._costs(table.take(refused))
            order = np.argsort(-costs, axis=1, kind="stable")[:, :most]
            named[refused, : order.shape[1]] = np.where(
                np.take_along_axis(costs, order, 1) > 0, order, -1
            )
        named[refused[named[refused, 0] < 0], 0] = len(self.columns)
        blank = np.full(len(table), np.nan)
        words = (*self.columns, NOBODY_APPROVED)
        return Table(
            tuple(Column(f"reason_{k + 1}", blank, codes, words) for k, codes in enumerate(named.T))
        )

    def _costs(self, refused: Table) -> Array:
        costs = self._shortfalls(refused)
        stuck = np.flatnonzero(~(costs > 0).any(axis=1))
        if len(stuck):
            costs[stuck] = self._joint_shortfalls(refused.take(stuck))
        return costs

    def _joint_shortfalls(self, table: Table) -> Array:
        """Rank the columns that hold back rows which no single column can help."""
        return np.zeros((len(table), len(self.columns)))

    def _shortfalls(self, table: Table) -> Array:
        """Return what each column alone costs each row."""
        if len(self.columns) == 1:
            return np.ones((len(table), 1))
        raise InputError(
            "This rule has no score to rank its columns by; use explain, or a rule from fit."
        )

    def outputs(self, X: Any) -> Table:
        """Return each row's ``score`` and, if the rule has one, its ``probability``."""
        raise self._lacks("score")

    def to_sql(self, dialect: str | None = None, output: str = "decision") -> str:
        """Return the rule as one SQL expression on its columns, with no subquery or alias.

        Parameters
        ----------
        dialect : {"sqlite", "duckdb", "postgres", "mysql", "spark"}, optional
            Without one, the text runs on SQLite, DuckDB and PostgreSQL alike.
        output : {"decision", "score", "probability"}
            The decision is what `predict` gives, and the others are those of `outputs`.

        Raises
        ------
        InputError
            If the rule has no such output, or the dialect cannot spell one of its columns.
        TooLargeError
            If the text would have over 1,000,000 characters.
        """
        if output not in OUTPUTS:
            raise InputError(f"The output is {output!r}; {suggestion(str(output), OUTPUTS)}")
        engine = dialect_for(dialect, self.columns)
        if output == "decision":
            return finished(decision(self._sql(engine)))
        write = self._score_sql if output == "score" else self._probability_sql
        return finished(bracketed(write(engine)))

    def _sql(self, dialect: Dialect) -> str:
        """Return the condition for approval."""
        raise InputError(f"This rule is {self}, which is code and has no SQL; use a rule from fit.")

    def _score_sql(self, dialect: Dialect) -> str:
        raise self._lacks("score")

    def _probability_sql(self, dialect: Dialect) -> str:
        raise self._lacks("probability")

    def _lacks(self, output: str) -> InputError:
        return InputError(f"This rule ({self}) gives no {output}; use a rule from fit.")

    def reason(self, person: Table) -> Reason:
        """Explain the decision on a table of one row."""
        return Reason(bool(self._predict(person)[0]), f"the rule is: {self}")

    def respond(self, table: Table) -> tuple[Array, Table]:
        """Return the rows that get in only by lying, and their lies."""
        return np.empty(0, np.intp), table

    def ic_violations(self, relation: Relation) -> int:
        """Count what stands in the way of proving the rule incentive compatible."""
        if not isinstance(relation, Network):
            return 1
        graph = relation.graph
        accepted = self._predict(relation.table(relation.everyone))
        return int(np.count_nonzero(accepted[graph.sources] < accepted[graph.targets]))

    def for_storage(self) -> Classifier:
        """Return the same rule in the form to store, with nothing left to fit."""
        return self

    def unfilled(self) -> Classifier:
        """Return Zhang and Conitzer's extension, which refuses whatever the sample leaves open."""
        return self
