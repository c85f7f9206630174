import os
from collections import defaultdict

import matplotlib
import pytest

from ermopt.cli.arguments import main

matplotlib.use("Agg")
# Tests run in parallel, and OpenMP's threads spin while they wait for a core.
os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1")

QUICK_SEEDS = 2  # of each seeded test; the rest are slow


def pytest_addoption(parser):
    parser.addoption("--slow", action="store_true", help="also run the tests marked slow")


def pytest_configure(config):
    config.addinivalue_line("markers", "slow: runs only with --slow, as it does in CI")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(config, items):
    seeds = defaultdict(list)
    for item in items:
        if "seed" in getattr(getattr(item, "callspec", None), "params", ()):
            seen = seeds[item.function]
            if (seed := item.callspec.params["seed"]) not in seen:
                seen.append(seed)
            if seen.index(seed) >= QUICK_SEEDS:
                item.add_marker(pytest.mark.slow)
        if item.get_closest_marker("slow") and not config.getoption("--slow"):
            item.add_marker(pytest.mark.skip(reason="needs --slow"))


@pytest.fixture
def run(capfd, tmp_path, monkeypatch):
    """Run a command in an empty folder; return its status, output and error output."""
    monkeypatch.chdir(tmp_path)

    def command(*arguments):
        status = main([str(argument) for argument in arguments])
        return status, *capfd.readouterr()

    return command


@pytest.fixture
def loans(tmp_path):
    """Write a small problem file, whose optimum is two errors, and its table."""
    (tmp_path / "loans.csv").write_text(
        "income,debt,home,region,repaid,today\n"
        "10.5,5,own,north,no,yes\n20,4,own,south,yes,no\n30,3,own,north,no,yes\n"
        "40,,rent,south,yes,yes\n50,2,rent,north,no,no\n60,1,own,south,yes,yes\n"
    )
    (tmp_path / "loans.toml").write_text(
        'problem = "ic"\n[data]\npath = "loans.csv"\nlabel = "repaid"\nfavourable = "yes"\n'
        'group = "region"\n[features]\nincome = "understate"\n'
        'debt = "overstate"\nhome = "withhold"\n'
    )
    return tmp_path / "loans.toml"
