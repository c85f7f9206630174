"""A program's checked bound against exact enumeration, and its results against forgeries."""

import itertools
import json
from dataclasses import replace
from fractions import Fraction
from math import inf

import numpy as np
import pytest
from program_forgeries import BEST, DUALS, PROGRAM_FORGERIES, knapsack, offered
from scipy import sparse

import ermopt
from ermopt import InputError, verify
from ermopt.formulations.programs import exact_bound as exact
from ermopt.formulations.programs.checking import Offer, conclude_program
from ermopt.formulations.programs.exact_bound import exact_bound
from ermopt.io import solution_file


def program_of(costs, rows, limits, lower=-inf, upper=inf, **fields):
    width = len(costs)
    return ermopt.Program(
        np.array(costs, float),
        sparse.csr_array(np.array(rows, float)),
        np.array(limits, float),
        np.zeros(len(limits), bool),
        np.full(width, lower, float),
        np.full(width, upper, float),
        np.zeros(width, bool),
        **fields,
    )


def least_at_a_vertex(costs, rows, limits):
    """The exact optimum of an LP in two variables."""
    lines = [tuple(map(Fraction, (*row, limit))) for row, limit in zip(rows, limits, strict=True)]
    values = []
    for (a, b, e), (c, d, f) in itertools.combinations(lines, 2):
        if determinant := a * d - b * c:
            x, y = (e * d - b * f) / determinant, (a * f - e * c) / determinant
            if all(p * x + q * y <= limit for p, q, limit in lines):
                values.append(Fraction(costs[0]) * x + Fraction(costs[1]) * y)
    return min(values)


@pytest.mark.parametrize("seed", range(40))
def test_the_bound_is_never_over_the_exact_optimum_with_free_variables(seed):
    random = np.random.default_rng(seed)
    angles = (np.arange(7) + random.random(7)) * 2 * np.pi / 7
    rows = np.column_stack([np.cos(angles), np.sin(angles)])
    limits, costs = random.random(7) * 10.0 ** random.integers(-3, 6), random.normal(size=2)
    program = program_of(costs, rows, limits)
    best = least_at_a_vertex(costs, rows, limits)
    duals = ermopt.solve(program).duals
    assert best - abs(best) / 10**12 <= Fraction(exact_bound(program, duals)) <= best
    for noise in (1e-13, 1e-7, 1e-2, 10):
        bound = exact_bound(program, duals + noise * random.normal(size=7))
        assert bound <= best
        assert noise > 1e-7 or bound == pytest.approx(float(best), rel=1e-3)


@pytest.mark.parametrize("seed", range(20))
def test_the_bound_of_a_qp_is_its_formula_in_fractions(seed):
    random = np.random.default_rng(seed)
    rows, limits, duals = random.normal(size=(3, 4)), random.normal(size=3), -random.random(3)
    costs, squares = random.normal(size=4), random.random(4) * [1, 1, 1, 0]
    lower, upper = [-inf, -0.3, -inf, -1], [inf, inf, 0.2, 2]
    program = program_of(costs, rows, limits, lower, upper, squares=squares, offset=0.1)
    total = Fraction(0.1) + sum(
        Fraction(y) * Fraction(b) for y, b in zip(duals, limits, strict=True)
    )
    for j in range(4):
        r = Fraction(costs[j]) - sum(Fraction(duals[i]) * Fraction(rows[i, j]) for i in range(3))
        q = Fraction(squares[j])
        x = Fraction(min(max(-r / (2 * q) if q else -r * inf, lower[j]), upper[j]))
        total += r * x + q * x * x
    assert total - Fraction(1e-13) <= Fraction(exact_bound(program, duals)) <= total


def test_a_tiny_cost_toward_no_bound_proves_nothing():
    program = program_of([1, -1e-9], [[-1, 0]], [-1], lower=0)  # it is unbounded
    result = conclude_program(program, Offer(np.array([1.0, 0]), np.array([-1.0])))
    assert result.checked_bound == -inf
    assert "unchecked" in str(result)
    assert "the solver's word" in verify(program, result).unchecked[0]


def test_a_repair_that_runs_out_of_steps_leaves_the_bound_unchecked(monkeypatch):
    program = program_of([1], [[-3]], [-1])
    offer = Offer(np.array([1 / 3]), np.array([-1 / 3]))
    assert conclude_program(program, offer).proof == "checked"
    monkeypatch.setattr(exact, "_MOST_STEPS", 0)
    result = conclude_program(program, offer)
    assert (result.status, result.proof, result.checked_bound) == ("optimal", "solver", -inf)


def test_a_bound_is_raised_to_a_step_only_if_the_objective_has_one():
    whole = knapsack(integer=True)
    assert exact_bound(whole, DUALS) == -8
    assert exact_bound(whole.relaxed(), DUALS) == -8.25
    assert exact_bound(whole.with_objective(whole.costs, offset=0.5), DUALS) == -7.5
    assert exact_bound(whole.with_objective(whole.costs / 8), DUALS / 8) == -1
    wider, _ = whole.with_variables("t", 1, upper=1)
    assert exact_bound(wider.with_objective([-5, -4, -3, 1]), DUALS) == -8.25


