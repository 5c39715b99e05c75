"""Oscilloscope, MTS, TYDEX, VBOX, LVM, RPC III, UFF, WAV and MAT exports, intact and damaged."""

import io
import random
import wave

import pytest
import scipy.io.wavfile

from acquisition.errors import RefusedError
from acquisition.importing import body, tracks, tydex
from acquisition.recording import Gap
from rig.jobs.files import import_files, summarize_provenance
from tests.acquisition.importing import sample_files as samples
from tests.acquisition.importing.sample_files import TIMES_S, VALUES


def assert_has_sample_signal(result):
    track = result.recording.find_track(["Fz"])
    assert (result["Fz"].tolist(), result.units["Fz"]) == (VALUES.tolist(), "N")
    assert (track.rate_hz, track.gaps) == (200, ())


@pytest.mark.parametrize("make_file", samples.TEXT_MAKERS + samples.BINARY_MAKERS + samples.MAT_MAKERS)
def test_each_format_gives_the_same_signal_in_chunks(import_single, monkeypatch, make_file):
    monkeypatch.setattr(tracks, "CHUNK_SAMPLES", 7)
    monkeypatch.setattr(body, "_SMALL_CHUNK_CHARACTERS", 0)
    monkeypatch.setattr(tydex, "_CHUNK_CHARACTERS", 30)
    monkeypatch.setattr(body, "_MAX_SLOW_PATH_LINES", 16)
    assert_has_sample_signal(import_single(make_file()))


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
@pytest.mark.parametrize("make_file", samples.TEXT_MAKERS)
def test_text_may_be_saved_on_windows(import_single, make_file, encoding):
    assert_has_sample_signal(import_single(make_file().decode().replace("\n", "\r\n").encode(encoding)))


@pytest.mark.parametrize(
    "make_file", [samples.make_tektronix, samples.make_rigol, samples.make_mts, samples.make_lvm]
)
def test_text_may_have_decimal_commas(import_single, make_file):
    assert_has_sample_signal(import_single(make_file().replace(b",", b";").replace(b".", b",")))


def test_a_header_in_windows_1252_is_decoded_above_many_rows(import_single):
    text = "Zeit [s];Länge [µm];a [m/s²]\n" + "".join(f"{row};1,5;2,25\n" for row in range(900))
    assert import_single(text.encode("cp1252")).units == {"Länge": "µm", "a": "m/s²"}


@pytest.mark.parametrize(
    ("header", "names"),
    [
        ("# t | Mod1/ai0:1(strain) | Mod2/ai3 |", ["Mod1/ai0", "Mod1/ai1", "Mod2/ai3"]),
        ("# t | strain |", ["ch1", "ch2", "ch3"]),
        ("# time [s], left wheel [N], b, c", ["left wheel", "b", "c"]),
    ],
)
def test_names_may_have_another_separator_than_the_data(import_single, header, names):
    assert import_single(f"{header}\n0 1 2 3\n0.5 4 5 6\n").track.names == names


def test_a_block_title_is_not_taken_as_data_at_the_end_of_the_inspected_lines(import_single):
    assert_has_sample_signal(import_single(samples.make_mts() + b"\nData Acquisition\t\tTime:\t9.5\tSec\n"))


def test_exact_times_are_not_rounded_to_a_simpler_rate(import_single):
    assert import_single("t,a\n0,1\n1.953125e-5,2\n3.90625e-5,3\n").track.rate_hz == 51200


def test_tydex_samples_may_take_one_line_each(import_single, monkeypatch):
    monkeypatch.setattr(tydex, "_MIN_ARROW_LINES", 1)
    assert_has_sample_signal(import_single(samples.make_tydex().replace(b"\n ", b"   ")))


def test_a_jump_in_elapsed_time_is_a_gap(import_single):
    result = import_single(samples.make_mat({"ET": TIMES_S + 2 * (TIMES_S >= 0.1), "Fz": VALUES}))
    assert (result.track.rate_hz, result.track.gaps) == (200, (Gap(20, 2.0),))


