"""From a test on a feature's values, as `predict` reads them, to the same test in SQL."""

import math
import unicodedata
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from functools import cached_property

import numpy as np

from ermopt.formulations.classifiers.sql.dialects import LARGEST, Dialect
from ermopt.formulations.classifiers.sql.layout import (
    FALSE,
    all_of,
    any_of,
    case,
    negated,
    none_of,
    one_of,
    refuse_long_sql,
)
from ermopt.formulations.classifiers.sql.scales import Flags, Numbers, Scale, Scales
from ermopt.instances.arrays import Array
from ermopt.instances.reporting.features import Feature
from ermopt.instances.tables.columns import Cell, plain
from ermopt.instances.tables.spellings import TRUTHS, meaning
from ermopt.instances.tables.times import in_days

type OfValues = Callable[[Array], Array]
type Literal = Callable[[float], str]

NO_EDGES = np.empty(0)
# DuckDB's reader makes booleans of a column of these.
_BOOLEAN_WORDS = {"yes", "no", "y", "n", "t", "f"}


class Reader(ABC):
    """A column in SQL. It is given functions of the values that change only at some `edges`."""

    @abstractmethod
    def _probes(self, edges: Array) -> Array:
        """Return a value from each class. The last stands for whatever no test names."""

    @abstractmethod
    def _among(self, probes: Array, wanted: Array) -> str:
        """Test for the classes that are `wanted`, which the last is not."""

    def where(self, holds: OfValues, edges: Array = NO_EDGES) -> str:
        """Write the condition that a function of the value is true."""
        probes = self._probes(edges)
        wanted = holds(probes)
        return negated(self._among(probes, ~wanted)) if wanted[-1] else self._among(probes, wanted)

    def choose(self, arm_of: OfValues, edges: Array, write: Callable[[int], str]) -> str:
        """Write a CASE among the numbered arms that some value leads to."""
        probes = self._probes(edges)
        arms = arm_of(probes)
        named = sorted(set(arms.tolist()) - {arms[-1]})
        tested = [(self._among(probes, arms == arm), write(arm)) for arm in named]
        return case(tested, write(int(arms[-1])))


class Known(Reader):
    """A column that is taken to hold one value."""

    def __init__(self, value: float) -> None:
        self._value = value

    def _probes(self, edges: Array) -> Array:
        return np.array([self._value])

    def _among(self, probes: Array, wanted: Array) -> str:
        return FALSE


class Amounts(Reader):
    """A column of numbers or times. What is neither counts as a blank."""

    def __init__(self, scales: Scales, special: Sequence[float] = ()) -> None:
        self._scales = scales
        self._special = np.array(special, float)

    def _probes(self, edges: Array) -> Array:
        return self._range_probes(np.append(edges, edges_at(self._special)))

    @staticmethod
    def _range_probes(edges: Array) -> Array:
        inside = np.unique(edges[np.abs(edges) < LARGEST])
        return np.concatenate([[-LARGEST], inside, [np.nan]])

    def _among(self, probes: Array, wanted: Array) -> str:
        ends = np.concatenate([[-math.inf], probes[1:-1], [math.inf]])
        changes = np.flatnonzero(np.diff(wanted, prepend=False))
        ranges = ends[changes].reshape(-1, 2).tolist()
        return self._scales.each(lambda scale: any_of(scale.within(*r) for r in ranges))

    def table(self, points: OfValues, edges: Array, literal: Literal) -> str:
        """Write a CASE with the points of a blank, of each special code, and of each range."""
        probes = self._range_probes(edges)
        ordinary = np.where(np.isin(probes, self._special), np.nextafter(probes, math.inf), probes)
        *heights, blank = map(literal, points(ordinary).tolist())
        codes = list(zip(self._special.tolist(), points(self._special).tolist(), strict=True))

        def written(scale: Scale) -> str:
            below = map(scale.below, probes[1:-1].tolist())
            arms = [(scale.blank, blank)]
            arms += [(scale.among([code]), literal(height)) for code, height in codes]
            return case([*arms, *zip(below, heights, strict=False)], heights[-1])

        return self._scales.each(written)

    def line(
        self,
        slope: float,
        low: float,
        high: float,
        blank: float,
        double: Literal,
        special: Iterable[tuple[float, float]] = (),
    ) -> str:
        """Write `slope` times the value clipped to a range, whose ends may be infinite.

        A blank, and each `special` code, has a height of its own.
        """
        each = self._scales.each
        times = f"{double(slope)} * "
        ends = {slope * end: times + double(end) for end in (low, high) if math.isfinite(end)}
        arms = [(each(lambda scale: scale.blank), ends.get(blank) or double(blank))]
        arms += [(self._scales.usual.among([code]), double(height)) for code, height in special]
        if low > -math.inf:
            arms.append((each(lambda scale: scale.below(low)), times + double(low)))
        if high < math.inf:
            arms.append((each(lambda scale: scale.at_least(high)), times + double(high)))
        return case(arms, times + self._scales.usual.amount)


