"""Evaluates a labeler on held-out examples, and plots its confusion matrix and attention maps."""

from __future__ import annotations

from pathlib import Path
from typing import NamedTuple

import numpy as np
from matplotlib.figure import Figure

from acquisition.atomic import atomic_write
from acquisition.blocks import Integers
from labeling.augmentation import make_corrupted_copies
from labeling.contacts import ContactArray, compute_outlines
from labeling.labeler import Labeler, Verdict
from labeling.segments import ANGLES_DEG
from labeling.training_set import TrainingSet
from learning.card import Card
from learning.plots import create_figure, fix_layout

KINDS = ("clean contacts", "spoiled contacts", "spoiled copies")
_MIN_SPLIT_COUNT = 50
_PLOT_COLUMN_COUNT = 3


class HoldoutResult(NamedTuple):
    contacts: ContactArray
    kind: Integers  # an index of KINDS
    verdicts: list[Verdict]

    def compute_confusion_matrix(self) -> Integers:
        """Return the accepted and rejected counts, with a row for each of KINDS."""
        rejected = np.array([not verdict.accepted for verdict in self.verdicts])
        return np.bincount(2 * self.kind + rejected, minlength=2 * len(KINDS)).reshape(-1, 2)

    def compute_scores(self) -> dict[str, float]:
        names = [f"{kind} {verdict}" for kind in KINDS for verdict in ("accepted", "rejected")]
        return dict(zip(names, self.compute_confusion_matrix().ravel().tolist(), strict=True))

    @staticmethod
    def describe_validation(*, is_split: bool) -> str:
        which = "kept out of training" if is_split else "also trained on, as there are so few"
        return f"contacts {which}, model-labelled by similarity to their neighbours"


def split_holdout(examples: TrainingSet) -> tuple[TrainingSet, TrainingSet]:
    """Return a training set and every fifth example as a holdout. A small set serves as both."""
    if np.count_nonzero(examples.is_clean) < _MIN_SPLIT_COUNT:
        return examples, examples
    is_holdout = (np.arange(len(examples.is_clean)) % 5 == 4) & ~examples.is_corrected
    return examples.select_rows(~is_holdout), examples.select_rows(is_holdout)


def evaluate_holdout(labeler: Labeler, examples: TrainingSet, seed: int) -> HoldoutResult:
    copies = make_corrupted_copies(
        examples.contacts[examples.is_clean], labeler.shapes, np.random.default_rng([seed, 1])
    )
    contacts = np.concatenate([examples.contacts, copies])
    kind = np.concatenate([~examples.is_clean, np.full(len(copies), 2)])
    return HoldoutResult(contacts, kind, labeler.classify_contacts(contacts))


def save_plots(labeler: Labeler, result: HoldoutResult, card: Card, directory: Path) -> None:
    figures = {
        "confusion": _plot_confusion_matrix(result, card),
        "attention": _plot_attention(labeler, result, card),
    }
    for name, figure in figures.items():
        with atomic_write(directory / f"{name}.png", sync=False) as partial:
            figure.savefig(partial, pil_kwargs={"compress_level": 1})


def _plot_confusion_matrix(result: HoldoutResult, card: Card) -> Figure:
    figure = create_figure("The labeler's confusion matrix", simulated=card.simulated)
    fix_layout(figure, left=0.17, right=0.96, bottom=0.08, top=0.86)
    (axes,), matrix = figure.axes, result.compute_confusion_matrix()
    fractions = matrix / np.maximum(matrix.sum(axis=1, keepdims=True), 1)
    axes.imshow(fractions, cmap="Blues", vmin=0, vmax=1, aspect="auto")
    for (row, column), count in np.ndenumerate(matrix):
        colour = "white" if fractions[row, column] > 0.5 else "black"
        axes.text(column, row, f"{count}", ha="center", va="center", color=colour, size=14)
    axes.set_xticks([0, 1], ["accepted", "rejected"])
    axes.set_yticks(range(len(KINDS)), KINDS)
    axes.set_title(card.validation.capitalize(), size=9)
    return figure


def _plot_attention(labeler: Labeler, result: HoldoutResult, card: Card) -> Figure:
    title = "The labeler's attention (darker is higher)"
    figure = create_figure(title, simulated=card.simulated, rows=2, columns=_PLOT_COLUMN_COUNT, sharex=True)
    fix_layout(figure, left=0.07, right=0.99, bottom=0.08, top=0.9, wspace=0.2, hspace=0.15)
    accepted = [
        row for row, verdict in enumerate(result.verdicts) if verdict.accepted and not result.kind[row]
    ]
    first_with_reason: dict[str, int] = {}
    for row, verdict in enumerate(result.verdicts):
        if not verdict.accepted and result.kind[row]:
            first_with_reason.setdefault(verdict.reason, row)
    plotted_rows = [accepted[:: len(accepted) // _PLOT_COLUMN_COUNT or 1], list(first_with_reason.values())]
    for index, axes in enumerate(figure.axes):
        if not (rows := plotted_rows[index // _PLOT_COLUMN_COUNT][index % _PLOT_COLUMN_COUNT :][:1]):
            axes.set_visible(False)
            continue
        contact, verdict = result.contacts[rows], result.verdicts[rows[0]]
        axes.plot(ANGLES_DEG, compute_outlines(contact)[0], color="black", linewidth=1)
        extent = (-45.0, 45.0, *axes.get_ylim())
        axes.imshow(
            labeler.compute_attention(contact), cmap="Oranges", extent=extent, aspect="auto", vmin=0, vmax=8
        )
        copy = " (spoiled copy)" if result.kind[rows[0]] == 2 else ""
        axes.set_title(f"{verdict.reason or 'accepted'}{copy}, confidence {verdict.confidence:.2f}", size=10)
    figure.supxlabel("Angle from the contact's centre [°]", size=10)
    figure.supylabel("Signal over the dip's depth", size=10)
    return figure
