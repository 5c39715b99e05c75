"""Each export is read back by a reader that did not write it."""

import csv
import struct

import numpy as np
import pandas as pd
import pytest
import scipy.io

from acquisition.campaign import Campaign
from acquisition.dataset import Dataset
from acquisition.errors import RefusedError
from acquisition.exporting import frames
from rig.jobs import labels, models, running
from rig.jobs.export import export
from rig.jobs.files import import_files
from rig.jobs.info import info
from tests.support import add_recording

FORMATS = ["csv", "mat", "mf4", "parquet"]
TIMES = np.delete(np.arange(100), range(40, 50)) / 100
STRAIN = np.where(np.arange(90) == 3, np.nan, np.random.default_rng(0).normal(size=90))


def read_export(path):
    """Columns by `name [unit]`."""
    if path.suffix == ".csv":
        return pd.read_csv(path, float_precision="round_trip")
    if path.suffix == ".parquet":
        return pd.read_parquet(path)
    if path.suffix == ".mat":
        file = scipy.io.loadmat(path, simplify_cells=True)
        found = [(name, file["units"][key], file[key]) for key, name in file["names"].items()]
    else:
        with pytest.importorskip("asammdf").MDF(path) as file:
            signals = [*file.iter_channels()]
        found = [
            ("time", "s", signals[0].timestamps),
            *((signal.name, signal.unit, signal.samples) for signal in signals),
        ]
    return pd.DataFrame({f"{name} [{unit}]" if len(unit) else name: values for name, unit, values in found})


@pytest.fixture(autouse=True)
def small_batches(monkeypatch):
    monkeypatch.setattr(frames, "_BATCH_VALUES", 100)


@pytest.fixture
def campaign_with_gap(tmp_path):
    pd.DataFrame({"time [s]": TIMES, "=cmd|x [µm/m]": STRAIN, "Fz; 1,2 [kN]": 1 / 3}).to_csv(
        tmp_path / "a.csv", index=False
    )
    import_files(tmp_path / "a.csv", tmp_path / "gappy", simulated=True, label="@wet", load="150kgf")
    return tmp_path / "gappy"


@pytest.mark.parametrize("format", FORMATS)
def test_values_units_gaps_and_the_mark_survive(campaign_with_gap, import_single, tmp_path, format):
    (path,) = export(campaign_with_gap, tmp_path / "to", format)
    table = read_export(path)
    assert path.name == f"a_SIMULATED.{format}"
    assert list(table) == ["time [s]", "'" * (format == "csv") + "=cmd|x [µm/m]", "Fz; 1,2 [kN]"]
    np.testing.assert_array_equal(table.T, [TIMES, STRAIN, [1 / 3] * 90])
    again = import_single(path if format == "csv" else path.rename(tmp_path / f"renamed.{format}"))
    assert (again.recording.simulated, again.track) == (
        True,
        Campaign(campaign_with_gap).list_recordings()[0].find_track(),
    )
    np.testing.assert_array_equal(again["=cmd|x"], STRAIN)


def test_an_mdf_export_has_the_standard_s_blocks(campaign_with_gap, tmp_path):
    """Without asammdf: from the header block to the records of the first data group."""
    pytest.importorskip("asammdf")
    content = export(campaign_with_gap, tmp_path / "to", "mf4")[0].read_bytes()

    def read_block(address):
        kind, length, count = struct.unpack_from("<4s4xQQ", content, address)
        links = struct.unpack_from(f"<{count}Q", content, address + 24)
        return kind, links, content[address + 24 + 8 * count : address + length]

    kind, links, records = read_block(read_block(read_block(64)[1][0])[1][2])
    records = records if kind == b"##DT" else b"".join(read_block(link)[2] for link in links[1:])
    np.testing.assert_array_equal(np.frombuffer(records).reshape(-1, 3).T, [TIMES, STRAIN, [1 / 3] * 90])


def test_decimal_commas(campaign_with_gap, import_single, tmp_path):
    (path,) = export(campaign_with_gap, tmp_path / "to", decimal_comma=True)
    table = pd.read_csv(path, sep=";", decimal=",", float_precision="round_trip")
    np.testing.assert_array_equal(table.T, [TIMES, STRAIN, [1 / 3] * 90])
    np.testing.assert_array_equal(import_single(path)["=cmd|x"], STRAIN)


def test_text_stays_text(campaign_with_gap, tmp_path):
    with export(campaign_with_gap, tmp_path / "to", what="states")[0].open(encoding="utf-8") as file:
        (row,) = csv.DictReader(file)
    assert (row["label"], row["load [kgf]"], row["simulated"]) == ("'@wet", "150", "SIMULATED")


def test_each_rate_has_its_file(import_single, tmp_path):
    result = import_single("time,a,time,b\n0,1,0,5\n0.5,2,1,6\n1,3,,\n")
    paths = export(result.campaign.directory, tmp_path / "to")
    assert {path.name: path.read_text() for path in paths} == {
        "signal_2Hz.csv": "time [s],a\n0,1\n0.5,2\n1,3\n",
        "signal_1Hz.csv": "time [s],b\n0,5\n1,6\n",
    }


