"""Train a model, estimate with it, and score it."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from acquisition import units
from acquisition.atomic import defer_locked_file_errors
from acquisition.campaign import Campaign, PathInput
from acquisition.errors import RefusedError
from acquisition.output_paths import check_output_path
from acquisition.progress import Progress, ignore_progress
from acquisition.tables.csv_writer import write_csv
from estimation import evidence, interface
from estimation.columns import get_columns
from estimation.interface import ClassEstimate, Evaluation, Options
from estimation.replay import replay_recordings
from learning.model_file import Model, load_model


def train(
    task: str,
    campaign: PathInput,
    out: PathInput,
    *,
    method: str | None = None,
    channels: Sequence[str] = (),
    targets: Sequence[str] = (),
    window: "units.Quantity | str | None" = None,
    seed: int = 0,
    settings: Mapping[str, str] | None = None,
    progress: Progress = ignore_progress,
) -> Model:
    """Train a model for a task and save it as `out`. Its card has the score on the data left out."""
    task_module, out = interface.task(task), Path(out)
    method = method or task_module.METHODS[0]
    if method not in task_module.METHODS:
        raise RefusedError(f"{task} has no method {method!r}. Choose from {', '.join(task_module.METHODS)}.")
    if unknown := set(settings or {}) - set(task_module.SETTINGS):
        known = "".join(f"\n  {name}: {meaning}" for name, meaning in task_module.SETTINGS.items())
        raise RefusedError(f"{task} has no setting {min(unknown)!r}. It has:{known or ' none.'}")
    window_s = None if window is None else units.to_si(window, "duration", "The window")
    if window_s is not None and window_s <= 0:
        raise RefusedError(f"The window is {window}, but must be longer than zero.")
    _check_model_path(out, [campaign])
    checkpoint = out.with_name(f"{out.name}.checkpoint")
    options = Options(method, tuple(channels), tuple(targets), window_s, seed, checkpoint, settings or {})
    opened = Campaign(campaign)
    return _save_model(task_module.train(opened, options, progress), out, opened)


def adapt(
    campaign: PathInput, model: PathInput, out: PathInput, *, progress: Progress = ignore_progress
) -> Model:
    """Adapt a force model to the tire of the campaign's latest takes at known loads, and save it as `out`."""
    from estimation.force.adaptation import adapt_force_model

    out = Path(out)
    _check_model_path(out, [campaign, model])
    opened = Campaign(campaign)
    return _save_model(adapt_force_model(opened, load_model(model), progress), out, opened)


@defer_locked_file_errors()
def _save_model(model: Model, path: Path, campaign: Campaign) -> Model:
    model.save(path)
    evidence.save_evidence(evidence.get_evidence_directory(campaign, model.identity), path.name, model)
    return model


def _check_model_path(path: Path, inputs: Sequence[PathInput]) -> None:
    """Refuse `path` unless it is new, or a model that is not among `inputs`."""
    check_output_path(path, "--out", inputs, may_replace_model=True)
    if path.exists():
        try:
            load_model(path)
        except RefusedError:
            raise RefusedError(
                f"--out: {path} exists and is not a model, so it is left alone. Name another file."
            ) from None


def estimates(
    campaign: PathInput, model: Model, *, per_recording: bool = False, progress: Progress = ignore_progress
) -> Iterator[tuple[str, Any]]:
    """Yield every estimate of a model on a campaign, with its recording's name."""
    task = interface.task(model.card.task)
    for recording, rows in replay_recordings(Campaign(campaign), model, progress=progress):
        for row in task.summarise_estimates(model, rows) if per_recording else rows:
            if isinstance(row, ClassEstimate) and not rows:  # The summary covers the whole recording.
                row = row._replace(end_sample=recording.find_track([model.card.channels[0].name]).samples)
            yield recording.name, row


def estimate(
    campaign: PathInput,
    model: PathInput,
    csv: PathInput,
    *,
    per_recording: bool = False,
    progress: Progress = ignore_progress,
) -> Counter[str]:
    """Write a model's estimates as CSV. Returns how many rows have each status, or each label."""
    check_output_path(csv, "--csv", [campaign, model])
    loaded = load_model(model)
    columns = get_columns(interface.task(loaded.card.task).ESTIMATE)
    outcome = "status" if "status" in columns else "label"
    simulated = {
        recording.name
        for recording in Campaign(campaign).list_recordings()
        if recording.simulated or loaded.card.simulated
    }
    counts: Counter[str] = Counter()

    def generate_rows() -> Iterator[tuple[object, ...]]:
        for name, row in estimates(campaign, loaded, per_recording=per_recording, progress=progress):
            counts[getattr(row, outcome)] += 1
            yield name, *row, "SIMULATED" if name in simulated else ""

    write_csv(Path(csv), ["recording", *columns, "simulated"], generate_rows())
    return counts


def evaluate(
    campaign: PathInput,
    model: PathInput,
    out: PathInput | None = None,
    *,
    progress: Progress = ignore_progress,
) -> tuple[Evaluation, Path]:
    """Score a model on a campaign. Tables and plots go to `out`, by default a directory in the campaign."""
    opened, loaded = Campaign(campaign), load_model(model)
    if out:
        check_output_path(out, "--out", [campaign, model])
        check_output_path(Path(out) / evidence.FILE_NAME, "--out", [campaign, model])
        if Path(out).is_file():
            raise RefusedError(f"--out: {out} is a file, but must be a directory.")
    evaluation = interface.task(loaded.card.task).evaluate(opened, loaded, progress)
    directory = Path(out) if out else evidence.get_evidence_directory(opened, loaded.identity)
    evidence.save_evidence(directory, Path(model).name, loaded, evaluation)
    return evaluation, directory
