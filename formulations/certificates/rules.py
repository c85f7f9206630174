"""Running a rule on the sample, and checking that the problem allows it."""

import itertools
from typing import Any

import numpy as np

from ermopt.formulations.certificates.certificate import Check, Finding
from ermopt.formulations.certificates.given import Given
from ermopt.formulations.classifiers.classifier import Classifier
from ermopt.formulations.classifiers.column import ColumnRule
from ermopt.formulations.classifiers.constant import Constant
from ermopt.formulations.classifiers.fitted import Fitted
from ermopt.formulations.classifiers.listed import ListedRule
from ermopt.formulations.classifiers.mixture import Mixture
from ermopt.formulations.classifiers.threshold import Threshold
from ermopt.formulations.fair.candidates import Candidates, slack
from ermopt.formulations.hypotheses import Finite, Free, Learner, Thresholds
from ermopt.formulations.kinds import STRATEGIC, Kind
from ermopt.formulations.strategic.finite_class import FiniteClass
from ermopt.formulations.strategic.scorecard_class import ScorecardClass
from ermopt.instances.arrays import Array
from ermopt.instances.reporting.encoding import Encoding
from ermopt.instances.reporting.features import Feature
from ermopt.instances.tables.rows import find_rows

_FAIR_CLASSES = {
    Thresholds: (Threshold, Constant),
    Finite: (ColumnRule,),
    Learner: (Fitted, Constant),
}


def evaluate(given: Given, rule: Classifier) -> Finding:
    """Return a rule's objective, the checks that it is allowed, and its figures."""
    return _strategic(given, rule) if given.kind in STRATEGIC else _fair(given, rule)


def _run(given: Given, rule: Classifier) -> tuple[Array, list[Check]]:
    """Return each row's outcome, and the checks that the rule is in the class and gives those."""
    problem, strategic = given.problem, given.strategic
    if strategic is None:
        inside = type(rule) in _FAIR_CLASSES[type(problem.hypotheses)]
        if inside and isinstance(rule, Threshold):
            scores = problem.scores
            inside = (rule.score, rule.blank_codes) == (scores.name, scores.origin.codes)
        return problem.outcomes(rule), [_in_class(inside)]
    # Either nobody gains by lying, or the rule says how people respond, under the problem's moves.
    expected = rule.expects
    truthful = expected is None or (strategic.compatible_only and not strategic.on_listed_space)
    if truthful:
        checks = [
            Check(
                "rule.ic",
                "the rule is incentive compatible",
                rule.ic_violations(strategic.relation),
            )
        ]
    else:
        same = strategic.relation.same_moves(expected)
        checks = [Check("rule.moves", "the rule expects these moves", float(not same))]
    if strategic.observed:
        listed = isinstance(rule, ListedRule)
        reports = (
            strategic.relation.values(rule.accepted)
            if isinstance(rule, ListedRule)
            else given.types.values
        )
        checks.append(_in_class(listed and (find_rows(given.types.values, reports) >= 0).all()))
    elif not isinstance(strategic.hypotheses, Free):
        assert isinstance(given.hypothesis_class, FiniteClass | ScorecardClass)
        checks.append(_in_class(given.hypothesis_class.contains(rule)))
    return problem.outcomes(rule, truthful), checks


def _run_each(given: Given, mixture: Mixture) -> tuple[dict[int, Array], list[Check]]:
    """Return the outcomes of each of a mixture's rules by its id, and the worst of each check."""
    outcomes, by_rule = zip(*(_run(given, each) for each in mixture.rules), strict=True)
    worst: dict[str, Check] = {}
    for check in itertools.chain(*by_rule):
        worst[check.id] = max(check, worst.get(check.id, check))
    return dict(zip(map(id, mixture.rules), outcomes, strict=True)), list(worst.values())


def _in_class(inside: Any) -> Check:
    return Check("rule.class", "the rule is in the class", float(not inside))


def _strategic(given: Given, rule: Classifier) -> Finding:
    problem, total = given.strategic, given.sample.total
    mixture = rule if isinstance(rule, Mixture) else Mixture((rule,), np.ones(1), 0)
    outcomes, checks = _run_each(given, mixture)
    if isinstance(rule, Mixture) and not problem.allows_mixtures:
        checks.append(Check("rule.single", "it is one rule, and no mixture", 1.0))
    required, barred = problem.forced
    if len(required) or len(barred):
        disobeyed = sum((~o[required]).sum() + o[barred].sum() for o in outcomes.values())
        checks.append(Check("rule.forced", "the forced rows are obeyed", float(disobeyed)))
    members = [outcomes[id(member)] for member in mixture.members]
    errors = float(mixture.weights @ list(map(problem.errors, members)))
    figures: dict[str, Any] = {"errors": errors, "rows": len(given.sample), "total_weight": total}
    figures["unweighted"] = given.sample.unweighted
    figures["unit_costs"] = problem.costs == (1, 1)
    figures["approves_everyone"] = _approve_everyone(given, members)
    if problem.constraints:
        checks, figures = _with_constraints(given, mixture, outcomes, checks, figures)
    if given.kind is Kind.FINITE and isinstance(finite := given.hypothesis_class, FiniteClass):
        figures["candidate"] = finite.identify(rule)
    return Finding(errors / total, tuple(checks), figures)


