"""The lifetime of NI-DAQmx tasks, on this PC or on an NI gRPC Device Server.

The server keeps a task, and so its device's reservation, until a client clears it. Tasks are therefore
named after their device, so that the next client can find and clear those of a crashed one.
"""

import contextlib
import time
from collections.abc import Callable
from typing import Any

import grpc
import nidaqmx
from nidaqmx import GrpcSessionOptions, SessionInitializationBehavior
from nidaqmx.errors import DaqError, Error, RpcError
from nidaqmx.system import Device

from acquisition.daq.interface import DaqLostError

_RPC_TIMEOUT_S = 3.0
_ABANDONED_AFTER_S = 2.0  # A running client reads at least every 0.5 s.
_POLL_PERIOD_S = 0.05
_CHANNEL_OPTIONS = (
    ("grpc.enable_http_proxy", 0),
    ("grpc.enable_retries", 0),
    ("grpc.max_receive_message_length", -1),  # A fast device exceeds the default of 4 MB.
)


class NiSession:
    """A connection and the tasks made through it. An empty `server` means the driver on this PC."""

    def __init__(self, server: str) -> None:
        self._exit_stack = contextlib.ExitStack()
        self._channel: Any = None
        if server:
            channel = grpc.insecure_channel(server, options=_CHANNEL_OPTIONS)
            self._channel = _DeadlineChannel(self._exit_stack.enter_context(channel))

    def get_device(self, name: str) -> Device:
        return Device(name, grpc_options=self._channel and GrpcSessionOptions(self._channel, ""))

    def create_task(self, resource: str, *, is_read: bool = False) -> nidaqmx.Task:
        """Return a new task for `resource`, after clearing the one that an earlier client left.

        With `is_read`, the earlier task is kept and this raises if its client is still reading.
        """
        task = self._create_named_task(resource, is_read) if self._channel else nidaqmx.Task()
        self._exit_stack.callback(task.close)
        return task

    def close(self) -> None:
        with contextlib.suppress(Error):
            self._exit_stack.close()

    def _create_named_task(self, resource: str, is_read: bool) -> nidaqmx.Task:
        name = f"tirerig-{resource.lower().replace('/', '-')}"

        def open_task(behavior: SessionInitializationBehavior) -> nidaqmx.Task:
            options = GrpcSessionOptions(self._channel, name, initialization_behavior=behavior)
            return nidaqmx.Task(name, grpc_options=options)

        try:
            return open_task(SessionInitializationBehavior.INITIALIZE_SERVER_SESSION)
        except RpcError as error:
            if error.rpc_code != grpc.StatusCode.ALREADY_EXISTS:
                raise
        earlier_task = open_task(SessionInitializationBehavior.AUTO)
        if is_read and _is_being_read(earlier_task):
            raise DaqLostError(
                f"The DAQ {resource} is being read by another tirerig run or monitor. End that first."
            )
        earlier_task.close()
        return open_task(SessionInitializationBehavior.INITIALIZE_SERVER_SESSION)


def _is_being_read(task: nidaqmx.Task) -> bool:
    read_positions: set[int] = set()
    deadline_s = time.perf_counter() + _ABANDONED_AFTER_S
    while len(read_positions) < 2 and time.perf_counter() < deadline_s:
        with contextlib.suppress(DaqError):  # The task may never have started, or its buffer has overrun.
            read_positions.add(task.in_stream.curr_read_pos)
        time.sleep(_POLL_PERIOD_S)
    return len(read_positions) > 1


class _DeadlineChannel:
    """Adds a deadline to each call. nidaqmx sets none, so a hung server would block a read indefinitely.

    A gRPC interceptor would do the same, but it rebuilds the callable for each call.
    """

    def __init__(self, channel: grpc.Channel) -> None:
        self._channel = channel

    def __getattr__(self, name: str) -> Any:
        return getattr(self._channel, name)

    def unary_unary(self, *args: Any, **kwargs: Any) -> Callable[..., Any]:
        call = self._channel.unary_unary(*args, **kwargs)
        return lambda request, metadata=None: call(
            request, timeout=getattr(request, "timeout", 0.0) + _RPC_TIMEOUT_S, metadata=metadata
        )
