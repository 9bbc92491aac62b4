"""The calls that test_operators_parity.py makes in both libraries."""

from dataclasses import dataclass
from itertools import product
from math import inf

import numpy as np


@dataclass(frozen=True)
class Values:
    """A tensor of the dtype under test. Any other tensor is given as a NumPy array."""

    shape: tuple[int, ...]
    low: float
    high: float
    tracked: bool = True


def real(*shape):
    return Values(shape, -4, 4)


def positive(*shape):
    return Values(shape, 0.25, 4)


def share(*shape):
    return Values(shape, 0.05, 0.95)


def fixed(*shape):
    return Values(shape, 0.05, 0.95, tracked=False)


def ints(*values):
    return np.array(values)


def calls(names, *args, **choices):
    """Each of the names, with every combination of the keywords' choices."""
    options = [dict(zip(choices, picks, strict=True)) for picks in product(*choices.values())]
    return [(name, args, kwargs) for name in names.split() for kwargs in options]


def functional(names, *args, **choices):
    return calls(" ".join(f"nn.functional.{name}" for name in names.split()), *args, **choices)


def loss(names, *args, **choices):
    return functional(names, *args, reduction=["mean", "sum", "none"], **choices)


BOTH = (False, True)
NORMS = (None, "ortho", "forward")
MATRIX, CUBE, IMAGES = real(3, 4), real(2, 4, 6), real(2, 4, 5, 7)
SIGNS, REPEATS = ints(1, -1, 1), ints([1, 1, 2], [1, 1, 2], [0, 3, 3])
BY_RANK = {1: real(2, 4, 7), 2: IMAGES, 3: real(1, 2, 4, 5, 7)}

POINTWISE = [
    calls("erfinv special.ndtri special.entr special.logit", share(3, 4)),
    calls("special.erfcx special.ndtr special.log_ndtr special.expit conj_physical isposinf isneginf isreal", MATRIX),
    calls("fmax fmin logaddexp2 dist", MATRIX, real(4)),
    calls("float_power special.xlog1py polar", positive(3, 4), positive(4)),
    calls("float_power", positive(3, 4), 2.5),
    calls("float_power", positive(), positive(4)),
    calls("float_power special.xlog1py", 2.5, positive(3, 4)),
    calls("ldexp", MATRIX, ints(1, 3, 0, 7)),
    calls("nextafter", fixed(3, 4), fixed(4)),
    calls("gcd lcm", ints(12, -18, 0, 7), ints([8], [0], [-3])),
    functional("relu6 selu silu mish hardswish hardsigmoid logsigmoid softsign tanhshrink rrelu", MATRIX),
    functional("hardtanh threshold", MATRIX, 1, 2),
    functional("leaky_relu elu celu hardshrink softshrink softplus", MATRIX, 0.7),
    functional("softplus", MATRIX, 2, 1),
    functional("gelu", MATRIX, approximate=["none", "tanh"]),
    functional("prelu", CUBE, share(4)),
    functional("glu softmin", CUBE, dim=[0, -1]),
]

