"""The task `fatigue`: trained against strain gauges, it estimates damage from accelerometers alone."""

from estimation.fatigue.evaluation import evaluate
from estimation.fatigue.stream import DamageStream, summarise_estimates
from estimation.fatigue.training import MIN_STRAIN_FRACTION, train
from estimation.features import vectors
from estimation.features.vectors import METHODS
from estimation.interface import DamageEstimate

__all__ = ["ESTIMATE", "METHODS", "SETTINGS", "evaluate", "open_stream", "summarise_estimates", "train"]

ESTIMATE = DamageEstimate
SETTINGS = vectors.SETTINGS | {
    "components": "principal components with quadratic terms (default: the root of the windows, up to 20)",
    "k": "the slope of the Wöhler curve N = K * amplitude^-k (default 5)",
    "K": "its constant, for amplitudes in the gauge's unit (default 1e7)",
    "least_strain": f"omit gauges below this fraction of the top amplitude (default {MIN_STRAIN_FRACTION})",
}
open_stream = DamageStream
