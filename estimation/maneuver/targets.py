"""The classification target: a recording's label, one of its tags, or a class of a signal's value."""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from acquisition import units
from acquisition.errors import RefusedError
from acquisition.recording import Recording
from acquisition.signals import Signal
from estimation.classes.labels import get_label

_MIN_LEVEL_GAP = 1 / 16  # of the whole range: values further apart are different levels


@dataclass(frozen=True)
class Target:
    name: str
    edges: Sequence[float] = ()  # between the classes of a condition, in SI units
    classes: Sequence[str] = ()

    @classmethod
    def from_recordings(cls, recordings: Sequence[Recording], name: str, edges: str = "") -> Target:
        """Resolve `--target`. A tag takes precedence over a condition of the same name."""
        name = name or "label"
        tags = {tag.casefold(): tag for recording in recordings for tag in recording.tags}
        signals = {
            signal.name.casefold(): signal
            for recording in recordings
            for signal in recording.signals_by_name.values()
            if signal.is_axis or signal.name in recording.conditions.signals
        }
        if name.casefold() in signals and (edges or name.casefold() not in tags):
            return cls._from_condition(recordings, signals[name.casefold()], edges)
        signal_names = [signal.name for signal in signals.values()]
        if edges:
            raise RefusedError(f"Edges divide {', '.join(signal_names)}, but the target is {name}.")
        if name.casefold() in tags:
            return cls(tags[name.casefold()])
        if name.casefold() in ("label", "surface"):  # an import names its surface in the label
            return cls("label")
        available = ", ".join(["label", *signal_names, *sorted(tags.values())])
        raise RefusedError(f"No recording has a tag {name!r}. The target may be {available}.")

    @classmethod
    def _from_condition(cls, recordings: Sequence[Recording], signal: Signal, typed: str) -> Target:
        name, unit = signal.name, signal.unit
        conditions = [recording.conditions.to_mapping() for recording in recordings]
        values = np.sort([condition[name] for condition in conditions if name in condition])
        if not len(values) or values[0] == values[-1]:
            raise RefusedError(
                f"Fewer than two values of the {name} are known, so it has no classes. "
                f"They come from the protocol, or from the `{name}` column of `import --list`."
            )
        if typed:
            edges = sorted({signal.parse_value(edge, "edges") for edge in units.parse_quantities(typed)})
            formatted = [f"{signal.from_si(edge):g}" for edge in edges]
            spans = [f"below {formatted[0]}", *map(" to ".join, pairwise(formatted)), f"from {formatted[-1]}"]
            return cls(name, edges, [f"{span} {unit}" for span in spans])
        steps = np.diff(values)
        cuts = np.flatnonzero(steps > _MIN_LEVEL_GAP * (values[-1] - values[0]))
        sizes = np.diff([-1, *cuts, len(values) - 1])
        if len(sizes) < 2 or sizes.min() < 2:  # no levels that several recordings share: take thirds
            between = np.flatnonzero(steps)
            cuts = np.unique([between[np.abs(between + 1 - n * len(values) / 3).argmin()] for n in (1, 2)])
        bands = [
            dict.fromkeys(f"{signal.from_si(end):.4g}" for end in band[[0, -1]])
            for band in np.split(values, cuts + 1)
        ]
        edges = ((values[cuts] + values[cuts + 1]) / 2).tolist()
        return cls(name, edges, [f"{' to '.join(ends)} {unit}" for ends in bands])

    def get_class(self, recording: Recording) -> str:
        """Return the recording's class, or an empty string."""
        if not self.classes:
            return get_label(recording, self.name)
        value = recording.conditions.to_mapping().get(self.name)
        return "" if value is None else self.classes[bisect_right(self.edges, value)]
