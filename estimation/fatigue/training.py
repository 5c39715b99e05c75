"""Trains the fatigue model, and scores the whole training procedure by nested cross-validation."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from acquisition.blocks import Floats, Integers
from acquisition.campaign import Campaign
from acquisition.errors import RefusedError
from acquisition.progress import Progress
from acquisition.recording import Channel, Recording
from estimation.classes.confidence import NoveltyDetector
from estimation.classes.labels import FOLD_COUNT, get_group, select_takes
from estimation.fatigue.estimator import DamageEstimator
from estimation.fatigue.measured import measure_damage
from estimation.fatigue.model_format import CONFIG, VALIDATION_PREFIX, FatigueConfig
from estimation.fatigue.rainflow import Woehler
from estimation.fatigue.regression import DamageRegression
from estimation.fatigue.scores import DamageComparison
from estimation.features import channels
from estimation.features.components import PrincipalComponents
from estimation.features.dataset import FeatureTable, compute_feature_table
from estimation.features.vectors import FeatureExtractor
from estimation.interface import Options
from estimation.settings import parse_number
from estimation.windows import ModelInputs
from learning.card import Card
from learning.model_file import Model
from learning.splits import assign_grouped_folds

WINDOW_S = 5.0
MIN_STRAIN_FRACTION = 0.1
_PART_COUNT = 4
_MIN_WINDOW_COUNT = 12
_MAX_QUADRATIC_COMPONENTS = 20
_LINEAR_COMPONENTS = 200  # strain depends on narrow bands that the leading components do not resolve


@dataclass(frozen=True)
class _TrainingSet:
    data: FeatureTable
    damage: Floats
    folds: Integers  # -1 for a window in none
    parts: Integers  # the same for the contiguous parts of each recording
    components: int  # the number that have quadratic terms

    def fit(self, rows: NDArray[np.bool_]) -> DamageEstimator:
        """Fit an estimator on `rows` alone, with inner folds among them."""
        components, regressions = PrincipalComponents.fit(self.data.rows[rows], _LINEAR_COMPONENTS), []
        for damage in self.damage.T:
            known, folds = self._select_inner_folds(rows & np.isfinite(damage))
            projected, recordings = components(self.data.rows[known]), self.data.recording_index[known]
            regressions.append(
                DamageRegression.fit(projected, self.components, damage[known], folds, recordings)
            )
        known, folds = self._select_inner_folds(rows & np.isfinite(self.damage).any(axis=1))
        novelty = NoveltyDetector.fit(components.compute_novelty_features(self.data.rows[known]), folds)
        return DamageEstimator(components, regressions, novelty)

    def cross_validate(self, progress: Progress) -> tuple[Floats, Floats, Floats]:
        """Return the measured damage, and its out-of-fold estimate with the interval's half width."""
        estimated, half_width = np.full((2, *self.damage.shape), np.nan)
        for fold in range(count := self.folds.max() + 1):
            progress("Validating", fold, count)
            in_fold = self.folds == fold
            estimator = self.fit(~in_fold & (self.folds >= 0))
            estimated[in_fold], half_width[in_fold] = estimator(self.data.rows[in_fold])
        scored = self.data.is_aligned & (self.folds >= 0)
        return self.damage[scored], estimated[scored], half_width[scored]

    def _select_inner_folds(self, rows: NDArray[np.bool_]) -> tuple[NDArray[np.bool_], Integers]:
        for folds in (self.folds, self.parts):
            if len(np.unique(folds[kept := rows & (folds >= 0)])) > 1:
                return kept, folds[kept]
        raise RefusedError(
            "A strain channel has values in too small a part of the campaign to be validated. "
            "Name the others with --target."
        )


