"""`evaluate`: judge any rule on any rows."""

from dataclasses import dataclass, fields, is_dataclass
from typing import Any, cast

import numpy as np

from ermopt.analysis.comparison import Comparison, Swap, compare
from ermopt.analysis.decisions import Decisions, Run, is_model, recorded, run_model, run_rule
from ermopt.analysis.drift import Drift, drift_since
from ermopt.analysis.estimates import Estimate
from ermopt.analysis.gaming import open_reports
from ermopt.analysis.graded_evaluation import evaluate_graded
from ermopt.analysis.limit_table import limit_lines
from ermopt.analysis.probing import Model
from ermopt.analysis.rates import GroupRates, JudgedLimit, Meter, Rates
from ermopt.formulations.classifiers.classifier import Classifier
from ermopt.formulations.classifiers.score import ScoreRule
from ermopt.formulations.describe import Described, Line, Record, table_lines
from ermopt.formulations.problems.problem import Problem
from ermopt.formulations.problems.require import require_problem
from ermopt.formulations.problems.response import counted_rows
from ermopt.formulations.problems.solution import Solution
from ermopt.formulations.progress import shows_progress
from ermopt.instances.errors import InputError
from ermopt.instances.sample import Sample
from ermopt.instances.tables.table import Table

OWN_ROWS = "The rule was chosen on these very rows, so expect it to do worse on new ones."
_SEARCHED = "The lies that pay under these moves were found by probing, so there may be more."
_RECORDED = "A column of decisions is taken as it stands; audit shows who could game it."
_MEANS = "Only a draw can decide for this mixture, so its figures are means over the draw."
_NO_BURDEN = "The burden is known only for one of ermopt's rules that is linear, listed or IC."
_MOST_GROUPS_SHOWN = 20


@dataclass(frozen=True, eq=False, repr=False)
class Evaluation(Described, Rates):
    """A rule's figures once people respond. Each is an `Estimate`.

    Attributes
    ----------
    error, error_share, approved, bad_rate, auc, index, between
        `error` is in the objective's units, and `error_share` is the plain share.
    burden, unapprovable
        Under a `Budget`, for the favourable rows: the mean cost of approval where it is finite, and
        the share where it is not. Each group has its own.
    groups, calibration : list
    limits : list
        Each has a ``name``, ``value``, ``low``, ``high`` and ``verdict``.
    honest : Rates
        All of the above, if nobody lies.
    against, honest_against : Comparison or None
        With the other rule: once people respond, and if nobody lies.
    drift : Drift or None
        Since the fit, for a rule from `fit`.

    Examples
    --------
    >>> problem = ermopt.examples.savings()
    >>> ermopt.evaluate(problem, ermopt.solve(problem).classifier).honest.error.value
    0.25
    """

    honest: Rates
    against: Comparison | None
    honest_against: Comparison | None
    drift: Drift | None
    rule: str
    rows: int
    effective_size: float
    in_costs: bool
    has_score: bool
    lies_matter: bool
    notes: tuple[str, ...]

    @property
    def broken(self) -> list[JudgedLimit]:
        """The limits that are broken once people respond."""
        return [limit for limit in self.limits if limit.verdict == "broken"]

    def summary(self) -> dict[str, Any]:
        """Return every figure in JSON's types. It names no row."""
        figures: dict[str, Any] = _plain(self)
        return figures

    def error_text(self, error: Estimate, sign: str = "") -> str:
        """Write an error, or a difference of two, in the objective's units."""
        return format(error, sign + (".4g" if self.in_costs else ".2%"))

    def lines(self) -> list[Line]:
        size = f"{self.rows:,}"
        if round(self.effective_size) != self.rows:
            size += f", which tell as much as {self.effective_size:,.0f} people of equal weight"
        rows: list[Line] = [("rule", self.rule), ("rows", f"{size}; intervals are 95%")]
        responding = self._rate_lines(self, self.against)
        if self.lies_matter:
            honest = self._rate_lines(self.honest, self.honest_against)
            rows += _headed("once people respond", responding) + _headed("if nobody lies", honest)
        else:
            rows += responding
        return rows + self._drift_lines() + [("note", note) for note in self.notes]

    def _rate_lines(self, rates: Rates, against: Comparison | None) -> list[Line]:
        rows: list[Line] = [("cost", self.error_text(rates.error))] if self.in_costs else []
        rows += [
            ("error", percent(rates.error_share)),
            ("approved", percent(rates.approved)),
            ("bad rate", percent(rates.bad_rate)),
            ("auc" if self.has_score else "auc of decisions", _text(rates.auc, ".3f")),
            ("index", format(rates.index)),
        ]
        if rates.unapprovable is not None:
            rows.append(("burden", _text(rates.burden, ".4g")))
            rows.append(("unapprovable", f"{percent(rates.unapprovable)} of the favourable"))
        rows += limit_lines(rates.limits)
        groups = [_group_record(each) for each in rates.groups]
        rows += table_lines("groups", groups, _MOST_GROUPS_SHOWN)
        if rates.unapprovable is not None:
            burdens = [_burden_record(each) for each in rates.groups]
            rows += table_lines("burdens", burdens, _MOST_GROUPS_SHOWN)
        if rates is self:  # the probabilities are for the reports that the rule expects
            bands = [
                {"predicted": f"{band.predicted:.2%}", "observed": percent(band.observed)}
                for band in rates.calibration
            ]
            rows += table_lines("calibration", bands)
        if against is not None:
            kind = "cost" if self.in_costs else "error"
            rows += [
                ("swapped in", _swap_text(against.swapped_in)),
                ("swapped out", _swap_text(against.swapped_out)),
                (f"change in {kind}", self.error_text(against.difference, "+")),
                ("change in approved", format(against.approval_difference, "+.2%")),
            ]
        return rows

    def _drift_lines(self) -> list[Line]:
        if self.drift is None:
            return []
        columns = sorted(self.drift.columns.values(), key=lambda shift: -shift.psi)
        shifts = [self.drift.score, *columns]
        records = [{"of": s.name, "psi": f"{s.psi:.3f}", "verdict": s.verdict} for s in shifts]
        return table_lines("drift", records, len(records))


