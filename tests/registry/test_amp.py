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


def test_every_spelling_of_a_product_is_reduced_and_nothing_else():
    positions = torch.arange(300.0)
    with torch.autocast("cpu"):
        assert torch.linalg.matmul(X, X).dtype == torch.linalg.multi_dot([X, X, X]).dtype == torch.bfloat16
        assert torch.equal(torch.einsum("i,j->ij", positions, X[0]), torch.outer(positions, X[0]))
        assert torch.index_add(X, 0, torch.arange(4), X @ X).dtype == X[0].dot((X @ X)[0]).dtype == torch.float32


@pytest.mark.parametrize("kind", [torch.nn.LSTMCell, torch.nn.GRUCell, torch.nn.LSTM, torch.nn.GRU])
def test_a_recurrent_state_keeps_its_precision(kind):
    layer, x = kind(4, 4), X.bfloat16()
    state = X[:1] if kind in (torch.nn.LSTM, torch.nn.GRU) else X
    state = (state, state) if "LSTM" in kind.__name__ else state
    with torch.autocast("cpu"):
        got = layer(x, state)
    torch.testing.assert_close(got, layer(x.float(), state), rtol=0, atol=0)


def test_uses_of_a_weight_share_one_copy_and_sum_their_gradients_in_full():
    weight, x, copies = (
        torch.ones(1, 1, requires_grad=True),
        torch.ones(1, 1, dtype=torch.bfloat16, requires_grad=True),
        set(),
    )

    def pack(tensor):
        copies.add(tensor.data_ptr())
        return tensor

    with torch.autocast("cpu"), torch.autograd.graph.saved_tensors_hooks(pack, lambda tensor: tensor):
        uses = [F.linear(x, weight) for _ in range(1001)]
    torch.cat(uses).sum().backward()
    assert len(copies - {x.data_ptr()}) == 1 and weight.grad.item() == 1001


@pytest.mark.parametrize(
    "double",
    [
        lambda w: w.detach().mul_(2),
        lambda w: w.data.mul_(2),
        lambda w: setattr(w, "data", w.data * 2),
        lambda w: w.detach().numpy().__imul__(2),
    ],
)
def test_a_shared_copy_is_never_stale(double):
    weight, x = torch.ones(1, 1, requires_grad=True), torch.ones(1, 1, requires_grad=True)
    with torch.autocast("cpu"):
        first = F.linear(x, weight)
        double(weight)
        assert (first.item(), F.linear(x, weight).item()) == (1, 2)


def test_casting_arguments_as_autocast_would():
    args = (X, [X.double(), X.long()], None)
    lowered, (double, integer), nothing = torch.amp.autocast_mode._cast(args, "cpu", torch.bfloat16)
    assert torch.equal(lowered, X.bfloat16()) and lowered.dtype is torch.bfloat16
    assert (double.dtype, integer.dtype, nothing) == (torch.float64, torch.int64, None)
