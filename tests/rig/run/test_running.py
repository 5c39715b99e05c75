"""A run without faults, and the operator's commands."""

import numpy as np
import pytest
from nptdms import TdmsFile

from acquisition import VERSION
from acquisition.campaign import Campaign, split_contiguous
from acquisition.errors import RefusedError
from rig import protocol
from rig import units as u
from rig.control import history
from rig.control.messages import Command
from rig.control.states import TRANSITIONS, State
from rig.jobs import running
from rig.simulator import Simulation
from tests.rig.rigs import (
    KGF,
    KMH,
    STATE,
    assert_safe_order,
    get_state_at,
    join_event_texts,
    make_small_settings,
    single_take,
    three_takes,
)


def test_takes_are_made_at_settled_states_and_chained_on_one_clock(run):
    trial = run(three_takes)
    assert_safe_order(trial.truth)
    assert len(split_contiguous(trial.campaign.list_recordings())) == 1
    for take, load_kgf in zip(trial.takes, (200, 300, 400), strict=True):
        assert take.trainable and take.simulated and take.tracks[0].samples == 40_000
        assert take.conditions.load_n == pytest.approx(load_kgf * KGF)
        assert take.details["contacts"] >= take.details["contacts_expected"] - 2 >= 24
        during = [get_state_at(trial, take.first_sample / 1e4 + offset_s) for offset_s in (0, 2, 3.9)]
        assert [state.load_n / KGF for state in during] == pytest.approx([load_kgf] * 3, abs=0.5)
        assert [state.speed_m_s / KMH for state in during] == pytest.approx([50] * 3, abs=0.2)


def test_no_state_leads_out_of_a_stop():
    assert set(TRANSITIONS) == set(State)
    assert not TRANSITIONS[State.AT_REST] | TRANSITIONS[State.UNKNOWN]
    assert all(
        State.STOPPING in TRANSITIONS[state]
        for state in State
        if TRANSITIONS[state] and state is not State.STOPPING
    )


def test_plain_nptdms_opens_a_take_with_setpoints_measured_values_and_events(run):
    @protocol
    def record_with_obstacle(rig):
        rig.reach(**STATE)
        rig.record(3 * u.s, obstacles=[(1.5 * u.s, "cleat")])

    trial = run(record_with_obstacle)
    file = TdmsFile.read(trial.campaign.get_recording_path(trial.takes[0]))
    assert file.properties["source"] == "SIMULATED"
    assert file["signals"]["load_cell"][:].mean() == pytest.approx(300 * KGF, rel=0.01)
    assert file["readings"]["load_set_n"][:] == pytest.approx(300 * KGF)
    assert file["readings"]["load_n"][:].mean() == pytest.approx(300 * KGF, rel=0.01)
    assert file["readings"]["sample"][0] == 0
    events = dict(zip(file["events"]["text"][:], file["events"]["sample"][:], strict=True))
    assert events["obstacle: cleat"] == pytest.approx(15_000, abs=600)


def test_a_note_never_becomes_an_obstacle(run):
    @protocol
    def record_with_note(rig):
        rig.note("obstacle: cleat")
        rig.record(3 * u.s, obstacles=[(2 * u.s, "pothole")])

    campaign, kinds = run(record_with_note, commands={1: Command("note", "obstacle: cleat")}).campaign, []
    for recording in campaign.list_recordings():
        with campaign.open_recording(recording) as reader:
            kinds += [event.value for event in reader.read_events() if event.kind == "obstacle"]
    assert kinds == ["pothole"]


def test_the_record_has_what_an_audit_asks_for(script, tmp_path):
    path = script("rig.record(dwell)", "dwell=1 * u.s")
    record = running.run(
        path, tmp_path / "out", simulate=True, values={"dwell": "2 s"}, operator="Shift B", tire="T-7"
    )
    assert (record.operator, record.tire, record.parameters) == ("Shift B", "T-7", {"dwell": "2 s"})
    assert (record.software, record.simulated, record.at_rest) == (f"tirerig {VERSION}", True, True)
    assert "SIMULATED" in record.machine and "radial" in record.calibrations
    assert (record.directory / "protocol.py").read_text() == path.read_text()
    assert (record.directory / "rig.toml").read_text(encoding="utf-8") == Simulation().settings.text
    assert set(record.checksums) == {"protocol.py", "rig.toml"}


def test_a_seed_repeats_a_run_and_a_second_run_has_other_noise(script, tmp_path):
    def record_signal(directory):
        name = (
            running.run(script("rig.record(1 * u.s)"), tmp_path / directory, simulate=True).takes[0].recording
        )
        with Campaign(tmp_path / directory).open_recording(
            Campaign(tmp_path / directory).find_recording(name)
        ) as reader:
            return reader.read_values(["radial"])

    first = record_signal("a")
    assert np.array_equal(first, record_signal("b"))
    assert not np.array_equal(first, record_signal("a"))


