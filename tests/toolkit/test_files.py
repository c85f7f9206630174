import json
import os
import re
import shutil
import subprocess
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import highspy
import numpy as np
import pytest
from ortools.graph.python.max_flow import SimpleMaxFlow
from sklearn.linear_model import LogisticRegression

import ermopt
from ermopt import IAERM, FairERM, InputError, examples, generators, solve
from ermopt.instances.reporting.encoding import Encoding
from ermopt.io.writing import as_json, replacing
from ermopt.solvers.backends.pulp import cbc_path

STORED = Path(__file__).with_name("stored")


def forced(accept, reject):
    rows = np.arange(8)
    return replace(examples.savings(), must_accept=rows == accept, must_reject=rows == reject)


def bounded(hypotheses):
    sample = ermopt.Sample(
        {"n": [1, 2, 4, None], "t": ["a", "b", "b", "a"]}, [0, 1, 0, 1], [1, 2.5, 1, 1]
    )
    return IAERM(
        sample, {"n": {"up": 1}, "t": {"move": "understate", "order": ["a", "b"]}}, hypotheses
    )


def fair_ic():
    savings = examples.savings()
    return FairERM(savings.sample, savings.reporting, alpha=0, a=5, c=8, gamma=0.035)


# Between them, these hold every type that a solution file can.
KINDS = {
    "savings": (examples.savings, {}),
    "detour": (examples.detour, {}),
    "three-points": (examples.three_points, {}),
    "textbook": (lambda: bounded(ermopt.Free()), {"formulation": "textbook"}),
    "scorecard": (lambda: bounded(ermopt.Scorecards(2)), {"solver": "highs"}),
    "singletons": (lambda: examples.singletons(2), {}),
    "contradiction": (lambda: forced(0, 5), {}),
    "hedge": (examples.hedge_trap, {"solver": "hedge"}),
    "thresholds": (lambda: replace(fair_ic(), hypotheses=ermopt.Thresholds(), reporting=None), {}),
    "fair-ic": (fair_ic, {}),
    "unreachable": (lambda: fair_ic().at(0.001), {}),
}


@pytest.mark.parametrize("name", KINDS)
def test_a_solution_survives_saving(name, tmp_path):
    make, options = KINDS[name]
    solution = solve(make(), **options)
    ermopt.save(solution, tmp_path / "s.json")
    loaded = ermopt.load_solution(tmp_path / "s.json")
    assert ermopt.verify(make(), loaded)
    assert loaded.summary() == solution.summary()


@pytest.mark.parametrize("name", KINDS)
@pytest.mark.parametrize("folder", ["format1", "format2"])
def test_stored_solutions_still_verify_and_can_be_saved_again(name, folder, tmp_path):
    solution = ermopt.load_solution(STORED / folder / f"{name}.json")
    ermopt.save(solution, tmp_path / "s.json")
    for each in (solution, ermopt.load_solution(tmp_path / "s.json")):
        assert ermopt.verify(KINDS[name][0](), each)


def branches(rows=120, seed=0, kind=ermopt.ICERM, move="understate"):
    random = np.random.default_rng(seed)
    X = {"x": random.integers(0, 9, rows), "branch": random.choice(["0%", "a", "b", "c"], rows)}
    y = X["x"] - 3 * (X["branch"] == "a") + random.logistic(size=rows) > 3
    return kind(ermopt.Sample(X, y), {"x": move, "branch": "fixed"})


def test_a_rule_in_format_1_keeps_its_decisions_but_for_unseen_values():
    rule = ermopt.load_solution(STORED / "format1" / "branches.json").classifier
    decided = json.loads((STORED / "format1" / "decisions.json").read_text())
    assert rule.predict(branches(seed=1).sample.X).tolist() == decided["branches"]
    x = list(range(9))
    always = np.min([rule.predict({"x": x, "branch": [b] * 9}) for b in ["0%", *"abc"]], axis=0)
    for unseen in ("d", None):
        assert rule.predict({"x": x, "branch": [unseen] * 9}).tolist() == always.tolist()
    mixture = ermopt.load_solution(STORED / "format1" / "fair-ic.json").classifier
    assert mixture.deciding is mixture.members[mixture.drawn]


