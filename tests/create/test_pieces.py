"""Long results are made a piece at a time, which must not show in their values."""

import numpy as np
import pytest
import scipy.signal

import rtensor as rt

LONG = 150_001


@pytest.mark.parametrize(
    "fill",
    [
        lambda x: x.exponential_(2),
        lambda x: x.cauchy_(),
        lambda x: x.geometric_(0.3),
        lambda x: x.log_normal_(),
        lambda x: x.bernoulli_(0.3),
        lambda x: x.copy_(rt.poisson(x)),
        lambda x: x.copy_(rt._standard_gamma(x)),
        lambda x: x.copy_(rt.binomial(x.ceil(), x / 40)),
    ],
)
def test_a_long_draw_continues_the_stream_of_short_ones(fill):
    whole, parts = (rt.linspace(0.1, 39, LONG) for _ in range(2))
    rt.manual_seed(3)
    fill(whole)
    rt.manual_seed(3)
    for part in parts.split(9_999):
        fill(part)
    assert rt.equal(whole, parts)


def test_draws_follow_the_order_of_memory():
    rt.manual_seed(0)
    plain = rt.empty(400, 300).exponential_()
    rt.manual_seed(0)
    assert rt.equal(rt.empty(400, 300).T.exponential_(), plain.T)


@pytest.mark.parametrize(
    ("made", "wanted"),
    [
        (lambda **o: rt.linspace(-3, 7, LONG, **o), lambda: np.linspace(-3, 7, LONG)),
        (lambda **o: rt.logspace(-3, 2, LONG, **o), lambda: np.logspace(-3, 2, LONG)),
        (lambda **o: rt.arange(LONG, -LONG, -3, **o), lambda: np.arange(LONG, -LONG, -3)),
        (lambda **o: rt.fft.fftfreq(LONG, 0.5, **o), lambda: np.fft.fftfreq(LONG, 0.5)),
        (lambda **o: rt.blackman_window(LONG, False, **o), lambda: np.blackman(LONG)),
        (lambda **o: rt.kaiser_window(LONG, False, 5.0, **o), lambda: scipy.signal.windows.kaiser(LONG, 5)),
    ],
)
@pytest.mark.parametrize(("dtype", "tolerance"), [(rt.float32, 1e-7), (rt.float64, 1e-13)])
def test_long_sequences(made, wanted, dtype, tolerance):
    np.testing.assert_allclose(made(dtype=dtype).numpy(), wanted(), tolerance, 1e-14)


def test_a_long_complex_line():
    line = rt.linspace(1 - 2j, 5j, LONG, dtype=rt.complex128)
    np.testing.assert_allclose(line.numpy(), np.linspace(1 - 2j, 5j, LONG), 1e-13)


def test_integers_beyond_double_precision_are_counted_exactly():
    assert rt.arange(2**60, 2**60 + 600).tolist() == list(range(2**60, 2**60 + 600))


@pytest.mark.parametrize("count", [1, 2, 7, 1000, 2**28 - 1])
def test_integers_are_remainders_of_the_stream(count):
    words = np.random.RandomState(5).randint(2**32, size=2000, dtype=np.uint32)
    rt.manual_seed(5)
    assert rt.randint(count, (2000,)).tolist() == (words % count).tolist()
