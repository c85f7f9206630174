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


def table(tmp_path, content, name="t.csv", **dialect):
    (tmp_path / name).write_text(content)
    return read_table(tmp_path / name, **dialect).to_dict()


@pytest.mark.parametrize(
    ("content", "message", "cure"),
    [
        ("a;b\n1,5;2,5\n3,5;4,5\n", 'delimiter = ";"', {"delimiter": ";"}),
        (
            "  a   b\n1.5 2.5\n 3.5\t 4.5 \n".replace("\t", ""),
            'delimiter = " "',
            {"delimiter": " "},
        ),
        ("1.5,2.5\n3.5,4.5\n", "no header", {"names": ["a", "b"]}),
    ],
)
def test_a_layout_in_doubt_is_refused_and_its_key_cures_it(tmp_path, content, message, cure):
    with pytest.raises(InputError, match=message):
        table(tmp_path, content)
    assert table(tmp_path, content, **cure) == {"a": [1.5, 3.5], "b": [2.5, 4.5]}


def test_tabs_between_cells_that_all_hold_commas(tmp_path):
    content = "name, first\tcity, state\nLi, An\tReno, NV\nFox, Jo\tWaco, TX\n"
    with pytest.raises(InputError, match="delimiter"):
        table(tmp_path, content)
    assert table(tmp_path, content, delimiter="tab")["city, state"] == ["Reno, NV", "Waco, TX"]
    assert table(tmp_path, content, "t.TSV")["city, state"] == ["Reno, NV", "Waco, TX"]


@pytest.mark.parametrize(
    "content", ["a,x\nb,x\na,y\n", "2020-01-01,a\n2020-01-02,b\n", "39, ?, a\n50, 7, b\n38, 8, c\n"]
)
def test_a_first_row_like_the_others_is_no_header(tmp_path, content):
    with pytest.raises(InputError, match="no header"):
        table(tmp_path, content)


def test_a_header_of_numbers_is_found_by_name(tmp_path):
    assert table(tmp_path, "2019,2020\n1,2\n", columns=["2020"]) == {"2020": [2]}


def test_percentages(tmp_path):
    assert table(tmp_path, "a;b\n10,5 %;1\n7%;2\n")["a"] == [10.5, 7]
    with pytest.raises(InputError, match="share or a percentage"):
        table(tmp_path, "a,b\n10%,1\n0.07,2\n")


@pytest.mark.parametrize("name", ["t.arff", "t.csv"])
def test_another_format_is_named(tmp_path, name):
    with pytest.raises(InputError, match="ARFF"):
        table(tmp_path, "@relation r\n@attribute a numeric\n@data\n1\n", name)


@pytest.mark.parametrize(
    ("content", "rows"),
    [
        ("a,b\n1,2\n\n\n3,4\n\n", [2, 5]),
        ("\ufeff\n\nTitle\n\na,b\r\n\r\n1,2\r\n,\r\n \r\n3,4", [7, 10]),
        ('a,b\n1,"x\n\n""y"""\n\n3,5" nail\n\n4,z\n', [2, 4, 6]),
        ("sep=;\na;b\n\n1;2\n", [3]),
        ("a\n1\n\n2\n", [2, 4]),
    ],
)
def test_rows_are_numbered_as_in_a_spreadsheet(tmp_path, content, rows):
    (tmp_path / "t.csv").write_bytes(content.encode())
    assert read_table(tmp_path / "t.csv", ["a"])["a"].origin.rows.tolist() == rows


def test_row_numbers_of_other_kinds_of_file(tmp_path):
    book = openpyxl.Workbook()
    book.active["B3"], book.active["B4"], book.active["B7"] = "a", 1, 2
    book.save(tmp_path / "t.xlsx")
    assert read_table(tmp_path / "t.xlsx")["a"].origin.rows.tolist() == [4, 7]
    pd.DataFrame({"a": [1, 2]}).to_parquet(tmp_path / "t.parquet")
    assert read_table(tmp_path / "t.parquet")["a"].origin.rows.tolist() == [2, 3]
    (tmp_path / "e.csv").write_text("# edges\nfrom,to\n1,2\n# more\n2,3\n")
    assert read_table(tmp_path / "e.csv", ["from", "to"])["to"].origin.rows.tolist() == [3, 5]
    with pytest.raises(InputError, match="row 4 has fewer"):
        table(tmp_path, "a,b\n1,2\n\n3\n")


@pytest.mark.parametrize(
    ("cell", "thousands"),
    [
        ("1,234,567.5", ","),
        ("12,34,567.5", ","),
        ("1.234.567,5", "."),
        ("1\u202f234\u00a0567,5", " "),
        ("1'234'567.5", "'"),
    ],
)
def test_an_error_names_thousands_and_that_reads_the_number(tmp_path, cell, thousands):
    (tmp_path / "t.csv").write_text(f"a;b\n{cell};x,y.z\n12;w\n", encoding="utf-8")
    with pytest.raises(InputError, match=f'row 2.*set thousands = "{thousands}"'):
        read_table(tmp_path / "t.csv", delimiter=";")["a"].numeric()
    found = read_table(tmp_path / "t.csv", delimiter=";", thousands=thousands)
    assert found.to_dict() == {"a": [1234567.5, 12], "b": ["x,y.z", "w"]}


def test_thousands_changes_no_other_number(tmp_path):
    assert table(tmp_path, 'a,b\n"1,5",1\n', thousands=",")["a"] == ["1,5"]
    frame = pd.DataFrame({"a": [1.234], "b": ["1.234"]})
    frame.to_excel(tmp_path / "t.xlsx", index=False)
    frame.astype({"a": "float32"}).to_parquet(tmp_path / "t.parquet")
    for name in ("t.xlsx", "t.parquet"):
        assert read_table(tmp_path / name, thousands=".").to_dict() == {"a": [1.234], "b": [1234]}


@pytest.mark.parametrize(
    ("cell", "date_format"),
    [
        ("1/2/2024", "%d/%m/%Y"),
        ("02/01/24", "%m/%d/%y"),
        ("1 Feb 2024", "%d %b %Y"),
        ("20240201", "%Y%m%d"),
        ("01022024", "%d%m%Y"),
    ],
)
def test_date_format_reads_dates_and_leaves_the_rest(tmp_path, cell, date_format):
    content = f"day,amount,code\n{cell},20240201,01022024\nNA,202411,x\n"
    assert table(tmp_path, content, date_format=date_format) == {
        "day": ["2024-02-01", None],
        "amount": [20240201, 202411],
        "code": ["01022024", "x"],
    }


@pytest.mark.parametrize(
    "setting",
    [
        {"thousands": "x"},
        {"thousands": ",", "decimal": ","},
        {"date_format": "DD/MM/YYYY"},
        {"date_format": "%d/%M/%Y"},
        {"date_format": "%Y%Y"},
        {"date_format": "%d/%m"},
    ],
)
def test_a_setting_that_cannot_work_is_refused(tmp_path, setting):
    with pytest.raises(InputError, match=next(iter(setting))):
        table(tmp_path, "a\n1\n", **setting)
