"""Runs every sample in each form that the table of overloads gives its operator."""

import warnings
from contextlib import suppress

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import rtensor as torch
from arrays import ALL, INEXACT, assert_close, contiguous, gapped, to_numpy, transposed
from calls import Call, as_list, drawn, flattened
from gradients import check_gradients
from samples import SAMPLES, TOPICS, is_chosen
from table import LAYOUT_NAMES, NAMES, home, routes

REFUSALS = (RuntimeError, IndexError, TypeError, ValueError)
DOUBLES = (torch.float64, torch.complex128)


def each(samples):
    return pytest.mark.parametrize("sample", samples, ids=[sample.name for sample in samples])


def fewer(divisor):
    return settings(max_examples=settings.default.max_examples // divisor)


def layouts(sample):
    return [contiguous, transposed, gapped] if sample.strided else [contiguous]


def routes_of(call):
    return routes(call.sample.name, *call.tensors())


def run(route, args, kwargs):
    """Every call sees the same random numbers."""
    torch.manual_seed(0)
    return route(args, kwargs)


def can_overwrite(call, result):
    """Only a view's in-place form may change its tensor's shape, and a complex tensor takes no real magnitude."""
    target = call.tensors()[0][0]
    if target.dtype.is_complex and result.dtype.is_floating_point:
        return False
    if call.sample.name == "float_power" and target.dtype != result.dtype:  # it promises double precision
        return False
    return call.sample.view or (target.shape == result.shape and torch.can_cast(result.dtype, target.dtype))


def takes_out(call, route):
    """`nonzero` refuses it with `as_tuple`."""
    return route.takes_out and not call.tensors()[1].get("as_tuple")


def check_plain(call, route, layout):
    args, kwargs = call.tensors(layout)
    inputs = flattened((args, kwargs), torch.Tensor)[route.mutates :]
    before = [to_numpy(x).tobytes() for x in inputs]
    result = run(route, args, kwargs)
    call.check(result, f"{route} on {layout.__name__} input")
    assert [to_numpy(x).tobytes() for x in inputs] == before, f"{route} changed an input"
    if route.mutates:
        assert result is args[0]
    if call.sample.view:
        assert all(x.untyped_storage().data_ptr() == args[0].untyped_storage().data_ptr() for x in as_list(result))
    return result


def check_out(call, route, layout, plain):
    """A contiguous `out` starts empty and is resized; any other has the right shape, and is written as it lies."""
    results = as_list(plain)
    outs = [layout(np.ones(0 if layout is contiguous else tuple(x.shape)), x.dtype) for x in results]
    strides = [out.stride() for out in outs]
    args, kwargs = call.tensors(layout)
    returned = run(route, args, kwargs | {"out": tuple(outs) if isinstance(plain, tuple) else outs[0]})
    assert all(tensor is out for tensor, out in zip(as_list(returned), outs, strict=True))
    assert layout is contiguous or [out.stride() for out in outs] == strides
    call.check(outs, f"{route} into {layout.__name__} out=")


def check_in_place(call, route, layout, plain):
    args, kwargs = call.tensors(layout)
    target = args[0]
    if can_overwrite(call, plain):
        assert run(route, args, kwargs) is target
        call.check(target.to(plain.dtype), f"{route} on {layout.__name__} input")
    else:
        before = to_numpy(target).copy()
        with pytest.raises(RuntimeError):
            run(route, args, kwargs)
        assert_close(to_numpy(target), before, 0)


def check_forms(call, layout):
    first, *others = routes_of(call)
    plain = check_plain(call, first, layout)
    for route in others:
        check_in_place(call, route, layout, plain) if route.in_place else check_plain(call, route, layout)
    for route in [first, *others]:
        if takes_out(call, route):
            check_out(call, route, layout, plain)


def test_every_operator_has_a_sample():
    sampled = {sample.name for sample in SAMPLES} | {"cuda"}  # which test_no_gpu.py and the folder cuda cover
    sampled.add("chalf")  # whose result NumPy cannot hold
    missing = sorted(name for name in NAMES - LAYOUT_NAMES - sampled if is_chosen(*home(name)))
    assert not missing, [f"add {name} to tests/samples/{'/'.join(home(name))}.py" for name in missing]
    assert sorted(sampled - NAMES) == [], "the table has no such rows"


def test_each_sample_is_in_the_file_named_like_its_row():
    misplaced = {
        sample.name: "/".join(home(sample.name))
        for topic, samples in TOPICS.items()
        for sample in samples
        if home(sample.name) != topic
    }
    assert misplaced == {}


def test_chalf_rounds_both_parts():
    z = torch.tensor([1 + 2**-12 + 2049j]).chalf()
    assert (z.dtype, z.tolist()) == (torch.complex32, [1 + 2048j])


def test_set_takes_a_storage():
    """No sample can draw one."""
    storage = torch.arange(6.0).untyped_storage()
    assert torch.empty(0).set_(storage).tolist() == [0, 1, 2, 3, 4, 5]
    assert torch.empty(0).set_(storage, 1, (2, 2), (1, 3)).tolist() == [[1, 4], [2, 5]]


@each(SAMPLES)
@fewer(2)
@given(data=st.data())
def test_every_dtype(sample, data):
    arguments, special = data.draw(drawn(sample)), sample.special and data.draw(st.booleans())
    route = routes_of(Call(sample, arguments, sample.dtypes[-1]))[0]
    for dtype in ALL:
        call = Call(sample, arguments, dtype, special)
        if dtype in sample.dtypes:
            check_plain(call, route, contiguous)
        else:
            with suppress(*REFUSALS), warnings.catch_warnings(action="ignore"):  # a panic is a SystemError
                run(route, *call.tensors())


@each(SAMPLES)
@given(data=st.data())
def test_every_form_and_layout(sample, data):
    arguments = data.draw(drawn(sample))
    call = Call(sample, arguments, data.draw(st.sampled_from(sample.dtypes[::-1])), special=False)
    for layout in layouts(sample):
        check_forms(call, layout)


@each(SAMPLES)
@fewer(3)
@given(data=st.data())
def test_empty(sample, data):
    call = Call(sample, data.draw(drawn(sample, empty=True)), sample.dtypes[-1])
    try:
        call.expected()
    except ValueError:
        with pytest.raises((RuntimeError, IndexError)):
            run(routes_of(call)[0], *call.tensors())
    else:
        check_forms(call, contiguous)
        check_differentiable(call, min(sample.order, 1))


def check_differentiable(call, order):
    """Checks the gradients of the plain and the in-place form, where they have any."""
    inputs = [contiguous(values, call.dtype) for values in call.values]
    if not (order and inputs and call.dtype in DOUBLES):
        return
    first, *others = routes_of(call)
    plain = run(first, *call.tensors())
    in_place = [route for route in others if route.in_place and can_overwrite(call, plain)]
    for route in [first, *in_place[:1]]:

        def function(*tensors, route=route):
            tensors = call.sample.constrain(*[x.clone() for x in tensors])
            results = call.sample.invariants(*as_list(run(route, *call.tensors(inputs=tensors))))
            return [y for y in results if isinstance(y, torch.Tensor) and y.dtype in INEXACT]

        check_gradients(function, inputs, call.rng, order)


@each([sample for sample in SAMPLES if sample.order and set(sample.dtypes) & set(DOUBLES)])
@fewer(3)
@given(data=st.data())
def test_gradients(sample, data):
    arguments = data.draw(drawn(sample))
    for dtype in DOUBLES:
        if dtype in sample.dtypes:
            check_differentiable(Call(sample, arguments, dtype), sample.order)


def test_set_takes_a_typed_storage_of_its_own_dtype():
    storage = torch.arange(4)[2:].storage()
    assert (storage.dtype, len(storage), storage.tolist()) == (torch.int64, 4, [0, 1, 2, 3])
    assert torch.arange(0).set_(storage, 1, [2], [2]).tolist() == [1, 3]
    with pytest.raises(RuntimeError, match="expected a storage of float32"):
        torch.empty(0).set_(storage)
