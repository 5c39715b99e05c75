"""The simulated DAQ as an NI gRPC Device Server: the calls that tirerig's tasks make.

This is the one module that imports nidaqmx's private stubs, which is why its version is pinned.
"""

# ruff: noqa: N802 (the methods are named by NI's protocol)

import contextlib
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import count
from typing import Any

import grpc
import numpy as np
from nidaqmx import SessionInitializationBehavior
from nidaqmx._stubs import nidaqmx_pb2, nidaqmx_pb2_grpc
from nidaqmx.constants import AcquisitionType, Coupling
from session_pb2 import Session

from acquisition.daq.ni_channels import TERMINAL_CONFIGURATIONS
from acquisition.daq.ni_errors import BAD_VALUE, NO_ATTRIBUTE, TIMED_OUT
from rig.clock import Clock
from rig.settings.daq import DaqSettings
from rig.simulator.plant import Plant
from rig.simulator.servers import HOST
from rig.simulator.servers.daq_tasks import NO_TASK, Driver, DriverError, Task

_DATA_TYPE_TOO_SMALL = -200789
_TERMINAL_NAMES = {configuration.value: name for name, configuration in TERMINAL_CONFIGURATIONS.items()}
# DAQmx's attribute identifiers.
_COUPLING, _TERMINAL_CONFIGURATION, _RESOLUTION, _MAX = 0x64, 0x1097, 0x1765, 0x17DD
_EXCITATION_SOURCE, _EXCITATION, _SCALING_COEFFICIENTS = 0x17F4, 0x17F5, 0x1930
_FILTER_DELAY, _FILTER_DELAY_UNITS = 0x2FED, 0x3071
# Which modules report their filter delay is not documented, so one of the two does here.
_DELAY_REPORTING_PRODUCT = "NI 9237"

Reply = dict[str, Any] | None


class _Service:
    """Each method takes a request, and returns the fields of its response."""

    def __init__(self, driver: Driver) -> None:
        self._driver, self._task_numbers = driver, count()

    def CreateTask(self, request: Any) -> Reply:
        name = request.session_name or f"_unnamedTask<{next(self._task_numbers)}>"
        is_new = self._driver.tasks.setdefault(name, task := Task()) is task
        must_be_new = (
            request.initialization_behavior == SessionInitializationBehavior.INITIALIZE_SERVER_SESSION
        )
        if must_be_new and not is_new:
            raise FileExistsError(f"Cannot initialize '{name}' when a session already exists.")
        return {"task": Session(name=name), "new_session_initialized": is_new}

    def CreateAIVoltageChan(self, request: Any) -> None:
        terminal = _TERMINAL_NAMES[request.terminal_config_raw]
        self._add_input(request, "voltage", range_v=request.max_val, terminal_configuration=terminal)

    def CreateAIBridgeChan(self, request: Any) -> None:
        self._add_input(request, "bridge", range_v=request.max_val, excitation=request.voltage_excit_val)

    def CreateAIThrmcplChan(self, request: Any) -> None:
        self._add_input(request, "thermocouple")

    def CreateCIAngEncoderChan(self, request: Any) -> None:
        self._driver.add_input(self._get_task(request), request.counter, "encoder", is_quadrature=True)

    def CreateCICountEdgesChan(self, request: Any) -> None:
        self._driver.add_input(self._get_task(request), request.counter, "encoder", is_quadrature=False)

    def CreateAOVoltageChan(self, request: Any) -> None:
        task = self._get_task(request)
        self._driver.add_output(task, request.physical_channel, request.min_val, request.max_val)

    def CfgSampClkTiming(self, request: Any) -> None:
        if request.sample_mode_raw != AcquisitionType.CONTINUOUS.value:
            raise DriverError(BAD_VALUE, "Sampling must be continuous.")
        self._driver.configure_timing(self._get_task(request), request.rate, request.source)

    def SetBufferAttributeUInt32(self, request: Any) -> None:
        self._get_task(request).buffer_size = request.value

    def SetReadAttributeInt32(self, request: Any) -> None:
        """Unread samples are never overwritten here."""

    def GetReadAttributeUInt64(self, request: Any) -> Reply:
        return {"value": self._get_task(request).read_position}

    def GetTimingAttributeDouble(self, request: Any) -> Reply:
        return {"value": self._get_task(request).rate_hz}

    def GetTimingAttributeString(self, request: Any) -> Reply:
        return {"value": self._get_task(request).clock_terminal}

    def GetTaskAttributeString(self, request: Any) -> Reply:
        return {"value": request.task.name}

    def SetChanAttributeInt32(self, request: Any) -> None:
        model = self._driver.get_model(request.channel)
        if request.attribute_raw == _COUPLING and model.couplings:
            coupling = Coupling(request.value_raw).name.lower()
            self._driver.configure_input(self._get_task(request), request.channel, coupling=coupling)
        elif not {
            _EXCITATION_SOURCE: bool(model.excitations),
            _FILTER_DELAY_UNITS: model.product == _DELAY_REPORTING_PRODUCT,
        }.get(request.attribute_raw):
            raise DriverError(NO_ATTRIBUTE, f"The {model.product} does not support the property.")

    def SetChanAttributeDouble(self, request: Any) -> None:
        self._driver.configure_input(self._get_task(request), request.channel, excitation=request.value)

    def GetChanAttributeInt32(self, request: Any) -> Reply:
        return {"value_raw": self._get_channel_attribute(request)}

    def GetChanAttributeDouble(self, request: Any) -> Reply:
        return {"value": self._get_channel_attribute(request)}

    GetChanAttributeBool = GetChanAttributeDoubleArray = GetChanAttributeDouble

    def GetChanAttributeString(self, request: Any) -> Reply:
        return {"value": request.channel}

    def GetDeviceAttributeString(self, request: Any) -> Reply:
        return {"value": f"SIMULATED {self._driver.get_model(request.device_name).product}"}

    def GetDeviceAttributeUInt32(self, request: Any) -> Reply:
        return {"value": 0}  # the serial number

    GetSystemInfoAttributeUInt32 = GetDeviceAttributeUInt32  # the driver's version

    def GetDeviceAttributeBool(self, request: Any) -> Reply:
        return {"value": True}  # it is simulated

    def StartTask(self, request: Any) -> None:
        self._driver.start_task(self._get_task(request))

    def ReadBinaryI16(self, request: Any) -> Reply:
        if any(self._driver.get_model(name).bits > 16 for name in self._get_task(request).inputs):
            raise DriverError(_DATA_TYPE_TOO_SMALL, "The samples do not fit 16 bits.")
        return self.ReadBinaryI32(request)

    def ReadBinaryI32(self, request: Any) -> Reply:
        counts = self._driver.read_analog(
            self._get_task(request), request.num_samps_per_chan, request.timeout
        )
        return _make_read_reply(request, counts)

    def ReadAnalogF64(self, request: Any) -> Reply:
        task = self._get_task(request)
        counts = self._driver.read_analog(task, request.num_samps_per_chan, request.timeout)
        return _make_read_reply(request, counts * task.steps)

    def ReadCounterU32Ex(self, request: Any) -> Reply:
        totals = self._get_task(request).counter_totals
        samples = [totals.popleft() for _ in range(min(request.num_samps_per_chan, len(totals)))]
        return _make_read_reply(request, np.array([samples], np.uint32))

    def WriteAnalogScalarF64(self, request: Any) -> None:
        self._driver.write_output(self._get_task(request), request.value)

    def StopTask(self, request: Any) -> None:
        self._get_task(request).is_running = False

    def ClearTask(self, request: Any) -> None:
        self._driver.tasks.pop(request.task.name, None)

    def _get_task(self, request: Any) -> Task:
        if not (task := self._driver.tasks.get(request.task.name)):
            raise DriverError(NO_TASK, "Task specified is invalid or does not exist.")
        return task

    def _add_input(self, request: Any, measurement: str, **settings: Any) -> None:
        self._driver.add_input(self._get_task(request), request.physical_channel, measurement, **settings)

    def _get_channel_attribute(self, request: Any) -> Any:
        task, model = self._get_task(request), self._driver.get_model(request.channel)
        step, setup = model.describe_input(task.inputs[request.channel], request.channel, task.rate_hz)
        attributes: dict[int, Any] = {
            _SCALING_COEFFICIENTS: [0.0, step],
            _MAX: setup.input_range,
            _RESOLUTION: model.bits,
            _EXCITATION: setup.excitation,
        }
        if setup.coupling:
            attributes[_COUPLING] = Coupling[setup.coupling.upper()].value
        if setup.terminal_configuration:
            attributes[_TERMINAL_CONFIGURATION] = TERMINAL_CONFIGURATIONS[setup.terminal_configuration].value
        if model.product == _DELAY_REPORTING_PRODUCT:
            attributes[_FILTER_DELAY] = setup.filter_delay_s
        if request.attribute_raw not in attributes:
            raise DriverError(NO_ATTRIBUTE, f"The {model.product} does not support the property.")
        return attributes[request.attribute_raw]


