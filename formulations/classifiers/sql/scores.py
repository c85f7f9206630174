"""Scores in SQL: a sum with one CASE for each column, or a sum of trees."""

import itertools
import math
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np

from ermopt.formulations.classifiers.sql.dialects import Dialect
from ermopt.formulations.classifiers.sql.layout import (
    BREAK,
    all_of,
    bracketed,
    collected,
    compared,
    total,
)
from ermopt.formulations.classifiers.sql.readers import (
    NO_EDGES,
    Amounts,
    Categories,
    Literal,
    reader_of,
    with_required,
)
from ermopt.formulations.classifiers.sql.trees import Coordinate, literal_for, sum_of_trees
from ermopt.formulations.classifiers.terms import Line, Term
from ermopt.formulations.classifiers.trees import Trees
from ermopt.instances.arrays import Array
from ermopt.instances.errors import InputError
from ermopt.instances.reporting.features import Feature


class _Writer(ABC):
    """Writes a score, and what follows from it."""

    _approves = ">"

    def __init__(
        self, dialect: Dialect, features: Sequence[Feature], known: Sequence[Array]
    ) -> None:
        self._dialect, self._features = dialect, features
        self._readers = [reader_of(dialect, *pair) for pair in zip(features, known, strict=True)]

    @abstractmethod
    def _sums(self) -> Iterator[str]:
        """Yield the sums of which the score is the least. Nearly always there is one."""

    def score(self) -> str:
        """Write the score."""
        return self._dialect.least(collected(self._sums()))

    def condition(self, cutoff: float) -> str:
        """Write the condition for approval."""
        comparison = f"{self._approves} {self._dialect.literal(cutoff)}"
        enough = all_of((compared(each, comparison) for each in self._sums()), apart=True)
        return with_required(self._features, self._readers, enough)

    def probability(self, offset: float, scale: float) -> str:
        """Write the chance of the favourable label."""
        double = self._dialect.double
        odds = f"{double(offset)}{BREAK}+ {double(scale)} * {bracketed(self.score())}"
        return self._dialect.chance(odds)


class SumWriter(_Writer):
    """Writes a points table or a linear score."""

    def __init__(
        self, dialect: Dialect, features: Sequence[Feature], terms: Sequence[Term]
    ) -> None:
        super().__init__(dialect, features, [_known(term) for term in terms])
        self._terms = terms

    def _sums(self) -> Iterator[str]:
        heights = np.concatenate([term.levels for term in self._terms])
        literal, whole = literal_for(self._dialect, heights)
        if any(term.slope for term in self._terms):
            literal = self._dialect.double
            whole = False
        pairs = zip(self._readers, self._terms, strict=True)
        yield total((_term(reader, term, literal) for reader, term in pairs), whole)


class TreesWriter(_Writer):
    """Writes trees that read the columns' terms in some `order`."""

    def __init__(
        self,
        dialect: Dialect,
        features: Sequence[Feature],
        terms: Sequence[Term],
        trees: Trees,
        order: Sequence[int],
        least_leaf: bool,
    ) -> None:
        if any(term.slope for term in terms):
            raise InputError("Trees on terms with a slope have no SQL; use a rule from fit.")
        super().__init__(dialect, features, [_known(term) for term in terms])
        self._terms = terms
        self._trees = trees
        self._order = order
        self._least_leaf = least_leaf

    def _sums(self) -> Iterator[str]:
        for stand_ins in [{}] if self._least_leaf else self._combinations():
            coordinates = [self._coordinate(k, stand_ins.get(k, np.nan)) for k in self._order]
            yield sum_of_trees(self._dialect, self._trees, coordinates)

    def _combinations(self) -> Iterator[Mapping[int, float]]:
        """Yield each combination of seen values' terms that the trees can tell from the others."""
        choices = {}
        for axis, k in enumerate(self._order):
            feature = self._features[k]
            if feature.seen is not None and feature.can_be_unseen:
                choices[k] = self._trees.representatives(axis, self._terms[k](feature.seen))
        for combination in itertools.product(*choices.values()):
            yield dict(zip(choices, combination, strict=True))

    def _coordinate(self, k: int, for_unseen: float) -> Coordinate:
        feature = self._features[k]
        term = self._terms[k]

        def of(values: Array) -> Array:
            return np.where(feature.unseen(values), for_unseen, term(values))

        return Coordinate(self._readers[k], of, lambda threshold: term.edges)


class ScorecardWriter(_Writer):
    """Writes a sum of whole weights times values, each of which counts as at least its `worst`."""

    _approves = ">="

    def __init__(
        self,
        dialect: Dialect,
        features: Sequence[Feature],
        weights: Array,
        worst: Array,
        best: Array,
    ) -> None:
        super().__init__(dialect, features, list(np.column_stack([worst, best])))
        self._weights = weights.tolist()
        self._worst = worst.tolist()

    def _sums(self) -> Iterator[str]:
        used = (k for k, weight in enumerate(self._weights) if weight)
        yield total(map(self._weighted, used), whole=False)

    def _weighted(self, k: int) -> str:
        feature = self._features[k]
        reader = self._readers[k]
        weight = self._weights[k]
        worst = self._worst[k]
        double = self._dialect.double
        if isinstance(reader, Amounts):
            low, high = (worst, math.inf) if weight > 0 else (-math.inf, worst)
            return reader.line(weight, low, high, weight * worst, double)

        def points(values: Array) -> Array:
            seen = np.where(feature.unseen(values), np.nan, values)
            return np.asarray(np.fmax(weight * seen, weight * worst))

        return reader.table(points, NO_EDGES, double)


def _known(term: Term) -> Array:
    """Return the values that a term knows its column by."""
    if isinstance(term, Line):  # under a budget, a column of 0 and 1 is a line too
        return np.array([term.low, term.high])
    if term.slope or term.by_level:
        return NO_EDGES
    return np.append(term.edges, [term.low, term.high])


def _term(reader: Amounts | Categories, term: Term, literal: Literal) -> str:
    if not term.slope or isinstance(reader, Categories):
        return reader.table(term, term.edges, literal)
    if not term.heights.any():
        return reader.line(term.slope, *term.span, term.blank, literal, term.special.items())
    steps = reader.table(replace(term, slope=0.0), term.edges, literal)
    codes = [(code, 0.0) for code in term.special]
    line = reader.line(term.slope, term.low, term.high, 0, literal, codes)
    return bracketed(total([steps, line], False))
