"""A pseudo-terminal in front of a loopback server, as a serial line at a given baud rate."""

import contextlib
import os
import select
import socket
import sys
import threading
import time
from collections.abc import Iterator

from acquisition.errors import RefusedError
from rig.simulator.servers import HOST

_BITS_PER_BYTE = 10  # With the start and stop bits.


@contextlib.contextmanager
def serve_serial_port(server_port: int, baud_rate: int) -> Iterator[str]:
    """Yield the path of the terminal. As on a real line, the server sees no client come or go."""
    if sys.platform == "win32":
        raise RefusedError("A simulated serial port needs a pseudo-terminal, which Windows does not have.")
    import tty

    with contextlib.ExitStack() as stack:
        server = stack.enter_context(socket.create_connection((HOST, server_port)))
        server.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        line, terminal = os.openpty()
        stack.callback(os.close, line)
        stack.callback(os.close, terminal)
        tty.setraw(terminal)
        finished = threading.Event()
        destinations = {line: server.fileno(), server.fileno(): line}

        def relay_bytes() -> None:
            with contextlib.suppress(OSError):
                while not finished.is_set():
                    for source in select.select(list(destinations), [], [], 0.05)[0]:
                        data = os.read(source, 4096)
                        time.sleep(len(data) * _BITS_PER_BYTE / baud_rate)
                        os.write(destinations[source], data)

        thread = threading.Thread(target=relay_bytes, daemon=True)
        thread.start()
        stack.callback(thread.join, 1.0)
        stack.callback(finished.set)
        yield os.ttyname(terminal)
