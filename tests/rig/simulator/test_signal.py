import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from acquisition.campaign import Campaign
from acquisition.daq import quality
from acquisition.errors import RefusedError
from acquisition.recording import RecordingEvent
from benchmarks.labeling import find_contacts
from labeling.contacts import RECORD, compute_log_gains
from rig.simulator import Simulation, Tire, simulate_recording
from rig.simulator.faults import SENSOR_FAULTS
from rig.simulator.noise import Noise, make_bandpass
from tests.support import SHARED, needs_shared

DEGREES = np.arange(-180, 180, 0.25)


def resample_by_angle(values, centres):
    """A row for each whole revolution."""
    period = np.diff(centres).mean()
    samples = np.arange(len(values))
    return np.stack([np.interp(centre + DEGREES / 360 * period, samples, values) for centre in centres[1:-1]])


def measure_features(rows):
    """The dip's depth and width, and in shares of that depth the shoulders and the vibration."""
    mean, rms = rows.mean(0), rows.std(0)

    def average_between(values, low, high):
        return values[(low <= DEGREES) & (high > DEGREES)].mean()

    depth = -average_between(mean, -3, 3)
    shoulders = [
        average_between(mean, *span) / depth for span in ((-45, -25), (-25, -13), (13, 25), (25, 45))
    ]
    vibration = [
        average_between(rms, *span) / depth
        for span in ((-40, -16), (-14, -10), (-4, 4), (11, 16), (120, 180))
    ]
    return depth, np.count_nonzero(mean < -depth / 2) / 4, shoulders, vibration


def simulate_radial(*conditions, **options):
    take = simulate_recording(3, *conditions, channels=["radial"], spoiled_share=0, **options)
    return resample_by_angle(take.values(), take.centres)


def measure_channel(channel="radial", **options):
    take = simulate_recording(2, channels=[channel], **options)
    return quality.measure_quality(
        take.counts[0], take.track.channels[0], 10_000, options.get("mains_hz", 50)
    )


@needs_shared
def test_the_shape_and_the_vibration_are_those_of_the_real_recording():
    real = np.loadtxt(SHARED / "data/inner-liner/accel_80kmh.csv", delimiter=",", skiprows=1)[:, 2]
    centres = [253, 2528, 4802, 7075, 9344, 11612, 13880, 16144, 18408, 20670]
    depth, width, shoulders, vibration = measure_features(resample_by_angle(real, centres))
    # Its load is unknown, so ours is chosen to give the same width.
    ours = measure_features(
        simulate_radial(4150, 200e3, 80 / 3.6, tire=Tire(0.64, np.inf), surface="wet", rate_hz=25_600)
    )
    assert ours[:2] == pytest.approx((depth, width), rel=0.06)
    assert ours[2] == pytest.approx(shoulders, abs=0.1)
    assert np.all(np.abs(np.log2(np.divide(ours[3], vibration))) < 1)


@pytest.mark.parametrize(("diameter_m", "speed_kmh"), [(0.68, 30), (0.55, 120), (0.9, 250)])
def test_the_dip_is_the_belts_change_of_curvature(diameter_m, speed_kmh):
    speed = speed_kmh / 3.6
    rows = simulate_radial(6000, 200e3, speed, tire=Tire(diameter_m))
    depth = measure_features(rows)[0]
    assert depth == pytest.approx(speed**2 * (2 / diameter_m + 2 / 1.7) / 9.80665 - 1, rel=0.02)
    assert abs(rows.mean()) < 0.003 * depth  # a closed belt, and an AC-coupled sensor


def test_the_contact_grows_with_load_and_shrinks_with_pressure():
    light, heavy, hard = (
        measure_features(simulate_radial(*state))[1]
        for state in ((3000, 200e3), (6000, 200e3), (6000, 300e3))
    )
    assert heavy / light == pytest.approx(2**0.6, rel=0.05)
    assert hard / heavy == pytest.approx(1.5**-0.49, rel=0.05)


def measure_contacts(**options):
    """Return the median width, period and gain of the contacts that the finder measures."""
    take = simulate_recording(3, channels=["radial"], spoiled_share=0, **options)
    contacts = np.array(find_contacts(take.values(), 1 << 16), RECORD)
    return np.median(
        [contacts["width_deg"], contacts["period_s"], np.exp(compute_log_gains(contacts))], axis=1
    )


