"""An estimate in the loop: the tire's own sensor controls the load."""

from rig import Rig, protocol
from rig import units as u

MAX_ESTIMATE_WAIT = 10 * u.s


@protocol
def hold_force(
    rig: Rig,
    force=300 * u.kgf,
    start_load=260 * u.kgf,
    max_correction=60 * u.kgf,
    time_constant=3 * u.s,
    pressure=200 * u.kPa,
    speed=50 * u.kph,
    duration=30 * u.s,
) -> None:
    """Adjust the load until the estimated force equals `force`. Give a force model with `--model`.

    The load is held while there is no valid estimate. The run stops after 10 s without one, or if the
    load would have to differ from `force` by more than `max_correction`.
    """
    load, last_time, last_estimate_time = start_load, 0 * u.s, 0 * u.s

    def integrate_force_error(reading):
        nonlocal load, last_time, last_estimate_time
        estimate = load if rig.is_dry_run else reading.estimates.force
        if estimate is not None:
            load = load + (force - estimate) * ((reading.time - last_time) / time_constant).m_as("")
            last_estimate_time = reading.time
        last_time = reading.time
        if reading.time - last_estimate_time > MAX_ESTIMATE_WAIT:
            raise RuntimeError("there is no valid force estimate. Give a model for this state with --model.")
        if abs(load - force) > max_correction:
            raise RuntimeError(f"a load of {load:.0f~} is more than max_correction away from force.")
        return {"load": load}

    rig.reach(load=start_load, pressure=pressure, speed=speed)
    rig.drive(integrate_force_error, duration, check=True)
