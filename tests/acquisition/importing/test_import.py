"""What an import does to the campaign."""

import sys
from subprocess import run

import pytest

from acquisition import parallel
from acquisition.campaign import Campaign
from acquisition.errors import RefusedError
from acquisition.importing import formats
from acquisition.tdms.writer import compute_checksum
from rig.jobs.files import import_files
from rig.jobs.info import info
from tests.support import ROOT, run_tirerig


def snapshot_directory(directory):
    return {path: path.is_file() and path.read_bytes() for path in directory.rglob("*")}


def test_a_list_gives_conditions_labels_and_tags(write_signal_file, out, tmp_path):
    write_signal_file("runs/a.csv"), write_signal_file("runs/b.csv", 2.5)
    (tmp_path / "list.csv").write_text(
        "File;Load [daN];Pressure [psi];speed [kph];Label;Group;Tire size\n"
        "runs\\a.csv;300;30;36;Wet;one;205/55\nruns/b.csv;150 kg;;;wet;;\n"
    )
    a, b = (result.recording for result in import_files((), out, table=tmp_path / "list.csv", speed="72km/h"))
    assert a.conditions.to_tuple() == pytest.approx((3000, 206_842.7, 10))
    assert b.conditions.to_tuple() == pytest.approx((1470.9975, None, 20))
    assert (a.label, b.label, a.group, a.tags) == ("Wet", "Wet", "one", {"tire_size": "205/55"})
    assert Campaign(out).list_recordings() == [a, b]
    assert a.checksum == compute_checksum(Campaign(out).get_recording_path(a))


@pytest.mark.parametrize(
    ("rows", "cause"),
    [
        ("a.csv,1\nb.csv,2", "row 3: There is no file"),
        ("a.csv,-1", "row 2: The load is negative"),
        ("a.csv,1\n./a.csv,2", "row 3: ./a.csv is also in row 2"),
    ],
)
def test_an_error_in_a_list_names_its_row(write_signal_file, out, tmp_path, rows, cause):
    write_signal_file("a.csv")
    (tmp_path / "list.csv").write_text(f"file,load [N]\n{rows}")
    with pytest.raises(RefusedError, match=cause):
        import_files((), out, table=tmp_path / "list.csv")
    assert not out.exists()


def test_conditions_come_from_the_name(write_signal_file, import_single):
    paper = import_single(write_signal_file("KG_150_50_200.csv"))
    assert paper.recording.conditions.to_tuple() == pytest.approx((1470.9975, 2e5, 50 / 3.6))
    assert "taken from its name" in paper.notes
    own = import_single(
        write_signal_file("T7_2p2_wet_x.csv"), pattern="T{tire}_{pressure:bar}_{label}_*"
    ).recording
    assert (own.conditions.pressure_pa, own.label, own.tags) == (pytest.approx(2.2e5), "wet", {"tire": "7"})
    with pytest.raises(RefusedError, match="does not fit the pattern"):
        import_single(write_signal_file("other.csv"), pattern="T{tire}")
    with pytest.raises(RefusedError, match="has no unit"):
        import_single(write_signal_file("T5.csv"), pattern="T{load}")


def test_importing_again_adds_nothing_but_may_correct_conditions(write_signal_file, out):
    import_files([write_signal_file("a.csv"), write_signal_file("a.csv")], out, load="1kN")
    before = snapshot_directory(out)
    again = import_files(
        [write_signal_file("a.csv"), write_signal_file("moved/a.csv"), write_signal_file("copy.csv")], out
    )
    assert ({result.outcome for result in again}, snapshot_directory(out)) == ({"already there"}, before)
    assert import_files(write_signal_file("a.csv"), out, speed="10m/s")[0].outcome == "updated"
    assert [recording.conditions.to_tuple() for recording in Campaign(out).list_recordings()] == [
        (1000, None, 10)
    ]


