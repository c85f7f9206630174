"""The certificate of fair ERM."""

from dataclasses import dataclass, replace
from math import inf
from typing import TYPE_CHECKING, Any, TypeAlias

from ermopt.formulations.classifier import Classifier
from ermopt.formulations.outline import Layers, Outline
from ermopt.formulations.pool import Limits, Multipliers, Pool
from ermopt.formulations.problem import Certificate, Check, Finding

if TYPE_CHECKING:
    from ermopt.formulations.fair import FairERM


@dataclass(frozen=True)
class WholeClass:
    """Says that the class is small enough for the checker to list."""

    def region(self, problem: "FairERM") -> Pool:
        """List it."""
        return problem.pool


@dataclass(frozen=True, eq=False)
class Produced:
    """The classifiers that a learner produced. A bound from them covers no others."""

    classifiers: tuple[Classifier, ...]

    def region(self, problem: "FairERM") -> Pool:
        """Run each of them."""
        outcomes = (problem.outcomes(classifier) for classifier in self.classifiers)
        pool = Pool.of_outcomes(
            outcomes, problem.sample, problem.entropy, self.classifiers.__getitem__
        )
        return replace(
            pool, checks=(Check("the class is a learner's", float(not problem.learned)),)
        )


Evidence: TypeAlias = WholeClass | Produced | Layers


@dataclass(frozen=True, eq=False)
class LagrangianCertificate(Certificate):
    r"""Prices on the constraints, and evidence of what the class can do.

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

    @property
    def holds_records(self) -> bool:
        """Whether `fairest` is made of people's records."""
        return self.fairest is not None and self.fairest.holds_records

    def finished(self) -> "LagrangianCertificate":
        return replace(self, fairest=self.fairest and self.fairest.unfilled().finished())

    def check(self, problem: "FairERM") -> Finding:
        return self.check_on(self.evidence.region(problem), problem)

    def check_on(self, region: Pool | Outline, problem: "FairERM") -> Finding:
        """Check against what the evidence has already been found to show."""
        multipliers, limits = self.multipliers, problem.limits
        signed = multipliers.error in (0, 1) and all(0 <= m < inf for m in multipliers)
        checks = (*region.checks, Check("the multipliers are not negative", float(not signed)))
        lowest = region.lowest(multipliers)
        bound = lowest - limits.priced(multipliers)
        figures: dict[str, Any] = {}
        if multipliers.error:
            figures["lambda"] = multipliers.index
            figures |= (
                {} if problem.between_gamma is None else {"between_lambda": multipliers.between}
            )
        else:
            bound = inf if bound > 0 else 0.0
        if not problem.randomized:
            bound = max(bound, region.least_error(limits))
        if self.fairest is not None:
            found = problem.evaluate(self.fairest)
            checks += tuple(c for c in found.checks if "gamma" not in c.name)
            key = "least_gamma" if multipliers.index else "least_between_gamma"
            figures[key] = found.figures["index" if multipliers.index else "between"]
            proved = lowest - Limits(0.0, limits.between if multipliers.index else 0.0).priced(
                multipliers
            )
            if not problem.randomized and isinstance(region, Pool) and multipliers.index:
                proved = region.indices[region.meeting(limits._replace(index=inf))].min(initial=inf)
            if not problem.learned:
                figures[f"{key}_bound"] = float(proved)
        return Finding(0.0 if bound == inf and problem.learned else bound, checks, figures)