def test_labels_tags_and_checks(run):
    @protocol
    def record_labeled(rig):
        rig.reach(**STATE)
        rig.mount("wet")
        assert rig.read().speed < 1 * u.kph
        rig.record(1 * u.s, tags={"lot": "7"})
        rig.record(1 * u.s, label="", check=True)

    surface, unlabeled = run(record_labeled).takes
    assert (surface.label, surface.tags, surface.trainable) == ("wet", {"surface": "wet", "lot": "7"}, True)
    assert (unlabeled.label, unlabeled.tags, unlabeled.trainable) == ("", {}, False)


def test_a_trace_is_followed_no_faster_than_the_ramps(run):
    @protocol
    def follow_steep_trace(rig):
        rig.reach(**STATE)
        rig.follow({"time": [0, 5, 5.1, 10] * u.s, "load": [300, 400, 700, 700] * u.kgf})

    trial = run(follow_steep_trace)
    (take,) = trial.takes
    start_s = take.first_sample / 1e4
    assert take.trainable and take.conditions.load_n is None
    assert get_state_at(trial, start_s + 2.8).load_n / KGF == pytest.approx(350, abs=3)
    assert np.diff([state.load_n for state in trial.truth[::25]]).max() / 0.5 < 105 * KGF


def test_a_one_sided_tolerance_keeps_above_the_target(run):
    @protocol
    def keep_above_target(rig):
        rig.tolerance(load=(0 * u.kgf, 12 * u.kgf))
        single_take(rig)

    trial = run(keep_above_target)
    assert get_state_at(trial, trial.takes[0].first_sample / 1e4 + 3).load_n / KGF == pytest.approx(
        306, abs=0.5
    )


def test_a_pause_unloads_and_the_take_is_made_again(run):
    trial = run(single_take, commands={19: "pause", 34: "continue"})
    assert get_state_at(trial, 33.5).at_rest and get_state_at(trial, 33.5).pressure_pa == pytest.approx(
        200e3, rel=0.01
    )
    assert [take.trainable for take in trial.takes] == [False, True]
    assert_safe_order(trial.truth)


def test_interlocks_watch_a_pause(run):
    trial = run(single_take, commands={2.5: "pause"}, faults=["burst@6s"], expect="failed")
    assert trial.run.trip == "burst" and trial.truth[-1].supply_shut


def test_skip_and_redo_keep_the_interrupted_take_out_of_training(run):
    trial = run(
        three_takes, commands={1: "redo", 17: "redo", 19: "skip", 20: Command("note", "smells of rubber")}
    )
    assert [(take.number, take.result) for take in trial.run.takes] == [
        *[(1, "rejected"), (1, "skipped"), (2, "done"), (3, "done")]
    ]
    assert [take.trainable for take in trial.takes] == [False, False, True, True]
    assert "smells of rubber" in join_event_texts(trial, "note") and "nothing to redo" in join_event_texts(
        trial, "warning"
    )


@protocol
def ask_for_tire(rig):
    rig.note("got " + rig.ask("Which tire?", ["left", "right"]))


def test_ask_gives_the_script_the_answer(run):
    assert "got right" in join_event_texts(run(ask_for_tire, answers=["RIGHT"]), "note")


def test_ask_aborts_without_an_operator_unless_simulating_with_yes(tmp_path):
    with pytest.raises(running.RunFailedError, match="no terminal or console"):
        running.run(ask_for_tire, tmp_path / "out", simulate=True)
    assert running.run(ask_for_tire, tmp_path / "out", simulate=True, yes=True).outcome == "done"


def test_wait_until_ends_with_its_condition_or_aborts_at_its_timeout(run):
    @protocol
    def wait_for_conditions(rig):
        rig.reach(**STATE)
        rig.wait_until(lambda reading: reading.time > 20 * u.s, timeout=1 * u.hour)
        rig.note(str(rig.wait_until(lambda reading: False, 1 * u.s, required=False)))
        rig.wait_until(lambda reading: reading.load > 500 * u.kgf, timeout=2 * u.s)

    trial = run(wait_for_conditions, expect="failed")
    assert "not met within 2 s" in trial.run.reason and join_event_texts(trial, "note") == "False"
    assert trial.run.duration_s < 35 and trial.truth[-1].at_rest


def test_limits_hold_live_whatever_the_dry_run_found(run):
    @protocol
    def exceed_limit_live(rig):
        rig.reach(**STATE)
        if rig.read().load != STATE["load"]:
            try:
                rig.reach(load=1200 * u.kgf)
            finally:
                rig.reach(load=900 * u.kgf)

    trial = run(exceed_limit_live, expect="failed")
    assert "past the limit" in trial.run.reason
    assert max(state.load_n for state in trial.truth) < 301 * KGF and trial.truth[-1].at_rest


