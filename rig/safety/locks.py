"""Gives one run at a time the use of a rig."""

from contextlib import ExitStack

from acquisition.errors import RefusedError
from rig.machine.locks import lock_address
from rig.settings import Settings


def lock_rig(settings: Settings, role: str, timeout_s: float = 0.0) -> ExitStack:
    """Lock each of the rig's addresses for `role`, until the returned stack is closed."""
    addresses = {link.address.casefold() for link in settings.links.values()}
    if settings.daq:
        addresses.add(f"{settings.daq.server}/{settings.daq.device}")
    with ExitStack() as locks:
        try:
            for address in sorted(addresses):
                locks.enter_context(lock_address(address, role, timeout_s))
        except TimeoutError:
            message = f"Another run holds this rig: its {role} is still active. Wait for it to end."
            raise RefusedError(message) from None
        return locks.pop_all()
