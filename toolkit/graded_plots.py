"""The picture of tiers or amounts."""

from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import Normalize

from ermopt.formulations.classifiers.graded import GradedRule, Scale
from ermopt.formulations.describe import printable
from ermopt.formulations.problems.problem import Problem
from ermopt.instances.arrays import Array
from ermopt.instances.reporting.network import Network

_MOST_POINTS = 3000


def draw_table(problem: Problem, rule: GradedRule, ticks: list[Array], ax: Axes) -> None:
    """Draw what people get, over one column or two, and the rows' own best outcomes."""
    encoding = problem.encoding
    scale = problem.graded.scale
    values = encoding.values(problem.sample.X)
    rows = np.flatnonzero((problem.sample.weights > 0) & ~np.isnan(values).any(axis=1))
    rows = np.random.default_rng(0).permutation(rows)[:_MOST_POINTS]
    ideal = problem.graded.ideal[rows]
    cells = np.stack(np.meshgrid(*ticks), axis=-1)
    given = rule.levels(encoding.table(cells.reshape(-1, len(ticks))), truthful=False)
    if len(ticks) == 1:
        ax.scatter(values[rows, 0], ideal, s=8, color="#777777", alpha=0.5, linewidths=0)
        ax.step(ticks[0], given, where="post", color="#0072b2")
        ax.set_ylabel("tier" if scale.tiered else "amount")
        if scale.tiered:
            ax.set_yticks(range(scale.count), _tier_names(scale), parse_math=False)
    else:
        shades = _shades(scale, given, ax)
        colours: dict[str, Any] = {"cmap": shades.cmap, "norm": shades.norm}
        ax.pcolormesh(*ticks, given.reshape(cells.shape[:2]), rasterized=True, **colours)
        x, y = values[rows].T
        ax.scatter(x, y, c=ideal, s=12, edgecolors="white", linewidths=0.3, **colours)
    for axis, feature, marks in zip((ax.xaxis, ax.yaxis), encoding.features, ticks, strict=False):
        axis.set_label_text(printable(feature.name), parse_math=False)
        if feature.levels is not None or feature.move.order:
            names = [printable(str(cell)) for cell in feature.column(marks).to_list()]
            axis.set_ticks(marks, names, parse_math=False)


def draw_graph(problem: Problem, rule: GradedRule, at: Array, ax: Axes) -> None:
    """Draw each node, at its place, in the colour of its outcome."""
    network = problem.relation
    assert isinstance(network, Network)
    graph = network.graph
    given = rule.levels(network.table(network.everyone))
    size = min(26.0, 105 / np.sqrt(len(graph)))
    arrow = {"arrowstyle": "-|>", "shrinkA": size / 2, "shrinkB": size / 2, "color": "#aaaaaa"}
    for u, v in zip(graph.sources, graph.targets, strict=True):
        ax.annotate("", at[v], at[u], arrowprops=arrow, in_layout=False)
    shades = _shades(problem.graded.scale, given, ax)
    ax.scatter(at[:, 0], at[:, 1], s=size**2, c=shades.to_rgba(given), zorder=3)
    below: dict[str, Any] = {"xytext": (0, -size / 2), "textcoords": "offset points", "va": "top"}
    for node, place in enumerate(at):
        name = printable(str(graph.nodes[node]))[:12]
        ax.annotate(name, place, ha="center", fontsize=size / 2.6, parse_math=False, **below)
    ax.margins(0.12)
    ax.set_axis_off()


def _shades(scale: Scale, given: Array, ax: Axes) -> ScalarMappable:
    """Choose the outcomes' colours, and add their key."""
    if not scale.tiered:
        shades = ScalarMappable(Normalize(given.min(), given.max()), "viridis")
        ax.figure.colorbar(shades, ax=ax, label="amount")
        return shades
    norm = Normalize(-0.5, scale.count - 0.5)
    shades = ScalarMappable(norm, colormaps["viridis"].resampled(scale.count))
    key = ax.figure.colorbar(shades, ax=ax, label="tier")
    key.set_ticks(range(scale.count), labels=_tier_names(scale), parse_math=False)
    return shades


def _tier_names(scale: Scale) -> list[str]:
    return [printable(str(tier)) for tier in scale.tiers]
