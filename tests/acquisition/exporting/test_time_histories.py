"""UFF 58 and RPC III exports, read back by independent readers and by the import."""

import numpy as np
import pytest
import pyuff
import rpc3

from acquisition.errors import RefusedError
from rig.jobs.export import export

VALUES = np.random.default_rng(0).normal(0, 100, (2, 5000)).astype("f4").astype(float)


@pytest.fixture
def campaign_directory(import_single):
    rows = "".join(f"{first},{second}\n" for first, second in VALUES.T.tolist())
    return import_single(f"Fz [N],Dehnung [µm/m]\n{rows}", rate="51.2kHz", simulated=True).campaign.directory


def test_pyuff_reads_the_uff_export(campaign_directory, tmp_path):
    (path,) = export(campaign_directory, tmp_path / "to", "uff")
    datasets = pyuff.UFF(str(path)).read_sets()
    assert [(item["id1"], item["ordinate_axis_units_lab"]) for item in datasets] == [
        ("Fz", "N"),
        ("Dehnung", "um/m"),
    ]
    np.testing.assert_array_equal([item["data"] for item in datasets], VALUES)
    np.testing.assert_allclose(datasets[1]["x"], np.arange(5000) / 51200)


def test_rpc3_file_reads_the_rpc3_export(campaign_directory, tmp_path):
    (path,) = export(campaign_directory, tmp_path / "to", "rsp")
    channels, _ = rpc3.read(str(path))
    assert [(item.name, item.unit, item.dt) for item in channels] == [
        ("Fz", "N", 1 / 51200),
        ("Dehnung", "um/m", 1 / 51200),
    ]
    np.testing.assert_array_equal([item.data for item in channels], VALUES)


@pytest.mark.parametrize("format", ["uff", "rsp"])
def test_an_export_is_imported_with_its_simulated_mark(campaign_directory, import_single, tmp_path, format):
    (path,) = export(campaign_directory, tmp_path / "to", format)
    result = import_single(path.read_bytes(), "renamed")
    assert (result.track.rate_hz, result.recording.simulated) == (51200, True)
    np.testing.assert_array_equal([result["Fz"], result["Dehnung"]], VALUES)


@pytest.mark.parametrize("format", ["uff", "rsp"])
def test_a_gap_or_another_table_is_refused(import_single, tmp_path, format):
    directory = import_single("t,a\n0,1\n1,2\n2,3\n4,4\n").campaign.directory
    with pytest.raises(RefusedError, match="gap or uneven time at 4 s"):
        export(directory, tmp_path / "to", format)
    with pytest.raises(RefusedError, match="only --what signals"):
        export(directory, tmp_path / "to", format, what="states")
    assert not (tmp_path / "to").exists()
