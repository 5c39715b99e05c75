"""The stored form of a campaign: every key of campaign.json, of a recording's entry and of its TDMS file.

The string literals here are the file format. No Python name is stored, so any may be renamed.
"""

import contextlib
import json
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from datetime import UTC, datetime
from typing import Any

import numpy as np

from acquisition import VERSION
from acquisition.blocks import Conditions
from acquisition.key_map import FLOAT, TUPLE, Codec, Json, KeyMap, make_list_codec
from acquisition.recording import Channel, Gap, InputSetup, Recording, RecordingEvent, Track
from acquisition.signals import Signal, merge_signals

FORMAT = 1
SOFTWARE = f"tirerig {VERSION}"
SIMULATED = "SIMULATED"
FAILED_TAKE_MARK = "FAILED-TAKE"  # In the name of an exported file, since CSV has no metadata.

MARKER_FILE = "campaign.json"
JOURNAL_FILE = "journal.jsonl"
LOCK_FILE = ".lock"
RECORDINGS_DIRECTORY = "recordings"
STAGING_DIRECTORY = ".importing"
RECORDINGS_KIND = "recordings"
NO_RUN_BYTES = b'"run": "", "first_sample": '  # In the journal's entry of each imported recording.

# Keys of an imported recording's `details`.
SOURCE_FILE = "file"
SOURCE_BYTES = "bytes"
SOURCE_RUN = "run"
FINGERPRINT = "fingerprint"
NOTES = "notes"
PROVENANCE = "provenance"

INTERRUPTED_FAULT = "it was interrupted"
UNKNOWN_OUTCOME_FAULT = "its outcome is unknown"

READINGS_GROUP = "readings"
EVENTS_GROUP = "events"
_UNTYPED_OBSTACLE_PREFIX = "obstacle: "

SAMPLE_COLUMN = "sample"
TIME_COLUMN = "time_s"
MACHINE_LOAD_COLUMN = "machine_load_n"
AGE_COLUMN = "age_s"
_VALUE_COLUMNS = {
    "load": "load_n",
    "pressure": "pressure_pa",
    "speed": "speed_m_s",
    "temperature": "temperature_k",
    "travel": "travel_m",
}
_SETPOINT_COLUMNS = {"load": "load_set_n", "pressure": "pressure_set_pa", "speed": "speed_set_m_s"}

CONDITIONS = KeyMap(
    Conditions,
    load_n="load_n",
    pressure_pa="pressure_pa",
    speed_m_s="speed_m_s",
    signals=("signals", Codec(dict, dict)),
    omit_if_empty=["signals"],
)
_SIGNAL = KeyMap(Signal, name="name", unit="unit", is_axis="axis")
_SETUP = KeyMap(
    InputSetup,
    physical_channel="input",
    product="product",
    measurement="type",
    full_scale_count="full_scale_count",
    input_range="range",
    terminal_configuration="terminal",
    coupling="coupling",
    excitation="excitation",
    filter_delay_s="delay_s",
)
_CHANNEL = KeyMap(
    Channel,
    name="name",
    unit="unit",
    role="role",
    scale=("scale", TUPLE),
    setup=("daq", _SETUP),
    omit_if_empty=["daq"],
)
_TRACK = KeyMap(
    Track,
    name="name",
    rate_hz=("rate_hz", FLOAT),
    channels=("channels", make_list_codec(_CHANNEL)),
    samples="samples",
    start_s=("start_s", FLOAT),
    time_channel="time_channel",
    gaps=("gaps", make_list_codec(KeyMap(Gap, before_sample="before_sample", missing_s="missing_s"))),
)
_RECORDING = KeyMap(
    Recording,
    name="name",
    tracks=("tracks", make_list_codec(_TRACK)),
    role="role",
    conditions=("conditions", CONDITIONS),
    label="label",
    tags="tags",
    group="group",
    simulated="simulated",
    started="started",
    run="run",
    first_sample="first_sample",
    faults=("faults", TUPLE),
    details="details",
    size_bytes="size_bytes",
    checksum="checksum",
    interrupted="interrupted",
    signals=("signals", make_list_codec(_SIGNAL)),
    tire="tire",
    sensor="sensor",
    optional=["signals"],
)


