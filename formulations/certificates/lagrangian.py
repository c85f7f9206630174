"""The certificate of fair ERM."""

from dataclasses import dataclass, replace
from math import inf
from typing import Any, NamedTuple

from ermopt.formulations.certificates.arithmetic import EPSILON, MAX_PRICE
from ermopt.formulations.certificates.nested_cuts import NestedCuts
from ermopt.formulations.certificates.rules import evaluate
from ermopt.formulations.classifiers.classifier import Classifier
from ermopt.formulations.evidence import Certificate, Check, Finding
from ermopt.formulations.models.envelope import Envelope
from ermopt.formulations.problems.candidates import Candidates, Prices, all_candidates
from ermopt.formulations.problems.fairness import Gammas, slack
from ermopt.formulations.problems.problem import Problem
from ermopt.formulations.problems.restrictions import UNDERFLOW
from ermopt.formulations.stored.schema import REAL, optional, record, stored

_OPERATIONS = 32  # more than those that round, in measuring one rule
_STEEPEST = 1e3  # stands in for a slope of the index that is infinite
_LP_TOLERANCE = 1e-6  # of a mixture that a library's LP found

type Region = tuple[Candidates | Envelope, tuple[Check, ...]]


@stored("multipliers", error=REAL, index=REAL, between=REAL)
class Multipliers(NamedTuple):
    """Prices under gamma, as they are stored: the weights of error, index and between term."""

    error: float = 1.0
    index: float = 0.0  # type: ignore[assignment]
    between: float = 0.0

    @classmethod
    def of(cls, prices: Prices) -> Multipliers:
        """Name the rows of some prices."""
        return cls(float(prices.with_errors), *prices.duals.tolist())

    @property
    def prices(self) -> Prices:
        """The same as prices."""
        return Prices.under_gamma(self.index, self.between, bool(self.error))


@stored("whole_class")
@dataclass(frozen=True)
class WholeClass:
    """Says that the class is small enough for the checker to list."""

    def suits(self, problem: Problem) -> bool:
        return problem.fairness is not None and problem.hypotheses.exact

    def region(self, problem: Problem) -> Region:
        """List it."""
        return problem.once(all_candidates), ()


@dataclass(frozen=True, eq=False)
class Produced:
    """The classifiers that a learner produced. A bound from them covers no others."""

    classifiers: tuple[Classifier, ...]

    def suits(self, problem: Problem) -> bool:
        return problem.fairness is not None and not problem.hypotheses.exact

    def region(self, problem: Problem) -> Region:
        """Run each of them."""
        outcomes = map(problem.outcomes, self.classifiers)
        return Candidates.of_outcomes(outcomes, problem, self.classifiers.__getitem__), ()


type Evidence = WholeClass | Produced | NestedCuts