@shows_progress("evaluating")
def evaluate(
    problem: Problem, rule: Any, against: Any = None, *, favourable: Any = None, X: Any = None
) -> Evaluation:
    r"""Judge a rule on a problem's rows, with 95% intervals. Nothing is fitted.

    With z each row's outcome once people respond, and c what an error on it costs,

    .. math:: \text{error} = \sum_i w_i c_i \, |z_i - y_i| \Big/ \sum_i w_i

    The intervals are for the population that the rows came from, if the rule never saw them.

    Parameters
    ----------
    problem : Problem
        It brings the rows, moves, costs and limits. It need not be the rule's own.
    rule : Classifier, Solution, estimator, function or array of decisions
    against : any of the same, optional
        What the rule would replace, such as today's decisions.
    favourable : label, optional
        The decision that approves, in an array or from someone else's model; by default 1.
    X : table, optional
        The same rows, if a rule reads columns that the problem's sample does not have.

    Returns
    -------
    Evaluation
        For tiers or amounts, a `GradedEvaluation`.

    Examples
    --------
    >>> rule = ermopt.fit(ermopt.examples.loans(500)).classifier
    >>> found = ermopt.evaluate(ermopt.examples.loans(2000), rule)
    >>> found.error.low < found.error.value < found.error.high, found.drift.score.verdict
    (True, 'stable')
    """
    require_problem(problem, "evaluate", graded=True)
    notes = [OWN_ROWS] if isinstance(rule, Solution) and was_chosen_on(problem, rule) else []
    rule = _unwrapped(rule)
    if problem.loss is not None:
        # Callers that take only yes or no never get here, so the type is theirs.
        return cast(Evaluation, evaluate_graded(problem, rule, _unwrapped(against), X, notes))
    sample = problem.sample
    meter = Meter.of(problem)
    run = _run(problem, rule, favourable, X, notes)
    if problem.budget is not None and run.costs is None:
        notes.append(_NO_BURDEN)
    rates = honest = meter.measure(run.responding, run.costs)
    if run.honest is not run.responding:
        honest = meter.measure(run.honest)
    lies_matter = run.honest is not run.responding
    comparison = honest_comparison = None
    if against is not None:
        on_other: list[str] = []
        other = _run(problem, _unwrapped(against), favourable, X, on_other)
        notes += [f"On the other rule: {note}" for note in on_other]
        lies_matter |= other.honest is not other.responding
        comparison = honest_comparison = compare(
            problem, run.responding.approved, other.responding.approved
        )
        if lies_matter:
            honest_comparison = compare(problem, run.honest.approved, other.honest.approved)
    return Evaluation(
        **vars(rates),
        honest=honest,
        against=comparison,
        honest_against=honest_comparison,
        drift=_drift(sample, rule, run) if isinstance(rule, ScoreRule) else None,
        rule=_name(rule),
        rows=int(np.count_nonzero(sample.weights)),
        effective_size=sample.effective_size,
        in_costs=not problem.objective.counts_errors,
        has_score=run.honest.scores is not None,
        lies_matter=lies_matter,
        notes=tuple(notes),
    )


