"""A link to a real instrument, with a deadline on every call and no late command where that can be prevented.

PyVISA's timeout bounds neither a connection attempt, nor a write, nor a reply that arrives slowly, and
a late reply is taken for the reply to the next query. So each connection has its own thread. After any
failure the connection is aborted and replaced, and the new one must report the same identity.
"""

import contextlib
import socket
import struct
import sys
import threading
import time
from collections.abc import Callable, Mapping
from concurrent.futures import Future
from math import inf, isnan
from queue import SimpleQueue
from typing import Any, Protocol, TypeVar

from rig.machine.interface import CommandRefusedError, LinkError
from rig.machine.locks import lock_address
from rig.settings.links import (
    FEED_WATCHDOG,
    FLAGS,
    STOP_COMMANDS,
    AddressedPoint,
    Conversion,
    LinkSettings,
    takes_value,
)

_CONNECT_TIMEOUT_S = 4.0  # To load a VISA library, resolve a host name or exchange keys.
_RECONNECT_DELAY_S = 0.1
_MAX_BLOCKED_THREAD_COUNT = 8
_BIT_HEARTBEAT_INTERVAL_S = 0.15  # Longer than a PLC's scan, which could otherwise miss every other edge.
_IDENTITY_CONVERSION = Conversion()

Result = TypeVar("Result")


class Session(Protocol):
    """One connection, which exchanges raw numbers. `abort_io` may be called from any thread.

    It raises `CommandRefusedError` if the connection is still usable. Any other exception ends it.
    """

    def read_identity(self, known_identity: str) -> str:
        """`known_identity` is the result on the first connection, or empty if this is the first."""

    def read(self) -> Mapping[str, float]: ...

    def read_back(self, command: str) -> int:
        """Return the unsigned word that contains the bit of `command`."""

    def write(self, command: str, raw_value: float) -> None: ...

    def abort_io(self) -> None:
        """Without blocking, discard what is not yet transmitted and prevent any further transmission."""

    def close(self) -> None: ...


def configure_socket(connection: socket.socket) -> None:
    """Send at once, and on close reset the connection, so that the kernel never retransmits a command."""
    connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    linger = struct.pack("HH" if sys.platform == "win32" else "ii", 1, 0)
    connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, linger)


def abort_socket(connection: socket.socket) -> None:
    """Reset a connection that `configure_socket` has prepared."""
    with contextlib.suppress(OSError):
        connection.shutdown(socket.SHUT_RD)  # A thread that is blocked on it would delay the close.
    connection.close()


def abort_serial_port(port: Any) -> None:
    """Discard the unsent bytes of a pyserial port, wake its reader, and close it."""
    try:
        port.reset_output_buffer()
        port.cancel_read()
    finally:
        port.close()


class _SessionThread(threading.Thread):
    """The thread that uses a session. It is a daemon, since a library call may block indefinitely."""

    def __init__(self, open_session: Callable[[], Session], known_identity: str, timeout_s: float) -> None:
        """Begin to connect and identify, for at most `timeout_s`."""
        super().__init__(name="instrument", daemon=True)
        self.is_verified = False  # The identity has been compared with the known one.
        self._open_session = open_session
        self._session: Session | None = None
        self._jobs: SimpleQueue[tuple[Callable[[Session], Any], Future[Any]] | None] = SimpleQueue()
        self._is_aborted = False
        self._connect_deadline_s = time.perf_counter() + timeout_s
        self.identity = self.submit_job(lambda session: session.read_identity(known_identity))
        self.start()

    @property
    def has_failed_to_connect(self) -> bool:
        if self.identity.done():
            return self.identity.exception() is not None
        return time.perf_counter() > self._connect_deadline_s

    def submit_job(self, job: Callable[[Session], Result]) -> Future[Result]:
        future: Future[Result] = Future()
        self._jobs.put((job, future))
        return future

    def abort_io(self) -> None:
        self._is_aborted = True
        if self._session:
            with contextlib.suppress(Exception):
                self._session.abort_io()
        self.finish()

    def finish(self) -> None:
        self._jobs.put(None)

    def run(self) -> None:
        for job, future in iter(self._jobs.get, None):
            try:
                self._session = self._session or self._open_session()
                if not self._is_aborted:
                    future.set_result(job(self._session))
            except Exception as error:
                future.set_exception(error)
        if self._session:
            with contextlib.suppress(Exception):
                self._session.close()


