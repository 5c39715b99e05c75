"""The default force model on the working tire: warm, worn and replaced, before and after `adapt`.

python -m benchmarks.force_working
"""

import tempfile
from pathlib import Path

import pandas as pd

from benchmarks.force_data import WORKING, import_list, print_score
from benchmarks.force_speed import print_revolution_time, train_and_report
from benchmarks.measure import measure_command
from learning.model_file import load_model


def report_estimates(title, campaign, model_path, target_kgf):
    table = model_path.with_suffix(".csv")
    measure_command("estimate", campaign.directory, "--model", model_path, "--csv", table)
    print(f"{title}: {pd.read_csv(table).status.value_counts().to_dict()}")
    print_score(table, WORKING / f"{campaign.directory.name}-truth.csv", target_kgf)


def main(scratch):
    campaign, path = import_list(scratch, WORKING, "train"), scratch / "force.model"
    train_and_report(campaign, path)
    print_revolution_time(campaign, "take_20", load_model(path))
    unseen, linear_path = import_list(scratch, WORKING, "unseen"), scratch / "linear.model"
    report_estimates("unseen", unseen, path, 1.1)
    measure_command("train", "force", campaign.directory, "--out", linear_path, "--method", "linear")
    report_estimates("unseen, linear", unseen, linear_path, 1.1)
    for name in ("worn", "twin"):
        tire, references = (
            import_list(scratch, WORKING, name),
            import_list(scratch, WORKING, f"{name}-reference"),
        )
        report_estimates(f"{name}, not adapted", tire, path, 2.5)
        cost = measure_command(
            "adapt", references.directory, "--model", path, "--out", scratch / "adapted.model"
        )
        report_estimates(f"{name}, adapted in {cost.seconds:.1f} s", tire, scratch / "adapted.model", 2.5)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as directory:
        main(Path(directory))
