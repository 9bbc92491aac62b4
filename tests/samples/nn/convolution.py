"""Convolutions, under PyTorch's names and those of the vendors' libraries."""

import numpy as np

from arrays import FLOAT, NUMERIC

from .._draw import Domain
from .._sample import Sample
from ._common import RANKS, padded, per_dim, taps

SMALL = Domain(-2, 2)


def grouped(x, dim, groups):
    return x.reshape(*x.shape[:dim], groups, x.shape[dim] // groups, *x.shape[dim + 1 :])


def finished(y, bias):
    y = y.reshape(len(y), y.shape[1] * y.shape[2], *y.shape[3:])
    return y if bias is None else y + bias.reshape(-1, *[1] * (y.ndim - 2))


def conv(x, w, bias=None, stride=1, padding=0, dilation=1, groups=1):
    if x.ndim < w.ndim:
        return conv(x[None], w, bias, stride, padding, dilation, groups)[0]
    reach = (np.array(w.shape[2:]) - 1) * dilation
    total = reach * (padding == "same") if isinstance(padding, str) else 2 * per_dim(padding, len(reach))
    x = grouped(padded(x, total // 2, total - total // 2), 1, groups)
    counts = (x.shape[3:] - reach - 1) // stride + 1
    y = np.zeros((len(x), groups, len(w) // groups, *counts), x.dtype)
    for tap, read in taps(w.shape[2:], counts, stride, dilation):
        y += np.einsum("ngi...,goi->ngo...", x[read], grouped(w, 0, groups)[tap])
    return finished(y, bias)


def conv_transpose(x, w, bias=None, stride=1, padding=0, output_padding=0, groups=1, dilation=1):
    if x.ndim < w.ndim:
        return conv_transpose(x[None], w, bias, stride, padding, output_padding, groups, dilation)[0]
    sizes = (np.array(x.shape[2:]) - 1) * stride + (np.array(w.shape[2:]) - 1) * dilation + output_padding + 1
    y = np.zeros((len(x), groups, w.shape[1], *sizes), x.dtype)
    for tap, read in taps(w.shape[2:], x.shape[2:], stride, dilation):
        y[read] += np.einsum("ngi...,gio->ngo...", grouped(x, 1, groups), grouped(w, 0, groups)[tap])
    return finished(y[..., *map(slice, per_dim(padding, len(sizes)), sizes - padding)], bias)


def convolution(x, w, bias, stride, padding, dilation, transposed, output_padding, groups):
    if transposed:
        return conv_transpose(x, w, bias, stride, padding, output_padding, groups, dilation)
    return conv(x, w, bias, stride, padding, dilation, groups)


def conv_backward(x, grad, w, padding, stride, dilation, groups, mask):
    spread = padded(x, padding, padding)
    x_grad, w_grad = np.zeros_like(spread), np.zeros_like(w)
    for tap, read in taps(w.shape[2:], grad.shape[2:], stride, dilation):
        outputs, inputs = grouped(grad, 1, groups), grouped(spread, 1, groups)[read].conj()
        grouped(x_grad, 1, groups)[read] += np.einsum("ngo...,goi->ngi...", outputs, grouped(w, 0, groups)[tap].conj())
        grouped(w_grad, 0, groups)[tap] = np.einsum("ngoyx,ngiyx->goi", outputs, inputs)
    x_grad = x_grad[..., *(slice(pad, pad + size) for pad, size in zip(padding, x.shape[2:], strict=True))]
    found = x_grad, w_grad, grad.sum((0, 2, 3), grad.dtype)
    return [gradient if wanted else None for gradient, wanted in zip(found, mask, strict=True)]


def padding_first(x, w, bias, padding, stride, dilation=1, groups=1, *flags):
    return conv(x, w, bias, stride, padding, dilation, groups)


def draw_convolution(d, rank, transposed=False, plain=False):
    """Every argument that some convolution takes, by name. A `plain` one has no groups or dilation."""
    groups, inputs, outputs = 1 if plain else d.choice(1, 2), d.grown(d.choice(2, 1)), d.grown(d.choice(3, 1))
    kernel, stride = ([d.choice(2, 1, 3) for _ in range(rank)] for _ in range(2))
    dilation, padding = [1 if plain else d.choice(1, 2) for _ in kernel], [d.choice(0, 1) for _ in kernel]
    counts = np.array([d.grown(d.choice(3, 4)) for _ in kernel[1:]] + [d.grown(d.choice(3, 5, 19))])
    extra = [d.integer(0, step - 1) for step in stride]
    sizes = (counts - 1) * stride + (np.array(kernel) - 1) * dilation + 1 + extra - 2 * np.array(padding)
    batch = 0 if d.empty else d.choice(2, 1)
    x = d.sized(batch, groups * inputs, *sizes.tolist(), domain=SMALL)
    y = d.sized(batch, groups * outputs, *counts.tolist(), domain=SMALL)
    x, y = (y, x) if transposed else (x, y)
    tensors = {"x": x, "y": y, "w": d.sized(groups * outputs, inputs, *kernel, domain=SMALL)}
    tensors["bias"] = d.choice(d.sized(y.shape[1]), None)
    lists = {"stride": stride, "padding": padding, "dilation": dilation, "extra": extra}
    return tensors | lists | {"groups": groups, "transposed": transposed, "flag": d.flag(), "alpha": d.choice(2, None)}


def convolving(name, order, reference, ranks=(2, 3), dtypes=NUMERIC, unbatched=False, **options):
    """`order` names the arguments. `mask`, `one` and `same` are drawn here, and the rest in `draw_convolution`."""

    def strategy(d):
        drawn = draw_convolution(d, d.choice(*ranks), **options)
        if unbatched and d.flag():
            drawn["x"] = d.sized(*drawn["x"].shape[1:], domain=SMALL)
        drawn |= {"mask": [d.flag() for _ in range(3)], "one": 1, "same": "same"}
        return [drawn[key] for key in order.split()]

    # Sums of many terms cancel, which a tolerance that follows the result does not see.
    return Sample(name, strategy, reference, dtypes, slack=8)


def convolutions(rank):
    name, transposed = f"conv{rank}d", f"conv_transpose{rank}d"
    return [
        convolving(name, "x w bias stride padding dilation groups", conv, [rank], unbatched=True),
        convolving(name, "x w bias one same dilation groups", conv, [rank]),
        convolving(
            transposed,
            "x w bias stride padding extra groups dilation",
            conv_transpose,
            [rank],
            unbatched=True,
            transposed=True,
        ),
    ]


GENERAL = "x w bias stride padding dilation transposed extra groups"
VENDOR = "x w bias padding stride dilation groups"


def conv_tbc(x, weight, bias, pad):
    x = np.pad(x, [(pad, pad), (0, 0), (0, 0)])
    return bias + sum(x[tap : len(x) - len(weight) + 1 + tap] @ weight[tap] for tap in range(len(weight)))


def conv_tbc_arguments(d):
    inputs, outputs = d.grown(2), d.grown(3)
    shapes = (d.grown(5), d.size(), inputs), (d.choice(3, 1), inputs, outputs), (outputs,)
    return *(d.sized(*shape, domain=SMALL) for shape in shapes), d.integer(0, 2)


SAMPLES = [
    *(sample for rank in RANKS for sample in convolutions(rank)),
    convolving("convolution", GENERAL, convolution, RANKS),
    convolving("convolution", GENERAL, convolution, RANKS, transposed=True),
    convolving("_mps_convolution", VENDOR, padding_first),
    convolving("mps_convolution_backward", "x y w padding stride dilation groups mask", conv_backward, [2]),
    convolving("mkldnn_convolution", VENDOR, padding_first),
    convolving("miopen_convolution", f"{VENDOR} flag flag", padding_first),
    convolving("miopen_depthwise_convolution", f"{VENDOR} flag flag", padding_first),
    convolving(
        "miopen_convolution_transpose",
        "x w bias padding extra stride dilation groups flag flag",
        lambda x, w, b, pad, extra, step, gap, groups, *flags: conv_transpose(x, w, b, step, pad, extra, groups, gap),
        transposed=True,
    ),
    convolving(
        "miopen_convolution_relu",
        "x w bias stride padding dilation groups",
        lambda *args: np.maximum(conv(*args), 0),
        dtypes=FLOAT,
    ),
    convolving(
        "miopen_convolution_add_relu",
        "x w y alpha bias stride padding dilation groups",
        lambda x, w, z, alpha, *rest: np.maximum(conv(x, w, *rest) + (alpha or 1) * z, 0),
        dtypes=FLOAT,
    ),
    convolving("_nnpack_spatial_convolution", "x w bias padding stride", padding_first, [2], plain=True),
    Sample("_nnpack_available", lambda d: (), lambda: True),
    Sample("is_vulkan_available", lambda d: (), lambda: False),
    Sample("conv_tbc", conv_tbc_arguments, conv_tbc, FLOAT, slack=4),
]
