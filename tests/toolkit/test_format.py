"""The published format: its schema, the release's files, and the second checker."""

import ast
import json
import runpy
import subprocess
import sys
from copy import deepcopy
from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np
import pytest
from jsonschema import Draft202012Validator

import cases
import ermopt
from ermopt import ICERM, FairERM, examples, solve
from ermopt.io.solution_schema import schema_text
from stumps import Stumps

ROOT = Path(__file__).parents[2]
STORED = Path(__file__).with_name("stored")
SCHEMA = ROOT / "docs" / "solution.schema.json"
SECOND = ROOT / "docs" / "second_checker.py"
released = runpy.run_path(str(STORED / "released.py"))
second_check = runpy.run_path(str(SECOND))["check"]
REFUSALS = ArithmeticError, AttributeError, LookupError, TypeError, ValueError


@cache
def validator():
    return Draft202012Validator(json.loads(SCHEMA.read_text()))


def as_saved(solution, folder):
    ermopt.save(solution, folder / "s.json")
    return json.loads((folder / "s.json").read_text())


def test_the_published_schema_is_that_of_the_stored_forms():
    cure = "python -m ermopt.io.solution_schema > docs/solution.schema.json"
    assert SCHEMA.read_text() == schema_text(), cure
    Draft202012Validator.check_schema(validator().schema)


def test_the_files_that_we_write_follow_the_schema(tmp_path):
    own = ICERM(examples.savings().sample, ["understate"], Stumps())
    for problem in (own, examples.savings(), examples.detour(), examples.fair_scores(50)):
        validator().validate(as_saved(solve(problem), tmp_path))


@pytest.mark.slow
def test_every_kind_of_file_follows_the_schema(tmp_path):
    solutions = [released["solved"](name) for name in ("exact", "linear", "additive", "trees")]
    paths = [path for path in STORED.glob("*/*.json") if "decisions" not in path.name]
    for solution in [*solutions, *map(ermopt.load_solution, paths)]:
        validator().validate(as_saved(solution, tmp_path))


@pytest.mark.slow
def test_a_fresh_process_knows_every_stored_type():
    command = [sys.executable, "-m", "ermopt.io.solution_schema"]
    assert subprocess.run(command, capture_output=True, text=True).stdout == schema_text()


@pytest.mark.parametrize(
    "change",
    [
        lambda file: file.update(praise=1),
        lambda file: file.pop("bound"),
        lambda file: file.update(classifier=file["certificate"]),
        lambda file: file["certificate"]["flow"]["amounts"].update(values=[-1, 1]),
        lambda file: file["classifier"]["accepted"].update(shape=[1]),
    ],
)
def test_the_schema_refuses_what_the_reader_does(change, tmp_path):
    change(document := as_saved(solve(examples.savings()), tmp_path))
    assert not validator().is_valid(document)
    (tmp_path / "s.json").write_text(json.dumps(document))
    with pytest.raises(ermopt.InputError):
        ermopt.load_solution(tmp_path / "s.json")


@pytest.mark.parametrize("name", released["CASES"])
def test_the_releases_files_verify_and_decide_as_they_did(name, tmp_path):
    """Those with bands also hold `minorant` and `relabelled` to the release's rounding."""
    path = STORED / "released" / f"{name}.json"
    assert json.loads(path.read_text())["format"] == 2
    assert as_saved(ermopt.load_solution(path), tmp_path)["format"] == 3
    decisions = json.loads(path.with_name("decisions.json").read_text())
    for solution in map(ermopt.load_solution, (path, tmp_path / "s.json")):
        assert ermopt.verify(released["CASES"][name][0](), solution).failed == []
        if rule := solution.classifier:
            rule = rule.draw() if hasattr(rule, "members") else rule
            decided = rule.predict(released["new_rows"](rule.columns))
            assert "".join(map(str, decided)) == decisions[name]


def exported(problem, folder):
    ermopt.export(problem, folder / "p.json")
    return json.loads((folder / "p.json").read_text())


def passes(problem, solution):
    try:
        second_check(deepcopy(problem), solution)
    except REFUSALS:
        return False
    return True


def test_the_second_checker_is_short_and_stands_alone():
    source = SECOND.read_text()
    assert len(source.splitlines()) < 300
    imports = [n for n in ast.walk(ast.parse(source)) if isinstance(n, ast.Import | ast.ImportFrom)]
    modules = {getattr(node, "module", node.names[0].name) for node in imports}
    assert modules <= sys.stdlib_module_names


def test_the_second_checker_runs_without_any_package(tmp_path):
    problem = examples.loans(200)
    exported(problem, tmp_path)
    document = as_saved(solve(problem), tmp_path)
    (tmp_path / "f.json").write_text(json.dumps(document | {"objective": 0.01}))
    for name, status, words in (("s.json", 0, "as stated"), ("f.json", 1, "wrong objective")):
        command = [sys.executable, "-I", "-S", SECOND, tmp_path / "p.json", tmp_path / name]
        done = subprocess.run(command, capture_output=True, text=True)
        assert (done.returncode, words in done.stdout + done.stderr) == (status, True)


