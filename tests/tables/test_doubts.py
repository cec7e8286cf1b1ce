"""Files that can be misread: each gives the right values, or an error that names the option to give."""

import gzip
import warnings
from decimal import Decimal

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from workbench import BARTRegressor, load, load_dataset, read_table
from workbench.tables import TableWarning
from workbench.tables.columns import Column
from workbench.tables.encode import encode, learn_columns

NAN = np.nan
STAFF = "name,age,dept,pay\nAnn,31,sales,10.5\nBo,45,art,20.25\nCy,28,art,30\n"
WORDS = "name,town,dept,room\nAnn,Ayr,sales,a\nBo,Ely,art,b\nCy,Ely,art,c\n"
SERIES = "name,10,20,30\na,1,2,3\nb,4.5,6,7\n"
pytestmark = pytest.mark.filterwarnings("error")


@pytest.fixture
def read(tmp_path):
    def read(text, name="a.csv", **options):
        (tmp_path / name).write_bytes(text.encode() if isinstance(text, str) else text)
        return read_table(tmp_path / name, **options)

    return read


def column(cells):
    return "x;y\n" + "".join(f"{cell};a\n" for cell in cells)


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["1.200,-", "950,-", "-3,--", "7,\u2013 €"], [1200, 950, -3, 7]),
        (["CHF 1'200.-", "5-"], [1200, -5]),
        ([" $ (300.00)", " $ -   ", " $ 1,200.50 ", "-$5", "$-7"], [-300, 0, 1200.5, -5, -7]),
        (["(3,50) €", "- €", "(2 €)"], [-3.5, 0, -2]),
        (["950 €", "1.200 €", "1.250.000 €"], [950, 1200, 1_250_000]),
        (["1.234E+05", "2"], [123_400, 2]),
        (["19.01%", "1e3%"], [0.1901, 10]),
        (
            ["14-Mar-70", "14/03/70", "14 March 68"],
            pd.to_datetime(["1970-03-14", "1970-03-14", "2068-03-14"]),
        ),
        (["1.3.24", "2.3.24", "14.3.24"], pd.to_datetime(["2024-03-01", "2024-03-02", "2024-03-14"])),
        (["01/2024", "2023/12", "Feb-2024"], pd.to_datetime(["2024-01", "2023-12", "2024-02"])),
        (["Jan-24", "Dec-70"], pd.to_datetime(["2024-01", "1970-12"])),
        (["1960 Jan", "1960-Feb"], pd.to_datetime(["1960-01", "1960-02"])),
        (["1:30 PM", "12:05 am", "12:00:01 PM"], pd.to_timedelta(["13:30:00", "00:05:00", "12:00:01"])),
    ],
)
def test_cells_as_people_write_them(read, cells, expected):
    assert read(column(cells))["x"].tolist() == list(expected)


def test_a_percentage_is_the_nearest_float(read):
    cells = [f"{n / 100:.2f}" for n in np.random.default_rng(0).integers(-(10**5), 10**5, 500)]
    assert read(column(f"{cell}%" for cell in cells))["x"].tolist() == [
        float(Decimal(c) / 100) for c in cells
    ]


def test_what_may_be_a_version_number_is_asked_about(read):
    with pytest.raises(ValueError, match=r"either way round.*`day_first`"):
        read(column(["1.3.24", "2.3.24"]))
    assert read(column(["1.3.24", "2.3.24"]), day_first=True)["x"][0] == pd.Timestamp("2024-03-01")


@pytest.mark.parametrize(
    "cell", ["24-Jan", "Jan 24", "01.2024", "01-2024", "2024-Q1", "Q1 2024", "1:30 p.m."]
)
def test_dates_that_are_not_read_are_pointed_out(read, cell):
    with pytest.warns(TableWarning, match="in column 'x' are not read as dates.*`categorical`"):
        read(column([cell]))
    assert read(column([cell]), categorical="x")["x"][0] == cell
    assert read(column(["May", "June"]))["x"][0] == "May"


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("cell", ["1:30 PM", "1:30pm", "13:30", "1:30:00 PM"])
def test_times_that_are_read_give_no_warning(read, cell):
    assert read(column([cell]))["x"][0] == pd.Timedelta("13:30:00")


