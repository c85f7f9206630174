"""Hypothesis classes as oracles: at given prices, is there a better classifier than those found?"""

import logging
from abc import ABC, abstractmethod
from typing import Any

import numpy as np

from ermopt.formulations.certificates.lagrangian import Evidence, Produced, WholeClass
from ermopt.formulations.classifiers.classifier import Classifier
from ermopt.formulations.classifiers.constant import Constant
from ermopt.formulations.classifiers.fitted import Fitted
from ermopt.formulations.fair.candidates import Candidates, Multipliers
from ermopt.formulations.fair.problem import FairERM
from ermopt.formulations.listing import all_candidates
from ermopt.instances.arrays import Array
from ermopt.solvers.fair.weighted_fit import fit_weighted
from ermopt.solvers.interface import Clock

_log = logging.getLogger(__name__)
_FINEST_TILT = 1 / 100


class Oracle(ABC):
    """The classifiers found so far, and the way to more."""

    candidates: Candidates
    cut_short = False  # whether time ran out on a search that defines the class

    @abstractmethod
    def improve(self, multipliers: Multipliers) -> bool:
        """Look for classifiers with a lower Lagrangian; return False when there is nowhere left."""

    @abstractmethod
    def evidence(self) -> Evidence:
        """Return what lets a checker bound the class."""

    def complete(self) -> None:  # noqa: B027  (most classes have nothing to add)
        """Find the best classifiers for every price."""

    def seek(self, gamma: float) -> None:
        """Look for single classifiers that meet gamma."""
        self.complete()


class ListedOracle(Oracle):
    """A class that is known in full from the start."""

    def __init__(self, problem: FairERM) -> None:
        self.candidates = all_candidates(problem)

    def improve(self, multipliers: Multipliers) -> bool:
        return False

    def evidence(self) -> Evidence:
        return WholeClass()


class LearnerOracle(Oracle):
    """Fits an estimator to ``(1 + t) p + (1 - t) q``, searching t around the best so far."""

    def __init__(self, problem: FairERM, clock: Clock) -> None:
        self._problem, self._clock, self._learner = problem, clock, problem.hypotheses
        self._tilts = [-1.0, 1.0]
        self._members: list[Classifier] = [Constant(True), Constant(False)]
        self._shares = [problem.sample.mistakes(problem.outcomes(m)) for m in self._members]
        natural = float(np.subtract(*problem.costs) / sum(problem.costs))
        spread = [] if self._learner.costs == "paper" else np.linspace(-0.8, 0.8, 9).tolist()
        self._fit([*spread, natural])

    def improve(self, multipliers: Multipliers) -> bool:
        if self._learner.costs == "paper":
            pairs = zip(self._problem.costs, self._problem.entropy.slopes, strict=True)
            up, down = (multipliers.error * c + multipliers.index * s for c, s in pairs)
            return self._fit([(up - down) / (up + down)])
        values = self.candidates.lagrangian(multipliers)
        return self._fit(self._midpoints(np.array(self._tilts)[values <= values.min() + 1e-9]))

    def complete(self) -> None:
        if self._learner.costs == "search":
            self._fit(np.linspace(-0.9, 0.9, 19).tolist())

    def seek(self, gamma: float) -> None:
        self.complete()
        while self._learner.costs == "search" and (meets := self.candidates.indices <= gamma).any():
            best = np.argmin(np.where(meets, self.candidates.errors, np.inf))
            if not self._fit(self._midpoints([self._tilts[best]])):
                break

    def evidence(self) -> Evidence:
        return Produced(tuple(self._members))

    def _midpoints(self, around: Array | list[float]) -> list[float]:
        tried = np.sort(self._tilts)
        beside = np.isin(tried[:-1], around) | np.isin(tried[1:], around)
        return list(((tried[:-1] + tried[1:]) / 2)[beside].tolist())

    def _fit(self, tilts: list[float]) -> bool:
        sample, before = self._problem.sample, len(self._tilts)
        mixed = all(self._shares[k] != (0, 0) for k in (0, 1))  # else a constant rule is perfect
        for tilt in tilts if mixed else ():
            if np.abs(np.subtract(self._tilts, tilt)).min() < _FINEST_TILT / 2:
                continue
            if self._clock.left <= 0:
                self.cut_short = True
                break
            _log.info("fitting classifier %d", len(self._tilts) - 1)
            weights = sample.weights * np.where(sample.y, 1 - tilt, 1 + tilt)
            estimator = fitted_estimator(self._problem, sample.y, weights)
            self._tilts.append(tilt)
            self._members.append(Fitted(estimator, self._problem.schema, tilt))
            self._shares.append(sample.mistakes(self._problem.outcomes(self._members[-1])))
        p, q = np.transpose(self._shares) / sample.total
        self.candidates = Candidates.of_shares(p, q, self._problem, self._members.__getitem__)
        return len(self._tilts) > before


def fitted_estimator(problem: FairERM, y: Array, weights: Array) -> Any:
    """Fit a copy of a problem's learner to some labels and weights."""
    from sklearn.base import clone
    from sklearn.utils import get_tags

    estimator = clone(problem.hypotheses.estimator)
    if not get_tags(estimator).input_tags.allow_nan and not problem.hypotheses.composite:
        for column in problem.sample.X:
            column.refuse(column.blank, "is NaN to this estimator, which takes none; fill it in.")
    settings = estimator.get_params().items()
    unseeded = [key for key, value in settings if key.endswith("random_state") and value is None]
    estimator.set_params(**dict.fromkeys(unseeded, problem.seed))
    fit_weighted(estimator, problem.hypotheses, problem.inputs, y, weights)
    return estimator
