"""Windows job objects and console events, during a real run against the served simulator."""

import sys
from itertools import takewhile

import pytest

from tests.rig.rigs import KGF, wait_until
from tests.rig.safety import test_real_time
from tests.rig.safety.test_real_time import ROLL, start_run  # noqa: F401
from tests.support import windows_only

pytestmark = [pytest.mark.realtime, windows_only]

BREAKAWAY_OK, SILENT_BREAKAWAY_OK, KILL_ON_JOB_CLOSE = 0x800, 0x1000, 0x2000

ENTER_JOB = """
job, limits = ctypes.c_void_p(kernel32.CreateJobObjectW(None, None)), (ctypes.c_uint32 * 36)()
limits[4] = {flags}  # LimitFlags in JOBOBJECT_EXTENDED_LIMIT_INFORMATION
assert kernel32.SetInformationJobObject(job, 9, limits, ctypes.sizeof(limits))
assert kernel32.AssignProcessToJobObject(job, ctypes.c_void_p(-1))
"""

# To close a console, Windows calls CtrlRoutine on a new thread, and ends the process on return or timeout.
CLOSE_CONSOLE = """
def close_console():
    while not os.path.exists({trigger!r}):
        time.sleep(0.05)
    threading.Timer({timeout_s}, os._exit, [9]).start()
    ctypes.windll.kernelbase.CtrlRoutine(2)
    os._exit(9)

threading.Thread(target=close_console, daemon=True).start()
"""


@pytest.fixture
def start_after(start_run, monkeypatch):  # noqa: F811
    """Start a run on a machine without a watchdog, in a process that first executes `setup_code`."""

    def start_process(setup_code, body=ROLL + "rig.hold(60 * u.s)"):
        imports = "import ctypes, os, threading, time\nfrom rig.cli import main\n"
        program = f"{imports}kernel32 = ctypes.windll.kernel32\n{setup_code}\nmain()"
        monkeypatch.setattr(test_real_time, "COMMAND", [sys.executable, "-c", program])
        running = start_run(body, watchdog=False)
        wait_until(lambda: running.plant.state.load_n > 190 * KGF or running.process.poll() is not None)
        return running

    return start_process


@pytest.mark.parametrize("breakaway", [BREAKAWAY_OK, SILENT_BREAKAWAY_OK])
def test_the_guard_survives_the_controllers_job_object(start_after, breakaway):
    running = start_after(ENTER_JOB.format(flags=KILL_ON_JOB_CLOSE | breakaway))
    running.process.kill()  # It holds the job's only handle.
    record = running.wait_for_confirmed_rest()
    assert record.outcome == "interrupted"
    assert not [event for event in record.events if "job object" in event.text]


def test_a_job_object_that_forbids_breakaway_is_reported_first(start_after):
    record = start_after(ENTER_JOB.format(flags=KILL_ON_JOB_CLOSE), ROLL).wait_for_end()
    assert record.outcome == "done"
    before_motion = takewhile(lambda event: event.level == "warning", record.events)
    assert any("The guard cannot leave the Windows job object" in event.text for event in before_motion)


@pytest.mark.parametrize(("timeout_s", "outcome"), [(30, "stopped"), (0.5, "interrupted")])
def test_closing_the_window_stops_gently_and_the_guard_finishes(start_after, tmp_path, timeout_s, outcome):
    running = start_after(CLOSE_CONSOLE.format(trigger=str(tmp_path / "close"), timeout_s=timeout_s))
    (tmp_path / "close").touch()
    record = running.wait_for_confirmed_rest()
    assert record.outcome == outcome
    assert ("shut_air" in [name for _, name in running.plant.events]) == (outcome == "interrupted")
    assert any("closing the window" in event.text for event in record.events)
