"""The clock that times control, ramps and deadlines: real on a rig, virtual in simulation."""

import time
from typing import Protocol


class Clock(Protocol):
    def get_time_s(self) -> float:
        """Return the seconds since the clock was created."""

    def sleep_until(self, time_s: float) -> None:
        """Return at `time_s`, or at once if it has passed."""


class RealClock:
    """Uses `perf_counter`, because `monotonic` has a resolution of 15.6 ms on Windows."""

    def __init__(self) -> None:
        self._start_s = time.perf_counter()

    def get_time_s(self) -> float:
        return time.perf_counter() - self._start_s

    def sleep_until(self, time_s: float) -> None:
        time.sleep(max(time_s - self.get_time_s(), 0.0))


class VirtualClock:
    """Advances only in `sleep_until`: at once, or no faster than `pace` times real time."""

    def __init__(self, pace: float | None = None) -> None:
        self.pace = pace
        self._time_s = self._wall_due_s = 0.0
        self._wall_clock = RealClock()

    def get_time_s(self) -> float:
        return self._time_s

    def sleep_until(self, time_s: float) -> None:
        if time_s <= self._time_s:
            return
        if self.pace:
            # At most 1 s of lag is caught up, for example after waiting for an operator's answer.
            self._wall_due_s = max(self._wall_due_s, self._wall_clock.get_time_s() - 1.0)
            self._wall_due_s += (time_s - self._time_s) / self.pace
            self._wall_clock.sleep_until(self._wall_due_s)
        self._time_s = time_s
