"""`utils.checkpoint`, and `once_differentiable`."""

import gc
import weakref

import pytest

import rtensor as torch
from rtensor import nn
from rtensor.autograd.function import once_differentiable
from rtensor.utils.checkpoint import checkpoint, checkpoint_sequential


def test_random_numbers_are_replayed_and_the_stream_goes_on():
    def run(apply):
        torch.manual_seed(0)
        layers = [nn.Linear(8, 8), nn.Dropout(), nn.Tanh(), nn.Linear(8, 8), nn.Dropout(), nn.Linear(8, 1), nn.Tanh()]
        model = nn.Sequential(*layers)
        apply(model, torch.randn(4, 8)).sum().backward()
        return [param.grad.tolist() for param in model.parameters()], torch.rand(()).item()

    assert run(checkpoint) == run(lambda model, x: checkpoint_sequential(model, 3, x)) == run(nn.Sequential.forward)


def test_the_second_call_has_the_autocast_of_the_first():
    def product(x):
        dtypes.append((y := x @ x).dtype)
        return y

    dtypes = []
    with torch.autocast("cpu"):
        y = checkpoint(product, torch.ones(2, 2, requires_grad=True))
    y.sum().backward()
    assert dtypes == [torch.bfloat16] * 2 and not torch.is_autocast_enabled("cpu")


def test_what_lies_between_is_not_kept():
    class Marked(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x):
            contexts.append(weakref.ref(ctx))
            return x * 2

        @staticmethod
        def backward(ctx, grad):
            return grad * 2

    contexts, x = [], torch.ones(2, requires_grad=True)
    gc.disable()
    try:
        y = checkpoint(lambda x: Marked.apply(x).square(), x)
        assert [context() for context in contexts] == [None]
        y.sum().backward()
        assert [context() for context in contexts] == [None, None] and x.grad.tolist() == [8, 8]
    finally:
        gc.enable()


def test_changed_arguments_and_unused_inputs_are_refused():
    x = torch.ones(2, requires_grad=True)
    with pytest.raises(RuntimeError, match="changed them"):
        checkpoint(lambda y: y.add_(1) * x, torch.ones(2))
    with pytest.raises(RuntimeError, match="allow_unused"):
        torch.autograd.grad(checkpoint(torch.sum, x), torch.ones(1, requires_grad=True))


def test_once_differentiable():
    class Square(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x):
            ctx.save_for_backward(x)
            return x * x

        @staticmethod
        @once_differentiable
        def backward(ctx, grad):
            return 2 * ctx.saved_tensors[0] * grad

    x = torch.tensor(3.0, requires_grad=True)
    (slope,) = torch.autograd.grad(Square.apply(x), x, create_graph=True)
    assert slope.item() == 6
    with pytest.raises(RuntimeError, match="once_differentiable"):
        slope.backward()
