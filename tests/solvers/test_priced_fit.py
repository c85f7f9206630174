"""`fit` under limits, costs for each row, counts and weights."""

import re
from dataclasses import replace

import numpy as np
import pytest
from scipy.stats import spearmanr

import ermopt
from ermopt import ICERM, ApprovalRate, BadRate, InputError, Linear, Parity, Sample
from ermopt.formulations.problems.intervals import Approvals, groups_for, population_limits
from ermopt.solvers.learning.fit import fit_rule
from ermopt.solvers.learning.models import Learning

MOVES = ["understate"] * 3
MODELS = ["linear", "additive", "trees"]


def sample_of(seed, rows=4000):
    """Labels need every column high, and one group gathers in a corner where they are rare."""
    rng = np.random.default_rng(seed)
    a, b, c = rng.integers(0, 10, (3, rows))
    group = rng.random(rows) < np.where((a >= 8) & (b < 4), 0.9, 0.25)
    y = rng.random(rows) < np.where((a >= 4) & (b >= 5) & (c >= 2), 0.9 - 0.3 * group, 0.05)
    return Sample({"a": a, "b": b, "c": c}, y, groups=group)


def loans_under(*limits, rows=300, seed=0):
    return replace(ermopt.examples.loans(rows, seed), constraints=limits)


def holds(population, rule):
    found = Approvals.of(population.sample, population.outcomes(rule), groups_for(population))
    for limit in population_limits(population):
        value = limit.interval(found, 0.5).value
        if not (value <= limit.limit if limit.at_most else value >= limit.limit):
            return False
    return True


@pytest.mark.parametrize("limit", [ApprovalRate(at_most=0.3), BadRate(at_most=0.1)])
def test_the_margin_is_what_makes_a_limit_hold(limit):
    population, held = loans_under(limit, rows=30_000, seed=99), []
    for seed in range(20):
        problem = loans_under(limit, rows=600, seed=seed)
        rules = (fit_rule(problem, "linear", confidence=each).rule for each in (0.95, None))
        held.append([holds(population, rule) for rule in rules])
    with_margin, without = np.sum(held, axis=0)
    assert with_margin >= 17
    assert without <= 14


def test_gamma_holds_on_new_rows():
    def fair(rows, seed):
        loans, rules = ermopt.examples.loans(rows, seed), ermopt.IncentiveCompatible()
        index = {"alpha": 0, "a": 5, "c": 8, "gamma": 0.033}
        return ermopt.FairERM(loans.sample, rules, reporting=loans.reporting, **index)

    population = fair(30_000, 99)
    found = [fit_rule(fair(1000, seed), "linear") for seed in range(10)]
    assert sum(holds(population, each.rule) for each in found) >= 9
    assert {each.confidence for each in found} == {0.95}


def test_parity_reorders_people_and_probabilities_stay_those_of_the_label():
    problem = ICERM(sample_of(0), MOVES, constraints=[Parity(difference=0.06)])
    solution, population = ermopt.fit(problem), replace(problem, sample=sample_of(1, 50_000))
    assert solution.verified and solution.figures["confidence"] == 0.95
    assert holds(population, solution.classifier)
    free = fit_rule(problem.without_limits()).rule
    assert not holds(population, free)
    assert solution.objective < problem.sample.y.mean() - 0.05
    y, chances = problem.sample.y, solution.classifier.probability(problem.sample.X)
    assert chances.mean() == pytest.approx(y.mean(), abs=0.005)
    assert np.mean((chances - y) ** 2) < 0.9 * y.var()


def test_a_lower_confidence_is_said_first_and_is_the_greatest(tmp_path):
    problem = loans_under(ApprovalRate(at_least=0.47, at_most=0.53))
    solution = ermopt.fit(problem, "linear")
    kept = solution.figures["confidence"]
    assert 0.5 < kept < 0.95
    ermopt.save(solution, tmp_path / "s.json")
    for each in (solution, ermopt.load_solution(tmp_path / "s.json")):
        assert f"only {kept:g}, not 0.95" in str(each).splitlines()[0]
        assert ermopt.verify(problem, each)
    assert not ermopt.fit(problem, "linear", confidence=kept).cautions
    for named in (kept + 0.01, 0.95):
        with pytest.raises(InputError, match="nearest limit"):
            ermopt.fit(problem, "linear", confidence=named)