ASSEMBLY = [
    *(calls("atleast_1d atleast_2d atleast_3d diagflat", x) for x in (real(), real(3), MATRIX)),
    *(calls("hstack vstack dstack column_stack atleast_2d", [x, x]) for x in (real(), real(3), MATRIX)),
    *(calls("tensor_split hsplit vsplit dsplit", CUBE, cuts) for cuts in (2, [1, 3], [3, -1, 9])),
    calls("tensor_split", CUBE, ints(1, 3), dim=[1, -1]),
    calls("meshgrid", real(2), real(3), real(), indexing=["ij", "xy"]),
    calls("cartesian_prod", real(2), real(3)),
    calls("combinations", real(4), r=[0, 1, 3, 5], with_replacement=BOTH),
    calls("repeat_interleave", MATRIX, repeats=[2, ints(3)], dim=[None, 0]),
    calls("repeat_interleave", MATRIX, ints(2, 0, 1, 3), 1, output_size=[None, 6]),
    calls("repeat_interleave", ints(2, 0, 1)),
    calls("take_along_dim", MATRIX, ints([2, 0, 1, 1]), dim=[None, 0, 1]),
    calls("unravel_index", REPEATS, (2, 3)),
    calls("tril_indices triu_indices", 3, 4, offset=[0, 2, -1, -5]),
    calls("Tensor.fill_diagonal_", fixed(7, 3), 2, wrap=BOTH),
    calls("vander", fixed(4), N=[None, 0, 3], increasing=BOTH),
    calls("linalg.vander", MATRIX, N=[None, 3]),
    calls("linalg.diagonal", CUBE, offset=[0, 1]),
    calls("tensordot", CUBE, real(4, 6, 2), dims=[2, 0, ([0, 1], [2, 0])]),
    calls("kron", MATRIX, CUBE),
    calls("addr", MATRIX, real(3), real(4), beta=[1, 0], alpha=[1, 2]),
    calls("addbmm", MATRIX, real(2, 3, 5), real(2, 5, 4), beta=[1, 0], alpha=[1, 2]),
    functional("pad", CUBE, pad=[(2, 1), (1, 0, 2, 3), (-1, 2)], mode=["constant", "reflect", "replicate", "circular"]),
    functional("pad", CUBE, (1, -2, 0, 1, 1, 0), value=[3]),
]

DATA = [
    calls("quantile nanquantile", MATRIX, 0.4, interpolation=["linear", "lower", "higher", "nearest", "midpoint"]),
    calls("quantile nanquantile", CUBE, share(3), dim=[None, 1], keepdim=BOTH),
    calls("var_mean std_mean", CUBE, dim=[None, 1, (0, 2)], correction=[0, 1], keepdim=BOTH),
    calls("cov", MATRIX, correction=[0, 1], fweights=[None, ints(1, 0, 2, 3)], aweights=[None, share(4)]),
    calls("corrcoef", MATRIX),
    calls("bincount", ints(1, 4, 1), weights=[None, fixed(3)], minlength=[0, 7]),
    calls("histc", fixed(30), 4, min=[0], max=[0, 0.5]),
    calls("renorm", CUBE, p=[1, 2, inf], dim=[0, -1], maxnorm=[3.5]),
    calls("diff", MATRIX, n=[1, 2, 5], prepend=[None, real(3, 2)], append=[None, real(3, 1)]),
    calls("trapezoid cumulative_trapezoid", MATRIX, x=[real(4), MATRIX]),
    calls("trapezoid cumulative_trapezoid", MATRIX, dx=[2.0], dim=[0, 1]),
    calls("gradient", MATRIX, spacing=[None, 2.0, [0.5, 3.0]], edge_order=[1, 2]),
    calls("gradient", MATRIX, spacing=[[ints(0, 1, 3, 7)]], dim=[1], edge_order=[1, 2]),
    calls("unique unique_consecutive", REPEATS, return_inverse=BOTH, return_counts=BOTH, dim=[None, 0, 1]),
    calls("isin", REPEATS, test_elements=[ints(3, 1)], invert=BOTH),
    calls("searchsorted", REPEATS, ints([1], [2], [3]), right=BOTH, out_int32=BOTH),
    calls("searchsorted", ints(5, 1, 3), ints(3, 0), sorter=[ints(1, 2, 0)], side=["left", "right"]),
    calls("bucketize", fixed(3, 4), np.array([0.25, 0.5]), right=BOTH),
    *(
        calls(f"fft.{name}", CUBE, n=[None, 3, 9], dim=[1, -1], norm=NORMS)
        + calls(f"fft.{name}2 fft.{name}n", CUBE, s=[None, (3, 8)], norm=NORMS)
        + calls(f"fft.{name}n", CUBE, dim=[(2, 0), (1,)])
        for name in ("fft", "ifft", "rfft", "irfft", "hfft", "ihfft")
    ),
    calls("fft.fftfreq fft.rfftfreq", n=[1, 4, 5], d=[0.5]),
    calls("fft.fftshift fft.ifftshift", real(3, 5), dim=[None, 1]),
    *(calls("blackman_window", length, periodic=BOTH) for length in (0, 1, 6)),
]