def test_a_format_1_rule_keeps_its_decisions_in_single_precision():
    X = {"x": np.float32([0.1, 0.2, 0.3, 0.4]), "k": np.float32([0.1, 0.7, 0.1, 0.7])}
    rule = ermopt.load_solution(STORED / "format1" / "single.json").classifier
    assert rule.predict(X).tolist() == [0, 0, 1, 1]


def test_a_rule_that_forgets_what_was_seen_does_not_verify():
    solution = solve(problem := branches())
    features = tuple(replace(f, seen=None) for f in solution.classifier.encoding.features)
    forgetful = replace(solution.classifier, encoding=Encoding(features))
    assert [
        c.id for c in ermopt.verify(problem, replace(solution, classifier=forgetful)).failed
    ] == ["rule.seen"]


def test_format_1_says_when_its_data_was_misread():
    result = ermopt.verify(branches(), ermopt.load_solution(STORED / "format1" / "branches.json"))
    assert "misread percentages in 'branch'" in result.failed[-1].name


@pytest.mark.filterwarnings("ignore:Trying to unpickle")
def test_a_learners_solution_kept_with_joblib_gives_its_decisions():
    solution = ermopt.convert_pickle(STORED / "format1" / "learner.joblib")
    X = examples.loans(50, seed=1).sample.X
    decided = json.loads((STORED / "format1" / "decisions.json").read_text())["learner"]
    assert solution.classifier.predict(X).tolist() == decided
    assert ermopt.verify(solution.source, solution)
    array = np.column_stack([column.numbers for column in X])
    assert solution.classifier.estimator.predict(array).tolist() == decided


@pytest.mark.parametrize("folder", ["format1", "format2"])
@pytest.mark.parametrize("name", KINDS)
def test_a_malformed_solution_gets_a_message_and_never_a_traceback(name, folder, tmp_path):
    random, problem = np.random.default_rng(0), KINDS[name][0]()
    odd = [None, -1, 2**70, 1e300, 0.5, "x", True, [], [[]], {}, {"type": "constant"}, {"type": []}]

    def places(tree):
        for key, value in tree.items() if isinstance(tree, dict) else enumerate(tree[:3]):
            yield tree, key
            yield from places(value) if isinstance(value, dict | list) else ()

    for _ in range(int(os.environ.get("ERMOPT_FORGERIES", 40))):
        document = json.loads((STORED / folder / f"{name}.json").read_text())
        holder, key = (spots := list(places(document)))[random.integers(len(spots))]
        holder[key] = odd[random.integers(len(odd))]
        if not random.integers(8):
            del holder[key]
        (tmp_path / "s.json").write_text(json.dumps(document))
        with suppress(InputError):
            solution = ermopt.load_solution(tmp_path / "s.json")
            assert (
                repr(solution)
                and as_json(solution.summary())
                and repr(ermopt.verify(problem, solution))
            )
            if solution.classifier is not None:
                assert repr(ermopt.explain(solution, problem.sample.X))
                assert len(solution.classifier.report(problem.sample.X)) == len(problem.sample)


def test_a_saved_rule_predicts_unseen_rows_as_before(tmp_path):
    solution, unseen = (
        solve(ermopt.ICERM(*generators.gaussian_table(800, 6))),
        generators.gaussian_table(800, 6, seed=1)[0].X,
    )
    ermopt.save(solution, tmp_path / "s.json")
    assert (
        ermopt.load_solution(tmp_path / "s.json").classifier.predict(unseen)
        == solution.classifier.predict(unseen)
    ).all()


