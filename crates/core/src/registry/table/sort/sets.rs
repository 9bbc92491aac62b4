//! Distinct values and membership.

use crate::ops::result_type;
use crate::ops::sort::sets::{Extras, Grouping};
use crate::registry::table::prelude::*;

fn requested(Grouping { values, inverse, counts }: Grouping) -> Value {
    let extras: Vec<_> = inverse.into_iter().chain(counts).collect();
    if extras.is_empty() { Value::from(values) } else { [vec![values], extras].concat().into() }
}

/// A number as a tensor beside `other`, in the dtype that the two meet in.
pub(crate) fn as_tensor(operand: crate::Operand, other: crate::Operand) -> Result<Tensor> {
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

ops! {
    /// The distinct values, or slices along `dim`, in order; on request also where each element is among them, and how
    /// often each occurs.
    unique(
        input: Tensor, _sorted: bool = True, return_inverse: bool = False, return_counts: bool = False,
        dim: Option<i64> = None
    ) -> Any [Function, Method] => {
        let extras = Extras { inverse: return_inverse, counts: return_counts };
        dim.map_or_else(|| input.distinct(extras), |dim| input.unique_slices(dim, extras)).map(requested)
    };
    /// Like `unique`, but it merges only neighbours and does not sort.
    unique_consecutive(input: Tensor, return_inverse: bool = False, return_counts: bool = False, dim: Option<i64> = None)
        -> Any [Function, Method]
        => input.unique_consecutive(dim, Extras { inverse: return_inverse, counts: return_counts }).map(requested);
    /// Whether each of `elements` is among `test_elements`.
    isin(elements: Operand, test_elements: Operand; _assume_unique: bool = False, invert: bool = False) [Function, Out]
        => {
        let found = as_tensor(elements, test_elements)?.is_in(&as_tensor(test_elements, elements)?, invert)?;
        if elements.tensor().is_some() { Ok(found) } else { found.reshaped(&[]) }
    };
}
