"""The interface of a DAQ, real or simulated."""

from collections.abc import Iterator, Sequence
from typing import Any, Literal, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from acquisition.errors import FailedError
from acquisition.recording import Channel, InputSetup, Track

Counts = NDArray[np.signedinteger[Any]]  # int16 if every input is a 16-bit voltage, else int32
Measurement = Literal["voltage", "iepe", "bridge", "thermocouple", "encoder"]

MAX_CHANNELS = 32
MIN_RATE_HZ = 100
MAX_RATE_HZ = 500_000
BUFFER_S = 10  # The longest delay between reads that loses no samples.
TRACK_NAME = "signals"
THERMOCOUPLE_RANGE_DEGC = (-50.0, 350.0)  # Within the reference table of every accepted type.
THERMOCOUPLE_DEGC_PER_COUNT = 0.001
THERMOCOUPLE_FULL_SCALE_COUNT = round(THERMOCOUPLE_RANGE_DEGC[1] / THERMOCOUPLE_DEGC_PER_COUNT)
ENCODER_FULL_SCALE_COUNT = 2**31 - 1


class AnalogInput(NamedTuple):
    """A sensor as it is wired to the DAQ. A bridge's voltages are per volt of excitation."""

    name: str
    terminal: str  # such as ai0, or cDAQ1Mod2/ai0
    role: str
    volts_per_unit: float  # 1 for a thermocouple or an encoder, whose values are in degC and rpm.
    unit: str
    zero_v: float
    range_v: float
    measurement: Measurement = "voltage"
    terminal_configuration: str = ""  # Empty for the device's default.
    coupling: str = "dc"
    excitation: float = 0.0  # In A for IEPE, and in V for a bridge.
    bridge: str = "full"
    bridge_resistance_ohm: float = 350.0
    thermocouple: str = "k"
    pulses_per_revolution: int = 0
    is_quadrature: bool = True
    delay_s: float | None = None  # Replaces the module's own filter delay.

    def make_channel(self, counts_to_volts: Sequence[float], setup: InputSetup | None = None) -> Channel:
        """Return the channel, with the device's polynomial and the sensor's calibration as its scale."""
        volts = (counts_to_volts[0] - self.zero_v, *counts_to_volts[1:])
        scale = tuple(term / self.volts_per_unit for term in volts)
        return Channel(self.name, self.unit, self.role, scale, setup)

    def compute_rpm_per_count(self, rate_hz: float) -> float:
        """Return an encoder's scale. Its counts are the edges in one sample period, so they never wrap."""
        return 60 * rate_hz / (self.pulses_per_revolution * (4 if self.is_quadrature else 1))


def qualify_terminal(terminal: str, device: str) -> str:
    """Return the physical channel `DEVICE/TERMINAL`, unless `terminal` names its own module."""
    return terminal if "/" in terminal else f"{device}/{terminal}"


class DaqLostError(FailedError):
    """The acquisition stalled or its device is disconnected."""


class DaqOverrunError(DaqLostError):
    """The device is connected, but samples were lost because they were not read in time."""


class AnalogOutput(Protocol):
    def write_voltage(self, volts: float) -> None:
        """Set the output now. Raise `DaqLostError` if the device fails, or if `volts` is out of range."""

    def close(self) -> None:
        """Set the idle voltage and release the output. This never raises."""


class Daq(Protocol):
    identity: str  # The device's model and serial number; set by `start`.
    simulated: bool  # Whether the device reports that it is simulated; set by `start`.

    def start(self) -> Track:
        """Start with an empty buffer. The returned track has the actual rate and each channel's scale."""

    def read(self, samples: int) -> Counts:
        """Block for the next `samples` of each channel. A short read means that the next one raises."""

    def stop(self) -> None:
        """Release the device. This never raises, and `start` may follow."""

    def open_output(self, terminal: str, min_v: float, max_v: float, idle_v: float) -> AnalogOutput:
        """Reserve an output such as ao0, and set it to `idle_v`. `start` and `stop` do not affect it.

        Raise `RefusedError` if the device lacks the output, or cannot give `min_v`, `max_v` and `idle_v`.
        """


def acquire_samples(daq: Daq, duration_s: float) -> tuple[Track, Counts]:
    """Start `daq`, read `duration_s` of every channel, and release it."""
    try:
        track = daq.start()
        chunks = list(read_chunks(daq, round(duration_s * track.rate_hz), track.rate_hz))
    finally:
        daq.stop()
    return track, np.concatenate(chunks, axis=1)


def read_chunks(daq: Daq, sample_count: int, rate_hz: float) -> Iterator[Counts]:
    """Yield the next `sample_count` samples, in chunks of at most 0.1 s."""
    while sample_count > 0:
        yield (chunk := daq.read(min(sample_count, round(rate_hz / 10))))
        sample_count -= chunk.shape[1]
