"""The geometry of each accepted contact, which needs no model and no calibration of the sensor's gain."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from acquisition.blocks import Floats, Integers, Readings
from acquisition.campaign import Campaign
from acquisition.parallel import parallel_map
from acquisition.progress import Progress, ignore_progress
from acquisition.recording import Recording
from acquisition.signals import SPEED
from labeling.contacts import ContactArray, compute_outlines
from labeling.labels import RecordingLabels
from labeling.rule_labels import open_labels
from labeling.segments import ANGLES_DEG, CENTRE_INDEX, POINT_COUNT, STEP_DEG, compute_moving_mean

_HALF_DEPTH_BAND = 0.2  # The width is averaged over this fraction of the depth, which interpolates the edges.
_EDGE_MARGIN_DEG = 2.0
_PEAK_WINDOW_DEG = 10.0
_PEAK_SMOOTHING_POINT_COUNT = 5
_BATCH_SIZE = 512
_ERROR_BATCH_COUNT = 8


@dataclass(frozen=True)
class RecordingGeometry:
    """One recording's accepted contacts. Each array has a row for each of them, in order."""

    recording: Recording
    unit: str  # of the radial channel
    sample: Integers
    measurements: dict[str, Floats]  # by the column names of `tirerig revolutions`
    signals: dict[str, Floats]  # by name, in SI: the mean over the revolution around each contact
    outline_sum: Floats  # of the segments over their depths, at ANGLES_DEG


@dataclass(frozen=True)
class StateGeometry:
    """The statistics of all good takes and checks of one tire and sensor at one set of conditions."""

    recordings: Sequence[Recording]
    contact_count: int
    means: dict[str, float]  # of each measurement, and of each signal in SI
    standard_deviations: dict[str, float]  # between revolutions, of the same
    standard_errors: dict[str, tuple[float, int]]  # of each mean, with its degrees of freedom
    mean_outline: Floats


def measure_campaign(
    campaign: Campaign,
    channel: str | None = None,
    progress: Progress = ignore_progress,
    *,
    takes_only: bool = False,
    max_distance_m: float = math.inf,
) -> list[RecordingGeometry]:
    """Measure every recording that has an accepted contact. `max_distance_m` is as in `open_labels`."""
    with open_labels(campaign, channel, progress, takes_only, max_distance_m) as takes:
        takes = [take for take in takes if take.accepted.any()]
        return list(parallel_map(_measure_recording, takes, "Measuring contacts", progress))


def summarize_states(geometries: Sequence[RecordingGeometry]) -> list[StateGeometry]:
    """Pool the takes with equal conditions. One without a stated load, pressure or speed stands alone."""
    groups = defaultdict(list)
    for geometry in geometries:
        recording = geometry.recording
        if recording.role in ("take", "check") and not recording.faults:
            conditions = recording.conditions
            own_name = recording.name if None in conditions.to_tuple() else ""
            state = frozenset(conditions.to_mapping().items())
            groups[recording.tire, recording.sensor, recording.label, geometry.unit, state, own_name].append(
                geometry
            )
    return [_pool_takes(group) for group in groups.values()]


def _pool_takes(takes: Sequence[RecordingGeometry]) -> StateGeometry:
    parts = defaultdict(list)
    for take in takes:
        for name, values in (take.signals | take.measurements).items():
            parts[name].append(values[np.isfinite(values)])
    columns = {name: values for name, arrays in parts.items() if len(values := np.concatenate(arrays))}
    contact_count = sum(len(take.sample) for take in takes)
    return StateGeometry(
        recordings=[take.recording for take in takes],
        contact_count=contact_count,
        means={name: float(values.mean()) for name, values in columns.items()},
        standard_deviations={
            name: float(values.std(ddof=1)) if len(values) > 1 else math.nan
            for name, values in columns.items()
        },
        standard_errors={name: _estimate_standard_error(parts[name]) for name in columns},
        mean_outline=np.sum([take.outline_sum for take in takes], axis=0) / contact_count,
    )


