"""Made-up vehicle logs, in g."""

import numpy as np

RATE_HZ = 100.0


def make_surface_signal(road, duration_s, random):
    """Return noise that is high-pass filtered for gravel and low-pass filtered for tarmac."""
    noise = random.normal(0, 0.05, round(duration_s * RATE_HZ) + 1)
    return 1 + random.uniform(0.7, 1.4) * (noise[1:] - noise[:-1] * (0.6 if road == "gravel" else -0.6))


def make_event_log(duration_s, events, random):
    """Plain road with a slow wave for each hump and a short, fast ring for each pothole."""
    time_s = np.arange(round(duration_s * RATE_HZ)) / RATE_HZ
    signal = 1 + random.normal(0, 0.02, len(time_s))
    for at_s, kind in events:
        hz, width_s = (2, 0.4) if kind == "hump" else (14, 0.15)
        wave = np.cos(2 * np.pi * hz * random.uniform(0.85, 1.15) * (time_s - at_s))
        signal += random.uniform(0.25, 0.5) * wave * np.exp(-(((time_s - at_s) / width_s) ** 2))
    return signal


def make_clip(kind, duration_s, random):
    return make_event_log(duration_s, [] if kind == "normal" else [(duration_s / 2, kind)], random)
