"""Tiers or amounts from a monotone score: the rule to deploy."""

from dataclasses import dataclass, replace
from typing import Any, override

import numpy as np

from ermopt.formulations.classifiers.graded import GradedTableRule, Name, Scale
from ermopt.formulations.classifiers.score import ScoreRule
from ermopt.formulations.classifiers.sql.dialects import Dialect
from ermopt.formulations.classifiers.sql.layout import BREAK, bracketed, case
from ermopt.formulations.stored.schema import REALS, record, require, stored
from ermopt.instances.arrays import Array
from ermopt.instances.reporting.encoding import Encoding
from ermopt.instances.tables.table import Table


@stored("graded_score", score=record(ScoreRule), scale=record(Scale), cutoffs=REALS)
@dataclass(frozen=True, eq=False, repr=False)
class GradedScore(GradedTableRule):
    r"""A tier for each cut-off that a score is over, or an amount that rises in line with it.

    .. math:: \text{tier} = \sum_k [\text{score}(x) > c_k], \qquad
              \text{amount} = \text{clip}(\text{offset} + \text{scale} \cdot \text{score}(x))

    It holds no row of the sample.

    Attributes
    ----------
    score : ScoreRule
        For amounts, its `offset` and `scale` are those above. Its own cut-off is not used.
    cutoffs : ndarray
        One for each tier above the lowest; none for amounts.
    """

    score: ScoreRule
    scale: Scale
    cutoffs: Array

    def __post_init__(self) -> None:
        count = self.scale.greatest if self.scale.tiered else 0
        require(self.cutoffs.shape == (count,), "it has not one cut-off a tier")
        require((np.diff(self.cutoffs) >= 0).all(), "its cut-offs are not in order")

    @property
    def encoding(self) -> Encoding:  # type: ignore[override]
        """The columns, and how they can move."""
        return self.score.encoding

    def points(self) -> Table:
        """Return an additive score's points table."""
        return self.score.points()

    @override
    def descents(self) -> int:
        return self.score._descents()

    @override
    def _of_reports(self, columns: list[Array]) -> Array:
        scores = self.score.scores(columns)
        if self.scale.tiered:
            return np.searchsorted(self.cutoffs, scores).astype(float)
        return self.scale.nearest(self.score.offset + self.score.scale * scores)

    @override
    def outputs(self, X: Any) -> Table:
        return Table.of({"score": self.score.score(X)})

    @override
    def _score_sql(self, dialect: Dialect) -> str:
        return self.score._score_sql(dialect)

    @override
    def _outcome_sql(self, dialect: Dialect) -> str:
        score = self.score
        scale = self.scale

        def is_over(cutoff: float) -> str:  # and lacks no required value
            return replace(score, cutoff=float(cutoff))._sql(dialect)

        if scale.tiered:
            tiers = [_literal(dialect, name) for name in scale.tiers]
            # Of tiers with one cut-off, only the highest is ever given.
            given = np.flatnonzero(np.diff(self.cutoffs, append=np.inf))[::-1]
            return case([(is_over(self.cutoffs[k]), tiers[k + 1]) for k in given], tiers[0])
        low, high = ((end - score.offset) / score.scale for end in (scale.least, scale.greatest))
        offset = dialect.double(score.offset)
        factor = dialect.double(score.scale)
        line = f"{offset}{BREAK}+ {factor} * {bracketed(score._score_sql(dialect))}"
        arms = [(is_over(high), dialect.double(scale.greatest)), (is_over(low), line)]
        return case(arms, dialect.double(scale.least))

    def __repr__(self) -> str:
        model = {
            "linear": "a linear score",
            "additive": "a points table",
            "trees": "monotone trees",
        }
        return f"{self.scale.noun} by {model[self.score.model]} on {len(self.columns)} columns"


def _literal(dialect: Dialect, name: Name) -> str:
    return dialect.string(name) if isinstance(name, str) else dialect.literal(name)