@pytest.mark.parametrize("limit", [BadRate(at_most=0.001), Parity(ratio=0.999)])
def test_the_nearest_limit_can_be_kept(limit):
    problem = loans_under(limit)
    with pytest.raises(InputError, match="nearest limit") as refusal:
        fit_rule(problem, "linear", confidence=0.99)
    nearest = float(re.search(r"kept is \D+([\d.]+)\. ", str(refusal.value))[1])
    found = fit_rule(problem.with_limit(0, nearest), "linear", confidence=0.99)
    assert found.rule.predict(problem.sample.X).sum() > 10


def test_results_say_where_their_limits_hold():
    cap, budget = ApprovalRate(at_most=0.5), Linear("debt", at_most=1500)
    for solution in (
        ermopt.solve(loans_under(cap)),
        ermopt.fit(loans_under(cap), confidence=None),
        ermopt.fit(loans_under(budget)),
    ):
        assert solution.verified and "hold on this sample only" in str(solution)
        assert not solution.notes
    both = ermopt.fit(loans_under(cap, budget))
    assert both.verified
    assert re.search(r"new rows.*0\.95.*total amount at most 1500 holds on this sample", str(both))
    assert ermopt.solve(loans_under()).promise is None


@pytest.mark.parametrize("confidence", [0.4, 1, 95, "high", True, float("nan")])
def test_a_bad_confidence_is_refused(confidence):
    with pytest.raises(InputError, match="confidence"):
        ermopt.fit(loans_under(), confidence=confidence)


def test_an_estimator_keeps_the_margin_and_never_falls_back():
    sample = ermopt.examples.loans(300).sample
    moves = {"income": "understate", "debt": "overstate"}
    model = ermopt.ICClassifier(moves, model="linear", constraints=[ApprovalRate(at_most=0.3)])
    assert model.fit(sample.X, sample.y).predict(sample.X).mean() < 0.26
    assert model.set_params(confidence=None).fit(sample.X, sample.y).predict(sample.X).mean() > 0.28
    model.set_params(confidence="auto", constraints=[ApprovalRate(at_least=0.47, at_most=0.53)])
    with pytest.warns(UserWarning, match="confidence of only"):
        model.fit(sample.X, sample.y)
    with pytest.raises(InputError, match="confidence is for fit's rule"):
        model.set_params(confidence=0.9, smoothing=0).fit(sample.X, sample.y)
    least = ermopt.FairClassifier(moves=moves, smoothing=0, alpha=0, a=5, c=8, gamma=0.02)
    least.fit(sample.X, sample.y)  # only the exact rule meets this
    with pytest.raises(InputError, match="nearest limit"):
        least.set_params(smoothing=1).fit(sample.X, sample.y)


@pytest.mark.parametrize("model", MODELS)
def test_counts_fit_as_the_long_table_and_no_scale_of_weights_matters(model):
    long = sample_of(0, 3000)
    cells = np.column_stack([*(column.numbers for column in (*long.X, *long.groups)), long.y])
    _, first, counts = np.unique(cells, axis=0, return_index=True, return_counts=True)
    samples = [long, long.take(first).recounted(counts), long.reweighted(np.full(3000, 1234.5))]
    limits = [Parity(difference=0.06)]
    rules = [fit_rule(ICERM(each, MOVES, constraints=limits), model).rule for each in samples]
    for rule in rules[1:]:
        assert rule.score(long.X) == pytest.approx(rules[0].score(long.X))
        assert rule.cutoff == pytest.approx(rules[0].cutoff)


def test_counts_narrow_the_margin_and_weights_do_not():
    problem = loans_under(ApprovalRate(at_most=0.3))
    many = np.full(300, 10**8)
    rates = [
        fit_rule(replace(problem, sample=each), "linear").rule.predict(each.X).mean()
        for each in (problem.sample.recounted(many), problem.sample.reweighted(1.0 * many))
    ]
    assert rates[0] > 0.29 > 0.26 > rates[1]


