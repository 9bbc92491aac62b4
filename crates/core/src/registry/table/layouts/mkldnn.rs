//! What only tensors of the mkldnn layout have.

use crate::Layout;
use crate::ops::Pooling;
use crate::registry::table::nn::pool::pooling;
use crate::registry::table::prelude::*;

fn opened(tensor: &Tensor) -> Result<Tensor> {
    tensor.check_layout(Layout::Mkldnn).and_then(|()| tensor.unwrapped())
}

fn backward(grad: &Tensor, input: &Tensor, pooling: Pooling) -> Result<Tensor> {
    opened(input)?.max_pool_backward(&opened(grad)?, pooling)?.wrapped()
}

ops! {
    /// A copy in the opaque mkldnn layout.
    to_mkldnn(input: Tensor, dtype: Option<DType> = None) [Method, AnyLayout] => input.to_mkldnn(dtype);
    /// `max_pool2d` in the mkldnn layout.
    mkldnn_max_pool2d(
        input: Tensor, kernel_size: Ints,
        stride: Ints = [], padding: Ints = 0, dilation: Ints = 1, ceil_mode: bool = False
    ) [Function, NamesKeep, AnyLayout] => {
        opened(input)?.max_pool(pooling(2, [kernel_size, stride, padding, dilation], ceil_mode))?.wrapped()
    };
    /// The gradient of the input of `mkldnn_max_pool2d`, whose maxima it finds again.
    mkldnn_max_pool2d_backward(
        grad_output: Tensor, _output: Tensor, input: Tensor, kernel_size: Ints,
        stride: Ints = [], padding: Ints = 0, dilation: Ints = 1, ceil_mode: bool = False
    ) [Function, AnyLayout]
        => backward(grad_output, input, pooling(2, [kernel_size, stride, padding, dilation], ceil_mode));
    /// `max_pool3d` in the mkldnn layout.
    mkldnn_max_pool3d(
        input: Tensor, kernel_size: Ints,
        stride: Ints = [], padding: Ints = 0, dilation: Ints = 1, ceil_mode: bool = False
    ) [Function, NamesKeep, AnyLayout] => {
        opened(input)?.max_pool(pooling(3, [kernel_size, stride, padding, dilation], ceil_mode))?.wrapped()
    };
    /// The gradient of the input of `mkldnn_max_pool3d`, whose maxima it finds again.
    mkldnn_max_pool3d_backward(
        grad_output: Tensor, _output: Tensor, input: Tensor, kernel_size: Ints,
        stride: Ints = [], padding: Ints = 0, dilation: Ints = 1, ceil_mode: bool = False
    ) [Function, AnyLayout]
        => backward(grad_output, input, pooling(3, [kernel_size, stride, padding, dilation], ceil_mode));
}
