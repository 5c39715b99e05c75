"""The files that hold one recording's contacts and the labeler's verdicts on them."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO

import numpy as np

from acquisition.atomic import atomic_write
from acquisition.blocks import Integers
from acquisition.campaign import Campaign
from acquisition.recording import Recording, Track
from labeling.contacts import AT_EDGE, RECORD, ContactArray
from labeling.finder import ContactStream, stream_contacts
from labeling.labeler import Labeler
from labeling.lost_revolutions import LostRevolutions
from labeling.sensor_health import SIGNATURE, SignatureMeter, Signatures
from labeling.stored_format import DIRECTORY, FORMAT, VERDICT, compute_source_key

NO_EXAMPLES = "no examples"

_CHUNK_ROW_COUNT = 4096
_EDGE_S = 0.04  # two cycles of mains hum, within which a converter's or resampler's filter settles


@dataclass(frozen=True)
class Source:
    """A channel of a recording. Its files are named by a digest of their inputs, so none is ever stale."""

    campaign: Campaign
    recording: Recording
    channel: str
    format_version: int = FORMAT
    temporary_directory: Path | None = None  # holds the files in place of the campaign's labels directory

    @property
    def directory(self) -> Path:
        return self.temporary_directory or self.campaign.directory / DIRECTORY

    @property
    def track(self) -> Track:
        return self.recording.find_track([self.channel])

    @cached_property
    def key(self) -> str:
        return compute_source_key(self.format_version, self.recording, self.channel)

    @property
    def contacts_path(self) -> Path:
        return self.directory / f"{self.key}.contacts"

    @property
    def signatures_path(self) -> Path:
        return self.directory / f"{self.key}.signatures"

    def read_signatures(self) -> Signatures:
        return np.fromfile(self.signatures_path, SIGNATURE)

    def verdicts_path(self, labeler_identity: str) -> Path:
        return self.directory / f"{self.key}-{labeler_identity}.npy"

    @property
    def row_count(self) -> int:
        """The number of stored revolutions."""
        return self.contacts_path.stat().st_size // RECORD.itemsize if self.contacts_path.exists() else 0

    def read_rows(self, rows: Integers) -> ContactArray:
        """Return the stored contacts in `rows`, without corrections."""
        contacts = np.empty(len(rows), RECORD)
        with self.contacts_path.open("rb") as file:
            for index, row in enumerate(rows.tolist()):
                file.seek(row * RECORD.itemsize)
                file.readinto(contacts[index : index + 1].view(np.uint8).data)
        return contacts

    def stream_contacts(self, other_channels: Sequence[str] = ()) -> ContactStream:
        with self.campaign.open_recording(self.recording) as reader:
            yield from stream_contacts(
                reader.read_blocks([self.channel, *other_channels]), self.track.rate_hz
            )


def store_contacts(source: Source, default_circumference_m: float = math.nan) -> None:
    """Store a row for every revolution that was due, and the sensor's signatures.

    `default_circumference_m` predicts the revolutions of a recording in which no contact is found.
    """
    track, meter = source.track, SignatureMeter()
    edge = _EDGE_S * track.rate_hz
    timing = [np.empty((2, 0))]
    with TemporaryFile(dir=source.directory) as tracked:
        for _, found in source.stream_contacts():
            contacts = np.array(found, RECORD)
            at_edge = (contacts["centre"] < edge) | (contacts["centre"] > track.samples - edge)
            contacts["fault"][at_edge & (contacts["fault"] == "")] = AT_EDGE
            tracked.write(contacts.tobytes())
            meter.add_contacts(contacts)
            timing.append(np.stack([contacts["centre"], contacts["period"]]))
        with atomic_write(source.signatures_path, sync=False) as partial:
            meter.get_signatures().tofile(partial)
        centres, periods = np.concatenate(timing, axis=1)
        tracked.seek(0)
        with (
            source.campaign.open_recording(source.recording) as reader,
            atomic_write(source.contacts_path, sync=False) as partial,
            partial.open("wb") as file,
        ):
            lost = LostRevolutions(reader, source.channel)
            own_m = lost.measure_circumference_m(centres, periods)
            for contact in lost.predict(centres, periods, own_m if len(centres) else default_circumference_m):
                _copy_rows(tracked, file, int(centres.searchsorted(contact.centre)))
                file.write(np.array([contact], RECORD).tobytes())
            _copy_rows(tracked, file, len(centres))


def _copy_rows(source: IO[bytes], target: IO[bytes], stop_row: int) -> None:
    while byte_count := min(stop_row * RECORD.itemsize - source.tell(), _CHUNK_ROW_COUNT * RECORD.itemsize):
        target.write(source.read(byte_count))


def measure_circumference_m(source: Source) -> float:
    """Return the rolling circumference from a sample of the stored contacts, or NaN."""
    contacts = source.read_rows(np.linspace(0, source.row_count - 1, min(source.row_count, 20)).astype(int))
    with source.campaign.open_recording(source.recording) as reader:
        lost = LostRevolutions(reader, source.channel)
        return lost.measure_circumference_m(contacts["centre"], contacts["period"])


def count_found_contacts(source: Source) -> int:
    """Return the number of stored contacts in which the finder saw no fault."""
    return int(np.count_nonzero(load_unclassified_verdicts(source)["reason"] == NO_EXAMPLES))


def read_chunks(source: Source) -> Iterator[ContactArray]:
    with source.contacts_path.open("rb") as file:
        while len(contacts := np.fromfile(file, RECORD, _CHUNK_ROW_COUNT)):
            yield contacts


def load_unclassified_verdicts(source: Source) -> ContactArray:
    """Return verdicts that hold only the finder's positions and faults."""
    return _compute_verdicts(None, source)


def store_verdicts(labeler: Labeler | None, identity: str, source: Source) -> None:
    with atomic_write(source.verdicts_path(identity), sync=False) as partial, partial.open("wb") as file:
        np.save(file, _compute_verdicts(labeler, source))


def _compute_verdicts(labeler: Labeler | None, source: Source) -> ContactArray:
    parts = [np.empty(0, VERDICT)]
    for contacts in read_chunks(source):
        verdicts = np.zeros(len(contacts), VERDICT)
        verdicts["centre"], verdicts["period"] = contacts["centre"], contacts["period"]
        if labeler:
            rows = labeler.classify_contacts(contacts)
            _, verdicts["confidence"], verdicts["reason"] = zip(*rows, strict=True)
        else:
            verdicts["reason"] = np.where(contacts["fault"] == "", NO_EXAMPLES, contacts["fault"])
        parts.append(verdicts)
    return np.concatenate(parts)
