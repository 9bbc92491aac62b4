"""PyTorch's other spellings of operators, the rarer members of `Tensor`, and the float8 dtypes."""

import io

import pytest
import torch
from both import agree, noise

import rtensor

pytestmark = pytest.mark.filterwarnings("ignore")

CALLS = """
t.alias_copy(x.T), t.detach_copy(x), t.as_strided_copy(x, (2, 2), (1, 2), 1), t.diagonal_copy(x, 1)
t.expand_copy(x, (2, 3, 4)), t.permute_copy(x, (1, 0)), t.select_copy(x, 1, 2), t.slice_copy(x, 1, 1, 4, 2)
t.squeeze_copy(x[None]), t.t_copy(x), t.t_copy(x).stride(), t.transpose_copy(x, 0, 1), t.unfold_copy(x, 1, 2, 1)
t.unsqueeze_copy(x, 1), t.view_copy(x, (2, 6)), t.view_copy(x, t.int32), t.view_as_real_copy(x.cfloat())
t.view_as_complex_copy(x.view(6, 2)), t.split_copy(x, 2), t.split_with_sizes_copy(x, [1, 2]), t.unbind_copy(x)
t.rsub(x, y, alpha=2), t.rsub(x, 2, 3), t.msort(x), x.msort(), t.fill(x, 2), x.resolve_neg(), t.resolve_neg(x)
x.chalf().cfloat(), x.__rdiv__(2), t.unsafe_chunk(x, 2), x.unsafe_chunk(3, 1), t.constant_pad_nd(x, [1, -1], 2.5)
x.new_empty_strided((2, 3), (1, 4)).stride(), t.empty_permuted((2, 3, 4), (2, 0, 1)).stride()
t.as_strided_(x, (2, 2), (1, 2)), x, y.as_strided_((3,), (2,), 1), y
t.slice_inverse(x[1:], x, 0, 1), x[:, :2].slice_inverse(x, 1, 0, 2), x.double().float_power_(2)
t.is_nonzero(x[0, 0]), x[0, 0].is_nonzero(), t.is_same_size(x, y), x.is_same_size(y[0])
t.is_neg(x), x.is_neg(), t.is_inference(x), x.is_inference(), t.is_distributed(x), x.is_distributed()
t.range(1, 4), t.range(0, 1, 0.3), t.range(5, 1, -2, dtype=t.int64), t.arange(3.1, dtype=t.int64)
t.from_dlpack(t.to_dlpack(x)), t.typename(3), t.typename(x).split(".")[1], t.typename(pytest.approx)
t.legacy_contiguous_format == t.contiguous_format, t.tensor(True).sum_to_size(())
t.addr(x, x[:, 0] * t.nan, y[0], alpha=0)
t.add(x, 2, y), x.sub(2, y), x.addcmul(2, y, y), t.addcdiv(x, 2, y, y), x.add_(2, y), (x @ x.T).addmm_(2, 3, x, y.T)
t.max(x, out=t.empty(())), t.min(x, out=t.empty(())), t.nonzero(x > 0, as_tuple=False, out=t.empty(0).long())
t.slice_scatter(x, y[:1], 0, 0, 1, out=t.empty(0)), t.threshold(x, 0, 2, out=t.empty(0)), t.hardshrink(x, out=y)
[f(x, out=t.empty(0)) for f in (F.normalize, F.gelu, F.softplus, F.logsigmoid, F.softshrink)]
F.linear(x, y, out=t.empty(0)), F.avg_pool2d(image, 2, out=t.empty(0)), F.avg_pool3d(image, 2, out=t.empty(0))
(t.unbind_copy(x, out=(outs := [t.empty(4) for _ in x])), outs)[1]
[(f(z := x.clone()), z) for f in (F.relu_, F.elu_, F.celu_, F.selu_, F.hardtanh_, F.leaky_relu_, F.rrelu_)]
t.celu_(x, 2), t.selu_(x), t.threshold_(x, 0, 3), F.threshold_(y, 0, 2), t.rrelu(y), t.rrelu_(x), F.elu_(y - 3, 2, 3, 4)
[f(image, 0.5, False) for f in (t.alpha_dropout, t.feature_dropout, t.feature_alpha_dropout)]
[(f(z := image.clone(), 1.0, True), z) for f in (t.dropout_, t.alpha_dropout_, t.feature_dropout_)]
t.feature_alpha_dropout_(image, 1.0, True), t.native_dropout(x, 0.5, False), t.native_dropout(x, 1.0, True)
t.embedding(x, rows), t.embedding_renorm_(y, rows[:2], 0.5, 2), y
t.embedding_bag(x, rows, t.tensor([0, 1, 1]))[0], t.embedding_bag(x, rows, t.tensor([0, 1, 1]), mode=1)
t.embedding_bag(x, rows, t.tensor([0, 1, 1]), mode=2)
t.instance_norm(image, None, None, None, None, True, 0.1, 1e-5, False), t.adaptive_max_pool1d(x, 2)
t.native_layer_norm(image, (4, 5), None, None, 1e-5), t.native_group_norm(image, y[0], y[1], 2, 4, 20, 2, 1e-5)
t.grid_sampler(image, image[..., :2], 2, 1, True), t.grid_sampler_2d(image, image[..., :2], 0, 2, False)
t.grid_sampler_3d(image[None], image[None, ..., :3], 0, 0, False)
t.affine_grid_generator(x[None], [1, 1, 2, 2, 2], True)
t.kl_div(x, y.abs()), t.hinge_embedding_loss(x, y.sign(), 2, 1), t.binary_cross_entropy_with_logits(x, y.sigmoid())
t.cosine_embedding_loss(x, y, x[:, 0].sign()), t.triplet_margin_loss(x, y, x + 1, reduction=2)
t.ctc_loss(x[:, None].log_softmax(2), t.tensor([[1, 2]]), [3], [2])
F.adaptive_max_pool1d_with_indices(x, 2), F.adaptive_max_pool2d_with_indices(image, 2)
F.adaptive_max_pool3d_with_indices(image, 2), F.upsample(image, 7), F.upsample_nearest(image, scale_factor=2)
F.upsample_bilinear(image, (3, 7))
[f(x, y, *old) for f in (F.mse_loss, F.l1_loss, F.smooth_l1_loss) for old in ([False], [True, False], [None, True])]
[f(x, rows[:3], None, False, 2) for f in (F.cross_entropy, F.nll_loss)], F.kl_div(x, y.abs(), None, None, "batchmean")
[f(x, y, reduction=r, weight=y.abs()) for f in (F.mse_loss, F.l1_loss, F.huber_loss) for r in ("mean", "none")]
F.binary_cross_entropy_with_logits(x, y.sigmoid(), None, None, False, "sum", y[0]), F.soft_margin_loss(x, y, False)
t.nn.MSELoss(False)(x, y), t.nn.CrossEntropyLoss(None, None, 2, False)(x, rows[:3]), t.nn.L1Loss(reduce=False)(x, y)
x.apply_(abs), x.map_(y[0], max), x.map2_(y, y, lambda a, b, c: a * b + c)
x.T.dim_order(), image.permute(2, 0, 3, 1).dim_order(), image.contiguous(memory_format=t.channels_last).dim_order()
x.is_mps, x.is_xpu, x.is_xla, x.is_ipu, x.is_mtia, x.is_maia, x.is_vulkan, x.is_nested, x.volatile, x.name
x.const_data_ptr() == x.data_ptr(), x.storage_type().__name__, x.grad_dtype == x.dtype, x.module_load(y), x
x.resize(2, 6), x.resize_as(y.T), x.output_nr, (x.requires_grad_() * 2).output_nr
t._foreach_add([x, y], [y, x], alpha=2), t._foreach_mul([x, y], [2, 3]), t._foreach_norm([x, y]), t._foreach_max([x])
t._foreach_addcmul([x], [y], [y], t.tensor([2.0])), t._foreach_maximum([x], 0), t._foreach_lerp([x], [y], 0.25)
t._foreach_addcdiv_([x], [y], [y], value=2), t._foreach_sigmoid_([x]), t._foreach_zero_([y]), x, y
"""


