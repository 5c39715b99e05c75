import csv
import textwrap

from tests.rig.rigs import assert_safe_order

REACH = "rig.reach(load=300 * u.kgf, pressure=200 * u.kPa, speed=50 * u.kph)\n"


def prefix_reach(body):
    return REACH + textwrap.dedent(body).strip()


def read_cycles(trial, index=0):
    with (trial.run.directory / trial.run.drives[index].table).open(newline="") as file:
        return list(csv.DictReader(file))


def get_final_state(trial):
    """Return the true state at the last cycle of the last drive."""
    time_s = int(read_cycles(trial, -1)[-1]["sample"]) / trial.run.rate_hz
    return next(state for state in trial.truth if state.time_s >= time_s)


def assert_gentle_stop(trial, cause):
    assert cause in trial.run.reason
    assert (trial.run.trip, trial.run.at_rest) == ("script", True)
    assert trial.truth[-1].pressure_pa > 150e3 and trial.run.drives[-1].cycle_count
    assert_safe_order(trial.truth)
