"""The campaign of the RFADNN paper, for `train force`."""

from itertools import pairwise

from rig import Rig, protocol
from rig import units as u


@protocol
def paper_campaign(
    rig: Rig,
    loads=[150, 180, 210, 240, 270, 300, 330, 360, 390, 420] * u.kgf,
    pressures=[200, 220] * u.kPa,
    speeds=[30, 50, 70] * u.kph,
    dwell=60 * u.s,
    checks=1,
) -> None:
    """Record every load at each pressure and speed, and check states between the loads.

    The tire warms during the campaign, so the takes are in rounds. Each round has every load once, in random
    order and at mixed speeds, and the pressures alternate between rounds. The first round starts on the cold
    tire, so temperature is confounded with no axis. There are `checks` check takes for each round, which are
    never trained on. Each pressure ends with a check at its first state, which shows any drift.
    """
    check_loads = [(lighter + heavier) / 2 for lighter, heavier in pairwise(sorted(loads))]
    first_states = {}
    for cycle in range(len(speeds)):
        for pressure_index, pressure in list(enumerate(pressures))[:: -1 if cycle % 2 else 1]:
            takes = [
                (load, speeds[(load_index + pressure_index + cycle) % len(speeds)], False)
                for load_index, load in enumerate(loads)
            ]
            sampled_loads = rig.random.sample(check_loads, min(checks, len(check_loads)))
            takes += [(load, speeds[cycle], True) for load in sampled_loads]
            rig.random.shuffle(takes)
            if not cycle:  # Train on the cold tire: its first take is no check.
                takes.insert(0, takes.pop(next(index for index, take in enumerate(takes) if not take[2])))
                first_states[pressure_index] = takes[0][:2]
            if checks and cycle == len(speeds) - 1:
                takes.append((*first_states[pressure_index], True))
            for load, speed, check in takes:
                rig.reach(load=load, pressure=pressure, speed=speed)
                rig.record(dwell, check=check)
