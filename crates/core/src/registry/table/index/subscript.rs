//! What square brackets do, as operators.

use crate::ops::Index;
use crate::registry::table::prelude::*;

ops! {
    /// `input[indices] = values`, or with `accumulate` an addition that counts repeated indices.
    index_put(input: Tensor, indices: Tensors, values: Tensor, accumulate: bool = False)
        [Function, Method, InPlace, CastWidest] into out => {
        input.check_same_dtype(values)?;
        let indices: Vec<_> = indices.iter().cloned().map(Index::Tensor).collect();
        out.update(input, |target| target.index_put(&indices, values.into(), accumulate).map(|()| target.clone()))
    };
}
