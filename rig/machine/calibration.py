"""Fits a DAQ channel's sensitivity and zero to reference points, and stores the result."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import tomlkit

from acquisition import VERSION, units
from acquisition.atomic import atomic_write
from acquisition.campaign import make_file_stem
from acquisition.daq import quality
from acquisition.daq.interface import Daq, acquire_samples
from acquisition.errors import FailedError, RefusedError
from acquisition.journal import get_timestamp
from acquisition.tables.reader import read_table
from rig import settings
from rig.settings.daq import ROLE_KINDS, ChannelSettings, parse_output

_RECORD_FORMAT = 1
_MEASUREMENT_DURATION_S = 1.0  # a whole number of mains cycles at 50 and at 60 Hz
_MAX_ERROR_FRACTION = 0.02  # of the references' span
_MIN_OUTPUT_SPAN_FRACTION = 0.0005  # of the channel's range: about 15 counts
_MAX_UNCONFIRMED_CHANGE = 0.05  # of the sensitivity; for the zero, of the references' span


class ReferencePoint(NamedTuple):
    reference: float  # in the channel's unit
    output_v: float


@dataclass(frozen=True)
class Calibration:
    previous: ChannelSettings  # the channel as the rig file has it
    points: tuple[ReferencePoint, ...]
    volts_per_unit: float
    zero_v: float
    errors: tuple[float, ...]  # residual at each point, in the channel's unit

    @property
    def channel(self) -> str:
        return self.previous.name

    @property
    def unit(self) -> str:
        return self.previous.sensitivity.unit

    @property
    def reference_span(self) -> float:
        return float(np.ptp([point.reference for point in self.points]))

    @property
    def max_error_fraction(self) -> float:
        """The largest residual, as a fraction of the references' span."""
        return max(map(abs, self.errors)) / self.reference_span

    @property
    def sensitivity_change(self) -> float:
        """The change as a fraction of the rig file's sensitivity."""
        return self.volts_per_unit / self.previous.sensitivity.volts_per_unit - 1

    @property
    def is_large_change(self) -> bool:
        zero_change = (self.zero_v - self.previous.zero_v) / self.volts_per_unit / self.reference_span
        return max(abs(self.sensitivity_change), abs(zero_change)) > _MAX_UNCONFIRMED_CHANGE

    @property
    def rig_file_values(self) -> dict[str, str]:
        return self._format_values(self.volts_per_unit, self.zero_v)

    def describe_change(self) -> str:
        new = self.rig_file_values
        old = self._format_values(self.previous.sensitivity.volts_per_unit, self.previous.zero_v)
        return (
            f"The sensitivity of {self.channel} changes from {old['sensitivity']} to {new['sensitivity']} "
            f"({self.sensitivity_change:+.2%}), and its zero from {old['zero']} to {new['zero']}."
        )

    def check_linearity(self, record_path: Path) -> None:
        if self.max_error_fraction > _MAX_ERROR_FRACTION:
            outlier = self.points[int(np.argmax(np.abs(self.errors)))]
            raise FailedError(
                f"The points are not on a line: the one at {outlier.reference:.5g} {self.unit} deviates by "
                f"{self.max_error_fraction:.1%} of the span, and the limit is {_MAX_ERROR_FRACTION:.0%}. "
                f"The rig file is unchanged, and the points are stored in {record_path}."
            )

    def _format_values(self, volts_per_unit: float, zero_v: float) -> dict[str, str]:
        numerator = "mV/V" if self.previous.measurement == "bridge" else "mV"
        denominator = f"({self.unit})" if "/" in self.unit else self.unit
        sensitivity = f"{1000 * volts_per_unit:.7g} {numerator}/{denominator}"
        return {"sensitivity": sensitivity, "zero": self.previous.format_output(zero_v)}


def parse_reference(text: str, channel: ChannelSettings) -> float:
    """Parse a typed reference value to the channel's unit."""
    return units.convert_quantity(text, channel.sensitivity.unit, f"The reference for {channel.name}")


def check_references(references: Sequence[float]) -> None:
    if len(set(references)) < 2:
        raise RefusedError("A calibration needs at least two different references. Five or more are usual.")


