"""A finite class: a table of candidates."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import override

from ermopt.formulations.certificates.infeasibility import NoCandidate
from ermopt.formulations.classes.modelled import Modelled
from ermopt.formulations.classifiers.classifier import Classifier
from ermopt.formulations.classifiers.column import ColumnRule
from ermopt.formulations.evidence import Certificate
from ermopt.formulations.models.finite_class import FiniteClass
from ermopt.formulations.models.listed import ListedModel
from ermopt.formulations.problems.kinds import Kind
from ermopt.formulations.problems.problem import Problem
from ermopt.formulations.problems.response import Incentives, Response
from ermopt.formulations.stored.fingerprint import of_table
from ermopt.instances.arrays import Array
from ermopt.instances.errors import InputError
from ermopt.instances.reporting.binding import Reporting, bind
from ermopt.instances.reporting.encoding import Encoding
from ermopt.instances.reporting.moves import Moves
from ermopt.instances.reporting.network import Network
from ermopt.instances.sample import Sample
from ermopt.instances.tables.table import Table, are_positions


@dataclass(frozen=True, eq=False, init=False)
class Finite(Modelled):
    """A table of candidate classifiers.

    Parameters
    ----------
    predictions : table of 0 and 1
        One column a candidate; one row for each row of `reports`, or else of the sample. The
        columns of an array are called h0, h1, ...
    reports : table, optional
        Every possible report, in the sample's columns.

    References
    ----------
    Zhang and Conitzer, *Incentive-Aware PAC Learning*, Section 3.2.

    Examples
    --------
    >>> sample = ermopt.Sample({"x": [1, 2, 3, 4]}, [0, 1, 0, 1])
    >>> candidates = ermopt.Finite({"strict": [0, 0, 0, 1], "lax": [1, 1, 1, 1]})
    >>> ermopt.solve(ermopt.ICERM(sample, ["understate"], candidates)).figures["candidate"]
    'strict'
    """

    predictions: Table
    reports: Table | None

    def __init__(self, predictions: object, reports: object = None) -> None:
        table = Table.of(predictions)
        if are_positions(table.names):  # or a candidate could be mistaken for a feature
            table = Table.of({f"h{k}": column for k, column in enumerate(table)})
        object.__setattr__(self, "predictions", table)
        object.__setattr__(self, "reports", None if reports is None else Table.of(reports))

    @override
    def statement(self) -> list[object]:
        return ["finite", of_table(self.predictions), of_table(self.reports)]

    @override
    def response(
        self, sample: Sample, reporting: Reporting | None, incentives: Incentives
    ) -> Response | None:
        if self.reports is None:
            sample.refuse_misaligned(predictions=self.predictions)
        if reporting is None:
            if len(self.predictions) != len(sample):
                raise InputError(
                    "The candidates do not have one row for each of the sample's; match them."
                )
            return None
        moves = reporting.moves if isinstance(reporting, Moves) else ()
        if any(move.better or move.required or any(move.per_person) for move in moves):
            raise InputError(
                "A finite class is taken as it is given, on reports; leave out better, required "
                "and limits from a column."
            )
        # Candidates are known on rows without weight too, and on any list of reports.
        relation = bind(reporting, sample.X)
        if self.reports is not None and isinstance(relation, Encoding):
            relation = relation.covering(self.reports)
        if relation.budget is not None and relation.budget.per_person:
            raise InputError(
                "A finite class is taken as it is given, on reports; give the budget one amount."
            )
        response = Response(reporting, relation, incentives, relation.budget)
        # A list of all the reports has no small moves, so there a budget matters to IC rules too.
        return response.spending(relation.budget) if self.reports is None else response

    @override
    def kind(self, problem: Problem) -> Kind:
        return Kind.FINITE

    @override
    def model(self, problem: Problem) -> FiniteClass | ListedModel:
        if problem.response is None:
            return ListedModel(problem, list(map(ColumnRule, self.predictions.names)))
        return FiniteClass.within(problem, self.predictions, self.reports)

    @override
    def outcomes(self, problem: Problem, rule: Classifier, truthful: bool) -> Array:
        if isinstance(rule, ColumnRule) and problem.response is None:
            return rule.predict(self.predictions) > 0
        return super().outcomes(problem, rule, truthful)

    @override
    def bars_lies(self, problem: Problem) -> bool:
        if self.reports is None:
            return problem.compatible_only
        # A list of reports is taken to be all that there are, unless a rule extends beyond it.
        extends = isinstance(problem.relation, Network) or problem.relation.transitive
        return problem.compatible_only and extends

    @override
    def quick_rules(self, problem: Problem) -> Sequence[Classifier]:
        return [self.best(problem)]

    @override
    def contradiction(self, problem: Problem) -> Certificate | None:
        if problem.compatible_only and not len(FiniteClass.of(problem).allowed):
            return NoCandidate()
        return None

    @override
    def notes(self, problem: Problem) -> list[str]:
        if self.reports is None:
            return ["The candidates are known only on the rows of the sample."]
        if problem.compatible_only and not self.bars_lies(problem):
            return ["The rule is incentive compatible only if no report is off the list."]
        return []

    @override
    def figures(self, problem: Problem, rule: Classifier) -> dict[str, object]:
        return {"candidate": FiniteClass.of(problem).identify(rule)}