def train(campaign: Campaign, options: Options, progress: Progress) -> Model:
    settings, recordings = options.settings, select_takes(campaign)
    inputs, gauges = _select_channels(recordings, options)
    median_duration_s = float(np.median([recording.duration_s for recording in recordings]))
    length = inputs.get_window_samples(options.window_s or min(WINDOW_S, median_duration_s))
    features = FeatureExtractor.from_settings(options.method, length, settings)
    curve = Woehler(
        parse_number(settings, "k", Woehler.slope, 1, 30),
        parse_number(settings, "K", Woehler.constant, 1e-99, 1e99),
    )
    min_strain_fraction = parse_number(settings, "least_strain", MIN_STRAIN_FRACTION, 0, 1)
    components = int(parse_number(settings, "components", 0, 1, 40))

    data = compute_feature_table(campaign, recordings, inputs, features, progress, overlapped=True)
    damage, within = measure_damage(data, gauges, curve, progress)
    kept = _select_strained_gauges(gauges, damage, curve, min_strain_fraction)
    names, damage = [gauges[n].name for n in kept], damage[:, kept]
    windows = np.isfinite(damage[data.is_aligned]).sum(axis=0)
    if windows.min() < _MIN_WINDOW_COUNT:
        raise RefusedError(
            f"{names[windows.argmin()]} has strain in {windows.min()} windows of "
            f"{length / inputs.rate_hz:g} s, and training needs {_MIN_WINDOW_COUNT}. "
            "Record more, set a shorter --window, or name other gauges with --target."
        )
    # The quadratic then has about half as many terms as there are windows.
    components = components or min(math.isqrt(windows.min()), _MAX_QUADRATIC_COMPONENTS)
    parts = _assign_parts(data)
    folds, description = _assign_folds(data, np.isfinite(damage), parts, options.seed)
    training_set = _TrainingSet(data, damage, folds, parts, components)
    comparison = DamageComparison(*training_set.cross_validate(progress), within[kept])

    if excluded := [gauge.name for gauge in gauges if gauge.name not in names]:
        description += f". Left out for too little strain: {', '.join(excluded)}"
    card = Card.from_recordings(
        recordings,
        task="fatigue",
        method=options.method,
        seed=options.seed,
        channels=inputs.channels,
        rate_hz=inputs.rate_hz,
        validation=description + comparison.format_warning(names),
        scores=comparison.compute_scores(names),
        preprocessing=CONFIG.encode(FatigueConfig(features, curve, [gauges[n] for n in kept], excluded)),
    )
    estimator = training_set.fit(np.ones(len(folds), bool))
    return Model(card, arrays={**estimator.to_arrays(), **comparison.to_arrays(VALIDATION_PREFIX)})


def _select_channels(recordings: Sequence[Recording], options: Options) -> tuple[ModelInputs, list[Channel]]:
    inputs = channels.select_accelerometers(recordings, options.channels)
    gauges = channels.select_strain_gauges(recordings, options.targets)
    if not gauges:
        raise RefusedError(
            "No channel is a strain gauge by its role, or by a unit such as µm/m. Name one with --target."
        )
    if both := [gauge.name for gauge in gauges if gauge.name in inputs.names]:
        raise RefusedError(
            f"{both[0]} would be both an input and a target. Separate them with --channel and --target."
        )
    return inputs, gauges


def _select_strained_gauges(
    gauges: Sequence[Channel], damage: Floats, curve: Woehler, min_fraction: float
) -> list[int]:
    """Return the gauges whose equivalent amplitude is at least `min_fraction` of the largest in its unit."""
    mean_damage = np.nansum(10**damage, axis=0) / np.maximum(np.isfinite(damage).sum(axis=0), 1)
    amplitudes = mean_damage ** (1 / curve.slope)
    if not amplitudes.any():
        names = ", ".join(gauge.name for gauge in gauges)
        raise RefusedError(f"There is no strain to train on: every window of {names} is flat or incomplete.")
    units = np.array([gauge.unit for gauge in gauges])
    largest = np.array([amplitudes[units == unit].max() for unit in units])
    return np.flatnonzero((amplitudes > 0) & (amplitudes >= min_fraction * largest)).tolist()


def _assign_parts(data: FeatureTable) -> Integers:
    """Return the contiguous part of its recording that contains each window; -1 if it overlaps two."""
    parts = np.full(len(data.start), -1)
    for recording in np.unique(data.recording_index[data.is_aligned]):
        in_recording = data.recording_index == recording
        aligned_starts = data.start[in_recording & data.is_aligned]
        edges = aligned_starts[np.arange(1, _PART_COUNT) * len(aligned_starts) // _PART_COUNT]
        starts = data.start[in_recording]
        first, last = edges.searchsorted([starts, starts + data.window_samples - 1], "right")
        parts[in_recording] = np.where(first == last, first, -1)
    return parts


def _assign_folds(
    data: FeatureTable, measured: NDArray[np.bool_], parts: Integers, seed: int
) -> tuple[Integers, str]:
    groups = np.array(list(map(get_group, data.recordings)))[data.recording_index]
    if min(len(set(groups[column])) for column in measured.T) == 1:
        return parts, f"{_PART_COUNT} contiguous folds, as only one recording or group has the strain"
    # Recordings with the same gauges are spread evenly, so that no gauge is in one fold alone.
    gauges = {group: measured[groups == group].any(axis=0).tobytes() for group in np.unique(groups)}
    folds = assign_grouped_folds(groups.tolist(), FOLD_COUNT, seed, [gauges[group] for group in groups])
    return folds, f"{folds.max() + 1} folds of whole recordings or groups"
