"""The checks that `run` and `monitor` make before a model goes live."""

from dataclasses import replace

import pytest

from acquisition.errors import RefusedError
from learning.model_file import load_model
from rig.jobs import running
from tests.rig.instrument_fixtures import make_custom_rig_text
from tests.rig.rigs import make_small_settings


def test_the_monitor_simulates_a_rig_file_and_never_overwrites_it(force_model, tmp_path):
    rig_path, snapshots = tmp_path / "rig.toml", []
    rig_path.write_text(make_custom_rig_text(), encoding="utf-8")
    options = {"rig": rig_path, "simulate": True, "duration": "2 s"}
    for protected_path in (rig_path, force_model):
        with pytest.raises(RefusedError, match="never overwritten"):
            running.monitor([force_model], csv=protected_path, **options)
    running.monitor([force_model], watch=snapshots.append, **options)
    assert "camber" in snapshots[-1].signals


def test_a_model_of_another_tire_is_refused(force_model, tmp_path):
    model, trained = tmp_path / "force.model", load_model(force_model)
    replace(trained, card=trained.card.model_copy(update={"tire": "T-1"})).save(model)
    with pytest.raises(RefusedError, match="tirerig adapt"):
        running.run("changing_load", tmp_path / "out", simulate=True, models=[model], tire="T-2")
    with pytest.raises(RefusedError, match="tirerig adapt"):
        running.monitor(
            [model], rig=make_small_settings(tire={"identity": "T-2"}), simulate=True, duration="1 s"
        )
    assert not (tmp_path / "out").exists()
