"""What the kinds of model share: their interface, and the mapping of their variables to the rig's signals."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping
from contextlib import AbstractContextManager
from typing import Any, Protocol

from acquisition import units
from acquisition.errors import RefusedError
from acquisition.signals import Signal
from rig.scripting.steps import ModelInput, ModelOutput, Setpoints
from rig.scripting.trace import TIME
from rig.settings import Settings
from rig.settings.validation_errors import suggest_nearest

SETPOINT_SUFFIX = "_set"

ComputeOutput = Callable[[ModelInput], ModelOutput]


class Model(Protocol):
    name: str
    is_external: bool  # It runs on its own clock in another program, so a dry run does not start it.

    def start(self) -> AbstractContextManager[ComputeOutput]:
        """Put the model in its initial state. This is called for each attempt at the take."""


def get_axis(name: object, settings: Settings) -> Signal:
    if name not in settings.axes:
        is_measured = name in settings.signals
        hint = "It is only measured." if is_measured else suggest_nearest(str(name), settings.axes)
        raise RefusedError(f"{name!r} is not an axis of this rig. {hint}")
    return settings.axes[str(name)].signal


def parse_setpoints(quantities: Mapping[Any, object], settings: Settings) -> Setpoints:
    """Convert a model's quantities to SI. None leaves an axis as it is."""
    return {
        name: get_axis(name, settings).parse_value(value, f"the model's {name}")
        for name, value in quantities.items()
        if value is not None
    }


class Variable:
    """A number of an FMU or a DBC file that stands for one of the rig's signals."""

    def __init__(self, signal: Signal, unit: Any, description: str, scale: float = 1, offset: float = 0):
        """A number `x` means `x * scale + offset` of the pint unit `unit`, whose dimension is checked."""
        self.signal = signal
        make_quantity = units.get_registry().Quantity
        self._scale = scale * signal.parse_value(make_quantity(1, unit), description, is_difference=True)
        self._offset = signal.parse_value(make_quantity(offset, unit), description)

    def to_si(self, number: float) -> float:
        return number * self._scale + self._offset

    def from_input(self, model_input: ModelInput) -> float:
        name = self.signal.name
        value = model_input.time_s if name == "time" else model_input.values[name]
        return (value - self._offset) / self._scale


class VariableNames:
    """Finds the signal for each variable: the one that `renames` gives, or else the one of the same name."""

    def __init__(self, renames: Mapping[str, str], known_names: Collection[str], settings: Settings) -> None:
        for name in renames.keys() - set(known_names):
            raise RefusedError(f"variables: the model has no {name!r}. {suggest_nearest(name, known_names)}")
        self._renames, self._settings = renames, settings
        self._signals = {name: spec.signal for name, spec in settings.signals.items()} | {"time": TIME}

    def get_input_signal(self, name: str) -> Signal:
        if (signal_name := self._renames.get(name, name.lower())) not in self._signals:
            raise RefusedError(
                f"the model's input {name} has no source, because the rig has no signal {signal_name!r}. "
                f"Map it with `variables` to one of {', '.join(self._signals)}."
            )
        return self._signals[signal_name]

    def find_output_axis(self, name: str, *, needs_suffix: bool = False) -> Signal | None:
        """Return None for an output that is not a setpoint."""
        axis_name = self._renames.get(name, name.lower())
        is_setpoint = name in self._renames or axis_name.endswith(SETPOINT_SUFFIX)
        if is_setpoint or (axis_name in self._settings.axes and not needs_suffix):
            return get_axis(axis_name.removesuffix(SETPOINT_SUFFIX), self._settings)
        return None

    def check_outputs(self, outputs: Collection[Variable], model_name: str) -> None:
        axis_names = [output.signal.name for output in outputs]
        if not axis_names:
            raise RefusedError(
                f"{model_name} sets no axis. Name an output like load{SETPOINT_SUFFIX}, or map one with "
                f"`variables` to one of {', '.join(self._settings.axes)}."
            )
        for name in axis_names:
            if axis_names.count(name) > 1:
                raise RefusedError(f"{model_name} has several outputs for the {name}.")


def parse_variable_unit(text: str | None, signal: Signal, description: str) -> Any:
    """Parse a unit's name, also in Modelica's notation (`N.m`)."""
    if not text and signal.si_unit:
        raise RefusedError(f"{description} has no unit, so it cannot stand for the {signal.name}.")
    try:
        return units.parse_unit(text.replace(".", "*")) if text and text not in ("1", "-") else ""
    except RefusedError as error:
        raise RefusedError(f"{description}: {error}") from None
