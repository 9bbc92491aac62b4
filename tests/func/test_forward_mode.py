import weakref

import numpy as np
import pytest

import rtensor
from rtensor import func
from rtensor.autograd import forward_ad, functional, gradcheck, gradgradcheck
from rtensor.autograd.forward_ad import dual_level, make_dual, unpack_dual
from rtensor.testing import assert_close


def f64(*shape, requires_grad=False):
    return rtensor.randn(shape, dtype=rtensor.float64, requires_grad=requires_grad)


def test_a_dual_tensor_needs_no_gradient_and_ends_with_its_level():
    x, t = f64(3), f64(3)
    with dual_level():
        y = make_dual(x, t).sin()
        assert not y.requires_grad and y.grad_fn is None
        assert_close(tuple(unpack_dual(y)), (x.sin(), x.cos() * t))
        assert unpack_dual(y.detach()).tangent is unpack_dual(unpack_dual(y).primal).tangent is None
    with dual_level():
        assert unpack_dual(y * 2).tangent is None


def test_no_grad_stops_gradients_but_not_tangents():
    weight, x, t = f64(3, requires_grad=True), f64(3), f64(3)
    with dual_level():
        dual = make_dual(x, t)
        with rtensor.no_grad():
            y, tangent = unpack_dual(weight[:] * dual)
            hidden = dual.clone()
            hidden[1:].mul_(weight[1:])
        assert not (y.requires_grad or tangent.requires_grad or hidden.requires_grad)
        assert_close(tangent, weight * t)
        assert_close(unpack_dual(hidden).tangent[1:], (weight * t)[1:])


def test_a_write_under_no_grad_keeps_the_history_and_changes_the_tangent():
    weight, t = f64(3, requires_grad=True), f64(3)
    with dual_level():
        hidden = weight * make_dual(rtensor.ones_like(t), t)
        with rtensor.no_grad():
            hidden.mul_(2)
        assert_close(unpack_dual(hidden).tangent, 2 * weight * t)
    assert_close(rtensor.autograd.grad(hidden.sum(), weight)[0], rtensor.ones_like(t))


def test_writes_reach_the_views_of_a_plain_tensor():
    x, t, whole = f64(3), f64(3), f64(2, 3)
    column = whole[:, 1]
    with dual_level():
        y = make_dual(x, t).exp()
        y += 1  # which a backward pass could not follow
        whole[1] = y
        assert_close(unpack_dual(column).tangent, rtensor.stack([0 * t[1], x[1].exp() * t[1]]))
        whole.zero_()
        assert not unpack_dual(column).tangent.any()


def test_the_given_tangent_is_never_written():
    x, t = f64(3), f64(3)
    before = t.clone()
    func.jvp(lambda x: x.mul_(2)[:2].add_(1), (x,), (t,))[1].zero_()
    func.jvp(lambda x: x + 1, (x,), (t,))[1].zero_()
    assert_close(t, before)


def test_a_long_computation_keeps_no_graph():
    with dual_level():
        x, y = np.ones(3), np.ones(3)
        memories = [weakref.ref(x), weakref.ref(y)]
        result = make_dual(rtensor.from_numpy(x), rtensor.from_numpy(y)).sin()
        del x, y
        assert unpack_dual(result).tangent is not None
        assert [memory() for memory in memories] == [None, None]


def test_gradients_of_tangents_and_tangents_of_gradients():
    x, t = f64(3, requires_grad=True), f64(3)
    with dual_level():
        tangent = unpack_dual(make_dual(x, t).exp()).tangent
        (gradient,) = rtensor.autograd.grad((dual := make_dual(x, t)).exp().sum(), dual)
        assert_close(unpack_dual(gradient).tangent, x.exp() * t)
    assert_close(rtensor.autograd.grad(tangent.sum(), x)[0], x.exp() * t)


def test_third_derivatives_in_every_order():
    a, x = f64(3, 3), f64(3)

    def function(x):
        y = (a @ x).tanh().clone()
        y[1:] *= x[:2]
        return func.vmap(lambda z: (z * x).softmax(0) @ y)(y).sum()

    found = [p(q(r(function)))(x) for p in BOTH for q in BOTH for r in BOTH]
    assert_close(found, [functional.jacobian(lambda x: functional.hessian(function, x, create_graph=True), x)] * 8)


