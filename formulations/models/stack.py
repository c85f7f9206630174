"""Tiers as one yes-or-no problem, on a layer of the rows for each tier but the lowest."""

from dataclasses import dataclass, replace

import numpy as np

from ermopt.formulations.classifiers.classifier import Classifier
from ermopt.formulations.classifiers.graded import GradedRule
from ermopt.formulations.models.placement import Placement
from ermopt.formulations.problems.constraints import Limit, Linear
from ermopt.formulations.problems.hypothesis_class import HypothesisClass
from ermopt.formulations.problems.problem import Problem
from ermopt.formulations.problems.response import Incentives
from ermopt.instances.arrays import Array
from ermopt.instances.reporting.binding import Reporting
from ermopt.instances.reporting.encoding import BLANK
from ermopt.instances.reporting.graph import Graph
from ermopt.instances.reporting.moves import Moves
from ermopt.instances.reporting.order import GraphOrder, TableOrder
from ermopt.instances.sample import Sample
from ermopt.instances.tables.levels import Levels


@dataclass(frozen=True, eq=False)
class _LayerShare(Linear):
    """A share of one layer's rows, under the name of the limit that it stands for."""

    quantity: str = ""

    def limits(self, sample: Sample) -> list[Limit]:
        return [replace(limit, quantity=self.quantity) for limit in super().limits(sample)]


@dataclass(frozen=True, eq=False)
class Stack:
    r"""Row i is approved in layer k if it gets tier k or more, which gains C[i, k - 1] - C[i, k].

    Each layer can report the next, so whoever gets a tier gets those below it. The costs need not
    be convex.

    Attributes
    ----------
    problem : Problem
        The IC problem on all the layers. Its rows are the `placement`'s, layer after layer.
    offset : float
        The total cost of the tiers, less that problem's.
    """

    placement: Placement
    problem: Problem
    offset: float

    @classmethod
    def of(cls, tiers: Problem, free: HypothesisClass) -> Stack:
        """Stack a problem of tiers, as one over the `free` class."""
        placement = Placement.of(tiers)
        order = placement.order
        loss = tiers.graded.take(placement.rows)
        layers = int(loss.scale.greatest)
        layer = np.repeat(np.arange(layers), len(placement.rows))
        point = np.tile(placement.point, layers)
        gains = -np.diff(loss.targets, axis=1).T.ravel()
        weights = np.tile(loss.weights, layers)
        if isinstance(order, GraphOrder):
            X, reporting = _stacked_graph(order, point, layer, layers)
        else:
            X, reporting = _stacked_table(order, point, layer)
        limits = [
            _LayerShare(
                (layer == share.position(loss.scale) - 1) / tiers.sample.total,
                share.quantity,
                at_least=share.at_least,
                at_most=share.at_most,
            )
            for share in tiers.tier_shares
        ]
        problem = Problem(
            Sample(X, gains > 0, weights),
            reporting=reporting,
            hypotheses=free,
            incentives=Incentives.COMPATIBLE,
            false_positive=np.abs(gains),
            false_negative=np.abs(gains),
            constraints=limits,
        )
        all_gains = float((weights * np.maximum(gains, 0)).sum())
        return cls(placement, problem, placement.lost + loss.total(0) - all_gains)

    def as_tiers(self, objective: float) -> float:
        """Turn a value of the stacked problem's objective into one of the tiers'."""
        cost = objective * self.problem.sample.total + self.offset
        return cost / self.placement.problem.sample.total

    def rule(self, stacked: Classifier) -> GradedRule:
        """Give each row a tier for each layer in which a rule approves it."""
        placement = self.placement
        approved = self.problem.outcomes(stacked.unfilled(), truthful=True)
        levels = np.zeros(len(placement.order))
        levels[placement.point] = approved.reshape(-1, len(placement.rows)).sum(axis=0)
        return placement.rule(levels)


def _stacked_table(order: TableOrder, point: Array, layer: Array) -> tuple[Array, Reporting]:
    """State the order's coordinates as columns, with one for each fixed pair."""
    fixed = order.encoding.fixed
    axes = order.points.shape[1]
    coordinates = order.points[:, np.r_[0 : 2 * fixed : 2, 2 * fixed : axes]]
    columns = np.where(coordinates == BLANK, np.nan, coordinates)
    moves = ["fixed"] * fixed + ["understate"] * (axes - 2 * fixed) + ["overstate"]
    return np.column_stack([columns.take(point, 0), layer]), Moves(moves)


def _stacked_graph(
    order: GraphOrder, point: Array, layer: Array, layers: int
) -> tuple[Array, Reporting]:
    graph = order.network.graph
    size = len(order)
    starts = size * np.arange(layers)[:, None]
    below_top = np.arange(size * (layers - 1))
    sources = np.append(starts + graph.sources, below_top)
    targets = np.append(starts + graph.targets, below_top + size)
    nodes = Levels(np.arange(size * layers, dtype=float))
    return (layer * size + point)[:, None], Graph.numbered(nodes, sources, targets)
