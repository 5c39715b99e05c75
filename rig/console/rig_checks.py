"""The Rig view's calls and their worker functions: checking a rig, watching its values, and calibrating."""

import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

from acquisition.errors import RefusedError
from rig import settings
from rig.console.directories import DataDirectory, resolve_entry
from rig.console.jobs import Job, JobResult, JobRunner
from rig.console.page_errors import require_text
from rig.console.runs import RunRegistry
from rig.console.worker import WorkerContext
from rig.jobs import instruments
from rig.report.formatting import format_result

_WATCH_PERIOD_S = 0.3


class RigApi:
    """These jobs open the rig's links and its DAQ, so they and runs exclude each other."""

    def __init__(
        self, rig_file: Path | None, simulate: bool, data: DataDirectory, jobs: JobRunner, runs: RunRegistry
    ) -> None:
        self._rig_file, self._simulate = rig_file, simulate
        self._data, self._jobs, self._runs = data, jobs, runs

    def describe_rig(self) -> dict[str, Any]:
        """Return the rig file's path, the channels that can be calibrated, and the tables of points."""
        daq = settings.load_settings(self._rig_file).daq if self._rig_file and not self._simulate else None
        channels = [channel.name for channel in daq.channels if channel.has_calibration] if daq else []
        return {"path": self._rig_file, "channels": channels, "tables": self._data.list_tables()}

    def check_rig(self) -> Job:
        return self._start_job("doctor", "Check the rig", _check_rig, simulate=self._simulate)

    def watch_values(self) -> Job:
        return self._start_job("watch", "Live values", _watch_values, simulate=self._simulate)

    def calibrate_channel(
        self,
        channel: str,
        by: str = "",
        standard: str = "",
        references: str = "",
        points: str = "",
        apply: bool = False,
    ) -> Job:
        """`references` are separated by semicolons or line breaks. `points` names a table instead."""
        if self._simulate:
            raise RefusedError("A simulated rig cannot be calibrated.")
        return self._start_job(
            "calibrate",
            f"Calibrate {channel}",
            _calibrate_channel,
            channel=channel,
            by=require_text(by, "by", "Calibrated by"),
            standard=standard,
            references=[text.strip() for text in references.replace("\n", ";").split(";") if text.strip()],
            points=resolve_entry(self._data.path, points) if points else None,
            apply=apply,
        )

    def _start_job(self, kind: str, title: str, function: Callable[..., JobResult], **arguments: Any) -> Job:
        self._runs.refuse_if_active()
        return self._jobs.start_job(
            Job(kind, title, uses_rig=True), function, rig_file=self._rig_file, **arguments
        )


@contextmanager
def _open_rig_file(rig_file: Path | None, simulate: bool) -> Iterator[Path]:
    """Yield the rig file or, with `simulate`, that of a simulator served on loopback for the duration."""
    if rig_file and not simulate:
        yield rig_file
        return
    with tempfile.TemporaryDirectory() as directory, instruments.simulate(directory, rig=rig_file) as served:
        yield served.rig_file


def _check_rig(context: WorkerContext, rig_file: Path | None, simulate: bool) -> JobResult:
    with _open_rig_file(rig_file, simulate) as path:
        findings = instruments.doctor(path)
    context.show_table([["Result", "Part", "Finding"], *findings])
    if failed_parts := dict.fromkeys(finding.part for finding in findings if finding.result == "FAILED"):
        raise RefusedError(f"The rig is not ready: see {', '.join(failed_parts)} under Rig.")
    return JobResult(f"Nothing failed. Warnings: {sum(finding.result == 'warning' for finding in findings)}.")


def _watch_values(context: WorkerContext, rig_file: Path | None, simulate: bool) -> JobResult:
    """Run until cancelled."""
    with _open_rig_file(rig_file, simulate) as path, closing(instruments.watch_values(path)) as samples:
        for rows in samples:
            context.report_progress("reading only, nothing is commanded", 0, 0)
            context.show_table([["Source", "Name", "Location", "Raw", "Scaled", "Value"], *rows])
            time.sleep(_WATCH_PERIOD_S)
    return JobResult("")


def _calibrate_channel(context: WorkerContext, rig_file: Path, apply: bool, **options: Any) -> JobResult:
    def confirm_change(description: str) -> bool:
        return context.wait_for_operator(
            f"{description} That is a large change. Check the references.", "Apply it"
        )

    result, record_path = instruments.calibrate(
        rig_file, wait=context.wait_for_operator, apply=apply, confirm_change=confirm_change, **options
    )
    rows = [
        [format_result(point.reference), result.previous.format_output(point.output_v), f"{error:+z.3g}"]
        for point, error in zip(result.points, result.errors, strict=True)
    ]
    context.show_table([[f"Reference [{result.unit}]", "Output", f"Error [{result.unit}]"], *rows])
    return JobResult(
        f"{result.describe_change()} Largest error: {result.max_error_fraction:.2%} of the span. "
        f"{'It is applied to the rig file.' if apply else 'The rig file is unchanged.'} Record: {record_path}"
    )
