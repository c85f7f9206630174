"""Every rule there is; every incentive-compatible one; and every monotone one."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import override

import numpy as np

from ermopt.formulations.certificates.flow import FlowCertificate
from ermopt.formulations.certificates.infeasibility import ForcedPair
from ermopt.formulations.certificates.priced_flow import PricedFlow
from ermopt.formulations.classes.free import conflict_lp, ia_milp, ic_lp
from ermopt.formulations.classes.modelled import Modelled
from ermopt.formulations.classifiers.classifier import Classifier
from ermopt.formulations.classifiers.listed import ListedRule
from ermopt.formulations.evidence import Certificate
from ermopt.formulations.models.closure import Closure
from ermopt.formulations.models.free_class import FreeClass
from ermopt.formulations.models.membership import is_free_rule, reads_own_columns
from ermopt.formulations.problems.directions import refuse_undirected
from ermopt.formulations.problems.formulation import Formulation, offered
from ermopt.formulations.problems.kinds import Kind
from ermopt.formulations.problems.listing import Listing
from ermopt.formulations.problems.problem import Problem
from ermopt.formulations.problems.response import Incentives, Response
from ermopt.instances.arrays import Array, Sparse, mask_of
from ermopt.instances.errors import InputError
from ermopt.instances.reporting.binding import Reporting
from ermopt.instances.reporting.moves import Moves
from ermopt.instances.reporting.network import Network
from ermopt.instances.reporting.order import order_of
from ermopt.instances.reporting.reports import UNLISTABLE
from ermopt.instances.sample import Sample


class AllRules(Modelled):
    """Whatever the response allows. That is a minimum cut if everyone has one best report."""

    @override
    def response(
        self, sample: Sample, reporting: Reporting | None, incentives: Incentives
    ) -> Response:
        if reporting is None:
            raise InputError("This class needs a reporting structure; give moves or a graph.")
        return Response.of(sample, reporting, incentives)

    @override
    def kind(self, problem: Problem) -> Kind:
        response = problem.responding
        relation = problem.relation
        # Zhang and Conitzer's Proposition 3; it holds of best reports if a rule may accept those.
        one_cut = relation.transitive if response.observed else relation.has_best_reports
        if not (response.compatible or one_cut):
            return Kind.FREE_IA
        return Kind.GRAPH_CUT if isinstance(relation, Network) else Kind.TABLE_CUT

    @override
    def why_unsolvable(self, problem: Problem) -> str | None:
        return UNLISTABLE if problem.costly and not problem.responding.observed else None

    @override
    def model(self, problem: Problem) -> Closure | FreeClass:
        if problem.compatible_only:
            return problem.once(Closure.of)
        return problem.once(FreeClass.of)

    @override
    def listing(self, problem: Problem, amounts: Sparse) -> Listing:
        if problem.is_cut:
            return problem.once(Closure.of).listing(problem.eligible, amounts)
        return super().listing(problem, amounts)

    @override
    def contains(self, problem: Problem, rule: Classifier) -> bool:
        if not reads_own_columns(problem, rule):
            return False
        if problem.responding.observed:
            return problem.once(FreeClass.of).contains(rule)
        return is_free_rule(problem.relation, rule)  # which needs no model to be built

    @override
    def formulations(self, problem: Problem) -> list[Formulation]:
        if problem.is_cut:
            own = offered(
                plain=ic_lp.ic_lp,
                auto=partial(conflict_lp.conflict_lp, shortened=True),
                conflicts=conflict_lp.conflict_lp,
            )
        else:
            own = offered(True, plain=ia_milp.plain_milp, auto=ia_milp.strong_or_textbook)
        if not problem.compatible_only:
            own += offered(True, textbook=ia_milp.textbook_milp, strong=ia_milp.strong_milp)
        return own

    @override
    def priced(self, problem: Problem, proof: Certificate, prices: Array) -> Certificate:
        if not isinstance(proof, FlowCertificate):
            return proof
        return PricedFlow(prices, proof.flow, 1 / problem.objective.units.scale / proof.parts)

    @override
    def quick_rules(self, problem: Problem) -> Sequence[Classifier]:
        if any(map(len, problem.forced)):
            closure = Closure.of(problem)
            least = closure.order.above(mask_of(closure.required, len(closure.order)))
            return [closure.rule(least)]
        if problem.responding.observed:
            return [ListedRule(problem.relation, np.empty((0, len(problem.relation.names))))]
        return super().quick_rules(problem)

    @override
    def contradiction(self, problem: Problem) -> Certificate | None:
        required, barred = problem.forced
        if not len(required) or not len(barred):
            return None
        order = order_of(problem.relation, problem.sample.X)

        def reaching(rows: Array) -> Array:
            return order.above(mask_of(order.point[rows], len(order)))[order.point]

        if not len(clash := barred[reaching(required)[barred]]):
            return None
        while len(required) > 1:  # halve the suspects until one is left
            half, rest = np.array_split(required, 2)
            required = half if reaching(half)[clash[0]] else rest
        return ForcedPair(int(required[0]), int(clash[0]))


@dataclass(frozen=True)
class Free(AllRules):
    """Every classifier there is.

    Parameters
    ----------
    reports : {"all", "observed"}
        For IA ERM, whether the rule may accept any report, or only rows of the sample.

    References
    ----------
    Zhang and Conitzer, *Incentive-Aware PAC Learning*, Section 4.2.

    Examples
    --------
    >>> problem = ermopt.examples.three_points()
    >>> observed = ermopt.IAERM(problem.sample, problem.reporting, ermopt.Free("observed"))
    >>> ermopt.solve(problem).objective, ermopt.solve(observed).objective
    (0.0, 0.5)
    """

    reports: str = "all"

    def __post_init__(self) -> None:
        if self.reports not in ("all", "observed"):
            raise InputError(f'reports is {self.reports!r}; use "all" or "observed".')

    @override
    def statement(self) -> list[object]:
        return ["free", self.reports]

    @override
    def response(
        self, sample: Sample, reporting: Reporting | None, incentives: Incentives
    ) -> Response:
        if self.reports == "all":
            return super().response(sample, reporting, incentives)
        if incentives is Incentives.COMPATIBLE:
            raise InputError('An IC rule covers every report; leave out reports = "observed".')
        if isinstance(reporting, Moves) and any(move.better for move in reporting.moves):
            raise InputError(
                'A monotone rule accepts more than the sample; leave out reports = "observed".'
            )
        return replace(super().response(sample, reporting, incentives), observed=True)

    @override
    def notes(self, problem: Problem) -> list[str]:
        if self.reports == "all" and problem.costly:
            return ["No exact optimum is known under a budget, so the bound may be far below it."]
        if self.reports == "all":
            return []
        return ["Only rows of the sample may be accepted; other reports might do better."]


@dataclass(frozen=True)
class IncentiveCompatible(AllRules):
    """Every incentive-compatible classifier, for fair ERM.

    References
    ----------
    Zhang and Conitzer, *Incentive-Aware PAC Learning*, Definition 3.

    Examples
    --------
    >>> sample = ermopt.Sample({"x": [1, 2, 3, 4]}, [0, 1, 0, 1])
    >>> ic = ermopt.IncentiveCompatible()
    >>> ermopt.solve(ermopt.FairERM(sample, ic, reporting=["understate"], gamma=0.1)).status
    'optimal'
    """

    @override
    def statement(self) -> list[object]:
        return ["ic"]

    @override
    def response(
        self, sample: Sample, reporting: Reporting | None, incentives: Incentives
    ) -> Response:
        return super().response(sample, reporting, Incentives.COMPATIBLE)


@dataclass(frozen=True)
class Monotone(AllRules):
    """For fair ERM, every rule that is monotone as the moves' ``better`` says, judged on outcomes.

    Examples
    --------
    >>> sample = ermopt.Sample({"x": [1, 2, 3, 4]}, [0, 1, 0, 1])
    >>> moves = {"x": {"up": "20%", "better": "higher"}}
    >>> problem = ermopt.FairERM(sample, ermopt.Monotone(), reporting=moves, gamma=0.1)
    >>> ermopt.solve(problem).objective
    0.25
    """

    @override
    def statement(self) -> list[object]:
        return ["monotone"]

    @override
    def response(
        self, sample: Sample, reporting: Reporting | None, incentives: Incentives
    ) -> Response:
        response = super().response(sample, reporting, incentives)
        if response.budget is None:  # under one, no direction gives people one best report
            refuse_undirected(sample, response)
        return response
