"""A rule's SQL against the same model written by hand as bare CASEs, on a million rows."""

import csv
import logging
import os
from collections.abc import Callable, Iterator
from contextlib import closing
from dataclasses import replace
from importlib.util import find_spec
from math import ceil
from pathlib import Path
from tempfile import TemporaryDirectory
from time import perf_counter
from typing import Any

import duckdb
import numpy as np

from ermopt.benchmarks.rows import Row
from ermopt.benchmarks.timing import Shelf, side_by_side
from ermopt.formulations.classifiers.score import ScoreRule, tree_order
from ermopt.formulations.classifiers.sql.dialects import DuckDB
from ermopt.formulations.classifiers.terms import Term
from ermopt.formulations.erm import ICERM
from ermopt.instances.arrays import Array
from ermopt.instances.errors import InputError
from ermopt.instances.reporting.features import Feature
from ermopt.instances.sample import Sample
from ermopt.instances.tables.table import Table
from ermopt.solvers.learning.fit import fit

ROWS = 1_000_000
WIDTHS = (10, 100)
_FEW_TREES = 40  # a few hundred take PostgreSQL minutes, so only the narrowest table has all
_SAMPLE_ROWS = 5000
_JOBS = ("private", "government", "self-employed", "retired", "student", "other")
_log = logging.getLogger(__name__)


def compare_sql(shelf: Shelf, rows: int = ROWS, widths: tuple[int, ...] = WIDTHS) -> Iterator[Row]:
    """Time each model on DuckDB, and on the PostgreSQL that ``ERMOPT_POSTGRES`` names."""
    for width in widths:
        problem = mixed_columns(width)
        trees = _fitted(problem, "trees")
        rules = {"points": _fitted(problem, "additive")}
        rules[f"{_FEW_TREES} trees"] = _first_trees(trees, problem.sample.X)
        if width == min(widths):
            rules["all trees"] = trees
        for engine, database in _databases(problem.sample.X, rows):
            for label, rule in rules.items():
                yield from _race(f"{width} columns, {label}, {engine}", database, engine, rule)


def _fitted(problem: ICERM, model: str) -> ScoreRule:
    rule = fit(problem, model).classifier
    assert isinstance(rule, ScoreRule)
    return rule


def _first_trees(rule: ScoreRule, X: Table) -> ScoreRule:
    assert rule.trees is not None
    rule = replace(rule, trees=replace(rule.trees, roots=rule.trees.roots[:_FEW_TREES]))
    return replace(rule, cutoff=float(np.floor(np.median(rule.score(X))) + 0.5))


def _race(case: str, database: Any, engine: str, rule: ScoreRule) -> Iterator[Row]:
    def timed(text: str) -> tuple[float, int]:
        start = perf_counter()
        (approved,) = database.execute(f"SELECT SUM({text}) FROM applicants").fetchone()
        return perf_counter() - start, approved

    theirs, expected = timed(by_hand(rule))
    for dialect in (engine, None):
        text = rule.to_sql(dialect)
        ours, count = timed(text)
        if count != expected:
            raise RuntimeError(f"{case}: the SQL approves {count}, and the bare CASEs {expected}")
        name = f"{case}{'' if dialect else ', no dialect'} ({len(text) / 1000:.0f} kB)"
        yield side_by_side(name, "bare CASEs", theirs, ours)


