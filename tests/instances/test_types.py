"""The same values give the same decisions, whatever type or file they come in."""

import datetime
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import ermopt
from ermopt import IAERM, ICERM, Free, InputError, Sample, Table, solve
from ermopt.instances.tables.decimals import add_as_decimals, widened

LEVELS = ["low", "mid", "high"]
DAYS = pd.to_datetime(["2020-01-01 01:00", "2020-01-08 01:00", "2020-01-15 01:01", None])
SPANS = pd.Series(DAYS - DAYS[0]) + pd.Timedelta(hours=1)


@pytest.mark.parametrize("exponent", [-40, -20, -12, -9, -2, 0, 3, 12, 40])
def test_limits_add_as_decimals_at_every_magnitude(exponent):
    random = np.random.default_rng(0)
    for digits in (1, 6, 11, 14):
        units = random.integers(-(10**digits), 10**digits, 200).tolist()
        for step in (7, -1, 10 ** (digits - 1) + 3):
            values, sums = ([float(f"{u + s}e{exponent}") for u in units] for s in (0, step))
            assert add_as_decimals(np.array(values), float(f"{step}e{exponent}")).tolist() == sums


def test_a_limit_is_not_rounded_past_where_floats_are_far_apart():
    assert add_as_decimals(np.array([2.0**53 + 2]), 1).tolist() == [2**53 + 2]
    assert add_as_decimals(np.array([2.0**60]), 256).tolist() == [2**60 + 256]


@pytest.mark.parametrize("kind", [list, np.array, pd.Series, pl.Series, pa.array])
def test_whole_numbers_that_would_merge_are_refused(kind):
    with pytest.raises(InputError, match="more digits than a float"):
        ICERM(Sample({"x": kind([2**53, 2**53 + 1])}, [0, 1]), ["understate"])
    assert solve(ICERM(Sample({"x": kind([2**53, 2**53 + 1])}, [0, 1]), ["fixed"])).objective == 0


@pytest.mark.parametrize("kind", [np.float16, np.float32])
def test_narrow_floats_keep_their_shortest_decimals(kind):
    bits = np.random.default_rng(0).integers(0, 256, 40_000, np.uint8)
    narrow = np.append(bits.view(kind), np.arange(0, 50, 0.1).astype(kind))
    narrow = narrow[np.isfinite(narrow)]
    wide = widened(narrow)
    assert (wide.astype(kind) == narrow).all()
    for shown, found in zip(narrow.astype(str), wide.tolist(), strict=True):
        assert len(Decimal(repr(found)).normalize().as_tuple().digits) <= max(
            len(Decimal(shown).normalize().as_tuple().digits), 5 * (kind is np.float16)
        )
    assert widened(np.array([0.7, 1e-20, 123456.7], np.float32)).tolist() == [0.7, 1e-20, 123456.7]


@pytest.mark.parametrize(
    "column",
    [
        pd.Series(DAYS),
        pd.Series(DAYS).dt.tz_localize("Asia/Tokyo"),
        DAYS.to_numpy(),
        pl.Series([datetime.date(2020, 1, d) for d in (1, 9, 10)] + [None]),
        pa.array(pd.Series(DAYS)),
        ["2020-01-01", "2020-01-01T05:00:00Z", "2021-01-01", ""],
        SPANS,
        pl.Series([datetime.timedelta(days=d) for d in (2, 10, 100)] + [None]),
        pd.Categorical([*LEVELS, None], LEVELS, ordered=True),
        pd.Series(pd.Categorical([3, 2, 1, None], [3, 2, 1], ordered=True)),
        pl.Series([*LEVELS, None], dtype=pl.Enum(LEVELS)),
        pa.array(pd.Categorical([*LEVELS, None], LEVELS, ordered=True)),
        np.ma.masked_array([1, 2, 3, 9], [0, 0, 0, 1]),
        pa.array([1, 2, 3, None]),
        ["5%", "10.5 %", "100%", None],
    ],
)
def test_a_typed_column_keeps_its_order_and_its_blanks(column):
    assert Table.of({"x": column}).row(3) == {"x": None}
    rule = solve(ICERM(Sample({"x": column}, [0, 1, 1, 0]), ["understate"])).classifier
    assert rule.predict({"x": column}).tolist() == [0, 1, 1, 0]
    (change,) = ermopt.explain(rule, {"x": column}).improvements
    assert rule.predict({"x": [change["x"][1]]})[0]


