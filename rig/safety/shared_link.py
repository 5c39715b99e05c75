"""How the controller and the guard share the links of the axes.

The guard holds a link that takes one connection, and executes the controller's calls. So it can stop the
machine at once when the controller dies or freezes, and is the only writer. On any other link each has its
own connection, and the controller tells the guard while a write is unanswered.
"""

import contextlib
import threading
from collections.abc import Callable, Mapping
from typing import NamedTuple

from acquisition.errors import RefusedError
from rig.child_process import ChildProcess, Connection, Inbox
from rig.machine import open_link
from rig.machine.interface import CommandRefusedError, LinkError, MachineError
from rig.machine.link import Link
from rig.settings import Settings
from rig.settings.links import RELEASE_COMMANDS, STOP_COMMANDS

_WAIT_SLICE_S = 0.05
_REPLY_MARGIN_S = 0.5


class _Request(NamedTuple):
    link_name: str
    command: str = ""  # Empty for a poll.
    value: float = 0.0


class _Reply(NamedTuple):
    result: Mapping[str, float] | MachineError | None
    late_write_possible: bool


class _WriteStatus(NamedTuple):
    link_name: str
    is_unanswered: bool


class SharedLink:
    """The guard's end. Its own thread uses it as a `Link`, and another serves the controller."""

    def __init__(self, link: Link, timeout_s: float) -> None:
        self.identity, self.commands = link.identity, link.commands
        self.is_taken_over = False  # The guard now commands the machine.
        self._link, self._timeout_s = link, timeout_s
        self._lock = threading.Lock()
        self._last_values: Mapping[str, float] | None = None

    @property
    def late_write_possible(self) -> bool:
        return self._link.late_write_possible

    def read(self) -> Mapping[str, float]:
        if self._last_values is not None and not self.is_taken_over:  # The controller keeps the link alive.
            return self._last_values
        with self._lock:
            return self._link.read()

    def write(self, command: str, value: float = 0.0) -> None:
        with self._lock:
            self._link.write(command, value)

    def close(self) -> None:
        with self._lock:
            self._link.close()

    def execute_request(self, command: str, value: float) -> Mapping[str, float] | None:
        if not self._lock.acquire(timeout=self._timeout_s):
            raise LinkError("the guard is waiting for its answer")
        try:
            if not command:
                self._last_values = self._link.read()
                return self._last_values
            is_motion = value and command.removeprefix("set_") in STOP_COMMANDS
            if self.is_taken_over and (is_motion or command in RELEASE_COMMANDS.values()):
                raise CommandRefusedError("the guard has stopped the machine")
            self._link.write(command, value)
            return None
        finally:
            self._lock.release()


class LinkServer:
    """Answers the controller's link requests on a thread, and puts its other messages into `inbox`."""

    def __init__(self, controller: Connection, links: Mapping[str, SharedLink]) -> None:
        self._controller, self._links = controller, links
        self._unanswered_writes: dict[str, bool] = {}
        self.inbox = Inbox()
        threading.Thread(target=self._serve_requests, name="link server", daemon=True).start()

    @property
    def late_write_possible(self) -> bool:
        """Whether the controller has a write that was never answered, or is still waiting for one."""
        return True in list(self._unanswered_writes.values())

    def _serve_requests(self) -> None:
        try:
            while True:
                message = self._controller.read_message(None)
                if isinstance(message, _Request):
                    self._controller.send(self._execute_request(message))
                elif isinstance(message, _WriteStatus):
                    self._unanswered_writes[message.link_name] = message.is_unanswered
                else:
                    self.inbox.put(message)
        except EOFError:
            pass
        finally:  # Also after an unexpected error, so that the guard stops the machine.
            self.inbox.put(EOFError)

    def _execute_request(self, request: _Request) -> _Reply:
        link = self._links[request.link_name]
        try:
            return _Reply(link.execute_request(request.command, request.value), link.late_write_possible)
        except MachineError as error:
            return _Reply(error, link.late_write_possible)


class ReportingLink:
    """The controller's own connection. If it dies during a write, the guard knows that this may act late."""

    def __init__(self, guard: ChildProcess, settings: Settings, name: str) -> None:
        self._guard, self._name, self._link = guard, name, open_link(settings, name)
        self.identity, self.commands = self._link.identity, self._link.commands

    @property
    def late_write_possible(self) -> bool:
        return self._link.late_write_possible

    def read(self) -> Mapping[str, float]:
        return self._link.read()

    def write(self, command: str, value: float = 0.0) -> None:
        if not self._link.can_undo_stop(command):
            self._link.write(command, value)
            return
        self._guard.send(_WriteStatus(self._name, True))
        try:
            self._link.write(command, value)
        finally:
            self._guard.send(_WriteStatus(self._name, self._link.late_write_possible))

    def close(self) -> None:
        self._link.close()


class ForwardedLink:
    """The controller's end. If the guard dies or freezes, this ends it and connects directly."""

    def __init__(
        self, guard: ChildProcess, settings: Settings, name: str, identity: str, is_closed: Callable[[], bool]
    ) -> None:
        self.identity, self.commands = identity, settings.links[name].write.keys()
        self._guard, self._settings, self._name, self._is_closed = guard, settings, name, is_closed
        self._direct_link: Link | None = None
        self._is_write_unanswered = False

    @property
    def late_write_possible(self) -> bool:
        return self._is_write_unanswered or bool(self._direct_link and self._direct_link.late_write_possible)

    def read(self) -> Mapping[str, float]:
        reply = self._forward_request(_Request(self._name))
        return reply.result if reply else self._get_direct_link().read()  # type: ignore[return-value]

    def write(self, command: str, value: float = 0.0) -> None:
        if not self._forward_request(_Request(self._name, command, value)):
            self._get_direct_link().write(command, value)

    def close(self) -> None:
        if self._direct_link:
            self._direct_link.close()

    def _forward_request(self, request: _Request) -> _Reply | None:
        """Return None if there is no guard any more."""
        if self._is_closed():
            raise LinkError("the run has ended")
        if not self._guard.is_alive:
            return None
        self._guard.send(request)
        if not (reply := self._wait_for_reply()):
            self._is_write_unanswered |= bool(request.command)
            self._guard.kill_process_tree()
            return None
        self._is_write_unanswered |= reply.late_write_possible
        if isinstance(reply.result, MachineError):
            raise reply.result
        return reply

    def _wait_for_reply(self) -> _Reply | None:
        """Waits are counted, not timed: after a freeze of this process, the reply is yet to be read."""
        # The guard may wait for its lock, an attempt, a new connection and a second attempt.
        timeout_s = 4 * self._settings.links[self._name].timeout_s + _REPLY_MARGIN_S
        with contextlib.suppress(EOFError):
            for _ in range(round(timeout_s / _WAIT_SLICE_S)):
                if isinstance(reply := self._guard.read_message(_WAIT_SLICE_S), _Reply):
                    return reply
        return None

    def _get_direct_link(self) -> Link:
        try:
            self._direct_link = self._direct_link or open_link(self._settings, self._name)
        except RefusedError as error:
            raise LinkError(str(error).rstrip(".")) from None
        return self._direct_link
