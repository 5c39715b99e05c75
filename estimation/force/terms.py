"""Polynomial terms in the state: contact width, pressure, speed, and any further signals."""

from itertools import product

import numpy as np

from acquisition.blocks import Floats, Integers

WIDTH, PRESSURE, SPEED = range(3)
"""The first columns of a state."""

SCALES = np.array([0.3, 0.15, 0.4])
"""The units of those columns: typical spreads of the logarithms of width, pressure and speed."""

_MAX_POWER = 5
_MAX_COST, _WIDTH_COST, _OTHER_COST = 5.0, 1.0, 1.5  # per power; the dependence on width is the most curved
_LEVEL_SPAN = 0.15  # state values that differ by less are one level
_MIN_INDEPENDENT_FRACTION = 0.03  # of a term's norm that the simpler terms must leave unexplained


def evaluate_terms(states: Floats, powers: Integers) -> Floats:
    """Return a (state, term) matrix. `powers` is (term, state column)."""
    table = np.ones((*states.shape, _MAX_POWER + 1))
    table[:, :, 1:] = states[:, :, None]
    table.cumprod(axis=2, out=table)
    indices = powers.T + np.arange(0, table[0].size, _MAX_POWER + 1)[:, None]
    return np.multiply.reduce(table.reshape(len(states), -1).take(indices, axis=1), axis=1)


def compute_costs(powers: Integers) -> Floats:
    """Return each term's degree, with powers of the width counted less than the others."""
    return _WIDTH_COST * powers[:, WIDTH] + _OTHER_COST * powers[:, PRESSURE:].sum(axis=1)


def select_powers(states: Floats) -> Integers:
    """Return the terms that the distinct `states` determine, simplest first.

    Three loads give a parabola, and a single speed gives no term in speed.
    """
    design = np.unique(np.column_stack([quantize_levels(column) for column in states.T]), axis=0)
    candidates = np.array(list(product(range(_MAX_POWER + 1), *[range(3)] * (states.shape[1] - 1))))
    costs = compute_costs(candidates)
    order = np.lexsort((costs, candidates.sum(axis=1) > 1))
    candidates = candidates[order[costs[order] <= _MAX_COST]]
    selected = []
    basis = np.empty((len(design), 0))
    for powers, term in zip(
        candidates, evaluate_terms(design - design.mean(axis=0), candidates).T, strict=True
    ):
        independent = term - basis @ (basis.T @ term)
        if np.linalg.norm(independent) > _MIN_INDEPENDENT_FRACTION * np.linalg.norm(term) + 1e-6:
            selected.append(powers)
            basis = np.column_stack([basis, independent / np.linalg.norm(independent)])
    return np.array(selected)


def quantize_levels(values: Floats, span: float = _LEVEL_SPAN) -> Floats:
    """Replace each value by the mean of its level. A level covers at most `span`, so a ramp has many."""
    ordered = np.sort(values)
    starts = [0]
    while (start := int(ordered.searchsorted(ordered[starts[-1]] + span, "right"))) < len(ordered):
        starts.append(start)
    means = np.add.reduceat(ordered, starts) / np.diff([*starts, len(ordered)])
    return means[ordered[starts].searchsorted(values, "right") - 1]
