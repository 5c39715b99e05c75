"""Splits that keep whole states or recordings on one side."""

from collections import defaultdict
from collections.abc import Hashable, Sequence

import numpy as np

from acquisition.blocks import Integers


def assign_grouped_folds(
    groups: Sequence[Hashable], fold_count: int, seed: int, strata: Sequence[Hashable] | None = None
) -> Integers:
    """Return each row's fold. A group is never split, and each stratum's groups are distributed evenly."""
    stratum_of = dict(zip(groups, [None] * len(groups) if strata is None else strata, strict=True))
    members = defaultdict(list)
    for group, stratum in stratum_of.items():
        members[stratum].append(group)
    random = np.random.default_rng(seed)
    shuffled = [stratum[index] for stratum in members.values() for index in random.permutation(len(stratum))]
    fold_of = {group: index % fold_count for index, group in enumerate(shuffled)}
    return np.array([fold_of[group] for group in groups], dtype=np.int64)
