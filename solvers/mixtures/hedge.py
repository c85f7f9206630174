"""Jin and Lee's game: nature prices the index by Hedge, and the learner gives its best response."""

from math import ceil, inf, log, log1p
from typing import NamedTuple

import numpy as np

from ermopt.formulations.problems.candidates import Candidates, Prices
from ermopt.formulations.problems.fairness import slack
from ermopt.formulations.problems.problem import Problem
from ermopt.formulations.settings import number
from ermopt.instances.arrays import Array
from ermopt.instances.compiled.kernels import Kernel
from ermopt.instances.errors import TooLargeError
from ermopt.solvers.interface import Clock
from ermopt.solvers.mixtures.generation import Mix
from ermopt.solvers.mixtures.hull import Hull

MAX_ROUNDS = 20_000_000_000
_LONGEST_STRETCH = 2**21


class Record(NamedTuple):
    """One row of the trace."""

    round: int
    error: float
    index: float  # type: ignore[assignment]
    gap: float


class _Game:
    """The play so far. Every best response is a vertex of the hull, so only those are kept."""

    def __init__(self, hull: Hull, gamma: float, cap: float, clock: Clock, whole: bool) -> None:
        self.hull = hull
        self.gamma = gamma
        self.cap = cap
        self._clock, self._whole = clock, whole  # whether the hull is that of the whole class
        self.plays = np.zeros(len(hull.members), np.int64)
        # The sums of (index - gamma), of its square and of lambda; the best bound and its lambda.
        self.state = np.array([0.0, 0.0, 0.0, -inf, 0.0])

    @property
    def rounds(self) -> int:
        return int(self.plays.sum())

    def play(self, most: float, rate: float, random: np.random.Generator | None) -> None:
        """Play a tenth as long again, which thins the trace evenly on a log scale."""
        rounds = int(min(most, 1 + self.rounds // 10, _LONGEST_STRETCH))
        draws = np.empty(0) if random is None else random.random(rounds)
        hull = self.hull
        play = _play.sized(20 * rounds if rate == 0 else 20 * most)
        play(
            hull.errors,
            hull.indices - self.gamma,
            -hull.lambdas,
            self.cap,
            rate,
            draws,
            rounds,
            self.state,
            self.plays,
        )
        self._clock.count(iterations=rounds)

    def record(self, weights: Array, price: float, earlier: int = 0) -> Record:
        """Measure a mixture, and its gap against the bound at `price`, with lambda capped."""
        error = float(weights @ self.hull.errors)
        index = float(weights @ self.hull.indices)
        bound = (self.hull.errors + price * (self.hull.indices - self.gamma)).min()
        gap = error + self.cap * max(index - self.gamma, 0) - bound
        self._clock.progress(
            error if index <= self.gamma + slack(self.gamma) else None,
            float(bound) if self._whole else None,
        )
        return Record(earlier + self.rounds, error, index, float(gap))

    def mix(self, weights: Array, price: float, claim: str, records: list[Record]) -> Mix:
        trace = dict(zip(Record._fields, map(np.array, zip(*records, strict=True)), strict=True))
        figures = {"rounds": records[-1].round, "lambda_max": self.cap}
        members = self.hull.members[weights > 0]
        return Mix(
            members, weights[weights > 0], Prices.under_gamma(float(price)), claim, figures, trace
        )


def until_close(
    candidates: Candidates, problem: Problem, clock: Clock, nu: float, lambda_max: float
) -> Mix:
    """Play until the measured gap is at most nu, raising the cap whenever it binds."""
    hull = Hull.of(candidates)
    gamma = problem.fair.gamma
    if not (exact := hull.mix(gamma)).prices.with_errors:
        return exact  # even the fairest classifier exceeds gamma, so there is no game
    game = _Game(hull, gamma, lambda_max, clock, problem.listed)
    earlier = 0
    records = []
    while True:
        game.play(inf, 0.0, None)
        weights = game.plays / game.rounds
        # The average may exceed gamma a little, so the fairest classifier played makes that up.
        fairest = int(np.argmax(weights > 0)) if hull.indices[weights > 0][0] < gamma else 0
        if (excess := float(weights @ hull.indices) - gamma) > 0:
            share = min(excess / max(excess + gamma - hull.indices[fairest], excess), 1.0)
            weights = weights * (1 - share)
            weights[fairest] += share
        records.append(game.record(weights, game.state[4], earlier))
        if records[-1].gap <= nu or clock.left <= 0 or records[-1].round >= MAX_ROUNDS // 100:
            claim = "converged" if records[-1].gap <= nu else "stopped"
            return game.mix(weights, game.state[4], claim, records)
        if (
            game.state[0] > 5 * np.sqrt(game.state[1])
            and game.cap < hull.lambdas.max(initial=0) * 2
        ):
            earlier += game.rounds
            game = _Game(hull, gamma, 4 * game.cap, clock, problem.listed)


def by_theorem(
    candidates: Candidates,
    problem: Problem,
    clock: Clock,
    nu: float,
    lambda_max: float,
    seed: int | None,
) -> Mix:
    """Play the rounds of Theorem 4.1. With a seed, play as printed, sampling lambda."""
    largest = problem.fair.entropy.maximum if seed is None else problem.fair.entropy.printed_maximum
    scale = 1 + lambda_max * (largest if largest < inf else float(candidates.indices.max()))
    if scale <= 0:
        raise TooLargeError(
            "The printed I_max is negative for this alpha, so the game is undefined; use hedge."
        )
    rounds = ceil(4 * scale**2 * log(2) / nu**2)
    if rounds > MAX_ROUNDS:
        raise TooLargeError(
            f"The theorem asks for {rounds:,} rounds, over the limit of {MAX_ROUNDS:,}; raise nu."
        )
    game = _Game(Hull.of(candidates), problem.fair.gamma, lambda_max, clock, whole=True)
    records: list[Record] = []
    random = None if seed is None else np.random.default_rng(seed)
    while not records or (game.rounds < rounds and clock.left > 0):
        game.play(rounds - game.rounds, log1p(nu / (2 * scale)) * lambda_max / scale, random)
        weights = game.plays / game.rounds
        price = game.state[2] / game.rounds
        records.append(game.record(weights, price))
    return game.mix(weights, price, "converged" if game.rounds == rounds else "stopped", records)


def settings(nu: float, lambda_max: float) -> tuple[float, float]:
    """Check Hedge's options."""
    return number(nu, "nu", strict=True), number(lambda_max, "lambda_max", strict=True)


@Kernel
def _play(
    errors: Array,
    excess: Array,
    breaks: Array,
    cap: float,
    rate: float,
    draws: Array,
    rounds: int,
    state: Array,
    plays: Array,
) -> None:
    """Only log(w1 / w0) matters: `rate` times the summed excess. A rate of 0 tunes itself."""
    summed, squares, prices, bound, best = state
    for step in range(rounds):
        odds = summed * (rate if rate else 1 / np.sqrt(squares + 1e-300))
        chance = 1 / (1 + np.exp(min(-odds, 700.0)))
        price = cap * (1.0 * (draws[step] < chance) if len(draws) else chance)
        response = np.searchsorted(breaks, -price)
        plays[response] += 1
        summed = summed + excess[response]
        squares = squares + excess[response] ** 2
        prices = prices + price
        if errors[response] + price * excess[response] > bound:
            bound = errors[response] + price * excess[response]
            best = price
    state[0], state[1], state[2], state[3], state[4] = summed, squares, prices, bound, best
