import math
from decimal import Decimal, localcontext

import numpy as np
import pytest

import ermopt
from cases import index_by_definition
from ermopt import Entropy, decompose, entropy_of_benefits, generalized_entropy

ALPHAS = [0, 0.3, 0.5, 1, 2, 3.5]


def digits(text):
    return [int(digit) for digit in text]


def test_values_published_by_aif360_and_clarify():
    y, found = digits("1001001011"), digits("1000111010")
    assert generalized_entropy(y, found) == pytest.approx(0.2)
    assert generalized_entropy(y, found, alpha=1) == pytest.approx(0.4 * math.log(2))
    assert decompose(y, found, digits("0011112222")).between == pytest.approx(0.025)
    assert decompose(digits("100100"), digits("000011"), digits("001111")).between == pytest.approx(
        0.0625
    )
    assert generalized_entropy(digits("011110001000"), digits("111000110100")) == pytest.approx(
        0.24556213017751485
    )
    assert entropy_of_benefits([1, 1, 2, 2], 0) == pytest.approx(0.058892, abs=1e-6)
    assert generalized_entropy(y, found, alpha=0) == math.inf


@pytest.mark.parametrize("alpha", ALPHAS)
@pytest.mark.parametrize("seed", range(4))
def test_the_axioms(alpha, seed):
    random = np.random.default_rng(seed)
    b = np.sort(random.uniform(0.1, 5, 12))
    index = entropy_of_benefits(b, alpha)
    assert index == pytest.approx(index_by_definition(b, alpha))
    for same in (random.permutation(b), np.tile(b, 3), b * 1e-150):
        assert entropy_of_benefits(same, alpha) == pytest.approx(index)
    assert entropy_of_benefits([b[0]] * 5, alpha) == 0 < index
    assert entropy_of_benefits(b + np.r_[0.01, np.zeros(10), -0.01], alpha) < index
    assert entropy_of_benefits(b + 1e-9 * random.random(12), alpha) == pytest.approx(index)
    y, found, first, second = random.integers(0, 2, (4, 60))
    weights = random.random(60)
    parts = decompose(y, found, {"first": first, "second": second}, alpha, 2, 3, weights)
    assert len(parts.groups) == 4
    assert parts.within + parts.between == pytest.approx(
        index_by_definition(2 * (found - y) + 3, alpha, weights)
    )


@pytest.mark.parametrize("alpha", [1e-13, 1 - 1e-13, 1 + 1e-13, 2])
@pytest.mark.parametrize("benefits", [[1, 2, 7], [1, 1 + 1e-9, 1 - 3e-9], [1e-250, 1, 1]])
def test_accuracy_against_eighty_digits(alpha, benefits):
    with localcontext(prec=80):
        exact, power = [Decimal(b) for b in benefits], Decimal(alpha)
        truth = sum((3 * b / sum(exact)) ** power - 1 for b in exact) / (3 * power * (power - 1))
    assert entropy_of_benefits(benefits, alpha) == pytest.approx(float(truth), rel=1e-9, abs=0)


def test_group_rates():
    (first, _) = decompose([1, 1, 0, 0, 1], [1, 0, 1, 1, 1], ["a"] * 4 + [None]).groups[::-1]
    rates = {
        "share": 0.8,
        "approved": 0.75,
        "error": 0.75,
        "false_positive_rate": 1,
        "false_negative_rate": 0.5,
    }
    assert first == pytest.approx({"group": "a", **rates})


@pytest.mark.parametrize("alpha", ALPHAS)
def test_the_true_maximum_and_the_printed_one(alpha):
    entropy, grid = Entropy(alpha, 5, 8), np.linspace(0, 1, 401)
    p, q = np.meshgrid(grid, grid)
    assert entropy.of_shares(p[p + q <= 1], q[p + q <= 1]).max() == pytest.approx(
        entropy.maximum, rel=1e-4
    )
    assert (
        entropy.printed_maximum < 0
        if 0 < alpha < 1
        else entropy.printed_maximum > 4 * entropy.maximum
    )


@pytest.mark.parametrize("alpha", [0, 1, 2])
def test_theorem_4_3s_costs_corrected_are_the_slopes(alpha):
    slopes = [
        ermopt.entropy_of_counts(1, *counts, alpha, 1, 10) / 1e-7
        for counts in ((1e-7, 0), (0, 1e-7))
    ]
    assert Entropy(alpha, 1, 10).slopes == pytest.approx(slopes, rel=1e-5)
    assert Entropy(0, 1, 10).slopes == pytest.approx([0.00469, 0.00536], abs=1e-5)


def test_the_deviation_bound_pays_for_a_class_and_needs_a_whole_alpha():
    assert [Entropy(k, 1, 2).psi for k in (0, 1, 2)] == pytest.approx([4, 9 * math.log(3) + 2, 22])
    assert ermopt.deviation_bound(200, 0, 1, 2, 0.04, classifiers=10) == pytest.approx(
        4 * math.sqrt(math.log(1000) / 400)
    )
    with pytest.raises(ermopt.InputError, match="whole alpha"):
        ermopt.deviation_bound(200, 0.5, 1, 2)
