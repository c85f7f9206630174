"""Named sets of instances."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from ermopt import examples
from ermopt.formulations.fair.problem import FairERM
from ermopt.formulations.problem import Problem
from ermopt.formulations.strategic.problems import IAERM, ICERM
from ermopt.instances import generators as make
from ermopt.instances.errors import InputError, listing
from ermopt.instances.reporting.moves import Moves
from ermopt.instances.sample import Sample
from ermopt.io.problem_file import load


@dataclass(frozen=True)
class Instance:
    """A problem that is made when needed.

    Attributes
    ----------
    family : str
        Instances of one family differ only in size, and share a scaling curve.
    optimum : float, optional
        The objective, where an argument by hand gives it.
    """

    name: str
    make: Callable[[], Problem]
    family: str = ""
    optimum: float | None = None


def _fair(sample: Sample, reporting: Any = None) -> FairERM:
    """State a fair problem whose gamma binds on these generators."""
    settings: dict[str, Any] = {"alpha": 0, "a": 5, "c": 8, "gamma": 0.037}
    return (
        FairERM(sample, **settings) if reporting is None else FairERM(sample, reporting, **settings)
    )


def shaped_table(shape: str, rows: int) -> tuple[Sample, Moves]:
    """Make a table of one of the awkward `SHAPES`."""
    random = np.random.default_rng(1)
    settings: dict[str, dict[str, Any]] = {
        "one-column": {"columns": 1},
        "two-columns": {"columns": 2},
        "fifty-columns": {"columns": 50, "correlation": 0.7},
        "anti-correlated": {"correlation": -0.24},
        "one-chain": {"correlation": 1.0, "noise": 1e9},
        "label-noise": {"noise": 1e9},
    }
    sample, moves = make.gaussian_table(rows, **settings.get(shape, {}))
    X, y, weights = np.column_stack([c.numbers for c in sample.X]), sample.y, None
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
_FAMILIES: dict[str, tuple[Callable[[int], Problem], tuple[int, ...]]] = {
    "ic-gaussian": (lambda n: ICERM(*make.gaussian_table(n)), _ROWS),
    "ic-chain": (lambda n: ICERM(*make.chain(n)), _ROWS),
    "ic-grid": (lambda n: ICERM(*make.grid(round(n**0.5))), _ROWS),
    "ic-dag": (lambda n: ICERM(*make.dag(n)), _ROWS),
    "ic-cyclic": (lambda n: ICERM(*make.cyclic(n)), _ROWS),
    "ia-census": (lambda n: IAERM(*make.census_table(n)), _ROWS),
    "ia-geometric": (
        lambda n: IAERM(*make.geometric(n, noise=1.0)),
        (200, 600, 2000, 6000, 20_000, 50_000),
    ),
    "ia-random": (lambda n: IAERM(*make.random_graph(n)), (150, 200, 300, 400, 500, 1000)),
    "ia-set-cover": (lambda n: IAERM(*make.set_cover(n, n // 4)), (80, 120, 160, 200, 280, 480)),
    "fair-scores": (lambda n: _fair(make.score_pool(n)), _ROWS),
    "fair-ic": (lambda n: _fair(*make.gaussian_table(n)), _ROWS),
}


def _sized(part: slice) -> list[Instance]:
    return [
        Instance(f"{name}-{n}", partial(maker, n), name)
        for name, (maker, sizes) in _FAMILIES.items()
        for n in sizes[part]
    ]


def _shaped(shape: str, rows: int) -> Problem:
    return ICERM(*shaped_table(shape, rows))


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
    "shapes": [
        Instance(f"{s}-{n}", partial(_shaped, s, n), s) for s in SHAPES for n in (10**5, 10**6)
    ],
}


def instances(problems: Any) -> Iterator[Instance]:
    """Expand suite names, folders, problem files, problems, and dicts of problems by name."""
    if isinstance(problems, Mapping):
        yield from (Instance(str(name), partial(_given, p)) for name, p in problems.items())
    elif isinstance(problems, Instance):
        yield problems
    elif isinstance(problems, Problem):
        yield Instance(
            f"{type(problems).__name__}-{problems.fingerprint[:8]}", partial(_given, problems)
        )
    elif not isinstance(problems, str | Path):
        for item in problems:
            yield from instances(item)
    elif Path(problems).is_file():
        yield Instance(Path(problems).stem, partial(load, problems))
    elif files := sorted(Path(problems).glob("*.toml")):
        yield from instances(files)
    elif problems in SUITES:
        yield from SUITES[str(problems)]
    else:
        raise InputError(
            f"{problems} is no problem file or folder of them; "
            f"give one, or a suite: {listing(SUITES)}."
        )


def _given(problem: Problem) -> Problem:
    return problem
