"""Each function's error against mpmath stays within the bound that docs/numerics.md states."""

import re
from pathlib import Path

import mpmath as mp
import numpy as np
import pytest
import scipy.special
from hypothesis import settings

import rtensor as torch


def ndtri(p):
    if not 0 < p < 1:
        raise ValueError(p)
    x = mp.mpf(scipy.special.ndtri(float(p)))
    return x - (mp.ncdf(x) - p) / mp.npdf(x)


REFERENCES = {
    "exp2": lambda x: mp.power(2, x),
    "log2": lambda x: mp.log(x, 2),
    "rsqrt": lambda x: 1 / mp.sqrt(x),
    "erfcx": lambda x: mp.exp(x * x) * mp.erfc(x),
    "ndtr": mp.ncdf,
    "ndtri": ndtri,
    "sinc": mp.sincpi,
    "pow": mp.power,
    "log_ndtr": lambda x: mp.log(mp.ncdf(x)) if x < 0 else mp.log1p(-mp.ncdf(-x)),
    "logit": lambda x: mp.log(x / (1 - x)),
    "lgamma": lambda x: mp.loggamma(x).real,
    "i0": lambda x: mp.besseli(0, x),
    "i1": lambda x: mp.besseli(1, x),
    "i0e": lambda x: mp.besseli(0, x) * mp.exp(-abs(x)),
    "i1e": lambda x: mp.besseli(1, x) * mp.exp(-abs(x)),
    "silu": lambda x: x * mp.sigmoid(x),
    "softplus": lambda x: mp.log1p(mp.exp(x)),
    "logsigmoid": lambda x: -mp.log1p(mp.exp(-x)),
}
LEAST = {"silu": -80, "lgamma": 0, "digamma": 2}
GREATEST = {"log_ndtr": 1}
PAIRED = {"pow", "hypot", "atan2"}
OPTIONS = {"softplus": {"threshold": 1000}}
MANUAL = (Path(__file__).parents[2] / "docs/numerics.md").read_text(encoding="utf-8")
BOUNDS = {
    name: float(bound)
    for names, bound in re.findall(
        r"^\| (`.*`) \| ([\d.]+) \|", MANUAL.partition("## Elementary functions")[2], re.MULTILINE
    )
    for name in re.findall(r"`(\w+)`", names)
}


def arguments(dtype):
    rng, count = np.random.default_rng(0), 5 * settings.default.max_examples
    spread = [rng.uniform(0, end, count) for end in (1, 5, 100)]
    sizes = np.concatenate([*spread, 10 ** rng.uniform(-30, 9, count), 1 + 10 ** rng.uniform(-7, 0, count)])
    return np.concatenate([sizes, -sizes, 2 - sizes[-count:]]).astype(dtype)


def worst_error(name, dtype):
    """In units in the last place, over the arguments whose result is real and a normal number."""
    space = next(space for space in (torch, torch.special, torch.nn.functional) if hasattr(space, name))
    xs, errors = arguments(dtype), []
    xs = xs[(xs >= LEAST.get(name, -np.inf)) & (xs <= GREATEST.get(name, np.inf))]
    operands = [xs, np.random.default_rng(1).permutation(xs)][: 1 + (name in PAIRED)]
    found = getattr(space, name)(*map(torch.from_numpy, operands), **OPTIONS.get(name, {})).tolist()
    with mp.workprec(150):
        for x, y in zip(np.stack(operands, 1).tolist(), found, strict=True):
            try:
                exact = (REFERENCES.get(name) or getattr(mp, name))(*map(mp.mpf, x))
            except (ValueError, ZeroDivisionError):
                continue
            if isinstance(exact, mp.mpf) and float(np.finfo(dtype).tiny) < abs(exact) < float(np.finfo(dtype).max):
                errors.append((float(abs(y - exact) / float(np.spacing(dtype(abs(exact))))), x))
    assert len(errors) > 50 and not np.isnan([error for error, _ in errors]).any()
    return max(errors)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("name", BOUNDS)
def test_the_stated_bound_holds(name, dtype):
    error, x = worst_error(name, dtype)
    assert error <= BOUNDS[name], f"at {x!r}"


def test_the_manuals_table_was_read():
    assert {"exp", "erf", *REFERENCES} <= set(BOUNDS)


def test_gelu_is_within_a_few_roundings_of_its_argument():
    x = np.linspace(-8, 8, 200_001, dtype=np.float32)
    found = torch.nn.functional.gelu(torch.from_numpy(x)).numpy()
    assert (abs(found - x * scipy.special.ndtr(x.astype(np.float64))) <= 2e-7 * abs(x)).all()


def test_the_slope_of_gelu_is_within_a_few_roundings_of_one():
    x = torch.linspace(-15, 15, 200_001, requires_grad=True)
    (found,), wide = torch.autograd.grad(torch.nn.functional.gelu(x).sum(), x), x.detach().double().numpy()
    exact = scipy.special.ndtr(wide) + wide * np.exp(-wide * wide / 2) / np.sqrt(2 * np.pi)
    assert abs(found.numpy() - exact).max() <= 3e-7
