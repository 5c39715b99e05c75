"""Commands that import, export, describe and verify files."""

import os
from collections import Counter
from pathlib import Path
from typing import Any

import click

from rig.cli.options import PATH, add_campaign_argument, add_scheduler_option, print_table, show_progress


@click.command("import")
@click.argument("files", type=PATH, nargs=-1, help="TDMS, text, MAT, MDF, UFF, RPC III, WAV and others.")
@click.option("--out", type=PATH, required=True, metavar="CAMPAIGN", help="The campaign; made if it is new.")
@click.option("--list", "table", type=PATH, help="A table of files and conditions.")
@click.option("--rate", help="For a file that states none, such as 10kHz.")
@click.option("--load", help="Such as 300kgf.")
@click.option("--pressure", help="Such as 2.2bar.")
@click.option("--speed", help="Such as 80km/h.")
@click.option("--label", help="The surface, anomaly or maneuver.")
@click.option("--group", help="Keeps recordings on one side of a split.")
@click.option("--tire", help="The tire's identity, such as its serial number.")
@click.option("--sensor", help="The identity of the sensor in the tire.")
@click.option("--pattern", help="Of the names, such as 'T_{load:kgf}_{label}'.")
@click.option("--decimal", help="comma or point, for text that leaves it open.")
@click.option("--simulated", is_flag=True, help="Mark the data as SIMULATED.")
@click.option("--assume-good", is_flag=True, help="Accept a take of version 0.1.0 whose outcome is unknown.")
@add_scheduler_option
def import_files(out: Path, **options: Any) -> None:
    """Add recordings from other programs' files to a campaign."""
    from acquisition.stored_format import SOURCE_FILE
    from rig.jobs import files as job
    from rig.jobs.info import tabulate_recordings

    with show_progress() as progress:
        results = job.import_files(out=out, progress=progress, **options)
    if changed := [result.recording for result in results if result.outcome != "already there"]:
        print_table(*tabulate_recordings(changed))
    for line in job.summarize_provenance(results):
        click.echo(line)
    for result in results:
        if result.file.name != (original := result.recording.details[SOURCE_FILE]):
            click.echo(f"{result.file.name}: A copy of {original}, so not added again.")
        for note in result.notes if result.outcome == "added" else ():
            click.echo(f"{result.recording.name}: {note}")
    counts = Counter(result.outcome for result in results)
    click.echo(f"{out}: {', '.join(f'{count} {outcome}' for outcome, count in counts.items())}.")


@click.command()
@add_campaign_argument
@click.option("--to", type=PATH, required=True, metavar="DIR", help="The output directory.")
@click.option("--format", default="csv", help="csv, mat, mf4, parquet, uff or rsp (RPC III).")
@click.option("--what", default="signals", help="signals, readings, segments, estimates or states.")
@click.option("--recording", "recordings", multiple=True, help="Only this one; may be repeated.")
@click.option("--model", type=PATH, help="Estimate anew with this model.")
@click.option("--decimal-comma", is_flag=True, help="And semicolons, in csv.")
@click.option("--overwrite", is_flag=True, help="Replace files that differ.")
@add_scheduler_option
def export(to: Path, **options: Any) -> None:
    """Write a campaign's data for other programs."""
    from rig.jobs import export as job

    with show_progress() as progress:
        files = job.export(to=to, progress=progress, **options)
    click.echo(f"Wrote {files[0]}" if len(files) == 1 else f"Wrote {len(files)} files to {to}")


@click.command()
@click.argument("path", type=PATH, help="A file of signals, a campaign or a model.")
@click.option("--recording", help="One recording of the campaign.")
@click.option("--rate", help="As for import.")
@click.option("--decimal", help="As for import.")
def info(**options: Any) -> None:
    """Show what a file, a campaign or a model holds."""
    from rig.jobs import info as job

    description = job.info(**options)
    click.echo(description.title)
    for table in description.tables:
        click.echo()
        print_table(*table)
    if description.notes:
        click.echo("\n" + "\n".join(description.notes))


@click.command()
@add_campaign_argument
def verify(campaign: Path) -> None:
    """Check a campaign's files against its journal and their checksums."""
    from rig.jobs import verifying

    with show_progress() as progress:
        findings = verifying.verify(campaign, progress=progress)
    if remarks := [finding for finding in findings if finding.condition != "ok"]:
        print_table(["file", "condition"], remarks)
    click.echo(verifying.summarize_findings(findings))
    verifying.check_findings(findings)


@click.command("units")
@click.argument("names", nargs=-1, metavar="[UNIT]...", help="Such as lbf psi mph.")
@click.option("--reset", is_flag=True, help="Return to the default units.")
def set_units(names: tuple[str, ...], reset: bool) -> None:
    """Show or choose the units of the terminal, the console, plots and reports."""
    from acquisition import display_units

    if names or reset:
        display_units.save_display_units(" ".join(names))
    print_table(
        ["quantity", "unit", "choices"],
        [
            [kind, display_units.get_display_unit(choices[0]), ", ".join(choices)]
            for kind, choices in display_units.CHOICES.items()
        ],
    )
    variable = display_units.ENVIRONMENT_VARIABLE
    click.echo(f"\n{variable} is set, and overrides" if variable in os.environ else "\nStored in", nl=False)
    click.echo(f" {display_units.get_setting_path()}")
