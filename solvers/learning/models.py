"""Three monotone scores, for labels or real targets, and the choice among them."""

import logging
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property
from math import ceil, inf
from typing import ClassVar, NamedTuple

import numpy as np

from ermopt.formulations.classifiers.boosting import Booster
from ermopt.formulations.classifiers.score import MODELS, ScoreRule, tree_order
from ermopt.formulations.classifiers.targets import Targets
from ermopt.formulations.classifiers.terms import Term
from ermopt.formulations.classifiers.trees import Trees, chance
from ermopt.instances.arrays import Array
from ermopt.instances.compiled.kernels import in_parallel
from ermopt.instances.errors import InputError
from ermopt.instances.reporting.encoding import Encoding
from ermopt.instances.sample import Sample
from ermopt.solvers.learning.binning import edges_of
from ermopt.solvers.learning.design import Design, line, steps
from ermopt.solvers.learning.people import dealt
from ermopt.solvers.learning.regression import Regression

_log = logging.getLogger(__name__)

POINTS_TO_DOUBLE_THE_ODDS = 20
_POINT = float(np.log(2) / POINTS_TO_DOUBLE_THE_ODDS)
_REAL_POINT = 0.01  # of a standardised target
_LINEAR_PENALTIES = (100.0, 30.0, 10.0, 3.0, 1.0, 0.1)
_ADDITIVE_PENALTIES = (300.0, 30.0, 3.0, 0.3)
_TREE_UNIT = 1e-4  # leaves are whole multiples of this, so every database adds them alike
_MOST_ROUNDS = 250
_PATIENCE = 10  # rounds without a gain on the held-out rows
_LEAST_FOR_TREES = 200
_LEAST_OF_A_LABEL = 10  # for trees
_MOST_WEIGHT = 1e8  # more changes no fit, and would swamp the ridge that keeps it solvable
_DECIMALS = 6  # of a linear score's steps, which are in log-odds


class Fitted(NamedTuple):
    """A model's standardised prediction for every row, and how to make its rule.

    The rule's ``offset + scale * score`` is the log odds, or the real target in its own units.
    """

    predictions: Array
    rule: Callable[[], ScoreRule]


class Tuned(NamedTuple):
    """A model whose penalty, or number of trees, has been chosen.

    Attributes
    ----------
    losses : ndarray
        On the held-out rows of each fold in turn.
    fit : callable
        Fits it to any targets of the same kind, on so many of each row's people.
    """

    name: str
    losses: Array
    fit: Callable[[Targets, Array], Fitted]


