"""The inputs of a force estimator for each revolution, and the removal of mains hum from them."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from acquisition.blocks import Floats, SampleHistory
from labeling.contacts import Contact
from labeling.segments import ANGLES_DEG, POINT_COUNT, cut_segment, get_half_span

MAINS_HZ = (50.0, 60.0)
QUIET_ARC_LEAD_TURNS = 0.75  # the quiet arc begins at most this long before its contact

_QUIET_BIN_COUNT = 64
_MAX_QUIET_S = 0.16  # keeps a bin much shorter than a mains cycle
_QUIET_EDGES = np.linspace(0, 1, _QUIET_BIN_COUNT + 1)
_TURNS_SINCE_QUIET_ARC = 0.25 + ANGLES_DEG / 360
_QUIET_TIMES = (_QUIET_EDGES[1:] + _QUIET_EDGES[:-1]) / 2 - 0.5


class Revolutions(NamedTuple):
    """One row per ground contact. The load is not a column, so no estimate can depend on it."""

    segment: Floats  # (row, axis, point): ±45° round the contact. Axis 0 is radial, with a negative dip.
    quiet_arc: Floats  # (row, axis, bin): the signal that ends a quarter turn before the contact
    period_s: Floats
    pressure_pa: Floats  # NaN where unknown, as are the following
    speed_m_s: Floats  # measured or stated; used only to check the rolling radius
    signals: Floats  # (row, signal): further named signals, in SI

    @classmethod
    def from_contacts(
        cls,
        contacts: Sequence[Contact],
        history: SampleHistory,
        axis_count: int = 1,
        signal_names: Sequence[str] = (),
    ) -> Revolutions:
        """Read the contacts that the finder has just returned. The axes are the first rows of `history`."""
        row_count = len(contacts)
        segment = np.empty((row_count, axis_count, POINT_COUNT), np.float32)
        quiet_arc = np.zeros((row_count, axis_count, _QUIET_BIN_COUNT), np.float32)
        values = np.empty((4 + len(signal_names), row_count))
        for row, contact in enumerate(contacts):
            levels = _fill_segments(segment[row], contact, history)
            _fill_quiet_arcs(quiet_arc[row], contact, history, levels)
            signals = [history.get_signal(name, contact.sample) for name in signal_names]
            values[:, row] = [contact.period_s, *history.get_main_axes(contact.sample).tolist(), *signals]
        return cls(segment, quiet_arc, values[0], values[2], values[3], values[4:].T)

    @classmethod
    def from_parts(cls, parts: Sequence[Revolutions]) -> Revolutions:
        return cls(*map(np.concatenate, zip(*parts, strict=True)))

    def select_rows(self, rows: NDArray[Any] | slice) -> Revolutions:
        return Revolutions(*(column[rows] for column in self))

    def select_axes(self, axes: Sequence[int]) -> Revolutions:
        return self._replace(segment=self.segment[:, axes], quiet_arc=self.quiet_arc[:, axes])


def remove_hum(revolutions: Revolutions, mains_hz: float) -> Floats:
    """Return the segments minus the mains hum and the offset fitted to the preceding quiet arc.

    The signal grows with the square of the speed and hum does not, so hum dominates the error at low speed.
    """
    offset, cosine, sine = _fit_hum(revolutions, mains_hz)
    period_s = revolutions.period_s[:, None, None]
    elapsed_s = _get_quiet_duration_s(period_s) / 2 + period_s * _TURNS_SINCE_QUIET_ARC
    phase = (2 * np.pi * mains_hz * elapsed_s).astype(np.float32)
    return revolutions.segment - (offset + cosine * np.cos(phase) + sine * np.sin(phase))


def find_mains_hz(revolutions: Revolutions) -> float:
    def measure_amplitude(mains_hz: float) -> float:
        return float(np.median(np.hypot(*_fit_hum(revolutions, mains_hz)[1:])[:, 0]))

    return max(MAINS_HZ, key=measure_amplitude)


def _fit_hum(revolutions: Revolutions, mains_hz: float) -> tuple[Floats, Floats, Floats]:
    """Fit an offset, a cosine and a sine to each quiet arc, with phase zero at its middle."""
    ordered = np.sort(revolutions.quiet_arc)
    low, high = ordered[..., _QUIET_BIN_COUNT // 4, None], ordered[..., -_QUIET_BIN_COUNT // 4, None]
    quiet_arc = np.minimum(np.maximum(revolutions.quiet_arc, 2 * low - high), 2 * high - low)  # clips spikes
    cycles = mains_hz * _get_quiet_duration_s(revolutions.period_s[:, None, None])
    phase = (2 * np.pi * cycles * _QUIET_TIMES).astype(np.float32)
    cos, sin = np.cos(phase), np.sin(phase)
    mean_cos = _sum_bins(cos) / _QUIET_BIN_COUNT
    cos -= mean_cos
    # In fewer than two cycles, hum cannot be separated from the tire's signal, which is then far larger.
    weight = np.minimum(np.maximum(cycles - 1, 0), 1)
    cosine = weight * _sum_bins(quiet_arc * cos) / _sum_bins(cos * cos)
    sine = weight * _sum_bins(quiet_arc * sin) / _sum_bins(sin * sin)
    half_bin_phase = cycles * (np.pi / _QUIET_BIN_COUNT)
    bin_gain = np.sin(half_bin_phase) / half_bin_phase
    return _sum_bins(quiet_arc) / _QUIET_BIN_COUNT - cosine * mean_cos, cosine / bin_gain, sine / bin_gain


def _sum_bins(values: Floats) -> Floats:
    return np.add.reduce(values, axis=-1, keepdims=True)


def _get_quiet_duration_s(period_s: Any) -> Any:
    return np.minimum(period_s / 2, _MAX_QUIET_S)


def _fill_segments(segments: Floats, contact: Contact, history: SampleHistory) -> list[float]:
    """Write the contact's segment for each axis, and return the levels that were subtracted."""
    segments[0], levels = contact.segment, [contact.level]
    if len(segments) > 1:
        half_span = get_half_span(contact.period)
        start = int(contact.centre) - half_span
        window = history.get_window(start, start + 2 * half_span + 1)
        for axis in range(1, len(segments)):
            levels.append(float(window[axis, 0]))
            segment = cut_segment(window[axis], contact.centre - start, contact.period)
            segments[axis] = contact.polarity * (segment - levels[axis])
    return levels


def _fill_quiet_arcs(arcs: Floats, contact: Contact, history: SampleHistory, levels: list[float]) -> None:
    """Write the binned quiet arc for each axis. An arc that begins before the signal is left at zero."""
    length = min(contact.period_s / 2, _MAX_QUIET_S) * contact.period / contact.period_s
    begin = contact.centre + 0.5 - contact.period / 4 - length
    if begin < history.start + 1:
        return
    start = int(begin) - 1
    window = history.get_window(start, int(begin + length) + 1)
    positions, indices = begin - start - 1 + length * _QUIET_EDGES, np.arange(window.shape[1])
    for axis, level in enumerate(levels):
        sums = np.interp(positions, indices, (window[axis] - level).cumsum())
        arcs[axis] = (sums[1:] - sums[:-1]) * (contact.polarity * _QUIET_BIN_COUNT / length)
