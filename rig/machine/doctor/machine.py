"""The doctor's checks of the machine's values and flags, and of what the rig file leaves out."""

from collections.abc import Iterator, Sequence
from math import inf, isfinite
from statistics import fmean, median

from acquisition.signals import BUILT_IN_SIGNALS
from rig.clock import Clock
from rig.machine.doctor.finding import Finding, Problems, Result
from rig.machine.instruments import CYCLE_S
from rig.machine.interface import Machine, Reading
from rig.settings import Settings
from rig.settings.links import FEED_WATCHDOG, LIFE, RELEASE_COMMANDS, STOP_COMMANDS
from rig.settings.signals import AxisSpec, SignalSpec

_POLL_COUNT, _MAX_POLLING_S = 25, 3.0
_MAX_POLL_S = 0.05  # For a burst to be answered within 200 ms.
_PHYSICAL_RANGES = {"temperature": (233.15, 523.15), "travel": (-1.0, 1.0)}


def check_rig_file(settings: Settings) -> Iterator[Finding]:
    """Yield what the rig file leaves the machine unable to do."""
    for axis, command in STOP_COMMANDS.items():
        link = settings.links.get(settings.axes[axis].link)
        if not link:
            yield Finding("warning", axis, "set by hand: a stop is an alarm, so never leave a run unattended")
        elif command not in link.write:
            fallback = (
                "it must be done by hand" if axis == "pressure" else "a setpoint of zero is sent instead"
            )
            yield Finding("warning", axis, f"its link has no {command} command: {fallback}")
        elif RELEASE_COMMANDS[axis] not in link.write:
            text = f"its link has no {RELEASE_COMMANDS[axis]} command: the machine itself must undo {command}"
            yield Finding("warning", axis, text)
    if "travel" not in settings.signals:
        yield Finding("warning", "load", "its travel is not read, so that has no interlock")
    if "temperature" not in settings.signals:
        yield Finding("warning", "tire", "its temperature is not read, so that has no interlock")
    for name, link in settings.links.items():
        if link.write and FEED_WATCHDOG not in link.write:
            yield Finding("warning", name, "no watchdog: if the PC or this link fails, nothing stops it")
        if LIFE not in link.read:
            yield Finding("warning", name, "no life counter: frozen values cannot be told from steady ones")


def check_machine(
    settings: Settings, machine: Machine, clock: Clock
) -> tuple[dict[str, float], list[Finding]]:
    """Return the median of each signal that a link gives, and the findings."""
    readings: list[Reading] = []
    durations_s: list[float] = []
    while len(readings) < _POLL_COUNT and sum(durations_s) < _MAX_POLLING_S:
        start_s = clock.get_time_s()
        readings.append(machine.read())
        durations_s.append(clock.get_time_s() - start_s)
        clock.sleep_until(start_s + CYCLE_S)
    specs = [spec for spec in settings.signals.values() if spec.link in settings.links]
    values = {
        spec.name: median(reading.values[spec.name] for reading in readings)
        for spec in specs
        if isfinite(readings[0].values[spec.name])
    }
    findings = [Finding("ok", "machine", machine.identity)]
    if values:
        texts = [
            f"{name} {settings.signals[name].signal.format_value(value)}" for name, value in values.items()
        ]
        findings.append(
            Finding("ok", "machine", f"{', '.join(texts)}; a poll takes {1000 * fmean(durations_s):.1f} ms")
        )
    if machine.simulated:
        findings.append(Finding("warning", "machine", "it is SIMULATED"))
    problems = [*_check_timing(settings, readings, fmean(durations_s)), *_check_flags(settings, readings[-1])]
    findings += [Finding(result, "machine", text) for result, text in problems]
    for spec in specs:
        if spec.name in values:
            findings += _check_value(settings, spec, values[spec.name])
    return values, findings


