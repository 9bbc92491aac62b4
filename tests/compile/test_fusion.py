"""What `compile` fuses, and that the fused passes are right."""

import random

import pytest

import rtensor as torch
from processes import extra_bytes, output_of
from rtensor import nn
from rtensor.testing import assert_close
from rtensor.utils.checkpoint import checkpoint


def noise(*shape, dtype=torch.float32, seed=0):
    return torch.randn(shape, generator=torch.Generator().manual_seed(seed)).to(dtype)


def passes(function, *inputs):
    return [each for run in torch.compiler.explain(function)(*inputs).runs for each in run.passes]


def layer_norm(x):
    return (x - x.mean(-1, keepdim=True)) / (x.var(-1, keepdim=True) + 1e-5).sqrt() * x[0]


CHAINS = {
    "polynomial": (lambda x: ((x * x + 2) * x - 1) / (x.abs() + 1), (70_001,)),
    "stencil": (lambda x: x[1:-1, 1:-1] / 5 + 0.2 * (x[2:, 1:-1] + x[1:-1, :-2]), (200, 300)),
    "masked softmax": (lambda x: (x / 8).masked_fill(x[0, :, :1].expand(70, 90) != 0, -9).softmax(-1), (7, 70, 90)),
    "reshaped": (lambda x: (x * 2).view(6, 50, 200).exp() + x[0], (300, 200)),
    "layer norm": (layer_norm, (301, 200)),
    "short rows": (layer_norm, (20_001, 3)),
    "long rows": (lambda x: (x.abs() + 1).log().sum(1), (3, 70_001)),
    "total": (lambda x: (x[:, 1:] * x[0, 1:]).sum(), (500, 301)),
    "bodies": (lambda x: (((x[:, None] - x) ** 2).sum(-1) + 0.01).rsqrt().sum(1), (500, 3)),
}


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64, torch.bfloat16], ids=str)
@pytest.mark.parametrize("name", CHAINS)
def test_a_chain_is_one_pass_that_stores_only_its_result(name, dtype):
    function, shape = CHAINS[name]
    x = noise(*shape, dtype=dtype)
    assert_close(torch.compile(function)(x), function(x), rtol=0, atol=0)
    if dtype == torch.float32:
        assert [each.stored for each in passes(function, x)] == [1]


def test_the_backward_pass_of_a_compiled_region_is_fused():
    def loss(x):
        return ((1 - x.sigmoid()) ** 2 * -x.sigmoid().log()).sum()

    x = noise(50_000).requires_grad_()
    expected, (compiled, eager) = torch.autograd.grad(loss(x), x), (torch.compile(loss)(x), loss(x))
    found, logs = [], []
    for root in compiled, eager:
        logs.append(torch._C._log_queue(lambda root=root: found.append(torch.autograd.grad(root, x))))
    assert_close(found, [expected] * 2, rtol=0, atol=0)
    assert [[stored for _, _, stored, _ in groups] for _, groups in logs[0]] == [[1]] and logs[1] == []


def test_results_do_not_depend_on_the_thread_count():
    output_of("""
import rtensor as torch
x, results = torch.randn(700, 900), []
for threads in 1, 5:
    torch.set_num_threads(threads)
    results.append(torch.compile(lambda: torch.stack([(x * x).sum(), (x.exp().mean(1) * 3).sum()]))())
assert torch.equal(*results)
""")


@pytest.mark.parametrize(
    ("body", "tensors"),
    [
        ("return [((xs[0] * 2 + xs[1]).sin() * xs[2]).exp()]", -1),
        ("for _ in range(4): ((xs[0] * 2 + 1).sin() * xs[1]).exp()", -1),
        ("for i in range(len(xs)): xs[i] = xs[i] * 2 + 1", 0),
        ("for _ in range(20): xs[0] += torch.randn(len(xs[0]))", 1),
    ],
)
def test_memory_beyond_what_eager_takes(body, tensors):
    setup = (
        f"import rtensor.compiler\nxs = [torch.ones(1 << 22) for _ in range(8)]\ndef run():\n    {body}\n    return []"
    )
    assert extra_bytes(setup, "torch.compile(run)()") < extra_bytes(setup, "run()") + (tensors + 0.25) * (4 << 22)


