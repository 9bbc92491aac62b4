//! Convolutions, under PyTorch's names and those of the vendors' libraries.

use crate::Out;
use crate::ops::pointwise::arithmetic::add;
use crate::ops::{Padding, Sliding};
use crate::registry::table::prelude::*;

/// As the vendors' libraries do, takes only batches with 2 or 3 spatial dimensions.
fn vendor(input: &Tensor, weight: &Tensor, bias: Option<&Tensor>, sliding: Sliding) -> Result<Tensor> {
    ensure!(matches!(input.ndim(), 4 | 5), Runtime, "expected an input of 4 or 5 dimensions, got {:?}", input.sizes());
    input.convolution(weight, bias, sliding)
}

fn named<'a>(stride: &'a [i64], padding: &str, dilation: &'a [i64], groups: i64) -> Result<Sliding<'a>> {
    Ok(Sliding { padding: Padding::named(padding)?, ..Sliding::new(stride, &[], dilation, groups) })
}

ops! {
    /// Cross-correlation over one spatial dimension, with a weight of shape `(out, in / groups, *kernel)`.
    conv1d(
        input: Tensor, weight: Tensor, bias: Option<Tensor> = None,
        stride: Ints = 1, padding: Ints = 0, dilation: Ints = 1, groups: i64 = 1
    ) [Function, Functional, CastHalf]
        => input.convolve(1, weight, bias, Sliding::new(stride, padding, dilation, groups));
    /// With the padding that keeps the size, `"same"`, or none, `"valid"`.
    conv1d(
        input: Tensor, weight: Tensor, bias: Option<Tensor> = None,
        stride: Ints = 1, padding: Str = "valid", dilation: Ints = 1, groups: i64 = 1
    ) [Function, Functional, CastHalf] => input.convolve(1, weight, bias, named(stride, padding, dilation, groups)?);
    /// Cross-correlation over two spatial dimensions, with a weight of shape `(out, in / groups, *kernel)`.
    conv2d(
        input: Tensor, weight: Tensor, bias: Option<Tensor> = None,
        stride: Ints = 1, padding: Ints = 0, dilation: Ints = 1, groups: i64 = 1
    ) [Function, Functional, CastHalf]
        => input.convolve(2, weight, bias, Sliding::new(stride, padding, dilation, groups));
    /// With the padding that keeps the size, `"same"`, or none, `"valid"`.
    conv2d(
        input: Tensor, weight: Tensor, bias: Option<Tensor> = None,
        stride: Ints = 1, padding: Str = "valid", dilation: Ints = 1, groups: i64 = 1
    ) [Function, Functional, CastHalf] => input.convolve(2, weight, bias, named(stride, padding, dilation, groups)?);
    /// Cross-correlation over three spatial dimensions, with a weight of shape `(out, in / groups, *kernel)`.
    conv3d(
        input: Tensor, weight: Tensor, bias: Option<Tensor> = None,
        stride: Ints = 1, padding: Ints = 0, dilation: Ints = 1, groups: i64 = 1
    ) [Function, Functional, CastHalf]
        => input.convolve(3, weight, bias, Sliding::new(stride, padding, dilation, groups));
    /// With the padding that keeps the size, `"same"`, or none, `"valid"`.
    conv3d(
        input: Tensor, weight: Tensor, bias: Option<Tensor> = None,
        stride: Ints = 1, padding: Str = "valid", dilation: Ints = 1, groups: i64 = 1
    ) [Function, Functional, CastHalf] => input.convolve(3, weight, bias, named(stride, padding, dilation, groups)?);
    /// The transpose of `conv1d`, with a weight of shape `(in, out / groups, *kernel)`.
    conv_transpose1d(
        input: Tensor, weight: Tensor, bias: Option<Tensor> = None,
        stride: Ints = 1, padding: Ints = 0, output_padding: Ints = 0, groups: i64 = 1, dilation: Ints = 1
    ) [Function, Functional, CastHalf]
        => input.convolve(1, weight, bias, Sliding::new(stride, padding, dilation, groups).transposed(output_padding));
    /// The transpose of `conv2d`, with a weight of shape `(in, out / groups, *kernel)`.
    conv_transpose2d(
        input: Tensor, weight: Tensor, bias: Option<Tensor> = None,
        stride: Ints = 1, padding: Ints = 0, output_padding: Ints = 0, groups: i64 = 1, dilation: Ints = 1
    ) [Function, Functional, CastHalf]
        => input.convolve(2, weight, bias, Sliding::new(stride, padding, dilation, groups).transposed(output_padding));
    /// The transpose of `conv3d`, with a weight of shape `(in, out / groups, *kernel)`.
    conv_transpose3d(
        input: Tensor, weight: Tensor, bias: Option<Tensor> = None,
        stride: Ints = 1, padding: Ints = 0, output_padding: Ints = 0, groups: i64 = 1, dilation: Ints = 1
    ) [Function, Functional, CastHalf, Contiguous]
        => input.convolve(3, weight, bias, Sliding::new(stride, padding, dilation, groups).transposed(output_padding));
    /// The convolution of a batch, or its transpose, over as many spatial dimensions as the weight has.
    convolution(
        input: Tensor, weight: Tensor, bias: Option<Tensor>,
        stride: Ints, padding: Ints, dilation: Ints, transposed: bool, output_padding: Ints, groups: i64
    ) [Function, CastHalf] => {
        let sliding = Sliding::new(stride, padding, dilation, groups);
        input.convolution(weight, bias, if transposed { sliding.transposed(output_padding) } else { sliding })
    };
    /// `convolution`, with the padding before the stride.
    _mps_convolution(
        input: Tensor, weight: Tensor, bias: Option<Tensor>, padding: Ints, stride: Ints, dilation: Ints, groups: i64
    ) [Function, CastHalf] => input.convolution(weight, bias, Sliding::new(stride, padding, dilation, groups));
    /// The gradients of the input, the weight and the bias, or None where the mask is false.
    mps_convolution_backward(
        input: Tensor, grad_output: Tensor, weight: Tensor,
        padding: Ints, stride: Ints, dilation: Ints, groups: i64, output_mask: Bools
    ) -> (_, _, _) [Function, CastHalf] => {
        let sliding = Sliding::new(stride, padding, dilation, groups);
        input.convolution_backward(grad_output, weight, sliding, output_mask)
    };
    /// `convolution` over two or three spatial dimensions, with the padding before the stride.
    mkldnn_convolution(
        input: Tensor, weight: Tensor, bias: Option<Tensor>, padding: Ints, stride: Ints, dilation: Ints, groups: i64
    ) [Function, CastHalf] => vendor(input, weight, bias, Sliding::new(stride, padding, dilation, groups));
    /// `mkldnn_convolution`. The last two flags have no effect.
    miopen_convolution(
        input: Tensor, weight: Tensor, bias: Option<Tensor>,
        padding: Ints, stride: Ints, dilation: Ints, groups: i64, _benchmark: bool, _deterministic: bool
    ) [Function, CastHalf] => vendor(input, weight, bias, Sliding::new(stride, padding, dilation, groups));
    /// `miopen_convolution`, meant for one group per input channel.
    miopen_depthwise_convolution(
        input: Tensor, weight: Tensor, bias: Option<Tensor>,
        padding: Ints, stride: Ints, dilation: Ints, groups: i64, _benchmark: bool, _deterministic: bool
    ) [Function, CastHalf] => input.convolution(weight, bias, Sliding::new(stride, padding, dilation, groups));
    /// The transpose of `miopen_convolution`.
    miopen_convolution_transpose(
        input: Tensor, weight: Tensor, bias: Option<Tensor>, padding: Ints, output_padding: Ints,
        stride: Ints, dilation: Ints, groups: i64, _benchmark: bool, _deterministic: bool
    ) [Function, CastHalf]
        => vendor(input, weight, bias, Sliding::new(stride, padding, dilation, groups).transposed(output_padding));
    /// `relu` of a convolution over two or three spatial dimensions.
    miopen_convolution_relu(
        input: Tensor, weight: Tensor, bias: Option<Tensor>, stride: Ints, padding: Ints, dilation: Ints, groups: i64
    ) [Function, CastHalf] => vendor(input, weight, bias, Sliding::new(stride, padding, dilation, groups))?.relu();
    /// `relu` of such a convolution plus `alpha * z`.
    miopen_convolution_add_relu(
        input: Tensor, weight: Tensor, z: Tensor, alpha: Option<Scalar>, bias: Option<Tensor>,
        stride: Ints, padding: Ints, dilation: Ints, groups: i64
    ) [Function, CastHalf] => {
        input.check_same_dtype(z)?;
        let result = vendor(input, weight, bias, Sliding::new(stride, padding, dilation, groups))?;
        let z = z.broadcast_to(&result.sizes())?;
        add((&result).into(), (&z).into(), alpha.unwrap_or(1.into()), Out::New)?.relu()
    };
    /// `conv2d` of a batch, without groups or dilation.
    _nnpack_spatial_convolution(input: Tensor, weight: Tensor, bias: Option<Tensor>, padding: Ints, stride: Ints = 1)
        [Function, CastHalf] => {
        input.check_rank("the input", 4)?;
        input.convolution(weight, bias, Sliding::new(stride, padding, &[1], 1))
    };
    /// Whether `_nnpack_spatial_convolution` computes, which it always does.
    _nnpack_available() -> bool [Function] => Ok(true);
    /// Whether tensors can live on a Vulkan device. There is no such back end.
    is_vulkan_available() -> bool [Function] => Ok(false);
    /// `conv1d` of an input of shape `(time, batch, in)`, with a weight of shape `(kernel, in, out)`.
    conv_tbc(input: Tensor, weight: Tensor, bias: Tensor, pad: i64 = 0) [Function, Functional, CastHalf] => {
        input.check_rank("the input", 3).and(weight.check_rank("the weight", 3))?;
        // The batch lies as the width of one channels-last image does, unless it is empty.
        let (order, back) = if input.size(1)? == 0 { ([1, 2, 0, 3], [2, 0, 1, 3]) } else { ([3, 2, 0, 1], [2, 3, 1, 0]) };
        let (image, filters) = (input.unsqueeze(3)?.permute(&order)?, weight.unsqueeze(3)?.permute(&[2, 1, 0, 3])?);
        let filtered = image.convolution(&filters, Some(bias), Sliding::new(&[1], &[pad, 0], &[1], 1))?;
        filtered.permute(&back)?.squeeze(Some(&[3]))?.contiguous()
    };
}
