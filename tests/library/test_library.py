"""Custom operators, and ATen's names."""

import pytest

import rtensor as rt
from rtensor import Tensor, library


def test_a_custom_operator_has_its_gradient_and_shape_rule():
    @library.custom_op("tests::power", mutates_args=())
    def power(x: Tensor, n: int = 3) -> Tensor:
        return rt.from_numpy(x.numpy() ** n)

    x = rt.tensor([2.0], dtype=rt.float64, requires_grad=True)
    with pytest.raises(RuntimeError, match="register_autograd"):
        power(x).backward()
    with pytest.raises(NotImplementedError, match="register_fake"):
        power(x.to("meta"))
    with pytest.raises(RuntimeError, match="str for 'n'"):
        rt.ops.tests.power(x, "a")

    def setup(ctx, inputs, output):
        ctx.save_for_backward(inputs[0])
        ctx.n = inputs[1]

    power.register_autograd(lambda ctx, g: g * ctx.n * power(*ctx.saved_tensors, ctx.n - 1), setup_context=setup)
    power.register_fake(lambda x, n: rt.empty_like(x))
    assert rt.autograd.gradcheck(power, x) and rt.autograd.gradgradcheck(power, x) and power(x.to("meta")).is_meta
    power.register_kernel("cpu", lambda x, n: x * 0)
    assert rt.ops.tests.power.default(x).item() == 0


def test_writes_and_aliases_cannot_corrupt_a_gradient():
    @library.custom_op("tests::clear", mutates_args=["x"])
    def clear(x: Tensor) -> None:
        x.numpy()[:] = 0

    @library.custom_op("tests::same", mutates_args=())
    def same(x: Tensor) -> Tensor:
        return x[:]

    x, weight = rt.ones(1), rt.ones(1, requires_grad=True)
    y = x * weight
    clear(x)
    for call, message in (y.backward, "modified"), (lambda: clear(weight), "no_grad"), (lambda: same(x), "clone"):
        with pytest.raises(RuntimeError, match=message):
            call()
    assert weight.item() == 1


def test_a_library_takes_back_what_it_defined():
    with library.Library("tests", "FRAGMENT") as lib:
        lib.define("twice(Tensor x, int[2] n=2) -> Tensor")
        lib.impl("twice", lambda x, n: x * n[1], "CPU")
        assert rt.ops.tests.twice(rt.ones(1)).item() == 2
        with pytest.raises(RuntimeError, match="defined already"):
            lib.define("twice(Tensor x) -> Tensor")
    assert not hasattr(rt.ops.tests, "twice")


def test_aten_chooses_by_type():
    aten, x = rt.ops.aten, rt.tensor([[1.0, 4], [3, 2]])
    assert aten.max(x).item() == 4 and aten.max(x, 0)[1].tolist() == [1, 0] and rt.equal(aten.max(x, -x), x)
    assert aten.add.Scalar(x, 2, 3)[0, 0] == 7 and aten.mse_loss(x, x + 1, 2).item() == 4
    assert aten.embedding(x, rt.tensor([1])).tolist() == aten.slice.Tensor(x, 0, 1).tolist() == [[3, 2]]
    assert aten.add.out(x, x, out=(out := rt.empty(2, 2))) is out
    assert "dim_IntList" in aten.sum.overloads() and not hasattr(aten, "nothing") and not hasattr(aten.sum, "nothing")
    with pytest.raises(RuntimeError, match="expected"):
        aten.sum.default(x, [0])


def test_atens_assertions_check_their_arguments() -> None:
    aten, matrix = rt.ops.aten, rt.ones(2, 3)
    aten._assert_async.default(rt.tensor(1))
    aten._assert_scalar.default(True, "unused")
    aten._assert_tensor_metadata.default(matrix, [2, 3], [3, 1], rt.float32, device="cpu", layout=rt.strided)
    aten.sym_constrain_range.default(-1, max=-1)
    with pytest.raises(RuntimeError, match="my words"):
        aten._assert_async.msg(rt.tensor(0), "my words")
    with pytest.raises(RuntimeError, match="my words"):
        aten._assert_scalar(0, "my words")
    with pytest.raises(RuntimeError, match=r"expected the stride \(1, 2\), got \(3, 1\)"):
        aten._assert_tensor_metadata(matrix, stride=[1, 2])
    with pytest.raises(RuntimeError, match="from 0 to None, got -1"):
        aten.sym_constrain_range_for_size(-1)


def test_atens_private_operators():
    aten, x = rt.ops.aten, rt.arange(6.0).view(2, 3).requires_grad_()
    assert aten.alias(x).data_ptr() == x.data_ptr() and aten._unsafe_view(x, [3, 2]).shape == (3, 2)
    assert aten._local_scalar_dense(x[1, 1]) == 4
    assert rt.equal(aten._softmax(x, 1, False), x.softmax(1))
    assert rt.equal(aten._log_softmax(x.half(), 0, True), x.log_softmax(0))
    assert aten._to_copy(x).data_ptr() != x.data_ptr() and aten._to_copy(x, dtype=rt.float64).dtype is rt.float64
    with pytest.raises(RuntimeError, match="expected the tensor's own layout"):
        aten._to_copy(x, layout=rt.sparse_coo)
    swap = rt.eye(2).flip(0)
    assert rt.equal(aten._sparse_addmm(x, swap.to_sparse(), x, beta=2, alpha=3), 2 * x + 3 * x.flip(0))
    assert rt.equal(aten._sparse_mm_reduce_impl(swap.to_sparse_csr(), x, "sum")[0], x.flip(0))