LOSSES = [
    loss("l1_loss smooth_l1_loss huber_loss", MATRIX, MATRIX),
    loss("soft_margin_loss", MATRIX, fixed(3, 4)),
    loss("smooth_l1_loss", MATRIX, MATRIX, beta=[0, 2.5]),
    loss("huber_loss", MATRIX, MATRIX, delta=[2.5]),
    loss("binary_cross_entropy multilabel_soft_margin_loss", share(3, 4), share(3, 4), weight=[None, fixed(4)]),
    loss("binary_cross_entropy_with_logits", MATRIX, share(3, 4), weight=[None, fixed(4)], pos_weight=[None, fixed(4)]),
    functional("kl_div", MATRIX, share(3, 4), reduction=["batchmean", "sum", "none"], log_target=BOTH),
    loss("gaussian_nll_loss", MATRIX, MATRIX, var=[share(3, 4), share(3), share(3, 1), 0.5], full=BOTH),
    loss("cosine_embedding_loss", MATRIX, MATRIX, SIGNS, margin=[-0.5]),
    loss("hinge_embedding_loss", real(3), SIGNS, margin=[2.0]),
    loss("multi_margin_loss", MATRIX, ints(1, 3, 0), p=[1, 2], margin=[0.5], weight=[None, fixed(4)]),
    loss("triplet_margin_loss", MATRIX, MATRIX, MATRIX, p=[1, 2], swap=BOTH),
    loss("ctc_loss", real(5, 2, 3), ints([1, 1, 2], [2, 1, 1]), ints(5, 4), ints(3, 1)),
    loss("ctc_loss", real(5, 2, 3), ints(1, 1, 1, 0), (4, 5), (3, 1), blank=[2], zero_infinity=[True]),
]


def pools(rank, x):
    unpooled = np.arange(2 * 2**rank).reshape(1, 2, *[2] * rank)
    return [
        *functional(f"avg_pool{rank}d", x, 3, stride=[2, 3], padding=[0, 1], ceil_mode=BOTH, count_include_pad=BOTH),
        *functional(f"lp_pool{rank}d", positive(*x.shape), norm_type=[2, 1.5], kernel_size=[2], ceil_mode=BOTH),
        *functional(f"adaptive_avg_pool{rank}d", x, output_size=[1, 3, 9]),
        *functional(f"adaptive_max_pool{rank}d", x, output_size=[1, 3, 9], return_indices=BOTH),
        *functional(f"max_unpool{rank}d", real(*unpooled.shape), unpooled, 2, output_size=[None, [5] * rank]),
        *functional("interpolate", x, size=[3, 9], mode=["nearest", "nearest-exact", "area"]),
        *functional("interpolate", x, scale_factor=[0.6, 1.7, 2], recompute_scale_factor=BOTH),
    ]


def blends(mode, x, antialias):
    options = {"mode": [mode], "align_corners": BOTH, "antialias": antialias}
    return functional("interpolate", x, size=[3, 9], **options) + functional(
        "interpolate", x, scale_factor=[0.6, 1.7], **options
    )


def sampling(x, modes):
    grid = Values((x.shape[0], *[3] * (len(x.shape) - 2), len(x.shape) - 2), -2, 2)
    return functional(
        "grid_sample", x, grid, mode=modes, padding_mode=["zeros", "border", "reflection"], align_corners=BOTH
    )


def hidden(*sizes):
    return share(*sizes, 3)


def recurrent(name, gates, state, width=3):
    weights = [share(3 * gates, 4), share(3 * gates, width), share(3 * gates), share(3 * gates)]
    both_ways = 2 * (weights + [share(width, 3)] * (width != 3))
    return [
        *calls(name, real(5, 2, 4), state(2, 2), both_ways, True, 1, 0.0, False, True, False),
        *calls(name, real(5, 4), ints(2, 2, 1), state(2, 2), both_ways, True, 1, 0.0, False, True),
        *calls(f"{name}_cell" * (width == 3), real(2, 4), state(2), *weights),
    ]


