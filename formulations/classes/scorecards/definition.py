"""The class of scorecards."""

from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from numbers import Integral
from typing import Any, override

from ermopt.formulations.classes.modelled import Modelled
from ermopt.formulations.classes.scorecards.milp import plain_scorecard_milp, scorecard_milp
from ermopt.formulations.classifiers.classifier import Classifier
from ermopt.formulations.models.scorecard_class import ScorecardClass
from ermopt.formulations.problems.formulation import Formulation, offered
from ermopt.formulations.problems.hypothesis_class import HypothesisClass, refuse_cost_columns
from ermopt.formulations.problems.kinds import Kind
from ermopt.formulations.problems.problem import Problem
from ermopt.formulations.problems.response import Incentives, Response
from ermopt.instances.errors import InputError
from ermopt.instances.reporting.binding import Reporting
from ermopt.instances.reporting.budget import Budget
from ermopt.instances.reporting.moves import Move, Moves
from ermopt.instances.sample import Sample


@dataclass(frozen=True)
class Scorecards(Modelled):
    r"""Linear rules :math:`w \cdot x \ge t`, with whole :math:`|w_k| \le` `max_weight`.

    Parameters
    ----------
    max_weight : int
    max_columns : int, optional
        The most weights that may be other than 0.
    bounds : dict, optional
        By column, the least and the greatest weight, within `max_weight`.
    budget : Budget, optional
        The same as a budget in the `Moves`, but ordered levels must then be fixed.

    References
    ----------
    Zhang and Conitzer, *Incentive-Aware PAC Learning*, Section 3.2.

    Examples
    --------
    >>> sample = ermopt.Sample({"x": [1, 2, 3, 4]}, [0, 1, 0, 1])
    >>> ermopt.solve(ermopt.IAERM(sample, [{"up": 1}], ermopt.Scorecards(2))).classifier
    accept if 1 x >= 2.5
    """

    max_weight: int
    _: KW_ONLY
    max_columns: int | None = None
    bounds: Mapping[Any, Any] | None = field(default=None, hash=False)
    budget: Budget | None = None

    def __post_init__(self) -> None:
        most = self.max_weight
        if not _is_whole(most, 1, 10_000):
            raise InputError(f"max_weight is {most!r}; give a whole number, 1 to 10,000.")
        if self.max_columns is not None and not _is_whole(self.max_columns, 1, 10**9):
            raise InputError(f"max_columns is {self.max_columns!r}; give a whole number above 0.")
        if not isinstance(self.budget, Budget | None):
            raise InputError(f"budget is {self.budget!r}; give ermopt.Budget(amount, norm).")
        if not isinstance(given := {} if self.bounds is None else self.bounds, Mapping):
            raise InputError(f"bounds is {given!r}; give [least, greatest] by column name.")
        for name, ends in given.items():
            pair = isinstance(ends, list | tuple) and len(ends) == 2
            if not (pair and _is_whole(ends[0], -most, most) and _is_whole(ends[1], ends[0], most)):
                raise InputError(
                    f"The bounds of {name!r} are {ends!r}; give [least, greatest], as whole "
                    f"numbers from {-most} to {most}."
                )
        bounds = {str(name): tuple(map(int, ends)) for name, ends in given.items()}
        object.__setattr__(self, "bounds", bounds or None)

    @override
    def statement(self) -> list[object]:
        more = {
            "max_columns": self.max_columns and int(self.max_columns),
            "bounds": self.bounds,
            "budget": self.budget and self.budget.statement(),
        }
        stated: list[object] = ["scorecard", int(self.max_weight)]
        return [*stated, more] if any(more.values()) else stated

    @override
    def fitted_to(self, problem: Problem) -> HypothesisClass:
        if problem.reporting is None:
            refuse_cost_columns(problem)
        return self

    @override
    def response(
        self, sample: Sample, reporting: Reporting | None, incentives: Incentives
    ) -> Response:
        if reporting is None:  # nobody moves, and every column is weighed
            reporting = Moves([Move(blank=False, categorical=False)] * len(sample.X.columns))
        if isinstance(reporting, Moves):
            reporting.refuse_special("A scorecard")
        response = Response.of(sample, reporting, incentives)
        if self.budget is None:
            return response
        if response.budget is not None:
            raise InputError("Both the moves and the scorecards have a budget; remove one.")
        return response.spending(self.budget)

    @override
    def kind(self, problem: Problem) -> Kind:
        return Kind.SCORECARD

    @override
    def model(self, problem: Problem) -> ScorecardClass:
        return ScorecardClass.within(
            problem, self.max_weight, self.max_columns, self.bounds or {}, self.budget is not None
        )

    @override
    def list_size(self, problem: Problem) -> int:
        return problem.once(self.model).size

    @override
    def formulations(self, problem: Problem) -> list[Formulation]:
        return offered(True, plain=plain_scorecard_milp, auto=scorecard_milp)

    @override
    def quick_rules(self, problem: Problem) -> Sequence[Classifier]:
        cards = self.model(problem)
        return [cards.rule(cards.smallest, cutoff) for cutoff in (None, *cards.extreme_cutoffs)]


def _is_whole(value: object, least: int, most: int) -> bool:
    return (
        isinstance(value, Integral) and not isinstance(value, bool) and least <= int(value) <= most
    )
