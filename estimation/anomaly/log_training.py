"""Trains the log detector on clips that are joined into continuous logs.

A classifier of clips depends on how they were cut, and has never been trained on the strongest peaks of
plain road, so by itself it gives many false alarms.
"""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from acquisition.blocks import Floats, Integers
from acquisition.progress import Progress
from estimation.anomaly import finder
from estimation.anomaly.log_detector import compute_event_scores
from estimation.anomaly.log_features import MIN_LOG_SEGMENT_SAMPLES, compute_log_features
from estimation.anomaly.model_format import LogDetectorConfig
from estimation.classes.classifier import Example, TrainingResult, train_classifier
from estimation.classes.kernel import fit_ridge
from estimation.classes.labels import FOLD_COUNT
from learning.splits import assign_grouped_folds

_PEAK_FRACTION, _SEGMENT_FRACTION = 0.57, 2.74  # of the median event clip
_MAX_REPEAT_COUNT, _MAX_EVENT_EXAMPLES, _MAX_PLAIN_EXAMPLES = 5, 1200, 1000
_LOG_SPEED_RANGE, _LOG_GAIN_DEVIATION = 0.165, 0.25  # of the augmentation
_MIN_EVENT_CONTRAST = 2.0  # a clip's peak power over that at its ends, relative to plain road
_LASTING_WEIGHT = 0.5  # Peaks of plain road often resemble a lasting class, so it needs more evidence.


class Clip(NamedTuple):
    values: Floats  # a row for each channel
    label: str
    group: str


class _Log(NamedTuple):
    fold: int
    values: Floats
    labels: NDArray[np.str_]  # of its clips
    lengths: Integers


class _Peak(NamedTuple):
    values: Floats  # the segment that is centred on it
    label: str
    fold: int
    energy: float


def can_join_clips(clips: Sequence[Clip], plain_label: str) -> bool:
    """Return whether every fold can have plain road and each other class."""
    group_counts = Counter(label for label, _ in {(clip.label, clip.group) for clip in clips})
    return len(group_counts) > 1 and min(group_counts[plain_label], *group_counts.values()) >= FOLD_COUNT