def test_a_change_that_the_sample_cannot_show_still_breaks_the_seal(tmp_path):
    document = json.loads((STORED / "format2" / "savings.json").read_text())
    document["classifier"]["cutoff"] = 5.0
    (tmp_path / "s.json").write_text(json.dumps(document))
    (failed,) = ermopt.verify(examples.savings(), ermopt.load_solution(tmp_path / "s.json")).failed
    assert failed.id == "seal.classifier"


@pytest.mark.parametrize(
    ("text", "message"),
    [("{", "not a whole"), ("[]", "not a whole"), ('{"format": 99}', "upgrade")],
)
def test_a_file_that_is_no_solution(text, message, tmp_path):
    (tmp_path / "s.json").write_text(text)
    with pytest.raises(InputError, match=message):
        ermopt.load_solution(tmp_path / "s.json")


def test_a_failed_write_leaves_the_old_file(tmp_path):
    path = tmp_path / "s.json"
    path.write_text("old")
    with pytest.raises(InputError, match="No space"), replacing(path) as draft:
        draft.write_text("half")
        raise OSError(28, "No space left on device")
    learned = replace(examples.fair_scores(200), hypotheses=ermopt.Learner(LogisticRegression()))
    with pytest.raises(InputError, match="holds no code"):
        ermopt.save(solve(learned), path)
    assert [(p.name, p.read_text()) for p in tmp_path.iterdir()] == [("s.json", "old")]


def by_highs(path):
    highs = highspy.Highs()
    highs.silent()
    highs.readModel(str(path))
    highs.run()
    return highs.getObjectiveValue()


def by_cbc(path):
    command = [cbc_path() or pytest.skip("no CBC"), path.name, "-solve", "-solution", "out"]
    subprocess.run(command, cwd=path.parent, check=True)
    return float(
        re.match(r"Optimal.* - objective value (\S+)", (path.parent / "out").read_text())[1]
    )


def by_glpk(path):
    form = "--lp" if path.suffix == ".lp" else "--freemps"
    command = [shutil.which("glpsol") or pytest.skip("no GLPK"), form, path.name, "-o", "out"]
    subprocess.run(command, cwd=path.parent, check=True)
    return float(
        re.search(r"OPTIMAL\nObjective: +\S+ = (\S+)", (path.parent / "out").read_text())[1]
    )


@pytest.mark.parametrize("reader", [by_highs, by_cbc, by_glpk])
@pytest.mark.parametrize("suffix", [".mps", ".lp"])
@pytest.mark.parametrize(
    "problem",
    [
        examples.loans(200),
        IAERM(*generators.geometric(100, noise=2.0)),
        examples.fair_scores(200),
        bounded(ermopt.Scorecards(2)),
        examples.singletons(),
        examples.three_points(),
        ermopt.ICERM(ermopt.Sample([1, 2], [0, 1]), ["understate"]),
    ],
)
def test_other_solvers_find_the_same_optimum_in_an_export(problem, suffix, reader, tmp_path):
    total = float(ermopt.export(problem, tmp_path / f"p{suffix}").split("/")[1])
    assert reader(tmp_path / f"p{suffix}") / total == pytest.approx(solve(problem).objective)


@pytest.mark.parametrize("problem", [examples.loans(200), examples.detour(), forced(2, 1)])
def test_a_dimacs_export_has_the_same_cut(problem, tmp_path):
    total = float(ermopt.export(problem, tmp_path / "p.dimacs").split("/")[1])
    lines, network = (
        [line.split() for line in (tmp_path / "p.dimacs").read_text().splitlines()],
        SimpleMaxFlow(),
    )
    network.add_arcs_with_capacity(*np.array([line[1:] for line in lines if line[0] == "a"], int).T)
    network.solve(*(int(line[1]) for line in lines if line[0] == "n"))
    assert network.optimal_flow() / total == pytest.approx(solve(problem).objective)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("label", "lable", "did you mean 'label'"),
        ("income =", "incomes =", "no column 'incomes'; did you mean 'income'"),
        ('"yes"', '"paid"', "never holds 'paid'"),
        ('"repaid"', '"debt"', "also a feature"),
        ('"withhold"', '"understate"', "column 'home', row 2: 'own' is not a number"),
        ('"ic"', "ic", "not valid TOML"),
        ('"ic"', '"fair"', "class is missing"),
        ('group = "region"', 'weight = "debt"', "row 5: a blank is not a weight"),
        ('group = "region"', "group = 3", "give text or a list"),
        ("loans.csv", "other.csv", "not a file"),
    ],
)
def test_a_bad_problem_file(loans, old, new, message):
    loans.write_text(loans.read_text().replace(old, new))
    with pytest.raises(InputError, match=message):
        ermopt.load(loans)


