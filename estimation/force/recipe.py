"""The names of the force methods, and the settings of one training."""

import math
from dataclasses import dataclass
from pathlib import Path

DEFAULT, LINEAR, CONTACT_LENGTH = "rfadnn", "linear", "contact-length"
PAPER, FOREST = "rfadnn-paper", "forest"
PUBLISHED_NETWORKS = (PAPER, "lstm", "cnn-bigru", "dilated-cnn")
METHODS = (DEFAULT, LINEAR, CONTACT_LENGTH, *PUBLISHED_NETWORKS, FOREST)
FAST_METHODS = (DEFAULT, LINEAR, CONTACT_LENGTH)


@dataclass(frozen=True)
class Recipe:
    """A number that is zero selects the method's default."""

    method: str = DEFAULT
    seed: int = 0
    epochs: int = 0
    trees: int = 0
    minutes: float = 0.0
    early_stop_epochs: int = 0
    omitted_blocks: tuple[str, ...] = ()  # of the default network, for ablations
    checkpoint: Path | None = None

    @property
    def time_limit_s(self) -> float:
        return 60 * self.minutes if self.minutes else math.inf