def was_chosen_on(problem: Problem, solution: Solution) -> bool:
    """Whether a solver or `fit` chose a solution's rule for this very problem."""
    if solution.solver == "given":
        return False
    if solution.figures.get("rows", len(problem.sample)) != len(problem.sample):
        return False  # which spares a digest of the rows
    return solution.source is problem or solution.fingerprint == problem.fingerprint


def _unwrapped(given: Any) -> Any:
    """Take the rule out of a solution, or out of one of ermopt's fitted estimators."""
    solution = getattr(given, "solution_", given)
    if not isinstance(solution, Solution):
        return given
    if solution.classifier is None:
        raise InputError(f"The solution is {solution.status}, so it has no rule to evaluate.")
    return solution.classifier


def _run(problem: Problem, given: Any, favourable: Any, X: Any, notes: list[str]) -> Run:
    """Run any kind of rule, and add to `notes` what a reader should know of how."""
    sample = problem.sample
    favourable = 1 if favourable is None else favourable
    table = None if X is None else Table.of(X)
    if table is not None and len(table) != len(sample):
        raise InputError(f"X has {len(table)} rows and the sample has {len(sample)}; match them.")
    sample.refuse_misaligned(**{"the table given": table})
    if isinstance(given, Classifier):
        run = run_rule(problem, given, table)
    elif is_model(given):
        frame = X if hasattr(X, "dtypes") else sample.frame if X is None else None
        people = sample.X if table is None else table
        run = run_model(problem, Model(given, favourable, people, frame, open_reports(problem)))
    else:
        if isinstance(given, str):
            given = (sample.X if table is None else table)[given]
        decisions = Decisions.of(recorded(sample, given, favourable))
        run = Run(decisions, decisions)
        if problem.response is not None:
            notes.append(_RECORDED)
    if run.searched:
        notes.append(_SEARCHED)
    if len(run.honest.members) > 1:
        notes.append(_MEANS)
    return run


def _name(rule: Any) -> str:
    if isinstance(rule, Classifier):
        return str(rule)
    return getattr(rule, "__name__", type(rule).__name__) if is_model(rule) else "given decisions"


def _drift(sample: Sample, rule: ScoreRule, run: Run) -> Drift | None:
    if rule.baseline is None or run.columns is None or run.honest.scores is None:
        return None
    scores = run.honest.scores
    weights = sample.weights
    if (counted := counted_rows(sample)) is not None:
        scores = scores[counted]
        weights = weights[counted]
    columns = dict(zip(rule.columns, run.columns, strict=True))
    given = None if sample.unweighted else weights
    return drift_since(rule.baseline, columns, scores, given, sample.effective_size)


def _plain(value: Any) -> Any:
    if is_dataclass(value):
        items = ((each.name, getattr(value, each.name)) for each in fields(value))
        return {name: _plain(item) for name, item in items if not isinstance(item, np.ndarray)}
    if isinstance(value, dict):
        return {name: _plain(item) for name, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    return value


def percent(rate: Estimate | None) -> str:
    """Write a rate with its interval."""
    return _text(rate, ".2%")


def _text(found: Estimate | None, spec: str) -> str:
    return "undefined" if found is None else format(found, spec)


def _headed(heading: str, lines: list[Line]) -> list[Line]:
    return [(heading, ""), *((f"  {label}", content) for label, content in lines)]


def _group_record(group: GroupRates) -> Record:
    rates = {"approved": percent(group.approved), "bad_rate": percent(group.bad_rate)}
    return {"group": group.name} | rates


def _burden_record(group: GroupRates) -> Record:
    burden = {"burden": _text(group.burden, ".4g"), "unapprovable": percent(group.unapprovable)}
    return {"group": group.name} | burden


def _swap_text(swap: Swap) -> str:
    if not swap.people:
        return "nobody"
    return f"{swap.people:,}, or {percent(swap.share)}; bad rate {percent(swap.bad_rate)}"
