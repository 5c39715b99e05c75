"""MAT, MDF and Parquet, and the public sample files with their known contents."""

import numpy as np
import pandas as pd
import pytest
import scipy.io

from acquisition.errors import RefusedError
from acquisition.importing import tracks
from tests.support import SHARED, needs_shared

VALUES = np.random.default_rng(0).normal(size=(50, 2))
TIMES = np.arange(50) / 200


def save_v73(path, variables):
    h5py = pytest.importorskip("h5py")

    def add(group, variables):
        for name, value in variables.items():
            if isinstance(value, dict):
                add(group.create_group(name), value)
                continue
            text = isinstance(value, str)
            group[name] = np.atleast_2d(np.frombuffer(value.encode("utf-16-le"), "u2") if text else value).T
            group[name].attrs["MATLAB_class"] = np.bytes_("char" if text else "double")

    with h5py.File(path, "w", userblock_size=512) as file:
        add(file, variables)
    with path.open("r+b") as file:
        file.write(b"MATLAB 7.3 MAT-file".ljust(124) + b"\0\2IM")


@pytest.mark.parametrize("save", [scipy.io.savemat, save_v73])
@pytest.mark.parametrize(
    ("variables", "name", "unit"),
    [
        ({"az": VALUES[:, 1], "fs": 200.0, "az_unit": "µm/m", "gains": np.ones(3)}, "az", "µm/m"),
        ({"t": TIMES, "data": VALUES, "unit": "g"}, "data_2", "g"),
        ({"dt": 0.005, "run": {"data": VALUES.T}}, "data_2", ""),
        ({"Sample_rate": 200.0, "one": {"data": VALUES[:, 1], "name": "Fz", "unit": "N"}}, "Fz", "N"),
        ({"data": np.column_stack([TIMES, VALUES])}, "data_3", ""),
    ],
)
def test_mat_variables_become_channels(import_single, tmp_path, save, variables, name, unit):
    save(tmp_path / "a.mat", variables)
    result = import_single(tmp_path / "a.mat")
    assert (result[name].tolist(), result.get_rate_hz(name), result.units[name]) == (
        VALUES[:, 1].tolist(),
        200,
        unit,
    )


def test_a_mat_file_may_name_its_columns_and_lack_a_rate(import_single, tmp_path):
    scipy.io.savemat(tmp_path / "a.mat", {"data": VALUES, "names": np.array(["ax", "az"], object)})
    with pytest.raises(RefusedError, match="no rate for ax, az"):
        import_single(tmp_path / "a.mat")
    assert import_single(tmp_path / "a.mat", rate="1kHz")["az"].tolist() == VALUES[:, 1].tolist()


def test_mdf_gives_physical_values_and_marks_invalid_ones(import_single, tmp_path):
    asammdf = pytest.importorskip("asammdf")
    counts, invalid = np.arange(50, dtype="i2"), np.arange(50) == 7
    with asammdf.MDF(version="4.10") as file:
        scaled = asammdf.Signal(counts, TIMES, "kN", "Fz", conversion={"a": 0.5, "b": 1.0})
        file.append([scaled, asammdf.Signal(counts, TIMES, "g", "az", invalidation_bits=invalid)])
        file.append([asammdf.Signal(counts[:5], np.arange(5.0), "bar", "p")])
        file.save(tmp_path / "a.mf4")
    result = import_single(tmp_path / "a.mf4")
    assert (result.units, result.get_rate_hz("Fz"), result.get_rate_hz("p")) == (
        {"Fz": "kN", "az": "g", "p": "bar"},
        200,
        1,
    )
    np.testing.assert_array_equal(
        [result["Fz"], result["az"]], [counts / 2 + 1, np.where(invalid, np.nan, counts)]
    )


@pytest.mark.parametrize(
    ("version", "start"), [("3.30", b"MDF     "), ("4.10", b"MDF     "), ("4.10", b"UnFinMF ")]
)
def test_mdf_is_read_in_chunks(import_single, tmp_path, monkeypatch, version, start):
    asammdf = pytest.importorskip("asammdf")
    monkeypatch.setattr(tracks, "CHUNK_SAMPLES", 7)
    with asammdf.MDF(version=version) as file:
        file.configure(write_fragment_size=240)
        file.append([asammdf.Signal(VALUES[:, i], TIMES, "g", name) for i, name in enumerate("xy")])
        path = file.save(tmp_path / "a", compression=2)
    assert import_single(start + path.read_bytes()[8:], path.name)["y"].tolist() == VALUES[:, 1].tolist()


