"""Pricing a learner under gamma alone, by a search over the ratio of its two costs."""

import logging

import numpy as np

from ermopt.formulations.certificates.lagrangian import Evidence, Produced
from ermopt.formulations.classes.learner.definition import Learner
from ermopt.formulations.classifiers.classifier import Classifier
from ermopt.formulations.classifiers.constant import Constant
from ermopt.formulations.problems.candidates import Candidates, Prices
from ermopt.formulations.problems.problem import Problem
from ermopt.instances.arrays import Array
from ermopt.solvers.interface import Clock
from ermopt.solvers.mixtures.pricing import GammaPricer

_log = logging.getLogger(__name__)
_FINEST_TILT = 1 / 100


class TiltPricer(GammaPricer):
    """Fits an estimator to ``(1 + t) p + (1 - t) q``, searching t around the best so far."""

    def __init__(self, problem: Problem, clock: Clock) -> None:
        assert isinstance(problem.hypotheses, Learner)
        self._problem = problem
        self._clock = clock
        self._learner = problem.hypotheses
        self._tilts = [-1.0, 1.0]
        self._members: list[Classifier] = [Constant(True), Constant(False)]
        self._shares = [problem.sample.mistakes(problem.outcomes(m)) for m in self._members]
        natural = float(np.subtract(*problem.objective.by_kind) / sum(problem.objective.by_kind))
        spread = [] if self._learner.costs == "paper" else np.linspace(-0.8, 0.8, 9).tolist()
        self._fit([*spread, natural])

    def improve(self, prices: Prices) -> bool:
        if self._learner.costs == "paper":
            pairs = zip(
                self._problem.objective.by_kind, self._problem.fair.entropy.slopes, strict=True
            )
            up, down = (prices.with_errors * c + prices.on_index * s for c, s in pairs)
            return self._fit([(up - down) / (up + down)])
        values = self.candidates.lagrangian(prices)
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
        sample = self._problem.sample
        before = len(self._tilts)
        mixed = all(self._shares[k] != (0, 0) for k in (0, 1))  # else a constant rule is perfect
        for tilt in tilts if mixed else ():
            if np.abs(np.subtract(self._tilts, tilt)).min() < _FINEST_TILT / 2:
                continue
            if self._clock.left <= 0:
                self.cut_short = True
                break
            _log.info("fitting classifier %d", len(self._tilts) - 1)
            weights = sample.weights * np.where(sample.y, 1 - tilt, 1 + tilt)
            self._tilts.append(tilt)
            self._members.append(self._learner.fitted(sample.y, weights, self._problem.seed, tilt))
            self._shares.append(sample.mistakes(self._problem.outcomes(self._members[-1])))
        p, q = np.transpose(self._shares) / sample.total
        self.candidates = Candidates.of_shares(p, q, self._problem, self._members.__getitem__)
        return len(self._tilts) > before
