"""Each kernel against the CPU, at sizes that take it through several warps, blocks, parts and passes."""

import numpy as np
import pytest
from scipy import stats

import rtensor as torch
from arrays import COMPLEX_FUNCTIONS, COMPLEX_SPECIAL_VALUES, EPSILON, assert_close, to_numpy
from calls import as_list

F = torch.nn.functional
LANES = [(1, 70_001), (3, 9000), (41, 300), (700, 17), (5000, 3), (2049, 40)]


@pytest.fixture(autouse=True, params=["forwards", "backwards"])
def thread_order(request, emulator_if_any):
    """A missing barrier may show in only one order of the emulator's threads."""
    if emulator_if_any:
        emulator_if_any.order.value = request.param == "backwards"
    yield
    if emulator_if_any:
        emulator_if_any.order.value = 2


def noise(*shape, dtype=torch.float32, seed=0):
    return torch.tensor(np.random.default_rng(seed).normal(0, 3, shape)).to(dtype)


def integers(high, *shape, low=0):
    return torch.tensor(np.random.default_rng(1).integers(low, high, shape))


def with_ties_and_nan(*shape):
    values = noise(*shape).round()
    return values.masked_fill(noise(*shape, seed=1) > 10, torch.nan)


def agree(function, *inputs, roundings=0):
    found, expected = function(*[x.cuda() for x in inputs]), function(*inputs)
    for ours, theirs in zip(as_list(found), as_list(expected), strict=True):
        assert (ours.shape, ours.dtype, ours.is_cuda) == (theirs.shape, theirs.dtype, True)
        assert_close(to_numpy(ours), to_numpy(theirs), roundings * EPSILON.get(theirs.dtype, 0), scale=1)


@pytest.mark.parametrize("dtype", [torch.int8, torch.bfloat16, torch.float32, torch.float64, torch.complex128])
def test_packets_with_tails_offsets_and_broadcasts(dtype):
    def sums(x, y):
        flat = x.flatten()
        shifted = [flat[start:end] + flat[1 : end - start + 1] for start, end in [(0, 8000), (1, 8004), (3, 5000)]]
        return [*shifted, x + y, x + y[0], x + y[:, :1], x[:, :67] + y[:, ::2], x.t() + y.t(), x.clone()[:, 1:].add_(2)]

    agree(sums, noise(70, 134, dtype=dtype), noise(70, 134, dtype=dtype, seed=1))


def test_packets_of_mixed_dtypes():
    agree(lambda x: [x > 0, x.half(), x.long() * x, torch.where(x > 1, x, 0), x.new_ones(5001)], noise(9001))


def test_more_loops_than_a_shallow_kernel_has():
    def work(x):
        apart = x.permute(5, 3, 1, 0, 2, 4, 6)[..., ::2]
        return [apart + apart.contiguous(), apart.sum((0, 2, 4)), apart.cumsum(1), apart.sort(2)[1], apart.nonzero()]

    agree(work, noise(2, 3, 2, 3, 4, 3, 5).round())


@pytest.mark.parametrize("dtype", [torch.uint8, torch.float32, torch.complex128])
def test_transposing_copies(dtype):
    orders = [(0, 2, 1), (2, 1, 0), (2, 0, 1)]
    agree(lambda x: [x.permute(order).contiguous() for order in orders], noise(3, 70, 45, dtype=dtype).abs().to(dtype))


def test_offsets_beyond_32_bits():
    """The memory between the rows is never touched."""
    rows = torch.empty_strided((3, 40), (2**31 + 5, 1), dtype=torch.uint8, device="cuda")
    values, index = integers(200, 3, 40).byte(), torch.tensor([2, 0, 2])

    def work(x):
        return [
            x + 1,
            x.sum(0),
            x.sum(1),
            x.cumsum(0),
            x.argsort(0),
            x[index],
            x.flip(0),
            x.index_put_((index[:1],), x[0] + 1),
        ]

    for ours, theirs in zip(work(rows.copy_(values)), work(values), strict=True):
        assert ours.tolist() == theirs.tolist()


def test_more_than_2_to_the_32_elements(emulator_if_any):
    if emulator_if_any:
        pytest.skip("it would take the emulator hours")
    x = torch.ones(3, 2**31 - 5, dtype=torch.uint8, device="cuda")
    x[-1, -1] = 9
    assert (int((x + x[:, :1]).sum()), int(x.argmax())) == (2 * x.numel() + 8, x.numel() - 1)
    assert (x == 9).nonzero().tolist() == [[2, 2**31 - 6]]