def _approve_everyone(given: Given, members: list[Array]) -> bool:
    absent = given.sample.weights == 0
    return all((outcomes | absent).all() for outcomes in members)


def _with_constraints(
    given: Given,
    mixture: Mixture,
    outcomes: dict[int, Array],
    checks: list[Check],
    figures: dict[str, Any],
) -> tuple[list[Check], dict[str, Any]]:
    """Add a check and a figure for each limit."""
    limits, sample, members = given.problem.limits, given.sample, mixture.members
    mean = mixture.weights @ np.array([outcomes[id(member)] for member in members])
    who = "the mean " * (len(members) > 1)
    checks = checks + [
        Check(
            f"constraint.{k}", who + limit.name.replace(" at ", " is at "), limit.rows.breach(mean)
        )
        for k, limit in enumerate(limits)
    ]
    figures = figures | {
        "approved": float(sample.weights @ mean) / sample.total,
        "constraints": [limit.measured(mean) for limit in limits],
    }
    if mixture.single is not None:
        single = outcomes[id(mixture.single)]
        breach = max(limit.rows.breach(single) for limit in limits)
        checks.append(
            Check(
                "constraint.single", "the rule that decides meets every constraint itself", breach
            )
        )
        figures["best_single_found"] = given.problem.errors(single) / sample.total
    return [
        *checks,
        Check("rule.deciding", "no drawn member decides", float(mixture.by_draw)),
    ], figures


def _fair(given: Given, rule: Classifier) -> Finding:
    problem, groups = given.problem, given.groups
    mixture = rule if isinstance(rule, Mixture) else Mixture((rule,), np.ones(1), 0)
    rules, count, weights = mixture.rules, len(mixture.members), mixture.weights
    by_id, checks = _run_each(given, mixture)
    outcomes = list(by_id.values())
    measured = Candidates.of_outcomes(outcomes, problem, rules.__getitem__, groups)
    position = {id(each): k for k, each in enumerate(rules)}
    members = [position[id(member)] for member in mixture.members]

    if not problem.randomized:
        checks.append(Check("rule.single", "it is one rule, and no mixture", count - 1))
    index = float(weights @ measured.indices[members])
    checks.append(
        Check(
            "fair.gamma",
            f"the {'mean ' * (count > 1)}index is at most gamma",
            index - problem.gamma,
            slack(problem.gamma),
        )
    )
    figures: dict[str, Any] = {"gamma": problem.gamma, "index": index}
    if count > 1:
        figures["members"] = [
            {
                "rule": str(rules[k]),
                "weight": weight,
                "error": measured.errors[k].item(),
                "index": measured.indices[k].item(),
                "drawn": place == mixture.drawn,
            }
            for place, (k, weight) in enumerate(zip(members, weights.tolist(), strict=True))
        ]
    if groups is not None and measured.between is not None:
        between = float(weights @ measured.between[members])
        rates = groups.rates(
            groups.approvals(np.average([outcomes[k] for k in members], 0, weights))
        )
        figures |= {"within": index - between, "between": between, "groups": rates}
        if (limit := problem.between_gamma) is not None:
            name = f"the {'mean ' * (count > 1)}between term is at most between_gamma"
            checks.append(Check("fair.between_gamma", name, between - limit, slack(limit)))
    if mixture.single is not None:
        single = position[id(mixture.single)]
        broken = float(not measured.meeting(problem.gammas)[single])
        checks.append(
            Check("fair.single", "the rule that decides meets every limit itself", broken)
        )
        figures["best_single_found"] = measured.errors[single].item()
    if problem.constraints:
        checks, figures = _with_constraints(given, mixture, by_id, checks, figures)
    figures["approves_everyone"] = _approve_everyone(given, [outcomes[k] for k in members])
    counted = given.sample.weights > 0
    figures["constant"] = all(
        not (o & counted).any() or (o | ~counted).all() for o in (outcomes[k] for k in members)
    )
    return Finding(float(weights @ measured.errors[members]), tuple(checks), figures)


def seen_values(given: Given, rule: Classifier) -> Check:
    """Check that a rule takes as unseen, in fixed columns, just what the sample did not have."""

    def summary(feature: Feature) -> Any:
        if (seen := feature.seen) is None:
            return None
        cells = feature.column(seen)
        return (
            {cells[k] for k in range(len(seen))}
            if feature.categorical
            else bool(np.isnan(seen[-1]))
        )

    expected, wrong = list(map(summary, given.strategic.relation.features)), 0
    for each in getattr(rule, "rules", [rule]):
        if isinstance(encoding := getattr(each, "encoding", each.expects), Encoding):
            wrong += list(map(summary, encoding.features)) != expected
    return Check("rule.seen", "the rule knows which values the sample had", wrong)
