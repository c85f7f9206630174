"""Pictures. Each function draws on given or new Matplotlib axes, and returns them."""

from collections.abc import Callable
from typing import Any, cast

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.colors import LinearSegmentedColormap
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

from ermopt.analysis import trade_off
from ermopt.analysis.trade_off import Frontier
from ermopt.formulations.certificates.flow import FlowCertificate
from ermopt.formulations.classifiers.classifier import Classifier
from ermopt.formulations.classifiers.mixture import Mixture
from ermopt.formulations.describe import printable
from ermopt.formulations.problems.problem import Problem
from ermopt.formulations.problems.require import require_problem
from ermopt.formulations.problems.solution import Solution
from ermopt.graded_plots import draw_graph, draw_table
from ermopt.instances.arrays import Array
from ermopt.instances.errors import InputError
from ermopt.instances.reporting.binding import Relation
from ermopt.instances.reporting.encoding import Encoding
from ermopt.instances.reporting.graph import Graph
from ermopt.instances.reporting.network import Network
from ermopt.instances.reporting.order import Flow
from ermopt.instances.tables.columns import Column
from ermopt.instances.tables.table import Table

MAX_NODES = 200
BLUE, ORANGE, GREY, PALE = "#0072b2", "#d55e00", "#777777", "#d6e9f5"
_MOST_POINTS = 3000
_SHADES = LinearSegmentedColormap.from_list("approved", ["white", PALE])


def frontier(frontier: Frontier, ax: Axes | None = None) -> Axes:
    """Draw the least error against a limit; against gamma, for single classifiers too."""
    if (whole := frontier.whole) is None:
        return _limit_frontier(frontier, _axes(ax))
    ax = _axes(ax)
    hull = whole.hull
    candidates = whole.pricer.candidates
    span = max(hull.indices[-1] - hull.indices[0], 1e-3 * hull.indices[-1], 1e-12)
    right = hull.indices[-1] + 0.1 * span
    shown = np.flatnonzero(candidates.indices <= right)
    shown = shown[np.argsort(candidates.indices[shown])]
    errors = np.minimum.accumulate(candidates.errors[shown])
    steps = np.append(True, np.diff(errors) < 0)
    singles = (
        np.append(candidates.indices[shown][steps], right),
        np.append(errors[steps], errors[-1]),
    )
    ax.step(*singles, where="post", color=ORANGE, linewidth=1, label="best single rule found")
    ax.plot(
        np.append(hull.indices, right),
        np.append(hull.errors, hull.errors[-1]),
        color=BLUE,
        label="best mixture",
    )
    if hull.indices[0] <= (gamma := whole.problem.fair.gamma) <= right:
        ax.axvline(gamma, color=GREY, linestyle=":", label=f"gamma = {gamma:g}")
    ax.set(
        xlabel=f"gamma, the limit on the index (alpha = {whole.problem.fair.entropy.alpha:g})",
        ylabel="error",
    )
    ax.legend(frameon=False)
    return ax


def _limit_frontier(frontier: Frontier, ax: Axes) -> Axes:
    for key, style in (
        ("error", {"color": BLUE, "marker": "o"}),
        ("bound", {"color": "black", "linestyle": ":"}),
        ("held_out_error", {"color": ORANGE, "marker": "x"}),
    ):
        if known := [(p["limit"], p[key]) for p in frontier.points if p.get(key) is not None]:
            ax.plot(*zip(*known, strict=True), label=key.replace("_", " "), **cast(Any, style))
    ax.set(xlabel=f"limit on the {frontier.quantity}", ylabel="error")
    if ax.lines:
        ax.legend(frameon=False)
    return ax


