//! Quantiles and covariances.

use crate::ops::NanPolicy;
use crate::registry::table::prelude::*;

fn shares(input: &Tensor, q: crate::Operand) -> Result<Tensor> {
    match q {
        crate::Operand::Tensor(q) => q.dtype().check_float().map(|()| q.clone()),
        crate::Operand::Number(q) => Tensor::full(&[], q, input.options().with_dtype(DType::F64)),
    }
}

ops! {
    /// The value below which the share `q` of the elements lies, or one for each of a vector of shares.
    quantile(input: Tensor, q: Operand, dim: Option<i64> = None, keepdim: bool = False; interpolation: Str = "linear")
        [Function, Method, Out, CastSingle]
        => input.quantile(&shares(input, q)?, dim, keepdim, interpolation, NanPolicy::Propagate);
    /// `quantile`, leaving out NaN.
    nanquantile(input: Tensor, q: Operand, dim: Option<i64> = None, keepdim: bool = False; interpolation: Str = "linear")
        [Function, Method, Out, CastSingle]
        => input.quantile(&shares(input, q)?, dim, keepdim, interpolation, NanPolicy::Omit);
    /// The covariances of the rows, whose columns may each have a count and a weight.
    cov(input: Tensor; correction: i64 = 1, fweights: Option<Tensor> = None, aweights: Option<Tensor> = None)
        [Function, Method] => input.cov(correction, fweights, aweights);
    /// The correlation coefficients of the rows.
    corrcoef(input: Tensor) [Function, Method] => input.corrcoef();
}
