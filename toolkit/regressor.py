"""The scikit-learn estimator for amounts."""

from typing import Any, Self

from sklearn.base import RegressorMixin
from sklearn.utils.validation import column_or_1d

from ermopt.estimator_base import RuleEstimator, reporting_for
from ermopt.formulations.graded_erm import AmountERM
from ermopt.instances.arrays import Array
from ermopt.instances.errors import InputError
from ermopt.instances.reporting.graph import Graph
from ermopt.instances.tables.table import refuse_misaligned
from ermopt.solvers.learning.fit import fit
from ermopt.solvers.solve import solve_or_stop, solved_rule


class ICRegressor(RegressorMixin, RuleEstimator):  # type: ignore[misc]
    r"""Amounts that no misreport can raise: by default, the rule that `fit` gives.

    .. math:: x \to x' \Rightarrow f(x) \ge f(x')

    Parameters
    ----------
    moves : Moves, Graph, list, dict or str
        How features can be misreported. One move by name applies to every column.
    loss : {"squared", "absolute"} or float
        As in `AmountERM`.
    model : {"auto", "linear", "additive", "trees", "exact"}
        As in `fit`. ``exact`` gives the optimum on the sample, which fits noise; so does a graph.
    solver, time_limit
        As in `solve`.

    Attributes
    ----------
    problem_, solution_, certificate_
        The problem stated, which a pickle leaves out, and its checked solution.

    Examples
    --------
    >>> X, y = [[1], [2], [3], [4]], [10, 40, 20, 50]
    >>> ermopt.ICRegressor("understate", model="exact").fit(X, y).predict([[0], [2.5], [9]])
    array([10., 30., 50.])
    """

    def __init__(
        self,
        moves: Any = "understate",
        *,
        loss: str | float = "squared",
        model: str = "auto",
        solver: str = "auto",
        time_limit: float | None = None,
    ) -> None:
        self.moves = moves
        self.loss = loss
        self.model = model
        self.solver = solver
        self.time_limit = time_limit

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Solve the problem on these rows, and set `problem_` and `solution_`."""
        table = self._table(X, reset=True)
        if y is None:
            raise InputError("This estimator requires y to be passed, but the target y is None.")
        refuse_misaligned({"X": table, "y": y, "sample_weight": sample_weight})
        self._names = self._features = table.names
        amounts = column_or_1d(y, warn=True)
        reporting = reporting_for(self.moves, table)
        problem = AmountERM(table, amounts, reporting, sample_weight, loss=self.loss)
        if self.model == "exact" or isinstance(reporting, Graph):
            solution = solve_or_stop(problem, self.solver, self.time_limit)
        else:
            solution = fit(problem, self.model, solver=self.solver, time_limit=self.time_limit)
        solved_rule(solution, "wait longer")
        self.problem_ = problem
        self.solution_ = solution
        return self

    def predict(self, X: Any) -> Array:
        """Apply the published rule to what people report."""
        return self._rule.predict(self._table(X))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.regressor_tags.poor_score = True  # the moves can rule out every accurate rule
        tags.input_tags.allow_nan = True
        tags.input_tags.string = True
        return tags
