"""Trees, swapping, control flow, and what serves any device."""

import dataclasses

import pytest

import rtensor as rt
from rtensor.utils import _pytree as pytree


def test_a_registered_class_is_a_container():
    box = dataclasses.make_dataclass("Box", ["item"])
    pytree.register_dataclass(box)
    tree = {"a": box([1, 2]), "b": None}
    assert pytree.tree_map_only(int, str, tree) == {"a": box(["1", "2"]), "b": None}
    assert (
        pytree.tree_leaves(pytree.tree_map_with_path(lambda path, _: pytree.keystr(path), tree))[1] == "['a'].item[1]"
    )
    assert isinstance(pytree.tree_structure(1), pytree.LeafSpec)
    with pytest.raises(ValueError, match="expected a tree like"):
        pytree.tree_map(max, [1, 2], [1])


def test_swapping():
    a, b = rt.nn.Parameter(rt.ones(2)), rt.arange(3)
    a.sum().backward()
    a.note = 1
    rt.utils.swap_tensors(a, b)
    assert type(a) is rt.Tensor and a.tolist() == [0, 1, 2] and a.grad is None and not hasattr(a, "note")
    b.sum().backward()
    assert isinstance(b, rt.nn.Parameter) and b.grad.tolist() == [2, 2] and b.note == 1
    for make in lambda: b * 2, lambda: a[0]:
        _holder = make()
        with pytest.raises(RuntimeError, match="no view, graph"):
            rt.utils.swap_tensors(a, b)


def test_control_flow():
    assert rt.cond(rt.tensor(True), rt.neg, rt.abs, [rt.ones(())]) == -1
    assert rt.while_loop(lambda i, x: i < 3, lambda i, x: (i + 1, x * 2), (rt.tensor(0), rt.ones(())))[1] == 8


def test_any_device():
    assert rt.get_device_module("cpu") is rt.cpu and rt.get_device_module("cuda:0") is rt.cuda
    assert (rt.accelerator.current_accelerator() is None) == (rt.version.cuda is None) == (not rt.cuda.is_available())
    start, end = (rt.Event("cpu", enable_timing=True) for _ in range(2))
    with pytest.raises(ValueError, match="recorded"):
        start.elapsed_time(end)
    start.record()
    assert start.query() and start.elapsed_time(start) == 0 and isinstance(1, rt.types.Number)


def test_subnormal_numbers_are_kept():
    assert not rt.set_flush_denormal(True) and rt.tensor(1e-40) * 1 > 0


def test_the_count_of_interop_threads_is_remembered():
    before = rt.get_num_interop_threads()
    rt.set_num_interop_threads(before + 1)
    assert rt.get_num_interop_threads() == before + 1
    rt.set_num_interop_threads(before)
