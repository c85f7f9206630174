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
from ermopt.solvers.scorecards.groups import QUICK_SWEEP, Sweep, quickest_levels

# Until this share of a time limit has gone, the search tries only to close the gap. So a limit
# of twice what it needs never costs the proof.
_PATIENCE = 0.6
# Steps spent on halving the gap, for each step spent on closing it.
_BOUNDING_UNLIMITED = 0.03
_BOUNDING_LIMITED = 0.2
_BOUNDING_HOPELESS = 4.0
# Boxes win on a few columns whose weights range this widely; sooner if the values are distinct.
_FEW_COLUMNS = 4
_DISTINCT_SHARE = 0.2
_WIDE_IF_DISTINCT = 40
_WIDE_IF_REPEATED = 200
_SIMPLER_SHARE = 1 / 6  # of the time left, for each simpler class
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
    least = np.where(falls, cards.smallest, cards.least)
    most = np.where(rises, cards.smallest, cards.most)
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
    mostly_distinct = variety > _DISTINCT_SHARE * len(cards.low)
    wide_range = _WIDE_IF_DISTINCT if mostly_distinct else _WIDE_IF_REPEATED
    suits_boxes = len(widths) <= _FEW_COLUMNS and widths.sum() >= wide_range * len(widths)
    return cards.size < QUICK_SWEEP or not suits_boxes


class _Run:
    """The best weights and the best proof so far, in whole units."""

    def __init__(self, cards: ScorecardClass, clock: Clock) -> None:
        self._cards = cards
        self._clock = clock
        units = cards.types.weights
        self.weights = cards.smallest
        self.cost = units.total + 1
        self.bound = units.cost(units.net > 0)
        self._per_unit = 1 / units.scale / cards.types.total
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
            run = _Run(self.simpler.pop(), self._clock.share(_SIMPLER_SHARE))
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
        cards = self._cards
        clock = self._clock
        levels = quickest_levels(self._cards, self.weights, self.cost)
        closing = Sweep(cards, levels, self.cost)
        bounding = None
        spent = 0
        began = monotonic()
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
            steps = sweep.steps
            nodes = sweep.nodes
            sweep.target = min(sweep.target, self.cost)
            sweep.advance()
            clock.count(nodes=sweep.nodes - nodes)
            spent += (sweep.steps - steps) * (sweep is bounding)
            news = sweep.target < self.cost and self.start_from(sweep.weights)
            if news and clock.limited:
                yield self.answer()
            if sweep.share_done == 1:
                self.bound = sweep.target
                self._proof = sweep.proof()
                bounding = None
                if clock.limited and self.bound < self.cost:
                    yield self.answer()

    def _by_boxes(self) -> Iterator[Answer]:
        """Split boxes. A check takes a part of the time that they took, so some is kept for it."""
        boxes = Boxes(self._cards, self.cost)
        clock = self._clock
        began = monotonic()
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
                self.bound = boxes.bound
                self._proof = boxes.proof()
                yield self.answer()
                due = monotonic() + 3 * (monotonic() - began)
        if boxes.bound > self.bound:
            self.bound = boxes.bound
            self._proof = boxes.proof()
