"""Detects a lasting change of the radial sensor by comparing its signature across takes.

A loose sensor loses gain and rings in every revolution, so no comparison within one take shows it.
"""

import numpy as np
from numpy.typing import NDArray

from acquisition.blocks import Floats
from labeling.contacts import ContactArray, compute_log_gains, compute_outlines
from labeling.segments import ANGLES_DEG, compute_moving_mean

LOOSE_SENSOR = "loose sensor"  # the gain differs from the reference, and the signal rings
CHANGED_GAIN = "changed gain"  # the gain differs from the reference, without ringing

FaultInterval = tuple[float, float, str]  # start sample, stop sample and reason
Signatures = NDArray[np.void]
SIGNATURE = np.dtype(
    [
        ("start", "<f8"),  # sample of the window's first contact
        ("stop", "<f8"),  # sample of its last contact
        ("period_s", "<f8"),
        ("width_deg", "<f8"),
        ("log_gain", "<f8"),  # of the depth over ω²
        ("vibration", "<f8"),  # RMS of the high-passed signal after the contact, over the depth
    ]
)

_WINDOW_CONTACT_COUNT = 12
_MIN_CONTACT_COUNT = 5
_MAX_REFERENCE_COUNT = 600
_GAIN_TOLERANCE = 0.15  # of log_gain between equal states; halved if the signal rings
_RINGING_RATIO = 2.0  # of the vibration to the reference's, at equal speeds
_FAULT_MARGIN_WINDOWS = 2  # a fault develops gradually, so adjacent windows are rejected too


