"""Three monotone scores, and the choice among them by cross-validated log loss."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache, cached_property
from math import ceil
from typing import Any, NamedTuple

import numpy as np

from ermopt.formulations.classifiers.score import ScoreRule, tree_order
from ermopt.formulations.classifiers.terms import Term
from ermopt.formulations.classifiers.trees import Trees, boosted, chance
from ermopt.instances.arrays import Array, mask_of
from ermopt.instances.compiled.kernels import in_parallel
from ermopt.instances.errors import InputError
from ermopt.instances.reporting.encoding import Encoding
from ermopt.instances.sample import Sample
from ermopt.solvers.learning.binning import edges_of
from ermopt.solvers.learning.design import Design, line, steps
from ermopt.solvers.learning.logistic import Logistic

POINTS_TO_DOUBLE_THE_ODDS = 20
_PENALTIES = (300.0, 30.0, 3.0, 0.3)
_TREE_UNIT = 1e-4  # leaves are whole multiples of this, so every database adds them alike
_LEAST_FOR_TREES = 200
_DECIMALS = 6  # of a linear score's steps, which are in log-odds


class Trial(NamedTuple):
    """A model's log loss on each held-out row, and how to make its rule from all the rows."""

    losses: Array
    rule: Callable[[], ScoreRule]


