"""Packed weights are kept, and are never stale."""

import copy
import ctypes
import itertools

import pytest

import rtensor as torch
from rtensor import nn
from rtensor._C import _packed_bytes
from rtensor.th import float as th

LAYERS = {
    "linear": (lambda: nn.Linear(700, 75), (400, 700)),
    "batch of rows": (lambda: nn.Linear(64, 200, bias=False), (3, 19, 64)),
    "convolution": (lambda: nn.Conv2d(5, 40, 5, 2), (2, 5, 30, 30)),
    "transposed": (lambda: nn.ConvTranspose2d(5, 40, 4, 2), (2, 5, 13, 13)),
    "depthwise": (lambda: nn.Conv2d(40, 40, 3, groups=40), (2, 40, 13, 13)),
    "winograd": (lambda: nn.Conv2d(32, 40, 3), (2, 32, 23, 23)),
}


def through_address(weight):
    address = weight.data_ptr()
    yield
    ctypes.c_float.from_address(address).value = 5


def through_numpy(weight):
    array = weight.numpy()
    yield
    array[:] = 0.25


def at_once(write):
    def writer(weight):
        yield
        write(weight)

    return writer


WRITERS = {
    "in place": at_once(lambda weight: weight.mul_(2)),
    "data": at_once(lambda weight: weight.data.add_(1)),
    "a few elements": at_once(lambda weight: weight.view(-1)[:3].add_(1)),
    "index": at_once(lambda weight: weight.view(-1).index_fill_(0, torch.tensor([1]), 7)),
    "drawn": at_once(lambda weight: weight.normal_()),
    "compiled": at_once(torch.compile(lambda weight: weight.mul_(2).add_(1))),
    "storage": at_once(lambda weight: weight.untyped_storage().fill_(60)),
    "th": at_once(lambda weight: th.c_set1d_(weight.view(-1), 0, 9)),
    "brief export": at_once(lambda weight: weight.numpy().fill(2)),
    "numpy": through_numpy,
    "address": through_address,
}


def packed_layer(name):
    make, shape = LAYERS[name]
    layer, x, before = make().requires_grad_(False), torch.randn(shape), _packed_bytes()
    results = [torch.compile(layer)(x) for _ in range(3)]
    assert all(torch.equal(result, layer(x)) for result in results) and _packed_bytes() > before
    return layer, x


@pytest.mark.parametrize("writer", WRITERS)
@pytest.mark.parametrize("name", LAYERS)
def test_a_write_is_seen(name, writer):
    layer, x = packed_layer(name)
    compiled, steps, old = torch.compile(layer), WRITERS[writer](layer.weight), layer(x)
    next(steps)
    compiled(x), compiled(x)
    next(steps, None)
    assert torch.equal(compiled(x), layer(x)) and not torch.equal(compiled(x), old)


@pytest.mark.parametrize("groups", [1, 4, 32])
@pytest.mark.parametrize("kernel", [(3, 3), (1, 1), (3, 5), (3, 3, 3)], ids=str)
@pytest.mark.parametrize("is_transposed", [False, True])
def test_one_weight_serves_images_of_every_shape(kernel, groups, is_transposed, queue_everything):
    name = f"Conv{'Transpose' * is_transposed}{len(kernel)}d"
    layer = getattr(nn, name)(32, 32, kernel, padding=[size // 2 for size in kernel], groups=groups)
    compiled = torch.compile(layer.requires_grad_(False))
    for sizes in itertools.product([9, 1], repeat=len(kernel)):
        x = torch.randn(2, *sizes, 32).movedim(-1, 1)
        for images in x, x, x.contiguous(), x.contiguous():
            assert torch.equal(compiled(images), layer(images))


def test_they_go_with_their_weights_and_survive_saving(tmp_path):
    before, (layer, x) = _packed_bytes(), packed_layer("linear")
    torch.save(layer.state_dict(), tmp_path / "layer.pt")
    layer.load_state_dict(torch.load(tmp_path / "layer.pt"))
    for each in layer, copy.deepcopy(layer):
        torch.compile(each)(x), torch.compile(each)(x)
    assert _packed_bytes() - before >= 2 * layer.weight.nbytes
    del layer, each
    assert _packed_bytes() <= before


def test_a_weight_that_trains_is_not_packed():
    layer, before = nn.Linear(200, 200), _packed_bytes()
    optimizer, x = torch.optim.SGD(layer.parameters(), 0.1), torch.randn(40, 200, requires_grad=True)
    for _ in range(3):
        torch.compile(layer)(x).sum().backward()
        assert _packed_bytes() <= before
        optimizer.step()


def test_a_result_that_takes_a_weights_memory_drops_its_packing():
    before, weights = _packed_bytes(), [torch.ones(512, 512)]
    for _ in range(3):
        torch.compile(nn.functional.linear)(torch.ones(16, 512), weights[0])
    assert _packed_bytes() > before
    result = torch.compile(lambda: weights.pop() * 2 + 1)()
    assert _packed_bytes() <= before and result.unique() == 3
