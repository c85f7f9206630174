import csv
import io
import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

import ermopt
from ermopt.cli.terminal import write_csv
from ermopt.solvers import registry

FAIR = '[hypotheses]\nclass = "ic"\n[fairness]\nalpha = 0\na = 1\nc = 2\ngamma = {}\n'


def make_fair(loans, gamma):
    loans.write_text(loans.read_text().replace('"ic"', '"fair"') + FAIR.format(gamma))


def loaded_by(*arguments):
    script = (
        "import sys, ermopt.cli.arguments as cli\ntry: cli.main()\n"
        "finally: print(*sys.modules, file=sys.stderr)"
    )
    done = subprocess.run(
        [sys.executable, "-c", script, *map(str, arguments)],
        capture_output=True,
        text=True,
        check=True,
    )
    return set(done.stderr.split())


def test_demo_and_solvers(run):
    status, output, _ = run("demo")
    assert (status, output.count("optimal, verified")) == (0, 4)
    assert "hedge-paper" in run("solvers")[1]


def test_solve_verify_predict_explain(run, loans):
    status, output, _ = run("solve", loans, "--json", "--out", "s.json", "--compare", "--holdout")
    result = json.loads(output)
    assert (status, result["errors"], result["gap"], result["verified"]) == (0, 2, 0, True)
    assert result["plain_erm"] == {"if_nobody_lies": 0, "once_they_do": pytest.approx(1 / 3)}
    assert result["held_out_rows"] == 2
    assert run("verify", loans, "s.json")[0] == 0
    rows = list(csv.DictReader(io.StringIO(run("predict", "s.json", "loans.csv", "--respond")[1])))
    assert [row["prediction"] + row["outcome"] for row in rows] == ["00"] * 5 + ["11"]
    assert rows[0]["income"] == "10.5"
    assert "approved if" in run("explain", "s.json", "loans.csv", "--row", 4)[1]
    Path("loans.csv").write_text(Path("loans.csv").read_text().replace("10.5", "10.6"))
    status, output, _ = run("verify", loans, "s.json")
    assert status == 1
    assert output.splitlines()[2].split()[:3] == ["FAILED", "the", "data"]


def test_what_each_command_loads(loans, tmp_path):
    assert "numpy" not in loaded_by("--help")
    assert not {"numba", "cvxpy", "pulp"} & loaded_by("solve", loans, "--out", tmp_path / "s.json")
    solvers = {"ermopt.solvers", "ortools", "cvxpy", "pulp", "highspy", "sklearn"}
    assert not solvers & loaded_by("verify", loans, tmp_path / "s.json")


def test_compiling_works_with_nowhere_to_cache():
    script = (
        "import ermopt; assert ermopt.solve(ermopt.IAERM(ermopt.Sample(range(200_000), "
        "[1] * 200_000), ['fixed'], ermopt.Scorecards(1))).verified"
    )
    nowhere = os.environ | {"NUMBA_CACHE_LOCATOR_CLASSES": "IPythonCacheLocator"}
    assert subprocess.run([sys.executable, "-c", script], env=nowhere, check=False).returncode == 0


def test_users_text_stays_text(run, loans):
    run("solve", loans, "--out", "s.json")
    Path("new.csv").write_text("income,debt,home,=note\n-5,1,@own,=1+1\n")
    assert (
        run("predict", "s.json", "new.csv")[1]
        == "income,debt,home,'=note,prediction\n-5,1,'@own,'=1+1,0\n"
    )
    Path("loans.csv").write_text(Path("loans.csv").read_text().replace("north", "\x1b[2J"))
    assert " \\x1b[2J " in run("audit", loans, "--predictions", "today")[1]


def test_a_spelling_of_blank_is_remembered(run, loans):
    loans.write_text(loans.read_text().replace("[features]", 'blanks = ["?"]\n[features]'))
    run("solve", loans, "--out", "s.json")
    Path("new.csv").write_text("income,debt,home\n?,1,own\n")
    assert run("predict", "s.json", "new.csv")[1].endswith("?,1,own,0\n")


@pytest.mark.parametrize(
    "arguments",
    [
        ["solve", "missing.toml"],
        ["solve", "loans.csv"],
        ["solve", "loans.toml", "--solver", "hull"],
        ["solve", "loans.toml", "--option", "nu"],
        ["solve", "loans.toml", "--out", "loans.csv"],
        ["solve", "loans.toml", "--out", "no/s.json"],
        ["verify", "loans.toml", "loans.csv"],
        ["export", "loans.toml", "p.txt"],
        ["frontier", "loans.toml"],
        ["audit", "loans.toml", "--predictions", "home"],
        ["init", "loans.csv"],
        ["bench", "nothing", "--out", "b"],
        ["bench", "loans.toml", "--out", "b", "--option", "nonsense=1"],
        ["solve", "loans.toml", "--plot", "three-columns.png"],
        ["solve", "loans.toml", "--plot", "p.png", "--out", "p.png"],
    ],
)
def test_bad_input_is_one_line_and_status_2(run, loans, arguments):
    before = Path("loans.csv").read_text(), loans.read_text()
    status, output, error = run(*arguments)
    assert (status, output, error.count("\n")) == (2, "", 1)
    assert before == (Path("loans.csv").read_text(), loans.read_text())


