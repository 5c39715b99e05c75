"""A process that stops the machine if the controller dies or freezes.

It has its own connection to each link of an axis. If a link takes only one, see `rig.safety.shared_link`.
"""

import contextlib
import sys
import threading
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from enum import Enum, auto
from pathlib import Path

from acquisition.errors import RefusedError, TirerigError
from rig.child_process import ChildProcess, Connection, close_output
from rig.clock import RealClock
from rig.machine import open_link
from rig.machine.composite import CompositeMachine
from rig.machine.instruments import CYCLE_S
from rig.machine.interface import Reading
from rig.machine.link import Link
from rig.safety.locks import lock_rig
from rig.safety.rest import STOPPED_AXES, describe_motion
from rig.safety.shared_link import ForwardedLink, LinkServer, ReportingLink, SharedLink
from rig.safety.stops import StopSequence
from rig.settings import Settings

START_TIMEOUT_S = 60.0  # for a child process on a busy PC
LATE_WRITE_WATCH_S = 120.0
_KEEPALIVE_S = 1.0  # An idle connection may be dropped unnoticed.
_HANDOVER_TIMEOUT_S = 3.0

Reporter = Callable[[Settings, Path, str, str, bool], None]
"""Records a guard's action: the settings, the campaign, the run, a text, and whether rest is confirmed."""


class _Message(Enum):
    HEARTBEAT = auto()
    DISMISSED = auto()


class Guard:
    """The controller's end. The guard starts to watch at the first heartbeat."""

    def __init__(self, settings: Settings, reporter: Reporter) -> None:
        self._child = ChildProcess("rig.safety.guard:run_guard")
        self._child.send((settings, reporter))
        self._settings = settings
        self._identities: dict[str, str] | None = None  # Of the shared links, once the guard is ready.
        self._is_closed = False

    @property
    def is_alive(self) -> bool:
        return self._child.is_alive

    def wait_until_ready(self) -> dict[str, str]:
        """Return the identity of each link that the guard holds for the controller."""
        if self._identities is None:
            try:
                reply = self._child.read_message(START_TIMEOUT_S)
            except EOFError:
                reply = "its process ended."
            if not isinstance(reply, dict):
                cause = reply or "it does not answer."
                raise RefusedError(f"The guard process cannot watch the machine: {cause}")
            self._identities = reply
        return self._identities

    def open_link(self, name: str) -> Link:
        """Return the controller's end of one of the rig's links."""
        settings = self._settings
        if name not in _list_axis_links(settings):
            return open_link(settings, name)
        if not settings.links[name].is_exclusive:
            return ReportingLink(self._child, settings, name)
        identity = self.wait_until_ready()[name]
        return ForwardedLink(self._child, settings, name, identity, lambda: self._is_closed)

    def set_run(self, campaign_directory: Path, run: str) -> None:
        self._child.send((campaign_directory, run))

    def send_heartbeat(self) -> None:
        self._child.send(_Message.HEARTBEAT)

    def end_supervision(self, *, at_rest: bool, late_write_possible: bool) -> None:
        """End the heartbeat. Unless `at_rest`, the guard now stops the machine."""
        self.send_heartbeat()
        if at_rest:
            self._child.send(_Message.DISMISSED)
        self.close(5.0 if at_rest and not late_write_possible else 0.5)

    def close(self, exit_timeout_s: float = 0.5) -> None:
        self._is_closed = True
        self._child.close(exit_timeout_s)


def _list_axis_links(settings: Settings) -> list[str]:
    return list(dict.fromkeys(axis.link for axis in settings.axes.values() if not axis.is_manual))


def run_guard(controller: Connection) -> None:
    """Entry point of the guard process."""
    try:
        settings, reporter = controller.read_message(None)
        with lock_rig(settings, "next-guard", _HANDOVER_TIMEOUT_S):  # See `_is_next_guard_waiting`.
            lock = lock_rig(settings, "guard", _HANDOVER_TIMEOUT_S)
        with lock, ExitStack() as stack:
            links: dict[str, Link] = {}
            for name in _list_axis_links(settings):
                links[name], link_settings = open_link(settings, name), settings.links[name]
                if link_settings.is_exclusive:
                    links[name] = SharedLink(links[name], link_settings.timeout_s)
                stack.callback(links[name].close)
            _GuardProcess(controller, settings, reporter, links).run()
    except TirerigError as error:
        controller.send(str(error))
    except EOFError:  # The controller ended before its first heartbeat, so nothing has moved.
        pass


