//! Binary search.

use crate::registry::table::prelude::*;
use crate::registry::table::sort::sets::as_tensor;

fn search(sorted: &Tensor, values: crate::Operand, right: bool, as_int32: bool) -> Result<Tensor> {
    let found = sorted.search_sorted(&as_tensor(values, sorted.into())?, right)?;
    let found = if values.tensor().is_some() { found } else { found.reshaped(&[])? };
    found.to_dtype(if as_int32 { DType::I32 } else { DType::I64 })
}

ops! {
    /// Where each value would go in the sorted last dimension: before its equals, or after them with `right`.
    searchsorted(
        sorted_sequence: Tensor, input: Operand;
        out_int32: bool = False, right: bool = False, side: Option<Str> = None, sorter: Option<Tensor> = None
    ) [Function, Out] => {
        let is_right = match (side, right) {
            (None, _) | (Some("left"), false) => right,
            (Some("right"), _) => true,
            (Some(side), _) => bail!(Runtime, "expected the side \"right\", or \"left\" without right, got {side:?}"),
        };
        let sizes = sorted_sequence.sizes();
        let given = sorter.map_or(sizes.clone(), Tensor::sizes);
        ensure!(given == sizes, Runtime, "expected a sorter of shape {sizes:?}, got {given:?}");
        let sorted = sorter.map_or(Ok(sorted_sequence.clone()), |order| sorted_sequence.gather(-1, order))?;
        search(&sorted, input, is_right, out_int32)
    };
    /// `searchsorted` in a vector of `boundaries`.
    bucketize(input: Operand, boundaries: Tensor; out_int32: bool = False, right: bool = False) [Function, Out]
        => boundaries.check_rank("boundaries", 1).and_then(|()| search(boundaries, input, right, out_int32));
}
