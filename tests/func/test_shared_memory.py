"""Tensors on the two sides of a transform share memory, so a write to one must change the derivatives of both."""

import pytest

import rtensor
from rtensor import func, nn, vmap
from rtensor.autograd.forward_ad import dual_level, make_dual, unpack_dual
from rtensor.testing import assert_close
from rtensor.utils.checkpoint import checkpoint


class Triple(rtensor.autograd.Function):
    """In place, with a rule for each transform."""

    forward = staticmethod(lambda x: x.mul_(3))
    setup_context = staticmethod(lambda ctx, inputs, output: ctx.mark_dirty(*inputs))
    backward = staticmethod(lambda ctx, grad: 3 * grad)
    jvp = staticmethod(lambda ctx, tangent: tangent.mul_(3))
    vmap = staticmethod(lambda info, in_dims, x: (Triple.apply(x), in_dims[0]))


class Exp(rtensor.autograd.Function):
    forward = staticmethod(lambda x: x.exp_())
    backward = staticmethod(lambda ctx, grad: grad * ctx.saved_tensors[0])
    jvp = staticmethod(lambda ctx, tangent: tangent.mul_(ctx.saved_tensors[0]))

    @staticmethod
    def setup_context(ctx, inputs, output):
        ctx.mark_dirty(output)
        ctx.save_for_backward(output)
        ctx.save_for_forward(output)


def source_written(x):
    column = vmap(lambda row: row[0])(x)
    x.mul_(3)
    return column


def result_written(x):
    vmap(vmap(lambda a: a))(x)[0].sin_()
    return x


def sibling_written(x):
    whole, first = vmap(lambda row: (y := row * 2, y[0]))(x)
    whole.sin_()
    return first


def plain_source_written(x):
    plain = rtensor.ones_like(x)
    vmap(lambda row: row[1:])(plain).mul_(x[0, 0])
    return plain


def layout_changed(x):
    vmap(lambda row: row.unsqueeze_(0).t_().detach_())(x)
    return x


def written_before_an_error(x):
    with pytest.raises(ZeroDivisionError):
        vmap(lambda row: (row.mul_(3), 1 / 0))(x)
    return x


def dual_written(x):
    func.jvp(lambda a: a[0].sin_(), (x,), (x,))
    return x


def primal_written(x):
    with dual_level():
        dual = make_dual(x, x)
        x.mul_(3)
        unpack_dual(dual).primal.sin_()
        return dual + x


PROGRAMS = {
    "source written": source_written,
    "result written": result_written,
    "sibling written": sibling_written,
    "plain source written": plain_source_written,
    "layout changed": layout_changed,
    "written before an error": written_before_an_error,
    "dual written": dual_written,
    "primal written": primal_written,
    "given twice": lambda x: vmap(lambda a, b: (a.sin_(), b * 2)[1], (0, 0))(x, x),
    "read through a closure": lambda x: vmap(lambda row: row.mul_(3).sum() * x.sum())(x),
    "written twice": lambda x: vmap(lambda row: row.mul_(2))(x).add_(1) * x,
    "custom rule": lambda x: vmap(lambda row: (Triple.apply(row), row)[1])(x) + x,
    "dirty output": lambda x: Exp.apply(x),
    "checkpoint": lambda x: checkpoint(vmap(lambda row: row.sin().exp()), x, use_reentrant=False),
}


@pytest.mark.parametrize("name", PROGRAMS)
def test_derivatives_match_differences(name):
    x = rtensor.rand(2, 2, dtype=rtensor.float64, requires_grad=True)
    is_forward = name != "checkpoint"
    assert rtensor.autograd.gradcheck(lambda x: PROGRAMS[name](x * 1), x, check_forward_ad=is_forward)


def test_a_dirty_output_has_second_derivatives():
    x = rtensor.tensor(1.0)
    for outer in func.jacfwd, func.jacrev:
        assert_close(outer(func.jacfwd(lambda x: Exp.apply(x * 1)))(x), x.exp())


def test_tangents_share_no_memory_that_their_tensors_do_not():
    x = rtensor.tensor([1.0, 2.0])
    assert func.jvp(lambda a: a.mul_(3), (x,), (x,))[1].tolist() == [3, 6]
    with dual_level():
        dual = make_dual(x, rtensor.ones(2))
        unpack_dual(dual + 1).tangent.zero_()
        assert repr(dual) == "tensor([3., 6.], tangent=tensor([1., 1.]))"


def test_a_gradient_that_ignores_the_samples_counts_for_each():
    weight = rtensor.ones(1, requires_grad=True)

    def shifted(row):
        (y := row + weight).register_hook(lambda grad: rtensor.ones(1))
        return y

    vmap(shifted)(rtensor.ones(3, 1)).sum().backward()
    assert weight.grad == 3


def test_an_optimiser_carries_tangents_into_its_parameters():
    weight = nn.Parameter(rtensor.ones(2))
    with dual_level():
        earlier = weight[:1]
        (weight * make_dual(rtensor.ones(2), rtensor.ones(2))).sum().backward()
        rtensor.optim.SGD([weight], 0.5).step()
        assert weight.is_leaf
        assert unpack_dual(weight).tangent.tolist() == [-0.5, -0.5]
        assert unpack_dual(earlier).tangent.tolist() == [-0.5]


def test_linearize_is_not_changed_by_later_writes():
    x = rtensor.ones(2)
    value, product = func.linearize(lambda x: x.exp().add_(1), x)
    value.zero_()
    assert_close(product(x), x.exp())


def test_a_batched_pass_replays_the_same_dropout():
    x = rtensor.ones(30, requires_grad=True)
    y = checkpoint(nn.functional.dropout, x, use_reentrant=False)
    assert_close(rtensor.autograd.grad(y, x, rtensor.eye(30), is_grads_batched=True)[0].diag(), y.detach())


def test_nested_transforms_leave_no_graph_of_their_own():
    x = rtensor.ones(2)
    results = [
        func.grad(lambda a: func.grad(lambda y: (a * y.sin()).sum())(x).sum())(x),
        func.jacrev(func.vjp(rtensor.sin, x)[1])(x)[0],
        func.jacfwd(lambda a: func.vjp(rtensor.sin, a)[0])(x),
        func.linearize(func.grad(lambda a: a.sin().sum()), x)[1](x),
    ]
    assert [result.requires_grad for result in results] == [False] * 4


class Product(rtensor.autograd.Function):
    forward = staticmethod(lambda a, b: rtensor.from_numpy(a.detach().numpy() * b.detach().numpy()))
    setup_context = staticmethod(lambda ctx, inputs, output: ctx.save_for_backward(*inputs))
    backward = staticmethod(lambda ctx, grad: tuple(Product.apply(grad, x) for x in ctx.saved_tensors[::-1]))
    vmap = staticmethod(lambda info, in_dims, a, b: (Product.apply(a, b), 0))


def test_a_custom_rule_serves_a_backward_pass_from_outside():
    x = rtensor.rand(2, 3, dtype=rtensor.float64, requires_grad=True)
    assert rtensor.autograd.gradcheck(vmap(func.grad(lambda x: Product.apply(x, x).sin().sum())), x)
