"""Connections to a real rig's machine and DAQ. Neither ever falls back to the simulator."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from importlib import import_module
from typing import TYPE_CHECKING

from acquisition.errors import RefusedError, import_extra

if TYPE_CHECKING:  # The drivers' libraries are slow to import.
    from acquisition.daq.interface import Daq
    from rig.clock import Clock
    from rig.machine.interface import Machine, Operator
    from rig.machine.link import Link
    from rig.machine.remote import RemoteLink
    from rig.settings import Settings

_DAQ_TRIAL_S = 0.02
_SESSION_CLASSES = {"scpi": "ScpiSession", "modbus": "ModbusSession", "opcua": "OpcUaSession"}  # By module.


def connect(
    settings: Settings,
    clock: Clock,
    operator: Operator | None = None,
    link_opener: Callable[[str], Link] | None = None,
) -> Machine:
    """Open and identify every link, which moves nothing. A link that does not reply is refused."""
    from rig.machine.composite import CompositeMachine

    with ExitStack() as stack:
        links: dict[str, Link] = {}
        for name in settings.links:
            links[name] = link_opener(name) if link_opener else open_link(settings, name)
            stack.callback(links[name].close)
        machine = CompositeMachine(settings, links, clock, operator)
        machine.poll_sensors_in_background()
        stack.pop_all()
    return machine


def open_link(settings: Settings, name: str) -> RemoteLink:
    """Open one link of the rig file, and poll it once."""
    from rig.machine.interface import MachineError
    from rig.machine.remote import RemoteLink

    link = settings.links[name]
    if link.TABLE == "opcua":
        import_extra("asyncua", "opcua")
    session_class = getattr(import_module(f"rig.machine.{link.TABLE}"), _SESSION_CLASSES[link.TABLE])
    try:
        return RemoteLink(link, settings.get_conversions(link), partial(session_class, link))
    except MachineError as error:
        raise RefusedError(
            f"Link {name} ({link.address}): {error}. Check the cable, the machine's power and "
            f"[{link.TABLE}.{name}] in the rig file."
        ) from None


def connect_daq(settings: Settings) -> Daq:
    """Return the rig's DAQ, not yet started. A short trial refuses a missing driver, device or channel."""
    from acquisition.daq.interface import DaqLostError, acquire_samples
    from acquisition.daq.ni_daq import NiDaq

    if not settings.daq:
        raise RefusedError("The rig file has no [daq].")
    daq = NiDaq(settings.daq.device, settings.daq.inputs, settings.daq.rate_hz, settings.daq.server)
    try:
        acquire_samples(daq, _DAQ_TRIAL_S)
    except DaqLostError as error:
        raise RefusedError(str(error)) from None
    return daq
