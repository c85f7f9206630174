"""The problems of the files in released/. Run under ermopt 0.2.0, this writes those files."""

import json
from pathlib import Path

import numpy as np

import ermopt
from ermopt import IAERM, ICERM, FairERM, Sample

FOLDER = Path(__file__).with_name("released")
MOVES = {"x": "understate", "z": "fixed", "branch": "fixed", "home": "withhold"}
INFLATED = {"x": {"up": 1}, "z": {"up": 1}}
INDEX = {"alpha": 2, "a": 5, "c": 8}
CAP = [ermopt.ApprovalRate(at_most=0.3)]


def people(moves, rows=60):
    """Made without a random stream, which a library could change."""
    k = np.arange(rows)
    X = {
        "x": k * 7 % 9,
        "z": k * 5 % 7 + 0.5,
        "branch": np.array(["a", "b", "c"])[k * k % 7 % 3],
        "home": np.array(["own", "rent"])[k % 5 % 2],
    }
    y = X["x"] + X["z"] / 2 - 2 * (X["branch"] == "a") + k * 11 % 13 / 2 > 8
    return Sample({name: X[name] for name in moves}, y, groups=k % 4 == 0)


def new_rows(columns):
    """Rows with unseen categories and blanks."""
    k = np.arange(90)
    X = {
        "x": k % 10,
        "z": [None if each % 11 == 0 else each % 8 + 0.5 for each in k.tolist()],
        "branch": np.array(["a", "b", "c", "d"])[k % 7 % 4],
        "home": np.array(["own", "rent", "boat"])[k % 3],
    }
    return {name: X[name] for name in columns or X}


def ic(**settings):
    return ICERM(people(MOVES), MOVES, **settings)


def ia(*hypotheses, **settings):
    return IAERM(people(INFLATED), INFLATED, *hypotheses, **settings)


def finite(kind):
    sample = people(INFLATED)
    x = sample.X["x"].numeric()
    moves = INFLATED if kind is IAERM else {"x": "understate", "z": "understate"}
    return kind(sample, moves, ermopt.Finite({"lax": x >= 3, "strict": x >= 6}))


def fair(**settings):
    return FairERM(people(["x"]), ermopt.Thresholds("x"), **INDEX, **settings)


def fair_ic(**settings):
    return FairERM(
        people(MOVES), ermopt.IncentiveCompatible(), reporting=MOVES, **INDEX, **settings
    )


CASES = {
    "exact": (ic, {}),
    "linear": (ic, {"model": "linear"}),
    "additive": (ic, {"model": "additive"}),
    "trees": (ic, {"model": "trees"}),
    "priced-flow": (lambda: ic(constraints=CAP, randomized=True), {}),
    "one-rule": (lambda: ic(constraints=[ermopt.Parity(difference=0.01)]), {}),
    "free-ia": (ia, {"solver": "tree"}),
    "priced-bands": (lambda: ia(constraints=CAP, randomized=True), {}),
    "priced-list": (lambda: ia(ermopt.Scorecards(2), constraints=CAP), {}),
    "weights": (lambda: ia(ermopt.Scorecards(3)), {}),
    "budget": (lambda: ia(ermopt.Scorecards(2, budget=ermopt.Budget(1))), {}),
    "finite-ia": (lambda: finite(IAERM), {}),
    "finite-ic": (lambda: finite(ICERM), {}),
    "between": (lambda: fair(gamma=0.05, between_gamma=0.0002), {}),
    "least-gamma": (lambda: fair(gamma=0.001), {}),
    "fair-bands": (lambda: fair_ic(gamma=0.04, constraints=CAP), {}),
}


def solved(name):
    make, options = CASES[name]
    return (ermopt.fit if "model" in options else ermopt.solve)(make(), **options)


if __name__ == "__main__":
    assert not hasattr(ermopt, "HypothesisClass"), "run this under the release"
    FOLDER.mkdir(exist_ok=True)
    decisions = {}
    for name in CASES:
        ermopt.save(solved(name), FOLDER / f"{name}.json")
        solution = ermopt.load_solution(FOLDER / f"{name}.json")
        assert ermopt.verify(CASES[name][0](), solution)
        if rule := solution.classifier:
            rule = rule.draw() if hasattr(rule, "members") else rule
            decisions[name] = "".join(map(str, rule.predict(new_rows(rule.columns))))
    (FOLDER / "decisions.json").write_text(json.dumps(decisions, indent=0) + "\n")
