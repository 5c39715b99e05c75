"""Runs models on a rig's live signal without commanding the machine or recording."""

from __future__ import annotations

import math
import threading
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from acquisition.errors import FailedError
from acquisition.signals import LOAD, PRESSURE, SPEED
from rig.capture.acquirer import Acquirer
from rig.capture.router import RecordingRouter
from rig.machine.instruments import CYCLE_S, Instruments
from rig.run import host
from rig.telemetry.live_model import LiveModel
from rig.telemetry.publisher import EstimateSubscriber, Publisher
from rig.telemetry.status import Readout, SignalStatus, build_signal_statuses

_LOAD_PERIOD_S = 30.0


@dataclass(frozen=True)
class MonitorSnapshot:
    """What the monitor publishes in place of a run's status."""

    elapsed_s: float
    simulated: bool
    signals: dict[str, SignalStatus]
    readouts: list[Readout]


def monitor_rig(
    instruments: Instruments,
    models: Sequence[LiveModel],
    duration_s: float,
    watch: Callable[[MonitorSnapshot], object],
    subscribers: Sequence[EstimateSubscriber],
    stop: threading.Event,
) -> None:
    """Publish estimates until `duration_s` has passed, `stop` is set, or a signal such as Ctrl-C arrives."""
    settings, clock, machine = instruments.settings, instruments.clock, instruments.machine
    reading, start_s = machine.read(), clock.get_time_s()
    stop_signals: list[str] = []  # A signal handler may not take the lock of `stop`.

    def get_snapshot() -> MonitorSnapshot:
        signals = build_signal_statuses(settings, reading, {}, {})
        readouts = publisher.get_readouts(acquirer.get_current_sample())
        return MonitorSnapshot(clock.get_time_s() - start_s, instruments.simulated, signals, readouts)

    publisher: Publisher[MonitorSnapshot] = Publisher(
        models, get_snapshot, lambda: acquirer.get_current_sample(), subscribers
    )
    router = RecordingRouter(instruments, "monitor", roll_s=1e9)
    acquirer: Acquirer = Acquirer(
        instruments, router, lambda _: None, [publisher.push_chunk], lambda *_: None
    )
    acquirer.start()
    publisher.subscribe_to_status(watch, wake_on_estimate=not instruments.is_unpaced)
    with host.handle_stop_signals(stop_signals.append):
        while (
            not (stop_signals or stop.is_set())
            and not acquirer.loss_reason
            and (time_s := clock.get_time_s() - start_s) < duration_s
        ):
            clock.sleep_until(clock.get_time_s() + CYCLE_S)
            acquirer.serve_cycle()
            reading = machine.read()
            values = {name: reading.get_fresh(name, settings.interlocks.stale_s) for name in reading.values}
            acquirer.log_reading(time_s, reading._replace(values=values), {})
            instruments.drive_unattended(*_compute_demo_setpoints(models[0].model.card.ranges, time_s))
        publisher.close()
        acquirer.close()
        publisher.close_estimates()
    if acquirer.loss_reason:
        raise FailedError(f"The DAQ is lost: {acquirer.loss_reason}")
    if failures := publisher.list_failures():
        raise FailedError(" ".join(failures))


def _compute_demo_setpoints(
    ranges: Mapping[str, tuple[float, float]], time_s: float
) -> tuple[float, float, float]:
    """Return a sinusoidal load and a constant pressure and speed within a model's trained `ranges`, in SI."""
    low_kgf, high_kgf = ranges.get("load_kgf", (200, 400))
    load_kgf = (low_kgf + high_kgf) / 2 + 0.35 * (high_kgf - low_kgf) * math.sin(
        math.tau * time_s / _LOAD_PERIOD_S
    )
    return (
        LOAD.to_si(load_kgf),
        PRESSURE.to_si(sum(ranges.get("pressure_kpa", (200, 200))) / 2),
        SPEED.to_si(sum(ranges.get("speed_kmh", (50, 50))) / 2),
    )
