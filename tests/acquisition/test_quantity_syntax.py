import pytest
from hypothesis import given
from hypothesis import strategies as st

from acquisition.errors import RefusedError
from acquisition.quantity_syntax import (
    QuantityText,
    format_list,
    parse_integer,
    parse_number,
    split_quantities,
    split_words,
)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("0,5", 0.5),
        ("0,125", 0.125),
        ("1.500", 1.5),
        ("2'500", 2500),
        ("2’500.5", 2500.5),
        ("2 500,5", 2500.5),
        ("2\u202f500", 2500),
        ("1,500.5", 1500.5),
        ("1.500,5", 1500.5),
        ("1,000,000", 1e6),
        ("1.000.000", 1e6),
        ("\u22123", -3),
        ("１２．５", 12.5),
        ("1,5e3", 1500),
    ],
)
def test_number_is_parsed_in_each_locale(text, expected):
    assert parse_number(text) == expected


@pytest.mark.parametrize("text", ["", "nan", "1e999", "1 50", "1,2,3", "1'50", "10³", "1/2", "1-2", "5 N"])
def test_malformed_number_is_refused(text):
    with pytest.raises(RefusedError, match="not a number"):
        parse_number(text)


@pytest.mark.parametrize("text", ["1.5", "1.000", "1,000"])
def test_fractional_or_ambiguous_integer_is_refused(text):
    with pytest.raises(RefusedError):
        parse_integer(text)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("150,270,420kgf", "150; 270; 420 kgf"),
        ("150 270 420 kgf", "150; 270; 420 kgf"),
        ("30,50,70 km/h", "30; 50; 70 km/h"),
        ("30 50 km/h", "30; 50 km/h"),
        ("[150, 270] kgf", "150; 270 kgf"),
        ("1.5,2.5 kN", "1.5; 2.5 kN"),
        ("2,5; 3,5 kN", "2.5; 3.5 kN"),
        ("2,5 kN;", "2.5 kN"),
        ("1 500; 2 500 N", "1500; 2500 N"),
        ("1'500, 2'500 N", "1500; 2500 N"),
        ("200 000 Pa", "200000 Pa"),
        ("2 kN,400 kgf", "2 kN; 400 kgf"),
        ("2; 3 kN; 4 kN", "2; 3; 4 kN"),
        ("-2, 0, 2 deg", "-2; 0; 2 deg"),
        ("30 60 1/min", "30; 60 1/min"),
        ("2,5\r\n3,5 kN\r\n", "2.5; 3.5 kN"),
    ],
)
def test_list_with_one_interpretation_is_parsed(text, expected):
    assert format_list(split_quantities(text)) == expected


@pytest.mark.parametrize(
    ("text", "alternatives"),
    [
        ("2,5 kN, 3,5 kN", ["2.5; 3.5 kN", "2; 5 kN; 3; 5 kN"]),
        ("2,5 kN", ["2.5 kN", "2; 5 kN"]),
        ("1,500 N, 2,500 N", ["1.5; 2.5 N", "1500; 2500 N"]),
        ("1 500, 2 500 N", ["1500; 2500 N", "1; 500; 2; 500 N"]),
        ("800, 1,000, 1,200 lbf", ["800; 1000; 1200 lbf", "800; 1; 1.2 lbf"]),
        ("2; 3 kN; 400 kgf", ["2 kN; 3 kN; 400 kgf", "2 kgf; 3 kN; 400 kgf"]),
        ("30,50, 70 km/h", ["30.5; 70 km/h", "30; 50; 70 km/h"]),
        ("1.500; 2,5 N", ["1.5; 2.5 N", "1500; 2.5 N"]),
    ],
)
def test_ambiguous_list_is_refused_with_its_interpretations(text, alternatives):
    with pytest.raises(RefusedError, match="ambiguous") as error:
        split_quantities(text)
    assert all(f'"{alternative}"' in str(error.value) for alternative in alternatives), error.value


@given(
    st.lists(st.integers(1, 999_999), min_size=1, max_size=5),
    st.sampled_from([1, 10, 100]),
    st.sampled_from([("", "."), ("", ","), (",", "."), (" ", ","), (" ", "."), ("'", ".")]),
    st.sampled_from([";", "; ", ", "]),
    st.booleans(),
)
def test_list_in_any_locale_is_parsed_as_meant_or_refused(integers, divisor, marks, separator, repeat_unit):
    expected = [integer / divisor for integer in integers]
    numbers = [
        f"{value:,.12g}".translate(str.maketrans(dict(zip(",.", marks, strict=True)))) for value in expected
    ]
    text = (f" N{separator}" if repeat_unit else separator).join(numbers) + " N"
    try:
        assert [item.magnitude for item in split_quantities(text)] == expected
    except RefusedError as error:
        assert "ambiguous" in str(error)


@given(st.lists(st.floats(-1e9, 1e9, allow_subnormal=False), min_size=1, max_size=5))
def test_formatted_list_parses_to_the_same_values(values):
    text = format_list([QuantityText(value, "N") for value in values])
    assert [item.magnitude for item in split_quantities(text)] == pytest.approx(values)


def test_words_are_split_at_commas_and_semicolons():
    assert split_words("dry, wet;rough ;") == ["dry", "wet", "rough"]
