"""A cut-off on a monotone score: the rule to deploy."""

from dataclasses import dataclass, replace
from math import floor
from typing import Any, Protocol, runtime_checkable

import numpy as np

from ermopt.formulations.classifiers.advice import SUGGESTIONS, Reason, as_changes, nearest
from ermopt.formulations.classifiers.baseline import Baseline
from ermopt.formulations.classifiers.linear_response import LinearResponse, Ramp
from ermopt.formulations.classifiers.monotone import MonotoneRule
from ermopt.formulations.classifiers.sql import SMALLEST
from ermopt.formulations.classifiers.sql.dialects import Dialect
from ermopt.formulations.classifiers.sql.scores import SumWriter, TreesWriter
from ermopt.formulations.classifiers.terms import Term
from ermopt.formulations.classifiers.trees import Trees, chance
from ermopt.formulations.describe import as_grid, as_html_grid
from ermopt.formulations.settings import number
from ermopt.formulations.stored.schema import (
    FLAG,
    REAL,
    added,
    many,
    one_of,
    optional,
    record,
    require,
    stored,
)
from ermopt.instances.arrays import Array
from ermopt.instances.compiled.kernels import in_slices
from ermopt.instances.errors import InputError
from ermopt.instances.reporting.binding import Relation
from ermopt.instances.reporting.encoding import Encoding
from ermopt.instances.reporting.features import Feature
from ermopt.instances.reporting.unseen import by_unseen_columns, least_over
from ermopt.instances.tables.table import Table

MODELS = ("linear", "additive", "trees")
_POINTS_COLUMNS = ("column", "range", "points", "count", "bad_rate")


class Points(Table):
    """A table of ``column``, ``range``, ``points``, ``count`` and ``bad_rate``. It prints whole."""

    def __repr__(self) -> str:
        return as_grid([self.row(k) for k in range(len(self))])

    def _repr_html_(self) -> str:
        return as_html_grid([self.row(k) for k in range(len(self))])


@runtime_checkable
class _Problem(Protocol):
    """What `ScoreRule.cutoffs` asks of a problem, since problems are defined after rules."""

    def cutoff_columns(self, rule: ScoreRule, most: int) -> dict[str, Array]: ...


KEYS = {
    "columns": record(Encoding),
    "model": one_of(*MODELS),
    "terms": many(record(Term)),
    "trees": optional(record(Trees)),
    "cutoff": REAL,
    "offset": REAL,
    "scale": REAL,
    "least_leaf": added(FLAG),
    "baseline": added(record(Baseline)),
}


