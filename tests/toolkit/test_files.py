import json
from dataclasses import replace
from pathlib import Path

import highspy
import numpy as np
import pytest
from ortools.graph.python.max_flow import SimpleMaxFlow
from sklearn.linear_model import LogisticRegression

import ermopt
from ermopt import IAERM, FairERM, InputError, examples, generators, solve
from ermopt.writing import replacing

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
def test_solutions_stored_in_format_1_still_verify(name):
    assert ermopt.verify(KINDS[name][0](), ermopt.load_solution(STORED / f"{name}.json"))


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
    document = json.loads((STORED / "savings.json").read_text())
    document["classifier"]["cutoff"] = 5.0
    (tmp_path / "s.json").write_text(json.dumps(document))
    (failed,) = ermopt.verify(examples.savings(), ermopt.load_solution(tmp_path / "s.json")).failed
    assert failed.name == "the classifier is as it was saved"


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


@pytest.mark.parametrize("suffix", [".mps", ".lp"])
@pytest.mark.parametrize(
    "problem",
    [
        examples.loans(200),
        IAERM(*generators.geometric(100, noise=2.0)),
        examples.fair_scores(200),
        bounded(ermopt.Scorecards(2)),
    ],
)
def test_highs_finds_the_same_optimum_in_an_export(problem, suffix, tmp_path):
    total = float(ermopt.export(problem, tmp_path / f"p{suffix}").split("/")[1])
    highs = highspy.Highs()
    highs.silent()
    highs.readModel(str(tmp_path / f"p{suffix}"))
    highs.run()
    assert highs.getObjectiveValue() / total == pytest.approx(solve(problem).objective)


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
