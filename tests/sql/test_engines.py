"""On each engine, a rule's SQL gives what `predict` and `outputs` give."""

from dataclasses import replace
from datetime import timedelta, timezone
from decimal import Decimal
from functools import cache, partial
from math import inf

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import ermopt
from ermopt import IAERM, ICERM, FairERM, Sample, fit, solve
from ermopt.formulations.classifiers.column import ColumnRule
from ermopt.formulations.classifiers.constant import Constant
from ermopt.formulations.classifiers.threshold import Threshold

DEBT = 'it\'s "de`bt"\n  -- \\ 100%'
HOMES = ["own", "Own", "o'ther\\", "é", "e", "a\n  b", "${x}", "'); DROP TABLE t; --", "NA"]
START = pd.Timestamp("2020-03-06")  # clocks change in the engines' zone two days later
MOVES = {
    "V1": "understate",
    DEBT: {"move": "overstate", "required": True},
    "home": "withhold",
    "select": "fixed",
    "age": "fixed",
    "grade": {"move": "understate", "order": ["faible", "moyen", "élevé"]},
    "gain": {"up": "50%", "down": inf},
    "since": "overstate",
    "seen at": "understate",
    "owner": "understate",
    "insured": "fixed",
    "area": "withhold",
    "cohort": "fixed",
}
FEW = {name: MOVES[name] for name in ("V1", DEBT, "select", "grade", "since", "owner")}
INFLATED = MOVES | {"V1": {"up": "20%", "better": "higher"}}
COSTLY = ermopt.Moves(
    MOVES | {"V1": {"up": inf, "better": "higher"}, "since": "understate"},
    ermopt.Budget(1, prices={"V1": 0.2}),
)


def people(rows, seed):
    random = np.random.default_rng(seed)
    pick = partial(random.choice, size=rows)
    X = pd.DataFrame(
        {
            "V1": random.lognormal(3.7, 0.5, rows),
            DEBT: random.gamma(3, 7, rows).round(1),
            "home": pick(HOMES),
            "select": pick([0, 2, 7]),
            "age": pick(np.arange(18, 80)),
            "grade": pick(["Faible", "moyen", "Élevé"]),
            "gain": pick([-3, 0, 0, 2, 9]),
            "since": START + pd.to_timedelta(pick(4 * 24 * 60), "min"),
            "seen at": START.tz_localize("UTC") + pd.to_timedelta(pick(4 * 86_400 * 10**6), "us"),
            "owner": pick([False, True]),
            "insured": pick([False, True]),
            "area": pick(["021", "606", "0941"]),
            "cohort": pick([(START + timedelta(days)).date() for days in (0, 2, 30)]),
        }
    )
    odds = 3 * np.log(X.V1 / 40) - (X[DEBT] - 21) / 8 - abs(X.age - 45) / 10 + np.sign(X.gain)
    odds += 2.0 * X.home.isin(HOMES[::2]) - 2 * (X.select == 2) + 2 * (X.grade == "Élevé")
    odds += 2.0 * (X.since < "2020-03-08") + 2 * (X["seen at"].dt.day > 7) + 2 * X.owner
    odds += 2.0 * X.insured + 2 * (X.area == "021") + 2 * (X.cohort == START.date())
    for name in ("V1", DEBT, "home", "grade"):
        X[name] = X[name].mask(random.random(rows) < 0.05)
    return X, (odds + random.logistic(size=rows) > 4).to_numpy()


X, Y = people(900, 0)


def sample(rows=None):
    return Sample(X[:rows], Y[:rows])


def shortened(rule, rows, count=12):
    """Keep the last few trees, which say as much about the SQL as many."""
    rule = replace(rule, trees=replace(rule.trees, roots=rule.trees.roots[-count:]))
    return replace(rule, cutoff=np.median(rule.score(rows)) + 0.5)


def rule_of(solver, *problem, **options):
    return lambda: solver(*problem, **options).classifier


