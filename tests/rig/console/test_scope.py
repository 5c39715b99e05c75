import numpy as np

from rig.console.scope import Scope
from rig.simulator import simulate_recording
from rig.telemetry.attach import Waveform


def test_the_latest_contact_follows_the_load_before_the_typical_one_does():
    recording = simulate_recording(8, lambda time_s: np.where(time_s < 7, 1500, 4500), spoiled_share=0)
    values, scope = recording.values("radial"), Scope()
    rows = np.tile(values, (len(recording.track.channels), 1))
    for stop in range(20_000, len(values) + 1, 1000):
        plots = scope.compute_plots(
            Waveform(recording.track, stop - 20_000, rows[:, stop - 20_000 : stop]), ""
        )
    latest, typical = (np.array(plots["contact"][name]) for name in ("latest", "typical"))
    assert (latest < latest.min() / 2).sum() > 1.5 * (typical < typical.min() / 2).sum()
