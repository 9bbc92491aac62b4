//! Average and adaptive pooling, and what is built on them.

use crate::registry::table::nn::pool::pooling;
use crate::registry::table::prelude::*;

fn optional(sizes: &[i64]) -> Vec<Option<i64>> {
    sizes.iter().map(|&size| Some(size).filter(|&size| size != UNCHANGED)).collect()
}

fn adaptive_max_pool(input: &Tensor, rank: usize, sizes: &[i64], return_indices: bool) -> Result<Value> {
    let sizes = &optional(sizes);
    match (return_indices, rank) {
        (true, 1) => input.pooled_sequences(sizes, Tensor::adaptive_max_pool).map(Value::from),
        (true, _) => input.adaptive_max_pool(rank, sizes).map(Value::from),
        (false, 1) => input.pooled_sequences(sizes, Tensor::adaptive_maxima).map(|[values]| values.into()),
        (false, _) => input.adaptive_maxima(rank, sizes).map(|[values]| values.into()),
    }
}

ops! {
    /// The mean of each window over one spatial dimension. The stride defaults to the kernel's size.
    avg_pool1d(
        input: Tensor, kernel_size: Ints, stride: Option<Ints> = None, padding: Ints = 0, ceil_mode: bool = False,
        count_include_pad: bool = True
    ) [Function, Functional, Contiguous] => {
        let pooling = pooling(1, [kernel_size, stride.unwrap_or(&[]), padding, &[1]], ceil_mode);
        input.avg_pool(pooling, count_include_pad, None)
    };
    /// The root of the sum of the powers in each window over one spatial dimension.
    lp_pool1d(input: Tensor, norm_type: f64, kernel_size: Ints, stride: Option<Ints> = None, ceil_mode: bool = False)
        [Functional]
        => input.lp_pool(norm_type, pooling(1, [kernel_size, stride.unwrap_or(&[]), &[0], &[1]], ceil_mode));
    /// The means of `output_size` windows that cover one spatial dimension.
    adaptive_avg_pool1d(input: Tensor, output_size: Sizes) [Function, Functional]
        => input.pooled_sequences(&optional(output_size), |x, rank, sizes| Ok([x.adaptive_avg_pool(rank, sizes)?]))
            .map(|[means]| means);
    /// The maxima of `output_size` windows that cover one spatial dimension, and on request where each is.
    adaptive_max_pool1d(input: Tensor, output_size: Sizes, return_indices: bool = False) -> Any
        [Functional, NamesKeep] => adaptive_max_pool(input, 1, output_size, return_indices);
    /// Zeros, with the maxima of `max_pool1d` back in their places.
    max_unpool1d(
        input: Tensor, indices: Tensor, kernel_size: Ints, stride: Option<Ints> = None, padding: Ints = 0,
        output_size: Option<Ints> = None
    ) [Functional] => {
        let pooling = pooling(1, [kernel_size, stride.unwrap_or(&[]), padding, &[1]], false);
        input.max_unpool(indices, pooling, output_size)
    };
    /// The mean of each window over two spatial dimensions. The stride defaults to the kernel's size.
    avg_pool2d(
        input: Tensor, kernel_size: Ints, stride: Option<Ints> = None, padding: Ints = 0, ceil_mode: bool = False,
        count_include_pad: bool = True, divisor_override: Option<i64> = None
    ) [Functional, Out, ImageFormat] => {
        let pooling = pooling(2, [kernel_size, stride.unwrap_or(&[]), padding, &[1]], ceil_mode);
        input.avg_pool(pooling, count_include_pad, divisor_override)
    };
    /// The root of the sum of the powers in each window over two spatial dimensions.
    lp_pool2d(input: Tensor, norm_type: f64, kernel_size: Ints, stride: Option<Ints> = None, ceil_mode: bool = False)
        [Functional, ImageFormat]
        => input.lp_pool(norm_type, pooling(2, [kernel_size, stride.unwrap_or(&[]), &[0], &[1]], ceil_mode));
    /// The means of `output_size` windows that cover two spatial dimensions.
    adaptive_avg_pool2d(input: Tensor, output_size: Sizes) [Functional, ImageFormat]
        => input.adaptive_avg_pool(2, &optional(output_size));
    /// The maxima of `output_size` windows that cover two spatial dimensions, and on request where each is.
    adaptive_max_pool2d(input: Tensor, output_size: Sizes, return_indices: bool = False) -> Any
        [Functional, ImageFormat, NamesKeep]
        => adaptive_max_pool(input, 2, output_size, return_indices);
    /// Zeros, with the maxima of `max_pool2d` back in their places.
    max_unpool2d(
        input: Tensor, indices: Tensor, kernel_size: Ints, stride: Option<Ints> = None, padding: Ints = 0,
        output_size: Option<Ints> = None
    ) [Functional, ImageFormat] => {
        let pooling = pooling(2, [kernel_size, stride.unwrap_or(&[]), padding, &[1]], false);
        input.max_unpool(indices, pooling, output_size)
    };
    /// The mean of each window over three spatial dimensions. The stride defaults to the kernel's size.
    avg_pool3d(
        input: Tensor, kernel_size: Ints, stride: Option<Ints> = None, padding: Ints = 0, ceil_mode: bool = False,
        count_include_pad: bool = True, divisor_override: Option<i64> = None
    ) [Functional, Out, Contiguous] => {
        let pooling = pooling(3, [kernel_size, stride.unwrap_or(&[]), padding, &[1]], ceil_mode);
        input.avg_pool(pooling, count_include_pad, divisor_override)
    };
    /// The root of the sum of the powers in each window over three spatial dimensions.
    lp_pool3d(input: Tensor, norm_type: f64, kernel_size: Ints, stride: Option<Ints> = None, ceil_mode: bool = False)
        [Functional, Contiguous]
        => input.lp_pool(norm_type, pooling(3, [kernel_size, stride.unwrap_or(&[]), &[0], &[1]], ceil_mode));
    /// The means of `output_size` windows that cover three spatial dimensions.
    adaptive_avg_pool3d(input: Tensor, output_size: Sizes) [Functional]
        => input.adaptive_avg_pool(3, &optional(output_size));
    /// The maxima of `output_size` windows that cover three spatial dimensions, and on request where each is.
    adaptive_max_pool3d(input: Tensor, output_size: Sizes, return_indices: bool = False) -> Any [Functional, NamesKeep]
        => adaptive_max_pool(input, 3, output_size, return_indices);
    /// Zeros, with the maxima of `max_pool3d` back in their places.
    max_unpool3d(
        input: Tensor, indices: Tensor, kernel_size: Ints, stride: Option<Ints> = None, padding: Ints = 0,
        output_size: Option<Ints> = None
    ) [Functional] => {
        let pooling = pooling(3, [kernel_size, stride.unwrap_or(&[]), padding, &[1]], false);
        input.max_unpool(indices, pooling, output_size)
    };
    /// Divides by a power of the mean square of `size` neighbouring channels.
    local_response_norm(input: Tensor, size: i64, alpha: f64 = 1e-4, beta: f64 = 0.75, k: f64 = 1.0)
        [Functional, InputOrder] => input.local_response_norm(size, alpha, beta, k);
    /// The maxima of `adaptive_max_pool1d`, and where each is.
    adaptive_max_pool1d_with_indices(input: Tensor, output_size: Sizes, _return_indices: bool = False) -> (_, _)
        [Functional, NamesKeep] => input.pooled_sequences(&optional(output_size), Tensor::adaptive_max_pool);
    /// The maxima of `adaptive_max_pool2d`, and where each is.
    adaptive_max_pool2d_with_indices(input: Tensor, output_size: Sizes, _return_indices: bool = False) -> (_, _)
        [Functional, ImageFormat, NamesKeep] => input.adaptive_max_pool(2, &optional(output_size));
    /// The maxima of `adaptive_max_pool3d`, and where each is.
    adaptive_max_pool3d_with_indices(input: Tensor, output_size: Sizes, _return_indices: bool = False) -> (_, _)
        [Functional, NamesKeep] => input.adaptive_max_pool(3, &optional(output_size));
}
