"""The doctor's checks of the DAQ's channels."""

from collections.abc import Mapping
from math import isfinite

from acquisition.daq.interface import Daq, acquire_samples
from acquisition.daq.quality import ChannelQuality, measure_quality
from rig.machine.doctor.finding import Finding, Problems, Result
from rig.settings import Settings
from rig.settings.daq import ROLE_KINDS, ChannelSettings

_ACQUISITION_S = 1.0
_TURNING_M_S = 0.1
# The thresholds of a warning and of a failure, as fractions of a channel's range.
_BIAS_LIMITS, _NOISE_LIMITS, _HUM_LIMITS = (0.02, 0.1), (0.001, 0.01), (0.0002, 0.002)


def check_daq(settings: Settings, daq: Daq, machine_values: Mapping[str, float]) -> list[Finding]:
    """`machine_values` has the mean of each signal that the machine itself measures."""
    assert settings.daq
    track, counts = acquire_samples(daq, _ACQUISITION_S)
    findings = [Finding("ok", "daq", f"{daq.identity}; {len(counts)} channels at {track.rate_hz:.8g} Hz")]
    if abs(track.rate_hz / settings.daq.rate_hz - 1) > 1e-3:
        text = f"the device coerces daq.rate from {settings.daq.rate_hz:.8g} Hz to {track.rate_hz:.8g} Hz"
        findings.append(Finding("warning", "daq", text))
    if daq.simulated:
        findings.append(Finding("warning", "daq", "it is SIMULATED"))
    is_turning = abs(machine_values.get("speed", 0)) > _TURNING_M_S
    if is_turning:
        findings.append(Finding("warning", "daq", "the drum is turning, so noise and hum are not checked"))
    for configured, channel, row in zip(settings.daq.channels, track.channels, counts, strict=True):
        quality = measure_quality(row, channel, track.rate_hz, settings.daq.mains_hz)
        problems = [
            *_check_signal(configured, quality, is_turning),
            *_compare_with_machine(configured, quality, settings, machine_values),
        ]
        unit = channel.unit
        text = f"mean {quality.mean:z.2f} {unit}"
        if configured.has_calibration:
            text += f", noise {quality.noise:.3g} {unit}, hum {quality.hum:.3g} {unit}"
        results = {result for result, _ in problems}
        worst: Result = "FAILED" if "FAILED" in results else "warning" if results else "ok"
        findings.append(Finding(worst, configured.name, "; ".join([text, *(cause for _, cause in problems)])))
    return findings


def _check_signal(channel: ChannelSettings, quality: ChannelQuality, is_turning: bool) -> Problems:
    if quality.clipped > 0.001:
        yield "FAILED", f"{quality.clipped:.1%} of its samples are clipped: check the lead and the range"
        return
    if not channel.has_calibration:
        return
    if not quality.noise:
        yield "FAILED", "it does not change by a single count: check the lead"
    volts_per_unit = channel.sensitivity.volts_per_unit
    levels = []
    if ROLE_KINDS.get(channel.role) == "acceleration":
        bias = f"its bias is {channel.zero_v + quality.mean * volts_per_unit:.2f} V, not {channel.zero_v:g} V"
        levels.append((quality.mean, _BIAS_LIMITS, f"{bias}: check the sensor's supply and lead"))
    if not is_turning:
        noise = max(quality.noise**2 - quality.hum**2, 0) ** 0.5 if isfinite(quality.hum) else quality.noise
        levels.append(
            (quality.hum, _HUM_LIMITS, "mains hum: check the shield, the earth and the bias resistors")
        )
        levels.append((noise, _NOISE_LIMITS, "noisy: check the slip ring and the connectors"))
    for value, (warning_limit, failure_limit), cause in levels:
        if (fraction := abs(value * volts_per_unit) / channel.range_v) > warning_limit:
            yield "FAILED" if fraction > failure_limit else "warning", cause


def _compare_with_machine(
    channel: ChannelSettings, quality: ChannelQuality, settings: Settings, machine_values: Mapping[str, float]
) -> Problems:
    if channel.role in ("load", "pressure", "speed") and channel.role in machine_values:
        axis, expected = settings.axes[channel.role], machine_values[channel.role]
        measured = settings.derive_conversion(axis.signal, channel.sensitivity.unit).to_si(quality.mean)
        tolerance = settings.takes.load_cell_offset_n if channel.role == "load" else axis.tolerance
        if abs(measured - expected) > tolerance:
            advice = (
                "calibrate it" if channel.has_calibration else "check pulses_per_revolution and the wiring"
            )
            own_text, machine_text = map(axis.signal.format_value, (measured, expected))
            yield "FAILED", f"it reads {own_text} and the machine {machine_text}: {advice}"