def test_one_column_may_have_bare_decimal_commas(read):
    assert read("price\n1.200,-\n950,-\n3,5\n")["price"].tolist() == [1200, 950, 3.5]
    assert read("price\n1.250\n")["price"][0] == 1.25


def test_lists_that_pass_for_decimals_are_asked_about(read):
    text = 'x,rooms\n1.125,"1,2"\n2.5,"3,4"\n'
    with pytest.raises(ValueError, match=r"Column 'rooms' holds '1,2'.*`categorical`.*`decimal`"):
        read(text)
    assert read(text, decimal=",").iloc[0].tolist() == [1.125, 1.2]
    assert read(text, categorical="rooms").iloc[0].tolist() == [1.125, "1,2"]


def test_a_line_may_be_longer_than_a_cell_may(read):
    assert read("a,b\n" + ",".join(["x" * 70_000] * 2) + "\n").shape == (1, 2)


@pytest.mark.parametrize(
    ("text", "as_point", "as_comma"),
    [
        (column(["1.200 €", "950 €", "250.000 €"]), 1.2, 1200),
        ("x,y\n1.200 €,a\n950 €,b\n", 1.2, 1200),
        ("x;y\n1.200 €;1.5\n950 €;2\n", 1.2, 1200),
        ("x\n1,200\n3,400\n", 1200, 1.2),
        (column(["1.200", "3"]), 1.2, 1200),
        ("x;y\n1,725;7.5%\n", 1725, 1.725),
        ('x,y\n1.125,"1,2"\n2.250,"3,4"\n', 1.125, 1125),
        ("x;y\n1.125;1,2\n2.250;3,4\n", 1.125, 1125),
        ("x\ty\n1.125\t1,2\n2.250\t3,4\n", 1.125, 1125),
    ],
)
def test_a_mark_in_doubt_needs_decimal(read, text, as_point, as_comma):
    with pytest.raises(ValueError, match=r"Column 'x'.*`decimal`"):
        read(text)
    assert [read(text, decimal=mark)["x"][0] for mark in ".,"] == [as_point, as_comma]


@pytest.mark.parametrize(
    ("trained", "new"), [(column(["0,5"]), "x,y\n1.250,a\n"), ("x,y\n0.5,a\n", column(["1,250"]))]
)
def test_training_does_not_settle_a_file_from_another_country(read, trained, new):
    with pytest.raises(ValueError, match=r"Column 'x'.*`decimal`"):
        read(new, columns=learn_columns(read(trained)))


@pytest.mark.parametrize(
    ("trained", "new", "points", "fraction"), [("5%", "19.01", 0.1901, 19.01), ("5", "19.01%", 19.01, 0.1901)]
)
def test_percent_signs_on_one_side_only(read, trained, new, points, fraction):
    columns = learn_columns(read(column([trained])))
    with pytest.raises(ValueError, match=r"Column 'x'.*`percent`"):
        read(column([new]), columns=columns)
    for X in (read(column([new])), pd.DataFrame({"x": [new], "y": ["a"]})):
        with pytest.raises(ValueError, match=r"olumn 'x'.*`percent`"):
            encode(columns, X)
    for percent, expected in (("points", points), ("fraction", fraction)):
        assert encode(columns, read(column([new]), columns=columns, percent=percent))[0, 0] == expected


def test_percentages_where_nothing_is_recorded(read, tmp_path):
    with pytest.raises(ValueError, match=r"unknown scale.*`percent`"):
        read(column(["5%"]), columns=[Column("x")])
    for percent, expected in (("points", 5), ("fraction", 0.05)):
        assert read(column(["5%"]), columns=[Column("x")], percent=percent)["x"][0] == expected
    columns, plain = [Column("x", percent=True)], pd.DataFrame({"x": [5.0]})
    assert encode(columns, plain / 100) == 0.05
    for X in (plain, {"x": 5}):
        with pytest.raises(ValueError, match=r"5% as 0.05.*'5%' or '500%'.*`percent`"):
            encode(columns, X)
    assert encode(columns, {"x": "500%"}) == encode(columns, read("x\n500%\n")) == 5
    plain.to_parquet(tmp_path / "a.parquet")
    assert read_table(tmp_path / "a.parquet", columns=columns, percent="points")["x"][0] == 0.05


