"""Stores a small SIMULATED campaign, a model of each task and their estimates, in today's format.

Run `python -m tests.released.make NAME` once when a format changes, and never remake an archive.
"""

import shutil
import sys
import tempfile
from itertools import product
from pathlib import Path

from rig import protocol, settings
from rig import units as u
from rig.jobs import files, labels, models, running
from rig.simulator import Simulation, simulate_recording

CHANNELS = ["radial", "spindle_vertical", "strain_vertical"]
TRAINING = {
    "force": {"settings": {"epochs": "2", "trees": "3"}},
    "surface": {"window": "1 s"},
    "anomaly": {},
    "fatigue": {"window": "1 s"},
    "maneuver": {"window": "1 s"},
}


@protocol
def record_single_take(rig):
    rig.snapshots(1 * u.s, every=1 * u.min)
    rig.reach(load=300 * u.kgf, pressure=200 * u.kPa, speed=50 * u.kph)
    rig.record(4 * u.s, label="dry", obstacles=[(2 * u.s, "cleat")])


def make_small_settings():
    head, *channels = settings.read_template().replace('"10 kHz"', '"2 kHz"').split("[[daq.channels]]")
    kept = [table for table in channels if any(f'name = "{name}"' in table for name in CHANNELS)]
    rest = channels[-1][channels[-1].index("\n[") :]
    return settings.parse_settings("[[daq.channels]]".join([head, *kept]) + rest)


def store_release(directory, scratch):
    for seed, (load_n, surface) in enumerate(product((2000, 2600, 3200, 3800), ("dry", "rough"))):
        options = {"channels": CHANNELS, "rate_hz": 2000, "seed": seed}
        simulate_recording(6, load_n, surface=surface, **options).save(scratch / "roads", f"take_{seed}")
        strikes = [(1.5, "cleat"), (4.5, "pothole")]
        simulate_recording(8, load_n, obstacles=strikes, **options).save(scratch / "strikes", f"take_{seed}")
    for task, options in TRAINING.items():
        source = "strikes" if task in ("force", "anomaly") else "roads"
        models.train(task, scratch / source, directory / f"{task}.model", **options)

    campaign, live = directory / "campaign", [directory / "force.model"]
    run = running.run(
        record_single_take,
        campaign,
        simulate=Simulation(make_small_settings()),
        operator="day shift",
        models=live,
    )
    shutil.rmtree(run.directory / "live")
    files.import_files(scratch / "roads" / "recordings" / "take_3.tdms", campaign)
    labeled = labels.label(campaign)
    take = labeled.require_recording("take_3")
    labeled.corrections.add([take.change("reject", [take.sample[5]], "day shift")])
    models.evaluate(campaign, directory / "force.model")
    for picture in campaign.glob("**/*.png"):
        picture.write_bytes(b"")
    for task in TRAINING:
        models.estimate(campaign, directory / f"{task}.model", directory / f"{task}.csv")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        store_release(Path(scratch, "stored"), Path(scratch))
        shutil.make_archive(Path(__file__).with_name(sys.argv[1]), "zip", Path(scratch, "stored"))
