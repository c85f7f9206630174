"""Small named problems: the papers' examples, and made-up data to try things on."""

import numpy as np

from ermopt.formulations.classes.finite import Finite
from ermopt.formulations.classes.free.definition import IncentiveCompatible
from ermopt.formulations.classes.thresholds import Thresholds
from ermopt.formulations.erm import IAERM, ICERM, FairERM
from ermopt.formulations.graded_erm import AmountERM, TierERM
from ermopt.instances.generators import score_pool
from ermopt.instances.reporting.graph import Graph
from ermopt.instances.reporting.moves import Moves
from ermopt.instances.sample import Sample


def three_points() -> IAERM:
    """Zhang and Conitzer's x1 -> x2 -> x3. Accepting only x3, which nobody has, makes no error."""
    return IAERM(Sample({"node": ["x1", "x2"]}, [0, 1]), Graph([("x1", "x2"), ("x2", "x3")]))


def detour() -> ICERM:
    """A conflict through a node that is not in the sample, which costs one error."""
    return ICERM(Sample({"node": ["u", "w"]}, [0, 1]), Graph([("u", "v"), ("v", "w")]))


def savings() -> ICERM:
    """Zhang and Conitzer's savings. They can be understated, so every IC rule is a threshold."""
    balances = [100, 250, 400, 900, 1200, 2000, 3500, 8000]
    return ICERM(Sample({"savings": balances}, [0, 1, 0, 0, 1, 1, 0, 1]), Moves(["understate"]))


def singletons(d: int = 3) -> IAERM:
    """Zhang and Conitzer's class of VC dimension 1 whose effective class shatters d points.

    There is a report for each subset of the d points, open to just its members.
    """
    points = [f"x{i}" for i in range(d)]
    subsets = [f"s{s:0{d}b}" for s in range(2**d)]
    edges = [(x, name) for i, x in enumerate(points) for name in subsets if name[i + 1] == "1"]
    space = points + subsets
    candidates = Finite({name: [node == name for node in space] for name in space}, {"node": space})
    return IAERM(
        Sample({"node": points}, np.arange(d) % 2 == 0), Graph(edges, nodes=space), candidates
    )


def loans(rows: int = 2000, seed: int = 0) -> ICERM:
    """Made-up loans in two regions. Income can be understated or left blank; debt, overstated."""
    random = np.random.default_rng(seed)
    north = random.random(rows) < 0.5
    income = np.round(random.lognormal(3.7 + 0.2 * north, 0.45, rows))
    debt = np.round(random.gamma(3, 7, rows))
    repaid = 3 * np.log(income / 40) - (debt - 24) / 7 + random.logistic(size=rows) > 0
    sample = Sample(
        {"income": income, "debt": debt},
        repaid,
        groups={"region": np.where(north, "north", "south")},
    )
    return ICERM(sample, Moves({"income": "understate", "debt": "overstate"}))


def credit_limits(rows: int = 2000, seed: int = 0) -> AmountERM:
    """The people of `loans`, and the made-up credit, in thousands, that each turned out to bear."""
    problem = loans(rows, seed)
    X = problem.sample.X
    means = X["income"].numbers / 5 * np.exp(-X["debt"].numbers / 40)
    borne = means * np.random.default_rng([seed, 1]).gamma(8, 1 / 8, rows)
    return AmountERM(X, borne.round(1), problem.reporting)


def card_tiers(rows: int = 2000, seed: int = 0) -> TierERM:
    """The `credit_limits` as four cards. Too much credit costs twice as much as too little."""
    problem = credit_limits(rows, seed)
    excess = np.array([0, 3, 6, 12]) - problem.graded.targets[:, None]
    costs = np.maximum(2 * excess, -excess).round(1)
    names = ["none", "basic", "silver", "gold"]
    return TierERM(problem.sample.X, costs, problem.responding.reporting, tiers=names)


def fair_scores(rows: int = 2000, seed: int = 0) -> FairERM:
    """Thresholds of a made-up score, under a limit that the most accurate one breaks."""
    return FairERM(score_pool(rows, seed), Thresholds(), alpha=0, a=5, c=8, gamma=0.04)


def fair_loans(rows: int = 2000, seed: int = 0) -> FairERM:
    """The `loans`, with a rule that is both fair and incentive compatible."""
    problem = loans(rows, seed)
    return FairERM(
        problem.sample,
        IncentiveCompatible(),
        reporting=problem.reporting,
        alpha=0,
        a=5,
        c=8,
        gamma=0.031,
    )


def hedge_trap() -> FairERM:
    """Three candidates. The best at gamma is the middle one, which Hedge as printed never plays."""
    rows = np.arange(100)
    candidates = {"strict": rows < 0, "middle": (rows >= 4) & (rows < 18), "generous": rows >= 0}
    return FairERM(
        Sample(candidates, rows < 10), Finite(candidates), alpha=0, a=9, c=10, gamma=0.08
    )
