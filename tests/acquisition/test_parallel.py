import os
import time

import joblib
import pytest

from acquisition import parallel
from acquisition.errors import RefusedError


def tag_with_pid(item):
    time.sleep(0.01)
    if item == "bad":
        raise RefusedError("the cause")
    return item, os.getpid()


def test_short_work_stays_in_this_process_and_reports_progress():
    steps = []
    results = list(parallel.parallel_map(tag_with_pid, range(4), "Work", lambda *step: steps.append(step)))
    assert results == [(item, os.getpid()) for item in range(4)]
    assert steps == [("Work", done, 4) for done in range(5)]


@pytest.mark.skipif(joblib.cpu_count() == 1, reason="joblib may use only one core")
def test_long_work_moves_to_other_processes_and_keeps_its_order_and_errors(monkeypatch):
    monkeypatch.setattr(parallel, "_MIN_POOL_WORK_S", 0.0)
    items, processes = zip(*parallel.parallel_map(tag_with_pid, range(8), "Work"), strict=True)
    assert items == tuple(range(8))
    assert processes[-1] != os.getpid()
    with pytest.raises(RefusedError, match="the cause"):
        list(parallel.parallel_map(tag_with_pid, [0, 1, 2, "bad"], "Work"))