def test_infeasible_is_status_1_and_strict_json(run, loans):
    make_fair(loans, 0.001)
    status, output, _ = run("solve", loans, "--json")
    assert (status, json.loads(output)["status"], json.loads(output)["bound"]) == (
        1,
        "infeasible",
        None,
    )


def test_frontier_inspect_and_audit(run, loans):
    audit = json.loads(
        run("audit", loans, "--predictions", "today", "--json", "--out", "who.csv")[1]
    )
    assert (audit["can_game"], audit["error"], audit["best_ic_error"]) == (
        2,
        0.5,
        pytest.approx(1 / 3),
    )
    assert Path("who.csv").read_text() == "row,income,debt,home\n3,10.5,5,own\n6,40,,rent\n"
    facts = json.loads(run("inspect", loans, "--json")[1])
    assert (facts["transitive"], facts["intrinsic_dimension"]) == (True, 2)
    make_fair(loans, 0.03)
    result = json.loads(
        run("frontier", loans, "--json", "--plot", "f.png", "--scores", "scores.csv")[1]
    )
    assert result["verified"]
    assert result["points"][-1]["error"] == pytest.approx(1 / 3)
    assert Path("f.png").read_bytes().startswith(b"\x89PNG")
    assert Path("scores.csv").read_text().endswith("7,1.0\n")


def test_init_writes_a_problem_that_solves(run, loans):
    assert run("init", "loans.csv", "--label", "repaid", "--out", "new.toml")[0] == 0
    assert '"income" = { move = "understate", better = "higher" }' in Path("new.toml").read_text()
    assert run("solve", "new.toml", "--plot", "region.svg")[0] == 0


def test_an_audit_asks_which_decision_approves_when_0_is_the_favourable_label(run):
    Path("t.csv").write_text("x,defaulted,approved\n1,1,0\n2,0,1\n")
    Path("p.toml").write_text(
        'problem = "ic"\ndata = { path = "t.csv", label = "defaulted", favourable = 0 }\n'
        'features = { x = "understate" }'
    )
    assert "--approves" in run("audit", "p.toml", "--predictions", "approved")[2]
    output = run("audit", "p.toml", "--predictions", "approved", "--approves", 1, "--json")[1]
    assert json.loads(output)["error"] == 0


def test_a_sweep_goes_on_past_a_bad_problem_file(run, loans):
    Path("bad.toml").write_text("problem = 1")
    status, output, _ = run("bench", ".", "--out", "b")
    assert (status, "bad.toml: problem is 1" in output, "finished" in output) == (0, True, True)


def test_predict_counts_unseen_values_and_can_draw(run, loans):
    loans.write_text(loans.read_text().replace("withhold", "fixed"))
    make_fair(loans, 0.04)
    run("solve", loans, "--out", "s.json")
    Path("new.csv").write_text("income,debt,home\n60,1,own\n60,1,onw\n60,1,\n")
    assert "2 rows have a value" in run("predict", "s.json", "new.csv")[2]
    drawn = ermopt.load_solution("s.json").classifier.draw().predict(ermopt.read_table("loans.csv"))
    lines = run("predict", "s.json", "loans.csv", "--draw")[1].splitlines()
    assert [int(line[-1]) for line in lines[1:]] == drawn.tolist()


def test_a_carriage_return_stays_in_its_cell():
    text = io.StringIO()
    write_csv(text, ["a\rb"], [["x\r=1+1"], ["plain"]])
    assert text.getvalue() == '"a\rb"\n"x\r=1+1"\nplain\n'


def test_a_console_that_is_not_utf8(tmp_path):
    (tmp_path / "收入.csv").write_text("x,y\n1,0\n2,1\n", "utf-8")
    command = [sys.executable, "-m", "ermopt", "init", "收入.csv"]
    environment = os.environ | {"PYTHONIOENCODING": "cp1252"}
    assert b"\\u6536" in subprocess.check_output(command, cwd=tmp_path, env=environment)


def test_init_on_repeated_headers_and_on_none(run):
    Path("t.csv").write_text("note,x,note,y\na,1,b,0\nc,2,d,1\nc,3,d,1\n")
    Path("u.data").write_text("1 0\n2 1\n3 1\n")
    assert (
        run("init", "t.csv")[0]
        == run("init", "u.data", "--delimiter", " ", "--columns", "x,y")[0]
        == 0
    )
    assert '# "note" heads 2 columns' in Path("t.toml").read_text()
    assert ermopt.load("t.toml").fingerprint == ermopt.load("u.toml").fingerprint


def test_a_killed_solver_is_a_failure_that_overwrites_nothing(run, loans, monkeypatch):
    monkeypatch.setattr(registry, "_solvers", dict(registry._solvers))
    ermopt.register_backend("doomed", lambda *_: os._exit(9))
    Path("s.json").write_text("old")
    for more in ([], ["--holdout"]):
        assert run("solve", loans, "--solver", "doomed", "--out", "s.json", *more)[0] == 1
    assert Path("s.json").read_text() == "old"
    with pytest.raises(ermopt.SolverCrashed):
        ermopt.ICClassifier(solver="doomed").fit([[1], [2]], [1, 0])
