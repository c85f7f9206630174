"""How someone else's decisions can be gamed, and how fair they are."""

from collections import Counter
from dataclasses import dataclass
from typing import Any

import numpy as np

from ermopt.analysis.probing import Model, probe
from ermopt.analysis.spending import Spending
from ermopt.formulations.classifiers.advice import typed
from ermopt.formulations.classifiers.classifier import Classifier
from ermopt.formulations.describe import Described, figure_lines, shown
from ermopt.formulations.fair.entropy import Entropy
from ermopt.formulations.fair.groups import Groups
from ermopt.formulations.fair.problem import FairERM
from ermopt.formulations.hypotheses import Free
from ermopt.formulations.require import require_problem
from ermopt.formulations.strategic.problems import ICERM, StrategicERM
from ermopt.instances.arrays import Array, mask_of
from ermopt.instances.errors import InputError
from ermopt.instances.reporting.binding import Relation, bind
from ermopt.instances.reporting.encoding import Encoding
from ermopt.instances.reporting.moves import Moves
from ermopt.instances.reporting.network import Network
from ermopt.instances.sample import Sample, approvals
from ermopt.instances.tables.columns import Column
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
    """

    figures: dict[str, Any]
    gamers: Array
    reports: Table | None

    def lines(self) -> list[tuple[str, str]]:
        figures = dict(self.figures)
        if not figures.pop("can_game_is_exact", True):
            figures["can_game"] = f"at least {shown(figures['can_game'])}"
        # With costs, an error is followed by its plain share, and is itself a cost.
        named = {
            name.replace("error", "cost") if f"{name}_share" in figures else name: value
            for name, value in figures.items()
        }
        return figure_lines(named)


def audit(
    problem: Any,
    decisions: Any,
    favourable: Any = None,
    *,
    X: Any = None,
    entropy: Entropy | None = None,
) -> Audit:
    """Audit a model, or a column of decisions, on a problem's sample and reporting structure.

    Everyone listed can really game it, within any `Budget`. Others may too: a column of decisions
    shows only the reports that some row made,
    and a model is probed at a few values of each column.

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
    sample, strategic = problem.sample, problem.without_index()
    favourable = getattr(decisions, "favourable_", 1) if favourable is None else favourable
    if X is not None and (not hasattr(X, "dtypes") or len(X) != len(sample)):
        raise InputError(f"X is not a data frame of the sample's {len(sample)} rows; give one.")
    sample.refuse_misaligned(**{"the table given": X, "decisions": decisions})
    model, relation = None, strategic and strategic.relation
    if strategic and isinstance(strategic.reporting, Moves):  # its decisions need not be monotone
        relation = bind(strategic.reporting.undirected(), sample.X, strategic.counted)
    if hasattr(decisions, "predict") or callable(decisions):
        frame = sample.frame if X is None else X
        model = Model(decisions, favourable, sample.X, frame, relation)
        accepted = model.approves(np.arange(len(sample)))
    else:
        accepted = approvals(Column.of(decisions, "decisions"), favourable)
    if len(accepted) != len(sample):
        raise InputError(
            f"There are {len(accepted)} decisions for {len(sample)} rows; give one each."
        )
    p, q = (weight / sample.total for weight in sample.mistakes(accepted))
    figures: dict[str, Any] = {
        "rows": len(sample),
        "refused": int((~accepted).sum()),
        **_error("error", problem, accepted),
    }
    gamers, reports = np.empty(0, np.intp), None
    if isinstance(strategic, StrategicERM):
        gamers, lies = gaming(relation, sample.X, accepted, model, Spending.of(strategic))
        reports = relation.table(lies)
        figures["can_game"] = len(gamers)
        everyone_can = len(gamers) == figures["refused"]
        figures["can_game_is_exact"] = everyone_can or _misses_nobody(strategic, model)
        figures |= _gaming_figures(strategic, relation, accepted, gamers, lies)
    entropy = entropy or (problem.entropy if isinstance(problem, FairERM) else Entropy())
    figures["index"] = entropy.of_shares(p, q).item()
    if sample.groups is not None:
        figures |= Groups.of(sample).decompose(accepted, entropy)._asdict()
    return Audit(figures, gamers, reports)


