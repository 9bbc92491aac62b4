"""PyTorch's lesser-known helpers, on which libraries for probability, graphs and audio are built."""

import copy

import pytest

import rtensor
import rtensor.nn.functional as F
from rtensor.distributions.multivariate_normal import _precision_to_scale_tril
from rtensor.distributions.transforms import _clipped_sigmoid
from rtensor.nn.utils._named_member_accessor import swap_tensor
from rtensor.utils import _pytree
from rtensor.utils._contextlib import _DecoratorContextManager
from rtensor.utils.weak import WeakIdKeyDictionary


@pytest.mark.parametrize("dtype", [rtensor.int32, rtensor.int64])
def test_row_indices_are_compressed_and_expanded(dtype):
    rows, columns = rtensor.tensor([[1, 1, 3], [0, 2, 1]], dtype=dtype)
    starts = rtensor._convert_indices_from_coo_to_csr(rows, 5, out_int32=dtype == rtensor.int32)
    assert (starts.tolist(), starts.dtype) == ([0, 0, 2, 2, 3, 3], dtype)
    assert rtensor._convert_indices_from_csr_to_coo(starts, columns).tolist() == [[1, 1, 3], [0, 2, 1]]
    assert rtensor._convert_indices_from_csr_to_coo(starts, columns, transpose=True)[0].tolist() == [0, 2, 1]


def test_a_weak_dictionary_knows_tensors_by_identity():
    first, second = rtensor.ones(2), rtensor.ones(2)
    table = WeakIdKeyDictionary([(first, "a"), (second, "b")])
    assert (table[first], table[second], rtensor.ones(2) in table) == ("a", "b", False)
    copied = copy.deepcopy(table)
    assert copied == table
    del first
    assert list(table.values()) == list(copied.values()) == ["b"]
    assert table.pop(second) == "b"
    assert (len(table), len(copied)) == (0, 1)


def test_a_decorating_context_is_left_while_a_generator_is_suspended():
    entered = []

    class Noting(_DecoratorContextManager):
        def __enter__(self):
            entered.append(self)

        def __exit__(self, *exception):
            entered.pop()

    @Noting()
    def depths():
        yield len(entered)
        yield len(entered)

    assert [(inside, len(entered)) for inside in depths()] == [(1, 0), (1, 0)]


def test_a_parameter_is_swapped_for_a_plain_tensor():
    layer, zeros = rtensor.nn.Linear(2, 2), rtensor.zeros(2, 2)
    weight = layer.weight
    assert swap_tensor(layer, "weight", zeros) is weight
    assert layer(rtensor.ones(2)).equal(layer.bias)
    with pytest.raises(AttributeError, match="other"):
        swap_tensor(layer, "other", zeros)
    swap_tensor(layer, "other", swap_tensor(layer, "other", zeros, allow_missing=True))
    assert not hasattr(layer, "other")


def test_a_size_is_a_container_and_a_result_is_a_structure():
    doubled = _pytree.tree_map(lambda size: 2 * size, rtensor.Size([1, 2]))
    assert (type(doubled), doubled) == (rtensor.Size, (2, 4))
    assert _pytree.is_structseq_instance(rtensor.ones(2).max(0))
    assert not _pytree.is_structseq_instance((1, 2))


def test_a_bool_mask_becomes_one_to_add():
    mask = F._canonical_mask(rtensor.tensor([True, False]), "mask", F._none_or_dtype(None), "", rtensor.float64)
    assert (mask.tolist(), mask.dtype) == ([-rtensor.inf, 0], rtensor.float64)


def test_the_helpers_of_distributions():
    precision = rtensor.tensor([[2.0, 0.5], [0.5, 1.0]])
    rtensor.testing.assert_close(_precision_to_scale_tril(precision), rtensor.linalg.cholesky(precision.inverse()))
    low, high = _clipped_sigmoid(rtensor.tensor([-200.0, 200.0])).tolist()
    assert 0 < low < high < 1


def test_a_tensor_and_its_view_have_different_handles():
    layer = rtensor.nn.Linear(1, 1)
    assert layer.weight._cdata == next(layer.parameters())._cdata != layer.weight.detach()._cdata


def test_a_function_may_name_its_rule_vjp_and_save_for_forward_mode():
    class Square(rtensor.autograd.Function):
        @staticmethod
        def forward(ctx, x):
            ctx.save_for_backward(x)
            ctx.save_for_forward(x + 1)
            return x * x

        @staticmethod
        def vjp(ctx, grad):
            return 2 * ctx.saved_variables[0] * grad

    x = rtensor.tensor(3.0, requires_grad=True)
    assert rtensor.autograd.grad(Square.apply(x), x)[0] == 6


def test_a_queued_callback_sees_the_finished_gradients():
    queue, seen = rtensor.autograd.Variable._execution_engine.queue_callback, []
    x = rtensor.ones(1, requires_grad=True)
    y = x * 2
    y.register_hook(lambda grad: queue(lambda: queue(lambda: seen.append(x.grad.item()))))
    y.backward()
    assert seen == [2]
    with pytest.raises(RuntimeError, match="outside"):
        queue(print)


def test_a_loader_starts_without_its_reset(monkeypatch):
    monkeypatch.setattr(rtensor.utils.data.dataloader._BaseDataLoaderIter, "_reset", lambda *args, **kwargs: None)
    assert [batch.tolist() for batch in rtensor.utils.data.DataLoader([1, 2, 3], 2)] == [[1, 2], [3]]
