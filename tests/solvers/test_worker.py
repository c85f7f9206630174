"""The worker runs what the caller has now."""

import importlib
import os
import sys

import pytest
from sklearn import config_context

import ermopt
from ermopt import Answer, Solver, examples, solve
from ermopt.solvers import registry, worker

SOURCE = """
import threading, ermopt
LOCK, ENDING = threading.Lock(), ""
class Words:
    claim = {claim!r}
def by_function(program, time_limit): return ermopt.Result({claim!r} + ENDING, program.lower)
def by_class(program, time_limit):
    with LOCK: return ermopt.Result(Words.claim, program.lower)
"""


@pytest.fixture
def write(tmp_path, monkeypatch):
    monkeypatch.setattr(registry, "_solvers", dict(registry._solvers))
    monkeypatch.syspath_prepend(tmp_path)
    yield lambda claim: (tmp_path / "mine.py").write_text(SOURCE.format(claim=claim))
    sys.modules.pop("mine", None)


def claim_of(function):
    ermopt.register_backend("mine", function)
    return solve(examples.savings(), "mine").claim


def test_the_worker_follows_the_caller_and_not_the_file(write):
    write("first")
    mine = importlib.import_module("mine")
    assert claim_of(mine.by_class) == "first"
    (kept,) = worker._idle[-1:]
    mine.ENDING = "!"
    assert claim_of(mine.by_function) == "first!"
    assert worker._idle[-1] is kept
    write("and second")
    assert claim_of(mine.by_function) == "first!"
    importlib.reload(mine)
    assert claim_of(mine.by_class) == "and second"


def test_scikit_learns_settings_hold_for_one_task(write):
    def reporter(problem, clock):
        from sklearn import get_config

        yield Answer(None, claim=get_config()["transform_output"])

    ermopt.register(Solver("reporter", reporter))
    with config_context(transform_output="polars"):
        assert solve(examples.savings(), "reporter").claim == "polars"
    assert solve(examples.savings(), "reporter").claim == "default"


@pytest.mark.skipif(os.name != "posix", reason="needs a shell")
def test_cbcs_files_stay_in_a_temporary_folder_with_a_space(tmp_path, monkeypatch):
    from ermopt.solvers.backends.pulp import cbc_path, run_pulp

    (scratch := tmp_path / "My Files").mkdir()
    monkeypatch.setattr("tempfile.tempdir", str(scratch))
    monkeypatch.chdir(tmp_path)
    spy = tmp_path / "spy"
    cbc = cbc_path() or pytest.skip("no CBC")
    spy.write_text(f'#!/bin/sh\necho "$PWD/$1" > "{tmp_path}/seen"\nexec "{cbc}" "$@"\n')
    spy.chmod(0o755)
    result = run_pulp("COIN_CMD", examples.savings().program(), None, path="./spy", logPath="log")
    assert result.claim == "optimal"
    assert (tmp_path / "seen").read_text().startswith(str(scratch.resolve()))
    assert sorted(os.listdir()) == ["My Files", "log", "seen", "spy"]
