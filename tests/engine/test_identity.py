"""A tensor keeps its Python object while the engine holds it, and lets go of it promptly."""

import gc
import weakref

import pytest

import rtensor as torch
from processes import output_of


@pytest.fixture(autouse=True)
def no_collector():
    gc.disable()
    yield
    gc.enable()


class Scale(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x, seen):
        ctx.seen = seen
        ctx.save_for_backward(x)
        return x * x

    @staticmethod
    def backward(ctx, grad):
        (x,) = ctx.saved_tensors
        ctx.seen.append((id(x), getattr(x, "tag", None)))
        return 2 * x * grad, None


class Holder:
    def append(self, item):
        pass


def leaf():
    return torch.ones(3, requires_grad=True)


def test_a_gradient_keeps_its_object_until_it_is_replaced():
    x = leaf()
    x.sum().backward()
    x.grad.tag = 1
    reference = weakref.ref(x.grad)
    x.sum().backward()
    assert x.grad is reference()
    assert x.grad.tag == 1
    (x * x).sum().backward(create_graph=True)
    assert reference() is None
    reference = weakref.ref(x.grad)
    x.grad = None
    assert reference() is None


def test_an_assigned_gradient_keeps_its_class_and_dies_with_its_owner():
    class Slotted(torch.Tensor):
        __slots__ = ("unit",)

    x, grad = leaf(), torch.zeros(3).as_subclass(Slotted)
    x.grad, grad.unit, reference = grad, "m", weakref.ref(grad)
    del grad
    assert (type(x.grad), x.grad.unit) == (Slotted, "m")
    del x
    assert reference() is None


def test_views_keep_their_base_until_they_stop_being_views():
    base = torch.zeros(4)
    base.tag, reference = 1, weakref.ref(base)
    first, second = base[:2], base[2:][:1]
    del base, first
    assert second._base is reference()
    assert second._base.tag == 1
    second.requires_grad_()
    assert reference() is None


@pytest.mark.parametrize("make", [leaf, lambda: leaf() * 2, lambda: leaf()[1:]])
def test_saved_tensors_are_the_saved_objects_until_the_graph_is_freed(make):
    x, seen = make(), []
    x.tag, identity, reference = "a", id(x), weakref.ref(x)
    loss = Scale.apply(x, seen).sum()
    del x
    loss.backward(retain_graph=True)
    loss.backward()
    assert seen == [(identity, "a")] * 2
    assert reference() is None


def test_a_saved_output_or_a_view_of_it_makes_no_cycle():
    class Exp(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x):
            result = x.exp()
            ctx.save_for_backward(result, result[1:])
            return result

    reference = weakref.ref(Exp.apply(leaf()))
    assert reference() is None


def test_a_gradient_with_a_graph_does_not_keep_its_leaf():
    x = leaf()
    Scale.apply(x, []).exp().sum().backward(create_graph=True)
    reference = weakref.ref(x)
    del x
    assert reference() is None


def test_hooks_get_the_leaf():
    x, seen = torch.nn.Parameter(torch.ones(2)), []
    x.register_post_accumulate_grad_hook(seen.append)
    with torch.autograd.graph.saved_tensors_hooks(lambda t: seen.append(t) or t, lambda t: t):
        loss = x.sin().sum()
    loss.backward()
    assert [t is x for t in seen] == [True, True]


def through_grad(holder):
    holder.x = leaf()
    holder.x.grad = torch.zeros(3)
    holder.x.grad.holder = holder


def through_base(holder):
    base = torch.ones(3)
    base.holder, holder.view = holder, base[1:]


def through_a_hook_of_the_base(holder):
    base = leaf() * 2
    base.register_hook(holder.append)
    holder.view = base[1:]


def through_saved_tensors(holder):
    middle = Scale.apply(leaf(), holder)[1:]
    holder.result = Scale.apply(middle, []) + Scale.apply(middle, [])


@pytest.mark.parametrize("tie", [through_grad, through_base, through_a_hook_of_the_base, through_saved_tensors])
def test_cycles_are_collected_only_when_unreachable(tie):
    holder = Holder()
    tie(holder)
    reference, names = weakref.ref(holder), set(vars(holder))
    gc.collect()
    assert set(vars(holder)) == names
    del holder
    assert reference() is not None
    gc.collect()
    assert reference() is None


def test_a_graph_that_another_tensor_reaches_is_not_collected():
    holder = Holder()
    middle = Scale.apply(leaf(), holder)
    holder.result, other = Scale.apply(middle, []), middle * 2
    reference = weakref.ref(holder)
    del holder, middle
    gc.collect()
    assert reference() is not None
    other.sum().backward()


def test_long_chains_are_freed_on_a_bounded_stack():
    code = """if True:
        import rtensor as torch
        class Same(torch.autograd.Function):
            @staticmethod
            def forward(ctx, x):
                ctx.save_for_backward(x)
                return x + 0
        x, y = torch.zeros(1), torch.zeros(1, requires_grad=True)
        for _ in range(50_000):
            owner = torch.zeros(1)
            owner.grad = x
            x, y = owner[:], Same.apply(y)
        del x, y, owner
        print("freed")"""
    assert output_of(code) == "freed"
