"""The measured load at a contact: the training target, and the check on each estimate."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import dataclass

from acquisition.blocks import SampleHistory
from acquisition.errors import RefusedError
from acquisition.recording import Track
from acquisition.units import N_PER_KGF, get_si_factor
from labeling.contacts import Contact

_HALF_ARC_TURNS = 1 / 12  # Run-out modulates the load within a revolution, so only ±30° is averaged.


@dataclass(frozen=True)
class LoadSource:
    """A load cell in the blocks' last row; or else the machine's readings, or an import's stated load."""

    channels: tuple[str, ...] = ()
    kgf_per_unit: float = 0.0

    @classmethod
    def from_track(cls, track: Track, name: str = "") -> LoadSource:
        """Use the channel `name`, or else the channel whose role is `load`."""
        cells = [channel for channel in track.channels if channel.name == name]
        cells += [channel for channel in track.channels if channel.role == "load"]
        if not cells:
            return cls()
        cell = cells[0]
        with suppress(RefusedError):
            if cell.unit != "g":  # an acceleration, which would be read as grams
                return cls((cell.name,), get_si_factor(cell.unit, "load") / N_PER_KGF)
        raise RefusedError(
            f"the load cell {cell.name!r} is in {cell.unit or 'no unit'}, not in N, kN or kgf."
        )

    def read_kgf(self, contact: Contact, history: SampleHistory) -> float:
        """Return NaN if the load is unknown. A load cell may report compression as negative."""
        if not self.channels:
            return float(history.get_main_axes(contact.sample)[0]) / N_PER_KGF
        half_span = int(contact.period * _HALF_ARC_TURNS)
        samples = history.get_window(contact.sample - half_span, contact.sample + half_span + 1)[-1]
        return abs(float(samples.sum())) / len(samples) * self.kgf_per_unit
