"""The finder's output: contacts, and intervals without a tracked rotation."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from acquisition.blocks import Floats
from labeling.segments import POINT_COUNT

NO_CONTACT = "no contact"
OFF_BEAT = "off beat"
FLAT = "flat signal"
DROPOUT = "dropout"
CLIPPED = "clipped"
MAINS_HUM = "mains hum"  # only in stored labels: hum hid the rotation from the finder
AT_EDGE = "at the edge"  # only in stored labels: too near the start or end of the recording


class Contact(NamedTuple):
    """One revolution. If no contact was found, `centre` is the predicted position."""

    centre: float  # on the blocks' sample clock
    period: float  # instantaneous, in samples per revolution
    period_s: float
    segment: Floats  # in the channel's unit, with the baseline at zero and the dip pointing down
    depth: float
    width_deg: float
    level: float  # the baseline that was subtracted from the segment
    polarity: int  # -1 if the dip points up in the signal
    fault: str  # empty, or one of this module's fault constants

    @property
    def sample(self) -> int:
        return round(self.centre)


class UntrackedInterval(NamedTuple):
    """A quarter of a second, ending at `sample`, in which no rotation was tracked."""

    sample: int
    level: float
    fault: str  # NO_CONTACT, or FLAT if the signal is constant, railed or missing


ContactArray = NDArray[np.void]
"""A structured array with the fields of Contact, as made by `np.array(contacts, RECORD)`."""

RECORD = np.dtype(
    [
        ("centre", "<f8"),
        ("period", "<f8"),
        ("period_s", "<f8"),
        ("segment", "<f4", POINT_COUNT),
        ("depth", "<f8"),
        ("width_deg", "<f8"),
        ("level", "<f8"),
        ("polarity", "<i4"),
        ("fault", "<U12"),
    ]
)


def compute_outlines(contacts: ContactArray) -> Floats:
    """Return each segment divided by its depth, which removes the sensor's scale and the speed's effect."""
    depth = np.maximum(contacts["depth"], 1e-30)[:, None]
    return np.minimum(np.maximum(contacts["segment"] / depth, -20), 20)


def compute_log_gains(contacts: ContactArray) -> Floats:
    """Return log(depth / ω²), which is nearly independent of load and speed and tracks the sensor's gain."""
    return np.log(np.maximum(contacts["depth"], 1e-30) * contacts["period_s"] ** 2)