def test_a_saved_model_remembers_percent_signs_and_missing_words(read, tmp_path):
    table = read("rate,n\n5%,Unknown\n7%,-999.0\n9%,3\n", missing=["unknown", -999])
    assert_array_equal(table["n"], [NAN, NAN, 3])
    BARTRegressor(n_trees=1, n_burn=1, n_draws=2, n_chains=1, progress=False).fit(table, [1, 2, 3]).save(
        tmp_path / "m"
    )
    columns = load(tmp_path / "m").columns_
    assert_array_equal(read("rate,n\n5%,-999\nUNKNOWN,1\n", columns=columns), [[0.05, NAN], [NAN, 1]])
    with pytest.raises(ValueError, match="trained on percentages"):
        read("rate,n\n5,1\n", columns=columns)


def test_missing_words_reach_labels_and_typed_columns(read, tmp_path):
    assert read("a,b\nx,1\nUnknown,2\n", missing="Unknown")["a"].isna().tolist() == [False, True]
    pd.DataFrame({"n": [-9, 1], "c": pd.Categorical(["?x", "a"])}).to_parquet(tmp_path / "a.parquet")
    assert read_table(tmp_path / "a.parquet", missing=[-9, "?x"]).isna().values.tolist() == [[1, 1], [0, 0]]
    with pytest.raises(ValueError, match=r"also 'Unknown'.*`missing`"):
        read("a\n1\n2\nUnknown\n")


@pytest.mark.parametrize(
    ("above", "table"),
    [
        ("Staff list,,Checked by,the office\n", STAFF),
        ("Staff list,,Checked by,the office\n\n", WORDS),
        ("Staff, by age, spring\n", STAFF),
        ("Staff, by age, spring, 2024\n", STAFF),
        ("Staff,by age,by pay,by room,spring\n", STAFF),
        ("Staff, by town, by room, spring\n\n", WORDS),
        ("Exported,2024-01-01\nBy,Ann\n", "a,b,c\n1,2,3\n4,5,7\n8,9,9\n"),
        ("Sales by town\nBy the office\nIn the spring\n\n", "a,b\n1,2\n"),
        ("Scores\n", SERIES),
        ("Spring sales\n", "sold at,n\n2024-01-02 10:00,1\n2024-01-03 11:00,2\n"),
        ("Scores,,,\n,,,\n", SERIES),
        ("People\n", "country,2019,2020\nFiji,1.5,2\nPeru,3,4\n"),
        ("Saved by pandas\n", ",0,1\n0,1.5,2\n1,3,4\n"),
    ],
)
def test_notes_above_the_header(read, above, table):
    expected = read(table, header=1)
    pd.testing.assert_frame_equal(read(table), expected)
    pd.testing.assert_frame_equal(read(above + table), expected)
    pd.testing.assert_frame_equal(read(above + table, header=above.count("\n") + 1), expected)


@pytest.mark.parametrize(
    ("text", "header", "first"),
    [
        ("Staff list,,Checked by,the office\n" + WORDS, 2, {"name": "Ann"}),
        ("Staff list,,Checked by,the office\n" + SERIES, "2", {"10": 1}),
        ("Staff,list,Checked by,the office\n" + STAFF, 2, {"age": 31}),
        (STAFF.replace("\n", "\n,years,,$\n", 1), "1-2", {"age": 31}),
        (STAFF.replace("\n", "\n,-,,-\n", 1), "1-2", {"age": 31}),
        ("5.1,3.5,setosa\n4.9,3.0,virginica\n", None, {"column_1": 5.1}),
        ("1,25,male\n2,31,female\n", "none", {"column_3": "male"}),
        ("text,spam\nhello,ham\nbuy,spam\n", 1, {"spam": "ham"}),
        ("Ann,sales\nBo,art\nCy,sales\n", None, {"column_1": "Ann"}),
        ("1,2,3\n4,5,6\n", None, {"column_2": 2}),
        ("name,1,5,10\na,1,2,3\n", 1, {"5": 2}),
    ],
)
def test_a_header_in_doubt_is_asked_for(read, text, header, first):
    with pytest.raises(ValueError, match="`header`"):
        read(text)
    assert read(text, header=header).iloc[0][list(first)].to_dict() == first


