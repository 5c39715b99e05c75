"""Checks the arguments of `Rig.drive`, and selects the kind of model. It opens no socket or bus."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple

from acquisition import units
from acquisition.campaign import PathInput
from acquisition.errors import RefusedError
from rig.endpoints import UdpAddress, parse_address
from rig.machine.instruments import CYCLE_S
from rig.scripting.drive.can_bus import CanModel
from rig.scripting.drive.fmu import FmuModel
from rig.scripting.drive.function import FunctionModel
from rig.scripting.drive.interface import Model
from rig.scripting.drive.udp import UdpModel
from rig.scripting.steps import ModelInput
from rig.settings import Settings

MIN_RATE_HZ, MAX_RATE_HZ = 1.0, 100.0
SHIPPED_DBC = Path(__file__).with_name("drive.dbc")
_DEFAULT_TIMEOUT_S = 1.0


class ModelOptions(NamedTuple):
    variables: Mapping[str, str]
    parameters: Mapping[str, object]
    dbc: PathInput | None

    def refuse_unused(self, kind: str, *used_names: str) -> None:
        for name, value in self._asdict().items():
            if value and name not in used_names:
                raise RefusedError(f"{name} does not apply to {kind}.")


def convert_timing(rate: object, timeout: object, settings: Settings) -> tuple[float, float]:
    """Return the rate in Hz and the timeout in seconds."""
    rate_hz = 1 / CYCLE_S if rate is None else round(units.to_si(rate, "rate", "The rate"), 9)
    if not MIN_RATE_HZ <= rate_hz <= MAX_RATE_HZ:
        raise RefusedError(f"rate is {rate_hz:g} Hz, but must be from {MIN_RATE_HZ:g} to {MAX_RATE_HZ:g} Hz.")
    min_timeout_s, max_timeout_s = 2 / rate_hz, settings.interlocks.script_timeout_s
    if timeout is None:
        return rate_hz, max(_DEFAULT_TIMEOUT_S, min_timeout_s)
    if not min_timeout_s <= (timeout_s := units.to_si(timeout, "duration", "The timeout")) <= max_timeout_s:
        raise RefusedError(
            f"timeout is {timeout_s:g} s, but must be from two periods ({min_timeout_s:g} s) to "
            f"interlocks.script_timeout ({max_timeout_s:g} s)."
        )
    return rate_hz, timeout_s


def load_model(
    model: object,
    options: ModelOptions,
    period_s: float,
    settings: Settings,
    read_file: Callable[[PathInput], bytes],
    call_function: Callable[[Any, ModelInput], object],
) -> Model:
    if isinstance(model, type):
        raise RefusedError(f"model is the class {model.__name__}. Give an instance: {model.__name__}().")
    if callable(model):
        options.refuse_unused("a Python model")
        return FunctionModel(model, partial(call_function, model), settings)
    if isinstance(model, str) and "://" in model:
        if isinstance(address := parse_address(model), UdpAddress):
            options.refuse_unused("UDP")
            return UdpModel(address, period_s, settings)
        options.refuse_unused("CAN", "variables", "dbc")
        dbc = read_file(options.dbc) if options.dbc else SHIPPED_DBC.read_bytes()
        return CanModel(address, dbc, period_s, options.variables, settings)
    if not isinstance(model, str | PathLike):
        raise RefusedError(f"model is {model!r}, but must be a function, an FMU's path or an address.")
    options.refuse_unused("an FMU", "variables", "parameters")
    content = read_file(model)
    return FmuModel(Path(model).name, content, period_s, options.variables, options.parameters, settings)