@pytest.mark.parametrize("check", PROGRAM_FORGERIES)
def test_a_forgery_that_only_one_check_catches(check, tmp_path):
    program, forged = PROGRAM_FORGERIES[check]()
    ermopt.save(forged, tmp_path / "r.json")  # so that its seals are good
    failed = verify(program, ermopt.load_solution(tmp_path / "r.json")).failed
    assert [each.id for each in failed] == [check]


@pytest.mark.parametrize(
    "changes",
    [
        {"status": "unbounded", "objective": -inf, "ray": np.array([1.0, 0, 0])},
        {"status": "unbounded", "objective": -inf, "ray": np.zeros(3)},
        {"status": "infeasible", "x": None, "objective": None, "bound": inf, "checked_bound": inf},
        {"x": np.zeros(3), "objective": 0.0, "bound": 0.0, "proof": "solver"},  # no word for an LP
        {"x": np.full(3, 1e300)},
        {"x": np.full(3, np.nan)},
        {"duals": np.array([-1e300])},
        {"duals": np.array([5e-324])},
    ],
)
def test_other_lies_fail(changes):
    assert verify(knapsack(), offered())
    assert not verify(knapsack(), replace(offered(), **changes))


def test_one_vast_variable_does_not_loosen_the_other_rows():
    program, _ = knapsack().with_variables("idle", 1)
    result = conclude_program(program, Offer(np.array([1, 1, 1, 1e15])))
    assert result.status == "approximate" and not result.verified


def test_a_vast_penalty_does_not_close_the_gap():
    program = knapsack().with_variables("excess", 1)[0].with_objective([-5, -4, -3, 1e9])
    assert conclude_program(program, Offer(np.zeros(4), DUALS)).status == "feasible"


def test_a_false_ray_is_not_believed():
    program = program_of([-1, 0], [[1, -1], [-1 + 1e-9, 1]], [0, 1], lower=0)  # x0 <= 1e9
    for ray in ([1, 1], [1, 0], [1e-320, 1e-320], [-1, -1]):
        assert conclude_program(program, Offer(np.zeros(2), ray=np.array(ray))).status == "feasible"


@pytest.mark.parametrize(
    "key, value, seal",
    [
        ("x", {"shape": [3], "values": [0.25, 1, 1 - 1e-13]}, "seal.point"),
        ("duals", {"shape": [1], "values": [-1.25 - 1e-13]}, "seal.certificate"),
        ("solver", "another", "seal.claim"),
    ],
)
def test_an_edited_file_breaks_its_seal(key, value, seal, tmp_path):
    ermopt.save(offered(), path := tmp_path / "r.json")
    loaded = ermopt.load_solution(path)
    assert loaded.verified and verify(knapsack(), loaded) and (loaded.x == BEST).all()
    assert "verified when saved" in str(loaded)
    path.write_text(json.dumps(json.loads(path.read_text()) | {key: value}))
    for _ in range(2):  # saving it again does not mend it
        loaded = ermopt.load_solution(path)
        assert not loaded.verified and "NOT verified" in str(loaded)
        assert [check.id for check in verify(knapsack(), loaded).failed] == [seal]
        ermopt.save(loaded, path)


def test_a_saved_result_meets_its_schema_and_a_broken_one_is_refused(tmp_path):
    import jsonschema

    ermopt.save(offered(), path := tmp_path / "r.json")
    document = json.loads(path.read_text())
    schema = {"$ref": "#/$defs/program_result", "$defs": solution_file.json_schema()["$defs"]}
    jsonschema.validate(document, schema)
    for key in document:
        path.write_text(json.dumps(document | {key: [{}]}))
        with pytest.raises(InputError, match="not a whole solution file"):
            ermopt.load_solution(path)


def test_the_fingerprint_covers_every_number_and_nothing_else():
    program = knapsack()
    changes = {
        "costs": program.costs + 1e-12,
        "matrix": program.matrix * 2,
        "limits": program.limits + 1,
        "equal": ~program.equal,
        "lower": program.lower - 1,
        "upper": program.upper + inf,
        "integer": ~program.integer,
        "offset": 1.0,
        "squares": np.ones(3),
    }
    prints = {replace(program, **{key: value}).fingerprint for key, value in changes.items()}
    assert len(prints - {program.fingerprint}) == len(changes)
    shuffled = sparse.csr_array(([2.0, 1, 3, 3], [2, 0, 1, 0], [0, 4]), shape=(1, 3))
    assert replace(program, matrix=shuffled, blocks={}).fingerprint == program.fingerprint


def test_a_result_is_not_taken_for_a_solution(run, loans):
    problem = ermopt.examples.savings()
    ermopt.save(offered(), "r.json")
    for arguments in (("verify", "loans.toml", "r.json"), ("sql", "r.json")):
        status, _, error = run(*arguments)
        assert status == 2 and "a program's result" in error
    for call, message in [
        (lambda: verify(problem, offered()), "of a program"),
        (lambda: verify(knapsack(), ermopt.solve(problem)), "its result"),
        (lambda: ermopt.save(knapsack(), "p.json"), "use export"),
    ]:
        with pytest.raises(InputError, match=message):
            call()
