"""Data augmentation: copies of clean contacts with noise, or with faults of slip rings and sensors."""

from collections.abc import Callable

import numpy as np
from numpy.random import Generator

from acquisition.blocks import Floats
from labeling.contacts import ContactArray, compute_outlines
from labeling.segments import ANGLES_DEG, POINT_COUNT, compute_moving_mean, find_dip
from labeling.shapes import ShapeModel

_NOISY_FRACTION = 0.35
_VIBRATION_RANGE = (0.8, 2.6)  # factors on a contact's difference from the median of its neighbours
_WIDTH_SD = 0.04
_MIN_VISIBLE_NORM = 25.0  # norm of a fault in standard deviations, below which vibration hides it


def make_noisy_copies(
    clean: ContactArray, median_outlines: Floats, shapes: ShapeModel, random: Generator
) -> ContactArray:
    """Return copies with another gain, width and vibration level, 35% of them with Gaussian noise too.

    The training set has only contacts that are clearly clean, so it lacks those that vibrate most.
    """
    count = len(clean)
    vibration = compute_outlines(clean) - median_outlines
    vibration *= random.uniform(*_VIBRATION_RANGE, (count, 1))
    noise_level = random.uniform(0, 0.8, (count, 1)) * (random.random((count, 1)) < _NOISY_FRACTION)
    vibration += (
        random.normal(size=(count, POINT_COUNT)) * shapes.estimate_residual_sd(clean)[:, 0] * noise_level
    )
    width_factors = np.exp(random.normal(0, _WIDTH_SD, count))
    scaled = [
        np.interp(ANGLES_DEG / factor, ANGLES_DEG, outline)
        for factor, outline in zip(width_factors, median_outlines, strict=True)
    ]
    copies = clean.copy()
    copies["depth"] *= np.exp(random.normal(0, 0.03, count))
    copies["width_deg"] *= width_factors
    copies["segment"] = (scaled + vibration) * copies["depth"][:, None]
    return copies


def make_corrupted_copies(clean: ContactArray, shapes: ShapeModel, random: Generator) -> ContactArray:
    """Return copies with one fault each, measured and centred again as the finder would."""
    before = compute_outlines(clean)
    after = np.array([CORRUPTIONS[random.integers(len(CORRUPTIONS))](outline, random) for outline in before])
    norms = np.linalg.norm(shapes.normalize_residuals(after - before, clean), axis=2)
    visible = norms.max(axis=1) > _MIN_VISIBLE_NORM
    copies = clean[visible]
    for copy, outline in zip(copies, after[visible], strict=True):
        dip = find_dip(outline, copy["width_deg"], 3.0)
        copy["segment"] = np.interp(ANGLES_DEG + dip.offset_deg, ANGLES_DEG, outline) * copy["depth"]
        copy["depth"] *= dip.depth
        copy["width_deg"] = dip.width_deg
    return copies


def _draw_log_uniform(low: float, high: float, random: Generator) -> float:
    return float(low * (high / low) ** random.random())


def _draw_sign(random: Generator) -> int:
    return 1 if random.random() < 0.5 else -1


def _draw_interval(narrowest_deg: float, widest_deg: float, random: Generator) -> Floats:
    """Return a coordinate that runs from -1 to 1 over a random interval, usually near the contact."""
    middle = random.uniform(-12, 12) if random.random() < 0.6 else random.uniform(-42, 42)
    return (ANGLES_DEG - middle) * 2 / _draw_log_uniform(narrowest_deg, widest_deg, random)


def _add_bump(outline: Floats, random: Generator) -> Floats:
    """Add an impact, or a pulse that resembles a contact."""
    pulse = np.cos(np.clip(_draw_interval(2, 30, random), -1, 1) * np.pi / 2) ** random.uniform(0.5, 2)
    return outline + pulse * _draw_sign(random) * _draw_log_uniform(0.15, 3, random)


def _add_arcing(outline: Floats, random: Generator) -> Floats:
    is_smooth, noise = random.random() < 0.5, random.normal(size=POINT_COUNT)
    burst = compute_moving_mean(noise, 3) if is_smooth else noise
    return outline + burst * (abs(_draw_interval(2, 60, random)) < 1) * _draw_log_uniform(0.08, 2, random)


def _add_spike(outline: Floats, random: Generator) -> Floats:
    pulse = np.exp(-(_draw_interval(0.4, 2, random) ** 2))
    return outline + pulse * _draw_sign(random) * _draw_log_uniform(0.4, 5, random)


def _add_ringing(outline: Floats, random: Generator) -> Floats:
    since = np.maximum(_draw_interval(6, 40, random), 0)
    ringing = np.sin(since * _draw_log_uniform(4, 25, random)) * np.exp(-since)
    return outline + ringing * _draw_log_uniform(0.15, 2, random)


def _add_dropout(outline: Floats, random: Generator) -> Floats:
    lost = abs(_draw_interval(3, 50, random)) < 1
    return np.where(lost, random.choice([outline[lost.argmax()], 0, random.uniform(-3, 3)]), outline)


def _add_clipping(outline: Floats, random: Generator) -> Floats:
    return np.maximum(outline, -random.uniform(0.3, 0.7))


def _change_gain(outline: Floats, random: Generator) -> Floats:
    return outline * _draw_log_uniform(1.6, 3, random) ** _draw_sign(random)


CORRUPTIONS: tuple[Callable[[Floats, Generator], Floats], ...] = (
    *(_add_bump,) * 4,  # oversampled, because it is the hardest to tell from a real contact
    *(_add_arcing,) * 2,
    _add_spike,
    _add_ringing,
    _add_dropout,
    _add_clipping,
    _change_gain,
)
