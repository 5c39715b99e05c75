"""The Campaigns view's calls."""

import time
from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any, Literal

from rig.console import worker_functions
from rig.console.directories import DataDirectory
from rig.console.jobs import Job, JobResult, JobRunner
from rig.console.page_errors import attribute_errors, require_text
from rig.control import history
from rig.jobs import finding, verdicts
from rig.jobs.run_summaries import FoundRun
from rig.report.drive_table import tabulate_drives
from rig.report.formatting import describe_result
from rig.report.take_states import count_take_states, format_take_total, list_take_states

FindFilter = Literal["tire", "operator", "protocol", "verdict", "since", "until", "state"]


class CampaignApi:
    def __init__(self, data: DataDirectory, jobs: JobRunner) -> None:
        self._data, self._jobs = data, jobs

    def list_export_options(self) -> dict[str, list[str]]:
        from acquisition.exporting.writers import WRITERS
        from rig.jobs.export import KINDS

        return {"contents": list(KINDS), "formats": list(WRITERS)}

    def find_campaigns(self, filters: dict[FindFilter, str]) -> dict[str, Any]:
        """Return a description of each campaign that has a matching run or import, the newest first."""
        errors: list[str] = []
        options: dict[str, Any] = {name: text for name, text in filters.items() if text}
        found: dict[str, list[FoundRun]] = defaultdict(list)
        with attribute_errors("state", "Find"):
            for run in reversed(finding.find(self._data.path, **options, on_error=errors.append)):
                found[self._get_link_path(run.campaign)].append(run)
        names = dict.fromkeys(self._data.list_campaigns())
        # Without filters, a campaign that is empty or unreadable is listed too.
        listed = [name for name in dict.fromkeys([*found, *([] if filters else names)]) if name in names]
        return {"campaigns": [(name, _describe_runs(found[name])) for name in listed], "errors": errors}

    def compare_campaigns(self, campaigns: list[str]) -> Job:
        """The first is the reference."""
        page = self._data.get_export_path(f"comparison-{time.strftime('%Y-%m-%d-%H%M%S')}.html")
        return self._jobs.start_job(
            Job("compare", f"Compare with {campaigns[0]}" if campaigns else "Compare"),
            worker_functions.compare_campaigns,
            campaigns=[self._data.open_campaign(name).directory for name in campaigns],
            page=page,
            link_path=self._get_link_path(page),
        )

    def list_runs(self, campaign: str) -> list[dict[str, Any]]:
        """Return each run with its results, and its tests with all their verdicts."""
        runs = {run.run: run for run in history.runs(self._data.open_campaign(campaign))}
        return [
            {
                "name": run.run,
                "protocol": run.protocol,
                "started": run.started,
                "operator": run.operator,
                "tire": run.tire,
                "simulated": run.simulated,
                "outcome": run.outcome,
                "takes": format_take_total(count_take_states(list_take_states(run, runs))),
                "results": list(map(describe_result, run.results)),
                "drives": tabulate_drives(run.drives),
                "tests": run.tests,
            }
            for run in runs.values()
        ]

    def enter_verdict(
        self, campaign: str, run: str, test: int, verdict: str, inspector: str, note: str = ""
    ) -> None:
        operator = require_text(inspector, "inspector", "Inspector")
        directory = self._data.open_campaign(campaign).directory
        verdicts.inspect(directory, verdict, run=run, test=test, operator=operator, note=note)

    def write_report(self, campaign: str) -> Job:
        return self._start_job("report", "Report on", campaign, worker_functions.write_report)

    def verify_campaign(self, campaign: str) -> Job:
        return self._start_job("verify", "Verify", campaign, worker_functions.verify_campaign)

    def measure_revolutions(self, campaign: str) -> Job:
        csv = self._data.get_export_path(campaign) / "revolutions.csv"
        function = partial(worker_functions.measure_revolutions, csv=csv, link_path=self._get_link_path(csv))
        return self._start_job("revolutions", "Revolutions of", campaign, function)

    def export_campaign(
        self,
        campaign: str,
        what: str,
        format: str,
        model: str = "",
        decimal_comma: bool = False,
        overwrite: bool = False,
    ) -> Job:
        function = partial(
            worker_functions.export_campaign,
            to=self._data.get_export_path(campaign),
            format=format,
            what=what,
            model=self._data.get_model_path(model) if model else None,
            decimal_comma=decimal_comma,
            overwrite=overwrite,
        )
        return self._start_job("export", "Export", campaign, function)

    def _get_link_path(self, path: Path) -> str:
        return path.relative_to(self._data.path).as_posix()

    def _start_job(self, kind: str, verb: str, campaign: str, function: Callable[..., JobResult]) -> Job:
        directory = self._data.open_campaign(campaign).directory
        return self._jobs.start_job(Job(kind, f"{verb} {campaign}", campaign), function, campaign=directory)


def _describe_runs(runs: Sequence[FoundRun]) -> str:
    """Return the newest run's date, and the distinct tires, protocols and verdicts."""
    texts = [f"{run.started:%Y-%m-%d}" for run in runs[:1] if run.started]
    texts += [
        *(run.tire for run in runs),
        *(run.protocol or run.state for run in runs),
        *(run.verdict for run in runs),
    ]
    return " · ".join(filter(None, dict.fromkeys(texts)))
