"""Computes the Live view's scope, spectrum and contact plots from the waveform that a run publishes."""

from collections import deque
from typing import Any

import numpy as np

from acquisition.blocks import Block, Floats
from labeling.contacts import Contact
from labeling.finder import Finder
from rig.console.plot_data import compute_envelope, compute_spectrum_db, round_values
from rig.telemetry.attach import Waveform

_MEDIAN_CONTACT_COUNT = 48
_SPAN_S = 1.0


class Scope:
    def __init__(self) -> None:
        self._finder: Finder | None = None
        self._clean_segments: deque[Floats] = deque(maxlen=_MEDIAN_CONTACT_COUNT)
        self._latest_contact: Contact | None = None

    def compute_plots(self, waveform: Waveform, channel: str) -> dict[str, Any]:
        """Return the waveform and spectrum of `channel` (default: radial), and the radial contacts."""
        track = waveform.track
        radial_index = next((index for index, item in enumerate(track.channels) if item.role == "radial"), 0)
        index = track.names.index(channel) if channel in track.names else radial_index
        values = waveform.values[index, -round(_SPAN_S * track.rate_hz) :]
        self._find_contacts(waveform, radial_index)
        return {
            "channels": track.names,
            "channel": track.names[index],
            "unit": track.channels[index].unit,
            "rate_hz": track.rate_hz,
            "span_s": len(values) / track.rate_hz,
            "waveform": round_values(compute_envelope(values)),
            "spectrum": round_values(compute_spectrum_db(values)),
            "contact": self._latest_contact
            and {
                "unit": track.channels[radial_index].unit,
                "fault": self._latest_contact.fault,
                "latest": round_values(self._latest_contact.segment),
                "typical": round_values(np.median(self._clean_segments, axis=0))
                if self._clean_segments
                else [],
            },
        }

    def _find_contacts(self, waveform: Waveform, channel_index: int) -> None:
        self._finder = self._finder or Finder(waveform.track.rate_hz)
        offset = max(self._finder.history.stop - waveform.first_sample, 0)
        if offset >= waveform.values.shape[1]:
            return
        block = Block(waveform.first_sample + offset, waveform.values[[channel_index], offset:])
        for result in self._finder.push(block):
            self._latest_contact = result if isinstance(result, Contact) else None
            if self._latest_contact and not self._latest_contact.fault:
                self._clean_segments.append(self._latest_contact.segment)
