//! What only quantized tensors have. The `dtype` of a row here is that of the stored integers.

use crate::ops::Pooling;
use crate::registry::table::nn::pool::pooling;
use crate::registry::table::prelude::*;

fn max_pool(input: &Tensor, pooling: Pooling) -> Result<Tensor> {
    input.per_tensor_parameters()?;
    Ok(input.with_repr(None).max_pool(pooling)?.with_repr(input.repr().as_deref().cloned()))
}

ops! {
    /// `quantize_per_tensor`, given the dtype of the integers.
    _quantize_per_tensor(input: Tensor, scale: f64, zero_point: i64, dtype: DType) [Function, AnyLayout]
        => input.quantize_per_tensor(scale, zero_point, dtype);
    /// `quantize_per_channel`, given the dtype of the integers.
    _quantize_per_channel(input: Tensor, scales: Tensor, zero_points: Tensor, axis: i64, dtype: DType)
        [Function, AnyLayout]
        => input.quantize_per_channel(scales, zero_points, axis, dtype);
    /// A quantized tensor of these integers.
    _make_per_tensor_quantized_tensor(input: Tensor, scale: f64, zero_point: i64) [Function, AnyLayout]
        => input.as_quantized_per_tensor(scale, zero_point);
    /// A tensor of these integers, quantized along `axis`.
    _make_per_channel_quantized_tensor(input: Tensor, scale: Tensor, zero_point: Tensor, axis: i64)
        [Function, AnyLayout]
        => input.as_quantized_per_channel(scale, zero_point, axis);
    /// The real numbers that quantizing to the integers from `quant_min` to `quant_max` would leave. The gradient
    /// passes unchanged wherever nothing was clamped.
    fake_quantize_per_tensor_affine(input: Tensor, scale: f64, zero_point: i64, quant_min: i64, quant_max: i64)
        [Function] => {
        let number = |value: Scalar| Tensor::full(&[], value, input.options().with_dtype(value.dtype().widest()));
        input.fake_quantize([&number(scale.into())?, &number(zero_point.into())?], None, [quant_min, quant_max])
    };
    /// With the scale and the zero point in tensors, which get no gradient.
    fake_quantize_per_tensor_affine(input: Tensor, scale: Tensor, zero_point: Tensor, quant_min: i64, quant_max: i64)
        [Function]
        => input.fake_quantize([scale, zero_point], None, [quant_min, quant_max]);
    /// `fake_quantize_per_tensor_affine`, with a scale and a zero point for each slice along `axis`.
    fake_quantize_per_channel_affine(
        input: Tensor, scale: Tensor, zero_point: Tensor, axis: i64, quant_min: i64, quant_max: i64
    ) [Function]
        => input.fake_quantize([scale, zero_point], Some(axis), [quant_min, quant_max]);
    /// The real numbers, in float32.
    dequantize(input: Tensor) [Function, Method, NamesKeep, AnyLayout] => input.dequantize();
    /// A copy of the stored integers.
    int_repr(input: Tensor) [Function, Method, AnyLayout] => input.int_repr();
    /// Whether there is one scale, or one for each channel.
    qscheme(input: Tensor) -> qscheme [Method, AnyLayout] => input.qscheme();
    /// The only scale.
    q_scale(input: Tensor) -> float [Function, Method, AnyLayout] => Ok(input.per_tensor_parameters()?.0);
    /// The only zero point.
    q_zero_point(input: Tensor) -> int [Function, Method, AnyLayout] => Ok(input.per_tensor_parameters()?.1);
    /// The scale of each channel.
    q_per_channel_scales(input: Tensor) [Function, Method, AnyLayout] => Ok(input.per_channel_parameters()?.0);
    /// The zero point of each channel.
    q_per_channel_zero_points(input: Tensor) [Function, Method, AnyLayout] => Ok(input.per_channel_parameters()?.1);
    /// The dimension of the channels.
    q_per_channel_axis(input: Tensor) -> int [Function, Method, AnyLayout] => Ok(input.per_channel_parameters()?.2);
    /// `max_pool1d` of the integers, with the same scale and zero point.
    quantized_max_pool1d(
        input: Tensor, kernel_size: Ints,
        stride: Ints = [], padding: Ints = 0, dilation: Ints = 1, ceil_mode: bool = False
    ) [Function, NamesKeep, AnyLayout]
        => max_pool(input, pooling(1, [kernel_size, stride, padding, dilation], ceil_mode));
    /// `max_pool2d` of the integers, with the same scale and zero point.
    quantized_max_pool2d(
        input: Tensor, kernel_size: Ints,
        stride: Ints = [], padding: Ints = 0, dilation: Ints = 1, ceil_mode: bool = False
    ) [Function, NamesKeep, AnyLayout]
        => max_pool(input, pooling(2, [kernel_size, stride, padding, dilation], ceil_mode));
    /// `max_pool3d` of the integers, with the same scale and zero point.
    quantized_max_pool3d(
        input: Tensor, kernel_size: Ints,
        stride: Ints = [], padding: Ints = 0, dilation: Ints = 1, ceil_mode: bool = False
    ) [Function, NamesKeep, AnyLayout]
        => max_pool(input, pooling(3, [kernel_size, stride, padding, dilation], ceil_mode));
}
