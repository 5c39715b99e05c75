"""Generated scripts, faults and commands, against the simulator's true state."""

import tempfile
from pathlib import Path

from hypothesis import given, settings
from hypothesis import strategies as st

from rig import protocol
from rig import units as u
from rig.simulator.faults import GAUGE_FAULTS, KINDS
from rig.testing import SimulatedRig
from tests.rig.rigs import (
    KGF,
    KMH,
    STATE,
    assert_safe_order,
    make_small_settings,
)


def _make_quantity_strategy(maximum, unit):
    return (
        st.none()
        | st.sampled_from([0, maximum]).map(lambda v: v * unit)
        | st.floats(0, maximum).map(lambda v: v * unit)
    )


_STATES = st.fixed_dictionaries(
    {
        "load": _make_quantity_strategy(420, u.kgf),
        "pressure": _make_quantity_strategy(260, u.kPa),
        "speed": _make_quantity_strategy(63, u.kph),
    }
)
_STEPS = st.lists(_STATES | st.sampled_from(["record", "hold", "cap", "rest", "ramp"]), max_size=6)
# A jammed carriage cannot come to rest, a crash would end the test's process, and a servo that runs away
# is past its limit before anything can know.
_FAULTS = st.tuples(
    st.sampled_from(sorted({*KINDS} - {"jam", "crash", "overload", "overspeed", "reverse"})),
    st.floats(0.1, 45),
)
_COMMANDS = st.dictionaries(st.floats(0, 45), st.sampled_from(["skip", "redo", "stop"]), max_size=2)
_GAUGE_HABITS = st.sets(st.sampled_from(sorted({*GAUGE_FAULTS} - {"nan:temperature"})))


@settings(max_examples=60)
@given(_STEPS, st.lists(_FAULTS, max_size=2), _GAUGE_HABITS, _COMMANDS)
def test_any_script_with_any_faults_keeps_the_limits_and_ends_at_rest(steps, faults, habits, commands):
    dry = iter([True])

    @protocol
    def random_protocol(rig):
        rig.reach(**STATE)
        if next(dry, False):  # The dry run sees none of the steps, so the loop must refuse.
            return
        for step in steps:
            match step:
                case dict():
                    rig.reach(**step)
                case "ramp":
                    rig.follow({"time": [0, 2] * u.s, "load": [100, 400] * u.kgf})
                case "record" | "hold":
                    getattr(rig, step)(2 * u.s)
                case _:
                    getattr(rig, step)()

    limits = {"max_load": "400 kgf", "max_pressure": "250 kPa", "max_speed": "60 km/h"}
    with tempfile.TemporaryDirectory() as directory:
        trial = SimulatedRig(Path(directory) / "campaign").run(
            random_protocol,
            rig=make_small_settings(limits=limits),
            faults=[f"{kind}@{time_s:f}s" for kind, time_s in [*faults, *((kind, 0) for kind in habits)]],
            commands=commands,
            expect=None,
        )
    assert trial.run.trip != "error"
    if {kind for kind, _ in faults} <= {"late-write", "gauge-steps", "slow-gauge", "outliers"}:
        assert trial.run.trip in ("", "operator", "script") and trial.run.at_rest
    burst_s = min((time_s for kind, time_s in faults if kind == "burst"), default=1e9)
    has_no_readings = any(kind in ("link-lost", "frozen") for kind, _ in faults)
    is_slow = "slow-gauge" in {*habits, *(kind for kind, _ in faults)}
    stopped_s = burst_s + (2.2 if has_no_readings else 0.5) + 0.9 * is_slow
    trial.simulation.clock.sleep_until(trial.truth[-1].time_s + 10)  # A late write arrives within this time.
    truth = [state for state in trial.truth if not burst_s <= state.time_s <= stopped_s]
    assert all(state.load_n < 401 * KGF and state.speed_m_s < 60.1 * KMH for state in truth)
    assert all(state.pressure_pa < 257e3 for state in truth if state.load_n)
    assert_safe_order([*truth, trial.simulation.plant.state])
