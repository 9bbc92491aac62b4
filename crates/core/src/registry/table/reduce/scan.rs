//! Running results along a dimension.

use crate::registry::table::prelude::*;

ops! {
    /// The running sum along `dim`.
    cumsum(input: Tensor, dim: Dim; dtype: Option<DType> = None)
        [Function, Method, Out, OutDType, InPlace, CastSingleOnGpus, NamesKeep]
        => input.cumsum(dim, dtype);
    /// The running product along `dim`.
    cumprod(input: Tensor, dim: Dim; dtype: Option<DType> = None)
        [Function, Method, Out, OutDType, InPlace, CastSingleOnGpus, NamesKeep]
        => input.cumprod(dim, dtype);
    /// The running `logsumexp` along `dim`.
    logcumsumexp | _logcumsumexp(input: Tensor, dim: Dim) [Function, Method, Out, OutExact, NamesKeep]
        => input.logcumsumexp(dim);
    /// The greatest element so far along `dim`, and its position.
    cummax(input: Tensor, dim: Dim) -> (values, indices) [Function, Method, Out, NamesKeep] => input.cummax(dim);
    /// The least element so far along `dim`, and its position.
    cummin(input: Tensor, dim: Dim) -> (values, indices) [Function, Method, Out, NamesKeep] => input.cummin(dim);
}
