"""The console's background jobs. Each runs in a worker process, and imports its heavy modules there."""

from collections import Counter
from pathlib import Path
from typing import Any

from acquisition.campaign import Campaign
from acquisition.errors import RefusedError
from acquisition.stored_format import TIME_COLUMN, get_value_column
from rig.console.directories import REPORT_FILE, is_within
from rig.console.jobs import JobResult
from rig.console.trends import TrendRow, Trends
from rig.console.worker import WorkerContext
from rig.report.model_card import list_scores

_MAX_NOTE_COUNT = 5


def read_stored_trends(
    context: WorkerContext, campaign: Path, run: str, start_s: float, end_s: float
) -> list[TrendRow]:
    """Return the readings of `run` from `start_s` to `end_s`, decimated by `Trends`."""
    opened, trends = Campaign(campaign), Trends()
    for recording in opened.list_recordings():
        if recording.run == run and opened.get_recording_path(recording).exists():
            with opened.open_recording(recording) as reader:
                columns = reader.read_reading_columns()
            if not columns:
                continue
            names = list(recording.signals_by_name)
            selected = (start_s <= columns[TIME_COLUMN]) & (columns[TIME_COLUMN] <= end_s)
            lists = [
                columns[column][selected].tolist() for column in (TIME_COLUMN, *map(get_value_column, names))
            ]
            for time_s, *values in zip(*lists, strict=True):
                trends.add_row(TrendRow(time_s, dict(zip(names, values, strict=True))))
    return trends.list_rows()


def import_uploads(
    context: WorkerContext, directory: Path, campaign: Path, table: Path | None, options: dict[str, Any]
) -> JobResult:
    from acquisition.importing import requests
    from rig.jobs.files import import_files, summarize_provenance

    for request in requests.read_import_list(table, requests.ImportRequest(Path())) if table else ():
        if not is_within(directory, request.path):
            raise RefusedError(f"The list names {request.path.name}, which is not among the chosen files.")
    files = [] if table else sorted(path for path in directory.rglob("*") if path.is_file())
    results = import_files(files, campaign, table=table, **options, progress=context.report_progress)
    counts = Counter(result.outcome for result in results)
    notes = [f"{result.recording.name}: {note}" for result in results for note in result.notes]
    if len(notes) > _MAX_NOTE_COUNT:
        notes[_MAX_NOTE_COUNT:] = [
            f"{len(notes) - _MAX_NOTE_COUNT} more notes are stored with the recordings."
        ]
    summary = ", ".join(f"{count} {outcome}" for outcome, count in counts.items())
    return JobResult("\n".join([f"{summary}.", *notes, *summarize_provenance(results)]))


def label_campaign(context: WorkerContext, campaign: Path, channel: str | None) -> JobResult:
    from rig.jobs import labels

    summaries = labels.label(
        campaign, channel=channel, progress=context.report_progress
    ).summarize_recordings()
    takes = [summary for summary in summaries if summary.role in ("take", "check")]
    kept, rejected = sum(take.kept for take in takes), sum(take.rejected for take in takes)
    return JobResult(f"In the takes, {kept:,} contacts are accepted and {rejected:,} rejected.")


def train_model(context: WorkerContext, **options: Any) -> JobResult:
    from rig.jobs import models

    models.train(**options, progress=context.report_progress)
    return JobResult("Its card is under Models.")


def adapt_model(context: WorkerContext, campaign: Path, model: Path, out: Path) -> JobResult:
    from rig.jobs import models

    return JobResult(models.adapt(campaign, model, out, progress=context.report_progress).card.validation)


def score_model(context: WorkerContext, campaign: Path, model: Path) -> JobResult:
    from rig.jobs import models

    evaluation, _ = models.evaluate(campaign, model, progress=context.report_progress)
    report = write_report(context, campaign)
    scores = ", ".join(f"{label} {text}" for label, text in list_scores(evaluation.scores))
    return JobResult(f"{evaluation.about}\n{scores}.", report.link_text, report.link_path)


def write_report(context: WorkerContext, campaign: Path) -> JobResult:
    from rig.jobs import reports

    path = reports.report(campaign, campaign / REPORT_FILE, progress=context.report_progress)
    return JobResult(f"It is saved as {path}.", "Open report", f"{campaign.name}/{REPORT_FILE}")


def verify_campaign(context: WorkerContext, campaign: Path) -> JobResult:
    from rig.jobs import verifying

    findings = verifying.verify(campaign, progress=context.report_progress)
    if problems := [finding for finding in findings if finding.condition != "ok"]:
        context.show_table([["File", "Condition"], *problems])
    verifying.check_findings(findings)
    return JobResult(verifying.summarize_findings(findings))


def measure_revolutions(context: WorkerContext, campaign: Path, csv: Path, link_path: str) -> JobResult:
    from rig.jobs.revolutions import revolutions
    from rig.report.geometry_table import tabulate_geometry

    result = revolutions(campaign, csv=csv, progress=context.report_progress)
    context.show_table(tabulate_geometry(result.states))
    return JobResult(
        f"Each revolution is a row of {csv}. The report has the plots.", "Download CSV", link_path
    )


def compare_campaigns(context: WorkerContext, campaigns: list[Path], page: Path, link_path: str) -> JobResult:
    from rig.jobs.comparing import compare

    compare(campaigns, page, csv=page.with_suffix(".csv"), progress=context.report_progress)
    return JobResult(f"It is saved as {page}, with a CSV table beside it.", "Open comparison", link_path)


def export_campaign(context: WorkerContext, to: Path, **options: Any) -> JobResult:
    from rig.jobs.export import export

    paths = export(to=to, **options, progress=context.report_progress)
    return JobResult(f"{paths[0].name if len(paths) == 1 else f'{len(paths)} files'} in {to}.")
