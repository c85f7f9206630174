"""A linear score that is fitted to people's best reports, when moves cost them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from math import inf
from typing import NamedTuple, override

import numpy as np

from ermopt.formulations.classifiers.linear import LinearRule
from ermopt.formulations.classifiers.score import ScoreRule
from ermopt.formulations.classifiers.targets import Targets
from ermopt.formulations.classifiers.terms import Line, Term
from ermopt.formulations.problems.directions import evident_direction
from ermopt.instances.arrays import Array, Sparse
from ermopt.instances.compiled.kernels import in_parallel
from ermopt.instances.reporting.budget import Budget
from ermopt.instances.reporting.encoding import Encoding
from ermopt.instances.reporting.features import Feature
from ermopt.instances.reporting.moves import Move
from ermopt.instances.sample import Sample
from ermopt.solvers.learning.design import Design, line, steps
from ermopt.solvers.learning.models import Fitted, Learning, Tuned, readable

_PENALTY = 1.0  # on the squares of standardised weights, as in scikit-learn's logistic regression
_ROWS_TO_START = 20_000  # a fit to so many settles the signs, and leaves few steps on all the rows
_ROWS_IN_CACHE = 32_768
_MOST_STEPS = 200
_MOST_TURNS = 4
_PRECISION = 0.2  # standard errors; a fit stops when it is about this near to the optimum
_LEAST_CURVATURE = 1e-6  # it keeps the axes of a flat loss finite
# With many columns, the curvature is measured on only some of the rows.
_WORK_FOR_CURVATURE = 20_000_000
_ROWS_A_COLUMN = 4
_ROWS_FOR_AN_OFFSET = 1001
# A quantile of people's own amounts is tried as a cap, if the greatest is so many times as large.
_CAP_QUANTILES = (0.99, 0.9, 0.5)
_FAR_RICHER = 30


class CostlyLearning(Learning):
    r"""Minimise, by L-BFGS, the loss of each person's best score.

    .. math:: \min_{w, b} \sum_i \ell\big(y_i,\ b + w \cdot (x_i + \delta_i(w))\big)

    The changes :math:`\delta_i(w)` maximise the score, so its gradient in w is the best report
    itself. The columns that it is given are people's true features, limits and amounts.

    A person's loss grows with their amount, so one who is rich enough would flatten every slope,
    though they count as only one error. So the loss caps the amounts, if that errs less.
    """

    quick_model = "linear"

    @override
    def reports_to(self, rule: ScoreRule, columns: list[Array]) -> list[Array]:
        return rule.best_reports(columns)

    @override
    def best(self, targets: Targets, model: str) -> tuple[Tuned, dict[str, float]]:
        return self.tuned(targets, ["linear"])[0], {}

    @override
    def tuned(self, targets: Targets, names: Sequence[str]) -> list[Tuned]:
        tries = {cap: self._begin(targets, cap) for cap in self._caps()}
        cap = min(tries, key=lambda cap: self._least_error(targets, tries[cap]))
        signs, model, start = tries[cap]
        if len(self._few) < len(self.sample):
            model = self._model(signs, slice(None))
        capped = model.capped(cap)

        def fit(targets: Targets, people: Array) -> Fitted:
            weights = capped.fit(targets, people, start).weights
            predictions = model.predictions(weights)
            return Fitted(predictions, lambda: self._rule_of(model, weights, predictions, targets))

        return [Tuned("linear", np.empty(0), fit)]

    @cached_property
    def _few(self) -> Array:
        """Rows at even steps. They are sorted by their values, so they span the sample."""
        rows = len(self.sample)
        return np.arange(0, rows, max(rows // _ROWS_TO_START, 1))

    def _caps(self) -> list[float]:
        """Return the caps to try. The first touches none of the few rows."""
        amounts = self._encoding.amounts([column[self._few] for column in self._columns])
        if not (greatest := float(amounts.max())):
            return [0.0]
        quantiles = np.quantile(amounts[amounts > 0], _CAP_QUANTILES, method="lower").tolist()
        lower = [cap for cap in dict.fromkeys(quantiles) if _FAR_RICHER * cap < greatest]
        return [_FAR_RICHER * greatest, *lower]

    def _least_error(self, targets: Targets, begun: _Begun) -> float:
        """Return the few rows' error at the best cut-off, less that of approving them all."""
        rows = self._few
        _, ranks = np.unique(begun.model.predictions(begun.start.weights), return_inverse=True)
        masses = self.sample.people[rows] * targets.weights[rows]
        refusing = np.bincount(ranks, masses * (2 * targets.values[rows] - 1))
        return float(np.cumsum(refusing).min(initial=0))

    def _begin(self, targets: Targets, cap: float) -> _Begun:
        """Fit a few rows, with people's own amounts capped.

        A sign says which way people move, and at which end a blank lies. Any slope that a fit holds
        at 0 is turned round, for as long as that helps.
        """
        features = self._encoding.features
        rows = self._few
        sample = self.sample.take(rows)
        signs = [
            _first_sign(feature, values[rows], sample)
            for feature, values in zip(features, self._columns, strict=False)
        ]
        # Each of these rows stands for its neighbours too, so that the penalty counts as much.
        weights = targets.weights[rows] * len(self.sample) / len(rows)
        few = replace(targets, values=targets.values[rows], weights=weights)
        model = self._model(signs, rows)
        people = sample.people
        honest = model.honest()
        plain = honest.fit(few, people, honest.start(few, people))

        def fit(model: _Model, weights: Array) -> _Optimum:
            capped = model.capped(cap)
            return capped.fit(few, people, capped.start(few, people, weights))

        best = fit(model, model.capped(cap).levelled(plain.weights))
        for _ in range(_MOST_TURNS):
            stuck = [k for k in model.flat(best.weights) if not features[k].move.better]
            if not stuck:
                break
            turned = [-sign if k in stuck else sign for k, sign in enumerate(signs)]
            other = self._model(turned, rows)
            found = fit(other, best.weights)
            if found.loss >= best.loss:
                break
            signs, model, best = turned, other, found
        return _Begun(signs, model, model.capped(cap).start(few, people, best.weights))

    @cached_property
    def _designs(self) -> dict[tuple[int, int], Design]:
        """By column and sign, those made so far."""
        return {}

    def _design(self, k: int, sign: int) -> Design:
        if (k, sign) not in self._designs:
            feature = self._encoding.features[k]
            values = self._columns[k]
            design = line(feature, values, self.sample, sign)
            self._designs[k, sign] = design or steps(_unmoved(feature), values, self.sample, 1)
        return self._designs[k, sign]

    def _model(self, signs: list[int], rows: Array | slice) -> _Model:
        columns = range(len(signs))
        designs = in_parallel(lambda k: self._design(k, signs[k]), columns, len(self.sample))
        people = [column[rows] for column in self._columns]
        return _Model.of(self._encoding, designs, people, rows)

    def _rule_of(
        self, model: _Model, weights: Array, predictions: Array, targets: Targets
    ) -> ScoreRule:
        terms = []
        pairs = zip(self._encoding.features, model.terms(weights), self._columns, strict=False)
        for feature, term, values in pairs:
            is_line = feature.move.costly and term.slope
            terms.append(Line.through(term) if is_line else readable(term, values))
        encoding = self._published(terms)
        rule = LinearRule(encoding, "linear", tuple(terms), None, 0.0, 0.0, targets.unit)
        # The rule's scores differ from the predictions by one constant, but for rounding.
        rows = self._few[:: 1 + len(self._few) // _ROWS_FOR_AN_OFFSET]
        scores = rule.scores(rule.best_reports([column[rows] for column in self._columns]))
        shift = float(np.median(predictions[rows] - scores))
        return replace(rule, offset=targets.centre + targets.unit * shift)


def _first_sign(feature: Feature, values: Array, sample: Sample) -> int:
    if not feature.move.blank:  # its slope is free, whatever the sign
        return 1
    return feature.move.better or evident_direction(feature.ordinary(values), sample)[0]


def _unmoved(feature: Feature) -> Feature:
    """A column that has no slope is flat, so nobody gains by moving it."""
    if not feature.move.costly:
        return feature
    return replace(feature, move=Move(special=feature.move.special))


class _Block(NamedTuple):
    """Some rows: their amounts by slot, their room in the columns that move, and own amounts."""

    rows: slice
    amounts: Sparse
    room: Array
    own: Array | None


class _Start(NamedTuple):
    """Weights, and axes along which the loss curves alike, so that L-BFGS needs few steps.

    A step of 1 along an axis is about one standard error.
    """

    weights: Array
    axes: Array


class _Begun(NamedTuple):
    """Each slope's sign, the few rows' model without a cap, and a start for all the rows."""

    signs: list[int]
    model: _Model
    start: _Start


class _Optimum(NamedTuple):
    weights: Array
    loss: float


@dataclass(frozen=True, eq=False)
class _Model:
    """A sum of terms, to which people respond. Its weights are an intercept, and each design's.

    Attributes
    ----------
    starts : ndarray
        Where each design's weights start. A line's slope is its first.
    moving : list of int
        The columns in which people can buy a higher score.
    """

    budget: Budget
    designs: Sequence[Design]
    starts: Array
    basis: Array
    moving: list[int]
    blocks: list[_Block]

    @classmethod
    def of(
        cls, encoding: Encoding, designs: list[Design], people: list[Array], rows: Array | slice
    ) -> _Model:
        from scipy import sparse
        from scipy.linalg import block_diag

        assert encoding.budget is not None
        moving = [k for k, d in enumerate(designs) if d.feature.move.can_buy(d.shape.slope)]
        own = encoding.amounts(people) if encoding.budget.per_person else None
        slots = [design.slots[rows] for design in designs]
        amounts = [design.amounts[rows] for design in designs]
        firsts = np.cumsum([0, *(len(design.basis) for design in designs)])

        def block(first_row: int) -> _Block:
            part = slice(first_row, first_row + _ROWS_IN_CACHE)
            values = np.column_stack([each[part] for each in amounts])
            places = np.empty(values.shape, np.int32)
            for k, each in enumerate(slots):
                places[:, k] = each[part] + firsts[k]
            bounds = np.arange(0, values.size + 1, len(designs), dtype=np.int32)
            shape = len(values), firsts[-1]
            matrix = sparse.csr_array((values.ravel(), places.ravel(), bounds), shape)
            limits = encoding.limits(column[part] for column in people)
            room = np.empty((len(moving), len(values)))
            for place, k in enumerate(moving):
                low, high = limits[k]
                end = high if designs[k].shape.slope > 0 else low
                room[place] = np.fmax(np.abs(end - people[k][part]), 0)
            return _Block(part, matrix, room.T, None if own is None else own[part])

        count = len(people[0])
        blocks = in_parallel(block, range(0, count, _ROWS_IN_CACHE), count)
        starts = np.cumsum([1, *(design.basis.shape[1] for design in designs)])
        basis = block_diag(np.empty((0, 1)), *(design.basis for design in designs))
        return cls(encoding.budget, designs, starts, basis, moving, blocks)

    def honest(self) -> _Model:
        """Return the same, with nobody moving."""
        blocks = [block._replace(room=block.room[:, :0]) for block in self.blocks]
        return replace(self, moving=[], blocks=blocks)

    def capped(self, cap: float) -> _Model:
        """Return the same, with nobody's own amount over a cap."""
        blocks = [
            block if block.own is None else block._replace(own=np.minimum(block.own, cap))
            for block in self.blocks
        ]
        return replace(self, blocks=blocks)

    def levelled(self, weights: Array) -> Array:
        """Lower the intercept by what people gain on average."""
        slopes = weights[self.starts[self.moving]]
        gains = [self._respond(block, weights)[1] @ slopes for block in self.blocks]
        return np.append(weights[0] - np.concatenate(gains).mean(), weights[1:])

    def flat(self, weights: Array) -> list[int]:
        """Return the columns whose line has no slope."""
        pairs = enumerate(zip(self.designs, self.starts, strict=False))
        return [k for k, (design, start) in pairs if design.shape.slope and not weights[start]]

    def terms(self, weights: Array) -> list[Term]:
        """Split the weights by column."""
        parts = np.split(weights, self.starts)[1:]
        return [design.term(part) for design, part in zip(self.designs, parts, strict=False)]

    def predictions(self, weights: Array) -> Array:
        """Return each row's best score."""
        size = self.blocks[-1].rows.start
        scores = in_parallel(lambda block: self._respond(block, weights)[0], self.blocks, size)
        return np.concatenate(scores)

    def start(self, targets: Targets, people: Array, weights: Array | None = None) -> _Start:
        """Prepare a fit from some weights; by default, from a constant prediction."""
        from scipy.linalg import solve_triangular

        masses = people * targets.weights
        if weights is None:
            weights = np.zeros(self.starts[-1])
            weights[0] = targets.constant(masses)
        curvature = self._curvature(weights, targets, masses)
        # With the bounded weights last, a triangular change of variables can leave them apart.
        order = np.argsort(self._bounded, kind="stable")
        free = np.count_nonzero(~self._bounded)
        upper = np.linalg.cholesky(curvature[np.ix_(order, order)], upper=True)
        upper[free:, free:] = np.diag(np.linalg.norm(upper[free:, free:], axis=0))
        axes = np.empty(upper.shape)
        axes[np.ix_(order, order)] = solve_triangular(upper, np.eye(len(order)))
        return _Start(weights, axes)

    def fit(self, targets: Targets, people: Array, start: _Start) -> _Optimum:
        """Minimise the loss of so many of each row's people."""
        from scipy.optimize import Bounds, minimize

        masses = people * targets.weights

        def objective(step: Array) -> tuple[float, Array]:
            loss, gradient = self._loss(start.weights + start.axes @ step, targets, masses)
            return loss, gradient @ start.axes

        least = np.where(self._bounded, -start.weights / np.diag(start.axes), -inf)
        found = minimize(
            objective,
            np.zeros(len(least)),
            jac=True,
            method="L-BFGS-B",
            bounds=Bounds(least, inf),
            options={"maxiter": _MOST_STEPS, "gtol": _PRECISION, "ftol": 0},
        )
        weights = np.where(found.x > least, start.weights + start.axes @ found.x, 0)
        return _Optimum(np.where(self._bounded, np.maximum(weights, 0), weights), float(found.fun))

    @cached_property
    def _bounded(self) -> Array:
        return np.concatenate([[False], *(design.bounded for design in self.designs)])

    def _respond(self, block: _Block, weights: Array) -> tuple[Array, Array]:
        """Return each row's best score, and its changes in the units of the moving weights."""
        slopes = weights[self.starts[self.moving]]
        units = np.abs([self.designs[k].shape.slope for k in self.moving])
        names = [self.designs[k].feature.name for k in self.moving]
        # People move only where it gains, but at a slope of 0 the gradient is that of one above it.
        gains = np.maximum(slopes, np.finfo(float).eps) * units
        changes = self.budget.changes_by_person(names, gains, block.room, block.own) * units
        truthful = weights[0] + block.amounts @ (self.basis @ weights)
        return truthful + np.einsum("ik,k->i", changes, slopes), changes

    def _loss(self, weights: Array, targets: Targets, masses: Array) -> tuple[float, Array]:
        """Return the loss, and its gradient: the sum of the best reports times their residuals."""

        def part(block: _Block) -> tuple[float, Array]:
            scores, changes = self._respond(block, weights)
            loss, residuals = targets.total_loss(scores, block.rows, masses[block.rows])
            gradient = self.basis.T @ (block.amounts.T @ residuals)
            gradient[0] = residuals.sum()
            gradient[self.starts[self.moving]] += np.einsum("ik,i->k", changes, residuals)
            return loss, gradient

        losses, gradients = zip(*in_parallel(part, self.blocks, len(masses)), strict=True)
        pull = self._penalty @ weights
        return float(sum(losses) + weights @ pull / 2), sum(gradients) + pull

    def _curvature(self, weights: Array, targets: Targets, masses: Array) -> Array:
        """Return the loss's second derivatives, as they would be if the reports stayed put."""
        # These turn a 1, the changes and the slots' amounts into what each weight multiplies.
        columns = [0, *self.starts[self.moving]]
        basis = np.vstack([np.eye(len(weights))[columns], self.basis])
        curvature = self._penalty
        columns_squared = len(self.designs) ** 2
        enough = max(_WORK_FOR_CURVATURE // columns_squared, _ROWS_A_COLUMN * len(self.designs))
        step = max(len(masses) // enough, 1)
        for block in self.blocks:
            scores, changes = self._respond(block, weights)
            some = replace(targets, values=targets.values[block.rows])
            bends = step * some.derivatives(scores, masses[block.rows])[1][::step, None]
            dense = np.column_stack([np.ones(len(scores)), changes])[::step]
            amounts = block.amounts[::step] if step > 1 else block.amounts
            bent = dense * bends
            across = amounts.T @ bent
            within = (amounts.T @ amounts.multiply(bends)).toarray()
            products = np.block([[dense.T @ bent, across.T], [across, within]])
            curvature = curvature + basis.T @ products @ basis
        return np.asarray(curvature + np.diag(_LEAST_CURVATURE * (1 + np.diag(curvature))))

    @cached_property
    def _penalty(self) -> Array:
        from scipy.linalg import block_diag

        on_heights = block_diag(*(_PENALTY * each.rough + each.large for each in self.designs))
        return np.asarray(self.basis.T @ on_heights @ self.basis)
