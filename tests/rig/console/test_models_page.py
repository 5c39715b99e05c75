"""The Models view in Chromium."""

import numpy as np
import pytest

from acquisition.campaign import Campaign
from rig.simulator import simulate_recording
from tests.rig.console.harness import (
    choose_files,
    choose_option,
    click_button,
    expect_text,
    fill_run_form,
    open_view,
    type_text,
    wait_for_job,
)

expect = pytest.importorskip("playwright.sync_api").expect
pytestmark = pytest.mark.realtime

TASK_CAMPAIGNS = {"surface": "roads", "anomaly": "bumps", "fatigue": "roads", "maneuver": "roads"}


@pytest.mark.parametrize("channels", [["radial", "spindle_vertical", "strain_vertical"]])
def test_models_of_the_other_tasks_are_trained_and_shown_live_together(console, page, channels):
    for seed in range(12):
        surface, load_n = ("dry", "rough")[seed % 2], 2000 + 150 * seed
        obstacles = [(1.5 + 2 * index, ("cleat", "pothole")[index % 2]) for index in range(4)]
        for campaign, struck in [("roads", []), ("bumps", obstacles)]:
            recording = simulate_recording(
                10, load_n, channels=channels, surface=surface, obstacles=struck, seed=seed
            )
            recording.save(console.data / campaign, f"take_{seed}")
    page.goto(f"{console.address}#models")
    for task, campaign in TASK_CAMPAIGNS.items():
        choose_option(page, "#train-campaign", campaign)
        choose_option(page, "#task", task)
        expect(page.locator("#model-name")).to_have_value(f"{campaign}-{task}")
        page.click("#train .primary")
        wait_for_job(page, f"Train {campaign}-{task}")
        page.locator("#models").get_by_label(f"Use {campaign}-{task}").click()
    open_view(page, "Run")
    fill_run_form(page, "load_sweep", "live", pace=8, loads="280", dwell="1 h")
    click_button(page, "Start run")
    expect_text(page, "#state", "Recording")
    open_view(page, "Live")
    for task, pattern in {
        "surface": r"dry\d+% sure",
        "anomaly": "no event",
        "fatigue": r"\ddamage of strain_vertical, \S+ to ",
        "maneuver": r"dry\d+% sure",
    }.items():
        expect_text(page, f"#others section:has-text('-{task}')", pattern)
    for value in page.locator("#others strong").all():
        expect(value).to_be_in_viewport(ratio=1)


def test_files_are_imported_and_the_next_import_starts_from_an_empty_form(console, page, tmp_path):
    np.savetxt(tmp_path / "a.csv", simulate_recording(1).values("radial"), header="radial [g]", comments="")
    page.goto(f"{console.address}#models")
    choose_files(page, tmp_path / "a.csv")
    type_text(page, "#import [name=campaign]", "brought in")
    page.click("#send")
    expect_text(page, "#job", "failed.*“Rate”")
    expect(page.locator("[name=rate]")).to_have_attribute("aria-invalid", "true")
    type_text(page, "#import [name=rate]", "10 kHz")
    type_text(page, "#import [name=load]", "3 bar")
    page.click("#send")
    expect_text(page, "#notice", "^\\s*Load: ")
    type_text(page, "#import [name=load]", "3 kN")
    page.dblclick("#send")
    expect_text(page, "#job", "1 added")
    expect(page.locator("#train-campaign")).to_have_value("brought in")
    (recording,) = Campaign(console.data / "brought in").list_recordings()
    assert (recording.name, recording.duration_s, recording.conditions.load_n) == ("a", 1, 3000)

    (tmp_path / "Prüfung" / "raw").mkdir(parents=True)
    (tmp_path / "a.csv").rename(tmp_path / "Prüfung" / "raw" / "b.csv")
    (tmp_path / "Prüfung" / "list.csv").write_text("file,label,rate [Hz]\nraw/b.csv,wet,5000\n")
    page.click("#whole-directory")
    choose_files(page, tmp_path / "Prüfung")
    choose_option(page, "#list", "Prüfung/list.csv")
    type_text(page, "#import [name=campaign]", "listed")
    page.click("#send")
    wait_for_job(page, "Import into listed")
    (listed,) = Campaign(console.data / "listed").list_recordings()
    assert (listed.name, listed.label, listed.duration_s, listed.conditions.load_n) == ("b", "wet", 2, None)