def test_another_rate_for_an_imported_file_is_refused(out, tmp_path):
    (tmp_path / "a.csv").write_text("az\n1\n2\n")
    import_files(tmp_path / "a.csv", out, rate="1kHz")
    with pytest.raises(RefusedError, match="already there as a, at 1000 Hz"):
        import_files(tmp_path / "a.csv", out, rate="2kHz")


def test_files_of_one_name_are_numbered(write_signal_file, out, tmp_path):
    import_files([write_signal_file("x/a.csv", 1.5), write_signal_file("y/A.csv", 2.5)], out)
    write_signal_file("x/a.csv", 3.5)
    import_files(tmp_path / "x" / "*.csv", out)
    campaign, firsts = Campaign(out), {}
    for recording in campaign.list_recordings():
        with campaign.open_recording(recording) as reader:
            firsts[recording.name] = reader.read_values(["az"])[0, 0]
    assert firsts == {"a": 1.5, "A_2": 2.5, "a_3": 3.5}


def test_a_failed_or_cancelled_import_leaves_the_campaign_as_it_was(write_signal_file, out):
    with pytest.raises(RefusedError, match=r"bad\.csv"):
        import_files([write_signal_file("a.csv"), write_signal_file("bad.csv", "1.2.3x,5")], out)
    assert not out.exists()
    import_files(write_signal_file("a.csv"), out)
    before = snapshot_directory(out)
    with pytest.raises(RefusedError, match=r"bad\.csv"):
        import_files([write_signal_file("b.csv", 7), write_signal_file("bad.csv", "1.2.3x,5")], out)

    def cancel_after_first_file(what, done, total):
        if what == "Importing" and done:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        import_files(
            [write_signal_file("b.csv", 7), write_signal_file("c.csv", 8)],
            out,
            progress=cancel_after_first_file,
        )
    assert snapshot_directory(out) == before


def test_an_import_is_refused_during_a_run(write_signal_file, out):
    with Campaign.open_or_create(out).lock_for_writing(), pytest.raises(RefusedError, match="is writing"):
        import_files(write_signal_file("a.csv"), out)
    assert Campaign(out).list_recordings() == []


def test_a_file_or_rate_past_the_limit_is_refused(write_signal_file, out, monkeypatch):
    with pytest.raises(RefusedError, match="at most 10 MHz"):
        import_files(write_signal_file("a.csv"), out, rate="1GHz")
    monkeypatch.setattr(formats, "MAX_FILE_BYTES", 10)
    with pytest.raises(RefusedError, match="larger than the limit"):
        import_files(write_signal_file("a.csv"), out)


def test_a_cluster_gives_the_same_recordings(write_signal_file, out, tmp_path):
    distributed = pytest.importorskip("distributed")
    files = [write_signal_file(f"{number}.csv", number) for number in range(4)]
    options = {"n_workers": 1, "host": "127.0.0.1", "dashboard_address": None}
    with distributed.LocalCluster(**options) as cluster, parallel.scheduler(cluster.scheduler_address):
        import_files(files, tmp_path / "there")
    import_files(files, out)
    assert Campaign(tmp_path / "there").list_recordings() == Campaign(out).list_recordings()


def test_the_commands_import_describe_and_export(write_signal_file, out, tmp_path):
    assert (
        "1 added"
        in run_tirerig(
            "import", write_signal_file("a.csv"), "--out", out, "--load", "300kgf", "--simulated"
        ).stdout
    )
    assert "300         SIMULATED" in run_tirerig("info", out).stdout
    assert "a_SIMULATED.csv" in run_tirerig("export", out, "--to", tmp_path / "to", "--format", "csv").stdout
    refused = run_tirerig("import", write_signal_file("b.csv"), "--out", out, "--load", "300")
    assert (refused.returncode, "not a number with a unit" in refused.stderr) == (2, True)


