"""The simulated machine as an OPC UA server, with the node ids of any rig file."""

import asyncio
import contextlib
import logging
from collections.abc import Iterator, Mapping, Sequence
from datetime import UTC, datetime
from functools import partial
from math import isnan
from typing import Any

from asyncua import ua
from asyncua.common.callback import CallbackType
from asyncua.server.server import Server
from asyncua.ua.status_codes import StatusCodes

from rig.machine.event_loop import run_event_loop
from rig.machine.interface import MachineError
from rig.settings.links import FEED_WATCHDOG, FLAGS, LIFE, takes_value
from rig.settings.opcua import Node, OpcUaSettings
from rig.simulator.plant import IDENTITY, Plant
from rig.simulator.servers import HOST
from rig.simulator.servers.adapter import PlantAdapter

_NO_REPLY_S = 10.0  # Longer than any link's timeout.

logging.getLogger("asyncua").addHandler(logging.NullHandler())


class _Variables:
    """Variables that are filled from the plant when they are read, and executed when they are written."""

    def __init__(self, plant: Plant, settings: OpcUaSettings, server: Any) -> None:
        self._plant, self._settings, self._server = plant, settings, server
        self._adapter = PlantAdapter(plant, settings)
        self._commands: dict[Any, list[str]] = {}
        self._command_numbers: dict[Any, float] = {}

    async def add_nodes(self) -> None:
        signals = await self._group_by_node(self._settings.read)
        self._commands = await self._group_by_node(self._settings.write)
        self._command_numbers = dict.fromkeys(self._commands, 0.0)
        for node_id, names in (signals | self._commands).items():
            is_command = node_id in self._commands
            points = self._settings.write if is_command else self._settings.read
            variant_type = _choose_type(names, points, is_command)
            node = await self._server.nodes.objects.add_variable_with_id(
                node_id, ua.QualifiedName(names[0], node_id.NamespaceIndex), _make_variant(0, variant_type)
            )
            await node.set_writable(is_command)
            self._server.set_attribute_value_setter(node_id, lambda *_: None)  # Keeps the callback below.
            self._server.set_attribute_value_callback(node_id, partial(self._read_value, names, variant_type))
        self._server.subscribe_server_callback(CallbackType.PreRead, self._hold_if_link_lost)
        self._server.subscribe_server_callback(CallbackType.PostWrite, self._execute_writes)

    async def _group_by_node(self, points: Mapping[str, Node]) -> dict[Any, list[str]]:
        groups: dict[Any, list[str]] = {}
        for name, point in points.items():
            text = point.node
            if text.startswith("nsu="):
                uri, _, identifier = text.removeprefix("nsu=").partition(";")
                text = f"ns={await self._server.register_namespace(uri)};{identifier}"
            groups.setdefault(ua.NodeId.from_string(text), []).append(name)
        return groups

    def _read_value(self, names: Sequence[str], variant_type: Any, node_id: Any, attribute: Any) -> Any:
        if node_id in self._commands:
            number = self._adapter.refresh_word(names, self._command_numbers[node_id])
        elif isnan(number := self._adapter.read_number(names)):
            return ua.DataValue(StatusCode=ua.StatusCode(StatusCodes.BadSensorFailure))
        return ua.DataValue(_make_variant(number, variant_type))

    async def _hold_if_link_lost(self, event: Any, dispatcher: Any) -> None:
        while event.is_external and self._plant.has_fault("link-lost"):
            await asyncio.sleep(0.05)

    async def _execute_writes(self, event: Any, dispatcher: Any) -> None:
        for index, request in enumerate(event.request_params.NodesToWrite):
            if request.NodeId not in self._commands or not event.response_params[index].is_good():
                continue
            commands, number = self._commands[request.NodeId], float(request.Value.Value.Value)
            try:
                if self._plant.has_fault("link-lost") or not self._adapter.write_number(
                    commands, self._command_numbers[request.NodeId], number
                ):
                    await asyncio.sleep(_NO_REPLY_S)
                else:
                    self._command_numbers[request.NodeId] = number
            except MachineError:
                event.response_params[index] = ua.StatusCode(StatusCodes.BadOutOfRange)


def _choose_type(names: Sequence[str], points: Mapping[str, Node], is_command: bool) -> Any:
    name = names[0]
    if points[name].bit is not None or name in (LIFE, FEED_WATCHDOG):
        return ua.VariantType.UInt32
    if name in FLAGS or (is_command and not takes_value(name)):
        return (
            ua.VariantType.UInt32 if any(points[key].value > 1 for key in names) else ua.VariantType.Boolean
        )
    return ua.VariantType.Float


def _make_variant(number: float, variant_type: Any) -> Any:
    convert = {"Boolean": bool, "UInt32": int, "Float": float}[variant_type.name]
    return ua.Variant(convert(number), variant_type)


@contextlib.contextmanager
def serve(plant: Plant, settings: OpcUaSettings) -> Iterator[int]:
    """Serve any number of anonymous clients, and yield the port."""

    async def start_server() -> Any:
        server: Any = Server()
        await server.init()
        server.set_endpoint(f"opc.tcp://{HOST}:0")
        server.set_security_policy([ua.SecurityPolicyType.NoSecurity])
        vendor, product, build, version = IDENTITY.split(",")
        await server.set_build_info(
            "urn:tirerig:simulator", vendor, product, version, build, datetime.now(UTC)
        )
        await _Variables(plant, settings, server).add_nodes()
        await server.start()
        return server

    with run_event_loop() as loop:
        server = asyncio.run_coroutine_threadsafe(start_server(), loop).result()
        try:
            yield server.bserver.port
        finally:
            asyncio.run_coroutine_threadsafe(server.stop(), loop).result()
