"""Norms, softmax, cross-entropy and products with a bias, each against float64 on the CPU."""

import pytest

import rtensor as torch
from processes import output_of
from rtensor.nn import functional as F
from rtensor.testing import assert_close

TOLERANCES = {torch.float32: 1e-5, torch.bfloat16: 3e-2}
each_dtype = pytest.mark.parametrize("dtype", TOLERANCES, ids=str)


def noise(*shape):
    return torch.randn(shape, generator=torch.Generator().manual_seed(sum(shape)))


def check(function, inputs, dtype, scale=1):
    def results(place):
        leaves = [place(x.to(dtype)).requires_grad_() for x in inputs]
        out = function(*leaves)
        grad = torch.arange(out.numel()).cos().view(out.shape).bfloat16().to(out)
        return [x.cpu().double() for x in (out.detach(), *torch.autograd.grad(out, leaves, grad))]

    tolerance = TOLERANCES[dtype]
    assert_close(
        results(torch.Tensor.cuda), results(torch.Tensor.double), rtol=tolerance, atol=tolerance * scale, equal_nan=True
    )


@each_dtype
@pytest.mark.parametrize("shape", [(130, 64), (3, 4200), (7, 13)], ids=str)
def test_norms(dtype, shape):
    inputs = noise(*shape) + 3, noise(shape[1]), noise(shape[1]).cos()
    check(lambda x, w, b: F.layer_norm(x, shape[1:], w, b), inputs, dtype, scale=4)
    check(lambda x, w: F.rms_norm(x, shape[1:], w, 1e-6), inputs[:2], dtype, scale=4)
    check(lambda x: F.layer_norm(x[:, 1::2], [shape[1] // 2]), inputs[:1], dtype)


@pytest.mark.parametrize(("scale", "shift"), [(1e30, 0), (1e-30, 0), (1, 1e6)])
def test_norms_of_extreme_rows(scale, shift):
    x = noise(3, 64) * scale + shift
    assert_close(F.layer_norm(x.cuda(), [64], eps=0).cpu(), F.layer_norm(x.double(), [64], eps=0).float())


@each_dtype
@pytest.mark.parametrize("name", ["softmax", "log_softmax", "logsumexp"])
@pytest.mark.parametrize(("shape", "dim"), [((9, 96), 1), ((1, 70_000), 1), ((9001, 2), 0)], ids=str)
def test_softmax(dtype, name, shape, dim):
    x = noise(*shape) * 3
    x.narrow(dim, 8, 40).fill_(-torch.inf)
    check(lambda x: getattr(x, name)(dim), [x], dtype)


@each_dtype
@pytest.mark.parametrize("reduction", ["none", "sum", "mean"])
@pytest.mark.parametrize("shape", [(40, 96), (3, 7, 5, 6), (11,)], ids=str)
def test_cross_entropy(dtype, reduction, shape):
    classes = shape[len(shape) > 1]
    targets = (noise(*shape[:1], *shape[2:]).abs() * 50).long() % classes if len(shape) > 1 else torch.tensor(4)
    for weights in None, noise(classes).abs().bfloat16():

        def loss(x, weights=weights):
            weights = None if weights is None else weights.to(x)
            return F.cross_entropy(x, targets.to(x.device), weights, ignore_index=2, reduction=reduction)

        check(loss, [noise(*shape) * 2], dtype)


@each_dtype
@pytest.mark.parametrize(("rows", "calls"), [(5, (0, 1)), (3, (1, 1))])
def test_a_bias_costs_no_launch_where_the_library_has_a_kernel(dtype, rows, calls, emulator_if_any):
    inputs = noise(rows, 16), noise(24, 16), noise(24)
    check(F.linear, inputs, dtype)
    check(lambda x, w, b: torch.addmm(b, x, w.T.contiguous(), alpha=2), inputs, dtype)
    if emulator_if_any:
        on_gpu = [x.to("cuda", dtype) for x in inputs]
        emulator_if_any.counts()
        F.linear(*on_gpu)
        assert emulator_if_any.counts()[:2] == calls


@pytest.mark.parametrize(
    "statement",
    [
        "torch.backends.cuda.matmul.allow_tf32 = True",
        "torch.backends.cuda.matmul.fp32_precision = 'tf32'",
        "torch.backends.fp32_precision = 'tf32'",
        "torch.set_float32_matmul_precision('high')",
    ],
)
def test_tf32_is_used_only_when_it_is_asked_for(statement):
    x = torch.full((256, 256), 1 + 2**-15, device="cuda")
    assert (x @ x)[0, 0] > 256
    try:
        exec(statement)
        assert (x @ x)[0, 0] == F.linear(x, x, x[0] * 0)[0, 0] == 256 and torch.get_float32_matmul_precision() == "high"
    finally:
        torch.backends.fp32_precision = "none"
    assert (x @ x)[0, 0] > 256


def test_convolutions_through_cudnn(emulator_if_any):
    if not (emulator_if_any or torch.backends.cudnn.is_available()):
        pytest.skip("there is no cuDNN")
    code = """if True:
        import rtensor as torch
        from rtensor import nn
        from rtensor.testing import assert_close
        torch.manual_seed(0)
        cases = [
            (nn.Conv1d(2, 4, 3, stride=2), (2, 2, 9)),
            (nn.Conv2d(4, 6, (3, 2), (2, 1), 1, (1, 2), groups=2), (2, 4, 7, 8)),
            (nn.Conv2d(3, 5, 3, bias=False).to(memory_format=torch.channels_last), (2, 3, 6, 5)),
            (nn.Conv3d(2, 3, 2, padding=1), (1, 2, 3, 4, 5)),
            (nn.ConvTranspose2d(3, 2, 3, 2, 1, 1), (2, 3, 4, 5)),
        ]
        for layer, shape in cases:
            x = torch.randn(shape)
            for dtype, tolerance in (torch.float32, 1e-5), (torch.float64, 1e-12), (torch.bfloat16, 0.05):
                def results(device):
                    leaf = x.to(device, dtype, copy=True).requires_grad_()
                    out = layer.to(device, dtype)(leaf)
                    return [y.cpu() for y in (out, *torch.autograd.grad(out.sin().sum(), [leaf, *layer.parameters()]))]
                assert_close(results("cuda"), results("cpu"), rtol=tolerance, atol=4 * tolerance)
        x = torch.full((1, 64, 16, 16), 1 + 2**-15, device="cuda")
        for enabled in True, False:
            for allow_tf32 in False, True:
                with torch.backends.cudnn.flags(enabled, allow_tf32=allow_tf32):
                    y = nn.functional.conv2d(x, x[0, :, :1, :1].expand(64, 64, 1, 1))
                    print(y[0, 0, 0, 0].item() == 64, end=" ")
        print(torch.backends.cudnn.is_available())"""
    assert output_of(code, EMULATOR_CUDNN="13000") == "False True False True True"
