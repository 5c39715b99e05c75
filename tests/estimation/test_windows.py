from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from acquisition.blocks import Block
from acquisition.errors import RefusedError
from acquisition.recording import Channel, Recording, Track
from estimation.windows import ModelInputs, WindowBuffer


def make_track(rate_hz=100.0, **units):
    return Track("signals", rate_hz, tuple(Channel(name, unit) for name, unit in units.items()), 1000)


@given(
    st.integers(1, 40),
    st.integers(1, 60),
    st.sets(st.integers(1, 299)),
    st.sampled_from(["starts_recording", "after_gap"]),
)
def test_windows_restart_at_a_break_wherever_blocks_are_cut(length, hop, cuts, kind):
    cutter, starts = WindowBuffer(length, hop), []
    for start, stop in pairwise(sorted({0, 130, 300} | cuts)):
        cut = cutter.push(Block(start, np.arange(start, stop, dtype=float)[None], **{kind: start == 130}))
        assert np.array_equal(cut.values[:, 0], cut.starts[:, None] + np.arange(length))
        starts += cut.starts.tolist()
    assert starts == [*range(0, 131 - length, hop), *range(130, 301 - length, hop)]


def test_default_inputs_are_the_shared_channels_without_clock_and_position():
    first = Recording("a", (make_track(az="g", extra="V", GPS_Lat="deg", long="g", speed="km/h"),))
    second = Recording("b", (make_track(az="g", GPS_Lat="deg", long="g", speed="km/h"),))
    assert ModelInputs.from_recordings([first, second]).names == ["az", "long"]


def test_other_units_are_converted():
    inputs = ModelInputs(make_track(az="m/s^2", wy="rad/s").channels, 100.0)
    assert inputs.get_unit_factors([make_track(100.5, wy="deg/s", az="g")])[:, 0] == pytest.approx(
        [9.80665, np.pi / 180]
    )


@pytest.mark.parametrize(
    ("found", "cause"),
    [
        (make_track(50.0, az="g"), "50 Hz"),
        (make_track(az="V"), "is in V"),
        (make_track(ax="g"), "no channel 'az'"),
    ],
)
def test_tracks_that_do_not_fit_are_refused(found, cause):
    with pytest.raises(RefusedError, match=cause):
        ModelInputs(make_track(az="g").channels, 100.0).get_unit_factors([found])