def test_wav_samples_are_fractions_of_full_scale(import_single):
    with wave.open(file := io.BytesIO(), "wb") as writer:
        writer.setparams((2, 3, 44100, 0, "NONE", ""))
        writer.writeframes(b"".join((n << 21).to_bytes(3, "little", signed=True) for n in (1, -1, 2, -4)))
    result = import_single(file.getvalue(), "a.wav")
    assert (result["ch2"].tolist(), result.track.rate_hz) == ([-0.25, -1], 44100)
    assert "cut short" not in result.notes and "cut short" in import_single(file.getvalue()[:-6]).notes
    scipy.io.wavfile.write(file := io.BytesIO(), 200, VALUES)
    assert import_single(file.getvalue())["ch1"].tolist() == VALUES.tolist()


def test_a_group_whose_time_goes_back_is_named_and_the_others_are_imported(import_single):
    variables = {"good": {"t": TIMES_S, "Fz": VALUES}, "bad": {"t": -TIMES_S, "az": VALUES}}
    result = import_single(samples.make_mat(variables))
    assert list(result.units) == ["Fz"] and "group 'bad' (az): its time goes back" in result.notes


def test_the_provenance_names_the_lines_that_were_used(tmp_path, out):
    (tmp_path / "a.dat").write_bytes(samples.make_mts())
    assert summarize_provenance(import_files(tmp_path / "a.dat", out)) == [
        "a: Read as a text table: names from line 5; units from line 6; time from 'Running Time'."
    ]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (samples.make_mts("kN"), "line 37 is not headed N, Sec like the first"),
        (
            samples.make_tektronix().replace(b"Vertical Units,N", b"Horizontal Units,Hz"),
            "no signal along time",
        ),
        (samples.make_tydex()[:-6], "truncated"),
        (samples.make_tydex().replace(b"1E99 10\n", b"10\n"), "does not have 3 values"),
        (samples.make_rpc3(FRAMES=10**11), "truncated: its header requires"),
        (samples.make_rpc3(CHANNELS=10**9), "the limit is 4,096"),
        (samples.make_rpc3(NUM_HEADER_BLOCKS=10**9), "NUM_HEADER_BLOCKS = 1000000000"),
        (samples.make_rpc3(DELTA_T=0), "time step of 0 s"),
        (samples.make_uff_dataset("    58", 2, 1, b" 1.0\n", 10**9), "record 7 states 1,000,000,000"),
        (samples.make_uff_dataset("    58b 1 2", 2, 1, bytes(8), 10**9), "does not end after"),
        (samples.make_uff_text()[:-10], "truncated"),
        (b"RIFF\xff\xff\xff\xffWAVEfmt ", "damaged or unsupported WAV"),
        (bytes(range(256)), "unsupported binary format. Export it"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_damaged_or_inconsistent_file_is_refused_with_the_cause(import_single, content, cause):
    with pytest.raises(RefusedError, match=cause):
        import_single(content)


@pytest.mark.parametrize("make_file", samples.TEXT_MAKERS + samples.BINARY_MAKERS)
def test_a_corrupt_file_is_imported_or_refused_without_a_trace(tmp_path, out, make_file):
    generator, path = random.Random(0), tmp_path / "fuzzed.dat"
    path.write_bytes(make_file())
    import_files(path, out)

    def list_files():
        return {file: file.stat().st_size for file in out.rglob("*") if file.is_file()}

    for _ in range(samples.FUZZ_ROUNDS):
        path.write_bytes(samples.corrupt_content(make_file(), generator))
        files_before = list_files()
        try:
            import_files(path, out)
        except RefusedError as error:
            assert isinstance(error.__cause__, RefusedError), error  # Not a parser's accidental exception.
            assert list_files() == files_before
