"""The Import form's calls: files are uploaded into a scratch directory, then imported by a job."""

import shutil
import tempfile
from collections.abc import AsyncIterator
from pathlib import Path
from typing import Literal, get_args

import anyio

from acquisition import units
from rig.console import worker_functions
from rig.console.directories import DataDirectory, resolve_entry, resolve_relative_path
from rig.console.jobs import Job, JobRunner
from rig.console.page_errors import FieldError, attribute_errors

_RESERVE_BYTES = 500_000_000  # An upload must not fill the disk that a run records to.

_QuantityOption = Literal["rate", "load", "pressure", "speed"]
_TextOption = Literal["label", "group", "tire", "sensor", "pattern", "decimal", "assume_good"]
ImportOption = Literal[_QuantityOption, _TextOption]


class UploadApi:
    def __init__(self, data: DataDirectory, jobs: JobRunner) -> None:
        self._data, self._jobs = data, jobs
        self._directory: Path | None = None

    def begin_upload(self, size_bytes: int) -> None:
        """Check that the files and the recordings made from them fit on the disk."""
        self._jobs.refuse_if_active()
        self.close()
        if 2 * size_bytes + _RESERVE_BYTES > (free_bytes := shutil.disk_usage(self._data.path).free):
            sizes = f"{size_bytes / 1e9:.2g} GB need twice that, and only {free_bytes / 1e9:.2g} GB are free"
            raise FieldError(f"Files: {sizes}. Choose fewer files, or free some disk space.", "files")
        self._directory = Path(tempfile.mkdtemp(prefix=".upload-", dir=self._data.path))

    async def store_upload(self, name: str, content: AsyncIterator[bytes]) -> None:
        path = self._resolve_upload(name)
        path.parent.mkdir(parents=True, exist_ok=True)
        async with await anyio.open_file(path, "wb") as file:
            async for chunk in content:
                await file.write(chunk)

    def import_uploads(self, campaign: str, table: str, options: dict[ImportOption, str]) -> Job:
        """Import the uploaded files, or those that the uploaded file `table` lists."""
        with attribute_errors("campaign", "Into campaign"):
            campaign_path = resolve_entry(self._data.path, campaign)
        for kind in filter(options.__contains__, get_args(_QuantityOption)):
            with attribute_errors(kind, kind.capitalize()):
                units.to_si(options[kind], kind, "the value")
        directory = self._get_directory()
        job = self._jobs.start_job(
            Job("import", f"Import into {campaign}", campaign),
            worker_functions.import_uploads,
            scratch_directory=directory,
            directory=directory,
            campaign=campaign_path,
            table=self._resolve_upload(table) if table else None,
            options=options,
        )
        self._directory = None
        return job

    def close(self) -> None:
        """Remove files that were uploaded and never imported."""
        if self._directory:
            shutil.rmtree(self._directory, ignore_errors=True)
            self._directory = None

    def _get_directory(self) -> Path:
        if not self._directory:
            raise FieldError("Files: none have been chosen.", "files")
        return self._directory

    def _resolve_upload(self, name: str) -> Path:
        directory = self._get_directory()
        with attribute_errors("files", "Files"):
            return resolve_relative_path(directory, name)
