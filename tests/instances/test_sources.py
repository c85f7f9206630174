"""A rule reads new rows by the types that it was fitted with, wherever they come from."""

import datetime
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from pyarrow import parquet

import ermopt
from ermopt import ICERM, InputError, Sample, Table, read_table, solve
from ermopt.formulations.stored.schema import record
from ermopt.instances.reporting.features import Feature


def rule_for(X, move):
    """Fit the rule that approves the first of two rows."""
    return solve(ICERM(Sample(X, [1, 0]), {"x": move})).classifier


def as_file(folder, *cells, **dialect):
    (folder / "t.csv").write_text("x,id\n" + "".join(f"{cell},0\n" for cell in cells))
    return read_table(folder / "t.csv", ["x"], **dialect)


def sources(folder, cells):
    frame = pd.DataFrame({"x": cells})
    frame.to_csv(folder / "t.csv", index=False)
    frame.to_parquet(folder / "t.parquet")
    files = [read_table(folder / name, ["x"]) for name in ("t.csv", "t.parquet")]
    return [frame, pl.from_pandas(frame), pa.table(frame), *files]


@pytest.mark.parametrize("move", ["withhold", "fixed", "understate"])
@pytest.mark.parametrize(
    "cells",
    [
        [True, False],
        ["021", "007"],
        pd.to_datetime(["2024-03-01 05:00", "2024-02-01 00:00"]).tz_localize("Asia/Tokyo"),
        pd.to_timedelta(["3 days", "4 hours"]),
    ],
)
def test_every_source_reads_the_same_as_every_other(tmp_path, cells, move):
    tables = sources(tmp_path, cells)
    for fitted in tables:
        encoding = ICERM(Sample(fitted, [1, 0]), {"x": move}).relation
        for new in tables:
            assert encoding.values(new).tolist() == encoding.values(fitted).tolist()
            assert not encoding.unseen_rows(new).any()


def test_booleans_in_any_case(tmp_path):
    for X in (as_file(tmp_path, "True", "False"), {"x": [True, False]}):
        assert rule_for(X, "withhold").predict(as_file(tmp_path, "false", "TRUE", 1)).tolist() == [
            0,
            1,
            1,
        ]
    ordered = rule_for({"x": [True, False]}, {"move": "understate", "order": ["false", "true"]})
    assert ordered.predict({"x": [False, True]}).tolist() == [0, 1]
    with pytest.raises(InputError, match="row 3: 'TRUE' is not a number"):
        rule_for({"x": [50, 20]}, "understate").predict(as_file(tmp_path, 60, "TRUE"))


@pytest.mark.parametrize("move", ["withhold", {"move": "understate", "order": ["EU", "NA"]}])
def test_na_is_a_category_if_it_was_one(tmp_path, move):
    rule = rule_for({"x": ["NA", "EU"]}, move)
    new = as_file(tmp_path, "EU", "NA", "", "null")
    assert rule.predict(new).tolist() == [0, 1, 0, 0]
    assert rule.predict(new.take(np.array([1, 2]))).tolist() == [1, 0]


def test_a_word_is_a_blank_if_it_was_one(tmp_path):
    solution = solve(ICERM(Sample(as_file(tmp_path, "?", 5, blanks=["?"]), [1, 0]), ["fixed"]))
    ermopt.save(solution, tmp_path / "rule.json")
    rule = ermopt.load_solution(tmp_path / "rule.json").classifier
    assert rule.predict({"x": ["?", None, 5]}).tolist() == [1, 1, 0]


def test_codes_that_lost_digits_are_matched_only_beyond_doubt():
    rule = rule_for({"x": ["021", "606"]}, "withhold")
    assert rule.predict({"x": [21, 606]}).tolist() == [1, 0]
    assert rule.encoding.unseen_rows({"x": [21, "0021"]}).tolist() == [False, True]
    with pytest.raises(InputError, match="row 0: 21 may stand for '0021', '021'"):
        rule_for({"x": ["021", "0021"]}, "withhold").predict({"x": [21]})
    with pytest.raises(InputError, match="may stand for"):
        rule_for({"x": [2**60 + 1, 5]}, "withhold").predict({"x": [float(2**60)]})
    nodes = solve(ICERM(Sample({"x": ["021", "a"]}, [1, 0]), ermopt.Graph([("021", "a")])))
    assert nodes.classifier.predict({"x": [21]}).tolist() == [1]