def test_warming_lengthens_the_contact_and_is_recorded(tmp_path):
    assert measure_contacts(temperature_k=346.15) / measure_contacts() == pytest.approx(
        [1.05, 1, 1], abs=0.01
    )
    recording = simulate_recording(1, temperature_k=lambda time_s: 300 + 10 * time_s).save(tmp_path, "warm")
    with Campaign(tmp_path).open_recording(recording) as reader:
        assert reader.load_readings().get_value("temperature", 5000) == pytest.approx(305)


def test_wear_shows_in_the_rolling_radius_and_another_specimen_in_the_gain():
    new, worn, twin = (
        measure_contacts(tire=tire) for tire in (Tire(), Tire(tread_loss_m=0.005), Tire(specimen=1))
    )
    assert (new[1] - worn[1]) * (50 / 3.6) / (2 * np.pi) == pytest.approx(0.005, abs=1e-4)
    assert worn[2] == pytest.approx(new[2], rel=0.01)
    assert twin[1] == pytest.approx(new[1], rel=0.001)
    assert 0.04 < abs(twin[2] / new[2] - 1) < 0.12


def test_the_force_method_recovers_the_rolling_resistance_from_the_spindle_force():
    tire = Tire(drum_diameter_m=2.0)
    skim_n, test_n = (
        tire.compute_spindle_force_n(load_n, 210e3, 80 / 3.6, ambient_k=298.15)
        * (1 + (0.34 - load_n / tire.stiffness_at(210e3)) / 1.0)
        for load_n in (100.0, 4000.0)
    )
    assert (test_n - skim_n) / 3900 == pytest.approx(tire.rolling_resistance)
    assert skim_n == pytest.approx(tire.parasitic_loss_n + 0.9)


def test_the_circumferential_axis_peaks_at_entry_and_exit_and_polarity_flips_it():
    take = simulate_recording(3, spoiled_share=0)
    mean = resample_by_angle(take.values("circumferential"), take.centres).mean(0)
    assert -8 < DEGREES[mean.argmin()] < -5 < 5 < DEGREES[mean.argmax()] < 8
    flipped = simulate_recording(3, spoiled_share=0, tire=Tire(polarity=-1))
    assert np.corrcoef(take.values(), flipped.values())[0, 1] < -0.99


def test_the_truth_follows_a_changing_load_and_speed():
    take = simulate_recording(10, lambda t: 2000 + 200 * t, 200e3, lambda t: 10 + t, spoiled_share=0)
    at = np.rint(take.centres).astype(int)
    assert take.values("load_cell")[at] == pytest.approx(take.forces_n, abs=6)
    speed = 10 + take.centres / 10_000
    assert take.values()[at] == pytest.approx(-(speed**2) * 1.4 / 0.34 / 9.80665, rel=0.08)
    assert take.conditions.load_n is None


def test_the_truth_marks_exactly_the_spoiled_contacts():
    clean, take = (simulate_recording(20, spoiled_share=share, channels=["radial"]) for share in (0, 0.2))
    differs = (
        np.abs(resample_by_angle(take.values() - clean.values(), take.centres))[:, np.abs(DEGREES) < 30].max(
            1
        )
        > 5
    )
    assert 10 < take.spoiled.sum() < 45
    assert differs.tolist() == take.spoiled[1:-1].tolist()


def test_a_seed_repeats_and_another_differs():
    first, same, other = (simulate_recording(1, seed=seed).counts for seed in (1, 1, 2))
    assert np.array_equal(first, same)
    assert np.mean(first == other) < 0.2


def start_faulty_daq(start_rolling):
    faults = [f"{kind}@{20.03 + 0.11 * index:.2f}s+0.07s" for index, kind in enumerate(SENSOR_FAULTS)]
    simulation = Simulation(faults=[*faults, "burst@21.2s"], seed=3)
    start_rolling(simulation).send_setpoint("speed", 30)
    simulation.plant.strike_obstacle("pothole")
    simulation.plant.scene.mount_surface("rough", 20.7777)
    simulation.daq.start()
    return simulation.daq


