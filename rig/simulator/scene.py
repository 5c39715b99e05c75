"""The environment of a simulated tire: surfaces, obstacles and faults over time."""

from collections.abc import Iterable

import numpy as np

from rig.simulator import road
from rig.simulator.faults import Fault
from rig.simulator.tire import Tire


class Scene:
    """Its timelines are append-only, so a signal generated later equals one generated immediately."""

    def __init__(
        self, tire: Tire | None = None, faults: Iterable[str] = (), seed: int = 0, spoiled_share: float = 0.02
    ) -> None:
        self.tire = tire or Tire()
        self.faults = [Fault.from_text(text) for text in faults]
        self.seed = seed
        self.spoiled_share = spoiled_share  # fraction of revolutions with a glitch, without any fault
        self.mounts = [(0.0, road.SURFACES["dry"])]
        self.strikes: list[road.Strike] = []
        self._random = np.random.default_rng([seed, 5])

    def mount_surface(self, surface: str, time_s: float) -> None:
        self.mounts.append((time_s, road.get_surface(surface)))

    def add_obstacle(self, obstacle: str, time_s: float, speed_m_s: float) -> None:
        self.strikes += road.make_strikes(obstacle, time_s, speed_m_s, self._random)

    def get_surface_at(self, time_s: float) -> road.Surface:
        return next(surface for since, surface in reversed(self.mounts) if since <= time_s)

    def list_change_times(self) -> list[float]:
        """Return the times at which a surface or a fault begins or ends."""
        return [since for since, _ in self.mounts] + [time for fault in self.faults for time in fault[1:]]
