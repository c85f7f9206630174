"""The least changes that turn a refusal into an approval, for a rule that is monotone.

Every value is one that prints exactly, and is tried on the rule as it prints.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from decimal import Decimal
from math import ceil, floor, isnan, log10

import numpy as np

from ermopt.formulations.describe import Described
from ermopt.instances.arrays import Array
from ermopt.instances.reporting.binding import Relation
from ermopt.instances.tables.columns import Cell
from ermopt.instances.tables.decimals import decimal_scale

type Change = dict[str, tuple[Cell, Cell]]
SUGGESTIONS = 3
_FEW_STEPS = 30  # a column with fewer is too coarse to round, or to identify anyone


@dataclass(frozen=True, repr=False)
class Reason(Described):
    """A decision explained.

    Attributes
    ----------
    improvements : list of dict
        For a refusal, changes that would each be approved, as ``{column: (now, needed)}``. Those
        in fewest columns come first.
    """

    accepted: bool
    because: str
    improvements: list[Change] = field(default_factory=list)

    def lines(self) -> list[tuple[str, str]]:
        ways = (
            " and ".join(f"{n} were {typed(new)} (now {typed(old)})" for n, (old, new) in c.items())
            for c in self.improvements
        )
        rows = [("approved" if self.accepted else "refused", self.because)]
        return rows + [("or if" if k else "approved if", way) for k, way in enumerate(ways)]


def typed(value: Cell) -> str:
    """Write a cell so that typing it back gives the same cell."""
    return "blank" if value is None else str(value)


@dataclass(frozen=True)
class Ladder:
    """The multiples of ``10 ** power`` that a column can be advised to take.

    Attributes
    ----------
    sign : int
        1 if higher is better, and -1 if lower is.
    worst, best : float
        The ends of the column's realistic range.
    power : int, optional
        None if the column has no last decimal; three significant digits are then used.
    coarse : bool
        Whether it has only a few rungs.
    """

    sign: int
    worst: float
    best: float
    power: int | None
    coarse: bool = False

    @classmethod
    def of(cls, sign: int, known: Array, best: float | None = None, whole: bool = False) -> Ladder:
        """Span some of a column's values, in `whole` steps or those of their last decimal."""
        scale, (worst, top) = (
            1 if whole else decimal_scale(known, 1e6),
            (known.min(), known.max())[::sign],
        )
        power = None if scale is None else -round(log10(scale))
        # One or two values have a short range, whatever the column's is.
        span = np.ptp(known) if len(known) > 2 else np.abs(known).max()
        coarse = scale is not None and span * scale < _FEW_STEPS
        return cls(sign, float(worst), float(top if best is None else best), power, bool(coarse))

    def rounded(self) -> Ladder:
        """Return a ladder with at least one digit fewer than the data, if it has one to spare."""
        if self.coarse:
            return self
        power = floor(log10(max(abs(self.best - self.worst), abs(self.best) / 100) or 1)) - 1
        power = power if self.power is None else max(power, self.power + 1)
        return Ladder(self.sign, self.worst, self.best, power)

    def least(self, approves: Callable[[Array], Array], start: float) -> float | None:
        """Return the first rung from `start` on that is approved; None if even the top is not."""
        start = self.worst if isnan(start) else start
        if self.power is not None:
            return self._search(approves, start, self.power)
        finest = floor(log10(max(abs(self.best), abs(self.worst)) or 1)) - 8
        if not (limit := self._search(approves, start, finest)):
            return limit
        return self._search(approves, start, max(floor(log10(abs(limit))) - 2, finest))

    def outward(self, value: float, rungs: int = 0) -> float:
        """Round toward the better side, and go some more rungs."""
        assert self.power is not None
        return self._value(self._rung(value, self.power) + rungs, self.power)

    def _search(self, approves: Callable[[Array], Array], start: float, power: int) -> float | None:
        low = self._rung(start, power)
        high = self._rung(self.best, power)
        while low <= high:
            rungs = sorted({low + (high - low) * k // 63 for k in range(64)})
            values = np.array([self._value(rung, power) for rung in rungs])
            approved = approves(values)
            if not approved[first := int(approved.argmax())]:
                break
            if not first or rungs[first] == rungs[first - 1] + 1:
                return float(values[first])
            low = rungs[first - 1] + 1
            high = rungs[first]
        return None

    def _rung(self, value: float, power: int) -> int:
        return ceil(Decimal(repr(self.sign * float(value))).scaleb(-power))

    def _value(self, rung: int, power: int) -> float:
        return float(f"{self.sign * rung}e{power}")


@dataclass(frozen=True, eq=False)
class Adviser:
    """Searches from one refused person's values.

    Attributes
    ----------
    approves : callable
        The rule, on a matrix of values.
    ladders : dict
        By column, for those that have a better side.
    disclosures : dict of arrays
        By column, the values to try in one that is blank and has no better side.
    """

    approves: Callable[[Array], Array]
    truth: Array
    ladders: Mapping[int, Ladder]
    disclosures: Mapping[int, Array] = field(default_factory=dict)

    def in_one_column(self) -> list[Array]:
        """Find the least value of each column that is enough on its own."""
        found = [self._least(self.truth, k, ladder) for k, ladder in self.ladders.items()]
        for k, values in self.disclosures.items():
            trials = _with(self.truth, k, values)
            found += list(trials[self.approves(trials)][:1])
        return [better for better in found if better is not None]

    def in_several(self, targets: Array, records: Array) -> list[Array]:
        """Round approved `targets` outward and shrink them, without spelling any of `records`."""
        rounded = {k: ladder.rounded() for k, ladder in self.ladders.items()}
        found: list[Array] = []
        spelling: list[Array] = []
        for target in targets.copy():
            columns = [k for k in self._changed(target) if k in rounded]
            target[columns] = [rounded[k].outward(target[k]) for k in columns]
            for k in columns:
                as_now = _with(target, k, self.truth[[k]])
                least = (
                    as_now[0] if self.approves(as_now)[0] else self._least(target, k, rounded[k])
                )
                target = target if least is None else least
            if len(self._changed(target)) > 1:
                (spelling if self._spells(target, records) else found).append(target)
        for target in [] if found else spelling:
            for k in self._changed(target):
                if k in rounded and not rounded[k].coarse and self._spells(target, records):
                    target[k] = rounded[k].outward(target[k], 1)
            found += [] if self._spells(target, records) else [target]
        return [target for target in found if self.approves(target[None])[0]]

    def _changed(self, target: Array) -> list[int]:
        return np.flatnonzero(differs(target, self.truth)).tolist()

    def _spells(self, target: Array, records: Array) -> bool:
        changed = self._changed(target)
        telling = any(
            not self.ladders[k].coarse if k in self.ladders else not _are_codes(self.disclosures[k])
            for k in changed
        )
        return telling and bool((records[:, changed] == target[changed]).all(axis=1).any())

    def _least(self, values: Array, k: int, ladder: Ladder) -> Array | None:
        value = ladder.least(lambda rungs: self.approves(_with(values, k, rungs)), self.truth[k])
        return None if value is None else _with(values, k, np.array([value]))[0]


def differs(values: Array, others: Array) -> Array:
    """Compare values, with a blank equal to a blank."""
    return np.asarray((values != others) & ~(np.isnan(values) & np.isnan(others)))


def nearest(truth: Array, targets: Array, cases: Array, most: int) -> Array:
    """Keep the targets that change fewest columns, and then pass the fewest `cases`."""
    passed = np.zeros(len(targets))
    for k, column in enumerate(np.sort(cases, axis=0).T):
        ranks = np.searchsorted(column, np.append(targets[:, k], truth[k]))
        passed += np.abs(ranks[:-1] - ranks[-1]) / max(len(column), 1)
    ranked = targets[np.lexsort([passed, differs(targets, truth).sum(axis=1)])]
    return ranked[np.sort(np.unique(np.nan_to_num(ranked), axis=0, return_index=True)[1])][:most]


def as_changes(relation: Relation, truth: Array, targets: Array | list[Array]) -> list[Change]:
    """Put changed values in the user's terms."""
    tables = (relation.table(np.array([truth, target])) for target in targets)
    return [{c.name: (c[0], c[1]) for c in table if c[0] != c[1]} for table in tables]


def _with(values: Array, column: int, others: Array) -> Array:
    trials = np.tile(values, (len(others), 1))
    trials[:, column] = others
    return trials


def _are_codes(values: Array) -> bool:
    return bool(not (values % 1).any() and np.ptp(values) < _FEW_STEPS)
