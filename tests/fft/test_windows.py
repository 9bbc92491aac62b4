"""Windows against SciPy."""

import numpy as np
import pytest
import scipy.signal

import rtensor as torch

PARAMETERS = {
    "gaussian": {"std": 1.5},
    "general_cosine": {"a": [0.3, 0.4, 0.2]},
    "general_hamming": {"alpha": 0.6},
    "kaiser": {"beta": 5.0},
    "exponential": {"tau": 2.0},
}


@pytest.mark.parametrize("name", torch.signal.windows.__all__)
@pytest.mark.parametrize("sym", [True, False])
def test_values(name, sym):
    options = PARAMETERS.get(name, {}) | {"sym": sym}
    for length in (0, 1, 2, 7, 8):
        window = getattr(torch.signal.windows, name)(length, **options, dtype=torch.float64, requires_grad=True)
        assert window.is_leaf and window.requires_grad
        assert window.tolist() == pytest.approx(getattr(scipy.signal.windows, name)(length, **options), abs=1e-14)


@pytest.mark.parametrize("options", [{"M": -1}, {"dtype": torch.float16}, {"tau": 0}, {"center": 1}])
def test_refusals(options):
    with pytest.raises(ValueError, match="exponential: expected"):
        torch.signal.windows.exponential(**{"M": 3} | options)


@pytest.mark.parametrize("name", ["hann", "hamming", "blackman"])
@pytest.mark.parametrize("periodic", [True, False])
@pytest.mark.parametrize("length", [2, 3, 4, 5, 131071, 131072, 131073, 300001])
def test_a_window_is_exactly_symmetric(name, periodic, length):
    window = getattr(torch, f"{name}_window")(length, periodic, dtype=torch.float64).numpy()
    np.testing.assert_allclose(window, getattr(scipy.signal.windows, name)(length, sym=not periodic), atol=2e-15)
    assert np.array_equal(window[periodic:], window[periodic:][::-1])
