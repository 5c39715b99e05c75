"""The tasks of the simulated NI-DAQmx driver: validation, reservation, timing and buffers."""

from collections import deque
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from acquisition.blocks import Floats
from acquisition.daq.delay_line import DelayLine
from acquisition.daq.interface import AnalogInput, Counts, DaqLostError, DaqOverrunError, qualify_terminal
from acquisition.daq.ni_errors import (
    BAD_MEASUREMENT,
    BAD_OUTPUT_VALUE,
    BAD_VALUE,
    NO_CHANNEL,
    NO_COMMON_CLOCK,
    NO_DEVICE,
    OVERRUN,
    RESERVED,
    UNPLUGGED,
)
from acquisition.recording import Track
from rig.clock import Clock
from rig.settings.daq import DaqSettings
from rig.simulator.daq import SimulatedDaq, SimulatedOutput
from rig.simulator.daq_models import (
    OUTPUT_RANGE_V,
    DaqModel,
    SimulatedDevices,
    coerce_delta_sigma_rate,
    get_chassis_name,
)
from rig.simulator.plant import HISTORY_S, Plant

NO_TASK = -200088
_TIMEBASE_HZ = 100e6
_IEPE_BIAS_V, _HIGH_PASS_TIME_CONSTANT_S = 12.0, 0.32


class DriverError(Exception):
    def __init__(self, code: int, text: str, read_count: int | None = None) -> None:
        super().__init__(text)
        self.code, self.read_count = code, read_count


@dataclass
class Task:
    """`inputs` has the wired sensor with the client's settings, by physical channel."""

    inputs: dict[str, AnalogInput] = field(default_factory=dict)
    output: SimulatedOutput | None = None
    resources: set[str] = field(default_factory=set)  # Reserved while the task runs.
    rate_hz: float = 1000.0
    clock_terminal: str = ""  # The task's own sample clock, or the one that a counter follows.
    buffer_size: int = 10_000
    is_running: bool = False
    read_position: int = 0
    start_s: float = 0.0
    daq: SimulatedDaq | None = None
    steps: Floats = field(default_factory=lambda: np.empty(0))  # A column with the value of one count.
    delay_line: DelayLine = field(default_factory=lambda: DelayLine([0]))
    counters: list["Task"] = field(default_factory=list)  # Those that waited for its sample clock.
    counter_totals: deque[Any] = field(default_factory=deque)  # A counter's unread samples.
    counter_total: int = 0


