"""Feature extraction and fit function of each anomaly method."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import fft

from acquisition.blocks import Floats, Integers
from estimation.anomaly.features import compute_statistics
from estimation.anomaly.finder import MIN_SEGMENT_SAMPLES, decimate_by_mean, get_decimation_factor
from estimation.classes.classifier import FitFunction
from estimation.classes.kernel import fit_plain_svm, fit_ridge
from learning.export import estimator_to_onnx

DEFAULT_METHOD = "envelope-ridge"


def compute_spectrogram(segments: Floats) -> Floats:
    """Return the log power under a Hamming window of a fifth of the segment, with 66% overlap."""
    width = segments.shape[2] // 5
    frames = sliding_window_view(segments, width, axis=2)[:, :, :: width - round(0.66 * width)]
    return np.log(np.abs(fft.rfft(frames * np.hamming(width))) ** 2 + 1e-12).swapaxes(2, 3)


def compute_scalogram(segments: Floats) -> Floats:
    """Return the log magnitude of a Morlet wavelet transform at 16 scales and up to 64 times."""
    length = segments.shape[2]
    centres = np.geomspace(2, 0.4 * length, 16)[:, None]
    wavelets = np.exp(-0.5 * (6 * (np.arange(length // 2 + 1) / centres - 1)) ** 2)
    magnitude = np.abs(fft.ifft(fft.rfft(segments)[:, :, None] * wavelets, length))
    return np.log(decimate_by_mean(magnitude, -(-length // 64)) + 1e-9)


def _fit_cnn(features: Floats, class_indices: Integers, seed: int) -> bytes:
    from estimation.anomaly.cnn import fit_cnn

    return fit_cnn(features, class_indices, seed)


def _fit_knn(features: Floats, class_indices: Integers, seed: int) -> bytes:
    from sklearn.neighbors import KNeighborsClassifier

    classifier = KNeighborsClassifier(min(5, len(class_indices))).fit(features, class_indices)
    return estimator_to_onnx(classifier, features.shape[1])


def _flatten_samples(segments: Floats) -> Floats:
    return segments.reshape(len(segments), -1)


_PUBLISHED: dict[str, tuple[Callable[[Floats], Floats], FitFunction]] = {
    "cnn-sp": (compute_spectrogram, _fit_cnn),
    "cnn-1d": (lambda segments: segments[:, :, None], _fit_cnn),
    "cnn-cwt": (compute_scalogram, _fit_cnn),
    "svm": (_flatten_samples, fit_plain_svm),
    "knn": (_flatten_samples, _fit_knn),
}
METHODS = (DEFAULT_METHOD, *_PUBLISHED)


@dataclass(frozen=True)
class Method:
    name: str
    length: int  # of a segment; only the default method accepts other lengths

    @property
    def fit(self) -> FitFunction:
        return fit_ridge if self.name == DEFAULT_METHOD else _PUBLISHED[self.name][1]

    def compute_features(self, segments: Sequence[Floats]) -> dict[int, tuple[Floats, Floats]]:
        """Return features and novelty features by index, omitting segments that are too short or have NaN."""
        step, is_default = get_decimation_factor(self.length), self.name == DEFAULT_METHOD
        indices_by_length, results = defaultdict(list), {}
        for index, segment in enumerate(segments):
            if segment.shape[1] >= (MIN_SEGMENT_SAMPLES * step if is_default else self.length):
                indices_by_length[segment.shape[1]].append(index)
        for indices in indices_by_length.values():
            values = np.array([decimate_by_mean(segments[index], step) for index in indices])
            with np.errstate(all="ignore"):
                values -= values.sum(axis=2, keepdims=True) / values.shape[2]
                statistics = compute_statistics(values)
                features = statistics if is_default else _PUBLISHED[self.name][0](values).astype(np.float32)
            for row in np.isfinite(statistics.sum(axis=1)).nonzero()[0]:
                results[indices[row]] = features[row], statistics[row]
        return results
