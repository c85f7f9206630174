"""What the commands make of users' tables, and of a full disk."""

import errno
import os
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

import ermopt


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def save_rule(cells, move):
    problem = ermopt.ICERM(ermopt.Sample({"x": cells}, [1, 0]), [move])
    ermopt.save(ermopt.solve(problem), "rule.json")


def test_thousands_and_date_format_from_init_to_predict(run):
    Path("t.csv").write_text(
        "pay;day;y\n1.200,5;02/01/2024;0\n2.500;01/02/2024;1\n900;03/01/2024;0\n"
    )
    settings = "--thousands", ".", "--date-format", "%d/%m/%Y"
    assert run("init", "t.csv", "--label", "y", *settings)[0] == 0
    draft = Path("t.toml")
    draft.write_text(draft.read_text() + 'day = "understate"\n')
    assert ermopt.load(draft).sample.X.row(1) == {"pay": 2500, "day": "2024-02-01"}
    assert run("solve", draft, "--out", "rule.json")[0] == 0
    output = run("predict", "rule.json", "t.csv", *settings)[1]
    assert [line[-1] for line in output.splitlines()[1:]] == ["0", "1", "0"]
    assert "date_format" in run("predict", "rule.json", "t.csv", *settings[:2])[2]


def test_a_category_called_na_is_printed_as_one(run):
    save_rule(["NA", "EU"], "withhold")
    Path("t.csv").write_text("x\n\nEU\n\nNA\n")
    assert run("predict", "rule.json", "t.csv", "--respond")[1].splitlines()[2] == "NA,1,1,NA"
    assert "x NA" in run("explain", "rule.json", "t.csv", "--row", 5)[1]
    assert "no data in row 4" in run("explain", "rule.json", "t.csv", "--row", 4)[2]


def test_predict_counts_new_categories_in_a_withheld_column(run):
    save_rule(["own", "rent"], "withhold")
    Path("t.csv").write_text("x\nown\nboat\nvan\n")
    assert "2 rows have a value" in run("predict", "rule.json", "t.csv")[2]


def test_a_third_label_is_named_by_its_row(run):
    Path("t.csv").write_text("x,y\n1,ye\n2,yes\n3,no\n4,YES\n5,no\n")
    status, _, error = run("init", "t.csv", "--label", "y")
    assert status == 2
    assert "row 2: 'ye' makes more than two labels" in error


@pytest.mark.skipif(os.name == "nt", reason="reads the command as a POSIX shell does")
@pytest.mark.parametrize("name", ["Jo's $1 (new).toml", "-a.toml"])
def test_the_suggested_command_runs_as_pasted(run, name):
    Path("t.csv").write_text("x,y\n1,0\n2,1\n3,1\n")
    first_line = run("init", "t.csv", f"--out={name}")[1].splitlines()[0]
    program, command, path = shlex.split(first_line.partition("run: ")[2])
    assert (program, command) == ("ermopt", "fit")
    assert run("inspect", path)[0] == 0


@pytest.mark.parametrize("unbuffered", ["", "1"])
@pytest.mark.parametrize("words", [["--help"], ["sql", "rule.json"]])
def test_standard_output_without_room_is_an_error(words, unbuffered):
    resource = pytest.importorskip("resource")
    save_rule([2, 1], "understate")
    with Path("out").open("w") as out:
        done = subprocess.run(
            [sys.executable, "-B", "-m", "ermopt", *words],
            stdout=out,
            stderr=subprocess.PIPE,
            text=True,
            env=os.environ | {"PYTHONUNBUFFERED": unbuffered},
            preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (20, 20)),
            check=False,
        )
    assert done.returncode == 2
    (line,) = done.stderr.splitlines()
    assert line.startswith("ermopt: the output is incomplete")


@pytest.mark.parametrize(
    ("failing", "message"),
    [("os.fsync", "t.toml cannot be written"), ("shutil.copyfileobj", "TMPDIR")],
)
def test_a_file_without_room_is_an_error_and_leaves_nothing(run, monkeypatch, failing, message):
    def fail(*_):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    Path("t.csv").write_text("x,y\n1,0\n2,1\n")
    monkeypatch.setattr(failing, fail)
    status, _, error = run("init", "t.csv")
    assert status == 2
    assert message in error and "free some room" in error
    assert os.listdir() == ["t.csv"]


@pytest.mark.parametrize("command", ["solve", "fit"])
def test_the_rule_is_saved_though_it_cannot_be_printed(run, monkeypatch, command):
    def fail(*_):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    Path("t.csv").write_text("x,y\n" + "".join(f"{k // 2},{int(k > 19)}\n" for k in range(40)))
    run("init", "t.csv")
    for module in ("commands", "deploying"):
        monkeypatch.setattr(f"ermopt.cli.{module}.show", fail)
    assert run(command, "t.toml", "--out", "rule.json")[0] == 2
    assert ermopt.load_solution("rule.json").verified
