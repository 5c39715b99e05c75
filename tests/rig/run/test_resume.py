"""Resuming continues the recorded snapshot, on a tire that is conditioned again."""

import pytest

from acquisition.errors import RefusedError
from rig import protocol, settings
from rig import units as u
from rig.control.resume_replay import select_conditioning
from rig.control.run_record import CompletedStep
from rig.jobs import running
from tests.rig.rigs import KGF, STATE, assert_safe_order, make_small_settings, three_takes

TWO_TAKES = """
    from helper import LOADS
    for load in LOADS:
        rig.reach(load=load * u.kgf, pressure=2 * u.bar)
        rig.record(dwell)
    rig.follow(__file__.replace("mine.py", "lap.csv"))
"""


def list_good_loads(campaign):
    takes = [recording for recording in campaign.list_recordings() if recording.trainable]
    return [round(take.conditions.load_n / KGF) for take in takes if take.conditions.load_n]


def measure_time_at_load_s(trial, load_kgf):
    return 0.02 * sum(abs(state.load_n / KGF - load_kgf) < 2 for state in trial.truth)


@protocol
def warm_sweep(rig):
    rig.reach(**STATE | {"load": 500 * u.kgf})
    rig.hold(20 * u.s)
    rig.wait_until(lambda reading: reading.load > 490 * u.kgf, 5 * u.s)
    for load in [200, 250, 300] * u.kgf:
        rig.reach(load=load)
        rig.hold(1 * u.s)
        rig.record(4 * u.s)


def test_the_warm_up_is_repeated_and_the_takes_record_the_interruption(run, tmp_path):
    first = run(warm_sweep, commands={57: "stop"}, expect="stopped")
    assert list_good_loads(first.campaign) == [200]
    plan = running.check_resume(tmp_path / "campaign", make_small_settings(), protocol=warm_sweep)
    assert (plan.remaining_take_count, plan.conditioning_s > 20) == (2, True)

    second = run(warm_sweep, resume=True)
    assert measure_time_at_load_s(second, 500) > 20
    assert list_good_loads(second.campaign) == [200, 250, 300]
    expected_tags = {"resumed_from": "run001", "interrupted_at": first.run.ended, "conditioning": "repeated"}
    assert [take.tags for take in second.takes] == [expected_tags] * 2
    assert_safe_order(second.truth)


def test_a_skipped_warm_up_is_recorded_with_the_takes(run):
    run(warm_sweep, commands={57: "stop"}, expect="stopped")
    trial = run(warm_sweep, resume=True, commands={25: "skip"})
    assert {take.tags["conditioning"] for take in trial.takes} == {"skipped"}


def parse_steps(text):
    """A digit is a hold on that line, T a take, and F a take without a good attempt."""
    return [
        CompletedStep(int(code), "hold 5 s", False, None)
        if code.isdigit()
        else CompletedStep(0, "record 5 s", True, code == "T")
        for code in text
    ]


@pytest.mark.parametrize(
    ("completed", "upcoming", "expected"),
    [
        ("TT", "", []),
        ("1TT", "", [0]),
        ("2T2T", "2", []),  # a hold before every take
        ("12T2T", "2", [0, 1]),
        ("1TT1TT", "", [3]),  # a warm-up for each pressure
        ("1TT1TT", "1", []),
        ("1T2T", "", [0, 2]),  # warm, then cool
        ("2T2F2T", "2", [2]),  # the retried take needs its own hold
    ],
)
def test_only_conditioning_that_no_later_step_replaces_is_repeated(completed, upcoming, expected):
    assert sorted(select_conditioning(parse_steps(completed), parse_steps(upcoming))) == expected


def test_resuming_twice_keeps_the_shuffle_the_answers_and_the_readings(run):
    @protocol
    def record_shuffled(rig):
        tire, start_pressure = rig.ask("Which tire?"), rig.read().pressure
        for load in rig.random.sample([200, 250, 300, 350], 4):
            rig.reach(**STATE | {"load": load * u.kgf})
            rig.record(4 * u.s, tags={"start": f"{tire} {start_pressure}"})

    planned = run(
        record_shuffled, seed=5, answers=["left"], commands={26: "stop"}, expect="stopped"
    ).run.planned
    run(record_shuffled, resume=True, answers=[], commands={3: "stop"}, expect="stopped")
    trial = run(record_shuffled, resume=True, answers=[])
    assert list_good_loads(trial.campaign) == [round(state.load_n / KGF) for state in planned]
    takes = [recording for recording in trial.campaign.list_recordings() if recording.trainable]
    assert len({take.tags["start"] for take in takes}) == 1
    assert (trial.run.resumes, len(trial.takes)) == ("run002", 3)


