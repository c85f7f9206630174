"""An exact rule in SQL: a comparison with each case that it lists, and trees for the rest."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from ermopt.formulations.classifiers.sql.dialects import Dialect
from ermopt.formulations.classifiers.sql.layout import (
    FALSE,
    all_of,
    any_of,
    compared,
    refuse_long_sql,
)
from ermopt.formulations.classifiers.sql.readers import (
    Known,
    Reader,
    edges_at,
    reader_of,
    with_required,
)
from ermopt.formulations.classifiers.sql.trees import Coordinate, sum_of_trees
from ermopt.formulations.classifiers.trees import Trees
from ermopt.instances.arrays import Array
from ermopt.instances.reporting.encoding import Encoding

_LEAST_CHARACTERS = 8  # for each coordinate of a case


class DominanceWriter:
    """Writes the condition under which a `DominanceRule` approves.

    An unseen value must be approved with every seen one. So there is a part for each seen value of
    a fixed column, which binds the rows that have that value or an unseen one.
    """

    def __init__(
        self,
        dialect: Dialect,
        encoding: Encoding,
        accepted: Array,
        refused: Array,
        fill: Trees | None,
        cutoff: float,
    ) -> None:
        refuse_long_sql(_LEAST_CHARACTERS * (accepted.size + refused.size))
        self._dialect = dialect
        self._encoding = encoding
        self._fill = fill
        self._cutoff = cutoff
        self._accepted, self._refused = accepted, refused
        features = encoding.features
        known = encoding.unplace(np.concatenate([accepted, refused])).T
        self._readers: list[Reader] = [
            reader_of(dialect, *pair) for pair in zip(features, known, strict=True)
        ]
        self._alone = [Encoding((feature,)) for feature in features]
        self._axes = [
            [place for place, axis in enumerate(encoding.axes) if axis.feature == k]
            for k in range(len(features))
        ]

    def condition(self) -> str:
        """Write the whole condition."""
        features = self._encoding.features
        with_unseen = [k for k, feature in enumerate(features) if feature.can_be_unseen]
        approved = self._with_every(with_unseen, self._readers, self._accepted, self._refused)
        return with_required(features, self._readers, approved)

    def _with_every(
        self, columns: list[int], readers: list[Reader], accepted: Array, refused: Array
    ) -> str:
        if not columns or not (len(accepted) or self._fill):
            return self._decided(readers, accepted, refused)
        return all_of(self._parts(columns, readers, accepted, refused), apart=True)

    def _parts(
        self, columns: list[int], readers: list[Reader], accepted: Array, refused: Array
    ) -> Iterator[str]:
        k, *later = columns
        feature = self._encoding.features[k]
        reader = readers[k]
        axis = self._axes[k][0]
        assert feature.seen is not None
        places = self._place(k, feature.seen)[:, 0]
        for value, place in zip(feature.seen.tolist(), places, strict=True):

            def is_another(values: Array, place: float = place) -> Array:
                return np.asarray((self._place(k, values)[:, 0] != place) & ~feature.unseen(values))

            known = [*readers[:k], Known(value), *readers[k + 1 :]]
            cases = (each[each[:, axis] == place] for each in (accepted, refused))
            inner = self._with_every(later, known, *cases)
            yield any_of([reader.where(is_another, edges_at([value])), inner], apart=True)
        if not feature.categorical:  # a new amount is not unseen, and is decided as itself
            seen = feature.seen
            is_covered = reader.where(lambda v: np.isin(v, seen) | np.isnan(v), edges_at(seen))
            cases = (each[~np.isin(each[:, axis], places)] for each in (accepted, refused))
            yield any_of([is_covered, self._with_every(later, readers, *cases)], apart=True)

    def _decided(self, readers: list[Reader], accepted: Array, refused: Array) -> str:
        """Write `DominanceRule.decide`."""
        floor = [all_of(self._comparisons(readers, case, at_least=True)) for case in accepted]
        by_trees = FALSE
        if self._fill is not None:
            clear = [any_of(self._comparisons(readers, case, at_least=False)) for case in refused]
            if FALSE not in clear:
                by_trees = all_of([*clear, self._trees_approve(self._fill, readers)], apart=True)
        return any_of([*floor, by_trees], apart=True)

    def _comparisons(self, readers: list[Reader], case: Array, at_least: bool) -> Iterator[str]:
        """Test that each column is `at_least` as good as in a case; or else, that it is above."""
        for k, reader in enumerate(readers):
            corner = case[self._axes[k]]

            def holds(values: Array, k: int = k, corner: Array = corner) -> Array:
                points = self._place(k, values)
                return np.asarray(
                    (points >= corner).all(axis=1) if at_least else (points > corner).any(axis=1)
                )

            yield reader.where(holds, _edges_near(corner[0]))

    def _trees_approve(self, trees: Trees, readers: list[Reader]) -> str:
        coordinates = [
            Coordinate(readers[axis.feature], partial(self._on_axis, place), _edges_near)
            for place, axis in enumerate(self._encoding.axes)
        ]
        score = sum_of_trees(self._dialect, trees, coordinates)
        return compared(score, f"> {self._dialect.double(self._cutoff)}")

    def _place(self, k: int, values: Array) -> Array:
        return self._alone[k].place(values[:, None])

    def _on_axis(self, place: int, values: Array) -> Array:
        k = self._encoding.axes[place].feature
        return self._place(k, values)[:, self._axes[k].index(place)]


def _edges_near(coordinate: float) -> Array:
    """A coordinate is the value, its negative, or a function of its sign."""
    return edges_at([coordinate, -coordinate, 0.0])
