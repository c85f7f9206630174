"""How someone else's decisions can be gamed, and how fair they are."""

from collections import Counter
from dataclasses import dataclass
from typing import Any

import numpy as np

from ermopt.analysis.decisions import Decisions, is_model, recorded
from ermopt.analysis.gaming import gaming, misses_nobody, open_reports
from ermopt.analysis.probing import Model
from ermopt.analysis.rates import Meter, Rates
from ermopt.formulations.classes.free.definition import IncentiveCompatible
from ermopt.formulations.classifiers.advice import typed
from ermopt.formulations.describe import Described, Line, figure_lines, shown
from ermopt.formulations.erm import ICERM
from ermopt.formulations.problems.entropy import Entropy
from ermopt.formulations.problems.problem import Problem
from ermopt.formulations.problems.require import require_problem
from ermopt.formulations.progress import shows_progress
from ermopt.instances.arrays import Array, mask_of
from ermopt.instances.errors import InputError
from ermopt.instances.reporting.binding import Relation
from ermopt.instances.sample import Sample
from ermopt.instances.tables.table import Table
from ermopt.solvers.solve import solve, solved_rule


@dataclass(frozen=True, eq=False, repr=False)
class Audit(Described):
    """What an audit found.

    Attributes
    ----------
    figures : dict
        Errors before and after gaming, the index and group rates, and the distance from IC rules.
        Errors are in the objective's units; if they have costs, the plain share follows each.
        ``can_game`` is only a floor unless ``can_game_is_exact``.
    gamers : ndarray
        The rows that are refused, and can make a report that is approved.
    reports : Table or None
        That report, for each of them.
    rates : Rates
        The figures before gaming with their intervals, as `evaluate` gives them.
    """

    figures: dict[str, Any]
    gamers: Array
    reports: Table | None
    rates: Rates

    def lines(self) -> list[Line]:
        figures = dict(self.figures)
        if not figures.pop("can_game_is_exact", True):
            figures["can_game"] = f"at least {shown(figures['can_game'])}"
        # With costs, an error is followed by its plain share, and is itself a cost.
        named = {
            name.replace("error", "cost") if f"{name}_share" in figures else name: value
            for name, value in figures.items()
        }
        return figure_lines(named)


@shows_progress("auditing")
def audit(
    problem: Problem,
    decisions: Any,
    favourable: Any = None,
    *,
    X: Any = None,
    entropy: Entropy | None = None,
) -> Audit:
    """Audit a model, or a column of decisions, on a problem's sample and reporting structure.

    Everyone listed can really game it, within any `Budget`. Others may too: a column of decisions
    shows only the reports that some row made,
    and a model is probed at a few values of each column. Under a budget, all are found for a linear
    rule of ermopt's.

    Parameters
    ----------
    problem : ICERM, IAERM or FairERM
    decisions : array, classifier, estimator or function
    favourable : label, optional
        The decision that approves; by default 1, or an ermopt estimator's own.
    X : data frame, optional
        What to give a model, if it reads columns that the problem's sample does not have.
    entropy : Entropy, optional
        The index to report; by default a fair problem's own, or else alpha = 2 and a = c = 1.

    References
    ----------
    Zhang and Conitzer, *Incentive-Aware PAC Learning*, Section 3.1.

    Examples
    --------
    >>> sample = ermopt.Sample({"x": [1, 2, 3, 4]}, [0, 1, 0, 1])
    >>> ermopt.audit(ermopt.ICERM(sample, ["understate"]), [0, 1, 0, 1]).gamers
    array([2])
    """
    require_problem(problem, "audit")
    sample = problem.sample
    favourable = getattr(decisions, "favourable_", 1) if favourable is None else favourable
    if X is not None and (not hasattr(X, "dtypes") or len(X) != len(sample)):
        raise InputError(f"X is not a data frame of the sample's {len(sample)} rows; give one.")
    sample.refuse_misaligned(**{"the table given": X, "decisions": decisions})
    model = None
    relation = open_reports(problem)
    if is_model(decisions):
        frame = sample.frame if X is None else X
        model = Model(decisions, favourable, sample.X, frame, relation)
        accepted = model.approves(np.arange(len(sample)))
    else:
        accepted = recorded(sample, decisions, favourable)
    if len(accepted) != len(sample):
        raise InputError(f"The model gave {len(accepted)} decisions for {len(sample)} rows.")
    meter = Meter.of(problem, entropy)
    rates = meter.measure(Decisions.of(accepted))
    figures: dict[str, Any] = {
        "rows": len(sample),
        "refused": int((~accepted).sum()),
        **_error("error", problem, rates),
    }
    gamers = np.empty(0, np.intp)
    reports = None
    if relation is not None:
        gamers, lies = gaming(relation, sample.X, accepted, model)
        reports = relation.table(lies)
        figures["can_game"] = len(gamers)
        everyone_can = len(gamers) == figures["refused"]
        figures["can_game_is_exact"] = everyone_can or misses_nobody(problem, model)
        figures |= _gaming_figures(meter, relation, accepted, gamers, lies)
    figures["index"] = rates.index.value
    if rates.between is not None:
        figures["within"] = max(rates.index.value - rates.between.value, 0.0)
        figures["between"] = rates.between.value
        figures["groups"] = [group.values() for group in rates.groups]
    return Audit(figures, gamers, reports, rates)


