"""False, missed and late trips of the interlocks, on generated readings: `python -m benchmarks.interlocks`.

The optional argument is the number of simulated hours (1000). Each episode draws a poll rate, a sequence of
states, and for each gauge a step size, an update interval and noise. Every gauge also gives isolated outliers
and short runs of NaN, about twice a minute each.
"""

import math
import sys
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from acquisition.blocks import Floats
from acquisition.units import M_S_PER_KMH, N_PER_KGF
from rig.machine.interface import Reading
from rig.safety.air_interlock import AirState
from rig.safety.interlocks import Interlocks
from rig.safety.trips import TripCause, TripError
from rig.simulator.simulation import get_default_settings

SETTINGS = get_default_settings()
EPISODE_S, FAULT_EPISODE_S = 900.0, 300.0
POLL_INTERVALS_S = (0.05, 0.1, 0.25)
GAUGE_INTERVALS_S = (0.0, 0.0, 0.2, 0.6, 1.0)
FAULT_TRIAL_COUNT = 300  # of each fault
_ATMOSPHERE_PA, _AMBIENT_K = 101_325.0, 296.15
_SLOT_S = 30.0  # Each has one outlier in its first half, and one run of NaN in its second.
_MAX_HELD_PRESSURE_DIP_PA = 30e3  # A deeper dip that a slow gauge holds cannot be told from a burst.


class GaugeType(NamedTuple):
    steps: tuple[float, ...]
    noises: tuple[float, ...]
    max_outlier: float


GAUGE_TYPES = {
    "load": GaugeType((0.0, 2.0, N_PER_KGF), (3.0, 10.0), 30_000.0),
    "pressure": GaugeType((0.0, 1e3, 5e3, 6894.76, 10e3), (100.0, 800.0), 400e3),
    "speed": GaugeType((0.0, 0.1 * M_S_PER_KMH, M_S_PER_KMH), (0.005, 0.02), 100.0),
    "temperature": GaugeType((0.0, 0.1, 1.0), (0.0, 0.2), 800.0),
    "travel": GaugeType((0.0, 1e-4), (0.0, 5e-5), 0.2),
}


@dataclass
class Episode:
    times_s: Floats
    setpoints: dict[str, Floats]
    truth: dict[str, Floats]
    air_states: list[AirState]
    gauge_intervals_s: dict[str, float]

    @property
    def poll_s(self) -> float:
        return float(self.times_s[1])


def create_episode(random: np.random.Generator, duration_s: float, *, is_capped: bool) -> Episode:
    """Inflate, land, run at three states of which some are at the limits, and stop gently."""
    times_s = np.arange(0, duration_s, random.choice(POLL_INTERVALS_S))
    axes = SETTINGS.axes
    minima = {"load": 100.0, "pressure": SETTINGS.tire.min_pressure_pa, "speed": 5 * M_S_PER_KMH}
    starts_s = {"pressure": 1.0, "load": 25.0, "speed": 40.0}
    setpoints, truth = {}, {}
    for name, start_s in starts_s.items():
        maximum = 280e3 if name == "pressure" and is_capped else axes[name].max.value
        knot_times_s, knots = [0.0], [180e3 if name == "pressure" else 0.0]
        for index in range(1 if name == "pressure" and is_capped else 3):
            value = random.choice([minima[name], maximum, *random.uniform(minima[name], maximum, 3)])
            begin_s = start_s + index * duration_s / 4
            knot_times_s += [begin_s, begin_s + abs(value - knots[-1]) / axes[name].ramp + 1e-3]
            knots += [knots[-1], value]
        setpoints[name] = np.interp(times_s, knot_times_s, knots)
        if (
            name != "pressure"
        ):  # In the stop the setpoint is zero at once, and the axis falls at its own rate.
            stop_s = duration_s - 40
            setpoints[name][times_s >= stop_s] = 0.0
            knot_times_s += [stop_s, stop_s + knots[-1] / (axes[name].ramp * random.uniform(0.3, 3))]
            knots += [knots[-1], 0.0]
        truth[name] = np.interp(times_s - random.uniform(0.1, 0.6), knot_times_s, knots)
    angles = np.cumsum(truth["speed"]) * times_s[1] * 2 / SETTINGS.tire.diameter_m
    truth["load"] = truth["load"] + np.minimum(0.1 * truth["load"], 60.0) * np.sin(angles)
    truth["temperature"] = _AMBIENT_K + 30 + random.uniform(-30, 50) * times_s / EPISODE_S
    truth["travel"] = truth["load"] / 3e5
    is_steady = np.abs(truth["pressure"] - setpoints["pressure"]) < 1.0
    air_states = [
        AirState(value, value if steady else math.nan)
        for value, steady in zip(setpoints["pressure"].tolist(), is_steady.tolist(), strict=True)
    ]
    if is_capped:
        index = int(np.searchsorted(times_s, 22.0))
        pressure_pa, temperature_k = truth["pressure"][index], truth["temperature"][index]
        if pressure_pa < 130e3:  # Cooling must not take a healthy tire below tire.min_pressure.
            truth["temperature"] = np.maximum(truth["temperature"], temperature_k)
        ratios = truth["temperature"][index:] / temperature_k
        truth["pressure"][index:] = (pressure_pa + _ATMOSPHERE_PA) * ratios - _ATMOSPHERE_PA
        air_states[index:] = [AirState(math.inf, float(pressure_pa), float(temperature_k))] * len(ratios)
    intervals_s = {name: float(random.choice(GAUGE_INTERVALS_S)) for name in GAUGE_TYPES}
    return Episode(times_s, setpoints, truth, air_states, intervals_s)


