"""What a drive needs from the rest of the run: a free address, a fast enough link, and the estimates."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from contextlib import suppress

import numpy as np

from acquisition.errors import RefusedError
from acquisition.units import N_PER_KGF
from rig.endpoints import UdpAddress, parse_address
from rig.machine.instruments import Instruments
from rig.machine.interface import MachineError
from rig.scripting.dry_run import Plan
from rig.scripting.executor import add_source_location
from rig.telemetry.status import Readout

_PROBE_COUNT = 15
_MAX_LINK_FRACTION = 0.8  # of a period; the rest is for the model


def check_drive_addresses(plan: Plan) -> None:
    """Refuse a UDP port or a CAN bus that a drive could not open. Each is opened and closed again."""
    for text, line in {drive.address: drive.line for drive in reversed(plan.drives) if drive.address}.items():
        try:
            address = parse_address(text)
            with address.open_socket(listen=True) if isinstance(address, UdpAddress) else address.open_bus():
                pass
        except RefusedError as error:
            raise RefusedError(add_source_location(plan.call.snapshot, line, error)) from None


def check_drive_rates(plan: Plan, instruments: Instruments) -> None:
    """Refuse a rate that the links cannot hold. The machine is at rest, so a zero setpoint moves nothing."""
    if not plan.drives or instruments.uses_virtual_clock:
        return
    machine = instruments.machine

    def measure_time_s(request: Callable[[], object]) -> float:
        """Return the lower quartile, which is the link's time and not that of a briefly busy PC."""
        times_s = [instruments.clock.get_time_s()]
        for _ in range(_PROBE_COUNT):
            with suppress(MachineError):  # A latched machine may refuse it, which takes as long.
                request()
            times_s.append(instruments.clock.get_time_s())
        return float(np.percentile(np.diff(times_s), 25))

    read_s = write_s = measure_time_s(machine.read)
    if name := next((name for name in ("speed", "load") if name not in machine.manual_axes), None):
        write_s = measure_time_s(lambda: machine.send_setpoint(name, 0.0))
    for line, rate_hz, axis_count, _ in plan.drives:
        cycle_s = read_s + write_s * (max(axis_count, 1) + machine.has_watchdog)
        if rate_hz > (max_rate_hz := _MAX_LINK_FRACTION / cycle_s):
            problem = (
                f"rate is {rate_hz:g} Hz, but the machine's link takes {1000 * cycle_s:.1f} ms for a cycle, "
                f"so it holds at most {max_rate_hz:.3g} Hz."
            )
            raise RefusedError(add_source_location(plan.call.snapshot, line, problem))


def select_valid_estimates(readouts: Iterable[Readout]) -> dict[str, float | str]:
    """Return each task's current estimate, unless it is withheld. Of several models, the first counts."""
    estimates: dict[str, float | str] = {}
    for task, latest in {readout.task: readout.latest for readout in reversed(list(readouts))}.items():
        if latest.get("status") == "ok":
            estimates[task] = latest["force_kgf"] * N_PER_KGF if task == "force" else latest["total"]
        elif latest.get("label", "unknown") != "unknown":
            estimates[task] = latest["label"]
    return estimates
