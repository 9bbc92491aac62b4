"""Runs every sample under `vmap` against a loop, and under `jvp` against central differences."""

import re
import warnings
from contextlib import contextmanager
from pathlib import Path

from hypothesis import Phase, given, settings
from hypothesis import strategies as st

import rtensor as torch
from arrays import EPSILON, INEXACT, assert_close, contiguous, to_numpy
from calls import Call, as_list, drawn, flattened, replaced
from gradients import STEP, TOLERANCE, noise
from rtensor.func import jvp, vjp, vmap
from samples import SAMPLES
from table import NAMES
from test_operators import DOUBLES, can_overwrite, each, routes_of, run

BATCH = 3
NEEDS_VALUES = "has a value for each sample|a result of one shape for every sample"
PAGE = (Path(__file__).parents[2] / "docs/func.md").read_text()


def documented(heading):
    """The operators in the first column of the table under a heading."""
    rows = re.findall(r"^\| (`.*?) \|", PAGE.partition(heading)[2].partition("\n#")[0], re.M)
    return {name.replace(".", "_") for row in rows for name in re.findall(r"`(.*?)`", row)}


LOOPING, REFUSING = documented("### Operators that loop"), documented("### Operators that refuse")
few = settings(max_examples=settings.default.max_examples // 3, phases=[Phase.generate])


@contextmanager
def without_loops(sample):
    before = torch._C._count_vmap_loops()
    yield
    assert torch._C._count_vmap_loops() == before or sample.name in LOOPING, "it ran a sample at a time"


def calls_of(sample, data, dtypes):
    """The same call on other values, for each of the batch."""
    (seed, *template), usable = data.draw(drawn(sample)), [dtype for dtype in dtypes if dtype in sample.dtypes]
    dtype = data.draw(st.sampled_from(usable or sample.dtypes[-1:]))
    return [Call(sample, (seed + at, *template), dtype) for at in range(BATCH)]


def function_of(call, route):
    """The call as a function of all its tensors, which gives the tensors among its results."""

    def function(*tensors):
        rest = iter(x.clone() if route.in_place or route.mutates else x for x in tensors)
        results = as_list(run(route, *replaced(call.tensors(), torch.Tensor, lambda _: next(rest))))
        return flattened(results, torch.Tensor)

    return function


def draws(function, tensors):
    torch.manual_seed(0)
    before = torch.get_rng_state()
    function(*tensors)
    return not torch.equal(before, torch.get_rng_state())


def check_rows(sample, batched, rows, invariants=None):
    for at, expected in enumerate(rows):
        found = [whole[at] for whole in batched]
        assert [(y.shape, y.dtype) for y in found] == [(y.shape, y.dtype) for y in expected]
        if sample.compare is not assert_close or not found:
            continue
        for actual, wanted in zip(*((invariants or list_of)(*own) for own in (found, expected)), strict=True):
            tolerance = sample.slack * max(16 * EPSILON[actual.dtype], 1e-10) if actual.dtype in INEXACT else 0
            assert_close(to_numpy(actual), to_numpy(wanted), tolerance, scale=1)


def list_of(*tensors):
    return tensors


def choices_of(count):
    """Which arguments to batch: all, the first alone, and all but the first."""
    return [range(count), *([range(1), range(1, count)] if count > 1 else [])]


def stacked(samples, chosen, dim):
    """Arguments for `vmap`, their dimensions, and the arguments of each turn of the loop."""
    columns = list(zip(*samples, strict=True))
    dims = tuple(dim if at in chosen else None for at in range(len(columns)))
    wholes = [torch.stack(column, dim) if at in chosen else column[0] for at, column in enumerate(columns)]
    return wholes, dims, [[x if at in chosen else samples[0][at] for at, x in enumerate(row)] for row in samples]


def tensors_of(call):
    return flattened(call.tensors(), torch.Tensor)


def test_the_docs_list_few_loops_and_only_real_operators():
    assert 0 < len(LOOPING) <= 10
    assert LOOPING | REFUSING <= NAMES


@each(SAMPLES)
@few
@given(data=st.data())
def test_vmap_gives_what_a_loop_does(sample, data):
    calls = calls_of(sample, data, (torch.float64, torch.complex128, torch.int64, torch.float32))
    samples = [tensors_of(call) for call in calls]
    if not samples[0]:
        return
    first, *others = routes_of(calls[0])
    plain = run(first, *calls[0].tensors())
    for route in [first, *[route for route in others if route.in_place and can_overwrite(calls[0], plain)][:1]]:
        function = function_of(calls[0], route)
        is_random = draws(function, samples[0])
        for chosen, dim in zip(choices_of(len(samples[0])), [0, -1 if sample.strided else 0, 0], strict=False):
            if 0 not in chosen and (route.in_place or route.mutates):
                continue
            wholes, dims, rows = stacked(samples, chosen, dim)
            try:
                with without_loops(sample):
                    batched = vmap(function, dims, randomness="different")(*wholes)
            except RuntimeError as error:
                writes_shared = "all samples share" in str(error) and len(chosen) < len(dims)
                if not ((sample.name in REFUSING | LOOPING and re.search(NEEDS_VALUES, str(error))) or writes_shared):
                    raise
                assert not writes_shared or writes_arguments(function, samples[0]), error
                continue
            expected = [function(*row) for row in rows]
            if is_random:
                assert [y.shape[1:] for y in batched] == [y.shape for y in expected[0]]
            else:
                # Those of `histogramdd` want its edges as one list.
                check_rows(sample, batched, expected, None if sample.name in LOOPING else sample.invariants)


def writes_arguments(function, tensors):
    versions = [x._version for x in tensors]
    function(*tensors)
    return versions != [x._version for x in tensors]


def differentiable_form(call, route):
    def function(*tensors):
        tensors = call.sample.constrain(*[x.clone() for x in tensors])
        with warnings.catch_warnings(action="ignore"):
            results = call.sample.invariants(*as_list(run(route, *call.tensors(inputs=tensors))))
        return [y for y in results if isinstance(y, torch.Tensor) and y.dtype in INEXACT]

    return function


DIFFERENTIABLE = [sample for sample in SAMPLES if sample.order and set(sample.dtypes) & set(DOUBLES)]


def inputs_of(call):
    return [contiguous(values, call.dtype) for values in call.values]


@each(DIFFERENTIABLE)
@few
@given(data=st.data())
def test_jvp_gives_the_slope(sample, data):
    call = calls_of(sample, data, DOUBLES)[0]
    inputs, (first, *others) = inputs_of(call), routes_of(call)
    plain = run(first, *call.tensors())
    for route in [first, *[route for route in others if route.in_place and can_overwrite(call, plain)][:1]]:
        function = differentiable_form(call, route)
        for position, x in enumerate(inputs if function(*inputs) else []):

            def at(moved, position=position, function=function):
                return function(*inputs[:position], moved, *inputs[position + 1 :])

            direction = noise(call.rng, x)
            ends = [map(to_numpy, at(x + step * direction)) for step in (STEP, -STEP)]
            for tangent, high, low in zip(jvp(at, (x,), (direction,))[1], *ends, strict=True):
                slope = (high - low) / (2 * STEP)
                allowed = TOLERANCE * (1 + abs(slope).sum()) + 1e-15 / STEP * abs(high).sum()
                assert abs(to_numpy(tangent) - slope).max(initial=0) <= allowed, f"input {position} of {route}"


@each(DIFFERENTIABLE)
@few
@given(data=st.data())
def test_derivatives_of_a_batch_are_those_of_a_loop(sample, data):
    calls = calls_of(sample, data, DOUBLES)
    call, samples = calls[0], [inputs_of(call) for call in calls]
    function = differentiable_form(call, routes_of(call)[0])
    if not (samples[0] and (outputs := function(*samples[0]))) or draws(function, samples[0]):
        return
    weights = [[noise(call.rng, y) for y in outputs] for _ in calls]
    directions = [[noise(call.rng, x) for x in samples[0]] for _ in calls]

    def check(derivative, rows):
        with without_loops(sample):
            batched = vmap(derivative)([torch.stack(column) for column in zip(*rows, strict=True)])
        check_rows(sample, batched, [derivative(row) for row in rows])

    check(vjp(function, *samples[0])[1], weights)
    check(lambda tangents: jvp(function, tuple(samples[0]), tuple(tangents))[1], directions)
    if sample.name in REFUSING or writes_arguments(function_of(call, routes_of(call)[0]), tensors_of(call)):
        return
    check(lambda inputs: vjp(function, *inputs)[1](weights[0]), samples)

    # Backwards from outside: the gradient of an input that the samples share is a sum over them.
    for chosen in choices_of(len(samples[0]))[-2:] if not routes_of(call)[0].mutates else []:
        wholes, dims, rows = stacked(samples, chosen, 0)
        with without_loops(sample):
            found = vjp(vmap(function, dims), *wholes)[1]([torch.stack(own) for own in zip(*weights, strict=True)])
        columns = zip(*(vjp(function, *row)[1](own) for row, own in zip(rows, weights, strict=True)), strict=True)
        expected = [torch.stack(own) if dim == 0 else sum(own) for own, dim in zip(columns, dims, strict=True)]
        check_rows(sample, [y[None] for y in found], [expected])
