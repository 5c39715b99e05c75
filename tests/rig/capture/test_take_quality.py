"""Faults of the radial sensor and the load cell that the live evaluation of a take must find."""

import numpy as np
import pytest

from rig import protocol, settings
from rig import units as u
from rig.capture.load_cell_check import LoadCellCheck
from tests.rig.instrument_fixtures import make_custom_rig_text
from tests.rig.rigs import single_take, three_takes


def test_a_loose_sensor_fails_the_take_and_its_redos_and_then_the_resumed_run(run):
    trial = run(three_takes, faults=["loose-sensor@22s"], expect="failed")
    assert [take.trainable for take in trial.takes] == [True, False, False, False]
    assert trial.run.trip == "sensor"
    assert all("come loose" in take.faults[0] for take in trial.takes[1:])
    resumed = run(three_takes, faults=["loose-sensor@0s"], resume=True, expect="failed")
    assert [take.trainable for take in resumed.takes] == [False] * 3
    assert [take.trainable for take in run(three_takes, resume=True).takes] == [True, True]


def test_a_sensor_that_comes_loose_in_the_first_take_fails_it(run):
    trial = run(single_take, faults=["loose-sensor@18s"], expect="failed")
    assert [take.trainable for take in trial.takes] == [False] * 3


@pytest.mark.parametrize("duration_s", [0.3, 2])
def test_a_load_cell_that_is_off_for_part_of_a_take_fails_it(run, duration_s):
    @protocol
    def long_take(rig):
        rig.reach(load=300 * u.kgf, pressure=200 * u.kPa, speed=50 * u.kph)
        rig.record(15 * u.s)

    failed, redo = run(long_take, faults=[f"load-cell-offset@20.1s+{duration_s}s"]).takes
    assert "load cell" in failed.faults[0]
    assert redo.trainable


def test_a_lagging_reading_on_a_fast_ramp_is_no_load_cell_fault():
    check = LoadCellCheck(max_offset_n=100)
    time_s = np.arange(50_000) / 10_000
    cell_n, machine_n = (np.clip(1000 * (time_s - lag_s), 1000, 4000) for lag_s in (0, 0.15))
    for chunk in np.split(np.arange(len(time_s)), 10):
        check.add_chunk(cell_n[chunk], machine_n[chunk][::500], revolution_count=5)
    assert check.excess_sample_count == 0


def test_named_signals_reach_the_recording(run):
    @protocol
    def short_take(rig):
        rig.reach(load=300 * u.kgf, pressure=200 * u.kPa, speed=50 * u.kph)
        rig.record(2 * u.s)

    trial = run(
        short_take, rig=settings.parse_settings(make_custom_rig_text()), answers=["7 mm"] * 2, tire="T-1"
    )
    (take,) = trial.takes
    with trial.campaign.open_recording(take) as reader:
        readings = reader.load_readings()
    assert take.tire == "T-1"
    assert take.signals_by_name["camber"].is_axis
    assert all(
        np.isfinite(readings.get_column(name)).all() for name in ("camber", "ambient", "spindle_force")
    )
