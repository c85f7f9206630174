"""The choice of one candidate from a finite class, as a MILP."""

import numpy as np

from ermopt.formulations.certificates.exhaustive import Exhaustive
from ermopt.formulations.kinds import Kind
from ermopt.formulations.problem import Formulation, built_in
from ermopt.formulations.programs.builder import Builder
from ermopt.formulations.programs.plain import as_plain, selecting
from ermopt.formulations.programs.program import Program
from ermopt.formulations.strategic.finite_class import FiniteClass
from ermopt.formulations.strategic.problems import StrategicERM


def finite_milp(problem: StrategicERM) -> Program:
    r"""With :math:`R_h` the error of candidate h once people respond, and binary :math:`x_h`:

    .. math:: \min \sum_h R_h x_h \quad \text{with} \quad \sum_h x_h = 1
    """
    from scipy import sparse

    finite, builder = FiniteClass.of(problem), Builder()
    choose = builder.variables("choose", finite.errors, integer=True)
    builder.rows(np.ones(1), (0, choose, 1), equal=True)
    by_type = sparse.csr_array(finite.outcomes[finite.allowed].T, dtype=float)
    return as_plain(
        builder,
        selecting(finite.types.of_row, problem.eligible, by_type.shape[0]) @ by_type,
        lambda x: finite.rule(finite.allowed[np.argmax(x)]),
        total=problem.sample.total,
        integral=True,
        certify=lambda duals: Exhaustive(),
    )


for _name in ("auto", "plain"):
    built_in(
        Formulation(_name, lambda problem: problem.kind is Kind.FINITE, finite_milp, integer=True)
    )