def sample_gauge(
    random: np.random.Generator, episode: Episode, name: str, glitch_end_s: float
) -> tuple[list[float], list[float]]:
    """Return the values and ages that a link reports. Outliers and NaN occur until `glitch_end_s`."""
    gauge, times_s, interval_s = GAUGE_TYPES[name], episode.times_s, episode.gauge_intervals_s[name]
    polls = np.arange(len(times_s))
    samples = episode.truth[name] + random.normal(0, random.choice(gauge.noises), len(polls))
    if step := random.choice(gauge.steps):
        samples = np.round(samples / step) * step
    sources = polls  # for each poll, the poll at which the gauge took its sample
    if interval_s:
        updates = np.floor((times_s + random.uniform(0, interval_s)) / interval_s)
        sources = np.searchsorted(updates, updates)
    values, is_valid = samples[sources], np.isfinite(samples)
    holds_outliers = random.random() < 0.5  # The error is in the gauge's sample, and not in one reply.
    for slot_s in np.arange(0, min(glitch_end_s, times_s[-1]), _SLOT_S):
        outlier_s, nan_s = slot_s + random.uniform(2, 13), slot_s + random.uniform(15, 28)
        first, last = np.searchsorted(times_s, [outlier_s, min(outlier_s + 1.5, glitch_end_s)])
        if first < last:
            error = random.choice([-1, 1]) * gauge.max_outlier * 10 ** random.uniform(-2.5, 0)
            if holds_outliers and name == "pressure" and interval_s:
                error = max(error, -_MAX_HELD_PRESSURE_DIP_PA)
            is_affected = (
                sources[first:last] == sources[first] if holds_outliers else polls[first:last] == first
            )
            values[first:last][is_affected] += error
        is_valid[
            slice(*np.searchsorted(times_s, [nan_s, min(nan_s + random.uniform(0, 0.7), glitch_end_s)]))
        ] = False
    last_valid = np.maximum.accumulate(np.where(is_valid, polls, 0))
    return values[last_valid].tolist(), (times_s - times_s[last_valid]).tolist()


def find_trip(
    random: np.random.Generator, episode: Episode, glitch_end_s: float = math.inf
) -> tuple[float, TripError] | None:
    """Feed the episode to the interlocks, as the control loop does. Return the first trip and its time."""
    interlocks = Interlocks(SETTINGS, 0.0, lambda text: None)
    values, ages = zip(
        *(sample_gauge(random, episode, name, glitch_end_s) for name in GAUGE_TYPES), strict=True
    )
    value, age, setpoint = dict[str, float](), dict[str, float](), dict[str, float]()
    reading = Reading(values=value, ages_s=age)  # The loop's targets update it in place, which is faster.
    for (
        time_s, air, setpoint["load"], setpoint["speed"],
        value["load"], value["pressure"], value["speed"], value["temperature"], value["travel"],
        age["load"], age["pressure"], age["speed"], age["temperature"], age["travel"],
    ) in zip(
        episode.times_s.tolist(), episode.air_states,
        episode.setpoints["load"].tolist(), episode.setpoints["speed"].tolist(), *values, *ages, strict=True,
    ):  # fmt: skip
        try:
            interlocks.check_urgent(reading, time_s, setpoint, air)
            interlocks.check_gentle(reading, time_s)
        except TripError as trip:
            return time_s, trip
    return None


def iter_false_trips(seeds: range) -> Iterator[str]:
    for seed in seeds:
        random = np.random.default_rng([0, seed])
        if found := find_trip(random, create_episode(random, EPISODE_S, is_capped=bool(seed % 2))):
            yield f"seed {seed}, {found[0]:.2f} s: {found[1]}"


class Fault(NamedTuple):
    signal: str
    causes: tuple[TripCause, ...]
    apply_fault: Callable[[Floats, Floats], Floats]  # from the healthy values and the time since the onset
    is_due: Callable[[Floats, Floats], np.ndarray] | None  # from faulty and healthy values; None for a burst


def _is_runaway(margin: float) -> Callable[[Floats, Floats], np.ndarray]:
    return lambda faulty, healthy: faulty > 1.1 * healthy + margin


