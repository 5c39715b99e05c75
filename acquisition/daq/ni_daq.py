"""An NI device or CompactDAQ chassis through nidaqmx: continuous, hardware-timed, in raw counts."""

import contextlib
from collections import deque
from collections.abc import Sequence
from contextlib import AbstractContextManager
from dataclasses import replace
from typing import Any

import numpy as np
from nidaqmx import Task
from nidaqmx.errors import Error
from nidaqmx.stream_writers import AnalogSingleChannelWriter

from acquisition.daq import ni_channels
from acquisition.daq.delay_line import DelayLine
from acquisition.daq.interface import (
    ENCODER_FULL_SCALE_COUNT,
    TRACK_NAME,
    AnalogInput,
    AnalogOutput,
    Counts,
    DaqLostError,
    qualify_terminal,
    read_chunks,
)
from acquisition.daq.ni_errors import translate_error, translate_errors
from acquisition.daq.ni_readers import AnalogReader, EncoderReader, configure_timing
from acquisition.daq.ni_session import NiSession
from acquisition.errors import RefusedError
from acquisition.recording import Channel, InputSetup, Track

_TIMEOUT_MARGIN_S = 1.0
_IEPE_SETTLING_S = 3.0  # A bias of 12 V decays to 1 mV through the NI 9234's high-pass filter of 0.5 Hz.


