"""The manual's examples and the notebooks run, and print what they show."""

import doctest
import re
import shlex
import shutil
from functools import partial
from pathlib import Path

import pytest
from sklearn.linear_model import LogisticRegression

import ermopt
from ermopt.formulations.problems import formulation
from ermopt.solvers import registry

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def blocks(page, language):
    text = "\n".join(re.findall(rf"```{language}\n(.*?)```", page.read_text("utf-8"), re.DOTALL))
    return re.sub(r"(?m)^(solver +)\S+, finished .*", r"\1...", text)  # times vary


@pytest.mark.parametrize(
    "page", [p for p in PAGES if blocks(p, "(?:pycon|console)")], ids=lambda p: p.name
)
def test_the_examples(page, run, tmp_path, monkeypatch):
    monkeypatch.setattr(registry, "_solvers", dict(registry._solvers))
    shutil.copytree(ROOT / "docs" / "example", tmp_path, dirs_exist_ok=True)
    flags = doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE
    for command, shown in re.findall(
        r"(?m)^\$ ermopt (.*)\n((?:(?!\$ ).*\n)*)", blocks(page, "console")
    ):
        status, output, error = run(*shlex.split(command))
        assert status == 0, error
        assert doctest.OutputChecker().check_output(shown, output, flags), output
    session = doctest.DocTestParser().get_doctest(blocks(page, "pycon"), {}, page.name, None, 0)
    assert doctest.DocTestRunner(optionflags=flags).run(session).failed == 0


def test_links_lead_somewhere_and_every_public_name_is_listed():
    for page in PAGES:
        for target in re.findall(r"\]\(([^)#]+)", page.read_text("utf-8")):
            assert (page.parent / target).exists(), (page.name, target)
    api = (ROOT / "docs" / "api.md").read_text("utf-8")
    assert [
        name
        for name in ermopt.__all__
        if f"`{name}" not in api or not getattr(ermopt, name).__doc__
    ] == []


@pytest.mark.parametrize("path", sorted(ROOT.glob("notebooks/*.ipynb")), ids=lambda path: path.stem)
def test_the_notebooks(path, tmp_path):
    import nbclient
    import nbformat

    def pictures(notebook):
        return sum(
            "image/png" in o.get("data", {}) for c in notebook.cells for o in c.get("outputs", [])
        )

    notebook = nbformat.read(path, 4)
    stored = pictures(notebook)
    nbclient.execute(notebook, cwd=tmp_path)
    assert pictures(notebook) == stored > 0


def test_the_table_of_solvers_is_what_they_declare():
    manual = (ROOT / "docs" / "solvers.md").read_text("utf-8")
    for solver in registry._solvers.values():
        assert re.search(rf"(?m)^\| [^|]*`{solver.name}`[^|]* \| {solver.solves} \|", manual), (
            solver
        )


@pytest.mark.parametrize("name", [n for n in ermopt.__all__ if callable(getattr(ermopt, n))])
def test_each_public_name_has_an_example_that_runs(name, tmp_path, monkeypatch):
    monkeypatch.setattr(registry, "_solvers", dict(registry._solvers))
    monkeypatch.setattr(formulation, "_registered", [])
    monkeypatch.chdir(shutil.copytree(ROOT / "docs" / "example", tmp_path / "example"))
    example = doctest.DocTestParser().get_doctest(
        getattr(ermopt, name).__doc__, {"ermopt": ermopt}, name, None, 0
    )
    flags = doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE
    result = doctest.DocTestRunner(optionflags=flags).run(example)
    assert example.examples and not result.failed


def test_the_table_of_combinations_is_what_auto_does():
    """Each cell names the solver that gave a verified answer."""
    sample = ermopt.Sample({"x": [1, 2, 3, 4, 5, 6]}, [0, 1, 0, 1, 0, 1], groups=list("aabbab"))
    listed = ermopt.Finite({"some": [0, 0, 0, 1, 1, 1], "none": [0] * 6})
    cards, inflated = ermopt.Scorecards(1), [{"up": 1, "better": "higher"}]
    fair = partial(ermopt.FairERM, sample, gamma=1)
    rows = {
        "IC | free": partial(ermopt.ICERM, sample, ["understate"]),
        "IC | scorecards": partial(ermopt.ICERM, sample, ["understate"], cards),
        "IC | finite": partial(ermopt.ICERM, sample, ["understate"], listed),
        "IA | free, with best reports": partial(ermopt.IAERM, sample, inflated),
        "IA | free": partial(ermopt.IAERM, sample, [{"up": 1}]),
        "IA | scorecards": partial(ermopt.IAERM, sample, [{"up": 1}], cards),
        "IA | finite": partial(ermopt.IAERM, sample, [{"up": 1}], listed),
        "fair | thresholds": fair,
        "fair | thresholds, with moves": partial(fair, reporting=inflated),
        "fair | scorecards, with or without moves": partial(fair, cards, reporting=inflated),
        "fair | finite, with or without moves": partial(fair, listed),
        "fair | IC": partial(fair, ermopt.Moves(["understate"])),
        "fair | monotone": partial(fair, ermopt.Monotone(), reporting=inflated),
        "fair | learner": partial(fair, ermopt.Learner(LogisticRegression())),
    }
    constraints = [
        ermopt.ApprovalRate(at_most=0.4),
        ermopt.BadRate(at_most=0.5),
        ermopt.Parity(difference=0.5),
        ermopt.Linear("x", at_most=12),
    ]
    columns = [{"false_positive": 2}, {"constraints": constraints, "randomized": False}]
    columns += [{"constraints": constraints, "randomized": True}, {"between_gamma": 0.5}]

    def cell(name, settings):
        if "between_gamma" in settings and not name.startswith("fair"):
            return "no index"
        solution = ermopt.solve(rows[name](**settings))
        assert solution.verified and solution.proof == "checked"
        return f"`{solution.solver}`".replace("`ortools-maxflow`", "a cut").replace(
            "`matching`", "a cut"
        )

    table = "\n".join(f"| {name} | {' | '.join(cell(name, c) for c in columns)} |" for name in rows)
    assert table in (ROOT / "docs" / "solvers.md").read_text("utf-8"), table