def test_the_state_and_surface_of_a_take_that_follows_another_are_restored(run):
    @protocol
    def record_twice(rig):
        rig.mount("rough")
        rig.reach(**STATE)
        rig.record(4 * u.s)
        rig.record(4 * u.s)

    run(record_twice, commands={25: "stop"}, expect="stopped")
    (take,) = run(record_twice, resume=True).takes
    assert take.trainable and take.details["contacts"] > 20
    assert (take.label, take.tags["conditioning"]) == ("rough", "none")


def test_a_take_that_had_no_good_attempt_is_retried(run):
    rig = make_small_settings(takes={"redos": 0})
    run(three_takes, rig=rig, faults=["dropout@22s+6s"], expect="failed")
    assert list_good_loads(run(three_takes, rig=rig, resume=True).campaign) == [200, 400, 300]


def test_a_value_typed_in_another_unit_gives_the_same_trace_on_resuming(run):
    values = {"low": "1.7 kN", "high": "3 kN", "dwell": "6 s", "repeats": "2"}
    run("load_ramp", values=values, commands={26: "stop"}, expect="stopped")
    assert [take.number for take in run("load_ramp", resume=True).run.takes] == [2]


@pytest.fixture
def stopped_script(run, script, tmp_path):
    (tmp_path / "helper.py").write_text("LOADS = [200, 300]")
    (tmp_path / "lap.csv").write_text("time [s],load [kgf]\n0,300\n1,310\n")
    path = script(TWO_TAKES, "dwell=3 * u.s")
    assert list_good_loads(run(path, commands={14: "stop"}, expect="stopped").campaign) == [200]
    return path


def test_a_changed_file_is_refused_and_the_recorded_protocol_still_resumes(run, stopped_script, tmp_path):
    for name in ("helper.py", "lap.csv", "mine.py"):
        (tmp_path / name).write_text((tmp_path / name).read_text().replace("3", "9"))
        with pytest.raises(RefusedError, match=f"has changed since run001.*{name}"):
            run(stopped_script, resume=True)
    trial = run(tmp_path / "campaign" / "runs" / "run001" / "protocol.py", resume=True)
    assert list_good_loads(trial.campaign) == [200, 300]
    assert max(state.load_n for state in trial.truth) < 315 * KGF
    with pytest.raises(RefusedError, match="has finished"):
        run(stopped_script, resume=True)


def test_the_campaign_alone_suffices_whatever_the_file_and_function_are_named(run, stopped_script, tmp_path):
    for name in ("helper.py", "lap.csv", "mine.py"):
        (tmp_path / name).unlink()
    plan = running.check_resume(tmp_path / "campaign", make_small_settings())
    assert list_good_loads(run(plan).campaign) == [200, 300]
    with pytest.raises(RefusedError, match="has finished"):
        run(plan)


def test_other_changes_are_refused(run, stopped_script, tmp_path):
    with pytest.raises(RefusedError, match="dwell was 3 s"):
        run(stopped_script, resume=True, values={"dwell": "4 s"})
    with pytest.raises(RefusedError, match="cannot continue with 'T-8'"):
        run(stopped_script, resume=True, tire="T-8")
    with pytest.raises(RefusedError, match="not confirmed"):
        running.run(stopped_script, tmp_path / "campaign", simulate=True, resume=True, values={"dwell": "3s"})
    with pytest.raises(RefusedError, match="no run to resume"):
        running.run(stopped_script, tmp_path / "other", simulate=True, resume=True)
    (tmp_path / "campaign" / "runs" / "run001" / "modules" / "helper.py").write_text("LOADS = [200, 900]")
    with pytest.raises(RefusedError, match="does not match its checksum"):
        run(stopped_script, resume=True)


def test_a_changed_rig_file_needs_consent_unless_only_its_addresses_differ(script, tmp_path):
    path, campaign, text = script("rig.ask('Ready?')"), tmp_path / "out", settings.read_template()
    with pytest.raises(running.RunFailedError):
        running.run(path, campaign, simulate=True)
    assert running.check_resume(
        campaign, settings.parse_settings(text.replace("drum.invalid", "new.invalid") + "# new")
    )
    changed = settings.parse_settings(text.replace('"250 km/h"', '"240 km/h"'))
    with pytest.raises(RefusedError, match=r"rig file has changed since run001 \(.*max_speed"):
        running.check_resume(campaign, changed)
    assert running.check_resume(campaign, changed, allow_rig_change=True).call.settings is changed
