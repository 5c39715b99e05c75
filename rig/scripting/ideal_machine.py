"""The machine of the dry run: it reaches every setpoint exactly, at the ramps' rates."""

from __future__ import annotations

import math
import time
from collections import defaultdict, deque
from collections.abc import Generator, Iterable
from dataclasses import dataclass
from statistics import median
from typing import Any, NamedTuple

import numpy as np

from acquisition.blocks import Conditions
from acquisition.errors import RefusedError
from acquisition.recorder import estimate_bytes_per_second
from rig.safety.safe_order import plan_transition, step_toward
from rig.scripting import steps
from rig.scripting.setpoint_planner import SetpointPlanner
from rig.scripting.step_identity import get_step_identity
from rig.scripting.step_text import format_difference, format_step
from rig.scripting.steps import Measurements, Setpoints, Step
from rig.settings import Settings
from rig.settings.signals import SignalSpec

MAX_DURATION_S = 2000 * 3600.0
FINAL_STEP_TEXT = "come to rest"  # It is part of the stored fingerprint.
_LAG_S = 1.2  # from the end of a ramp until the measured value arrives
_ROOM_TEMPERATURE_K = 296.15
_NOMINAL_STIFFNESS_N_M = 3e5  # gives `travel` a slope, so that a script's fit succeeds
_MAX_TRACE_POINT_COUNT = 2000
_MAX_LISTED_INTERVAL_COUNT = 8
_MAX_MODEL_COMPUTING_S = 10.0  # for all drives together
_DRIVE_BYTES_PER_CYCLE = 280  # a row of the readings and one of the drive's table


@dataclass(frozen=True)
class PlannedStep:
    line: int  # of the script; 0 for the final step to rest
    text: str
    identity: str
    start_s: float
    duration_s: float
    conditions: Conditions  # at its end
    take: int  # its number from 1, or 0 if the step makes none


class PlannedDrive(NamedTuple):
    line: int
    rate_hz: float
    axis_count: int  # that its model sets
    address: str  # of an outside simulator, or ""


