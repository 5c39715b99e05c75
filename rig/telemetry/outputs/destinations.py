"""Parses the values of `--publish`, and opens their outputs."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import replace
from typing import NamedTuple

from acquisition import units
from acquisition.errors import RefusedError
from learning.card import Card
from learning.model_file import Model
from rig.endpoints import CanAddress, UdpAddress, parse_address
from rig.machine.instruments import Instruments
from rig.telemetry.outputs.analog import AnalogForceOutput
from rig.telemetry.outputs.can_bus import BACKLOG_FRAME_COUNT, CanOutput
from rig.telemetry.outputs.iterator import EstimateIterator
from rig.telemetry.outputs.messages import Output, OutputSubscriber
from rig.telemetry.outputs.udp import UdpOutput
from rig.worker import reduce_interpreter_pauses

_SHORT_BLOCK_S = 0.003
_DAQ_ADDRESS = re.compile(r"daq://([^?\s]+)(?:\?full_scale=(.+))?", re.IGNORECASE)
_DAQ_FORM = "daq://ao0[?full_scale=1000kgf]"


class DaqAddress(NamedTuple):
    terminal: str
    full_scale_n: float | None  # None for the rig's load limit

    def __str__(self) -> str:
        return f"daq://{self.terminal}"


Destination = UdpAddress | CanAddress | DaqAddress | EstimateIterator


def parse_destinations(values: Sequence[str | EstimateIterator], model_count: int) -> list[Destination]:
    """Return the distinct destinations. Nothing is opened."""
    values = [values] if isinstance(values, str) else values
    if values and not model_count:
        raise RefusedError("--publish sends the estimates of live models, so it needs --model.")
    return list(dict.fromkeys(_parse_text(value) if isinstance(value, str) else value for value in values))


def select_block_length(instruments: Instruments, destinations: Sequence[Destination]) -> Instruments:
    """Shorten the DAQ's reads while estimates are published, which trades CPU time for latency."""
    return replace(instruments, block_s=_SHORT_BLOCK_S) if destinations else instruments


@contextmanager
def open_outputs(
    destinations: Sequence[Destination], models: Mapping[str, Model], instruments: Instruments
) -> Iterator[list[OutputSubscriber]]:
    """Yield a subscriber for each destination, or raise `RefusedError` if one cannot be opened."""
    cards = [model.card for model in models.values()]
    with ExitStack() as stack:
        if destinations and not instruments.uses_virtual_clock:
            stack.enter_context(reduce_interpreter_pauses())
        yield [
            stack.enter_context(
                closing(OutputSubscriber(str(destination), _open_output(destination, cards, instruments)))
            )
            for destination in destinations
        ]


def _parse_text(text: str) -> Destination:
    if not (match := _DAQ_ADDRESS.fullmatch(text.strip())):
        try:
            return parse_address(text)
        except RefusedError as error:
            raise RefusedError(f"--publish: {error} An analog output is {_DAQ_FORM}.") from None
    full_scale_n = units.to_si(match[2], "load", "--publish: full_scale") if match[2] else None
    if full_scale_n is not None and full_scale_n <= 0:
        raise RefusedError(f"--publish: full_scale is {match[2]}, but must be above zero.")
    return DaqAddress(match[1], full_scale_n)


def _open_output(destination: Destination, cards: Sequence[Card], instruments: Instruments) -> Output:
    match destination:
        case UdpAddress():
            return UdpOutput(destination)
        case CanAddress():
            return CanOutput(destination, cards, instruments.get_backlog(BACKLOG_FRAME_COUNT))
        case DaqAddress(terminal, full_scale_n):
            if (count := sum(card.task == "force" for card in cards)) != 1:
                raise RefusedError(f"--publish {destination} needs exactly one force model, and has {count}.")
            assert instruments.daq  # A live model is refused without one.
            full_scale_n = full_scale_n or instruments.settings.axes["load"].max.value
            return AnalogForceOutput(
                instruments.daq, terminal, full_scale_n, is_threaded=not instruments.uses_virtual_clock
            )
    return destination
