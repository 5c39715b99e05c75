"""Checks a rig at rest for what a run will need. It only reads: no command is sent."""

from collections.abc import Callable
from contextlib import closing

from acquisition.daq.interface import Daq
from acquisition.errors import TirerigError
from rig.clock import Clock
from rig.machine.doctor.daq import check_daq
from rig.machine.doctor.finding import Finding
from rig.machine.doctor.links import check_link
from rig.machine.doctor.machine import check_machine, check_rig_file
from rig.machine.interface import Machine
from rig.machine.remote import RemoteLink
from rig.settings import Settings


def examine_rig(
    settings: Settings,
    clock: Clock,
    connect: Callable[[], Machine],
    connect_daq: Callable[[], Daq],
    open_link: Callable[[str], RemoteLink] | None = None,
) -> list[Finding]:
    """Return every finding. A part that fails does not prevent the checks of the others."""
    findings: list[Finding] = []
    machine_values: dict[str, float] = {}
    are_links_open = True
    for name in settings.links:
        try:
            findings += check_link(settings, name, clock, open_link) if open_link else ()
        except TirerigError as error:
            findings.append(Finding("FAILED", name, str(error)))
            are_links_open = False
    if are_links_open:
        try:
            with closing(connect()) as machine:
                machine_values, machine_findings = check_machine(settings, machine, clock)
            findings += machine_findings
        except TirerigError as error:
            findings.append(Finding("FAILED", "machine", str(error)))
    findings += check_rig_file(settings)
    if settings.daq:
        try:
            findings += check_daq(settings, connect_daq(), machine_values)
        except TirerigError as error:
            findings.append(Finding("FAILED", "daq", str(error)))
    return findings
