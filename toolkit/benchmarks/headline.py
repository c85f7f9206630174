"""ermopt against its baselines, side by side in one process, with compiled code warm."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from importlib.util import find_spec
from time import perf_counter
from typing import Any

import numpy as np

from ermopt.analysis.held_out import holdout
from ermopt.benchmarks import baselines
from ermopt.benchmarks.costly import compare_costly
from ermopt.benchmarks.cut_shapes import compare_cut_shapes
from ermopt.benchmarks.deployment import compare_fit, monotone_booster
from ermopt.benchmarks.evaluation import compare_evaluate
from ermopt.benchmarks.isotonic import compare_amount_loss, compare_amounts
from ermopt.benchmarks.milp_solvers import fastest_milp
from ermopt.benchmarks.parity import compare_parity
from ermopt.benchmarks.population import compare_limits
from ermopt.benchmarks.proofs import compare_proofs, compare_scorecards
from ermopt.benchmarks.rows import Row
from ermopt.benchmarks.sql import compare_sql
from ermopt.benchmarks.timing import Shelf, side_by_side, timed, with_mean
from ermopt.benchmarks.whole_commands import compare_commands
from ermopt.formulations.erm import IAERM, ICERM, FairERM
from ermopt.formulations.problems.candidates import all_candidates
from ermopt.formulations.problems.problem import Problem
from ermopt.instances import generators
from ermopt.instances.errors import InputError, suggestion
from ermopt.instances.reporting.graph import Graph
from ermopt.instances.sample import Sample
from ermopt.solvers.learning.fit import fit
from ermopt.solvers.mixtures.frontier import gamma_frontier
from ermopt.solvers.solve import solve_or_stop


def compare(names: Sequence[str], data: str | None) -> list[Row]:
    """Run the named comparisons. Those on real data need the folder of its problem files."""
    for name in names:
        if name not in _COMPARISONS:
            raise InputError(f"There is no comparison {name!r}; {suggestion(name, _COMPARISONS)}")
        if name in _LIBRARIES and find_spec(library := _LIBRARIES[name]) is None:
            raise InputError(f"The comparison {name!r} needs {library}; run: pip install {library}")
    shelf = Shelf(data)
    rows = [{"comparison": name} | row for name in names for row in _COMPARISONS[name](shelf)]
    if not rows:
        raise InputError("These comparisons need real data; give its folder with --data.")
    return rows


def _race(case: str, baseline: str, theirs: Callable[[], Any], ours: Callable[[], Any]) -> Row:
    """Time two ways to the same optimum."""
    return _finish(case, baseline, timed(ours), timed(theirs, warm=False))


def _finish(
    case: str, baseline: str, ours: tuple[float, Any], theirs: tuple[float, float | None]
) -> Row:
    """Set two times side by side, and insist that their optima agree."""
    (our_time, solution), (their_time, optimum) = ours, theirs
    if (
        optimum is not None
        and solution.status == "optimal"
        and abs(optimum - solution.objective) > 1e-5
    ):
        raise RuntimeError(f"{case}: the baseline has {optimum}, and ermopt {solution.objective}")
    remarks = (
        " (still open)" if optimum is None else "",
        "" if solution.status == "optimal" else " (not proved)",
    )
    return side_by_side(case + remarks[1], baseline + remarks[0], their_time, our_time)


def _fresh(problem: Problem) -> Callable[[], Any]:
    """Return a call that makes the problem again from plain arrays, so that nothing is cached."""
    X = {column.name: column.numbers for column in problem.sample.X}
    y = problem.sample.y
    return lambda: replace(problem, sample=Sample(X, y))


def _solving(problem: Problem, **options: Any) -> Callable[[], Any]:
    fresh = _fresh(problem)
    return lambda: solve_or_stop(fresh(), **options)


def _tracing(problem: Problem, gammas: int | None = None) -> Callable[[], Any]:
    fresh = _fresh(problem)
    return lambda: gamma_frontier(fresh(), gammas)


def _points(problem: Problem) -> Any:
    return problem.encoding.points(problem.sample.X)


def _cut_race(name: str, problem: Problem) -> Row:
    points = _points(problem)
    y = problem.sample.y
    return _race(
        name,
        "NumPy + OR-Tools",
        lambda: baselines.max_flow(*baselines.conflict_graph(points, y))[0] / len(y),
        _solving(problem),
    )


def _ic(shelf: Shelf) -> Iterator[Row]:
    def table(rows: int, columns: int) -> ICERM:
        return ICERM(*generators.gaussian_table(rows, columns, seed=7))

    tables = [(f"Gaussian {n:,} x {d}", table(n, d)) for n in (50_000, 100_000) for d in (3, 5, 10)]
    yield from with_mean([_cut_race(*case) for case in shelf("credit-ic") + tables])
    yield from (_cut_race(*case) for case in shelf("adult-ic"))
    fit, solution = timed(_solving(table(10**6, 5)))
    yield side_by_side(
        "Gaussian 1,000,000 x 5", "ermopt on 100,000 x 5", timed(_solving(table(10**5, 5)))[0], fit
    )
    unseen = generators.gaussian_table(10**6, 5, seed=8)[0].X
    yield side_by_side(
        "predict 1,000,000 x 5",
        "its fit",
        fit,
        timed(partial(solution.classifier.predict, unseen))[0],
    )
    for columns in (1, 2):
        problem = table(10**6, columns)
        sort = timed(partial(np.lexsort, _points(problem).T.copy()))[0]
        yield side_by_side(
            f"Gaussian 1,000,000 x {columns}", "numpy.lexsort", sort, timed(_solving(problem))[0]
        )
    sample, graph = generators.dag(10**6, degree=5, seed=7)
    nodes = np.arange(len(sample))
    y = sample.y.astype(int)
    ends = (graph.sources, graph.targets)
    yield _race(
        "graph, 5,000,000 edges",
        "bare SimpleMaxFlow",
        lambda: baselines.max_flow(ends[1], ends[0], 1 - y, y)[0] / len(y),
        lambda: solve_or_stop(ICERM(Sample(nodes, y), Graph(*ends))),
    )


def milp_race(name: str, problem: Problem, limit: float = 25.0) -> Row:
    """Time ermopt against the fastest installed solver on the textbook MILP."""
    ours = timed(_solving(problem, time_limit=limit))
    winner, seconds, optimum = fastest_milp(_fresh(problem)().program("textbook"), limit)
    return _finish(name, f"textbook MILP, {winner}", ours, (seconds, optimum))


def _ia(shelf: Shelf) -> Iterator[Row]:
    def race(name: str, problem: Problem) -> Row:
        return milp_race(name, problem, 60.0 if name == "geometric 20,000" else 25.0)

    cases = [
        (f"census {n:,}", IAERM(*generators.census_table(n, seed=7)))
        for n in (3000, 10_000, 50_000)
    ]
    cases += [
        (f"geometric {n:,}", IAERM(*generators.geometric(n, noise=1.0, seed=7)))
        for n in (1000, 5000, 20_000)
    ]
    yield from with_mean([race(*case) for case in shelf("adult-ia") + cases])
    for nodes in (300, 400, 500):
        yield race(f"random graph {nodes}", IAERM(*generators.random_graph(nodes, seed=7)))


def _fair(shelf: Shelf) -> Iterator[Row]:
    for name, problem in shelf("adult-fair"):
        listed = all_candidates(problem)
        plain = partial(baselines.mixture_lp, listed.errors, listed.indices)
        plain(problem.fair.gamma)
        yield (
            one := _race(
                f"{name}, one gamma",
                "CVXPY LP",
                partial(plain, problem.fair.gamma),
                _solving(problem),
            )
        )
        ours, result = timed(_tracing(problem, 50))
        start = perf_counter()
        for point in result.points:
            plain(point.gamma)
        yield side_by_side(f"{name}, 50 gammas", "50 CVXPY LPs", perf_counter() - start, ours)
        yield side_by_side(
            f"{name}, hedge to 0.001",
            "CVXPY LP",
            one["theirs"],
            timed(_solving(problem, solver="hedge"))[0],
        )
    large = FairERM(generators.score_pool(10**7, seed=7), alpha=0, a=5, c=8, gamma=0.037)
    sort = timed(partial(np.argsort, large.sample.X.columns[0].numbers))[0]
    yield side_by_side("10,000,000 scores", "numpy.argsort", sort, timed(_solving(large))[0])


def _fair_ic(shelf: Shelf) -> Iterator[Row]:
    for (name, problem), (_, adult) in zip(shelf("adult-fair-ic"), shelf("adult-ic"), strict=True):
        ours, result = timed(_tracing(problem))
        theirs, corners = timed(
            partial(baselines.hull_by_cuts, _points(adult), adult.sample.y), warm=False
        )
        if corners != len(result.score.rates) + 1:
            raise RuntimeError(
                f"the baseline has {corners} vertices, and ermopt {len(result.score.rates) + 1}"
            )
        yield side_by_side(
            f"{name}, all {corners} vertices", "a max-flow for each cut", theirs, ours
        )
        yield side_by_side(
            f"{name}, one gamma",
            "one IC solve",
            timed(_solving(adult))[0],
            timed(_solving(problem))[0],
        )
    for name, credit in shelf("credit-ic"):
        fair = FairERM(credit.sample, credit.reporting, alpha=0, a=5, c=8, gamma=0.01)
        ours = timed(_tracing(fair))[0]
        yield side_by_side(
            f"{name}, whole frontier", "one IC solve", timed(_solving(credit))[0], ours
        )


def _accuracy(shelf: Shelf) -> Iterator[Row]:
    """Compare `fit` with two models on new rows; then its time, and the exact rule."""
    yield from (
        side_by_side(*row) for row in compare_fit(shelf("credit-ic", "adult-ic", "german-ic"))
    )
    for name, problem in shelf("credit-ic", "adult-ic"):
        points = _points(problem)
        X = problem.sample.X
        fresh = _fresh(problem)
        booster = monotone_booster(problem)
        ours, solution = timed(lambda fresh=fresh: fit(fresh()))  # type: ignore[misc]
        theirs = timed(partial(booster.fit, points, problem.sample.y))[0]
        yield side_by_side(f"{name}, seconds to fit", "monotone booster", theirs, ours)
        times = (
            timed(call)[0]
            for call in (partial(booster.predict, points), partial(solution.classifier.predict, X))
        )
        yield side_by_side(f"{name}, seconds to predict", "monotone booster", *times)
        errors = [
            holdout(problem, seed=100, extension=kind)["held_out_error"]["value"]
            for kind in ("paper", "filled")
        ]
        yield side_by_side(
            f"{name}, % held-out error of solve",
            "the paper's extension",
            *(100 * e for e in errors),
        )


_COMPARISONS = {
    "ic": _ic,
    "cut-shapes": compare_cut_shapes,
    "ia": _ia,
    "proofs": compare_proofs,
    "scorecards": compare_scorecards,
    "fair": _fair,
    "fair-ic": _fair_ic,
    "accuracy": _accuracy,
    "constraints": compare_parity,
    "limits": compare_limits,
    "commands": compare_commands,
    "sql": compare_sql,
    "evaluate": compare_evaluate,
    "costly": compare_costly,
    "amounts": compare_amounts,
    "amount-loss": compare_amount_loss,
}
# These are not required by ermopt.
_LIBRARIES = {
    "constraints": "fairlearn",
    "limits": "fairlearn",
    "commands": "pandas",
    "amounts": "isodistrreg",
}
