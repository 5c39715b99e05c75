"""The order in which the axes may move."""

import math
from collections.abc import Mapping

from acquisition.axes import AXES
from acquisition.errors import RefusedError
from rig.settings import Settings
from rig.settings.signals import AxisSpec

Move = tuple[str, float]  # an axis and its next setpoint


def list_further_axes(settings: Settings) -> list[AxisSpec]:
    """Return the axes other than load, pressure and speed."""
    return [axis for name, axis in settings.axes.items() if name not in AXES]


def get_rest_setpoints(settings: Settings) -> dict[str, float]:
    """Return the resting value of each axis. The pressure has none: it is held."""
    return {name: axis.rest for name, axis in settings.axes.items() if name != "pressure"}


def step_toward(value: float, target: float, max_change: float) -> float:
    return target if abs(target - value) <= max_change else value + math.copysign(max_change, target - value)


def check_further_axis_can_move(name: str, load_n: float, speed_m_s: float) -> None:
    """A further axis would twist the contact patch of a loaded tire that stands still."""
    if load_n and not speed_m_s:
        raise RefusedError(
            f"the {name} can move only while the tire rolls or is lifted. Set a speed, or a load of zero."
        )


def plan_transition(
    current: Mapping[str, float], targets: Mapping[str, float], settings: Settings
) -> list[Move]:
    """Return the moves, one axis at a time, that lead from the setpoints `current` to `targets`."""
    final = {**current, **targets}
    moves = _plan_load_and_speed(current, final, settings)
    if "pressure" in targets:  # Inflate before the load rises, and vent under the lighter load.
        vents_last = final["load"] < current["load"] and final["pressure"] < current.get("pressure", 0.0)
        moves.insert(len(moves) if vents_last else 0, ("pressure", final["pressure"]))
    further_moves = [
        (name, value) for name, value in targets.items() if name not in AXES and value != current.get(name)
    ]
    if not current["load"] or (final["load"] and not final["speed"]):
        for name, _ in further_moves:
            check_further_axis_can_move(name, current["load"], current["speed"])
        moves = further_moves + moves
    else:  # The tire is lifted or rolling at the end.
        moves += further_moves
    state, necessary_moves = dict(current), []
    for name, value in moves:
        if state.get(name) != value:
            state[name] = value
            necessary_moves.append((name, value))
    return necessary_moves


def hold_back_targets(
    current: Mapping[str, float], targets: Mapping[str, float], settings: Settings
) -> dict[str, float]:
    """Return where each axis may ramp to now, if they move together. See also `find_waypoint`."""
    allowed = {name: value for name, value in targets.items() if not settings.axes[name].is_manual}
    further_names = [name for name in targets if name not in AXES and targets[name] != current[name]]
    load_change_n = targets["load"] - current["load"]
    pressure_change_pa = targets.get("pressure", math.nan) - current["pressure"]
    held_names = []
    if not current["load"]:
        return {} if targets["load"] else allowed
    if load_change_n > 0 and pressure_change_pa > settings.axes["pressure"].tolerance:
        held_names.append("load")
    if pressure_change_pa < 0 and load_change_n < -settings.axes["load"].tolerance:
        held_names.append("pressure")
    if not current["speed"]:
        held_names += further_names
    elif further_names and not targets["speed"]:
        held_names.append("speed")
    if not targets["load"] and "load" in allowed:
        allowed["load"] = min(current["load"], settings.ramps.touch_load_n)
    return {name: value for name, value in allowed.items() if name not in held_names}


def find_waypoint(
    current: Mapping[str, float], targets: Mapping[str, float], settings: Settings
) -> dict[str, float]:
    """Return the state, if any, that axes which move together must first reach through `plan_transition`."""
    touch_n, crawl_m_s = settings.ramps.touch_load_n, settings.ramps.crawl_speed_m_s
    if targets["load"] and not current["load"]:
        waypoint = {"load": min(targets["load"], touch_n), "speed": min(targets["speed"], crawl_m_s)}
        return {**targets, **{name: waypoint[name] for name in waypoint if not settings.axes[name].is_manual}}
    if not targets["load"] and 0 < current["load"] <= touch_n:
        return {"load": 0.0, "speed": targets["speed"]} if targets["speed"] <= crawl_m_s else {"load": 0.0}
    return {}


def _plan_load_and_speed(
    current: Mapping[str, float], final: Mapping[str, float], settings: Settings
) -> list[Move]:
    touch_n, crawl_m_s = settings.ramps.touch_load_n, settings.ramps.crawl_speed_m_s
    moves = []
    if final["load"] and not current["load"]:  # Land lightly on a slow drum, and turn it before loading.
        moves += [("speed", min(current["speed"], crawl_m_s)), ("load", min(final["load"], touch_n))]
        moves += [("speed", min(final["speed"], crawl_m_s))]
    elif current["load"] and not final["load"] and final["speed"] <= crawl_m_s:  # Lift off at a crawl.
        moves += [("load", min(current["load"], touch_n)), ("speed", min(current["speed"], crawl_m_s))]
    return [*moves, ("load", final["load"]), ("speed", final["speed"])]
