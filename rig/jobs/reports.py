"""Write a campaign's report."""

from collections.abc import Sequence
from pathlib import Path

from acquisition.campaign import Campaign, PathInput
from acquisition.progress import Progress, ignore_progress
from rig.jobs.models import evaluate
from rig.report.html import check_page_path
from rig.report.page import write_report


def report(
    campaign: PathInput,
    out: PathInput | None = None,
    models: Sequence[PathInput] = (),
    *,
    progress: Progress = ignore_progress,
) -> Path:
    """Write one self-contained HTML file, by default `report.html` in the campaign, and return its path.

    It has the scores of every model trained or evaluated on the campaign. `models` are evaluated first.
    """
    opened = Campaign(campaign)
    path = Path(out) if out else opened.directory / "report.html"
    check_page_path(path, [opened.directory, *models])
    for model in models:
        evaluate(campaign, model, progress=progress)
    write_report(opened, path, progress)
    return path
