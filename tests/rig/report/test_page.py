import re

import numpy as np
import pandas as pd
import pytest

from acquisition.campaign import Campaign
from acquisition.errors import RefusedError
from acquisition.progress import ignore_progress
from rig import settings
from rig import units as u
from rig.control import history
from rig.jobs import labels, models, revolutions, verdicts
from rig.jobs.reports import report
from rig.report.timeline import WAVEFORM_COLUMN, read_timeline
from tests.rig.instrument_fixtures import make_custom_rig_text
from tests.rig.report.pages import get_text, parse_clock, read_descriptions, read_rows, render_page
from tests.rig.rigs import make_small_settings, read_stored_estimates
from tests.support import add_recording, run_tirerig

MARKUP = "<script>alert(1)</script>"
STATE = {"load": 300 * u.kgf, "pressure": 200 * u.kPa, "speed": 50 * u.kph}


def two_takes(rig):
    for load in [200, 300] * u.kgf:
        rig.reach(**STATE | {"load": load})
        rig.record(3 * u.s, label=MARKUP)
    rig.note(MARKUP)


def endurance_test(rig):
    rig.snapshots(2 * u.s, every=10 * u.min)
    rig.reach(**STATE)
    rig.begin_test("Endurance")
    rig.hold(10 * u.min)


def two_tests(rig):
    rig.reach(**STATE)
    rig.begin_test("First")
    rig.verdict("tire failed", "A blister.")
    rig.begin_test("Second")
    rig.verdict("awaiting inspection")


def cambered_take(rig):
    rig.reach(**STATE, camber=-2 * u.deg)
    rig.record(2 * u.s)


def take_with_result(rig):
    rig.reach(**STATE)
    rig.record(3 * u.s)
    rig.result("stiffness at 200 kPa", 200 * u.N / u.mm, uncertainty=2 * u.N / u.mm)


def driven_load(rig):
    rig.reach(**STATE)
    rig.drive(lambda reading: {"load": 350 * u.kgf}, 2 * u.s)


def list_images(page):
    return page.xpath("//img/@alt")


def test_a_report_is_self_contained_and_users_text_stays_text(run):
    page = render_page(run(two_takes, operator=MARKUP, tire=MARKUP).campaign)
    assert all(source.startswith("data:") for source in page.xpath("//@src"))
    assert all(link.startswith(("#", "recordings/")) for link in page.xpath("//@href"))
    assert page.findtext(".//title").startswith("SIMULATED")
    assert list_images(page) == ["Setpoints and measured values", "Mean contact", "Contact length"]
    assert not page.xpath("//script")
    assert (
        read_rows(page, "runs")[0]["Operator"]
        == read_rows(page, "takes")[0]["Remarks"].partition(" ")[0]
        == MARKUP
    )


def test_contacts_and_live_errors_agree_with_the_labels_and_the_stored_estimates(run, force_model, mocker):
    mocker.patch("rig.report.page.plot_timeline", return_value={})
    first = run(two_takes, models=[force_model])
    summaries = {
        item.recording: item for item in labels.label(first.campaign.directory).summarize_recordings()
    }
    page = render_page(run(two_takes).campaign)
    label_rows = {row["Recording"]: row for row in read_rows(page, "labels")}
    for row in read_rows(page.get_element_by_id("run001"), "takes"):
        summary, label_row = summaries[row["Recording"]], label_rows[row["Recording"]]
        assert row["Contacts"] == f"{summary.kept} of {summary.kept + summary.rejected}"
        assert (int(label_row["Kept"]), int(label_row["Rejected"])) == (summary.kept, summary.rejected)
    assert {row["Contacts"] for row in read_rows(page.get_element_by_id("run002"), "takes")} == {
        "not labeled"
    }
    assert get_text(page.get_element_by_id("label-totals")).startswith(
        "2 of the 4 recordings of takes are labeled"
    )

    rows = [row for row in read_stored_estimates(first.run) if row["force_kgf"] or row["withheld_kgf"]]
    errors = [
        abs(float(row["force_kgf"] or row["withheld_kgf"]) - float(row["measured_kgf"])) for row in rows
    ]
    figures = read_descriptions(page.find_class("live")[0])
    assert float(figures["MAE [kgf]"]) == pytest.approx(np.mean(errors), rel=0.01)
    assert float(figures["Largest error [kgf]"]) == pytest.approx(max(errors), rel=0.01)


