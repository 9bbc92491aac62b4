"""The vector forms against NumPy and SciPy: over the whole range, on special values, and wherever an element lies."""

import math

import numpy as np
import pytest
from scipy import special

import rtensor as torch

FLOATS = [np.float32, np.float64]
INTEGERS = [np.int8, np.uint8, np.int16, np.uint32, np.int32, np.int64, np.uint64]
pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


def call(name, *operands, **options):
    space = next(space for space in (torch, torch.special, torch.nn.functional) if hasattr(space, name))
    operands = [torch.from_numpy(x) if isinstance(x, np.ndarray) else x for x in operands]
    return getattr(space, name)(*operands, **options).numpy()


def edges(dtype):
    info = np.finfo(dtype)
    sizes = [0, info.smallest_subnormal, 3 * info.smallest_subnormal, info.tiny, 0.5, 1, 2, 3, 1e30, info.max, np.inf]
    return np.array([*sizes, *(-size for size in sizes[1:]), -0.0, np.nan], dtype)


def everywhere(dtype, count=700):
    rng, top = np.random.default_rng(0), np.log2(np.finfo(dtype).max)
    spread = [rng.uniform(0, end, count) for end in (1, 6, 30, 800)]
    sizes = np.concatenate([*spread, 2 ** rng.uniform(-top, top, count), 1 - 2 ** rng.uniform(-50, 0, count)])
    return rng.permutation(np.concatenate([sizes, -sizes, edges(dtype)]).astype(dtype))


def pairs(dtype):
    x, grid = everywhere(dtype), np.meshgrid(edges(dtype), edges(dtype))
    return np.append(x, grid[0]), np.append(np.roll(x, 1), grid[1])


def check(found, expected, roundings, floor=0):
    """An error counts against the size of the value, or against `floor` where that is larger."""
    info = np.finfo(found.dtype)
    rounded = expected.astype(found.dtype)
    allowed = roundings * float(info.eps) * np.maximum(np.maximum(abs(expected), floor), float(info.tiny))
    is_near = np.isfinite(rounded) & (abs(found - expected) <= allowed)
    wrong = ~(is_near | (found == rounded) | np.isnan(found) & np.isnan(expected))
    assert not wrong.any(), (np.flatnonzero(wrong)[:5], found[wrong][:5], expected[wrong][:5])


def check_bits(found, expected):
    np.testing.assert_array_equal(found, expected)
    np.testing.assert_array_equal(np.signbit(found) | np.isnan(found), np.signbit(expected) | np.isnan(expected))


ELEMENTARY = ["exp2", "tan", "asin", "acos", "atan", "sinh", "cosh", "asinh", "acosh", "atanh"]


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("name", ELEMENTARY)
def test_elementary_functions(name, dtype):
    x = everywhere(dtype)
    found, expected = call(name, x), getattr(np, name)(x.astype(float))
    check(found, expected, 3)
    check_bits(found[x == 0], expected[x == 0].astype(dtype))


def airy(x):
    return np.where(x > 200, 0, special.airy(x)[0])


