"""Rolling radius and contact geometry, against the simulator's truth and a real recording."""

import numpy as np
import pandas as pd
import pytest
from scipy.signal import resample_poly

from acquisition.blocks import Conditions
from acquisition.campaign import Campaign
from acquisition.errors import RefusedError
from benchmarks.labeling import KGF
from labeling.geometry import measure_campaign, summarize_states
from labeling.geometry_plots import plot_geometry
from labeling.labels import Labels
from rig.jobs.revolutions import revolutions
from rig.simulator import Tire, simulate_recording
from tests.support import SHARED, add_recording, needs_shared, run_tirerig


@pytest.mark.parametrize("tire", [Tire(), Tire(diameter_m=0.9, polarity=-1, tread_loss_m=0.005)])
def test_an_unlabeled_campaign_gives_the_true_geometry_and_stays_unchanged(tmp_path, tire):
    load_n, pressure_pa = 450 * KGF, 200e3
    take = simulate_recording(20, load_n, pressure_pa, 20, temperature_k=320, tire=tire, spoiled_share=0.1)
    take.save(tmp_path, "take")
    paths = set(tmp_path.rglob("*"))
    result = revolutions(tmp_path)
    (geometry,), (state,) = result.recordings, result.states
    nearest = abs(geometry.sample[:, None] - take.centres).argmin(axis=1)
    assert not take.spoiled[nearest].any()
    assert len(nearest) >= np.count_nonzero(~take.spoiled) - 2
    radius_mm = 1000 * (tire.worn_diameter_m / 2 - load_n / tire.stiffness_at(pressure_pa) / 3)
    angle_deg = 2 * np.degrees(tire.compute_half_contact_rad(load_n, pressure_pa, 320))
    assert state.means["rolling_radius_mm"] == pytest.approx(radius_mm, abs=0.05)
    assert state.means["contact_angle_deg"] == pytest.approx(angle_deg, rel=0.02)
    assert state.means["temperature"] == pytest.approx(320)
    assert set(tmp_path.rglob("*")) == paths


def test_an_excerpt_has_the_means_of_the_whole_take_and_one_pressure_gets_no_panel(tmp_path):
    for seed, load_kgf in enumerate((200, 400)):
        take = simulate_recording(12, load_kgf * KGF, 200e3, 20, channels=["radial"], seed=seed)
        take.save(tmp_path, f"take_{seed}")
    whole, excerpts = (
        summarize_states(measure_campaign(Campaign(tmp_path), max_distance_m=limit)) for limit in (np.inf, 50)
    )
    for state, excerpt in zip(whole, excerpts, strict=True):
        assert 18 <= excerpt.contact_count <= 24 < state.contact_count / 4
        for name in ("rolling_radius_mm", "contact_length_mm"):
            assert excerpt.means[name] == pytest.approx(state.means[name], rel=0.005)
    assert [axes.get_xlabel() for axes in plot_geometry(whole)["contact_length"].axes] == ["Load [kgf]"]


def test_the_rows_are_the_accepted_labels_with_corrections(campaign, tmp_path):
    take = Labels(campaign).require_recording("take_0")
    Labels(campaign).corrections.add([take.change("reject", take.sample[take.accepted][:3], "reviewer")])
    result = run_tirerig(
        "revolutions", campaign.directory, "--csv", tmp_path / "r.csv", "--plots", tmp_path / "p"
    )
    assert "(SIMULATED)" in result.stdout, result.stderr
    table = pd.read_csv(tmp_path / "r.csv")
    for labels in Labels(campaign):
        rows = table[table["recording"] == labels.recording.name]
        assert rows["sample"].tolist() == labels.sample[labels.accepted].tolist()
        assert rows["load [kgf]"].tolist() == pytest.approx(
            [labels.recording.conditions.load_n / KGF] * len(rows)
        )
    assert {path.name for path in (tmp_path / "p").iterdir()} == {"mean_contact.png", "contact_length.png"}


@needs_shared
@pytest.mark.parametrize(("gain", "offset", "decimation"), [(1, 0, 1), (-1e-3, 1.65, 1), (1, 0, 2)])
def test_the_real_recording_in_any_scale_polarity_and_rate(tmp_path, gain, offset, decimation):
    radial = np.loadtxt(SHARED / "data/inner-liner/accel_80kmh.csv", delimiter=",", skiprows=1)[:, 2]
    signals = {"z": offset + gain * resample_poly(radial, 1, decimation)}
    add_recording(tmp_path, "liner", 25_600 / decimation, signals, conditions=Conditions(speed_m_s=80 / 3.6))
    (state,) = revolutions(tmp_path).states
    assert state.contact_count >= 8
    measured = [state.means[name] for name in ("contact_angle_deg", "rolling_radius_mm", "contact_length_mm")]
    assert measured == pytest.approx([20.7, 313, 113], rel=0.02)


def test_without_a_speed_there_is_an_angle_but_no_length(tmp_path):
    add_recording(tmp_path / "campaign", "take", 10_000, {"z": simulate_recording(2).values()})
    revolutions(tmp_path / "campaign", csv=tmp_path / "r.csv", plots=tmp_path)
    table = pd.read_csv(tmp_path / "r.csv")
    assert table["contact_angle_deg"].between(10, 14).all()
    assert table["contact_length_mm"].isna().all()


def test_noise_and_an_output_over_the_journal_are_refused(tmp_path):
    add_recording(tmp_path, "noise", 10_000, {"z": np.random.default_rng(0).normal(size=20_000)})
    with pytest.raises(RefusedError, match="no clean ground contact"):
        revolutions(tmp_path)
    with pytest.raises(RefusedError, match="--csv"):
        revolutions(tmp_path, csv=tmp_path / "journal.jsonl")
