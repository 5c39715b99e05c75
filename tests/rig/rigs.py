"""Rig files, protocols and checks that the control tests share."""

import csv
import time
import tomllib
from itertools import pairwise

from acquisition.units import M_S_PER_KMH as KMH
from acquisition.units import N_PER_KGF as KGF
from estimation.replay import replay_recordings
from learning.model_file import load_model
from rig import protocol
from rig import units as u
from rig.settings import Settings, read_template

STATE = {"load": 300 * u.kgf, "pressure": 200 * u.kPa, "speed": 50 * u.kph}


def make_small_settings(**tables):
    """Return the simulator's settings with two channels, and `tables` updated or, if None, removed."""
    tables_by_name = tomllib.loads(read_template())
    tables_by_name["daq"]["channels"] = [
        channel for channel in tables_by_name["daq"]["channels"] if channel["role"] in ("radial", "load")
    ]
    for name, table in tables.items():
        if table is None:
            del tables_by_name[name]
        else:
            tables_by_name[name] |= table
    return Settings.model_validate(tables_by_name)


@protocol
def single_take(rig):
    """It lands at 4 s, speeds up, records from 16.5 to 22.5 s, holds until 26.5 s, and slows down."""
    rig.reach(**STATE)
    rig.record(6 * u.s)
    rig.hold(4 * u.s)


@protocol
def three_takes(rig, dwell=4 * u.s):
    for load in [200, 300, 400] * u.kgf:
        rig.reach(load=load, pressure=200 * u.kPa, speed=50 * u.kph)
        rig.record(dwell)


def get_state_at(trial, time_s):
    return next(state for state in trial.truth if state.time_s >= time_s)


def find_event_time_s(trial, command, after_s=0.0):
    """Return when the machine first received `command`, or for "watchdog" when that tripped."""
    return next(
        time_s for time_s, name in trial.simulation.plant.events if name == command and time_s >= after_s
    )


def join_event_texts(trial, level):
    return " ".join(event.text for event in trial.run.events if event.level == level)


def assert_safe_order(truth):
    """No load on a flat tire, no landing on a fast drum, and at rest in the end."""
    assert all(state.pressure_pa > 90e3 for state in truth if state.load_n > 20 * KGF)
    landings = [now for before, now in pairwise(truth) if not before.load_n and now.load_n]
    assert all(state.speed_m_s < 7 * KMH for state in landings)
    assert truth[-1].at_rest


def read_stored_estimates(run):
    with (run.directory / run.models[0].estimates).open(newline="") as file:
        return list(csv.DictReader(file))


def assert_replay_matches(live, campaign, model, block_samples):
    replayed = [
        [recording.name, *("" if value != value else str(value) for value in estimate)]
        for recording, estimates in replay_recordings(
            campaign, load_model(model), block_samples=block_samples
        )
        for estimate in estimates
    ]
    assert sorted(replayed) == sorted(list(row.values())[:-1] for row in live)


def wait_until(get_result, timeout_s=60):
    deadline = time.perf_counter() + timeout_s
    while not (result := get_result()):
        assert time.perf_counter() < deadline
        time.sleep(0.02)
    return result
