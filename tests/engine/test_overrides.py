"""Subclasses, `__torch_function__` and function modes."""

import copy
import inspect
import pickle
import threading

import pytest

import rtensor as torch
import rtensor.nn.functional as F
from rtensor import Tensor, nn, overrides
from rtensor.utils.checkpoint import checkpoint

calls = []


class Plain(Tensor):
    pass


class Logged(Tensor):
    @classmethod
    def __torch_function__(cls, func, types, args=(), kwargs=None):
        calls.append(func)
        return super().__torch_function__(func, types, args, kwargs)


class Duck:
    @classmethod
    def __torch_function__(cls, func, types, args=(), kwargs=None):
        return func, args, kwargs


class Shy:
    @classmethod
    def __torch_function__(cls, func, types, args=(), kwargs=None):
        return NotImplemented

    def __radd__(self, other):
        return "reflected"


class Trace(overrides.TorchFunctionMode):
    def __init__(self):
        self.seen = []

    def __torch_function__(self, func, types, args=(), kwargs=None):
        self.seen.append(func)
        return func(*args, **(kwargs or {}))


@pytest.mark.parametrize(
    ("code", "func"),
    [
        ("r = torch.sin(x)", torch.sin),
        ("r = F.softmax(x, dim=0)", F.softmax),
        ("r = F.pdist(x)", torch.pdist),
        ("r = x.sum()", Tensor.sum),
        ("r = x.T", Tensor.T.__get__),
        ("r = x.data", Tensor.data.__get__),
        ("r = x.real", Tensor.real.__get__),
        ("r = x.requires_grad_()", Tensor.requires_grad_),
        ("r = p + x", Tensor.add),
        ("r = 2 - x", Tensor.__rsub__),
        ("r = x == 1", Tensor.__eq__),
        ("r = -x", Tensor.neg),
        ("r = p; r *= x", Tensor.mul_),
        ("r = x[0]", Tensor.__getitem__),
        ("r = p[:, i]", Tensor.__getitem__),
        ("p[:] = r = x", Tensor.__setitem__),
        ("r = x; x.grad = p", Tensor.grad.__set__),
        ("r = x; len(x)", Tensor.__len__),
        ("r = x; repr(x)", Tensor.__repr__),
        ("r = torch.cat([p, x])", torch.cat),
        ("r = torch.add(p, p, out=x)", torch.add),
        ("r = x.max(0).indices", Tensor.max),
        ("r = x.new_tensor([1])", Tensor.new_tensor),
        ("r = nn.init.normal_(x)", nn.init.normal_),
        ("r = copy.deepcopy(x)", Tensor.__deepcopy__),
        ("r = pickle.loads(pickle.dumps(x))", Tensor.__reduce_ex__),
    ],
)
def test_each_form_of_call_is_offered_once_and_keeps_the_class(code, func):
    for _ in range(2):  # the second finds a remembered binding
        names = {"p": torch.ones(2, 2), "x": Logged(torch.ones(2, 2)), "i": Logged(torch.tensor([0]))}
        calls.clear()
        exec(code, globals(), names)
        assert calls[0] == func
        assert calls.count(func) == 1
        assert type(names["r"]) is Logged


def test_gradients_flow_through_a_subclass():
    x = torch.ones(2, requires_grad=True)
    (x.as_subclass(Plain) * 3).sum().backward()
    assert (type(x.grad), x.grad.tolist()) == (Tensor, [3, 3])
    assert type(torch.autograd.grad(Plain(x).sum(), x)[0]) is Plain
    with pytest.raises(TypeError, match="as_subclass: expected a subclass of Tensor, got int"):
        x.as_subclass(int)


def test_a_subclass_is_asked_before_its_base_and_strangers_decline():
    class Derived(Plain):
        pass

    x = torch.ones(1)
    assert type(Plain(x) + Derived(x)) is Derived
    with pytest.raises(TypeError, match=r"add: .*NotImplemented from \[Plain, Logged\]"):
        Plain(x) + Logged(x)


def test_objects_that_are_no_tensors():
    x, duck = torch.ones(1), Duck()
    assert torch.sum(duck, dim=0) == (torch.sum, (duck,), {"dim": 0})
    assert torch.stack([x, duck])[0] is torch.stack
    assert (x @ duck)[0] is Tensor.matmul
    assert x + Shy() == "reflected"
    with pytest.raises(TypeError, match="Shy"):
        torch.sin(Shy())
    x += duck
    assert x[0] is Tensor.add_


def test_parameters():
    class Tagged(nn.Parameter):
        pass

    assert type(Tagged(torch.ones(1)) * 2) is type(nn.Buffer(torch.ones(1)) * 2) is Tensor
    layer = nn.Linear(2, 2)
    layer.weight, layer.scale = nn.Parameter(Plain(torch.ones(2, 2))), nn.Buffer(Plain(torch.ones(1)))
    layer = copy.deepcopy(layer)
    assert [type(t) for t in (*layer.parameters(), *layer.buffers())] == [Plain, nn.Parameter, Plain]
    assert isinstance(layer.weight, nn.Parameter)
    assert not isinstance(layer.weight, Tagged)
    layer(torch.ones(2)).sum().backward()
    torch.optim.SGD(layer.parameters(), lr=1).step()
    assert layer.weight.tolist() == [[0, 0], [0, 0]]


