"""What each input and each block of the default method adds, on the working tire's held-out loads.

python -m benchmarks.force_ablation
"""

import tempfile
from pathlib import Path

from acquisition.parallel import parallel_map
from acquisition.progress import ignore_progress
from benchmarks.force_data import WORKING, load_training_data
from estimation.force.recipe import Recipe
from estimation.force.rfadnn import BLOCKS
from estimation.force.scores import MAE
from estimation.force.validation import validate_method


def list_trials(data):
    trials = [(method, data, Recipe(method)) for method in ("contact-length", "linear", "rfadnn")]
    trials += [
        ("rfadnn, another seed", data, Recipe(seed=1)),
        ("without the temperature", data.select_signals([]), Recipe()),
        ("without the circumferential axis", data.select_axes([0]), Recipe()),
    ]
    omissions = [*zip(BLOCKS), BLOCKS[:4]]
    return trials + [
        (f"without {', '.join(blocks)}", data, Recipe(omitted_blocks=blocks)) for blocks in omissions
    ]


def run_trial(trial):
    name, data, recipe = trial
    return f"{name:50} {validate_method(data, recipe, ignore_progress).scores[MAE]:.3f}"


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        trials = list_trials(load_training_data(Path(scratch), WORKING))
    print("MAE in kgf against the stated load (SIMULATED)")
    for line in parallel_map(run_trial, trials, "Validating", ignore_progress):
        print(line, flush=True)
