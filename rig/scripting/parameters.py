"""A protocol's parameters: described from its signature, parsed from typed text, and formatted."""

from __future__ import annotations

import inspect
import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, get_args, get_origin

from acquisition import quantity_syntax, units
from acquisition.errors import RefusedError
from rig.settings.validation_errors import suggest_nearest

ParameterKind = Literal[
    "quantity", "quantities", "number", "numbers", "whole", "flag", "text", "words", "file"
]
_KIND_BY_TYPE: dict[type, ParameterKind] = {
    bool: "flag",
    int: "whole",
    float: "number",
    str: "text",
    Path: "file",
}
_LIST_KINDS: dict[ParameterKind, ParameterKind] = {
    "quantity": "quantities",
    "whole": "numbers",
    "number": "numbers",
}
_PARSERS: dict[ParameterKind, Callable[[str], Any]] = {
    "flag": quantity_syntax.parse_flag,
    "whole": quantity_syntax.parse_integer,
    "number": quantity_syntax.parse_number,
    "numbers": quantity_syntax.parse_numbers,
    "words": quantity_syntax.split_words,
    "text": str,
    "file": lambda text: Path(text).absolute(),
}
_CONVERTED_DIGITS = 6


@dataclass(frozen=True)
class Parameter:
    name: str
    kind: ParameterKind
    default: str | None  # as it would be typed; None if a value is required
    unit: str = ""
    choices: tuple[str, ...] = ()


class ParameterError(RefusedError):
    """The value of the parameter `name` is invalid or missing."""

    def __init__(self, name: str, cause: str) -> None:
        super().__init__(name, cause)
        self.name, self.cause = name, cause

    def __str__(self) -> str:
        return f"The parameter {self.name}: {self.cause}"


def describe_parameters(function: Callable[..., object]) -> list[Parameter]:
    return [_describe_parameter(declared) for declared in _list_declared_parameters(function)]


def parse_arguments(
    function: Callable[..., object],
    typed: Mapping[str, str],
    file_exists: Callable[[str], bool] = os.path.isfile,
) -> dict[str, Any]:
    """Return the value of every parameter: parsed from its text in `typed`, or else its default."""
    declarations = {declared.name: declared for declared in _list_declared_parameters(function)}
    for name in typed.keys() - declarations.keys():
        hint = suggest_nearest(name, declarations) or "The protocol has none."
        raise RefusedError(f"There is no parameter {name!r}. {hint}")
    values = {}
    for name, declared in declarations.items():
        parameter = _describe_parameter(declared)
        if name in typed and typed[name].strip() != parameter.default:
            values[name] = _match_declaration(_parse_value(parameter, typed[name], file_exists), declared)
        elif declared.default is declared.empty:
            raise ParameterError(name, f"it has no default. Give it with --set {name}=VALUE.")
        else:
            values[name] = declared.default
    return values


def format_value(value: Any, digits: int = 12) -> str:
    """Format a value as text that parses to the same value."""
    if isinstance(value, list | tuple):
        return "; ".join(format_value(item, digits) for item in value)
    if units.is_quantity(value):
        return units.format_quantity(value, digits)
    if isinstance(value, bool):
        return "yes" if value else "no"
    return "" if value is None else str(value)


def format_parsed_value(parameter: Parameter, text: str | None = None) -> str:
    """Echo `text`, or else the default, as it is parsed: `2,5 kN` gives `2.5 kN = 254.929 kgf`.

    Raises the ParameterError that a run with this text would raise.
    """
    if text is None or text.strip() == parameter.default:
        return parameter.default or ""
    value = _parse_value(parameter, text, os.path.isfile)
    if not parameter.unit:
        return format_value(value)
    items = (
        quantity_syntax.split_quantities(text)
        if parameter.kind == "quantities"
        else [quantity_syntax.split_quantity(text)]
    )
    if all(units.parse_unit(item.unit) == value.units for item in items):
        return format_value(value)
    return f"{quantity_syntax.format_list(items)} = {format_value(value, _CONVERTED_DIGITS)}"


