"""Splits a long signal into spans that run on separate cores, and give the estimates of a single stream.

A span's stream skips to shortly before its start, and warms up from there. Its estimates count only if its
state then equals that of the preceding span's stream. Otherwise that stream continues through the span.
"""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import pairwise
from typing import Any, NamedTuple

from acquisition.blocks import Block
from acquisition.campaign import Campaign
from acquisition.recording import Recording
from estimation.interface import SplittableStream, Stream, task
from learning.model_file import Model

_MIN_SPLIT_S = 1800.0  # A shorter signal is estimated in little more time than the workers take to start.
_SKIP_COST = 0.45  # of skipping a block, as a fraction of estimating it
_MAX_SPAN_COUNT = 6  # With more, the last would spend nearly all of its time skipping.


class Span(NamedTuple):
    """The blocks of contiguous `recordings` that begin from sample `start` up to `stop`."""

    recordings: Sequence[Recording]
    start: float = -math.inf
    stop: float = math.inf


class SpanResult(NamedTuple):
    estimates: list[Any]
    initial_digest: str  # of the stream's state; empty for a first span
    final_digest: str = ""
    stream: Stream | None = None  # in its final state; None if the signal ends in the span


def split_into_spans(model: Model, recordings: Sequence[Recording], total_s: float) -> list[Span]:
    """Return spans of equal cost: one for each core in the share that `recordings` have of `total_s`."""
    duration_s = sum(recording.duration_s for recording in recordings)
    if duration_s < _MIN_SPLIT_S or not isinstance(
        stream := _open_stream(model, recordings), SplittableStream
    ):
        return [Span(recordings)]
    from joblib import cpu_count

    sample_count = sum(recording.tracks[0].samples for recording in recordings)
    core_count = round(cpu_count() * duration_s / total_s)
    count = min(core_count, _MAX_SPAN_COUNT, sample_count // (2 * stream.warm_up_samples))
    # Later spans are shorter, because they skip more.
    fractions = [
        (1 - (1 - _SKIP_COST) ** index) / (1 - (1 - _SKIP_COST) ** count) for index in range(1, count)
    ]
    boundaries = [recordings[0].first_sample + fraction * sample_count for fraction in fractions]
    return [Span(recordings, *ends) for ends in pairwise([-math.inf, *boundaries, math.inf])]


def replay_span(
    campaign: Campaign, model: Model, block_samples: int, span: Span, preceding: Stream | None = None
) -> SpanResult:
    """Return the estimates of `span`, from the stream of the `preceding` span or else from a new one."""
    stream: Any = preceding or _open_stream(model, span.recordings)
    estimates: list[Any] = []
    initial_digest = ""
    for block in _read_blocks(campaign, span.recordings, stream.channels, block_samples):
        if block.start >= span.stop:
            return SpanResult(estimates, initial_digest, stream.digest_state(), stream)
        if block.start >= span.start:
            if not initial_digest and math.isfinite(span.start):
                initial_digest = stream.digest_state()
            estimates += stream.push(block)
        elif not preceding:
            (stream.skip_block if block.stop < span.start - stream.warm_up_samples else stream.push)(block)
    return SpanResult([*estimates, *stream.finish()], initial_digest)


def join_spans(
    spans: Sequence[Span], results: Iterable[SpanResult], replay: Callable[[Span, Stream | None], SpanResult]
) -> Iterator[Any]:
    """Yield the estimates of consecutive `spans`. One that began in a wrong state is replayed again."""
    previous = None
    for span, result in zip(spans, results, strict=True):
        if previous and not previous.stream:  # The signal's last block began in an earlier span.
            continue
        if previous and result.initial_digest != previous.final_digest:
            result = replay(span, previous.stream)
        yield from result.estimates
        previous = result


def _open_stream(model: Model, recordings: Sequence[Recording]) -> Stream:
    with recordings[0].add_name_to_errors():
        return task(model.card.task).open_stream(model, recordings[0].tracks)


def _read_blocks(
    campaign: Campaign, recordings: Sequence[Recording], channels: Sequence[str], block_samples: int
) -> Iterator[Block]:
    for recording in recordings:
        with campaign.open_recording(recording) as reader:
            yield from reader.read_blocks(channels, block_samples, recording.first_sample)
