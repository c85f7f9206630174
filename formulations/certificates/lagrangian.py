"""The certificate of fair ERM."""

from dataclasses import dataclass, replace
from math import inf
from typing import Any, NamedTuple

import numpy as np

from ermopt.formulations.certificates.nested_cuts import NestedCuts
from ermopt.formulations.certificates.rules import evaluate
from ermopt.formulations.classifiers.classifier import Classifier
from ermopt.formulations.evidence import Certificate, Check, Finding
from ermopt.formulations.models.envelope import Envelope
from ermopt.formulations.problems.candidates import Candidates, Prices, all_candidates
from ermopt.formulations.problems.fairness import Gammas
from ermopt.formulations.problems.problem import Problem
from ermopt.formulations.stored.schema import REAL, optional, record, stored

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
        return cls(float(prices.with_errors), *prices.rows.tolist())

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
        outcomes, member = (
            map(problem.outcomes, self.classifiers),
            self.classifiers.__getitem__,
        )
        return Candidates.of_outcomes(outcomes, problem, member), ()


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

    def check(self, problem: Problem) -> Finding:
        region, checks = self.evidence.region(problem)
        multipliers = self.multipliers
        signed = multipliers.error in (0, 1) and all(0 <= m <= 1e100 for m in multipliers)
        signed &= self.fairest is None or multipliers in ((0, 0, 1), (0, 1, multipliers.between))
        checks += (
            Check("multipliers.signs", "the multipliers are not negative", float(not signed)),
        )
        if not all(check.holds for check in checks):
            return Finding(0.0, checks)
        figures: dict[str, Any] = {}
        if multipliers.error:
            figures["lambda"] = multipliers.index
            if problem.fair.between_gamma is not None:
                figures["between_lambda"] = multipliers.between
            if problem.listed and problem.randomized and not problem.constraints:
                single = region.least_error(problem.fair.gammas)
                figures["deterministic_optimum"] = single if single < inf else None
        if self.fairest is not None:
            more, figures = self._least_limit(problem, region, self.fairest)
            checks += more
        return Finding(lagrangian_bound(problem, region, multipliers), checks, figures)

    def _least_limit(
        self, problem: Problem, region: Candidates | Envelope, fairest: Classifier
    ) -> tuple[tuple[Check, ...], dict[str, Any]]:
        """Say how low gamma can be; or between_gamma, if that alone cannot be met."""
        on_index = bool(self.multipliers.index)
        found, limits = evaluate(problem, fairest), problem.fair.gammas
        excused = ("fair.gamma", "fair.single", *["fair.between_gamma"] * (not on_index))
        key = "least_gamma" if on_index else "least_between_gamma"
        figures = {key: found.figures["index" if on_index else "between"]}
        if not problem.randomized and isinstance(region, Candidates) and on_index:
            proved = region.indices[region.meeting(limits._replace(index=inf))].min(initial=inf)
        else:
            proved = _dual_value(
                problem, region, self.multipliers, Gammas(0.0, limits.between if on_index else 0.0)
            )
        if problem.hypotheses.exact:
            figures[f"{key}_bound"] = float(proved)
        return tuple(check for check in found.checks if check.id not in excused), figures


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
    lowest, constant = region.lowest(multipliers.prices), multipliers.prices.of_limits(limits)
    size = (
        lowest
        + constant
        + (multipliers.index + multipliers.between) * min(sum(problem.fair.entropy.slopes), 1e3)
    )
    # Running sums of fractional weights lose a little with each row.
    steps = 32 + (
        len(problem.sample)
        if isinstance(region, Candidates) and not problem.sample.unweighted
        else 0
    )
    return float(lowest - constant - steps * np.finfo(float).eps * size)