def _list_declared_parameters(function: Callable[..., object]) -> list[inspect.Parameter]:
    declared = list(inspect.signature(function, eval_str=True).parameters.values())
    if not declared:
        raise RefusedError(
            f"{function.__name__} takes no rig. Begin it as `def {function.__name__}(rig: Rig)`."
        )
    return [item for item in declared[1:] if item.kind not in (item.VAR_POSITIONAL, item.VAR_KEYWORD)]


def _get_first_item(default: Any) -> Any:
    return default[0] if isinstance(default, list | tuple) and default else default


def _describe_parameter(declared: inspect.Parameter) -> Parameter:
    name, default, annotation = declared.name, declared.default, declared.annotation
    text = None if default is declared.empty else format_value(default)
    if get_origin(annotation) is Literal:
        return Parameter(name, "text", text, choices=tuple(map(str, get_args(annotation))))
    members = (annotation, *get_args(annotation))  # `Path | None` is a file too
    is_list = isinstance(default, list | tuple) or any(
        (get_origin(member) or member) in (list, tuple, Sequence) for member in members
    )
    first_item, unit = _get_first_item(default), ""
    item_types = [*members, *(argument for member in members for argument in get_args(member))]
    annotated_kind = next((kind for known, kind in _KIND_BY_TYPE.items() if known in item_types), None)
    default_kind = next(
        (kind for known, kind in _KIND_BY_TYPE.items() if isinstance(first_item, known)), None
    )
    kind: ParameterKind
    if units.is_quantity(first_item):
        kind, unit = "quantity", units.format_unit(first_item.units)
        is_list = is_list or getattr(first_item.magnitude, "ndim", 0) > 0
    elif not annotated_kind and (
        "Quantity" in str(annotation) or (not default_kind and name in get_args(units.Kind))
    ):
        kind = "quantity"
    else:
        kind = annotated_kind or default_kind or "text"
    return Parameter(name, _LIST_KINDS.get(kind, "words") if is_list else kind, text, unit)


def _parse_value(parameter: Parameter, text: str, file_exists: Callable[[str], bool]) -> Any:
    text = text.strip()
    try:
        if parameter.choices:
            return _parse_choice(text, parameter.choices)
        if parameter.kind in ("quantity", "quantities"):
            return _parse_quantities(parameter, text)
        if parameter.kind == "file" and not file_exists(text):
            raise RefusedError(f"there is no file {text!r}.")
        return _PARSERS[parameter.kind](text)
    except RefusedError as error:
        raise ParameterError(parameter.name, str(error)) from None


def _parse_choice(text: str, choices: Sequence[str]) -> str:
    if matches := [choice for choice in choices if choice.casefold() == text.casefold()]:
        return text if text in matches else matches[0]
    raise RefusedError(f"{text!r} is not one of its choices. {suggest_nearest(text, choices)}")


def _parse_quantities(parameter: Parameter, text: str) -> units.Quantity:
    """Convert to the default's unit, so that a script's arithmetic gets a force even if kg was typed."""
    is_list = parameter.kind == "quantities"
    quantities = units.parse_quantities(text) if is_list else [units.parse_quantity(text)]
    unit: Any = units.parse_unit(parameter.unit) if parameter.unit else quantities[0].units
    magnitudes = [units.convert_quantity(quantity, unit, "the value") for quantity in quantities]
    return units.get_registry().Quantity(magnitudes if is_list else magnitudes[0], unit)


def _match_declaration(value: Any, declared: inspect.Parameter) -> Any:
    """Give a parsed value the type that the script's default or `Literal` has."""
    first_item = _get_first_item(declared.default)
    if get_origin(declared.annotation) is Literal:
        return next(choice for choice in get_args(declared.annotation) if str(choice) == value)
    if units.is_quantity(first_item):
        return type(first_item)(value.magnitude, first_item.units)  # the script may have its own registry
    if isinstance(value, list) and type(first_item) is int:
        return [int(item) if isinstance(item, float) and item.is_integer() else item for item in value]
    return value
