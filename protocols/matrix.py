"""A table of states, as an alternative to a script."""

from pathlib import Path

from rig import Rig, protocol
from rig import units as u


@protocol
def matrix(rig: Rig, table: Path, dwell=60 * u.s, shuffle=False) -> None:
    """Record each row of a CSV or Excel table.

    It needs the columns `load`, `pressure` and `speed`, each with its unit, as in `load [kgf]`. It may
    have any further axis of the rig, `duration` (else `dwell`), `repeats`, `label`, and `check` (yes for
    a take that is never trained on). With `shuffle`, the rows of each pressure are in random order.
    """
    states = rig.states(table)
    if shuffle:
        rig.random.shuffle(states)
        states.sort(key=lambda state: state.pressure)
    for state in states:
        rig.section(state.where)
        duration = dwell if state.duration is None else state.duration
        for _ in range(state.repeats):
            rig.reach(**state.setpoints)
            rig.record(duration, label=state.label, check=state.check)