def test_torch_dispatch_is_refused():
    class Inner(Tensor):
        @classmethod
        def __torch_dispatch__(cls, func, types, args=(), kwargs=None):
            return None

    x = Inner(torch.ones(2))
    assert (x.shape, x.dim()) == ((2,), 1)
    for use in (torch.sin, lambda x: x + 1, lambda x: x[0], lambda x: torch.cat([torch.ones(1), x])):
        with pytest.raises(NotImplementedError, match="__torch_dispatch__"):
            use(x)


def test_modes_nest_and_belong_to_a_thread():
    with Trace() as outer:
        x = torch.tensor([1.0])
        with Trace() as inner:
            assert (x + torch.ones(1)).shape == (1,)
            thread = threading.Thread(target=torch.zeros, args=(1,))
            thread.start()
            thread.join()
            with pytest.raises(IndexError):
                x.size(3)
        x.exp()
    x.log()
    assert inner.seen == [torch.ones, Tensor.add, Tensor.shape.__get__, Tensor.size]
    assert outer.seen == [torch.tensor, *inner.seen, Tensor.exp]


def test_disabling():
    x = Plain(torch.ones(1))
    with Trace() as trace:
        with torch._C.DisableTorchFunctionSubclass():
            assert type(x.sin()) is Tensor
        with torch._C.DisableTorchFunction():
            assert type(x.cos()) is Tensor
    assert trace.seen == [Tensor.sin]
    assert type(x.sin()) is Plain


def test_a_checkpoint_is_run_again_under_the_modes_that_it_met():
    class Swap(overrides.TorchFunctionMode):
        def __torch_function__(self, func, types, args=(), kwargs=None):
            return (torch.exp if func is torch.sin else func)(*args, **(kwargs or {}))

    x = torch.zeros(1, requires_grad=True)
    with Swap():
        y = checkpoint(lambda x: torch.sin(x * 2) ** 2, x, use_reentrant=False)
    y.backward()
    assert x.grad.item() == 4


def test_functions_of_ones_own():
    @overrides.wrap_torch_function(lambda x, factor: [x])
    def scaled(x, factor):
        return x * factor

    duck = Duck()
    assert scaled(duck, factor=2) == (scaled, (duck,), {"factor": 2})
    assert type(scaled(Plain(torch.ones(1)), 2)) is Plain
    assert not overrides.has_torch_function([torch.ones(1), nn.Parameter(), None])
    assert overrides.has_torch_function_variadic(1, duck)
    assert [overrides.is_tensor_like(x) for x in (duck, torch.ones(1), 1)] == [True, True, False]


def test_a_function_written_as_those_of_nn_functional_are():
    def double(x):
        if F.has_torch_function_unary(x):
            return F.handle_torch_function(double, (x,), x)
        return x * 2

    duck, one = Duck(), torch.ones(1)
    assert double(duck) == (double, (duck,), {}) and double(one).item() == 2
    assert F.has_torch_function([one, duck]) and not F.has_torch_function_variadic(one, None)


def test_the_catalogue():
    names = [overrides.resolve_name(f) for f in (torch.linalg.inv, F.relu, Tensor.T.__get__, len)]
    assert names == ["torch.linalg.inv", "torch.nn.functional.relu", "torch.Tensor.T.__get__", None]
    assert [overrides.is_tensor_method_or_property(f) for f in (Tensor.add, torch.add)] == [True, False]
    assert torch.sin in overrides.get_overridable_functions()[torch]
    assert {torch.ones, Tensor.as_subclass} <= overrides.get_ignored_functions()
    assert Tensor.grad.__get__ in overrides.get_default_nowrap_functions()


def test_builtins_describe_themselves():
    assert str(inspect.signature(F.linear)) == "(input, weight, bias=None, *, out=None)"
    assert (F.linear.__module__, torch.tensor.__module__) == ("rtensor.nn.functional", "rtensor")
    assert pickle.loads(pickle.dumps(torch.tensor)) is torch.tensor


def test_named_results_can_be_rebuilt_from_their_items():
    result = torch.ones(2).max(0)
    assert type(result)(item + 1 for item in result).indices.item() == 1


def test_a_handler_gets_the_options_of_a_layers_function_by_keyword():
    class Echo:
        @classmethod
        def __torch_function__(cls, func, types, args=(), kwargs=None):
            return args, kwargs

    x = Echo()
    assert F.softmax(x, 0) == ((x,), {"dim": 0, "dtype": None})
    assert F.dropout(input=x, p=0.1) == ((x,), {"p": 0.1, "training": True, "inplace": False})
    assert F.linear(x, x, None) == ((x, x, None), {})
