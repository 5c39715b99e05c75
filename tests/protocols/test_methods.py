"""Rolling resistance, and the tire classes and checks of FMVSS 139."""

import pytest

from acquisition.errors import RefusedError
from protocols import rolling_resistance as method
from protocols.fmvss139_low_pressure import fmvss139_low_pressure
from rig import settings
from rig import units as u
from rig.jobs import running
from rig.scripting.api import Rig
from rig.settings.variants import add_rolling_resistance_inputs
from rig.simulator.tire import Tire


def make_settings(drum="1.7 m", ambient_c=None, *replacements):
    """The simulated ambient temperature is the middle of its limits."""
    text = add_rolling_resistance_inputs(settings.read_template()).replace('"1.7 m"', f'"{drum}"')
    text = text[: text.index("\n[daq]")] + text[text.index("\n[limits]") :]
    if ambient_c:
        limits = f'min = "23.1 degC"\nmax = "{2 * ambient_c - 23.1} degC"'
        text = text.replace("[signals.ambient]", f"[signals.ambient]\n{limits}")
    for old, new in replacements:
        text = text.replace(old, new)
    return settings.parse_settings(text)


@pytest.fixture
def measure_resistance(run, monkeypatch):
    def run_protocol(rig, values=(), **options):
        trial = run(method.rolling_resistance, rig=rig, values={"soak": "1 s", **dict(values)}, **options)
        return trial.run, {result.name.rpartition("coefficient ")[2]: result for result in trial.run.results}

    monkeypatch.setattr(method, "WARM_UP", 20 * u.s)
    return run_protocol


@pytest.mark.parametrize(("drum", "ambient_c", "rating_kgf"), [("1.7 m", 29, 615), ("3 m", None, 400)])
def test_the_simulated_coefficient_is_recovered(measure_resistance, drum, ambient_c, rating_kgf):
    _, results = measure_resistance(make_settings(drum, ambient_c), {"rating": f"{rating_kgf} kgf"})
    expected, skim_fraction = 1000 * Tire.rolling_resistance, 100 / (0.8 * 9.80665 * rating_kgf)
    assert results["net of the skim load"].value == pytest.approx(expected, abs=0.02)
    assert results["by ISO 28580"].value == pytest.approx(expected * (1 - skim_fraction), abs=0.02)
    assert results["by ISO 28580"].unit == "N/kN" and 0 < results["by ISO 28580"].uncertainty < 0.04
    assert results["parasitic loss"].value == pytest.approx(Tire.parasitic_loss_n + 0.9, abs=0.2)


def test_a_spindle_force_of_either_sign_gives_the_same_coefficient(measure_resistance):
    _, results = measure_resistance(make_settings(), faults=["inverted:spindle_force@0s"])
    assert results["net of the skim load"].value == pytest.approx(9, abs=0.02)


@pytest.mark.parametrize(
    ("ambient_c", "options", "cause"),
    [
        (None, {"commands": {40: "skip"}}, "warm-up was paused or skipped"),
        (None, {"faults": ["nan:spindle_force@40s"]}, "gave no value"),
    ],
)
def test_an_invalid_measurement_gives_no_coefficient(measure_resistance, ambient_c, options, cause):
    record, results = measure_resistance(make_settings(ambient_c=ambient_c), expect="failed", **options)
    assert cause in record.reason and "by ISO 28580" not in results


def test_rolling_resistance_names_what_the_rig_lacks():
    with pytest.raises(RefusedError, match="--rolling-resistance"):
        running.check(method.rolling_resistance)
    without_sensor = make_settings("2 m", None, ("ambient", "oil"))
    for values, cause in [({}, "give the parameter ambient"), ({"ambient": "31 degC"}, "from 20 to 30")]:
        with pytest.raises(RefusedError, match=cause):
            running.check(method.rolling_resistance, without_sensor, values)


@pytest.mark.parametrize(
    ("values", "pressure_kpa", "speed_kmh"),
    [
        ({"snow": "yes", "extra_load": "yes"}, 160, 110),
        ({"load_range": "E", "section_width": "295 mm"}, 320, 120),
        ({"load_range": "C", "section_width": "12.5 in"}, 150, 120),
    ],
)
def test_fmvss_139_takes_pressure_and_speed_from_the_tire_class(values, pressure_kpa, speed_kmh):
    steps = running.check(fmvss139_low_pressure, values=values).steps
    (stage,) = [step.conditions for step in steps if step.text == "hold 1 h 30 min"]
    assert (stage.pressure_pa / 1000, 3.6 * stage.speed_m_s) == pytest.approx((pressure_kpa, speed_kmh))


@pytest.mark.parametrize(
    ("drum", "values", "cause"),
    [
        ("1.72 m", {}, "requires 1.70 m"),
        ("1.7 m", {"load_range": "D"}, "needs section_width"),
        ("1.7 m", {"load_range": "D", "section_width": "245 mm", "extra_load": "yes"}, "for passenger tires"),
    ],
)
def test_fmvss_139_refuses_another_drum_and_an_incomplete_class(drum, values, cause):
    with pytest.raises(RefusedError, match=cause):
        running.check(fmvss139_low_pressure, make_settings(drum), values)


@pytest.mark.parametrize(
    ("rig", "faults", "verdict", "text"),
    [
        (make_settings("67.23 in", 35), [], "awaiting inspection", "was monitored"),
        (make_settings("1.7 m", 35), ["drift:ambient@50s+4s"], "test invalid", "should be 32 degC to 38"),
        (make_settings("1.7 m", 35), ["drift:ambient@12s+4s"], "", "during the soak"),
        (make_settings("1.7 m", None, ("ambient", "oil")), [], "awaiting inspection", "°C) was not checked"),
        (
            make_settings("1.7 m", 35, ("drum_diameter =", "#")),
            [],
            "awaiting inspection",
            "m) was not checked",
        ),
    ],
)
def test_fmvss_139_checks_the_ambient_temperature_or_says_so(run, monkeypatch, rig, faults, verdict, text):
    hold, wait_until = Rig.hold, Rig.wait_until
    monkeypatch.setattr(Rig, "hold", lambda rig, time, **options: hold(rig, time / 300, **options))
    monkeypatch.setattr(
        Rig, "wait_until", lambda rig, test, time, **options: wait_until(rig, test, time / 600, **options)
    )
    record = run(fmvss139_low_pressure, rig=rig, faults=faults, expect=None).run
    assert record.verdict == verdict and text in record.verdict_reason + record.reason
