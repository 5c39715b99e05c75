"""Simulated recordings with their truth, made without a machine or a control loop."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from acquisition.axes import AXES
from acquisition.blocks import Conditions, Floats, Readings
from acquisition.campaign import Campaign, PathInput
from acquisition.daq.interface import Counts
from acquisition.errors import RefusedError
from acquisition.recording import Recording, RecordingEvent, Track
from acquisition.signals import TEMPERATURE
from acquisition.stored_format import SAMPLE_COLUMN, get_value_column
from acquisition.tdms.writer import RecordingWriter
from rig.simulator import slip_ring
from rig.simulator.faults import find_active_faults
from rig.simulator.motion import STEP_S, Motion
from rig.simulator.scene import Scene
from rig.simulator.sensors import Sensors
from rig.simulator.simulation import get_default_settings
from rig.simulator.tire import REFERENCE_TEMPERATURE_K, Tire

Profile = float | Callable[[Floats], Floats]
"""A constant, or a function from an array of times in seconds to an array of values."""


@dataclass(frozen=True)
class SimulatedRecording:
    track: Track
    counts: Counts
    conditions: Conditions  # only the values that are constant
    readings: Readings  # the true values, at 50 Hz
    surface: str
    events: list[RecordingEvent]  # one for each obstacle
    centres: Floats  # of the contacts, in samples
    forces_n: Floats  # at each contact
    spoiled: NDArray[np.bool_]  # whether a slip-ring glitch corrupts each contact

    def values(self, channel: str = "radial") -> Floats:
        """Return `channel` in its own unit."""
        return self.track.get_channel(channel).apply_scale(self.counts[self.track.names.index(channel)])

    def save(self, campaign: PathInput, name: str, **metadata: Any) -> Recording:
        """Add it to `campaign`, which is created if new. `metadata` are fields of `Recording`, as `role`."""
        store = Campaign.open_or_create(campaign)
        defaults: dict[str, Any] = {
            "conditions": self.conditions,
            "label": self.surface,
            "tags": {"surface": self.surface},
        }
        recording = Recording(name, (self.track,), simulated=True, **(defaults | metadata))
        columns: dict[str, NDArray[Any]] = {SAMPLE_COLUMN: self.readings.sample}
        columns |= {
            get_value_column(signal): self.readings.get_column(signal) for signal in self.readings.names
        }
        writer = RecordingWriter(store.get_recording_path(recording), recording)
        channels = dict(zip(self.track.names, self.counts, strict=True))
        writer.write({self.track.name: channels}, columns, self.events)
        recording = writer.close()
        store.declare_recordings([recording], durable=False)
        return recording


def simulate_recording(
    duration_s: float,
    load_n: Profile = 3000.0,
    pressure_pa: Profile = 200e3,
    speed_m_s: Profile = 50 / 3.6,
    *,
    temperature_k: Profile | None = None,
    channels: Sequence[str] = ("radial", "circumferential", "lateral", "load_cell"),
    tire: Tire | None = None,
    surface: str = "dry",
    obstacles: Iterable[tuple[float, str]] = (),
    faults: Iterable[str] = (),
    spoiled_share: float = 0.02,
    rate_hz: float = 10_000.0,
    mains_hz: float = 50.0,
    seed: int = 0,
) -> SimulatedRecording:
    """Simulate a tire that follows the given profiles exactly.

    Args:
        temperature_k: of the tire, recorded as the signal `temperature`. By default 23 °C, not recorded.
        channels: names from the simulated rig; it also has spindle_vertical, spindle_longitudinal,
            strain_vertical and strain_longitudinal.
        obstacles: the time in seconds and the type of each, `cleat` or `pothole`.
        faults: faults of the sensors, such as `loose-sensor@5s`.
        spoiled_share: the fraction of contacts that a slip-ring glitch corrupts.
        seed: recordings with the same seed share their noise, so give each its own.
    """
    scene = Scene(tire, faults, seed, spoiled_share)
    scene.mount_surface(surface, 0.0)
    sample_count = round(duration_s * rate_hz)
    time_s = np.arange(int(duration_s / STEP_S) + 2) * STEP_S
    recorded: dict[str, Profile] = dict(zip(AXES, (load_n, pressure_pa, speed_m_s), strict=True))
    if temperature_k is not None:
        recorded[TEMPERATURE.name] = temperature_k
    values = {name: _evaluate_profile(name, profile, time_s) for name, profile in recorded.items()}
    load, pressure, speed = (values[axis] for axis in AXES)
    temperature = values.get(TEMPERATURE.name, np.full(len(time_s), REFERENCE_TEMPERATURE_K))
    turns_per_s = scene.tire.turns_per_s(speed, load / scene.tire.stiffness_at(pressure))
    turn_steps = (turns_per_s[1:] + turns_per_s[:-1]) / 2 * STEP_S
    turns = np.cumsum([np.random.default_rng([seed, 0]).random(), *turn_steps])

    events = []
    for obstacle_s, obstacle_type in sorted(obstacles):
        scene.add_obstacle(obstacle_type, obstacle_s, float(np.interp(obstacle_s, time_s, speed)))
        events.append(RecordingEvent.for_obstacle(round(obstacle_s * rate_hz), obstacle_type))

    daq = get_default_settings().daq
    assert daq
    sensors = Sensors(scene, [daq.find_channel(name).analog_input for name in channels], rate_hz, mains_hz)
    motion = Motion(0, np.column_stack([turns, speed, load, pressure, speed, temperature]))

    contact_turns = np.arange(1, int(np.interp((sample_count - 1) / rate_hz, time_s, turns)) + 1)
    centres_s = np.interp(contact_turns, turns, time_s)
    glitches = [
        slip_ring.draw_glitch(seed, int(turn), spoiled_share, find_active_faults(scene.faults, centre_s))
        for turn, centre_s in zip(contact_turns, centres_s, strict=True)
    ]
    steps = np.rint(time_s * rate_hz).astype(np.int64)
    is_recorded = steps < sample_count
    return SimulatedRecording(
        track=sensors.track,
        counts=sensors.generate_counts(motion, 0, sample_count),
        conditions=Conditions.from_mapping(
            {name: float(profile) for name, profile in recorded.items() if not callable(profile)}
        ),
        readings=Readings(
            steps[is_recorded], np.column_stack([*values.values()])[is_recorded], tuple(values)
        ),
        surface=surface,
        events=events,
        centres=centres_s * rate_hz,
        forces_n=np.interp(centres_s, time_s, load),
        spoiled=np.array([bool(glitch and glitch.kind != "mimic") for glitch in glitches], dtype=bool),
    )


def _evaluate_profile(name: str, profile: Profile, time_s: Floats) -> Floats:
    values = np.broadcast_to(profile(time_s) if callable(profile) else profile, time_s.shape)
    if not (values >= 0).all():
        raise RefusedError(f"{name}: {values.min()} is not a number of zero or more.")
    return values
