"""Fits any force method. torch and scikit-learn are imported only for the methods that need them."""

import numpy as np

from acquisition.progress import Progress, ignore_progress
from estimation.force.estimator import Estimator, build_paper_inputs, compute_quadratic_terms
from estimation.force.linear_fit import LinearFit, fit_linear_model
from estimation.force.recipe import CONTACT_LENGTH, DEFAULT, FOREST, LINEAR, Recipe
from estimation.force.training_set import TrainingSet


def fit_estimator(
    data: TrainingSet, recipe: Recipe, stage: str = "", progress: Progress = ignore_progress
) -> tuple[Estimator, LinearFit]:
    linear_fit = fit_linear_model(data)
    graphs, coefficients = {}, None
    if recipe.method == CONTACT_LENGTH:
        design = compute_quadratic_terms(linear_fit.model, linear_fit.prediction)
        coefficients = np.linalg.lstsq(design, data.load_kgf)[0]
    elif recipe.method == DEFAULT:
        from estimation.force.rfadnn import fit_rfadnn

        graphs = fit_rfadnn(data, linear_fit, recipe, stage, progress)
    elif recipe.method != LINEAR:
        from estimation.force.published_training import fit_published_forest, fit_published_network

        inputs = build_paper_inputs(data.revolutions)
        if recipe.method == FOREST:
            graphs = fit_published_forest(inputs, data.load_kgf, recipe)
        else:
            graphs = fit_published_network(inputs, data.load_kgf, recipe, stage, progress)
    return Estimator(recipe.method, linear_fit.model, graphs, coefficients), linear_fit
