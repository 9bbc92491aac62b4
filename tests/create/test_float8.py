"""The dtypes of 8 bits, which are stored and converted."""

import io
import math

import pytest

import rtensor as torch
from arrays import ALL

SIGNED = [torch.float8_e4m3fn, torch.float8_e4m3fnuz, torch.float8_e5m2, torch.float8_e5m2fnuz]
each = pytest.mark.parametrize("dtype", [*SIGNED, torch.float8_e8m0fnu], ids=str)


def finite(dtype):
    """Every finite value, in order."""
    values = torch.arange(256, dtype=torch.uint8).view(dtype).float()
    return values[values.isfinite()].unique()


@each
def test_every_value_survives_and_finfo_describes_them(dtype):
    values, info = finite(dtype), torch.finfo(dtype)
    assert torch.equal(values.to(dtype).float(), values)
    assert (info.bits, info.min, info.max) == (8, values[0], values[-1])
    assert info.eps == values[values > 1][0] - 1


@pytest.mark.parametrize("dtype", SIGNED, ids=str)
def test_rounding_is_to_the_nearest_and_ties_to_even(dtype):
    values = finite(dtype)
    low, high = values[:-1], values[1:]
    middle = (low + high) / 2
    assert torch.equal(middle.nextafter(low).to(dtype).float(), low)
    assert torch.equal(middle.nextafter(high).to(dtype).float(), high)
    assert not (middle.to(dtype).view(torch.uint8) % 2).any()


def test_overflow():
    results = [torch.tensor(-1e6).to(dtype).item() for dtype in SIGNED]
    assert list(map(str, results)) == list(map(str, [-448.0, math.nan, -math.inf, math.nan]))


@each
def test_other_dtypes_convert_as_through_float32(dtype):
    x = (torch.arange(1000) % 100 + 1).float()
    for other in (*ALL, *SIGNED):
        assert torch.equal(x.to(dtype).to(other).cdouble(), x.to(dtype).float().to(other).cdouble())
        if not other.is_complex:
            assert torch.equal(x.to(other).to(dtype).float(), x.to(other).float().to(dtype).float())


@each
def test_moving_elements(dtype):
    x = torch.tensor([[1.0, 2], [4, 8]], dtype=dtype)
    assert torch.cat([x, x.t()])[[0, 3]].tolist() == [[1, 2], [2, 8]]
    assert x.clone().masked_fill_(torch.eye(2).bool(), 16).flip(0).tolist() == [[4, 16], [16, 2]]
    assert repr(x[0]) == f"tensor([1., 2.], dtype={dtype})"
    assert x.to("meta").float().to(dtype).dtype is dtype
    with pytest.raises(RuntimeError, match="common dtype"):
        x + torch.ones(2)
    with pytest.raises(TypeError, match="NumPy"):
        x.numpy()


@each
def test_files_and_dlpack(dtype):
    x, file = finite(dtype).to(dtype), io.BytesIO()
    torch.save(x, file)
    stored = torch.safetensors.load(torch.safetensors.save({"x": x}))["x"]
    for copy in torch.load(io.BytesIO(file.getvalue())), stored, torch.from_dlpack(x):
        assert copy.dtype is dtype and copy.tolist() == x.tolist()


def test_a_large_product_is_computed_in_float32():
    a, b = torch.eye(2, 512), torch.arange(512.0).remainder(7).expand(512, 512).contiguous().t()
    assert torch.equal((a.to(SIGNED[0]) @ b.to(SIGNED[0])).float(), a @ b)
