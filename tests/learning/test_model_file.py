import io
import json
import os
import pickle
import zipfile

import numpy as np
import pytest

from acquisition.errors import RefusedError
from acquisition.recording import Channel
from learning.card import Card
from learning.card_format import encode_card
from learning.model_file import Model, load_model, open_session
from tests.support import ROOT

CARD = Card(
    task="force",
    method="rfadnn",
    seed=0,
    simulated=True,
    channels=(Channel("radial", "g"),),
    rate_hz=1e4,
    recordings={"take": "00ff"},
    validation="states left out",
    scores={"mae_kgf": 0.5, "r2": float("nan")},
    ranges={"load_kgf": (150, 420)},
)
MODEL = Model(CARD, {"network": b"not a graph"}, {"weights": np.arange(50.0)})


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    path = tmp_path_factory.mktemp("model") / "a.model"
    MODEL.save(path)
    return path


def test_a_saved_model_loads_whole(saved):
    loaded = load_model(saved)
    assert loaded.identity == MODEL.identity
    assert loaded.card.channels == CARD.channels
    np.testing.assert_array_equal(loaded.arrays["weights"], np.arange(50.0))


def test_other_weights_give_another_identity():
    assert Model(CARD, MODEL.graphs, {"weights": np.ones(50)}).identity != MODEL.identity


def test_a_file_with_any_byte_changed_or_cut_anywhere_is_refused_or_loads_unchanged(saved):
    content, damaged_path = saved.read_bytes(), saved.with_name("damaged.model")
    for index, byte in enumerate(content):
        head, tail = content[:index], content[index + 1 :]
        for damaged in (head, *(head + bytes([byte ^ mask]) + tail for mask in (0x01, 0xC0))):
            damaged_path.write_bytes(damaged)
            try:
                assert load_model(damaged_path).identity == MODEL.identity, index
            except RefusedError as error:
                assert "damaged.model" in str(error)


def test_a_graph_that_cannot_run_is_named_as_damage():
    with pytest.raises(RefusedError, match="model is damaged"):
        open_session(MODEL.get_graph("network"))


class CreatesDirectory:
    def __init__(self, path):
        self.path = str(path)

    def __reduce__(self):
        return os.mkdir, (self.path,)


def test_loading_runs_no_pickled_code(tmp_path):
    trace, array = tmp_path / "ran", io.BytesIO()
    (tmp_path / "pickle.model").write_bytes(pickle.dumps(CreatesDirectory(trace)))
    np.save(array, np.array([CreatesDirectory(trace)], dtype=object))
    with zipfile.ZipFile(tmp_path / "array.model", "w") as archive:
        archive.writestr("card.json", json.dumps(encode_card(CARD)))
        archive.writestr("weights.npy", array.getvalue())
    for name in ("pickle.model", "array.model"):
        with pytest.raises(RefusedError, match="not a tirerig model"):
            load_model(tmp_path / name)
    assert not trace.exists()


def test_a_model_of_a_newer_format_is_refused(tmp_path):
    with zipfile.ZipFile(tmp_path / "new.model", "w") as archive:
        archive.writestr("card.json", json.dumps({"format": 99}))
    with pytest.raises(RefusedError, match="newer tirerig"):
        load_model(tmp_path / "new.model")


def test_a_released_model_keeps_its_identity_after_loading_and_saving(tmp_path):
    with zipfile.ZipFile(ROOT / "tests" / "released" / "format-1.zip") as archive:
        archive.extract("force.model", tmp_path)
    load_model(tmp_path / "force.model").save(tmp_path / "copy.model")
    assert load_model(tmp_path / "copy.model").identity == "d6f6090aa7a9"
