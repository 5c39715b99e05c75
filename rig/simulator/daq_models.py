"""The NI devices and modules that the simulator imitates, and its choice among them for a rig file."""

import re
from collections import defaultdict
from collections.abc import Iterable
from math import inf
from typing import NamedTuple

from acquisition.daq.interface import (
    ENCODER_FULL_SCALE_COUNT,
    THERMOCOUPLE_DEGC_PER_COUNT,
    THERMOCOUPLE_FULL_SCALE_COUNT,
    THERMOCOUPLE_RANGE_DEGC,
    AnalogInput,
    qualify_terminal,
)
from acquisition.recording import InputSetup
from rig.settings.daq import DaqSettings
from rig.simulator.sensors import volts_per_count

OUTPUT_RANGE_V = 10.0
_MAX_DIVISOR = 31  # of a delta-sigma module's maximum rate


class DaqModel(NamedTuple):
    product: str
    measurements: tuple[str, ...]
    ranges: tuple[float, ...] = ()  # In V; in V/V for a bridge.
    terminal_configurations: tuple[str, ...] = ()  # The first is the default, as in `couplings`.
    couplings: tuple[str, ...] = ()
    excitations: tuple[float, ...] = ()
    bits: int = 16
    max_rate_hz: float = inf  # A slow module repeats its last value instead of limiting the rate.
    delay_sample_count: int = 0  # Non-zero for a delta-sigma converter.

    def coerce_range(self, requested_range: float) -> float | None:
        return next((limit for limit in self.ranges if limit >= requested_range * (1 - 1e-9)), None)

    def supports_input(self, analog_input: AnalogInput) -> bool:
        return (
            analog_input.measurement in self.measurements
            and analog_input.terminal_configuration in ("", *self.terminal_configurations)
            and analog_input.coupling in ("dc", *self.couplings)
        )

    def describe_input(
        self, item: AnalogInput, physical_channel: str, rate_hz: float
    ) -> tuple[float, InputSetup]:
        """Return the value of one count in V, V/V, degC or rpm, and the settings that the device reports."""
        source = physical_channel, f"SIMULATED {self.product}", item.measurement
        if item.measurement == "encoder":
            return item.compute_rpm_per_count(rate_hz), InputSetup(*source, ENCODER_FULL_SCALE_COUNT)
        if item.measurement == "thermocouple":
            return THERMOCOUPLE_DEGC_PER_COUNT, InputSetup(
                *source, THERMOCOUPLE_FULL_SCALE_COUNT, THERMOCOUPLE_RANGE_DEGC[1]
            )
        return volts_per_count(item.range_v) / (1 << (self.bits - 16)), InputSetup(
            *source,
            1 << (self.bits - 1),
            item.range_v,
            item.terminal_configuration or next(iter(self.terminal_configurations), ""),
            item.coupling if self.couplings else "",
            item.excitation,
            self.delay_sample_count / rate_hz,
        )


_ANY_TERMINAL = ("differential", "rse", "nrse")
_DEVICES = (
    DaqModel(
        "USB-6346", ("voltage", "encoder"), (1, 2, 5, 10), ("differential",), ("dc",), max_rate_hz=500e3
    ),
    DaqModel("USB-6363", ("voltage", "encoder"), (1, 2, 5, 10), _ANY_TERMINAL, ("dc",), max_rate_hz=500e3),
)
_MODULES = (
    DaqModel("NI 9205", ("voltage",), (0.2, 1, 5, 10), _ANY_TERMINAL, max_rate_hz=250e3),
    DaqModel(
        "NI 9234", ("voltage", "iepe"), (5,), ("pseudodifferential",), ("ac", "dc"), (0.002,), 24, 51_200, 40
    ),
    DaqModel("NI 9237", ("bridge",), (0.025,), (), (), (2.5, 3.3, 5, 10), 24, 50_000, 40),
    DaqModel("NI 9213", ("thermocouple",), bits=24),
    DaqModel("NI 9401", ("encoder",)),
)
_OUTPUT_MODULE = DaqModel("NI 9263", ())
_CHASSIS = DaqModel("cDAQ-9178", ())


class SimulatedDevices:
    """Each device that the rig file's inputs name, as the first model that supports the most of them."""

    def __init__(self, settings: DaqSettings) -> None:
        self._default_device = settings.device
        inputs_by_device = defaultdict(list)
        for analog_input in settings.inputs:
            inputs_by_device[self.get_device_name(analog_input.terminal)].append(analog_input)
        self._models = {settings.device.casefold(): _CHASSIS}
        for name, inputs in inputs_by_device.items():
            candidates = _MODULES if get_chassis_name(name) != name else _DEVICES + _MODULES
            self._models[name] = max(candidates, key=lambda model: sum(map(model.supports_input, inputs)))
        self.identity = "; ".join(f"SIMULATED {model.product}" for model in self._models.values())

    def get_device_name(self, terminal: str) -> str:
        return qualify_terminal(terminal, self._default_device).partition("/")[0].casefold()

    def find_model(self, device: str) -> DaqModel | None:
        """Return the device's model. A chassis has an output module in each slot that no input uses."""
        if model := self._models.get(name := device.casefold()):
            return model
        is_in_chassis = get_chassis_name(name) in {get_chassis_name(other) for other in self._models} - {name}
        return _OUTPUT_MODULE if is_in_chassis else None

    def get_model(self, analog_input: AnalogInput) -> DaqModel:
        return self._models[self.get_device_name(analog_input.terminal)]

    def has_output(self, terminal: str) -> bool:
        model = self.find_model(self.get_device_name(terminal))
        output_count = 2 if model in _DEVICES else 4 if model is _OUTPUT_MODULE else 0
        return terminal.rpartition("/")[2].casefold() in [f"ao{index}" for index in range(output_count)]


def get_chassis_name(device: str) -> str:
    """Return the chassis of a module with NI's default name, such as cDAQ1Mod2; otherwise `device`."""
    return re.sub(r"(?i)mod\d$", "", device)


def coerce_delta_sigma_rate(models: Iterable[DaqModel], rate_hz: float) -> float | None:
    """Return the next rate up of the fastest delta-sigma timebase, or None if `models` has none."""
    if not (
        max_rate_hz := max((model.max_rate_hz for model in models if model.delay_sample_count), default=0)
    ):
        return None
    return max_rate_hz / min(max(int(max_rate_hz / rate_hz + 1e-9), 1), _MAX_DIVISOR)
