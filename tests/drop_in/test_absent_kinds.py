"""Kinds of tensor and module that libraries look for, and that cannot be made."""

import pytest
import torch


def test_no_tensor_has_an_absent_dtype_or_layout():
    x = torch.ones(1)
    assert x.layout is not torch.jagged
    assert x.dtype not in {torch.bits8, torch.quint4x2, torch.float4_e2m1fn_x2}
    with pytest.raises(TypeError):
        x.to(torch.bits8)


def test_bases_are_classes_that_refuse_to_be_made():
    from functorch import FunctionalModule

    assert issubclass(torch.fx.GraphModule, torch.nn.Module)
    for cls in (torch.fx.GraphModule, torch.masked.MaskedTensor, FunctionalModule):
        assert not isinstance(torch.ones(1), cls)
        with pytest.raises(NotImplementedError, match="rtensor"):
            cls()


def test_a_wrapper_subclass_says_what_is_missing():
    with pytest.raises(NotImplementedError, match="dispatcher"):
        torch.Tensor._make_wrapper_subclass(torch.Tensor, (1,))