class ZeroOrOne(Amounts):
    """A column of numbers that were all 0 or 1, so that a database may hold it as booleans."""

    def __init__(self, scale: Flags) -> None:
        super().__init__(Scales(scale))
        self._plainly = scale.plainly()

    def table(self, points: OfValues, edges: Array, literal: Literal) -> str:
        """Write the points of 0 and 1 first, and then those of any rarer value or spelling."""
        probes = self._probes(edges)
        heights = points(probes)
        plain_heights = points(np.array([0.0, 1.0]))
        arms = [(test, literal(plain_heights[flag])) for flag, test in self._plainly.items()]
        for height in sorted(set(heights.tolist()) - {heights[-1]}):
            arms.append((self._among(probes, heights == height), literal(height)))
        return case(arms, literal(heights[-1]))


class Categories(Reader):
    """A column of levels, each of which `predict` reads as one of `values`."""

    def __init__(self, dialect: Dialect, feature: Feature, values: Array, column: str) -> None:
        self._dialect = dialect
        self._feature = feature
        self._column = column
        self._values = values

    @abstractmethod
    def _is_one_of(self, levels: list[int]) -> str:
        """Test for the levels at some positions."""

    @property
    @abstractmethod
    def _blank(self) -> str:
        """The test for a blank."""

    def _probes(self, edges: Array) -> Array:
        feature = self._feature
        if feature.move.order and not feature.categorical:  # a level outside the order is a blank
            other = np.nan
        else:
            other = len(self._values) if feature.move.order or feature.levels else -LARGEST
        return np.append(self._values, [np.nan, other])

    def _among(self, probes: Array, wanted: Array) -> str:
        levels = np.flatnonzero(wanted[:-2]).tolist()
        return any_of(
            [self._is_one_of(levels) if levels else FALSE, self._blank if wanted[-2] else FALSE]
        )

    def table(self, points: OfValues, edges: Array, literal: Literal) -> str:
        """Write a CASE with the points of each level, of a blank, and of any other value."""
        *heights, blank, other = map(literal, points(self._probes(edges)).tolist())
        return self._table(heights, blank, other)

    def _table(self, heights: list[str], blank: str, other: str) -> str:
        arms = [(self._is_one_of([level]), height) for level, height in enumerate(heights)]
        if blank != other:
            arms.append((self._blank, blank))
        return case(arms, other)

    def _blank_spellings(self) -> list[str]:
        codes = (text for code in self._feature.blank_codes for text in _spellings(plain(code)))
        return ["", *(self._feature.blank_words or ()), *codes]


class Codes(Categories):
    """Levels that are all numbers, or all times."""

    def __init__(
        self, dialect: Dialect, feature: Feature, values: Array, codes: Array, scales: Scales
    ) -> None:
        super().__init__(dialect, feature, values, dialect.column(feature.name))
        self._codes, self._scales = codes, scales

    def _is_one_of(self, levels: list[int]) -> str:
        def among(scale: Scale) -> str:
            return scale.among(self._codes[levels].tolist())

        return self._scales.each(among)

    @property
    def _blank(self) -> str:
        spellings = dict.fromkeys([*self._blank_spellings(), "NaN", "nan"])
        text = f"COALESCE({self._dialect.word(self._column)}, '')"
        return one_of(text, [self._dialect.string(each) for each in spellings])


