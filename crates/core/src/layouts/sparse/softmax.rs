//! Softmax over stored values. An absent entry counts as minus infinity, and stays absent.

use super::Entries;
use crate::dtype::DType;
use crate::error::Result;
use crate::geometry::wrap_dim;
use crate::ops::Reducer;
use crate::tensor::Tensor;

impl Tensor {
    pub fn sparse_softmax(&self, dim: i64, dtype: Option<DType>, is_log: bool) -> Result<Tensor> {
        let (dtype, entries) = (dtype.unwrap_or(self.dtype()), self.entries(true)?);
        ensure!(dtype.is_float(), Runtime, "expected floating-point values, got {dtype}");
        ensure!(self.ndim() > 0, Runtime, "expected a tensor with a dimension, got a 0-dim one");
        let (dim, values) = (wrap_dim(dim, self.ndim())?, entries.values.to_dtype(dtype)?);
        let values = match entries.in_values(dim) {
            Some(dim) if is_log => values.log_softmax(dim, None)?,
            Some(dim) => values.softmax(dim, None)?,
            None => {
                let [keys, lanes, _] =
                    entries.keys_along((0..entries.sizes.len()).filter(|&own| own != dim))?.unique()?;
                within_lanes(&values.to_dtype(dtype.computed())?, &lanes, keys.numel(), is_log)?.to_dtype(dtype)?
            }
        };
        Entries { values, ..entries }.into_layout_of(self)
    }
}

/// `lanes` says to which of `count` softmaxes each slice of `values` belongs.
fn within_lanes(values: &Tensor, lanes: &Tensor, count: usize, is_log: bool) -> Result<Tensor> {
    let index = (1..values.ndim()).try_fold(lanes.clone(), |index, _| index.unsqueeze(-1))?;
    let highest =
        values.detach().reduce_by_index(0, &index.broadcast_to(&values.sizes())?, Reducer::Max, Some(count as i64))?;
    let shifted = values.sub(&highest.index_select(0, lanes)?)?;
    let powers = shifted.exp()?;
    let totals = highest.new_zeros(&highest.sizes())?.index_add_in_place(0, lanes, &powers, 1.into())?;
    if is_log {
        shifted.sub(&totals.log()?.index_select(0, lanes)?)
    } else {
        powers.div(&totals.index_select(0, lanes)?)
    }
}
