import pytest

import rtensor
from rtensor import func, nn
from rtensor.testing import assert_close


def f64(*shape):
    return rtensor.randn(shape, dtype=rtensor.float64)


def test_nested_gradients_keep_their_variables_apart():
    x = rtensor.tensor(3.0)
    assert func.grad(lambda x: x * func.grad(lambda y: x + y)(x))(x) == 1
    assert func.grad(func.grad(func.grad(lambda x: x**4)))(x) == 72


def test_results_have_a_graph_only_if_something_outside_wants_one():
    x, weight = f64(3), f64(3).requires_grad_()
    gradient, value = func.grad_and_value(lambda x: x.sin().sum())(x)
    assert not (gradient.requires_grad or value.requires_grad or x.requires_grad)
    func.grad(lambda x: (weight * x * x).sum())(x).sum().backward()
    assert_close(weight.grad, 2 * x)


@pytest.mark.parametrize("mode", [rtensor.no_grad, rtensor.inference_mode])
def test_a_callers_mode_is_set_aside(mode):
    with mode():
        x = f64(3)
        assert_close(func.grad(lambda x: x.sin().sum())(x), x.cos())
        assert_close(func.jvp(rtensor.sin, (x,), (x,))[1], x.cos() * x)


def test_trees_positions_and_auxiliary_results():
    x, y = f64(2), f64(2)

    def f(scale, pair, unused):
        return scale * (pair["x"] * pair["y"]).sum(), "aux"

    gradients, aux = func.grad(f, (-1, 1), has_aux=True)(2, {"x": x, "y": y}, x)
    assert_close(gradients, (0 * x, {"x": 2 * y, "y": 2 * x}))
    assert aux == "aux"


@pytest.mark.parametrize("jacobian", [func.jacrev, func.jacfwd])
def test_jacobians(jacobian):
    a, x = f64(2, 3), f64(3)
    found = jacobian(lambda a, x: (a @ x, x[:0]), (0, 1))(a, x)
    expected = (rtensor.eye(2).double()[..., None] * x, a), (f64(0, 2, 3), f64(0, 3))
    assert_close(found, expected)


def test_second_derivatives_in_every_order():
    a, x = f64(3, 3), f64(3)
    for outer in func.jacrev, func.jacfwd:
        for inner in func.jacrev, func.jacfwd, func.grad:
            assert_close(outer(inner(lambda x: x @ a @ x))(x), a + a.T)
    assert_close(func.hessian(lambda x: x @ a @ x)(x), a + a.T)


def test_products_with_vectors():
    a, x, u, v = f64(2, 3), f64(3), f64(2), f64(3)
    assert_close(func.vjp(a.mv, x)[1](u), (u @ a,))
    assert_close(func.linearize(a.mv, x)[1](v), a @ v)
    z = rtensor.complex(x, v)
    assert_close(func.jvp(lambda z: z * z.conj() + z**2, (z,), (1j * z,))[1], 2j * z * z)


def test_a_result_may_hold_indices():
    x, v = f64(4), f64(4)
    (_, order), tangents = func.jvp(lambda x: tuple(x.sort()), (x,), (v,))
    assert_close(tangents, (v[order], 0 * order))


def test_an_ensemble():
    models, x = [nn.Sequential(nn.Linear(3, 2), nn.BatchNorm1d(2)).eval() for _ in range(3)], rtensor.randn(4, 3)
    state = func.stack_module_state(models)
    found = func.vmap(lambda *state: func.functional_call(models[0], state, x))(*state)
    assert_close(found, rtensor.stack([model(x) for model in models]))


def test_constants_made_under_no_grad_have_no_tangent():
    weight, average, x = f64(3).requires_grad_(), f64(3), f64(3)

    def scaled(x):
        with rtensor.no_grad():
            average.lerp_(x, 0.1)
            factor = weight[:].to(x) * rtensor.ones_like(x) * (x == x) * x.detach() * x.data
        return factor * x

    assert_close(func.jvp(scaled, (x,), (rtensor.ones_like(x),))[1], weight * x * x)


class Opaque(rtensor.autograd.Function):
    forward = staticmethod(lambda ctx, x: 2 * x)
    backward = staticmethod(lambda ctx, grad: 2 * grad.detach())


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda x: func.grad(rtensor.sin)(x), "scalar"),
        (lambda x: func.grad(rtensor.sum)(x.long()), "floating-point"),
        (lambda x: func.grad(rtensor.sum, 1)(x), "argnums"),
        (lambda x: func.grad(rtensor.sum, has_aux=True)(x), "pair"),
        (lambda x: func.vjp(rtensor.sin, x)[1](x[:1]), "cotangents of the shapes"),
        (lambda x: func.jvp(rtensor.ones_like, (x,), (x,), strict=True), "depend"),
        (lambda x: func.jvp(Opaque.apply, (x,), (x,)), "Opaque to define jvp"),
    ],
)
def test_misuse(call, message):
    with pytest.raises(RuntimeError, match=message):
        call(f64(3))
