"""Signals from delimited text."""

import contextlib

import numpy as np
import openpyxl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from acquisition.errors import RefusedError
from acquisition.importing import body
from acquisition.recording import Gap

ROWS = "0.00,1.5,-20\n0.01,2.25,30\n0.02,-3e-1,40\n"
CLEAN = f"time [s],az [g],strain [µm/m]\n{ROWS}"


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        CLEAN.encode("utf-8-sig"),
        CLEAN.encode("utf-16"),
        CLEAN.replace("2.25", "2.25\0") + "\0" * 100,
        CLEAN.replace(",", ";").replace(".", ",").replace("\n", "\r\n").encode("cp1252"),
        CLEAN.replace(",", "\t").replace("\n", "\r"),
        CLEAN.replace(",", "   "),
        CLEAN.replace(",", " ").replace(".", ","),
        CLEAN.replace("\n", ",\n").replace("-20", "−20"),
        f"Drum test\n2024\nOperator,Kim\nLoad,150\n\n{CLEAN}\n,,\n",
        "# time az[g] strain[µm/m]\n" + ROWS.replace(",", " "),
        CLEAN.replace("\n", ",state\n").replace(",", ", "),
        f"load,speed\n150,50\n\n{CLEAN}",
        "Time (milliseconds),az / g,strain / µm/m\n0,1.5,-20\n10,2.25,30\n20,-0.3,40\n",
        f"# made by a script\n# {CLEAN}",
        f"Zeit,az,strain\ns,g,µm/m\n{ROWS}",
        f"Tire,,\nTime (s),az (g),strain (µm/m)\n{ROWS}",
        f'time [s],"az\n[g]",strain [µm/m]\n{ROWS}',
        'note,strain [µm/m],az [g],time_ms\n"a,\nb",-20,1.5,0\nc,"30",2.25,10\n,40,-0.3,20',
        "Sample rate: 0.1 kHz\naz [g],strain [µm/m]\n1.5,-20\n2.25,30\n-0.3,40\n",
    ],
)
def test_every_dialect_and_encoding_gives_the_same_signal(import_single, content):
    result = import_single(content)
    assert result.units == {"az": "g", "strain": "µm/m"}
    assert (result["az"].tolist(), result["strain"].tolist()) == ([1.5, 2.25, -0.3], [-20, 30, 40])
    assert (result.track.rate_hz, result.track.time_channel) == (100, "")


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "it is empty"),
        ("time,az\n", "no rows of numbers"),
        ("az\n1.5\n2.5\n", "states no rate for az. Give one, as in --rate"),
        (CLEAN.replace("2.25", "#DIV/0!"), "line 3, column az: '#DIV/0!' is not a number"),
        (CLEAN.replace("0.00", "about 0.00"), "line 2, column time"),
        ("az [g]\nabout 1.5\n2.5\n3.5\n", "line 2, column az"),
        (CLEAN + "Total,3.45,50\n", "line 5, column time: 'Total'"),
        (CLEAN + ",3.45,50\n", "row 4 of its data has values but no time"),
        (CLEAN + "0.01,1,1\n", "goes back from 0.02 s to 0.01 s"),
        ("time,az\n0,00,1,5\n0,01,2,5\n", "line 1 names 2 columns, but the rows below have 4"),
        ("t\taz\n0\t1,250\n1\t2,500\n", "line 2, column az: .*--decimal comma"),
        ("12,5\n13,5\n", "could be one number or two"),
        ("time,az\n0,(1.5)\n1,(2.5)\n", r"'\(1.5\)' is not a number"),
        ("time,az\n45000.5,1\n45000.5000001,2\n", "spreadsheet's dates"),
        ("time [ns],az\n0,1\n1,2\n", "rates go up to 10 MHz"),
        ("1.5," * 50 + "\n", "a signal in each row"),
        ("1," * 5000 + "1\n", "the limit is 4,096"),
        (CLEAN + "1" * (2 << 20), "line 5 is longer than the limit"),
        ("\0\1\2\3" * 20, "unsupported binary format"),
    ],
    ids=lambda value: value[:20],
)
def test_an_invalid_or_ambiguous_file_is_refused_with_the_cause(import_single, text, cause):
    with pytest.raises(RefusedError, match=rf"signal\.csv.*{cause}"):
        import_single(text)


