"""The Campaigns view in Chromium."""

import pytest

from rig import units as u
from rig.control import history
from rig.testing import SimulatedRig
from tests.rig.console.harness import choose_option, click_button, expect_text, type_text, wait_for_job
from tests.rig.rigs import STATE, make_small_settings, single_take

pytestmark = pytest.mark.realtime


def awaiting_inspection(rig):
    rig.reach(**STATE)
    rig.begin_test("Endurance")
    rig.record(1 * u.s)
    rig.verdict("awaiting inspection")


def test_a_verdict_is_entered_and_amended_and_the_campaign_is_exported_and_verified(console, page):
    campaign = (
        SimulatedRig(console.data / "tested").run(awaiting_inspection, rig=make_small_settings()).campaign
    )
    page.goto(f"{console.address}#campaigns")
    choose_option(page, "#enter-verdict [name=verdict]", "passed")
    type_text(page, "[name=inspector]", "<b>Ruiz</b>")
    page.get_by_role("button", name="Enter verdict").dblclick()
    expect_text(page, "#run-list", "Endurance: passed.*<b>Ruiz</b>")
    choose_option(page, "#enter-verdict [name=verdict]", "tire failed")
    click_button(page, "Enter verdict")
    expect_text(page, "#notice", "“Reason”")
    page.keyboard.type("A crack showed later.\n")
    expect_text(page, "#run-list", "Endurance: tire failed")
    entries = history.runs(campaign)[0].tests[0].entries
    assert [entry.verdict for entry in entries] == ["awaiting inspection", "passed", "tire failed"]

    choose_option(page, "#export [name=what]", "states")
    page.click("#export button")
    wait_for_job(page, "Export tested")
    (table,) = (console.data / "exports" / "tested").iterdir()
    assert "take_300kgf" in table.read_text(encoding="utf-8-sig")

    click_button(page, "Revolutions")
    expect_text(page, "#job-table", r"300 kgf, 200 kPa, 50 km/h\d+3\d\d\.\d\d ± ")
    with page.expect_download() as download:
        page.click("#job-link")
    assert "contact_length_mm" in download.value.path().read_text()

    damaged = campaign.get_recording_path(campaign.list_recordings()[0])
    damaged.write_bytes(damaged.read_bytes() + b"\0")
    click_button(page, "Verify")
    expect_text(page, "#job", f"failed.*{damaged.name}changed")


def test_campaigns_are_found_by_their_tire_and_compared(console, page):
    for name, tire in {"new": "T-17", "other": "X-3", "worn": "T-17"}.items():
        SimulatedRig(console.data / name).run(
            single_take, rig=make_small_settings(), tire=tire, seed=len(name)
        )
    page.goto(f"{console.address}#campaigns")
    expect_text(page, "#campaign-list", "^worn.*other.*X-3.*new")
    type_text(page, "#find [name=tire]", "t-17")
    expect_text(page, "#campaign-list", "^worn[^X]*new")
    for name in ("new", "worn"):
        page.get_by_label(f"Compare {name}").click()
    click_button(page, "Compare 1 with new")
    wait_for_job(page, "Compare with new")
    with page.context.expect_page() as opened:
        page.click("#job-link")
    expect_text(opened.value, "body", "T-17.*[Cc]ontact length")