def test_a_script_error_ends_in_a_gentle_stop_with_the_air_held(run):
    @protocol
    def fail_live(rig):
        rig.reach(**STATE)
        assert rig.read().load == STATE["load"], "only on the machine"

    trial = run(fail_live, expect="failed")
    assert (trial.run.trip, trial.run.at_rest, trial.truth[-1].supply_shut) == ("script", True, False)
    assert np.diff([state.speed_m_s for state in trial.truth[::25]]).min() / 0.5 > -15.1 * KMH


def test_capped_air_grows_with_heat_and_is_not_readjusted(run):
    @protocol
    def heat_tire(rig):
        rig.snapshots(1 * u.s, every=10 * u.min)
        for load in [700, 800] * u.kgf:
            rig.reach(load=load, pressure=200 * u.kPa, speed=120 * u.kph)
            rig.hold(2 * u.min)
        rig.record(2 * u.s)

    trial = run(heat_tire, rig=make_small_settings(machine={"pressure": {"link": "drum", "mode": "capped"}}))
    with trial.campaign.open_recording(trial.takes[0]) as reader:
        assert reader.read_reading_columns()["pressure_pa"].mean() > 210e3
    assert trial.takes[0].trainable and trial.takes[0].details["capped"]


def test_a_measured_value_may_come_from_the_daq(run):
    rig = make_small_settings(
        machine={"load": {"link": "drum", "measured_by": "load_cell"}}, settling={"timeout": "5 s"}
    )
    assert run(single_take, rig=rig).takes[0].trainable
    assert (
        "stayed at" in run(single_take, rig=rig, faults=["load-cell-offset@6s"], expect="failed").run.reason
    )


BY_HAND = {"pressure": {"link": "hand", "mode": "capped"}}


def test_a_typed_value_is_marked_as_typed(run):
    trial = run(single_take, rig=make_small_settings(machine=BY_HAND), answers=["1,8 bar"])
    with trial.campaign.open_recording(trial.takes[0]) as reader:
        assert reader.read_reading_columns()["pressure_pa"] == pytest.approx(180e3)
    assert trial.takes[0].details["typed"] == ["pressure"]


def test_no_load_goes_on_a_tire_that_was_typed_as_flat(run):
    trial = run(single_take, rig=make_small_settings(machine=BY_HAND), answers=["20 kPa"], expect="failed")
    assert not any(state.load_n for state in trial.truth)


def test_a_trip_tells_the_operator_what_to_do_with_an_axis_set_by_hand(run):
    rig = make_small_settings(machine={"speed": {"link": "hand"}})
    trial = run(single_take, rig=rig, faults=["burst@12s"], expect="failed")
    assert "Stop the drum NOW" in join_event_texts(trial, "alarm")


def test_a_rig_with_an_axis_set_by_hand_needs_an_operator(tmp_path):
    with pytest.raises(RefusedError, match="pressure must be set by hand"):
        running.run(single_take, tmp_path / "out", simulate=Simulation(make_small_settings(machine=BY_HAND)))


@pytest.mark.parametrize(("fault", "cause"), [("local", "local"), ("emergency-stop", "emergency stop")])
def test_a_machine_that_is_not_ready_is_refused(run, tmp_path, fault, cause):
    simulation = Simulation(make_small_settings(), faults=[f"{fault}@0s"])
    simulation.clock.sleep_until(0.1)
    with pytest.raises(RefusedError, match=cause):
        running.run(single_take, tmp_path / "out", simulate=simulation)
    assert not (tmp_path / "out").exists()


def test_a_turning_drum_is_not_taken_over(tmp_path):
    simulation = Simulation(make_small_settings())
    simulation.plant.execute_command("release_speed")
    simulation.plant.execute_command("set_speed", 10.0)
    simulation.clock.sleep_until(5)
    with pytest.raises(RefusedError, match="not at rest"):
        running.run(single_take, tmp_path / "out", simulate=simulation)


@pytest.mark.parametrize(
    "options", [{}, {"rig": "rig.toml", "pace": 2}, {"rig": "rig.toml", "faults": ["burst@1s"]}]
)
def test_the_simulator_is_never_taken_for_the_rig(tmp_path, options):
    with pytest.raises(RefusedError, match="--simulate"):
        running.run("load_sweep", tmp_path / "out", yes=True, **options)


def test_a_rig_starts_only_after_confirmation(tmp_path):
    with pytest.raises(RefusedError, match="not confirmed"):
        running.run("load_sweep", tmp_path / "out", rig=make_small_settings(), confirm=lambda order: False)
    assert not (tmp_path / "out").exists()


def test_runs_of_one_campaign_have_distinct_names(run):
    run(ask_for_tire)
    assert [record.run for record in history.runs(run(ask_for_tire).campaign)] == ["run001", "run002"]


def test_simulated_runs_stay_out_of_a_measured_campaign(run, mocker):
    mocker.patch("rig.machine.instruments.Instruments.simulated", False)
    run(ask_for_tire)
    mocker.stopall()
    with pytest.raises(RefusedError, match="has measured runs"):
        run(ask_for_tire)
