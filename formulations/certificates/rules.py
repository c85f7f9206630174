"""Running a rule on the sample, and checking that the problem allows it."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from ermopt.formulations.certificates.graded_rules import evaluate_graded
from ermopt.formulations.classifiers.classifier import Classifier
from ermopt.formulations.classifiers.mixture import Mixture
from ermopt.formulations.evidence import Check, Finding
from ermopt.formulations.problems.fairness import slack
from ermopt.formulations.problems.groups import Groups
from ermopt.formulations.problems.problem import Problem
from ermopt.instances.arrays import Array


def evaluate(problem: Problem, rule: Classifier) -> Finding:
    """Return a rule's objective, the checks that it is allowed, and its figures."""
    if problem.loss is not None:
        return evaluate_graded(problem, rule)
    run = _run(problem, rule)
    checks = list(run.checks)
    figures: dict[str, Any] = {}
    if type(rule) is Mixture and not problem.allows_mixtures:
        checks.append(Check.that(False, "rule.single", "it is one rule, and no mixture"))
    if any(len(rows) for rows in problem.forced):
        disobeyed = sum(tally.disobeyed for tally in run.tallies)
        checks.append(Check("rule.forced", "the forced rows are obeyed", float(disobeyed)))
    if problem.fairness is None:
        figures |= _counts(problem, run)
        figures |= problem.hypotheses.figures(problem, rule)
    else:
        _add_fairness(problem, run, checks, figures)
    if problem.constraints:
        _add_constraints(problem, run, checks, figures)
    if run.single is not None:
        figures["best_single_found"] = run.single.errors / problem.sample.total
    figures["approves_everyone"] = all(each.approves_all for each in run.members)
    if problem.fairness is not None:
        figures["constant"] = all(each.approves_all or each.approves_none for each in run.members)
    return Finding(run.errors / problem.sample.total, tuple(checks), figures)


def no_draw_decides(mixture: Mixture) -> Check:
    """Check that a mixture's decisions are not those of a member that may break a limit."""
    return Check.that(not mixture.by_draw, "rule.deciding", "no drawn member decides")


class _Tally(NamedTuple):
    """All that the checks need of one rule's outcomes, so that those need not be kept.

    Attributes
    ----------
    disobeyed : int
        How many forced rows get the other outcome.
    mistakes : pair of float
        Under gamma, the weight of the false positives and of the false negatives.
    by_group : ndarray
        Under gamma, the share of the total weight that is approved in each group.
    """

    errors: float
    approves_all: bool
    approves_none: bool
    disobeyed: int
    mistakes: Any
    by_group: Array


@dataclass(frozen=True, eq=False)
class _Run:
    """What came of running a mixture. One rule is run as a mixture of one.

    Attributes
    ----------
    members, single : _Tally
        Those of the mixture's members in turn, and of its single rule if it has one.
    mean : ndarray
        Each row's chance of approval, if there are constraints or groups to measure it for.
    checks : list of Check
        The class's checks of its rules: for each id, the worst.
    """

    mixture: Mixture
    members: list[_Tally]
    single: _Tally | None
    single_outcomes: Array | None
    mean: Array
    checks: list[Check]

    @property
    def tallies(self) -> list[_Tally]:
        """The members', and then any single rule's."""
        return self.members if self.single is None else [*self.members, self.single]

    @property
    def errors(self) -> float:
        return self.average([member.errors for member in self.members])

    def average(self, values: Any) -> float:
        """Return the mean over the draw, of values that are in the order of `tallies`."""
        return float(self.mixture.weights @ values[: len(self.members)])

    def named(self, figure: str) -> str:
        """Name a figure in a check, saying so if it is a mean over the draw."""
        return f"the mean {figure}" if len(self.members) > 1 else f"the {figure}"


def _run(problem: Problem, rule: Classifier) -> _Run:
    mixture = rule if type(rule) is Mixture else Mixture((rule,), np.ones(1), 0)
    chances = dict.fromkeys(map(id, mixture.rules), 0.0)
    for member, weight in zip(mixture.members, mixture.weights.tolist(), strict=True):
        chances[id(member)] += weight
    needs_mean = bool(problem.constraints) or problem.once(_groups) is not None
    mean = np.zeros(len(problem.sample))
    tallies: dict[int, _Tally] = {}
    worst: dict[str, Check] = {}
    single_outcomes = None
    for each in mixture.rules:
        outcomes, checks = problem.hypotheses.checked_outcomes(problem, each)
        for check in checks:
            if check.id not in worst or (worst[check.id].holds and not check.holds):
                worst[check.id] = check
        tallies[id(each)] = _tally(problem, outcomes)
        if needs_mean and chances[id(each)]:
            mean += chances[id(each)] * outcomes
        if each is mixture.single:
            single_outcomes = outcomes
    members = [tallies[id(member)] for member in mixture.members]
    single = tallies.get(id(mixture.single))
    return _Run(mixture, members, single, single_outcomes, mean, list(worst.values()))