RULES = {
    "points": rule_of(fit, ICERM(sample(), MOVES), "additive"),
    "linear": rule_of(fit, ICERM(sample(), MOVES), "linear"),
    "costly": rule_of(fit, IAERM(sample(), COSTLY)),
    "trees": lambda: shortened(fit(IAERM(sample(), INFLATED), "trees").classifier, X, 40),
    "stored trees": lambda: replace(
        shortened(fit(ICERM(sample(), FEW), "trees").classifier, X), least_leaf=None
    ),
    "exact": rule_of(solve, ICERM(sample(60), FEW)),
    "paper": rule_of(
        solve,
        ICERM(sample(60), {n: MOVES[n] for n in ("age", "seen at", "home", "gain")}),
        extension="paper",
    ),
    "listed": rule_of(
        solve,
        IAERM(sample(60), {"gain": {"up": 2}, "select": "fixed", "cohort": "withhold"}),
    ),
    "scorecard": lambda: replace(
        solve(ICERM(sample(60), FEW, ermopt.Scorecards(1, max_columns=1))).classifier,
        weights=np.array([1, -2, 3, 9, -7, 11]),
        cutoff=-128_290.0,
    ),
    "mixture": rule_of(solve, FairERM(Sample(X[["age"]], X.age + 9 * Y > 50), gamma=0.2)),
    "graph": rule_of(
        solve,
        ICERM(Sample(X[["home"]].dropna(), X.home.dropna() > "e"), ermopt.Graph([("é", "e")])),
    ),
    "candidate": lambda: ColumnRule("insured"),
}


@cache
def made(name):
    return RULES[name]()


@cache
def new_rows(name):
    """The sample's own rows, rows at and beside every edge, and blank and unseen values."""
    rule, random = made(name), np.random.default_rng(1)
    new = pd.concat([X[:60], people(340, 1)[0]], ignore_index=True)
    new = new.astype({"age": float, "gain": float, "select": "Int64", "owner": "boolean"})
    terms = dict(zip(rule.columns, getattr(rule, "terms", ()), strict=False))
    for column in ("V1", DEBT, "age", "gain", "since", "seen at"):
        values, edges = X[column][:60].dropna(), getattr(terms.get(column), "edges", [])
        if values.dtype.kind == "M":
            moments = pd.to_datetime(np.rint(np.multiply(edges, 86_400e6)).astype(int), unit="us")
            edges = pd.Series(moments.tz_localize(values.dt.tz)) if len(edges) else values
            near = pd.concat([edges + pd.Timedelta(step, "us") for step in (-1, 0, 1)])
        else:
            edges = np.array([e for e in edges if abs(e) > 1e-300] or values, float)
            edges = edges[edges != 0]
            near = pd.Series([0, *edges, *np.nextafter(edges, -inf), *np.nextafter(edges, inf)])
        new.loc[60:259, column] = near.iloc[random.integers(len(near), size=200)].to_numpy()
    unseen = {"select": 99, "home": "boat", "area": "007", "cohort": START.date().replace(2019)}
    for column, value in unseen.items():
        new.loc[random.integers(260, 400, 25), column] = value
    new.loc[random.integers(260, 400, 25), "home"] = " own "
    new = new.astype({"insured": "boolean"})
    for column in MOVES.keys() - ({"insured"} if name == "candidate" else set()):
        new.loc[np.random.default_rng(list(column.encode())).integers(260, 400, 14), column] = None
    return new


def decided(database, rule, rows):
    database.load(rows)
    return database.select(rule.to_sql(database.dialect))[0].tolist()


@pytest.mark.parametrize("name", RULES)
def test_every_kind_of_rule_decides_as_predict_does(database, name):
    rule, new = made(name), new_rows(name)
    expected = rule.predict(new)
    assert 0 < expected.mean() < 1
    assert decided(database, rule, new) == expected.tolist()


@pytest.mark.parametrize(
    "name", ["points", "linear", "costly", "trees", "stored trees", "scorecard"]
)
def test_scores_are_exact_and_probabilities_close(database, name):
    rule, new = made(name), new_rows(name)
    expected = rule.outputs(new)
    database.load(new)
    found = database.select(*(f"2 * {rule.to_sql(database.dialect, n)}" for n in expected.names))
    assert (found[0] / 2).tolist() == expected["score"].numbers.tolist()
    if name != "scorecard":
        assert found[1] / 2 == pytest.approx(rule.probability(new), abs=1e-14)


def test_a_share_between_0_and_1_is_not_taken_for_a_flag(database):
    random = np.random.default_rng(0)
    rows = pd.DataFrame({"share": [0, 1, 1e-7, *random.random(200)]})
    labels = rows.share + 0.2 * random.normal(size=len(rows)) > 0.5
    moves = ermopt.Moves({"share": "overstate"}, ermopt.Budget(0.1))
    rule = fit(IAERM(ermopt.Sample(rows, labels), moves)).classifier
    assert (rule.terms[0].low, rule.terms[0].high) == (0, 1)
    new = pd.concat([rows, pd.DataFrame({"share": [-0.5, 1.5, np.nan]})], ignore_index=True)
    database.load(new)
    (scores,) = database.select(rule.to_sql(database.dialect, "score"))
    assert scores.tolist() == rule.score(new).tolist()


