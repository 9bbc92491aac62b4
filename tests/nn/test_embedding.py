"""Sparse gradients of embeddings, and the kernels for bags past their thresholds."""

import pytest

import rtensor as torch
from rtensor.nn import functional as F

INDICES = torch.tensor([[1, 4, 1], [0, 4, 2]])


def trained(look_up, sparse, momentum, **options):
    table = torch.linspace(-1, 1, 12, dtype=torch.float64).reshape(6, 2).clone().requires_grad_()
    optimizer = torch.optim.SGD([table], lr=0.1, momentum=momentum)
    for _ in range(3):
        optimizer.zero_grad()
        for indices in INDICES, INDICES[:1]:
            look_up(indices, table, sparse=sparse, **options).square().sum().backward()
        assert table.grad.is_sparse == sparse
        optimizer.step()
    return table.detach()


@pytest.mark.parametrize("momentum", [0, 0.9])
@pytest.mark.parametrize("padding_idx", [None, 4])
@pytest.mark.parametrize("look_up", [F.embedding, F.embedding_bag])
def test_sgd_takes_the_same_steps_as_with_dense_gradients(look_up, padding_idx, momentum):
    torch.testing.assert_close(
        *(trained(look_up, sparse, momentum, padding_idx=padding_idx) for sparse in (True, False))
    )


def test_sparse_and_dense_gradients_add_up():
    table = torch.ones(6, 2, requires_grad=True)
    (F.embedding(INDICES, table, sparse=True).sum() + table.sum()).backward()
    assert table.grad[:, 0].tolist() == [2, 3, 2, 1, 3, 1]


@pytest.mark.parametrize("dtype", [torch.float64, torch.float32, torch.bfloat16])
@pytest.mark.parametrize(("rows", "width"), [(7, 1), (50, 127), (900, 1100)])
@pytest.mark.parametrize("mode", ["sum", "weighted", "mean", "max"])
def test_bags_are_their_rows_merged(mode, rows, width, dtype):
    torch.manual_seed(0)
    exact = torch.randn(width, rows).to(dtype).double().T.requires_grad_()
    indices, offsets = torch.randint(rows, (500,)), [0, 0, 1, 40, 40, 370, 490]
    weights = torch.rand(500).to(dtype).double().requires_grad_()
    looked_up = exact[indices] * (weights[:, None] if mode == "weighted" else 1)
    bags = [
        bag[own != 3] for bag, own in zip(*(x.tensor_split(offsets[1:]) for x in (looked_up, indices)), strict=True)
    ]
    merge = {"mean": lambda bag: bag.mean(0), "max": lambda bag: bag.max(0)[0]}.get(mode, lambda bag: bag.sum(0))
    expected = torch.stack([merge(bag) if len(bag) else bag.sum(0) for bag in bags[:-1]])
    grad, inputs = torch.rand(expected.shape).to(dtype), [exact, weights][: 1 + (mode == "weighted")]
    expected = [expected, *torch.autograd.grad(expected, inputs, grad.double())]
    tolerance = {torch.float64: 1e-12, torch.float32: 1e-4, torch.bfloat16: 0.02}[dtype]
    for table, positions in [(exact, indices), (exact.contiguous(), indices.int())]:
        inputs = [x.detach().to(dtype).requires_grad_() for x in [table, weights][: len(inputs)]]
        options = {"per_sample_weights": inputs[1], "mode": "sum"} if mode == "weighted" else {"mode": mode}
        found = F.embedding_bag(
            positions, inputs[0], torch.tensor(offsets), include_last_offset=True, padding_idx=3, **options
        )
        for recorded in (False, True):
            results = [found, *torch.autograd.grad(found, inputs, grad, True, recorded)]
            torch.testing.assert_close([x.double() for x in results], expected, rtol=tolerance, atol=tolerance)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16, torch.complex64])
@pytest.mark.parametrize("by_frequency", [False, True])
def test_the_gradient_of_a_row_that_is_used_often_does_not_drift(dtype, by_frequency):
    table, indices = torch.zeros(5, 70, dtype=dtype, requires_grad=True), torch.arange(60_000) % 3
    rows = F.embedding(indices, table, padding_idx=1, scale_grad_by_freq=by_frequency)
    rows.backward(torch.full_like(rows, 0.1))
    expected = torch.tensor([1, 0, 1, 0, 0]) * torch.tensor(0.1, dtype=dtype) * (1 if by_frequency else 20_000)
    torch.testing.assert_close(table.grad, expected[:, None].expand(5, 70))


@pytest.mark.parametrize("mode", ["sum", "max"])
def test_bad_bags_are_refused(mode):
    for index in (-1, 4):
        with pytest.raises(IndexError, match="out of bounds"):
            F.embedding_bag(torch.tensor([[0, index]]), torch.ones(4, 2), mode=mode)
    for offsets in ([1], [0, 3], [0, 2, 1], [0, -1]):
        with pytest.raises(RuntimeError, match="expected offsets"):
            F.embedding_bag(torch.tensor([0, 1]), torch.ones(4, 2), torch.tensor(offsets), mode=mode)


@pytest.mark.parametrize("rows", [6, 600])
def test_bags_scale_down_just_the_rows_that_they_name(rows):
    table = torch.full((rows, 4), 3.0)
    with pytest.raises(RuntimeError, match="expected offsets"):
        F.embedding_bag(INDICES.flatten(), table, torch.tensor([1]), max_norm=2.0)
    assert table.eq(3).all()
    torch.testing.assert_close(F.embedding_bag(INDICES, table, max_norm=2.0), torch.ones(2, 4))
    torch.testing.assert_close(table[:6, 0], torch.tensor([1.0, 1, 1, 3, 1, 3]))
