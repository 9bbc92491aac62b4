"""Sparse gradients of embeddings."""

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