def train_log_detector(
    clips: Sequence[Clip],
    plain_label: str,
    search: finder.FinderConfig,
    rate_hz: float,
    false_alarms_per_hour: float,
    seed: int,
    progress: Progress,
) -> tuple[LogDetectorConfig, TrainingResult, dict[str, float]]:
    """Return the detector's configuration, its classifier and its validation scores."""
    peak_samples = round(_PEAK_FRACTION * search.event_samples)
    segment_samples = max(round(_SEGMENT_FRACTION * search.event_samples), MIN_LOG_SEGMENT_SAMPLES)
    step = finder.get_decimation_factor(segment_samples)
    search = replace(search, event_samples=peak_samples // step, segment_samples=segment_samples // step)
    clips = [clip._replace(values=_preprocess_clip(clip.values, step)) for clip in clips]
    peaks, plain_hours = list[_Peak](), 0.0
    for log in _join_clips(clips, plain_label, seed):
        peaks += _label_peaks(log, plain_label, search)
        plain_hours += log.lengths[log.labels == plain_label].sum() * step / rate_hz / 3600
    peaks, multiplicities = _subsample_plain_peaks(peaks, plain_label)
    features = compute_log_features(np.array([peak.values for peak in peaks]))
    examples = [
        Example(row, row, peak.label, str(peak.fold)) for row, peak in zip(features, peaks, strict=True)
    ]
    is_plain = np.array([peak.label == plain_label for peak in peaks])
    classes = sorted({peak.label for peak in peaks})
    fit = partial(fit_ridge, contrasted_class=classes.index(plain_label))
    result = train_classifier(examples, fit, seed, progress)

    lasting = _find_lasting_classes(clips, plain_label, search)
    weights = [_LASTING_WEIGHT if label in lasting else float(label != plain_label) for label in classes]
    scores = compute_event_scores(result.scores, weights)
    ranked = np.sort(np.repeat(scores[is_plain], multiplicities[is_plain]))[::-1]
    threshold = ranked[min(int(false_alarms_per_hour * plain_hours), len(ranked) - 1)]
    is_event = ~is_plain & ~np.isin(result.true_labels, lasting)
    validation_scores = {
        "log_found": float(np.mean(scores[is_event if is_event.any() else ~is_plain] > threshold)),
        "log_false_alarms_per_hour": float((ranked > threshold).sum() / plain_hours),
    }
    config = LogDetectorConfig(result.config, weights, float(threshold), peak_samples, segment_samples)
    return config, result, validation_scores


def describe_detector(detector: LogDetectorConfig) -> str:
    weights = dict(zip(detector.classifier.classes, detector.class_weights, strict=True))
    description = f". In logs it reports {', '.join(label for label in weights if weights[label])}"
    if lasting := [label for label in weights if weights[label] == _LASTING_WEIGHT]:
        description += f"; but of {', '.join(lasting)}, which is not localised in time, only distinct peaks"
    return description


def _preprocess_clip(values: Floats, step: int) -> Floats:
    decimated = finder.decimate_by_mean(values, step)
    return decimated - np.median(decimated, axis=1, keepdims=True)


def _find_lasting_classes(clips: Sequence[Clip], plain_label: str, search: finder.FinderConfig) -> list[str]:
    """Return the classes whose power is hardly more localised in time than that of plain road."""
    width, contrasts = max(search.event_samples // 5, 1), []
    for clip in clips:
        power = ndimage.uniform_filter1d(np.dot(search.weights, clip.values**2), width)
        contrasts.append(power.max() / max(power[0], power[-1], 1e-30))
    labels = np.array([clip.label for clip in clips])
    limit = _MIN_EVENT_CONTRAST * np.median(np.compress(labels == plain_label, contrasts))
    return [
        label
        for label in np.unique(labels[labels != plain_label]).tolist()
        if np.median(np.compress(labels == label, contrasts)) <= limit
    ]


def _join_clips(clips: Sequence[Clip], plain_label: str, seed: int) -> Iterator[_Log]:
    """Yield logs in which each other clip follows a plain one. Repeats change each clip's speed and gain."""
    random, labels = np.random.default_rng(seed), np.array([clip.label for clip in clips])
    folds = assign_grouped_folds([clip.group for clip in clips], FOLD_COUNT, seed, labels.tolist())
    is_plain = labels == plain_label
    for fold in np.unique(folds[is_plain]):
        plain, others = (np.flatnonzero((folds == fold) & mask) for mask in (is_plain, ~is_plain))
        for repeat in range(np.clip(_MAX_EVENT_EXAMPLES // (~is_plain).sum(), 1, _MAX_REPEAT_COUNT)):
            shuffled = random.permutation(others)[: _MAX_EVENT_EXAMPLES // FOLD_COUNT]
            pairs = np.column_stack([random.choice(plain, len(shuffled)), shuffled]).ravel()
            order = [*pairs, *random.permutation(plain)[: _MAX_PLAIN_EXAMPLES // FOLD_COUNT]]
            scales = np.exp(bool(repeat) * random.uniform(-_LOG_SPEED_RANGE, _LOG_SPEED_RANGE, len(order)))
            gains = np.exp(bool(repeat) * random.normal(0, _LOG_GAIN_DEVIATION, len(order)))
            original = np.array([0, *(clips[index].values.shape[1] for index in order)])
            lengths = np.rint(original[1:] * scales).astype(int)
            source = np.interp(np.arange(lengths.sum()), [0, *lengths.cumsum()], original.cumsum())
            values = np.hstack([clips[index].values for index in order])
            resampled = np.array([ndimage.map_coordinates(row, [source], mode="mirror") for row in values])
            yield _Log(fold, resampled * np.repeat(gains, lengths), labels[order], lengths)


def _label_peaks(log: _Log, plain_label: str, search: finder.FinderConfig) -> Iterator[_Peak]:
    """Yield each other clip's strongest peak, and the peaks of plain road that are not beside such a clip."""
    fold, values, labels, lengths = log
    energy = finder.compute_energy(values, search.weights, search.event_samples)
    peaks = finder.find_peaks(energy, search.event_samples * 3 // 4)
    peaks = peaks[np.argsort(-energy[peaks])]
    margins = search.event_samples * 3 // 8 * np.array([[-1], [0], [1]])
    clip_indices = lengths.cumsum()[:-1].searchsorted(peaks + margins, "right")
    is_plain = labels[clip_indices] == plain_label
    is_selected = is_plain.all(axis=0)
    strongest = np.unique(clip_indices[1], return_index=True)[1]
    is_selected[strongest[~is_plain[1, strongest]]] = True
    length = search.segment_samples
    padded = np.pad(values.astype(np.float32), ((0, 0), (length // 2, length)), "reflect")
    for peak, index in zip(peaks[is_selected], clip_indices[1, is_selected], strict=True):
        yield _Peak(padded[:, peak : peak + length], str(labels[index]), fold, energy[peak])


def _subsample_plain_peaks(peaks: Sequence[_Peak], plain_label: str) -> tuple[list[_Peak], Integers]:
    """Keep plain road's strongest peaks and a sample of the rest. Return how many each one represents."""
    plain = sorted((peak for peak in peaks if peak.label == plain_label), key=lambda peak: -peak.energy)
    strong, weak = plain[: _MAX_PLAIN_EXAMPLES * 3 // 4], plain[_MAX_PLAIN_EXAMPLES * 3 // 4 :]
    stride = 4 * len(weak) // _MAX_PLAIN_EXAMPLES + 1
    complete = [peak for peak in peaks if peak.label != plain_label] + strong
    return complete + weak[::stride], np.repeat([1, stride], [len(complete), len(weak[::stride])])
