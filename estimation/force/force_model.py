"""A force model in memory, and the selection of its channels from a recording or a DAQ."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from acquisition.blocks import Block, Floats
from acquisition.errors import RefusedError
from acquisition.recording import Channel, Track, find_track
from estimation.force.domain import ValidDomain
from estimation.force.estimator import Estimator
from estimation.force.linear import LinearPrediction
from estimation.force.revolutions import Revolutions
from labeling.labeler import Labeler

FURTHER_AXIS_ROLES = ("circumferential", "lateral")


class Variant(NamedTuple):
    """An estimator for one set of axes."""

    estimator: Estimator
    domain: ValidDomain

    @property
    def signal_names(self) -> list[str]:
        return [signal.name for signal in self.domain.signal_ranges]

    def predict_linear(self, revolutions: Revolutions) -> LinearPrediction:
        """`revolutions` has the signals `signal_names`, of which only the first may be inputs."""
        linear = self.estimator.linear
        inputs = revolutions.signals[:, : len(linear.scaling.signal_means)]
        return linear.predict(revolutions._replace(signals=inputs))


class SelectedChannels(NamedTuple):
    track: Track
    axes: tuple[Channel, ...]  # the radial one first
    variant: Variant
    missing_names: tuple[str, ...]  # of trained axes; if there are any, `variant` is the radial one


class ForceModel(NamedTuple):
    labeler: Labeler
    full: Variant
    radial_only: Variant | None  # a linear model for a source that lacks a further axis
    axes: tuple[Channel, ...]
    axis_gains: tuple[float, ...]  # factors that scale an adapted model's sensor to the trained one
    load_cell: str  # the channel that was named for training, if any

    def select_channels(self, tracks: Sequence[Track]) -> SelectedChannels:
        """Match each axis by name, or else by role. A single channel without a role counts as radial."""
        channels = [channel for track in tracks for channel in track.channels]
        radial = _match_channel(self.axes[0].name, "radial", channels)
        if not radial and len(channels) == 1 and not channels[0].role:
            radial = channels[0]
        name = (radial or self.axes[0]).name
        track = find_track(tracks, [name])
        further = [_match_channel(axis.name, axis.role, track.channels) for axis in self.axes[1:]]
        missing = tuple(axis.name for axis, match in zip(self.axes[1:], further, strict=True) if not match)
        axes = (track.get_channel(name), *(match for match in further if match and not missing))
        for actual, trained in zip(axes, self.axes, strict=False):
            if actual.unit and trained.unit and actual.unit.casefold() != trained.unit.casefold():
                raise RefusedError(
                    f"{actual.name!r} is in {actual.unit}, but the model was trained on {trained.unit}."
                )
        return SelectedChannels(
            track, axes, self.radial_only if missing and self.radial_only else self.full, missing
        )

    def apply_axis_gains(self, block: Block, axis_count: int) -> Block:
        """Scale the first `axis_count` channels of `block`."""
        if not self.axis_gains:
            return block
        gains: Floats = np.ones((len(block.values), 1))
        gains[:axis_count, 0] = self.axis_gains[:axis_count]
        return replace(block, values=block.values * gains)


def _match_channel(name: str, role: str, channels: Sequence[Channel]) -> Channel | None:
    matches = [channel for channel in channels if channel.name == name][:1]
    matches = matches or [channel for channel in channels if role and channel.role == role]
    return matches[0] if len(matches) == 1 else None
