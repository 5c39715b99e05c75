"""The loop timing of each `rig.drive` as a table, for the console and the report."""

from collections.abc import Sequence

from rig.control.run_record import DriveSummary, Timing

_HEADERS = [
    *("Take", "Model", "Rate [Hz]", "Cycles", "Missed deadlines", "Ignored messages"),
    *("Period [ms]: median / 99% / max", "Latency [ms]: median / 99% / max", "Limited by a ramp"),
]


def tabulate_drives(drives: Sequence[DriveSummary]) -> list[list[str]]:
    """Return the header and one row per attempt, or nothing if there is no drive."""
    rows = [
        [
            str(drive.take),
            drive.model,
            f"{drive.rate_hz:g}",
            str(drive.cycle_count),
            f"{drive.missed_count} ({drive.missed_count / max(drive.cycle_count, 1):.2%})",
            str(drive.ignored_count),
            _format_timing(drive.period),
            _format_timing(drive.latency),
            ", ".join(f"{axis} {time_s:.2f} s" for axis, time_s in drive.limited_s.items() if time_s)
            or "never",
        ]
        for drive in drives
    ]
    return [_HEADERS, *rows] if rows else []


def _format_timing(timing: Timing | None) -> str:
    """No-break spaces keep the three on one line."""
    return "\u00a0/\u00a0".join(f"{1000 * time_s:.1f}" for time_s in timing) if timing else "–"
