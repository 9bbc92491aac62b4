"""Choosing an overload, and the objects that the table's names become."""

import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import rtensor as torch
from rtensor import _overloads, native


@pytest.fixture
def grid():
    return torch.tensor([[1.0, 5.0, 3.0], [4.0, 2.0, 6.0]])


def test_the_arguments_choose_the_overload(grid):
    for _ in range(2):  # resolved, then remembered
        assert torch.max(grid).item() == 6
        assert torch.max(grid, 1).values.tolist() == [5, 6]
        assert torch.max(grid, torch.tensor(4)).tolist() == [[4, 5, 4], [4, 4, 6]]
        assert grid.var(False).item() == pytest.approx(np.var(grid.tolist()))
        assert grid.var(0).tolist() == [4.5, 4.5, 4.5]


def test_keywords_in_any_order_and_under_numpy_names(grid):
    expected = [[9], [12]]
    assert grid.sum(dim=1, keepdim=True).tolist() == expected
    assert grid.sum(keepdim=True, dim=1).tolist() == expected
    assert grid.sum(axis=1, keepdims=True).tolist() == expected
    assert torch.sum(**{"".join(["in", "put"]): grid, "dim": [1], "keepdim": True}).tolist() == expected


@pytest.mark.parametrize(
    "sizes", [(3, 2), ((3, 2),), ([3, 2],), (np.int32(3), torch.tensor(2)), ((torch.tensor(3), 2),)]
)
def test_sizes_may_be_spread_or_listed(grid, sizes):
    assert torch.zeros(*sizes).shape == grid.reshape(*sizes).shape == (3, 2)


def test_more_arguments_than_a_key_holds():
    assert torch.ones(*[1] * 40).permute(*range(40)).dim() == 40


def test_more_shapes_of_call_than_are_remembered():
    for pattern in range(200):
        sizes = [torch.tensor(1) if pattern >> bit & 1 else 1 for bit in range(8)]
        assert torch.ones(1).expand(*sizes).dim() == 8


def test_a_tensor_stands_for_a_number_only_without_dimensions(grid):
    assert grid.sum(torch.tensor(0)).tolist() == [5, 7, 9]
    for wrong in (torch.tensor([0, 1]), torch.tensor(0.0)):
        with pytest.raises(TypeError):
            grid.sum(wrong)


def test_numpy_scalars_are_numbers(grid):
    assert grid.mul(np.float64(2)).dtype == grid.add(np.int8(1)).dtype == torch.float32
    assert grid.sum(np.uint8(0), np.True_).shape == (1, 3)
    assert torch.zeros(1, dtype=torch.uint64).add(np.uint64(2**64 - 1)).item() == 2**64 - 1
    with pytest.raises(TypeError):
        grid.add(np.timedelta64(1, "s"))


def test_the_rules_run_once_for_each_shape_of_call():
    code = """
import rtensor as torch, rtensor._overloads as rules
calls, resolve = [], rules.resolve
rules.resolve = lambda *args: calls.append(args[0].name) or resolve(*args)
for size in range(5):
    torch.ones(size).add(1.5, alpha=size).sum().add(2.5, alpha=1)
print(*calls)
"""
    output = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout
    assert output.split() == ["ones", "add", "sum"]


def test_a_call_that_fits_nothing_lists_the_candidates(grid):
    with pytest.raises(TypeError, match=r"max: .* got \(Tensor, float, keepdim=bool\)") as caught:
        torch.max(grid, 1.5, keepdim=True)
    assert str(caught.value).count("\n  max(") >= 3


@pytest.mark.parametrize(
    ("args", "kwargs", "reason"),
    [
        ((), {}, "'dim' is missing"),
        ((0,), {"dim": 0}, "'dim' is given twice"),
        ((0,), {"colour": 0}, "no parameter 'colour'"),
        ((0, 0), {}, "too many"),
        ((True,), {}, "'dim' must be int"),
    ],
)
def test_each_candidate_says_why_not(grid, args, kwargs, reason):
    with pytest.raises(TypeError, match=reason):
        grid.unsqueeze(*args, **kwargs)


def test_every_item_of_a_list_is_checked(grid):
    with pytest.raises(TypeError, match=r"reshape: argument '\w+': expected an int, got float"):
        grid.reshape([3, 2.0])
    with pytest.raises(TypeError, match="expected a Tensor, got int"):
        torch.cat([grid, 1])
    with pytest.raises(ValueError, match="fits int64"):
        grid.reshape(2**63)
    with pytest.raises(OverflowError):
        grid + 2**64


def test_named_tuples(grid):
    result = grid.max(1)
    values, indices = result
    assert type(result) is torch.return_types.max
    assert result.values is values and result.indices is indices
    assert repr(result).startswith("rtensor.return_types.max(\nvalues=tensor(")
    assert pickle.loads(pickle.dumps(result)).indices.tolist() == [1, 2]


def test_results_keep_their_identity(grid):
    outputs = torch.empty(2), torch.empty(2, dtype=torch.int64)
    assert grid.add_(1) is grid
    assert torch.max(grid, 1, out=outputs).indices is outputs[1]
    assert grid[0]._base is grid


def test_operators_leave_foreign_types_their_turn(grid):
    class Foreign:
        def __radd__(self, other):
            return "added"

    assert grid + Foreign() == "added"
    grid += Foreign()
    assert grid == "added"
    with pytest.raises(TypeError):
        pow(torch.ones(1), 2, 3)


def test_warnings_reach_python(grid):
    with pytest.warns(UserWarning, match="resized"):
        torch.neg(grid, out=torch.empty(1))


def test_functions_look_like_functions():
    assert (torch.add.__name__, torch.add.__module__) == ("add", "rtensor")
    assert torch.Tensor.add.__doc__.startswith("add(other: ")
    for function in (torch.add, torch.nn.functional.linear, native.neg_t, torch.Tensor.add):
        assert pickle.loads(pickle.dumps(function)) is function
    with pytest.raises(TypeError):
        torch.Tensor.add(1, 2)


def test_mangled_names_take_exactly_their_parameters(grid):
    assert native.max_tlb(grid, 1, True)[0].tolist() == [[5], [6]]
    assert native.tensor_add__ss(grid, 1, 2) is grid
    assert native.ones_like_to(grid, {"dtype": torch.int8}).dtype == torch.int8
    outputs = torch.empty(0), torch.empty(0, dtype=torch.int64)
    assert native.max_out_tttl(*outputs, grid, 0)[1] is outputs[1]
    for wrong in (
        lambda: native.max_tlb(grid, 1),
        lambda: native.max_tlb(grid, 1, keepdim=True),
        lambda: native.mul_tt(grid, 2),
        lambda: native.ones_like_to(grid, {"colour": 1}),
    ):
        with pytest.raises(TypeError):
            wrong()
    assert "max_tlb" in dir(native) and not hasattr(native, "max_xyz")


def test_every_default_suits_its_parameter():
    for entry in torch._C._table():
        for param in (param for overload in entry.overloads for param in overload.params):
            assert param.kind in _overloads.COSTS
            if param.default is not None:
                assert _overloads.default_of(param) is not None or param.optional, (entry.name, param.name)


def test_generated_files_are_up_to_date():
    subprocess.run([sys.executable, Path(__file__).parents[2] / "scripts/generate_api.py", "--check"], check=True)


def test_importing_loads_nothing_heavy():
    code = "import sys, rtensor; rtensor.tensor((1, 2)).sum().item(); print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    assert not {"numpy", "rtensor.nn", "rtensor.autograd", "rtensor.native"} & set(loaded)
