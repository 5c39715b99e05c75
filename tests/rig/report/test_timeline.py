import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from rig.report.timeline import Envelope


@given(st.lists(st.floats(-1e6, 1e6), min_size=2, max_size=300), st.floats(0.01, 50))
def test_an_envelope_loses_no_extreme(values, row_period_s):
    times_s, half = np.arange(1.0, len(values) + 1), len(values) // 2
    first, second = (Envelope.from_interval(0, len(values), row_period_s) for _ in range(2))
    first.add_values("x", times_s[:half], np.array(values[:half]))
    second.add_values("x", times_s[half:], np.array(values[half:]))
    first.merge_bounds(second)
    assert (np.nanmin(first.bounds["x"]), np.nanmax(first.bounds["x"])) == (min(values), max(values))
