import openpyxl
import pandas as pd
import pytest

from ermopt import InputError, read_table

CLEAN = {"income": [1.5, None, 3], "zip": ["007", "#DIV/0!", "a,b"]}
TEXT = 'income,zip\n1.5,007\n,#DIV/0!\n3,"a,b"\n'


def read(tmp_path, content, name="t.csv", **dialect):
    (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return read_table(tmp_path / name, list(CLEAN), **dialect).to_dict()


@pytest.mark.parametrize(
    "content",
    [
        TEXT,
        TEXT.replace("\n", "\r\n", 2),
        "\ufeff" + TEXT.replace("\n", "\r\n"),
        "Loans in 2026,\n,\n" + TEXT + ",\n\n",
        "Loans in 2026\n\n" + TEXT,
        "income\tzip\n1.5\t007\nNA\t#DIV/0!\n3\ta,b",
        "sep=;\nincome;zip\n1,5;007\n#N/A;#DIV/0!\n3;a,b\n",
        ' INCOME ,Zip\n 1.5 ,007\n\nn/a, #DIV/0!\n3.0,"a,b"\n',
        'zip,income,\n007,1.5,\n#DIV/0!,,\n"a,b",3,\n',
    ],
)
def test_a_file_as_people_save_it(tmp_path, content):
    assert read(tmp_path, content) == CLEAN


def test_parquet_excel_encodings_and_odd_names(tmp_path):
    import polars

    polars.DataFrame(CLEAN, strict=False).write_parquet(tmp_path / "t.parquet")
    assert read_table(tmp_path / "t.parquet").to_dict() == CLEAN
    pd.DataFrame(CLEAN).replace("#DIV/0!", "x").to_excel(
        tmp_path / "t.xlsx", startrow=2, index=False
    )
    assert read_table(tmp_path / "t.xlsx").to_dict() == CLEAN | {"zip": ["007", "x", "a,b"]}
    assert read(tmp_path, TEXT.encode("utf-16"), encoding="utf-16") == CLEAN
    (tmp_path / "t1.csv").write_text("income,zip\n9,9\n")
    assert read(tmp_path, TEXT, name="t[1].csv") == CLEAN


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "empty"),
        ("income,zip\n", "no rows"),
        ("incme,zip\n1,2\n", "did you mean 'incme'"),
        ("income,zip,Income \n1,2,3\n".replace("income", "INCOME"), "2 columns called"),
        ("income,zip\n1,2\n3\n4,5\n", "row 3 has fewer cells"),
        ("income,zip\n1,2\n3,4,5\n", "row 3 has a cell under no header"),
        ("income;zip\n1.234;2\n", "decimal mark"),
        ('income,zip\n1,"a\n2,b\n', "unclosed quote"),
        ("income,zip\n1,Zürich\n".encode("latin-1"), "encoding"),
        (TEXT.encode("utf-16"), "encoding"),
    ],
)
def test_a_doubtful_file_is_refused_with_its_cause(tmp_path, content, message):
    with pytest.raises(InputError, match=message):
        read(tmp_path, content)


def test_an_error_gives_the_row_that_a_spreadsheet_shows(tmp_path):
    (tmp_path / "t.csv").write_text("Title,\n,\nincome,zip\n1,2\n,\nlots,3\n")
    with pytest.raises(InputError, match=r"t\.csv, column 'income', row 6: 'lots' is not a number"):
        read_table(tmp_path / "t.csv", ["income"])["income"].numeric()


def test_a_workbook_with_two_sheets_must_name_one(tmp_path):
    book = openpyxl.Workbook()
    for sheet, value in ((book.active, 1), (book.create_sheet("new"), 2)):
        sheet.append(["a"])
        sheet.append([value])
    book.save(tmp_path / "t.xlsx")
    with pytest.raises(InputError, match="set sheet"):
        read_table(tmp_path / "t.xlsx")
    assert read_table(tmp_path / "t.xlsx", sheet="new").to_dict() == {"a": [2]}


def test_an_error_or_an_uncalculated_formula_in_a_workbook_is_no_blank(tmp_path):
    book = openpyxl.Workbook()
    for row in (["a", "b"], ["#REF!", 1], ["=1+1", 2], [None, 3]):
        book.active.append(row)
    book.save(tmp_path / "t.xlsx")
    assert read_table(tmp_path / "t.xlsx").to_dict()["a"] == ["#REF!", "=1+1", None]
