//! Max pooling.

use crate::ops::Pooling;
use crate::registry::table::prelude::*;

/// `lists` are the kernel's size, the stride, the padding and the dilation.
pub(crate) fn pooling<'a>(
    rank: usize,
    [kernel_size, stride, padding, dilation]: [&'a [i64]; 4],
    ceil_mode: bool,
) -> Pooling<'a> {
    Pooling { rank, kernel_size, stride, padding, dilation, ceil_mode }
}

fn max_pool(input: &Tensor, pooling: Pooling, return_indices: bool) -> Result<Value> {
    Ok(if return_indices { input.max_pool_with_indices(pooling)?.into() } else { input.max_pool(pooling)?.into() })
}

ops! {
    /// The maximum of each window over one spatial dimension. The stride defaults to the kernel's size.
    max_pool1d(
        input: Tensor, kernel_size: Ints, stride: Option<Ints> = None,
        padding: Ints = 0, dilation: Ints = 1, ceil_mode: bool = False
    ) [Function, Functional, NamesKeep]
        => input.max_pool(pooling(1, [kernel_size, stride.unwrap_or(&[]), padding, dilation], ceil_mode));
    /// With `return_indices`, as `max_pool1d_with_indices`.
    max_pool1d(
        input: Tensor, kernel_size: Ints, stride: Option<Ints> = None,
        padding: Ints = 0, dilation: Ints = 1, ceil_mode: bool = False, return_indices: bool = False
    ) -> Any [Functional, NamesKeep] => {
        let stride = stride.unwrap_or(&[]);
        max_pool(input, pooling(1, [kernel_size, stride, padding, dilation], ceil_mode), return_indices)
    };
    /// The maxima, and where each is among the flattened spatial dimensions.
    max_pool1d_with_indices(
        input: Tensor, kernel_size: Ints, stride: Option<Ints> = None,
        padding: Ints = 0, dilation: Ints = 1, ceil_mode: bool = False
    ) -> (_, _) [Function, Functional, NamesKeep] => {
        let stride = stride.unwrap_or(&[]);
        input.max_pool_with_indices(pooling(1, [kernel_size, stride, padding, dilation], ceil_mode))
    };
    /// The maximum of each window over two spatial dimensions. The stride defaults to the kernel's size.
    max_pool2d(
        input: Tensor, kernel_size: Ints, stride: Option<Ints> = None,
        padding: Ints = 0, dilation: Ints = 1, ceil_mode: bool = False
    ) [Function, Functional, NamesKeep]
        => input.max_pool(pooling(2, [kernel_size, stride.unwrap_or(&[]), padding, dilation], ceil_mode));
    /// With `return_indices`, as `max_pool2d_with_indices`.
    max_pool2d(
        input: Tensor, kernel_size: Ints, stride: Option<Ints> = None,
        padding: Ints = 0, dilation: Ints = 1, ceil_mode: bool = False, return_indices: bool = False
    ) -> Any [Functional, NamesKeep] => {
        let stride = stride.unwrap_or(&[]);
        max_pool(input, pooling(2, [kernel_size, stride, padding, dilation], ceil_mode), return_indices)
    };
    /// The maxima, and where each is among the flattened spatial dimensions.
    max_pool2d_with_indices(
        input: Tensor, kernel_size: Ints, stride: Option<Ints> = None,
        padding: Ints = 0, dilation: Ints = 1, ceil_mode: bool = False
    ) -> (_, _) [Functional, NamesKeep] => {
        let stride = stride.unwrap_or(&[]);
        input.max_pool_with_indices(pooling(2, [kernel_size, stride, padding, dilation], ceil_mode))
    };
    /// The maximum of each window over three spatial dimensions. The stride defaults to the kernel's size.
    max_pool3d(
        input: Tensor, kernel_size: Ints, stride: Option<Ints> = None,
        padding: Ints = 0, dilation: Ints = 1, ceil_mode: bool = False
    ) [Function, Functional, NamesKeep]
        => input.max_pool(pooling(3, [kernel_size, stride.unwrap_or(&[]), padding, dilation], ceil_mode));
    /// With `return_indices`, as `max_pool3d_with_indices`.
    max_pool3d(
        input: Tensor, kernel_size: Ints, stride: Option<Ints> = None,
        padding: Ints = 0, dilation: Ints = 1, ceil_mode: bool = False, return_indices: bool = False
    ) -> Any [Functional, NamesKeep] => {
        let stride = stride.unwrap_or(&[]);
        max_pool(input, pooling(3, [kernel_size, stride, padding, dilation], ceil_mode), return_indices)
    };
    /// The maxima, and where each is among the flattened spatial dimensions.
    max_pool3d_with_indices(
        input: Tensor, kernel_size: Ints, stride: Option<Ints> = None,
        padding: Ints = 0, dilation: Ints = 1, ceil_mode: bool = False
    ) -> (_, _) [Functional, NamesKeep] => {
        let stride = stride.unwrap_or(&[]);
        input.max_pool_with_indices(pooling(3, [kernel_size, stride, padding, dilation], ceil_mode))
    };
    /// The gradient of the input of `max_pool2d`, whose maxima it finds again.
    max_pool2d_backward(
        grad_output: Tensor, input: Tensor, kernel_size: Ints, stride: Option<Ints> = None,
        padding: Ints = 0, dilation: Ints = 1, ceil_mode: bool = False
    ) [Function] => {
        let stride = stride.unwrap_or(&[]);
        input.max_pool_backward(grad_output, pooling(2, [kernel_size, stride, padding, dilation], ceil_mode))
    };
}
