"""Every key under which labels, corrections and the labeler are stored. No Python name is a stored name."""

import hashlib
import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from acquisition.key_map import TUPLE, Codec, KeyMap, make_list_codec
from acquisition.recording import Recording
from labeling.changes import Change, Correction
from labeling.sensor_health import SIGNATURE, FaultInterval, Signatures
from labeling.shapes import NetworkInputs, ShapeModel

FORMAT = 2  # Increment on any change to the files in DIRECTORY or to the finder; `label` then recomputes all.
DIRECTORY = "labels"
INDEX_FILE = "index.json"
CORRECTIONS_FILE = "corrections.jsonl"
CORRECTION_KIND, UNDO_KIND = "correction", "undo"
NO_LABELER = "none"
VERDICT = np.dtype([("centre", "<f8"), ("period", "<f8"), ("confidence", "<f8"), ("reason", "<U12")])

GRAPH_NAME = "labeler"
LOGIT_OUTPUT, ATTENTION_OUTPUT = "logit", "attention"
CARD_SOURCES_KEY, CARD_OVERRULES_KEY = "sources", "overruling"  # in the card's `preprocessing`
SIGNATURE_DETAILS_KEY = "sensor_signature"  # in a recording's `details`

_SIGNATURE_KEYS = ("start", "stop", "period_s", "width_deg", "log_gain", "vibration")  # in SIGNATURE's order


@dataclass(frozen=True)
class LabelIndex:
    """Identifies the files that hold a campaign's current labels."""

    format: int = FORMAT
    channels: Mapping[str, str] = field(default_factory=dict)  # by recording name
    labeler: str = NO_LABELER  # the model's identity
    sensor_faults: Mapping[str, Sequence[FaultInterval]] = field(default_factory=dict)  # by source key

    @property
    def model_name(self) -> str:
        return f"labeler-{self.labeler}.model"


def _decode_faults(stored: Mapping[str, Any]) -> dict[str, list[FaultInterval]]:
    return {key: [(start, stop, reason) for start, stop, reason in rows] for key, rows in stored.items()}


_INDEX = KeyMap(
    LabelIndex,
    format=("format", Codec(int, int)),
    channels=("channels", Codec(dict, dict)),
    labeler=("labeler", Codec(str, str)),
    sensor_faults=("sensor_faults", Codec(dict, _decode_faults)),
    optional=["sensor_faults"],
)
_CHANGE = KeyMap(
    Change,
    recording="recording",
    channel="channel",
    action="action",
    samples=("samples", TUPLE),
    author="author",
    to="to",
    overrules=("overrules", TUPLE),
    optional=["to", "overrules"],
)
CORRECTION = KeyMap(
    Correction,
    id="id",
    time="time",
    source="source",
    changes=("changes", make_list_codec(_CHANGE)),
    optional=["source"],
)
SHAPES = KeyMap(
    ShapeModel,
    basis="labeler_basis",
    cells="labeler_cells",
    residual_sds="labeler_spreads",
    log_gain_range="labeler_strengths",
    max_residual="labeler_limit",
)


def encode_index(index: LabelIndex) -> str:
    return json.dumps(_INDEX.encode(index), indent=1)


def decode_index(content: bytes) -> LabelIndex:
    """Return the stored index, or an empty one if it is damaged: all that it refers to can be recomputed."""
    try:
        return _INDEX.decode(json.loads(content))
    except (ValueError, KeyError, TypeError, AttributeError):
        return LabelIndex()


def compute_source_key(format_version: int, recording: Recording, channel: str) -> str:
    """Return the stem of a channel's files: a digest of everything from which they are computed."""
    sample_count = recording.find_track([channel]).samples
    return compute_digest((format_version, recording.name, recording.checksum, channel, sample_count))


def compute_digest(builtin_values: object) -> str:
    return hashlib.sha256(repr(builtin_values).encode()).hexdigest()[:16]


def encode_correction(correction_id: str, source: str, changes: Sequence[Change]) -> dict[str, Any]:
    """The journal adds the time."""
    return {"id": correction_id, "source": source, "changes": [*map(_CHANGE.encode, changes)]}


def encode_undo(correction_id: str, author: str) -> dict[str, Any]:
    return {"id": correction_id, "author": author}


def decode_undo(entry: Mapping[str, Any]) -> str:
    """Return the id of the undone correction."""
    return entry["id"]


def encode_network_inputs(inputs: NetworkInputs) -> dict[str, NDArray[Any]]:
    """Return the ONNX graph's inputs by name, in the order of the network's arguments."""
    return {"curves": inputs.curves, "excess": inputs.excess}


def encode_signatures(signatures: Signatures) -> list[dict[str, float]]:
    return [dict(zip(_SIGNATURE_KEYS, row, strict=True)) for row in signatures.tolist()]


def decode_signatures(stored: Sequence[Mapping[str, float]]) -> Signatures:
    return np.array([tuple(entry[key] for key in _SIGNATURE_KEYS) for entry in stored], SIGNATURE)
