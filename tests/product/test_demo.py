import re

import pandas as pd
import pytest

from tests.support import run_tirerig


def test_the_demo_reads_a_changing_load_live_and_prints_its_true_error(demo):
    (table,) = demo.glob("campaign/runs/run002/**/*.csv")
    rows = pd.read_csv(table)
    take = rows[rows.recording.str.contains("check")]
    answered = take[take.status == "ok"]
    assert len(answered) > 0.85 * len(take) > 150
    assert answered.measured_kgf.max() - answered.measured_kgf.min() > 200
    mae_kgf = (rows.force_kgf - rows.measured_kgf).abs().mean()
    assert mae_kgf < 3
    printed = demo.with_suffix(".txt").read_text(encoding="utf-8")
    assert float(re.search(r"MAE \[kgf\] +(\S+)", printed)[1]) == pytest.approx(mae_kgf, rel=1e-3)
    assert "SIMULATED" in printed


def test_the_demo_ends_with_a_plot_and_a_report_of_labels_and_scores(demo):
    assert (demo / "live-force.png").read_bytes().startswith(b"\x89PNG")
    page = (demo / "campaign" / "report.html").read_text(encoding="utf-8")
    for part in (
        "<h2>Labels",
        "Model force.model (SIMULATED)",
        "<h3>Evaluation",
        "Live estimates of force.model",
    ):
        assert part in page


def test_the_demo_refuses_a_directory_that_is_not_empty(tmp_path):
    (tmp_path / "notes.txt").touch()
    refused = run_tirerig("demo", "--out", tmp_path)
    assert (refused.returncode, [path.name for path in tmp_path.iterdir()]) == (2, ["notes.txt"])
    assert "not empty" in refused.stderr
