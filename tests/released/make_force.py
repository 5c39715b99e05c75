"""Stores an adapted force model of two axes and the temperature, with labeled SIMULATED takes of its tire.

Run `python -m tests.released.make_force NAME` once when a format changes, and never remake an archive.
"""

import shutil
import sys
import tempfile
from itertools import product
from pathlib import Path

from rig.jobs import labels, models
from rig.simulator import Tire, simulate_recording


def store_adapted_model(directory, scratch):
    campaign, options = directory / "campaign", {"channels": ["radial", "circumferential"], "rate_hz": 5000}
    for seed, (load_n, temperature_k) in enumerate(product((2000, 2600, 3200, 3800), (300, 320, 340))):
        take = simulate_recording(5, load_n, temperature_k=temperature_k, seed=seed, **options)
        take.save(scratch / "training", f"take_{seed}", tire="A1")
    options |= {"temperature_k": 320, "tire": Tire(specimen=1), "spoiled_share": 0.1}
    for load_n in (2200, 3600):
        simulate_recording(3, load_n, seed=load_n, **options).save(campaign, f"take_{load_n}", tire="B2")
    models.train("force", scratch / "training", scratch / "a1.model", settings={"epochs": "2", "trees": "3"})
    models.adapt(campaign, scratch / "a1.model", directory / "force.model")
    models.estimate(campaign, directory / "force.model", directory / "force.csv")
    labeled = labels.label(campaign)
    take = labeled.require_recording("take_2200")
    labeled.corrections.add([take.change("move", [take.sample[5]], "day shift", take.sample[5] + 2)])
    labels.label(campaign, csv=directory / "labels.csv")
    for picture in campaign.glob("**/*.png"):
        picture.write_bytes(b"")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        store_adapted_model(Path(scratch, "stored"), Path(scratch))
        shutil.make_archive(Path(__file__).with_name(sys.argv[1]), "zip", Path(scratch, "stored"))
