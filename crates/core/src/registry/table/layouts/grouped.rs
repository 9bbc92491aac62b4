//! What only the weights from `quantize_` have.

use crate::registry::table::prelude::*;

ops! {
    /// A matrix rounded to 4 or 8 bits, in groups that each have a scale.
    _to_grouped(input: Tensor, bits: i64) [Function, AnyLayout] => input.to_grouped(bits);
    /// Zeros like such a matrix.
    _grouped_zeros(input: Tensor, device: Option<Device>) [Function, AnyLayout] => input.grouped_zeros(device);
    /// The stored form of such a matrix.
    _grouped_bytes(input: Tensor) [Function, AnyLayout] => input.grouped_bytes();
    /// The matrix that has this stored form.
    _from_grouped_bytes(input: Tensor) [Function] => input.bytes_as_grouped();
}