def test_the_decimal_option_resolves_ambiguity(import_single):
    assert import_single("12,5\n13,5\n", rate="1Hz", decimal="comma")["ch1"].tolist() == [12.5, 13.5]
    assert import_single("12,5\n13,5\n", rate="1Hz", decimal="point")["ch2"].tolist() == [5, 5]
    assert import_single("t\taz\n0\t1,250\n1\t980\n", decimal="point")["az"].tolist() == [1250, 980]
    assert import_single("az\n12,5\n13,5\n", rate="1Hz")["az"].tolist() == [12.5, 13.5]
    assert import_single("x,y\n12,5\n13,5\n1", rate="1Hz")["x"].tolist() == [12, 13]


def test_empty_cells_stay_empty_and_are_reported(import_single):
    result = import_single("t,a,b\n0,,1\n1,n/a,2\n2,3,NaN\n3,4,\n")
    np.testing.assert_array_equal(
        [result["a"], result["b"]], [[np.nan, np.nan, 3, 4], [1, 2, np.nan, np.nan]]
    )
    assert "2 in a, 2 in b" in result.notes
    np.testing.assert_array_equal(import_single('a\n1.5\n""\n3.5\n', rate="1Hz")["a"], [1.5, np.nan, 3.5])
    assert "first at line 3" in import_single("a\n1.5\n\n3.5\n", rate="1Hz").notes


def test_omitted_columns_and_lines_are_reported(import_single):
    result = import_single('t,a,state,b\n0,1,run,5\n1,2,6" wheel,6\n2,3,idle,7\n3,4')
    assert result["b"].tolist() == [5, 6, 7]
    assert "being text: state" in result.notes
    assert "cut short in line 5" in result.notes


def test_an_unbalanced_quote_loses_no_rows(import_single):
    rows = "".join(f"{i},{i}," + ('"x\n' if i in (5, 50) else "y\n") for i in range(100))
    assert import_single("t,a,note\n" + rows)["a"].tolist() == list(range(100))


def make_timed_csv(times, header="time [s]"):
    return f"{header},a\n" + "".join(f"{time},1.5\n" for time in times)


def test_a_gap_is_kept_and_splits_the_blocks(import_single):
    result = import_single(
        make_timed_csv(f"{i / 100:.2f}" for i in [*range(50), *range(51, 80), *range(180, 200)])
    )
    assert (result.track.rate_hz, result.track.gaps) == (100, (Gap(50, 0.01), Gap(79, 1.0)))
    assert result.times[79] == 1.8
    assert "2 gaps in a: 1.01 s missing" in result.notes
    with result.campaign.open_recording(result.recording) as reader:
        assert [block.after_gap for block in reader.read_blocks(["a"])] == [False, True, True]


@pytest.mark.parametrize(("rate_hz", "decimals"), [(25600, 6), (25600, 4), (800, 3), (1024, 5), (3, 2)])
def test_rounded_times_give_the_true_rate_and_no_gaps(import_single, rate_hz, decimals):
    times = np.round(np.arange(3000) / rate_hz, decimals)
    result = import_single(make_timed_csv(times))
    assert (result.track.rate_hz, result.track.gaps) == (rate_hz, ())
    assert result.times.tolist() == times.tolist()


def test_uneven_time_is_reported_and_kept(import_single):
    times = np.round(np.arange(500) / 50 + np.random.default_rng(0).uniform(0, 0.008, 500), 4)
    result = import_single(make_timed_csv(times))
    assert (result.track.rate_hz, result.track.gaps, result.times.tolist()) == (50, (), times.tolist())
    assert "Uneven time" in result.notes


