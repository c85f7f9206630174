"""What results and progress look like on a terminal, in a pipe and in a notebook."""

import io
import json
import logging
import re
import sys
from pathlib import Path
from threading import Event

import pytest

import ermopt
from ermopt.cli.display import print_lines
from ermopt.formulations import progress as progress_module
from ermopt.formulations.describe import Grid, as_html, as_text, figure_lines
from ermopt.formulations.progress import progress, shows_progress

AWKWARD = "[bold]a[/] :smile: <b>\x1b[2J"


class Stream(io.StringIO):
    def __init__(self, terminal):
        super().__init__()
        self.terminal = terminal
        self.written = Event()

    def isatty(self):
        return self.terminal

    def write(self, text):
        count = super().write(text)
        if "second" in text:
            self.written.set()
        return count


def test_records_are_aligned_under_one_header():
    groups = [{"group": "north", "share": 0.45678}, {"group": "s", "share": 1234.5, "price": 2}]
    assert as_text(figure_lines({"rows": 3, "groups": groups, "members": []})).split("\n") == [
        "rows    3",
        "groups  group    share  price",
        "        north   0.4568",
        "        s      1,234.5      2",
    ]


def test_a_long_list_is_counted_and_not_printed():
    text = as_text(figure_lines({"groups": [{"group": k} for k in range(1000)]}))
    assert text.endswith("and 988 more") and len(text.split("\n")) == 14


def test_a_notebook_gets_a_table_for_each_list():
    html = ermopt.solve(ermopt.examples.fair_loans())._repr_html_()
    assert re.search(r">members</th><td[^>]*><table.*?>weight</th>", html)


@pytest.mark.parametrize("terminal", [True, False])
def test_users_text_stays_text(terminal, monkeypatch):
    monkeypatch.setattr(sys, "stdout", stream := Stream(terminal))
    monkeypatch.setenv("COLUMNS", "200")
    lines = [(AWKWARD, AWKWARD), ("groups", Grid([{AWKWARD: AWKWARD}]))]
    print_lines(lines)
    assert stream.getvalue().count(r"[bold]a[/] :smile: <b>\x1b[2J") == 4
    assert "\x1b[2J" not in stream.getvalue() and "<b>" not in as_html(lines)


def test_only_a_terminal_gets_styles_and_a_narrow_one_loses_no_digit(monkeypatch):
    monkeypatch.setenv("COLUMNS", "30")
    monkeypatch.setenv("TERM", "xterm")
    record = {"a long name": 0.1234567, "another long name": 0.7654321, "a third": 0.1111111}
    for terminal in True, False:
        monkeypatch.setattr(sys, "stdout", stream := Stream(terminal))
        print_lines([("groups", Grid([record]))])
        assert ("\x1b[" in stream.getvalue()) == terminal
        digits = re.findall(r"[1-9]", re.sub(r"\x1b\[[0-9;]*m", "", stream.getvalue()))
        assert sorted(digits) == sorted("1234567" + "7654321" + "1111111")


def test_verify_leads_with_its_verdict_and_lists_the_checks_on_request(run, loans):
    run("solve", loans, "--out", "rule.json")
    status, output, _ = run("verify", loans, "rule.json")
    first, second, *rest = output.splitlines()
    assert status == 0 and first.split() == ["status", "optimal,", "verified"]
    assert second.endswith("The objective is 0.3333333333, and nothing allowed has less.")
    assert len(rest) == 2
    checks = json.loads(run("verify", loans, "rule.json", "--json")[1])["checks"]
    listed = run("verify", loans, "rule.json", "--checks")[1]
    assert all(check["id"] in listed and check["name"] in listed for check in checks)


def test_a_failed_verification_claims_nothing(run, loans):
    run("solve", loans, "--out", "rule.json")
    loans.write_text(loans.read_text().replace('"understate"', '"overstate"'))
    status, output, _ = run("verify", loans, "rule.json")
    assert status == 1 and output.splitlines()[0].split() == ["status", "NOT", "verified"]
    assert "proved" not in output and "problem.same" in output


