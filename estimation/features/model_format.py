"""Stored names of the feature extraction in fatigue and maneuver models."""

from acquisition.key_map import KeyMap
from estimation.features.vectors import FeatureExtractor

COMPONENTS_PREFIX = "components"
FEATURES = KeyMap(
    FeatureExtractor,
    method="method",
    samples="samples",
    octaves="octaves",
    per_octave="per_octave",
    average="average",
)