def _misses_nobody(problem: StrategicERM, model: Model | None) -> bool:
    """Whether the decision on every report is known, so that `gaming` finds all who can."""
    relation = problem.relation
    if isinstance(relation, Network):
        nodes_seen = np.unique(relation.values(problem.sample.X))
        return model is not None or len(nodes_seen) == len(relation.graph)
    if model is None or not isinstance(model.model, Classifier):
        return False
    return not model.model.ic_violations(relation)


def gaming(
    relation: Relation,
    X: Table,
    accepted: Array,
    model: Model | None,
    budget: Spending | None = None,
) -> tuple[Array, Array]:
    """Find the refused rows that can make an approved report, and those reports."""
    values, refused = relation.values(X), np.flatnonzero(~accepted)
    parts, approved = [(refused[:0], values[:0])], values[accepted]
    if model and len(refused):
        if isinstance(rule := model.model, Classifier) and len(
            (response := rule.respond(X.take(refused)))[0]
        ):
            approved = np.concatenate([approved, relation.values(response[1])])
        if isinstance(relation, Encoding):
            parts.append(probe(model, refused, relation, budget))
        else:
            approved = relation.everyone[
                model.approves(np.zeros(len(relation.graph), int), relation.everyone)
            ]
    refused = np.setdiff1d(refused, parts[-1][0])
    people = relation.people(X)[refused]
    if budget is not None and isinstance(relation, Encoding):
        found = budget.witness(relation, people, approved)
    else:
        found = relation.witness(people, approved)
    rows, lies = refused[found >= 0], approved[found[found >= 0]]
    if model and len(rows):  # the model may read columns that are not reported
        confirmed = model.approves(rows, lies)
        rows, lies = rows[confirmed], lies[confirmed]
    rows, lies = (np.concatenate(side) for side in zip(*parts, (rows, lies), strict=True))
    return rows[np.argsort(rows)], lies[np.argsort(rows)]


def _gaming_figures(
    problem: StrategicERM, relation: Relation, accepted: Array, gamers: Array, lies: Array
) -> dict[str, Any]:
    sample = problem.sample
    truths = relation.values(sample.X.take(gamers))
    changed = (truths != lies) & ~np.isnan(truths)
    by_column = Counter(dict(zip(relation.names, changed.sum(axis=0).tolist(), strict=True)))
    simplest = np.argsort(
        np.where(changed.any(axis=1), changed.sum(axis=1), np.inf), kind="stable"
    )[:3]
    before, after = relation.table(truths[simplest]), relation.table(lies[simplest])
    examples = [
        {
            "row": str(sample.X.row_number(gamers[gamer])),
            "reports": _changes(before.row(k), after.row(k)),
        }
        for k, gamer in enumerate(simplest)
    ]
    kept: Any = {name: getattr(problem, name, None) for name in ("must_accept", "must_reject")}
    costs = problem.named_costs
    # Small lies add up to any lie, so a budget does not change which rules are IC.
    best = solve(ICERM(sample, problem.reporting, Free(), **kept, **costs), extension="paper")
    moves = (
        problem.reporting.undirected()
        if isinstance(problem.reporting, Moves)
        else problem.reporting
    )
    nearest = solve(ICERM(Sample(sample.X, accepted, sample.weights), moves))
    if best.status == "infeasible":
        raise InputError(f"No IC rule obeys the forced rows: {best.figures['conflict']}.")
    ideal = solved_rule(best, "try again").predict(sample.X).astype(bool)
    solved_rule(nearest, "try again")
    return {
        "columns_misreported": [
            {"column": n, "rows": count} for n, count in by_column.most_common() if count
        ],
        "examples": examples,
        **_error("error_once_gamed", problem, accepted | mask_of(gamers, len(sample))),
        **_error("best_ic_error", problem, ideal),
        "differs_from_best_ic": float(sample.weights @ (ideal != accepted)) / sample.total,
        "least_change_to_be_ic": nearest.objective,
    }


def _error(name: str, problem: Any, accepted: Array) -> dict[str, float]:
    shares = np.divide(problem.sample.mistakes(accepted), problem.sample.total)
    if (costs := problem.costs) == (1, 1):
        return {name: float(shares.sum())}
    return {name: float(shares @ costs), f"{name}_share": float(shares.sum())}


def _changes(truth: dict[str, Any], lie: dict[str, Any]) -> str:
    changed = (name for name in truth if truth[name] != lie[name])
    words = (f"{name} {typed(truth[name])} as {typed(lie[name])}" for name in changed)
    return "; ".join(words) or "the same features as an approved row"
