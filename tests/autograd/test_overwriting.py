"""A backward pass that misses a saved value names the operation that overwrote it."""

import operator

import pytest

import rtensor as torch
from rtensor.nn import functional as F

ASSIGNMENT = "an assignment to its elements"
WRITES = [
    ("mul_", lambda y: y.mul_(2)),
    ("zero_", lambda y: y.zero_()),
    ("copy_", lambda y: y.copy_(torch.ones(2, 2))),
    ("add_", lambda y: operator.iadd(y, 1)),
    ("div_", lambda y: operator.itruediv(y, 2)),
    ("sin", lambda y: torch.sin(torch.ones(2, 2), out=y.detach())),
    ("sort", lambda y: torch.sort(torch.ones(2, 2), out=(y.detach(), torch.empty(0, dtype=torch.int64)))),
    (ASSIGNMENT, lambda y: operator.setitem(y, 0, 1)),
    (ASSIGNMENT, lambda y: operator.setitem(y, (0, 1), 1)),
    (ASSIGNMENT, lambda y: operator.setitem(y, y > 0, 1)),
    (ASSIGNMENT, lambda y: operator.setitem(y, slice(None, None, -1), torch.ones(2))),
    ("relu", lambda y: F.relu(y, inplace=True)),
    ("dropout", lambda y: F.dropout(y, inplace=True)),
    ("neg_", lambda y: y[0].neg_()),
    ("neg_", lambda y: y.t().view(2, 2, 1).detach().neg_()),
    ("sub_", lambda y: y.add_(1).sub_(1)),
    ("add_", lambda y: F.relu(y.add_(1))),
    ("add_", lambda y: F.dropout(y.add_(1), training=False)),
    ("add_", lambda y: F.dropout(y.add_(1), training=False, inplace=True)),
]


@pytest.mark.parametrize(("name", "write"), WRITES)
def test_the_last_write_is_named(name, write):
    y = torch.ones(2, 2, requires_grad=True).exp()
    loss = y.sum()
    write(y)
    with pytest.raises(RuntimeError, match=f"gradient of exp needs has been modified by an inplace operation, {name}:"):
        loss.backward()
