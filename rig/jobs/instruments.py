"""Rig setup: `init`, `simulate`, `doctor` and `calibrate`."""

from __future__ import annotations

from collections.abc import Callable, Generator, Iterable, Sequence
from contextlib import AbstractContextManager
from importlib.resources import files
from pathlib import Path
from typing import TYPE_CHECKING

from acquisition import units
from acquisition.atomic import atomic_write
from acquisition.campaign import PathInput
from acquisition.errors import RefusedError
from rig import machine, settings
from rig.clock import RealClock

if TYPE_CHECKING:
    from rig.machine.calibration import Calibration
    from rig.machine.doctor.finding import Finding
    from rig.machine.doctor.watch import WatchRow
    from rig.simulator import Tire
    from rig.simulator.servers.served import LinkKind, ServedRig


def init(folder: PathInput, *, rolling_resistance: bool = False) -> list[Path]:
    """Write a commented rig.toml and copies of the shipped protocols, and return what was written.

    A file that is already there is left as it is, so this also adds the protocols of a newer release.
    With `rolling_resistance`, rig.toml has the drum's diameter and the signals that this protocol reads.
    """
    directory = Path(folder)
    if directory.exists() and not directory.is_dir():
        raise RefusedError(f"{directory} is a file. Name a directory.")
    text = settings.read_template()
    if rolling_resistance:
        from rig.settings.variants import add_rolling_resistance_inputs

        text = add_rolling_resistance_inputs(text)
    contents = {directory / "rig.toml": text.encode()}
    for shipped in sorted(files("protocols").iterdir(), key=lambda entry: entry.name):
        if shipped.is_file() and not shipped.name.startswith(("__", ".")):
            contents[directory / "protocols" / shipped.name] = shipped.read_bytes()
    new_paths = [path for path in contents if not path.exists()]
    for path in new_paths:
        with atomic_write(path) as temporary_path:
            temporary_path.write_bytes(contents[path])
    return new_paths


def simulate(
    out: PathInput,
    *,
    faults: Iterable[str] = (),
    watchdog: bool = True,
    link: LinkKind = "scpi",
    rate: str = "10 kHz",
    mains: str = "50 Hz",
    tire: Tire | None = None,
    seed: int = 0,
    rig: PathInput | None = None,
) -> AbstractContextManager[ServedRig]:
    """Serve the simulated instruments on loopback, in real time, for the length of a `with` block.

    `out` gets the rig.toml that reaches them and truth.csv, the machine's true state ten times a
    second. With `rig`, that rig file is served, with its own links, signals, limits and channels.
    Otherwise the template is, and `link` says which kind of link its axes use.
    """
    from rig.simulator.scene import Scene
    from rig.simulator.servers.served import serve

    if rig and (link, rate, mains) != ("scpi", "10 kHz", "50 Hz"):
        raise RefusedError("--link, --rate and --mains do not go with --rig, whose file sets them.")
    scene, rig_settings = Scene(tire, faults, seed), settings.load_settings(rig) if rig else None
    return serve(Path(out), scene, watchdog=watchdog, link=link, rate=rate, mains=mains, rig=rig_settings)


def doctor(rig: PathInput) -> list[Finding]:
    """Check a rig's links, channels, bias, noise and hum. Nothing is commanded, so nothing moves."""
    from rig.machine.doctor import examine_rig

    rig_settings, clock = settings.load_settings(rig), RealClock()
    return examine_rig(
        rig_settings,
        clock,
        lambda: machine.connect(rig_settings, clock),
        lambda: machine.connect_daq(rig_settings),
        lambda name: machine.open_link(rig_settings, name),
    )


def watch_values(rig: PathInput) -> Generator[list[WatchRow], None, None]:
    """Yield every link's and channel's raw and scaled values anew at each step. Nothing is commanded."""
    from rig.machine.doctor.watch import sample_sources

    return sample_sources(settings.load_settings(rig))


def calibrate(
    rig: PathInput,
    channel: str,
    *,
    points: PathInput | None = None,
    references: Sequence[str] = (),
    wait: Callable[[str], object] = lambda text: input(f"{text} Press Enter. "),
    by: str = "",
    standard: str = "",
    apply: bool = False,
    confirm_change: Callable[[str], bool] | None = None,
) -> tuple[Calibration, Path]:
    """Fit a DAQ channel to reference points. Returns the fit and its record, kept beside the rig file.

    Args:
        points: a table with the columns `reference` and `output`, each with its unit.
        references: in place of a table, values such as `100 kgf`. For each, `wait` is called with a
            prompt and returns once the value is applied; then the DAQ measures the output.
        by: who calibrates, for the record.
        standard: what gives the reference values, for the record.
        apply: put the result into the rig file.
        confirm_change: called with the old and new values if they differ by more than 5%. The result is
            then applied only if it returns True.
    """
    from rig.machine import calibration

    rig_file = Path(rig)
    rig_settings = settings.load_settings(rig_file)
    if not rig_settings.daq:
        raise RefusedError(f"{rig_file} has no [daq], so it has no channel to calibrate.")
    if bool(points) == bool(references):
        raise RefusedError("Give the points either as a table (--points) or one by one (--reference).")
    channel_settings = rig_settings.daq.find_channel(channel)
    if not channel_settings.has_calibration:
        raise RefusedError(f"{channel} has type = {channel_settings.measurement!r}, so no sensitivity.")
    if points:
        measured_points = calibration.read_points(Path(points), channel_settings)
        source = f"the table {Path(points).name}"
    else:
        values = [calibration.parse_reference(text, channel_settings) for text in references]
        calibration.check_references(values)
        daq = machine.connect_daq(rig_settings)
        measured_points = []
        for text, value in zip(references, values, strict=True):
            parsed = units.format_quantity(units.parse_quantity(text))
            wait(f"Apply {parsed} to {channel} and let it settle.")
            output_v = calibration.measure_volts(daq, channel_settings)
            measured_points.append(calibration.ReferencePoint(value, output_v))
        source = f"the DAQ {daq.identity}" + (" (SIMULATED)" if daq.simulated else "")
    result = calibration.fit_calibration(channel_settings, measured_points)
    record_path = calibration.write_record(result, rig_file.parent, source=source, by=by, standard=standard)
    result.check_linearity(record_path)
    if apply:
        if result.is_large_change and not (confirm_change and confirm_change(result.describe_change())):
            raise RefusedError(
                f"{result.describe_change()} So large a change was not confirmed, and {rig_file} is "
                "unchanged. Check the references and their unit. If they are right, repeat with "
                f"--accept-large-change. The points are stored in {record_path}."
            )
        calibration.update_rig_file(result, record_path, rig_file)
    return result, record_path