@stored(
    "lagrangian",
    multipliers=record(Multipliers),
    evidence=record(WholeClass, NestedCuts),
    fairest=optional(record(Classifier)),
)
@dataclass(frozen=True, eq=False)
class LagrangianCertificate(Certificate):
    r"""Multipliers on the limits, and evidence of what the class can do.

    .. math:: \text{error} \ge \min_h R_h + \lambda (I_h - \gamma) + \mu (V_h - \gamma_V)

    With the weight of R at 0, a minimum above 0 proves that no mixture meets the limits.

    Attributes
    ----------
    fairest : Classifier, optional
        If gamma cannot be met, a rule that has the least index.
    """

    multipliers: Multipliers
    evidence: Evidence
    fairest: Classifier | None = None

    def suits(self, problem: Problem) -> bool:
        return self.evidence.suits(problem)

    @property
    def holds_records(self) -> bool:
        return self.fairest is not None and self.fairest.holds_records

    def for_storage(self) -> LagrangianCertificate:
        return replace(self, fairest=self.fairest and self.fairest.unfilled().for_storage())

    @property
    def repeats_search(self) -> bool:
        return isinstance(self.evidence, WholeClass)

    def check(self, problem: Problem) -> Finding:
        region, checks = self.evidence.region(problem)
        name = "the multipliers are not negative"
        checks += (Check.that(self._has_valid_multipliers, "multipliers.signs", name),)
        if not all(check.holds for check in checks):
            return Finding(0.0, checks)
        bound = lagrangian_bound(problem, region, self.multipliers)
        if self.fairest is None:
            return Finding(bound, checks, self._figures(problem, region))
        least = self._least_limit(problem, region, self.fairest)
        return Finding(bound, checks + least.checks, least.figures)

    @property
    def _has_valid_multipliers(self) -> bool:
        error, index, between = self.multipliers
        if error not in (0, 1) or not (0 <= index <= MAX_PRICE and 0 <= between <= MAX_PRICE):
            return False
        if self.fairest is None:
            return True
        # A bound on the least limit is read off at a price of 1 on that limit.
        return error == 0 and (index == 1 or (index, between) == (0, 1))

    def _figures(self, problem: Problem, region: Candidates | Envelope) -> dict[str, Any]:
        if not self.multipliers.error:
            return {}
        figures: dict[str, Any] = {"lambda": self.multipliers.index}
        if problem.limits_between_groups:
            figures["between_lambda"] = self.multipliers.between
        if problem.listed and problem.randomized and not problem.constraints:
            single = region.least_error(problem.fair.gammas)
            figures["deterministic_optimum"] = single if single < inf else None
        return figures

    def _least_limit(
        self, problem: Problem, region: Candidates | Envelope, fairest: Classifier
    ) -> Finding:
        """Say how low gamma can be; or between_gamma, if that alone cannot be met."""
        found = evaluate(problem, fairest)
        excused = {"fair.gamma", "fair.single"}  # that they cannot be met is the claim
        if self.multipliers.index:
            key = "least_gamma"
            achieved = found.figures["index"]
            others = Gammas(0.0, problem.fair.gammas.between)
        else:
            key = "least_between_gamma"
            achieved = found.figures["between"]
            others = Gammas(0.0, 0.0)
            excused.add("fair.between_gamma")
        checks = [check for check in found.checks if check.id not in excused]
        figures = {key: achieved}
        if not problem.hypotheses.exact:
            return Finding(achieved, tuple(checks), figures)

        proved = _dual_value(problem, region, self.multipliers, others)
        if isinstance(region, Candidates):
            single = self._fairest_listed(problem, region)
            if not problem.randomized and self.multipliers.index:
                proved = single
            name = "no rule of the class is fairer than the fairest"
            allowed = slack(achieved) + _LP_TOLERANCE * achieved
            checks.append(Check("fair.least", name, max(achieved - single, 0.0), allowed))
        figures[f"{key}_bound"] = proved
        return Finding(achieved, tuple(checks), figures)

    def _fairest_listed(self, problem: Problem, listed: Candidates) -> float:
        """Return the least that one rule of a list makes of the limit that cannot be met."""
        if self.multipliers.index:
            others_met = listed.meeting(problem.fair.gammas._replace(index=inf))
            return float(listed.indices[others_met].min(initial=inf))
        return inf if listed.between is None else float(listed.between.min())


def lagrangian_bound(
    problem: Problem, region: Candidates | Envelope, multipliers: Multipliers
) -> float:
    """Return the bound on the error that some multipliers prove."""
    bound = _dual_value(problem, region, multipliers, problem.fair.gammas)
    if not multipliers.error:
        bound = inf if bound > 0 else 0.0
    if not problem.randomized:
        bound = max(bound, region.least_error(problem.fair.gammas))
    return 0.0 if bound == inf and not problem.hypotheses.exact else bound


def _dual_value(
    problem: Problem, region: Candidates | Envelope, multipliers: Multipliers, limits: Gammas
) -> float:
    """Minimise the Lagrangian, and round down by more than floats could have added."""
    lowest = region.lowest(multipliers.prices)
    constant = multipliers.prices.of_limits(limits)
    slope = min(sum(problem.fair.entropy.slopes), _STEEPEST)
    size = abs(lowest) + constant + (multipliers.index + multipliers.between) * slope
    operations = _OPERATIONS
    if isinstance(region, Candidates) and not problem.sample.unweighted:
        operations += len(problem.sample)  # running sums of fractional weights round at each row
    return float(lowest - constant - operations * EPSILON * size - UNDERFLOW)
