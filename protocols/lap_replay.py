"""Replays a logged lap on the drum."""

from pathlib import Path

from rig import Rig, protocol
from rig import units as u


@protocol
def lap_replay(rig: Rig, trace: Path, pressure=200 * u.kPa, laps=1, check=False) -> None:
    """Follow a table of `time` and any axes, such as `load` and `speed`, with one take per lap.

    `tirerig check` shows where the trace is steeper than the machine's ramps. With `check`, the laps
    are never trained on.
    """
    rig.reach(pressure=pressure)
    for lap in range(1, laps + 1):
        rig.follow(trace, tags={"lap": str(lap)}, check=check)
