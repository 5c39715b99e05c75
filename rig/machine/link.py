"""The interface of a link's driver, and the last known values of a link with their ages."""

import threading
from collections.abc import Collection, Mapping
from math import isfinite, nan
from typing import NamedTuple, Protocol

from rig.clock import Clock
from rig.machine.interface import LinkError, MachineError
from rig.settings.links import LIFE

_BACKGROUND_POLL_INTERVAL_S = 0.05


class Link(Protocol):
    """Named values and commands in SI. Its calls raise `MachineError`, and no other exception."""

    identity: str  # Contains SIMULATED if the instrument is the simulator.

    @property
    def late_write_possible(self) -> bool:
        """Whether a write that could undo a stop has gone unanswered."""

    @property
    def commands(self) -> Collection[str]:
        """The commands that the instrument has."""

    def read(self) -> Mapping[str, float]:
        """Return every value by name: 0 or 1 for a flag, and NaN for one that was not measured."""

    def write(self, command: str, value: float = 0.0) -> None:
        """Return once the instrument has confirmed the command."""

    def close(self) -> None:
        """This never raises."""


class LinkState(NamedTuple):
    values: Mapping[str, float]  # The last finite value of each name.
    alive_at_s: float  # When the link last replied with a changed life counter, if it has one.
    valid_at_s: Mapping[str, float]  # For each name that is now NaN, when it was last fresh.
    errors: Mapping[str, str]


class PolledLink:
    """A link whose `state` is replaced whole by each poll, so that any thread can read it."""

    def __init__(self, name: str, link: Link, value_names: Collection[str], clock: Clock) -> None:
        self.name, self.link = name, link
        self.state = LinkState(dict.fromkeys(value_names, nan), clock.get_time_s(), {}, {})
        self.is_reachable = True
        self._clock = clock
        self._closed = threading.Event()
        self._thread: threading.Thread | None = None

    def poll_in_background(self) -> None:
        """Poll on a thread from now on, so that a slow or dead instrument cannot delay the caller."""
        self._poll_once()
        self._thread = threading.Thread(target=self._poll_until_closed, name="link poller", daemon=True)
        self._thread.start()

    def update(self) -> None:
        if not self._thread:
            self._poll_once()

    def write(self, command: str, value: float = 0.0) -> None:
        try:
            self.link.write(command, value)
        except MachineError as error:
            raise type(error)(f"Link {self.name}, {command}: {error}.") from None

    def close(self) -> None:
        self._closed.set()
        if not self._thread:
            self.link.close()

    def _poll_until_closed(self) -> None:
        while not self._closed.wait(_BACKGROUND_POLL_INTERVAL_S):
            self._poll_once()
        self.link.close()

    def _poll_once(self) -> None:
        previous = self.state
        try:
            values = self.link.read()
        except MachineError as error:
            self.is_reachable = not isinstance(error, LinkError)
            self.state = previous._replace(
                errors=dict.fromkeys(previous.values, f"Link {self.name}: {error}.")
            )
            return
        self.is_reachable = True
        life = values.get(LIFE)
        is_alive = life is None or (isfinite(life) and life != previous.values[LIFE])
        alive_at_s = self._clock.get_time_s() if is_alive else previous.alive_at_s
        if isfinite(sum(values.values())):
            self.state = LinkState(values, alive_at_s, {}, {})
            return
        invalid = [name for name, value in values.items() if not isfinite(value)]
        self.state = LinkState(
            {**values, **{name: previous.values[name] for name in invalid}},
            alive_at_s,
            {name: previous.valid_at_s.get(name, previous.alive_at_s) for name in invalid},
            {name: f"Link {self.name} has no reading of {name}." for name in invalid},
        )
