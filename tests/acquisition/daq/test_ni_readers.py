import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from numpy.polynomial.polynomial import polyval

from acquisition.daq.ni_readers import invert_polynomials

CUBIC_16_BIT, LINEAR_24_BIT = (2.1e-3, 3.2e-4, 1.5e-14, -4e-16), (-3.1e-6, 2.9802e-9, 0, 0)


@given(st.integers(-(2**15), 2**15 - 1), st.integers(-(2**23), 2**23 - 1))
def test_scaled_values_convert_back_to_their_exact_counts(count_16, count_24):
    values = np.array([[polyval(count_16, CUBIC_16_BIT)], [polyval(count_24, LINEAR_24_BIT)]])
    polynomials = np.array([CUBIC_16_BIT, LINEAR_24_BIT]).T[:, :, None]
    assert invert_polynomials(values, polynomials).tolist() == [[count_16], [count_24]]


def test_an_open_thermocouples_value_saturates_instead_of_wrapping():
    counts = invert_polynomials(np.array([[1e12, np.nan, -1e12]]), np.array([[[0.0]], [[0.001]]]))
    assert counts.tolist() == [[2**31 - 1, 2**31 - 1, 1 - 2**31]]