def convergence(*solutions: Solution, quantity: str = "error", ax: Axes | None = None) -> Axes:
    """Draw Hedge's ``error``, ``index`` or ``gap`` by round, against the LP's optimum or gamma."""
    if not solutions or not all(quantity in solution.trace for solution in solutions):
        raise InputError("Only Hedge keeps a trace, of error, index and gap; solve with hedge.")
    ax = _axes(ax)
    for solution, colour in zip(
        solutions, [BLUE, ORANGE, "#009e73"] * len(solutions), strict=False
    ):
        ax.plot(
            solution.trace["round"], solution.trace[quantity], color=colour, label=solution.solver
        )
    key, label = {"error": ("randomized_optimum", "LP optimum"), "index": ("gamma", "gamma")}.get(
        quantity, ("", "")
    )
    if key in solutions[0].figures:
        ax.axhline(
            solutions[0].figures[key], color="black", linestyle="--", linewidth=1, label=label
        )
    ax.set(
        xscale="log",
        yscale="log" if quantity == "gap" else "linear",
        xlabel="round",
        ylabel=f"{quantity} of the mixture",
    )
    ax.legend(frameon=False)
    return ax


def region(problem: Problem, solution: Solution, ax: Axes | None = None) -> Axes:
    """Draw who gets in on a table of two columns, with the conflicts that prove the bound."""
    require_problem(problem, "region")
    encoding = _two_columns(problem)
    rule = _rule(solution)
    ax = _axes(ax)
    y = problem.sample.y
    values = encoding.values(problem.sample.X)
    ticks = [
        _ticks(v, f.levels is not None or bool(f.move.order))
        for v, f in zip(values.T, encoding.features, strict=True)
    ]
    cells = np.stack(np.meshgrid(*ticks), axis=-1)
    table = encoding.table(cells.reshape(-1, 2))
    own = [name for name in dict.fromkeys(rule.limit_columns) if name not in table.names]
    medians = {name: np.median(problem.sample.X[name].numeric()) for name in own}
    typical = (Column.of(np.full(len(table), value), name) for name, value in medians.items())
    table = Table((*table, *typical))
    admitted = _chance(rule, lambda each: each.outcome(table)).reshape(cells.shape[:2])
    ax.pcolormesh(*ticks, admitted, cmap=_SHADES, vmin=0, vmax=1, rasterized=True)
    approved = "approved, with median own limits" if own else "approved"
    handles: list[Any] = [Patch(facecolor=PALE, label=approved)]
    flow = (
        solution.certificate.flow
        if isinstance(solution.certificate, FlowCertificate)
        else Flow.joined()
    )
    conflicts = np.column_stack(flow[:2])[:: 1 + len(flow.tails) // 500]
    rows = np.union1d(np.random.default_rng(0).permutation(len(y))[:_MOST_POINTS], conflicts)
    rows = rows[~np.isnan(values[rows]).any(axis=1)]
    if len(rows) < len(y) or len(conflicts) < len(flow.tails):
        note = f"{len(rows):,} of {len(y):,} rows drawn" + (
            f", and {len(conflicts):,} of {len(flow.tails):,} conflicts" if len(conflicts) else ""
        )
        ax.text(0.99, 0.99, note, transform=ax.transAxes, ha="right", va="top", fontsize="small")
    for label, marker, colour, which in (
        ("favourable", "o", BLUE, y),
        ("unfavourable", "x", ORANGE, ~y),
    ):
        points = values[rows[which[rows]]].T
        size = 14 if len(rows) < 500 else 6
        handles.append(
            ax.scatter(
                points[0],
                points[1],
                s=size,
                marker=marker,
                color=colour,
                linewidths=0.7,
                label=label,
            )
        )
    if len(conflicts):
        handles.append(
            ax.add_collection(
                LineCollection(
                    list(values[conflicts]),
                    colors="black",
                    linewidths=0.6,
                    label="conflict: one must be wrong",
                ),
                autolim=False,
            )
        )
    for axis, feature, marks in zip((ax.xaxis, ax.yaxis), encoding.features, ticks, strict=True):
        axis.set_label_text(printable(feature.name), parse_math=False)
        if feature.levels is not None or feature.move.order:
            names = feature.column(marks)
            every = range(0, len(marks), 1 + len(marks) // 15)
            axis.set_ticks(
                marks[every], [printable(str(names[k])) for k in every], parse_math=False
            )
    _legend_above(ax, handles)
    return ax


def graph(problem: Problem, solution: Solution, ax: Axes | None = None) -> Axes:
    """Draw a small reporting graph: its labels, the accepted nodes and the edges across the cut."""
    require_problem(problem, "graph")
    network = _network(problem)
    rule = _rule(solution)
    ax = _axes(ax)
    edges = network.graph
    sample = problem.sample
    nodes = network.table(network.everyone)
    at = _layout(edges)
    accepted = _chance(rule, lambda each: each.predict(nodes))
    net = np.bincount(network.nodes(sample.X), sample.weights * (2 * sample.y - 1), len(edges))
    size = min(26.0, 105 / np.sqrt(len(edges)))
    for u, v in zip(edges.sources, edges.targets, strict=True):
        style = (
            {"color": "black", "linestyle": "--"}
            if accepted[u] != accepted[v]
            else {"color": "#aaaaaa"}
        )
        arrow = {"arrowstyle": "-|>", "shrinkA": size / 2 + 1, "shrinkB": size / 2 + 1, **style}
        ax.annotate("", at[v], at[u], arrowprops=arrow, in_layout=False)
    rims = np.where(net > 0, BLUE, np.where(net < 0, ORANGE, GREY))
    ax.scatter(
        at[:, 0],
        at[:, 1],
        s=size**2,
        c=_SHADES(accepted),
        edgecolors=rims.tolist(),
        linewidths=2,
        zorder=3,
    )
    for node, (x, y) in enumerate(at):
        name = printable(str(edges.nodes[node]))[:12]
        ax.text(x, y, name, ha="center", va="center", fontsize=size / 2.6, parse_math=False)
    ring: dict[str, Any] = {
        "marker": "o",
        "linestyle": "",
        "markerfacecolor": "white",
        "markeredgewidth": 2,
    }
    kinds = (("favourable", BLUE), ("unfavourable", ORANGE), ("unseen or tied", GREY))
    handles: list[Any] = [
        Line2D([], [], color=colour, label=label, **ring) for label, colour in kinds
    ]
    handles += [
        Patch(facecolor=PALE, label="accepted"),
        Line2D([], [], color="black", linestyle="--", label="across the cut"),
    ]
    _legend_above(ax, handles)
    ax.margins(0.12)
    ax.set_axis_off()
    return ax


def levels(problem: Problem, solution: Solution, ax: Axes | None = None) -> Axes:
    """Draw the tiers or amounts that people get, on one or two columns or on a small graph."""
    rule = problem.graded.scale.rule_of_its_kind(_rule(solution))
    places = _places(problem)
    ax = _axes(ax)
    if isinstance(problem.relation, Network):
        draw_graph(problem, rule, _layout(problem.relation.graph), ax)
    else:
        draw_table(problem, rule, places, ax)
    return ax


def _places(problem: Problem) -> list[Array]:
    """Return where to evaluate each column for `levels`; refuse what it cannot draw."""
    if isinstance(problem.relation, Network):
        _network(problem)
        return []
    features = problem.encoding.features
    columns = problem.encoding.columns(problem.sample.X)
    if len(features) > 2:
        raise InputError("This picture needs one feature or two; leave out the plot.")
    pairs = zip(columns, features, strict=True)
    return [_ticks(v, f.levels is not None or bool(f.move.order)) for v, f in pairs]


def view_for(problem: Problem) -> Callable[[Problem, Solution, Axes | None], Axes]:
    """Return the function that draws a problem's solutions; refuse a problem that has none."""
    if problem.loss is not None:
        _places(problem)
        return levels
    if problem.fairness is not None:
        return _fair_view
    if isinstance(problem.relation, Network):
        _network(problem)
        return graph
    _two_columns(problem)
    return region


def _fair_view(problem: Problem, solution: Solution, ax: Axes | None) -> Axes:
    if solution.trace:
        return convergence(solution, ax=ax)
    return frontier(trade_off.frontier(problem, limit=len(problem.limits)), ax)


def _two_columns(problem: Problem) -> Encoding:
    encoding = _relation(problem)
    if not isinstance(encoding, Encoding) or len(encoding.features) != 2:
        raise InputError("A decision region needs a table with two features; leave out the plot.")
    return encoding


def _network(problem: Problem) -> Network:
    network = _relation(problem)
    if not isinstance(network, Network) or len(network.graph) > MAX_NODES:
        raise InputError(
            f"A picture of a graph needs one of up to {MAX_NODES} nodes; leave out the plot."
        )
    return network


def _axes(ax: Axes | None) -> Axes:
    if ax is None:
        from matplotlib import pyplot

        ax = pyplot.subplots(figsize=(6.4, 4.2), layout="constrained")[1]
    ax.spines[["top", "right"]].set_visible(False)
    return ax


def _legend_above(ax: Axes, handles: list[Any]) -> None:
    ax.legend(
        handles=handles,
        loc="lower center",
        bbox_to_anchor=(0.5, 1),
        ncols=4 if len(handles) < 5 else 3,
        frameon=False,
        fontsize="small",
        columnspacing=1,
        handletextpad=0.4,
    )


def _relation(problem: Problem) -> Relation | None:
    return None if problem.response is None else problem.relation


def _rule(solution: Solution) -> Classifier:
    if solution.classifier is None:
        raise InputError(
            f"The solution is {solution.status}, so it has no rule to draw; leave out the plot."
        )
    return solution.classifier


def _chance(rule: Classifier, run: Callable[[Classifier], Array]) -> Array:
    """Run the rule that decides; or if only a draw can, return the chance of approval."""
    if isinstance(rule, Mixture) and not (rule.single or rule.by_draw):
        return np.asarray(rule.weights @ np.array([run(member) for member in rule.members]))
    return 1.0 * run(rule)


def _ticks(values: Array, levels: bool) -> Array:
    """Choose where to evaluate a column: at its own values if they are few, else on a grid."""
    seen = np.unique(values[~np.isnan(values)])
    if not len(seen):
        raise InputError("A column is all blank, so there is nothing to draw; leave out the plot.")
    if not levels and not (seen % 1).any() and seen[-1] - seen[0] < 400:
        return np.arange(seen[0], seen[-1] + 1)
    return seen if levels else np.linspace(seen[0], seen[-1], 300)


def _layout(edges: Graph) -> Array:
    """Place nodes so that distances follow path lengths, by stress majorisation."""
    from scipy.sparse.csgraph import shortest_path

    size = len(edges)
    paths = shortest_path(edges.steps, directed=False, unweighted=True)
    paths = np.minimum(paths, paths[np.isfinite(paths)].max() + 1)
    centred = np.eye(size) - 1 / size
    values, vectors = np.linalg.eigh(-centred @ paths**2 @ centred / 2)
    at = np.random.default_rng(0).normal(0, 0.05, (size, 2))
    at[:, : min(size, 2)] += (vectors * np.sqrt(np.abs(values)))[:, ::-1][:, :2]
    pull = np.divide(1, paths**2, out=np.zeros_like(paths), where=paths > 0)
    for _ in range(100 * (size > 1)):
        apart = at[:, None] - at
        wanted = at + apart * (paths / np.maximum(np.linalg.norm(apart, axis=2), 1e-9))[..., None]
        at = (at + (pull[..., None] * wanted).sum(axis=1) / pull.sum(axis=1)[:, None]) / 2
    return np.asarray(at)