def test_nodes_that_spell_one_number_are_refused(tmp_path):
    (tmp_path / "t.csv").write_text("from,to,y\n1.1,a,0\n1.10,b,1\n")
    (tmp_path / "p.toml").write_text(
        'problem = "ic"\ndata = { path = "t.csv", label = "y", favourable = 1 }\n'
        'graph = { node = "to", edges = "t.csv" }'
    )
    with pytest.raises(InputError, match="spell one number"):
        ermopt.load(tmp_path / "p.toml")


def test_a_category_in_two_spellings_is_pointed_out(loans):
    table = loans.with_suffix(".csv")
    table.write_text(table.read_text().replace("rent", "Rent", 1))
    with pytest.raises(InputError, match="row 6: 'rent' is also spelled 'Rent'"):
        ermopt.load(loans)


def test_labels_match_in_any_case_and_must_be_two(loans):
    table, clean = loans.with_suffix(".csv"), ermopt.load(loans).fingerprint
    table.write_text(table.read_text().replace("south,yes", "south, YES", 1))
    assert ermopt.load(loans).fingerprint == clean
    table.write_text(table.read_text().replace("YES", "maybe"))
    with pytest.raises(InputError, match="more than two labels"):
        ermopt.load(loans)


@pytest.mark.parametrize(
    ("kind", "rest", "objective"),
    [
        (
            "ia",
            '[features]\nx = { up = 1 }\n[hypotheses]\nclass = "scorecard"\nmax_weight = 1',
            1 / 4,
        ),
        (
            "ia",
            '[features]\nx = "understate"\n[hypotheses]\nclass = "finite"\ncolumns = ["h", "y"]',
            1 / 4,
        ),
        (
            "ic",
            '[graph]\nnode = "x"\nedges = "e.csv"\n[hypotheses]\n'
            'class = "finite"\npath = "t.csv"\ncolumns = ["h"]',
            1 / 4,
        ),
        (
            "ic",
            'must_reject = "h"\n[features]\nx = "understate"\n[costs]\nfalse_negative = 3',
            6 / 4,
        ),
        (
            "fair",
            '[hypotheses]\nclass = "finite"\ncolumns = ["h", "y"]\n'
            "[fairness]\nalpha = 2\na = 1\nc = 1\ngamma = 1",
            0,
        ),
    ],
)
def test_each_kind_of_problem_file(kind, rest, objective, tmp_path):
    (tmp_path / "t.csv").write_text("x,y,h\n1,0,0\n2,1,0\n3,0,0\n4,1,1\n")
    (tmp_path / "e.csv").write_text("from,to\n4,3\n")
    (tmp_path / "p.toml").write_text(
        f'problem = "{kind}"\n[data]\npath = "t.csv"\nlabel = "y"\nfavourable = 1\n{rest}'
    )
    assert solve(ermopt.load(tmp_path / "p.toml")).objective == objective


def problem_file(folder, rest, **files):
    for name, text in files.items():
        (folder / f"{name}.csv").write_text(text)
    head = 'problem = "ic"\n[data]\npath = "d.csv"\nlabel = "y"\nfavourable = 1\n'
    (folder / "p.toml").write_text(head + rest)
    return ermopt.load(folder / "p.toml")


