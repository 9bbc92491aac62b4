//! Reductions and running results.

use super::prelude::*;

/// No list of dimensions, like an empty one, means all.
fn listed(dims: Option<&[i64]>) -> &[i64] {
    dims.unwrap_or(&[])
}

fn correction_of(correction: Option<Scalar>) -> f64 {
    correction.map_or(1.0, Scalar::real)
}

fn norm(input: &Tensor, p: Option<Scalar>, dims: &[i64], keepdim: bool, dtype: Option<DType>) -> Result<Tensor> {
    input.vector_norm(p.map_or(2.0, Scalar::real), dims, keepdim, dtype)
}

fn extremes(input: &Tensor, dim: Option<i64>, keepdim: bool) -> Result<[Tensor; 2]> {
    Ok([input.amin(dim.as_slice(), keepdim)?, input.amax(dim.as_slice(), keepdim)?])
}

/// An empty list of dimensions reduces none here.
fn logical(
    input: &Tensor,
    reduce: fn(&Tensor, &[i64], bool) -> Result<Tensor>,
    dims: Option<&[i64]>,
    keepdim: bool,
) -> Result<Tensor> {
    if dims == Some(&[]) { reduce(&input.unsqueeze(0)?, &[0], false) } else { reduce(input, listed(dims), keepdim) }
}

