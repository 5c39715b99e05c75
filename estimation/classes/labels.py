"""Class labels of recordings, and their assignment to cross-validation folds."""

from collections import Counter
from collections.abc import Callable, Sequence
from operator import attrgetter

import numpy as np

from acquisition.blocks import Floats, Integers
from acquisition.campaign import Campaign
from acquisition.errors import RefusedError
from acquisition.recording import Recording
from estimation.classes import UNKNOWN
from estimation.interface import Options
from learning.splits import assign_grouped_folds

FOLD_COUNT = 5
_CONDITION_FOLD_COUNT = 3
MAX_CLASS_COUNT = 50


def get_label(recording: Recording, target: str = "") -> str:
    """Return the recording's label, or its tag `target`. Empty if it has none."""
    label = (recording.label if target in ("", "label") else recording.tags.get(target, "")).strip()
    return "" if label.casefold() == UNKNOWN else label


def get_target_tag(options: Options) -> str:
    """Return the tag that `--target` names in place of the recordings' labels, or an empty string."""
    if len(options.targets) > 1:
        raise RefusedError("A model learns one label. Give --target once.")
    return options.targets[0] if options.targets else ""


def is_scorable(recording: Recording) -> bool:
    """Return whether the recording is a complete take or check without faults."""
    return recording.role in ("take", "check") and not recording.faults and not recording.interrupted


def select_takes(
    campaign: Campaign, predicate: Callable[[Recording], bool] = attrgetter("trainable")
) -> list[Recording]:
    if not (takes := [take for take in campaign.list_recordings() if take.duration_s and predicate(take)]):
        raise RefusedError(f"{campaign.directory} has no finished take without a fault.")
    return takes


def get_group(recording: Recording) -> str:
    """Return the key of the recordings that must stay in one fold."""
    return f"group {recording.group}" if recording.group else f"recording {recording.name}"


def list_classes(labels: Sequence[str]) -> list[str]:
    """Return the sorted classes. Labels that differ only in case are one class, in its commonest spelling."""
    spellings: dict[str, str] = {}
    for label, _ in Counter(labels).most_common():
        spellings.setdefault(label.casefold(), label)
    classes = sorted(spellings.values())
    if len(classes) < 2:
        description = f"only the label {classes[0]!r}" if classes else "no label"
        raise RefusedError(
            f"Training needs two classes or more, but the usable recordings have {description}. "
            "Labels come from the `label` column of `import --list`, from the protocol, or from a table."
        )
    if len(classes) > MAX_CLASS_COUNT:
        raise RefusedError(f"There are {len(classes)} different labels, and the limit is {MAX_CLASS_COUNT}.")
    return classes


def match_class_case(classes: Sequence[str], labels: Sequence[str]) -> list[str]:
    """Return `labels` in the letter case of `classes`. A label that is no class is unchanged."""
    spellings = {name.casefold(): name for name in classes}
    return [spellings.get(label.casefold(), label) for label in labels]


def assign_validation_folds(groups: Sequence[str], labels: Sequence[str], seed: int) -> tuple[Integers, str]:
    """Return each row's fold and a description of the split. A group's rows must be in time order.

    Whole groups are held out. A class that only one group has would then be missing from training, so
    that group is split into contiguous parts instead.
    """
    folds = assign_grouped_folds(groups, FOLD_COUNT, seed, labels)
    group_counts = Counter(label for label, _ in set(zip(labels, groups, strict=True)))
    single_group_labels = sorted(label for label, count in group_counts.items() if count == 1)
    for label in single_group_labels:
        rows = [row for row, row_label in enumerate(labels) if row_label == label]
        folds[rows] = [index * FOLD_COUNT // len(rows) for index in range(len(rows))]
    description = f"{len(set(folds.tolist()))} folds of whole recordings or groups"
    if single_group_labels:
        description += (
            f"; but only one has {', '.join(single_group_labels)}, so it was cut into contiguous parts, "
            "which makes the score optimistic"
        )
    return folds, description


def assign_condition_folds(
    features: Floats, groups: Sequence[str], class_indices: Integers, default_folds: Integers
) -> Integers:
    """Return folds that hold out similar groups together, as a new site, day or speed would be new.

    Each class's groups are clustered by their mean features. A class with one group keeps `default_folds`.
    """
    from scipy.cluster.hierarchy import fcluster, linkage

    rows, folds = features / np.maximum(features.std(axis=0), 1e-9), default_folds % _CONDITION_FOLD_COUNT
    for class_index in np.unique(class_indices):
        in_class = class_indices == class_index
        names, group_indices = np.unique(np.array(groups)[in_class], return_inverse=True)
        if len(names) > 1:
            class_rows = rows[in_class]
            means = [class_rows[group_indices == index].mean(axis=0) for index in range(len(names))]
            clusters = fcluster(linkage(means, "ward"), _CONDITION_FOLD_COUNT, "maxclust")
            folds[in_class] = (clusters[group_indices] + class_index) % _CONDITION_FOLD_COUNT
    return folds
