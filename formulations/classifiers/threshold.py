"""A cut-off on a column of scores."""

from dataclasses import dataclass
from math import inf

import numpy as np

from ermopt.formulations.classifiers.advice import Change, Ladder, Reason, typed
from ermopt.formulations.classifiers.classifier import Classifier
from ermopt.formulations.classifiers.sql.dialects import Dialect
from ermopt.formulations.classifiers.sql.scales import Numbers
from ermopt.formulations.describe import printable
from ermopt.formulations.stored.schema import REAL, TEXT, many, stored
from ermopt.instances.arrays import Array
from ermopt.instances.tables.columns import plain
from ermopt.instances.tables.table import Table


@stored("threshold", score=TEXT, cutoff=REAL, blank_codes=many(REAL))
@dataclass(frozen=True)
class Threshold(Classifier):
    """Accepts a score of at least `cutoff`, and refuses a blank or a code for one."""

    score: str
    cutoff: float
    blank_codes: tuple[float, ...] = ()

    @property
    def columns(self) -> list[str]:
        return [self.score]

    def _predict(self, table: Table) -> Array:
        return table.select(self.columns)[0].without(self.blank_codes).numeric() >= self.cutoff

    def _sql(self, dialect: Dialect) -> str:
        return Numbers(dialect, self.score, self.blank_codes).within(self.cutoff, inf)

    def reason(self, person: Table) -> Reason:
        now = person.select(self.columns)[0][0]
        accepted = bool(self._predict(person)[0])
        changes: list[Change] = []
        if not accepted:
            spread = abs(self.cutoff) or 1
            ladder = Ladder(1, self.cutoff - spread, self.cutoff + spread, None)
            least = ladder.least(lambda scores: scores >= self.cutoff, np.nan)
            changes.append({self.score: (now, plain(self.cutoff if least is None else least))})
        return Reason(accepted, f"{self.score} is {typed(now)}, and the rule is {self}", changes)

    def __str__(self) -> str:
        return printable(f"{self.score} >= {self.cutoff:.10g}")
