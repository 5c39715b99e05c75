"""Finding runs, comparing campaigns, and the identity that outputs carry."""

import csv
import json
import math
import shutil
from datetime import date, timedelta

import pyarrow.parquet
import pytest

from acquisition.errors import RefusedError
from rig import protocol
from rig import units as u
from rig.jobs import running
from rig.jobs.comparing import compare
from rig.jobs.export import export
from rig.jobs.finding import find
from rig.jobs.info import info
from rig.report.comparison import Estimate, compute_interval
from rig.settings import read_template
from rig.simulator import Tire, simulate_recording
from tests.support import run_tirerig


@protocol
def measure_drag(rig, force=10 * u.N):
    for load in (200, 300, 400):
        rig.reach(load=load * u.kgf, pressure=200 * u.kPa, speed=60 * u.kph)
        rig.record(3 * u.s)
    rig.result("drag at 200 kPa", force, uncertainty=0.1 * u.N)
    rig.result("room", u.Quantity(20, "degC"))


@protocol
def inspect_tire(rig, force=10 * u.N):
    rig.begin_test("visual")
    rig.result("drag", force)
    rig.verdict("awaiting inspection")


@pytest.fixture(scope="module")
def archive(tmp_path_factory):
    directory = tmp_path_factory.mktemp("archive")
    rig_path = directory / "rig.toml"
    text = read_template().replace('role = "radial"', 'role = "radial"\ncalibration = "certificate 7"')
    rig_path.write_text(text.replace('identity = ""\nmax_speed', 'identity = "S-3"\nmax_speed'), "utf-8")
    options = {"rig": rig_path, "simulate": True, "tire": "T-1"}
    running.run(measure_drag, directory / "new", operator="Shift A", **options)
    worn = {"tread_loss": "5 mm", "values": {"force": "9 N"}, "seed": 1}
    running.run(measure_drag, directory / "2026" / "worn", operator="<b>Müller", **worn, **options)
    for force in (10, 12):
        values = {"force": f"{force} N"}
        running.run(inspect_tire, directory / "other", values=values, **options | {"tire": "T-10"})
    for name, load_n, seed in [("import", 2942, 1), ("import2", 2950, 2)]:
        recording = simulate_recording(3, load_n, speed_m_s=60 / 3.6, tire=Tire(specimen=seed), seed=seed)
        recording.save(directory / name, "take", tire=f"X{seed}")
    return directory


@pytest.mark.parametrize(
    ("filters", "expected"),
    [
        ({"tire": " t-1"}, ["new", "worn"]),
        ({"tire": "T-"}, ["new", "worn", "other", "other"]),
        ({"tire": "x2"}, ["import2"]),
        ({"operator": "MU\u0308LLER"}, ["worn"]),
        ({"protocol": "inspect", "verdict": "awaiting"}, ["other", "other"]),
        ({"tire": "T-1", "protocol": "inspect"}, []),
        ({"state": "imported"}, ["import", "import2"]),
        ({"state": "882 lbf, 29 psi"}, ["new", "worn"]),
        ({"state": "400 kgf; 70 km/h"}, []),
        ({"tire": "T-1", "since": str(date.today() - timedelta(1))}, ["new", "worn"]),
        ({"tire": "T-1", "until": date.today() - timedelta(1)}, []),
    ],
)
def test_find_filters_runs(archive, filters, expected):
    assert [run.campaign.name for run in find(archive, **filters)] == expected


@pytest.mark.parametrize("filters", [{"since": "03/04/2026"}, {"state": "finished"}, {"state": "3 mm"}])
def test_find_refuses_an_invalid_filter(archive, filters):
    with pytest.raises(RefusedError, match=f"^{next(iter(filters))}: "):
        find(archive, **filters)


def test_find_lists_an_interrupted_run_and_names_a_damaged_campaign(archive, tmp_path):
    for name in ("cut", "damaged"):
        shutil.copytree(archive / "new", tmp_path / name, ignore=shutil.ignore_patterns("*.tdms"))
    journal = tmp_path / "cut" / "journal.jsonl"
    journal.write_bytes(journal.read_bytes().partition(b'"run_end"')[0])
    (tmp_path / "damaged" / "campaign.json").write_text("?")
    result = run_tirerig("find", tmp_path)
    assert result.returncode == 1 and "interrupted" in result.stdout and "damaged" in result.stderr


