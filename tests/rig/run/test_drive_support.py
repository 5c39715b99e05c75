"""A drive on the served simulator, through the real client libraries and on the wall clock."""

import time

import pytest

from acquisition.errors import RefusedError
from rig.jobs import running
from rig.jobs.instruments import simulate
from rig.machine.modbus import ModbusSession
from tests.rig.rigs import KMH

pytestmark = pytest.mark.realtime

FREEZING_MODEL = """
    import psutil
    def model(reading):
        if reading.time > 2.5 * u.s and not rig.is_dry_run:
            psutil.Process().suspend()
        return {"speed": 8 * u.kph}
    rig.drive(model, 10 * u.s, rate=rate)
"""


def test_a_rate_past_the_links_is_refused_before_motion(script, tmp_path, mocker):
    read = ModbusSession.read
    mocker.patch.object(ModbusSession, "read", lambda session: time.sleep(0.012) or read(session))
    with simulate(tmp_path / "rig", link="modbus") as served:
        with pytest.raises(RefusedError, match=r"line 10: rate is 100 Hz, but the machine's link takes"):
            running.run(
                script(FREEZING_MODEL, "rate=100 * u.Hz"), tmp_path / "out", rig=served.rig_file, yes=True
            )
        assert served.plant.state.at_rest and not (tmp_path / "out").exists()


def test_a_frozen_model_ends_at_rest_without_the_watchdog(script, tmp_path):
    speeds_m_s = []
    with simulate(tmp_path / "rig", link="modbus") as served:
        served.plant.watchers.append(lambda state: speeds_m_s.append(state.speed_m_s))
        with pytest.raises(running.RunFailedError, match="gave no answer for 1 s") as failure:
            running.run(
                script(FREEZING_MODEL, "rate=10 * u.Hz"), tmp_path / "out", rig=served.rig_file, yes=True
            )
        assert served.plant.state.at_rest and "watchdog" not in [name for _, name in served.plant.events]
    assert max(speeds_m_s) / KMH == pytest.approx(8, abs=0.3)
    assert failure.value.run.trip == "script" and failure.value.run.drives[0].missed_count >= 9
