"""Special functions, windows, and gamma and binomial draws, beside PyTorch."""

import pytest
import torch
from both import agree, noise

ONE = """airy_ai bessel_j0 bessel_j1 bessel_y0 bessel_y1 i0 i0e i1 i1e modified_bessel_i0 modified_bessel_i1
    modified_bessel_k0 modified_bessel_k1 scaled_modified_bessel_k0 scaled_modified_bessel_k1 spherical_bessel_j0"""
TWO = ["gammainc", "gammaincc", "zeta", *(name for name in dir(torch.special) if "polynomial" in name)]


@pytest.mark.parametrize("name", [*ONE.split(), *TWO])
def test_special(name):
    def program(t):
        x = noise(t, 30).mul(4).abs().add(0.1).requires_grad_()
        y = getattr(t.special, name)(*([noise(t, 30, seed=1).abs() + 1.5] if name in TWO else []), x)
        return y, t.autograd.grad(y.sum(), x) if y.requires_grad else None

    agree(program)


def test_other_spellings():
    def program(t):
        a, x = (noise(t, 5, seed=seed, dtype="float64").abs() for seed in (0, 1))
        functions = [t.i0(x), t.i0_(x.clone()), t.igamma(a, x), t.igammac(a, x)]
        methods = [x.i0(), a.igamma(x), a.igammac(x), x.polygamma(2)]
        writes = {"i0_": [], "igamma_": [x], "igammac_": [x], "polygamma_": [1], "float_power_": [x]}
        return functions, methods, [getattr(a.clone(), name)(*args) for name, args in writes.items()]

    agree(program)


@pytest.mark.parametrize("name", torch.signal.windows.__all__)
def test_windows(name):
    options = {"a": [0.3, 0.4]} if name == "general_cosine" else {}
    agree(lambda t: [getattr(t.signal.windows, name)(n, sym=sym, **options) for n in (1, 6) for sym in (True, False)])


def test_top_level_windows():
    agree(
        lambda t: [t.bartlett_window(7), t.bartlett_window(6, False), t.kaiser_window(7), t.kaiser_window(6, False, 3)]
    )


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_draws(dtype):
    def program(t):
        t.manual_seed(0)
        counts = t.binomial(
            noise(t, 200, dtype=dtype).abs().mul(60).floor(), noise(t, 200, seed=1, dtype=dtype).sigmoid()
        )
        return counts, t._standard_gamma(counts / 20 + 0.3), t.rand(1)

    agree(program)
