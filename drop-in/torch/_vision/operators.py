"""`torch.ops.torchvision`. torchvision itself adds the rules for autograd, autocast and `meta`."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import rtensor
import rtensor.nn.functional as F
from rtensor import Tensor, _ops
from torch._vision import deformable, operator, pooling, rotated

_NMS = "(Tensor dets, Tensor scores, float iou_threshold) -> Tensor"
_BINS = "float spatial_scale, SymInt pooled_height, SymInt pooled_width"
_IMAGES = "SymInt batch_size, SymInt channels, SymInt height, SymInt width"
_SAMPLES = "int sampling_ratio, bool aligned"
_DEFORMABLE = (
    "Tensor input, Tensor weight, Tensor offset, Tensor mask, Tensor bias, SymInt stride_h, SymInt stride_w, "
    "SymInt pad_h, SymInt pad_w, SymInt dilation_h, SymInt dilation_w, SymInt groups, SymInt offset_groups, "
    "bool use_mask"
)


def _gradients(function: Callable[..., Tensor], inputs: Sequence[Tensor], grad: Tensor) -> tuple[Tensor, ...]:
    """torchvision's rules keep no graph, so the function runs again."""
    with rtensor.enable_grad():
        leaves = [tensor.detach().requires_grad_() for tensor in inputs]
        return rtensor.autograd.grad(function(*leaves), leaves, grad, materialize_grads=True)


@operator("torchvision::_cuda_version", "() -> int")
def _cuda_version() -> int:
    """Nothing here was compiled against CUDA."""
    return -1


@operator("torchvision::nms", _NMS)
def nms(boxes: Tensor, scores: Tensor, threshold: float) -> Tensor:
    return F.nms(boxes, scores, threshold)


@operator("torchvision::qnms", _NMS)
def qnms(boxes: Tensor, scores: Tensor, threshold: float) -> Tensor:
    """Neither a scale nor a zero point changes an overlap or the order of scores."""
    return F.nms(boxes.float(), scores, threshold)


operator("torchvision::box_iou_rotated", "(Tensor boxes1, Tensor boxes2) -> Tensor")(rotated.box_iou_rotated)


@operator("torchvision::roi_align", f"(Tensor input, Tensor rois, {_BINS}, {_SAMPLES}) -> Tensor")
def roi_align(images: Tensor, boxes: Tensor, scale: float, rows: int, columns: int, *sampling: Any) -> Tensor:
    return F.roi_align(images, boxes, (rows, columns), scale, *sampling)


@operator("torchvision::_roi_align_backward", f"(Tensor grad, Tensor rois, {_BINS}, {_IMAGES}, {_SAMPLES}) -> Tensor")
def _roi_align_backward(grad: Tensor, boxes: Tensor, scale: float, rows: int, columns: int, *rest: Any) -> Tensor:
    *shape, samples, aligned = rest
    return _ops._roi_align_backward(grad, boxes, shape, (rows, columns), scale, samples, aligned)


@operator(
    "torchvision::qroi_align",
    "(Tensor input, Tensor rois, float input_scale, int input_zero_point, float rois_scale, int rois_zero_point, "
    f"{_BINS}, {_SAMPLES}) -> Tensor",
)
def qroi_align(
    images: Tensor, boxes: Tensor, _unit: float, zero: int, box_unit: float, box_zero: int, *options: Any
) -> Tensor:
    """The result has the unit of the images. As in torchvision there is one, since a quantized index is inexact."""
    if len(images) != 1:
        raise RuntimeError(f"roi_align: expected one quantized image, got {len(images)}")
    corners = (boxes[:, 1:].float() - box_zero) * box_unit
    return (roi_align(images.float() - zero, F.pad(corners, (1, 0)), *options).round() + zero).to(images.dtype)


operator("torchvision::roi_pool", f"(Tensor input, Tensor rois, {_BINS}) -> (Tensor, Tensor)")(pooling.roi_pool)


@operator("torchvision::_roi_pool_backward", f"(Tensor grad, Tensor rois, Tensor argmax, {_BINS}, {_IMAGES}) -> Tensor")
def _roi_pool_backward(grad: Tensor, boxes: Tensor, places: Tensor, *options: Any) -> Tensor:
    return pooling.roi_pool_backward(grad, boxes, places, options[-4:])


def _define_position_sensitive(name: str, options: str, pool: Callable[..., Tensor]) -> None:
    @operator(f"torchvision::{name}", f"(Tensor input, Tensor rois, {options}) -> (Tensor, Tensor)")
    def forward(images: Tensor, *arguments: Any) -> tuple[Tensor, Tensor]:
        pooled = pool(images, *arguments)
        channels = rtensor.arange(images.shape[1], dtype=rtensor.int32, device=images.device)
        return pooled, channels.view(pooled.shape[1:]).expand_as(pooled).contiguous()

    schema = f"(Tensor grad, Tensor rois, Tensor channel_mapping, {options}, {_IMAGES}) -> Tensor"

    @operator(f"torchvision::_{name}_backward", schema)
    def backward(grad: Tensor, boxes: Tensor, _channels: Tensor, *rest: Any) -> Tensor:
        # Pooling is linear, so its gradient is the same for any images.
        return _gradients(lambda images: pool(images, boxes, *rest[:-4]), [grad.new_zeros(rest[-4:])], grad)[0]


_define_position_sensitive("ps_roi_align", f"{_BINS}, int sampling_ratio", pooling.ps_roi_align)
_define_position_sensitive("ps_roi_pool", _BINS, pooling.ps_roi_pool)


@operator("torchvision::deform_conv2d", f"({_DEFORMABLE}) -> Tensor")
def deform_conv2d(images: Tensor, weight: Tensor, offset: Tensor, mask: Tensor, bias: Tensor, *options: Any) -> Tensor:
    stride, padding, dilation, (groups, offset_groups, use_mask) = options[:2], options[2:4], options[4:6], options[6:]
    return deformable.deform_conv2d(
        images, weight, offset, mask if use_mask else None, bias, stride, padding, dilation, groups, offset_groups
    )


@operator("torchvision::_deform_conv2d_backward", f"(Tensor grad, {_DEFORMABLE}) -> ({', '.join(['Tensor'] * 5)})")
def _deform_conv2d_backward(grad: Tensor, *arguments: Any) -> tuple[Tensor, ...]:
    return _gradients(lambda *tensors: deform_conv2d(*tensors, *arguments[5:]), arguments[:5], grad)
