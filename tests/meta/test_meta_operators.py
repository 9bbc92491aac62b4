"""Runs every sample on the meta device, and compares sizes, strides and dtypes with the CPU's."""

import itertools
import re
from contextlib import suppress
from functools import partial
from pathlib import Path

import numpy as np
import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

import rtensor as torch
from arrays import INEXACT, contiguous, to_numpy
from calls import Call, as_list, drawn, flattened, replaced
from samples import SAMPLES
from samples._sample import any_values
from test_operators import REFUSALS, can_overwrite, each, layouts, routes_of, run, takes_out

NO_VALUES = "got one on the meta device"
# What these do depends on the device by design.
PER_DEVICE = r"cpu|_?pin_memory|_autocast_\w+"
TESTED = [sample for sample in SAMPLES if not re.fullmatch(PER_DEVICE, sample.name)]
# These make a tensor for each position along a dimension.
STEPWISE = {"ctc_loss", "rnn_relu", "rnn_tanh", "lstm", "gru", "split", "unsafe_split", "unbind"}
STEPWISE |= {"split_copy", "unbind_copy"}


def documented_refusals():
    page = (Path(__file__).parents[2] / "docs/meta.md").read_text()
    rows = re.findall(r"^\| (`.*?) \|", page.partition("## Operators that need values")[2].partition("\n## ")[0], re.M)
    return {name.replace(".", "_") for row in rows for name in re.findall(r"`(.*?)`", row)}


REFUSING = documented_refusals()


def on_meta(layout):
    """The same layout, gaps and all."""

    def place(values, dtype):
        tensor = layout(values, dtype)
        storage = torch.UntypedStorage(tensor.untyped_storage().nbytes(), device="meta")
        placed = torch.empty(0, dtype=dtype, device="meta")
        placed.set_(storage, tensor.storage_offset(), tensor.shape, tensor.stride())
        return placed.conj() if tensor.is_conj() else placed

    return place


def described(result, device):
    """All but the values. A stride means nothing in a dimension of one element, or in an empty tensor."""
    if isinstance(result, list | tuple):
        return [described(item, device) for item in result]
    if not isinstance(result, torch.Tensor):
        return result
    assert result.device.type == device
    strides = [
        stride for size, stride in zip(result.shape, result.stride(), strict=True) if size > 1 and result.numel()
    ]
    return tuple(result.shape), strides, result.dtype, result.is_conj(), result.requires_grad


def forms(call, layout):
    """The result of each form of the call."""
    routes = routes_of(call)
    plain = run(routes[0], *call.tensors(layout))
    for route in routes:
        if not route.in_place or can_overwrite(call, plain):
            yield str(route), run(route, *call.tensors(layout))
        if takes_out(call, route):
            outs = tuple(layout(np.ones(0), x.dtype) for x in as_list(plain))
            args, kwargs = call.tensors(layout)
            yield f"{route} out=", run(route, args, kwargs | {"out": outs if isinstance(plain, tuple) else outs[0]})


def derivatives(call, layout):
    leaves = [layout(values, call.dtype).requires_grad_() for values in call.values]
    outputs = as_list(run(routes_of(call)[0], *call.tensors(layout, [leaf.clone() for leaf in leaves])))
    for order in range(call.sample.order):
        outputs = [y for y in outputs if isinstance(y, torch.Tensor) and y.requires_grad]
        if outputs:
            weights = [layout(np.ones(tuple(y.shape)), y.dtype) for y in outputs]
            outputs = torch.autograd.grad(outputs, leaves, weights, create_graph=True, allow_unused=True)
            # Only the gradient of a contiguous input has a promised layout.
            pairs = zip(leaves, outputs, strict=True)
            yield f"derivative {order + 1}", [y if y is None or x.is_contiguous() else y.contiguous() for x, y in pairs]


def results(call, layout):
    yield from forms(call, layout)
    if call.values and call.sample.order and call.dtype in INEXACT:
        yield from derivatives(call, layout)