class NiDaq:
    """`server` is the host:port of an NI gRPC Device Server; without it the device is on this PC."""

    def __init__(self, device: str, inputs: Sequence[AnalogInput], rate_hz: float, server: str = "") -> None:
        self.identity = ""
        self.simulated = False
        self._device, self._inputs, self._server = device, inputs, server
        self._requested_rate_hz = self._rate_hz = rate_hz
        self._analog_rows = [row for row, item in enumerate(inputs) if item.measurement != "encoder"]
        self._settling_s = _IEPE_SETTLING_S if any(item.measurement == "iepe" for item in inputs) else 0.0
        self._session: NiSession | None = None
        self._analog_reader: AnalogReader | None = None
        self._encoder_readers: dict[int, EncoderReader] = {}
        self._delay_line = DelayLine([0])
        self._failure: DaqLostError | None = None

    def start(self) -> Track:
        self.stop()
        self._session = NiSession(self._server)
        try:
            with translate_errors(self._device, self._server):
                return self._start_tasks(self._session)
        except BaseException:
            self.stop()
            raise

    def read(self, samples: int) -> Counts:
        if self._failure or not self._analog_reader:
            raise self._failure or DaqLostError(f"The DAQ {self._device} has not been started.")
        try:
            timeout_s = samples / self._rate_hz + _TIMEOUT_MARGIN_S
            counts, timeout_error = self._analog_reader.read_counts(samples, timeout_s)
            if timeout_error:
                self._failure = translate_error(timeout_error, self._device, self._server)
            if self._encoder_readers:
                analog_counts, counts = counts, np.empty((len(self._inputs), counts.shape[1]), np.int32)
                counts[self._analog_rows] = analog_counts
                for row, reader in self._encoder_readers.items():
                    counts[row] = reader.read_counts(counts.shape[1], _TIMEOUT_MARGIN_S)
        except Error as error:
            self._failure = translate_error(error, self._device, self._server)
            raise self._failure from None
        return self._delay_line.delay_chunk(counts)

    def stop(self) -> None:
        session, self._session, self._analog_reader, self._failure = self._session, None, None, None
        if session:
            session.close()

    def open_output(self, terminal: str, min_v: float, max_v: float, idle_v: float) -> AnalogOutput:
        try:
            return _NiOutput(qualify_terminal(terminal, self._device), self._server, (min_v, max_v), idle_v)
        except DaqLostError as error:
            raise RefusedError(str(error)) from None

    def _start_tasks(self, session: NiSession) -> Track:
        task = session.create_task(self._device, is_read=True)
        daqmx_channels = {}
        for row in self._analog_rows:
            with self._translate_channel_errors(row):
                daqmx_channels[row] = ni_channels.add_channel(
                    task, self._get_physical_channel(row), self._inputs[row]
                )
        self._rate_hz = configure_timing(task, self._requested_rate_hz)
        products = self._identify_devices(session)
        polynomials, setups = {}, {}
        for row, channel in daqmx_channels.items():
            with self._translate_channel_errors(row):
                polynomials[row], setups[row] = self._read_setup(channel, self._inputs[row], products[row])
        self._analog_reader = AnalogReader(task, list(polynomials.values()), list(setups.values()))
        delays_s = self._read_delays(daqmx_channels, products)
        channels: list[Channel] = []
        for row, item in enumerate(self._inputs):
            if item.measurement == "encoder":
                self._encoder_readers[row] = self._start_encoder(session, row, task)
                polynomials[row] = [0.0, item.compute_rpm_per_count(self._rate_hz)]
                setups[row] = InputSetup(
                    self._get_physical_channel(row), products[row], "encoder", ENCODER_FULL_SCALE_COUNT
                )
            channels.append(
                item.make_channel(polynomials[row], replace(setups[row], filter_delay_s=delays_s[row]))
            )

        # The inputs with less filter delay are held back, so that a sample index is one instant on all.
        delays = [round(delay_s * self._rate_hz) for delay_s in delays_s]
        self._delay_line = DelayLine([max(delays) - delay for delay in delays])
        task.start()
        # An encoder's first sample also holds the edges from before the sample clock started.
        invalid_count = max(delays) + bool(self._encoder_readers) + round(self._settling_s * self._rate_hz)
        deque(read_chunks(self, invalid_count, self._rate_hz), maxlen=0)
        self._settling_s = 0.0  # The excitation stays on between tasks.
        return Track(TRACK_NAME, self._rate_hz, tuple(channels))

    def _identify_devices(self, session: NiSession) -> list[str]:
        """Set `identity` and `simulated`, and return the product type of each input's device."""
        names = [self._get_physical_channel(row).partition("/")[0] for row in range(len(self._inputs))]
        devices = {name: session.get_device(name) for name in dict.fromkeys([self._device, *names])}
        products = {name: device.product_type for name, device in devices.items()}
        self.identity = "; ".join(
            f"{products[name]}, serial {devices[name].serial_num:X}" for name in devices
        )
        self.simulated = any(device.is_simulated for device in devices.values())  # Also NI's own simulation.
        return [products[name] for name in names]

    def _read_setup(self, channel: Any, item: AnalogInput, product: str) -> tuple[list[float], InputSetup]:
        polynomial, setup = ni_channels.read_setup(channel, item, product)
        if setup.coupling not in ("", item.coupling):
            raise DaqLostError(
                f"Channel {item.name!r}: coupling is {item.coupling!r}, but the {product} uses "
                f"{setup.coupling!r}."
            )
        return polynomial, setup

    def _read_delays(self, daqmx_channels: dict[int, Any], products: Sequence[str]) -> list[float]:
        """Return each input's filter delay in seconds. An unknown one is harmless if all inputs share it."""
        is_uniform = len(set(products)) == 1 and all(item.delay_s is None for item in self._inputs)
        delays_s = []
        for row, (item, product) in enumerate(zip(self._inputs, products, strict=True)):
            delay_s = item.delay_s
            if delay_s is None and row in daqmx_channels:
                delay_s = ni_channels.read_filter_delay(daqmx_channels[row], product, self._rate_hz)
                if delay_s is None and not is_uniform:
                    raise DaqLostError(
                        f"Channel {item.name!r}: the filter delay of the {product} is unknown, so it cannot "
                        f"be aligned with the other modules. Set the channel's delay to the input delay in "
                        f"the data sheet, at {self._rate_hz:.8g} Hz."
                    )
            delays_s.append(delay_s or 0.0)
        return delays_s

    def _start_encoder(self, session: NiSession, row: int, analog_task: Task) -> EncoderReader:
        """The counter starts first, and waits for the sample clock of `analog_task`."""
        with self._translate_channel_errors(row):
            task = session.create_task(physical_channel := self._get_physical_channel(row))
            reader = EncoderReader(task, physical_channel, self._inputs[row])
            configure_timing(task, self._rate_hz, analog_task.timing.samp_clk_term)
            task.start()
        return reader

    def _get_physical_channel(self, row: int) -> str:
        return qualify_terminal(self._inputs[row].terminal, self._device)

    def _translate_channel_errors(self, row: int) -> AbstractContextManager[None]:
        physical_channel = self._get_physical_channel(row)
        subject = f"Channel {self._inputs[row].name!r} on {physical_channel}"
        return translate_errors(physical_channel.partition("/")[0], self._server, subject)


class _NiOutput:
    """A software-timed output. It has its own session, so a restart of the inputs does not affect it."""

    def __init__(self, physical_channel: str, server: str, limits_v: Sequence[float], idle_v: float) -> None:
        self._error_context = physical_channel.partition("/")[0], server, f"Output {physical_channel}"
        self._idle_v, self._session = idle_v, NiSession(server)
        try:
            with translate_errors(*self._error_context):
                task = self._session.create_task(physical_channel)
                task.ao_channels.add_ao_voltage_chan(
                    physical_channel, min_val=min(*limits_v, idle_v), max_val=max(*limits_v, idle_v)
                )
                task.start()  # Otherwise the driver starts and stops the task for each write.
                self._writer = AnalogSingleChannelWriter(task.out_stream, auto_start=False)
                self._writer.verify_array_shape = False
            self.write_voltage(idle_v)
        except BaseException:
            self._session.close()
            raise

    def write_voltage(self, volts: float) -> None:
        with translate_errors(*self._error_context):
            self._writer.write_one_sample(volts, _TIMEOUT_MARGIN_S)

    def close(self) -> None:
        with contextlib.suppress(DaqLostError, ValueError):  # gRPC raises ValueError once it is closed.
            self.write_voltage(self._idle_v)
        self._session.close()
