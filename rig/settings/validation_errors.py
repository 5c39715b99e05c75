"""Formats pydantic's validation errors as sentences that name the key and the nearest valid one."""

import re
from collections.abc import Iterable, Sequence
from difflib import get_close_matches
from types import UnionType
from typing import Annotated, Any, Union, get_args, get_origin, get_type_hints

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

_MAX_ERROR_COUNT = 10


def suggest_nearest(text: str, valid_names: Iterable[str]) -> str:
    """Return a sentence that suggests the valid name closest to `text`, or else lists them all."""
    names = {name.casefold(): name for name in valid_names}
    if matches := get_close_matches(text.casefold(), names, 1):
        return f"Did you mean {names[matches[0]]!r}?"
    return f"Valid here: {', '.join(names.values())}." if names else ""


def format_validation_error(error: ValidationError, model: type[BaseModel]) -> str:
    """Return one line for each error. Unknown keys come first, since they often explain a missing key."""
    details = sorted(error.errors(), key=lambda detail: detail["type"] != "extra_forbidden")
    # A list with an invalid entry is also reported as too short, which is redundant.
    details = [detail for detail in details if detail["type"] != "too_short"] or details
    return "\n".join(_format_detail(detail, model) for detail in details[:_MAX_ERROR_COUNT])


def format_syntax_error(error: Exception, text: str) -> str:
    """Return the TOML parser's message with the offending line of `text`."""
    match = re.search(r"at line (\d+)", str(error))
    line = text.split("\n")[int(match[1]) - 1].rstrip() if match else ""
    return f'{error}: {line!r:.100}. A line is key = value, with text in straight quotes: "300 kgf".'


def _format_detail(detail: ErrorDetails, model: type[BaseModel]) -> str:
    path, value, error_type = detail["loc"], detail["input"], detail["type"]
    key = "".join(f"[{part + 1}]" if isinstance(part, int) else f".{part}" for part in path).lstrip(".")
    parent = _get_type(model, path[:-1]) if error_type in ("extra_forbidden", "model_type") else None
    if (keys := _get_fields(parent)) and path[-1] not in keys:
        return f"{key} is not a setting. {suggest_nearest(str(path[-1]), keys)}"
    if error_type == "missing":
        return f"{key} is missing."
    choices = list(map(str, get_args(_get_type(model, path)))) if error_type == "literal_error" else []
    if isinstance(value, str) and (value in choices or error_type in ("int_type", "bool_type")):
        return f"{key} is the text {value!r:.60}. Write a whole number, true or false without quotes."
    if choices:
        return f"{key} cannot be {value!r}. {suggest_nearest(str(value), choices)}"
    if error_type == "value_error":
        return f"{key}{': ' if key else ''}{detail['ctx']['error']}"
    if error_type in ("model_type", "dict_type"):
        return f"{key} is {value!r:.60}, but must be a table of keys and values."
    if error_type.startswith(("greater", "less")):
        return f"{key} is {value} (a quantity counts in SI units here). {detail['msg']}."
    return f"{key} is {value!r:.60}. {detail['msg']}."


def _get_type(annotation: Any, path: Sequence[str | int]) -> Any:
    """Return the type of the value at `path` inside a value of type `annotation`."""
    for part in path:
        if get_origin(annotation) is not None:
            annotation = get_args(annotation)[get_origin(annotation) is dict]
        elif part in (fields := _get_fields(annotation)):
            annotation = fields[str(part)]
        else:  # One of the extra keys that the table allows.
            annotation = get_args(get_type_hints(annotation)["__pydantic_extra__"])[1]
        if get_origin(annotation) in (Union, UnionType):  # An optional value.
            annotation = get_args(annotation)[0]
        if get_origin(annotation) is Annotated:
            annotation = get_args(annotation)[0]
    return annotation


def _get_fields(annotation: Any) -> dict[str, Any]:
    """Return the type of each key of a table, or nothing if `annotation` is not a model."""
    return {field.alias: field.annotation for field in getattr(annotation, "model_fields", {}).values()}
