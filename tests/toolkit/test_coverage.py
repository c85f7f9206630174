"""`evaluate`'s 95% intervals hold the population's figure about 95 times in 100."""

import numpy as np
import pytest

import ermopt
from ermopt import FairERM, Sample

POPULATION = 60_000
LIMITS = [ermopt.Parity(difference=0.1, ratio=0.8), ermopt.BadRate(at_most=0.1)]


def population(good_odds):
    random = np.random.default_rng(0)
    group = random.random(POPULATION) < 0.3
    score = random.normal(size=POPULATION) - 0.3 * group
    return {
        "score": score,
        "group": group,
        "y": good_odds + 1.5 * score + random.logistic(size=POPULATION) > 0,
        "today": score + random.normal(0, 0.3, POPULATION) > -0.3,
        "loss": random.lognormal(0, 1, POPULATION),
        "none": np.ones(POPULATION),
        "balances": random.lognormal(0, 0.8, POPULATION),
        "heavy refusals": np.where(score < -1, 8.0, 1.0),
    }


class Cutoff:
    classes_ = (0, 1)
    n_features_in_ = 1

    def predict(self, X):
        return X[:, 0] > -0.5

    def predict_proba(self, X):
        return 1 / (1 + np.exp(X * [1, -1]))


def estimates(people, rows, weights):
    drawn = {name: values[rows] for name, values in people.items()}
    sample = Sample(drawn["score"], drawn["y"], drawn[weights], drawn["group"])
    problem = FairERM(sample, gamma=0.1, false_positive=drawn["loss"], constraints=LIMITS)
    found = ermopt.evaluate(problem, Cutoff(), drawn["today"])
    names = "error", "error_share", "approved", "bad_rate", "auc", "index", "between"
    figures = {name: getattr(found, name) for name in names}
    figures["group"] = found.groups[1].false_negative_rate
    figures["difference"] = found.against.difference
    figures["approval difference"] = found.against.approval_difference
    return figures | {limit.name: limit for limit in found.limits}


def coverage(size, good_odds, weights, draws):
    """Return how often each interval covers, and its mean width over the one that would."""
    people, random = population(good_odds), np.random.default_rng(1)
    truth = estimates(people, np.arange(POPULATION), weights)
    runs = [estimates(people, random.integers(0, POPULATION, size), weights) for _ in range(draws)]
    found = {}
    for name, true in truth.items():
        defined = [run[name] for run in runs if run[name] and run[name].value is not None]
        value, low, high = np.transpose([(each.value, each.low, each.high) for each in defined])
        covered = ((low <= true.value) & (true.value <= high)).mean()
        found[name] = covered, (high - low).mean() / (2 * 1.96 * value.std())
    return found


@pytest.mark.parametrize(
    ("size", "good_odds", "weights"),
    [
        (600, 1, "none"),
        pytest.param(100, 1, "none", marks=pytest.mark.slow),
        pytest.param(400, 4, "none", marks=pytest.mark.slow),
        pytest.param(600, 1, "balances", marks=pytest.mark.slow),
        pytest.param(600, 1, "heavy refusals", marks=pytest.mark.slow),
    ],
)
def test_the_intervals_cover_and_are_not_much_too_wide(size, good_odds, weights):
    found = coverage(size, good_odds, weights, draws=200)
    # At 200 draws, a true 95% is under 90% about once in a thousand.
    assert {name: each for name, each in found.items() if each[0] < 0.9} == {}
    assert np.mean([covered for covered, _ in found.values()]) >= 0.94
    assert np.median([width for _, width in found.values()]) < 1.4
