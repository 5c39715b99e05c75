import pytest

from rig import protocol
from rig import units as u
from rig.machine.composite import CompositeMachine
from tests.rig.rigs import KGF, STATE, assert_safe_order, make_small_settings


@pytest.mark.parametrize("poll_s", [0.0, 0.2])
def test_a_ramp_takes_the_same_time_on_a_slow_link(run, mocker, poll_s):
    read_machine = CompositeMachine.read

    def read_slowly(machine):
        machine._clock.sleep_until(machine._clock.get_time_s() + poll_s)
        return read_machine(machine)

    @protocol
    def load_ramp(rig):
        rig.reach(**STATE | {"load": 900 * u.kgf})

    mocker.patch.object(CompositeMachine, "read", read_slowly)
    truth = run(load_ramp, rig=make_small_settings(daq=None)).truth
    start_s, end_s = (next(state.time_s for state in truth if state.load_n > kgf * KGF) for kgf in (200, 800))
    assert end_s - start_s == pytest.approx(6, abs=0.2)


def test_a_skim_load_is_held(run):
    @protocol
    def skim_load(rig):
        rig.reach(**STATE | {"load": 100 * u.N})
        rig.hold(3 * u.s)
        rig.result("skim", rig.read().load.to(u.N))

    trial = run(skim_load)
    assert trial.run.results[0].value == pytest.approx(100, abs=5)
    assert_safe_order(trial.truth)


@pytest.mark.parametrize("pressure_kpa", [100, 182.5, 210, 224])
def test_any_pressure_settles_on_a_slow_gauge_with_1_psi_steps(run, pressure_kpa):
    @protocol
    def inflate_tire(rig):
        rig.reach(**STATE | {"pressure": pressure_kpa * u.kPa})
        rig.record(3 * u.s)

    trial = run(inflate_tire, rig=make_small_settings(daq=None), faults=["gauge-steps@0s", "slow-gauge@0s"])
    assert [take.result for take in trial.run.takes] == ["done"]
