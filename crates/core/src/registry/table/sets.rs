//! Distinct values, membership and searching.

use super::prelude::*;
use crate::ops::result_type;

fn requested([values, inverse, counts]: [Tensor; 3], with_inverse: bool, with_counts: bool) -> Value {
    let extras: Vec<_> =
        [with_inverse.then_some(inverse), with_counts.then_some(counts)].into_iter().flatten().collect();
    if extras.is_empty() { Value::from(values) } else { [vec![values], extras].concat().into() }
}

/// A number as a tensor beside `other`, in the dtype that the two meet in.
fn as_tensor(operand: crate::Operand, other: crate::Operand) -> Result<Tensor> {
    match (operand, other) {
        (crate::Operand::Tensor(tensor), _) => Ok(tensor.clone()),
        (crate::Operand::Number(number), crate::Operand::Tensor(beside)) => {
            let dtype = result_type(&[operand, other])?;
            // An integer beyond the dtype's range must not wrap round.
            let options = beside.options().with_dtype(if number.fits(dtype) { dtype } else { dtype.widest() });
            Tensor::full(&[1], number, options)
        }
        _ => bail!(Type, "expected at least one tensor, got two numbers"),
    }
}

fn search(sorted: &Tensor, values: crate::Operand, right: bool, as_int32: bool) -> Result<Tensor> {
    let found = sorted.search_sorted(&as_tensor(values, sorted.into())?, right)?;
    let found = if values.tensor().is_some() { found } else { found.reshaped(&[])? };
    found.to_dtype(if as_int32 { DType::I32 } else { DType::I64 })
}

ops! {
    /// The distinct values, or slices along `dim`, in order; on request also where each element is among them, and how
    /// often each occurs.
    unique(
        input: Tensor, sorted: bool = True, return_inverse: bool = False, return_counts: bool = False,
        dim: Option<i64> = None
    ) -> Any [Function, Method] => {
        let found = dim.map_or_else(|| input.unique(), |dim| input.unique_slices(dim))?;
        Ok(requested(found, return_inverse, return_counts))
    };
    /// Like `unique`, but it merges only neighbours and does not sort.
    unique_consecutive(input: Tensor, return_inverse: bool = False, return_counts: bool = False, dim: Option<i64> = None)
        -> Any [Function, Method] => Ok(requested(input.unique_consecutive(dim)?, return_inverse, return_counts));
    /// Whether each of `elements` is among `test_elements`.
    isin(elements: Operand, test_elements: Operand; assume_unique: bool = False, invert: bool = False) [Function, Out]
        => {
        let found = as_tensor(elements, test_elements)?.is_in(&as_tensor(test_elements, elements)?)?.ne(invert)?;
        if elements.tensor().is_some() { Ok(found) } else { found.reshaped(&[]) }
    };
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
