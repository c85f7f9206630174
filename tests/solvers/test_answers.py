"""A problem that has an answer gets it, and nothing false is said of the answer."""

import itertools
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest

import ermopt
from ermopt import IAERM, ICERM, ApprovalRate, BadRate, FairERM, Parity, Sample, solve
from ermopt.solvers import registry
from ermopt.solvers.mixtures import whole_model
from ermopt.solvers.scorecards import routes as scorecards


def scored(rows=200, seed=0, weights=None):
    random = np.random.default_rng(seed)
    score = random.random(rows).round(2)
    return Sample({"score": score}, random.random(rows) < score, weights)


@pytest.mark.parametrize("scale", [1e-6, 1, 1e3, 1e5, 1e8])
@pytest.mark.parametrize("hypotheses", [ermopt.Scorecards(1), ermopt.Free()], ids=str)
def test_a_checked_bound_is_the_optimum_at_any_scale_of_the_weights(scale, hypotheses):
    for seed in range(4):
        random = np.random.default_rng(seed)
        weights = (random.uniform(1, 3, 7) * max(scale, 1)).round(2) * min(scale, 1)
        y = random.random(7) < 0.5
        cuts = np.triu(np.ones((8, 7), bool))
        allowed = cuts[cuts @ weights <= 0.9 * weights.sum()]
        least = ((allowed != y) @ weights).min() / weights.sum()
        sample, cap = Sample(np.arange(7), y, weights), ApprovalRate(at_most=0.9)
        solution = solve(ICERM(sample, ["understate"], hypotheses, constraints=[cap]))
        assert (solution.status, solution.verified) == ("optimal", True)
        assert solution.checked_bound <= solution.objective == pytest.approx(least, abs=1e-12)