@settings(max_examples=15, suppress_health_check=list(HealthCheck))
@given(st.lists(st.integers(1, 14_999), min_size=1, max_size=30, unique=True))
def test_the_signal_is_the_same_however_reads_are_cut_put_off_or_skipped(start_rolling, cuts):
    whole, daq = start_faulty_daq(start_rolling).read(15_000), start_faulty_daq(start_rolling)
    edges = [0, *sorted(cuts), 15_000]
    later = [daq.read_deferred(int(size)) for size in np.diff(edges)]
    for index in reversed(range(0, len(later), 2)):
        assert np.array_equal(later[index](), whole[:, edges[index] : edges[index + 1]])


def test_noise_has_unit_power_in_its_band_and_no_seams():
    noise = Noise((0,), 4, 10_000, make_bandpass(600, 2200)).generate_samples(0, 4096 * 50)
    assert noise.reshape(4, 50, 8, 512).std(axis=(0, 1, 3)) == pytest.approx(1, rel=0.02)
    power, hz = np.abs(np.fft.rfft(noise[0])) ** 2, np.fft.rfftfreq(noise.shape[1], 1e-4)
    assert power[(hz > 400) & (hz < 3300)].sum() / power.sum() > 0.95


@pytest.mark.parametrize("mains_hz", [50, 60])
def test_hum_is_measured_at_the_mains_frequency_and_contacts_are_not_taken_for_it(mains_hz):
    assert measure_channel(faults=["hum@0s"], mains_hz=mains_hz).hum == pytest.approx(
        25 / 0.62 / 2**0.5, rel=0.05
    )
    on_a_harmonic = mains_hz / 7 * np.pi * (0.68 - 3000 / 330e3 * 2 / 3)
    nominal = measure_channel(speed_m_s=on_a_harmonic, mains_hz=mains_hz)
    assert nominal.hum < 0.1 * nominal.noise


@pytest.mark.parametrize("speed_kmh", [3, 10, 50, 250])
def test_a_healthy_signal_is_not_called_clipped(speed_kmh):
    assert measure_channel(speed_m_s=speed_kmh / 3.6, spoiled_share=0).clipped == 0


def test_each_sensor_fault_shows_in_the_counts():
    assert measure_channel(faults=["clipping@0s"]).clipped > 0.05
    assert measure_channel(faults=["railed-lead@0s"]).clipped == 1
    assert measure_channel(faults=["flat-lead@0s"]).flat
    assert measure_channel(faults=["floating-lead@0s"]).hum > 200
    assert measure_channel("load_cell", faults=["load-cell-offset@0s"]).mean == pytest.approx(3400, abs=5)
    for kind in ("dropout", "arcing"):
        assert simulate_recording(10, faults=[f"{kind}@0s"], channels=["radial"]).spoiled.mean() > 0.3
    intact, loose = (measure_features(simulate_radial(faults=faults)) for faults in ([], ["loose-sensor@0s"]))
    assert loose[0] < 0.9 * intact[0]
    assert loose[3][2] > 3 * intact[3][2]


def test_the_spindle_feels_load_speed_surface_and_obstacles():
    def simulate_strain(**options):
        return simulate_recording(10, channels=["strain_vertical"], **options).values("strain_vertical")

    nominal = simulate_strain()
    assert simulate_strain(load_n=6000).mean() > 1.5 * nominal.mean()
    assert simulate_strain(speed_m_s=30).std() > 1.1 * nominal.std()
    assert simulate_strain(surface="rough").std() > 1.5 * nominal.std()
    changed = np.flatnonzero(simulate_strain(obstacles=[(4, "cleat")]) != nominal)
    assert 40_000 <= changed[0] < 40_050


def test_a_saved_recording_is_marked_and_keeps_its_events(tmp_path):
    take = simulate_recording(1, surface="wet", obstacles=[(0.5, "pothole")])
    take.save(tmp_path, "one", role="check")
    (found,) = Campaign(tmp_path).list_recordings()
    assert (found.simulated, found.role, found.label, found.duration_s) == (True, "check", "wet", 1)
    with Campaign(tmp_path).open_recording(found) as reader:
        assert reader.read_events() == [RecordingEvent.for_obstacle(5000, "pothole")]


@pytest.mark.parametrize(
    "wrong", [{"surface": "ice"}, {"obstacles": [(0, "kerb")]}, {"channels": ["z"]}, {"load_n": float("nan")}]
)
def test_what_cannot_be_simulated_is_refused(wrong):
    with pytest.raises(RefusedError):
        simulate_recording(1, **wrong)
