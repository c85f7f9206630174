"""Scorecards by a search over their weights, with a checked bound at any time."""

from collections import deque
from collections.abc import Iterator
from dataclasses import replace
from time import monotonic

import numpy as np

from ermopt.formulations.certificates.duals import EqualRows
from ermopt.formulations.evidence import Certificate
from ermopt.formulations.models.scorecard_class import ScorecardClass
from ermopt.formulations.problems.problem import Problem
from ermopt.formulations.problems.solution import Answer
from ermopt.instances.arrays import Array
from ermopt.solvers.interface import Clock
from ermopt.solvers.scorecards.boxes import Boxes
from ermopt.solvers.scorecards.climbing import climb, simplest
from ermopt.solvers.scorecards.groups import Sweep, quickest_levels

# Until this share of a time limit has gone, the search tries only to close the gap. So a limit
# of twice what it needs never costs the proof.
_PATIENCE = 0.6
# Steps spent on halving the gap, for each step spent on closing it.
_BOUNDING_UNLIMITED, _BOUNDING_LIMITED, _BOUNDING_HOPELESS = 0.03, 0.2, 4.0
_HEAD_START = 2e8  # steps; a sweep that closes the gap within these needs no other


def bound_at_least(cards: ScorecardClass, target: int, steps: float) -> Certificate | None:
    """Prove within so many steps that every scorecard costs `target` units; None if that fails."""
    if _suits_groups(cards):
        sweep = Sweep(cards, quickest_levels(cards, cards.smallest, target), target)
        while sweep.share_done < 1 and sweep.steps < steps:
            sweep.advance()
        return sweep.proof() if sweep.share_done == 1 else None
    boxes = Boxes(cards, target)
    while not boxes.finished and boxes.nodes * cards.low.size < steps:
        boxes.advance()
    return boxes.proof() if boxes.bound >= boxes.target else None


def by_weights(problem: Problem, clock: Clock) -> Iterator[Answer]:
    """Find a good scorecard by local search; then search all weights for a better one."""
    run = _Run(cards := ScorecardClass.of(problem), clock)
    run.simpler = [] if problem.compatible_only else _simpler_classes(cards)
    clock.built()
    yield from run.search()
    if run.bound < run.cost:
        run.match_simpler()
    else:
        run.weights = simplest(cards, run.weights, run.cost)
    yield run.answer()


def _simpler_classes(cards: ScorecardClass) -> list[ScorecardClass]:
    """Return the classes of IC ERM and of plain ERM, whose best a search cut short must match."""
    falls, rises = np.array([(f.move.down, f.move.up) for f in cards.encoding.features]).T > 0
    least, most = (
        np.where(falls, cards.smallest, cards.least),
        np.where(rises, cards.smallest, cards.most),
    )
    truth = cards.types.values
    low, high = (np.where(np.isnan(truth), each, truth) for each in (cards.low, cards.high))
    honest = replace(cards, low=low, high=high, rooms=None)
    return [replace(honest, least=least, most=most), honest]


def _suits_groups(cards: ScorecardClass) -> bool:
    """Groups need repeated values to bound well. Boxes need few columns, and like wide ranges."""
    if cards.whole_terms is None:
        return False
    widths = (cards.most - cards.least)[cards.most > cards.least]
    variety = np.median([len(np.unique(column)) for column in cards.types.values.T])
    many = 40 if variety > len(cards.low) / 5 else 200
    wide = len(widths) <= 4 and widths.sum() >= many * len(widths)
    return cards.size < 1e8 or not wide