def dtypes_of(sample):
    """One of each kind."""
    kinds = (torch.bool, torch.int64, torch.bfloat16, torch.float32, torch.complex128)
    return [dtype for dtype in kinds if dtype in sample.dtypes] or sample.dtypes[-1:]


def compare(call, layout):
    expected = [(form, described(result, "cpu")) for form, result in results(call, layout)]
    try:
        with torch.device("meta"):
            found = [(form, described(result, "meta")) for form, result in results(call, on_meta(layout))]
    except RuntimeError as error:
        if NO_VALUES not in str(error) or call.sample.name not in REFUSING:
            raise
    else:
        assert found == expected, f"in {call.dtype}, on {layout.__name__} input"


def few(count):
    return settings(max_examples=count, phases=[Phase.generate])


def calls_of(sample, data):
    """None for arguments that name the CPU."""
    arguments = data.draw(drawn(sample))
    return [] if "cpu" in flattened(arguments, str) else [Call(sample, arguments, dtype) for dtype in dtypes_of(sample)]


@each(TESTED)
@few(settings.default.max_examples // 3)
@given(data=st.data())
def test_meta_gives_the_cpus_sizes_strides_and_dtypes(sample, data):
    calls = calls_of(sample, data)
    for call in calls:
        compare(call, contiguous)
    for call, layout in zip(calls[::-1] * 2, layouts(sample)[1:], strict=False):
        compare(call, layout)


def values_of(result):
    return [to_numpy(x).tobytes() if isinstance(x, torch.Tensor) else x for x in as_list(result)]


def check_mixed(call, route, position):
    """With one tensor on meta, a result on the CPU cannot be one that needs its values."""
    places = itertools.count()
    args, kwargs = replaced(call.tensors(), torch.Tensor, lambda x: x.to("meta") if next(places) == position else x)
    try:
        result = run(route, args, kwargs)
    except REFUSALS:
        return
    if all(isinstance(x, torch.Tensor) and x.is_cpu for x in as_list(result)) and call.sample.compare is not any_values:
        assert values_of(result) == values_of(run(route, *call.tensors())), f"with tensor {position} on meta"


def check_huge(call, route, bits):
    """Scales every size above 1. The call may be refused, but a panic is a SystemError, and a loop would not end."""
    ranks = [sum(size > 1 for size in x.shape) for x in flattened(call.tensors(), torch.Tensor)]
    factor = 2 ** (bits // max([1, *ranks]))

    def enlarge(x):
        sizes = [size * factor if size > 1 else size for size in x.shape]
        return torch.empty(sizes, dtype=x.dtype, device="meta", requires_grad=x.is_floating_point()).clone()

    with suppress(*REFUSALS, MemoryError):
        outputs = as_list(run(route, *replaced(call.tensors(), torch.Tensor, enlarge)))
        torch.autograd.backward([y.sum().real for y in outputs if isinstance(y, torch.Tensor) and y.requires_grad])


@each(TESTED)
@few(2)
@given(data=st.data())
def test_mixed_devices_and_absurd_sizes(sample, data):
    for call in calls_of(sample, data)[-2:]:
        route = routes_of(call)[0]
        for position in range(len(flattened(call.tensors(), torch.Tensor))):
            check_mixed(call, route, position)
        for bits in () if sample.name in STEPWISE else (40, 54, 58):
            check_huge(call, route, bits)


def test_absurdly_many_steps_are_refused():
    x = torch.empty(2**50, 1, 2, device="meta")
    network, targets = torch.nn.GRU(2, 2, device="meta"), torch.empty(1, 1, dtype=torch.int64, device="meta")
    for call in (x.unbind, lambda: x.split(1), lambda: torch.nn.CTCLoss()(x, targets, [5], [1])):
        with pytest.raises((RuntimeError, MemoryError), match=r"at most|memory|allocate"):
            call()
    # Its steps are one primitive, so they take no time here.
    assert network(x)[0].shape == x.shape


def listed_calls():
    """For each name in the docs, a call whose result the values of a meta tensor would size, or be."""
    x, index = torch.empty(4, 2, device="meta"), torch.empty(4, dtype=torch.int64, device="meta")
    weights = [torch.empty(2, 2, device="meta")] * 2
    packed = x, index, torch.empty(1, 1, 2, device="meta"), weights, False, 1, 0.0, False, False
    return {
        **{name: partial(getattr(torch, name), x) for name in ("nonzero", "argwhere", "unique", "unique_consecutive")},
        **{name: partial(getattr(torch, name), x, x) for name in ("equal", "allclose")},
        **{name: partial(getattr(torch, name), *packed) for name in ("rnn_tanh", "rnn_relu", "gru")},
        "lstm": lambda: torch.lstm(*packed[:2], [packed[2]] * 2, *packed[3:]),
        "item": x.sum().item,
        "is_nonzero": x.sum().is_nonzero,
        "where": lambda: torch.where(x > 0),
        "masked_select": lambda: x.masked_select(x > 0),
        "bincount": index.bincount,
        "nms": lambda: torch.nn.functional.nms(x.repeat(1, 2), index, 0.5),
        "repeat_interleave": lambda: x.repeat_interleave(index, 0),
        "one_hot": lambda: torch.nn.functional.one_hot(index),
        "tensor_split": lambda: x.tensor_split(index),
        "linalg_lstsq": lambda: torch.linalg.lstsq(x, x, driver="gelsd"),
    }


@pytest.mark.parametrize("name", sorted(REFUSING | listed_calls().keys()))
def test_a_listed_operator_does_refuse(name):
    assert name in REFUSING
    with pytest.raises(RuntimeError, match=NO_VALUES):
        listed_calls()[name]()


@pytest.mark.parametrize(
    "program",
    [
        "x.repeat_interleave(index + 1, 0, output_size=10)",
        "x.repeat_interleave(torch.tensor([1, 0, 2, 5], device='cpu'), 0)",
        "x.repeat_interleave(torch.tensor(3, device='cpu'), 1)",
        "torch.repeat_interleave(index, output_size=6)",
        "F.one_hot(index, 7)",
        "x.tensor_split(torch.tensor([1, 3], device='cpu'))",
        "x[torch.tensor([True, False, True, True], device='cpu')]",
        "x[torch.tensor([3, 0], device='cpu'), 1:]",
        "x[True], x[False], x[index[1]], x[index, index % 3]",
        "x.narrow(0, index[1], 2)",
        "x.detach().histc(5)",
        "torch.linalg.lstsq(x, x, driver='gels'), torch.linalg.lstsq(x.T, x.T, driver='gelsd')",
        "x.index_put([index > 0], x[1:] * 2), x.index_put([x < 9], x.flatten()), x.index_put([x > 0], x.sum())",
        "x.index_put([index > 1, index[:2]], x[0, :2], accumulate=True)",
        "x.T.index_put([index[:3] > 0], x[:, 0])",
        "x.clone().__setitem__(x > 0, 1.5), x.clone().__setitem__((..., index[:3] > 0), x[:, :2])",
        "F.embedding(index, x, padding_idx=0, scale_grad_by_freq=True)",
        "F.embedding(index, x.detach(), max_norm=1.0)",
        "F.embedding_bag(index, x.detach(), index[:3], 1.0, padding_idx=1, include_last_offset=True)",
        "torch.cdist(x, x, compute_mode='use_mm_for_euclid_dist'), F.pdist(x.repeat(70, 1))",
        "x.refine_names('N', 'C').sum('C').rename(None)",
        "[f(rows, 4, k) for f in (torch.tril_indices, torch.triu_indices) for rows in (0, 2, 6) for k in range(-8, 9)]",
    ],
)
def test_sizes_that_values_do_not_decide(program):
    """Samples draw few of these forms."""

    def outcome(device):
        with torch.device(device):
            x = torch.rand(4, 3, requires_grad=True)
            result = eval(program, {"torch": torch, "F": torch.nn.functional, "x": x, "index": torch.arange(4)})
            if outputs := [y.sum() for y in flattened(result, torch.Tensor) if y.requires_grad]:
                sum(outputs).backward()
        return described([result, x.grad], device)

    assert outcome("meta") == outcome("cpu")
