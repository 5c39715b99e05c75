"""A model is one ZIP file of a JSON card, ONNX graphs and plain arrays. Loading it runs no code."""

from __future__ import annotations

import hashlib
import io
import json
import zipfile
import zlib
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray
from pydantic_core import to_json

from acquisition.atomic import atomic_write
from acquisition.campaign import PathInput
from acquisition.errors import RefusedError
from learning.card import FORMAT, Card
from learning.card_format import decode_card, encode_card, serialize_for_identity

if TYPE_CHECKING:
    from onnxruntime import InferenceSession

MAX_UNPACKED_BYTES = 4 << 30
_CARD = "card.json"
_DECODING_ERRORS = (
    zipfile.BadZipFile,
    zlib.error,
    KeyError,
    TypeError,
    AttributeError,
    ValueError,
    EOFError,
    RuntimeError,
)


@dataclass(frozen=True)
class Model:
    card: Card
    graphs: dict[str, bytes] = field(default_factory=dict)
    arrays: dict[str, NDArray[Any]] = field(default_factory=dict)

    @cached_property
    def identity(self) -> str:
        """Twelve hex digits of the hash of the card, the graphs and the arrays."""
        digest = hashlib.sha256(serialize_for_identity(self.card))
        for name, content in self._serialize_entries():
            digest.update(name.encode() + content)
        return digest.hexdigest()[:12]

    def get_graph(self, name: str) -> bytes:
        if name not in self.graphs:
            raise RefusedError(f"The model is damaged: it has no graph {name!r}. Train it again.")
        return self.graphs[name]

    def save(self, path: PathInput) -> None:
        with (
            atomic_write(Path(path)) as partial,
            zipfile.ZipFile(partial, "w", zipfile.ZIP_DEFLATED) as archive,
        ):
            archive.writestr(_CARD, to_json(encode_card(self.card), indent=1))
            for name, content in self._serialize_entries():
                archive.writestr(name, content)

    def _serialize_entries(self) -> list[tuple[str, bytes]]:
        parts = [(f"{name}.onnx", graph) for name, graph in self.graphs.items()]
        for name, array in self.arrays.items():
            content = io.BytesIO()
            np.save(content, array, allow_pickle=False)
            parts.append((f"{name}.npy", content.getvalue()))
        return sorted(parts)


def load_model(path: PathInput) -> Model:
    try:
        with zipfile.ZipFile(path) as archive:
            return _read_archive(archive, path)
    except OSError as error:
        raise RefusedError(f"The model {path} cannot be read: {error.strerror or error}.") from error
    except _DECODING_ERRORS as error:
        cause = str(error).strip('"').partition("\n")[0]
        raise RefusedError(f"{path} is damaged, or is not a tirerig model ({cause}).") from error


def open_session(graph: bytes) -> InferenceSession:
    """Open a single-threaded session, so that the other cores remain free for recording and control."""
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    options.log_severity_level = 4
    try:
        return onnxruntime.InferenceSession(graph, options, providers=["CPUExecutionProvider"])
    except Exception as error:  # ONNX Runtime's errors share no narrower base
        raise RefusedError(f"The model is damaged: ONNX Runtime refuses its graph ({error}).") from error


def _read_archive(archive: zipfile.ZipFile, path: PathInput) -> Model:
    if sum(part.file_size for part in archive.infolist()) > MAX_UNPACKED_BYTES:
        raise RefusedError(
            f"{path} unpacks to more than the {MAX_UNPACKED_BYTES >> 30} GiB a model may have."
        )
    card = json.loads(archive.read(_CARD))
    if (version := card["format"]) > FORMAT:
        raise RefusedError(f"{path} has format {version}, from a newer tirerig. Upgrade to open it.")
    graphs, arrays = {}, {}
    for part in archive.infolist():
        content = archive.read(part)  # Checks the checksum, and the name against the entry's own header.
        if b"PK\1\2" in part.comment + part.extra:
            raise zipfile.BadZipFile(f"the directory entry of {part.filename} overlaps the next")
        name, _, suffix = part.filename.rpartition(".")
        if suffix == "onnx":
            graphs[name] = content
        elif suffix == "npy":
            arrays[name] = np.load(io.BytesIO(content), allow_pickle=False)
    return Model(decode_card(card), graphs, arrays)
