"""Runs every sample of the table of operators on the GPU and on the CPU, and compares them."""

import re
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

import rtensor as torch
from arrays import EPSILON, INEXACT, assert_close, contiguous, gapped, to_numpy, transposed
from calls import LEAST_TOLERANCE, ROUNDINGS, Call, as_list, drawn, flattened
from samples import SAMPLES
from table import routes
from test_operators import DOUBLES, check_forms, each, routes_of, run

LARGEST_SCALAR = 16
# What these give depends on the device by design.
PER_DEVICE = r"cpu|_?pin_memory|get_device|_autocast_\w+"
TESTED = [sample for sample in SAMPLES if not re.fullmatch(PER_DEVICE, sample.name)]


def documented_host_trips():
    """The table's names for the operators that docs/cuda.md says compute on the host."""
    page = (Path(__file__).parents[2] / "docs/cuda.md").read_text()
    rows = re.findall(r"^\| (`.*?) \|", page.partition("## Operators that use the host")[2].partition("\n## ")[0], re.M)
    return {name.replace(".", "_") for row in rows for name in re.findall(r"`(.*?)`", row)}


HOST_TRIPS = documented_host_trips()


def few(count):
    """Shrinking a failure would compile many more kernels."""
    return settings(max_examples=count, phases=[Phase.generate])


def on_gpu(layout):
    """The same layout in a GPU's memory, gaps and all."""

    def place(values, dtype):
        tensor = layout(values, dtype)
        memory = torch.empty(0, dtype=dtype, device="cpu").set_(tensor.untyped_storage()).cuda()
        placed = torch.empty(0, dtype=dtype, device="cuda")
        placed.set_(memory.untyped_storage(), tensor.storage_offset(), tensor.shape, tensor.stride())
        return placed.conj() if tensor.is_conj() else placed

    place.__name__ = layout.__name__
    return place


@contextmanager
def staying_on_the_gpu(emulator, name):
    """A result that the host computed would have to be uploaded. A flag or a count may be read."""
    if emulator:
        emulator.counts()
    yield
    if emulator and name not in HOST_TRIPS:
        counts = emulator.counts()
        assert counts.uploads == 0 and counts.largest_download <= LARGEST_SCALAR, f"{name} used the host: {counts}"


def leaves_the_gpu(call):
    return any(item == "cpu" for item in flattened(call.template, str))


def assert_agree(call, ours, theirs):
    ours, theirs = as_list(ours), as_list(theirs)
    for a, b in zip(ours, theirs, strict=True):
        if isinstance(b, torch.Tensor):
            assert (a.shape, a.dtype, a.is_cuda) == (b.shape, b.dtype, True)
    ours = [x.cpu() if isinstance(x, torch.Tensor) else x for x in ours]
    for a, b in zip(call.sample.invariants(*ours), call.sample.invariants(*theirs), strict=True):
        if isinstance(b, torch.Tensor):
            epsilon = max(EPSILON[b.dtype], EPSILON.get(call.dtype, 0)) if b.dtype in INEXACT else 0
            tolerance = epsilon and 2 * call.sample.slack * max(ROUNDINGS * epsilon, LEAST_TOLERANCE)
            call.sample.compare(to_numpy(a), to_numpy(b), tolerance, scale=1)
        else:
            assert a == b


def compare(call, emulator):
    if leaves_the_gpu(call):
        return
    route = routes_of(call)[0]
    expected, arguments = run(route, *call.tensors()), call.tensors(on_gpu(contiguous))
    with torch.device("cuda"), staying_on_the_gpu(emulator, call.sample.name):
        result = run(route, *arguments)
    try:
        assert_agree(call, result, expected)
    except AssertionError as error:
        error.add_note(f"in {call.dtype}, with inputs {call.values}")
        raise


@each(TESTED)
@few(2)
@given(data=st.data())
def test_every_dtype(sample, emulator_if_any, data):
    arguments = data.draw(drawn(sample))
    for dtype in sample.dtypes:
        for special in {False, sample.special}:
            compare(Call(sample, arguments, dtype, special), emulator_if_any)