@pytest.mark.parametrize("header", [0, -1, True, "2-1", "first", 1.5, 9])
def test_a_wrong_header_option_is_refused(read, header):
    with pytest.raises(ValueError, match="`header`"):
        read(STAFF, header=header)


def test_header_counts_a_sheets_rows(tmp_path):
    pd.DataFrame({"a": [1], "b": [2]}).to_excel(tmp_path / "a.xlsx", index=False, startrow=2)
    assert read_table(tmp_path / "a.xlsx", header=3).to_dict("list") == {"a": [1], "b": [2]}


def test_a_models_names_show_the_header_and_stand_in_for_one(read):
    columns = learn_columns(read(STAFF, drop="name"))
    assert read("a,b,c,d\n" + STAFF, columns=columns)["age"].tolist() == [31, 45, 28]
    assert_array_equal(encode(columns, read("31,art,2\n", header=None, columns=columns)), [[31, 0, 2]])
    with pytest.raises(ValueError, match="as 1-2 if the second holds units"):
        read(STAFF.replace("\n", "\n,,,$\n", 1), columns=columns[:2])


def test_labels_that_differ_by_a_space_stay_apart(read):
    columns = [Column("x", "category", ("a", "a ", " a", "b"), "error")]
    assert encode(columns, read("n,x\n1,a\n2,a \n3, a\n4, b \n", columns=columns))[:, 0].tolist() == [
        0,
        1,
        2,
        3,
    ]


def test_a_no_break_space_in_a_label_is_a_space(read):
    columns = [Column("x", "category", ("Ayr", "St Ives"), "error")]
    assert encode(columns, read(column(["St\xa0Ives"]), columns=columns)) == 1


def test_empty_rows_are_named_or_kept(read):
    columns = [Column("a"), Column("b")]
    with pytest.warns(TableWarning, match=r"nothing on line 3, 5,.*`keep_empty`"):
        assert len(read("a,b\n1,2\n,\n3,4\n\n5,6\n\n", columns=columns)) == 3
    assert_array_equal(read("a,b\n1,2\n,\n3,4\n\n", columns=columns, keep_empty=True)["a"], [1, NAN, 3])
    assert_array_equal(read('a\n1\n""\n\n3\n')["a"], [1, NAN, 3])


@pytest.mark.parametrize("separator", ",;")
def test_rows_may_lack_their_last_cells(read, separator):
    with pytest.warns(TableWarning, match="lacks the last cells of line 2, 4, 5"):
        table = read("a,b,c\n1\n2,3,4\n5\n6\n".replace(",", separator))
    assert_array_equal(table, [[1, NAN, NAN], [2, 3, 4], [5, NAN, NAN], [6, NAN, NAN]])
    with pytest.raises(ValueError, match=r"Line 5.*Source"):
        read(STAFF + "Source: the office\n")


def test_drop_takes_every_column_of_a_name(read):
    assert read("note,a,note\nx,1,y\n", drop="note").to_dict("list") == {"a": [1]}


def test_a_damaged_gzip_is_named(read):
    packed = gzip.compress((STAFF + "Di,1,art,2\n" * 500).encode())
    for damaged in (
        packed[:-12],
        packed[:12] + b"\xff" * 20 + packed[32:],
        b"plain",
        packed[:-6] + b"\0" * 6,
    ):
        with pytest.raises(ValueError, match=r"a\.csv\.gz cannot be read"):
            read(damaged, "a.csv.gz")