class _GuardProcess:
    """It is also the machine's `Operator`: an axis that is set by hand gets an alarm, and no answer."""

    def __init__(
        self, controller: Connection, settings: Settings, reporter: Reporter, links: Mapping[str, Link]
    ) -> None:
        self._settings, self._reporter = settings, reporter
        self._clock = RealClock()
        self._machine = CompositeMachine(settings, links, self._clock, self)
        self._shared_links = {name: link for name, link in links.items() if isinstance(link, SharedLink)}
        self._controller = LinkServer(controller, self._shared_links)
        self._run: tuple[Path, str] = (Path(), "")
        self._cause = ""
        controller.send({name: link.identity for name, link in self._shared_links.items()})  # It is ready.

    def run(self) -> None:
        while not isinstance(message := self._controller.inbox.read_message(_KEEPALIVE_S), _Message):
            self._run = message or self._run
            self._machine.read()
        cause = self._watch_heartbeat(message)
        for link in self._shared_links.values():
            link.is_taken_over = True
        if cause:
            self._stop_machine(cause)
        if self._controller.late_write_possible or self._machine.late_write_possible:
            self._watch_for_late_write()

    def ask(self, name: str, text: str, answer: Callable[[str], None]) -> None:
        pass

    def raise_alarm(self, text: str) -> None:
        """Report on a thread, because a full pipe or a hung disk must not delay the stop."""
        threading.Thread(target=self._report_action, args=(f"{self._cause} {text}", False)).start()

    def _watch_heartbeat(self, message: _Message | None) -> str:
        """Return why the machine must be stopped, or "" if the guard is dismissed."""
        timeout_s, read_s = self._settings.interlocks.watchdog_s, self._clock.get_time_s()
        try:
            while message and message is not _Message.DISMISSED:
                if self._clock.get_time_s() - read_s > _KEEPALIVE_S:
                    self._machine.read()
                    read_s = self._clock.get_time_s()
                message = self._controller.inbox.read_message(timeout_s)
        except EOFError:
            return "The controller has ended without a confirmed stop."
        return "" if message else f"The controller has sent no heartbeat for {timeout_s:g} s."

    def _watch_for_late_write(self) -> None:
        """Stop any motion for `LATE_WRITE_WATCH_S`, or until the panel or the next run takes control."""
        close_output()  # A reader of the run's output must not wait for the end of the watch.
        end_s = self._clock.get_time_s() + LATE_WRITE_WATCH_S
        while self._clock.get_time_s() < end_s and not self._is_next_guard_waiting():
            reading = self._read_next()
            if reading.local:
                return
            is_moving = not reading.errors.keys() & STOPPED_AXES and describe_motion(reading, self._settings)
            if is_moving and (motion := describe_motion(self._read_next(), self._settings)):
                self._stop_machine(f"The machine moved after the run had ended ({motion}).")

    def _is_next_guard_waiting(self) -> bool:
        try:
            with lock_rig(self._settings, "next-guard"):
                return False
        except RefusedError:
            return True

    def _stop_machine(self, cause: str) -> None:
        self._cause = cause
        limits = {name: self._settings.axes[name].max.value for name in STOPPED_AXES}
        stop = StopSequence(
            self._machine, self._settings, self._clock, self._read_next, self.raise_alarm, limits
        )
        if unconfirmed_steps := stop.latch_axes(shut_air=True, manual_timeout_s=0.0):
            result = f"STOP NOT CONFIRMED ({', '.join(unconfirmed_steps)}). Go to the machine."
        else:
            result = "The machine is at rest."
        self._report_action(f"{cause} The guard took over. {result}", not unconfirmed_steps)
        stop.rest_further_axes(self._read_next())

    def _read_next(self) -> Reading:
        self._clock.sleep_until(self._clock.get_time_s() + CYCLE_S)
        return self._machine.read()

    def _report_action(self, text: str, at_rest: bool) -> None:
        with contextlib.suppress(OSError, TirerigError):  # The guard goes on without a disk.
            self._reporter(self._settings, *self._run, text, at_rest)
        with contextlib.suppress(OSError, ValueError):
            print(f"\aALARM: {text}", file=sys.stderr, flush=True)