class SignatureMeter:
    """Reduces a stream of contacts to one signature per window of 12 contacts without a fault."""

    def __init__(self) -> None:
        self._measurements: list[Floats] = []

    def add_contacts(self, contacts: ContactArray) -> None:
        contacts = contacts[contacts["fault"] == ""]
        outline = compute_outlines(contacts)
        after_exit = (contacts["width_deg"][:, None] / 2 + 4 < ANGLES_DEG) & (ANGLES_DEG < 42)
        power = ((outline - compute_moving_mean(outline, 15)) ** 2 * after_exit).sum(axis=1)
        vibration = np.sqrt(power / np.maximum(after_exit.sum(axis=1), 1))
        columns = [contacts[name] for name in ("centre", "period_s", "width_deg")]
        self._measurements.append(np.column_stack([*columns, compute_log_gains(contacts), vibration]))

    def get_signatures(self) -> Signatures:
        """Return a signature per window. The last window ends with the last contact, so it may overlap."""
        rows = np.concatenate([np.empty((0, 5)), *self._measurements])
        if len(rows) < _MIN_CONTACT_COUNT:
            return np.empty(0, SIGNATURE)
        size = min(_WINDOW_CONTACT_COUNT, len(rows))
        windows = rows[np.minimum(np.arange(0, len(rows), size), len(rows) - size)[:, None] + np.arange(size)]
        starts, stops = windows[:, 0, 0], windows[:, -1, 0]
        # Glitches scatter the gain, so the tightest third of a window is clean even if half of it is not.
        windows = np.take_along_axis(windows, windows[:, :, 3:4].argsort(axis=1), axis=1)
        mode_size = max(size // 3, 3)
        first = (windows[:, mode_size - 1 :, 3] - windows[:, : size - mode_size + 1, 3]).argmin(axis=1)
        modes = np.take_along_axis(windows, (first[:, None] + np.arange(mode_size))[:, :, None], axis=1)
        return np.asarray(
            np.rec.fromarrays([starts, stops, *np.median(modes[:, :, 1:], axis=1).T], SIGNATURE)
        )


def subsample_signatures(signatures: Signatures, max_count: int) -> Signatures:
    return signatures[np.linspace(0, len(signatures) - 1, min(len(signatures), max_count)).astype(int)]


def select_references(candidates: Signatures) -> Signatures:
    """Return the candidates of the intact sensor: the largest group with equal gain, or the earliest.

    A smaller group takes precedence if the largest one is loose in comparison with it.
    """
    if not len(candidates := subsample_signatures(candidates, _MAX_REFERENCE_COUNT)):
        return candidates
    deviation, ringing, _ = _compare_pairs(candidates, candidates)
    agrees = _classify_deviations(deviation, ringing) == ""
    support = agrees.sum(axis=0)
    centre = support.argmax()
    if (is_healthier := (deviation[centre] < -1) & (ringing[centre] > 0)).any():
        centre = (support * is_healthier).argmax()
    return candidates[agrees[:, centre]]


def classify_signatures(signatures: Signatures, references: Signatures) -> NDArray[np.str_]:
    """Return LOOSE_SENSOR, CHANGED_GAIN or "" for each signature. References at similar states weigh most."""
    if not len(references):
        return np.full(len(signatures), "")
    deviation, ringing, weights = _compare_pairs(signatures, references)
    return _classify_deviations(
        *(np.average(values, axis=1, weights=weights) for values in (deviation, ringing))
    )


def measure_gain_ratio(signatures: Signatures, references: Signatures) -> float:
    """Return the median gain of `signatures` over the gain of the references at similar states."""
    weights = _compare_pairs(signatures, references)[2]
    differences = signatures["log_gain"][:, None] - references["log_gain"]
    return float(np.exp(np.median(np.average(differences, axis=1, weights=weights))))


def classify_take(signatures: Signatures, references: Signatures) -> NDArray[np.str_]:
    """Classify the consecutive windows of one recording. A fault must persist for two windows."""
    batches = np.array_split(signatures, len(signatures) // 1000 + 1)
    reasons = np.concatenate([classify_signatures(batch, references) for batch in batches])
    is_faulty = np.pad(reasons != "", 1)
    return np.where(is_faulty[:-2] | is_faulty[2:] | (len(reasons) == 1), reasons, "")


def find_fault_intervals(signatures: Signatures, references: Signatures) -> list[FaultInterval]:
    """Return the intervals in which the sensor was faulty."""
    reasons = classify_take(signatures, references)
    reason = LOOSE_SENSOR if LOOSE_SENSOR in reasons else CHANGED_GAIN
    margin = _FAULT_MARGIN_WINDOWS
    is_faulty = np.convolve(np.pad(reasons != "", margin + 1), np.ones(2 * margin + 1), "valid")[1:-1] > 0
    edges = np.flatnonzero(np.diff(is_faulty, prepend=False, append=False)).reshape(-1, 2)
    boundaries = [0.0, *((signatures["stop"][:-1] + signatures["start"][1:]) / 2).tolist(), 2.0**62]
    return [(boundaries[first], boundaries[stop], reason) for first, stop in edges]


def _compare_pairs(signatures: Signatures, references: Signatures) -> tuple[Floats, Floats, Floats]:
    """Return three matrices with a row per signature and a column per reference.

    They hold the gain difference in tolerances, the logarithm of the vibration over its limit, and a
    weight that falls with the distance between the two states.
    """
    column = signatures[:, None]
    difference = column["log_gain"] - references["log_gain"]
    log_speed_ratio = abs(np.log(column["period_s"] / references["period_s"]))
    # Gravity reduces the depth at low speed, and the sensor's bandwidth at high speed.
    speed_allowance = abs(column["period_s"] ** 2 - references["period_s"] ** 2) + 0.05 * log_speed_ratio
    # A short contact does not flatten the belt fully, so only the shorter of two may be shallower.
    narrowness = 2.5 * (1 / np.maximum(column["width_deg"], 1) - 1 / np.maximum(references["width_deg"], 1))
    tolerance = _GAIN_TOLERANCE + speed_allowance + np.maximum(-np.sign(difference) * narrowness, 0)
    vibration_ratio = (column["vibration"] + 1e-3) / (references["vibration"] + 1e-3)
    ringing = np.log(vibration_ratio / _RINGING_RATIO) - 0.5 * log_speed_ratio
    return difference / tolerance, ringing, (0.05 + speed_allowance + abs(narrowness)) ** -2.0


def _classify_deviations(deviation: Floats, ringing: Floats) -> NDArray[np.str_]:
    is_loose = (ringing > 0) & (abs(deviation) > 0.5)
    return np.select([is_loose, abs(deviation) > 1], [LOOSE_SENSOR, CHANGED_GAIN], "")
