"""Named sets of instances."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from ermopt import examples
from ermopt.benchmarks.study import is_study
from ermopt.formulations.classes.scorecards.definition import Scorecards
from ermopt.formulations.erm import IAERM, ICERM, FairERM
from ermopt.formulations.problems.constraints import Parity
from ermopt.formulations.problems.problem import Problem
from ermopt.formulations.problems.require import require_problem
from ermopt.formulations.programs.program import Program
from ermopt.instances import generators as make
from ermopt.instances.errors import InputError, listing
from ermopt.instances.reporting.moves import Moves
from ermopt.instances.sample import Sample
from ermopt.io.problem_file import load


@dataclass(frozen=True)
class Instance:
    """A problem or a program that is made when needed.

    Attributes
    ----------
    family : str
        Instances of one family differ only in size, and share a scaling curve.
    optimum : float, optional
        The objective, where an argument by hand gives it.
    seed : int, optional
        For a random instance, whose `make` takes another as the keyword ``seed``.
    """

    name: str
    make: Callable[..., Problem | Program]
    family: str = ""
    optimum: float | None = None
    seed: int | None = None

    def draws(self, seeds: int) -> list[Instance]:
        """Return it, and if it is random, others like it up to `seeds` in all."""
        others = (
            replace(self, name=f"{self.name}-seed{k}", make=partial(self.make, seed=k), seed=k)
            for k in range(1, 1 if self.seed is None else seeds)
        )
        return [self, *others]


def _fair(sample: Sample, reporting: Any = None) -> FairERM:
    """State a fair problem whose gamma binds on these generators."""
    settings: dict[str, Any] = {"alpha": 0, "a": 5, "c": 8, "gamma": 0.037}
    return (
        FairERM(sample, **settings) if reporting is None else FairERM(sample, reporting, **settings)
    )


def _directed(rows: int, seed: int) -> IAERM:
    limits = {"move": "fixed"}, {"down": 1, "up": 1}, {"down": 5, "up": 5}
    moves = Moves([{**limit, "better": "higher"} for limit in limits])
    return IAERM(make.census_table(rows, seed)[0], moves)


def _with_parity(rows: int, seed: int, randomized: bool) -> ICERM:
    """State IC ERM for two groups, one of which has the higher first column."""
    sample, moves = make.gaussian_table(rows, seed=seed)
    group = sample.X.columns[0].numbers + np.random.default_rng([seed, 1]).normal(size=rows) > 0
    grouped = Sample(sample.X, sample.y, groups={"group": group})
    return ICERM(grouped, moves, constraints=[Parity(difference=0.02)], randomized=randomized)


def shaped_table(shape: str, rows: int, seed: int = 0) -> tuple[Sample, Moves]:
    """Make a table of one of the awkward `SHAPES`."""
    random = np.random.default_rng(1 + seed)
    settings: dict[str, dict[str, Any]] = {
        "one-column": {"columns": 1},
        "two-columns": {"columns": 2},
        "fifty-columns": {"columns": 50, "correlation": 0.7},
        "anti-correlated": {"correlation": -0.24},
        "one-chain": {"correlation": 1.0, "noise": 1e9},
        "label-noise": {"noise": 1e9},
    }
    sample, moves = make.gaussian_table(rows, seed=seed, **settings.get(shape, {}))
    X = np.column_stack([c.numbers for c in sample.X])
    y = sample.y
    weights = None
    if shape == "heavy-ties":
        X = X.round()
    elif shape == "rare-labels":
        y = X.sum(axis=1) + random.normal(size=rows) > -5.7
    elif shape == "fractional-weights":
        weights = random.random(rows)
    elif shape == "many-categories":
        X[:, 0], moves = (
            random.integers(0, 1 + rows // 200, rows),
            Moves(["fixed"] + ["understate"] * 4),
        )
    return Sample(X, y, weights), moves


SHAPES = (
    *("one-column", "two-columns", "fifty-columns", "anti-correlated", "one-chain", "label-noise"),
    *("heavy-ties", "rare-labels", "fractional-weights", "many-categories"),
)
# Each family's maker, and its size in the small, the three medium and the two large instances.
_ROWS = (1000, 3000, 10_000, 30_000, 100_000, 1_000_000)
_FAMILIES: dict[str, tuple[Callable[..., Problem], tuple[int, ...]]] = {
    "ic-gaussian": (lambda n, seed: ICERM(*make.gaussian_table(n, seed=seed)), _ROWS),
    "ic-chain": (lambda n, seed: ICERM(*make.chain(n, seed=seed)), _ROWS),
    "ic-grid": (lambda n, seed: ICERM(*make.grid(round(n**0.5), seed=seed)), _ROWS),
    "ic-dag": (lambda n, seed: ICERM(*make.dag(n, seed=seed)), _ROWS),
    "ic-cyclic": (lambda n, seed: ICERM(*make.cyclic(n, seed=seed)), _ROWS),
    "ia-census": (lambda n, seed: IAERM(*make.census_table(n, seed)), _ROWS),
    "ia-geometric": (
        lambda n, seed: IAERM(*make.geometric(n, noise=1.0, seed=seed)),
        (200, 600, 2000, 6000, 20_000, 50_000),
    ),
    "ia-random": (
        lambda n, seed: IAERM(*make.random_graph(n, seed=seed)),
        (150, 200, 300, 400, 500, 1000),
    ),
    "ia-set-cover": (
        lambda n, seed: IAERM(*make.set_cover(n, n // 4, seed=seed)),
        (80, 120, 160, 200, 280, 480),
    ),
    "fair-scores": (lambda n, seed: _fair(make.score_pool(n, seed)), _ROWS),
    "fair-ic": (lambda n, seed: _fair(*make.gaussian_table(n, seed=seed)), _ROWS),
    "ia-scorecard": (
        lambda n, seed: IAERM(*make.census_table(n, seed), Scorecards(3)),
        (40, 300, 3000, 30_000, 100_000, 1_000_000),
    ),
    "ia-directed": (_directed, _ROWS),
    "ic-parity-mixture": (partial(_with_parity, randomized=True), _ROWS),
    "ic-parity-rule": (
        partial(_with_parity, randomized=False),
        (100, 200, 300, 450, 3000, 30_000),
    ),
}


def _sized(part: slice) -> list[Instance]:
    return [
        Instance(f"{name}-{n}", partial(maker, n, seed=0), name, seed=0)
        for name, (maker, sizes) in _FAMILIES.items()
        for n in sizes[part]
    ]


def _shaped(shape: str, rows: int, seed: int = 0) -> Problem:
    return ICERM(*shaped_table(shape, rows, seed))


SUITES: dict[str, list[Instance]] = {
    "tiny": [
        Instance("three-points", examples.three_points, optimum=0.0),
        Instance("detour", examples.detour, optimum=1 / 2),
        Instance("savings", examples.savings, optimum=2 / 8),
        Instance("singletons", examples.singletons, optimum=0.0),
        Instance("hedge-trap", examples.hedge_trap),
    ],
    "small": _sized(slice(1)),
    "medium": _sized(slice(1, 4)),
    "large": _sized(slice(4, 6)),
    "graded": [
        Instance(f"{name}-{n}", partial(maker, n, seed=0), name, seed=0)
        for name, maker in (("tiers", examples.card_tiers), ("amounts", examples.credit_limits))
        for n in _ROWS[:4]
    ],
    "shapes": [
        Instance(f"{s}-{n}", partial(_shaped, s, n), s, seed=0)
        for s in SHAPES
        for n in (10**5, 10**6)
    ],
}


def instances(problems: Any) -> Iterator[Instance]:
    """Expand suite names, folders, problem files, problems, programs, and dicts of those two."""
    if isinstance(problems, Mapping):
        yield from [_instance(str(name), problem) for name, problem in problems.items()]
    elif isinstance(problems, Instance):
        yield problems
    elif isinstance(problems, Problem | Program):
        yield _instance(None, problems)
    elif not isinstance(problems, Iterable | Path):
        require_problem(problems, "bench", graded=True)
    elif not isinstance(problems, str | Path):
        for item in problems:
            yield from instances(item)
    elif is_study(problems):
        raise InputError(f"{problems} is a study, which names its own problems; give it alone.")
    elif Path(problems).is_file():
        yield Instance(Path(problems).stem, partial(load, problems))
    elif files := sorted(path for path in Path(problems).glob("*.toml") if not is_study(path)):
        yield from instances(files)
    elif problems in SUITES:
        yield from SUITES[str(problems)]
    else:
        raise InputError(
            f"{problems} is no problem file or folder of them; "
            f"give one, or a suite: {listing(SUITES)}."
        )


def _instance(name: str | None, problem: Problem | Program) -> Instance:
    if isinstance(problem, Program):
        problem.refuse_malformed()
        problem = problem.bare()  # a run needs only the numbers
    else:
        require_problem(problem, "bench", graded=True)
    if name is None:
        name = f"{type(problem).__name__}-{problem.fingerprint[:8]}"
    return Instance(name, partial(_given, problem))


def _given(problem: Problem | Program) -> Problem | Program:
    return problem
