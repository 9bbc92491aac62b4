"""autocast and GradScaler."""

from concurrent.futures import ThreadPoolExecutor

import pytest

import rtensor as torch
from rtensor.nn import functional as F

X = torch.linspace(-1, 1, 16).reshape(4, 4)


def product_dtype():
    return (X @ X).dtype


def test_products_are_reduced_and_losses_are_not():
    with torch.autocast("cpu"):
        low = F.linear(X, X, X[0])
        assert torch.equal(low, F.linear(X.bfloat16(), X.bfloat16(), X[0].bfloat16())) and low.dtype == torch.bfloat16
        assert F.conv1d(X[None], X[..., None]).dtype == torch.einsum("ij,jk", X, X).dtype == torch.bfloat16
        assert F.mse_loss(low, X).dtype == torch.linalg.det(low).dtype == torch.float32
        assert (low.relu().dtype, X.relu().dtype) == (torch.bfloat16, torch.float32)


def test_what_is_left_alone():
    with torch.autocast("cpu"):
        assert ((X.double() @ X.double()).dtype, (X.long() @ X.long()).dtype) == (torch.float64, torch.int64)
        assert torch.mm(X, X, out=torch.empty(0)).dtype == torch.float32
        target = X.clone()
        assert target.addmm_(X, X) is target
    assert torch.equal(target, X.addmm(X, X))


def test_the_setting_nests_and_belongs_to_a_thread_and_a_device():
    with pytest.raises(ZeroDivisionError), torch.autocast("cpu", torch.float16):
        with torch.autocast("cpu", enabled=False), torch.cuda.amp.autocast():
            assert product_dtype() == torch.float32 and torch.is_autocast_enabled()
        with ThreadPoolExecutor(1) as pool:
            assert (product_dtype(), pool.submit(product_dtype).result()) == (torch.float16, torch.float32)
        raise ZeroDivisionError
    assert (product_dtype(), torch.autocast("cpu")(product_dtype)()) == (torch.float32, torch.bfloat16)


def test_gradients_keep_the_dtype_of_their_leaf():
    weight = X.clone().requires_grad_()
    with torch.autocast("cpu"):
        loss = F.linear(X, weight).sum()
    loss.backward()
    torch.testing.assert_close(weight.grad, X.sum(0).expand(4, 4), rtol=0, atol=2**-6)
