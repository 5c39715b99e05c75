"""A technician's day on the simulator, in Chromium."""

import re

import pytest

from acquisition.campaign import Campaign
from labeling.labels import Labels
from rig.control import history
from rig.jobs import running
from tests.rig.console.harness import (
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

OPERATOR = "<script>alert(1)</script>"
REVIEWER = "Carla Ruiz 1,2."  # Every character that is a shortcut in Review.
NOTE = "<img src=x onerror=alert(2)> tread checked"
PROTOCOL = '''
from rig import protocol, units as u

@protocol
def named_unlike_its_file(rig, loads=[150, 250, 350, 450] * u.kgf, dwell=60 * u.s):
    """Asks first."""
    assert rig.ask("Is the guard closed?", ["yes", "no"]) == "yes"
    for load in loads:
        rig.reach(load=load, pressure=200 * u.kPa, speed=50 * u.kph)
        rig.record(dwell)
'''


@pytest.mark.parametrize("channels", [["radial", "load_cell"]])
def test_a_whole_day(console, page):
    console.save_protocol("morning", PROTOCOL)
    page.goto(console.address)
    expect(page.locator("#simulated")).to_be_visible()
    check_and_correct_the_form(page)
    run_pause_redo_and_stop(page, console)
    resume_to_the_end(page)
    label_and_select_a_take(page)
    correct_labels(page, Campaign(console.data / "day"))
    confirm_and_reload(page, Campaign(console.data / "day"))
    train_model(page)
    watch_the_force_until_a_burst(page)
    open_the_report(page)
    adapt_model(page, console)
    assert not [region for region in console.process.memory_maps() if "torch" in region.path]


def check_and_correct_the_form(page):
    page.click("#protocols [value=morning]")
    expect_text(page, "#plan-facts", r"Duration4:\d\dTakes4Disk use\d+ MB")
    expect_text(page, "#start-remark", "Fill in Operator and Tire")
    expect(page.locator("#start")).to_be_disabled()
    fill_run_form(page, "morning", "day", pace=10, operator=OPERATOR, loads="150; 5000", dwell="0,5 min")
    expect_text(page, "#plan-remarks", "^✕ Loads: .*5000 kgf")
    expect(page.locator("[data-parameter=loads]")).to_have_attribute("aria-invalid", "true")
    expect(page.locator("#start")).to_be_disabled()
    type_text(page, "[data-parameter=loads]", "150; 250; 350; 450; 300")
    expect_text(page, "#plan-facts", r"Duration3:\d\dTakes5")
    expect_text(page, "#parameters", "= 150; 250; 350; 450; 300 kgf.*= 0.5 min = 30 s")


def run_pause_redo_and_stop(page, console):
    page.dblclick("#start")
    expect(page.locator("#prompt")).to_be_visible()
    page.reload()
    click_button(page, "yes")
    expect_text(page, "#run-about", re.escape(OPERATOR))
    click_button(page, "Redo take")
    expect_text(page, "#tally", "1 rejected attempt")
    click_button(page, "Pause")
    expect_text(page, "#state", "Paused")
    expect(page.locator("#skip")).to_be_disabled()
    page.reload()
    expect(page.locator("#matrix li")).to_have_count(5)
    type_text(page, "#note-text", NOTE)
    page.get_by_role("button", name="Add note").dblclick()
    expect_text(page, "#events", re.escape(NOTE))
    click_button(page, "Continue")
    expect_text(page, "#tally", "1 done")
    page.keyboard.press("F9")
    expect_text(page, "#activity", "Run stopped")
    expect_text(page, "#state", "At rest")
    (run,) = history.runs(Campaign(console.data / "day"))
    assert (run.operator, run.tire, run.parameters["dwell"]) == (OPERATOR, "T-17", "30 s")
    assert [event.text for event in run.events].count(NOTE) == 1


def resume_to_the_end(page):
    done_count = page.locator("#matrix li.good").count()
    click_button(page, "Resume")
    expect_text(page, "#plan-title", "What remains of run001: named_unlike_its_file")
    expect_text(page, "#plan-facts", f"Takes{5 - done_count}")
    expect(page.locator("[data-parameter=dwell]")).to_have_value("30")
    type_text(page, "#pace", "200")
    click_button(page, "Start run")
    page.locator("#prompt:visible, #activity:has-text('Run complete')").first.wait_for()
    if page.is_visible("#prompt"):
        click_button(page, "yes")
    expect_text(page, "#activity", "Run complete")
    expect_text(page, "#tally", "5 done.*0 pending")


def label_and_select_a_take(page):
    page.click("#to-review")
    page.click("#review-label")
    wait_for_job(page, "Label day")
    page.locator("#takes button", has_text="350 kgf").filter(has_not_text="✕").click()
    expect_text(page, "#takes [aria-current=true]", "350 kgf")
    page.keyboard.press("r")
    expect_text(page, "#notice", "Reviewer: type your name")
    page.keyboard.type(REVIEWER)
    page.keyboard.press("Enter")
    expect(page.locator("#reviewer")).to_have_value(REVIEWER)


def load_open_take(page, campaign):
    return Labels(campaign).require_recording(page.inner_text("#take-name").split()[-1])


def correct_labels(page, campaign):
    before = load_open_take(page, campaign)
    first, second = before.doubtful_first()[:2]
    for key in "r..":  # faster than the responses
        page.keyboard.press(key)
    step = max(round(before.period[second] / 720), 1)
    expect_text(page, "#segment-facts", f"Moved{2 * step} samples")
    after = load_open_take(page, campaign)
    assert (after.accepted[first], after.author[first]) == (False, REVIEWER)
    assert after.sample[second] == before.sample[second] + 2 * step
    for key in "uuu":
        page.keyboard.press(key)
    expect(page.locator("#undo")).to_be_disabled()
    page.focus("#review-campaign")
    for key in "arc":
        page.keyboard.press(key)
    page.keyboard.press("Escape")
    page.keyboard.press("ArrowRight")
    expect_text(page, "#position", "^2 of")
    assert not Labels(campaign).corrections.list_active()


def confirm_and_reload(page, campaign):
    before = load_open_take(page, campaign)
    page.dblclick("#confirm", delay=150)
    page.keyboard.press("c")
    expect_text(page, "#review-about", r"^1 of \d takes confirmed")
    page.keyboard.press("ArrowRight")
    expect_text(page, "#position", "^2 of")
    selected_name = page.inner_text("#take-name")
    page.click("#review-report")
    wait_for_job(page, "Report on day")
    page.reload()
    expect_text(page, "#position", "^2 of")
    assert (page.inner_text("#take-name"), page.input_value("#reviewer")) == (selected_name, REVIEWER)
    assert len(Labels(campaign).corrections.list_active()) == 1
    confirmed = Labels(campaign).require_recording(before.recording.name)
    assert (confirmed.author == REVIEWER).all()
    assert (confirmed.accepted == before.accepted).all()


def train_model(page):
    page.keyboard.press("4")
    expect(page.locator("#model-name")).to_have_value("day-force")
    page.dblclick("#train .primary")
    expect(page.locator("#label")).to_be_disabled()
    click_button(page, "Cancel")
    expect_text(page, "#job", "cancelled")
    choose_option(page, "#method", "linear")
    choose_option(page, "#load-cell", "radial")
    page.click("#train .primary")
    expect_text(page, "#job", "failed.*the load cell 'radial'")
    choose_option(page, "#load-cell", "load_cell")
    page.click("#train .primary")
    expect_text(page, "#card", "SIMULATED.*MAE")
    page.locator("#models").get_by_label("Use day-force").click()


def watch_the_force_until_a_burst(page):
    page.keyboard.press("1")
    click_button(page, "New run")
    expect(page.locator("#out")).to_have_value(re.compile(r"\d-morning$"))
    fill_run_form(page, "load_sweep", "afternoon", pace=4, loads="200; 320", dwell="10 min")
    click_button(page, "Start run")
    click_button(page, "Skip take")
    page.keyboard.press("2")
    expect_text(page, ".readout", r"model3[12]\dkgfMeasured at that contact3[12]\dkgf.* to .*OK")
    choose_option(page, "#channel", "load_cell")
    expect_text(page, "#spectrum-channel", "^load_cell$")
    expect(page.locator("#channel")).to_have_value("load_cell")
    open_view(page, "Run")
    choose_option(page, "#fault-kind", "burst")
    click_button(page, "Inject")
    expect_text(page, "#alarm", "Burst")
    expect_text(page, "#activity", "Run failed")
    expect_text(page, "#tally", "0 done.*1 skipped.*0 given up.*1 pending")
    open_view(page, "Live")
    expect_text(page, ".readout", r"model\d+kgf.*This was its last estimate")


def open_the_report(page):
    open_view(page, "Models")
    choose_option(page, "#score-campaign", "afternoon")
    page.click("#score")
    wait_for_job(page, "Score day-force on afternoon")
    with page.context.expect_page() as opened:
        page.click("#job-link")
    for text in ("SIMULATED", "A. Operator", "Burst", "Model day-force"):
        expect_text(opened.value, "body", text)
    with opened.value.expect_download() as download:
        opened.value.locator(".takes a").first.click()
    assert download.value.path().read_bytes().startswith(b"TDSm")


def adapt_model(page, console):
    options = {"rig": console.data / "rig.toml", "values": {"loads": "190; 380 kgf", "dwell": "8 s"}}
    running.run("load_sweep", console.data / "twin", simulate=True, tire="T-18", seed=1, **options)
    page.reload()
    choose_option(page, "#score-campaign", "twin")
    page.click("#adapt")
    wait_for_job(page, "Adapt day-force as day-force-twin")
    expect_text(page, "#card", "Adapted from")
