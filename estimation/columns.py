"""The stored column names of estimates, in CSV files, exports and published messages."""

from typing import Any

from estimation.interface import ClassEstimate, DamageEstimate, Estimate, ForceEstimate

# One name for each field, in the fields' order. New columns are appended.
_COLUMNS: dict[type[Estimate], tuple[str, ...]] = {
    ForceEstimate: (
        "sample",
        "force_kgf",
        "low_kgf",
        "high_kgf",
        "status",
        "smoothed_kgf",
        "measured_kgf",
        "warning",
        "withheld_kgf",
    ),
    ClassEstimate: ("start_sample", "end_sample", "label", "confidence", "time_s", "position"),
    DamageEstimate: (
        "start_sample",
        "end_sample",
        "channel",
        "damage",
        "low",
        "high",
        "status",
        "total",
        "total_low",
        "total_high",
    ),
}


def get_columns(estimate_type: type[Estimate]) -> tuple[str, ...]:
    return _COLUMNS[estimate_type]


def to_mapping(estimate: Estimate) -> dict[str, Any]:
    """Return the values of `estimate` by column name."""
    return dict(zip(get_columns(type(estimate)), estimate, strict=True))