def test_a_gap_is_stated_from_the_checked_bound():
    solution = ermopt.fit(problem := ermopt.examples.loans(300))
    shown = repr(ermopt.verify(problem, solution))
    assert f"less than {solution.checked_bound:.10g}: a gap of" in shown


def test_a_programs_verdict_comes_first_too():
    program = ermopt.examples.savings().program()
    checks = ermopt.verify(program, ermopt.solve(program))
    assert repr(checks).split("\n")[:2] == [
        "status     optimal, verified",
        "proved     The objective is 2, and nothing allowed has less.",
    ]
    assert "point.feasible" in repr(checks.table()) and "<table" in checks.table()._repr_html_()


@pytest.fixture
def quick(monkeypatch):
    monkeypatch.setattr(progress_module, "_IN_PLACE", (0.01, 0.01))
    monkeypatch.setattr(progress_module, "_IN_A_LOG", (0.01, 0.01))


@pytest.mark.parametrize("terminal", [True, False])
def test_progress_shows_the_latest_step_and_leaves_logs_alone(terminal, quick, monkeypatch, caplog):
    monkeypatch.setattr(sys, "stderr", stream := Stream(terminal))
    with progress("first"), progress("within"):
        logging.getLogger("ermopt.solvers").info("second")
        assert stream.written.wait(30)
    assert "within" not in stream.getvalue() and not caplog.records
    assert stream.getvalue().endswith(" \r" if terminal else "s)\n")


def test_a_function_shows_progress_only_to_someone_at_a_prompt(quick, monkeypatch):
    monkeypatch.setattr(sys, "stderr", stream := Stream(True))
    waiting = shows_progress("second")(stream.written.wait)
    monkeypatch.delattr(sys, "ps1", raising=False)
    assert not waiting(0.1)
    monkeypatch.setattr(sys, "ps1", ">>> ", raising=False)
    assert waiting(30)


def test_a_limit_is_promised_only_for_people_who_respond():
    sample = ermopt.examples.loans(300).sample
    limits = [ermopt.ApprovalRate(at_most=0.5)]
    inflated = {"income": {"up": "20%", "down": float("inf"), "better": "higher"}}
    aware = ermopt.fit(ermopt.IAERM(sample, inflated, constraints=limits))
    compatible = ermopt.fit(ermopt.ICERM(sample, {"income": "understate"}, constraints=limits))
    assert aware.promise == f"{compatible.promise}, once people respond"


def test_a_table_too_wide_to_stand_beside_its_label_goes_under_it(monkeypatch):
    monkeypatch.setenv("COLUMNS", "40")
    monkeypatch.setattr(sys, "stdout", stream := Stream(True))
    cell = "74.84% (69.72% to 79.35%)"
    print_lines([("change in approved", "none"), ("groups", Grid([{"approved": cell}]))])
    assert cell in stream.getvalue()


def test_fit_shows_a_linear_rules_weights_and_says_what_it_saved(run, monkeypatch):
    problem = Path(__file__).parents[2] / "docs" / "example" / "loans.toml"
    monkeypatch.setattr(sys, "stderr", stream := Stream(True))
    output = run("fit", problem, "--model", "linear", "--out", "rule.json")[1]
    income, debt = ermopt.load_solution("rule.json").classifier.terms
    shown = dict(line.split() for line in output.splitlines()[-2:])
    assert float(shown["income"]) == pytest.approx(income.slope) and income.slope > 0
    assert float(shown["debt"]) == pytest.approx(debt.slope) and debt.slope < 0
    assert stream.getvalue().endswith("Wrote rule.json.\n")


@pytest.mark.parametrize("model", ["linear", "additive", "trees"])
@pytest.mark.parametrize("name", ["loans", "limits", "cards"])
def test_fit_prints_every_model_for_every_kind_of_outcome(run, name, model):
    problem = Path(__file__).parents[2] / "docs" / "example" / f"{name}.toml"
    status, output, error = run("fit", problem, "--model", model)
    assert status == 0, error
    assert ("\ncolumn  " in output) == (model != "trees")