@each(TESTED)
@few(4)
@given(data=st.data())
def test_every_form_and_layout(sample, data):
    dtype = torch.float32 if torch.float32 in sample.dtypes else sample.dtypes[-1]
    call = Call(sample, data.draw(drawn(sample)), dtype)
    for layout in [transposed, gapped] if sample.strided and not leaves_the_gpu(call) else []:
        with torch.device("cuda"):
            check_forms(call, on_gpu(layout))


@each(TESTED)
@few(2)
@given(data=st.data())
def test_empty(sample, emulator_if_any, data):
    call = Call(sample, data.draw(drawn(sample, empty=True)), sample.dtypes[-1])
    try:
        call.expected()
    except ValueError:
        with pytest.raises((RuntimeError, IndexError)):
            run(routes_of(call)[0], *call.tensors(on_gpu(contiguous)))
    else:
        compare(call, emulator_if_any)


def derivatives(call, layout, emulator):
    """The gradients of a fixed weighting of the results, and then those of such a weighting of the gradients."""
    leaves = [layout(values, call.dtype).requires_grad_() for values in call.values]
    inputs = iter(call.sample.constrain(*[leaf.clone() for leaf in leaves]))
    args, kwargs = call.tensors(layout, inputs)
    outputs, found = call.sample.invariants(*as_list(run(routes_of(call)[0], args, kwargs))), []
    for _ in range(call.sample.order):
        outputs = [y for y in outputs if isinstance(y, torch.Tensor) and y.requires_grad]
        if outputs:
            weights = [layout(np.cos(np.arange(y.numel())).reshape(y.shape), y.dtype) for y in outputs]
            with staying_on_the_gpu(emulator, call.sample.name):
                # A pass that is not recorded may take other formulas.
                plain = torch.autograd.grad(outputs, leaves, weights, retain_graph=True, allow_unused=True)
                outputs = torch.autograd.grad(outputs, leaves, weights, create_graph=True, allow_unused=True)
            found += [to_numpy(gradient) for gradient in (*plain, *outputs) if gradient is not None]
    return found


@each([sample for sample in TESTED if sample.order and sample.compare is assert_close])
@few(2)
@given(data=st.data())
def test_gradients(sample, emulator_if_any, data):
    arguments = data.draw(drawn(sample))
    for call in [Call(sample, arguments, dtype) for dtype in DOUBLES if dtype in sample.dtypes]:
        if call.values and not leaves_the_gpu(call):
            expected = derivatives(call, contiguous, None)
            with torch.device("cuda"):
                found = derivatives(call, on_gpu(contiguous), emulator_if_any)
            for ours, theirs in zip(found, expected, strict=True):
                assert_close(ours, theirs, 1e-8, scale=1 + np.abs(np.nan_to_num(theirs)).max(initial=0))


@pytest.mark.parametrize("name", sorted(HOST_TRIPS))
def test_a_listed_operator_does_use_the_host(name, emulator):
    """So the list stays true, and the counters are shown to notice a trip."""
    matrix, counts = torch.rand(4, 4, device="cuda"), torch.arange(1, 5, dtype=torch.int32, device="cuda")
    images, boxes = matrix[None, None], torch.tensor([[0.0, 0, 0, 3, 3]], device="cuda")
    args = {
        "linalg_ldl_solve": (matrix, counts, matrix),
        "nms": (matrix, matrix[0], 0.5),
        "roi_align": (images, boxes, [2, 2]),
        "_roi_align_backward": (images, boxes, [1, 1, 4, 4], [4, 4], 1.0, 2, False),
    }.get(name, (matrix,))
    args, kwargs = ((matrix, matrix.expand(4, 4, 4)), {"offs": counts}) if "grouped" in name else (args, {})
    with pytest.raises(AssertionError, match="used the host"), staying_on_the_gpu(emulator, "unlisted"):
        routes(name, args, kwargs)[0](args, kwargs)
