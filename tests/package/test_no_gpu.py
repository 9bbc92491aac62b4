"""What `rtensor.cuda` does without a GPU."""

import pickle

import pytest

import rtensor as torch
from processes import output_of

without_gpu = pytest.mark.skipif(torch.cuda.is_available(), reason="there is a GPU")

NEEDS_GPU = {
    "cuda": lambda: torch.ones(2).cuda(),
    "to": lambda: torch.ones(2).to("cuda:1"),
    "zeros": lambda: torch.zeros(2, device="cuda"),
    "tensor": lambda: torch.tensor([1], device=0),
    "Generator": lambda: torch.Generator("cuda"),
    "Event.record": lambda: torch.cuda.Event().record(),
    "set_device": lambda: torch.cuda.set_device(0),
    "current_device": torch.cuda.current_device,
    "get_device_name": torch.cuda.get_device_name,
    "get_rng_state": torch.cuda.get_rng_state,
    "mem_get_info": torch.cuda.mem_get_info,
    "synchronize": torch.cuda.synchronize,
}


@without_gpu
@pytest.mark.parametrize("name", NEEDS_GPU)
def test_what_needs_a_gpu_says_what_to_do(name):
    with pytest.raises(RuntimeError, match=f"^{name}: expected .*(install the driver|check .*nvidia-smi)"):
        NEEDS_GPU[name]()


@without_gpu
def test_a_module_that_cannot_move_stays_usable():
    layer = torch.nn.Linear(2, 1)
    with pytest.raises(RuntimeError, match="cuda: expected"):
        layer.cuda()
    assert layer(torch.ones(2)).is_cpu


@without_gpu
def test_questions_have_answers():
    assert (torch.cuda.device_count(), torch.cuda.is_bf16_supported(), torch.cuda.get_rng_state_all()) == (0, False, [])
    assert (len(torch.cuda.default_generators), torch.cuda.random.get_rng_state_all()) == (0, [])
    assert not torch.ones(2).pin_memory().is_pinned()


def test_harmless_calls_leave_the_driver_unloaded():
    code = """
import rtensor as torch
from rtensor import cuda
torch.manual_seed(1), torch.seed(), cuda.manual_seed(2), cuda.manual_seed_all(3), cuda.seed(), cuda.seed_all()
cuda.empty_cache(), cuda.reset_peak_memory_stats(), cuda.set_device(-1), cuda.Event().synchronize()
cuda.reset_max_memory_allocated()
with cuda.device(-1), torch.device("cuda"):
    torch.ones(2, device="cpu").is_pinned()
print(cuda.memory_allocated(), cuda.max_memory_allocated(1), cuda.memory_reserved("cuda"), cuda.is_initialized())
import os
print(os.path.exists("/proc/self/maps") and "libcuda" in open("/proc/self/maps").read())
"""
    assert output_of(code).split() == ["0", "0", "0", "False", "False"]


@pytest.mark.parametrize("function", [torch.cuda.synchronize, torch.cuda.memory_allocated, torch.cuda.device])
def test_the_cpu_is_no_gpu(function):
    with pytest.raises(ValueError, match=f"{function.__name__}: expected a cuda device, got cpu"):
        function("cpu")
    with pytest.raises(RuntimeError, match="cuda: expected a cuda device, got cpu"):
        torch.ones(1).cuda("cpu")


def test_a_device_is_the_default_inside_its_block():
    outer = torch.device("cuda:1")
    with pytest.raises(KeyError), outer as entered:
        with torch.device("cpu"):
            assert torch.ones(1).is_cpu
        assert entered is outer and torch.get_default_device() == outer
        raise KeyError
    assert torch.get_default_device() == torch.device("cpu")


def test_what_is_on_the_cpu_does_not_mention_devices():
    assert not hasattr(torch.ones(1), "__cuda_array_interface__")
    assert b"cpu" not in pickle.dumps(torch.ones(1))
