"""A Modbus TCP device without pymodbus, whose words and misbehaviour a test sets."""

import contextlib
import socketserver
import struct

from rig import settings
from tests.rig.instrument_fixtures import replace_links, serve_handler

LINK_TABLES = """
[modbus.plc]
host = "127.0.0.1"
port = {port}
device_id = 7
timeout = "250 ms"
word_order = "little"
units = {{ load = "kN", pressure = "bar", speed = "km/h", temperature = "degC" }}
[modbus.plc.read]
load = {{ address = 10, type = "float32" }}
pressure = {{ address = 12, scale = 0.01 }}
speed = {{ address = 40, table = "input", type = "int32", scale = 0.001 }}
temperature = {{ address = 20, type = "int16", scale = 0.1 }}
local = {{ address = 13, bit = 9 }}
retracted = {{ address = 3, table = "discrete" }}
[modbus.plc.write]
set_load = {{ address = 100, type = "float32" }}
set_pressure = {{ address = 102, scale = 0.0001 }}
set_speed = {{ address = 103 }}
retract = {{ address = 5, table = "coil" }}
release_load = {{ address = 5, table = "coil", value = 0 }}
brake = {{ address = 999, value = 4 }}
feed_watchdog = {{ address = 104 }}
"""
COMMAND_WORD_EDITS = (
    ("address = 104", "address = 104, bit = 7"),
    ('address = 5, table = "coil"', "address = 104, bit = 0"),
    ("address = 999, value = 4", "address = 104, bit = 1"),
    ("[modbus.plc.write]\n", "[modbus.plc.write]\nrelease_speed = { address = 104, bit = 1, value = 0 }\n"),
)


class PlcHandler(socketserver.StreamRequestHandler):
    def handle(self):
        plc = self.server
        if len(plc.clients) >= plc.max_client_count:
            return
        plc.clients.add(self)
        try:
            while header := self.rfile.read(7):
                body = self.rfile.read(struct.unpack(">H", header[4:6])[0] - 1)
                if (reply := self.compute_reply(body)) == "disconnect":
                    break
                if plc.before_reply:
                    plc.before_reply.pop()()
                if header[6] == 7 and reply:
                    self.wfile.write(header[:4] + struct.pack(">HB", len(reply) + 1, 7) + reply)
        except ConnectionResetError:
            plc.reset_count += 1
        finally:
            plc.clients.remove(self)

    def compute_reply(self, body):
        plc, function = self.server, body[0]
        if plc.exception_codes:
            return bytes([function + 128, plc.exception_codes.pop()])
        if function == 43:
            return plc.identity_reply
        address, count = struct.unpack(">HH", body[1:5])
        if function in (5, 6, 15, 16):
            plc.writes.append(body.hex(" "))
            if function == 6:
                plc.words[3, address] = count
            return bytes([function + 128, 2]) if address == 999 else body[:5]
        if function == 2:
            return bytes([2, 1, address == 3])
        words = [(plc.words | plc.cached_words).get((function, address + offset)) for offset in range(count)]
        if None in words or count > 125:
            return bytes([function + 128, 2])
        return struct.pack(f">BB{count}H", function, 2 * count, *words)


@contextlib.contextmanager
def serve_plc():
    with serve_handler(PlcHandler) as plc:
        plc.words = {
            (3, 10): 0,
            (3, 11): 0x4060,
            (3, 12): 220,
            (3, 13): 0x0200,
            (3, 20): 0xFFCE,
        }  # By function and address.
        plc.words |= {(4, 40): 0x1940, (4, 41): 0x0001}
        plc.cached_words = {}  # What a read returns in place of `words`.
        plc.writes, plc.exception_codes, plc.before_reply = [], [], []
        plc.identity_reply = bytes([43 + 128, 1])
        plc.clients, plc.max_client_count, plc.reset_count = set(), 10, 0
        yield plc


def make_settings(plc, *edits):
    tables = LINK_TABLES.format(port=plc.server_address[1])
    for old, new in edits:
        assert old in tables
        tables = tables.replace(old, new)
    return settings.parse_settings(replace_links("plc", tables))