PATCHES = {"kernel_size": [(2, 3)], "dilation": [1, 2], "padding": [0, (1, 2)], "stride": [1, 2]}
LAYERS = [
    *(pools(rank, x) for rank, x in BY_RANK.items()),
    functional("avg_pool2d", IMAGES, (2, 3), ceil_mode=BOTH, divisor_override=[5]),
    functional("adaptive_avg_pool2d adaptive_max_pool2d", IMAGES, (None, 3)),
    blends("linear", BY_RANK[1], [False]) + blends("trilinear", BY_RANK[3], [False]),
    blends("bilinear", IMAGES, BOTH) + blends("bicubic", IMAGES, BOTH),
    sampling(IMAGES, ["bilinear", "nearest", "bicubic"]) + sampling(BY_RANK[3], ["bilinear", "nearest"]),
    functional("affine_grid", real(2, 2, 3), size=[(2, 1, 3, 4), (2, 1, 1, 4)], align_corners=BOTH),
    functional("affine_grid", real(2, 3, 4), (2, 1, 3, 2, 4), align_corners=BOTH),
    functional("unfold", IMAGES, **PATCHES),
    functional("fold", real(2, 8, 9), (4, 5), 2, dilation=[(1, 2)], padding=[0], stride=[1]),
    functional("fold", real(8, 9), (4, 5), 2, padding=[1], stride=[2]),
    functional("bilinear", MATRIX, real(3, 2), real(5, 4, 2), bias=[None, real(5)]),
    functional("layer_norm", CUBE, (4, 6), weight=[None, real(4, 6)], bias=[None, real(4, 6)]),
    functional("rms_norm", CUBE, (6,), weight=[None, real(6)], eps=[None, 0.5]),
    functional("group_norm", IMAGES, 2) + functional("group_norm", IMAGES, 2, real(4), bias=[None, real(4)]),
    functional("instance_norm", IMAGES, fixed(4), fixed(4), real(4), real(4), use_input_stats=BOTH),
    functional("local_response_norm", IMAGES, size=[2, 3], alpha=[0.5]),
    functional("normalize", CUBE, p=[1, 2, inf], dim=[0, -1]),
    functional("embedding", REPEATS, real(4, 2), padding_idx=[None, -1], scale_grad_by_freq=BOTH),
    functional("embedding", REPEATS, fixed(4, 2), max_norm=[0.5], norm_type=[1.0, 2.0]),
    functional("embedding_bag", REPEATS, real(4, 2), mode=["sum", "mean", "max"], padding_idx=[None, 1]),
    functional(
        "embedding_bag",
        *(ints(1, 3, 0, 1), real(4, 2), ints(0, 1, 1, 4)),
        mode=["sum"],
        per_sample_weights=[None, real(4)],
        include_last_offset=BOTH,
    ),
    functional("scaled_dot_product_attention", *[IMAGES] * 3, is_causal=BOTH, scale=[None, 0.1]),
    functional("scaled_dot_product_attention", *[real(2, 3, 4)] * 3, attn_mask=[REPEATS > 1, real(3, 3)]),
    functional("scaled_dot_product_attention", IMAGES, *[real(2, 2, 3, 7)] * 2, enable_gqa=[True]),
    functional("dropout1d alpha_dropout feature_alpha_dropout", CUBE, p=[0.0, 1.0], training=BOTH),
    functional("dropout2d dropout3d", IMAGES, p=[0.0, 1.0]),
    recurrent("rnn_tanh", 1, hidden) + recurrent("rnn_relu", 1, hidden) + recurrent("gru", 3, hidden),
    recurrent("lstm", 4, lambda *sizes: [hidden(*sizes)] * 2),
    recurrent("lstm", 4, lambda *sizes: [share(*sizes, 2), hidden(*sizes)], width=2),
]

CALLS = [call for group in POINTWISE + ASSEMBLY + DATA + LOSSES + LAYERS for call in group]
