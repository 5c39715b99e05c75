"""The whole job on the simulator: a campaign, labels, a force model, a live readout and a report."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from acquisition.campaign import Campaign, PathInput, make_unique_name
from acquisition.errors import RefusedError
from acquisition.progress import Progress, ignore_progress
from acquisition.signals import LOAD
from learning.card import Card
from rig.jobs import labels, models, reports, running
from rig.report.live_estimates import LiveSummary, summarize_live_estimates
from rig.telemetry.status import Status

DEFAULT_DIRECTORY = "tirerig-demo"
_CAMPAIGN_PARAMETERS = {"loads": "150; 195; 240; 285; 330; 375; 420 kgf", "dwell": "12 s"}
_LIVE_PARAMETERS = {"pressure": "210 kPa", "speed": "60 km/h"}  # between the trained states


@dataclass(frozen=True)
class Demo:
    campaign: Path
    model: Path
    card: Card
    live: LiveSummary  # on the changing load
    plot: Path
    report: Path


def demo(
    out: PathInput | None = None,
    *,
    pace: float | None = None,
    say: Callable[[str], object] = lambda text: None,
    watch: Callable[[Status], object] | None = None,
    progress: Progress = ignore_progress,
) -> Demo:
    """Run the demo in `out`, which must be new or empty (default: a new `tirerig-demo` directory).

    `say` is called with the title of each stage. `watch` and `pace` are passed to the live `run`.
    """
    directory = Path(out or make_unique_name(DEFAULT_DIRECTORY, [path.name for path in Path().iterdir()]))
    if directory.exists() and (not directory.is_dir() or any(directory.iterdir())):
        raise RefusedError(f"{directory} is not empty. Name a new directory for the demo.")
    campaign, model, plot = directory / "campaign", directory / "force.model", directory / "live-force.png"

    def report_recording_progress(status: Status) -> None:
        progress("Recording", status.takes_done, status.takes_planned)

    say("1. Record a shortened paper_campaign on the SIMULATED rig")
    running.run(
        "paper_campaign",
        campaign,
        simulate=True,
        values=_CAMPAIGN_PARAMETERS,
        tire="simulated",
        watch=report_recording_progress,
    )
    say("2. Label one segment for each revolution")
    labels.label(campaign, progress=progress)
    say("3. Train RFADNN")
    card = models.train("force", campaign, model, progress=progress).card
    say("4. Read the force live, on a changing load")
    run = running.run(
        "changing_load",
        campaign,
        simulate=True,
        values=_LIVE_PARAMETERS,
        models=[model],
        tire="simulated",
        pace=pace,
        watch=watch,
    )
    live = summarize_live_estimates(run, run.models[0], Campaign(campaign).list_recordings(), LOAD)
    if live.plot:
        live.plot.savefig(plot)
    say("5. Write the report")
    report = reports.report(campaign, campaign / "report.html", [model], progress=progress)
    return Demo(campaign, model, card, live, plot, report)
