"""A PLC's OPC UA server, through asyncua, by the node ids in the rig file."""

import asyncio
import contextlib
import logging
import os
import struct
from collections.abc import Coroutine, Mapping
from math import nan
from typing import Any, TypeVar

from asyncua import ua
from asyncua.client.client import Client
from asyncua.crypto import security_policies, uacrypto
from asyncua.ua.object_ids import ObjectIds
from cryptography import x509

from rig.machine.event_loop import run_event_loop
from rig.machine.interface import CommandRefusedError
from rig.machine.remote import configure_socket
from rig.settings.links import FEED_WATCHDOG
from rig.settings.opcua import Node, OpcUaSettings

Result = TypeVar("Result")

_REQUEST_TIMEOUT_S = 4.0  # A key exchange on a PLC is slow. `RemoteLink` applies the link's own timeout.
_SESSION_TIMEOUT_MS = 10_000  # A PLC has few sessions, and keeps that of a dead client for this long.
_STRUCT_FORMATS = {
    "Boolean": "?",
    "Float": "f",
    "Double": "d",
    "SByte": "b",
    "Byte": "B",
    "Int16": "h",
    "UInt16": "H",
    "Int32": "i",
    "UInt32": "I",
    "Int64": "q",
    "UInt64": "Q",
}
_CONFIGURATION_ERRORS = (
    "BadNodeIdUnknown",
    "BadNodeIdInvalid",
    "BadAttributeIdInvalid",
    "BadNotReadable",
    "BadUserAccessDenied",
)
_IDENTITY_NODES = (
    ObjectIds.Server_ServerStatus_BuildInfo_ManufacturerName,
    ObjectIds.Server_ServerStatus_BuildInfo_ProductName,
    ObjectIds.Server_ServerStatus_BuildInfo_SoftwareVersion,
)

# Each failure is raised and reported once, so asyncua need not print it as well.
logging.getLogger("asyncua").addHandler(logging.NullHandler())


class _Client(Client):
    allow_plaintext_password = False

    async def activate_session(
        self, username: str | None = None, password: str | None = None, certificate: Any = None
    ) -> Any:
        """Refuse to send a password in plain text, which the base class would do with a warning."""
        token_policy = self.server_policy(ua.UserTokenType.UserName).SecurityPolicyUri
        is_token_encrypted = token_policy not in (None, "", security_policies.SecurityPolicyNone.URI)
        is_channel_encrypted = self.security_policy.Mode == ua.MessageSecurityMode.SignAndEncrypt
        if password and not (is_token_encrypted or is_channel_encrypted or self.allow_plaintext_password):
            raise CommandRefusedError(
                "the server would receive the password unencrypted. Give certificate, private_key and "
                "server_certificate, or else allow_plaintext_password = true"
            )
        return await super().activate_session(username, password, certificate)