def in_scope(seed):
    """Yield problems of each kind that the second checker takes."""
    random = np.random.default_rng(seed)
    sample, moves, *_ = cases.random_table(seed, bounded=bool(seed % 2))
    yield ICERM(sample, moves, false_positive=random.integers(1, 9, len(sample)) / 4)
    yield ICERM(*cases.random_graph(seed)[:2], false_negative=2.5)
    scores, weights = random.integers(0, 8, 16), cases.random_weights(random, 16)
    y = scores + random.logistic(size=16) > 3
    sample = ermopt.Sample({"s": scores}, y, weights, groups=np.arange(16) % 2)
    for listed in (ermopt.Thresholds(), ermopt.Finite(random.random((16, 4)) < 0.6)):
        loose = FairERM(sample, listed, alpha=[0, 0.5, 1, 2][seed % 4], a=5, c=8, gamma=9)
        for share in (0.1, 0.9):
            gamma = share * solve(loose).figures["index"]
            between = gamma / 50 if seed % 3 == 0 else None
            yield replace(loose, gamma=gamma, between_gamma=between, randomized=seed % 5 != 1)


def numbers_in(tree):
    for key, value in tree.items() if isinstance(tree, dict) else enumerate(tree):
        if isinstance(value, dict | list):
            yield from numbers_in(value)
        elif isinstance(value, int | float):
            yield tree, key


@pytest.mark.parametrize("seed", range(6))
def test_the_second_checker_takes_genuine_files_and_no_false_claim(seed, tmp_path):
    random = np.random.default_rng(seed)
    for problem in in_scope(seed):
        plain, genuine = exported(problem, tmp_path), as_saved(solve(problem), tmp_path)
        second_check(deepcopy(plain), genuine)
        if genuine["status"] != "optimal":
            continue
        best = genuine["objective"]
        claims = [{"classifier": None, "objective": None, "status": "infeasible"}]
        claims.append(dict.fromkeys(("objective", "bound", "checked_bound"), best - 0.01))
        # A worse rule, with its true error, is said to be the best.
        for accept in (False, True):
            error = problem.errors(np.full(len(problem.sample), accept)) / problem.sample.total
            if error > best + 1e-6:
                rule = {"classifier": {"type": "constant", "accept": accept}}
                claims.append(rule | dict.fromkeys(("objective", "bound", "checked_bound"), error))
        for claim in claims:
            forged = deepcopy(genuine | claim)
            spots = list(numbers_in([forged["classifier"], forged["certificate"]]))
            for _ in range(4):
                assert not passes(plain, forged), forged
                holder, key = spots[random.integers(len(spots))]
                holder[key] = [-1, 0, 2 * holder[key], holder[key] + 1, 2**62][random.integers(5)]


def test_the_second_checker_refuses_a_rule_that_can_be_gamed(tmp_path):
    problem = examples.loans(200)
    plain, genuine = exported(problem, tmp_path), as_saved(solve(problem), tmp_path)
    falling, moved = deepcopy(genuine), deepcopy(genuine)
    trees = falling["classifier"]["fill"]
    trees["left"], trees["right"] = trees["right"], trees["left"]
    moved["classifier"]["columns"]["features"][0]["name"] = "claimed"
    for forged, words in ((falling, "a tree falls"), (moved, "other columns")):
        with pytest.raises(ValueError, match=words):
            second_check(deepcopy(plain), forged)


SHARED = ROOT.parent / "shared" / "faults" / "forged"
SHARED_IN_SCOPE = [
    "another-rule-decides",
    "huge-price-rounds-the-bound-up",
    "point-listed-twice",
    "rule-reads-another-column",
    "slow-to-refuse",
    "subnormal-prices-prove-infeasible",
]


@pytest.mark.skipif(not SHARED.exists(), reason="needs ../shared")
@pytest.mark.parametrize("name", SHARED_IN_SCOPE)
def test_the_second_checker_on_the_shared_forgeries(name, tmp_path):
    plain = exported(ermopt.load(SHARED / name / "problem.toml"), tmp_path)
    second_check(deepcopy(plain), json.loads((SHARED / name / "genuine.json").read_text()))
    assert not passes(plain, json.loads((SHARED / name / "forged.json").read_text()))


def test_a_plain_export_says_what_it_cannot_hold(tmp_path):
    capped = replace(examples.savings(), constraints=[ermopt.ApprovalRate(at_most=0.5)])
    for problem in (examples.three_points(), capped, examples.fair_loans(50)):
        with pytest.raises(ermopt.InputError, match="cannot hold"):
            ermopt.export(problem, tmp_path / "p.json")
