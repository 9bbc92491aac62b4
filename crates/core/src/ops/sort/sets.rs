//! Distinct values, runs and membership.

use crate::backend::{Call, Groups, Primitive, Tally, submit, supports};
use crate::dtype::DType;
use crate::error::Result;
use crate::geometry::stride_order;
use crate::ops::shape::view::existing_dim;
use crate::ops::{cat, result_type};
use crate::tensor::Tensor;

/// Which of the further results of `unique` are wanted.
#[derive(Clone, Copy)]
pub(crate) struct Extras {
    pub inverse: bool,
    pub counts: bool,
}

/// A value for each group of equal elements, the group of each element, and how many each group has.
pub(crate) struct Grouping {
    pub values: Tensor,
    pub inverse: Option<Tensor>,
    pub counts: Option<Tensor>,
}

impl Grouping {
    fn with_inverse(self, change: impl FnOnce(Tensor) -> Result<Tensor>) -> Result<Grouping> {
        Ok(Grouping { inverse: self.inverse.map(change).transpose()?, ..self })
    }
}

impl Tensor {
    /// The distinct values in order, the position among them of each element, and how often each occurs.
    pub fn unique(&self) -> Result<[Tensor; 3]> {
        let Grouping { values, inverse, counts } = self.distinct(Extras { inverse: true, counts: true })?;
        Ok([Some(values), inverse, counts].map(|part| part.expect("it was asked for")))
    }

    /// `unique`, or some of it.
    pub(crate) fn distinct(&self, extras: Extras) -> Result<Grouping> {
        // Only the inverse depends on the order of the elements, so a permuted tensor needs no copy without it.
        let (geometry, mut values) = (self.geometry(), self.detach());
        if !extras.inverse && !geometry.is_contiguous() {
            values =
                values.permuted(stride_order(geometry.sizes(), &[geometry.strides()]).into_iter().rev().collect())?;
        }
        let flat = values.flat()?;
        let found =
            match flat.grouped(&Tally::Distinct { groups: Groups::default(), is_counted: extras.counts }, extras)? {
                Some(found) => found,
                None => {
                    let [sorted, order] = flat.sort(0, false)?;
                    let order = extras.inverse.then_some(order);
                    sorted.runs(extras)?.with_inverse(|runs| runs.unsorted(&order.expect("the inverse is wanted")))?
                }
            };
        found.with_inverse(|inverse| inverse.reshaped(&self.sizes()))
    }

    /// The groups of this vector, if the device finds them.
    fn grouped(&self, op: &Tally, extras: Extras) -> Result<Option<Grouping>> {
        let (Tally::Distinct { groups, .. } | Tally::Runs { groups, .. }) = op else { return Ok(None) };
        let vector = self.snapshot()?;
        let reads = [(&vector).into()];
        if !supports(&Call::new(Primitive::Tally(op), &[], &reads))? {
            return Ok(None);
        }
        let inverse = extras.inverse.then(|| vector.new_empty(vector.sizes(), DType::I64)).transpose()?;
        submit(Call::new(Primitive::Tally(op), inverse.as_ref().as_slice(), &reads))?;
        let Some((values, counts)) = groups.take() else { return Ok(None) };
        Ok(Some(Grouping {
            values: Tensor::from_snapshot(values.converted(vector.dtype())?),
            inverse: inverse.map(Tensor::from_snapshot),
            counts: counts.map(Tensor::from_snapshot),
        }))
    }

    /// The runs of equal elements in this vector.
    fn runs(&self, extras: Extras) -> Result<Grouping> {
        let found = self.grouped(&Tally::Runs { groups: Groups::default(), is_counted: extras.counts }, extras)?;
        found.map_or_else(|| self.runs_from(0, &self.starts_run()?, extras), Ok)
    }

    /// The runs of slices along `dim`, given where they start.
    fn runs_from(&self, dim: i64, is_new: &Tensor, extras: Extras) -> Result<Grouping> {
        let starts = is_new.true_positions()?;
        let counts = || cat(&[starts.clone(), starts.new_full(&[1], is_new.numel().into())?], 0)?.diff(1, 0);
        Ok(Grouping {
            values: self.select_found(dim, &starts)?,
            inverse: extras.inverse.then(|| is_new.cumsum(0, None)?.sub(1)).transpose()?,
            counts: extras.counts.then(counts).transpose()?,
        })
    }

