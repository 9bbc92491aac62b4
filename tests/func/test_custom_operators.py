import numpy as np
import pytest

import rtensor
from rtensor.func import grad, jvp, vmap
from rtensor.testing import assert_close


def sine(name, kernel):
    operator = rtensor.library.custom_op(f"transformed::{name}", kernel, mutates_args=(), schema="(Tensor x) -> Tensor")
    operator.register_autograd(
        lambda ctx, slope: slope * ctx.saved_tensors[0].cos(),
        setup_context=lambda ctx, inputs, output: ctx.save_for_backward(*inputs),
    )
    return operator


PLAIN = sine("plain", lambda x: x.sin())
FOREIGN = sine("foreign", lambda x: rtensor.from_numpy(np.sin(x.detach().numpy())))
FOREIGN.register_vmap(lambda info, in_dims, x: (FOREIGN(x), in_dims[0]))


@pytest.mark.parametrize("operator", [PLAIN, FOREIGN])
def test_an_operator_is_mapped_and_differentiated(operator):
    x = rtensor.randn(3, 4, 2, requires_grad=True)
    assert_close(vmap(vmap(operator), 1, 1)(x), x.sin())
    assert_close(vmap(grad(lambda row: operator(row).sum()))(x.detach()), x.cos())
    assert_close(rtensor.autograd.grad(vmap(operator)(x).sum(), x)[0], x.cos())


@pytest.mark.parametrize("operator", [PLAIN, FOREIGN])
def test_a_tangent_is_refused_rather_than_lost(operator):
    with pytest.raises(NotImplementedError, match="defines jvp"):
        jvp(operator, (rtensor.ones(2),), (rtensor.ones(2),))
