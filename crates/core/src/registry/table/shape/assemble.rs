//! Grids, combinations, repeats and splits at given positions.

use crate::ops::{cartesian_prod, meshgrid, triangle_indices};
use crate::registry::table::prelude::*;

fn split_dim(input: &Tensor, least_ndim: usize, dim: i64) -> Result<i64> {
    let ndim = input.ndim();
    ensure!(ndim >= least_ndim, Runtime, "expected at least {least_ndim} dimensions, got {ndim}");
    Ok(dim.min(ndim as i64 - 1))
}

fn equal_parts(input: &Tensor, count: i64, dim: i64) -> Result<Vec<Tensor>> {
    let len = input.size(dim)? as i64;
    ensure!(count > 0 && len % count == 0, Runtime, "expected sections that divide {len}, got {count}");
    input.split_evenly(count, dim)
}

/// Runs `repeat` along `dim`, or on the flattened input, and checks the size that the caller promised.
fn repeated(
    input: &Tensor,
    dim: Option<i64>,
    promised: Option<i64>,
    repeat: impl FnOnce(&Tensor, i64) -> Result<Tensor>,
) -> Result<Tensor> {
    let result = if let Some(dim) = dim { repeat(input, dim) } else { repeat(&input.flat()?, 0) }?;
    let len = result.size(dim.unwrap_or(0))? as i64;
    let promised = promised.unwrap_or(len);
    ensure!(promised == len, Runtime, "expected an output_size of {len}, got {promised}");
    Ok(result)
}

fn powers(x: &Tensor, count: Option<i64>, increasing: bool) -> Result<Tensor> {
    let x = &x.with_rank(1)?;
    let count = checked_sizes(&[count.unwrap_or(x.size(-1)? as i64)])?[0];
    // The powers go first, so that each is a product of long rows.
    let sizes = [&[count.saturating_sub(1)], &x.sizes()[..]].concat();
    let higher = x.to_dtype(x.dtype().accumulated())?.broadcast_to(&sizes)?.cumprod(0, None)?;
    let (higher, one) = (if increasing { higher } else { higher.flip(&[0])? }, count.min(1) as i64);
    higher.movedim(&[0], &[-1])?.pad(&if increasing { [one, 0] } else { [0, one] }, "constant", true.into())
}