@pytest.mark.parametrize("call", CALLS.strip().splitlines())
def test_call(call):
    def program(t):
        tensors = {"x": noise(t, 3, 4), "y": noise(t, 3, 4, seed=1), "image": noise(t, 2, 4, 4, 5)}
        return eval(call, {"t": t, "F": t.nn.functional, "pytest": pytest, "rows": t.tensor([2, 0, 1, 1]), **tensors})

    agree(program)


@pytest.mark.parametrize("library", [rtensor, torch])
def test_refusals(library):
    x = library.eye(2)
    for call in x.eig, x.symeig, lambda: x.lstsq(x), lambda: x.solve(x), lambda: x.reinforce(1):
        with pytest.raises(RuntimeError, match="removed"):
            call()
    for call in lambda: x.record_stream(None), lambda: x.float_power_(2), lambda: x[:1].dim_order(ambiguity_check=True):
        with pytest.raises(RuntimeError):
            call()


@pytest.mark.parametrize("name", ["e4m3fn", "e4m3fnuz", "e5m2", "e5m2fnuz", "e8m0fnu"])
def test_float8(name):
    def program(t):
        dtype = getattr(t, f"float8_{name}")
        # Every sign, exponent and leading fraction, with both neighbours.
        x = ((t.arange(-(2**15), 2**15) << 16)[:, None] + t.tensor([0, 1, 0xFFFF])).int().view(t.float32)
        limits = [getattr(t.finfo(dtype), limit) for limit in ("min", "max", "tiny", "bits", "resolution")]
        return x.to(dtype).view(t.uint8), t.arange(256).byte().view(dtype).double(), limits

    agree(program, 0)
    for source, target in (torch, rtensor), (rtensor, torch):
        x, file = source.tensor([1.0, 4]).to(getattr(source, f"float8_{name}")), io.BytesIO()
        source.save(x, file)
        for copy in target.load(io.BytesIO(file.getvalue())), target.from_dlpack(x):
            assert (copy.dtype, copy.tolist()) == (getattr(target, f"float8_{name}"), [1, 4])
