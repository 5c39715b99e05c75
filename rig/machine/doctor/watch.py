"""Raw and scaled values side by side, for commissioning. It only reads."""

from collections.abc import Generator, Iterator
from contextlib import ExitStack
from typing import NamedTuple

from acquisition.daq.interface import Daq, acquire_samples
from acquisition.errors import TirerigError
from rig.machine import connect_daq, open_link
from rig.machine.modbus import encode_words
from rig.machine.remote import RemoteLink
from rig.settings import Settings
from rig.settings.links import FLAGS, LinkSettings
from rig.settings.modbus import ModbusSettings

_DAQ_MEAN_S = 0.1


class WatchRow(NamedTuple):
    source: str  # A link's name, or "daq".
    name: str
    location: str
    raw: str
    scaled: str  # In the source's unit.
    value: str  # As a run uses it, or the error.


def sample_sources(settings: Settings) -> Generator[list[WatchRow], None, None]:
    """Yield the current rows for ever. A source that fails gives one row, and is tried again next time."""
    links: dict[str, RemoteLink] = {}
    daq: Daq | None = None
    with ExitStack() as stack:
        while True:
            rows: list[WatchRow] = []
            for name in settings.links:
                try:
                    if name not in links:
                        links[name] = open_link(settings, name)
                        stack.callback(links[name].close)
                    rows += _read_link_rows(settings, name, links[name])
                except TirerigError as error:
                    rows.append(WatchRow(name, "", "", "", "", str(error)))
            if settings.daq:
                try:
                    daq = daq or connect_daq(settings)
                    rows += _read_daq_rows(settings, daq)
                except TirerigError as error:
                    rows.append(WatchRow("daq", "", "", "", "", str(error)))
            yield rows


def _read_link_rows(settings: Settings, link_name: str, link: RemoteLink) -> Iterator[WatchRow]:
    link_settings = settings.links[link_name]
    for name, raw_value in link.read_raw().items():
        point, value = link_settings.read[name], link.convert_raw_value(name, raw_value)
        scaled = f"{point.decode_value(raw_value):z.6g} {link_settings.units.get(name, '')}".rstrip()
        if name in settings.link_signals:
            text = settings.link_signals[name].format_value(value)
        else:
            text = {0.0: "no", 1.0: "yes"}.get(value, "unknown") if name in FLAGS else ""
        location = point.location + ("" if point.bit is None else f" bit {point.bit}")
        yield WatchRow(link_name, name, location, _format_raw(link_settings, name, raw_value), scaled, text)


def _format_raw(link: LinkSettings, name: str, raw_value: float) -> str:
    if link.read[name].bit is not None and float(raw_value).is_integer():
        return f"{int(raw_value) % 2**32:019_b}"
    if isinstance(link, ModbusSettings) and not link.read[name].is_boolean:
        words = encode_words(link.read[name], raw_value, link.word_order)
        return f"{raw_value:.10g} (hex {' '.join(f'{word:04X}' for word in words)})"
    return f"{raw_value:.10g}"


def _read_daq_rows(settings: Settings, daq: Daq) -> Iterator[WatchRow]:
    assert settings.daq
    track, counts = acquire_samples(daq, _DAQ_MEAN_S)
    for configured, channel, row in zip(settings.daq.channels, track.channels, counts, strict=True):
        mean = float(channel.apply_scale(row).mean())
        volts = configured.zero_v + mean * configured.sensitivity.volts_per_unit
        output = configured.format_output(volts) if configured.has_calibration else ""
        value = f"{mean:z.2f} {channel.unit}"
        yield WatchRow("daq", channel.name, configured.input, f"{row.mean():z.1f}", output, value)
