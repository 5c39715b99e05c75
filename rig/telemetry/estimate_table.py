"""Subscriber that stores one model's live estimates as CSV."""

from collections.abc import Sequence
from pathlib import Path

from acquisition.atomic import translate_write_errors
from acquisition.tables.csv_writer import RowWriter
from estimation.columns import get_columns
from estimation.interface import task
from rig.telemetry.live_model import EstimateRecord, LiveModel


class EstimateTable:
    """Appends the estimates of `model` to `path`, with the columns of `tirerig estimate`."""

    def __init__(self, model: LiveModel, path: Path) -> None:
        self.name = f"the estimate table {path.name}"
        self._model_name = model.name
        with translate_write_errors(path):
            self._file = path.open("w", encoding="utf-8", newline="")
        columns = get_columns(task(model.model.card.task).ESTIMATE)
        self._writer = RowWriter(self._file, ["recording", *columns, "simulated"])

    def write_estimates(self, records: Sequence[EstimateRecord]) -> None:
        if records[0].model == self._model_name:
            self._writer.write(
                (record.recording, *record.estimate, "SIMULATED" if record.simulated else "")
                for record in records
            )
            self._file.flush()

    def close(self) -> None:
        self._file.close()
