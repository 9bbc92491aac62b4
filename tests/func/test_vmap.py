import pytest

import rtensor
from rtensor import nn, vmap
from rtensor.nn import functional as F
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


def f64(*shape, requires_grad=False):
    return rtensor.randn(shape, dtype=rtensor.float64, requires_grad=requires_grad)


def looped(function, *batches):
    return rtensor.stack([function(*row) for row in zip(*batches, strict=True)])


def test_the_function_runs_once_for_each_chunk():
    shapes, x = [], f64(5, 2)
    assert_close(vmap(lambda row: shapes.append(row.shape) or 2 * row, chunk_size=2)(x), 2 * x)
    assert shapes == [(2,)] * 3


def test_chunks_draw_alike_or_apart():
    for randomness, count in ("same", 1), ("different", 5):
        draws = vmap(lambda x: x + rtensor.rand(()), randomness=randomness, chunk_size=2)(rtensor.zeros(5))
        assert len(draws.unique()) == count


def test_each_level_has_its_own_randomness():
    inner = vmap(lambda x: x + rtensor.rand(()), randomness="same")
    draws = vmap(inner, randomness="different")(rtensor.zeros(3, 4))
    assert len(draws.unique()) == len(draws[:, 0].unique()) == 3


@pytest.mark.parametrize(
    "draw",
    [
        lambda: rtensor.randperm(20),
        lambda: F.dropout(rtensor.ones(40)),
        lambda: rtensor.poisson(rtensor.full((20,), 30.0)),
        lambda: rtensor.multinomial(rtensor.ones(20), 10),
        lambda: rtensor.distributions.Laplace(0.0, 1.0).sample([20]),
        lambda: rtensor.distributions.Gamma(2.0, 1.0).sample([20]),
    ],
)
def test_samples_with_shared_parameters_draw_for_themselves(draw):
    assert len(vmap(lambda _: draw(), randomness="different")(rtensor.zeros(3)).unique(dim=0)) == 3


def test_a_write_reaches_the_input_and_its_history():
    x = f64(3, 2, requires_grad=True)
    hidden = x * 1
    vmap(rtensor.relu_, 1)(hidden)
    assert_close(hidden, x.relu())
    assert_close(rtensor.autograd.grad(hidden.sum(), x)[0], (x > 0).double())


def test_a_write_to_a_leaf_is_refused_before_it_happens():
    x = f64(3, 2, requires_grad=True)
    before = x.detach().clone()
    with pytest.raises(RuntimeError, match="a leaf that requires grad"):
        vmap(rtensor.relu_)(x)
    assert_close(x, before)


@pytest.mark.parametrize("changed", ["input", "result"])
def test_saved_values_are_watched_from_outside(changed):
    x = f64(3, 2, requires_grad=True) * 1
    y = vmap(rtensor.sin if changed == "input" else rtensor.exp)(x)
    (x if changed == "input" else y).add_(1)
    with pytest.raises(RuntimeError, match="modified by an inplace"):
        y.sum().backward()


def test_overlapping_parts_of_a_sample():
    def shift(row):
        row = row.clone()
        row[:3] += row[3:]
        return row.index_put((rtensor.tensor([0]),), row[5])

    assert_close(vmap(shift)(x := f64(4, 6)), looped(shift, x))


def test_masks_and_positions_that_differ_by_sample():
    def edit(row, at):
        row = row.clone()
        row[row > 0] = row[at]
        row[at] = 7
        return row.masked_scatter(row < 0, rtensor.arange(5.0).double()) + F.one_hot(at, 5)

    x, places = f64(4, 5), rtensor.tensor([0, 4, 2, 2])
    assert_close(vmap(edit)(x, places), looped(edit, x, places))


def test_spaced_points_between_batched_ends():
    ends = f64(3)
    for function in (lambda end: rtensor.linspace(0, end, 5)), (lambda end: rtensor.logspace(end, 1, 4, 2)):
        assert_close(vmap(function)(ends), looped(function, ends))


def test_a_sparse_matrix_by_batched_factors():
    matrix, x, before = f64(4, 3).relu(), f64(5, 3, 2), rtensor._C._count_vmap_loops()
    assert_close(vmap(lambda x: rtensor.sparse.mm(matrix.to_sparse(), x))(x), matrix @ x)
    assert rtensor._C._count_vmap_loops() == before


@pytest.mark.parametrize(
    ("layer", "shape"),
    [
        (lambda: nn.Linear(3, 2), (3,)),
        (lambda: nn.Conv2d(2, 4, 2, groups=2), (2, 2, 3, 3)),
        (lambda: nn.ConvTranspose1d(2, 3, 2), (2, 4)),
        (lambda: nn.TransformerEncoderLayer(4, 2, 3, dropout=0), (3, 4)),
    ],
)
def test_a_shared_layer_under_nested_maps_and_two_backward_passes(layer, shape):
    module, x = layer().double(), f64(2, 3, *shape)

    def penalty(y):
        first = rtensor.autograd.grad(y.sin().sum(), module.parameters(), create_graph=True)
        return first, rtensor.autograd.grad(sum(part.square().sum() for part in first), module.parameters())

    assert_close(penalty(vmap(vmap(module))(x)), penalty(looped(module, x.flatten(0, 1))))


def test_a_shared_weight_gets_no_gradient_for_each_sample():
    """Those would take 320 GB."""
    weight = rtensor.zeros(100_000, 8, requires_grad=True)
    vmap(lambda at: weight[at])(rtensor.zeros(100_000, dtype=rtensor.long)).sum().backward()
    assert weight.grad[0, 0] == 100_000


def test_a_batched_tensor_prints_its_samples():
    texts = []
    vmap(lambda x: texts.append(repr(x)) or x)(rtensor.tensor([1, 2]))
    assert texts == ["batched([1, 2])"]


@pytest.mark.parametrize(
    ("function", "advice"),
    [
        (lambda x: x if x.sum() > 0 else -x, "where"),
        (lambda x: x.tolist(), "outside vmap"),
        (lambda x: x.numpy(), "outside vmap"),
        (lambda x: x.data_ptr(), "outside vmap"),
        (lambda x: x[x > 0], "keep the shape fixed"),
        (lambda x: rtensor.zeros(2).add_(x), "new_zeros"),
        (lambda x: rtensor.zeros(3, 2)[0].copy_(x), "out-of-place"),
        (lambda x: nn.BatchNorm1d(1)(x[:, None]), "replace_all_batch_norm_modules_"),
        (lambda x: x.clone().share_memory_(), "outside vmap"),
        (lambda x: (x @ (leaf := rtensor.ones(2, requires_grad=True))).backward() or leaf, "use func.grad"),
    ],
)
def test_misuse_inside_says_what_to_do(function, advice):
    with pytest.raises(RuntimeError, match=advice):
        vmap(function)(rtensor.randn(3, 2))


def test_a_refused_write_changes_nothing():
    total = rtensor.zeros(2)
    with pytest.raises(RuntimeError):
        vmap(total.add_)(rtensor.ones(3, 2))
    assert (total.tolist(), total._version) == ([0, 0], 0)


@pytest.mark.parametrize("use", [rtensor.sin, rtensor.sum, rtensor.Tensor.item, rtensor.Tensor.backward])
def test_an_escaped_tensor_is_refused(use):
    kept = []
    vmap(lambda x: kept.append(x.sin()) or x)(f64(3, requires_grad=True))
    with pytest.raises(RuntimeError, match=r"escaped.*return it"):
        use(kept[0])
