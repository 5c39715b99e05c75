from collections import Counter

from hypothesis import given
from hypothesis import strategies as st

from learning.splits import assign_grouped_folds


@given(st.lists(st.integers(0, 30), min_size=1), st.integers(2, 6), st.integers(0, 99))
def test_a_group_stays_whole_and_each_stratum_is_spread_evenly(groups, folds, seed):
    found = assign_grouped_folds(groups, folds, seed, strata=[group % 3 for group in groups])
    placed = set(zip(groups, found.tolist(), strict=True))
    assert len(placed) == len(set(groups))
    for stratum in range(3):
        sizes = Counter(fold for group, fold in placed if group % 3 == stratum)
        assert max(sizes.values(), default=0) - min(sizes[fold] for fold in range(folds)) <= 1