class Driver:
    """As in NI's server, a task and its reservation last until a client clears it."""

    def __init__(self, plant: Plant, clock: Clock, settings: DaqSettings) -> None:
        self.tasks: dict[str, Task] = {}
        self.devices = SimulatedDevices(settings)
        self._plant, self._clock = plant, clock
        self._sensors = {
            qualify_terminal(item.terminal, settings.device).casefold(): item for item in settings.inputs
        }
        self._excited_since_s: dict[str, float] = {}

    def get_model(self, device: str) -> DaqModel:
        if not (model := self.devices.find_model(device.partition("/")[0])):
            raise DriverError(NO_DEVICE, f"Device identifier {device} is invalid.")
        if self._plant.has_fault("unplug"):
            raise DriverError(UNPLUGGED, "The device was removed.")
        return model

    def add_input(self, task: Task, physical_channel: str, measurement: str, **settings: Any) -> None:
        model, device = self.get_model(physical_channel), physical_channel.partition("/")[0]
        if not (sensor := self._sensors.get(physical_channel.casefold())):
            raise DriverError(NO_CHANNEL, f"Physical channel {physical_channel} does not exist.")
        if measurement not in model.measurements:
            raise DriverError(BAD_MEASUREMENT, f"The {model.product} does not measure {measurement}.")
        clock_terminal = f"/{get_chassis_name(device)}/ai/SampleClock"
        if task.inputs and task.clock_terminal.casefold() != clock_terminal.casefold():
            raise DriverError(NO_COMMON_CLOCK, "The devices cannot be synchronized.")
        task.clock_terminal = clock_terminal
        task.resources.add((physical_channel if measurement == "encoder" else device).casefold())
        defaults: dict[str, Any] = {"excitation": 0.0, "coupling": next(iter(model.couplings), "dc")}
        task.inputs[physical_channel] = sensor._replace(**defaults)
        self.configure_input(task, physical_channel, **settings)

    def configure_input(self, task: Task, physical_channel: str, **settings: Any) -> None:
        model = self.get_model(physical_channel)
        if "range_v" in settings:
            settings["range_v"] = model.coerce_range(settings["range_v"])
        for name, possible_values in (
            ("range_v", model.ranges),
            ("terminal_configuration", ("", *model.terminal_configurations)),
            ("coupling", model.couplings),
            ("excitation", model.excitations),
        ):
            if name in settings and settings[name] not in possible_values:
                raise DriverError(BAD_VALUE, f"Property: {name}. Possible values: {possible_values}.")
        task.inputs[physical_channel] = task.inputs[physical_channel]._replace(**settings)

    def add_output(self, task: Task, physical_channel: str, min_v: float, max_v: float) -> None:
        self.get_model(physical_channel)
        if not self.devices.has_output(physical_channel):
            raise DriverError(NO_CHANNEL, f"Physical channel {physical_channel} does not exist.")
        if not -OUTPUT_RANGE_V <= min_v < max_v <= OUTPUT_RANGE_V:
            raise DriverError(BAD_VALUE, f"Property: AO.Max. Maximum value: {OUTPUT_RANGE_V}.")
        task.resources.add(physical_channel.casefold())
        task.output = SimulatedOutput(self._plant, self._clock, physical_channel, (min_v, max_v), 0.0)

    def configure_timing(self, task: Task, rate_hz: float, clock_terminal: str) -> None:
        if clock_terminal:
            if clock_terminal.casefold() != task.clock_terminal.casefold():
                raise DriverError(NO_COMMON_CLOCK, f"There is no route from {clock_terminal}.")
            task.rate_hz = rate_hz
            return
        models = [self.get_model(physical_channel) for physical_channel in task.inputs]
        if not 0 < rate_hz <= (max_rate_hz := min(model.max_rate_hz for model in models)):
            raise DriverError(BAD_VALUE, f"Property: SampClk.Rate. Maximum value: {max_rate_hz}.")
        task.rate_hz = coerce_delta_sigma_rate(models, rate_hz) or _TIMEBASE_HZ / int(_TIMEBASE_HZ / rate_hz)

    def start_task(self, task: Task) -> None:
        running = [other for other in list(self.tasks.values()) if other.is_running]
        if any(other.resources & task.resources for other in running):
            raise DriverError(RESERVED, "The specified resource is reserved.")
        task.is_running, task.start_s = True, self._clock.get_time_s()
        if task.output or _is_counter(task):
            return
        task.counters = [other for other in running if _is_counter(other) and other.rate_hz == task.rate_hz]
        inputs = [self._connect_sensor(name, item) for name, item in task.inputs.items()]
        inputs += [item for counter in task.counters for item in counter.inputs.values()]
        task.delay_line = DelayLine([self.devices.get_model(item).delay_sample_count for item in inputs])
        task.daq = SimulatedDaq(self._plant, self._clock, inputs, task.rate_hz)
        task.daq.buffer_s = min(task.buffer_size / task.rate_hz, HISTORY_S)
        task.daq.generates_ahead = True
        task.daq.start()
        task.steps = np.array(
            [
                [self.get_model(name).describe_input(item, name, task.rate_hz)[0]]
                for name, item in task.inputs.items()
            ]
        )

    def read_analog(self, task: Task, sample_count: int, timeout_s: float) -> Counts:
        """Return `sample_count` samples, or those that arrive within `timeout_s`."""
        if not (task.is_running and (daq := task.daq)):
            raise DriverError(NO_TASK, "The task is not running.")
        deadline_s = self._clock.get_time_s() + timeout_s
        while (missing := sample_count - daq.count_available()) > 0 and self._clock.get_time_s() < deadline_s:
            self._clock.sleep_until(min(self._clock.get_time_s() + missing / task.rate_hz, deadline_s))
        if not (read_count := min(sample_count, daq.count_available())):
            return np.empty((len(task.inputs), 0), np.int16)
        try:
            counts = task.delay_line.delay_chunk(daq.read(read_count))
        except DaqLostError as error:
            code = OVERRUN if isinstance(error, DaqOverrunError) else UNPLUGGED
            raise DriverError(code, str(error), read_count // 2) from None
        self._add_excitation_transients(task, counts, daq.track)
        task.read_position += read_count
        for counter, increments in zip(task.counters, counts[len(task.inputs) :], strict=True):
            totals = counter.counter_total + np.cumsum(increments, dtype=np.int64)
            counter.counter_totals.extend((totals % 2**32).tolist())
            counter.counter_total = int(totals[-1])
        return counts[: len(task.inputs)]

    def write_output(self, task: Task, volts: float) -> None:
        if not (task.output and task.is_running):
            raise DriverError(NO_TASK, "The task is not running.")
        try:
            task.output.write_voltage(volts)
        except DaqLostError as error:
            code = UNPLUGGED if self._plant.has_fault("unplug") else BAD_OUTPUT_VALUE
            raise DriverError(code, str(error)) from None

    def _connect_sensor(self, physical_channel: str, item: AnalogInput) -> AnalogInput:
        """An IEPE sensor gives no signal without excitation, and AC coupling removes static values."""
        if item.measurement == "iepe" and item.excitation:
            self._excited_since_s.setdefault(physical_channel, self._clock.get_time_s())
        is_unpowered = item.measurement == "iepe" and not item.excitation
        if is_unpowered or (item.coupling == "ac" and item.role in ("load", "pressure", "speed")):
            item = item._replace(role="other")
        return item._replace(zero_v=0.0) if item.coupling == "ac" else item

    def _add_excitation_transients(self, task: Task, counts: Counts, track: Track) -> None:
        """Add the step of an IEPE sensor's bias, as it decays through the AC coupling."""
        for row, physical_channel in enumerate(task.inputs):
            since_s = self._excited_since_s.get(physical_channel, -np.inf)
            elapsed_s = task.start_s + task.read_position / task.rate_hz - since_s
            if elapsed_s < 20 * _HIGH_PASS_TIME_CONSTANT_S and (setup := track.channels[row].setup):
                times_s = elapsed_s + np.arange(counts.shape[1]) / task.rate_hz
                volts = _IEPE_BIAS_V * np.exp(-times_s / _HIGH_PASS_TIME_CONSTANT_S)
                levels = counts[row] + volts / task.steps[row]
                counts[row] = np.minimum(levels, setup.full_scale_count - 1)


def _is_counter(task: Task) -> bool:
    return any(item.measurement == "encoder" for item in task.inputs.values())
