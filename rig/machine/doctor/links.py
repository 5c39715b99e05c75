"""The doctor's checks of one link: the guard's path, the poll time, the word order and the registers."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import closing

from acquisition.errors import TirerigError
from acquisition.signals import BUILT_IN_SIGNALS
from rig.clock import Clock
from rig.machine.doctor.finding import Finding, Problems, Result
from rig.machine.doctor.machine import get_plausible_range
from rig.machine.interface import MachineError
from rig.machine.modbus import decode_words, encode_words
from rig.machine.remote import RemoteLink
from rig.settings import Settings
from rig.settings.links import Conversion
from rig.settings.modbus import ModbusSettings

_POLL_COUNT = 5
_MAX_RECONNECT_S = 1.0
_FLOAT_MAGNITUDES = (1e-9, 1e9)  # Those that a PLC's non-zero value can have.


def check_link(
    settings: Settings, name: str, clock: Clock, open_link: Callable[[str], RemoteLink]
) -> list[Finding]:
    link_settings = settings.links[name]
    table = f"{link_settings.TABLE}.{name}"
    problems: list[tuple[Result, str]] = []
    with closing(open_link(name)) as link:
        start_s = clock.get_time_s()
        polls = [link.read_raw() for _ in range(_POLL_COUNT)]
        if (poll_s := (clock.get_time_s() - start_s) / _POLL_COUNT) > link_settings.timeout_s / 2:
            text = f"a poll takes {poll_s:.2f} s, over half of {table}.timeout: raise that"
            problems.append(("warning", text))
        for command, point in link_settings.write.items():
            try:
                if point.bit is not None:
                    link.read_back(command)
            except MachineError as error:
                problems.append(("FAILED", f"{table}.write.{command}.bit needs a readable word, but {error}"))
        if isinstance(link_settings, ModbusSettings):
            problems += _check_word_order(settings, link_settings, table, link, polls)
            problems += _check_registers(settings, name, link_settings)
        if link_settings.write and not link_settings.is_exclusive:
            problems.append(_check_second_connection(link, lambda: open_link(name), table))
    if link_settings.write and link_settings.is_exclusive:
        start_s = clock.get_time_s()
        open_link(name).close()
        reconnect_s = clock.get_time_s() - start_s
        text = f"it takes one connection, which the guard will hold; reconnecting takes {reconnect_s:.2f} s"
        problems.append(("ok" if reconnect_s < _MAX_RECONNECT_S else "warning", text))
    return [Finding(result, name, text) for result, text in problems]


def _check_second_connection(
    link: RemoteLink, open_link: Callable[[], RemoteLink], table: str
) -> tuple[Result, str]:
    """A device may refuse the second client, or accept it by dropping the first."""
    aborted_count = link.aborted_connection_count
    try:
        with closing(open_link()) as second_link:
            for _ in range(2):
                link.read()
                second_link.read()
        if link.aborted_connection_count == aborted_count and not second_link.aborted_connection_count:
            return "ok", "it serves the guard's connection beside the controller's"
    except TirerigError:
        pass
    return "FAILED", f"it does not serve a second connection for the guard: set connections = 1 in [{table}]"


def _check_word_order(
    settings: Settings,
    modbus: ModbusSettings,
    table: str,
    link: RemoteLink,
    polls: Sequence[Mapping[str, float]],
) -> Problems:
    """Compare how plausible each 32-bit value is in the two word orders."""
    order = modbus.word_order

    def is_plausible(name: str, raw_value: float) -> bool:
        low, high = get_plausible_range(settings.signals[name])
        is_usable = not raw_value or _FLOAT_MAGNITUDES[0] < abs(raw_value) < _FLOAT_MAGNITUDES[1]
        return is_usable and low <= link.convert_raw_value(name, raw_value) <= high

    confirmed, swapped = list[str](), list[str]()
    for name, register in modbus.read.items():
        if name in settings.signals and len(register.addresses) == 2 and register.bit is None:
            numbers = [poll[name] for poll in polls]
            others = [
                decode_words(register, encode_words(register, raw, order)[::-1], order) for raw in numbers
            ]
            as_given, as_swapped = (
                all(is_plausible(name, raw) for raw in raws) for raws in (numbers, others)
            )
            if as_given != as_swapped:
                (confirmed if as_given else swapped).append(name)
    if swapped and confirmed:
        key = f"{table}.read.{swapped[0]}"
        yield "FAILED", f"{key} is plausible only with its words swapped: check its address"
    elif swapped:
        names, other_order = ", ".join(swapped), "little" if order == "big" else "big"
        yield "FAILED", f'the words of {names} are swapped: set {table}.word_order = "{other_order}"'
    elif confirmed:
        yield "ok", f"its word order is confirmed by {', '.join(confirmed)}"
    elif any(len(register.addresses) == 2 for register in (*modbus.read.values(), *modbus.write.values())):
        yield "warning", f"no 32-bit value confirms {table}.word_order: check it with doctor --watch"


def _check_registers(settings: Settings, link_name: str, modbus: ModbusSettings) -> Problems:
    """Check that each axis's registers reach its limits, and resolve its tolerance."""
    conversions = settings.get_conversions(modbus)
    for name, axis in settings.axes.items():
        if axis.link != link_name:
            continue
        conversion, signal = conversions.get(name, Conversion()), axis.signal.displayed
        tolerance_key = f"settling.{name}" if name in BUILT_IN_SIGNALS else f"machine.{name}.tolerance"
        registers = {f"read.{name}": modbus.read[name], f"write.set_{name}": modbus.write[f"set_{name}"]}
        for point_key, register in registers.items():
            key = f"modbus.{link_name}.{point_key}"
            for limit in (axis.min.value, axis.max.value):
                raw_value = register.encode_value(conversion.from_si(limit))
                try:
                    encode_words(register, raw_value, modbus.word_order)
                except MachineError:
                    yield (
                        "FAILED",
                        f"{key} cannot hold {signal.format_value(limit)}: check its type and scale",
                    )
            step = abs(register.scale * conversion.scale)
            if register.type != "float32" and step > 2 * axis.tolerance:
                text = f"one count of {key} is {signal.difference_from_si(step):.3g} {signal.unit}"
                yield "warning", f"{text}, so a state may never settle: raise {tolerance_key}"
