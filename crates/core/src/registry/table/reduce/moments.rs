//! Means and variances.

use crate::registry::table::prelude::*;
use crate::registry::table::reduce::basic::listed;

fn correction_of(correction: Option<Scalar>) -> f64 {
    correction.map_or(1.0, Scalar::real)
}

type Dispersion = fn(&Tensor, &[i64], f64, bool) -> Result<Tensor>;

fn with_mean(
    input: &Tensor,
    dispersion: Dispersion,
    dims: Option<&[i64]>,
    correction: f64,
    keepdim: bool,
) -> Result<[Tensor; 2]> {
    let dims = dims.unwrap_or(&[]);
    Ok([dispersion(input, dims, correction, keepdim)?, input.mean(dims, keepdim, None)?])
}

ops! {
    /// The mean of all elements.
    mean(input: Tensor; dtype: Option<DType> = None) [Function, Method, NamesReduce] => input.mean(&[], false, dtype);
    /// The mean over `dim`.
    mean(input: Tensor, dim: Option<Dims> = None, keepdim: bool = False; dtype: Option<DType> = None)
        [Function, Method, Out, NamesReduce] => input.mean(listed(dim), keepdim, dtype);
    /// The mean over `dim`, leaving out NaN.
    nanmean(input: Tensor, dim: Option<Dims> = None, keepdim: bool = False; dtype: Option<DType> = None)
        [Function, Method, Out, NamesReduce] => input.nanmean(listed(dim), keepdim, dtype);
    /// The variance over `dim`, whose divisor is the count less `correction`, or else less 1.
    var(input: Tensor, dim: Option<Dims> = None; correction: Option<Scalar> = None, keepdim: bool = False)
        [Function, Method, Out, NamesReduce] => input.var(listed(dim), correction_of(correction), keepdim);
    /// The variance of all elements.
    var(input: Tensor, unbiased: bool) [Function, Method, NamesReduce]
        => input.var(&[], u8::from(unbiased).into(), false);
    /// The variance over `dim`.
    var(input: Tensor, dim: Option<Dims> = None, unbiased: bool = True, keepdim: bool = False)
        [Function, Method, Out, NamesReduce]
        => input.var(listed(dim), u8::from(unbiased).into(), keepdim);
    /// The variance over `dim`, with a whole number as the correction.
    var(input: Tensor, dim: Option<Dims>; correction: Option<i64>, keepdim: bool = False) [Method, Hidden, NamesReduce]
        => input.var(listed(dim), correction_of(correction.map(Scalar::from)), keepdim);
    /// The standard deviation over `dim`, whose divisor is the count less `correction`, or else less 1.
    std(input: Tensor, dim: Option<Dims> = None; correction: Option<Scalar> = None, keepdim: bool = False)
        [Function, Method, Out, NamesReduce] => input.std(listed(dim), correction_of(correction), keepdim);
    /// The standard deviation of all elements.
    std(input: Tensor, unbiased: bool) [Function, Method, NamesReduce]
        => input.std(&[], u8::from(unbiased).into(), false);
    /// The standard deviation over `dim`.
    std(input: Tensor, dim: Option<Dims> = None, unbiased: bool = True, keepdim: bool = False)
        [Function, Method, Out, NamesReduce]
        => input.std(listed(dim), u8::from(unbiased).into(), keepdim);
    /// The standard deviation over `dim`, with a whole number as the correction.
    std(input: Tensor, dim: Option<Dims>; correction: Option<i64>, keepdim: bool = False) [Method, Hidden, NamesReduce]
        => input.std(listed(dim), correction_of(correction.map(Scalar::from)), keepdim);
    /// The variance and the mean over `dim`.
    var_mean(input: Tensor, dim: Option<Ints> = None; correction: Option<Scalar> = None, keepdim: bool = False)
        -> (_, _) [Function] => with_mean(input, Tensor::var, dim, correction.map_or(1.0, Scalar::real), keepdim);
    /// The variance and the mean of all elements.
    var_mean(input: Tensor, unbiased: bool) -> (_, _) [Function]
        => with_mean(input, Tensor::var, None, u8::from(unbiased).into(), false);
    /// The variance and the mean over `dim`.
    var_mean(input: Tensor, dim: Option<Ints> = None, unbiased: bool = True, keepdim: bool = False) -> (_, _) [Function]
        => with_mean(input, Tensor::var, dim, u8::from(unbiased).into(), keepdim);
    /// The standard deviation and the mean over `dim`.
    std_mean(input: Tensor, dim: Option<Ints> = None; correction: Option<Scalar> = None, keepdim: bool = False)
        -> (_, _) [Function] => with_mean(input, Tensor::std, dim, correction.map_or(1.0, Scalar::real), keepdim);
    /// The standard deviation and the mean of all elements.
    std_mean(input: Tensor, unbiased: bool) -> (_, _) [Function]
        => with_mean(input, Tensor::std, None, u8::from(unbiased).into(), false);
    /// The standard deviation and the mean over `dim`.
    std_mean(input: Tensor, dim: Option<Ints> = None, unbiased: bool = True, keepdim: bool = False) -> (_, _) [Function]
        => with_mean(input, Tensor::std, dim, u8::from(unbiased).into(), keepdim);
}
