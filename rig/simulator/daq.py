"""The simulated DAQ, with the buffer and the failure modes of a real one."""

from collections.abc import Callable, Sequence
from math import ceil, floor, pi

import numpy as np

from acquisition.daq.interface import (
    BUFFER_S,
    TRACK_NAME,
    AnalogInput,
    AnalogOutput,
    Counts,
    DaqLostError,
    DaqOverrunError,
    qualify_terminal,
)
from acquisition.errors import RefusedError
from acquisition.recording import Channel, Track
from acquisition.signals import BUILT_IN_SIGNALS, TEMPERATURE
from rig.clock import Clock
from rig.simulator.daq_models import OUTPUT_RANGE_V, DaqModel, SimulatedDevices, coerce_delta_sigma_rate
from rig.simulator.faults import find_active_faults
from rig.simulator.motion import MOTION_COLUMN_COUNT, STEP_S, Motion
from rig.simulator.plant import Plant
from rig.simulator.sensors import Sensors

_BRIDGE_GAIN = 400  # A bridge's range of 25 mV/V gets the relative noise and hum of a 10 V input.


class SimulatedDaq:
    """Its channels are aligned in time. The server adds the modules' filter delays."""

    simulated = True

    def __init__(self, plant: Plant, clock: Clock, inputs: Sequence[AnalogInput], rate_hz: float) -> None:
        settings = plant.settings
        assert settings.daq
        self._device, self._devices = settings.daq.device, SimulatedDevices(settings.daq)
        self.identity = self._devices.identity
        self.buffer_s: float = BUFFER_S
        # Whether a read generates up to the end of the plant's step, so that short reads share that cost.
        self.generates_ahead = False
        self._generated: Counts = np.empty((len(inputs), 0), np.int16)
        models = [self._devices.get_model(item) for item in inputs]
        self._plant, self._clock = plant, clock
        self._rate_hz = coerce_delta_sigma_rate(models, rate_hz) or rate_hz
        inputs = [
            item._replace(range_v=max(item.range_v, *model.ranges)) if len(model.ranges) == 1 else item
            for item, model in zip(inputs, models, strict=True)
        ]
        self.track = Track(TRACK_NAME, self._rate_hz, tuple(map(self._make_channel, inputs, models)))
        self._sensors = Sensors(
            plant.scene, list(map(_convert_to_voltage_input, inputs)), self._rate_hz, settings.daq.mains_hz
        )
        factors = [
            0 if item.measurement in ("thermocouple", "encoder") else 1 << (model.bits - 16)
            for item, model in zip(inputs, models, strict=True)
        ]
        self._count_factors = None if set(factors) == {1} else np.array(factors, np.float32)[:, None]
        self._start_sample = self._next_sample = 0  # Counted from the plant's time zero.
        # A channel that measures a custom signal gets that signal, unless its role gives it another source.
        custom_names = [name for name in settings.signals if name not in BUILT_IN_SIGNALS]
        self._custom_rows = {
            row: (MOTION_COLUMN_COUNT + index, settings.get_channel_conversion(name))
            for row, item in enumerate(inputs)
            for index, name in enumerate(custom_names)
            if (item.name, item.role) == (settings.signals[name].channel, "other")
        }
        self._temperature_rows = {
            row: settings.derive_conversion(TEMPERATURE, item.unit)
            for row, item in enumerate(inputs)
            if item.role == "temperature" or item.measurement == "thermocouple"
        }
        # The fraction of an edge that each encoder has turned past its last one.
        self._encoder_phases = {row: 0.0 for row, item in enumerate(inputs) if item.measurement == "encoder"}

    def start(self) -> Track:
        _check_connected(self._plant)
        self._start_sample = self._next_sample = ceil(self._clock.get_time_s() * self._rate_hz - 1e-3)
        self._generated = self._generated[:, :0]
        return self.track

    def count_available(self) -> int:
        """Return the number of samples that are waiting to be read."""
        stall = find_active_faults(self._plant.scene.faults, now_s := self._clock.get_time_s()).get("stall")
        return max(int((stall.start_s if stall else now_s) * self._rate_hz) + 1 - self._next_sample, 0)

    def read(self, samples: int) -> Counts:
        if not self.generates_ahead:
            return self.read_deferred(samples)()
        first = self._consume_samples(samples)
        if (ready_count := self._generated.shape[1]) < samples:
            step_end = floor(ceil(self._clock.get_time_s() / STEP_S - 1e-6) * STEP_S * self._rate_hz)
            stop = max(first + samples, min(step_end, first + samples + round(STEP_S * self._rate_hz)))
            counts = self._defer_generation(first + ready_count, stop)()
            self._generated = np.concatenate([self._generated, counts], axis=1)
        counts, self._generated = self._generated[:, :samples], self._generated[:, samples:]
        return counts

    def read_deferred(self, sample_count: int) -> Callable[[], Counts]:
        """Like `read`, but the samples are computed only if the result is called, at any later time."""
        first = self._consume_samples(sample_count)
        return self._defer_generation(first, first + sample_count)

    def stop(self) -> None:
        """There is no device to release."""

    def open_output(self, terminal: str, min_v: float, max_v: float, idle_v: float) -> AnalogOutput:
        physical_channel = qualify_terminal(terminal, self._device)
        if not self._devices.has_output(terminal):
            raise RefusedError(f"Output {physical_channel}: The DAQ has no such terminal.")
        min_v, max_v = min(min_v, max_v, idle_v), max(min_v, max_v, idle_v)
        if not -OUTPUT_RANGE_V <= min_v < max_v <= OUTPUT_RANGE_V:
            raise RefusedError(
                f"Output {physical_channel}: The DAQ does not support the range {min_v:g} V to {max_v:g} V."
            )
        output = SimulatedOutput(self._plant, self._clock, physical_channel, (min_v, max_v), idle_v)
        output.write_voltage(idle_v)
        return output

    def _consume_samples(self, sample_count: int) -> int:
        """Wait for the next `sample_count` samples, and return the index of the first."""
        first, stop = self._next_sample, self._next_sample + sample_count
        from_s, to_s = first / self._rate_hz, (stop - 1) / self._rate_hz
        self._clock.sleep_until(to_s)
        _check_connected(self._plant)
        if self._plant.has_fault("stall") and self.count_available() < sample_count:
            raise DaqLostError("The DAQ has stalled: it gives no more samples.")
        start_s, faults = self._start_sample / self._rate_hz, self._plant.scene.faults
        is_injected = faults and any(
            fault.kind == "overrun" and start_s < fault.start_s <= to_s for fault in faults
        )
        if is_injected or self._clock.get_time_s() - from_s > self.buffer_s:
            raise DaqOverrunError("The DAQ's buffer overran: its samples were not read in time.")
        self._next_sample = stop
        return first

    def _defer_generation(self, first: int, stop: int) -> Callable[[], Counts]:
        first_step, steps = self._plant.get_history(first / self._rate_hz, (stop - 1) / self._rate_hz)

        def compute_counts() -> Counts:
            motion = Motion(first_step, np.array(steps))
            counts = self._sensors.generate_counts(motion, first, stop - first, self._count_factors)
            if self._custom_rows or self._temperature_rows or self._encoder_phases:
                self._add_slow_signals(counts, motion, first)
            return counts

        return compute_counts

    def _make_channel(self, item: AnalogInput, model: DaqModel) -> Channel:
        step, setup = model.describe_input(item, qualify_terminal(item.terminal, self._device), self._rate_hz)
        return item.make_channel((0.0, step), setup)

    def _add_slow_signals(self, counts: Counts, motion: Motion, first: int) -> None:
        """Add what `Sensors` does not generate: temperatures, the drum's rotation and custom signals."""
        rolling = motion.interpolate_samples(first, counts.shape[1], self._rate_hz, 0.0)
        drum_rpm = 60 * rolling.drum_m_s.astype(float) / (pi * self._plant.scene.tire.drum_diameter_m)
        values = dict.fromkeys(self._encoder_phases, drum_rpm)
        for row, conversion in self._temperature_rows.items():
            values[row] = (rolling.temperature_k.astype(float) - conversion.offset) / conversion.scale
        for row, (column, conversion) in self._custom_rows.items():
            positions = rolling.time_s / STEP_S - motion.first_step
            signal = np.interp(positions, range(len(motion.steps)), motion.steps[:, column])
            values[row] = (signal - conversion.offset) / conversion.scale
        for row, row_values in values.items():
            channel = self.track.channels[row]
            assert channel.setup
            levels, limit = row_values / channel.scale[1], channel.setup.full_scale_count
            if row in self._encoder_phases:
                edges = self._encoder_phases[row] + np.cumsum(levels)
                levels, self._encoder_phases[row] = np.diff(np.floor(edges), prepend=0), edges[-1] % 1
            counts[row] = (counts[row] + np.rint(levels)).clip(-limit, min(limit, np.iinfo(counts.dtype).max))