# The reference, the roundings that both may be off by, the floor, and the range in which the reference is that good.
SPECIAL = {
    "erfc": (special.erfc, 600, 0, (-np.inf, 26)),
    "erfcx": (special.erfcx, 600, 0, (-26, np.inf)),
    "erfinv": (special.erfinv, 8, 0, None),
    "ndtr": (special.ndtr, 2000, 0, (-37, np.inf)),
    "log_ndtr": (special.log_ndtr, 2000, 0, (-1e150, 37)),
    "ndtri": (special.ndtri, 8, 0, None),
    "logit": (special.logit, 8, 1, None),
    "lgamma": (lambda x: np.vectorize(lgamma, otypes=[float])(x), 8, 8, (-np.inf, 1e305)),
    "digamma": (special.digamma, 16, 8, (1e-300, np.inf)),
    "i0": (lambda x: special.i0e(x) * np.exp(abs(x)), 20, 0, (-700, 700)),
    "i1": (lambda x: special.i1e(x) * np.exp(abs(x)), 20, 0, (-700, 700)),
    "i0e": (special.i0e, 20, 0, None),
    "i1e": (special.i1e, 20, 0, None),
    "modified_bessel_k0": (special.k0, 16, 0, (1e-300, 700)),
    "modified_bessel_k1": (special.k1, 16, 0, (1e-300, 700)),
    "scaled_modified_bessel_k0": (special.k0e, 16, 0, (1e-300, np.inf)),
    "scaled_modified_bessel_k1": (special.k1e, 16, 0, (1e-300, np.inf)),
    "bessel_j0": (lambda x: special.jv(0, x), 8, 1, (-1e8, 1e8)),
    "bessel_j1": (lambda x: special.jv(1, x), 8, 1, (-1e8, 1e8)),
    "bessel_y0": (lambda x: special.yv(0, x), 16, 1, (1e-300, 1e8)),
    "bessel_y1": (lambda x: special.yv(1, x), 200, 1, (1e-300, 1e8)),
    "airy_ai": (airy, 100, 1, (-30, np.inf)),
}


def lgamma(x):
    return math.inf if x <= 0 and x == np.floor(x) else math.lgamma(x)


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("name", SPECIAL)
def test_special_functions(name, dtype):
    reference, roundings, floor, span = SPECIAL[name]
    low, high = span or (-np.inf, np.inf)
    x = everywhere(dtype)
    x = x[~((x.astype(float) < low) | (x.astype(float) > high))]
    check(call(name, x), reference(x.astype(float)), roundings if dtype == np.float64 else min(roundings, 16), floor)


def test_poles_and_limits():
    x = np.array([0, -0.0, -3, -np.inf, np.inf])
    check_bits(call("digamma", x), np.array([-np.inf, np.inf, np.nan, np.nan, np.inf]))
    check_bits(call("polygamma", 1, x), np.array([np.inf, np.inf, np.inf, np.inf, 0]))
    check_bits(call("bessel_y1", x), np.array([-np.inf, -np.inf, np.nan, np.nan, 0]))
    check_bits(call("modified_bessel_k0", x), np.array([np.inf, np.inf, np.nan, np.nan, 0]))
    check_bits(call("erfcx", x[3:]), np.array([np.inf, 0]))
    check_bits(call("log_ndtr", x[3:]) + 0.0, np.array([-np.inf, 0]))
    assert call("erfc", x[:1]) == call("bessel_j0", x[:1]) == call("i0", x[:1]) == 2 * call("ndtr", x[:1]) == 1


def test_reflected_polygammas():
    x = np.random.default_rng(0).uniform(-30, 30, 500)
    check(call("digamma", x), special.digamma(x), 1000, 8)
    for order in (1, 2, 5):
        check(call("polygamma", order, x), special.polygamma(order, x), 100, 1000 * (x < 0))


def test_sums_taken_in_step():
    rng = np.random.default_rng(0)
    a = 10 ** rng.uniform(-2, 2, 3000)
    x = a * 10 ** rng.uniform(-1, 0.6, a.size) + rng.uniform(0, 8, a.size) * (rng.random(a.size) < 0.5)
    check(call("igamma", a, x), special.gammainc(a, x), 2000)
    check(call("igammac", a, x), special.gammaincc(a, x), 2000)
    check(call("zeta", 1 + a / 2, x), special.zeta(1 + a / 2, x), 100)


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("name", ["pow", "atan2", "hypot"])
def test_functions_of_two_arguments(name, dtype):
    x, y = pairs(dtype)
    for y in (y, y.round()):  # noqa: B020
        found, expected = call(name, x, y), getattr(np, name)(x.astype(float), y.astype(float))
        check(found, expected, 2)
        check_bits(found[expected == 0], expected[expected == 0].astype(dtype))