class Learning:
    """The reports that a sample's people would make, and the folds to try models on."""

    def __init__(self, encoding: Encoding, columns: list[Array], sample: Sample, seed: int) -> None:
        self._encoding, self._columns, self._sample = encoding, columns, sample
        # Each row stands for at least one person, and for more if its weight says so.
        self._y, self._weights = sample.y, sample.weights / min(sample.weights.mean(), 1)
        rows = len(sample)
        shuffled = np.random.default_rng(seed).permutation(rows)
        by_label = shuffled[np.argsort(self._y[shuffled], kind="stable")]
        # With many rows, one fold says enough.
        parts, used = (5, 5) if rows < 8000 else (5, 2) if rows < 25_000 else (8, 1)
        self._folds = [np.sort(by_label[k::parts]) for k in range(min(used, rows))]
        self._held = np.concatenate(self._folds)

    def best(self, model: str) -> tuple[ScoreRule, dict[str, float]]:
        """Return a model's rule, or for ``auto`` the best one's, and the held-out log losses."""
        makers = {
            "linear": self._linear_trial,
            "additive": self._additive_trial,
            "trees": self._tree_trial,
        }
        enough = min(self._y.sum(), (~self._y).sum()) >= 10
        if model == "trees" and not enough:
            raise InputError('Trees need 10 rows of each label; use model="additive".')
        names = (
            [model]
            if model != "auto"
            else list(makers)[: 2 + (enough and len(self._y) >= _LEAST_FOR_TREES)]
        )
        trials, shares = {name: makers[name]() for name in names}, self._weights[self._held]
        shares, chosen = shares / shares.sum(), names[0]
        for name in names[1:]:  # a simpler model gives way only to one that is evidently better
            gains = trials[chosen].losses - trials[name].losses
            if shares @ gains > 0.5 * np.linalg.norm(shares * (gains - shares @ gains)):
                chosen = name
        return trials[chosen].rule(), {name: float(shares @ t.losses) for name, t in trials.items()}

    @cached_property
    def _steps(self) -> list[Design]:
        bins = int(
            np.clip(min(0.9 * self._weights.sum() ** (1 / 3), 500 / len(self._columns)), 5, 28)
        )
        pairs = zip(self._encoding.features, self._columns, strict=True)
        return in_parallel(lambda pair: steps(*pair, self._weights, bins), list(pairs))

    def _cross_validated(
        self, model: Logistic, penalties: Sequence[float]
    ) -> tuple[Array, float, list[Array]]:
        """Lighten the penalty while that helps; return the losses, it, and each fold's fit."""
        best: tuple[Array, float, list[Array]] | None = None
        for penalty in penalties:
            fits: list[Array] = []
            for k, fold in enumerate(self._folds):
                start = best[2][k] if best else fits[-1] if fits else None
                fits.append(model.fit(self._weights * ~mask_of(fold, len(self._y)), penalty, start))
            losses = self._losses(
                [model.odds(*pair) for pair in zip(fits, self._folds, strict=True)]
            )
            if best and self._weights[self._held] @ (losses - best[0]) >= 0:
                break
            best = losses, penalty, fits
        assert best is not None
        return best

    def _losses(self, odds: list[Array]) -> Array:
        return np.asarray(
            np.logaddexp(0, np.concatenate(odds) * np.where(self._y[self._held], -1, 1))
        )

    def _linear_trial(self) -> Trial:
        lines = (
            line(design.feature, values, self._sample) or design
            for design, values in zip(self._steps, self._columns, strict=True)
        )
        model = Logistic(list(lines), self._y)
        losses, penalty, fits = self._cross_validated(model, (10.0, 3.0, 1.0, 0.1))

        def rule() -> ScoreRule:
            terms = model.terms(model.fit(self._weights, penalty, fits[0]))
            pairs = zip(terms, self._columns, strict=True)
            return self._rule("linear", [_readable(*pair) for pair in pairs], None, 1.0)

        return Trial(losses, rule)

    @cached_property
    def _additive_fits(self) -> tuple[Logistic, Array, float, list[Array]]:
        model = Logistic(self._steps, self._y)
        return model, *self._cross_validated(model, _PENALTIES)

    @cached_property
    def _additive_terms(self) -> list[Term]:
        model, _, penalty, fits = self._additive_fits
        return model.terms(model.fit(self._weights, penalty, fits[0]))

    def _additive_trial(self) -> Trial:
        def rule() -> ScoreRule:
            unit, terms = np.log(2) / POINTS_TO_DOUBLE_THE_ODDS, []
            for term in self._additive_terms:
                heights = np.append(term.heights, term.blank)
                points = np.rint(((heights - heights.min()) / unit).round(6))
                terms.append(replace(term, heights=points[:-1], blank=float(points[-1])).merged())
            return self._rule("additive", terms, None, float(unit))

        return Trial(self._additive_fits[1], rule)

    @cached_property
    def _ranks(self) -> list[Term | None]:
        """Fine ranges, for the columns that trees can take in their own order."""

        def ranks(design: Design, values: Array) -> Term | None:
            axes = Encoding((design.feature,)).axes
            if (
                design.shape.by_level
                or not axes[0].sign
                or (len(axes) > 1 and design.feature.move.blank)
            ):
                return None
            edges = edges_of(values, self._weights, int(np.clip(len(values) // 20, 16, 100)))
            heights = axes[0].sign * np.arange(len(edges) + 1.0)
            return replace(design.shape, edges=edges, heights=heights, blank=heights.min() - 1)

        return in_parallel(
            lambda pair: ranks(*pair), list(zip(self._steps, self._columns, strict=True))
        )

    def _tree_terms(self, additive: Callable[[], list[Term]]) -> tuple[list[Term], Array]:
        """A column with no order of its own is ranked by its additive term."""
        terms = []
        for k, term in enumerate(self._ranks):
            if term is None:
                shape = additive()[k]
                ranks = (
                    np.unique(np.append(shape.heights, shape.blank).round(9), return_inverse=True)[
                        1
                    ]
                    + 0.0
                )
                term = replace(shape, heights=ranks[:-1], blank=float(ranks[-1]))
            terms.append(term)
        return terms, np.column_stack(
            [terms[k](self._columns[k]) for k in tree_order(self._encoding)]
        )

    def _tree_trial(self) -> Trial:
        y, weights, free, people = self._y, self._weights, self._encoding.fixed, self._weights.sum()
        settings: dict[str, Any] = {
            "max_leaf_nodes": int(np.clip(np.sqrt(people) / 10, 4, 14)),
            "min_samples_leaf": max(int(20 * len(y) / people), 1),
            "max_features": 0.5 if len(self._columns) > 3 else 1.0,
        }
        fitted, odds = [], []
        for k, fold in enumerate(self._folds):
            terms, X = self._tree_terms(
                cache(lambda k=k: self._additive_fits[0].terms(self._additive_fits[3][k]))
            )
            rest, held = (
                ~mask_of(fold, len(y)),
                {"X_val": X[fold], "y_val": y[fold], "sample_weight_val": weights[fold]},
            )
            fitted.append(
                (
                    terms,
                    boosted(X[rest], y[rest], weights[rest], free, held, max_iter=250, **settings),
                )
            )
            odds.append(fitted[-1][1].scores(X[fold]))

        def rule() -> ScoreRule:
            terms, trees = fitted[0]
            if (
                len(fitted) > 1
            ):  # with one fold, so few rows were held out that a refit gains nothing
                terms, X = self._tree_terms(lambda: self._additive_terms)
                rounds = ceil(1.1 * np.mean([len(each.roots) for _, each in fitted]))
                trees = boosted(X, y, weights, free, max_iter=rounds, **settings)
            whole = np.where(trees.axes < 0, np.rint(trees.values / _TREE_UNIT), trees.values)
            return self._rule("trees", terms, replace(trees, values=whole), _TREE_UNIT)

        return Trial(self._losses(odds), rule)

    def _rule(self, model: str, terms: list[Term], trees: Trees | None, scale: float) -> ScoreRule:
        features = []
        for feature, term in zip(self._encoding.features, terms, strict=True):
            if (
                feature.seen is not None and not feature.categorical
            ):  # one value stands for each range
                kept = [
                    term.low,
                    *term.edges,
                    *[term.high] * bool(term.slope),
                    *feature.seen[np.isnan(feature.seen)],
                ]
                feature = replace(feature, seen=np.unique(kept))
            features.append(feature)
        encoding, least_leaf = Encoding(tuple(features)), None if trees is None else True
        rule = ScoreRule(encoding, model, tuple(terms), trees, 0.0, 0.0, scale, least_leaf)
        odds, offset = scale * rule.scores(self._columns), 0.0
        share = (self._weights @ self._y + 0.01) / (self._weights.sum() + 0.02)
        low, high = np.log(share / (1 - share)) - np.array([odds.max(), odds.min()])
        if low < high:  # the offset at which the mean probability is the favourable share
            from scipy.optimize import brentq

            offset = brentq(
                lambda shift: np.average(chance(odds + shift), weights=self._weights) - share,
                low - 1,
                high + 1,
                xtol=1e-6,
            )
        return replace(rule, offset=float(offset if low < high else low))


def _readable(term: Term, values: Array) -> Term:
    """Round a linear score's steps, for a reviewer to read. A line on 0 and 1 is a step too."""
    if term.slope and np.isin(values[~np.isnan(values)], (0, 1)).all():
        # A database may hold such a column as booleans, and will not multiply those.
        term = replace(term, edges=np.ones(1), heights=term(np.array([0.0, 1.0])), slope=0.0)
    if term.slope:
        return term
    heights = np.append(term.heights, term.blank).round(_DECIMALS)
    return replace(term, heights=heights[:-1], blank=float(heights[-1]))