@pytest.mark.parametrize("column", [pd.Series(DAYS), SPANS])
def test_limits_on_times_are_in_days(column):
    def error(rows):
        sample = Sample({"x": column[rows]}, [0, 1])
        return solve(IAERM(sample, [{"up": 7}], Free("observed"))).objective

    assert (error([0, 1]), error([1, 2])) == (0.5, 0)


def test_a_number_is_not_taken_for_a_date():
    rule = solve(ICERM(Sample({"x": DAYS}, [0, 1, 1, 0]), ["understate"])).classifier
    with pytest.raises(InputError, match="20200101 is not a date"):
        rule.predict({"x": [20200101]})


def test_frames_csv_and_parquet_agree(tmp_path):
    frame = pd.DataFrame(
        {
            "single": np.array([0.1, 0.7, 1e-8, np.nan], np.float32),
            "moment": DAYS,
            "day": DAYS.normalize(),
            "zoned": DAYS.tz_localize("Asia/Tokyo"),
            "span": SPANS,
            "back": -SPANS,
        }
    )
    expected = Table.of(frame).to_dict()
    assert expected["single"] == [0.1, 0.7, 1e-8, None]
    frame.to_parquet(tmp_path / "pandas.parquet")
    pl.from_pandas(frame).write_parquet(tmp_path / "polars.parquet")
    for name in ("pandas", "polars"):
        assert ermopt.read_table(tmp_path / f"{name}.parquet").to_dict() == expected
    assert (
        Table.of(pa.table(frame)).to_dict() == Table.of(pl.from_pandas(frame)).to_dict() == expected
    )
    frame.to_csv(tmp_path / "t.csv", index=False)
    encoding = ICERM(Sample(frame, [0, 1, 1, 0]), ["understate"] * 6).relation
    found = encoding.values(ermopt.read_table(tmp_path / "t.csv"))
    np.testing.assert_array_equal(found, encoding.values(frame)[:3])  # the last row is empty


def test_codes_that_differ_only_as_text_are_refused():
    codes = ["1.1", "1.10"]
    for move in ("fixed", "withhold"):
        with pytest.raises(InputError, match=r"'1\.1', '1\.10' spell one number"):
            ICERM(Sample({"x": codes}, [0, 1]), [move])
    with pytest.raises(InputError, match="spell one number"):
        ermopt.decompose([0, 1], [0, 1], codes)
    amounts = {"move": "fixed", "categorical": False}
    assert solve(ICERM(Sample({"x": codes}, [0, 1]), [amounts])).objective == 0.5


def test_named_moves_need_named_columns():
    with pytest.raises(InputError, match=r"list of moves.*set_output"):
        ICERM(Sample(np.eye(2), [0, 1]), {"debt": "overstate", "income": "understate"})


@pytest.mark.parametrize("names", [[1, 0], [0, 1], [2020, 2019], ["x1", "x0"]])
def test_column_names_are_not_positions(names):
    loans = ermopt.examples.loans(300)
    frame = pd.DataFrame(dict(zip(names, loans.sample.X.to_dict().values(), strict=True)))
    moves = {names[1]: "overstate", names[0]: "understate"}
    rule = solve(ICERM(Sample(frame, loans.sample.y), moves)).classifier
    for X in (frame, frame[names[::-1]], frame.to_numpy(), {n: frame[n] for n in names[::-1]}):
        assert (rule.predict(X) == solve(loans).classifier.predict(loans.sample.X)).all()


X, OTHER = pd.DataFrame({"x": [1, 2]}), pd.Series([1, 0], index=[1, 0])


@pytest.mark.parametrize(
    "call",
    [
        lambda: Sample(X, OTHER),
        lambda: Sample(X, [0, 1], OTHER),
        lambda: Sample(X, [0, 1], groups=OTHER.to_frame()),
        lambda: Sample({"a": X["x"], "b": OTHER}, [0, 1]),
        lambda: ICERM(Sample(X, [0, 1]), ["fixed"], must_accept=OTHER),
        lambda: ICERM(Sample(X, [0, 1]), ["fixed"], ermopt.Finite({"h": OTHER})),
        lambda: ermopt.audit(ICERM(Sample(X, [0, 1]), ["fixed"]), OTHER),
        lambda: ermopt.generalized_entropy(X["x"] > 1, OTHER),
        lambda: ermopt.ICClassifier().fit(X, OTHER),
        lambda: ermopt.ICClassifier().fit(X, [0, 1]).score(X, OTHER),
    ],
)
def test_another_index_is_not_paired_by_position(call):
    with pytest.raises(InputError, match=r"another index.*to_numpy"):
        call()
