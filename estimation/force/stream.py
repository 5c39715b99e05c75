"""Converts blocks to one force estimate per revolution, live and in replay."""

import math
from collections.abc import Sequence

from acquisition.blocks import Block
from acquisition.recording import Track
from acquisition.units import N_PER_KGF
from estimation.force import statuses
from estimation.force.force_model import ForceModel
from estimation.force.load_cell import LoadSource
from estimation.force.predictor import ForcePredictor
from estimation.force.pressure_hold import PressureHold
from estimation.interface import ForceEstimate
from labeling.contacts import FLAT, Contact, UntrackedInterval
from labeling.finder import Finder

_LOCK_TURN_COUNT = 6  # The finder needs three clean contacts to lock on to a rotation.
_WARM_UP_TURN_COUNT = 2000  # A running mean of 30 contacts forgets its start, to the last bit, in about 1400.


class ForceStream:
    """Without a rotation, a status is emitted four times a second, so no readout keeps an old force."""

    def __init__(self, model: ForceModel, tracks: Sequence[Track]) -> None:
        self._model, self._selected = model, model.select_channels(tracks)
        track, axes = self._selected.track, self._selected.axes
        self._domain = self._selected.variant.domain
        self._load = LoadSource.from_track(track, model.load_cell)
        self.channels = (*(axis.name for axis in axes), *self._load.channels)
        self._finder = Finder(track.rate_hz)
        self._lock_timeout_samples = track.rate_hz * (_LOCK_TURN_COUNT * self._domain.period_s[1] + 0.5)
        self.warm_up_samples = round(track.rate_hz * _WARM_UP_TURN_COUNT * self._domain.period_s[1])
        self._is_skipping = False
        self._is_imported = bool(track.samples) and not axes[0].role
        self._end = track.samples if self._is_imported else math.inf
        self._last_block_stop: int | None = None
        self._unreported: UntrackedInterval | None = None
        self._restart_at(0)

    def push(self, block: Block) -> list[ForceEstimate]:
        estimates = []
        if block.after_gap or block.start != self._last_block_stop:
            if self._last_block_stop is not None:
                estimates = [*self.finish(), ForceEstimate.without_force(block.start, statuses.STALE)]
            self._restart_at(block.start)
        self._last_block_stop = block.stop
        self._process_events(self._finder.push(self._model.apply_axis_gains(block, len(self._selected.axes))))
        return estimates + self._output.release_estimates(self._finder.history)

    def finish(self) -> list[ForceEstimate]:
        self._process_events(self._finder.finish())
        if self._unreported:
            self._report_untracked(self._unreported)
        self._unreported = None
        return self._output.release_estimates(self._finder.history, is_final=True)

    def skip_block(self, block: Block) -> None:
        self._is_skipping = True
        self.push(block)
        self._is_skipping = False

    def digest_state(self) -> str:
        import joblib

        return joblib.hash((self._predictor, self._output), "sha1")

    def _restart_at(self, sample: int) -> None:
        self._start = self._last_estimate_sample = sample
        self._rolling_since = math.inf  # according to the machine's readings, while no contact is found
        self._predictor = ForcePredictor(self._model.labeler, self._selected, self._load, sample, self._end)
        self._output = PressureHold(self._selected.track.rate_hz)

    def _process_events(self, events: Sequence[Contact | UntrackedInterval]) -> None:
        """Estimates are ordered by sample, so a contact that precedes a reported interval is dropped."""
        contacts: list[Contact] = []
        for event in events:
            self._unreported = None
            if isinstance(event, Contact):
                if event.sample > self._last_estimate_sample:
                    contacts += [] if self._is_skipping else [event]
                    self._last_estimate_sample, self._rolling_since = event.sample, math.inf
            elif self._is_awaiting_lock(event):
                self._unreported = event
            else:
                self._predictor.predict_contacts(contacts, self._finder.history, self._output)
                self._report_untracked(event)
                contacts, self._last_estimate_sample = [], event.sample
        if contacts:
            self._predictor.predict_contacts(contacts, self._finder.history, self._output)

    def _is_awaiting_lock(self, interval: UntrackedInterval) -> bool:
        """The first contacts of a signal are found late, so its first intervals are not reported yet."""
        is_first = self._last_estimate_sample == self._start and interval.fault != FLAT
        return is_first and interval.sample <= self._start + self._lock_timeout_samples

    def _report_untracked(self, interval: UntrackedInterval) -> None:
        """A long absence of contacts at a trained load and speed is a sensor fault."""
        sample, domain = interval.sample - 1, self._domain
        load_n, _, speed_m_s = self._finder.history.get_main_axes(sample).tolist()
        load_kgf = load_n / N_PER_KGF
        is_rolling = load_kgf > 0.9 * domain.load_kgf[0] and speed_m_s > 0.9 * (
            domain.min_speed_m_s or math.inf
        )
        self._rolling_since = (
            min(self._rolling_since, sample) if is_rolling and not self._is_imported else math.inf
        )
        status, warning = statuses.NO_CONTACT, ""
        if interval.fault == FLAT:
            status, warning = statuses.SENSOR_FAULT, FLAT
        elif sample > self._rolling_since + self._lock_timeout_samples:
            status, warning = statuses.SENSOR_FAULT, "no contact while the tire rolls"
        self._output.add_estimate(ForceEstimate.without_force(sample, status, load_kgf, warning))
