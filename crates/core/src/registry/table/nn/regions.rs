//! Boxes in images, for detection.

use crate::geometry::checked_sizes;
use crate::ops::RoiAlign;
use crate::registry::table::prelude::*;

ops! {
    /// Non-maximum suppression of boxes `(x1, y1, x2, y2)`. Gives the positions, best score first, of those whose
    /// intersection over union with every better box that is kept does not exceed `iou_threshold`.
    nms(boxes: Tensor, scores: Tensor, iou_threshold: f64) [Functional] => boxes.nms(scores, iou_threshold);
    /// Divides each box `(image, x1, y1, x2, y2)` into bins, and averages bilinear samples in each: `sampling_ratio`
    /// along a side, or by default about one to a pixel. `aligned` puts the centre of the first pixel at 0.5.
    roi_align(
        input: Tensor, boxes: Tensor, output_size: Ints, spatial_scale: f64 = 1.0, sampling_ratio: i64 = -1,
        aligned: bool = False
    ) [Functional, MayLoop]
        => RoiAlign::new(&input.sizes(), output_size, spatial_scale, sampling_ratio, aligned)?.forward(input, boxes);
    /// The gradient of `nn.functional.roi_align` for an input of shape `input_size`.
    _roi_align_backward(
        grad: Tensor, boxes: Tensor, input_size: IntList, output_size: Ints, spatial_scale: f64, sampling_ratio: i64,
        aligned: bool
    ) [Function, MayLoop] => {
        let images = checked_sizes(input_size)?;
        RoiAlign::new(&images, output_size, spatial_scale, sampling_ratio, aligned)?.backward(grad, boxes)
    };
}
