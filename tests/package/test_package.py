"""What programs touch in their first lines, and the parts of PyTorch that are absent."""

import pytest

import rtensor as torch
from processes import output_of


@pytest.mark.parametrize("part", ["fx", "jit", "onnx", "utils.cpp_extension"])
@pytest.mark.parametrize(
    ("statement", "error"),
    [("{0}.{1}", AttributeError), ("import {0}.{1}.more", ModuleNotFoundError), ("from {0} import {1}", ImportError)],
)
def test_an_absent_part_says_so(part, statement, error):
    with pytest.raises(error, match=f"rtensor does not have PyTorch's `{part}`"):
        exec(statement.format(*f"rtensor.{part}".rsplit(".", 1)), {"rtensor": torch})


def test_an_absent_part_points_to_the_drop_in_that_stands_in_for_it():
    with pytest.raises(AttributeError, match="the drop-in `torch`"):
        torch.jit  # noqa: B018


def test_other_names_fail_as_usual():
    assert not hasattr(torch, "jit") and "jit" not in dir(torch)
    with pytest.raises(AttributeError, match="has no attribute 'nonsense'"):
        torch.nonsense  # noqa: B018
    with pytest.raises(ModuleNotFoundError, match="No module named 'jit'"):
        import jit  # noqa: F401


def test_switches_are_remembered():
    code = """if True:
        import rtensor as torch
        import rtensor.backends.cudnn as cudnn
        cudnn.benchmark = torch.backends.cuda.matmul.allow_tf32 = True
        torch.use_deterministic_algorithms(True)
        torch.set_float32_matmul_precision("high")
        print(torch.backends.cudnn.benchmark, torch.are_deterministic_algorithms_enabled())
        print(torch.get_float32_matmul_precision(), torch.backends.mps.is_available())"""
    assert output_of(code).split() == ["True", "True", "high", "False"]
    with pytest.raises(ValueError, match="'low'"):
        torch.set_float32_matmul_precision("low")


def test_fork_rng_restores_the_generator():
    with torch.random.fork_rng():
        inside = torch.rand(3)
        torch.random.manual_seed(5)
    assert torch.equal(torch.rand(3), inside)


def test_dlpack_capsules_and_storages():
    x = torch.zeros(2)
    torch.utils.dlpack.from_dlpack(torch.utils.dlpack.to_dlpack(x)).add_(1)
    assert x.tolist() == [1, 1] and torch.is_storage(x.untyped_storage()) and not torch.is_storage(x)


def test_variable_makes_a_leaf():
    x = torch.ones(1, requires_grad=True) * 2
    y = torch.autograd.Variable(x, requires_grad=True)
    assert (y.is_leaf, y.requires_grad, y.data_ptr()) == (True, True, x.data_ptr())
    assert isinstance(x, torch.autograd.Variable)


@pytest.mark.parametrize("part", ["xpu", "distributed.rpc", "nn.attention.flex_attention"])
def test_importing_a_smaller_absent_part_says_so(part):
    with pytest.raises(ModuleNotFoundError, match=f"rtensor does not have PyTorch's `{part}`"):
        __import__(f"rtensor.{part}")


@pytest.mark.parametrize(
    "path",
    [
        "nn.modules.conv:Conv2d",
        "nn.modules.linear:Linear",
        "nn.utils.clip_grad:clip_grad_norm_",
        "nn.utils.weight_norm:weight_norm",
        "optim.adam:Adam",
        "distributions.normal:Normal",
        "autograd.function:Function",
        "autograd.grad_mode:no_grad",
        "utils.data.dataloader:default_collate",
    ],
)
def test_a_program_may_start_by_importing_from_pytorchs_module_path(path):
    module, name = path.split(":")
    package = module.rpartition(".")[0].removesuffix(".modules")
    code = f"from rtensor.{module} import {name} as first; from rtensor.{package} import {name}; print(first is {name})"
    assert output_of(code) == "True"
