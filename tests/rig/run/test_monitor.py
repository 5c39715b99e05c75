import csv

import numpy as np

from tests.support import run_tirerig


def test_the_monitor_shows_each_estimate_beside_the_load_at_its_contact(force_model, tmp_path):
    table = tmp_path / "live.csv"
    result = run_tirerig("monitor", "--simulate", "--model", force_model, "--duration", "20s", "--csv", table)
    assert result.returncode == 0, result.stderr
    assert "SIMULATED | measured: load" in result.stdout and "force (force.model): " in result.stdout
    with table.open(newline="") as file:
        answered = [row for row in csv.DictReader(file) if row["status"] == "ok"]
    errors = [abs(float(row["force_kgf"]) - float(row["measured_kgf"])) for row in answered]
    assert len(errors) > 60 and np.mean(errors) < 5
