"""Nodes, edges, hooks on several tensors, and `gradcheck`'s options."""

import copy
import gc
import pickle
import weakref

import pytest

import rtensor as rt
from rtensor.autograd import Function, GradcheckError, grad, gradcheck, gradgradcheck, graph


def leaf(*values):
    return rt.tensor(values, dtype=rt.float64, requires_grad=True)


def test_a_node_has_one_object_and_keeps_its_metadata():
    x = leaf(1, 2)
    y = x * 2
    y.grad_fn.metadata["tag"] = 1
    assert y.grad_fn is y.grad_fn is y.sum().grad_fn.next_functions[0][0]
    assert isinstance(y.grad_fn, graph.Node) and y.grad_fn.metadata == {"tag": 1}
    assert y.grad_fn.next_functions[0][0].variable is x and not hasattr(y.grad_fn, "variable")


def test_hooks_replace_gradients_until_removed():
    x = leaf(1)
    y = x * 2
    with y.grad_fn.register_prehook(lambda gs: (gs[0] * 3,)), y.grad_fn.register_hook(lambda gi, go: (gi[0] + 1, None)):
        assert grad(y, x, retain_graph=True)[0].item() == 7
    with y.grad_fn.register_prehook(lambda gs: (None,)):
        assert grad(y, x, retain_graph=True, allow_unused=True) == (None,)
    for wrong in lambda gs: (), lambda gs: (rt.ones(5),), lambda gs: gs[0]:
        with y.grad_fn.register_prehook(wrong), pytest.raises((RuntimeError, TypeError), match="expected"):
            grad(y, x, retain_graph=True)
    assert grad(y, x)[0].item() == 2


def test_a_cycle_through_a_node_is_collected():
    node = (leaf(1) * 2).grad_fn
    node.register_hook(lambda *_, node=node: None)
    node.metadata["itself"] = node
    reference = weakref.ref(node)
    del node
    gc.collect()
    assert reference() is None


def test_an_edge_stands_for_the_tensor_as_it_was():
    x = leaf(1, 2)
    y = x * 3
    edge = graph.get_gradient_edge(y)
    y.mul_(2).sum().backward(inputs=graph.get_gradient_edge(x), retain_graph=True)
    assert x.grad.tolist() == [6, 6] and grad(y.sum(), edge, retain_graph=True)[0].tolist() == [2, 2]
    assert grad(edge, x, rt.ones_like(x))[0].tolist() == [3, 3]


def test_a_hook_on_several_tensors_runs_once_in_each_pass():
    a, b, seen = leaf(1), leaf(2), []
    with graph.register_multi_grad_hook(
        [a, b], lambda grads: seen.append([g if g is None else g.item() for g in grads])
    ):
        (a * b).backward()
        (a * 5).backward()
    (a * b).backward()
    assert seen == [[2, 1], [5, None]]


def test_what_is_saved():
    x = leaf(0)
    with graph.allow_mutation_on_saved_tensors():
        y = x.exp()
    assert grad(y.mul_(2), x)[0].item() == 2
    y = x.sin()
    graph.increment_version(x)
    with pytest.raises(RuntimeError, match="modified"):
        y.backward()
    with graph.disable_saved_tensors_hooks("not here"), pytest.raises(RuntimeError, match="not here"):
        graph.save_on_cpu().__enter__()


def doubling(backward, materialize=True):
    def forward(ctx, x):
        ctx.set_materialize_grads(materialize)
        return x * 2, x * 2

    return type("Doubling", (Function,), {"forward": staticmethod(forward), "backward": staticmethod(backward)}).apply


@pytest.mark.parametrize("fast_mode", [False, True])
def test_gradcheck_finds_faults(fast_mode):
    x, calls = leaf(1, 2), iter(range(1000))
    assert gradcheck(doubling(lambda ctx, g, h: 2 * (g + h)), x, fast_mode=fast_mode)
    assert gradcheck(
        lambda z: (z * z.conj(), z.exp()), rt.tensor([1 + 2j]).cdouble().requires_grad_(), fast_mode=fast_mode
    )
    assert gradgradcheck(rt.sin, x, fast_mode=fast_mode, gen_non_contig_grad_outputs=True)
    assert not gradcheck(doubling(lambda ctx, g, h: 2 * g + h), x, fast_mode=fast_mode, raise_exception=False)
    careful = doubling(lambda ctx, g, h: 2 * g if h is None else 2 * h if g is None else 2 * (g + h), False)
    assert gradcheck(careful, x, fast_mode=fast_mode)
    unsteady = doubling(lambda ctx, g, h: (2 + next(calls) * 1e-9) * (g + h))
    assert gradcheck(unsteady, x, fast_mode=fast_mode, nondet_tol=1e-6)
    with pytest.raises(GradcheckError, match="nondet_tol"):
        gradcheck(unsteady, x, fast_mode=fast_mode)


@pytest.mark.parametrize("masked", [False, True])
def test_gradcheck_of_a_sparse_input(masked):
    x = rt.tensor([[0.0, 2], [3, 0]], dtype=rt.float64).to_sparse().requires_grad_()
    assert gradcheck(lambda x: x.to_dense().exp(), x, masked=masked)


@pytest.mark.parametrize(("cast", "expected"), [(None, rt.bfloat16), (rt.float32, rt.float32)])
def test_a_custom_function_under_autocast(cast, expected):
    seen = []

    class Square(Function):
        @staticmethod
        @rt.amp.custom_fwd(device_type="cpu", cast_inputs=cast)
        def forward(ctx, x):
            ctx.x = x.detach()
            return x @ x

        @staticmethod
        @rt.amp.custom_bwd(device_type="cpu")
        def backward(ctx, g):
            seen.append((g.float() @ ctx.x).dtype)
            return g

    with rt.autocast("cpu"):
        y = Square.apply(rt.ones(1, 1, dtype=rt.bfloat16, requires_grad=True))
    y.backward()
    assert [y.dtype, *seen] == [expected] * 2 and y.grad_fn.x.dtype is expected


def test_a_module_that_keeps_a_hooks_handle_can_be_copied():
    layer, calls = rt.nn.Linear(1, 1), []
    layer.handle = layer.weight.register_hook(calls.append)
    for twin in copy.deepcopy(layer), pickle.loads(pickle.dumps(layer)):
        twin.handle.remove()
        twin.weight.sum().backward()
    layer.weight.sum().backward()
    assert len(calls) == 1
    copy.copy(layer.handle).remove()
    layer.weight.sum().backward()
    assert len(calls) == 1