class _Run:
    """The best weights and the best proof so far, in whole units."""

    def __init__(self, cards: ScorecardClass, clock: Clock) -> None:
        self._cards, self._clock, units = cards, clock, cards.types.weights
        self.weights, self.cost = cards.smallest, units.total + 1
        self.bound, self._per_unit = units.cost(units.net > 0), 1 / units.scale / cards.types.total
        self._proof: Certificate = EqualRows()
        self.simpler: list[ScorecardClass] = []

    def search(self) -> Iterator[Answer]:
        """Search until the gap closes or time is up; under a limit, yield each step forward."""
        self.start_from(self._cards.smallest)
        if self._clock.limited:
            yield self.answer()
        yield from self._by_groups() if _suits_groups(self._cards) else self._by_boxes()

    def match_simpler(self) -> None:
        """Search the `simpler` classes for a part of the time left, and start from their best."""
        while self.simpler:
            run = _Run(self.simpler.pop(), self._clock.share(1 / 6))
            deque(run.search(), 0)
            self.start_from(run.weights)

    def start_from(self, weights: Array | None) -> bool:
        """Climb from some weights, and return whether that is an improvement."""
        if weights is None:
            return False
        clock = self._clock
        weights, cost = climb(
            self._cards, weights, Clock(max(clock.left / 4, 0.05)) if clock.limited else clock
        )
        if better := cost < self.cost:
            self.weights, self.cost = weights, cost
        return better

    def answer(self) -> Answer:
        claim = "optimal" if self.bound >= self.cost else "stopped"
        return Answer(self._cards.rule(self.weights), self._proof, claim=claim)

    @property
    def _impatient(self) -> bool:
        clock = self._clock
        return clock.limited and clock.left < (1 - _PATIENCE) * clock.limit

    def _goes_on(self, bound: int) -> bool:
        if bound < self.cost and self._impatient:
            self.match_simpler()
        self._clock.progress(self.cost * self._per_unit, bound * self._per_unit)
        return bound < self.cost and self._clock.left > 0

    def _by_groups(self) -> Iterator[Answer]:
        """Share the time between a sweep that closes the gap, and sweeps that each halve it."""
        if not self._goes_on(self.bound):
            return
        cards, clock, levels = (
            self._cards,
            self._clock,
            quickest_levels(self._cards, self.weights, self.cost),
        )
        closing, bounding, spent, began = Sweep(cards, levels, self.cost), None, 0, monotonic()
        while self._goes_on(self.bound):
            used = monotonic() - began
            share = _BOUNDING_LIMITED if clock.limited else _BOUNDING_UNLIMITED
            if self._impatient and closing.share_done * (used + clock.left) < used / 2:
                share = _BOUNDING_HOPELESS
            if spent < share * (closing.steps - _HEAD_START):
                sweep = bounding = bounding or Sweep(
                    cards, levels, (self.bound + self.cost + 1) // 2
                )
            else:
                sweep = closing
            steps, nodes, sweep.target = sweep.steps, sweep.nodes, min(sweep.target, self.cost)
            sweep.advance()
            clock.count(nodes=sweep.nodes - nodes)
            spent += (sweep.steps - steps) * (sweep is bounding)
            news = sweep.target < self.cost and self.start_from(sweep.weights)
            if news and clock.limited:
                yield self.answer()
            if sweep.share_done == 1:
                self.bound, self._proof, bounding = sweep.target, sweep.proof(), None
                if clock.limited and self.bound < self.cost:
                    yield self.answer()

    def _by_boxes(self) -> Iterator[Answer]:
        """Split boxes. A check takes a part of the time that they took, so some is kept for it."""
        boxes, clock, began = Boxes(self._cards, self.cost), self._clock, monotonic()
        due = began + 0.5
        self.start_from(boxes.weights)
        while not boxes.finished and self._goes_on(boxes.bound):
            if clock.left < (monotonic() - began) / 3 and boxes.bound > self.bound:
                break
            nodes = boxes.nodes
            boxes.advance()
            clock.count(nodes=boxes.nodes - nodes)
            if boxes.target < self.cost:
                self.start_from(boxes.weights)
            boxes.target = self.cost
            if clock.limited and monotonic() > due and boxes.bound > self.bound:
                self.bound, self._proof = boxes.bound, boxes.proof()
                yield self.answer()
                due = monotonic() + 3 * (monotonic() - began)
        if boxes.bound > self.bound:
            self.bound, self._proof = boxes.bound, boxes.proof()
