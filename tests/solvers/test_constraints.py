"""Side constraints, against enumeration and their definitions."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import cases
import ermopt
from ermopt import ICERM, ApprovalRate, BadRate, InputError, Linear, Parity, examples, solve, verify
from ermopt.formulations.certificates.verification import conclude
from ermopt.instances import generators
from ermopt.solvers.interface import Clock
from ermopt.solvers.mixtures import rounding, whole_model
from ermopt.solvers.registry import find


def constrained(kind, seed):
    """Return a problem, the error of every rule of its class, and what each uses of each row."""
    problem, every = cases.problem_and_outcomes(kind, seed)
    random, old = np.random.default_rng(seed), problem.sample
    groups = random.integers(0, 3, len(old))
    sample = ermopt.Sample(old.X, old.y, old.weights, groups)
    given, rows, limits = zip(
        *(cases.random_constraint(random, sample, groups) for _ in range(1 + seed % 3)), strict=True
    )
    costs = [(1, 1), (2, 0.5)][seed % 2]
    settings = {"false_positive": costs[0], "false_negative": costs[1], "constraints": given}
    if kind == "ic table" and seed % 4 == 3:
        row = np.flatnonzero(sample.weights)[0]
        settings["must_accept" if seed % 8 == 3 else "must_reject"] = np.arange(len(old)) == row
        every = every[every[:, row] == (seed % 8 == 3)]
    used, limits = np.vstack(rows) @ every.T, np.concatenate(limits)
    return (
        replace(problem, sample=sample, **settings),
        cases.errors(sample, every, costs),
        used,
        limits,
    )


def saved_and_verified(problem, solution, tmp_path):
    ermopt.save(solution, tmp_path / "s.json")
    return verify(problem, ermopt.load_solution(tmp_path / "s.json"))


@pytest.mark.parametrize("seed", range(20))
@pytest.mark.parametrize("kind", ["ic table", "ic graph", "ia table", "ia graph"])
def test_the_best_mixture(kind, seed, tmp_path):
    problem, risks, used, limits = constrained(kind, seed)
    problem, best = replace(problem, randomized=True), cases.best_mixture(risks, used, limits)
    for solver in ("auto", ["highs", "ortools-glop", "cvxpy-highs", "pulp-highs"][seed % 4]):
        solution = solve(problem, solver)
        assert saved_and_verified(problem, solution, tmp_path) and solution.proof == "checked"
        assert solution.status == ("infeasible" if best is None else "optimal"), solver
        assert solution.objective == pytest.approx(best)


@pytest.mark.parametrize("seed", range(24))
@pytest.mark.parametrize("kind", ["ic table", "ic graph", "ia table", "ia graph"])
def test_the_best_single_rule(kind, seed, tmp_path):
    problem, risks, used, limits = constrained(kind, seed)
    meeting = risks[(limits + 1e-12 >= used.T).all(axis=1)]
    cases.require(other := cases.MILP_SOLVERS[seed % 6])
    for solver in ("auto", other):
        solution = solve(problem, solver)
        if not len(meeting):
            assert solution.status in ("infeasible", "unknown")[: 1 + (solver != "auto")]
            continue
        assert (solution.status, solution.objective) == ("optimal", pytest.approx(meeting.min()))
        assert saved_and_verified(problem, solution, tmp_path)
        assert solution.proof == "checked" or solver != "auto"


def test_fixing_the_agreed_points_claims_no_optimum(monkeypatch):
    sample = ermopt.Sample(["a"] * 5 + ["b"] * 3, [1] * 7 + [0])
    problem = ICERM(sample, ["fixed"], constraints=[ApprovalRate(at_most=3 / 8)])
    assert solve(problem).figures["errors"] == 6
    monkeypatch.setattr(whole_model, "MOST_POINTS", 0)
    *_, answer = find("columns").run(problem, Clock())
    solution = conclude(problem.for_checker(), answer)
    assert solution.status == "feasible" and solution.bound <= 6 / 8


def test_scorecards_meet_a_constraint():
    loans = examples.loans(25)
    cap = [ApprovalRate(at_most=0.2)]
    found = solve(replace(loans, hypotheses=ermopt.Scorecards(1), constraints=cap))
    assert found.status == "optimal" and found.classifier.predict(loans.sample.X).sum() == 5


def with_groups(rows=400):
    loans = examples.loans(rows)
    X, noise = loans.sample.X, np.random.default_rng(0).normal(0, 25, rows)
    return replace(
        loans, sample=ermopt.Sample(X, loans.sample.y, None, X["income"].numbers + noise > 50)
    )


@pytest.mark.parametrize(
    "make",
    [
        lambda limit: ApprovalRate(at_most=3 * limit),
        lambda limit: ApprovalRate(at_least=0.8 + limit),
        lambda limit: BadRate(at_most=limit / 2),
        lambda limit: Parity(difference=limit / 5),
        lambda limit: Parity(ratio=1 - limit / 2),
    ],
)
def test_a_shadow_price_is_the_slope(make):
    problem = replace(with_groups(), randomized=True)
    first, second = (replace(problem, constraints=[make(x)]) for x in (0.1003, 0.100301))
    (here, there), step = (
        map(solve, (first, second)),
        second.limits[0].limit - first.limits[0].limit,
    )
    slope = (there.objective - here.objective) / step
    assert here.figures["shadow_prices"][0]["price"] == pytest.approx(slope, rel=1e-3)
    assert slope and here.figures["constraints"][0]["slack"] == pytest.approx(0, abs=1e-9)


def test_a_conflict_is_proved_and_the_nearest_limits_can_be_met():
    rate, bad = ApprovalRate(at_least=0.9), BadRate(at_most=0.05)
    problem = replace(with_groups(), constraints=[rate, Parity(difference=1), bad], randomized=True)
    solution = solve(problem)
    assert solution.status == "infeasible" and verify(problem, solution)
    assert solution.figures["conflict"] == "approval rate at least 0.9 and bad rate at most 0.05"
    least, most = (each["nearest_limit"] for each in solution.figures["could_be_met_by"])
    assert (least, most) == (float(f"{least:.4g}"), float(f"{most:.4g}"))
    for step, status in ((0, "optimal"), (1e-4, "infeasible")):
        for eased in (
            [ApprovalRate(at_least=least + step), bad],
            [rate, BadRate(at_most=most - step)],
        ):
            assert solve(replace(problem, constraints=eased, randomized=True)).status == status


@pytest.mark.parametrize("seed", range(20))
def test_no_altered_certificate_proves_too_much(seed):
    problem, risks, used, limits = constrained(["ic table", "ic graph"][seed % 2], seed)
    problem, random = replace(problem, randomized=True), np.random.default_rng(seed)
    proof, best = solve(problem).certificate, cases.best_mixture(risks, used, limits)
    for _ in range(40):
        size = 10.0 ** random.choice([-300, -1, 0, 0, 1, 17, 300])
        forged = replace(
            proof,
            prices=(proof.prices + random.choice([0, 1, -0.1], len(proof.prices))) * size,
            unit=proof.unit * random.choice([size, 1, 0, -1]),
            with_errors=random.random() < 0.7,
        )
        with np.errstate(all="ignore"):
            found = forged.check(problem.for_checker())
        assert not found.holds or best is None or found.value <= best + 1e-9


def test_a_rule_that_breaks_a_constraint_is_not_verified():
    free = solve(loans := examples.loans(200))
    capped = replace(loans, constraints=[ApprovalRate(at_most=0.1)])
    failed = {check.id for check in verify(capped, free).failed}
    assert {"problem.same", "constraint.0"} <= failed
    mixed = solve(replace(capped, constraints=[ApprovalRate(at_most=0.1025)], randomized=True))
    swapped = replace(mixed, classifier=replace(mixed.classifier, single=free.classifier))
    assert "constraint.single" in {check.id for check in verify(mixed.source, swapped).failed}


@pytest.mark.parametrize("solver", ["auto", "highs"])
def test_one_huge_amount_hides_no_breach(solver):
    def best(constraint):
        sample = ermopt.Sample([1, 2, 3, 4], [0, 1, 1, 1])
        return solve(ICERM(sample, ["understate"], constraints=[constraint]), solver)

    for huge in (1e9, 1e12):
        found = best(Linear([huge, 5, 5, 5], at_most=10))
        assert (found.verified, found.objective) == (True, 0.25)
    assert best(Linear([5] * 4, at_least=1e25)).status == "infeasible"


def test_an_estimator_takes_its_amounts_from_a_column():
    X, y = {"x": [1, 2, 3, 4], "amount": [5, 5, 5, 5]}, [0, 1, 1, 1]
    model = ermopt.ICClassifier({"x": "understate"}, constraints=[Linear("amount", at_most=10)])
    assert model.fit(X, y).predict(X).tolist() == [0, 0, 1, 1]
    with pytest.raises(InputError, match="column of X"):
        model.set_params(constraints=[Linear(X["amount"], at_most=10)]).fit(X, y)


def test_a_holdout_keeps_the_proof_of_a_conflict(run, loans):
    table = '\n[[constraints]]\nkind = "{}"\n{}\n'.format
    both = table("approval_rate", "at_least = 0.9") + table("bad_rate", "at_most = 0.1")
    Path("loans.toml").write_text(Path("loans.toml").read_text() + both)
    status, output, _ = run("solve", "loans.toml", "--holdout")
    assert status == 1 and "nearest limit" in output


def test_approving_nobody_is_said():
    problem = replace(examples.savings(), constraints=[ApprovalRate(at_most=0)])
    assert "approves nobody" in solve(problem).notes[0]


@pytest.mark.parametrize("constraint", [ApprovalRate(at_most=0.3), Parity(difference=0.05)])
def test_fit_and_the_estimators_meet_a_constraint(constraint):
    problem = replace(with_groups(), constraints=[constraint])
    sample, solution = problem.sample, ermopt.fit(problem)
    assert solution.verified and solution.figures["constraints"][0]["slack"] >= 0
    X = sample.X.to_dict() | {"group": sample.groups.columns[0].numbers}
    model = ermopt.ICClassifier(problem.reporting, constraints=[constraint], group="group")
    approved = model.fit(X, sample.y).predict(sample.X)
    assert (approved == solution.classifier.predict(sample.X)).all()


def test_a_report_says_that_its_baselines_are_not_constrained(tmp_path):
    problem = replace(examples.loans(300), constraints=[ApprovalRate(at_most=0.3)])
    ermopt.report(problem, ermopt.fit(problem, "linear"), tmp_path / "r.html")
    assert "also held to: approval rate at most 0.3" in (tmp_path / "r.html").read_text("utf-8")


def test_a_budget_is_shared_with_the_held_out_rows():
    loans = examples.loans(1000)
    figures = ermopt.holdout(replace(loans, constraints=[Linear(np.ones(1000), at_most=300)]))
    (held,) = figures["held_out_constraints"]
    assert held["constraint"] == "total amount at most 90" and 60 < held["value"] < 120


def test_a_frontier_varies_one_limit():
    parity = Parity(difference=0.1)
    problem = replace(with_groups(), constraints=[parity, ApprovalRate(at_least=0.1, at_most=0.2)])
    found = ermopt.frontier(problem, 4, limit=2)
    errors = [point["error"] for point in found.points]
    assert found.verified and found.points[0]["limit"] == 0.1 and (np.diff(errors) < 0).all()
    eased = [parity, ApprovalRate(at_least=0.1)]
    assert errors[-1] == pytest.approx(
        solve(replace(problem, constraints=eased, randomized=True)).objective
    )
    held = ermopt.frontier(problem, [0.15, 0.6], limit=2, holdout=0.5).points
    assert held[0]["held_out_2_approval_rate"] < held[1]["held_out_2_approval_rate"]
    assert held[0]["held_out_error"] > held[1]["held_out_error"] != held[1]["error"]


def test_constraints_in_a_problem_file(run, loans):
    text = (
        Path("loans.toml").read_text() + '\n[[constraints]]\nkind = "linear"\ncolumn = "income"\n'
    )
    Path("loans.toml").write_text(text + "at_least = 150\n")
    status, output, _ = run("solve", "loans.toml", "--out", "s.json")
    assert status == 0 and "total amount at least 150" in output
    assert run("verify", "loans.toml", "s.json")[0] == 0
    assert "optimal" in run("frontier", "loans.toml", "--points", "3", "--holdout", "0.3")[1]
    assert run("export", "loans.toml", "p.dimacs")[0] == 2
    Path("loans.toml").write_text(text + "at_mots = 1\n")
    assert "did you mean 'at_most'" in run("solve", "loans.toml")[2]


def test_bad_constraints_name_their_cause():
    savings, cap = examples.savings(), [ApprovalRate(at_most=0.5)]
    for call, message in [
        (ApprovalRate, "no limit"),
        (lambda: ApprovalRate(at_most=10), "from 0 to 1"),
        (lambda: ApprovalRate(at_least=0.5, at_most=0.1), "swap"),
        (lambda: Parity("odd", ratio=0.8), "did you mean 'odds'"),
        (lambda: replace(savings, constraints=cap[0]), "a list"),
        (lambda: replace(savings, constraints=[Parity(ratio=0.8)]), "needs groups"),
        (lambda: replace(savings, constraints=[Linear([1, 2], at_most=1)]), "match them"),
        (lambda: replace(savings, constraints=[Linear([np.nan] * 8, at_most=1)]), "not an amount"),
        (replace(examples.three_points(), constraints=cap, randomized=True).program, "Mixtures"),
        (lambda: solve(replace(savings, constraints=cap), "matching"), "use 'columns'"),
        (lambda: solve(replace(savings, constraints=cap), formulation="conflicts"), "not valid"),
    ]:
        with pytest.raises(InputError, match=message):
            call()


@cases.needs_shared
@pytest.mark.parametrize(
    ("constraint", "errors"),
    [
        (ApprovalRate(at_most=0.1), 8242.222556),
        (BadRate(at_most=0.15), 8231.668684),
        (Parity(difference=0.02), 9802.439334),
        (Parity(ratio=0.8), 10139.495652),
        (Parity("odds", difference=0.02), 8002.366423),
    ],
)
def test_the_known_mixtures_on_adult(constraint, errors):
    adult = cases.shared("adult-ic")
    sex = ermopt.read_table(cases.SHARED / "data" / "adult.csv")["sex"]
    sample = ermopt.Sample(adult.sample.X, adult.sample.y, groups={"sex": sex})
    found = solve(replace(adult, sample=sample, constraints=[constraint], randomized=True))
    assert (found.status, found.figures["errors"]) == ("optimal", pytest.approx(errors, abs=1e-5))


def test_one_rule_is_found_when_the_undecided_points_are_too_many_for_a_milp(monkeypatch):
    monkeypatch.setattr(rounding, "_among_undecided", lambda *_: False)
    monkeypatch.setattr(whole_model, "MOST_POINTS", 0)
    problem = ICERM(*generators.gaussian_table(3000), constraints=[ApprovalRate(at_most=0.15)])
    *_, answer = find("columns").run(problem, Clock())
    solution = conclude(problem.for_checker(), answer)
    assert solution.verified and solution.gap < 1e-3