class SimulatedOutput:
    """Appends each voltage to the plant's `analog_outputs`."""

    def __init__(
        self, plant: Plant, clock: Clock, physical_channel: str, limits_v: tuple[float, float], idle_v: float
    ) -> None:
        self._plant, self._clock, self._physical_channel = plant, clock, physical_channel
        self._limits_v, self._idle_v = limits_v, idle_v

    def write_voltage(self, volts: float) -> None:
        _check_connected(self._plant)
        if not self._limits_v[0] <= volts <= self._limits_v[1]:
            raise DaqLostError(f"Output {self._physical_channel}: The DAQ cannot output {volts:g} V.")
        self._plant.analog_outputs.append((self._clock.get_time_s(), self._physical_channel, volts))

    def close(self) -> None:
        if not self._plant.has_fault("unplug"):
            self.write_voltage(self._idle_v)


def _convert_to_voltage_input(item: AnalogInput) -> AnalogInput:
    """Return the input from which `Sensors` generates the same counts as `item` gives."""
    if item.measurement in ("thermocouple", "encoder"):
        return item._replace(role="other")
    gain = _BRIDGE_GAIN if item.measurement == "bridge" else 1
    return item._replace(
        volts_per_unit=item.volts_per_unit * gain, zero_v=item.zero_v * gain, range_v=item.range_v * gain
    )


def _check_connected(plant: Plant) -> None:
    if plant.has_fault("unplug"):
        raise DaqLostError("The DAQ is gone. Check its USB cable and power.")