@stored("score_rule", **KEYS)
@dataclass(frozen=True, eq=False, repr=False)
class ScoreRule(MonotoneRule):
    r"""Approves a score over `cutoff`. It holds no row of the sample.

    .. math:: \text{score}(x) = \sum_k t_k(x_k) \quad \text{or} \quad \text{trees}(t_1(x_1), \dots),
              \qquad \Pr(y = 1) = \sigma(\text{offset} + \text{scale} \cdot \text{score})

    No report raises a term, and the trees rise with every term but those of fixed columns.

    Attributes
    ----------
    least_leaf : bool, optional
        Whether an unseen value takes the least leaf under each split that reads it, as in every
        new tree rule. If not, it takes the least score over all combinations of seen values.
    baseline : Baseline, optional
        The sample's shares in a few wide bins, from which `evaluate` measures drift.

    Examples
    --------
    >>> rule = ermopt.fit(ermopt.examples.loans(), "additive").classifier
    >>> rule.points().names
    ['column', 'range', 'points', 'count', 'bad_rate']
    >>> rule.reasons({"income": [40], "debt": [60]}, 1).row(0)
    {'reason_1': 'debt'}
    """

    encoding: Encoding
    model: str
    terms: tuple[Term, ...]
    trees: Trees | None
    cutoff: float
    offset: float
    scale: float
    least_leaf: bool | None = None
    baseline: Baseline | None = None

    def __post_init__(self) -> None:
        require(len(self.terms) == len(self.columns), "it has not one term a column")
        require(self._expects_its_moves(), "its moves leave people no best report")
        require(
            (self.trees is not None) == (self.model == "trees") and self.scale > 0,
            "it is not the model that it says",
        )
        require(
            self.trees is None or self.trees.axes.max() < len(self.terms),
            "its trees do not match its columns",
        )
        for term, feature in zip(self.terms, self.encoding.features, strict=True):
            if term.people is not None:
                ranges = len(list(term.ranges(feature)))
                require(len(term.people) == ranges, "it has not one count a range")
        require(not self._descents(), "it is not monotone")
        require(
            self.baseline is None or len(self.baseline.columns) == len(self.columns),
            "its baseline does not match its columns",
        )

    def _expects_its_moves(self) -> bool:
        """Whether `best_reports` is right for these terms."""
        return self.encoding.has_best_reports and all(type(term) is Term for term in self.terms)

    def best_reports(self, people: list[Array]) -> list[Array]:
        """From true features and any own limits, by column, return the reports that score most."""
        return self.encoding.best_columns(people)

    def response_to(self, moves: Encoding) -> LinearResponse | None:
        if self.trees is not None:
            return None
        ramps = []
        for term, moved in zip(self.terms, moves.features, strict=True):
            if moved.move.costly and not term.is_straight:
                return None
            low, high = term.span
            ramps.append(Ramp(term, term.slope, high if term.slope > 0 else low))
        scores = self.scores
        return LinearResponse(moves, self.encoding, ramps, scores, self.cutoff, approves_tie=False)

    def score(self, X: Any) -> Array:
        """Score reports. An unseen value in a fixed column gets no more than any seen one."""
        return self.scores(self.encoding.columns(X))

    def probability(self, X: Any) -> Array:
        """Return the chance of the favourable label, from what people report."""
        return self.probability_at(self.score(X))

    def outputs(self, X: Any) -> Table:
        scores = self.score(X)
        return Table.of({"score": scores, "probability": self.probability_at(scores)})

    def probability_at(self, scores: Array) -> Array:
        """Return the chance of the favourable label at each score."""
        return chance(self.offset + self.scale * scores)

    def margin(self, X: Any) -> Array:
        """Return the score less the cut-off. It is above 0 just where `predict` approves."""
        columns = self.encoding.columns(X)
        margins = self.scores(columns) - self.cutoff
        return np.where(self.encoding.lacking(columns), np.minimum(margins, -0.5), margins)

    def with_cutoff(self, cutoff: float) -> ScoreRule:
        """Return the rule that approves scores over `cutoff`."""
        return replace(self, cutoff=number(cutoff, "The cut-off", least=-1e100))

    def cutoffs(self, problem: _Problem, most: int = 1000) -> Table:
        """List what each cut-off comes to on a problem's rows, once people respond.

        The columns are ``cutoff``, ``approval_rate``, ``bad_rate`` and ``cost``, which is the
        objective. Then come each limit's value, under its name, and ``meets_limits``. If there are
        over `most` cut-offs, the rule's own is listed, with others at even steps of approval.
        """
        if not isinstance(problem, _Problem):
            raise InputError(
                "cutoffs takes a problem; make one with ICERM, IAERM, FairERM or load."
            )
        return Points(Table.of(problem.cutoff_columns(self, most)).columns)

    def points(self) -> Table:
        """Return the points table. A row is approved if its points add up to over `cutoff`.

        ``count`` and ``bad_rate`` are of the people whom the rule was fitted to, by their best
        reports. A rate is blank if it would be of fewer than five.
        """
        if self.model != "additive":
            raise InputError(f'A {self.model} score is no points table; fit with model="additive".')
        rows = []
        for feature, term in zip(self.encoding.features, self.terms, strict=True):
            for k, entry in enumerate(term.ranges(feature)):
                tally = (
                    (term.people[k], term.bad_rates[k]) if term.people and term.bad_rates else ()
                )
                rows.append((feature.name, *entry, *tally))
        # A rule from an earlier release has no counts.
        columns = zip(_POINTS_COLUMNS, zip(*rows, strict=False), strict=False)
        return Points(Table.of(dict(columns)).columns)

    def scores(self, columns: list[Array]) -> Array:
        """Score reports' values, given by column."""
        scores = self._as_seen(columns)
        if self.trees is None:
            return scores
        pairs = zip(self.encoding.features, columns, strict=True)
        marks = [feature.unseen(values) for feature, values in pairs if feature.can_be_unseen]
        unseen = np.flatnonzero(np.any(marks, axis=0))
        if len(unseen):
            scores[unseen] = self._of_unseen(self.trees, [values[unseen] for values in columns])
        return scores

    def _of_unseen(self, trees: Trees, columns: list[Array]) -> Array:
        if self.least_leaf:
            return trees.walk(self._ranks(columns)).scores
        values = np.transpose(columns)
        scores = np.empty(len(columns[0]))
        base = -1 - np.abs(trees.values).sum()  # `least_over` takes no negative function
        for rows, seen in by_unseen_columns(self.encoding, values):
            least = least_over(lambda v: self._as_seen(list(v.T)) - base, values[rows], seen)
            scores[rows] = base + least
        return scores

    def _as_seen(self, columns: list[Array]) -> Array:
        """A sum's terms already give an unseen value the least of theirs."""

        def score(part: slice) -> Array:
            terms = [term(values[part]) for term, values in zip(self.terms, columns, strict=True)]
            return (
                np.asarray(sum(terms))
                if self.trees is None
                else np.column_stack([terms[k] for k in self._tree_order])
            )

        parts = np.concatenate(in_slices(score, len(columns[0]), 8192))
        return parts if self.trees is None else self.trees.scores(parts)

    @property
    def _tree_order(self) -> list[int]:
        return tree_order(self.encoding)

    @property
    def _least_chance(self) -> float:
        return float(self.probability_at(np.array(self.cutoff)))

    def approves(self, columns: list[Array]) -> Array:
        return self.scores(columns) > self.cutoff

    def _descents(self) -> int:
        in_terms = sum(map(Term.descents, self.terms, self.encoding.features, strict=True))
        return in_terms + (0 if self.trees is None else self.trees.descents(self.encoding.fixed))

    def ic_violations(self, relation: Relation) -> int:
        return super().ic_violations(relation) + self._descents()

    def _shortfalls(self, table: Table) -> Array:
        columns = self.encoding.columns(table)
        costs = np.zeros((len(table), len(columns)))
        now = self.scores(columns)
        for k, (term, feature) in enumerate(zip(self.terms, self.encoding.features, strict=True)):
            open_ = feature.ordinary(term.corners)  # nobody can gain a special code
            best = open_[[term(open_).argmax()]]
            free = self.trees is not None and feature.seen is not None
            for value in feature.seen[:: 1 + len(feature.seen) // 32] if free else best:  # type: ignore[index,arg-type]
                if self.trees is None:
                    costs[:, k] = term(best) - term(columns[k])
                else:
                    changed = [*columns[:k], np.full(len(table), value), *columns[k + 1 :]]
                    costs[:, k] = np.maximum(costs[:, k], self.scores(changed) - now)
        return self._with_required_first(costs, np.transpose(columns))

    def _joint_shortfalls(self, table: Table) -> Array:
        costs = super()._joint_shortfalls(table)
        if self.trees is not None:
            ranks = self._ranks(self.encoding.columns(table))
            costs[:, self._tree_order] = self.trees.walk(ranks).losses
        return costs

    def _ranks(self, columns: list[Array]) -> Array:
        """Return the points that the trees read, with NaN for an unseen value."""
        features = self.encoding.features
        return np.column_stack(
            [
                np.where(features[k].unseen(columns[k]), np.nan, self.terms[k](columns[k]))
                for k in self._tree_order
            ]
        )

    def reason(self, person: Table) -> Reason:
        truth = self.encoding.values(person)[0]
        accepted = bool(self._predict(person)[0])
        chances = f"the chance of a favourable label is {self.probability(person)[0]:.1%}"
        because = self._special_reason(truth, accepted) or (
            f"the score is {self.score(person)[0]:.6g}, and over {self.cutoff:.6g} is approved; "
            + chances
            if self.model == "additive"
            else f"{chances}, and over {self._least_chance:.1%} is approved"
        )
        if accepted:
            return Reason(True, because)
        reasons = self.reasons(person, SUGGESTIONS).row(0).values()
        if costly := [str(name) for name in reasons if name in self.columns]:
            because += f"; what costs most is {', then '.join(costly)}"
        known = [
            self._realistic(*pair) for pair in zip(self.terms, self.encoding.features, strict=True)
        ]
        adviser = self._adviser(truth, known)
        found = adviser.in_one_column()
        everything = truth.copy()
        if not found:
            for k, ladder in adviser.ladders.items():
                everything[k] = ladder.sign * np.fmax(
                    ladder.sign * ladder.best, ladder.sign * truth[k]
                )
            for k, values in adviser.disclosures.items():
                everything[k] = values[self.terms[k](values).argmax()]
            found = adviser.in_several(everything[None], np.empty((0, len(truth))))
        # The scale of a change is how much of the column's range it crosses.
        cases = np.transpose(
            [np.quantile(v, np.linspace(0, 1, 50)) if len(v) else np.zeros(50) for v in known]
        )
        best = nearest(truth, np.reshape(found, (-1, len(truth))), cases, SUGGESTIONS)
        return Reason(False, because, as_changes(self.encoding, truth, best))

    @staticmethod
    def _realistic(term: Term, feature: Feature) -> Array:
        """Return the values that advice may range over."""
        if levels := feature.move.order or feature.levels:
            return np.arange(len(levels), dtype=float)
        return np.unique([term.low, *term.edges[term.edges != SMALLEST], term.high])

    def _sql(self, dialect: Dialect) -> str:
        return self._writer(dialect).condition(self.cutoff)

    def _score_sql(self, dialect: Dialect) -> str:
        return self._writer(dialect).score()

    def _probability_sql(self, dialect: Dialect) -> str:
        return self._writer(dialect).probability(self.offset, self.scale)

    def _writer(self, dialect: Dialect) -> SumWriter | TreesWriter:
        features = self.encoding.features
        if self.trees is None:
            return SumWriter(dialect, features, self.terms)
        return TreesWriter(
            dialect, features, self.terms, self.trees, self._tree_order, bool(self.least_leaf)
        )

    def __repr__(self) -> str:
        if self.model == "additive":
            return (
                f"a points table on {len(self.terms)} columns, approving "
                f"{floor(self.cutoff) + 1:,} points or more"
            )
        name = "a linear score" if self.model == "linear" else "monotone trees"
        return (
            f"{name} on {len(self.terms)} columns, approving a probability over "
            f"{self._least_chance:.1%}"
        )


def tree_order(encoding: Encoding) -> list[int]:
    """Return the features in the order that trees take their terms: the fixed ones first."""
    return sorted(range(len(encoding.features)), key=lambda k: encoding.features[k].move.blank)
