//! Distinct values, runs and membership.

use crate::error::Result;
use crate::ops::shape::view::existing_dim;
use crate::ops::{cat, result_type};
use crate::tensor::Tensor;

impl Tensor {
    /// The distinct values in order, the position among them of each element, and how often each occurs.
    pub fn unique(&self) -> Result<[Tensor; 3]> {
        let [sorted, order] = self.detach().flat()?.sort(0, false)?;
        let [values, runs, counts] = sorted.runs_from(0, &sorted.starts_run()?)?;
        Ok([values, runs.unsorted(&order)?.reshaped(&self.sizes())?, counts])
    }

    /// The first slice along `dim` of each run, the run of each slice, and the runs' lengths.
    pub(crate) fn runs_from(&self, dim: i64, is_new: &Tensor) -> Result<[Tensor; 3]> {
        let starts = is_new.true_positions()?;
        let bounds = cat(&[starts.clone(), starts.new_full(&[1], is_new.numel().into())?], 0)?;
        let counts = bounds.slice(0, Some(1), None, 1)?.sub(&starts)?;
        Ok([self.select_found(dim, &starts)?, is_new.cumsum(0, None)?.sub(1)?, counts])
    }

    /// This vector, which is in `order`, put back.
    pub(crate) fn unsorted(&self, order: &Tensor) -> Result<Tensor> {
        Tensor::empty(&self.sizes(), self.options())?.index_copy_in_place(0, order, self)
    }

    /// A row for each element of a slice along `dim`, and a column for each slice.
    fn slices_as_columns(&self, dim: i64) -> Result<Tensor> {
        let mut sizes = self.sizes();
        let count = sizes.remove(existing_dim(dim, sizes.len())?);
        self.movedim(&[dim], &[-1])?.reshaped(&[sizes.iter().product(), count])
    }

    /// Like `unique`, of neighbours only, and with `dim` of whole slices.
    pub(crate) fn unique_consecutive(&self, dim: Option<i64>) -> Result<[Tensor; 3]> {
        let Some(dim) = dim else {
            let flat = self.detach().flat()?;
            let [values, runs, counts] = flat.runs_from(0, &flat.starts_run()?)?;
            return Ok([values, runs.reshaped(&self.sizes())?, counts]);
        };
        let columns = self.detach().slices_as_columns(dim)?;
        let is_first = Tensor::positions(columns.size(1)?, self)?.eq(0)?;
        self.detach().runs_from(dim, &columns.starts_run()?.any(&[0], false)?.logical_or(&is_first)?)
    }

    /// `unique` of the slices along `dim`, in lexicographic order.
    pub(crate) fn unique_slices(&self, dim: i64) -> Result<[Tensor; 3]> {
        let columns = self.detach().slices_as_columns(dim)?;
        let mut order = Tensor::positions(columns.size(1)?, self)?;
        for row in (0..columns.size(0)? as i64).rev().take_while(|_| columns.sizes()[1] > 1) {
            order = order.select_found(0, &columns.select(0, row)?.select_found(0, &order)?.argsort(0, false)?)?;
        }
        let [values, runs, counts] = self.detach().select_found(dim, &order)?.unique_consecutive(Some(dim))?;
        Ok([values, runs.unsorted(&order)?, counts])
    }

    /// Whether each element equals one of `candidates`.
    pub(crate) fn is_in(&self, candidates: &Tensor) -> Result<Tensor> {
        let dtype = result_type(&[self.into(), candidates.into()])?;
        let (own, candidates) = (self.detach().to_dtype(dtype)?, candidates.detach().to_dtype(dtype)?.flat()?);
        let Some(last) = candidates.numel().checked_sub(1) else { return own.ne(&own)?.fill(false) };
        let [sorted, _] = candidates.sort(0, false)?;
        sorted.select_found(0, &sorted.search_sorted(&own, false)?.clamp_max(last)?)?.eq(&own)
    }
}
