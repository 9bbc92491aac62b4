"""Counting floating-point operations. `tests/parity` compares the counts with PyTorch's."""

import threading

import pytest

import rtensor as torch
from rtensor import nn
from rtensor.nn import functional as F
from rtensor.utils.flop_counter import FlopCounterMode


def flops(function, *args):
    with FlopCounterMode(display=False) as counter:
        function(*args)
    return counter.get_total_flops()


@pytest.mark.parametrize("device", ["cpu", "meta"])
def test_each_module_has_its_forward_pass_and_the_total_both(device, capsys):
    net = nn.Sequential(nn.Linear(4, 8), nn.ReLU(), nn.Linear(8, 2)).to(device)
    with FlopCounterMode() as counter:
        net(torch.ones(3, 4, device=device)).sum().backward()
    totals = {name: sum(counts.values()) for name, counts in counter.get_flop_counts().items()}
    assert totals == {"Global": 2 * 192 + 3 * 96, "Sequential": 288, "Sequential.0": 192, "Sequential.2": 96}
    assert capsys.readouterr().out.splitlines()[1].split() == ["Global", "672", "100.00%"]
    assert "Sequential.0" not in counter.get_table(depth=1)


def test_other_threads_and_pointwise_work_are_left_out():
    thread = threading.Thread(target=nn.Linear(4, 4), args=[torch.ones(4, 4)])
    assert flops(lambda: (thread.start(), thread.join(), torch.ones(9).exp())) == 0


def test_empty_operands_count_nothing():
    assert flops(torch.mm, torch.ones(3, 0), torch.ones(0, 2)) == 0
    assert flops(F.conv2d, torch.ones(0, 2, 4, 4), torch.ones(3, 2, 3, 3)) == 0
    assert flops(F.conv_transpose2d, torch.ones(1, 2, 4, 4), torch.ones(2, 3, 1, 1)) == 2 * 16 * 6


def test_an_exception_leaves_no_hook_behind():
    with pytest.raises(RuntimeError), FlopCounterMode(display=False) as counter:
        nn.Linear(4, 4)(torch.ones(2, 3))
    nn.Linear(4, 4)(torch.ones(2, 4))
    assert counter.get_flop_counts() == {}
    with pytest.raises(NotImplementedError, match="custom_mapping"):
        FlopCounterMode(custom_mapping={torch.ops.aten.mm: len})