def _estimate_standard_error(takes: Sequence[Floats]) -> tuple[float, int]:
    """Successive revolutions are correlated, so use the means of batches, or of takes if they vary more."""
    values = np.concatenate(takes)
    groupings = (
        np.array_split(values, min(_ERROR_BATCH_COUNT, len(values))),
        [take for take in takes if len(take)],
    )
    estimates = [
        (float(np.std([group.mean() for group in groups], ddof=1)) / len(groups) ** 0.5, len(groups) - 1)
        for groups in groupings
        if len(groups) > 1
    ]
    return max(estimates, default=(math.nan, 0))


def _measure_recording(labels: RecordingLabels) -> RecordingGeometry:
    source, rows = labels.source, np.flatnonzero(labels.accepted)
    shapes, outline_sum = [], np.zeros(POINT_COUNT)
    for start in range(0, len(rows), _BATCH_SIZE):
        contacts = labels.contacts(rows[start : start + _BATCH_SIZE])
        outlines = compute_outlines(contacts)
        shapes.append(_measure_shapes(contacts, outlines))
        outline_sum += outlines.sum(axis=0)
    angle_deg, entry_peak, exit_peak, depth = np.concatenate(shapes, axis=1)
    with source.campaign.open_recording(source.recording) as reader:
        signals = _average_signals(reader.load_readings(), labels.centre[rows], labels.period[rows])
    period_s = labels.period[rows] / source.track.rate_hz
    speed_m_s = signals.get(SPEED.name, np.nan)
    radius_mm = 1000 * np.where(speed_m_s > 0, speed_m_s, np.nan) * period_s / math.tau
    measurements = {
        "period_s": period_s,
        "rolling_radius_mm": radius_mm,
        "contact_angle_deg": angle_deg,
        "contact_length_mm": radius_mm * np.radians(angle_deg),
        "entry_peak_ratio": entry_peak,
        "exit_peak_ratio": exit_peak,
        "depth": depth,
    }
    unit = source.track.get_channel(source.channel).unit
    return RecordingGeometry(source.recording, unit, labels.sample[rows], measurements, signals, outline_sum)


def _measure_shapes(contacts: ContactArray, outlines: Floats) -> Floats:
    """Return four rows: the width at half depth, the entry and exit peaks over the depth, and the depth."""
    past_edge_deg = abs(ANGLES_DEG) - contacts["width_deg"][:, None] / 2
    inside = np.clip((-outlines - 0.5) / _HALF_DEPTH_BAND + 0.5, 0, 1) * (past_edge_deg < _EDGE_MARGIN_DEG)
    smoothed = compute_moving_mean(outlines, _PEAK_SMOOTHING_POINT_COUNT)
    smoothed[past_edge_deg > _PEAK_WINDOW_DEG] = -np.inf
    peaks = smoothed[:, :CENTRE_INDEX].max(axis=1), smoothed[:, CENTRE_INDEX:].max(axis=1)
    shapes = np.stack([inside.sum(axis=1) * STEP_DEG, *peaks, contacts["depth"]])
    return np.where(contacts["depth"] > 0, shapes, np.nan)  # A reviewer may accept a row without a dip.


def _average_signals(readings: Readings, centres: Floats, periods: Floats) -> dict[str, Floats]:
    """Return each known signal's mean over the readings in force within half a revolution of each centre."""
    first = np.maximum(readings.sample.searchsorted(centres - periods / 2, "right") - 1, 0)
    stop = np.maximum(readings.sample.searchsorted(centres + periods / 2), first + 1)
    means = {}
    for name in readings.names:
        values = readings.get_column(name)
        if (is_known := np.isfinite(values)).any():
            sums, counts = (
                np.r_[0, np.cumsum(column)] for column in (np.where(is_known, values, 0), is_known)
            )
            with np.errstate(invalid="ignore"):
                means[name] = (sums[stop] - sums[first]) / (counts[stop] - counts[first])
    return means