def test_the_geometry_table_has_the_means_of_the_revolutions_table(run, tmp_path, mocker):
    mocker.patch("rig.report.page.plot_timeline", return_value={})
    campaign = run(two_takes).campaign
    revolutions.revolutions(campaign.directory, csv=tmp_path / "revolutions.csv")
    takes = pd.read_csv(tmp_path / "revolutions.csv").query("role == 'take'").groupby("recording")
    for row, (_, take) in zip(read_rows(render_page(campaign), "geometry"), takes, strict=True):
        assert int(row["Revolutions measured"]) == len(take)
        mean, deviation = map(float, row["Contact length [mm]"].split(" ± "))
        assert (mean, deviation) == pytest.approx(
            list(take.contact_length_mm.agg(["mean", "std"])), abs=0.051
        )


def test_every_test_of_a_run_and_every_amended_verdict_is_shown(run):
    campaign = run(two_tests, expect="failed").campaign
    verdicts.inspect(campaign.directory, "passed", operator="First inspector")
    verdicts.inspect(campaign.directory, "failed", test=2, operator="Second inspector", note=MARKUP)
    page = render_page(campaign)
    assert [get_text(test).partition(".")[0] for test in page.find_class("test")] == [
        "First: tire failed",
        "Second: tire failed",
    ]
    entries = [tuple(row.values()) for row in read_rows(page, "verdicts")]
    assert [entry[:2] for entry in entries] == [
        ("awaiting inspection", "the run"),
        ("passed", "First inspector"),
        ("tire failed", "Second inspector"),
    ]
    assert MARKUP in entries[-1][-1]


def test_figures_are_in_the_display_units(run, force_model, monkeypatch, mocker):
    mocker.patch.multiple("rig.report.page", plot_timeline=lambda *_: {}, plot_geometry=lambda _: {})
    campaign = run(take_with_result, models=[force_model]).campaign
    models.evaluate(campaign.directory, force_model)
    metric = render_page(campaign)
    monkeypatch.setenv("TIRERIG_UNITS", "lbf psi mph degF in")
    page = render_page(campaign)
    (row,) = read_rows(page, "conditions")
    setpoints = [row[header].partition(" /")[0] for header in ("Load [lbf]", "Pressure [psi]", "Speed [mph]")]
    assert setpoints == ["661.4", "29.01", "31.1"] and 70 < float(row["Temperature [°F]"]) < 80
    assert get_text(page.find_class("result")[0]) == "stiffness at 29.01 psi: 1142.03 ± 11 lbf/in"
    length_mm, length_in = (
        float(list(read_rows(item, "geometry")[0].values())[-1].partition(" ")[0]) for item in (metric, page)
    )
    assert length_in == pytest.approx(length_mm / 25.4, abs=0.001)
    mae_kgf, mae_lbf = (
        float(read_descriptions(metric)["MAE [kgf]"]),
        float(read_descriptions(page)["MAE [lbf]"]),
    )
    assert mae_lbf == pytest.approx(2.2046 * mae_kgf, rel=0.01)
    assert not re.findall(r"\[(?:kgf|kPa|km/h|degC|°C|mm)]", " ".join(map(get_text, page.xpath("//th|//dt"))))


def test_a_drive_is_reported_with_its_timing(run, mocker):
    mocker.patch.multiple("rig.report.page", plot_timeline=lambda *_: {}, plot_geometry=lambda _: {})
    (row,) = read_rows(render_page(run(driven_load).campaign), "drives")
    assert (row["Rate [Hz]"], row["Missed deadlines"]) == ("20", "0 (0.00%)")
    assert int(row["Cycles"]) == pytest.approx(40, abs=1)
    assert row["Period [ms]: median / 99% / max"] == "50.0 / 50.0 / 50.0"
    assert row["Limited by a ramp"].startswith("load ")


