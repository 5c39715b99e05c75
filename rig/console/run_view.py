"""One run as the page shows it. It is read only when a page asks, so the run knows whether it is observed."""

import math
import time
from typing import Any

from acquisition.axes import AXES
from acquisition.campaign import Campaign
from acquisition.units import N_PER_KGF
from rig.console import worker_functions
from rig.console.page_errors import translate_advice
from rig.console.plot_data import round_values
from rig.console.readout_view import describe_readout
from rig.console.scope import Scope
from rig.console.take_panel import TakePanel
from rig.console.trends import TrendRow, Trends
from rig.console.worker import WorkerCall
from rig.control import history
from rig.control.states import State
from rig.report.formatting import count_decimals, format_unit
from rig.telemetry.attach import AttachedRun, Waveform
from rig.telemetry.status import SignalStatus, Status

_FROZEN_TIMEOUT_S = 2.0
_MAX_TREND_GAP_S = 5.0  # A longer interval that no page observed is filled in from the recordings.
_REST_POLL_PERIOD_S = 1.0
_ESTIMATE_COLUMN = "load estimate"  # No signal's name has a space.
_COPIED_FIELDS = (
    *("protocol", "operator", "tire", "simulated", "step", "elapsed_s"),
    *("prompt", "alarm", "outcome", "verdict", "allowed_actions"),
)


class RunView:
    def __init__(self, run: AttachedRun) -> None:
        self.run, self.take_panel = run, TakePanel()
        self._scope, self._trends = Scope(), Trends()
        self._waveform: Waveform | None = None  # The last one stays on display after the run.
        self._peaks: dict[str, float] = {}  # of each signal, for the scale of one that has no limits
        self._observed_s = self._rest_polled_s = -math.inf
        self._trend_gap_s: tuple[float, float] | None = None
        self._trend_reader: WorkerCall | None = None
        self._is_rest_confirmed = False

    @property
    def has_ended(self) -> bool:
        return bool((status := self.run.read_status()) and status.outcome)

    def is_state_unknown(self) -> bool:
        """Whether the run has ended, and neither it, its guard nor a later check has confirmed rest."""
        status = self.run.read_status()
        if not (status and status.outcome and status.state is State.UNKNOWN):
            return False
        if not self._is_rest_confirmed and time.monotonic() - self._rest_polled_s > _REST_POLL_PERIOD_S:
            self._rest_polled_s = time.monotonic()
            runs = history.runs(Campaign(self.run.campaign))
            self._is_rest_confirmed = any(run.at_rest for run in runs if run.run == self.run.run)
        return not self._is_rest_confirmed

    def describe_status(self) -> dict[str, Any] | None:
        """Return the latest status in display units."""
        if not (status := self.run.read_status()):
            return None
        self._add_trend_row(status)
        is_frozen = not status.outcome and time.time() - status.written > _FROZEN_TIMEOUT_S
        state = State.UNKNOWN if is_frozen else status.state
        if status.outcome and not self.is_state_unknown():
            state = State.AT_REST
        load = status.signals["load"].signal.displayed
        return {
            **{name: getattr(status, name) for name in _COPIED_FIELDS},
            "key": get_run_key(self.run),
            "campaign": self.run.campaign.name,
            "state": state,
            "left_s": self.take_panel.get_time_left_s(status),
            "frozen": is_frozen,
            "reason": translate_advice(status.reason),
            "signals": [self._describe_signal(item) for item in status.signals.values()],
            "readouts": [
                describe_readout(readout, load, bool(status.outcome)) for readout in status.readouts
            ],
            "fault_kinds": [kind for kind in status.fault_kinds if kind != "crash"],
            "last_event": status.events[-1] if status.events else None,
            "revision": self.take_panel.get_revision(status),
        }

    def compute_scope(self, channel: str) -> dict[str, Any] | None:
        waveform = self.run.read_waveform()
        self._waveform = waveform or (self._waveform if self.has_ended else None)
        return self._scope.compute_plots(self._waveform, channel) if self._waveform else None

    def compute_trends(self, span_s: float) -> dict[str, Any] | None:
        if not (status := self.run.read_status()):
            return None
        self._fill_trend_gap()
        signals = {name: item.signal.displayed for name, item in status.signals.items()}
        signals[_ESTIMATE_COLUMN] = signals["load"]
        times_s, columns = self._trends.get_columns(signals, span_s)
        values = {name: round_values(signal.from_si(columns[name])) for name, signal in signals.items()}
        return {"time_s": times_s.round(2), "estimate": values.pop(_ESTIMATE_COLUMN), "signals": values}

    def _describe_signal(self, item: SignalStatus) -> dict[str, Any]:
        signal = item.signal.displayed
        candidates = [self._peaks.get(signal.name, math.nan), item.measured, *item.limits]
        finite = [value for value in candidates if math.isfinite(value)]
        peak = self._peaks[signal.name] = max(
            finite, key=lambda value: abs(signal.from_si(value)), default=math.nan
        )
        return {
            "name": signal.name,
            "unit": format_unit(signal),
            "decimals": count_decimals(signal, peak),
            "is_axis": signal.is_axis,
            "primary": signal.name in AXES,
            "measured": signal.from_si(item.measured),
            "setpoint": signal.from_si(item.setpoint),
            "target": signal.from_si(item.target),
            "range": [signal.from_si(limit) for limit in item.limits],
            "typed": item.typed,
            "stale": item.stale,
        }

    def _add_trend_row(self, status: Status) -> None:
        if min(time.monotonic() - self._observed_s, status.elapsed_s - self._trends.end_s) > _MAX_TREND_GAP_S:
            start_s = self._trend_gap_s[0] if self._trend_gap_s else self._trends.end_s
            self._trend_gap_s = start_s, status.elapsed_s
        self._observed_s = time.monotonic()
        values = {name: item.measured for name, item in status.signals.items() if not item.stale}
        forces = (readout.latest.get("force_kgf") for readout in status.readouts if readout.task == "force")
        values[_ESTIMATE_COLUMN] = (next(forces, None) or math.nan) * N_PER_KGF
        self._trends.add_row(TrendRow(status.elapsed_s, values))

    def _fill_trend_gap(self) -> None:
        if self._trend_reader and not self._trend_reader.is_connected:
            self._trends = self._trends.merge_rows(self._trend_reader.wait_for_result().value or [])
            self._trend_reader = None
        if self._trend_gap_s and not self._trend_reader:
            (start_s, end_s), self._trend_gap_s = self._trend_gap_s, None
            self._trend_reader = WorkerCall(
                worker_functions.read_stored_trends,
                campaign=self.run.campaign,
                run=self.run.run,
                start_s=start_s,
                end_s=end_s,
            )


def get_run_key(run: AttachedRun) -> str:
    return f"{run.campaign.name}/{run.run}"