@pytest.mark.parametrize("move", ["withhold", "fixed", "understate"])
@pytest.mark.parametrize("cell", ["01/03/2024", 45352])
def test_a_date_that_is_not_read_is_no_new_category(tmp_path, move, cell):
    rule = rule_for({"x": ["2024-03-01", "2024-02-01"]}, move)
    with pytest.raises(InputError, match=r"row 2.*set date_format"):
        rule.predict(as_file(tmp_path, cell))
    assert rule.predict(as_file(tmp_path, "01/03/2024", date_format="%d/%m/%Y")).tolist() == [1]


@pytest.mark.parametrize("cells", [[1, 2], ["a", "b"]])
def test_a_new_category_in_a_withheld_column_is_unseen(tmp_path, cells):
    ermopt.save(solve(ICERM(Sample({"x": cells}, [1, 0]), ["withhold"])), tmp_path / "rule.json")
    rule = ermopt.load_solution(tmp_path / "rule.json").classifier
    new = {"x": [*cells, None, 7, "other"]}
    assert rule.predict(new)[[0, 1, 2, 4]].tolist() == [1, 0, 0, 0]
    assert rule.encoding.unseen_rows(new).tolist() == [False, False, False, True, True]


def test_withheld_amounts_are_not_categories():
    rule = rule_for({"x": [1.5, 2.5]}, "withhold")
    assert not rule.encoding.unseen_rows({"x": [9.5]}).any()
    with pytest.raises(InputError, match="not a number"):
        rule.predict({"x": ["lots"]})


def test_a_stored_column_without_the_added_keys_is_written_as_it_was():
    codec = record(Feature)
    tree = codec.write(rule_for({"x": [1, 2]}, "withhold").encoding.features[0])
    del tree["blank_words"], tree["categories"]
    assert codec.write(codec.read(tree)) == tree


@pytest.mark.parametrize(
    ("cell", "kind", "expected"),
    [
        ("a", pa.string_view(), "a"),
        (b"a", pa.binary_view(), "a"),
        ("a", pa.large_string(), "a"),
        ("a", pa.dictionary(pa.int8(), pa.string()), "a"),
        (Decimal("1.10"), pa.decimal128(5, 2), 1.1),
        (np.float16(0.1), pa.float16(), 0.1),
        (2**64 - 1, pa.uint64(), str(2**64 - 1)),
        (
            datetime.datetime(2024, 2, 1, 3, tzinfo=datetime.UTC),
            pa.timestamp("ns", "Asia/Tokyo"),
            "2024-02-01 03:00:00",
        ),
    ],
)
def test_arrow_types_in_every_library(tmp_path, cell, kind, expected):
    arrow = pa.table({"x": pa.array([cell, None], kind)})
    parquet.write_table(arrow, tmp_path / "t.parquet")
    frames = arrow, pl.DataFrame(arrow), arrow.to_pandas(types_mapper=pd.ArrowDtype)
    for table in (*map(Table.of, frames), read_table(tmp_path / "t.parquet")):
        assert table.take(np.array([1, 0])).to_dict() == {"x": [None, expected]}


@pytest.mark.parametrize(
    "column",
    [
        pl.Series([1, 2**60 + 1, None], dtype=pl.Int128),
        pl.Series([1, 2**60 + 1, None], dtype=pl.UInt128),
        pd.Series(pd.Categorical([1, 2**60 + 1, None])),
    ],
)
def test_long_integers_keep_their_digits(column):
    assert Table.of({"x": column}).to_dict() == {"x": [1, str(2**60 + 1), None]}


@pytest.mark.parametrize("move", ["understate", "withhold"])
def test_bands_are_the_same_beside_a_blank(move):
    rule = rule_for({"x": pd.cut([15, 5], [0, 10, 20])}, move)
    assert rule.predict({"x": pd.cut([5, 15, np.nan], [0, 10, 20])}).tolist() == [0, 1, 0]
