"""The paper's error metrics, with the bias and the worst error."""

import math

import numpy as np

from acquisition.blocks import Floats

MAE = "MAE [kgf]"
_MIN_RELATIVE_SD = 0.02  # Loads that vary by less are one level, for which R² is undefined.


def compute_scores(force_kgf: Floats, load_kgf: Floats) -> dict[str, float]:
    """A score is NaN if it is undefined for these rows."""
    errors = force_kgf - load_kgf if len(load_kgf) else np.array([math.nan])
    load_kgf = load_kgf if len(load_kgf) else errors
    mse, mean_kgf, variance = np.mean(errors**2), load_kgf.mean(), load_kgf.var()
    return {
        MAE: float(abs(errors).mean()),
        "RMSE [kgf]": math.sqrt(mse),
        "NRMS [%]": 100 * math.sqrt(mse) / float(mean_kgf) if mean_kgf else math.nan,
        "R²": float(1 - mse / variance) if variance > (_MIN_RELATIVE_SD * mean_kgf) ** 2 else math.nan,
        "bias [kgf]": float(errors.mean()),
        "worst [kgf]": float(abs(errors).max()),
    }
