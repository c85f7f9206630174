"""What a sweep leaves for reading: one self-contained HTML page, its pictures, and tables."""

import base64
import io
from collections import defaultdict
from collections.abc import Collection
from importlib.resources import files
from itertools import groupby
from math import ceil, inf
from pathlib import Path
from statistics import median
from typing import Any

import numpy as np
from jinja2 import Template
from matplotlib.figure import Figure

from ermopt.benchmarks.progress import Point
from ermopt.benchmarks.results import Results, entrant, grouped
from ermopt.benchmarks.rows import Row
from ermopt.formulations.describe import as_html_grid
from ermopt.io.writing import replacing

_COLOURS = ["#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000"]
_MOST_PANELS = 12


def write_report(results: Results, folder: Path) -> None:
    """Write the tables, a performance profile, scaling curves, convergence and gaps."""
    times = results.times()
    styles = {
        name: {"color": _COLOURS[k % 7], "marker": "osD^vP*"[(k + k // 7) % 7]}
        for k, name in enumerate(times)
    }
    pictures = {
        name: _svg(figure)
        for name, figure in (
            ("profile", _profile(times, styles)),
            ("scaling", _scaling(results, styles)),
            ("convergence", _convergence(results, styles)),
            ("gaps", _gaps(results, styles)),
        )
        if figure
    }
    failures = [
        {"instance": r["instance"], "solver": entrant(r), "message": r["message"]}
        for r in results.ran
        if r["message"]
    ]
    template = Template(
        files(__package__).joinpath("report.html.jinja").read_text("utf-8"), autoescape=True
    )
    tables = {"ranking": results.ranking(), "means": results.means()}
    tables |= {"runs": results.table(), "failures": failures}
    page = template.render(
        results=results,
        versions=sorted({row["versions"] for row in results.ran}),
        **{name: _inline(picture) for name, picture in pictures.items()},
        **{name: records and as_html_grid(records) for name, records in tables.items()},
    )
    texts = {f"{name}.svg": picture for name, picture in pictures.items()}
    texts |= {"results.md": results.to_markdown(), "results.tex": results.to_latex()}
    for name, text in (texts | {"report.html": page}).items():
        with replacing(folder / name) as draft:
            draft.write_text(text, encoding="utf-8")


def _profile(times: dict[str, dict[str, float]], styles: dict[str, Any]) -> Figure | None:
    problems = {key for each in times.values() for key in each}
    best = {key: min(each.get(key, inf) for each in times.values()) for key in problems}
    ratios = {
        name: np.sort([t / best[k] for k, t in each.items() if t < inf])
        for name, each in times.items()
    }
    if not any(map(len, ratios.values())):
        return None
    figure = Figure((8, 4), layout="constrained")
    right = 2 * max(r.max(initial=1) for r in ratios.values())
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
        ylabel="share of instances solved",
    )
    return _with_legend(figure)


def _scaling(results: Results, styles: dict[str, Any]) -> Figure | None:
    times = results.times()
    families = defaultdict(set)
    for row in results.timed:
        families[row["family"] or "all other instances"].add((row["rows"], row["fingerprint"]))
    panels = {
        name: sorted(sizes) for name, sizes in families.items() if len({n for n, _ in sizes}) > 1
    }
    if not panels:
        return None
    figure = _panels(panels)
    for ax, (family, sizes) in zip(figure.axes, panels.items(), strict=True):
        for name, each in times.items():
            points = [(rows, each[key]) for rows, key in sizes if key in each]
            line = "" if family == "all other instances" else "-"
            if line:  # one point for all the seeds of a size
                points = [
                    (rows, median(time for _, time in seeds))
                    for rows, seeds in groupby(points, key=lambda point: point[0])
                ]
            if points := [point for point in points if point[1] < inf]:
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
    return _with_legend(figure)


def _convergence(results: Results, styles: dict[str, Any]) -> Figure | None:
    def moments(rows: list[Row]) -> int:
        return max(len(row["progress"]) for row in rows)

    first = (r for r in results.timed if r["progress"] and not r["repeat"] and not r["seed"])
    moving = {name: rows for name, rows in grouped(first, "instance").items() if moments(rows) > 1}
    if not moving:
        return None
    names = sorted(moving, key=lambda name: -moments(moving[name]))[:_MOST_PANELS]
    figure = _panels(names)
    for ax, name in zip(figure.axes, names, strict=True):
        for row in moving[name]:
            points: list[Point] = row["progress"]
            style = styles[entrant(row)] | {"where": "post", "markersize": 5, "label": entrant(row)}
            style["markevery"] = [point.checked_bound is not None for point in points]
            when, errors, bounds = np.array([point[:3] for point in points]).T
            # A bound of 0 says nothing, and would flatten the rest of the picture.
            bounds = np.maximum.accumulate(bounds)
            ax.step(when, np.where(bounds > 0, bounds, np.nan), "--", fillstyle="none", **style)
            ax.step(when, np.minimum.accumulate(errors), **style)
        ax.set(xscale="log", xlabel="seconds", ylabel="error and bound")
        ax.tick_params(axis="x", which="minor", labelbottom=False)
        low, high = np.log10(ax.get_xlim())
        ax.set_xlim(10 ** np.floor(low), 10 ** np.ceil(high))  # so that two ticks have labels
    return _with_legend(figure)


def _panels(titles: Collection[str]) -> Figure:
    columns = min(len(titles), 3)
    lines = ceil(len(titles) / columns)
    figure = Figure((10, 2.6 * lines + 0.6), layout="constrained")
    for k, title in enumerate(titles, 1):
        figure.add_subplot(lines, columns, k).set_title(title, parse_math=False, fontsize="medium")
    return figure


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
    ax.set(
        xlabel="gap, as a share of the total weight or in a program's units",
        ylim=(len(place) - 0.5, -0.5),
    )
    return _with_legend(figure)


def _with_legend(figure: Figure) -> Figure:
    lines = {str(line.get_label()): line for ax in figure.axes for line in ax.lines}
    for text in figure.legend(
        lines.values(), lines, loc="outside right upper", frameon=False
    ).get_texts():
        text.set_parse_math(False)
    return figure


def _svg(figure: Figure) -> str:
    picture = io.StringIO()
    figure.savefig(picture, format="svg")
    return picture.getvalue()


def _inline(svg: str) -> str:
    return "data:image/svg+xml;base64," + base64.b64encode(svg.encode()).decode()