def block(inputs, outputs, size, stride=1, groups=1):
    norm = nn.BatchNorm2d(outputs)
    norm.running_mean.normal_(), norm.running_var.uniform_(0.5, 2), nn.init.normal_(norm.weight)
    return nn.Sequential(nn.Conv2d(inputs, outputs, size, stride, size // 2, groups=groups), norm, nn.ReLU6(True))


class Network(nn.Module):
    def __init__(self):
        super().__init__()
        self.stem = nn.Sequential(block(3, 16, 3), nn.MaxPool2d(3, 2, 1))
        self.body = nn.Sequential(block(16, 72, 1), block(72, 72, 3, groups=72), block(72, 16, 1))
        self.head = nn.Sequential(block(16, 40, 5, 2), block(40, 40, 3), block(40, 24, 1))

    def forward(self, x):
        x = self.stem(x)
        return self.head(x + self.body(x)), x[:, :2]


@pytest.mark.parametrize("shape", [(1, 3, 130, 122), (5, 3, 67, 70)], ids=str)
@pytest.mark.parametrize("memory_format", [torch.contiguous_format, torch.channels_last], ids=str)
def test_a_convolutional_network(shape, memory_format):
    torch.manual_seed(0)
    network, x = Network().eval().requires_grad_(False), noise(*shape).contiguous(memory_format=memory_format)
    for part in network, nn.Sequential(network.stem, network.body, network.head):
        first, *later = (torch.compile(part)(x) for _ in range(3))
        assert_close(first, part(x), rtol=0, atol=0, check_stride=True)
        assert_close(later, [first] * 2, rtol=0, atol=0)


@pytest.mark.parametrize("affine", [False, True])
def test_batch_norm_outside_training_keeps_its_bits_and_is_fused(affine):
    norm, x = nn.BatchNorm2d(24, affine=affine).eval().requires_grad_(False), noise(2, 24, 30, 31)
    for seed, values in enumerate([norm.running_mean, norm.running_var, *norm.parameters()]):
        values.copy_(noise(24, seed=seed).abs())
    assert torch.equal(torch.compile(norm)(x), norm(x))
    assert [each.calls for each in passes(lambda: norm(x).relu())] == [["BATCH_NORM", "relu"]]


HEADS = {
    "linear": (lambda: nn.Linear(70, 333), (3, 100, 70), (333,)),
    "deep linear": (lambda: nn.Linear(1100, 40, bias=False), (1000, 1100), (1000, 1)),
    "1 x 1": (lambda: nn.Conv2d(20, 50, 1), (2, 20, 31, 33), (50, 1, 1)),
    "depthwise": (lambda: nn.Conv2d(150, 150, 3, 2, groups=150), (2, 150, 41, 43), (150, 1, 1)),
    "groups": (lambda: nn.Conv2d(6, 36, 3, groups=3), (3, 6, 40, 300), (3, 1, 1, 1)),
    "wide": (lambda: nn.Conv2d(3, 300, 5), (1, 3, 40, 30), (300, 1, 1)),
    "transposed": (lambda: nn.ConvTranspose2d(4, 24, 3, 2), (2, 4, 20, 20), (41,)),
    "winograd": (lambda: nn.Conv2d(32, 32, 3), (2, 32, 30, 30), (32, 1, 1)),
}


@pytest.mark.parametrize("is_channels_last", [False, True])
@pytest.mark.parametrize("name", HEADS)
def test_pointwise_calls_run_inside_the_product_or_convolution_before_them(name, is_channels_last):
    make, shape, broadcast = HEADS[name]
    layer, x, scale = make().requires_grad_(False), noise(*shape), noise(*broadcast, seed=1)
    x = x.contiguous(memory_format=torch.channels_last) if is_channels_last and x.dim() == 4 else x
    residual = layer(x).sin()

    def whole():
        return (layer(x) * scale + residual).relu_()

    def parts():
        y = layer(x)
        return y, y.half() > 0, residual.clone().add_(y.tanh())

    for function in whole, whole, parts:
        assert_close(torch.compile(function)(), function(), rtol=0, atol=0)
    assert len(passes(whole)) == 1


def test_a_product_may_be_added_to_its_own_input():
    weight, x = noise(300, 300) / 17, noise(400, 300)
    expected = x + x @ weight
    torch.compile(lambda: x.add_(x @ weight))()
    assert torch.equal(x, expected)


def test_an_optimisers_step_is_one_pass_for_each_large_parameter():
    parameter = noise(300, 300).requires_grad_()
    parameter.grad, optimizer = noise(300, 300, seed=1), torch.optim.AdamW([parameter])
    optimizer.step()
    assert [stored for _, groups in torch._C._log_queue(optimizer.step) for _, _, stored, _ in groups] == [3]


@pytest.mark.parametrize("seed", range(60))
def test_the_layout_of_a_chain_of_convolutions_changes_no_bit(seed, queue_everything):
    rng, layers, channels = random.Random(seed), [], 3
    for _ in range(5):
        size, is_depthwise = rng.choice([1, 1, 3, 5]), rng.random() < 0.3
        outputs = channels if is_depthwise else rng.choice([5, 16, 24, 32, 48, 100] + [600] * (size == 1))
        layers.append(block(channels, outputs, size, rng.choice([1, 1, 1, 2]), channels if is_depthwise else 1))
        channels = outputs
    dtype = rng.choice([torch.float32, torch.float32, torch.float64, torch.bfloat16])
    network = nn.Sequential(*layers).eval().requires_grad_(False).to(dtype)
    x = noise(rng.choice([1, 1, 2]), 3, rng.randrange(2, 30), rng.randrange(2, 30), dtype=dtype)
    assert_close([torch.compile(network)(x) for _ in range(3)], [network(x)] * 3, rtol=0, atol=0, check_stride=True)


READERS = {
    "mean": lambda y: y.mean((2, 3)),
    "gate": lambda y: nn.functional.conv2d(y * y.mean((2, 3), keepdim=True).sigmoid(), noise(16, 32, 1, 1)),
    "slice": lambda y: y[:, 1:, ::2] * 2,
    "softmax": lambda y: y.softmax(1),
    "flat": lambda y: y.flatten(1) + y.view(torch.int32).flatten(1),
}


@pytest.mark.parametrize("reader", READERS)
def test_another_reader_of_channels_last_images_gets_a_contiguous_copy(reader):
    first, second = (block(*each).eval().requires_grad_(False) for each in [(3, 32, 3), (32, 32, 3, 1, 32)])
    x = noise(2, 3, 40, 41)

    def run():
        y = first(x)
        return READERS[reader](y), second(y)

    assert_close(torch.compile(run)(), run(), rtol=0, atol=0, check_stride=True)
    assert any("copy" in each.calls[:1] for each in passes(run))


def test_a_checkpoint_finds_the_same_values_in_its_second_run():
    layers, x = nn.Sequential(block(3, 16, 3), block(16, 48, 1), nn.Softmax(3)), noise(2, 3, 40, 40).requires_grad_()

    def loss(x):
        y = layers(x)
        return (y / y.square().sum()).sin().sum()

    found = torch.autograd.grad(torch.compile(checkpoint)(loss, x, use_reentrant=False), x)
    assert_close(found, torch.autograd.grad(loss(x), x), rtol=0, atol=0)


def test_a_backward_pass_takes_no_more_memory_than_it_does_eagerly():
    setup = """import rtensor.compiler
x, y = torch.rand(1 << 22, requires_grad=True), torch.rand(1 << 22)
def loss():
    return ((1 - x.sigmoid()) ** 2 * y * -x.sigmoid().log()).sum()
"""
    steps = "[torch.autograd.grad({}(), x)[0].sum() for _ in range(4)]"
    assert extra_bytes(setup, steps.format("torch.compile(loss)")) < extra_bytes(setup, steps.format("loss"))


def test_training_a_residual_network_takes_no_more_memory_than_it_does_eagerly():
    setup = """import rtensor.compiler
from rtensor import nn
blocks = [nn.Sequential(nn.Conv2d(8, 8, 3, padding=1), nn.BatchNorm2d(8), nn.ReLU()) for _ in range(3)]
images = torch.rand(16, 8, 128, 128)
def loss(x):
    for block in blocks:
        x = (x + block(block(x))).relu()
    return x.square().mean()
"""
    steps = "[torch.autograd.grad({}(images), blocks[0][0].weight)[0] for _ in range(4)]"
    compiled, eager = (extra_bytes(setup, steps.format(name)) for name in ("torch.compile(loss)", "loss"))
    assert compiled < eager + (1 << 20)