def get_plausible_range(spec: SignalSpec) -> tuple[float, float]:
    """Return the range outside which a value points to wrong scaling rather than to the machine's state."""
    low, high = spec.min.value, spec.max.value
    if spec.name in _PHYSICAL_RANGES:
        return _PHYSICAL_RANGES[spec.name]
    if spec.name in BUILT_IN_SIGNALS and isinstance(spec, AxisSpec):
        return -max(3 * spec.tolerance, 0.02 * high), 1.5 * high
    if spec.signal.si_unit == "K":
        return min(low, 173.15) if isfinite(low) else 173.15, max(high, 1273.15) if isfinite(high) else inf
    margin = max((abs(bound) for bound in (low, high) if isfinite(bound)), default=0.0)
    return low - margin, high + margin


def _format_keys(settings: Settings, name: str, key_suffix: str = "") -> str:
    """Return the full key under which the links read `name`."""
    links = settings.links.items()
    return " or ".join(
        f"{link.TABLE}.{key}.read.{name}{key_suffix}" for key, link in links if name in link.read
    )


def _check_timing(settings: Settings, readings: Sequence[Reading], poll_s: float) -> Problems:
    last, stale_s = readings[-1], settings.interlocks.stale_s
    for error in dict.fromkeys(last.errors.values()):
        yield "FAILED", error
    max_age_s = max(max(reading.ages_s.values()) for reading in readings)
    is_frozen = max(last.ages_s.values()) > min(stale_s, 1.0)
    if not last.errors and (is_frozen or max_age_s > 0.75 * stale_s):
        state, source = "frozen" if is_frozen else "slow", _format_keys(settings, LIFE) or "a poll"
        text = f"its values are {state}: no change of {source} for {max_age_s:.1f} s"
        yield "FAILED" if max_age_s > stale_s else "warning", f"{text}, and interlocks.stale is {stale_s:g} s"
    for key, limit_s in {"stale": stale_s, "watchdog": settings.interlocks.watchdog_s}.items():
        if poll_s > limit_s / 2:
            text = f"a poll takes {poll_s:.2f} s, so interlocks.{key} ({limit_s:g} s) would trip"
            yield "FAILED", f"{text}: read less or raise it"
    if poll_s > _MAX_POLL_S:
        yield "warning", "polls are too slow to answer a burst within 200 ms: read less, or raise baud_rate"


def _check_flags(settings: Settings, reading: Reading) -> Problems:
    is_loaded = reading.machine_load_n > settings.ramps.touch_load_n
    is_idle = reading.retracted is False and abs(reading.machine_load_n) < settings.ramps.touch_load_n / 2
    checks: list[tuple[bool, Result, str, str]] = [
        (reading.local, "FAILED", "local", "it is in local mode: switch it to remote"),
        (reading.emergency_stop, "FAILED", "emergency_stop", "the emergency stop is pressed"),
        (reading.watchdog_tripped, "warning", "watchdog_tripped", "its watchdog stopped it: find out why"),
        (reading.retracted is True and is_loaded, "FAILED", "retracted", "it is retracted, yet shows a load"),
        (is_idle, "warning", "retracted", "it is not retracted, and has no load"),
    ]
    for is_found, result, flag, text in checks:
        if is_found:
            yield result, f"{text}. If that is not so, change {_format_keys(settings, flag, '.invert')}"


def _check_value(settings: Settings, spec: SignalSpec, value: float) -> Iterator[Finding]:
    text, (low, high) = spec.signal.format_value(value), get_plausible_range(spec)
    table = f"{settings.links[spec.link].TABLE}.{spec.link}"
    keys = f"check {table}.units.{spec.name}, and scale and offset of {table}.read.{spec.name}"
    tolerance = spec.tolerance if isinstance(spec, AxisSpec) else 0.0
    if not low <= value <= high:
        hint = " (a negative scale inverts the sign)" if low <= -value <= high else ""
        yield Finding("FAILED", spec.name, f"{text} is not plausible: {keys}{hint}")
    elif spec.max.key and value > spec.max.value + tolerance:
        yield Finding("FAILED", spec.name, f"{text} is above {spec.max.key}. If that is not so, {keys}")
    elif spec.min.key and value < spec.min.value - tolerance:
        yield Finding("FAILED", spec.name, f"{text} is below {spec.min.key}. If that is not so, {keys}")
    elif spec.name == "pressure" and value < settings.tire.min_pressure_pa:
        yield Finding("warning", spec.name, f"{text} is below tire.min_pressure. If that is not so, {keys}")