@pytest.mark.parametrize("blanks", ['["-9", "0"]', "[-9, 0]"])
def test_a_code_for_a_blank_holds_for_features_and_stays_with_the_rule(blanks, tmp_path):
    rest = f'blanks = {blanks}\n[features]\nx = "overstate"'
    problem = problem_file(tmp_path, rest, d="x,y\n-9.0,0\n1,1\n2,1\n8,0\n")
    ermopt.save(solve(problem), tmp_path / "s.json")
    loaded = ermopt.load_solution(tmp_path / "s.json")
    assert (loaded.objective, loaded.classifier.predict({"x": [-9, -8]}).tolist()) == (0, [0, 1])


@pytest.mark.parametrize(
    ("edges", "keys"),
    [
        ("# Nodes: 3\n# From\tTo\n0\t1\n# more\n1\t2\n", ""),
        ("#Nodes: 3\n0,1\n#5,1\n1,2\n", 'columns = ["from", "to"]'),
        ("% asym\n0 1\n1  2\n", 'delimiter = " "'),
        ("1,0,9\n2,1,9\n", 'columns = ["to", "from", "cost"]'),
        ("# note\nfrom,to\n0,#tag\n#tag,2\n", ""),
    ],
)
def test_edge_lists(edges, keys, tmp_path):
    rest = f'columns = ["node", "y"]\n[graph]\nnode = "node"\nedges = "e.csv"\n{keys}'
    problem = problem_file(tmp_path, rest, d="0,0\n2,1\n", e=edges)
    assert (len(problem.reporting.sources), solve(problem).figures["errors"]) == (2, 1)


@pytest.mark.parametrize(
    "rest",
    [
        f"[features]\nx = {{ up = {10**400} }}",
        f'[features]\nx = "fixed"\n[costs]\nfalse_positive = {10**400}',
        '[features]\nx = { move = "fixed", order = [[1], [2]] }',
        '[features]\nx = { move = "understate", categorical = true }',
        'encoding = "hex"\n[features]\nx = "fixed"',
        'encoding = "\\u0000"\n[features]\nx = "fixed"',
        'delimiter = "ab"\n[features]\nx = "fixed"',
        '[graph]\nnode = "x"\nedges = "\\u0000"',
        "deep = " + "[" * 5000,
    ],
    ids=range(9),
)
def test_a_malformed_problem_file_gets_a_message(rest, tmp_path):
    with pytest.raises(InputError):
        problem_file(tmp_path, rest, d="x,y\n1,0\n2,1\n")


@pytest.mark.parametrize("kind", [ermopt.ICERM, IAERM])
@pytest.mark.parametrize("move", ["fixed", "withhold", None])
def test_a_row_of_weight_zero_leaves_no_trace(kind, move, tmp_path):
    X = {"note": ["a", "b", "b", "secret"]} | ({"x": [1, 2, 3, 987654]} if move else {})
    reporting = [move, {"up": 1}] if move else ermopt.Graph([("a", "b"), ("b", "c")])
    problem = kind(ermopt.Sample(X, [0, 1, 1, 1], [1, 1, 1, 0]), reporting)
    fair = FairERM(problem.sample, problem.reporting, gamma=1)
    for each in (problem, fair):
        ermopt.save(solve(each), tmp_path / "s.json")
        text = (tmp_path / "s.json").read_text()
        assert "secret" not in text and "98765" not in text
        assert ermopt.verify(each, ermopt.load_solution(tmp_path / "s.json"))


@pytest.mark.skipif(os.name != "posix", reason="needs file modes")
def test_a_file_of_sample_points_is_its_owners_alone(tmp_path):
    for problem, mode in ((examples.fair_loans(100), 0o600), (examples.fair_scores(100), 0o644)):
        (path := tmp_path / "s.json").touch()
        path.chmod(0o644)
        ermopt.save(solve(problem), path)
        assert path.stat().st_mode & 0o777 == mode