def test_the_nearest_name_is_suggested(read, tmp_path):
    text = ",".join([*(f"c{j}" for j in range(45)), "SalePrice"]) + "\n" + "1," * 45 + "1\n"
    with pytest.raises(
        ValueError, match=r"no column 'SalePrce', which `drop` names. Did you mean 'SalePrice'"
    ):
        read(text, drop="SalePrce")
    with (
        warnings.catch_warnings(action="ignore"),
        pytest.raises(ValueError, match="Did you mean 'SalePrice'"),
    ):
        encode([Column("saleprise")], read(text))
    for reader in (read_table, load_dataset):
        with pytest.raises(FileNotFoundError, match=r"Did you mean 'a\.csv'"):
            reader(tmp_path / "a.cvs")
    with pytest.raises(TypeError, match="use `drop`"):
        read(text, columns=["SalePrice"])


@pytest.mark.parametrize(
    "text",
    [
        'age pressure owner\n34 120 Oak\n51 135 "Fir, Ltd"\n47 128 Elm\n',
        '"age" "pressure" "owner"\n"1" 34 120 "Oak"\n"2" 51 135 "Fir, Ltd"\n"3" 47 128 "Elm"\n',
        "age\tpressure\towner\n1\t34\t120\tOak\n2\t51\t135\tFir, Ltd\n3\t47\t128\tElm\n",
        ' age  pressure owner \r\n  34\t120   Oak\r\n  51   135 "Fir, Ltd"\r\n  47   128   Elm\r\n\r\n',
        'Trial\n\nage pressure owner\n34 120 Oak\n51 135 "Fir, Ltd"\n47 128 Elm\n',
        'Trial of pills, spring\nage pressure owner\n34 120 Oak\n51 135 "Fir, Ltd"\n47 128 Elm\n',
    ],
)
def test_spaces_separate_cells(read, text):
    expected = {"age": [34, 51, 47], "pressure": [120, 135, 128], "owner": ["Oak", "Fir, Ltd", "Elm"]}
    assert read(text, "a.dat").to_dict("list") == expected


def test_two_columns_of_whole_numbers_are_never_joined(read):
    assert read("age pressure\n34 120\n51 135\n", "a.txt").iloc[0].tolist() == [34, 120]


@pytest.mark.parametrize("title", ["", "Spring\n"])
@pytest.mark.parametrize(("cells", "first"), [("1 200\n3 475\n", 1200), ("12 500\n34 250\n", 12_500)])
def test_a_column_of_thousands_is_not_split_whatever_the_files_name(read, title, cells, first):
    text = f"{title}sale price\n{cells}"
    with pytest.raises(ValueError, match=r"one cell or 2.*`separator`"):
        read(text, "a.txt")
    assert read(text, "a.txt", separator=",", header=1 + bool(title))["sale price"][0] == first


def test_times_with_and_without_a_zone_are_the_same_instants_in_any_order(read):
    cells = ["2 Jan 1970 1:00 AM", "1970-01-02 02:00+01:00", "1/2/70 1:00 GMT"]
    for order in (cells, cells[::-1]):
        table = read(column(order), day_first=False)
        assert encode(learn_columns(table), table)[:, 0].tolist() == [90_000] * 3


def test_row_names_that_are_words_are_kept_and_a_short_row_is_refused(read):
    assert read('"mpg"\n"Fiat \\"X\\"" 27.3\n"Volvo" 21.4\n', header=1).iloc[0].tolist() == ['Fiat "X"', 27.3]
    with pytest.raises(ValueError, match=r"Line 2 .* has 3 cells"):  # row names never repeat
        read("a b\n1 2 3\n1 5 6\n")
    with pytest.raises(ValueError, match=r"Line 3 .* has 2 cells"):
        read("a b c\n1 2 3\n4 6\n7 8 9\n5 5 1\n")