@pytest.mark.parametrize("rows", [3, 7, 5000])
@pytest.mark.parametrize("randomized", [False, True])
@pytest.mark.parametrize("hypotheses", [ermopt.Thresholds(), ermopt.Moves(["understate"])], ids=str)
def test_a_perfect_rule_meets_a_gamma_of_zero(rows, randomized, hypotheses):
    x = np.arange(rows)
    sample = Sample(x, x >= 2 * rows // 3, np.random.default_rng(0).random(rows))
    cap = ApprovalRate(at_most=0.99)
    solution = solve(FairERM(sample, hypotheses, gamma=0, randomized=randomized, constraints=[cap]))
    assert (solution.status, solution.objective) == ("optimal", 0)


@pytest.mark.parametrize("seed", [1, 2])
def test_one_rule_is_found_under_a_between_gamma_that_a_line_meets(seed):
    random = np.random.default_rng(seed)
    X = random.integers(0, 12, (150, 2))
    merit = X.sum(axis=1) / 3 - 4
    y, groups = (
        merit + random.logistic(size=150) > 0,
        np.digitize(merit + random.normal(0, 2, 150), [-1, 1]),
    )
    lines = (X @ [1, slope] >= cut for slope in (1, 2) for cut in range(30))
    least = min(ermopt.decompose(y, line, groups).between for line in lines)
    moves = ermopt.Moves(["understate"] * 2)
    sample = Sample(X, y, groups=groups)
    solution = solve(FairERM(sample, moves, gamma=1, between_gamma=least * 1.01, randomized=False))
    assert solution.verified
    assert solution.figures["between"] <= least * 1.01


@pytest.mark.parametrize("randomized", [False, True])
@pytest.mark.parametrize("hypotheses", [ermopt.Free(), ermopt.Scorecards(1)], ids=str)
def test_every_nearest_limit_is_solved_when_it_is_typed_back(randomized, hypotheses):
    tried = 0
    for seed in range(5):
        random = np.random.default_rng(seed)
        sample = Sample(random.integers(0, 4, (9, 2)), random.random(9) < 0.4)
        limits = [ApprovalRate(at_least=0.6), BadRate(at_most=0.15)]
        problem = ICERM(
            sample, ["understate"] * 2, hypotheses, constraints=limits, randomized=randomized
        )
        names = [limit.name for limit in problem.limits]
        for cure in solve(problem).figures.get("could_be_met_by", ()):
            typed = float(f"{cure['nearest_limit']:.4g}")
            assert solve(problem.with_limit(names.index(cure["constraint"]), typed)).verified
            tried += 1
    assert tried >= 6


def test_a_nearest_limit_of_zero_is_not_a_solvers_tolerance():
    limits = [ApprovalRate(at_least=0.5), BadRate(at_most=0.2)]
    problem = ICERM(Sample([1, 2], [1, 0]), ["understate"], constraints=limits, randomized=True)
    cures = solve(problem).figures["could_be_met_by"]
    assert [cure["nearest_limit"] for cure in cures] == [0, 0.5]


@pytest.mark.parametrize("forced", ["must_accept", "must_reject"])
def test_forcing_a_row_without_weight_changes_nothing(forced):
    sample = Sample([0, 1, 2, 3], [1, 0, 1, 0], weights=[0, 1, 1, 0])
    solution = solve(ICERM(sample, ["understate"], **{forced: [1, 0, 0, 1]}))
    assert (solution.status, solution.objective) == ("optimal", 0)


@pytest.mark.parametrize("hypotheses", [ermopt.Free(), ermopt.Scorecards(2)], ids=str)
@pytest.mark.parametrize(
    "limits", [[], [ApprovalRate(at_most=0.25)], [BadRate(at_most=0.2)]], ids=str
)
def test_a_milp_back_end_is_checked_as_far_as_its_relaxation(hypotheses, limits):
    for seed in range(3):
        random = np.random.default_rng(seed)
        X = random.integers(0, 5, (20, 2))
        sample = Sample(X, random.random(20) < 0.2 + X[:, 1] / 6)
        problem = IAERM(sample, [{"up": 1}] * 2, hypotheses, constraints=limits)
        relaxed = ermopt.solve_program((program := problem.program("auto")).relaxed())
        solution = solve(problem, "highs")
        assert relaxed.objective / program.total - 1e-7 <= solution.checked_bound
        assert solution.checked_bound <= solution.objective
        assert ermopt.verify(problem, solution)


def test_the_search_for_one_rule_ends_by_work_and_repeats(monkeypatch):
    monkeypatch.setattr(whole_model, "STRETCHES", 1)
    random = np.random.default_rng(0)
    X, groups = random.normal(size=(300, 3)), random.random(300) < 0.4
    sample = Sample(X + groups[:, None], X.sum(axis=1) + random.normal(size=300) > 0, groups=groups)
    problem = ICERM(sample, ["understate"] * 3, constraints=[Parity("odds", difference=0.002)])
    here = replace(registry.find("columns"), name="here", isolated=lambda _: False)
    monkeypatch.setitem(registry._solvers, "here", here)
    first, second = solve(problem, "here"), solve(problem, "here")
    assert first.status == "feasible"
    assert (first.objective, first.bound) == (second.objective, second.bound)
    assert (first.classifier.predict(X) == second.classifier.predict(X)).all()


@pytest.mark.slow
def test_twice_the_steps_that_a_scorecard_needs_prove_it(monkeypatch):
    """The clock here counts steps, and the sweep's own estimate is as gloomy as it can be."""
    steps, advance = [0], scorecards.Sweep.advance

    def counted(sweep):
        before = sweep.steps
        advance(sweep)
        steps[0] += sweep.steps - before

    class StepClock(ermopt.solvers.interface.Clock):
        left = property(lambda clock: clock.limit - steps[0])

    monkeypatch.setattr(scorecards.Sweep, "advance", counted)
    monkeypatch.setattr(scorecards.Sweep, "share_done", property(lambda s: float(not s._left)))
    monkeypatch.setattr(scorecards, "monotonic", lambda: steps[0])
    monkeypatch.setattr(scorecards, "_HEAD_START", 0)
    monkeypatch.setattr(ermopt.solvers.scorecards.groups, "_BATCH", 1)
    random = np.random.default_rng(0)
    X = random.integers(0, 6, (400, 5))
    problem = ICERM(
        Sample(X, X.sum(axis=1) + random.normal(0, 4, 400) > 12),
        ["understate"] * 5,
        ermopt.Scorecards(6),
    )
    *_, unlimited = scorecards.by_weights(problem, StepClock())
    needed, steps[0] = steps[0], 0
    *_, limited = scorecards.by_weights(problem, StepClock(2 * needed))
    assert needed > 100_000
    assert unlimited.claim == limited.claim == "optimal"


def test_errors_are_called_a_count_only_if_they_are_one():
    problem = ermopt.examples.savings()
    assert "(2 errors in 8 rows)" in str(solve(problem))
    assert "(a cost of 3 in 8 rows)" in str(solve(replace(problem, false_positive=3)))
    same_total = Sample([1, 2], [1, 0], weights=[0.5, 1.5])
    assert "0.5 weighted errors" in str(solve(ICERM(same_total, ["understate"])))


def test_a_rule_that_approves_everyone_is_said_to():
    everyone, some = Sample([1, 2, 3], [1, 1, 0]), Sample([1, 2, 3], [0, 1, 1])
    for sample, make in itertools.product((everyone, some), (ICERM, IAERM)):
        said = "approves everyone" in str(solve(make(sample, ["understate"])))
        assert said == (sample is everyone)
    assert "approves everyone" in str(solve(FairERM(everyone, gamma=1)))


@pytest.mark.parametrize("groups, of", [("aaaa", "approval"), ("abab", "true_positive")])
def test_parity_between_no_two_groups_is_an_error_when_solving(groups, of):
    sample = Sample([1, 2, 3, 4], [1, 0, 1, 0], groups=list(groups))
    problem = ICERM(sample, ["understate"], constraints=[Parity(of, ratio=0.8)])
    for use in (solve, ermopt.fit, ermopt.frontier, ICERM.program):
        with pytest.raises(ermopt.InputError, match="compares no two groups"):
            use(problem)


def test_a_users_formulation_wins_though_none_was_used_before():
    code = (
        "import ermopt; mine = ermopt.Formulation('plain', lambda p: True, lambda p: 'mine');"
        "ermopt.register_formulation(mine); print(ermopt.examples.savings().program())"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "mine\n"


@pytest.mark.parametrize("limits", [[], [ApprovalRate(at_most=1)]], ids=str)
@pytest.mark.parametrize("holdout", [None, 0.3])
def test_every_frontier_is_of_one_type_and_gammas_are_gammas(limits, holdout):
    problem = FairERM(scored(), gamma=0.5, constraints=limits)
    found = ermopt.frontier(problem, gammas=[0.2, 0.3], holdout=holdout)
    assert type(found) is type(ermopt.frontier(replace(problem, constraints=[]), 3))
    assert found.verified
    for point, solution, gamma in zip(found.points, found.solutions, [0.2, 0.3], strict=True):
        assert point.gamma == point["limit"] == solution.figures["gamma"] == gamma
        assert point.error == point["error"] == pytest.approx(solution.objective)
        assert ("held_out_error" in point) == bool(holdout)
    assert found.solution(0.25).figures["gamma"] == 0.25


def test_a_frontiers_values_are_those_of_its_first_limit():
    problem = FairERM(scored(), gamma=0.5, constraints=[ApprovalRate(at_most=1)])
    assert ermopt.frontier(problem, [0.3]).solution(0.3).figures["approved"] == pytest.approx(0.3)
    with pytest.raises(ermopt.InputError, match="Only fair ERM has a gamma"):
        ermopt.frontier(ICERM(scored(), ["understate"], constraints=problem.constraints), gammas=3)
