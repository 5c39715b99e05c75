"""A Python callable as a model."""

from __future__ import annotations

import copy
import inspect
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import Any

from acquisition.errors import RefusedError
from rig.scripting.drive.interface import ComputeOutput, parse_setpoints
from rig.scripting.steps import ModelInput, ModelOutput
from rig.settings import Settings


class FunctionModel:
    is_external = False

    def __init__(
        self, function: Callable[[Any], Any], call: Callable[[ModelInput], object], settings: Settings
    ) -> None:
        """`call` calls `function` with the reading for an input."""
        self.name = getattr(function, "__name__", type(function).__name__)
        self._call, self._settings = call, settings
        owner = getattr(function, "__self__", function)
        self._reset = getattr(owner, "reset", None) or _capture_state(owner)

    @contextmanager
    def start(self) -> Iterator[ComputeOutput]:
        self._reset()
        yield self._compute_output

    def _compute_output(self, model_input: ModelInput) -> ModelOutput:
        if not isinstance(answer := self._call(model_input), Mapping):
            raise RefusedError(
                f"the model returned {answer!r}, but must return a mapping such as "
                '{"load": 300 * u.kgf}, or {} to leave every axis as it is.'
            )
        return ModelOutput(parse_setpoints(answer, self._settings))


def _capture_state(owner: object) -> Callable[[], None]:
    """Return a function that restores an object's attributes, or a function's `nonlocal` variables."""
    cells = []
    for cell in (owner.__closure__ or ()) if inspect.isfunction(owner) else ():
        with suppress(ValueError):  # The variable is not assigned yet.
            cells.append((cell, cell.cell_contents))
    attributes = getattr(owner, "__dict__", {})
    initial_attributes, is_initial = _copy_values(attributes), True

    def restore_state() -> None:
        nonlocal is_initial
        if not is_initial:
            for cell, value in cells:
                cell.cell_contents = value
            attributes.clear()
            attributes.update(_copy_values(initial_attributes))
        is_initial = False

    return restore_state


def _copy_values(values: Mapping[str, Any]) -> dict[str, Any]:
    copies = dict(values)
    for name, value in values.items():
        with suppress(Exception):  # An open file or a connection is shared.
            copies[name] = copy.deepcopy(value)
    return copies
