import pytest

from acquisition.errors import RefusedError
from rig import settings
from rig.jobs.instruments import simulate
from rig.safety.rest import confirm_rest

pytestmark = pytest.mark.realtime


def test_rest_is_confirmed_only_by_fresh_feedback(tmp_path):
    with simulate(tmp_path) as served:
        rig = settings.load_settings(served.rig_file)
        assert confirm_rest(rig) == frozenset()
        assert not served.plant.events  # No command was sent.
        served.plant.set_directly("speed", 5.0)
        with pytest.raises(RefusedError, match=r"not at rest \(the speed is"):
            confirm_rest(rig)
        served.plant.set_directly("speed", 0.0, is_immediate=True)
        served.plant.inject_fault("frozen")
        with pytest.raises(RefusedError, match="no reading of load"):
            confirm_rest(rig)
