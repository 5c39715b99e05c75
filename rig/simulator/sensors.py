"""Converts the simulated physics to the counts of a 16-bit converter, and applies sensor faults."""

from collections import Counter
from collections.abc import Mapping, Sequence
from itertools import pairwise
from math import ceil, tau

import numpy as np

from acquisition import units
from acquisition.blocks import Floats
from acquisition.daq.interface import TRACK_NAME, AnalogInput, Counts
from acquisition.recording import Track
from rig.settings.daq import ROLE_KINDS
from rig.simulator import road, slip_ring
from rig.simulator.faults import Fault, find_active_faults
from rig.simulator.motion import GRAVITY, Motion, Rolling
from rig.simulator.noise import Noise, make_bandpass
from rig.simulator.scene import Scene
from rig.simulator.spindle import Spindle
from rig.simulator.tire_liner import Liner

IN_TIRE = ("radial", "circumferential", "lateral")

_SOURCE_UNITS = {
    "acceleration": GRAVITY,
    "strain": 1e-6,
}  # SI value of one unit, if it is not SI
_SATURATION_G = 2400  # 20% above the sensor's rating
_FAULTY_SATURATION_G = 15
_NOISE_COUNTS = 1.2
_HUM_V, _FAULTY_HUM_V, _FLOATING_HUM_V = 0.25e-3, 25e-3, 0.3
_CHUNK_SAMPLE_COUNT = 8192  # keeps the work in the processor's cache


def volts_per_count(range_v: float) -> float:
    """The converter reaches 5% past its nominal range."""
    return 1.05 * range_v / 32768