def _gaming_figures(
    meter: Meter, relation: Relation, accepted: Array, gamers: Array, lies: Array
) -> dict[str, Any]:
    problem = meter.problem
    sample = problem.sample
    truths = relation.values(sample.X.take(gamers))
    changed = (truths != lies) & ~np.isnan(truths)
    by_column = Counter(dict(zip(relation.names, changed.sum(axis=0).tolist(), strict=True)))
    simplest = np.argsort(
        np.where(changed.any(axis=1), changed.sum(axis=1), np.inf), kind="stable"
    )[:3]
    before = relation.table(truths[simplest])
    after = relation.table(lies[simplest])
    examples = [
        {
            "row": str(sample.X.row_number(gamers[gamer])),
            "reports": _changes(before.row(k), after.row(k)),
        }
        for k, gamer in enumerate(simplest)
    ]
    # Small lies add up to any lie, so a budget does not change which rules are IC.
    best = solve(problem.without_limits(hypotheses=IncentiveCompatible()), extension="paper")
    moves = problem.responding.undirected
    nearest = solve(ICERM(Sample(sample.X, accepted, sample.weights), moves))
    if best.status == "infeasible":
        raise InputError(f"No IC rule obeys the forced rows: {best.figures['conflict']}.")
    ideal = solved_rule(best, "try again").predict(sample.X).astype(bool)
    solved_rule(nearest, "try again")
    gamed = accepted | mask_of(gamers, len(sample))
    return {
        "columns_misreported": [
            {"column": n, "rows": count} for n, count in by_column.most_common() if count
        ],
        "examples": examples,
        **_error("error_once_gamed", problem, meter.measure(Decisions.of(gamed))),
        **_error("best_ic_error", problem, meter.measure(Decisions.of(ideal))),
        "differs_from_best_ic": float(sample.weights @ (ideal != accepted)) / sample.total,
        "least_change_to_be_ic": nearest.objective,
    }


def _error(name: str, problem: Problem, rates: Rates) -> dict[str, float]:
    if problem.objective.counts_errors:
        return {name: rates.error.value}
    return {name: rates.error.value, f"{name}_share": rates.error_share.value}


def _changes(truth: dict[str, Any], lie: dict[str, Any]) -> str:
    changed = (name for name in truth if truth[name] != lie[name])
    words = (f"{name} {typed(truth[name])} as {typed(lie[name])}" for name in changed)
    return "; ".join(words) or "the same features as an approved row"
