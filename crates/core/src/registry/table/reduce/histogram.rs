//! Counting the values that fall in each bin.

use crate::registry::table::prelude::*;

ops! {
    /// How often each non-negative integer occurs, or the sum of its `weights`.
    bincount(input: Tensor, weights: Option<Tensor> = None, minlength: i64 = 0) [Function, Method]
        => input.bincount(weights, minlength);
    /// The counts in equal bins from `min` to `max`, or over the elements' range if those are equal.
    histc(input: Tensor, bins: i64 = 100, min: f64 = 0, max: f64 = 0) [Function, Method, Out]
        => input.histc(bins, [min, max]);
}
