"""Scores a force model against the measured or stated load, state by state."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np
import pandas as pd

from acquisition.campaign import Campaign
from acquisition.errors import RefusedError
from acquisition.progress import Progress
from acquisition.recording import Recording
from acquisition.signals import LOAD, PRESSURE, SPEED
from estimation.columns import get_columns
from estimation.force import onnx_names, plots, statuses
from estimation.force.clean_contacts import stream_clean_contacts
from estimation.force.estimator import build_paper_inputs
from estimation.force.force_model import ForceModel
from estimation.force.model_format import decode_force_model
from estimation.force.recipe import DEFAULT
from estimation.force.revolutions import Revolutions
from estimation.force.scores import compute_scores
from estimation.interface import Evaluation, ForceEstimate
from estimation.replay import replay_recordings
from labeling.segments import POINT_COUNT
from learning.card import Card
from learning.model_file import Model

_AXES = LOAD, PRESSURE, SPEED
_STATE_COLUMNS = ["data", *(axis.header for axis in _AXES)]
_MAX_MAP_COUNT, _MAP_CONTACT_COUNT = 10, 24
_DESCRIPTIONS = {  # in order of preference for the headline scores
    plots.UNSEEN: "recordings that the model was not trained on",
    plots.TRANSITION: "the signal between takes, which the model was not trained on",
    plots.TRAINED: "recordings that the model was TRAINED ON, so the scores are optimistic",
}


def evaluate_force_model(campaign: Campaign, model: Model, progress: Progress) -> Evaluation:
    """The headline scores exclude the training recordings, unless there are no others."""
    recordings = [recording for recording in campaign.list_recordings() if not recording.faults]
    frames = [
        _build_frame(recording, estimates, model.card)
        for recording, estimates in replay_recordings(campaign, model, recordings, progress)
        if estimates
    ]
    rows = pd.concat(frames, ignore_index=True) if frames else _build_frame(recordings[0], [], model.card)
    known = rows[rows.measured_kgf.notna()]
    if known.empty:
        raise RefusedError(
            f"{campaign.directory} has no ground contact with a known load to compare with. "
            "Import the recordings with their loads, or use `tirerig estimate`."
        )
    kind = next(kind for kind in _DESCRIPTIONS if (known.data == kind).any())
    simulated = model.card.simulated or any(recording.simulated for recording in recordings)
    states = [
        dict(zip(_STATE_COLUMNS, state, strict=True)) | _score_rows(state_rows)
        for state, state_rows in known.groupby(_STATE_COLUMNS, dropna=False)
    ]
    counts = rows.status.value_counts().rename("rows").reset_index()
    scored = known[known.scored_kgf.notna()]
    figures = {"estimate": plots.plot_estimates(scored, simulated)}
    if maps := _compute_attention_maps(campaign, decode_force_model(model), recordings, scored):
        figures["attention"] = plots.plot_attention(
            maps, by_angle=model.card.method == DEFAULT, simulated=simulated
        )
    return Evaluation(
        f"Force per revolution on {_DESCRIPTIONS[kind]}{' (SIMULATED)' if simulated else ''}.",
        _score_rows(known[known.data == kind]),
        {"states": pd.DataFrame(states), "statuses": counts},
        figures,
    )


def _build_frame(recording: Recording, estimates: Sequence[ForceEstimate], card: Card) -> pd.DataFrame:
    frame = pd.DataFrame(estimates, columns=get_columns(ForceEstimate)).drop(
        columns=["smoothed_kgf", "warning"]
    )
    if recording.role == "transition":
        state = [plots.TRANSITION, math.nan, math.nan, math.nan]
    else:
        values = zip(_AXES, np.array(recording.conditions.to_tuple(), float), strict=True)
        state = [plots.TRAINED if card.is_trained_on(recording) else plots.UNSEEN]
        state += [round(axis.from_si(value), 1) for axis, value in values]
    return frame.assign(
        scored_kgf=np.array([estimate.scored_kgf for estimate in estimates]),
        recording=recording.name,
        **dict(zip(_STATE_COLUMNS, state, strict=True)),
    )


def _score_rows(rows: pd.DataFrame) -> dict[str, float]:
    """A withheld estimate counts as an error of its size, and as outside its interval."""
    scored = rows[rows.scored_kgf.notna()]
    return {
        "revolutions": len(rows),
        "answered [%]": 100 * float((rows.status == statuses.OK).mean()),
        **compute_scores(scored.scored_kgf.to_numpy(), scored.measured_kgf.to_numpy()),
        "in interval [%]": 100 * float(scored.measured_kgf.between(scored.low_kgf, scored.high_kgf).mean()),
    }


def _compute_attention_maps(
    campaign: Campaign, model: ForceModel, recordings: Sequence[Recording], scored: pd.DataFrame
) -> list[plots.AttentionMap]:
    """Return the network's mean radial input and attention for recordings across the range of loads."""
    loads_kgf = scored[scored.data != plots.TRANSITION].groupby("recording").measured_kgf.median()
    loads_kgf = loads_kgf.round().sort_values().drop_duplicates()
    indices = np.linspace(0, len(loads_kgf) - 1, min(len(loads_kgf), _MAX_MAP_COUNT)).round().astype(int)
    by_name, maps = {recording.name: recording for recording in recordings}, []
    for name, load_kgf in loads_kgf.iloc[np.unique(indices)].items():
        _, axes, variant, _ = model.select_channels(by_name[name].tracks)
        revolutions = Revolutions.from_parts(
            [
                Revolutions.from_contacts(contacts, history, len(axes), variant.signal_names)
                for history, contacts in stream_clean_contacts(
                    campaign, by_name[name], model, _MAP_CONTACT_COUNT
                )
            ]
        )
        if not len(revolutions.period_s):
            continue
        prediction = variant.predict_linear(revolutions)
        if (weights := variant.estimator.compute_attention(revolutions, prediction)) is None:
            break
        if variant.estimator.method == DEFAULT:
            signal = prediction.outline[:, :POINT_COUNT]
        else:
            signal = build_paper_inputs(revolutions)[onnx_names.WINDOW]
        maps.append(plots.AttentionMap(load_kgf, signal.mean(axis=0), weights.mean(axis=0)))
    return maps
