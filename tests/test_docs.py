"""The manual's examples and the notebooks run, and print what they show."""

import doctest
import re
import shlex
import shutil
from pathlib import Path

import pytest

import ermopt
from ermopt.formulations.problems import formulation
from ermopt.solvers import registry
from ermopt.solvers.routes import ROUTES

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


@pytest.mark.slow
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


def test_the_table_of_routes_is_the_one_that_auto_uses():
    table = "\n".join(f"| `{route.solver}` | {route.when} |" for route in ROUTES)
    assert table in (ROOT / "docs" / "solvers.md").read_text("utf-8"), table
