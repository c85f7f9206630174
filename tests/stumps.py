"""A class from outside ermopt, by its public names alone."""

from dataclasses import dataclass

import numpy as np

import ermopt


@dataclass(frozen=True)
class Stump(ermopt.Classifier):
    """Approves a value of at least `cutoff`, which people can raise by `reach`."""

    column: str
    cutoff: float
    reach: float

    @property
    def columns(self):
        return [self.column]

    def _predict(self, table):
        return table[self.column].numeric() >= self.cutoff

    def _outcome(self, table):
        return table[self.column].numeric() + self.reach >= self.cutoff


@dataclass(frozen=True)
class Stumps(ermopt.HypothesisClass):
    """Answers only the main question, unless it is `listed`."""

    listed: bool = False

    def _reaches(self, problem):
        """Return how far people can raise each column that a rule may read."""
        names = problem.sample.X.names
        if problem.reporting is None:
            return dict.fromkeys(names, 0)
        ups = [move.up for move in problem.reporting.moves]
        most = 0 if problem.compatible_only else 1e9
        return {name: up for name, up in zip(names, ups, strict=True) if up <= most}

    def _every(self, problem):
        return [
            Stump(name, cutoff, reach)
            for name, reach in self._reaches(problem).items()
            for cutoff in [*np.unique(problem.sample.X[name].numeric() + reach).tolist(), np.inf]
        ]

    def best(self, problem):
        return max(
            self._every(problem), key=lambda s: problem.objective.gains @ problem.outcomes(s)
        )

    def contains(self, problem, rule):
        return type(rule) is Stump and self._reaches(problem).get(rule.column) == rule.reach

    def rules(self, problem):
        return self._every(problem) if self.listed else None
