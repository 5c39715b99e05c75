"""The tire, sensor, operator and calibration behind a recording, as every output carries them."""

from collections.abc import Iterable

from acquisition.recording import Recording
from rig.control.run_record import Run

FIELDS = ("tire", "sensor", "operator", "calibration")

Identity = dict[str, str]  # by FIELDS; an empty text is unknown


def get_run_identity(run: Run) -> Identity:
    calibration = "; ".join(f"{channel}: {text}" for channel, text in run.calibrations.items() if text)
    texts = run.tire, run.sensor, run.operator, calibration or "none on record"
    return dict(zip(FIELDS, texts, strict=True))


def get_identities(runs: Iterable[Run], recordings: Iterable[Recording]) -> dict[str, Identity]:
    """Return the identity of each recording by name. An imported one has no operator and no calibration."""
    by_run, unknown = {run.run: get_run_identity(run) for run in runs}, dict.fromkeys(FIELDS, "")
    return {
        recording.name: by_run.get(recording.run, unknown)
        | {"tire": recording.tire, "sensor": recording.sensor}
        for recording in recordings
    }


def merge_identities(identities: Iterable[Identity]) -> Identity:
    identities = list(identities)
    return {
        name: "; ".join(dict.fromkeys(item[name] for item in identities if item[name])) for name in FIELDS
    }