class Sensors:
    """Feeds each input from the source that its role names, through the input's calibration."""

    def __init__(self, scene: Scene, inputs: Sequence[AnalogInput], rate_hz: float, mains_hz: float) -> None:
        channels = [item.make_channel((0.0, volts_per_count(item.range_v))) for item in inputs]
        self.track = Track(TRACK_NAME, rate_hz, tuple(channels))
        self._scene, self._inputs, self._rate_hz, self._mains_hz = scene, inputs, rate_hz, mains_hz
        self._roles = {analog_input.role for analog_input in inputs}
        self._in_tire = [row for row, analog_input in enumerate(inputs) if analog_input.role in IN_TIRE]
        self._per_volt = _make_column([1 / volts_per_count(analog_input.range_v) for analog_input in inputs])
        self._gain = _make_column([*map(_volts_per_source_unit, inputs)]) * self._per_volt
        self._zero = _make_column([analog_input.zero_v for analog_input in inputs]) * self._per_volt
        self._liner = Liner(scene.tire, rate_hz, scene.seed)
        self._spindle = Spindle(rate_hz, scene.seed)
        self._noise = Noise((scene.seed, 7), len(inputs), rate_hz)
        self._arcing_noise = Noise((scene.seed, 8), 3, rate_hz)
        self._resonance_noise = Noise((scene.seed, 9), 3, rate_hz, make_bandpass(850, 950))

    def generate_counts(
        self, motion: Motion, first: int, count: int, factors: Floats | None = None
    ) -> Counts:
        """Return `count` samples of every input from index `first`, counted from time zero.

        With `factors`, a column of each input's counts per 16-bit count, the result is int32.
        """
        stop = first + count
        changes = [time * self._rate_hz for time in self._scene.list_change_times()]
        cuts = {*range(first, stop, _CHUNK_SAMPLE_COUNT), stop} | {
            ceil(at) for at in changes if first < at < stop
        }
        counts = np.empty((len(self._inputs), count), dtype=np.int16 if factors is None else np.int32)
        for begin, end in pairwise(sorted(cuts)):
            rolling = motion.interpolate_samples(
                begin, end - begin, self._rate_hz, self._scene.tire.run_out_n
            )
            levels = self._generate_levels(rolling)
            counts[:, begin - first : end - first] = np.rint(levels if factors is None else levels * factors)
        return counts

    def _generate_levels(self, rolling: Rolling) -> Floats:
        start_s = (rolling.first + 1e-6) / self._rate_hz
        faults = find_active_faults(self._scene.faults, start_s)
        sources = self._generate_sources(rolling, self._scene.get_surface_at(start_s), faults)
        signal = np.zeros((len(self._inputs), rolling.count), dtype=np.float32)
        role_counts: Counter[str] = Counter()
        for row, analog_input in enumerate(self._inputs):
            if (rows := sources.get(analog_input.role)) is not None:
                signal[row] = rows[role_counts[analog_input.role] % len(rows)]
                role_counts[analog_input.role] += 1
        cycles = rolling.time_s * self._mains_hz
        hum = np.sin((tau * (cycles - np.floor(cycles))).astype(np.float32))
        noise = _NOISE_COUNTS * self._noise.generate_samples(rolling.first, rolling.count)
        signal *= self._gain
        signal += noise + (_FAULTY_HUM_V if "hum" in faults else _HUM_V) * self._per_volt * hum
        for row in self._in_tire:
            limit = abs(self._gain[row]) * (_FAULTY_SATURATION_G if "clipping" in faults else _SATURATION_G)
            np.minimum(np.maximum(signal[row], -limit), limit, out=signal[row])
            if "flat-lead" in faults:
                signal[row] = noise[row] - self._zero[row]
            elif "railed-lead" in faults:
                signal[row] = np.inf
            elif "floating-lead" in faults:
                drift = np.sin(rolling.time_s * 0.37 + row) + np.sin(rolling.time_s * 1.1)
                signal[row] = noise[row] + self._per_volt[row] * (0.5 * drift + _FLOATING_HUM_V * hum)
        return (signal + self._zero).clip(-32768, 32767)

    def _generate_sources(
        self, rolling: Rolling, surface: road.Surface, faults: Mapping[str, Fault]
    ) -> dict[str, Floats]:
        """Return the available signal rows by role."""
        offset_n = 400 if "load-cell-offset" in faults else 0
        sources = {
            "load": rolling.load_n[None] + offset_n,
            "pressure": rolling.pressure_pa[None],
            "speed": rolling.drum_m_s[None],
        }
        if self._in_tire:
            sources |= zip(IN_TIRE, self._generate_in_tire_g(rolling, surface, faults)[:, None], strict=True)
        if self._roles & {"spindle", "strain"}:
            sources["spindle"], sources["strain"] = self._spindle.generate_signals(
                rolling, surface, self._scene.strikes
            )
        return sources

    def _generate_in_tire_g(
        self, rolling: Rolling, surface: road.Surface, faults: Mapping[str, Fault]
    ) -> Floats:
        scene, span = self._scene, (rolling.first, rolling.count)
        acceleration = self._liner.compute_acceleration(rolling, surface)
        road.add_liner_ringing(acceleration, scene.strikes, rolling)
        if loose := faults.get("loose-sensor"):
            # The adhesive fails over some seconds: the gain drops, and each contact excites a resonance.
            fraction = 1 - np.exp((loose.start_s - rolling.time_s) / 3)
            since_entry = (rolling.angle_rad + 0.15) % tau
            acceleration *= 1 - 0.4 * fraction
            resonance_rms = fraction * 0.15 * rolling.belt_m_s**2 * np.exp(-since_entry)
            acceleration += resonance_rms * self._resonance_noise.generate_samples(*span)
        slip_ring.add_glitches(
            acceleration, rolling, self._arcing_noise, scene.seed, scene.spoiled_share, faults
        )
        return acceleration * (scene.tire.polarity * scene.tire.specimen_factors.sensor_gain)


def _volts_per_source_unit(analog_input: AnalogInput) -> float:
    if not (kind := ROLE_KINDS.get(analog_input.role)):
        return 0.0
    volts_per_unit = analog_input.volts_per_unit * _SOURCE_UNITS.get(kind, 1.0)
    return volts_per_unit / units.get_si_factor(analog_input.unit, kind)


def _make_column(values: Sequence[float]) -> Floats:
    return np.array(values, dtype=np.float32)[:, None]