ops! {
    /// Views along `dim` whose sizes differ by at most 1.
    tensor_split(input: Tensor, sections: i64, dim: i64 = 0) -> [_] [Function, Method]
        => input.split_evenly(sections, dim);
    /// Views along `dim` between the `indices`.
    tensor_split(input: Tensor, indices: IntList, dim: i64 = 0) -> [_] [Function, Method]
        => input.split_at(indices, dim);
    /// Views along `dim`, by a count or a vector of indices.
    tensor_split(input: Tensor, tensor_indices_or_sections: Tensor, dim: i64 = 0) -> [_] [Function, Method] => {
        let cuts = tensor_indices_or_sections;
        let (sizes, dtype) = (cuts.sizes(), cuts.dtype());
        ensure!(dtype == DType::I64 && sizes.len() <= 1, Runtime, "expected an int64 vector, got {dtype} of {sizes:?}");
        let cuts = cuts.to_vec()?;
        if sizes.is_empty() { input.split_evenly(cuts[0], dim) } else { input.split_at(&cuts, dim) }
    };
    /// Splits a vector, or along dimension 1, into equal parts.
    hsplit(input: Tensor, sections: i64) -> [_] [Function, Method]
        => equal_parts(input, sections, split_dim(input, 1, 1)?);
    /// Splits a vector, or along dimension 1, at `indices`.
    hsplit(input: Tensor, indices: IntList) -> [_] [Function, Method]
        => input.split_at(indices, split_dim(input, 1, 1)?);
    /// Splits along dimension 0, into equal parts.
    vsplit(input: Tensor, sections: i64) -> [_] [Function, Method]
        => equal_parts(input, sections, split_dim(input, 2, 0)?);
    /// Splits along dimension 0, at `indices`.
    vsplit(input: Tensor, indices: IntList) -> [_] [Function, Method]
        => input.split_at(indices, split_dim(input, 2, 0)?);
    /// Splits along dimension 2, into equal parts.
    dsplit(input: Tensor, sections: i64) -> [_] [Function, Method]
        => equal_parts(input, sections, split_dim(input, 3, 2)?);
    /// Splits along dimension 2, at `indices`.
    dsplit(input: Tensor, indices: IntList) -> [_] [Function, Method]
        => input.split_at(indices, split_dim(input, 3, 2)?);
    /// Views in which each vector varies along a dimension of its own. "xy" swaps the first two dimensions.
    meshgrid(tensors: Spread<Tensors>; indexing: Option<Str> = None) -> [_] [Function] => match indexing {
        Some("xy") if tensors.len() > 1 => meshgrid(tensors)?.iter().map(|grid| grid.transpose(0, 1)).collect(),
        None | Some("ij" | "xy") => meshgrid(tensors),
        Some(other) => bail!(Runtime, "expected indexing to be \"ij\" or \"xy\", got {other:?}"),
    };
    /// Every choice of one element from each vector, one to a row.
    cartesian_prod(tensors: Spread<Tensors>) [Function] => cartesian_prod(tensors);
    /// Every choice of `r` elements of a vector, one to a row.
    combinations(input: Tensor, r: i64 = 2, with_replacement: bool = False) [Function]
        => input.combinations(r, with_replacement);
    /// Repeats each slice along `dim`, or each element, as often as `repeats` says.
    repeat_interleave(input: Tensor, repeats: Tensor, dim: Option<i64> = None; output_size: Option<i64> = None)
        [Function, Method]
        => repeated(input, dim, output_size, |input, dim| input.repeat_slices(repeats, dim, output_size));
    /// Repeats each slice along `dim`, or each element.
    repeat_interleave(input: Tensor, repeats: i64, dim: Option<i64> = None; output_size: Option<i64> = None)
        [Function, Method]
        => repeated(input, dim, output_size, |input, dim| input.repeat_each(repeats, dim));
    /// Each position of `repeats`, that many times.
    repeat_interleave(repeats: Tensor; output_size: Option<i64> = None) [Function]
        => repeated(repeats, Some(0), output_size, |counts, _| {
            counts.repeated_positions(output_size)?.to_dtype(counts.dtype())
        });
    /// `gather` with broadcasting, or from the flattened tensor.
    take_along_dim(input: Tensor, indices: Tensor, dim: Option<i64> = None) [Function, Method, Out]
        => dim.map_or_else(|| input.flat()?.take_along(&indices.flat()?, 0), |dim| input.take_along(indices, dim));
    /// The coordinates of row-major positions in a tensor of `shape`.
    unravel_index(indices: Tensor, shape: Ints) -> [_] [Function] => indices.unravel(&checked_sizes(shape)?);
    /// The rows and columns of a matrix's elements on and below a diagonal.
    tril_indices(row: i64, col: i64, offset: i64 = 0; options: Options) [Function]
        => triangle_indices([row, col], false, offset, options);
    /// The rows and columns of a matrix's elements on and above a diagonal.
    triu_indices(row: i64, col: i64, offset: i64 = 0; options: Options) [Function]
        => triangle_indices([row, col], true, offset, options);
    /// Fills the main diagonal. With `wrap`, that of a tall matrix starts again after a blank row.
    fill_diagonal_(input: Tensor, fill_value: Scalar, wrap: bool = False) [Method]
        => input.fill_diagonal(fill_value, wrap);
    /// The first `N` powers of each element of a vector, by default from the highest down.
    vander(x: Tensor, N: Option<i64> = None, increasing: bool = False) [Function]
        => x.check_rank("x", 1).and_then(|()| powers(x, N, increasing));
    /// The first `N` powers of each element, from 1 up.
    linalg_vander(x: Tensor; N: Option<i64> = None) [Function] => powers(x, N, true);
}
