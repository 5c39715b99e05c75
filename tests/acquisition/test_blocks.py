import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from acquisition.blocks import Block, SampleHistory


@given(st.lists(st.integers(1, 30), min_size=1, max_size=10), st.data())
def test_a_history_gives_the_same_window_for_any_block_sizes(sizes, data):
    signal, history = np.arange(sum(sizes), dtype=float)[None], SampleHistory()
    for stop, size in zip(np.cumsum(sizes), sizes, strict=True):
        history.push(Block(stop - size, signal[:, stop - size : stop]))
    start = data.draw(st.integers(0, sum(sizes) - 1))
    stop = data.draw(st.integers(start + 1, sum(sizes)))
    history.discard_before(start)
    np.testing.assert_array_equal(history.get_window(start, stop), signal[:, start:stop])
