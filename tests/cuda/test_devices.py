"""Choosing devices, mixing them, and their random streams."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from gpus import ramp, two_gpus

import rtensor as torch
from rtensor import cuda

PAIRS = [("cuda", "cpu"), ("cpu", "cuda"), pytest.param(("cuda:0", "cuda:1"), marks=two_gpus)]
MIXED = {
    "add": lambda a, b: a + b,
    "add_": lambda a, b: a.add_(b),
    "out": lambda a, b: torch.exp(a, out=b),
    "out of another size": lambda a, b: torch.add(a[0], a[0], out=b),
    "reduced out": lambda a, b: torch.sum(a, 0, out=b),
    "where": lambda a, b: torch.where(b > 1, a, a),
    "cat": lambda a, b: torch.cat([a, b]),
    "cat out": lambda a, b: torch.cat([a, a], out=b),
    "gather": lambda a, b: a.gather(0, b.long() % 2),
    "index_add_": lambda a, b: a.index_add_(0, a[0].long() % 2, b),
    "matmul": lambda a, b: a @ b,
    "addmm_": lambda a, b: a.addmm_(b, b),
    "block_diag": lambda a, b: torch.block_diag(a, b),
    "lstsq": lambda a, b: torch.linalg.lstsq(a, b),
    "cross_entropy": lambda a, b: torch.nn.functional.cross_entropy(a, b[0].long()),
    "batch_norm weight": lambda a, b: torch.nn.functional.batch_norm(a, None, None, b[0], training=True),
    "batch_norm statistics": lambda a, b: torch.nn.functional.batch_norm(a, b[0], b[1], training=True),
    "set_": lambda a, b: a.set_(b),
    "grad": lambda a, b: setattr(a, "grad", b),
}


@pytest.mark.parametrize("devices", PAIRS)
@pytest.mark.parametrize("name", MIXED)
def test_mixed_devices_are_refused(name, devices):
    a, b = (ramp(4, device).view(2, 2) for device in devices)
    with pytest.raises(RuntimeError, match=r"expected all tensors on one device, got .*cuda:0"):
        MIXED[name](a, b)
    assert a.tolist() == b.tolist() == [[0, 1], [2, 3]]


def test_a_number_on_the_cpu_mixes_with_any_device():
    x, two = ramp(3), torch.tensor(2.0, requires_grad=True)
    (two * x).sum().backward()
    assert (two.grad.device.type, two.grad.item()) == ("cpu", 3)
    assert x.add_(two.detach()).tolist() == [2, 3, 4]
    with pytest.raises(RuntimeError, match="one device"):
        x[0] + torch.ones(3)
    with pytest.raises(RuntimeError, match="one device"):
        two.detach().add_(x[0])


@pytest.mark.parametrize(
    "index", [torch.tensor([0, 2]), torch.tensor([True, False, True]), [0, -1], np.array([0, 2])], ids=str
)
def test_indices_may_be_on_the_cpu(index):
    x = ramp(3)
    assert x[index].is_cuda and x[index].tolist() == [0, 2]
    x[index] = 7
    assert x.tolist() == [7, 1, 7]


@pytest.mark.parametrize("devices", PAIRS[1:])
def test_indices_may_not_be_on_any_other_gpu(devices):
    x, index = ramp(3, devices[0]), torch.tensor([0, 2], device=devices[1])
    with pytest.raises(RuntimeError, match="device"):
        x[index]
    with pytest.raises(RuntimeError, match="device"):
        x[index] = 7
    assert x.tolist() == [0, 1, 2]


@pytest.mark.parametrize("bad", [3, -4, 1 << 62])
@pytest.mark.parametrize(
    "use",
    [
        lambda x, index: x[index],
        lambda x, index: x.__setitem__(index, 7),
        lambda x, index: x.index_select(0, index),
        lambda x, index: x.scatter_(0, index, 7),
    ],
)
def test_a_bad_index_is_refused_as_on_the_cpu(use, bad):
    def refusal(device):
        x = ramp(3, device)
        with pytest.raises((IndexError, RuntimeError), match=str(bad)) as raised:
            use(x, torch.tensor([0, bad], device=device))
        assert x.tolist() == [0, 1, 2]
        return raised.type

    assert refusal("cuda") is refusal("cpu")


def test_a_gpu_that_is_not_there():
    count = cuda.device_count()
    for use in (ramp().to, cuda.set_device, cuda.device, cuda.memory_allocated, cuda.get_rng_state, torch.Generator):
        with pytest.raises(RuntimeError, match=f"expected a GPU index below {count}"):
            use(count)
    assert cuda.current_device() == 0


@two_gpus
def test_the_current_gpu_belongs_to_a_thread():
    with pytest.raises(KeyError), cuda.device("cuda:1"), ThreadPoolExecutor(1) as pool:
        assert (ramp().get_device(), torch.ones(1).cuda().get_device(), cuda.current_device()) == (1, 1, 1)
        assert pool.submit(ramp).result().get_device() == 0
        assert (ramp(device=0) + 1).device == torch.device("cuda:0")
        cuda.set_device(0)
        assert cuda.current_device() == 0
        cuda.set_device(torch.device("cuda", 1))
        raise KeyError
    assert cuda.current_device() == 0


@two_gpus
def test_gradients_flow_back_across_devices():
    x = ramp(3, "cpu").requires_grad_()
    first = x.cuda(0) * 2
    first.retain_grad()
    (first.to("cuda:1", torch.float64) ** 2).sum().cpu().backward()
    assert (first.grad.get_device(), first.grad.tolist()) == (0, [0, 4, 8])
    assert (x.grad.get_device(), x.grad.tolist()) == (-1, [0, 8, 16])


@two_gpus
def test_each_gpu_counts_its_own_memory():
    before = cuda.memory_allocated(1)
    kept = [ramp(256, device) for device in (0, 1)]
    assert cuda.memory_allocated(1) == before + kept[1].nbytes


def test_the_default_device_moves_only_new_tensors():
    host, array = torch.ones(2), np.ones(2)
    torch.set_default_device("cuda")
    try:
        assert torch.get_default_device() == torch.device("cuda:0")
        moved = [torch.zeros(1), torch.rand(1), torch.eye(1), torch.tensor([1]), torch.as_tensor(array)]
        shared = [torch.from_numpy(array), torch.from_dlpack(array), torch.from_dlpack(array, copy=False)]
        others = [host + 1, host + array, np.exp(host), host[[0]], torch.ones_like(host), host.new_tensor([1])]
        others += [torch.Tensor(2), torch.FloatTensor([1]), torch.get_rng_state(), cuda.get_rng_state()]
    finally:
        torch.set_default_device(None)
    assert all(tensor.is_cuda for tensor in moved) and all(tensor.is_cpu for tensor in shared + others)


def draw(device="cuda", generator=None):
    return torch.rand(4, device=device, generator=generator).tolist()


@pytest.mark.parametrize("seed", [torch.manual_seed, cuda.manual_seed, cuda.manual_seed_all])
def test_seeds_repeat(seed):
    seed(-1)
    first, second = draw(), draw()
    seed(-1)
    assert first != second and [draw(), draw()] == [first, second] and cuda.initial_seed() == 2**64 - 1
    with pytest.raises(RuntimeError, match="64 bits"):
        seed(1 << 64)


@pytest.mark.parametrize("reseed", [torch.seed, cuda.seed, cuda.seed_all])
def test_unpredictable_seeds(reseed):
    torch.manual_seed(0)
    reseed()
    seed, values = cuda.initial_seed(), draw()
    cuda.manual_seed(seed)
    assert seed != 0 and draw() == values


@pytest.mark.parametrize("devices", PAIRS)
def test_each_device_has_its_own_stream(devices):
    torch.manual_seed(0)
    alone = draw(devices[0])
    torch.manual_seed(0)
    draw(devices[1])
    assert draw(devices[0]) == alone


def test_the_default_generators_are_those_that_operators_use():
    assert len(cuda.default_generators) == cuda.device_count()
    cuda.default_generators[0].manual_seed(7)
    assert cuda.initial_seed() == 7
    assert draw() == draw(generator=torch.Generator("cuda").manual_seed(7))


def test_a_saved_state_repeats():
    state, states, values = cuda.get_rng_state(), cuda.get_rng_state_all(), draw()
    cuda.set_rng_state(state)
    assert draw() == values
    cuda.set_rng_state_all(states)
    assert draw() == values


def test_the_states_of_the_devices_of_some_tensors():
    devices, states = torch.utils.checkpoint.get_device_states(torch.ones(1), [ramp()])
    values = draw()
    torch.utils.checkpoint.set_device_states(devices, states)
    assert devices == [0] and draw() == values


def test_a_state_of_pytorchs_selects_a_stream():
    def resumed(offset):
        cuda.set_rng_state(torch.tensor([5, offset]).view(torch.uint8))
        return cuda.initial_seed(), draw()

    assert resumed(4) == resumed(4) != resumed(8) and resumed(8)[0] == 5


@pytest.mark.parametrize("concentration", [0.2, 5.0])
def test_gamma_deviates_have_their_moments(concentration):
    torch.manual_seed(0)
    law = torch.distributions.Gamma(torch.tensor(concentration, device="cuda"), 1)
    variance, mean = torch.var_mean(law.sample((10_000,)))
    assert abs(mean / concentration - 1) < 0.08 and abs(variance / concentration - 1) < 0.2


def test_a_generator_of_ones_own():
    generator, state = torch.Generator(device="cuda").manual_seed(5), cuda.get_rng_state()
    values = draw(generator=generator)
    assert generator.device == torch.device("cuda") and cuda.get_rng_state().equal(state)
    cuda.manual_seed(5)
    assert draw() == values


def test_the_accelerator_is_the_gpu():
    accelerator, last = torch.accelerator, cuda.device_count() - 1
    assert accelerator.current_accelerator() == torch.device("cuda") and accelerator.device_count() == last + 1
    with accelerator.device_index(last), accelerator.device_index(None):
        assert accelerator.current_device_index() == last
        accelerator.reset_peak_memory_stats()
        x = torch.ones(1024, device="cuda")
        accelerator.synchronize()
        assert min(accelerator.max_memory_allocated(), accelerator.memory_reserved()) >= accelerator.memory_allocated()
        assert accelerator.memory_allocated() >= x.nbytes
        accelerator.empty_cache()
        free, total = accelerator.get_memory_info()
        assert 0 < free <= total
        accelerator.set_device_index(0)
        assert cuda.current_device() == 0
