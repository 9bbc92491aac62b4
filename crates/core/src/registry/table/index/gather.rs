//! Reading and writing at positions that a tensor holds.

use crate::Out;
use crate::ops::Reducer;
use crate::registry::table::prelude::*;

pub(crate) fn coordinates(input: &Tensor) -> Result<Vec<Tensor>> {
    Ok(input.with_rank(1)?.nonzero()?.t()?.contiguous()?.unbind(0)?.iter().map(Tensor::detach).collect())
}

/// [`Out::update`] for a contiguous result, which then needs no second copy.
fn update_packed(out: Out, input: &Tensor, update: impl FnOnce(&Tensor) -> Result<Tensor>) -> Result<Tensor> {
    if let Out::New = out { update(&input.packed_copy()?) } else { out.update(input, update) }
}

fn scatter(
    out: Out,
    input: &Tensor,
    dim: i64,
    index: &Tensor,
    source: crate::Operand,
    accumulate: bool,
) -> Result<Tensor> {
    match out {
        Out::New => input.scatter(dim, index, source, accumulate),
        _ => out.update(input, |target| target.scatter_in_place(dim, index, source, accumulate)),
    }
}

ops! {
    /// For each element of `index`, the element of `input` at that position along `dim`.
    gather(input: Tensor, dim: Dim, index: Tensor) [Function, Method, Out, OutExact, NamesKeep]
        => input.gather(dim, index);
    /// Writes each element of `src` to the position along `dim` that `index` gives.
    scatter(input: Tensor, dim: Dim, index: Tensor, src: Operand)
        [Function, Method, Out, OutExact, InPlace, CastWidest, Contiguous, NamesKeep]
        into out => scatter(out, input, dim, index, src, false);
    /// Writes `value` to each position along `dim` that `index` gives.
    scatter(input: Tensor, dim: Dim, index: Tensor, value: Scalar)
        [Function, Method, Out, OutExact, InPlace, CastWidest, Contiguous, NamesKeep]
        into out => scatter(out, input, dim, index, value.into(), false);
    /// Like `scatter`, but with `reduce` "add" or "multiply" in place of overwriting.
    scatter(input: Tensor, dim: Dim, index: Tensor, src: Operand; reduce: Str)
        [Function, Method, Out, OutExact, InPlace, CastWidest, Contiguous, NamesKeep] => match reduce {
        "add" => input.scatter_reduce(dim, index, src, Reducer::Sum, true),
        "multiply" => input.scatter_reduce(dim, index, src, Reducer::Product, true),
        _ => bail!(Runtime, "expected reduce to be \"add\" or \"multiply\", got {reduce:?}"),
    };
    /// Adds each element of `src` to the position along `dim` that `index` gives.
    scatter_add(input: Tensor, dim: Dim, index: Tensor, src: Tensor)
        [Function, Method, Out, OutExact, InPlace, CastWidest, Contiguous, NamesKeep]
        into out => scatter(out, input, dim, index, src.into(), true);
    /// Merges the elements of `src` that meet in one position by "sum", "prod", "mean", "amax" or "amin".
    scatter_reduce(input: Tensor, dim: i64, index: Tensor, src: Tensor, reduce: Str; include_self: bool = True)
        [Function, Method, Out, OutExact, InPlace, Contiguous]
        => input.scatter_reduce(dim, index, src.into(), reduce.parse()?, include_self);
    /// Merges the elements of `input` into a new tensor, at the positions along `dim` that `index` gives.
    scatter_reduce(input: Tensor, dim: i64, index: Tensor, reduce: Str; output_size: Option<i64> = None)
        [Method, Hidden, Contiguous] => input.reduce_by_index(dim, index, reduce.parse()?, output_size);
    /// The slices along `dim` that `index` lists.
    index_select(input: Tensor, dim: Dim, index: Tensor) [Function, Method, Out, OutExact, NamesKeep]
        => input.index_select(dim, index);
    /// Adds `alpha` times each slice of `source` to the slice along `dim` that `index` lists.
    index_add(input: Tensor, dim: Dim, index: Tensor, source: Tensor; alpha: Scalar = 1)
        [Function, Method, Out, OutExact, InPlace, CastWidest, Contiguous, NamesKeep]
        into out => update_packed(out, input, |target| target.index_add_in_place(dim, index, source, alpha));
    /// Merges each slice of `source` into the one along `dim` that `index` lists, by "prod", "mean", "amax" or "amin".
    index_reduce(input: Tensor, dim: i64, index: Tensor, source: Tensor, reduce: Str; include_self: bool = True)
        [Function, Method, Out, OutExact, InPlace, Contiguous] => {
        let Some(reducer) = reduce.parse().ok().filter(|&reducer: &Reducer| reducer != Reducer::Sum) else {
            bail!(Runtime, "expected reduce to be prod, mean, amax or amin, got {reduce:?}")
        };
        input.index_reduce(dim, index, source, reducer, include_self)
    };
    /// Writes each slice of `source` to the slice along `dim` that `index` lists.
    index_copy(input: Tensor, dim: Dim, index: Tensor, source: Tensor)
        [Function, Method, Out, OutExact, InPlace, CastWidest, Contiguous, NamesKeep]
        into out => update_packed(out, input, |target| target.index_copy_in_place(dim, index, source));
    /// Fills the slices along `dim` that `index` lists.
    index_fill(input: Tensor, dim: Dim, index: Tensor, value: Operand) [Function, Method, InPlace, NamesKeep]
        into out => out.update(input, |target| target.index_fill_in_place(dim, index, value));
    /// The elements at row-major positions.
    take(input: Tensor, index: Tensor) [Function, Method, Out, OutExact] => input.take(index);
    /// Writes, or adds, `source` at row-major positions.
    put(input: Tensor, index: Tensor, source: Tensor, accumulate: bool = False) [Function, Method, InPlace]
        into out => out.update(input, |target| target.put_in_place(index, source, accumulate));
    /// The elements where `mask` is true, as a vector.
    masked_select(input: Tensor, mask: Tensor) [Function, Method, Out, OutExact, NamesOwn] => input.masked_select(mask);
    /// Writes the leading elements of `source` to where `mask` is true.
    masked_scatter(input: Tensor, mask: Tensor, source: Tensor)
        [Function, Method, InPlace, CastWidest, Contiguous] into out => {
        let sizes = crate::broadcast_shapes([input.sizes(), mask.sizes()])?;
        let expanded = if sizes == input.sizes() { input.clone() } else { input.broadcast_to(&sizes)? };
        update_packed(out, &expanded, |target| target.masked_scatter_in_place(mask, source))
    };
    /// The first `size` rows of `nonzero`, padded with `fill_value`. Its shape does not depend on the values.
    nonzero_static(input: Tensor; size: i64, fill_value: i64 = -1) [Function, Method, Out]
        => input.nonzero_static(checked_sizes(&[size])?[0], fill_value);
    /// The coordinates of the non-zero elements, one to a row.
    nonzero(input: Tensor) [Function, Method, Out, NamesOwn] => input.nonzero();
    /// As `nonzero`. Under `vmap`, every sample must have as many.
    argwhere(input: Tensor) [Function, Method, Out, NamesOwn, MayLoop] => input.nonzero();
    /// With `as_tuple`, the coordinates of the non-zero elements as one vector for each dimension.
    nonzero(input: Tensor; as_tuple: bool) -> Any [Function, Method, Out, NamesOwn] into out => match (as_tuple, out) {
        (false, _) => out.deliver(input.nonzero()?).map(Value::from),
        (true, Out::New) => coordinates(input).map(Value::from),
        (true, _) => bail!(Type, "expected no out with as_tuple, got one"),
    };
}
