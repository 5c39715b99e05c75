"""Unpatched asyncua against a server with a PLC's data types, users and certificates."""

import asyncio
import pickle
import re

import pytest
from asyncua import Server, ua
from asyncua.crypto.cert_gen import setup_self_signed_certificate
from asyncua.crypto.permission_rules import User, UserRole
from cryptography.x509.oid import ExtendedKeyUsageOID

from acquisition.errors import RefusedError
from rig import settings
from rig.machine.event_loop import run_event_loop
from rig.machine.interface import MachineError
from rig.machine.opcua import _Client
from tests.rig.instrument_fixtures import connect_machine, replace_links

pytestmark = pytest.mark.realtime

PASSWORD = "s3cret pässword"
VARIABLES = {
    "Load": (-1500, "Int16"),
    "Pressure": (2.2, "Double"),
    "Speed": (72.0, "Float"),
    "Safe": (True, "Boolean"),
    "Text": ("ready", "String"),
    "SetLoad": (0, "Int16"),
    "SetPressure": (0.0, "Double"),
    "SetSpeed": (0.0, "Float"),
    "Command": (0x0100, "Int16"),
    "Brake": (False, "Boolean"),
    "Heartbeat": (False, "Boolean"),
}
LINK_TABLES = """
[opcua.plc]
endpoint = "opc.tcp://127.0.0.1:PORT"
units = { load = "N", pressure = "bar", speed = "km/h" }
CREDENTIALS
[opcua.plc.read]
load = { node = "ns=2;s=Load", scale = -2 }
pressure = "nsu=urn:drum;s=Pressure"
speed = "ns=2;s=Speed"
emergency_stop = { node = "ns=2;s=Safe", invert = true }
[opcua.plc.write]
set_load = { node = "ns=2;s=SetLoad", scale = -2 }
set_pressure = "ns=2;s=SetPressure"
set_speed = "ns=2;s=SetSpeed"
retract = { node = "ns=2;s=Command", bit = 15 }
release_load = { node = "ns=2;s=Command", bit = 15, value = 0 }
brake = "ns=2;s=Brake"
feed_watchdog = "ns=2;s=Heartbeat"
"""
USER = 'user = "operator"\npassword_env = "TEST_PLC_PASSWORD"\n'
CHANNEL = 'certificate = "client.der"\nprivate_key = "client.pem"\nserver_certificate = "server.der"\n'


class FakePlc:
    def __init__(self, directory, loop):
        self.directory, self._loop = directory, loop
        self.server, self.nodes = Server(user_manager=self), {}

    def get_user(self, iserver, username=None, password=None, certificate=None):
        is_known = (username, password) == ("operator", PASSWORD)
        is_trusted = not username and certificate == (self.directory / "user.der").read_bytes()
        return User(UserRole.User) if is_known or is_trusted else None

    def run_coroutine(self, coroutine):
        return asyncio.run_coroutine_threadsafe(coroutine, self._loop).result()

    def read_variable(self, name):
        return self.run_coroutine(self.nodes[name].read_value())

    async def start(self):
        server, usages = self.server, [ExtendedKeyUsageOID.CLIENT_AUTH, ExtendedKeyUsageOID.SERVER_AUTH]
        for name in ("server", "client", "user"):
            paths = self.directory / f"{name}.pem", self.directory / f"{name}.der"
            await setup_self_signed_certificate(*paths, f"urn:test:{name}", "localhost", usages, {})
        await server.init()
        server.set_endpoint("opc.tcp://127.0.0.1:0")
        await server.load_certificate(self.directory / "server.der")
        await server.load_private_key(self.directory / "server.pem")
        policies = ua.SecurityPolicyType
        server.set_security_policy([policies.NoSecurity, policies.Basic256Sha256_SignAndEncrypt])
        index = await server.register_namespace("urn:drum")
        for name, (value, type_name) in VARIABLES.items():
            variant = ua.Variant(value, ua.VariantType[type_name])
            identifiers = ua.NodeId(name, index), ua.QualifiedName(name, index)
            self.nodes[name] = await server.nodes.objects.add_variable_with_id(*identifiers, variant)
            await self.nodes[name].set_writable(name not in ("Load", "Pressure", "Speed"))
        await server.start()

    def load_settings(self, credentials=USER, *edits):
        tables = LINK_TABLES.replace("PORT", str(self.server.bserver.port)).replace(
            "CREDENTIALS", credentials
        )
        for old, new in edits:
            assert old in tables
            tables = tables.replace(old, new)
        (self.directory / "rig.toml").write_text(replace_links("plc", tables), encoding="utf-8")
        return settings.load_settings(self.directory / "rig.toml")


@pytest.fixture(scope="module")
def plc(tmp_path_factory):
    with run_event_loop() as loop:
        fake = FakePlc(tmp_path_factory.mktemp("opcua"), loop)
        fake.run_coroutine(fake.start())
        yield fake
        fake.run_coroutine(fake.server.stop())