class Learning:
    """The reports that a sample's people would make, and the folds to try models on.

    Every row needs some weight. The sample's labels balance the folds, and give a line its
    direction where the moves do not; for real targets, mark those above their mean.

    Examples
    --------
    >>> learning = Learning(encoding, columns, sample, seed)  # doctest: +SKIP
    >>> targets = learning.real(amounts)  # doctest: +SKIP
    >>> tuned, losses = learning.best(targets, "auto")  # doctest: +SKIP
    >>> rule = tuned.fit(targets, sample.people).rule()  # doctest: +SKIP
    """

    quick_model: ClassVar[str] = "additive"  # for fits that are repeated many times

    def __init__(self, encoding: Encoding, columns: list[Array], sample: Sample, seed: int) -> None:
        self._encoding = encoding
        self._columns = columns
        self.sample = sample
        self._people = sample.people
        self._weights = self._as_people(sample.weights)
        self._seed = seed

    @cached_property
    def _folds(self) -> list[Array]:
        size = self.sample.effective_size
        # With many people, one fold says enough.
        parts, used = (5, 5) if size < 8000 else (5, 2) if size < 25_000 else (8, 1)
        return dealt(self.sample, parts, np.random.default_rng(self._seed))[:used]

    @cached_property
    def _held(self) -> list[Array]:
        return [np.flatnonzero(fold) for fold in self._folds]

    def reports_to(self, rule: ScoreRule, columns: list[Array]) -> list[Array]:
        """Return the best reports to a rule, from columns like those that it learns from."""
        return columns

    def labels(self, stakes: Array | float = 1.0) -> Targets:
        """Return the sample's labels as targets, each weighted by its `stakes` too."""
        weights = self._as_people(self.sample.weights * stakes)
        return Targets.labels(self.sample.y, weights, self._people)

    def real(self, values: Array) -> Targets:
        """Return one number a row as targets."""
        return Targets.real(values, self._weights, self._people)

    def _as_people(self, weights: Array) -> Array:
        """Scale weights to add up to their effective sample size, against which penalties count."""
        shares = weights / weights.sum()
        return np.asarray(shares * min(1 / (shares**2 / self._people).sum(), _MOST_WEIGHT))

    def best(self, targets: Targets, model: str) -> tuple[Tuned, dict[str, float]]:
        """Tune a model, or for ``auto`` the best one. Return it, and the held-out losses."""
        names = [model] if model != "auto" else self._suitable(targets)
        tuned = self.tuned(targets, names)
        shares = self._held_weights(targets)
        shares = shares / (shares.sum() or 1)
        chosen = tuned[0]
        for other in tuned[1:]:  # a simpler model gives way only to one that is evidently better
            gains = chosen.losses - other.losses
            people = np.concatenate([fold[fold > 0] for fold in self._folds])
            error = np.linalg.norm(shares * (gains - shares @ gains) / np.sqrt(people))
            if shares @ gains > 0.5 * error:
                chosen = other
        return chosen, {each.name: float(shares @ each.losses) for each in tuned}

    def tuned(self, targets: Targets, names: Sequence[str]) -> list[Tuned]:
        """Tune each of some models."""
        if "trees" in names and not self._has_enough_of_each_label(targets):
            raise InputError('Trees need 10 rows of each label; use model="additive".')
        found = {}
        if "linear" in names:
            _log.info("tuning a linear score")
            found["linear"] = self._tuned_linear(targets)
        if "additive" in names or ("trees" in names and None in self._ranks):
            _log.info("tuning a points table")
            found["additive"] = self._tuned_additive(targets)
        if "trees" in names:
            _log.info("tuning trees")
            found["trees"] = self._tuned_trees(targets, found.get("additive"))
        return [found[name] for name in names]

    def _suitable(self, targets: Targets) -> list[str]:
        if self._people.sum() >= _LEAST_FOR_TREES and self._has_enough_of_each_label(targets):
            return list(MODELS)
        return ["linear", "additive"]

    def _has_enough_of_each_label(self, targets: Targets) -> bool:
        y = self.sample.y
        fewest = min(int(self._people @ y), int(self._people @ ~y))
        return not targets.binary or fewest >= _LEAST_OF_A_LABEL

    def _held_weights(self, targets: Targets) -> Array:
        return np.concatenate([(fold * targets.weights)[fold > 0] for fold in self._folds])

    def _losses(self, targets: Targets, predictions: list[Array]) -> Array:
        return targets.losses(np.concatenate(predictions), np.concatenate(self._held))

    # Sums of terms

    @cached_property
    def _steps(self) -> list[Design]:
        bins = int(
            np.clip(min(0.9 * self._weights.sum() ** (1 / 3), 500 / len(self._columns)), 5, 28)
        )
        pairs = zip(self._encoding.features, self._columns, strict=True)
        return in_parallel(lambda pair: steps(*pair, self.sample, bins), list(pairs))

    @cached_property
    def _additive(self) -> Regression:
        return Regression(self._steps)

    @cached_property
    def _linear(self) -> Regression:
        pairs = zip(self._steps, self._columns, strict=True)
        return Regression(
            [line(each.feature, values, self.sample) or each for each, values in pairs]
        )

    def _tuned_sum(
        self,
        name: str,
        model: Regression,
        targets: Targets,
        penalties: Sequence[float],
        finish: Callable[[list[Term], Targets], ScoreRule],
    ) -> Tuned:
        """Lighten the penalty while that helps."""
        weights = self._held_weights(targets)
        best: tuple[Array, float, list[Array]] | None = None
        for penalty in penalties:
            fits: list[Array] = []
            for k, fold in enumerate(self._folds):
                start = best[2][k] if best else fits[-1] if fits else None
                fits.append(model.fit(targets, self._people - fold, penalty, start))
            pairs = zip(fits, self._held, strict=True)
            losses = self._losses(targets, [model.predictions(*pair) for pair in pairs])
            if best and weights @ (losses - best[0]) >= 0:
                break
            best = losses, penalty, fits
        assert best is not None
        losses, penalty, fits = best

        def fit(targets: Targets, people: Array) -> Fitted:
            theta = model.fit(targets, people, penalty, fits[0])
            return Fitted(model.predictions(theta), lambda: finish(model.terms(theta), targets))

        return Tuned(name, losses, fit)

    def _tuned_linear(self, targets: Targets) -> Tuned:
        def finish(terms: list[Term], targets: Targets) -> ScoreRule:
            rounded = [readable(*pair) for pair in zip(terms, self._columns, strict=True)]
            return self._rule("linear", rounded, None, 1.0, targets)

        return self._tuned_sum("linear", self._linear, targets, _LINEAR_PENALTIES, finish)

    def _tuned_additive(self, targets: Targets) -> Tuned:
        def finish(terms: list[Term], targets: Targets) -> ScoreRule:
            unit = _POINT if targets.binary else _REAL_POINT
            points = [
                term.with_levels(np.rint(((term.levels - term.levels.min()) / unit).round(6)))
                for term in terms
            ]
            return self._rule("additive", [term.merged() for term in points], None, unit, targets)

        return self._tuned_sum("additive", self._additive, targets, _ADDITIVE_PENALTIES, finish)

    # Trees

    @cached_property
    def _ranks(self) -> list[Term | None]:
        """Fine ranges, for the columns that trees can take in their own order."""

        def ranks(design: Design, values: Array) -> Term | None:
            axes = Encoding((design.feature,)).axes
            move = design.feature.move
            if design.shape.by_level or not axes[0].sign or move.special:
                return None
            if len(axes) > 1 and move.blank:
                return None
            bins = int(np.clip(self._people.sum() // 20, 16, 100))
            edges = edges_of(values, self._weights, bins)
            heights = axes[0].sign * np.arange(len(edges) + 1.0)
            return replace(design.shape, edges=edges, heights=heights, blank=heights.min() - 1)

        return in_parallel(
            lambda pair: ranks(*pair), list(zip(self._steps, self._columns, strict=True))
        )

    @cached_property
    def _own_ranks(self) -> dict[int, Array]:
        pairs = enumerate(zip(self._ranks, self._columns, strict=True))
        return {k: term(values).astype(np.int16) for k, (term, values) in pairs if term is not None}

    def _tree_terms(self, additive: Callable[[], ScoreRule]) -> tuple[list[Term], Array]:
        """A column with no order of its own is ranked by its additive term."""
        shapes = additive().terms if None in self._ranks else ()
        terms = []
        ranks = dict(self._own_ranks)
        for k, term in enumerate(self._ranks):
            if term is None:
                term = shapes[k].with_levels(np.unique(shapes[k].levels, return_inverse=True)[1])
                ranks[k] = term(self._columns[k]).astype(np.int16)
            terms.append(term)
        return terms, np.column_stack([ranks[k] for k in tree_order(self._encoding)])

    def _tuned_trees(self, targets: Targets, additive: Tuned | None) -> Tuned:
        booster = Booster(
            free=self._encoding.fixed,
            leaves=int(np.clip(np.sqrt(self._weights.sum()) / 10, 4, 14)),
            rate=0.1 if targets.binary else 0.2,
            column_share=0.5 if len(self._columns) > 3 else 1.0,
        )

        def inputs(targets: Targets, people: Array) -> tuple[list[Term], Array]:
            def shapes() -> ScoreRule:
                assert additive is not None
                return additive.fit(targets, people).rule()

            return self._tree_terms(shapes)

        # All folds stop together. If each stopped at its own best, trees would look too good.
        rests = [self._people - fold for fold in self._folds]
        folds = [booster.stages(inputs(targets, rest)[1], targets, rest) for rest in rests]
        weights = self._held_weights(targets)
        least = inf
        best = 0
        for count, stages in enumerate(zip(*folds, strict=True), 1):
            pairs = zip(stages, self._held, strict=True)
            found = self._losses(targets, [stage.predictions[held] for stage, held in pairs])
            if weights @ found < least:
                losses = found
                least = float(weights @ found)
                best = count
            if count >= min(best + _PATIENCE, _MOST_ROUNDS):
                break
        rounds = ceil(1.1 * best)  # all the rows bear a few more

        def fit(targets: Targets, people: Array) -> Fitted:
            terms, ranks = inputs(targets, people)
            trees, predictions = booster.fit(ranks, targets, people, rounds)

            def rule() -> ScoreRule:
                whole = np.where(trees.axes < 0, np.rint(trees.values / _TREE_UNIT), trees.values)
                return self._rule("trees", terms, replace(trees, values=whole), _TREE_UNIT, targets)

            return Fitted(predictions, rule)

        return Tuned("trees", losses, fit)

    # Rules

    def _published(self, terms: list[Term]) -> Encoding:
        """Return the encoding without the sample's own amounts."""
        features = []
        for feature, term in zip(self._encoding.features, terms, strict=True):
            if feature.seen is not None and not feature.categorical:
                kept = [term.low, *term.edges, *feature.seen[np.isnan(feature.seen)]]
                if term.slope:
                    kept.append(term.high)
                feature = replace(feature, seen=np.unique(kept))  # one value stands for each range
            features.append(feature)
        return Encoding(tuple(features), self._encoding.budget)

    def _rule(
        self, model: str, terms: list[Term], trees: Trees | None, scale: float, targets: Targets
    ) -> ScoreRule:
        encoding = self._published(terms)
        least_leaf = None if trees is None else True
        scale *= targets.unit
        rule = ScoreRule(encoding, model, tuple(terms), trees, 0.0, 0.0, scale, least_leaf)
        predictions = scale * rule.scores(self._columns)
        weights = targets.weights * self._people
        if targets.binary:
            return replace(rule, offset=_offset(predictions, targets.values, weights))
        return replace(
            rule, offset=targets.centre - np.average(predictions, weights=weights).item()
        )

    def calibrated(self, rule: ScoreRule) -> ScoreRule:
        """Make a score that was fitted to other targets give the chance of the label."""
        from scipy.optimize import minimize_scalar

        scores = rule.scores(self.reports_to(rule, self._columns))
        y = self.sample.y
        weights = self._weights
        spread = float(np.ptp(scores)) or 1.0
        standard = (scores - scores.min()) / spread
        labels = self.labels()
        rows = np.arange(len(y))

        def loss(log_slope: float) -> float:
            odds = np.exp(log_slope) * standard
            return float(weights @ labels.losses(odds + _offset(odds, y, weights), rows))

        best = minimize_scalar(loss, bounds=(-5, 4), method="bounded", options={"xatol": 0.01})
        scale = float(np.exp(best.x)) / spread
        return replace(rule, scale=scale, offset=_offset(scale * scores, y, weights))


def _offset(odds: Array, y: Array, weights: Array) -> float:
    """Return the shift of some log odds at which the mean probability is the favourable share."""
    from scipy.optimize import brentq

    share = (weights @ y + 0.01) / (weights.sum() + 0.02)
    low, high = np.log(share / (1 - share)) - np.array([odds.max(), odds.min()])

    def excess(shift: float) -> float:
        return float(weights @ chance(odds + shift) / weights.sum() - share)

    return float(brentq(excess, low - 1, high + 1, xtol=1e-6) if low < high else low)


def readable(term: Term, values: Array) -> Term:
    """Round a linear score's steps, for a reviewer to read. A line on 0 and 1 is a step too."""
    if term.slope and np.isin(values[~np.isnan(values)], (0, 1)).all() and term.codes is None:
        # A database may hold such a column as booleans, and will not multiply those.
        term = replace(term, edges=np.ones(1), heights=term(np.array([0.0, 1.0])), slope=0.0)
    return term if term.slope else term.with_levels(term.levels.round(_DECIMALS))
