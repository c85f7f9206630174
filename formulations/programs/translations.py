"""A program in each modelling library's own terms. Each library loads on first use.

These are the bodies of `Program`'s methods, so they take one without importing it.
"""

from itertools import pairwise
from typing import Any

import numpy as np

from ermopt.instances.errors import InputError, TooLargeError

MAX_PULP_NONZEROS = 5_000_000


def to_cvxpy(program: Any) -> Any:
    """Constraints come in this order: any lower and upper bounds, any <= rows, any == rows."""
    import cvxpy

    whole = (np.flatnonzero(program.integer),) if program.integer.any() else False
    x = cvxpy.Variable(len(program.costs), name="x", integer=whole)
    constraints = []
    if (finite := np.isfinite(program.lower)).any():
        constraints.append((x if finite.all() else x[finite]) >= program.lower[finite])
    if (finite := np.isfinite(program.upper)).any():
        constraints.append((x if finite.all() else x[finite]) <= program.upper[finite])
    if (rows := ~program.equal).any():
        constraints.append(program.matrix[rows] @ x <= program.limits[rows])
    if (rows := program.equal).any():
        constraints.append(program.matrix[rows] @ x == program.limits[rows])
    objective = program.costs @ x + program.offset
    if program.squares is not None:
        objective += program.squares @ cvxpy.square(x)
    return cvxpy.Problem(cvxpy.Minimize(objective), constraints)


def to_pulp(program: Any) -> tuple[Any, list[Any]]:
    """Return the model and its variables in order."""
    import pulp

    if program.squares is not None:
        raise InputError("PuLP has no quadratic objective; use CVXPY, OR-Tools or HiGHS.")
    if program.matrix.nnz > MAX_PULP_NONZEROS:  # it makes a Python object of each
        raise TooLargeError(
            f"The program has {program.matrix.nnz:,} nonzeros, over PuLP's limit here of "
            f"{MAX_PULP_NONZEROS:,}; use the auto solver."
        )
    model = pulp.LpProblem("ermopt", pulp.LpMinimize)
    bounds = np.array([program.lower, program.upper])
    columns = *np.where(np.isinf(bounds), np.array(None), bounds).tolist(), program.integer.tolist()
    x = [
        model.add_variable(name, lower, upper, "Integer" if whole else "Continuous")
        for name, lower, upper, whole in zip(program.names(), *columns, strict=True)
    ]
    expression = pulp.LpAffineExpression.from_list
    objective = expression(list(zip(x, program.costs.tolist(), strict=True)))
    model.setObjective(objective + program.offset)
    matrix = program.matrix
    terms = list(zip([x[k] for k in matrix.indices.tolist()], matrix.data.tolist(), strict=True))
    rows = pairwise(matrix.indptr.tolist()), program.limits.tolist(), program.equal.tolist()
    for (start, stop), limit, equal in zip(*rows, strict=True):
        row = expression(terms[start:stop])
        model.addConstraint(row == limit if equal else row <= limit)
    return model, x


def to_ortools(program: Any) -> Any:
    """Fill MathOpt's protocol buffer, which is far faster than adding rows one by one."""
    from ortools.math_opt import model_pb2
    from ortools.math_opt.python import mathopt

    model, (rows, columns) = model_pb2.ModelProto(name="ermopt"), program.matrix.shape
    entries = program.matrix.sorted_indices().tocoo()
    model.objective.offset = program.offset
    for target, values in (
        (model.variables.ids, np.arange(columns)),
        (model.variables.lower_bounds, program.lower),
        (model.variables.upper_bounds, program.upper),
        (model.variables.integers, program.integer),
        (model.objective.linear_coefficients.ids, np.arange(columns)),
        (model.objective.linear_coefficients.values, program.costs),
        (model.linear_constraints.ids, np.arange(rows)),
        (model.linear_constraints.lower_bounds, np.where(program.equal, program.limits, -np.inf)),
        (model.linear_constraints.upper_bounds, program.limits),
        (model.linear_constraint_matrix.row_ids, entries.row),
        (model.linear_constraint_matrix.column_ids, entries.col),
        (model.linear_constraint_matrix.coefficients, entries.data),
    ):
        target.extend(values.tolist())
    if program.squares is not None:
        squared = np.flatnonzero(program.squares)
        terms = model.objective.quadratic_coefficients
        terms.row_ids.extend(squared.tolist())
        terms.column_ids.extend(squared.tolist())
        terms.coefficients.extend(program.squares[squared].tolist())
    return mathopt.Model.from_model_proto(model)


def to_highs(program: Any, named: bool = False) -> Any:
    """Pass the arrays to HiGHS as they are."""
    import highspy

    highs = highspy.Highs()
    matrix = program.matrix
    highs.silent()
    highs.passModel(
        *matrix.shape[::-1],
        matrix.nnz,
        highspy.MatrixFormat.kRowwise,
        highspy.ObjSense.kMinimize,
        program.offset,
        program.costs,
        program.lower,
        program.upper,
        np.where(program.equal, program.limits, -np.inf),
        program.limits,
        matrix.indptr[:-1].astype(np.int32),
        matrix.indices.astype(np.int32),
        matrix.data,
        program.integer.astype(np.int32),
    )
    if program.squares is not None:  # HiGHS halves its Hessian
        diagonal = np.arange(len(program.squares), dtype=np.int32)
        form = highspy.HessianFormat
        size = len(diagonal)
        highs.passHessian(size, size, form.kTriangular, diagonal, diagonal, 2 * program.squares)
    for column, name in enumerate(program.names() if named else ()):
        highs.passColName(column, name)
    return highs
