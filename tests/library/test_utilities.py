"""Trees, swapping, control flow, and what serves any device."""

import dataclasses
import sys

import pytest

import rtensor as rt
from rtensor._higher_order_ops import associative_scan
from rtensor.utils import _pytree as pytree
from rtensor.utils.checkpoint import get_device_states, set_device_states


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


@pytest.mark.parametrize("reverse", [False, True])
def test_an_associative_scan_keeps_the_order_of_operands(reverse):
    decays, inputs = rt.rand(2, 2, 5, dtype=rt.float64).requires_grad_()
    _, states = associative_scan(lambda a, b: (a[0] * b[0], a[1] * b[0] + b[1]), (decays, inputs), -1, reverse)
    state = 0
    for step in range(5)[:: -1 if reverse else 1]:
        state = state * decays[:, step] + inputs[:, step]
        assert rt.allclose(states[:, step], state)
    assert rt.allclose(rt.autograd.grad(states[:, step].sum(), decays)[0], rt.autograd.grad(state.sum(), decays)[0])
    with pytest.raises(ValueError, match=r"one length above 0 along dimension 0, got \[1, 2\]"):
        associative_scan(max, [rt.ones(1), rt.ones(2)], 0)


@pytest.mark.parametrize(
    ("check", "error", "good", "bad"),
    [
        ("_check", RuntimeError, True, False),
        ("_check_index", IndexError, True, False),
        ("_check_type", TypeError, True, False),
        ("_check_value", ValueError, True, False),
        ("_check_is_size", RuntimeError, 0, -1),
        ("_check_tensor_all", RuntimeError, rt.empty(2, dtype=rt.bool, device="meta"), rt.tensor([True, False])),
    ],
)
def test_a_check_words_its_message_only_if_it_fails(check, error, good, bad):
    getattr(rt, check)(good, pytest.fail)
    with pytest.raises(error, match=r"^why$"):
        getattr(rt, check)(bad, lambda: "why")


def test_assertions_and_the_arithmetic_of_sizes():
    rt._assert(rt.tensor(1), "holds")
    with pytest.raises(AssertionError, match="why"):
        rt._assert(0, "why")
    with pytest.raises(RuntimeError, match="why"):
        rt._assert_async(rt.tensor(0), "why")
    with pytest.raises(TypeError, match="expected a bool, got Tensor"):
        rt._check(rt.tensor(True))
    results = rt.sym_max(2, 1.5), rt.sym_min(2, 3), rt.sym_int(2.7), rt.sym_ite(False, 1, 2), rt.sym_sum([1, 2])
    assert repr(results) == "(2.0, 2, 2, 2, 3)"


@pytest.mark.parametrize("backend", [rt.backends.cudnn, rt.backends.mkldnn])
def test_flags_last_for_a_block(backend):
    before = backend.enabled, backend.deterministic
    with pytest.raises(KeyError), backend.flags(enabled=True, deterministic=False):
        assert (backend.enabled, backend.deterministic, backend.is_available()) == (True, False, False)
        raise KeyError
    assert (backend.enabled, backend.deterministic) == before


def test_the_build_names_its_instruction_set():
    assert rt.backends.cpu.get_cpu_capability() in ("DEFAULT", "AVX2", "AVX512")
    assert rt.__version__ in rt.__config__.show() and str(rt.get_num_threads()) in rt.__config__.parallel_info()


def test_host_tensors_have_no_device_states():
    assert get_device_states(rt.ones(1), [rt.ones(1, device="meta")], 3) == ([], [])
    with pytest.raises(ValueError, match="expected the device type 'cuda', got 'xpu'"):
        set_device_states([0], [rt.get_rng_state()], device_type="xpu")


def test_private_spellings():
    x = rt.ones(2, 3, requires_grad=True)
    x._grad = rt.zeros(2, 3)
    assert x.grad is x._grad and (y := x * 2)._grad_fn is y.grad_fn
    assert rt._shape_as_tensor(x).tolist() == [2, 3]
    assert rt._int_mm(small := rt.full((2, 2), 100, dtype=rt.int8), small).equal(rt.full((2, 2), 20_000).int())
    with pytest.raises(RuntimeError, match="int8"):
        rt._int_mm(x, x.T)
    options = None, [1], [0], [1], False, [0], 1, False, False, True, True
    assert rt.ops.aten._convolution(x[None], x[None], *options).item() == 6


def test_the_size_of_a_storage_includes_its_elements():
    assert sys.getsizeof(rt.ones(1000).untyped_storage()) - sys.getsizeof(rt.ones(0).untyped_storage()) == 4000


def test_settings_of_absent_kernels_are_remembered():
    with rt.backends.nnpack.flags(enabled=True):
        assert rt.backends.nnpack.set_flags(False) == (True,)
    assert rt.cuda.amp.common.amp_definitely_not_available() is not rt.cuda.is_available()


def test_a_named_result_counts_its_fields():
    result = rt.ones(2).max(0)
    assert (result.n_fields, result.n_sequence_fields, result.n_unnamed_fields) == (2, 2, 0)


def test_the_attention_switches_come_back_after_a_block():
    from rtensor.backends import cuda
    from rtensor.nn.attention import SDPBackend, sdpa_kernel

    switches = cuda.flash_sdp_enabled, cuda.math_sdp_enabled, cuda.mem_efficient_sdp_enabled, cuda.cudnn_sdp_enabled
    with pytest.raises(KeyError), sdpa_kernel(SDPBackend.MATH):
        assert [enabled() for enabled in switches] == [False, True, False, False]
        raise KeyError
    assert [enabled() for enabled in switches] == [True] * 4
