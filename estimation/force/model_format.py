"""The stored names of a force model: its arrays, and the keys of its card's `preprocessing`."""

from collections.abc import Mapping
from dataclasses import fields
from typing import Any

import numpy as np
from numpy.typing import NDArray
from pydantic import TypeAdapter

from acquisition.errors import RefusedError
from acquisition.key_map import Codec, KeyMap
from estimation.force import onnx_names, recipe
from estimation.force.domain import ValidDomain
from estimation.force.estimator import Estimator
from estimation.force.force_model import ForceModel, Variant
from estimation.force.linear import LinearModel, StateScaling
from labeling.labeler import Labeler
from learning.card import Card
from learning.model_file import Model

Arrays = Mapping[str, NDArray[Any]]

_GRAPH_NAMES = {
    recipe.LINEAR: (),
    recipe.CONTACT_LENGTH: (),
    recipe.FOREST: (onnx_names.FOREST,),
    **dict.fromkeys(recipe.PUBLISHED_NETWORKS, (onnx_names.NETWORK,)),
    **dict.fromkeys((recipe.DEFAULT, recipe.PAPER), (onnx_names.NETWORK, onnx_names.FOREST)),
}
_RADIAL_PREFIX = "radial_"
_FORMAT_1_ARRAYS = {
    "signal_means": np.empty(0),
    "signal_scales": np.empty(0),
    "depth_error_limit": np.array(0.015),
}
_DOMAIN_VALIDATOR = TypeAdapter(ValidDomain)
_SCALAR = Codec(np.array, float)
_SCALING = KeyMap(
    StateScaling,
    mains_hz=("mains_hz", _SCALAR),
    nominal="usual",
    signal_means="signal_means",
    signal_scales="signal_scales",
)
_LINEAR = KeyMap(
    LinearModel,
    powers="powers",
    means="means",
    noise_powers="noise_powers",
    log_variances="noise",
    weights="weights",
    pressure_weights="softness_weights",
    depth_error_limit=("depth_error_limit", _SCALAR),
)


def encode_force_model(model: ForceModel, card: Card) -> Model:
    """Return the stored form. `card` lacks only its `preprocessing`."""
    estimator = model.full.estimator
    arrays = _encode_linear(estimator.linear) | model.labeler.arrays
    if estimator.quadratic_coefficients is not None:
        arrays["contact_length"] = estimator.quadratic_coefficients
    preprocessing = {
        "limits": _encode_domain(model.full.domain),
        "load_cell": model.load_cell,
        "axis_gains": list(model.axis_gains),
    }
    if radial := model.radial_only:
        preprocessing["radial_limits"] = _encode_domain(radial.domain)
        arrays |= _encode_linear(radial.estimator.linear, _RADIAL_PREFIX)
    card = card.model_copy(update={"preprocessing": preprocessing})
    return Model(card, estimator.graphs | model.labeler.graphs, arrays)


def decode_force_model(model: Model) -> ForceModel:
    card, stored = model.card, model.card.preprocessing
    if card.method not in _GRAPH_NAMES:
        raise RefusedError(
            f"The model's method, {card.method!r}, is from a newer tirerig. Upgrade to use it."
        )
    arrays = {**_FORMAT_1_ARRAYS, **model.arrays} if card.format == 1 else model.arrays
    try:
        graphs = {name: model.graphs[name] for name in _GRAPH_NAMES[card.method]}
        coefficients = arrays["contact_length"] if card.method == recipe.CONTACT_LENGTH else None
        estimator = Estimator(card.method, _decode_linear(arrays), graphs, coefficients)
        full, radial_only = Variant(estimator, _decode_domain(stored["limits"])), None
        if card.channels[1:]:
            radial_estimator = Estimator(recipe.LINEAR, _decode_linear(arrays, _RADIAL_PREFIX))
            radial_only = Variant(radial_estimator, _decode_domain(stored["radial_limits"]))
        gains = tuple(map(float, stored.get("axis_gains", ())))
        return ForceModel(
            Labeler.from_model(model), full, radial_only, card.channels, gains, stored["load_cell"]
        )
    except (LookupError, TypeError, ValueError) as error:
        cause = str(error).partition("\n")[0]
        raise RefusedError(f"The model is damaged or incomplete ({cause}). Train it again.") from None


def _encode_linear(linear: LinearModel, prefix: str = "") -> dict[str, NDArray[Any]]:
    arrays = _SCALING.encode(linear.scaling) | _LINEAR.encode(linear)
    return {prefix + key: array for key, array in arrays.items()}


def _decode_linear(arrays: Arrays, prefix: str = "") -> LinearModel:
    arrays = {key.removeprefix(prefix): array for key, array in arrays.items() if key.startswith(prefix)}
    return _LINEAR.decode(arrays, scaling=_SCALING.decode(arrays))


# The stored key of each field of ValidDomain, SignalRange and TireSignature, in the fields' order.
_DOMAIN_KEYS = (
    "load_kgf",
    "width",
    "pressure_pa",
    "period_s",
    "speed_levels",
    "slowest_m_s",
    "gain_noise",
    "softness",
    "softness_noise",
    "usual_misfit",
    "interval",
    "unexplained_sd",
    "signals",
    "signature",
)
_SIGNAL_KEYS = ("name", "unit", "span", "margin", "is_input", "effect")
_SIGNATURE_KEYS = (
    "gain_tolerance",
    "gain_sd",
    "shape_tolerance",
    "radius_coefficients",
    "radius_tolerance",
    "radius_sd",
)
_FORMAT_1_DOMAIN = {"unexplained_sd": 0.0, "signals": [], "signature": None}


def _encode_domain(domain: ValidDomain) -> dict[str, Any]:
    stored = dict(zip(_DOMAIN_KEYS, _DOMAIN_VALIDATOR.dump_python(domain, mode="json").values(), strict=True))
    stored["signals"] = [dict(zip(_SIGNAL_KEYS, values, strict=True)) for values in stored["signals"]]
    if stored["signature"]:
        stored["signature"] = dict(zip(_SIGNATURE_KEYS, stored["signature"], strict=True))
    return stored


def _decode_domain(stored: Mapping[str, Any]) -> ValidDomain:
    stored = {**_FORMAT_1_DOMAIN, **stored}
    stored["signals"] = [[signal[key] for key in _SIGNAL_KEYS] for signal in stored["signals"]]
    if stored["signature"]:
        stored["signature"] = [stored["signature"][key] for key in _SIGNATURE_KEYS]
    values = zip(fields(ValidDomain), _DOMAIN_KEYS, strict=True)
    return _DOMAIN_VALIDATOR.validate_python({field.name: stored[key] for field, key in values})
