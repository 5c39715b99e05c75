import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from acquisition.recording import Channel, Gap, Track
from estimation.classes.positions import PositionChannels, sample_to_seconds, seconds_to_sample


@given(st.integers(0, 999))
def test_sample_and_time_conversions_include_gaps(sample):
    track = Track("", 50.0, (), 1000, gaps=(Gap(100, 7.0), Gap(400, 0.5)))
    assert sample_to_seconds(track, sample) == pytest.approx(
        sample / 50 + 7 * (sample >= 100) + 0.5 * (sample >= 400)
    )
    assert seconds_to_sample(track, sample_to_seconds(track, sample)) == sample


def test_a_position_lies_between_the_fixes():
    channels = tuple(Channel(name, "deg") for name in ("az", "Longitude", "GPS_lat"))
    positions = PositionChannels(Track("", 1.0, channels), ["az"])
    assert positions.names == ["GPS_lat", "Longitude"]
    assert (
        positions.format_position(np.array([[-33.0, np.nan, -33.2], [151.0, np.nan, 151.4]]), 1)
        == "33.100000S 151.200000E"
    )
    assert positions.format_position(np.full((2, 3), np.nan), 1) == ""