def get_value_column(signal_name: str) -> str:
    """Return the channel of the `readings` group that holds a signal's measured value, in SI."""
    return _VALUE_COLUMNS.get(signal_name, signal_name)


def get_setpoint_column(axis_name: str) -> str:
    return _SETPOINT_COLUMNS.get(axis_name, f"{axis_name}_set")


def list_reading_columns(signals: Iterable[Signal] = ()) -> dict[str, str]:
    """Return the SI unit of each channel of the `readings` group, by name and in stored order."""
    columns = {SAMPLE_COLUMN: "", TIME_COLUMN: "s"}
    columns |= {"load_n": "N", "pressure_pa": "Pa", "speed_m_s": "m/s"}
    columns |= {"load_set_n": "N", "pressure_set_pa": "Pa", "speed_set_m_s": "m/s"}
    columns |= {"temperature_k": "K", "travel_m": "m", MACHINE_LOAD_COLUMN: "N", AGE_COLUMN: "s"}
    for name, signal in merge_signals(signals).items():
        columns[get_value_column(name)] = signal.si_unit
        if signal.is_axis:
            columns[get_setpoint_column(name)] = signal.si_unit
    return columns


def encode_marker(created: str) -> str:
    """Return the text of campaign.json."""
    return json.dumps({"format": FORMAT, "created": created, "software": SOFTWARE})


def decode_format_version(marker: bytes) -> int:
    return int(json.loads(marker)["format"])


def is_truncated_marker(marker: bytes) -> bool:
    """Return whether `marker` is what a failed write of campaign.json leaves."""
    text, start = marker.rstrip(b"\0"), b'{"format": '
    return start.startswith(text) or (text.startswith(start) and b"}" not in text)


def encode_recordings_entry(recordings: Iterable[Recording]) -> Json:
    return {"recordings": [_RECORDING.encode(recording) for recording in recordings]}


def decode_declared_recordings(journal_entries: Iterable[Json]) -> list[Recording]:
    """Return the latest description of each recording, with its run's tire and sensor where it has none."""
    latest: dict[str, Json] = {}
    run_identities: dict[str, Json] = {}
    for entry in journal_entries:
        if entry["kind"] == "run":
            run_identities[entry["run"]] = {key: entry.get(key, "") for key in ("tire", "sensor")}
        elif entry["kind"] == RECORDINGS_KIND:
            latest |= {stored["name"]: stored for stored in entry["recordings"]}
    for stored in latest.values():
        stored |= {
            key: stored.get(key) or text for key, text in run_identities.get(stored["run"], {}).items()
        }
    return [decode_recording(stored) for stored in latest.values()]


def decode_recording(stored: Mapping[str, Any]) -> Recording:
    """Version 0.1.0 stored an import list's identities as tags."""
    identities = {key: stored.get(key) or stored["tags"].get(key, "") for key in ("tire", "sensor")}
    return _RECORDING.decode({**stored, **identities})


def encode_root_properties(recording: Recording, *, is_final: bool) -> dict[str, str]:
    """Return the properties of a TDMS file's root. A take's outcome is `unfinished` unless `is_final`."""
    properties = {
        "name": recording.name,
        "software": SOFTWARE,
        "source": SIMULATED if recording.simulated else "measured",
        "recording": json.dumps(_RECORDING.encode(recording) | {"size_bytes": 0, "checksum": ""}),
    }
    if recording.has_outcome:
        properties["outcome"] = "unfinished" if not is_final else "failed" if recording.faults else "good"
    return properties


def decode_root_properties(properties: Mapping[str, Any]) -> Recording | None:
    """Return the recording that a TDMS file describes, or None if another program wrote the file.

    A run's take gets a fault if its file has no final outcome. Version 0.1.0 stored none.
    """
    if not str(properties.get("software")).startswith("tirerig") or "recording" not in properties:
        return None
    stored = json.loads(properties["recording"])
    if stored["run"] and stored["role"] in ("take", "check"):
        fault = {None: UNKNOWN_OUTCOME_FAULT, "unfinished": INTERRUPTED_FAULT}.get(properties.get("outcome"))
        stored["faults"] += [fault] if fault else []
    return decode_recording(stored)


