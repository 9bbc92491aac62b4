"""`grad` with `is_grads_batched`."""

import pytest

import rtensor
from rtensor.autograd import grad


def test_the_rows_of_the_identity_give_the_jacobian_and_free_the_graph():
    x, unused = rtensor.tensor([1.0, 2.0, 3.0], requires_grad=True), rtensor.ones(2, requires_grad=True)
    y = x * x
    jacobian, nothing = grad(y, [x, unused], rtensor.eye(3), is_grads_batched=True, allow_unused=True)
    assert jacobian.equal((2 * x).diag())
    assert nothing is None
    assert not jacobian.requires_grad
    with pytest.raises(RuntimeError):
        y.sum().backward()


def test_the_result_can_be_differentiated():
    x = rtensor.tensor([1.0, 2.0], requires_grad=True)
    (jacobian,) = grad(x**3, x, rtensor.eye(2), create_graph=True, is_grads_batched=True)
    assert grad(jacobian.trace(), x)[0].tolist() == [6, 12]


def test_batches_must_have_one_size():
    x = rtensor.ones(2, requires_grad=True)
    with pytest.raises(RuntimeError, match="first size"):
        grad([x * 2, x * 3], x, [rtensor.ones(3, 2), rtensor.ones(4, 2)], is_grads_batched=True)
