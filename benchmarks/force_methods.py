"""The paper's table on the ring tire: every method, on shuffled revolutions and on unseen states.

python -m benchmarks.force_methods [METHOD...] [--converge]

The published networks get a few epochs. With --converge, which needs a GPU to end within hours, they train
until 20 epochs bring no better validation loss.
"""

import argparse
import io
import tempfile
import time
import zipfile
from pathlib import Path

import numpy as np

from benchmarks.force_data import RING, load_between_states, load_training_data
from benchmarks.measure import measure_min_seconds
from estimation.force.fitting import fit_estimator
from estimation.force.recipe import METHODS, Recipe
from estimation.force.scores import compute_scores
from estimation.force.validation import evaluate_holdout

EPOCHS = {"rfadnn-paper": 1, "lstm": 3, "cnn-bigru": 20, "dilated-cnn": 4}


def measure_graph_size_mb(estimator):
    """Compressed as in a model file."""
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, graph in estimator.graphs.items():
            archive.writestr(name, graph)
    return packed.tell() / 1e6


def measure_method(recipe, data, unseen):
    """Return the method's row of the table."""
    is_test = np.random.default_rng(0).random(len(data.load_kgf)) < 0.15
    test, epoch_counts = data.select_rows(is_test), [0.0]
    start_s = time.perf_counter()
    estimator, _ = fit_estimator(
        data.select_rows(~is_test),
        recipe,
        "",
        lambda _, done, total: epoch_counts.append(done / total * recipe.epochs),
    )
    training_s = time.perf_counter() - start_s
    single = test.revolutions.select_rows(slice(1))
    single_s = measure_min_seconds(
        lambda: estimator.compute_force_kgf(single, estimator.linear.predict(single), np.zeros(1)), 30
    )
    cells = [recipe.method]
    for holdout in (test, unseen):
        mae, rmse, nrms, r2, *_ = compute_scores(
            evaluate_holdout(estimator, holdout).force_kgf, holdout.load_kgf
        ).values()
        cells += [f"{mae:.2f}", f"{rmse:.2f}", f"{nrms:.2f}", f"{r2:.4f}"]
    cells += [f"{measure_graph_size_mb(estimator):.2f}", f"{epoch_counts[-1]:.0f}"]
    return f"| {' | '.join([*cells, f'{training_s:.0f}', f'{1e3 * single_s:.2f}'])} |"


def make_recipe(method, converge):
    if converge and method in EPOCHS:
        return Recipe(method, epochs=20_000, early_stop_epochs=20)
    return Recipe(method, epochs=EPOCHS.get(method, 0))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("methods", nargs="*", default=METHODS)
    parser.add_argument("--converge", action="store_true")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        data, unseen = load_training_data(Path(scratch), RING), load_between_states(Path(scratch))
    metrics = "MAE | RMSE | NRMS % | R²"
    print(f"SIMULATED, kgf\n| method | shuffled {metrics} | unseen {metrics} | MB | epochs | s | ms |")
    for method in arguments.methods:
        print(
            measure_method(make_recipe(method, arguments.converge), data, unseen),
            flush=True,
        )


if __name__ == "__main__":
    main()
