"""Whether limits hold on a population: a real table, from which samples are drawn."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from math import nan
from statistics import fmean
from typing import NamedTuple

import numpy as np

from ermopt.benchmarks.parity import chances_of, fit_fairlearn, two_groups
from ermopt.benchmarks.rows import Row
from ermopt.benchmarks.timing import Shelf, side_by_side
from ermopt.formulations.classes.free.definition import IncentiveCompatible
from ermopt.formulations.erm import ICERM, FairERM
from ermopt.formulations.problems.constraints import ApprovalRate, BadRate, Parity
from ermopt.formulations.problems.intervals import Approvals, groups_for, population_limits
from ermopt.formulations.problems.problem import Problem
from ermopt.instances.arrays import Array
from ermopt.instances.sample import Sample
from ermopt.instances.tables.reading import read_table
from ermopt.instances.tables.table import Table
from ermopt.solvers.learning.cuts import NO_MARGIN
from ermopt.solvers.learning.fit import DEFAULT_CONFIDENCE, fit_rule
from ermopt.solvers.learning.search import NoCutoff

SIZES = (1000, 10_000)
SEEDS = range(1000, 1030)  # the method was tuned on others
FAIRLEARN_SEEDS = SEEDS[:3]  # each of its fits takes many times as long
_COMPAS_MOVES = {"age": "understate"} | dict.fromkeys(
    ("juv_fel_count", "juv_misd_count", "juv_other_count", "priors_count"), "overstate"
)


class Draw(NamedTuple):
    """How a rule that was fitted to one sample does on the population."""

    held: bool
    error: float
    confidence: float | None = None


def populations(shelf: Shelf) -> Iterator[tuple[str, Problem]]:
    """Yield each case: a whole table, and a limit that the best rule without it would break."""
    for _, adult in shelf("adult-ic"):
        for limit in (
            ApprovalRate(at_most=0.1),
            BadRate(at_most=0.15),
            Parity(difference=0.05),
            Parity(ratio=0.5),
            Parity("odds", difference=0.05),
        ):
            yield "Adult", replace(adult, constraints=[limit])
        rules = IncentiveCompatible()
        moves = adult.reporting
        yield "Adult", FairERM(adult.sample, rules, reporting=moves, alpha=0, a=5, c=8, gamma=0.048)
        if (compas := shelf.table("adult-ic").with_name("compas.csv")).exists():
            table = read_table(compas)
            X = Table(tuple(table[name] for name in _COMPAS_MOVES))
            sex = Table((table["sex"],))
            sample = Sample(X, 1 - table["two_year_recid"].numbers, groups=sex)
            yield "COMPAS", ICERM(sample, _COMPAS_MOVES, constraints=[Parity(ratio=0.9)])
    for _, credit in shelf("credit-ic"):
        yield "credit", replace(credit, constraints=[BadRate(at_most=0.03)])


def _drawn(population: Problem, size: int, seed: int) -> tuple[Array, Problem]:
    rows = np.random.default_rng([seed, size]).integers(0, len(population.sample), size)
    return rows, replace(population, sample=population.sample.take(rows))


def _judged(population: Problem, chances: Array) -> Draw:
    """A rule that approves nobody has no bad rate and no ratio, and so does not hold those."""
    sample, (limit,) = population.sample, population_limits(population)
    value = limit.interval(Approvals.of(sample, chances, groups_for(population)), NO_MARGIN).value
    held = value <= limit.limit if limit.at_most else value >= limit.limit
    return Draw(bool(held), float(np.abs(1.0 * chances - sample.y).mean()))


def our_draws(population: Problem, size: int, seeds: Sequence[int]) -> list[Draw]:
    """Fit a rule to each sample. One that `fit` gives no rule for is left out."""
    draws = []
    for seed in seeds:
        try:
            found = fit_rule(_drawn(population, size, seed)[1])
        except NoCutoff:
            continue
        draw = _judged(population, found.rule.predict(population.sample.X))
        draws.append(draw._replace(confidence=found.confidence))
    return draws


def fairlearn_draws(population: Problem, size: int, seeds: Sequence[int]) -> list[Draw]:
    """Fit fairlearn to the same samples, and judge its mixture's mean. It has only parity."""
    limit = next((each for each in population.constraints if isinstance(each, Parity)), None)
    if limit is None:
        return []
    group = two_groups("A table", population)
    points = population.encoding.points(population.sample.X)
    distinct, which = np.unique(points, axis=0, return_inverse=True)
    draws = []
    for seed in seeds:
        rows, problem = _drawn(population, size, seed)
        model = fit_fairlearn(problem, limit, points[rows], group[rows])
        draws.append(_judged(population, chances_of(model, distinct)[which]))
    return draws


def _percent(values: list[float]) -> float:
    return 100 * fmean(values) if values else nan


def compare_limits(shelf: Shelf) -> Iterator[Row]:
    """Yield for each case and size how often the limit held, and the population's error."""
    for name, population in populations(shelf):
        (limit,) = population_limits(population)
        for size in SIZES:
            ours = our_draws(population, size, SEEDS)
            theirs = fairlearn_draws(population, size, FAIRLEARN_SEEDS)
            claims = [draw for draw in ours if draw.confidence == DEFAULT_CONFIDENCE]
            figures = {
                "draws with a rule": (len(theirs), len(ours)),
                "draws that claim 0.95": (nan, len(claims)),
                "% of claims held": [_percent([d.held for d in each]) for each in (theirs, claims)],
                "% error": [_percent([d.error for d in each]) for each in (theirs, ours)],
            }
            for figure, pair in figures.items():
                case = f"{name}, {limit.name}, {size:,} rows, {figure}"
                yield side_by_side(case, "fairlearn" if theirs else "", *pair)
