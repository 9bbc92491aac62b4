//! Putting several tensors together.

use crate::ops::{broadcast_tensors, cat, stack};
use crate::registry::table::prelude::*;

fn at_least(input: &Tensor, ndim: usize) -> Result<Tensor> {
    if ndim == 3 && input.ndim() < 3 { input.with_rank(2)?.unsqueeze(2) } else { input.with_rank(ndim) }
}

fn each_at_least(tensors: &[Tensor], ndim: usize) -> Result<Vec<Tensor>> {
    tensors.iter().map(|tensor| at_least(tensor, ndim)).collect()
}

ops! {
    /// Expands all the tensors to one shape.
    broadcast_tensors(tensors: Spread<Tensors>) -> [_] [Function] => broadcast_tensors(tensors);
    /// Joins tensors along a dimension that they have.
    cat | concat | concatenate(tensors: Tensors, dim: Dim = 0) [Function, Out, NamesUnify] => cat(tensors, dim);
    /// Joins tensors along a new dimension.
    stack(tensors: Tensors, dim: i64 = 0) [Function, Out, Contiguous] => stack(tensors, dim);
    /// A view with at least 1 dimension.
    atleast_1d(input: Tensor) [Function] => at_least(input, 1);
    /// A view of each with at least 1 dimension.
    atleast_1d(tensors: Spread<Tensors>) -> [_] [Function] => each_at_least(tensors, 1);
    /// A view with at least 2 dimensions.
    atleast_2d(input: Tensor) [Function] => at_least(input, 2);
    /// A view of each with at least 2 dimensions.
    atleast_2d(tensors: Spread<Tensors>) -> [_] [Function] => each_at_least(tensors, 2);
    /// A view with at least 3 dimensions.
    atleast_3d(input: Tensor) [Function] => at_least(input, 3);
    /// A view of each with at least 3 dimensions.
    atleast_3d(tensors: Spread<Tensors>) -> [_] [Function] => each_at_least(tensors, 3);
    /// Joins vectors end to end, and other tensors along dimension 1.
    hstack(tensors: Tensors) [Function, Out]
        => cat(&each_at_least(tensors, 1)?, tensors.first().is_some_and(|first| first.ndim() > 1).into());
    /// Joins along dimension 0, with vectors as rows.
    vstack | row_stack(tensors: Tensors) [Function, Out] => cat(&each_at_least(tensors, 2)?, 0);
    /// Joins along dimension 2.
    dstack(tensors: Tensors) [Function, Out] => cat(&each_at_least(tensors, 3)?, 2);
    /// Joins along dimension 1, with vectors as columns.
    column_stack(tensors: Tensors) [Function, Out] => {
        let upright = |part: &Tensor| if part.ndim() < 2 { part.reshaped(&[part.numel(), 1]) } else { Ok(part.clone()) };
        cat(&tensors.iter().map(upright).collect::<Result<Vec<_>>>()?, 1)
    };
}
