"""Tensors on a GPU as Python objects, and the modules and optimisers that hold them."""

import copy
import pickle

import numpy as np
import pytest
from gpus import ramp, traffic, two_gpus

import rtensor as torch
from rtensor import cuda, nn, optim

DUPLICATORS = [copy.deepcopy, lambda value: pickle.loads(pickle.dumps(value))]
OPTIMISERS = [
    lambda params: optim.SGD(params, 0.1, momentum=0.9, weight_decay=0.1, nesterov=True),
    lambda params: optim.Adam(params, 0.1, weight_decay=0.1, amsgrad=True, maximize=True),
    lambda params: optim.AdamW(params, 0.1),
]


def test_printing():
    assert repr(ramp(2).requires_grad_()) == "tensor([0., 1.], device='cuda:0', requires_grad=True)"
    assert str(ramp(2000).int()) == (
        "tensor([   0,    1,    2,  ..., 1997, 1998, 1999], device='cuda:0',\n       dtype=rtensor.int32)"
    )
    assert f"{ramp()[2]:.1f}" == "2.0"


def test_values_reach_python():
    x = ramp(3)
    assert (float(x[1]), int(x[2]), bool(x[0]), "abc"[x.long()[1]], 2 in x) == (1, 2, False, "b", True)
    assert torch.tensor([x[2], x[1]]).equal(torch.tensor([2.0, 1])) and torch.zeros(x.long()[2]).shape == (2,)
    assert torch.tensor(x).is_cuda and torch.as_tensor(x) is x and x.new_tensor([1]).is_cuda
    with pytest.raises(ValueError, match="copy=False"):
        torch.asarray(x, device="cpu", copy=False)


def test_numpy_needs_a_copy():
    x = (ramp(2).requires_grad_() * 1j).conj()
    for export in (torch.Tensor.numpy, np.asarray, np.exp):
        for tensor in (x, ramp()):
            with pytest.raises(TypeError, match=r"got one on cuda:0; call cpu\(\) first"):
                export(tensor)
    assert x.numpy(force=True).tolist() == [0, -1j]


def test_legacy_types():
    x = cuda.LongTensor([1, 2])
    assert x.is_cuda and cuda.HalfTensor(2, 3).is_cuda and torch.LongTensor(x).is_cpu
    assert isinstance(x, cuda.LongTensor) and not isinstance(x, torch.LongTensor | cuda.IntTensor)
    assert x.type() == "rtensor.cuda.LongTensor" and x.type(x.type()) is x and x.type(torch.float32).is_cuda
    assert x.type(torch.FloatTensor).type() == "rtensor.FloatTensor"
    assert x.cpu().type("torch.cuda.IntTensor").type() == "rtensor.cuda.IntTensor"


def test_storages():
    x = torch.tensor([1, 2], dtype=torch.uint8, device="cuda")
    storage = x.untyped_storage()
    assert storage.device == storage.clone().device == x.storage().device == x.device
    assert (bytes(storage), x.storage().tolist(), bytes(storage.resize_(5000))[:2]) == (b"\1\2", [1, 2], b"\1\2")
    assert x.set_(torch.UntypedStorage(b"\3", device="cuda")).tolist() == [3]
    assert torch.UntypedStorage(4, device="cuda").device == x.device


@pytest.mark.parametrize("device", [0, pytest.param(1, marks=two_gpus)])
@pytest.mark.parametrize("duplicate", DUPLICATORS)
def test_duplicates_stay_on_their_device(duplicate, device):
    grid = ramp(6, device).view(2, 3)
    for tensor in (grid.T, grid[:, 1], grid[:0], (grid * 1j).conj(), nn.Parameter(grid), grid.cpu()):
        with torch.device("cuda"):
            twin = duplicate(tensor)
        assert (type(twin), twin.device, twin.tolist()) == (type(tensor), tensor.device, tensor.tolist())
    assert duplicate(torch.Generator(device)).device == grid.device