def _make_read_reply(request: Any, values: Any) -> Reply:
    """As NI's server does, return the whole array, with the samples packed at its front."""
    read_count = values.shape[1]
    return {
        "status": TIMED_OUT if read_count < request.num_samps_per_chan else 0,
        "read_array": values.ravel().tolist() + [0] * (request.array_size_in_samps - values.size),
        "samps_per_chan_read": read_count,
    }


def _make_handler(name: str, method: Callable[[Any], Reply]) -> Callable[[Any, Any], Any]:
    response_type = getattr(nidaqmx_pb2, f"{name}Response")

    def handle_call(request: Any, context: Any) -> Any:
        try:
            return response_type(**method(request) or {})
        except FileExistsError as error:
            context.abort(grpc.StatusCode.ALREADY_EXISTS, str(error))
        except DriverError as error:
            metadata = {"ni-error": error.code, "ni-samps-per-chan-read": error.read_count}
            context.set_trailing_metadata(
                [(key, str(value)) for key, value in metadata.items() if value is not None]
            )
            context.abort(grpc.StatusCode.UNKNOWN, str(error))

    return handle_call


@contextlib.contextmanager
def serve(plant: Plant, clock: Clock, settings: DaqSettings, host: str = HOST) -> Iterator[int]:
    """Serve up to 16 clients at once, and yield the port."""
    service, servicer = _Service(Driver(plant, clock, settings)), nidaqmx_pb2_grpc.NiDAQmxServicer()
    for name in filter(lambda name: name[0].isupper(), dir(service)):
        setattr(servicer, name, _make_handler(name, getattr(service, name)))
    server = grpc.server(ThreadPoolExecutor(16), options=[("grpc.so_reuseport", 0)])
    nidaqmx_pb2_grpc.add_NiDAQmxServicer_to_server(servicer, server)
    port = server.add_insecure_port(f"{host}:0")
    server.start()
    try:
        yield port
    finally:
        server.stop(grace=None).wait()
