"""Records what the guard has done. It runs in the guard's process, which cannot import `rig.run` itself."""

from pathlib import Path

from acquisition.campaign import Campaign
from rig.run.run_log import RunLog
from rig.settings import Settings


def report_guard_action(
    settings: Settings, campaign_directory: Path, run: str, text: str, at_rest: bool
) -> None:
    log = RunLog(Campaign(campaign_directory), run, settings.notify.command, None)
    log.write_guard_report(text, at_rest)
    log.send_notification("alarm", text)
