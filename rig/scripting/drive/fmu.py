"""A co-simulation FMU of FMI 2 or 3 as a model, through FMPy."""

from __future__ import annotations

import io
import math
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from acquisition import units
from acquisition.errors import RefusedError, import_extra
from acquisition.signals import Signal
from rig.scripting.drive.interface import ComputeOutput, Variable, VariableNames, parse_variable_unit
from rig.scripting.script_process import make_temporary_directory
from rig.scripting.steps import ModelInput, ModelOutput
from rig.settings import Settings
from rig.settings.validation_errors import suggest_nearest

_FLOAT_TYPES = ("Real", "Float32", "Float64")
_BASE_UNITS = ("kg", "m", "s", "A", "K", "mol", "cd", "rad")


class FmuModel:
    is_external = False

    def __init__(
        self,
        name: str,
        content: bytes,
        period_s: float,
        renames: Mapping[str, str],
        parameters: Mapping[str, object],
        settings: Settings,
    ) -> None:
        self.name, self._content, self._period_s = name, content, period_s
        self._fmpy = import_extra("fmpy", "fmu")
        self._description = description = self._read_description()
        variables = {variable.name: variable for variable in description.modelVariables}
        names = VariableNames(renames, variables, settings)
        self._start_values = [self._convert_parameter(variables, *item) for item in parameters.items()]
        self._inputs = [
            (variable, self._map_variable(variable, names.get_input_signal(variable.name)))
            for variable in variables.values()
            if variable.causality == "input" and variable.name not in parameters
        ]
        self._outputs = [
            (variable, self._map_variable(variable, axis))
            for variable in variables.values()
            if variable.causality != "input"
            and (variable.causality == "output" or variable.name in renames)
            and (axis := names.find_output_axis(variable.name))
        ]
        names.check_outputs([output for _, output in self._outputs], name)

    @contextmanager
    def start(self) -> Iterator[ComputeOutput]:
        """Each attempt gets a new instance, because many FMUs implement their reset incompletely."""
        with make_temporary_directory() as directory:
            try:
                self._fmpy.extract(io.BytesIO(self._content), directory)
                instance = self._fmpy.instantiate_fmu(directory, self._description, "CoSimulation")
            except Exception as error:  # FMPy raises the base class.
                raise RefusedError(f"{self.name} cannot be loaded: {error}") from None
            self._step_count = 0
            yield lambda model_input: self._compute_output(instance, model_input)
            if self._step_count:  # After an error, FMI allows no further call.
                instance.terminate()
            instance.freeInstance()

    def _compute_output(self, instance: Any, model_input: ModelInput) -> ModelOutput:
        """Advance in fixed steps to the end of the period in which the output applies."""
        inputs = [(variable, mapped.from_input(model_input)) for variable, mapped in self._inputs]
        if self._step_count:
            _set_values(instance, inputs)
        else:
            _set_values(instance, self._start_values)
            if self._description.fmiVersion == "2.0":
                instance.setupExperiment()
            instance.enterInitializationMode()
            _set_values(instance, inputs)
            instance.exitInitializationMode()
        while self._step_count <= round(model_input.time_s / self._period_s):
            flags = instance.doStep(self._step_count * self._period_s, self._period_s)
            self._step_count += 1
            if isinstance(flags, tuple) and flags[1]:  # FMI 3's terminateSimulation
                raise RefusedError(f"{self.name} ended its simulation at {model_input.time_s:g} s.")
        return ModelOutput(
            {
                mapped.signal.name: mapped.to_si(
                    getattr(instance, f"get{variable.type}")([variable.valueReference])[0]
                )
                for variable, mapped in self._outputs
            }
        )

    def _read_description(self) -> Any:
        try:
            description = self._fmpy.read_model_description(io.BytesIO(self._content), validate=False)
        except Exception as error:
            raise RefusedError(f"{self.name} is not a readable FMU: {error}") from None
        if not description.coSimulation or description.fmiVersion == "1.0":
            raise RefusedError(f"{self.name} must be exported for co-simulation, in FMI 2 or 3.")
        platforms = self._fmpy.supported_platforms(io.BytesIO(self._content))
        if self._fmpy.platform not in platforms:
            raise RefusedError(
                f"{self.name} has no binary for {self._fmpy.platform}, only {', '.join(platforms) or 'none'}."
            )
        return description

    def _map_variable(self, variable: Any, signal: Signal) -> Variable:
        description = f"{self.name}: the variable {variable.name}"
        if variable.type not in _FLOAT_TYPES or variable.dimensions:
            raise RefusedError(f"{description} must be one floating-point number.")
        unit_name, base_unit = self._find_unit(variable)
        if not base_unit:
            return Variable(signal, parse_variable_unit(unit_name, signal, description), description)
        unit = _convert_base_unit(base_unit)
        return Variable(signal, unit, f"{description} [{unit_name}]", base_unit.factor, base_unit.offset)

    def _find_unit(self, variable: Any) -> tuple[str | None, Any]:
        """Return the unit's name, and its definition in SI base units if the FMU has one."""
        name = variable.unit or (variable.declaredType and variable.declaredType.unit)
        definitions = {unit.name: unit.baseUnit for unit in self._description.unitDefinitions}
        return name, definitions.get(name)

    def _convert_parameter(self, variables: Mapping[str, Any], name: str, value: object) -> tuple[Any, Any]:
        settable = [key for key, known in variables.items() if known.causality in ("parameter", "input")]
        if name not in settable:
            raise RefusedError(f"parameters: {self.name} has no {name!r}. {suggest_nearest(name, settable)}")
        variable, description = variables[name], f"The parameter {name}"
        unit_name, base_unit = self._find_unit(variable)
        if base_unit and unit_name != "1":
            si_value = units.convert_quantity(value, _convert_base_unit(base_unit), description)
            return variable, (si_value - base_unit.offset) / base_unit.factor
        if unit_name and unit_name != "1":
            return variable, units.convert_quantity(value, unit_name.replace(".", "*"), description)
        if not isinstance(value, int | float | str):
            raise RefusedError(f"{description} has no unit in {self.name}, so give a plain number.")
        return variable, value


def _convert_base_unit(base_unit: Any) -> Any:
    registry = units.get_registry()
    powers = (registry.Unit(name) ** power for name in _BASE_UNITS if (power := getattr(base_unit, name)))
    return math.prod(powers, start=registry.Unit(""))


def _set_values(instance: Any, values: list[tuple[Any, Any]]) -> None:
    for variable, value in values:
        getattr(instance, f"set{variable.type}")([variable.valueReference], [value])