@pytest.mark.parametrize(
    ("stamps", "started"),
    [
        (["2024-01-31T23:59:59.5Z", "2024-02-01T00:00:00.0Z"], "2024-01-31T23:59:59.500000+00:00"),
        (["2024-03-31 01:59:59.5+01:00", "2024-03-31 03:00:00+02:00"], "2024-03-31T01:59:59.500000+01:00"),
        (["01.02.2024 23:59:59.5", "02.02.2024 00:00:00"], "2024-02-01T23:59:59.500000"),
        (["01/02/2024 23:59:59.5", "02/02/2024 00:00:00"], "2024-02-01T23:59:59.500000"),
        (["1/2/2024 11:59:59.5 PM", "1/3/2024 12:00:00 AM"], "2024-01-02T23:59:59.500000"),
        (["3 Feb 2024 08:00:00", "3 Feb 2024 08:00:00.5"], "2024-02-03T08:00:00"),
        (["01/02/2024 08:00:00", "01/02/2024 08:00:00.5"], ""),
        (["23:59:59.5", "00:00:00"], ""),
        (["1700000000000", "1700000000500"], ""),
    ],
)
def test_date_stamps_give_the_rate_and_never_a_guessed_date(import_single, stamps, started):
    result = import_single(make_timed_csv(stamps, "timestamp"))
    assert (result.track.rate_hz, result.recording.started) == (2, started)


def test_a_given_rate_may_not_contradict_the_file(import_single):
    with pytest.raises(RefusedError, match="states a rate of 100 Hz, but 1000 Hz was given"):
        import_single(CLEAN, rate="1kHz")
    assert import_single(make_timed_csv([0, 1, 2], "time"), rate="1kHz").times.tolist() == [0, 0.001, 0.002]


def test_daqexpress_channels_have_their_own_times_and_lengths(import_single):
    result = import_single(
        "Timestamp;14.05.2019 10:00:00;Timestamp;14.05.2019 10:00:00\nInterval;0,001;Interval;0,002\n"
        'Channel name;"Input 0";Channel name;"Input 1"\nUnit;"V";Unit;"g"\n'
        "0;0,1;0;7,5\n0,001;0,2;0,002;8,5\n0,002;0,3;;\n"
    )
    assert result.units == {"Input 0": "V", "Input 1": "g"}
    assert (result["Input 0"].tolist(), result.get_rate_hz("Input 0")) == ([0.1, 0.2, 0.3], 1000)
    assert (result["Input 1"].tolist(), result.get_rate_hz("Input 1")) == ([7.5, 8.5], 500)


def make_lvm(*segments):
    text = "LabVIEW Measurement\t\nMulti_Headings\tYes\nX_Columns\tNo\n***End_of_Header***\t\n"
    for second, step, values in segments:
        text += (
            f"\t\nChannels\t1\t\nSamples\t2\t\nDate\t2020/01/02\t\nTime\t10:00:{second}\t\nY_Unit_Label\tV\t\n"
            f"X_Dimension\tTime\t\nX0\t0\t\nDelta_X\t{step}\t\n***End_of_Header***\t\t\nX_Value\tv\tComment\n"
            f"\t{values[0]}\tstart\n\t{values[1]}\n"
        )
    return text


def test_lvm_segments_are_joined_and_a_break_between_them_is_a_gap(import_single):
    result = import_single(
        make_lvm(("00.0", 0.5, (1, 2)), ("01.0", 0.5, (3, 4)), ("05.0", 0.5, (5, 6))), "a.lvm"
    )
    assert (result["v"].tolist(), result.times.tolist()) == ([1, 2, 3, 4, 5, 6], [0, 0.5, 1, 1.5, 5, 5.5])
    assert result.track.gaps == (Gap(4, 3.0),)
    with pytest.raises(RefusedError, match="Delta_X changes in line 26"):
        import_single(make_lvm(("00.0", 0.5, (1, 2)), ("01.0", 0.25, (3, 4))), "a.lvm")