@pytest.mark.parametrize("shape", [*LANES, (64, 1024)])
@pytest.mark.parametrize("dim", [0, 1])
def test_reductions(shape, dim):
    agree(lambda x: [x.sum(dim), x.sum(), x.var(dim, correction=0), x.amin(dim)], noise(*shape).double(), roundings=1e4)
    agree(
        lambda x: [x.sum(dim), x.amax(dim), x.argmax(dim), x.argmin(dim), (x > 9).any(dim)], with_ties_and_nan(*shape)
    )


def test_reductions_over_scattered_dimensions():
    agree(lambda x: [x.sum(dims) for dims in [(0, 2, 3), (1, 3), (0, 2), (0,)]], integers(9, 12, 5, 20, 16))


@pytest.mark.parametrize("shape", LANES)
@pytest.mark.parametrize("dim", [0, 1])
def test_scans(shape, dim):
    agree(lambda x: [x.cumsum(dim), (x | 1).cumprod(dim)], integers(9, *shape))
    agree(lambda x: x.cummax(dim), with_ties_and_nan(*shape))
    agree(lambda x: x.logcumsumexp(dim), noise(*shape), roundings=2)


@pytest.mark.parametrize("shape", LANES[1:])
@pytest.mark.parametrize("dim", [0, 1])
def test_softmax(shape, dim):
    x = noise(*shape).masked_fill(noise(*shape, seed=1) > 6, -torch.inf)
    agree(lambda x: [x.softmax(dim), x.log_softmax(dim), x.logsumexp(dim)], x, roundings=4)


