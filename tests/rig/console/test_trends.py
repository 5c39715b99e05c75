import numpy as np
import pytest

from rig.console.plot_data import POINT_COUNT
from rig.console.trends import TrendRow, Trends


def test_trends_stay_small_over_a_long_run_and_cover_every_span():
    end_s = 34 * 3600
    trends = Trends(TrendRow(time_s, {}) for time_s in np.arange(0, end_s, 0.25).tolist())
    assert len(trends.list_rows()) < 8 * POINT_COUNT
    for span_s in (120, 1200, 1e9):
        times_s, _ = trends.get_columns([], span_s)
        assert POINT_COUNT / 4 < len(times_s) <= POINT_COUNT + 2
        assert times_s[-1] == end_s - 0.25
        assert times_s[-1] - times_s[0] == pytest.approx(min(span_s, end_s), rel=0.02)


def test_stored_rows_fill_the_interval_that_no_page_observed():
    observed = Trends(TrendRow(time_s, {"oil": 1}) for time_s in (0, 1, 8, 9))
    merged = observed.merge_rows([TrendRow(time_s, {"oil": 2}) for time_s in range(2, 8)])
    assert merged.get_columns(["oil"], 60)[1]["oil"][:10].tolist() == [1, 1, 2, 2, 2, 2, 2, 2, 1, 1]