def encode_channel_properties(track: Track, channel: Channel, started: str, sample_count: int) -> Json:
    """Return NI's standard properties for a channel's unit, timing and scale, and its input's settings.

    `sample_count` is the length of the first segment, which is what LabVIEW stores as `wf_samples`.
    """
    properties: Json = {"unit_string": channel.unit}
    if not track.time_channel:
        properties |= {
            "wf_start_time": _encode_start_time(started),
            "wf_start_offset": float(track.start_s),
            "wf_increment": 1 / track.rate_hz,
            "wf_samples": sample_count,
            "wf_xname": "Time",
            "wf_xunit_string": "s",
        }
    if channel.setup:
        properties |= {f"daq_{key}": value for key, value in _SETUP.encode(channel.setup).items()}
    if channel.scale:
        prefix = "NI_Scale[0]_Polynomial"
        properties |= {
            "NI_Scaling_Status": "unscaled",
            "NI_Number_Of_Scales": np.uint32(1),
            "NI_Scale[0]_Scale_Type": "Polynomial",
            f"{prefix}_Input_Source": np.uint32(0xFFFFFFFF),  # The raw data.
            f"{prefix}_Coefficients_Size": np.uint32(len(channel.scale)),
            **{f"{prefix}_Coefficients[{index}]": float(term) for index, term in enumerate(channel.scale)},
        }
    return properties


def encode_reading_properties(signals: Iterable[Signal]) -> dict[str, Json]:
    return {name: {"unit_string": unit} for name, unit in list_reading_columns(signals).items() if unit}


def encode_events(events: Sequence[RecordingEvent]) -> Json:
    """Return the channels of the `events` group."""
    return {
        "sample": np.array([event.sample for event in events], np.int64),
        "text": [event.text for event in events],
        "kind": [event.kind for event in events],
        "value": [event.value for event in events],
    }


def decode_events(
    channels: Mapping[str, list[Any]], recording: Recording, journal_entries: Iterable[Json]
) -> list[RecordingEvent]:
    """Return the events of the `events` group.

    Version 0.1.0 stored no `kind`: an obstacle was the text `obstacle: TYPE`, which a note could have too.
    Its journal gives a note the level `note`, so those are found in `journal_entries` and excluded.
    """
    if "kind" in channels:
        return list(map(RecordingEvent, *(channels[name] for name in ("sample", "text", "kind", "value"))))
    events = list(map(_decode_untyped_event, channels.get("sample", ()), channels.get("text", ())))
    if any(event.kind == "obstacle" for event in events):
        note_counts = Counter(
            (max(entry["sample"] - recording.first_sample, 0), entry["text"])
            for entry in journal_entries
            if entry["kind"] == "event" and entry["run"] == recording.run and entry["level"] == "note"
        )
        for index, event in enumerate(events):
            if note_counts[event.sample, event.text] > 0:
                note_counts[event.sample, event.text] -= 1
                events[index] = RecordingEvent(event.sample, event.text)
    return events


def _decode_untyped_event(sample: int, text: str) -> RecordingEvent:
    if text.startswith(_UNTYPED_OBSTACLE_PREFIX):
        return RecordingEvent.for_obstacle(sample, text.removeprefix(_UNTYPED_OBSTACLE_PREFIX))
    return RecordingEvent(sample, text)


def _encode_start_time(started: str) -> np.datetime64:
    """Return `started` in UTC. Without a time zone, return NI's epoch, which stands for relative time."""
    with contextlib.suppress(ValueError, OverflowError):
        if (start_time := datetime.fromisoformat(started)).tzinfo:
            return np.datetime64(start_time.astimezone(UTC).replace(tzinfo=None), "us")
    return np.datetime64("1904-01-01", "us")
