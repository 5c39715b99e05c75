"""The Rig view in Chromium, on served instruments."""

import pytest

from acquisition.display_units import get_setting_path
from rig import settings
from rig.jobs.instruments import simulate
from tests.rig.console.harness import (
    Console,
    choose_option,
    click_button,
    expect_text,
    open_view,
    type_text,
    wait_for_job,
)

expect = pytest.importorskip("playwright.sync_api").expect
pytestmark = pytest.mark.realtime


def read_sensitivity(rig_file):
    return settings.load_settings(rig_file).daq.find_channel("load_cell").sensitivity.volts_per_unit


def test_a_rig_is_checked_calibrated_and_watched_but_not_during_a_run(tmp_path, page):
    with (
        simulate(tmp_path / "rig") as served,
        Console(tmp_path / "data", "--rig", served.rig_file) as console,
    ):
        (console.data / "points.csv").write_text("reference [N],output [V]\n0,0\n1000,0.6\n2000,1.2\n")
        page.goto(f"{console.address}#rig")
        click_button(page, "Check the rig")
        expect_text(page, "#rig-output", "okload_cellmean")

        choose_option(page, "#calibrate [name=channel]", "load_cell")
        type_text(page, "[name=by]", "Ruiz")
        type_text(page, "[name=references]", "0 kN; 2,5 kN")
        click_button(page, "Calibrate")
        expect_text(page, "#job", "Apply 0 kN to load_cell")
        page.dblclick("#job-continue")
        expect_text(page, "#job", "Apply 2.5 kN to load_cell")
        click_button(page, "Cancel")
        expect_text(page, "#job", "cancelled")

        choose_option(page, "[name=points]", "points.csv")
        page.click("[name=apply]")
        click_button(page, "Calibrate")
        expect_text(page, "#job", r"0\.5 mV/N.*0\.6 mV/N.*large change|0\.6 mV/N.*0\.5 mV/N.*large change")
        assert read_sensitivity(served.rig_file) == pytest.approx(0.5e-3)
        click_button(page, "Apply it")
        wait_for_job(page, "Calibrate load_cell")
        expect_text(page, "#rig-output", r"1000\s*0\.600000 V")
        assert read_sensitivity(served.rig_file) == pytest.approx(0.6e-3)

        click_button(page, "Live values")
        expect_text(page, "#rig-output", r"pressure.*\d kPa")
        console.start_run()
        expect_text(page, "#job", "Live values: cancelled")
        expect(page.locator("#check-rig")).to_be_disabled()
        with pytest.raises(ValueError, match="A run is in progress"):
            console.call_api("check_rig")


def test_the_display_units_are_chosen_on_the_page(tmp_path, page, monkeypatch):
    monkeypatch.delenv("TIRERIG_UNITS", raising=False)
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path / "config"))
    if not get_setting_path().is_relative_to(tmp_path):
        pytest.skip("the user's own setting cannot be redirected on this platform")
    with Console(tmp_path / "data") as console:
        console.start_run(values={"loads": "300", "dwell": "1 h"}, pace=10)
        page.goto(f"{console.address}#rig")
        choose_option(page, "#units [name=force]", "lbf")
        expect_text(page, "#summary", r"Load6[56]\d\.\d lbfPressure\S+ kPa")
        choose_option(page, "#units [name=pressure]", "psi")
        open_view(page, "Run")
        expect_text(page, "#gauges", r"set 661\.4.*lbf.*set 29\.01.*psi")
        expect_text(page, "#matrix", r"661\.4 lbf.*29(\.01)? psi")
    assert get_setting_path().read_text() == "lbf psi\n"