ops! {
    /// The sum of all elements. Integers sum as int64.
    sum(input: Tensor; dtype: Option<DType> = None) [Function, Method, CastSingleOnGpus]
        => input.sum(&[], false, dtype);
    /// The sum over `dim`.
    sum(input: Tensor, dim: Option<Dims> = None, keepdim: bool = False; dtype: Option<DType> = None)
        [Function, Method, Out, OutDType, CastSingleOnGpus] => input.sum(listed(dim), keepdim, dtype);
    /// The sum of all elements but NaN.
    nansum(input: Tensor; dtype: Option<DType> = None) [Function, Method] => input.nansum(&[], false, dtype);
    /// The sum over `dim`, leaving out NaN.
    nansum(input: Tensor, dim: Option<Dims> = None, keepdim: bool = False; dtype: Option<DType> = None)
        [Function, Method, Out, OutDType] => input.nansum(listed(dim), keepdim, dtype);
    /// Sums away what broadcasting from `size` would add.
    sum_to_size(input: Tensor, size: Spread<Ints>) [Method] => input.sum_to(&checked_sizes(size)?);
    /// The sum of a matrix's diagonal.
    trace(input: Tensor) [Function, Method, CastSingle]
        => input.check_rank("the input", 2).and_then(|()| input.diagonal(0, 0, 1)?.sum_all());
    /// The product of all elements.
    prod(input: Tensor; dtype: Option<DType> = None) [Function, Method, CastSingle] => input.prod(&[], false, dtype);
    /// The product over `dim`.
    prod(input: Tensor, dim: Dim, keepdim: bool = False; dtype: Option<DType> = None)
        [Function, Method, Out, OutDType, CastSingle]
        => input.prod(&[dim], keepdim, dtype);
    /// The mean of all elements.
    mean(input: Tensor; dtype: Option<DType> = None) [Function, Method] => input.mean(&[], false, dtype);
    /// The mean over `dim`.
    mean(input: Tensor, dim: Option<Dims> = None, keepdim: bool = False; dtype: Option<DType> = None)
        [Function, Method, Out] => input.mean(listed(dim), keepdim, dtype);
    /// The mean over `dim`, leaving out NaN.
    nanmean(input: Tensor, dim: Option<Dims> = None, keepdim: bool = False; dtype: Option<DType> = None)
        [Function, Method, Out] => input.nanmean(listed(dim), keepdim, dtype);

    /// The variance over `dim`, whose divisor is the count less `correction`, or else less 1.
    var(input: Tensor, dim: Option<Dims> = None; correction: Option<Scalar> = None, keepdim: bool = False)
        [Function, Method, Out] => input.var(listed(dim), correction_of(correction), keepdim);
    /// The variance of all elements.
    var(input: Tensor, unbiased: bool) [Function, Method] => input.var(&[], u8::from(unbiased).into(), false);
    /// The variance over `dim`.
    var(input: Tensor, dim: Option<Dims> = None, unbiased: bool = True, keepdim: bool = False) [Function, Method, Out]
        => input.var(listed(dim), u8::from(unbiased).into(), keepdim);
    /// The variance over `dim`, with a whole number as the correction.
    var(input: Tensor, dim: Option<Dims>; correction: Option<i64>, keepdim: bool = False) [Method, Hidden]
        => input.var(listed(dim), correction_of(correction.map(Scalar::from)), keepdim);
    /// The standard deviation over `dim`, whose divisor is the count less `correction`, or else less 1.
    std(input: Tensor, dim: Option<Dims> = None; correction: Option<Scalar> = None, keepdim: bool = False)
        [Function, Method, Out] => input.std(listed(dim), correction_of(correction), keepdim);
    /// The standard deviation of all elements.
    std(input: Tensor, unbiased: bool) [Function, Method] => input.std(&[], u8::from(unbiased).into(), false);
    /// The standard deviation over `dim`.
    std(input: Tensor, dim: Option<Dims> = None, unbiased: bool = True, keepdim: bool = False) [Function, Method, Out]
        => input.std(listed(dim), u8::from(unbiased).into(), keepdim);
    /// The standard deviation over `dim`, with a whole number as the correction.
    std(input: Tensor, dim: Option<Dims>; correction: Option<i64>, keepdim: bool = False) [Method, Hidden]
        => input.std(listed(dim), correction_of(correction.map(Scalar::from)), keepdim);

    /// The vector norm of order `p` over `dim`.
    norm(input: Tensor, p: Option<Scalar> = None, dim: Option<Dims> = None, keepdim: bool = False;
        dtype: Option<DType> = None)
        [Function, Method, Out, CastSingleOnGpus] => norm(input, p, listed(dim), keepdim, dtype);
    /// With `p` "fro" the norm of order 2, and with "nuc" the sum of the singular values.
    norm(input: Tensor, p: Str, dim: Option<Dims> = None, keepdim: bool = False; dtype: Option<DType> = None)
        [Function, Method, Out, CastSingleOnGpus] => {
        match p.parse()? {
            crate::ops::MatrixOrder::Frobenius => norm(input, None, listed(dim), keepdim, dtype),
            order => input.norm(Some(order), dim, keepdim, dtype),
        }
    };
    /// The vector norm of all elements.
    norm(input: Tensor, p: Option<Scalar>) [Method, Hidden, CastSingleOnGpus] => norm(input, p, &[], false, None);
    /// The vector norm of all elements, in `dtype`.
    norm(input: Tensor, p: Option<Scalar>; dtype: DType) [Method, Hidden, CastSingleOnGpus]
        => norm(input, p, &[], false, Some(dtype));
    /// The vector norm over `dim`.
    norm(input: Tensor, p: Option<Scalar>, dim: Dims, keepdim: bool) [Method, Hidden, CastSingleOnGpus]
        => norm(input, p, dim, keepdim, None);
    /// The vector norm of order `ord` over `dim`.
    linalg_vector_norm(input: Tensor, ord: Scalar = 2, dim: Option<Ints> = None, keepdim: bool = False;
        dtype: Option<DType> = None)
        [Function, Out] => norm(input, Some(ord), listed(dim), keepdim, dtype);

    /// The greatest element over `dim`, or NaN. Ties share the gradient.
    amax(input: Tensor, dim: Option<Dims> = [], keepdim: bool = False) [Function, Method, Out, OutExact]
        => input.amax(listed(dim), keepdim);
    /// The least element over `dim`, or NaN. Ties share the gradient.
    amin(input: Tensor, dim: Option<Dims> = [], keepdim: bool = False) [Function, Method, Out, OutExact]
        => input.amin(listed(dim), keepdim);
    /// The least and the greatest element.
    aminmax(input: Tensor; dim: Option<Dim> = None, keepdim: bool = False) -> (min, max) [Function, Method, Out]
        => extremes(input, dim, keepdim);
    /// The least and the greatest element, as a plain tuple.
    _aminmax(input: Tensor, dim: Option<i64> = None, keepdim: bool = False) -> (_, _) [Function]
        => extremes(input, dim, keepdim);
    /// Whether every element over `dim` is non-zero.
    all(input: Tensor, dim: Option<Dims> = None, keepdim: bool = False) [Function, Method, Out]
        => logical(input, Tensor::all, dim, keepdim);
    /// Whether some element over `dim` is non-zero.
    any(input: Tensor, dim: Option<Dims> = None, keepdim: bool = False) [Function, Method, Out]
        => logical(input, Tensor::any, dim, keepdim);
    /// How many elements over `dim` are non-zero.
    count_nonzero(input: Tensor, dim: Option<Dims> = None) [Function, Method]
        => input.count_nonzero(listed(dim), false);
    /// `log(sum(exp(input)))` over `dim`, without overflow.
    logsumexp | special_logsumexp(input: Tensor, dim: Dims, keepdim: bool = False)
        [Function, Method, Out, CastSingleOnGpus]
        => input.logsumexp(dim, keepdim);

    /// The running sum along `dim`.
    cumsum(input: Tensor, dim: Dim; dtype: Option<DType> = None)
        [Function, Method, Out, OutDType, InPlace, CastSingleOnGpus]
        => input.cumsum(dim, dtype);
    /// The running product along `dim`.
    cumprod(input: Tensor, dim: Dim; dtype: Option<DType> = None)
        [Function, Method, Out, OutDType, InPlace, CastSingleOnGpus]
        => input.cumprod(dim, dtype);
    /// The running `logsumexp` along `dim`.
    logcumsumexp | _logcumsumexp(input: Tensor, dim: Dim) [Function, Method, Out, OutExact] => input.logcumsumexp(dim);
    /// The greatest element so far along `dim`, and its position.
    cummax(input: Tensor, dim: Dim) -> (values, indices) [Function, Method, Out] => input.cummax(dim);
    /// The least element so far along `dim`, and its position.
    cummin(input: Tensor, dim: Dim) -> (values, indices) [Function, Method, Out] => input.cummin(dim);
}