def test_parquet_may_be_indexed_by_date(import_single, tmp_path):
    index = pd.Timestamp("2024-01-01") + pd.to_timedelta(np.arange(50) * 5, "ms")
    pd.DataFrame({"az [g]": VALUES[:, 0], "note": "x"}, index).to_parquet(tmp_path / "a.parquet")
    result = import_single(tmp_path / "a.parquet")
    assert (result["az"].tolist(), result.track.rate_hz, result.units) == (
        VALUES[:, 0].tolist(),
        200,
        {"az": "g"},
    )


@pytest.mark.parametrize(
    "start", [b"TDSm", b"MATLAB 5.0", b"MDF     4.10", b"PAR1", b"PK\3\4", b"\xd0\xcf\x11\xe0"]
)
def test_a_damaged_file_is_refused_by_name(import_single, start):
    with pytest.raises(RefusedError, match=r"bad\.dat"):
        import_single(start + np.random.default_rng(0).bytes(500), "bad.dat")


@needs_shared
@pytest.mark.parametrize(
    ("file", "channels", "name", "unit", "rate_hz", "samples", "first"),
    [
        ("tdms/raw1.tdms", 7, "First  Channel", "Volts", 50_000, 2000, -0.18402661),
        ("tdms/good_tdms_1.tdms", 8, "TP_ACC_LAT19_315deg_X", "g", 30, 18_000, 0.00521885),
        ("tdms/good_tdms_2.tdms", 24, "pressure", "hPa", 1 / 60, 1, 1021.2),
        ("tdms/raw_timestamps.tdms", 1, "Untitled", "", 1000, 128, 0),
        ("tdms/Digital_Input.tdms", 3, None, "", 2000, 20_000, 0),
        ("lvm/short.lvm", 2, "Excitation (Trigger)", "Newtons", 25_600, 10, 0.914018),
        ("lvm/long_single_header_multi_ch.lvm", 3, "F", "g", 1 / 0.000977, 16_384, 0.05253),
        ("lvm/no_decimal_separator.lvm", 3, "az", "g", 4000, 4, 0.021503),
        ("lvm/with_empty_fields.lvm", 3, "Dev0/Ai2", "", 1000, 7, 7.254639),
        ("lvm/vibration_0.5.lvm", 6, "accelerometer_base", "s", 1 / 0.000586, 12_375, 0.032744),
        ("lvm/headerless_board3.4_impact05.lvm", 3, "ch1", "", 200_000, 20_000, -1788.260539),
        ("catman/init_sample_1_test_2.asc", 10, "Load CH=2", "kN", 50, 38_730, -19.79),
        ("mdf4/ASAP2_Demo_V171.mf4", 37, "ASAM.M.SCALAR.SLONG.IDENTICAL", "hours", 1000, 12_402, None),
        ("mdf4/test_metadata.mf4", 24, "ASAM.M.SCALAR.SLONG.IDENTICAL", "hours", 1, 2, None),
        ("../inner-liner/1_20_1.tdms", 2, "Voltage_3", "Volts", 10_000, 94_000, 0.29316546),
        ("../strain/bridge.csv", 4, "DMS_AS", "um/m", 100, 72_000, -478.429168701172),
    ],
)
def test_a_sample_file_has_its_known_contents(
    import_single, file, channels, name, unit, rate_hz, samples, first
):
    result = import_single(SHARED / "data/formats" / file)
    name = name or result.track.names[0]
    assert (len(result.units), result.units[name], len(result[name])) == (channels, unit, samples)
    assert result.get_rate_hz(name) == pytest.approx(rate_hz, rel=1e-12)
    assert first is None or result[name][0] == pytest.approx(first, rel=1e-6)
    assert "catman" not in file or result.times[-1] == 774.580037


@needs_shared
@pytest.mark.parametrize("file", ["testfile1.mat", "testfile2.mat"])
def test_structs_that_hold_no_signal_are_refused(import_single, file):
    with pytest.raises(RefusedError, match="no signal was found"):
        import_single(SHARED / "data/formats/mat73" / file, rate="1kHz")
