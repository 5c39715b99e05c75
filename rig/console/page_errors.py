"""Turns an error into what the page shows: a message in the page's own terms, and the field to correct."""

import re
from collections.abc import Iterator
from contextlib import contextmanager

from acquisition.atomic import describe_os_error
from acquisition.errors import RefusedError, TirerigError

# For each command-line option that a message may mention: the name and the label of the page's control.
OPTION_FIELDS = {
    "--rate": ("rate", "Rate"),
    "--load": ("load", "Load"),
    "--pressure": ("pressure", "Pressure"),
    "--speed": ("speed", "Speed"),
    "--tire": ("tire", "Tire"),
    "--sensor": ("sensor", "Sensor"),
    "--decimal": ("decimal", "Decimal mark"),
    "--pattern": ("pattern", "File name pattern"),
    "--list": ("list", "Table that lists them"),
    "--channel": ("channel", "Input channels"),
    "--target": ("target", "Target"),
    "--window": ("window", "Window"),
    "--method": ("method", "Method"),
    "--set": ("", "Settings"),
    "--model": ("model", "Model"),
    "--what": ("what", "Content"),
    "--format": ("format", "Format"),
    "--decimal-comma": ("decimal_comma", "Decimal comma"),
    "--overwrite": ("overwrite", "Replace earlier exports"),
    "--assume-good": ("assume_good", "Takes without an outcome"),
    "--note": ("note", "Reason"),
    "--reference": ("references", "References"),
    "--points": ("points", "Table of points"),
    "--allow-rig-change": ("allow_rig_change", "Accept a changed rig file"),
    "--watch": ("", "Live values"),
    "--resume": ("resume", "Resume last run"),
}
COMMAND_CONTROLS = {
    "label": "“Label contacts” under Review",
    "info": "the list of takes under Review",
    "adapt": "“Adapt” under Models",
    "train": "“Train” under Models",
    "import": "“Import” under Models",
    "estimate": "“Export” under Campaigns",
    "verdict": "“Enter verdict” under Campaigns",
    "verify": "“Verify” under Campaigns",
    "doctor": "“Check the rig” under Rig",
    "find": "the filters under Campaigns",
    "units": "“Display units” under Rig",
    "revolutions": "“Revolutions” under Campaigns",
    "calibrate": "“Calibrate” under Rig",
}
_OPTION = re.compile(r"`(?:import )?(--[a-z-]+)`|(?<![\w'\"-])(?:doctor )?(--[a-z-]+)")
_COMMAND = re.compile(r"`tirerig ([a-z]+)[^`]*`")


class FieldError(RefusedError):
    """The value of the form control named `field` is invalid."""

    def __init__(self, message: str, field: str) -> None:
        super().__init__(message)
        self.field = field


@contextmanager
def attribute_errors(field: str, label: str) -> Iterator[None]:
    """Raise a refusal within the block as a `FieldError` that begins with the field's label."""
    try:
        yield
    except RefusedError as error:
        raise FieldError(f"{label}: {error}", field) from None


def require_text(text: str, field: str, label: str) -> str:
    if not text.strip():
        raise FieldError(f"{label}: this field is empty. Fill it in.", field)
    return text.strip()


def translate_advice(message: str) -> str:
    """Replace each command and option in `message` by the control that has the same effect."""

    def replace_option(match: re.Match[str]) -> str:
        field = OPTION_FIELDS.get(match[1] or match[2])
        return f"“{field[1]}”" if field else match[0]

    message = _COMMAND.sub(lambda match: COMMAND_CONTROLS.get(match[1], match[0]), message)
    return _OPTION.sub(replace_option, message)


def describe_error(error: Exception) -> dict[str, str]:
    """Return the error as JSON. Unless it has a `field`, that of the first option it mentions is used."""
    message = str(error)
    if isinstance(error, OSError) and not isinstance(error, TirerigError):
        message = f"{error.filename or 'A file'} cannot be used: {describe_os_error(error)}."
    options = (match[1] or match[2] for match in _OPTION.finditer(message))
    mentioned_field = next((OPTION_FIELDS[option][0] for option in options if option in OPTION_FIELDS), "")
    field = error.field if isinstance(error, FieldError) else mentioned_field
    return {"error": translate_advice(message), "field": field}