_AIR_CAUSES = (TripCause.BURST, TripCause.LEAK)
FAULTS = {
    "burst, 0.15 s time constant": Fault(
        "pressure", (TripCause.BURST,), lambda v, t: v * np.exp(-t / 0.15), None
    ),
    "burst, 1200 kPa/s": Fault(
        "pressure", (TripCause.BURST,), lambda v, t: np.maximum(v - 1200e3 * t, 0), None
    ),
    "leak, 30 kPa/s": Fault(
        "pressure", _AIR_CAUSES, lambda v, t: np.maximum(v - 30e3 * t, 0), lambda f, h: f < h - 23e3
    ),
    "overpressure": Fault(
        "pressure", (TripCause.OVERPRESSURE,), lambda v, t: v + 30e3 * t, lambda f, h: f > 395e3
    ),
    "load runaway": Fault("load", (TripCause.OVERLOAD,), lambda v, t: v + 3000 * t, _is_runaway(1200.0)),
    "speed runaway": Fault("speed", (TripCause.OVERSPEED,), lambda v, t: v + 4 * t, _is_runaway(3.1)),
    "reversed speed": Fault(
        "speed", (TripCause.REVERSE_ROTATION, TripCause.DRUM_STALL), lambda v, t: -v, lambda f, h: f < 0
    ),
    "drum stall": Fault(
        "speed", (TripCause.DRUM_STALL,), lambda v, t: np.maximum(v - 8 * t, 0), lambda f, h: f < h / 2 - 0.3
    ),
    "overheating": Fault(
        "temperature", (TripCause.TEMPERATURE,), lambda v, t: v + 4 * t, lambda f, h: f > 384.5
    ),
    "travel": Fault("travel", (TripCause.TRAVEL,), lambda v, t: v + 0.02 * t, lambda f, h: f > 0.0603),
    "NaN thermometer": Fault(
        "temperature", (TripCause.SIGNAL_LOST,), lambda v, t: v * np.nan, lambda f, h: np.isnan(f)
    ),
    "NaN pressure": Fault("pressure", (TripCause.LINK,), lambda v, t: v * np.nan, lambda f, h: np.isnan(f)),
}


class FaultResult(NamedTuple):
    is_fast: bool  # The gauge is updated at every poll, at 20 Hz.
    delay_s: float  # infinite if the trip is missed, early or has another cause
    deadline_s: float


def run_fault_trial(fault: Fault, seed: int) -> FaultResult:
    """The delay counts from the onset of a burst, or from when another fault is clearly past its limit."""
    random = np.random.default_rng([1, seed])
    episode = create_episode(random, FAULT_EPISODE_S, is_capped=False)
    onset_s, times_s = random.uniform(225, 230), episode.times_s
    healthy = episode.truth[fault.signal]
    faulty = np.where(
        times_s < onset_s, healthy, fault.apply_fault(healthy, np.maximum(times_s - onset_s, 0))
    )
    episode.truth[fault.signal] = faulty
    gauge_s, poll_s = episode.gauge_intervals_s[fault.signal], episode.poll_s
    is_fast = not gauge_s and poll_s == POLL_INTERVALS_S[0]
    if fault.is_due:
        due_s = times_s[np.argmax(fault.is_due(faulty, healthy) & (times_s >= onset_s))]
        deadline_s = 1.5 + gauge_s + 2 * poll_s
    else:
        due_s, deadline_s = onset_s, 0.2 + (0 if is_fast else gauge_s + 2 * poll_s)
    found = find_trip(random, episode, glitch_end_s=onset_s)
    is_correct = found and found[0] >= onset_s and found[1].cause in fault.causes
    return FaultResult(is_fast, found[0] - due_s if found and is_correct else math.inf, deadline_s)


def main() -> None:
    hours = float(sys.argv[1]) if sys.argv[1:] else 1000.0
    trial_count = math.ceil(FAULT_TRIAL_COUNT * hours / 1000)
    print(f"Injected faults, {trial_count} of each: missed, late; worst delay at 20 Hz, and with any gauge")
    failure_count = 0
    for index, (name, fault) in enumerate(FAULTS.items()):
        results = [run_fault_trial(fault, index * FAULT_TRIAL_COUNT + seed) for seed in range(trial_count)]
        missed_count = sum(math.isinf(result.delay_s) for result in results)
        late_count = sum(result.deadline_s < result.delay_s < math.inf for result in results)
        worst_s = defaultdict[bool, float](float)
        for result in results:
            worst_s[result.is_fast] = max(worst_s[result.is_fast], result.delay_s)
        print(
            f"  {name}: {missed_count}, {late_count}; {worst_s[True]:.2f} s, {max(worst_s.values()):.2f} s",
            flush=True,
        )
        failure_count += missed_count + late_count
    false_trips = list(iter_false_trips(range(round(hours * 3600 / EPISODE_S))))
    print(
        f"False trips in {hours:g} simulated hours (target: 0): {len(false_trips)}", *false_trips, sep="\n  "
    )
    sys.exit(bool(failure_count or false_trips))


if __name__ == "__main__":
    main()
