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

ROOT = Path(__file__).resolve().parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
FLAGS = doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE


def blocks(page, *languages):
    """List a page's fenced blocks in some languages, each as its language and its text."""
    fence = rf"```({'|'.join(languages)})\n(.*?)```"
    return re.findall(fence, page.read_text("utf-8"), re.DOTALL)


def at_any_speed(text):
    return re.sub(r"(?m)^(solver +)\S+, finished .*", r"\1...", text)


def check_commands(text, run):
    """Run a block of commands. Each must succeed, unless `echo $?` shows another status."""
    step = r"(?m)^\$ ermopt (.*)\n((?:(?!\$ ).*\n)*)(?:\$ echo \$\?\n(\d+)\n)?"
    assert not re.sub(step, "", text), "this is no ermopt command"
    for command, shown, shown_status in re.findall(step, text):
        status, output, error = run(*shlex.split(command))
        assert status == int(shown_status or 0), error
        assert doctest.OutputChecker().check_output(shown, output, FLAGS), output


def check_python(text, names, title):
    """Run a block of a session, and return the names that the next block starts with."""
    session = doctest.DocTestParser().get_doctest(text, names, title, None, 0)
    assert not doctest.DocTestRunner(optionflags=FLAGS).run(session, clear_globs=False).failed
    return session.globs


@pytest.mark.parametrize(
    "page", [p for p in PAGES if blocks(p, "pycon", "console")], ids=lambda p: p.name
)
def test_the_examples(page, run, tmp_path, monkeypatch):
    monkeypatch.setattr(registry, "_solvers", dict(registry._solvers))
    shutil.copytree(ROOT / "docs" / "example", tmp_path, dirs_exist_ok=True)
    names = {}
    for language, text in blocks(page, "pycon", "console"):
        if language == "console":
            check_commands(at_any_speed(text), run)
        else:
            names = check_python(at_any_speed(text), names, page.name)


def test_the_tutorial_quotes_the_example_files():
    files = [path.read_text("utf-8") for path in ROOT.glob("docs/example/*.*")]
    quotes = [text for _, text in blocks(ROOT / "docs" / "tutorial-analyst.md", "toml", "text")]
    assert quotes
    assert [quote for quote in quotes if not any(quote in file for file in files)] == []


def test_every_page_is_in_the_readme_and_on_the_site():
    readme = (ROOT / "README.md").read_text("utf-8")
    site = (ROOT / "zensical.toml").read_text("utf-8")
    pages = [f"docs/{page.name}" for page in ROOT.glob("docs/*.md")]
    assert [page for page in pages if f'"{page}"' not in site] == []
    assert [page for page in pages if f"({page})" not in readme] == ["docs/docstrings.md"]
    index = (ROOT / "notebooks" / "README.md").read_text("utf-8")
    assert [path.name for path in ROOT.glob("notebooks/*.ipynb") if path.name not in index] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_github_leaves_the_maths_as_it_is(page):
    prose = re.sub(r"```.*?```|`.*?`", "", page.read_text("utf-8"), flags=re.DOTALL)
    for _, formula in re.findall(r"(\$\$?)(.+?)\1", prose, re.DOTALL):
        assert not re.search(r"\\[^\w\s]", formula), "Markdown would drop that backslash"


def test_links_lead_to_files_that_the_site_has():
    """The site's build checks pages, anchors and pictures, but no link to another file."""
    published = {*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.*"), *ROOT.glob("notebooks/*.*")}
    for page in published:
        if page.suffix == ".md":
            for target in re.findall(r"\]\(([^)#]+)", page.read_text("utf-8")):
                assert (page.parent / target).resolve() in published, (page.name, target)


def test_every_public_name_is_listed():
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
    result = doctest.DocTestRunner(optionflags=FLAGS).run(example)
    assert example.examples and not result.failed


def test_the_table_of_routes_is_the_one_that_auto_uses():
    table = "\n".join(f"| `{route.solver}` | {route.when} |" for route in ROUTES)
    assert table in (ROOT / "docs" / "solvers.md").read_text("utf-8"), table