def test_a_workbook_is_read_from_its_sheet_of_numbers(import_single, tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["Notes"])
    sheet = book.create_sheet()
    for row in [["time [s]", "az [g]"], [0, 1.234], [0.5, 1 / 3]]:
        sheet.append(row)
    book.save(tmp_path / "a.xlsx")
    result = import_single(tmp_path / "a.xlsx")
    assert (result["az"].tolist(), result.track.rate_hz) == ([1.234, 1 / 3], 2)


def test_irregular_rows_are_found_across_chunks(import_single, monkeypatch):
    monkeypatch.setattr(body, "_CHUNK_CHARACTERS", 20_000)
    rows = [f"{i / 1000},{i}.5" for i in range(9000)]
    rows[3000] += "\n"
    assert import_single("\n".join(["t,a", *rows]))["a"].tolist() == [i + 0.5 for i in range(9000)]
    rows[8000] = "8.0,oops"
    with pytest.raises(RefusedError, match="line 8003, column a"):
        import_single("\n".join(["t,a", *rows]))


@st.composite
def draw_text_files(draw):
    """A table of numbers in some spelling: its lines, its encoding and its values."""
    separator, decimal = draw(st.sampled_from([",.", ";.", ";,", "\t.", "\t,", " .", " ,", "|."]))
    form = draw(st.sampled_from(["{!r}", "{:.3f}", "{:.0f}", "{:+.6E}", "{:.1f}"]))
    width, with_time = draw(st.integers(1, 4)), draw(st.booleans())
    numbers = st.lists(st.floats(-1e5, 1e5).map(form.format), min_size=width, max_size=width)
    rows = draw(st.lists(numbers, min_size=3, max_size=12))
    values = np.array(rows, float).T
    rows = [[f"{i / 100:.2f}"] * with_time + row for i, row in enumerate(rows)]
    quote = draw(st.sampled_from(["{}", '"{}"', " {}"]))
    header = ["time [s]"] * with_time + [f"ch{i + 1} [µm/m]" for i in range(width)]
    lines = [
        separator.join(quote.format(cell.replace(".", decimal)) for cell in row) for row in [header, *rows]
    ]
    lines = draw(st.sampled_from([[], ["Drum test 7", ""], ["Date: 2024-01-31"]])) + lines
    lines.insert(draw(st.integers(0, len(lines))), "")
    return lines, draw(st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "cp1252"])), values


@settings(max_examples=150)
@given(file=draw_text_files(), end=st.sampled_from(["\n", "\r\n", "\r"]))
def test_any_dialect_gives_the_values_or_asks_for_the_decimal_mark(import_single, file, end):
    lines, encoding, values = file
    try:
        result = import_single(end.join(lines).encode(encoding), rate="100Hz")
    except RefusedError as error:
        assert "--decimal" in str(error)
    else:
        assert result.units == {f"ch{i + 1}": "µm/m" for i in range(len(values))}
        assert [result[name].tolist() for name in result.units] == values.tolist()


@settings(max_examples=150)
@given(
    file=draw_text_files(),
    junk=st.sampled_from(["oops", "1.2.3", "#REF!", "1e", "--5", "0x1F"]),
    data=st.data(),
)
def test_a_corrupt_cell_is_refused_or_reported(import_single, file, junk, data):
    lines, encoding, values = file
    corrupt_index = data.draw(
        st.sampled_from([i for i, line in enumerate(lines) if line][-values.shape[1] :])
    )
    lines[corrupt_index] = junk + lines[corrupt_index].lstrip('" ').lstrip("0123456789+-.E").lstrip('"')
    with contextlib.suppress(RefusedError):
        assert "taken as header" in import_single("\n".join(lines).encode(encoding), rate="100Hz").notes


@settings(max_examples=150)
@given(
    st.lists(
        st.sampled_from([*'0123,;. \t"-e:#', "\n", "\n", "time", "az", "1.5", "12:00:01", "dt"]), max_size=40
    )
)
def test_any_text_is_read_or_refused_without_a_library_error(import_single, parts):
    try:
        assert import_single("".join(parts), rate="100Hz").track.samples
    except RefusedError as error:
        assert "Error" not in str(error)
