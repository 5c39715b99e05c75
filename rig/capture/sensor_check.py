"""Compares the radial sensor's signature in each new take with that in the campaign's earlier takes."""

from collections import defaultdict
from collections.abc import Iterable
from typing import Any

import numpy as np

from acquisition.recording import Recording
from labeling import sensor_health
from labeling.sensor_health import LOOSE_SENSOR, SIGNATURE, Signatures
from labeling.stored_format import SIGNATURE_DETAILS_KEY, decode_signatures, encode_signatures

_MAX_REFERENCE_COUNT = 200  # Later takes add nothing, and would let the reference follow a slow drift.


class SensorCheck:
    """Keeps one reference signature per good take, for each pair of tire and sensor identities."""

    def __init__(self, earlier_recordings: Iterable[Recording]) -> None:
        self._references: defaultdict[object, Signatures] = defaultdict(lambda: np.empty(0, SIGNATURE))
        for recording in earlier_recordings:
            if stored := recording.details.get(SIGNATURE_DETAILS_KEY):
                self._add_reference(recording, decode_signatures(stored))

    def check_take(
        self, recording: Recording, signatures: Signatures, *, is_clean: bool
    ) -> tuple[str, dict[str, Any]]:
        """Return the take's sensor fault or "", and the details by which later runs find its signature.

        Only a take that `is_clean` in every other respect becomes a reference.
        """
        if not len(signatures):
            return "", {}
        references = sensor_health.select_references(self._references[_identify_sensor(recording)])
        if has_no_reference := not len(references):
            references = signatures[:1]  # The sensor may come loose during the very first take.
        reasons = sensor_health.classify_take(signatures, references)
        fault = ""
        if len(faulty := signatures[reasons != ""]):
            gain_ratio = sensor_health.measure_gain_ratio(faulty, references)
            reverse_reasons = sensor_health.classify_signatures(references, faulty[-3:])
            is_repaired = gain_ratio > 1 and (reverse_reasons == LOOSE_SENSOR).all()
            fault = "" if is_repaired else _describe_fault(gain_ratio, LOOSE_SENSOR in reasons)
        if not (has_no_reference if fault else is_clean):
            return fault, {}
        signature = (
            references if fault else signatures[np.argsort(signatures["log_gain"])[[len(signatures) // 2]]]
        )
        self._add_reference(recording, signature)
        return fault, {SIGNATURE_DETAILS_KEY: encode_signatures(signature)}

    def _add_reference(self, recording: Recording, signature: Signatures) -> None:
        sensor = _identify_sensor(recording)
        self._references[sensor] = np.concatenate([self._references[sensor], signature])[
            :_MAX_REFERENCE_COUNT
        ]


def _identify_sensor(recording: Recording) -> object:
    channels = [channel for track in recording.tracks for channel in track.channels]
    radial_units = [channel.unit for channel in channels if channel.role == "radial"]
    return recording.tire, recording.sensor, *radial_units


def _describe_fault(gain_ratio: float, is_ringing: bool) -> str:
    gain = f"gain is {gain_ratio:.0%} of that recorded earlier"
    if is_ringing:
        return f"the radial sensor has come loose: it rings, and its {gain}"
    return f"the radial sensor's {gain} (after a replacement, change --tire or sensor.identity)"
