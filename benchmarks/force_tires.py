"""The default force model on other simulated tires, scored on states between those it was trained on.

python -m benchmarks.force_tires [NAME...]
"""

import math
import sys
import tempfile
from itertools import count, product
from pathlib import Path
from typing import NamedTuple

import numpy as np

from acquisition.campaign import Campaign
from acquisition.units import M_S_PER_KMH, N_PER_KGF, PA_PER_KPA
from estimation.replay import replay_recordings
from rig.jobs import models
from rig.simulator import Tire, simulate_recording

LOAD_COUNT, REVOLUTION_COUNT, CHECK_COUNT = 8, 150, 16


class Case(NamedTuple):
    tire: Tire
    mains_hz: float
    loads_kgf: tuple[float, float]
    pressures_kpa: tuple[float, ...]
    speeds_kmh: tuple[float, ...]
    axes: tuple[str, ...] = ("radial",)


CASES = {
    "racing": Case(Tire(), 50, (150, 420), (200, 220), (30, 50, 70)),
    "small-inverted": Case(
        Tire(0.56, contact_length_m=0.13, polarity=-1), 60, (120, 330), (180, 240), (20, 45, 90)
    ),
    "van": Case(Tire(0.80, contact_length_m=0.12), 60, (400, 1100), (300, 380), (40, 80, 120)),
    "fast-inverted": Case(Tire(polarity=-1), 60, (200, 500), (220, 260), (130, 190, 250)),
}
CASES["fast-three-axes"] = CASES["fast-inverted"]._replace(axes=("radial", "circumferential", "lateral"))


def record_take(case, directory, seed, load_kgf, pressure_kpa, speed_kmh):
    speed_m_s = speed_kmh * M_S_PER_KMH
    take = simulate_recording(
        REVOLUTION_COUNT * np.pi * case.tire.diameter_m / speed_m_s,
        load_kgf * N_PER_KGF,
        pressure_kpa * PA_PER_KPA,
        speed_m_s,
        channels=[*case.axes, "load_cell"],
        tire=case.tire,
        mains_hz=case.mains_hz,
        spoiled_share=0.05,
        seed=seed,
    )
    take.save(directory, f"take_{seed}")
    return take


def score_case(name, case, directory):
    seeds = count()
    for state in product(np.linspace(*case.loads_kgf, LOAD_COUNT), case.pressures_kpa, case.speeds_kmh):
        record_take(case, directory / "train", next(seeds), *state)
    spans = np.array([(axis[0], axis[-1]) for axis in case[2:5]])
    states = np.random.default_rng(0).uniform(*spans.T, (CHECK_COUNT, 3))
    checks = [record_take(case, directory / "checks", next(seeds), *state) for state in states]
    for method in ("rfadnn", "linear"):
        model = models.train("force", directory / "train", directory / method, method=method)
        errors, covered, due, answered = [], [], 0, 0
        for truth, (_, estimates) in zip(
            checks, replay_recordings(Campaign(directory / "checks"), model), strict=True
        ):
            due += np.count_nonzero(~truth.spoiled)
            for estimate in (row for row in estimates if not math.isnan(row.scored_kgf)):
                contact = abs(truth.centres - estimate.sample).argmin()
                force_kgf = truth.forces_n[contact] / N_PER_KGF
                errors.append(abs(estimate.scored_kgf - force_kgf))
                covered.append(estimate.low_kgf <= force_kgf <= estimate.high_kgf)
                answered += estimate.status == "ok" and not truth.spoiled[contact]
        print(
            f"{name:15} {method:7} {model.card.scores['MAE [kgf]']:10.2f} {np.mean(errors):6.2f} "
            f"{max(errors):6.1f} {answered / due:9.1%} {np.mean(covered):8.1%}",
            flush=True,
        )


if __name__ == "__main__":
    print("tire            method  validation    MAE  worst  answered  covered   (kgf, SIMULATED)")
    for name in sys.argv[1:] or CASES:
        with tempfile.TemporaryDirectory() as scratch:
            score_case(name, CASES[name], Path(scratch))
