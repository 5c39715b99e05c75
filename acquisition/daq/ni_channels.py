"""Adds analog inputs to an NI-DAQmx task, and reads back the settings that the device really uses."""

import contextlib
import re
from math import log2
from typing import Any

from nidaqmx import Task
from nidaqmx.constants import (
    BridgeConfiguration,
    BridgeUnits,
    CJCSource,
    Coupling,
    DigitalWidthUnits,
    ExcitationSource,
    TemperatureUnits,
    TerminalConfiguration,
    ThermocoupleType,
)
from nidaqmx.errors import DaqError

from acquisition.daq.interface import (
    THERMOCOUPLE_DEGC_PER_COUNT,
    THERMOCOUPLE_FULL_SCALE_COUNT,
    THERMOCOUPLE_RANGE_DEGC,
    AnalogInput,
)
from acquisition.recording import InputSetup

TERMINAL_CONFIGURATIONS = {
    "": TerminalConfiguration.DEFAULT,
    "differential": TerminalConfiguration.DIFF,
    "rse": TerminalConfiguration.RSE,
    "nrse": TerminalConfiguration.NRSE,
    "pseudodifferential": TerminalConfiguration.PSEUDO_DIFF,
}
_TERMINAL_NAMES = {configuration: name for name, configuration in TERMINAL_CONFIGURATIONS.items()}
# Delta-sigma C Series modules, with the data sheet's filter delay in samples where it is known.
_DELTA_SIGMA_DELAYS: dict[int, int | None] = {
    **dict.fromkeys((9202, 9218, 9225, 9227, 9229, 9230, 9231, 9232, 9233, 9235, 9236, 9238, 9239)),
    **dict.fromkeys((9242, 9244, 9246, 9247, 9250, 9251, 9252, 9253)),
    9234: 40,
    9237: 40,
}


def add_channel(task: Task, physical_channel: str, analog_input: AnalogInput) -> Any:
    """Add and return the channel. The sensor's sensitivity is not passed: the recording's scale holds it."""
    limits = {"min_val": -analog_input.range_v, "max_val": analog_input.range_v}
    if analog_input.measurement == "thermocouple":
        return task.ai_channels.add_ai_thrmcpl_chan(
            physical_channel,
            min_val=THERMOCOUPLE_RANGE_DEGC[0],
            max_val=THERMOCOUPLE_RANGE_DEGC[1],
            units=TemperatureUnits.DEG_C,
            thermocouple_type=ThermocoupleType[analog_input.thermocouple.upper()],
            cjc_source=CJCSource.BUILT_IN,
        )
    if analog_input.measurement == "bridge":
        return task.ai_channels.add_ai_bridge_chan(
            physical_channel,
            **limits,
            units=BridgeUnits.VOLTS_PER_VOLT,
            bridge_config=BridgeConfiguration[f"{analog_input.bridge.upper()}_BRIDGE"],
            voltage_excit_source=ExcitationSource.INTERNAL,
            voltage_excit_val=analog_input.excitation,
            nominal_bridge_resistance=analog_input.bridge_resistance_ohm,
        )
    terminal_config = TERMINAL_CONFIGURATIONS[analog_input.terminal_configuration]
    channel = task.ai_channels.add_ai_voltage_chan(
        physical_channel, terminal_config=terminal_config, **limits
    )
    # An IEPE module may default to AC, which would remove a load cell's static value.
    with contextlib.suppress(DaqError) if analog_input.coupling == "dc" else contextlib.nullcontext():
        channel.ai_coupling = Coupling[analog_input.coupling.upper()]
    if analog_input.measurement == "iepe":
        channel.ai_excit_src = ExcitationSource.INTERNAL
        channel.ai_excit_val = analog_input.excitation
    return channel


def read_setup(channel: Any, analog_input: AnalogInput, product: str) -> tuple[list[float], InputSetup]:
    """Return the polynomial from counts to V, V/V or degC, and the settings without the filter delay."""
    measurement = analog_input.measurement
    if measurement == "thermocouple":
        return [0.0, THERMOCOUPLE_DEGC_PER_COUNT], InputSetup(
            channel.name, product, measurement, THERMOCOUPLE_FULL_SCALE_COUNT, THERMOCOUPLE_RANGE_DEGC[1]
        )
    polynomial, input_range = list(channel.ai_dev_scaling_coeff), channel.ai_max
    excitation = channel.ai_excit_val if analog_input.excitation else 0.0
    if measurement == "bridge":
        # NI documents the polynomial in volts, but a ratiometric module may state it per volt of excitation.
        span_ratio = abs(polynomial[1]) * 2 ** (channel.ai_resolution - 1) / input_range
        if abs(span_ratio - excitation) < abs(span_ratio - 1):
            polynomial = [term / excitation for term in polynomial]
    # Derived from the scale, because some devices left-justify 24 bits in their 32-bit counts.
    full_scale_count = 2 ** round(log2(input_range / abs(polynomial[1])))
    coupling = _read_optional(channel, "ai_coupling")
    return polynomial, InputSetup(
        channel.name,
        product,
        measurement,
        full_scale_count,
        input_range,
        _TERMINAL_NAMES.get(_read_optional(channel, "ai_term_cfg"), ""),
        coupling.name.lower() if coupling else "",
        excitation,
    )


def read_filter_delay(channel: Any, product: str, rate_hz: float) -> float | None:
    """Return the delay in seconds, or None for a delta-sigma module whose delay is unknown."""
    if _read_optional(channel, "ai_remove_filter_delay"):
        return 0.0
    with contextlib.suppress(DaqError):
        channel.ai_filter_delay_units = DigitalWidthUnits.SECONDS
        return float(channel.ai_filter_delay)
    model_number = re.search(r"\d{4}", product)
    sample_count = _DELTA_SIGMA_DELAYS.get(int(model_number[0]), 0) if model_number else 0
    return None if sample_count is None else sample_count / rate_hz


def _read_optional(channel: Any, attribute: str) -> Any:
    """Return None if the device does not have `attribute`."""
    with contextlib.suppress(DaqError):
        return getattr(channel, attribute)
    return None
