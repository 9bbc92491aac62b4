"""Quantized weights on a GPU."""

import copy

import pytest

import rtensor as torch
from rtensor import nn
from rtensor.nn import functional as F


@pytest.mark.parametrize("bits", [4, 8])
@pytest.mark.parametrize(("rows", "cols"), [(1, 1), (13, 45), (24, 330)])
def test_layers_compute_with_the_cpus_values(rows, cols, bits):
    torch.manual_seed(0)
    plain = nn.Linear(cols, rows)
    layer, moved = (
        torch.quantize_(copy.deepcopy(plain).cuda(), bits),
        copy.deepcopy(torch.quantize_(plain, bits)).cuda(),
    )
    values, indices = plain.weight.to_dense(), torch.tensor([rows - 1, 0])
    assert torch.equal(layer.weight.to_dense().cpu(), values) and torch.equal(moved.cpu().weight, values)
    assert torch.equal(F.embedding(indices.cuda(), layer.weight).cpu(), values[indices])
    for batch in [(), (2, 3), (20,)]:
        x = torch.randn(*batch, cols, requires_grad=True)
        results = [layer(x.cuda()).cpu(), F.linear(x, values, plain.bias)]
        torch.testing.assert_close(*results)
        torch.testing.assert_close(*(torch.autograd.grad(y.square().sum(), x) for y in results))
    with pytest.raises(IndexError, match="out of bounds"):
        F.embedding(torch.tensor([rows]).cuda(), layer.weight).cpu()


def test_one_row_takes_one_launch(emulator):
    layer, x = torch.quantize_(nn.Linear(64, 16)).cuda(), torch.ones(1, 64, device="cuda")
    emulator.counts()
    layer(x)
    counts = emulator.counts()
    assert (counts.launches, counts.library_calls, counts.waits) == (1, 0, 0)
