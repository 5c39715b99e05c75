"""Glitches of the slip ring's brushes: dropouts, arcing and false dips."""

from collections.abc import Collection
from functools import lru_cache
from math import radians
from typing import NamedTuple

import numpy as np

from acquisition.blocks import Floats
from rig.simulator.motion import Rolling
from rig.simulator.noise import Noise

_FAULTY_PROBABILITY = 0.5


class Glitch(NamedTuple):
    kind: str  # dropout, arcing, or mimic: a dip away from the contact that looks like one
    centre_rad: float
    half_rad: float
    size: float


def draw_glitch(seed: int, turn: int, probability: float, faults: Collection[str]) -> Glitch | None:
    """Return the glitch, if any, of the revolution centred on contact number `turn`."""
    uniform, kind, centre, half, size = _draw_uniforms(seed, turn)
    if faulty := [name for name in ("dropout", "arcing") if name in faults]:
        probability, kinds = max(probability, _FAULTY_PROBABILITY), faulty
    else:
        kinds = ["dropout", "arcing"]
    if uniform < probability:
        return Glitch(kinds[int(kind * len(kinds))], radians(16 * centre - 8), radians(5 + 10 * half), size)
    if uniform < 1.3 * probability:
        return Glitch(
            "mimic", radians(80 + 80 * centre) * (1 if kind < 0.5 else -1), radians(3 + 6 * half), size
        )
    return None


def add_glitches(
    acceleration: Floats,
    rolling: Rolling,
    arcing_noise: Noise,
    seed: int,
    probability: float,
    faults: Collection[str],
) -> None:
    """Apply the glitches to the liner's channels in place."""
    for turn in range(round(rolling.turns[0]), round(rolling.turns[-1]) + 1):
        if not (glitch := draw_glitch(seed, turn, probability, faults)):
            continue
        edges = turn + (glitch.centre_rad + np.array([-1, 1]) * glitch.half_rad) / (2 * np.pi)
        span = slice(*rolling.turns.searchsorted(edges))
        speed = rolling.belt_m_s[span]
        level = (0.7 + 0.6 * glitch.size) * 0.4 * speed**2  # about the depth of a contact, in g
        if glitch.kind == "dropout":
            acceleration[:, span] *= speed < 0.5
        elif glitch.kind == "arcing":
            acceleration[:, span] += (
                0.3 * level * arcing_noise.generate_samples(rolling.first, rolling.count)[:, span] ** 3
            )
        else:
            acceleration[:, span] -= level


@lru_cache(8)
def _draw_uniforms(seed: int, turn: int) -> tuple[float, ...]:
    return tuple(np.random.default_rng([seed, 6, turn]).random(5).tolist())