def _wait_for_result(future: Future[Result], timeout_s: float) -> Result:
    try:
        return future.result(timeout_s)
    except CommandRefusedError:
        raise
    except Exception as error:  # pyvisa-py raises even a bare Exception.
        raise LinkError(str(error).rstrip(". ") or f"no answer within {timeout_s:g} s") from None


class RemoteLink:
    def __init__(
        self,
        settings: LinkSettings,
        conversions: Mapping[str, Conversion],
        open_session: Callable[[], Session],
    ) -> None:
        self.commands = settings.write.keys()
        self.identity = ""
        self.late_write_possible = False
        self.aborted_connection_count = 0
        self._settings, self._conversions, self._open_session = settings, conversions, open_session
        self._connect_timeout_s = _CONNECT_TIMEOUT_S + 3 * settings.timeout_s
        self._thread: _SessionThread | None = None
        self._old_threads: list[_SessionThread] = []
        self._heartbeat_count, self._heartbeat_at_s = 0, -inf
        self._active_stops: set[str] = set()  # Stop bits that this link has set and not released.
        self._line_lock = contextlib.ExitStack()
        if settings.is_exclusive:  # A second client would disturb the first, or disconnect it.
            try:
                self._line_lock.enter_context(lock_address(settings.address, "link", settings.timeout_s))
            except TimeoutError:
                raise LinkError("it takes one connection, and another tirerig process has that") from None
        try:
            self._connect_first()
        except BaseException:
            self._abort_connection()
            self._line_lock.close()
            raise

    def read(self) -> dict[str, float]:
        return {name: self.convert_raw_value(name, raw) for name, raw in self.read_raw().items()}

    def read_raw(self) -> Mapping[str, float]:
        """Return the numbers as the instrument gives them."""
        return self._run_with_retry(lambda session: session.read())

    def convert_raw_value(self, name: str, raw_value: float) -> float:
        value = self._settings.read[name].decode_value(raw_value)
        if name in FLAGS:
            return value if isnan(value) else float(bool(value))
        return self._conversions.get(name, _IDENTITY_CONVERSION).to_si(value)

    def write(self, command: str, value: float = 0.0) -> None:
        point = self._settings.write[command]
        raw_value: float = point.command_value
        if takes_value(command):
            conversion = self._conversions.get(command.removeprefix("set_"), _IDENTITY_CONVERSION)
            raw_value = point.encode_value(conversion.from_si(value))
        elif command == FEED_WATCHDOG:
            if point.is_single_bit and time.perf_counter() - self._heartbeat_at_s < _BIT_HEARTBEAT_INTERVAL_S:
                return
            self._heartbeat_count, self._heartbeat_at_s = self._heartbeat_count + 1, time.perf_counter()
            raw_value = self._heartbeat_count % (2 if point.is_single_bit else 32768)
        if point.bit is not None:
            self._write_bit(command, int(raw_value))
            return
        can_undo_stop = self.can_undo_stop(command)
        self._run_with_retry(lambda session: session.write(command, raw_value), can_undo_stop=can_undo_stop)

    def can_undo_stop(self, command: str) -> bool:
        """Whether a late delivery of `command` could do so. A write of a bit carries its whole word."""
        is_harmless = command in (FEED_WATCHDOG, *STOP_COMMANDS.values())
        return not is_harmless or self._settings.write[command].bit is not None

    def close(self) -> None:
        if thread := self._thread:
            self._thread = None
            (thread.finish if thread.is_verified else thread.abort_io)()
            thread.join(self._settings.timeout_s)  # The next client may need the only connection.
        self._line_lock.close()

    def read_back(self, command: str) -> int:
        """Return the word that contains the bit of `command`."""
        return self._run_with_retry(lambda session: session.read_back(command))

    def _connect_first(self) -> None:
        """An instrument with one connection may need a moment to notice that its last client has gone."""
        retry_until_s = time.perf_counter() + self._settings.timeout_s * self._settings.is_exclusive
        while True:
            self._thread = thread = _SessionThread(self._open_session, "", self._connect_timeout_s)
            try:
                self.identity = _wait_for_result(thread.identity, self._connect_timeout_s)
                break
            except LinkError:
                if time.perf_counter() > retry_until_s:
                    raise
                self._abort_connection()
                time.sleep(_RECONNECT_DELAY_S)
        thread.is_verified = True
        # With this longer deadline a wrong query fails by the library's timeout, which names the query.
        start_s = time.perf_counter()
        _wait_for_result(thread.submit_job(lambda session: session.read()), self._connect_timeout_s)
        first_poll_s = time.perf_counter() - start_s
        try:
            self.read()
        except LinkError:
            if first_poll_s < self._settings.timeout_s:
                raise
            raise LinkError(
                f"a poll takes {first_poll_s:.2f} s, but timeout is {self._settings.timeout_s:g} s"
            ) from None

    def _write_bit(self, command: str, bit_value: int) -> None:
        """Read the word, change one bit, and write it back.

        The stop bits that this link has set are written again each time, since a gateway's cache or a
        PLC's scan may return the word as it was before.
        """
        point = self._get_addressed_point(command)
        bit_values = {point.bit: bit_value}
        for stop in list(self._active_stops):
            stop_point = self._get_addressed_point(stop)
            if stop_point.memory_cells == point.memory_cells:
                if stop_point.bit == point.bit:
                    self._active_stops.remove(stop)
                bit_values.setdefault(stop_point.bit, stop_point.command_value)
        if command in STOP_COMMANDS.values() and self._settings.is_level_triggered(command):
            self._active_stops.add(command)

        def modify_word(session: Session) -> None:
            deadline_s = time.perf_counter() + self._settings.timeout_s
            word = session.read_back(command)
            for bit, value in bit_values.items():
                assert bit is not None
                word = word & ~(1 << bit) | value << bit
            if time.perf_counter() > deadline_s:  # This process was suspended, so the word is out of date.
                raise TimeoutError
            session.write(command, word)

        self._run_with_retry(modify_word, can_undo_stop=True)

    def _get_addressed_point(self, command: str) -> AddressedPoint:
        point = self._settings.write[command]
        assert isinstance(point, AddressedPoint)
        return point

    def _run_with_retry(self, job: Callable[[Session], Result], *, can_undo_stop: bool = False) -> Result:
        # An idle connection may have been dropped, and a stop must not fail for that. Commands are
        # idempotent, so sending one twice is harmless.
        if self._thread and self._thread.is_verified:
            with contextlib.suppress(LinkError):
                return self._run_once(self._thread, job, can_undo_stop)
        return self._run_once(self._reconnect_session(), job, can_undo_stop)

    def _run_once(
        self, thread: _SessionThread, job: Callable[[Session], Result], can_undo_stop: bool
    ) -> Result:
        try:
            return _wait_for_result(thread.submit_job(job), self._settings.timeout_s)
        except LinkError:
            self.late_write_possible |= can_undo_stop
            self._abort_connection()
            raise

    def _abort_connection(self) -> None:
        if self._thread:
            self._thread.abort_io()
            self._old_threads.append(self._thread)
            self._thread = None
            self.aborted_connection_count += 1

    def _reconnect_session(self) -> _SessionThread:
        """A handshake that outlasts one call's timeout continues, and a later call takes it up."""
        if self._thread and self._thread.has_failed_to_connect:
            self._abort_connection()
        if not self._thread:
            self._old_threads = [thread for thread in self._old_threads if thread.is_alive()]
            if len(self._old_threads) >= _MAX_BLOCKED_THREAD_COUNT:
                raise LinkError(f"{len(self._old_threads)} earlier connections to it are still blocked")
            self._thread = _SessionThread(self._reopen_session, self.identity, self._connect_timeout_s)
        try:
            identity = _wait_for_result(self._thread.identity, self._settings.timeout_s)
        except CommandRefusedError as error:
            raise LinkError(str(error)) from None
        if identity != self.identity:
            self._abort_connection()
            raise LinkError(f"another instrument answers now, {identity!r}")
        self._thread.is_verified = True
        return self._thread

    def _reopen_session(self) -> Session:
        if self._settings.is_exclusive:  # The only connection must be free again.
            for thread in self._old_threads[-1:]:
                thread.join(self._settings.timeout_s)
            time.sleep(_RECONNECT_DELAY_S / 2)
        return self._open_session()