@pytest.mark.parametrize("model", ["linear", "additive"])
@pytest.mark.parametrize("outcome", ["tiers", "amounts"])
def test_tiers_and_amounts_are_those_of_predict(database, outcome, model):
    random = np.random.default_rng(0)
    rows = pd.DataFrame({"x": random.normal(size=300), "flag": random.random(300) < 0.5})
    merit = (rows.x + rows.flag + 0.3 * random.normal(size=300)).to_numpy()
    moves = dict.fromkeys(rows, "understate")
    if outcome == "tiers":
        problem = ermopt.TierERM(rows, np.abs(merit[:, None] - np.arange(3)), moves)
    else:
        problem = ermopt.AmountERM(rows, merit, moves)
    rule = fit(problem, model).classifier
    new = rows.assign(x=(3 * rows.x).mask(rows.index < 20))
    expected = rule.predict(new)
    assert len(set(expected)) > 2
    database.load(new)
    assert database.select(rule.to_sql(database.dialect))[0] == pytest.approx(expected, abs=1e-9)


def test_constants_and_far_probabilities(database):
    database.load(rows := X[:5])
    for accept in (0, 1):
        assert decided(database, Constant(bool(accept)), rows) == [accept] * 5
        certain = replace(made("points"), offset=1e4 if accept else -1e4)
        chances = database.select(certain.to_sql(database.dialect, "probability"))[0]
        assert chances == pytest.approx(accept)


@cache
def simple(model):
    random = np.random.default_rng(0)
    amounts = pd.DataFrame(random.integers(1, 60, (300, 2)), columns=["income", "debt"])
    amounts = amounts.assign(code=random.choice([0, 1, 2], 300), flag=random.choice([0, 1], 300))
    odds = (amounts.income - amounts.debt) / 9 + 2 * (amounts.code == 0) + 2 * amounts.flag - 1
    moves = {"income": "understate", "debt": "overstate", "code": "fixed", "flag": "understate"}
    problem = ICERM(Sample(amounts, odds + random.logistic(size=300) > 0), moves)
    rule = (solve(problem) if model == "exact" else fit(problem, model)).classifier
    return shortened(rule, amounts) if model == "trees" else rule, amounts[:30]


def or_failure(database, rule, rows):
    """Return the decisions; None if the engine fails, as a typed one may on a column of text."""
    try:
        return decided(database, rule, rows)
    except database.error:
        assert database.name == "postgres" or not database.dialect
        return None


@pytest.mark.parametrize("model", ["additive", "linear", "trees"])
def test_what_is_no_number_fails_or_is_a_blank(database, model):
    rule, rows = simple(model)
    junk = ["NA", "", "unknown", "9,000", "55k", "2024-01-01", "NaN", "inf", "-inf", None] * 3
    for column in rule.columns:
        blank = rule.predict(rows.assign(**{column: np.nan})).tolist()
        assert blank != rule.predict(rows).tolist()
        assert or_failure(database, rule, rows.assign(**{column: junk})) in (None, blank)
        odd = [np.nan] * 30 if database.name == "mysql" else [np.nan, inf, -inf] * 10
        table = pa.table(rows.drop(columns=column)).append_column(column, pa.array(odd))
        assert decided(database, rule, table) == blank
        if database.name == "sqlite" and not database.dialect:
            assert decided(database, rule, rows.drop(columns=column)) == blank
        else:
            with pytest.raises(database.error):
                decided(database, rule, rows.drop(columns=column))


@pytest.mark.parametrize("model", ["additive", "trees", "exact"])
def test_numbers_may_be_text_or_decimals_and_a_flag_a_boolean_or_a_count(database, model):
    rule, rows = simple(model)
    expected = rule.predict(rows).tolist()
    assert or_failure(database, rule, rows.astype(str)) in (
        [expected] if database.name == "sqlite" else [expected, None]
    )
    assert decided(database, rule, rows.map(lambda v: Decimal(f"{v}.00"))) == expected
    for flags in (rows.flag == 1, (rows.flag == 1).astype(str)):
        assert decided(database, rule, rows.assign(flag=flags)) == expected
    counts = rows.assign(flag=[-1, 0.5, 2] * 10)
    assert decided(database, rule, counts) == rule.predict(counts).tolist()


