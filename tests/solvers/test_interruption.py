"""Ctrl-C, as a real signal."""

import logging
import os
import signal
import threading
import time

import pytest

import ermopt
from ermopt import Answer, Solver, examples, generators, solve
from ermopt.formulations.classifiers.constant import Constant
from ermopt.solvers import interruption, registry
from ermopt.solvers.backends.highs import run_highs

pytestmark = pytest.mark.skipif(os.name != "posix", reason="needs signals")


def press():
    os.kill(os.getpid(), signal.SIGINT)


class PressOnBound(logging.Handler):
    """Presses Ctrl-C once, when a search first reports its bound."""

    pressed = False

    def emit(self, record):
        if "bound" in record.getMessage() and not self.pressed:
            self.pressed = True
            press()


@pytest.fixture(autouse=True)
def ctrl_c_at_first_progress(monkeypatch, caplog):
    monkeypatch.setattr(registry, "_solvers", dict(registry._solvers))
    caplog.set_level(logging.INFO, "ermopt")
    monkeypatch.setattr(logging.getLogger("ermopt"), "handlers", [PressOnBound()])
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    assert signal.signal(signal.SIGINT, before) is signal.default_int_handler
    assert not interruption.interruption.requested


@pytest.fixture
def patient(monkeypatch):
    monkeypatch.setattr(interruption, "PATIENCE", 600)


@pytest.mark.slow
def test_a_search_in_the_worker_ends_with_its_rule_and_checked_gap(patient):
    problem = ermopt.IAERM(*generators.random_graph(1500))
    found = solve(problem)
    assert (found.reason, found.status, found.proof) == ("interrupted", "feasible", "checked")
    assert ermopt.verify(problem, found)
    trivial = min(problem.sample.y.mean(), 1 - problem.sample.y.mean())
    assert 0 < found.checked_bound < found.objective < trivial
    assert solve(examples.three_points()).reason == "finished"


def test_a_search_in_this_process_ends_and_the_command_saves_it(patient, run, loans, monkeypatch):
    problem = ermopt.IAERM(*generators.census_table(300), ermopt.Scorecards(3))
    monkeypatch.setattr("ermopt.io.problem_file.ProblemFile.problem", lambda file: problem)
    assert run("solve", loans, "--out", "rule.json")[0] == 0
    saved = ermopt.load_solution("rule.json")
    assert (saved.reason, saved.status) == ("interrupted", "feasible")
    assert ermopt.verify(problem, saved)


def test_highs_ends_its_branching_on_request(monkeypatch):
    program = ermopt.IAERM(*generators.random_graph(300)).program("textbook")
    with monkeypatch.context() as patch:
        patch.setattr(interruption.interruption, "requested", True)
        assert "interrupt" in run_highs(program, None).claim


def deaf(problem, clock):
    yield Answer(Constant(True), claim="early")
    clock.progress(bound=0)
    time.sleep(600)


@pytest.mark.parametrize("isolated", [False, True])
def test_a_solver_that_does_not_notice_leaves_its_last_answer(isolated, monkeypatch):
    monkeypatch.setattr(interruption, "PATIENCE", 0.05)
    ermopt.register(Solver("deaf", deaf, isolated=lambda problem: isolated))
    found = solve(examples.three_points(), "deaf")
    assert (found.reason, found.claim, found.verified) == ("interrupted", "early", True)


def test_a_second_ctrl_c_stops_the_program(patient):
    def stubborn(problem, clock):
        press()
        assert clock.left == 0
        threading.Timer(0.01, press).start()
        time.sleep(600)

    ermopt.register(Solver("stubborn", stubborn, isolated=lambda problem: False))
    with pytest.raises(KeyboardInterrupt):
        solve(examples.three_points(), "stubborn")


def test_ctrl_c_stops_whatever_is_more_or_less_than_one_search(monkeypatch, tmp_path):
    monkeypatch.setattr(interruption, "PATIENCE", 0.05)
    only_this = lambda problem: len(problem.sample) <= 8  # noqa: E731
    ermopt.register(Solver("deaf", deaf, only_this, isolated=lambda problem: False))
    model = ermopt.IAClassifier([{"up": 1}], max_weight=1, solver="deaf")
    for task in (
        lambda: solve(examples.savings(), "deaf"),  # a minimum cut
        lambda: model.fit([[1], [2], [3]], [0, 1, 1]),
        lambda: ermopt.bench(examples.savings(), ["deaf"], tmp_path),
    ):
        monkeypatch.setattr(logging.getLogger("ermopt"), "handlers", [PressOnBound()])
        with pytest.raises(KeyboardInterrupt):
            task()