def test_further_axes_and_signals_are_reported_by_name(run):
    page = render_page(run(cambered_take, rig=settings.parse_settings(make_custom_rig_text())).campaign)
    (row,) = read_rows(page, "conditions")
    assert list(map(float, row["Camber [deg]"].split(" / "))) == pytest.approx([-2, -2], abs=0.05)
    assert 15 < float(row["Ambient [°C]"]) < 30 and "Spindle force [N]" in row


def test_a_burst_in_a_long_test_shows_its_verdict_and_the_minute_before(simulated_rig):
    trial = simulated_rig.run(
        endurance_test, rig=make_small_settings(), faults=["burst@200s"], expect="failed"
    )
    timeline = read_timeline(trial.campaign, trial.run, trial.campaign.list_recordings(), ignore_progress)
    minute = timeline.around_stop
    is_before = minute.edges_s[1:] < 199.5
    assert timeline.stop_s == pytest.approx(200, abs=0.3)
    assert minute.edges_s[0] == pytest.approx(140, abs=0.3)
    assert minute.bounds["pressure_pa"][0, is_before].min() > 195e3 > minute.bounds["pressure_pa"][0, -1]
    assert (np.ptp(minute.bounds[WAVEFORM_COLUMN], axis=0)[is_before][1:] > 50).all()
    page = render_page(trial.campaign)
    assert get_text(page.find_class("test")[0]).startswith("Endurance: tire failed.")
    assert "The minute before the trip" in list_images(page)


def test_after_a_crash_in_a_long_run_the_duration_and_the_last_minute_are_those_of_the_data(script, tmp_path):
    path = script(
        "rig.snapshots(2 * u.s, every=10 * u.min)\n"
        "rig.reach(load=300 * u.kgf, pressure=200 * u.kPa, speed=50 * u.kph)\nrig.hold(1 * u.hour)"
    )
    run_tirerig("run", path, "--simulate", "--out", tmp_path / "out", "--fault", "crash@12min")
    campaign = Campaign(tmp_path / "out")
    page = render_page(campaign)
    assert parse_clock(read_descriptions(page)["Duration"]) == pytest.approx(720, abs=1)
    assert "Nothing confirmed that the machine came to rest" in get_text(page)
    assert "The minute before the end of the data" in list_images(page)
    minute = read_timeline(
        campaign, history.runs(campaign)[0], campaign.list_recordings(), ignore_progress
    ).around_stop
    assert minute.edges_s[[0, -1]] == pytest.approx([660, 720], abs=1)
    assert np.isfinite(minute.bounds["load_n"]).all()


def test_missing_and_truncated_recordings_are_named(run):
    campaign = run(two_takes).campaign
    lines = campaign.journal.path.read_text(encoding="utf-8").splitlines(keepends=True)
    campaign.journal.path.write_text(
        "".join(line for line in lines if '"run_end"' not in line), encoding="utf-8"
    )
    first, *_, last = map(campaign.get_recording_path, campaign.list_recordings())
    first.unlink()
    last.write_bytes(last.read_bytes()[:50_000])
    assert re.findall(r"(\S+) was not closed", get_text(render_page(campaign))) == [first.stem, last.stem]


def test_measured_imports_are_listed_without_the_simulated_mark(tmp_path):
    add_recording(tmp_path, MARKUP, 25_600.5, {"z": np.zeros(250)})
    page = render_page(Campaign(tmp_path))
    (row,) = read_rows(page, "imported")
    assert (row["Recording"], row["Channels"]) == (MARKUP, "1 at 25600.5 Hz")
    assert "SIMULATED" not in get_text(page)


@pytest.mark.parametrize("name", ["campaign.json", "recordings/new.html", "notes.txt"])
def test_a_report_replaces_no_file_of_the_campaign_or_of_another_kind(tmp_path, name):
    Campaign.open_or_create(tmp_path)
    (tmp_path / "notes.txt").write_text("notes")
    before = {path: path.read_bytes() for path in tmp_path.rglob("*.*")}
    with pytest.raises(RefusedError, match="--out"):
        report(tmp_path, tmp_path / name)
    assert {path: path.read_bytes() for path in tmp_path.rglob("*.*")} == before
