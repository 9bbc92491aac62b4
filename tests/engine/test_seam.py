"""Operators reach memory only through `submit` or the path of small calls, and look at values only in known ways."""

import re
from pathlib import Path

import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

import rtensor as torch
from arrays import INEXACT
from calls import Call, as_list, drawn
from rtensor._C import _count_stray_accesses
from rtensor.th import float as th
from samples import SAMPLES
from test_operators import can_overwrite, each, layouts, routes_of, takes_out


def strays_in(route, args, kwargs, is_differentiated=False):
    def body():
        outputs = [y for y in as_list(route(args, kwargs)) if isinstance(y, torch.Tensor) and y.requires_grad]
        if is_differentiated and outputs:
            torch.autograd.backward(outputs, [torch.ones_like(y) for y in outputs])

    return _count_stray_accesses(body)


@each(SAMPLES)
@settings(max_examples=2, phases=[Phase.generate])
@given(data=st.data())
def test_a_sample_reaches_memory_only_through_the_seam(sample, data):
    arguments = data.draw(drawn(sample))
    dtypes = {torch.float32 if torch.float32 in sample.dtypes else sample.dtypes[0], sample.dtypes[-1]}
    for call in [Call(sample, arguments, dtype) for dtype in dtypes]:
        routes = routes_of(call)
        plain = routes[0](*call.tensors())
        for layout in layouts(sample):
            for route in routes:
                if not route.in_place or can_overwrite(call, plain):
                    assert strays_in(route, *call.tensors(layout)) == 0, route
                if takes_out(call, route):
                    outs, (args, kwargs) = tuple(x.new_empty(0) for x in as_list(plain)), call.tensors(layout)
                    assert (
                        strays_in(route, args, kwargs | {"out": outs if isinstance(plain, tuple) else outs[0]}) == 0
                    ), route
        if sample.order and call.dtype in INEXACT:
            inputs = [layout(values, call.dtype).requires_grad_().clone() for values in call.values]
            assert strays_in(routes[0], *call.tensors(layout, inputs), is_differentiated=True) == 0


def test_large_calls_and_a_growing_storage_use_the_seam():
    x = torch.ones(600, 600)
    assert _count_stray_accesses(lambda: ((x @ x).exp().sum().item(), x.resize_(700, 700))) == 0
    assert x.flatten()[: 600 * 600].eq(1).all()


@pytest.mark.parametrize(
    "access",
    [lambda x: th.c_get1d_(x, 0), lambda x: x.numpy(), lambda x: x.untyped_storage().data_ptr()],
)
def test_any_other_access_is_counted(access):
    x = torch.ones(2)
    assert _count_stray_accesses(lambda: access(x)) > 0


READERS = r"item|scalars|to_vec(?=\S*\(\)\?)|equal|all_true|any_true|nonzero|true_positions|only_value|on_host"
# Each call of one of them outside `ops/host.rs`, as its receiver and its name.
KNOWN_READS = {
    "the result is a Python value": "input.item input.equal eq.all_true isclose.all_true all.item any.item",
    "they size the result": """input.nonzero with_rank.nonzero flat.nonzero index.true_positions
        broadcast_to.true_positions is_new.true_positions amax.item cuts.to_vec batch_sizes.to_vec ranked.to_vec""",
    "the operand is a number on the host": "y.item tensor.only_value tensor.item all.scalars",
    "a check has failed": "info.scalars",
    "meta and the CPU take another path": "is_close.true_positions narrow.nonzero boxes.to_vec",
}


def reads_in(code):
    code = re.sub(r"//.*", "", code)
    call = rf"(\w+)(?:\((?:[^()]|\([^()]*\))*\)|\[\w+\])?\??\s*\.({READERS})(?:::<\w+>)?\("
    return {".".join(found) for found in re.findall(rf"(?<!\w)(?={call})", code)}


def test_operators_look_at_values_only_in_known_ways():
    """Any other read would stall a GPU and refuse meta. `ops/host.rs` has the ways to check or choose by values."""
    source = Path(__file__).parents[2] / "crates/core/src"
    files = [*source.glob("ops/**/*.rs"), *source.glob("registry/table/**/*.rs")]
    found = {read for file in files if file.name != "host.rs" for read in reads_in(file.read_text())}
    assert found == {read for reads in KNOWN_READS.values() for read in reads.split()}


def test_reads_are_found():
    code = "x.sum(&[], f(a))?\n.item()?; y.to_vec::<i64>()?; sizes.to_vec(); x.known_item()?; // z.item()"
    assert reads_in(code) == {"sum.item", "y.to_vec"}
