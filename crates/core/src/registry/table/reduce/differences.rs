//! Finite differences and the trapezoidal rule.

use crate::ops::cat;
use crate::registry::table::prelude::*;

fn points_or_step(points: Option<&Tensor>, step: Option<f64>) -> Result<crate::Operand<'_>> {
    ensure!(points.is_none() || step.is_none(), Type, "expected x or dx, got both");
    Ok(points.map_or(step.unwrap_or(1.0).into(), Into::into))
}

fn slopes(input: &Tensor, spacings: &[crate::Operand], dims: Option<&[i64]>, edge_order: i64) -> Result<Vec<Tensor>> {
    let dims = dims.map_or_else(|| (0..input.ndim() as i64).collect(), <[i64]>::to_vec);
    crate::geometry::DimSet::new(&dims, input.ndim())?;
    let (wanted, given) = (dims.len(), spacings.len());
    ensure!(wanted == given, Runtime, "expected a spacing for each of {wanted} dimensions, got {given}");
    dims.iter().zip(spacings).map(|(&dim, &spacing)| input.slopes(spacing, dim, edge_order)).collect()
}

ops! {
    /// Each element less the one before it along `dim`, `n` times over.
    diff(input: Tensor, n: i64 = 1, dim: i64 = -1, prepend: Option<Tensor> = None, append: Option<Tensor> = None)
        [Function, Method, Out] => {
        let parts: Vec<_> = prepend.into_iter().chain([input]).chain(append).cloned().collect();
        if n == 0 || parts.len() == 1 { input.diff(n, dim) } else { cat(&parts, dim)?.diff(n, dim) }
    };
    /// The integral along `dim` by the trapezoidal rule, over the points `x` or steps of `dx`.
    trapezoid | trapz(y: Tensor, x: Option<Tensor> = None; dx: Option<f64> = None, dim: i64 = -1) [Function]
        => y.trapezoid(points_or_step(x, dx)?, dim);
    /// `trapezoid` up to each point after the first.
    cumulative_trapezoid(y: Tensor, x: Option<Tensor> = None; dx: Option<f64> = None, dim: i64 = -1) [Function]
        => y.trapezia(points_or_step(x, dx)?, dim).and_then(|(areas, dim)| areas.cumsum(dim, None));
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
