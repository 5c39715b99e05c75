import numpy as np
import pytest

from acquisition.daq.quality import measure_quality
from acquisition.recording import Channel, InputSetup

CHANNEL = Channel("radial", "g", scale=(1.0, 0.5))
NOISE = np.random.default_rng(0).normal(0, 300, 20_000)


def measure_counts(values):
    return measure_quality(np.round(values).astype(np.int16), CHANNEL, 10_000, 50)


def test_hum_is_measured_in_the_channel_s_unit():
    quality = measure_counts(100 + NOISE + 100 * np.sin(2 * np.pi * 50 * np.arange(len(NOISE)) / 10_000))
    assert quality.hum == pytest.approx(0.5 * 100 / np.sqrt(2), rel=0.1)
    assert (quality.mean, quality.clipped, quality.flat) == (pytest.approx(51, abs=3), 0, False)


def test_saturation_below_the_rail_counts_as_clipping():
    assert measure_counts(NOISE.clip(max=300)).clipped == pytest.approx(np.mean(NOISE >= 299.5))


def test_converter_noise_alone_is_flat():
    assert measure_counts(NOISE / 300).flat


def test_a_24_bit_channel_is_judged_against_its_own_full_scale():
    channel = Channel("radial", "g", scale=(0.0, 1.0), setup=InputSetup("ai0", "NI 9234", "iepe", 2**23))
    signal, floor, railed = (
        measure_quality(values.astype(np.int32), channel, 10_000, 50)
        for values in (NOISE * 256, NOISE / 3, np.minimum(NOISE * 256 + 2**23, 2**23 - 1))
    )
    assert (signal.clipped, signal.flat, floor.flat) == (0, False, True)
    assert railed.clipped == pytest.approx(0.5, abs=0.02)


def test_a_thermocouple_may_repeat_its_value_and_clips_only_past_its_range():
    setup = InputSetup("ai0", "NI 9213", "thermocouple", 350_000)
    channel = Channel("tread", "degC", scale=(0.0, 0.001), setup=setup)
    steady, opened = (
        measure_quality(np.repeat(np.int32([40_000, last]), 1000), channel, 10_000, 50)
        for last in (40_100, 2_300_000)
    )
    assert (steady.clipped, steady.flat, opened.clipped) == (0, False, 0.5)
