"""Reads counts from running NI-DAQmx tasks."""

from collections.abc import Sequence

import numpy as np
from nidaqmx import Task
from nidaqmx.constants import AcquisitionType, AngleUnits, EncoderType, OverwriteMode
from nidaqmx.errors import DaqReadError
from nidaqmx.stream_readers import AnalogMultiChannelReader, AnalogUnscaledReader, CounterReader
from numpy.polynomial.polynomial import polyval

from acquisition.blocks import Floats
from acquisition.daq.interface import BUFFER_S, AnalogInput, Counts
from acquisition.daq.ni_errors import TIMED_OUT
from acquisition.recording import InputSetup

_MAX_COUNT = np.iinfo(np.int32).max
_INVERSION_STEP_COUNT = 4  # A converter's polynomial is linear to 0.1%, so each step gains three digits.


def configure_timing(task: Task, rate_hz: float, clock_terminal: str = "") -> float:
    """Sample continuously, stopping at a full buffer. Return the rate to which the device coerces."""
    task.timing.cfg_samp_clk_timing(rate_hz, clock_terminal, sample_mode=AcquisitionType.CONTINUOUS)
    actual_rate_hz = float(task.timing.samp_clk_rate)
    task.in_stream.input_buf_size = round(BUFFER_S * actual_rate_hz)
    task.in_stream.overwrite = OverwriteMode.DO_NOT_OVERWRITE_UNREAD_SAMPLES
    return actual_rate_hz


class AnalogReader:
    """Reads unscaled counts, unless the task has a bridge or a thermocouple.

    Only the driver can scale those, because it applies the excitation and the cold junction's temperature.
    Such a task is read as float64, and each value is converted back to the count that it was scaled from.
    """

    def __init__(
        self, task: Task, polynomials: Sequence[Sequence[float]], setups: Sequence[InputSetup]
    ) -> None:
        self._row_count = len(setups)
        self._polynomials = None
        unscaled, scaled = AnalogUnscaledReader(task.in_stream), AnalogMultiChannelReader(task.in_stream)
        unscaled.verify_array_shape = scaled.verify_array_shape = False  # Saves a driver call for each read.
        self._dtype: type[np.number]
        if any(setup.measurement in ("bridge", "thermocouple") for setup in setups):
            self._read, self._dtype = scaled.read_many_sample, np.float64
            self._polynomials = np.zeros((max(map(len, polynomials)), len(setups), 1))
            for row, polynomial in enumerate(polynomials):
                self._polynomials[: len(polynomial), row, 0] = polynomial
        elif max(setup.full_scale_count for setup in setups) > 1 << 15:
            self._read, self._dtype = unscaled.read_int32, np.int32
        else:
            self._read, self._dtype = unscaled.read_int16, np.int16

    def read_counts(self, sample_count: int, timeout_s: float) -> tuple[Counts, DaqReadError | None]:
        """Return the samples that arrived, and the timeout error if they are fewer than `sample_count`."""
        values, timeout_error = np.empty((self._row_count, sample_count), self._dtype), None
        try:
            self._read(values, sample_count, timeout_s)
        except DaqReadError as error:
            # After any other error, NI's server states a count but sends no samples.
            if error.error_code != TIMED_OUT or not (read_count := error.samps_per_chan_read):
                raise
            # A partial read is packed at the buffer's start, so the rows must be reshaped.
            values = values.ravel()[: self._row_count * read_count].reshape(self._row_count, read_count)
            timeout_error = error
        counts = values if self._polynomials is None else invert_polynomials(values, self._polynomials)
        return counts, timeout_error


def invert_polynomials(values: Floats, polynomials: Floats) -> Counts:
    """Return the counts that scale to `values`. `polynomials` has the shape (terms, channels, 1)."""
    counts = (values - polynomials[0]) / polynomials[1]
    if polynomials[2:].any():
        for _ in range(_INVERSION_STEP_COUNT):
            counts += (values - polyval(counts, polynomials, tensor=False)) / polynomials[1]
    # fmin turns NaN into the maximum count, so that an open thermocouple counts as clipped.
    return np.fmin(np.rint(counts), _MAX_COUNT).clip(min=-_MAX_COUNT).astype(np.int32)


class EncoderReader:
    """Configures a counter, and reads the number of edges in each period of the analog sample clock."""

    def __init__(self, task: Task, physical_channel: str, encoder: AnalogInput) -> None:
        if encoder.is_quadrature:
            task.ci_channels.add_ci_ang_encoder_chan(
                physical_channel,
                decoding_type=EncoderType.X_4,
                zidx_enable=False,
                units=AngleUnits.TICKS,
                pulses_per_rev=encoder.pulses_per_revolution,
            )
        else:
            task.ci_channels.add_ci_count_edges_chan(physical_channel)
        self._reader = CounterReader(task.in_stream)
        self._reader.verify_array_shape = False
        self._last_total = np.zeros(1, np.uint32)

    def read_counts(self, sample_count: int, timeout_s: float) -> Counts:
        totals = np.empty(sample_count, np.uint32)
        self._reader.read_many_sample_uint32(totals, sample_count, timeout_s)
        increments, self._last_total = np.diff(totals, prepend=self._last_total), totals[-1:]
        return increments.view(np.int32)  # The difference is modulo 2**32, as the counter is.
