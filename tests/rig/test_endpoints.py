import sys

import pytest

from acquisition.errors import RefusedError
from rig.endpoints import CanAddress, UdpAddress, parse_address


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("udp://:5005", UdpAddress("127.0.0.1", 5005)),
        (" UDP://localhost:5005/", UdpAddress("localhost", 5005)),
        ("udp://[::1]:5005", UdpAddress("::1", 5005)),
        ("can://virtual/bench", CanAddress("virtual", "bench", None)),
        ("can://slcan//dev/ttyUSB0?bitrate=500000", CanAddress("slcan", "/dev/ttyUSB0", 500_000)),
    ],
)
def test_an_address_is_parsed_and_formatted(text, expected):
    assert parse_address(text) == expected == parse_address(str(expected))


@pytest.mark.parametrize(
    "text",
    ["127.0.0.1:5005", "tcp://:5005", "udp://localhost", "udp://:0", "udp://:70000", "can://x", "can://x/y"],
)
def test_a_malformed_address_is_refused(text):
    with pytest.raises(RefusedError, match=text):
        parse_address(text)


def test_a_missing_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "can", None)
    with pytest.raises(RefusedError, match='"can" extra'):
        parse_address("can://virtual/bench")


def test_a_port_in_use_is_refused():
    with UdpAddress("127.0.0.1", 0).open_socket(listen=True) as first:
        address = UdpAddress(*first.getsockname())
        with pytest.raises(RefusedError, match="cannot be opened"):
            address.open_socket(listen=True)
