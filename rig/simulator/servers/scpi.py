"""The simulated machine as a SCPI instrument on a raw socket, with the profile of any rig file."""

import contextlib
import re
import socket
import socketserver
import threading
from collections import deque
from collections.abc import Iterator
from math import isnan

from rig.machine.interface import MachineError
from rig.settings.scpi import ScpiSettings
from rig.simulator.plant import Plant
from rig.simulator.servers import HOST
from rig.simulator.servers.adapter import PlantAdapter

_MAX_LINE_LENGTH = 1024
_NOT_A_NUMBER = "9.91E37"


class _Connection:
    """One client's connection, with its own error queue."""

    def __init__(self, adapter: PlantAdapter, settings: ScpiSettings) -> None:
        self._adapter, self._settings = adapter, settings
        self._names_by_query: dict[str, list[str]] = {}
        for name, point in settings.read.items():
            self._names_by_query.setdefault(point.query.upper(), []).append(name)
        self._patterns = {
            name: re.compile(re.escape(point.command.upper()).replace(r"\{\}", r"([-+.\dE]+)"))
            for name, point in settings.write.items()
        }
        self._errors: deque[str] = deque(maxlen=20)
        self._skips_reply = False

    def handle_line(self, line: str) -> str | None:
        """Return the reply, if there is one."""
        line = line.strip().upper()
        if line == "*IDN?":
            return self._adapter.identity
        if line == self._settings.error_query.upper():
            skips_reply, self._skips_reply = self._skips_reply, False
            return None if skips_reply else self._errors.popleft() if self._errors else '+0,"No error"'
        if names := self._names_by_query.get(line):
            number = self._adapter.read_number(names)
            return _NOT_A_NUMBER if isnan(number) else f"{number:.7g}"
        if line == "*CLS":
            self._errors.clear()
        elif line:
            self._execute_command(line)
        return None

    def _execute_command(self, line: str) -> None:
        # Commands without a number come first: `LOAD 0` may mean retract beside `LOAD {}`.
        for command, pattern in sorted(self._patterns.items(), key=lambda item: item[1].groups):
            if match := pattern.fullmatch(line):
                try:
                    self._skips_reply = not self._adapter.execute_command(
                        command, *map(float, match.groups()[:1])
                    )
                except ValueError:
                    self._errors.append('-104,"Data type error"')
                except MachineError as error:
                    self._errors.append(f'-200,"Execution error; {error}"')
                return
        self._errors.append('-113,"Undefined header"')


@contextlib.contextmanager
def serve(plant: Plant, settings: ScpiSettings) -> Iterator[int]:
    """Serve any number of clients, and yield the port."""
    adapter = PlantAdapter(plant, settings, settings.identity)
    termination = settings.termination.encode()
    request_termination = (settings.write_termination or settings.termination).encode()
    clients: set[socket.socket] = set()

    class Handler(socketserver.StreamRequestHandler):
        disable_nagle_algorithm = True

        def handle(self) -> None:
            connection, pending = _Connection(adapter, settings), b""
            clients.add(self.connection)
            with contextlib.suppress(OSError):
                while len(pending) < _MAX_LINE_LENGTH and (data := self.connection.recv(_MAX_LINE_LENGTH)):
                    *lines, pending = (pending + data).split(request_termination)
                    for line in lines if not plant.has_fault("link-lost") else ():
                        if reply := connection.handle_line(line.decode("latin-1")):
                            self.wfile.write(reply.encode() + termination)
            clients.discard(self.connection)

    with socketserver.ThreadingTCPServer((HOST, 0), Handler) as server:
        server.daemon_threads = True
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        try:
            yield server.server_address[1]
        finally:
            server.shutdown()
            for client in list(clients):
                with contextlib.suppress(OSError):
                    client.shutdown(socket.SHUT_RDWR)
