"""Starts a run in its own process, which continues if the caller exits."""

import subprocess
import time
import uuid
from typing import Any

from acquisition.campaign import PathInput
from acquisition.errors import FailedError, RefusedError, TirerigError
from rig.child_process import ChildProcess, Connection
from rig.scripting.dry_run import Plan
from rig.telemetry.attach import AttachedRun
from rig.telemetry.status import Status

_STATUS_TIMEOUT_S = 10.0
_STATUS_POLL_INTERVAL_S = 0.02


def start(protocol: PathInput | Plan, out: PathInput, **options: Any) -> AttachedRun:
    """Call `rig.jobs.running.run` with `options`, confirmed, in the background.

    Its prompts wait for a console's answer. Returns once the run has started, and raises `RefusedError` if
    it was refused.
    """
    child = ChildProcess(f"{__name__}:execute_run", stderr=subprocess.DEVNULL)
    try:
        child.send({"protocol": protocol, "out": out, **options})
        reply = child.read_message(None)
    except EOFError:
        raise FailedError("The run's process ended before the run had started.") from None
    finally:
        child.close(0)
    if isinstance(reply, TirerigError):
        raise reply
    attached, deadline_s = AttachedRun(out, reply), time.monotonic() + _STATUS_TIMEOUT_S
    while not attached.read_status() and time.monotonic() < deadline_s:
        time.sleep(_STATUS_POLL_INTERVAL_S)
    return attached


def execute_run(parent: Connection) -> None:
    """Entry point of the child. Its first message is the run's name, or the error that prevented the run."""
    from rig.jobs import running
    from rig.scripting.script_process import prestart_process

    prestart_process()
    arguments: dict[str, Any] = parent.read_message(None)
    run_names: set[str] = set()

    def report_start(status: Status) -> None:
        if status.run not in run_names:
            run_names.add(status.run)
            parent.send(status.run)

    try:
        running.run(**arguments, yes=True, ticket=uuid.uuid4().hex, watch=report_start)
    except running.RunFailedError as error:
        parent.send(error.run.run)
    except Exception as error:
        parent.send((RefusedError if isinstance(error, RefusedError) else FailedError)(str(error)))