def mixed_columns(width: int) -> ICERM:
    """Return a problem whose columns are in turn whole, decimal, whole, text and fixed codes."""
    random = np.random.default_rng(width)
    X: dict[str, Array] = {}
    moves = {}
    odds = np.zeros(_SAMPLE_ROWS)
    for k in range(width):
        ranks = random.integers(0, 600, _SAMPLE_ROWS)
        odds += (ranks - 300) / (50 * np.sqrt(width))
        X[f"x{k}"], moves[f"x{k}"] = [
            (ranks, "understate"),
            (60 - ranks / 10, "overstate"),
            (600 - ranks, "overstate"),
            (np.take(_JOBS, ranks // 100), "withhold"),
            (ranks // 200 + 1, "fixed"),
        ][k % 5]
    return ICERM(Sample(X, odds + random.logistic(size=_SAMPLE_ROWS) > 0), moves)


def _databases(X: Table, rows: int) -> Iterator[tuple[str, Any]]:
    """Yield each database, with the sample repeated in a temporary table."""
    copies = ceil(rows / len(X))
    fill = (
        "CREATE TEMPORARY TABLE applicants AS "
        f"SELECT people.* FROM generate_series(1, {copies}) AS copies, people LIMIT {rows}"
    )
    with TemporaryDirectory() as folder, duckdb.connect() as duck:
        path = Path(folder, "people.csv")
        with path.open("w", newline="", encoding="utf-8") as file:
            csv.writer(file).writerows([X.names, *zip(*X.to_dict().values(), strict=True)])
        people = duck.read_csv(str(path), auto_type_candidates=["BIGINT", "DOUBLE"], sample_size=-1)
        people.create("people")
        yield "duckdb", duck.execute(fill)
        if not (address := os.environ.get("ERMOPT_POSTGRES")):
            _log.warning("PostgreSQL is left out, since ERMOPT_POSTGRES is not set")
            return
        types = (str(kind).replace("DOUBLE", "FLOAT8") for kind in people.types)
        names = map(DuckDB().column, people.columns)
        columns = ", ".join(f"{name} {kind}" for name, kind in zip(names, types, strict=True))
        with closing(_postgres(address)) as postgres:
            postgres.execute(f"CREATE TEMPORARY TABLE people ({columns})")
            with postgres.cursor().copy("COPY people FROM STDIN CSV HEADER") as copy:
                copy.write(path.read_bytes())
            postgres.execute(fill)
            postgres.execute("ANALYZE applicants")
            yield "postgres", postgres


def _postgres(address: str) -> Any:
    if find_spec("psycopg") is None:
        raise InputError("ERMOPT_POSTGRES is set, but needs psycopg; install the extra servers.")
    import psycopg

    return psycopg.connect(address, autocommit=True, prepare_threshold=None)


def by_hand(rule: ScoreRule) -> str:
    """Write a rule with no cast and no guard, which is right for clean rows that are not unseen."""
    pairs = list(zip(rule.encoding.features, rule.terms, strict=True))
    trees = rule.trees
    if trees is None:
        parts = [_bare_points(feature, term) for feature, term in pairs]
    else:
        order = tree_order(rule.encoding)

        def tree(node: int) -> str:
            if trees.axes[node] < 0:
                return f"{trees.values[node]:.0f}"
            feature, term = pairs[order[trees.axes[node]]]
            test, right = _bare_split(feature, term, lambda v: term(v) > trees.values[node])
            yes = trees.right[node]
            no = trees.left[node]
            if not right:
                yes, no = no, yes
            return f"CASE WHEN {test} THEN {tree(yes)} ELSE {tree(no)} END"

        parts = [tree(root) for root in trees.roots]
    return f"CASE WHEN {' + '.join(parts)} > {rule.cutoff} THEN 1 ELSE 0 END"


def _levels(feature: Feature, term: Term) -> tuple[list[str], Array] | None:
    """Return the literals of a column's categories, and their values; None for amounts."""
    if named := feature.move.order or feature.levels:
        literals = [DuckDB().string(v) if isinstance(v, str) else str(v) for v in named]
        return literals, np.arange(len(named), dtype=float)
    if term.by_level and feature.seen is not None:
        codes = feature.seen[~np.isnan(feature.seen)]
        return [f"{code:.15g}" for code in codes], codes
    return None


def _bare_points(feature: Feature, term: Term) -> str:
    name = DuckDB().column(feature.name)
    if levels := _levels(feature, term):
        pairs = zip(levels[0], term(levels[1]), strict=True)
        arms = " ".join(f"WHEN {literal} THEN {points:.0f}" for literal, points in pairs)
        return f"CASE {name} {arms} ELSE {term.blank:.0f} END"
    steps = zip(term.edges, term.heights, strict=False)
    arms = " ".join(f"WHEN {name} < {edge:.15g} THEN {points:.0f}" for edge, points in steps)
    return f"CASE WHEN {name} IS NULL THEN {term.blank:.0f} {arms} ELSE {term.heights[-1]:.0f} END"


def _bare_split(
    feature: Feature, term: Term, goes_right: Callable[[Array], Array]
) -> tuple[str, bool]:
    """Return a test for the side that a blank does not take, and whether that is the right."""
    name = DuckDB().column(feature.name)
    right = not goes_right(np.array([np.nan]))[0]
    if levels := _levels(feature, term):
        listed = np.compress(goes_right(levels[1]) == right, levels[0])
        return f"{name} IN ({', '.join(listed) or 'NULL'})", right
    taken = goes_right(np.append(-np.inf, term.edges)) == right
    changes = np.flatnonzero(np.diff(taken))
    if not len(changes):
        return f"{name} IS NOT NULL", right
    tests = [f"{name} {'<' if taken[k] else '>='} {term.edges[k]:.15g}" for k in changes]
    return (" OR " if taken[0] else " AND ").join(tests), right
