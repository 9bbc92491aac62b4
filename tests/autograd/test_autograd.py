"""Autograd as Python sees it: modes, hooks, custom functions and object lifetimes."""

import gc
import weakref
from concurrent.futures import ThreadPoolExecutor

import pytest

import rtensor as torch
from rtensor.autograd import Function, GradcheckError, grad, gradcheck, gradgradcheck


@pytest.fixture
def leaf():
    return torch.tensor([0.5, -1.5], dtype=torch.float64, requires_grad=True)


def function(forward, backward, **more):
    members = {"forward": forward, "backward": backward, **more}
    return type("Custom", (Function,), {name: staticmethod(member) for name, member in members.items()}).apply


def exp_forward(ctx, x):
    result = x.exp()
    ctx.save_for_backward(None, result)
    return result


exp = function(exp_forward, lambda ctx, g: g * ctx.saved_tensors[1])


def test_grad_keeps_its_identity(leaf):
    leaf.sum().backward()
    held = leaf.grad
    leaf.sum().backward()
    assert leaf.grad is held and held.tolist() == [2, 2]
    del leaf.grad
    assert leaf.grad is None


def test_unused_inputs(leaf):
    unused = torch.ones(1, requires_grad=True)
    assert grad(leaf.sum(), [leaf, unused], allow_unused=True)[1] is None
    assert grad(leaf.sum(), [leaf, unused], materialize_grads=True)[1].tolist() == [0]
    with pytest.raises(TypeError, match="grad: expected inputs"):
        grad(leaf.sum(), [1.0])


def test_the_graph_can_be_walked(leaf):
    node = (leaf * leaf).sum().grad_fn
    (product, _), *_ = node.next_functions
    assert product.name() == "MulBackward0"
    assert product.next_functions[0] == product.next_functions[1]
    assert product.next_functions[0][0].name() == "AccumulateGrad"


def test_modes_nest_and_belong_to_a_thread():
    mode = torch.no_grad()
    with mode, ThreadPoolExecutor(1) as pool:
        with torch.enable_grad(), mode:
            assert not torch.is_grad_enabled()
        assert pool.submit(torch.is_grad_enabled).result() and not torch.is_grad_enabled()
    assert torch.is_grad_enabled()


@pytest.mark.parametrize("make", [lambda: torch.no_grad, torch.inference_mode, lambda: torch.set_grad_enabled(False)])
def test_modes_as_decorators(make):
    @make()
    def echo():
        try:
            sent = yield torch.is_grad_enabled()
            yield sent
        except KeyError:
            yield torch.is_grad_enabled()

    steps = echo()
    assert (next(steps), torch.is_grad_enabled(), steps.send(7), steps.throw(KeyError())) == (False, True, 7, False)


def test_an_exception_from_a_hook_arrives_unchanged(leaf):
    error = KeyboardInterrupt()

    def hook(_):
        raise error

    with leaf.register_hook(hook), pytest.raises(KeyboardInterrupt) as caught:
        leaf.sum().backward()
    assert caught.value is error and torch.is_grad_enabled()
    with leaf.register_hook(lambda _: 1), pytest.raises(TypeError, match="a hook to return"):
        leaf.sum().backward()
    leaf.sum().backward()


def test_cycles_through_hooks_and_contexts_are_collected(leaf):
    def keep_output(ctx, x):
        ctx.output = x * 2
        return ctx.output

    hooked = leaf * 2
    hooked.register_hook(hooked.mul)
    watchers = [weakref.ref(hooked), weakref.ref(function(keep_output, None)(leaf))]
    del hooked
    gc.collect()
    assert [watcher() for watcher in watchers] == [None, None]


def test_a_hook_outlives_its_tensor_while_the_graph_needs_it(leaf):
    middle = leaf * 1
    middle.register_hook(middle.mul)
    loss = middle.sum()
    del middle
    gc.collect()
    loss.backward()
    assert leaf.grad.tolist() == leaf.tolist()


def test_a_saved_output_is_differentiable_and_checked(leaf):
    assert gradcheck(exp, leaf) and gradgradcheck(exp, leaf)
    assert exp(leaf).grad_fn.name() == "CustomBackward"
    with pytest.raises(RuntimeError, match="modified by an inplace"):
        exp(leaf).add_(1).sum().backward()


def test_a_long_chain_of_functions(leaf):
    copy = function(lambda ctx, x: x.clone(), lambda ctx, g: g)
    result = leaf
    for _ in range(20_000):
        result = copy(result)
    assert grad(result.sum(), leaf)[0].tolist() == [1, 1]


def test_setup_context_and_keywords(leaf):
    def setup_context(ctx, inputs, output):
        ctx.factor = inputs[1]

    scale = function(lambda x, factor=2: x * factor, lambda ctx, g: (g * ctx.factor, None), setup_context=setup_context)
    assert grad(scale(leaf).sum() + scale(leaf, factor=3).sum(), leaf)[0].tolist() == [5, 5]


def test_dirty_and_non_differentiable_outputs(leaf):
    def forward(ctx, x):
        sign = x.sign()
        ctx.mark_dirty(x)
        ctx.mark_non_differentiable(sign)
        return x.mul_(3), sign, "label"

    argument = leaf * 1
    tripled, sign, label = function(forward, lambda ctx, g, zeros, _: 3 * g + zeros)(argument)
    assert (tripled is argument, sign.requires_grad, label) == (True, False, "label")
    assert grad(tripled.sum(), leaf)[0].tolist() == [3, 3]


@pytest.mark.parametrize(
    ("backward", "error"),
    [
        (lambda ctx, g: g, RuntimeError),
        (lambda ctx, g: (g, g), RuntimeError),
        (lambda ctx, g: (g.new_ones(3), None), RuntimeError),
        (lambda ctx, g: (1.0, None), TypeError),
    ],
)
def test_wrong_gradients_are_refused(leaf, backward, error):
    with pytest.raises(error):
        function(lambda ctx, x, factor: x * factor, backward)(leaf, 2).sum().backward()


def test_gradcheck_finds_mistakes(leaf):
    complex_leaf = torch.tensor([1 + 2j], dtype=torch.complex128, requires_grad=True)
    assert gradcheck(lambda z: (z * z.conj() * z, z.abs()), complex_leaf)
    assert not gradcheck(exp, complex_leaf, raise_exception=False)  # it lacks a conjugate
    with pytest.raises(GradcheckError):
        gradcheck(lambda x: x * x.detach(), leaf)
    assert leaf.tolist() == [0.5, -1.5]


def test_anomaly_detection_ends_with_its_block(leaf):
    with pytest.raises(RuntimeError, match="nan"), torch.autograd.detect_anomaly():
        leaf.sqrt().sum().backward()
    assert not torch.is_anomaly_enabled()


def test_the_gradient_of_logcumsumexp_is_linear_at_zero():
    x, tangent = torch.tensor([0.5, -1.0, 2.0]), torch.tensor([1.0, 0.0, -3.0])
    _, got = torch.autograd.functional.jvp(lambda x: x.logcumsumexp(0), x, tangent)
    torch.testing.assert_close(got, (x.exp() * tangent).cumsum(0) / x.exp().cumsum(0))


def test_grad_lays_each_gradient_out_like_its_input():
    for x in torch.ones(2, 3), torch.ones(3, 2).t():
        for loss in x.requires_grad_().sum(), (x.t() @ torch.ones(2, 2)).sum():
            assert torch.autograd.grad(loss, x)[0].stride() == x.stride()