class OpcUaSession:
    def __init__(self, settings: OpcUaSettings) -> None:
        self._settings = settings
        self._is_aborted = False
        self._client: Any = None
        self._stack = contextlib.ExitStack()
        self._loop = self._stack.enter_context(run_event_loop())
        try:
            self._run_coroutine(self._connect_client())
        except BaseException:
            self.abort_io()
            self.close()
            raise

    def read_identity(self, known_identity: str) -> str:
        nodes = [self._client.get_node(ua.NodeId(number)) for number in _IDENTITY_NODES]
        values = self._run_coroutine(self._client.read_values(nodes))
        return ",".join(value for value in values if isinstance(value, str))

    def read(self) -> dict[str, float]:
        results = self._run_coroutine(self._client.read_attributes(list(self._read_nodes.values())))
        return {
            name: _decode_result(result, f"read.{name}")
            for name, result in zip(self._read_nodes, results, strict=True)
        }

    def read_back(self, command: str) -> int:
        [result] = self._run_coroutine(self._client.read_attributes([self._write_nodes[command]]))
        word = _decode_result(result, f"write.{command}")
        if not word.is_integer():
            raise CommandRefusedError(f"the node of write.{command} has no valid word of bits")
        return int(word) % (1 << 8 * struct.calcsize(_STRUCT_FORMATS[self._types[command].name]))

    def write(self, command: str, raw_value: float) -> None:
        variant_type = self._types[command]
        value = _encode_value(raw_value, variant_type.name, command, self._settings.write[command])
        # Many PLCs refuse a write that carries a timestamp or a status.
        data_value = ua.DataValue(ua.Variant(value, variant_type), StatusCode=None)
        [status] = self._run_coroutine(
            self._client.try_write_data_values([self._write_nodes[command]], [data_value])
        )
        if status.name in ("BadTimeout", "BadCommunicationError", "BadNoCommunication"):
            raise TimeoutError(f"the server got no answer from its PLC ({status.name})")
        if not status.is_good():
            raise CommandRefusedError(
                f"writing {self._settings.write[command].node} was refused ({status.name})"
            )

    def abort_io(self) -> None:
        self._is_aborted = True
        self._loop.call_soon_threadsafe(self._reset_transport)

    def close(self) -> None:
        with self._stack, contextlib.suppress(Exception):
            if not self._is_aborted:
                self._run_coroutine(asyncio.wait_for(self._client.disconnect(), self._settings.timeout_s))

    def _run_coroutine(self, coroutine: Coroutine[Any, Any, Result]) -> Result:
        if self._is_aborted:
            coroutine.close()
            raise ConnectionAbortedError
        return asyncio.run_coroutine_threadsafe(coroutine, self._loop).result()

    def _reset_transport(self) -> None:
        if self._client and (protocol := self._client.uaclient.protocol) and protocol.transport:
            protocol.transport.abort()

    async def _connect_client(self) -> None:
        settings = self._settings
        self._client = client = _Client(settings.endpoint, _REQUEST_TIMEOUT_S)
        client.name = client.description = "tirerig"
        client.session_timeout = _SESSION_TIMEOUT_MS
        await _load_credentials(client, settings)
        await client.connect()
        configure_socket(self._client.uaclient.protocol.transport.get_extra_info("socket"))
        namespaces = await client.get_namespace_array()
        self._read_nodes = self._find_nodes(settings.read, namespaces)
        self._write_nodes = self._find_nodes(settings.write, namespaces)
        results = await client.read_attributes(list(self._write_nodes.values())) if settings.write else []
        self._types = {}
        for (command, node), result in zip(self._write_nodes.items(), results, strict=True):
            if result.StatusCode and result.StatusCode.name.startswith("BadNodeId"):
                raise CommandRefusedError(f"the node of write.{command} does not exist")
            if result.Value is not None and result.Value.Value is not None:
                variant_type = result.Value.VariantType
            else:
                variant_type = await node.read_data_type_as_variant_type()
            if variant_type.name not in _STRUCT_FORMATS:
                raise CommandRefusedError(
                    f"the node of write.{command} is of type {variant_type.name}, not a number"
                )
            self._types[command] = variant_type

    def _find_nodes(self, points: Mapping[str, Node], namespaces: list[str]) -> dict[str, Any]:
        nodes = {}
        for name, point in points.items():
            node_id = point.node
            if node_id.startswith("nsu="):  # A namespace's index may change when the PLC is reprogrammed.
                uri, _, identifier = node_id.removeprefix("nsu=").partition(";")
                if uri not in namespaces:
                    raise CommandRefusedError(
                        f"{name} is in namespace {uri!r}, but the server has {namespaces}"
                    )
                node_id = f"ns={namespaces.index(uri)};{identifier}"
            nodes[name] = self._client.get_node(ua.NodeId.from_string(node_id))
        return nodes


async def _load_credentials(client: _Client, settings: OpcUaSettings) -> None:
    if settings.user:
        client.set_user(settings.user)
        client.set_password(_read_password(settings))
        client.allow_plaintext_password = settings.allow_plaintext_password
    if settings.user_certificate and settings.user_private_key:
        await client.load_client_certificate(settings.user_certificate)
        await client.load_private_key(settings.user_private_key)
    if settings.certificate and settings.private_key:
        # A server rejects a session whose application URI is not the one in the certificate.
        certificate = await uacrypto.load_certificate(settings.certificate)
        names = certificate.extensions.get_extension_for_class(x509.SubjectAlternativeName).value
        if uris := names.get_values_for_type(x509.UniformResourceIdentifier):
            client.application_uri = uris[0]
        policy = getattr(security_policies, f"SecurityPolicy{settings.security_policy}")
        await client.set_security(
            policy, settings.certificate, settings.private_key, server_certificate=settings.server_certificate
        )


def _read_password(settings: OpcUaSettings) -> str:
    if settings.password_file:
        return settings.password_file.read_text(encoding="utf-8-sig").strip("\r\n")
    if settings.password_env not in os.environ:
        raise CommandRefusedError("the environment variable that password_env names is not set")
    return os.environ[settings.password_env]


def _decode_result(result: Any, key: str) -> float:
    """A value of bad or uncertain quality is NaN."""
    status = result.StatusCode
    if status and status.name in _CONFIGURATION_ERRORS:
        raise CommandRefusedError(f"the node of {key} cannot be read ({status.name})")
    if (status and not status.is_good()) or result.Value is None or result.Value.Value is None:
        return nan
    if not isinstance(value := result.Value.Value, int | float):
        raise CommandRefusedError(f"the node of {key} holds {value!r:.40}, which is not one number")
    return float(value)


def _encode_value(raw_value: float, type_name: str, command: str, point: Node) -> Any:
    """Return the value in the node's type. A value that does not fit is refused, never wrapped."""
    code = _STRUCT_FORMATS[type_name]
    if command == FEED_WATCHDOG and point.bit is None:
        raw_value %= 2 if code == "?" else 128
    try:
        if code == "?" and raw_value not in (0, 1):
            raise ValueError
        number = raw_value if code in "fd" else round(raw_value)
        packed_code = code if point.bit is None else code.upper()  # Bits are unsigned.
        packed = struct.pack(f"<{packed_code}", number)
    except (struct.error, OverflowError, ValueError):
        raise CommandRefusedError(f"{raw_value:g} does not fit the {type_name} at {point.node}") from None
    return struct.unpack(f"<{code}", packed)[0]