def test_counts_in_a_file_and_bad_ones(tmp_path):
    (tmp_path / "t.csv").write_text("x,y,n,w\n1,0,3,2\n2,1,5,1\n3,0,0,1\n")
    data = 'path = "t.csv"\nlabel = "y"\nfavourable = 1\ncount = "n"\nweight = "w"'
    (tmp_path / "p.toml").write_text(f'problem = "ic"\n[data]\n{data}\n[features]\nx = "fixed"')
    problem = ermopt.load(tmp_path / "p.toml")
    assert problem.sample.weights.tolist() == [6, 5, 0]
    assert problem.sample.effective_size == pytest.approx(11**2 / (3 * 4 + 5))
    weighted = Sample(problem.sample.X, problem.sample.y, [6, 5, 0])
    assert replace(problem, sample=weighted).fingerprint != problem.fingerprint
    for counts in ([1, 2.5], [1, -1], [1, None], [0, 0], [1], [1, 1e15]):
        with pytest.raises(InputError, match="count"):
            Sample([1, 2], [0, 1], counts=counts)


def test_with_a_cost_for_each_row_the_score_ranks_by_expected_gain():
    def lending(seed):
        rng = np.random.default_rng(seed)
        risk, margin = rng.normal(size=3000), rng.uniform(0.1, 3, 3000)
        chances = 1 / (1 + np.exp(-risk))
        sample = Sample({"risk": risk, "margin": margin}, rng.random(3000) < chances)
        return ICERM(sample, MOVES[:2], false_negative=margin), chances * margin - (1 - chances)

    new, gains = lending(1)
    rule = fit_rule(lending(0)[0]).rule
    assert spearmanr(rule.score(new.sample.X), gains).statistic > 0.95
    assert gains @ rule.predict(new.sample.X) > 0.98 * gains[gains > 0].sum()


@pytest.mark.parametrize("model", MODELS)
def test_each_model_fits_real_targets(model):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(2000, 3))
    truth = 5000 + 300 * X[:, 0] + 100 * X[:, 1]
    amounts = truth + rng.normal(0, 100, 2000)
    problem = ICERM(Sample(X, amounts > amounts.mean()), MOVES)
    learning = Learning(problem.encoding, list(X.T), problem.sample, 0)
    targets = learning.real(amounts)
    fitted = learning.best(targets, model)[0].fit(targets, problem.sample.people)
    rule = fitted.rule()
    predictions = rule.offset + rule.scale * rule.score(X)
    assert np.sqrt(np.mean((predictions - truth) ** 2)) < 0.2 * truth.std()
    assert predictions == pytest.approx(targets.centre + targets.unit * fitted.predictions, abs=5)


@pytest.mark.parametrize("lucky", [20, 70])
def test_no_range_rests_on_a_handful_and_each_shows_its_people(lucky):
    rng = np.random.default_rng(1)
    x, flag, kind = rng.integers(0, 20, 5000), np.arange(5000) < lucky, rng.choice(["a", "b"], 5000)
    y = flag | (rng.random(5000) < 1 / (1 + np.exp(-1.5 - x / 7)))
    kind[:8] = "z"
    sample = Sample({"x": x, "flag": flag, "kind": kind}, y)
    rule = fit_rule(ICERM(sample, ["understate", "understate", "fixed"]), "additive").rule
    rows = [rule.points().row(k) for k in range(len(rule.points()))]
    by_column = {name: [row for row in rows if row["column"] == name] for name in sample.X.names}
    most = {name: max(row["points"] for row in own) for name, own in by_column.items()}
    assert max(most["flag"], most["kind"]) < 0.6 * most["x"]
    assert {sum(row["count"] for row in own) for own in by_column.values()} == {5000}
    for row in by_column["x"][:-1]:
        inside = np.array([eval(row["range"], {"x": value}) for value in x.tolist()])
        assert row["count"] == inside.sum() >= 50
        assert row["bad_rate"] == pytest.approx(1 - y[inside].mean())


def test_a_lowered_confidence_is_not_bought_by_approving_everybody():
    sample = sample_of(0, 1000)
    found = fit_rule(ICERM(sample, MOVES, constraints=[Parity("odds", difference=0.04)]), "trees")
    assert found.confidence < 0.95
    assert np.mean(found.rule.predict(sample.X) != sample.y) < sample.y.mean()
