"""The streaming contact finder: blocks of the radial signal in, one contact per revolution out."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

import numpy as np

from acquisition.blocks import Block, Floats, SampleHistory
from labeling.contacts import FLAT, NO_CONTACT, Contact, UntrackedInterval
from labeling.rotation import find_rotation
from labeling.tracker import Tracker

ContactStream = Iterator[tuple[SampleHistory, list[Contact]]]

_TICK_S = 0.25
_SEARCH_TICK_COUNTS = (1, 2, 4, 8, 16, 32)  # lengths of signal searched for a rotation, in ticks
_BUFFERED_TICK_COUNT = 48


class Finder:
    """Finds contacts in the first channel of its blocks. The result is independent of the block size.

    While it is locked to a rotation, a contact is returned with the block that completes its segment. The
    first three or so are returned together, when the lock is acquired.
    """

    def __init__(self, rate_hz: float) -> None:
        self.rate_hz = rate_hz
        self.history = SampleHistory()
        """Holds every channel around the contacts last returned, until the next push."""
        self._tick_samples = max(round(_TICK_S * rate_hz), 8)
        self._tracker: Tracker | None = None
        self._search_start: int | None = None  # first sample of the current search for a rotation
        self._tick_count = 0
        self._last_value = 0.0

    def push(self, block: Block) -> list[Contact | UntrackedInterval]:
        """Return the events that `block` completes. Each revolution is reported once, in order."""
        events: list[Contact | UntrackedInterval] = []
        if self._search_start is None or block.after_gap or block.start != self.history.stop:
            events += self.finish()
            self._restart_search(block.start)
            block = replace(block, after_gap=True)
        else:
            self.history.discard_before(self._get_first_needed_sample())
        self.history.push(self._fill_missing_values(block))
        while self._track_contacts(events) if self._tracker else self._search_next_tick(events):
            pass
        return events

    def finish(self) -> list[Contact | UntrackedInterval]:
        """Search the remaining signal, which was too short for the next tick, and return its contacts."""
        events: list[Contact | UntrackedInterval] = []
        if self._search_start is not None and not self._tracker:
            self._try_lock(self.history.stop, _SEARCH_TICK_COUNTS, is_final=True)
            self._track_contacts(events)
        self._search_start = self._tracker = None
        return events

    def _restart_search(self, sample: int) -> None:
        self._tracker, self._search_start, self._tick_count = None, sample, 0

    def _get_first_needed_sample(self) -> int:
        if self._tracker:
            return int(self._tracker.rotation.centre - self._tracker.rotation.period)
        # Ten more ticks hold the longest possible revolution before the searched interval.
        return self.history.stop - (_BUFFERED_TICK_COUNT + 10) * self._tick_samples

    def _track_contacts(self, events: list[Contact | UntrackedInterval]) -> bool:
        """Append the complete contacts to `events`. Return True if the lock was lost."""
        tracker = self._tracker
        while tracker and tracker.required_stop <= self.history.stop:
            if not (contact := tracker.track_next_contact(self.history)):
                if tracker.required_stop <= self.history.stop:  # The segment begins before the signal does.
                    tracker.turn_count += 1
                continue
            events.append(contact)
            if tracker.is_lost:
                self._restart_search(int(contact.centre + contact.period / 2))
                return True
        return False

    def _search_next_tick(self, events: list[Contact | UntrackedInterval]) -> bool:
        """Search for a rotation at the next tick. Return False if the signal does not reach that tick."""
        assert self._search_start is not None
        now = self._search_start + (self._tick_count + 1) * self._tick_samples
        if now > self.history.stop:
            return False
        self._tick_count += 1
        # A long interval changes little in one tick, so it is searched less often.
        tick_counts = tuple(
            count for count in _SEARCH_TICK_COUNTS if self._tick_count % max(count // 4, 1) == 0
        )
        self._try_lock(now, tick_counts)
        if not self._tracker:
            samples = self.history.get_window(now - self._tick_samples, now)[0]
            events.append(
                UntrackedInterval(now, float(samples.mean()), FLAT if is_stuck(samples) else NO_CONTACT)
            )
        return True

    def _try_lock(self, now: int, tick_counts: tuple[int, ...], *, is_final: bool = False) -> None:
        """Start tracking a rotation, if there is one, from its earliest buffered contact."""
        assert self._search_start is not None
        earliest = max(self._search_start, now - _BUFFERED_TICK_COUNT * self._tick_samples)
        starts = {max(now - tick_count * self._tick_samples, earliest) for tick_count in tick_counts}
        for start in sorted(starts, reverse=True):
            if now - start < 100:
                continue
            signal = self.history.get_window(start, now)[0]
            if backward_tracker := find_rotation(signal, start, self.rate_hz, earliest, is_final=is_final):
                while not backward_tracker.is_lost and backward_tracker.track_next_contact(self.history):
                    pass
                self._tracker = backward_tracker.reverse_direction()
                return

    def _fill_missing_values(self, block: Block) -> Block:
        """Replace non-finite values with the last finite one, so that they are detected as a dropout."""
        signal = block.values[0]
        if not (is_finite := np.isfinite(signal)).all():
            last_finite_index = np.maximum.accumulate(np.where(is_finite, np.arange(1, len(signal) + 1), 0))
            signal = np.concatenate(([self._last_value], signal))[last_finite_index]
            block = replace(block, values=np.vstack((signal, block.values[1:])))
        if len(signal):
            self._last_value = float(signal[-1])
        return block


def stream_contacts(blocks: Iterable[Block], rate_hz: float) -> ContactStream:
    """Yield the contacts of a stored signal in batches, each with the buffered signal around it."""
    finder = Finder(rate_hz)

    def make_batch(events: list[Contact | UntrackedInterval]) -> tuple[SampleHistory, list[Contact]]:
        return finder.history, [event for event in events if isinstance(event, Contact)]

    for block in blocks:
        if block.after_gap:  # Flush while the signal before the gap is still buffered.
            yield make_batch(finder.finish())
        yield make_batch(finder.push(block))
    yield make_batch(finder.finish())


def is_stuck(samples: Floats) -> bool:
    """Return True if over 90% of `samples` equal their minimum or maximum."""
    return bool(((samples == samples.min()) | (samples == samples.max())).mean() > 0.9)
