//! Counting the values that fall in each bin.

use crate::geometry::MAX_DIMS;
use crate::registry::table::prelude::*;

fn histogram(input: &Tensor, edges: Tensor, weight: Option<&Tensor>, density: bool) -> Result<[Tensor; 2]> {
    let fits = weight.is_none_or(|weight| weight.numel() == input.numel());
    ensure!(
        fits,
        Runtime,
        "expected a weight for each of {} values, got {}",
        input.numel(),
        weight.map_or(0, Tensor::numel)
    );
    let (points, weight) = (input.flat()?.unsqueeze(1)?, weight.map(Tensor::flat).transpose()?);
    Ok([points.histogram(std::slice::from_ref(&edges), weight.as_ref(), density)?, edges])
}

fn coordinate_count(points: &Tensor) -> Result<usize> {
    ensure!(points.ndim() >= 2, Runtime, "expected points of at least 2 dimensions, got shape {:?}", points.sizes());
    let count = points.size(-1)?;
    ensure!(count <= MAX_DIMS, Runtime, "expected at most {MAX_DIMS} coordinates for each point, got {count}");
    Ok(count)
}

fn even_grid(points: &Tensor, bins: &[i64], range: Option<&[f64]>) -> Result<Vec<Tensor>> {
    let count = coordinate_count(points)?;
    ensure!(bins.len() == count, Runtime, "expected bins for each of {count} coordinates, got {bins:?}");
    let given = range.map_or(2 * count, <[f64]>::len);
    ensure!(given == 2 * count, Runtime, "expected a range of {} numbers, got {given}", 2 * count);
    let edges =
        |axis: usize| points.select(-1, axis as i64)?.bin_edges(bins[axis], range.map(|ends| &ends[2 * axis..][..2]));
    (0..count).map(edges).collect()
}

fn histogramdd(points: &Tensor, edges: Vec<Tensor>, weight: Option<&Tensor>, density: bool) -> Result<[Value; 2]> {
    Ok([points.histogram(&edges, weight, density)?.into(), edges.into()])
}

ops! {
    /// How often each non-negative integer occurs, or the sum of its `weights`.
    bincount(input: Tensor, weights: Option<Tensor> = None, minlength: i64 = 0) [Function, Method, MayLoop]
        => input.bincount(weights, minlength);
    /// The counts in equal bins from `min` to `max`, or over the elements' range if those are equal.
    histc(input: Tensor, bins: i64 = 100, min: f64 = 0, max: f64 = 0) [Function, Method, Out, MayLoop]
        => input.histc(bins, [min, max]);
    /// The counts, or sums of `weight`, between the ascending edges `bins`. A `density` integrates to 1.
    histogram(input: Tensor, bins: Tensor; weight: Option<Tensor> = None, density: bool = False) -> (hist, bin_edges)
        [Function, Method, Out, MayLoop] => histogram(input, bins.detach().copied()?, weight, density);
    /// With equal bins over `range`, which by default is that of the elements.
    histogram(
        input: Tensor, bins: i64 = 100; range: Option<Floats> = None, weight: Option<Tensor> = None,
        density: bool = False
    ) -> (hist, bin_edges) [Function, Method, Out, MayLoop] => histogram(input, input.bin_edges(bins, range)?, weight, density);
    /// `histogram` of points whose coordinates are the last dimension, with the edges for each.
    histogramdd(
        input: Tensor, bins: Tensors, range: Option<Floats> = None, weight: Option<Tensor> = None, density: bool = False
    ) -> (hist, bin_edges) [Function, MayLoop] => {
        ensure!(range.is_none(), Runtime, "expected either edges or a range, got both");
        coordinate_count(input)?;
        histogramdd(input, bins.iter().map(|edges| edges.detach().copied()).collect::<Result<_>>()?, weight, density)
    };
    /// With a number of equal bins for each coordinate. `range` lists both ends for one after another.
    histogramdd(
        input: Tensor, bins: IntList, range: Option<Floats> = None, weight: Option<Tensor> = None, density: bool = False
    ) -> (hist, bin_edges) [Function, MayLoop] => histogramdd(input, even_grid(input, bins, range)?, weight, density);
    /// With as many equal bins for every coordinate.
    histogramdd(
        input: Tensor, bins: i64, range: Option<Floats> = None, weight: Option<Tensor> = None, density: bool = False
    ) -> (hist, bin_edges) [Function, MayLoop]
        => histogramdd(input, even_grid(input, &vec![bins; coordinate_count(input)?], range)?, weight, density);
}
