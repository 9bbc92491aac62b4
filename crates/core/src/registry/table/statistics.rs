//! Summaries of data, differences and integrals.

use super::prelude::*;
use crate::ops::cat;

fn shares(input: &Tensor, q: crate::Operand) -> Result<Tensor> {
    match q {
        crate::Operand::Tensor(q) => q.dtype().check_float().map(|()| q.clone()),
        crate::Operand::Number(q) => Tensor::full(&[], q, input.options().with_dtype(DType::F64)),
    }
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

fn trapezia(heights: &Tensor, points: Option<&Tensor>, step: Option<f64>, dim: i64) -> Result<(Tensor, i64)> {
    ensure!(points.is_none() || step.is_none(), Type, "expected x or dx, got both");
    heights.trapezia(points.map_or(step.unwrap_or(1.0).into(), Into::into), dim)
}

fn slopes(input: &Tensor, spacings: &[crate::Operand], dims: Option<&[i64]>, edge_order: i64) -> Result<Vec<Tensor>> {
    let dims = dims.map_or_else(|| (0..input.ndim() as i64).collect(), <[i64]>::to_vec);
    crate::geometry::DimSet::new(&dims, input.ndim())?;
    let (wanted, given) = (dims.len(), spacings.len());
    ensure!(wanted == given, Runtime, "expected a spacing for each of {wanted} dimensions, got {given}");
    dims.iter().zip(spacings).map(|(&dim, &spacing)| input.slopes(spacing, dim, edge_order)).collect()
}

ops! {
    /// The value below which the share `q` of the elements lies, or one for each of a vector of shares.
    quantile(input: Tensor, q: Operand, dim: Option<i64> = None, keepdim: bool = False; interpolation: Str = "linear")
        [Function, Method, Out, CastSingle] => input.quantile(&shares(input, q)?, dim, keepdim, interpolation, false);
    /// `quantile`, leaving out NaN.
    nanquantile(input: Tensor, q: Operand, dim: Option<i64> = None, keepdim: bool = False; interpolation: Str = "linear")
        [Function, Method, Out, CastSingle] => input.quantile(&shares(input, q)?, dim, keepdim, interpolation, true);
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
    /// The covariances of the rows, whose columns may each have a count and a weight.
    cov(input: Tensor; correction: i64 = 1, fweights: Option<Tensor> = None, aweights: Option<Tensor> = None)
        [Function, Method] => input.cov(correction, fweights, aweights);
    /// The correlation coefficients of the rows.
    corrcoef(input: Tensor) [Function, Method] => input.corrcoef();
    /// How often each non-negative integer occurs, or the sum of its `weights`.
    bincount(input: Tensor, weights: Option<Tensor> = None, minlength: i64 = 0) [Function, Method]
        => input.bincount(weights, minlength);
    /// The counts in equal bins from `min` to `max`, or over the elements' range if those are equal.
    histc(input: Tensor, bins: i64 = 100, min: f64 = 0, max: f64 = 0) [Function, Method, Out]
        => input.histc(bins, [min, max]);
    /// The `p`-norm of the difference.
    dist(input: Tensor, other: Tensor, p: f64 = 2) [Function, Method, CastSingleOnGpus]
        => input.sub(other)?.vector_norm(p, &[], false, None);
    /// Scales down each slice along `dim` whose `p`-norm is above `maxnorm`.
    renorm(input: Tensor, p: f64, dim: i64, maxnorm: f64) [Function, Method, Out, InPlace, Contiguous]
        => input.renorm(p, dim, maxnorm);

    /// Each element less the one before it along `dim`, `n` times over.
    diff(input: Tensor, n: i64 = 1, dim: i64 = -1, prepend: Option<Tensor> = None, append: Option<Tensor> = None)
        [Function, Method, Out] => {
        let parts: Vec<_> = prepend.into_iter().chain([input]).chain(append).cloned().collect();
        if n == 0 || parts.len() == 1 { input.diff(n, dim) } else { cat(&parts, dim)?.diff(n, dim) }
    };
    /// The integral along `dim` by the trapezoidal rule, over the points `x` or steps of `dx`.
    trapezoid | trapz(y: Tensor, x: Option<Tensor> = None; dx: Option<f64> = None, dim: i64 = -1) [Function]
        => trapezia(y, x, dx, dim).and_then(|(areas, dim)| areas.sum(&[dim], false, None));
    /// `trapezoid` up to each point after the first.
    cumulative_trapezoid(y: Tensor, x: Option<Tensor> = None; dx: Option<f64> = None, dim: i64 = -1) [Function]
        => trapezia(y, x, dx, dim).and_then(|(areas, dim)| areas.cumsum(dim, None));
    /// Central differences along each of `dim`, for one step or one vector of coordinates.
    gradient(input: Tensor; spacing: Option<Operand> = None, dim: Option<Ints> = None, edge_order: i64 = 1)
        -> [_] [Function]
        => slopes(input, &vec![spacing.unwrap_or(1.0.into()); dim.map_or(input.ndim(), <[i64]>::len)], dim, edge_order);
    /// Central differences along each of `dim`, for these steps.
    gradient(input: Tensor; spacing: Floats, dim: Option<Ints> = None, edge_order: i64 = 1) -> [_] [Function]
        => slopes(input, &spacing.iter().map(|&step| step.into()).collect::<Vec<_>>(), dim, edge_order);
    /// Central differences along each of `dim`, for these coordinates.
    gradient(input: Tensor; spacing: Tensors, dim: Option<Ints> = None, edge_order: i64 = 1) -> [_] [Function]
        => slopes(input, &spacing.iter().map(Into::into).collect::<Vec<_>>(), dim, edge_order);
}