class IdealMachine:
    def __init__(self, settings: Settings, answers: Iterable[str]) -> None:
        """`answers` are for the first prompts. Later ones get their default."""
        self._settings, self._planner, self._answers = settings, SetpointPlanner(settings), deque(answers)
        self._state: Setpoints = dict(self._planner.rest_setpoints)
        self._stored_signal_fraction = 1.0  # outside takes
        self.time_s = self.disk_bytes = 0.0
        self.steps: list[PlannedStep] = []
        self.profile: list[tuple[float, ...]] = []  # rows of the time and each axis's setpoint
        self.measuring_states: list[Setpoints] = []  # under load, in takes and holds
        self.warnings: list[str] = []
        self.drives: list[PlannedDrive] = []
        self._model_computing_s = 0.0
        self._advance_time(0.0)

    def execute_step(self, step: Step | steps.ModelOutput, line: int) -> object:
        """Check the step against the limits, plan it, and return the script's reply."""
        try:
            if isinstance(step, steps.ModelOutput):
                return self._current_step.send(step)
            self._current_step: Generator[object, Any, object] = self._plan_step(step, line)
            return next(self._current_step)
        except StopIteration as finished:
            return finished.value

    def _plan_step(self, step: Step, line: int) -> Generator[object, Any, object]:
        """Only a drive yields: each request to its model."""
        start_s, take_count, reply = self.time_s, self._planner.take_count, None
        self._planner.admit_step(step)
        if isinstance(step, steps.Drive):
            yield from self._simulate_drive(step, line)
        else:
            reply = self._simulate_step(step, line)
        if self.time_s > MAX_DURATION_S:
            raise RefusedError(
                f"the protocol lasts over {MAX_DURATION_S / 3600:g} h, the limit. Does it never end?"
            )
        take = self._planner.take_count if self._planner.take_count > take_count else 0
        self._add_step(line, format_step(step, self._settings), get_step_identity(step), start_s, take)
        return reply

    def finish(self) -> None:
        start_s = self.time_s
        self._reach_state(self._planner.rest_setpoints)
        self._add_step(0, FINAL_STEP_TEXT, FINAL_STEP_TEXT, start_s, 0)

    def _add_step(self, line: int, text: str, identity: str, start_s: float, take: int) -> None:
        daq, duration_s = self._settings.daq, self.time_s - start_s
        bytes_per_s = daq.bytes_per_s if daq else 0.0
        stored_fraction = 1.0 if take else self._stored_signal_fraction
        self.disk_bytes += duration_s * estimate_bytes_per_second(bytes_per_s * stored_fraction)
        conditions = Conditions.from_mapping(self._state)
        self.steps.append(PlannedStep(line, text, identity, start_s, duration_s, conditions, take))

    def _simulate_step(self, step: Step, line: int) -> object:
        match step:
            case steps.Reach(targets):
                self._reach_state(targets)
            case steps.Mount():
                self._reach_state(self._planner.rest_setpoints)
            case steps.Hold(duration_s) | steps.Record(duration_s):
                self._add_measuring_state({})
                self._advance_time(duration_s)
            case steps.Follow():
                self._follow_trace(step, line)
            case steps.Wait(timeout_s):
                self._advance_time(timeout_s)
                return self._measure_signals()
            case steps.Read():
                return self._measure_signals()
            case steps.Ask():
                return self._answers.popleft() if self._answers else step.default_answer
            case steps.Snapshots(length_s, interval_s):
                self._stored_signal_fraction = length_s / interval_s
        return None

    def _measure_signals(self) -> Measurements:
        specs = self._settings.signals
        typed = [name for name, spec in specs.items() if spec.is_manual and not spec.channel]
        return Measurements(self.time_s, {name: self._assume_value(specs[name]) for name in specs}, typed)

    def _assume_value(self, spec: SignalSpec) -> float:
        if spec.name in self._state:
            return self._state[spec.name]
        if spec.name == "pressure":
            return self._settings.tire.min_pressure_pa
        if spec.name == "travel":
            return self._state["load"] / _NOMINAL_STIFFNESS_N_M
        value = _ROOM_TEMPERATURE_K if spec.signal.si_unit == "K" else spec.signal.to_si(1.0)
        return min(max(value, spec.min.value), spec.max.value)

    def _add_measuring_state(self, overrides: Setpoints) -> None:
        if (state := self._state | overrides)["load"]:
            self.measuring_states.append(state)

    def _advance_time(self, seconds: float) -> None:
        self.time_s += seconds
        self.profile.append((self.time_s, *(self._state.get(axis, math.nan) for axis in self._settings.axes)))

    def _reach_state(self, targets: Setpoints) -> None:
        for axis, value in plan_transition(self._state, targets, self._settings):
            if axis == "load" and "pressure" not in self._state | targets and not self._state["load"]:
                self.warnings.append(
                    "The tire is loaded before a pressure is named, so it runs at the pressure that it has."
                )
            distance = abs(value - self._state.get(axis, value / 2))
            self._state[axis] = value
            self._advance_time(distance / self._settings.axes[axis].ramp)
            self._advance_time(_LAG_S)
        self._advance_time(self._settings.settling.dwell_s + _LAG_S)

    def _follow_trace(self, trace: steps.Follow, line: int) -> None:
        if trace.unused_headers:
            self.warnings.append(
                f"Line {line}: these columns of the trace are not axes of this rig, and are not run: "
                f"{', '.join(trace.unused_headers)}."
            )
        self._reach_state(trace.get_row(0))
        for axis in trace.columns:
            self._warn_if_too_steep(trace, axis, line)
        for statistic in (np.min, np.median, np.max):
            self._add_measuring_state(
                {axis: float(statistic(column)) for axis, column in trace.columns.items()}
            )
        start_s, row_count = self.time_s, len(trace.times_s)
        for index in [*range(1, row_count - 1, math.ceil(row_count / _MAX_TRACE_POINT_COUNT)), row_count - 1]:
            self._state |= trace.get_row(index)
            self._advance_time(start_s + float(trace.times_s[index]) - self.time_s)

    def _simulate_drive(self, drive: steps.Drive, line: int) -> Generator[object, Any, None]:
        end_s, cycle_count = self.time_s + drive.take.duration_s, drive.cycle_count
        self.disk_bytes += cycle_count * _DRIVE_BYTES_PER_CYCLE
        if drive.is_external:
            axis_count = sum(not axis.is_manual for axis in self._settings.axes.values())
            self.warnings.append(
                f"Line {line}: the setpoints from {drive.model_name} are checked only as they arrive."
            )
        else:
            yield steps.ModelReset()
            axis_count = yield from self._call_model(drive, line)
        address = drive.model_name if drive.is_external else ""
        self.drives.append(PlannedDrive(line, drive.rate_hz, axis_count, address))
        self._add_measuring_state({})
        self._advance_time(max(end_s - self.time_s, 0.0))

    def _call_model(self, drive: steps.Drive, line: int) -> Generator[object, Any, int]:
        """Run the model against axes that follow at their ramps' rates. Return the number that it sets."""
        axes, period_s, start_s = self._settings.axes, 1 / drive.rate_hz, self.time_s
        requested, peaks, limited_s = dict[str, float](), dict[str, float](), defaultdict[str, float](float)
        computing_s, profile_stride = list[float](), math.ceil(drive.cycle_count / _MAX_TRACE_POINT_COUNT)
        for index in range(drive.cycle_count):
            _, values, typed = self._measure_signals()
            called_s = time.perf_counter()
            output = yield steps.ModelInput(index * period_s, values, typed, {})
            computing_s.append(time.perf_counter() - called_s)
            requested = self._planner.admit_model_output(requested, output.setpoints, index * period_s)
            for name, value in requested.items():
                peaks[name] = max(peaks.get(name, 0.0), value, key=abs)
                self._state[name] = step_toward(values[name], value, axes[name].ramp * period_s * 1.001)
                limited_s[name] += period_s * (self._state[name] != value)
            if not index % profile_stride:
                self._advance_time(start_s + (index + 1) * period_s - self.time_s)
                self._add_measuring_state({})
            self._model_computing_s += time.perf_counter() - called_s
            if self._model_computing_s > _MAX_MODEL_COMPUTING_S and index + 1 < drive.cycle_count:
                self.warnings.append(
                    f"Line {line}: the dry run had time for only the first {(index + 1) * period_s:.3g} s of "
                    "the drive. Later setpoints are checked as they arrive."
                )
                break
        self._planner.check_holdable(peaks)
        self._state |= self._planner.finish_drive(requested)
        self.warnings += [
            f"Line {line}: the model's {name} is steeper than its ramp of "
            f"{format_difference(axes[name], axes[name].ramp)}/s, so it will lag for {seconds:.3g} s."
            for name, seconds in limited_s.items()
            if seconds
        ]
        if median(computing_s) > period_s:
            self.warnings.append(
                f"Line {line}: the model takes {1000 * median(computing_s):.0f} ms, which is more than its "
                f"period of {1000 * period_s:.3g} ms, so it will miss its deadlines."
            )
        return len(requested)

    def _warn_if_too_steep(self, trace: steps.Follow, axis: str, line: int) -> None:
        spec, intervals_s = self._settings.axes[axis], np.diff(trace.times_s)
        slopes = np.abs(np.diff(trace.columns[axis])) / intervals_s
        if not (is_steep := slopes > spec.ramp * 1.001).any():
            return
        starts_s = trace.times_s[:-1][is_steep & ~np.r_[False, is_steep[:-1]]]
        times = ", ".join(f"{time_s:g}" for time_s in starts_s[:_MAX_LISTED_INTERVAL_COUNT])
        times += ", ..." * (len(starts_s) > _MAX_LISTED_INTERVAL_COUNT)
        required_ramp, ramp = (format_difference(spec, slope) for slope in (slopes.max(), spec.ramp))
        self.warnings.append(
            f"Line {line}: the machine cannot follow the {axis} for {intervals_s[is_steep].sum():.3g} s of "
            f"the trace, from {times} s. That needs up to {required_ramp}/s, and its ramp is {ramp}/s, so "
            f"the {axis} will lag there."
        )
