"""The class of cut-offs on one column of scores."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import override

import numpy as np

from ermopt.formulations.classes.modelled import Modelled
from ermopt.formulations.classes.scorecards.definition import Scorecards
from ermopt.formulations.classifiers.classifier import Classifier
from ermopt.formulations.models.cutoffs import Cutoffs
from ermopt.formulations.models.scorecard_class import ScorecardClass
from ermopt.formulations.problems.candidates import Candidates
from ermopt.formulations.problems.formulation import Formulation
from ermopt.formulations.problems.kinds import Kind
from ermopt.formulations.problems.problem import Problem
from ermopt.formulations.problems.response import Incentives, Response
from ermopt.instances.errors import InputError
from ermopt.instances.reporting.binding import Reporting
from ermopt.instances.reporting.moves import Moves
from ermopt.instances.sample import Sample
from ermopt.instances.tables.columns import Column


@dataclass(frozen=True)
class Thresholds(Modelled):
    """Every rule ``score >= t``, and both constant rules.

    Parameters
    ----------
    score : str, optional
        The column of scores; by default the only one.

    References
    ----------
    Jin and Lee, *A Fair Empirical Risk Minimization with Generalized Entropy*, Section 4.2.

    Examples
    --------
    >>> sample = ermopt.Sample({"x": [1, 2, 3, 4]}, [0, 1, 0, 1])
    >>> ermopt.solve(ermopt.FairERM(sample, ermopt.Thresholds("x"), gamma=0.1)).classifier
    x >= 1.5
    """

    score: str | None = None

    def scores(self, sample: Sample) -> Column:
        """Return the column that it cuts."""
        if self.score is not None:
            return sample.X[self.score]
        if len(sample.X.columns) > 1:
            raise InputError(
                f"X has {len(sample.X.columns)} columns; name the score in Thresholds."
            )
        return sample.X.columns[0]

    def _as_scorecards(self, sample: Sample) -> Scorecards:
        """Under moves, a threshold is a scorecard on one column, with a weight of 0 or 1."""
        return Scorecards(1, bounds={self.scores(sample).name: (0, 1)})

    @override
    def statement(self) -> list[object]:
        return ["thresholds", self.score]

    @override
    def response(
        self, sample: Sample, reporting: Reporting | None, incentives: Incentives
    ) -> Response | None:
        scores = self.scores(sample)
        scores.refuse(np.isnan(scores.numeric()), "is not a score; fill it in or remove the row.")
        if reporting is None:
            return None
        moves = reporting.bind(sample.X) if isinstance(reporting, Moves) else []
        if not (own := {column.name: move for column, move in moves if column.name == scores.name}):
            raise InputError(f"The score {scores.name!r} has no move; give it one.")
        Moves(own).refuse_special("A threshold")
        budget = reporting.budget if isinstance(reporting, Moves) else None
        if budget is not None:
            budget.refuse_unknown([column.name for column, _ in moves])
        return Response.of(sample, Moves(own, budget and budget.on([scores.name])), incentives)

    @override
    def kind(self, problem: Problem) -> Kind:
        return Kind.FINITE if problem.response is None else Kind.SCORECARD

    @override
    def model(self, problem: Problem) -> Cutoffs | ScorecardClass:
        if problem.response is None:
            return Cutoffs(problem, self.scores(problem.sample))
        return self._as_scorecards(problem.sample).model(problem)

    @override
    def candidates(self, problem: Problem) -> Candidates | None:
        if problem.response is not None or problem.objective.by_row:
            return None
        return Cutoffs(problem, self.scores(problem.sample)).candidates()

    @override
    def formulations(self, problem: Problem) -> list[Formulation]:
        if problem.response is None:
            return []
        return self._as_scorecards(problem.sample).formulations(problem)

    @override
    def quick_rules(self, problem: Problem) -> Sequence[Classifier]:
        if problem.response is None:
            return super().quick_rules(problem)
        return self._as_scorecards(problem.sample).quick_rules(problem)