@pytest.fixture(autouse=True)
def password_in_environment(monkeypatch):
    monkeypatch.setenv("TEST_PLC_PASSWORD", PASSWORD)


def test_values_are_read_and_written_in_each_nodes_own_type(plc):
    with connect_machine(plc.load_settings()) as machine:
        reading = machine.read()
        assert list(reading.values.values()) == pytest.approx([3000, 220e3, 20])
        assert (reading.emergency_stop, machine.simulated) == (False, False)
        machine.send_setpoint("load", 2500)
        machine.send_setpoint("pressure", 250e3)
        assert (plc.read_variable("SetLoad"), plc.read_variable("SetPressure")) == (-1250, 2.5)
        with pytest.raises(MachineError, match="does not fit the Int16"):
            machine.send_setpoint("load", 70_000)
        machine.retract_tire()
        machine.brake_drum()
        assert (plc.read_variable("Command"), plc.read_variable("Brake")) == (0x8100 - 0x10000, True)
        machine.release_axis("load")
        assert plc.read_variable("Command") == 0x0100
        assert [machine.feed_watchdog() or plc.read_variable("Heartbeat") for _ in range(3)] == [
            True,
            False,
            True,
        ]


def test_a_value_of_bad_quality_is_no_reading(plc):
    node, status = plc.nodes["Speed"], ua.StatusCode(ua.StatusCodes.BadSensorFailure)
    with connect_machine(plc.load_settings()) as machine:
        plc.run_coroutine(node.write_attribute(ua.AttributeIds.Value, ua.DataValue(StatusCode=status)))
        errors = machine.read().errors
        plc.run_coroutine(node.write_value(72.0, ua.VariantType.Float))
    assert list(errors) == ["speed"]


def test_a_write_to_a_read_only_node_is_refused(plc):
    rig = plc.load_settings(USER, ("s=SetSpeed", "s=Speed"))
    with connect_machine(rig) as machine, pytest.raises(MachineError, match="s=Speed was refused"):
        machine.send_setpoint("speed", 1)


@pytest.mark.parametrize(
    "credentials",
    [
        'user = "operator"\npassword_file = "password.txt"\n',
        USER + CHANNEL,
        'user_certificate = "user.der"\nuser_private_key = "user.pem"\n' + CHANNEL,
    ],
)
def test_a_user_name_or_a_certificate_logs_in_and_the_settings_hold_no_secret(plc, credentials):
    (plc.directory / "password.txt").write_text(f"{PASSWORD}\r\n", encoding="utf-8-sig")
    rig = plc.load_settings(credentials)
    with connect_machine(rig) as machine:
        assert machine.read().load_n == 3000
    assert b"s3cret" not in pickle.dumps(rig) + machine.identity.encode()


@pytest.mark.parametrize(
    ("credentials", "edits", "message"),
    [
        ("", [], "BadUserAccessDenied"),
        (USER.replace("operator", "other"), [], "BadUserAccessDenied"),
        (USER.replace("TEST_PLC", "UNSET"), [], "password_env names is not set"),
        (USER + CHANNEL.replace("server.der", "absent.der"), [], "absent.der"),
        (USER + CHANNEL.replace("server.der", "user.der"), [], "Link plc"),
        (USER, [("s=Load", "s=Laod")], "the node of read.load cannot be read (BadNodeIdUnknown)"),
        (USER, [("s=Load", "s=Text")], "read.load holds 'ready'"),
        (USER, [("s=Brake", "s=Break")], "the node of write.brake does not exist"),
        (USER, [("urn:drum", "urn:oven")], "namespace 'urn:oven'"),
        (USER, [("ns=2;s=Speed", "Speed")], "is not a node id"),
        ('user = "operator"\npassword = "s3cret"', [], "copied into each run's record"),
        ("", [("//127", "//operator:s3cret@127")], "copied into each run's record"),
        ('certificate = "client.der"', [], "private_key is missing"),
    ],
)
def test_wrong_credentials_or_nodes_are_refused_without_showing_a_secret(plc, credentials, edits, message):
    with pytest.raises(RefusedError, match=re.escape(message)) as raised:
        connect_machine(plc.load_settings(credentials, *edits))
    assert "s3cret" not in str(raised.value)


def test_a_password_is_sent_in_plain_text_only_if_that_is_allowed(plc, mocker):
    policy = ua.UserTokenPolicy("username", ua.UserTokenType.UserName)
    mocker.patch.object(
        _Client, "server_policy", return_value=policy
    )  # As a server without a certificate offers.
    get_user = mocker.spy(plc, "get_user")
    with pytest.raises(RefusedError, match="allow_plaintext_password"):
        connect_machine(plc.load_settings())
    assert not get_user.called
