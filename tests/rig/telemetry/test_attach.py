import pytest

from rig.control.messages import Command
from rig.jobs import detached
from rig.telemetry.attach import find_active_runs
from tests.rig.rigs import KGF, wait_until


@pytest.mark.realtime
def test_another_process_finds_observes_and_commands_a_run(script, tmp_path):
    path = script(
        "rig.note(rig.ask('Ready?'))\nrig.reach(load=200 * u.kgf, pressure=2 * u.bar)\nrig.hold(1 * u.hour)"
    )
    started = detached.start(path, tmp_path / "out", simulate=True, pace=20, operator="--night shift")
    try:
        (run,) = find_active_runs(tmp_path)
        prompt = wait_until(lambda: run.read_status() and run.read_status().prompt)
        (tmp_path / "out/runs/run001/live/commands/truncated.json").write_text('{"action": "st')
        run.send(Command("answer", "too late", prompt.number + 1))
        run.send(Command("answer", "yes", prompt.number))
        wait_until(lambda: run.read_status().step.startswith("hold"))
        status, waveform = run.read_status(), wait_until(run.read_waveform)
        assert status.signals["load"].measured == pytest.approx(200 * KGF, rel=0.05)
        assert status.operator == "--night shift" and "yes" in [event.text for event in status.events]
        assert (
            len(waveform.values) == len(waveform.track.channels)
            and 10_000 < waveform.values.shape[1] < 25_000
        )
    finally:
        started.send(Command("stop"))
    assert wait_until(lambda: run.read_status().outcome) == "stopped" and run.read_status().state == "at rest"
    wait_until(lambda: not find_active_runs(tmp_path))