def test_info_describes_a_file_that_states_no_rate(tmp_path):
    (tmp_path / "a.csv").write_text("az [g]\n2\nnan\n-1\n")
    found = info(tmp_path / "a.csv")
    assert found.tables[0].rows == [["az", "g", None, 3, "2", "-1", "2", 1]]
    assert "--rate" in found.notes[0]


def test_info_loads_neither_torch_nor_the_web_stack(write_signal_file, out):
    import_files(write_signal_file("a.csv"), out)
    script = (
        "import sys, rig.cli, rig.jobs.info, learning.model_file;"
        "[rig.jobs.info.info(p) for p in sys.argv[1:]];"
        "print({'torch', 'sklearn', 'pandas', 'nicegui', 'starlette', 'uvicorn', 'pint'} & set(sys.modules))"
    )
    ran = run(
        [sys.executable, "-c", script, out, write_signal_file("a.csv")],
        capture_output=True,
        text=True,
        cwd=ROOT,
    )
    assert ran.stdout.strip() == "set()"


def import_list(write_signal_file, out, header, row, **options):
    table = write_signal_file("a.csv").with_name("list.csv")
    table.write_text(f"file,{header}\na.csv,{row}\n", encoding="utf-8")
    return import_files((), out, table=table, **options)[0].recording


def test_a_column_with_a_unit_is_a_stated_signal(write_signal_file, out):
    header = "Temperature [°F],camber [deg],oil temperature (°C),tread,surface [type],tire"
    recording = import_list(write_signal_file, out, header, "212,-90,40,5 mm,wet,T-7", sensor="S-2")
    with Campaign(out).open_recording(recording) as reader:
        readings = next(reader.read_blocks(["az"])).readings
    expected = {"temperature": 373.15, "camber": -1.570796, "oil_temperature": 313.15, "tread": 0.005}
    assert {name: readings.get_value(name, 0) for name in readings.names[3:]} == pytest.approx(expected)
    assert (recording.tags["surface"], recording.tire, recording.sensor) == ("wet", "T-7", "S-2")
    assert Campaign(out).list_recordings() == [recording]


@pytest.mark.parametrize("column", ["date", "road", "seed", "time", "state", "level", "mile", "load_cell"])
def test_a_word_that_resembles_a_known_column_is_a_tag(write_signal_file, out, column):
    assert import_list(write_signal_file, out, column, "2024").tags == {column: "2024"}


@pytest.mark.parametrize(
    ("header", "cause"),
    [
        ("sped [km/h]", "Did you mean 'speed'"),
        ("oad [kgf]", "Did you mean 'load'"),
        ("temperatur [degC]", "Did you mean 'temperature'"),
        ("temperature [mm]", "row 2: temperature"),
        ("sample [mm]", "'sample' is a built-in column"),
        ("load", "load has no unit"),
    ],
)
def test_a_misspelt_or_reserved_column_is_refused(write_signal_file, out, header, cause):
    with pytest.raises(RefusedError, match=cause):
        import_list(write_signal_file, out, header, "5")


def test_a_signal_may_be_marked_as_missing_in_some_rows(write_signal_file, out):
    write_signal_file("b.csv", 7)
    recording = import_list(write_signal_file, out, "oil [degC]", "n/a\nb.csv,40")
    assert recording.conditions.signals == {}


def test_a_pattern_states_signals(write_signal_file, import_single):
    recording = import_single(
        write_signal_file("c-1p5_40.csv"), pattern="c{camber:rad}_{temperature:C}"
    ).recording
    assert recording.conditions.signals == pytest.approx({"camber": -1.5, "temperature": 313.15})


def test_a_rate_in_rpm_counts_revolutions(import_single, tmp_path):
    assert import_single("az\n1\n2\n", rate="600rpm").track.rate_hz == pytest.approx(10)
    (tmp_path / "list.csv").write_text("file,rate [rpm]\nsignal.csv,600\n")
    (listed,) = import_files((), tmp_path / "listed", table=tmp_path / "list.csv")
    assert listed.recording.find_track().rate_hz == pytest.approx(10)