@pytest.mark.parametrize("format", FORMATS)
def test_another_file_is_replaced_only_on_request(tmp_path, format):
    for name in "ab":
        add_recording(tmp_path / "c", name, 10, {"az": [1.0, 2.0]})
    first, second = export(tmp_path / "c", tmp_path / "to", format)
    assert export(tmp_path / "c", tmp_path / "to", format) == [first, second]
    first.unlink()
    second.write_text("mine")
    with pytest.raises(RefusedError, match="--overwrite"):
        export(tmp_path / "c", tmp_path / "to", format)
    assert (list(second.parent.iterdir()), second.read_text()) == ([second], "mine")
    assert read_export(export(tmp_path / "c", tmp_path / "to", format, overwrite=True)[1])[
        "az [g]"
    ].tolist() == [1, 2]


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"format": "xls"}, "Choose from csv"),
        ({"what": "segments"}, "tirerig label"),
        ({"what": "estimates"}, "--model"),
        ({"recordings": ["b"]}, "no recording 'b'"),
        ({"format": "mat", "decimal_comma": True}, "only to csv"),
    ],
)
def test_a_refused_export_writes_nothing(campaign_with_gap, tmp_path, options, cause):
    with pytest.raises(RefusedError, match=cause):
        export(campaign_with_gap, tmp_path / "to", **options)
    assert not (tmp_path / "to").exists()


def test_an_export_never_writes_among_a_campaign_s_files_and_removes_leftovers(campaign_with_gap, tmp_path):
    with pytest.raises(RefusedError, match="belongs to the campaign"):
        export(campaign_with_gap, campaign_with_gap / "recordings")
    (tmp_path / "to/.exporting-killed").mkdir(parents=True)
    assert export(campaign_with_gap, tmp_path / "to") == list((tmp_path / "to").iterdir())


def test_a_campaign_opens_as_arrays_and_frames(campaign_with_gap):
    data = Dataset(campaign_with_gap)
    assert list(data) == ["a"]
    np.testing.assert_array_equal(data.arrays("a")["=cmd|x"], STRAIN)
    frame = data.frame("a", ["Fz; 1,2"])
    assert (frame.index.tolist(), frame.attrs["units"]) == (TIMES.tolist(), {"Fz; 1,2": "kN"})
    assert (data.states()["load [kgf]"].tolist(), data.readings("a").empty) == ([150], True)


@pytest.fixture(scope="module")
def simulated_campaigns(tmp_path_factory):
    """A labeled campaign, a model, and a second campaign that was run with it."""
    directory = tmp_path_factory.mktemp("ran")
    running.run("load_sweep", directory / "taught", simulate=True, values={"dwell": "5s"})
    labels.label(directory / "taught")
    models.train("force", directory / "taught", directory / "force.model", method="linear")
    running.run(
        "load_sweep",
        directory / "live",
        simulate=True,
        values={"dwell": "2s"},
        models=[directory / "force.model"],
    )
    return directory


def find_first_take(campaign):
    return next(recording for recording in Campaign(campaign).list_recordings() if recording.role == "take")


@pytest.mark.parametrize("format", FORMATS)
def test_segments_are_the_signal_around_each_contact(simulated_campaigns, tmp_path, monkeypatch, format):
    monkeypatch.setattr(frames, "_BATCH_VALUES", 4000)
    name = find_first_take(simulated_campaigns / "taught").name
    table = read_export(
        export(simulated_campaigns / "taught", tmp_path, format, what="segments", recordings=[name])[0]
    )
    kept, signal = (
        table[table["accepted"] == 1],
        Dataset(simulated_campaigns / "taught").frame(name)["radial"],
    )
    assert (len(kept) > 20, table.shape[1]) == (True, 6 + 251)
    assert kept["time [s]"].tolist() == signal.index[kept["sample"].astype(int)].tolist()
    at_centre = signal.to_numpy()[kept["sample"].astype(int)]
    assert kept["at_0.00deg [g]"].mean() == pytest.approx(at_centre.mean(), abs=0.2 * signal.std())


@pytest.mark.parametrize("format", FORMATS)
def test_stored_estimates_equal_new_ones(simulated_campaigns, tmp_path, format):
    options = {"what": "estimates"}
    name = f"{find_first_take(simulated_campaigns / 'live').name}_force_SIMULATED.{format}"
    export(simulated_campaigns / "live", tmp_path / "stored", format, **options)
    export(
        simulated_campaigns / "live",
        tmp_path / "new",
        format,
        model=simulated_campaigns / "force.model",
        **options,
    )
    stored, new = read_export(tmp_path / "stored" / name), read_export(tmp_path / "new" / name)
    assert stored["force [kgf]"].count() > 5
    assert set(stored["status"]) & {"ok", b"ok"}
    pd.testing.assert_frame_equal(stored[["time [s]", "force [kgf]"]], new[["time [s]", "force [kgf]"]])


def test_a_run_s_states_and_readings(simulated_campaigns, tmp_path):
    states = read_export(export(simulated_campaigns / "taught", tmp_path, "parquet", what="states")[0])
    assert len(states) >= 3
    np.testing.assert_allclose(states["load_mean [kgf]"], states["load [kgf]"], rtol=0.02)
    name = find_first_take(simulated_campaigns / "taught").name
    readings = read_export(
        export(simulated_campaigns / "taught", tmp_path, what="readings", recordings=[name])[0]
    )
    assert readings["speed [km/h]"].mean() == pytest.approx(states["speed_mean [km/h]"][0])


def test_info_shows_a_model_s_card(simulated_campaigns):
    assert "force (linear), trained on SIMULATED data" in info(simulated_campaigns / "force.model").title