@pytest.mark.parametrize("shape", [(1, 11_001), (3, 4097), (41, 300), (700, 17)])
@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_sorting(shape, dtype):
    def work(x):
        leading = [x.topk(k, largest=k % 2 == 1)[1] for k in (1, 10, x.shape[1] * 2 // 3)]
        return [x.argsort(1), x.argsort(0, descending=True), *leading, x.median(1)[1], x.nanmedian(1)[1]]

    agree(work, with_ties_and_nan(*shape).to(dtype))


def test_gathers():
    def work(x, rows, each):
        return [x[rows], x[:, 1:][rows], x.half()[rows], x[:, rows % 24], x.gather(0, each)]

    agree(work, noise(50, 24), integers(50, 333, low=-50), integers(50, 70, 20))


@pytest.mark.parametrize(("count", "width", "places"), [(9001, 1, 3), (3000, 2, 2000), (300, 33, 7), (17, 4200, 5)])
def test_scatters_meet_in_order(count, width, places):
    def work(table, values, rows, each):
        reduced = [table.scatter_reduce(0, each, values, way) for way in ("sum", "amax", "amin")]
        written = [table.index_put((rows,), values, accumulate) for accumulate in (False, True)]
        return [
            *reduced,
            *written,
            table.scatter(0, each, values),
            table.scatter_reduce(0, each, values.sign(), "prod"),
        ]

    indices = integers(places, count, low=-places), integers(places, count, width)
    agree(work, noise(places, width).round(), noise(count, width).round(), *indices)


@pytest.mark.parametrize("shape", [(70_001,), (30, 7, 50)])
@pytest.mark.parametrize("threshold", [-99, 0, 9, 99])
def test_nonzero(shape, threshold):
    agree(lambda x: (x > threshold).nonzero(), noise(*shape))


@pytest.mark.parametrize("p", [0, 1, 2, 2.5, torch.inf])
def test_distances(p):
    def distances(x, y):
        return torch.cdist(x, y, p, compute_mode="donot_use_mm_for_euclid_dist")

    agree(distances, noise(2, 37, 41).round(), noise(2, 20, 41, seed=1).round(), roundings=8)
    agree(lambda x, y: distances(x * 1e30, y * 1e30) / 1e30, noise(5, 3), noise(4, 3, seed=1), roundings=8)


@pytest.mark.parametrize("layout", [torch.contiguous_format, torch.channels_last])
def test_pooling(layout):
    def pooled(x):
        return F.max_pool2d(x, (3, 2), (2, 1), 1, (1, 2), ceil_mode=True, return_indices=True)

    agree(pooled, with_ties_and_nan(3, 5, 21, 18).contiguous(memory_format=layout))


@pytest.mark.parametrize(
    ("function", "images", "weight", "options"),
    [
        (F.conv1d, (3, 4, 50), (6, 2, 5), {"stride": 2, "padding": 3, "groups": 2}),
        (F.conv2d, (5, 16, 40, 40), (3, 16, 3, 3), {"padding": 1}),  # its patches come in two lots
        (F.conv2d, (2, 6, 13, 17), (6, 1, 3, 2), {"stride": (2, 3), "dilation": (1, 2), "groups": 6}),
        (F.conv3d, (2, 2, 5, 6, 7), (3, 2, 2, 3, 2), {"padding": (1, 0, 2), "stride": (2, 1, 1)}),
        (F.conv_transpose2d, (2, 4, 9, 8), (4, 4, 3, 3), {"stride": 2, "padding": 1, "output_padding": 1}),
    ],
)
def test_convolution_and_its_gradients(function, images, weight, options):
    def work(*operands):
        operands = [x.detach().requires_grad_() for x in operands]
        result = function(*operands, **options)
        return [result, *torch.autograd.grad(result, operands, result.detach().sign())]

    agree(work, noise(*images).round(), noise(*weight).round(), noise(weight[0]).round())


def philox(key, counter):
    words, keys = [counter & 0xFFFFFFFF, counter >> 32, 0, 0], [key & 0xFFFFFFFF, key >> 32]
    for _ in range(10):
        (a, b), (c, d) = divmod(words[2] * 0xCD9E8D57, 2**32), divmod(words[0] * 0xD2511F53, 2**32)
        words = [a ^ words[1] ^ keys[0], b, c ^ words[3] ^ keys[1], d]
        keys = [(keys[0] + 0x9E3779B9) % 2**32, (keys[1] + 0xBB67AE85) % 2**32]
    return words


def test_random_numbers_are_a_philox_stream():
    assert philox(0, 0) == [0x6627E8D5, 0xE169C58D, 0xBC57AC4C, 0x9B00DBD8]  # the authors' known answer
    high, low = (int(word) for word in np.random.RandomState(7).randint(0, 2**32, 2, dtype=np.uint32))
    expected = [(word >> 8) / 2**24 for counter in range(300) for word in philox(high << 32 | low, counter)]
    torch.manual_seed(7)
    assert torch.rand(1199, device="cuda").tolist() == expected[:-1]
    assert torch.rand(1199, device="cuda").tolist() != expected[:-1]


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_normal_values_are_independent(dtype):
    torch.manual_seed(0)
    values = to_numpy(torch.randn(5000, 4, dtype=dtype, device="cuda"))
    assert stats.kstest(values.ravel(), "norm").pvalue > 1e-4
    assert np.abs(np.corrcoef(values.T) - np.eye(4)).max() < 0.06


def test_uniform_values_stay_below_the_bound_once_rounded():
    assert float(torch.rand(20_001, dtype=torch.bfloat16, device="cuda").max()) < 1


def test_ramps_and_permutations():
    assert torch.arange(-5, 3000, 3, device="cuda").tolist() == list(range(-5, 3000, 3))
    assert torch.linspace(0, 1, 1025, device="cuda").tolist() == [i / 1024 for i in range(1025)]
    shuffled = torch.randperm(5000, device="cuda").tolist()
    assert shuffled != sorted(shuffled) == list(range(5000))


@pytest.mark.parametrize("name", COMPLEX_FUNCTIONS)
def test_complex_functions_at_infinities_and_nan(name):
    agree(lambda z: torch.view_as_real(getattr(torch, name)(z)), torch.from_numpy(COMPLEX_SPECIAL_VALUES), roundings=16)


def test_the_gradient_of_glu_when_it_is_not_recorded():
    """The table's tests always record, which takes another path."""
    leaves = [torch.linspace(-3, 3, 48).view(4, 12).to(device).requires_grad_() for device in ("cpu", "cuda")]
    expected, found = (torch.autograd.grad(F.glu(x).sum(), x)[0].cpu() for x in leaves)
    assert torch.allclose(found, expected, atol=1e-6)


@pytest.mark.parametrize("order", [2, 3, -1, 0.5])
def test_the_gradient_of_a_norm_in_a_pass_that_is_not_recorded(order):
    def gradient(x):
        norms = torch.linalg.vector_norm(x.requires_grad_(), order, 1)
        return torch.autograd.grad(norms.sum(), x)[0].cpu()

    x = torch.linspace(-3, 2, 60, dtype=torch.float64).view(4, 15)
    torch.testing.assert_close(gradient(x.cuda()), gradient(x))


def test_the_gradient_of_a_divergence_for_a_target_in_logs():
    x, y = noise(41, 300).cuda() / 3, (noise(41, 300, seed=1).cuda() / 3).requires_grad_()
    (found,) = torch.autograd.grad(F.kl_div(x, y, reduction="sum", log_target=True), y)
    x, y = to_numpy(x.cpu()), to_numpy(y.detach().cpu())
    np.testing.assert_allclose(to_numpy(found.cpu()), (y + 1 - x) * np.exp(y), rtol=1e-4, atol=1e-4)