def _tally(problem: Problem, outcomes: Array) -> _Tally:
    required, barred = problem.forced
    counted = outcomes if problem.sample.unweighted else outcomes[problem.sample.weights > 0]
    groups = problem.once(_groups)
    return _Tally(
        errors=problem.errors(outcomes),
        approves_all=bool(counted.all()),
        approves_none=not counted.any(),
        disobeyed=int((~outcomes[required]).sum() + outcomes[barred].sum()),
        mistakes=None if problem.fairness is None else problem.sample.mistakes(outcomes),
        by_group=np.empty(0) if groups is None else groups.approvals(outcomes).sum(axis=1),
    )


def _groups(problem: Problem) -> Groups | None:
    if problem.fairness is None or problem.sample.groups is None:
        return None
    return Groups.of(problem.sample)


def _counts(problem: Problem, run: _Run) -> dict[str, Any]:
    return {
        "errors": run.errors,
        "rows": len(problem.sample),
        "total_weight": problem.sample.total,
        "unweighted": problem.sample.unweighted,
        "unit_costs": problem.objective.counts_errors,
    }


def _add_constraints(
    problem: Problem, run: _Run, checks: list[Check], figures: dict[str, Any]
) -> None:
    for place, limit in enumerate(problem.limits):
        name = limit.name.replace(" at ", " is at ")
        if len(run.members) > 1:
            name = run.named(name)
        checks.append(Check(f"constraint.{place}", name, limit.rows.breach(run.mean)))
    figures["approved"] = float(problem.sample.weights @ run.mean) / problem.sample.total
    figures["constraints"] = [limit.measured(run.mean) for limit in problem.limits]
    if run.single_outcomes is not None:
        breach = max(limit.rows.breach(run.single_outcomes) for limit in problem.limits)
        name = "the rule that decides meets every constraint itself"
        checks.append(Check("constraint.single", name, breach))
    checks.append(no_draw_decides(run.mixture))


def _add_fairness(
    problem: Problem, run: _Run, checks: list[Check], figures: dict[str, Any]
) -> None:
    gamma, between_gamma = problem.fair.gammas
    entropy = problem.fair.entropy
    shares = np.transpose([tally.mistakes for tally in run.tallies]) / problem.sample.total
    indices = entropy.of_shares(*shares)
    index = run.average(indices)
    name = f"{run.named('index')} is at most gamma"
    checks.append(Check("fair.gamma", name, index - gamma, slack(gamma)))
    figures |= {"gamma": gamma, "index": index}
    if len(run.members) > 1:
        figures["members"] = _member_figures(problem, run, indices)
    single_is_fair = indices[-1] <= gamma + slack(gamma)

    if (groups := problem.once(_groups)) is not None:
        approved = np.array([tally.by_group for tally in run.tallies])
        terms = groups.between(approved.T, approved.sum(axis=1), entropy)
        between = run.average(terms)
        rates = groups.rates(groups.approvals(run.mean))
        figures |= {"within": index - between, "between": between, "groups": rates}
        if problem.limits_between_groups:
            name = f"{run.named('between term')} is at most between_gamma"
            excess = between - between_gamma
            checks.append(Check("fair.between_gamma", name, excess, slack(between_gamma)))
            single_is_fair &= terms[-1] <= between_gamma + slack(between_gamma)

    if run.single is not None:
        name = "the rule that decides meets every limit itself"
        checks.append(Check.that(single_is_fair, "fair.single", name))


def _member_figures(problem: Problem, run: _Run, indices: Array) -> list[dict[str, Any]]:
    mixture = run.mixture
    return [
        {
            "rule": str(member),
            "weight": mixture.weights[place].item(),
            "error": run.members[place].errors / problem.sample.total,
            "index": indices[place].item(),
            "drawn": place == mixture.drawn,
        }
        for place, member in enumerate(mixture.members)
    ]
