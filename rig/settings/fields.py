"""Field types of rig.toml: quantities are text in the file and SI floats in the program."""

import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Annotated, TypeVar

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, ValidationInfo, field_validator

from acquisition import units
from acquisition.errors import RefusedError

_UNIT_SUFFIX = re.compile(r"_(n_s|pa_s|m_s2|m_s|n|pa|s|hz|k|m|v)$")


class Section(BaseModel):
    """A table of rig.toml. A key is its field's name without the unit suffix: `max_load_n` is `max_load`."""

    model_config = ConfigDict(
        frozen=True,
        extra="forbid",
        defer_build=True,  # The script process and the guard only unpickle settings.
        allow_inf_nan=False,
        str_strip_whitespace=True,
        alias_generator=lambda name: _UNIT_SUFFIX.sub("", name),
    )

    @field_validator("*", mode="before")
    @classmethod
    def _refuse_boolean(cls, value: object, info: ValidationInfo) -> object:
        """Pydantic would read `true` as the number 1."""
        if isinstance(value, bool) and cls.model_fields[str(info.field_name)].annotation is not bool:
            raise ValueError(f"it is {str(value).lower()}, but this key takes neither true nor false.")
        return value


@contextmanager
def raise_as_invalid() -> Iterator[None]:
    """Within a validator, make pydantic report a `RefusedError` with the key of its field."""
    try:
        yield
    except RefusedError as error:
        raise ValueError(str(error)) from None


def parse_with(parser: Callable[[object], object]) -> BeforeValidator:
    return BeforeValidator(raise_as_invalid()(lambda value: parser(value)))


def require_pattern(pattern: str, description: str) -> AfterValidator:
    """Return a validator that refuses text not matching `pattern`, with `description` as the expectation."""

    def validate_text(text: str) -> str:
        if not re.fullmatch(pattern, text):
            raise ValueError(f"{text!r} is not {description}.")
        return text

    return AfterValidator(validate_text)


def _parse_quantity(convert: Callable[[object], float]) -> BeforeValidator:
    """Return a validator of a quantity that must not be negative."""

    def parse_value(value: object) -> float:
        if (si_value := convert(value)) < 0:
            raise RefusedError(f"{value!r} is negative.")
        return si_value

    return parse_with(parse_value)


def _parse_amount_of(kind: units.Kind) -> BeforeValidator:
    return _parse_quantity(partial(units.to_si, kind=kind, name="the value"))


def _parse_ramp_of(si_unit: str) -> BeforeValidator:
    return _parse_quantity(partial(units.convert_ramp, target_unit=si_unit, name="the value"))


Word = TypeVar("Word")
AnyCase = Annotated[Word, BeforeValidator(lambda word: word.lower() if isinstance(word, str) else word)]
Load = Annotated[float, _parse_amount_of("load")]
Pressure = Annotated[float, _parse_amount_of("pressure")]
Speed = Annotated[float, _parse_amount_of("speed")]
Duration = Annotated[float, _parse_amount_of("duration")]
Rate = Annotated[float, _parse_amount_of("rate")]
Temperature = Annotated[float, _parse_amount_of("temperature")]
Length = Annotated[float, _parse_amount_of("length")]
LoadRamp = Annotated[float, _parse_ramp_of("N")]
PressureRamp = Annotated[float, _parse_ramp_of("Pa")]
SpeedRamp = Annotated[float, _parse_ramp_of("m/s")]
Resistance = Annotated[float, parse_with(lambda value: units.convert_quantity(value, "ohm", "the value"))]