def test_cached_summaries_follow_the_journals(archive, tmp_path, monkeypatch):
    monkeypatch.setattr("platformdirs.user_cache_path", lambda *_, **__: tmp_path / ".cache")
    for index in range(20):
        shutil.copytree(archive / "other", tmp_path / str(index), ignore=shutil.ignore_patterns("r*s"))
    first, (cache_path,) = find(tmp_path), (tmp_path / ".cache").iterdir()
    assert find(tmp_path) == first
    journal = tmp_path / "3" / "journal.jsonl"
    journal.write_bytes(journal.read_bytes().replace(b"T-10", b"T-11"))
    shutil.rmtree(tmp_path / "4")
    assert [run.campaign.name for run in find(tmp_path, tire="T-11")] == ["3", "3"]
    cache_path.write_text("{")
    assert len(find(tmp_path)) == 38


def test_a_worn_tire_differs_by_its_true_change_in_the_display_units(archive, tmp_path, monkeypatch):
    monkeypatch.setenv("TIRERIG_UNITS", "lbf psi degF")
    result = compare([archive], tmp_path / "page.html", tire="T-1", csv=tmp_path / "table.csv")
    by_quantity = {item.quantity: item for item in result.differences}
    radius, length = by_quantity["rolling radius"], by_quantity["contact length"]
    assert radius.state.startswith("881.8 lbf, 29.01 psi, 60 km/h")
    assert radius.difference == pytest.approx(-5, abs=0.1) and radius.uncertainty < 0.2
    assert length.difference / length.reference == pytest.approx(-0.02, abs=0.006)
    stiffness, drag = by_quantity["stiffness over the takes"], by_quantity["drag at 29.01 psi"]
    assert (stiffness.value, stiffness.unit) == (pytest.approx(330 / 4.448, rel=0.01), "lbf/mm")
    assert [drag.difference, drag.uncertainty] == pytest.approx([-0.2248, 0.0623], rel=0.01)
    assert by_quantity["room"].value == pytest.approx(68) and math.isnan(by_quantity["room"].uncertainty)
    assert "different values of force" in result.notes[0]
    page = result.page.read_text(encoding="utf-8")
    assert "&lt;b&gt;Müller" in page and "certificate 7" in page and "kPa" not in page.partition("<img")[0]
    rows = list(csv.DictReader((tmp_path / "table.csv").read_text(encoding="utf-8").splitlines()))
    assert len(rows) == len(result.differences) and rows[0]["reference_operator"] == "Shift A"


def test_imported_states_match_within_rounding(archive):
    result = compare([archive / "import", archive / "import2", archive / "new"])
    assert {item.letter for item in result.differences} >= {"B"}
    assert any("of C are left out" in note for note in result.notes)
    assert {len(row) for row in result.table.rows} == {len(result.table.columns)}


@pytest.mark.parametrize(("names", "cause"), [(["new", "new"], "needs two"), (["new", "other"], "in common")])
def test_compare_refuses_what_has_nothing_to_compare(archive, tmp_path, names, cause):
    with pytest.raises(RefusedError, match=cause):
        compare([archive / name for name in names], tmp_path / "page.html")
    assert not list(tmp_path.iterdir())


def test_the_interval_is_students_for_equal_samples():
    assert compute_interval(Estimate(0, 1, 4), Estimate(0, 1, 4)) == pytest.approx(2.306 * 2**0.5, rel=1e-3)


def test_info_and_exports_carry_the_identity(archive, tmp_path):
    expected = {"tire": "T-1", "sensor": "S-3", "operator": "Shift A", "calibration": "radial: certificate 7"}
    campaign, (columns, (row,)) = archive / "new", info(archive / "new").tables[-1]
    assert expected.items() <= dict(zip(columns, row, strict=True)).items()
    path = export(campaign, tmp_path, what="readings")[0]
    assert expected.items() <= json.loads(path.with_suffix(".json").read_bytes()).items()
    metadata = pyarrow.parquet.read_schema(export(campaign, tmp_path, "parquet", what="readings")[0]).metadata
    assert {name: metadata[name.encode()].decode() for name in expected} == expected
    (path,) = export(campaign, tmp_path, what="states")
    assert expected.items() <= next(csv.DictReader(path.read_text("utf-8").splitlines())).items()
