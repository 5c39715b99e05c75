"""The Models view's calls."""

from pathlib import Path
from typing import Any

from acquisition import units
from acquisition.errors import RefusedError
from estimation import interface
from learning.card import Card
from learning.model_file import load_model
from rig.console import worker_functions
from rig.console.directories import DataDirectory, resolve_entry
from rig.console.jobs import Job, JobRunner
from rig.console.page_errors import attribute_errors
from rig.report.model_card import list_card_details, list_card_ranges, list_scores

_TABLE_SETTING = "events"  # Its value names a file, which must be in the data directory.

_LoadedCard = tuple[Card, str] | RefusedError  # with the model's identity


class ModelApi:
    def __init__(self, data: DataDirectory, jobs: JobRunner) -> None:
        self._data, self._jobs = data, jobs
        self._cards: dict[tuple[Path, int], _LoadedCard] = {}  # by path and modification time

    def list_tasks(self) -> dict[str, Any]:
        """Return each task's methods, the default first, and its settings."""
        tasks = {name: interface.task(name) for name in interface.TASKS}
        return {
            name: {"methods": list(task.METHODS), "settings": dict(task.SETTINGS)}
            for name, task in tasks.items()
        }

    def get_catalog(self) -> dict[str, Any]:
        """Return the campaigns' names, and each model's card or the reason why it cannot be read."""
        keys = [(path, path.stat().st_mtime_ns) for path in self._data.list_model_paths()]
        self._cards = {key: self._cards.get(key) or _load_card(key[0]) for key in keys}
        return {
            "campaigns": self._data.list_campaigns(),
            "models": [_describe_model(path.stem, loaded) for (path, _), loaded in self._cards.items()],
        }

    def list_channels(self, campaign: str) -> list[str]:
        tracks = (track for recording in self._data.list_recordings(campaign) for track in recording.tracks)
        return list(dict.fromkeys(name for track in tracks for name in track.names))

    def label_campaign(self, campaign: str, channel: str | None = None) -> Job:
        directory = self._data.open_campaign(campaign).directory
        job = Job("label", f"Label {campaign}", campaign)
        return self._jobs.start_job(job, worker_functions.label_campaign, campaign=directory, channel=channel)

    def train_model(
        self,
        task: str,
        campaign: str,
        name: str,
        method: str | None = None,
        channels: tuple[str, ...] = (),
        targets: tuple[str, ...] = (),
        window: str | None = None,
        settings: dict[str, str] | None = None,
    ) -> Job:
        if window:
            with attribute_errors("window", "Window"):
                units.to_si(window, "duration", "the value")
        if settings and _TABLE_SETTING in settings:
            with attribute_errors(f"setting:{_TABLE_SETTING}", _TABLE_SETTING):
                settings[_TABLE_SETTING] = str(resolve_entry(self._data.path, settings[_TABLE_SETTING]))
        return self._jobs.start_job(
            Job("train", f"Train {name}", name),
            worker_functions.train_model,
            task=task,
            out=self._get_new_model_path(name),
            campaign=self._data.open_campaign(campaign).directory,
            method=method,
            channels=channels,
            targets=targets,
            window=window,
            settings=settings,
        )

    def score_model(self, campaign: str, model: str) -> Job:
        return self._jobs.start_job(
            Job("score", f"Score {model} on {campaign}", campaign),
            worker_functions.score_model,
            model=self._data.get_model_path(model),
            campaign=self._data.open_campaign(campaign).directory,
        )

    def adapt_model(self, campaign: str, model: str, name: str) -> Job:
        """Make the force model `name` for the tire whose reference takes are in `campaign`."""
        return self._jobs.start_job(
            Job("adapt", f"Adapt {model} as {name}", name),
            worker_functions.adapt_model,
            model=self._data.get_model_path(model),
            out=self._get_new_model_path(name),
            campaign=self._data.open_campaign(campaign).directory,
        )

    def _get_new_model_path(self, name: str) -> Path:
        with attribute_errors("name", "Model name"):
            if (path := self._data.get_model_path(name)).exists():
                raise RefusedError(f"a model {name} exists, and is never replaced. Type another name.")
        return path


def _load_card(path: Path) -> _LoadedCard:
    try:
        model = load_model(path)
    except RefusedError as error:
        return error
    return model.card, model.identity


def _describe_model(name: str, loaded: _LoadedCard) -> dict[str, Any]:
    if isinstance(loaded, RefusedError):
        return {"name": name, "error": str(loaded)}
    card, identity = loaded
    return {
        "name": name,
        "identity": identity,
        "task": card.task,
        "method": card.method,
        "simulated": card.simulated,
        "validation": card.validation,
        "scores": list_scores(card.scores),
        "ranges": list_card_ranges(card),
        "details": list_card_details(card, identity),
    }
