"""Every operator gives the same under `compile`, when its inputs are still queued and its results feed other calls."""

from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import rtensor as torch
from arrays import INEXACT, contiguous
from calls import Call, as_list, drawn
from rtensor.testing import assert_close
from samples import SAMPLES
from test_operators import can_overwrite, each, layouts, routes_of, run


def outcome(call, route, layout, inputs, differentiates):
    leaves = [x.detach().requires_grad_(differentiates) for x in inputs]
    args, kwargs = call.tensors(layout, [x.clone() for x in leaves])
    results = [y.clone() for y in as_list(run(route, args, kwargs)) if isinstance(y, torch.Tensor)]
    if roots := [y for y in results if y.requires_grad]:
        torch.autograd.backward(roots, [y.detach().clone() for y in roots])
    return results, [x.grad for x in leaves]


@each([sample for sample in SAMPLES if "empty" not in sample.name])
@settings(max_examples=2, suppress_health_check=list(HealthCheck))
@given(data=st.data())
def test_a_sample_gives_its_eager_result(sample, data, queue_everything):
    dtype = torch.float64 if torch.float64 in sample.dtypes else sample.dtypes[0]
    call = Call(sample, data.draw(drawn(sample)), dtype)
    routes = routes_of(call)
    plain = routes[0](*call.tensors())
    for route in routes:
        if route.in_place and not can_overwrite(call, plain):
            continue
        layout = data.draw(st.sampled_from(layouts(sample))) if route is routes[0] else contiguous
        inputs = [layout(values, dtype) for values in call.values]
        arguments = call, route, layout, inputs, bool(sample.order) and dtype in INEXACT and route is routes[0]
        assert_close(torch.compile(outcome)(*arguments), outcome(*arguments), rtol=0, atol=0, equal_nan=True)
