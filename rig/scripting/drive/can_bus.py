"""An outside simulator on a CAN bus, whose frames a DBC file describes."""

from __future__ import annotations

import math
from collections.abc import Mapping
from contextlib import suppress
from typing import Any, NamedTuple

from acquisition.errors import RefusedError, import_extra
from acquisition.signals import Signal
from acquisition.tables.cells import detect_encoding
from rig.endpoints import CanAddress
from rig.scripting.drive.external import ExternalModel, Message
from rig.scripting.drive.interface import Variable, VariableNames, parse_variable_unit
from rig.scripting.steps import ModelInput
from rig.settings import Settings

_NODE, _COUNTER = "tirerig", "counter"


class _Frame(NamedTuple):
    definition: Any  # cantools' message
    variables: dict[str, Variable]
    counter: Any  # cantools' signal, or None


class CanModel(ExternalModel):
    def __init__(
        self, address: CanAddress, dbc: bytes, period_s: float, renames: Mapping[str, str], settings: Settings
    ) -> None:
        super().__init__(str(address), period_s, settings)
        self._address = address
        self._can, self._cantools = import_extra("can", "can"), import_extra("cantools", "can")
        text = dbc.decode(detect_encoding(dbc)).removeprefix("\ufeff")
        try:
            definitions = self._cantools.database.load_string(text, "dbc").messages
        except self._cantools.Error as error:
            raise RefusedError(f"dbc: the file cannot be parsed: {error}") from None
        known_names = [signal.name for definition in definitions for signal in definition.signals]
        self._names = VariableNames(renames, known_names, settings)
        self._renames = renames
        frames = [frame for frame in map(self._map_frame, definitions) if frame.variables]
        self._reading_frames = [frame for frame in frames if _NODE in frame.definition.senders]
        self._setpoint_frames = {
            (frame.definition.frame_id, frame.definition.is_extended_frame): frame
            for frame in frames
            if _NODE not in frame.definition.senders
        }
        outputs = [output for frame in self._setpoint_frames.values() for output in frame.variables.values()]
        self._names.check_outputs(outputs, "the DBC file")

    def _map_frame(self, definition: Any) -> _Frame:
        variables, counter = {}, None
        for signal in definition.signals:
            rig_signal: Signal | None
            if self._renames.get(signal.name, signal.name.lower()) == _COUNTER:
                counter = signal
                continue
            if _NODE in definition.senders:
                rig_signal = self._names.get_input_signal(signal.name)
            else:  # Other nodes also send measured values, such as a speed.
                rig_signal = self._names.find_output_axis(signal.name, needs_suffix=True)
            if rig_signal:
                description = f"dbc: the signal {signal.name}"
                unit = parse_variable_unit(signal.unit, rig_signal, description)
                variables[signal.name] = Variable(rig_signal, unit, description)
        return _Frame(definition, variables, counter)

    def _open_transport(self) -> Any:
        self._bus = self._address.open_bus()
        self._last_counts: dict[tuple[int, bool], int] = {}
        return self._bus

    def _send_reading(self, model_input: ModelInput) -> None:
        """A frame is left out while one of its values is unknown or does not fit its signal."""
        for definition, variables, counter in self._reading_frames:
            numbers = {name: variable.from_input(model_input) for name, variable in variables.items()}
            if counter:
                numbers[counter.name] = self._reading_index % (1 << counter.length)
            with suppress(self._can.CanError, self._cantools.Error, OverflowError):
                if all(map(math.isfinite, numbers.values())):
                    frame = self._can.Message(
                        arbitration_id=definition.frame_id,
                        is_extended_id=definition.is_extended_frame,
                        is_fd=definition.is_fd,
                        data=definition.encode(numbers),
                    )
                    self._bus.send(frame, timeout=0)

    def _receive_message(self, timeout_s: float) -> Message | None:
        if (received := self._bus.recv(timeout_s)) is None:
            raise TimeoutError
        key = received.arbitration_id, received.is_extended_id
        if key not in self._setpoint_frames:  # It is other traffic on the bus.
            return None
        definition, variables, counter = self._setpoint_frames[key]
        numbers = None
        if not received.is_error_frame and len(received.data) == definition.length:
            with suppress(self._cantools.Error):
                numbers = definition.decode(bytes(received.data), decode_choices=False)
        if not numbers or (counter and not self._advance_counter(key, numbers[counter.name], counter.length)):
            self._ignored_count += 1
            return None
        return Message(
            {
                variable.signal.name: variable.to_si(numbers[name])
                for name, variable in variables.items()
                if name in numbers  # A multiplexed frame has only some.
            }
        )

    def _advance_counter(self, key: tuple[int, bool], count: int, bit_count: int) -> bool:
        """Return whether a rolling counter has advanced, by at most half of its range."""
        modulus = 1 << bit_count
        if key in self._last_counts and not 0 < (count - self._last_counts[key]) % modulus <= modulus // 2:
            return False
        self._last_counts[key] = count
        return True