    /// This vector, which is in `order`, put back.
    fn unsorted(&self, order: &Tensor) -> Result<Tensor> {
        Tensor::empty(&self.sizes(), self.options())?.index_copy_in_place(0, order, self)
    }

    /// A row for each slice along `dim`, with no history.
    fn slices_as_rows(&self, dim: i64) -> Result<Tensor> {
        let mut sizes = self.sizes();
        let count = sizes.remove(existing_dim(dim, sizes.len())?);
        self.detach().movedim(&[dim], &[0])?.reshaped(&[count, sizes.iter().product()])
    }

    /// Like `unique`, of neighbours only, and with `dim` of whole slices.
    pub(crate) fn unique_consecutive(&self, dim: Option<i64>, extras: Extras) -> Result<Grouping> {
        let Some(dim) = dim else {
            return self.detach().flat()?.runs(extras)?.with_inverse(|runs| runs.reshaped(&self.sizes()));
        };
        let rows = self.slices_as_rows(dim)?;
        let differs = rows.slice(0, Some(1), None, 1)?.ne(&rows.slice(0, None, Some(-1), 1)?)?.any(&[1], false)?;
        let first = differs.new_full(&[rows.size(0)?.min(1)], true.into())?;
        self.detach().runs_from(dim, &cat(&[first, differs], 0)?, extras)
    }

    /// `unique` of the slices along `dim`, in lexicographic order.
    pub(crate) fn unique_slices(&self, dim: i64, extras: Extras) -> Result<Grouping> {
        let order = self.slices_as_rows(dim)?.order_of_rows()?;
        let found = self.detach().select_found(dim, &order)?.unique_consecutive(Some(dim), extras)?;
        found.with_inverse(|runs| runs.unsorted(&order))
    }

    fn order_of_rows(&self) -> Result<Tensor> {
        // One pass of a radix sort for each column beats comparing rows, if there are few.
        const SORTED_COLUMNS: usize = 3;
        let (tally, rows, columns) = (Tally::OrderRows, self.size(0)?, self.size(1)?);
        let op = Primitive::Tally(&tally);
        if columns > SORTED_COLUMNS && supports(&Call::new(op, &[], &[(&self.snapshot()?).into()]))? {
            let matrix = self.to_dtype(self.dtype().searched())?.contiguous()?.snapshot()?;
            let order = matrix.new_empty(&[rows], DType::I64)?;
            submit(Call::new(op, &[&order], &[(&matrix).into()]))?;
            return Ok(Tensor::from_snapshot(order));
        }
        let mut order = Tensor::positions(rows, self)?;
        for column in (0..columns as i64).rev().take_while(|_| rows > 1) {
            order = order.select_found(0, &self.select(1, column)?.select_found(0, &order)?.argsort(0, false)?)?;
        }
        Ok(order)
    }

    /// Whether each element equals one of `candidates`, or if `invert` none.
    pub(crate) fn is_in(&self, candidates: &Tensor, invert: bool) -> Result<Tensor> {
        let dtype = result_type(&[self.into(), candidates.into()])?;
        let (own, candidates) = (self.detach().to_dtype(dtype)?, candidates.flat_in_any_order()?.to_dtype(dtype)?);
        let Some(last) = candidates.numel().checked_sub(1) else { return own.ne(&own)?.fill(invert) };
        let (op, set) = (Tally::Members { invert }, candidates.snapshot()?);
        if supports(&Call::new(Primitive::Tally(&op), &[], &[(&set).into()]))? {
            let vector = own.flat()?.snapshot()?;
            let found = vector.new_empty(vector.sizes(), DType::Bool)?;
            submit(Call::new(Primitive::Tally(&op), &[&found], &[(&vector).into(), (&set).into()]))?;
            return Tensor::from_snapshot(found).reshaped(&own.sizes());
        }
        let [sorted, _] = candidates.sort(0, false)?;
        let nearest = sorted.select_found(0, &sorted.search_sorted(&own, false)?.clamp_max(last)?)?;
        if invert { nearest.ne(&own) } else { nearest.eq(&own) }
    }
}
