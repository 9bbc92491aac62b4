"""`utils.checkpoint`, hooks on saved tensors, and custom functions that the graph cannot see into."""

import gc
import weakref
from contextlib import contextmanager
from functools import partial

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


def counting(function, calls):
    return lambda *args: calls.append(1) or function(*args)


def gradients(apply, build):
    """Those of `build(apply, x)`, and whatever else it gives."""
    torch.manual_seed(0)
    x = torch.randn(4, 3, dtype=torch.float64, requires_grad=True)
    loss, *others = build(apply, x)
    loss.backward()
    return [x.grad.tolist()] + [other().tolist() for other in others]


def plainly(function, *args):
    return function(*args)


def repeated_layer(apply, x, make):
    layer = make().double()
    loss = apply(layer, apply(layer, x).sin()).pow(3).sum()
    return loss, *(lambda name=name: layer.state_dict()[name] for name in layer.state_dict())


class Averaging(nn.Module):
    """Keeps its state in each of the ways that modules do."""

    def __init__(self):
        super().__init__()
        self.calls, self.weight = 0, nn.Parameter(torch.ones(3))
        self.register_buffer("rebound", torch.ones(3))
        self.register_buffer("untracked", torch.ones(3))

    def forward(self, x):
        self.calls += 1
        self.rebound = 0.5 * self.rebound + x.detach().mean(0)
        self.untracked.data[1:].mul_(1.5)
        self.weight.data = self.weight.data * 0.9
        return (x * self.calls * self.rebound * self.untracked.clone() * self.weight.clone()).tanh()


def written_argument(apply, x):
    h = x * 2
    y = apply(lambda a: a.sub_(0.5).relu_().sin().exp(), h)
    return (y * h).sum(), lambda: h


def growing_list(apply, x):
    features = [x]
    for _ in range(3):
        features.append(apply(lambda known: torch.stack(known).sum(0).sin(), features))
    return (features[-1].sum(),)


def nested(apply, x):
    def block(a):
        for _ in range(2):
            a = a + apply(lambda b: nn.functional.dropout(b.sin() * b).relu_(), a.cos())
        return apply(lambda b: b.mul_(2).sin(), a * 1)

    return (apply(block, apply(block, x)).sum(),)


def inner_gradient(apply, x):
    force = apply(lambda a: torch.autograd.grad((a * 2).sin().square().sum(), a, create_graph=True)[0], x)
    return (force.square().sum(),)


def hooked_argument(apply, x):
    def block(a):
        a.register_hook(lambda grad: grad * 2)
        return (a * a).sin()

    return (apply(block, x * 1).sum(),)


@pytest.mark.parametrize(
    "build",
    [
        partial(repeated_layer, make=lambda: nn.BatchNorm1d(3, momentum=None)),
        partial(repeated_layer, make=lambda: nn.utils.spectral_norm(nn.Linear(3, 3))),
        partial(repeated_layer, make=Averaging),
        written_argument,
        growing_list,
        nested,
        inner_gradient,
        hooked_argument,
    ],
)
def test_gradients_and_state_are_those_of_a_plain_call(build):
    assert gradients(checkpoint, build) == gradients(plainly, build)


def test_each_pass_runs_each_function_once():
    calls, x = [], torch.linspace(0, 1, 3, requires_grad=True)
    h = x
    for _ in range(12):
        h = h + checkpoint(counting(lambda a: a.sin().square(), calls), h)
    (slope,) = torch.autograd.grad(h.sum(), x, create_graph=True)
    assert len(calls) == 24
    slope.sum().backward()
    assert len(calls) <= 36


def test_what_lies_between_is_not_kept():
    def block(x):
        array = (x * 2).detach().numpy()
        between = torch.from_numpy(array)
        arrays.append(weakref.ref(array))
        return (x * between).sin()

    for apply, is_kept in (plainly, True), (checkpoint, False), (partial(checkpoint, checkpoint), False):
        arrays, x = [], torch.ones(2, requires_grad=True)
        y = apply(block, x)
        assert (arrays[0]() is not None) == is_kept
        y.sum().backward()
        assert not any(array() is not None for array in arrays)


def test_a_graph_that_is_never_run_is_freed():
    class Keeping(nn.Module):
        def forward(self, x):
            self.last = (x * 2).sin().cos()
            return self.last

    layer, x = Keeping(), torch.ones(2, requires_grad=True)
    h = x * 1
    h += checkpoint(layer, checkpoint(layer, h))
    alive = weakref.ref(layer)
    del layer, h
    gc.collect()
    assert alive() is None


@pytest.mark.parametrize("change", ["number", "tensor", "shape", "order", "argument"])
def test_a_second_run_that_differs_is_refused(change):
    x, generator = torch.arange(64.0, requires_grad=True), torch.Generator()
    given, scale, state = x * 1, torch.ones(()), {"number": 2, "shape": 64}

    def block(a):
        order = torch.randperm(64, generator=generator) if change == "order" else slice(state["shape"])
        return (a.detach()[order] * state["number"] + scale).exp2().sin() * a.sum()

    y = checkpoint(block, given)
    state[change] = 3
    {"tensor": scale, "argument": given.detach()}.get(change, torch.ones(())).add_(1)
    with pytest.raises(RuntimeError, match=r"second run|inplace"):
        y[:4].sum().backward()
    assert x.grad is None


def test_each_run_has_its_own_context():
    @contextmanager
    def noting(name):
        events.append(name)
        yield

    events, x = [], torch.ones(2, requires_grad=True)
    checkpoint(torch.exp, x, context_fn=lambda: (noting("first"), noting("second"))).sum().backward()
    assert events == ["first", "second"]
    with pytest.raises(ValueError, match="determinism_check"):
        checkpoint(torch.exp, x, determinism_check="strict")


def test_saved_tensors_hooks():
    x, hooks = torch.tensor([1.0, 2.0], requires_grad=True), torch.autograd.graph.saved_tensors_hooks
    with hooks(lambda tensor: tensor.tolist(), torch.tensor):
        y = x * x
    assert torch.autograd.grad(y.sum(), x)[0].tolist() == [2, 4]
    with hooks(lambda tensor: tensor, lambda tensor: tensor):
        y = x.exp()
    with pytest.raises(RuntimeError, match="inplace"):
        y.add_(1).sum().backward()
    with hooks(lambda tensor: tensor, lambda tensor: tensor[:1]):
        y = x.exp()
    with pytest.raises(RuntimeError, match="unpack hook"):
        y.sum().backward()


@pytest.mark.parametrize("view", [lambda a: a, lambda a: a[1:], lambda a: a.detach(), lambda a: a.data.view(-1)])
def test_a_write_does_not_bypass_the_backward_of_a_view(view):
    class Reversal(torch.autograd.Function):
        @staticmethod
        def forward(ctx, a):
            return view(a)

        @staticmethod
        def backward(ctx, grad):
            return -torch.ones(3)

    x = torch.ones(3, requires_grad=True)
    y = Reversal.apply(h := x * 1)
    assert torch.autograd.grad(y.sum(), x, retain_graph=True)[0].tolist() == [-1] * 3
    h += x
    with pytest.raises(RuntimeError, match="custom Function"):
        y.sum().backward()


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
