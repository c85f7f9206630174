"""One self-contained HTML page about a sweep."""

import base64
import io
from collections import defaultdict
from importlib.resources import files
from math import ceil, inf
from pathlib import Path
from typing import Any

import numpy as np
from jinja2 import Template
from matplotlib.figure import Figure

from ermopt.benchmarks.results import Results, entrant
from ermopt.formulations.describe import as_html_grid
from ermopt.io.writing import replacing

_COLOURS = ["#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000"]


def write_report(results: Results, path: Path) -> None:
    """Write the tables, a performance profile, scaling curves and gaps."""
    times = results.times()
    styles = {
        name: {"color": _COLOURS[k % 7], "marker": "osD^vP*"[(k + k // 7) % 7]}
        for k, name in enumerate(times)
    }
    pictures = {
        name: figure and _inline(figure)
        for name, figure in (
            ("profile", _profile(times, styles)),
            ("scaling", _scaling(results, styles)),
            ("gaps", _gaps(results, styles)),
        )
    }
    failures = [
        {"instance": r["instance"], "solver": entrant(r), "message": r["message"]}
        for r in results.ran
        if r["message"]
    ]
    template = Template(
        files(__package__).joinpath("report.html.jinja").read_text("utf-8"), autoescape=True
    )
    tables = {"ranking": results.ranking(), "runs": results.table(), "failures": failures}
    page = template.render(
        results=results,
        versions=sorted({row["versions"] for row in results.ran}),
        **pictures,
        **{name: records and as_html_grid(records) for name, records in tables.items()},
    )
    with replacing(path) as draft:
        draft.write_text(page, encoding="utf-8")


def _profile(times: dict[str, dict[str, float]], styles: dict[str, Any]) -> Figure | None:
    problems = {key for each in times.values() for key in each}
    best = {key: min(each.get(key, inf) for each in times.values()) for key in problems}
    ratios = {
        name: np.sort([t / best[k] for k, t in each.items() if t < inf])
        for name, each in times.items()
    }
    if not any(map(len, ratios.values())):
        return None
    figure, right = (
        Figure((8, 4), layout="constrained"),
        2 * max(r.max(initial=1) for r in ratios.values()),
    )
    ax = figure.subplots()
    for name, sorted_ratios in ratios.items():
        shares = np.arange(len(sorted_ratios) + 1) / len(problems)
        ax.step(
            [1, *sorted_ratios, right],
            [*shares, shares[-1]],
            where="post",
            label=name,
            markersize=4,
            **styles[name],
        )
    ax.set(
        xscale="log",
        xlim=(0.95, right),
        ylim=(0, 1.02),
        xlabel="time, as a multiple of the fastest solver's",
        ylabel="share of instances proved",
    )
    return _with_legend(figure)


def _scaling(results: Results, styles: dict[str, Any]) -> Figure | None:
    times, families = results.times(), defaultdict(set)
    for row in results.timed:
        families[row["family"] or "all other instances"].add((row["rows"], row["fingerprint"]))
    panels = {
        name: sorted(sizes) for name, sizes in families.items() if len({n for n, _ in sizes}) > 1
    }
    if not panels:
        return None
    columns = min(len(panels), 3)
    figure = Figure((10, 2.6 * ceil(len(panels) / columns) + 0.6), layout="constrained")
    for k, (family, sizes) in enumerate(panels.items()):
        ax = figure.add_subplot(ceil(len(panels) / columns), columns, k + 1)
        for name, each in times.items():
            if points := [(rows, each[key]) for rows, key in sizes if each.get(key, inf) < inf]:
                line = "" if family == "all other instances" else "-"
                ax.loglog(
                    *zip(*points, strict=True),
                    linestyle=line,
                    label=name,
                    markersize=4,
                    **styles[name],
                )
        ax.set(xlabel="rows", ylabel="seconds")
        if len(marks := sorted({rows for rows, _ in sizes})) <= 6:
            ax.set_xticks(marks, [f"{rows:,}" for rows in marks])
        ax.tick_params(axis="x", which="minor", bottom=False, labelbottom=False)
        ax.set_title(family, parse_math=False, fontsize="medium")
    return _with_legend(figure)


def _gaps(results: Results, styles: dict[str, Any]) -> Figure | None:
    rows = [
        r
        for r in results.ran
        if r["objective"] is not None and r["objective"] - r["checked_bound"] > 1e-7
    ]
    if not rows:
        return None
    place = {name: k for k, name in enumerate(dict.fromkeys(row["instance"] for row in rows))}
    figure = Figure((8, 1.4 + 0.3 * len(place)), layout="constrained")
    ax = figure.subplots()
    for row in rows:
        style = styles[entrant(row)] | {"label": entrant(row), "linestyle": ""}
        height = (
            place[row["instance"]]
            + 0.6 * (list(styles).index(entrant(row)) + 0.5) / len(styles)
            - 0.3
        )
        ax.semilogx(
            row["objective"] - row["checked_bound"],
            height,
            fillstyle="none",
            **style,
        )
        if row["gap"] > 1e-7:
            ax.semilogx(row["gap"], height, **style)
    ax.set_yticks(list(place.values()), list(place), parse_math=False)
    ax.set(xlabel="gap, as a share of the total weight", ylim=(len(place) - 0.5, -0.5))
    return _with_legend(figure)


def _with_legend(figure: Figure) -> Figure:
    lines = {str(line.get_label()): line for ax in figure.axes for line in ax.lines}
    for text in figure.legend(
        lines.values(), lines, loc="outside right upper", frameon=False
    ).get_texts():
        text.set_parse_math(False)
    return figure


def _inline(figure: Figure) -> str:
    picture = io.BytesIO()
    figure.savefig(picture, format="svg")
    return "data:image/svg+xml;base64," + base64.b64encode(picture.getvalue()).decode()