@pytest.mark.parametrize(
    ("text", "first"),
    [
        ("town\nSt Ives\nNew York\n", "St Ives"),
        ("price\n1 200\n3 400\n", 1200),
        ("sold on\n14 Mar 2024\n15 Mar 2024\n", pd.Timestamp("2024-03-14")),
        ("sale price\n1 200 €\n3 400 €\n", 1200),
        ("sale price\nCHF 12\nCHF 34\n", 12),
        ("sale price\n1 200\n12 000\n", 1200),
        ("sale price\n1 200\n3 400\n950\n", 1200),
        ("full name\nAnn Lee\nBo Wu\nCy van Dam\n", "Ann Lee"),
    ],
)
def test_one_column_may_hold_spaces(read, text, first):
    assert read(text).iloc[0].tolist() == [first]


@pytest.mark.parametrize(
    ("text", "whole", "split"),
    [
        ("body mass\n12 kg\n15 kg\n", "12 kg", [12, "kg"]),
        ("full name\nAnn Lee\nBo Wu\n", "Ann Lee", ["Ann", "Lee"]),
        ("sale price\n1 200\n3 400\n", 1200, [1, 200]),
        ("room name\nRoom 1\nHall 2\n", "Room 1", ["Room", 1]),
    ],
)
def test_spaces_that_may_lie_within_one_cell_are_asked_about(read, text, whole, split):
    with pytest.raises(ValueError, match=r"one cell or 2.*`separator`"):
        read(text)
    assert read(text, separator=",").iloc[0].tolist() == [whole]
    assert read(text, separator="space", header=1).iloc[0].tolist() == split


@pytest.mark.parametrize(
    "rows", ["1,200  3,400.5\n  950 12,000.0\n2,100    700.5\n", "1,200 3,400.5\n2,100 1,700.5\n"]
)
def test_thousands_commas_between_spaces_are_no_separator(read, rows):
    with pytest.raises(ValueError, match="no header"):
        read(rows)
    for table in (read(rows, header=None), read("cost sales\n" + rows)):
        assert table.iloc[0].tolist() == [1200, 3400.5]


@pytest.mark.parametrize(
    "text",
    [
        "owner\nOak\nElm\nFir, Ltd\nYew\nBox\n",
        "owner\nOak\nElm\nAsh\nFir, Ltd\nYew\n",
        "owner\nOak\nElm\nAsh\nFir,Ltd\n",
        "Births in each month, Vienna, 1908\n0.47\n0.48\n0.49\n",
        "1,2\n3,5\na,b\n4,4\n7,1\n5,2\n",
    ],
)
def test_rows_of_data_are_never_passed_over_for_a_header(read, text):
    with pytest.raises(ValueError, match="`header`"):
        read(text)
    with pytest.raises(ValueError, match="`header`"):
        read("1,2\n3,5\na,b\n4,4\n7,1\n5,2\n", columns=[Column("a"), Column("b")])


def test_odd_cells_can_be_given_a_value(read):
    text = "age,town\n31,Ayr\n90 or more,Air\n45,Ely\n52,Ely\n"
    with pytest.raises(ValueError, match=r"also '90 or more'.*`replace`"):
        read(text)
    table = read(text, replace={"90 OR MORE": 90, "Air": "Ayr"})
    assert table.to_dict("list") == {"age": [31, 90, 45, 52], "town": ["Ayr", "Ayr", "Ely", "Ely"]}
    columns = learn_columns(table)  # which do not remember it
    for new_rows in (lambda: read(text, columns=columns), lambda: {"age": "90 or more", "town": "Ayr"}):
        with pytest.raises(ValueError, match=r"also '90 or more'.*read_table's `replace`"):
            encode(columns, new_rows())


def test_a_label_in_another_case_is_that_label_unless_two_could_be_meant():
    assert encode([Column("x", "category", ("Ayr", "Oslo"))], {"x": "OSLO"}) == 1
    twins = [Column("x", "category", ("OSLO", "Oslo"))]
    assert encode(twins, {"x": "Oslo "}) == 1
    with pytest.raises(ValueError, match=r"'oslo'.*'OSLO', 'Oslo'.*`replace`"):
        encode(twins, {"x": "oslo"})
    assert np.isnan(encode([Column("x", "category", ("Oslo",), "missing")], {"x": "OSLO"}))
