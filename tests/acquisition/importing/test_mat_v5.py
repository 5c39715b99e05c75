"""MAT v5 files whose arrays stay in the file, against SciPy's reading of the whole."""

import io
import random
import tracemalloc
from pathlib import Path

import numpy as np
import pytest
import scipy.io

from acquisition.errors import RefusedError
from acquisition.importing import mat_v5, tracks
from acquisition.importing.mat_variables import open_variables
from rig.jobs.files import import_files
from tests.acquisition.importing import sample_files as samples

# SciPy installs these files, which MATLAB 6.1 to 7.4 wrote in both byte orders, the later ones compressed.
MATLAB_FILES = sorted(Path(scipy.io.matlab.__file__).parent.glob("tests/data/test*_[67].*_*.mat"))


def count_equal_arrays(stored, expected):
    if isinstance(stored, dict):
        assert list(stored) == [name for name in expected if not name.startswith("__")]
        return sum(count_equal_arrays(value, expected[name]) for name, value in stored.items())
    if not isinstance(stored, mat_v5.StoredArray):
        return 0
    assert stored.shape == expected.shape
    if stored.ndim == 1:
        assert stored[1:].tolist() == expected[1:].tolist()
    elif stored.ndim == 2:
        assert (stored[1:, 1].tolist(), stored[1, 1:].tolist()) == (
            expected[1:, 1].tolist(),
            expected[1, 1:].tolist(),
        )
    return 1


def test_files_that_matlab_wrote_give_the_arrays_that_scipy_reads(monkeypatch):
    monkeypatch.setattr(mat_v5, "_MAX_COPIED_ARRAY_BYTES", 0)
    monkeypatch.setattr(mat_v5, "_MAX_READ_VALUES", 7)
    array_count = 0
    for path in MATLAB_FILES:
        if "hdf5" not in path.name and "func" not in path.name:
            with open_variables(path, None) as variables:
                array_count += count_equal_arrays(variables, scipy.io.loadmat(path, simplify_cells=True))
    assert array_count == 20


@pytest.mark.parametrize("make_file", samples.MAT_MAKERS)
def test_an_export_with_stored_arrays_gives_the_same_signal(import_single, monkeypatch, make_file):
    monkeypatch.setattr(mat_v5, "_MAX_COPIED_ARRAY_BYTES", 300)
    monkeypatch.setattr(tracks, "CHUNK_SAMPLES", 7)
    result = import_single(make_file())
    assert (result["Fz"].tolist(), result.units["Fz"]) == (samples.VALUES.tolist(), "N")


@pytest.mark.parametrize("is_compressed", [False, True])
def test_a_large_matrix_in_a_struct_is_not_held_in_memory(tmp_path, out, monkeypatch, is_compressed):
    monkeypatch.setattr(tracks, "CHUNK_SAMPLES", 1 << 14)
    values = np.resize(np.arange(1000.0), (4, 1_500_000))
    scipy.io.savemat(tmp_path / "a.mat", {"test": {"x": values, "fs": 100}}, do_compression=is_compressed)
    tracemalloc.start()
    (result,) = import_files(tmp_path / "a.mat", out)
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert result.recording.tracks[0].samples == 1_500_000 and peak_bytes < values.nbytes / 2


@pytest.mark.parametrize("is_compressed", [False, True])
def test_a_truncated_file_is_refused(import_single, is_compressed):
    scipy.io.savemat(file := io.BytesIO(), {"x": np.arange(1e5), "fs": 100}, do_compression=is_compressed)
    with pytest.raises(RefusedError, match="truncated"):
        import_single(file.getvalue()[:50_000])


@pytest.mark.parametrize("make_file", samples.MAT_MAKERS)
def test_a_corrupt_tree_of_elements_is_copied_or_refused(tmp_path, monkeypatch, make_file):
    monkeypatch.setattr(mat_v5, "_MAX_COPIED_ARRAY_BYTES", 0)
    monkeypatch.setattr(scipy.io, "loadmat", lambda file, **_: len(file.getvalue()))
    generator, refused_count = random.Random(0), 0
    for _ in range(10 * samples.FUZZ_ROUNDS):
        content = samples.corrupt_content(make_file(), generator)
        try:
            copied_size = mat_v5.MatV5Loader(io.BytesIO(), tmp_path).load_variables(io.BytesIO(content))
        except RefusedError:
            refused_count += 1
        else:
            assert copied_size < 2 * len(make_file())
    assert refused_count