class Words(Categories):
    """Levels that are matched by their text. Those of an order are matched in any letter case."""

    def __init__(
        self, dialect: Dialect, feature: Feature, values: Array, levels: Sequence[Cell]
    ) -> None:
        self._levels = levels
        self._folds = bool(feature.move.order) or _are_flags(levels)
        self._spellings = self._spellings_by_level()
        every = [text for texts in self._spellings for text in texts]
        super().__init__(dialect, feature, values, dialect.column(feature.name, every))
        word = dialect.word(self._column)
        self._key = f"LOWER({word})" if self._folds else word

    def _spellings_by_level(self) -> list[list[str]]:
        """List each level's own spellings, and those of its meaning that no other level claims."""
        own = [self._as_keys(_spellings(level)) for level in self._levels]
        aliases = [self._as_keys(_aliases(level)) for level in self._levels]
        claims = Counter(text for a, b in zip(own, aliases, strict=True) for text in {*a, *b})
        return [
            [*texts, *(text for text in others if claims[text] == 1 and text not in texts)]
            for texts, others in zip(own, aliases, strict=True)
        ]

    def _as_keys(self, texts: Iterable[str]) -> list[str]:
        if self._folds:
            # Some engines lower only the letters of ASCII, so list what that leaves of each case.
            cases = (str.lower, str, str.upper, str.capitalize, str.title)
            texts = [change(text).encode().lower().decode() for text in texts for change in cases]
        return list(dict.fromkeys(texts))

    @cached_property
    def _as_booleans(self) -> dict[int, str]:
        """The levels that a boolean column may hold, as literals that would take its type."""
        if not self._dialect.coerces_literals:
            return {}
        flags = set(self._levels) <= {0, 1}
        return {
            k: self._dialect.string(str(level))
            for k, level in enumerate(self._levels)
            if flags or str(level).lower() in _BOOLEAN_WORDS
        }

    def _is_one_of(self, levels: list[int]) -> str:
        string = self._dialect.string
        spelled = one_of(self._key, [string(text) for k in levels for text in self._spellings[k]])
        if self._as_booleans:
            subject = self._column
            exact = self._as_booleans
        elif self._folds and self._dialect.coerces_literals:  # LOWER is slow, and seldom needed
            subject = self._dialect.as_text(self._column)
            exact = {k: string(str(level)) for k, level in enumerate(self._levels)}
        else:
            return spelled
        inside = [literal for k, literal in exact.items() if k in levels]
        outside = [literal for k, literal in exact.items() if k not in levels]
        return any_of([one_of(subject, inside), all_of([none_of(subject, outside), spelled])])

    @cached_property
    def _blanks(self) -> list[str]:
        spellings = self._blank_spellings()
        if _are_flags(self._levels):
            spellings.append("NaN")
        taken = {text for texts in self._spellings for text in texts}
        return [self._dialect.string(key) for key in self._as_keys(spellings) if key not in taken]

    @property
    def _blank(self) -> str:
        return one_of(f"COALESCE({self._key}, '')", self._blanks)

    def _table(self, heights: list[str], blank: str, other: str) -> str:
        if self._as_booleans:
            return super()._table(heights, blank, other)
        pairs = zip(self._spellings, heights, strict=True)
        arms = [(self._dialect.string(text), height) for texts, height in pairs for text in texts]
        if blank == other:
            return case(arms, other, self._key)
        arms += [(literal, blank) for literal in self._blanks]
        return case(arms, other, f"COALESCE({self._key}, '')")


def reader_of(dialect: Dialect, feature: Feature, known: Array = NO_EDGES) -> Amounts | Categories:
    """Choose how to read a column.

    Parameters
    ----------
    known : ndarray
        The values that the rule knows the column by. If they are 0 and 1, it may be a boolean.
    """
    name = feature.name
    blank_codes = feature.blank_codes
    levels = feature.move.order or feature.levels
    if levels is not None:
        values = np.arange(len(levels), dtype=float)
    elif feature.categorical and feature.seen is not None:
        values = feature.seen[~np.isnan(feature.seen)]
        levels = tuple(map(plain, values.tolist()))
    elif feature.time == "date":
        return Amounts(Scales.of_times(dialect, name))
    elif feature.move.special:
        return Amounts(Scales(Numbers(dialect, name, blank_codes)), feature.move.special)
    elif not feature.time and _are_flags(known[~np.isnan(known)].tolist()):
        return ZeroOrOne(Flags(dialect, name, blank_codes))
    else:
        return Amounts(Scales(Numbers(dialect, name, blank_codes)))
    refuse_long_sql(len(levels))
    if feature.time == "date":
        return Codes(dialect, feature, values, values, Scales.of_times(dialect, name))
    if not any(isinstance(level, str) for level in levels) and not _are_flags(levels):
        numbers = Scales(Numbers(dialect, name, ()))
        return Codes(dialect, feature, values, np.array(levels, float), numbers)
    days = np.array([in_days(str(level), "date") for level in levels])
    if not np.isnan(days).any() and len(set(days)) == len(days):
        return Codes(dialect, feature, values, days, Scales.of_times(dialect, name))
    return Words(dialect, feature, values, levels)


def with_required(features: Sequence[Feature], readers: Sequence[Reader], condition: str) -> str:
    """Add that no required column is blank."""
    required = (r for f, r in zip(features, readers, strict=True) if f.move.required)
    present = [reader.where(lambda values: ~np.isnan(values)) for reader in required]
    return all_of([*present, condition], apart=True)


def edges_at(values: Iterable[float]) -> Array:
    """Return the edges that part each of some values from all others."""
    numbers = np.fromiter(values, float)
    return np.concatenate([numbers, np.nextafter(numbers, math.inf)])


def _are_flags(levels: Sequence[Cell]) -> bool:
    return bool(levels) and set(levels) <= {0, 1}


def _spellings(level: Cell) -> list[str]:
    """List how a database may print a cell."""
    if isinstance(level, str):
        return [level, unicodedata.normalize("NFD", level)]
    return [str(level), f"{level}.0"] if isinstance(level, int) else [str(level)]


def _aliases(level: Cell) -> list[str]:
    """List the other spellings that `predict` matches with a level: 21 for 021, true for 1."""
    meant = meaning(level) if isinstance(level, str) else level
    if isinstance(meant, tuple):
        return [f"{level} 00:00:00"] if meant[0] == "date" and len(str(level)) == 10 else []
    if meant is None or abs(meant) >= 2**53:
        return []
    words = [word for word, truth in TRUTHS.items() if truth == meant]
    return [*_spellings(plain(meant)), *words, *map(str.title, words), *map(str.upper, words)]