def test_assert_close():
    x = ramp(3)
    torch.testing.assert_close(x, x.cpu(), check_device=False)
    with pytest.raises(AssertionError, match="'device' do not match"):
        torch.testing.assert_close(x, x.cpu())
    with pytest.raises(AssertionError, match=r"absolute difference: 2.0 at index \(2,\)"):
        torch.testing.assert_close(x, 2 * x)


def test_gradcheck():
    x, y = (ramp(2, device).double().requires_grad_() for device in ("cuda", "cpu"))
    for check in (torch.autograd.gradcheck, torch.autograd.gradgradcheck):
        assert check(lambda x, y: (x * x * y.cuda(), x.cpu() * y), (x, y))
    assert not torch.autograd.gradcheck(lambda x: x * x.detach(), x, raise_exception=False)


def test_data_may_come_from_another_device():
    x = ramp(2, "cpu").requires_grad_()
    earlier = (x * 2).sum()
    x.data = ramp(2)
    with pytest.raises(RuntimeError, match="one device"):
        earlier.backward()
    (x * 3).sum().backward()
    assert x.is_cuda and x.grad.is_cuda and x.grad.tolist() == [3, 3]


class Scale(nn.Module):
    def __init__(self):
        super().__init__()
        self.weight = nn.Parameter(torch.arange(3.0))
        self.register_buffer("count", torch.tensor([2]))

    def forward(self):
        return (self.weight * self.weight * self.count).sum()


@pytest.mark.parametrize(
    "move", [Scale.cuda, lambda m: m.to(0), lambda m: m.to(ramp()), lambda m: m.to("cuda", torch.float64, True)]
)
def test_a_module_moves_with_its_gradients_and_buffers(move):
    module = Scale()
    weight = module.weight
    module().backward()
    assert move(module) is module and module.weight is weight
    module().backward()
    assert weight.is_cuda and weight.grad.is_cuda and isinstance(module.count, cuda.LongTensor)
    module.cpu()
    assert weight.is_cpu and weight.grad.is_cpu and module.count.is_cpu and weight.grad.tolist() == [0, 8, 16]


def test_state_is_loaded_across_devices():
    on_gpu, on_cpu = nn.Linear(2, 3, device="cuda"), nn.Linear(2, 3)
    for target, source in ((on_cpu, on_gpu), (on_gpu, nn.Linear(2, 3))):
        device = target.bias.device
        target.load_state_dict(source.state_dict())
        assert target.bias.device == device and target.weight.tolist() == source.weight.tolist()
    on_cpu.load_state_dict(on_gpu.state_dict(), assign=True)
    assert on_cpu.weight.is_cuda


def step(module, optimiser):
    optimiser.zero_grad()
    module().backward()
    optimiser.step()


@pytest.mark.parametrize("make", OPTIMISERS)
def test_training_goes_on_from_a_checkpoint_of_another_device(make):
    def trained(devices):
        module, state = Scale(), None
        for device in devices:
            optimiser = make(module.to(device).parameters())
            optimiser.load_state_dict(state or optimiser.state_dict())
            step(module, optimiser)
            state = optimiser.state_dict()
        return module.weight

    torch.testing.assert_close(trained(["cpu", "cuda", "cuda", "cpu"]), trained(["cpu"] * 4))


@pytest.mark.parametrize("default", ["cpu", "cuda"])
@pytest.mark.parametrize("make", OPTIMISERS)
def test_a_step_neither_waits_nor_transfers(make, default, emulator):
    with torch.device(default):
        module = Scale().cuda()
        optimiser = make(module.parameters())
        for _ in range(2):
            emulator.counts()
            step(module, optimiser)
            assert traffic(emulator) == (0, 0, 0)
            # Some programs move a whole checkpoint, counters included.
            saved = optimiser.state_dict()
            saved["state"] = {0: {name: value.cuda() for name, value in saved["state"][0].items()}}
            optimiser.load_state_dict(saved)