def test_a_cutoff_is_read_exactly(database):
    random = np.random.default_rng(0)
    cutoffs = [0.982238, 0.500222, 0.924012, 0.1 + 0.2, 2.0**53 + 2, -1 / 3, 1e22, 1e23, 1.5e-30]
    cutoffs += [*random.normal(size=20) * 10.0 ** random.integers(-40, 40, 20)]
    cutoffs += [*random.random(20).round(15)]
    values = np.concatenate([cutoffs, np.nextafter(cutoffs, -inf), np.nextafter(cutoffs, inf)])
    database.load(pd.DataFrame({"x": values}))
    found = database.select(*(Threshold("x", c).to_sql(database.dialect) for c in cutoffs))
    assert (found == (values >= np.array(cutoffs)[:, None])).all()


def test_a_code_for_a_blank_is_refused(database):
    rule, rows = Threshold("x", -20.0, (-9.0, 999.0)), pd.DataFrame({"x": [-30, -9, 0, 999, None]})
    assert decided(database, rule, rows) == [0, 0, 1, 0, 0]


@cache
def by_time(model):
    hours = np.arange(200) % 100
    times = pd.DataFrame({"at": START + pd.to_timedelta(hours, "h")})
    problem = ICERM(Sample(times, hours < 58), {"at": "overstate"})
    if model == "paper":
        return solve(problem, extension="paper").classifier, times["at"][:100]
    return fit(problem, model).classifier, times["at"][:100]


@pytest.mark.parametrize("model", ["paper", "additive", "linear"])
def test_a_time_may_have_any_type_or_spelling(database, model):
    rule, times = by_time(model)
    zoned = times.dt.tz_localize("UTC")
    forms = [times.astype(f"datetime64[{unit}]") for unit in ("s", "ms", "ns")]
    forms += [zoned, times.dt.date, times.astype(str), zoned.astype(str)]
    forms += [times.dt.strftime(f) for f in ("%Y-%m-%d", "%Y-%m-%dT%H:%M", "%Y-%m-%dT%H:%M:%SZ")]
    for form in forms:
        rows = pd.DataFrame({"at": form})
        assert decided(database, rule, rows) == rule.predict(rows).tolist(), form
    elsewhere = zoned.dt.tz_convert(timezone(-timedelta(hours=9, minutes=30))).astype(str)
    expected = rule.predict({"at": times}).tolist() if database.dialect == "sqlite" else [0] * 100
    assert decided(database, rule, pd.DataFrame({"at": elsewhere})) == expected
    junk = pd.DataFrame({"at": ["NA", "", "12/01/2024", "now", "0", "0000-00-00x", "yyyy-mm-dd"]})
    assert decided(database, rule, junk) == [0] * 7


@pytest.mark.parametrize(
    ("levels", "stored"),
    [
        (["True", "False"], [True, False]),
        (["True", "False"], [1, 0]),
        ([True, False], ["true", "FALSE"]),
        ([True, False], [1.0, 0.0]),
        (["021", "7"], [21, 7]),
        ([3, 4], ["3", "4"]),
        (["2024-01-01", "2024-02-01"], pd.to_datetime(["2024-01-01", "2024-02-01"], utc=True)),
        (["é", "x"], ["e\u0301", "x"]),
    ],
    ids=str,
)
def test_a_category_may_be_held_as_another_type(database, levels, stored):
    problem = ICERM(Sample({"c": levels}, [1, 0]), {"c": "fixed"})
    rule, rows = solve(problem, extension="paper").classifier, pd.DataFrame({"c": stored})
    assert rule.predict(rows).tolist() == [1, 0]
    found = or_failure(database, rule, rows)
    assert found == [1, 0] or (found is None and levels == [3, 4] and not database.dialect)


def test_a_hundred_columns(database):
    rule, rows = simple("additive")
    copies = range(25)
    features = [replace(f, name=f"{f.name}{k}") for k in copies for f in rule.encoding.features]
    wide = replace(
        rule,
        encoding=replace(rule.encoding, features=tuple(features)),
        terms=rule.terms * 25,
        baseline=None,
        cutoff=25 * rule.cutoff,
    )
    many = pd.concat([rows.add_suffix(str(k)) for k in copies], axis=1)
    assert decided(database, wide, many) == rule.predict(rows).tolist()