def read_points(path: Path, channel: ChannelSettings) -> list[ReferencePoint]:
    columns = ["reference", "output"]
    table = read_table(path, columns, aliases={"voltage": "output"})
    if unitless := [name for name in columns if not table.columns[name]]:
        example = f"`reference [{channel.sensitivity.unit}]` and `output [V]`"
        raise RefusedError(f"{path}: the column {unitless[0]} has no unit. Write the header as {example}.")
    points = []
    for row in table.rows:
        reference, output = (f"{row.get_number(name)!r} {table.columns[name]}" for name in columns)
        try:
            output_v = parse_output(output, channel.measurement, "The output")
            points.append(ReferencePoint(parse_reference(reference, channel), output_v))
        except RefusedError as error:
            raise row.make_error(str(error)) from None
    return points


def measure_volts(daq: Daq, channel: ChannelSettings) -> float:
    """Return the channel's mean output voltage."""
    track, counts = acquire_samples(daq, _MEASUREMENT_DURATION_S)
    samples = counts[track.names.index(channel.name)]
    statistics = quality.measure_quality(samples, track.get_channel(channel.name), track.rate_hz, 50)
    if statistics.clipped:
        raise FailedError(f"{channel.name} is clipped at this reference. Widen its range, or stay below it.")
    return channel.zero_v + statistics.mean * channel.sensitivity.volts_per_unit


def fit_calibration(channel: ChannelSettings, points: Sequence[ReferencePoint]) -> Calibration:
    """Fit a straight line by least squares."""
    references, outputs = np.array(points).T
    check_references(list(references))
    slope, intercept = (float(term) for term in np.polyfit(references, outputs, 1))
    if abs(slope) * np.ptp(references) < _MIN_OUTPUT_SPAN_FRACTION * channel.range_v:
        raise RefusedError(f"The output of {channel.name} hardly follows the references. Check the wiring.")
    errors = (outputs - intercept) / slope - references
    # An accelerometer's points are amplitudes on a shaker, which do not measure its bias.
    zero_v = channel.zero_v if ROLE_KINDS.get(channel.role) == "acceleration" else intercept
    return Calibration(channel, tuple(points), slope, zero_v, tuple(errors.tolist()))


def write_record(calibration: Calibration, directory: Path, *, source: str, by: str, standard: str) -> Path:
    """Write the record under a new name, so that no earlier one is replaced."""
    timestamp, previous = get_timestamp(), calibration.previous
    record = {
        "format": _RECORD_FORMAT,
        "software": f"tirerig {VERSION}",
        "time": timestamp,
        "source": source,
        "by": by,
        "standard": standard,
        "channel": calibration.channel,
        "input": previous.input,
        "unit": calibration.unit,
        "points": [
            {"reference": point.reference, "output_v": point.output_v, "error": error}
            for point, error in zip(calibration.points, calibration.errors, strict=True)
        ],
        "accepted": calibration.max_error_fraction <= _MAX_ERROR_FRACTION,
        "fit": {"volts_per_unit": calibration.volts_per_unit, "zero_v": calibration.zero_v},
        "before": {"volts_per_unit": previous.sensitivity.volts_per_unit, "zero_v": previous.zero_v},
    }
    stem = f"{make_file_stem(calibration.channel)}-{timestamp[:10]}"
    candidates = (directory / "calibrations" / f"{stem}-{number}.json" for number in count(1))
    path = next(candidate for candidate in candidates if not candidate.exists())
    with atomic_write(path) as temporary_path:
        temporary_path.write_text(json.dumps(record, indent=2, ensure_ascii=False), encoding="utf-8")
    return path


def update_rig_file(calibration: Calibration, record_path: Path, rig_file: Path) -> None:
    """Set the channel's keys in the rig file, preserving its other lines, comments and line endings."""
    current = settings.load_settings(rig_file)
    if not current.daq or calibration.previous not in current.daq.channels:
        raise FailedError(
            f"{calibration.channel} was edited in {rig_file} during the calibration, so the result was not "
            f"applied. It is stored in {record_path}."
        )
    document: Any = tomlkit.parse(current.text)
    table = document["daq"]["channels"][current.daq.channels.index(calibration.previous)]
    table.update(calibration.rig_file_values, calibration=f"calibrations/{record_path.name}")
    text = tomlkit.dumps(document)
    settings.parse_settings(text, f"{rig_file}, if the fit were applied")
    newline = "\r\n" if b"\r\n" in rig_file.read_bytes() else "\n"
    with atomic_write(rig_file) as temporary_path:
        temporary_path.write_text(text, encoding="utf-8", newline=newline)
