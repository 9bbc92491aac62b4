import pytest

import rtensor
from rtensor.testing import assert_close


def test_dimensions_in_and_out():
    a, b = rtensor.randn(3, 4, 5), rtensor.randn(5, 2)
    assert_close(rtensor.vmap(rtensor.mm, (1, None), -1)(a, b), (a @ b).movedim(1, -1))


def test_trees_and_keywords():
    x, y = rtensor.randn(3, 2), rtensor.randn(2, 3)

    def f(pair, scale):
        return {"sum": (pair["x"] + pair["y"]) * scale, "rest": (pair["x"], y)}

    result = rtensor.vmap(f, ({"y": 1, "x": 0},), {"sum": 0, "rest": (1, None)})({"x": x, "y": y}, scale=2)
    assert_close(result, {"sum": 2 * (x + y.T), "rest": (x.T, y)})


def test_nested_maps_may_index_a_captured_tensor():
    groups, places = rtensor.tensor([0, 0, 1, 2, 2]), rtensor.arange(5)
    same_group = rtensor.vmap(rtensor.vmap(lambda i, j: groups[i] == groups[j], (None, 0)), (0, None))
    assert_close(same_group(places, places), groups[:, None] == groups)


def test_gradients():
    x = rtensor.randn(4, 3, dtype=rtensor.float64, requires_grad=True)
    assert rtensor.autograd.gradcheck(rtensor.vmap(lambda row: row.outer(row.sin())), x)


def test_an_empty_batch():
    assert rtensor.vmap(lambda row: row.outer(row))(rtensor.ones(0, 3)).shape == (0, 3, 3)


def test_randomness():
    same, different = (rtensor.vmap(rtensor.rand_like, randomness=kind) for kind in ("same", "different"))
    assert len(same(rtensor.zeros(4)).unique()) == 1
    assert len(different(rtensor.zeros(4)).unique()) == 4
    with pytest.raises(RuntimeError, match="randomness"):
        rtensor.vmap(rtensor.rand_like)(rtensor.zeros(4))


@pytest.mark.parametrize(
    ("function", "options", "message"),
    [
        (rtensor.add, {"in_dims": (0, 1)}, "one size"),
        (rtensor.add, {"in_dims": 2}, "dimension 2"),
        (rtensor.add, {"in_dims": (0,)}, "structure"),
        (rtensor.add, {"in_dims": None}, "one size"),
        (rtensor.add, {"out_dims": None}, "whole batch"),
        (lambda a, b: 1, {}, "returns Tensors"),
    ],
)
def test_misuse(function, options, message):
    x = rtensor.arange(6.0).view(2, 3)
    with pytest.raises(ValueError, match=message):
        rtensor.vmap(function, **options)(x, x)
