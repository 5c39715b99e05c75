import openpyxl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from acquisition.errors import RefusedError
from acquisition.tables import cells, reader
from acquisition.tables.reader import read_table

CLEAN = "load [kgf],pressure [bar],label\n150,2.2,nässe\n1200.5,2,dry\n"
EXPECTED = [(150 * 9.80665, 2.2e5, "nässe"), (1200.5 * 9.80665, 2e5, "dry")]


def read_states(path):
    rows = read_table(path, ["load", "pressure"], ["label"]).rows
    return [
        (row.get_si_value("load", "load"), row.get_si_value("pressure", "pressure"), row.get_text("label"))
        for row in rows
    ]


@pytest.fixture
def write_table(tmp_path):
    def write_table(text, encoding="utf-8"):
        (tmp_path / "table.csv").write_bytes(text.encode(encoding))
        return tmp_path / "table.csv"

    return write_table


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        CLEAN.replace(",", ";").replace(".", ","),
        CLEAN.replace(",", "\t").replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r").replace(",", " , "),
        f"Load matrix, March\n\n{CLEAN},,\n\n",
        "sep=;\nLABEL;Pressure (BAR);Load in kg\nnässe;2,2;150\n\ndry;2;1.200,5\n",
        "load_kgf,pressure_bar,label\n150,2.2,nässe\n1 200.5,2,dry\n",
        "load,pressure,label\nkgf,[bar],\n150,2.2,nässe\n1200.5,2,dry\n",
        'load,pressure,label\n150 kgf,"2,2bar",nässe\n1200.5 kg,200 kPa,dry\n',
        '"load\n[kgf]",pressure [bar],label\n150,2.2,nässe\n1200.5,2,dry',
    ],
)
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_every_dialect_and_encoding_gives_the_same_table(write_table, text, encoding):
    assert read_states(write_table(text, encoding)) == [pytest.approx(row) for row in EXPECTED]


@pytest.mark.parametrize(
    ("label", "encoding"),
    [("µm/m °C", "utf-8"), ("µm/m °C", "cp1252"), ("减速带路面", "gbk"), ("яма на дороге", "cp1251")],
)
def test_non_ascii_text_is_decoded(write_table, label, encoding):
    assert (
        read_table(write_table(f"label\n{label}\n", encoding), ["label"]).rows[0].get_text("label") == label
    )


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("load [kgf],pressure [bar]\n150,2,2\n", "row 2: it has more cells"),
        ("load [N];pressure [bar]\n\n1.500;2,2\n", "row 3: load: the '.' in '1.500' could mark"),
        ("load,pressure [bar]\n150,2\n", "row 2: load has no unit"),
        ("load [kPa],pressure [bar]\n150,2\n", "row 2: load: .*not a load"),
        ("load [N],pressure [bar]\n,2\n", "row 2: load is empty"),
        ("load [N],pressure [bar]\nabout 5,2\n", "row 2: load: 'about 5' is not a number"),
        ("load [N],pressure [bar]\ninf,2\n", "not a finite number"),
        ("load [N],presure [bar]\n1,2\n", "Did you mean 'pressure'"),
        ("load [N],pressure [bar],lable\n1,2,wet\n", "Did you mean 'label'"),
        ("load [N],load [kN],pressure [bar]\n1,2,3\n", "two columns are named 'load'"),
        ("load [N]\n1\n", "no column 'pressure'"),
        ("label,load [N],pressure [bar]\na,1,2\nTotal,1,2\n", "row 3: it is a summary row"),
        ('load [N],pressure [bar],label\n1,2,"a\n3,4,b\n', "row 2 opens a quote"),
        ('load [N],pressure [bar],label\n1,2,"a\n3,4,b', "row 2 opens a quote"),
        ("load [N],pressure [bar]\n", "no rows"),
        ("", "no row names its columns"),
    ],
)
def test_an_invalid_or_ambiguous_table_is_refused_with_file_row_and_cause(write_table, text, cause):
    with pytest.raises(RefusedError, match=rf"table\.csv.*{cause}"):
        read_states(write_table(text))


def test_a_workbook_is_read_from_the_sheet_that_has_the_columns(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["Notes"])
    sheet = book.create_sheet("Matrix")
    for row in [[], [None, "Load [kgf]", "Pressure [bar]", "Label"], [None, 150, "2,2", "nässe"]]:
        sheet.append(row)
    sheet.append([None, 1200.5, 2, "dry"])
    book.save(tmp_path / "table.xlsx")
    assert read_states(tmp_path / "table.xlsx") == [pytest.approx(row) for row in EXPECTED]
    sheet["B4"] = "=B3*2"
    book.save(tmp_path / "table.xlsx")
    with pytest.raises(RefusedError, match=r"row 4: load: '=B3\*2' is not a number"):
        read_states(tmp_path / "table.xlsx")


def test_merged_cells_hold_for_each_of_their_rows(tmp_path):
    book = openpyxl.Workbook()
    for row in [["load [N]", "pressure [Pa]", "label"], [1, 2, "wet"], [3, 4], [5, 6]]:
        book.active.append(row)
    book.active.merge_cells("C2:C3")
    book.save(tmp_path / "table.xlsx")
    assert read_states(tmp_path / "table.xlsx") == [(1, 2, "wet"), (3, 4, "wet"), (5, 6, "")]


def test_durations_counts_and_flags(write_table):
    (row,) = read_table(
        write_table("dwell;repeats;check\n0:01:30;3,0;Yes\n"), ["dwell", "repeats", "check"]
    ).rows
    assert (row.get_si_value("dwell", "duration"), row.get_integer("repeats"), row.get_boolean("check")) == (
        90,
        3,
        True,
    )
    with pytest.raises(RefusedError, match="'1:30' is not a number"):
        read_table(write_table("dwell [s]\n1:30\n"), ["dwell"]).rows[0].get_si_value("dwell", "duration")


def test_a_table_past_the_limits_is_refused(write_table, monkeypatch):
    monkeypatch.setattr(reader, "MAX_ROWS", 150)
    with pytest.raises(RefusedError, match="up to 150 rows"):
        read_table(write_table("load\n" + "1\n" * 200), ["load"])
    monkeypatch.setattr(reader, "MAX_BYTES", 100)
    with pytest.raises(RefusedError, match="MiB"):
        read_table(write_table("load\n" + "1\n" * 200), ["load"])


@given(st.floats(-1e7, 1e7), st.integers(0, 5), st.sampled_from(["", ",", " ", "'"]), st.booleans())
def test_a_number_is_parsed_correctly_or_refused(value, decimals, thousands, german):
    text = f"{value:,.{decimals}f}".replace(",", thousands)
    text = text.translate(str.maketrans(",.", ".,")) if german else text
    try:
        assert cells.parse_number(text, "," if german else ".") == round(value, decimals)
    except ValueError as error:
        assert "could mark decimals or thousands" in str(error)
    assert cells.parse_number(text, "," if german else ".", is_decimal_certain=True) == round(value, decimals)


@pytest.mark.parametrize(
    "text", ['load,speed\n"2,000",5\n"3,000.5",7.5\n', "load;speed\n2.000;5\n3.000,5;7,5\n"]
)
def test_one_grouped_number_disambiguates_its_column(tmp_path, text):
    (path := tmp_path / "table.csv").write_text(text)
    assert [row.get_number("load") for row in read_table(path, ["load"]).rows] == [2000, 3000.5]
