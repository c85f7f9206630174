"""Three MILPs for free IA ERM. N(i) is the set of reports open to type i."""

import numpy as np

from ermopt.formulations.certificates.duals import PairDuals, ReportDuals
from ermopt.formulations.classes.free.pair_programs import PairProgram, add_shared_reports, as_pairs
from ermopt.formulations.classes.free.presolve import presolve
from ermopt.formulations.classifiers.listed import ListedRule
from ermopt.formulations.models.free_class import FreeClass
from ermopt.formulations.problems.problem import Problem
from ermopt.formulations.programs.builder import MAX_NONZEROS, Builder, refuse_if_large
from ermopt.formulations.programs.plain import SMALLER_FORM, as_plain, selecting
from ermopt.formulations.programs.program import Program
from ermopt.instances.arrays import Array, mask_of
from ermopt.instances.errors import TooLargeError
from ermopt.instances.reporting.encoding import Encoding
from ermopt.instances.reporting.reports import SHRINK

# Past this many nonzeros, the strong program's relaxation is too slow to be worth its bound.
STRONG_NONZEROS = 5_000_000


def plain_milp(problem: Problem) -> Program:
    r"""With binary :math:`f_v` for accepting report v, hold every outcome to :math:`\max f_v`:

    .. math:: z_i \le \sum_{v \in N(i)} f_v, \quad z_i \ge f_v \text{ for } v \in N(i)
    """
    types = problem.types()
    builder = Builder()
    weights = types.weights
    everyone = np.arange(len(types.ids))
    reports = types.reports(everyone, problem.responding.observed)
    v, i = types.incidence(reports, everyone).nonzero()
    refuse_if_large(3 * len(i), SMALLER_FORM)
    f = builder.variables("accept", np.zeros(len(reports)), integer=True)
    z = builder.variables("admit", -weights.net / weights.scale)
    pairs = np.arange(len(i))
    builder.rows(0.0 * everyone, (everyone, z, 1), (i, f[v], -1))
    builder.rows(0.0 * pairs, (pairs, f[v], 1), (pairs, z[i], -1))
    useful = mask_of(v, len(reports))
    return as_plain(
        builder,
        selecting(z[types.of_row], problem.eligible, len(f) + len(z)),
        lambda x: ListedRule(types.relation, reports[useful & (x[f] > 0.5)]),
        offset=weights.cost([]) / weights.scale,
        total=types.total,
        integral=True,
    )


def textbook_milp(problem: Problem, free: FreeClass | None = None) -> Program:
    r"""With binary :math:`f_v` for accepting report v, and outcomes :math:`z`:

    .. math:: z_i \le \sum_{v \in N(i)} f_v \text{ for positives}, \quad
              z_j \ge f_v \text{ for negatives and } v \in N(j)
    """
    free = free or FreeClass.of(problem)
    weights = free.types.weights
    ids = free.types.ids
    builder = Builder()
    (v, i), (u, j) = free.open_to_positives.nonzero(), free.open_to_negatives.nonzero()
    refuse_if_large(len(i) + 2 * len(j), SHRINK)
    f = builder.variables("accept", np.zeros(len(free.reports)), integer=True)
    z = builder.variables("admit", -weights.net / weights.scale)
    rows = np.arange(len(free.positives))
    pairs = np.arange(len(j))
    entries = builder.rows(0.0 * rows, (rows, z[free.positives], 1), (i, f[v], -1))
    leaks = builder.rows(0.0 * pairs, (pairs, f[u], 1), (pairs, z[free.negatives[j]], -1))

    def certify(duals: Array) -> ReportDuals:
        whole = weights.whole_duals(duals)
        used = np.flatnonzero(whole[leaks])
        relation = free.types.relation
        on_leaks = ids[free.negatives[j[used]]], free.reports[u[used]], whole[leaks][used]
        columns = relation if isinstance(relation, Encoding) else None
        return ReportDuals(ids[free.positives], whole[entries], *on_leaks, weights.fine, columns)

    return builder.program(
        offset=weights.cost([]) / weights.scale,
        total=free.types.total,
        integral=True,
        decode=lambda x: free.rule(free.open_to_negatives.T @ (x[f] > 0.5) > 0),
        certify=certify,
    )


def strong_milp(
    problem: Problem, free: FreeClass | None = None, most: float = MAX_NONZEROS
) -> Program:
    r"""After presolve, with :math:`y_{iv}` if positive i gets in through v, and binary :math:`z_j`:

    .. math:: \sum_v y_{iv} \le 1, \quad \sum_{v \in N(i) \cap N(j)} y_{iv} \le z_j
    """
    return strong_pairs(free or FreeClass.of(problem), most).program


def strong_pairs(free: FreeClass, most: float = MAX_NONZEROS) -> PairProgram:
    """State the strong program, and say whom its variables and rows are about."""
    weights = free.types.weights
    ids = free.types.ids
    builder = Builder()
    core = presolve(free.open_to_positives, free.open_to_negatives)
    positives = free.positives[core.positives]
    negatives = free.negatives[core.negatives]
    v, i = free.open_to_positives[core.reports][:, core.positives].nonzero()
    leaks = free.open_to_negatives[core.reports][:, core.negatives]
    sharers = np.diff(leaks.indptr)[v]
    refuse_if_large(sharers.sum(dtype=float), 'use formulation = "textbook"', most)

    z = builder.variables("admit", -weights.net[negatives] / weights.scale, integer=True)
    y = builder.variables("enter", -weights.net[positives[i]] / weights.scale)
    builder.rows(np.ones(len(positives)), (i, y, 1))
    shared, i, j = add_shared_reports(builder, y, i, v, leaks, z)
    tails, heads = ids[positives[i]], ids[negatives[j]]

    def certify(duals: Array) -> PairDuals:
        used = np.flatnonzero(whole := weights.whole_duals(duals[shared]))
        return PairDuals(tails[used], heads[used], whole[used], weights.fine)

    program = builder.program(
        offset=weights.cost(free.positives[core.admitted]) / weights.scale,
        total=free.types.total,
        integral=True,
        decode=lambda x: free.rule(mask_of(core.negatives[x[z] > 0.5], len(free.negatives))),
        certify=certify,
    )
    return PairProgram(program, ids[negatives], shared, as_pairs(tails, heads))


def strong_or_textbook(problem: Problem, free: FreeClass | None = None) -> Program:
    """State the strong program, unless it is too large to pay."""
    free = free or FreeClass.of(problem)
    try:
        return strong_milp(problem, free, STRONG_NONZEROS)
    except TooLargeError:
        return textbook_milp(problem, free)