BOTH = (func.jacrev, func.jacfwd)


def test_linearize_calls_the_function_once():
    calls, x, t = [], f64(3), f64(3)
    with rtensor.no_grad():
        _, product = func.linearize(lambda x: calls.append(x) or (x.sin(), x.argmax()), x)
    assert_close([product(t)[0], product(2 * t)[0]], [x.cos() * t, 2 * x.cos() * t])
    assert len(calls) == 1


def test_the_options_of_functional_agree():
    def function(x, y):
        return (x.sin() * y).sum() ** 2

    inputs = f64(3), f64(3)
    for derivative, strategy in (functional.jacobian, "strategy"), (functional.hessian, "outer_jacobian_strategy"):
        expected = derivative(function, inputs)
        for mode in "reverse-mode", "forward-mode":
            assert_close(derivative(function, inputs, vectorize=True, **{strategy: mode}), expected)


class Cube(rtensor.autograd.Function):
    slope = 3
    forward = staticmethod(lambda x: x**3)
    backward = staticmethod(lambda ctx, grad: 3 * grad * ctx.saved_tensors[0] ** 2)
    jvp = classmethod(lambda cls, ctx, tangent: cls.slope * tangent * ctx.saved_tensors[0] ** 2)

    @staticmethod
    def setup_context(ctx, inputs, output):
        ctx.save_for_backward(*inputs)
        ctx.save_for_forward(*inputs)


class WrongCube(Cube):
    slope = 4


class NumPyCube(Cube):
    forward = staticmethod(lambda x: rtensor.tensor(x.detach().numpy() ** 3))
    vmap = staticmethod(lambda info, in_dims, x: (NumPyCube.apply(x), in_dims[0]))


class Unbatchable(Cube):
    backward = staticmethod(lambda ctx, grad: rtensor.tensor(grad.tolist()) * 3 * ctx.saved_tensors[0] ** 2)


def test_a_custom_function_in_nested_transforms():
    x = f64(2, 3)
    for cube in Cube.apply, NumPyCube.apply:
        assert_close(func.vmap(func.vmap(func.jacfwd(func.jacfwd(cube))), 1, 1)(x), 6 * x)
        assert_close(func.vmap(func.vmap(func.grad(cube)))(x), 3 * x**2)
        assert_close(func.grad(lambda x, cube=cube: func.vmap(cube, 1)(x).sum())(x), 3 * x**2)


def test_gradcheck_finds_a_wrong_jvp_and_a_backward_that_cannot_be_batched():
    x = f64(3, requires_grad=True)
    checks = {"check_forward_ad": True, "check_batched_grad": True, "check_batched_forward_grad": True}
    assert gradcheck(Cube.apply, x, **checks)
    assert gradgradcheck(Cube.apply, x, check_fwd_over_rev=True, check_batched_grad=True)
    assert gradcheck(WrongCube.apply, x) and gradcheck(Unbatchable.apply, x)
    with pytest.raises(RuntimeError, match="forward mode"):
        gradcheck(WrongCube.apply, x, **checks)
    with pytest.raises(RuntimeError, match="batched gradients"):
        gradcheck(Unbatchable.apply, x, **checks)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda x: make_dual(x, x[:1]), r"shape \[3\]"),
        (lambda x: make_dual(make_dual(x, x), x), "a dual tensor"),
        (lambda x: rtensor.sin(make_dual(x, x), out=f64(3)), "out="),
        (lambda x: make_dual(f64(3, requires_grad=True), x).mul_(2), "a leaf that requires grad"),
    ],
)
def test_misuse(call, message):
    with dual_level(), pytest.raises(RuntimeError, match=message):
        call(f64(3))


def test_a_dual_needs_a_level():
    with pytest.raises(RuntimeError, match="dual_level"):
        forward_ad.make_dual(f64(1), f64(1))


@pytest.mark.filterwarnings("ignore:.*degrees of freedom")
@pytest.mark.parametrize("count", [0, 1])
def test_an_undefined_deviation_has_an_undefined_tangent(count):
    value, tangent = func.jvp(rtensor.std, (rtensor.ones(count),), (rtensor.ones(count),))
    assert value.isnan() and tangent.isnan()
