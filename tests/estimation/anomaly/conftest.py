import numpy as np
import pytest

from rig.jobs import models
from tests.estimation.road_signals import RATE_HZ, make_clip, make_event_log
from tests.support import add_recording


@pytest.fixture(scope="session")
def clips(tmp_path_factory):
    """Clips of 2 to 5 s, of two kinds of event and of normal road, and the default model of them."""
    directory, random = tmp_path_factory.mktemp("clips"), np.random.default_rng(1)
    for number, kind in enumerate(["hump", "pothole", "normal"] * 10):
        signal = make_clip(kind, random.uniform(2, 5), random)
        add_recording(directory / "campaign", f"clip{number}", RATE_HZ, {"az": signal}, label=kind)
    models.train("anomaly", directory / "campaign", directory / "model")
    return directory / "campaign", directory / "model"


@pytest.fixture(scope="session")
def events(tmp_path_factory):
    """One long log with a table of its events, timed with errors of up to 0.3 s, and its model."""
    directory, random = tmp_path_factory.mktemp("events"), np.random.default_rng(2)
    timed = [(10.0 * number + 7, kind) for number, kind in enumerate(["hump", "pothole"] * 15)]
    add_recording(directory / "campaign", "log", RATE_HZ, {"az": make_event_log(310, timed, random)})
    rows = "".join(f"log,{time_s + random.uniform(-0.3, 0.3):.1f},{kind}\n" for time_s, kind in timed)
    (directory / "events.csv").write_text(f"recording,time [s],label\n{rows}")
    models.train(
        "anomaly",
        directory / "campaign",
        directory / "model",
        settings={"events": str(directory / "events.csv")},
    )
    return directory / "campaign", directory / "model"