@pytest.mark.parametrize("dtype", FLOATS)
def test_powers_that_can_be_exact_are(dtype):
    cases = [(x, y, x**y) for x in range(-30, 31) for y in range(60) if abs(x**y) < 2 ** np.finfo(dtype).nmant]
    x, y, expected = np.array(cases, dtype).T.copy()
    np.testing.assert_array_equal(call("pow", x, y), expected)
    y = np.arange(np.finfo(dtype).minexp - np.finfo(dtype).nmant, np.finfo(dtype).maxexp)
    for found in (call("pow", 2, y.astype(dtype)), call("exp2", y.astype(dtype))):
        np.testing.assert_array_equal(found, np.ldexp(dtype(1), y))


@pytest.mark.parametrize("dtype", FLOATS)
def test_exact_functions_of_floats(dtype):
    x, y = pairs(dtype)
    multiples = (y * np.arange(y.size)).astype(dtype)
    for dividend in (x, multiples, np.nextafter(multiples, dtype(0))):
        check_bits(call("fmod", dividend, y), np.fmod(dividend, y))
        np.testing.assert_array_equal(call("remainder", dividend, y), np.remainder(dividend, y))
        is_short = ~(abs(dividend / y) > 1e6) | (y == 0)
        check_bits(call("floor_divide", dividend, y)[is_short], (dividend // y)[is_short])
    check_bits(call("nextafter", x, y), np.nextafter(x, y))
    for found, expected in zip(torch.from_numpy(x).frexp(), np.frexp(x), strict=True):
        check_bits(found.numpy(), expected)
    powers = (np.random.default_rng(0).normal(size=x.size) * np.finfo(dtype).maxexp).astype(np.int32)
    check_bits(call("ldexp", x, powers), np.ldexp(x, powers))


def integers(dtype, seed):
    """Runs of small values, of large ones, and of both."""
    rng, info = np.random.default_rng(seed), np.iinfo(dtype)
    full = rng.integers(info.min, info.max, 1500, dtype, endpoint=True)
    shifts = [np.full(500, info.bits // 4), np.full(500, info.bits - 4), rng.integers(0, info.bits, 500)]
    ends = np.array([info.min, info.max, 1, info.min and -1], dtype)
    return np.concatenate(
        [full >> np.concatenate(shifts).astype(dtype), np.repeat(ends, 4) if seed else np.tile(ends, 4)]
    )


@pytest.mark.parametrize("dtype", INTEGERS)
def test_functions_of_integers(dtype):
    x, y = integers(dtype, 0), integers(dtype, 1)
    np.testing.assert_array_equal(call("gcd", x, y), np.gcd(x, y))
    multiples = np.lcm(x, y)
    np.testing.assert_array_equal(call("lcm", x, y), abs(multiples))
    np.testing.assert_array_equal(call("pow", x, y % 70), x ** (y % 70))
    for divisor in (np.where(y == 0, dtype(3), y), 7):
        np.testing.assert_array_equal(call("floor_divide", x, divisor), x // divisor)
        np.testing.assert_array_equal(call("remainder", x, divisor), x % divisor)
        np.testing.assert_array_equal(call("fmod", x, divisor), np.fmod(x, divisor))
        np.testing.assert_array_equal(
            call("div", x, divisor, rounding_mode="trunc"), (x - np.fmod(x, divisor)) // divisor
        )


@pytest.mark.parametrize("target", INTEGERS[:-1])
@pytest.mark.parametrize("dtype", FLOATS)
def test_floats_truncate_and_then_wrap(dtype, target):
    x = np.append(everywhere(dtype), np.array([2**31 - 1, 2**31, -(2**31), 2**40], dtype))
    x = x[abs(x) < 2**62]
    found = torch.from_numpy(x).to(getattr(torch, target.__name__)).numpy()
    np.testing.assert_array_equal(found, x.astype(np.int64).astype(target))


COMPLEX = "exp expm1 log log2 log10 log1p sqrt sin cos tan asin acos atan sinh cosh tanh asinh acosh atanh abs angle"


@pytest.mark.parametrize("dtype", [np.complex64, np.complex128])
@pytest.mark.parametrize("name", COMPLEX.split())
def test_complex_functions(name, dtype):
    rng = np.random.default_rng(0)
    parts = rng.normal(size=(2, 3000)) * 10.0 ** rng.choice([-25, -3, 0, 0, 0, 1], (2, 3000))
    parts[0, :200], parts[1, 200:400] = np.copysign(0, parts[0, :200]), np.copysign(0, parts[1, 200:400])
    z = parts.T.copy().view(complex).ravel().astype(dtype)
    expected = getattr(special if name == "log1p" else np, name)(z.astype(complex))
    check(call(name, z), expected, 8, 1 if name in ("log", "log2", "log10") else 0)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64, torch.complex64], ids=str)
@pytest.mark.parametrize("name", ["tan", "pow", "asinh", "erfinv", "lgamma", "igammac", "remainder", "digamma"])
def test_an_element_does_not_depend_on_its_place(name, dtype):
    if dtype.is_complex and name not in ("tan", "pow", "asinh"):
        return
    operands = [torch.from_numpy(x).to(dtype) for x in pairs(np.float32)][
        : 1 + (name in ("pow", "igammac", "remainder"))
    ]
    expected = getattr(torch, name)(*operands).numpy()
    for part in (slice(5, 6), slice(3, 70), slice(1, None, 3), slice(7, None)):
        first, *rest = (x[part] for x in operands)
        np.testing.assert_array_equal(getattr(first, name)(*rest).numpy(), expected[part])
        np.testing.assert_array_equal(getattr(first.clone(), f"{name}_")(*rest).numpy(), expected[part])


def test_polynomials_of_mixed_degrees():
    x, n = np.linspace(-0.99, 0.99, 300), np.random.default_rng(0).choice([0, 1, 5, 256, 257, 900], 300)
    check(call("legendre_polynomial_p", x, n), special.eval_legendre(n, x), 1000, 1)


@pytest.mark.parametrize("family", ["chebyshev_polynomial_t", "hermite_polynomial_he", "laguerre_polynomial_l"])
def test_degrees_are_truncated(family):
    degrees = np.array([-np.inf, -1.5, -1, -0.5, 0, 0.9, 1, 1.9, 2.5, 1e9, np.inf, np.nan])
    found, (first, second) = call(family, np.full(12, 0.5), degrees), call(family, np.full(2, 0.5), np.array([1, 2]))
    np.testing.assert_array_equal(found, [0, 0, 0, 1, 1, 1, first, first, second, np.nan, np.nan, np.nan])


UNARY = """sqrt rsqrt exp2 expm1 log2 log10 log1p sin cos tan asin acos atan sinh cosh asinh acosh atanh square
reciprocal abs erf erfc erfinv erfcx ndtr log_ndtr ndtri entr logit nan_to_num leaky_relu softplus logsigmoid mish
softsign tanhshrink hardtanh hardsigmoid hardswish hardshrink glu"""
BINARY = (
    "div pow hypot atan2 logaddexp logaddexp2 remainder fmod maximum minimum fmax fmin copysign xlogy xlog1py ldexp"
)


@pytest.mark.parametrize("name", [*UNARY.split(), *BINARY.split(), "clamp", "lerp", "addcmul", "addcdiv"])
def test_a_fused_gradient_is_the_recorded_one(name):
    values = np.array([0, 1, -1, 0.3, -0.7, 3, -3, 2.5, np.inf, -np.inf, np.nan, 0.5])
    grid = np.meshgrid(*[values] * (1 if name in UNARY.split() else 2 if name in BINARY.split() else 3))
    inputs = [torch.from_numpy(x.copy()).requires_grad_() for x in grid]
    space = next(space for space in (torch, torch.special, torch.nn.functional) if hasattr(space, name))
    result = getattr(space, name)(*inputs)
    fused, recorded = (
        torch.autograd.grad(result, inputs, torch.full_like(result, 1.5), retain_graph=True, create_graph=records)
        for records in (False, True)
    )
    for found, expected in zip(fused, recorded, strict=True):
        np.testing.assert_allclose(found.numpy(), expected.detach().numpy(), 1e-13, 1e-15)
