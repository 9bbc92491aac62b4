"""Layers and losses as plain functions."""

from rtensor import _C, _ops
from rtensor._dispatch import (  # noqa: F401
    handle_torch_function,
    has_torch_function,
    has_torch_function_unary,
    has_torch_function_variadic,
)
from rtensor.nn._composed_losses import linear_cross_entropy, triplet_margin_with_distance_loss
from rtensor.nn._masking import _canonical_mask, _none_or_dtype  # noqa: F401
from rtensor.nn._multi_head import multi_head_attention_forward

# As in PyTorch, these are the package's own functions, so a `__torch_function__` that knows one name knows both.
_SHARED = """
    adaptive_avg_pool1d avg_pool1d bilinear channel_shuffle conv1d conv2d conv3d conv_tbc conv_transpose1d
    conv_transpose2d conv_transpose3d cosine_similarity hardshrink pairwise_distance pdist pixel_shuffle
    pixel_unshuffle prelu celu_ relu_ rrelu_ selu_ threshold_
"""

globals().update(_functions := _C._functions("nn.functional"))
globals().update({name: getattr(_ops, name) for name in _functions.keys() & _SHARED.split()})
__all__ = list(_functions)

for _function in (linear_cross_entropy, multi_head_attention_forward, triplet_margin_with_distance_loss):
    _function.__module__ = __name__
    __all__ += [_function.__name__]
