import threading

import numpy as np
import pytest

from acquisition.errors import RefusedError
from acquisition.recorder import SampleChunk
from acquisition.recording import Recording
from learning.model_file import load_model
from rig.machine.instruments import Instruments
from rig.simulator import Simulation, simulate_recording
from rig.telemetry.live_model import LiveModel
from tests.rig.rigs import (
    KGF,
    KMH,
    assert_replay_matches,
    join_event_texts,
    make_small_settings,
    read_stored_estimates,
    single_take,
    three_takes,
)


@pytest.mark.parametrize("faults", [[], ["overrun@24s", "dropout@30s+2s"]])
def test_replay_in_blocks_of_any_size_gives_the_live_estimates(run, force_model, faults):
    trial = run(three_takes, models=[force_model], faults=faults)
    live_rows = read_stored_estimates(trial.run)
    answered = [row for row in live_rows if row["status"] == "ok" and "300kgf" in row["recording"]]
    assert np.median([float(row["force_kgf"]) for row in answered]) == pytest.approx(300, abs=5)
    assert {row["simulated"] for row in live_rows} == {"SIMULATED"}
    for block_samples in (137, 4096, 10**6):
        assert_replay_matches(live_rows, trial.campaign, force_model, block_samples)


def make_rolling_chunks(track, duration_s):
    counts = simulate_recording(duration_s, 300 * KGF, 200e3, 50 * KMH, channels=track.names).counts
    recording = Recording("take", (track,))
    return [
        SampleChunk(
            start, start + 200, counts[:, start : start + 200], new_recording=None if start else recording
        )
        for start in range(0, counts.shape[1], 200)
    ]


def test_a_readout_goes_stale_when_the_signal_stops(force_model):
    with Simulation(make_small_settings()).open_instruments() as instruments:
        model = LiveModel("force", load_model(force_model), instruments)
        assert model.get_readout(0).stale
        for chunk in make_rolling_chunks(instruments.track, 2):
            model.push_chunk(chunk)
    assert not model.get_readout(20_000).stale
    late = model.get_readout(50_000)
    assert late.stale and late.text == "stale" and late.latest == {"status": "stale"}


def test_a_model_that_falls_behind_drops_samples_and_blocks_nothing(force_model):
    with Simulation(
        make_small_settings()
    ).open_instruments() as simulated:  # On hardware, a model has its own thread.
        instruments = Instruments(
            simulated.settings, simulated.clock, simulated.machine, simulated.daq, simulated.track
        )
    model, release = LiveModel("force", load_model(force_model), instruments), threading.Event()
    model.publish = lambda records: release.wait()
    for chunk in make_rolling_chunks(instruments.track, 5):
        model.push_chunk(chunk)
    assert model.dropped_sample_count > 20_000 and model.get_readout(50_000).stale
    release.set()
    model.close()


def test_a_model_that_fails_does_not_disturb_the_run(run, force_model, mocker):
    mocker.patch("rig.telemetry.live_model.Block", side_effect=MemoryError("out of memory"))
    trial = run(single_take, models=[force_model])
    assert trial.takes[0].trainable and "force.model failed (out of memory)" in join_event_texts(
        trial, "warning"
    )


def test_a_model_that_does_not_fit_the_rig_is_refused(run, force_model, tmp_path):
    with pytest.raises(RefusedError, match="needs a signal"):
        run(single_take, rig=make_small_settings(daq=None), models=[force_model])
    assert not (tmp_path / "campaign").exists()
