//! Reading and writing at positions that a tensor holds.

mod masks;
pub(super) mod places;
mod reduce;

pub use reduce::Reducer;

use crate::backend::{Combiner, IndexedDim};
use crate::dtype::{DType, Scalar};
use crate::error::{ErrorKind, Result};
use crate::geometry::{Dims, wrap_dim};
use crate::record::{Out, is_recorded};
use crate::tensor::{Operand, Tensor};

impl Tensor {
    fn check_is_index(&self) -> Result<()> {
        let fits = matches!(self.dtype(), DType::I64 | DType::I32) || self.numel() == 0 && !self.requires_grad();
        ensure!(fits, Runtime, "expected an int64 or int32 index, got {}", self.dtype());
        Ok(())
    }

    /// Checks an index that gives a position for each element, and is no larger than this tensor off `dim`.
    fn check_covers(&self, index: &Tensor, dim: Option<usize>) -> Result<()> {
        index.check_is_index()?;
        let [own, wanted] =
            [self, index].map(|tensor| if tensor.ndim() == 0 { Dims::from_elem(1, 1) } else { tensor.sizes() });
        let fits = own.len() == wanted.len() && (0..own.len()).all(|at| Some(at) == dim || wanted[at] <= own[at]);
        ensure!(fits, Runtime, "expected an index of the same rank as shape {own:?} and within it, got {wanted:?}");
        Ok(())
    }

    pub fn gather(&self, dim: i64, index: &Tensor) -> Result<Tensor> {
        self.gather_counting_back(dim, index, false)
    }

    /// If `allow_negative`, an index may count from the end.
    pub(crate) fn gather_counting_back(&self, dim: i64, index: &Tensor, allow_negative: bool) -> Result<Tensor> {
        let along = IndexedDim { allow_negative, ..IndexedDim::strict(dim, self.ndim(), ErrorKind::Runtime)? };
        if index.numel() == 0 {
            return self.flat()?.narrow(0, 0, 0)?.reshaped(&index.sizes())?.copied();
        }
        self.check_covers(index, Some(along.dim))?;
        along.gather(self, index, &index.sizes())
    }

    /// `gather` at positions that an operator has found, which need no checking.
    pub(crate) fn gather_found(&self, dim: i64, positions: &Tensor) -> Result<Tensor> {
        IndexedDim::subscript(wrap_dim(dim, self.ndim())?).trusted().gather(self, positions, &positions.sizes())
    }

    /// `index_select` at such positions, whose dimensions take the place of `dim`.
    pub(crate) fn select_found(&self, dim: i64, positions: &Tensor) -> Result<Tensor> {
        let (sizes, dim) = (self.sizes(), crate::ops::shape::view::existing_dim(dim, self.ndim())?);
        let sizes = [&sizes[..dim], &positions.sizes(), &sizes[dim + 1..]].concat();
        IndexedDim::subscript(dim).trusted().joining(1).select(self, positions, &sizes)
    }

    /// The part of `source` that `index` has positions for, and how it goes into this tensor.
    fn scattered(&self, dim: i64, index: &Tensor, source: Operand) -> Result<(IndexedDim, Tensor, Tensor)> {
        let along = IndexedDim::strict(dim, self.ndim(), ErrorKind::Runtime)?;
        let source = match source {
            Operand::Tensor(source) => source.clone(),
            number => self.fill_value(number)?.broadcast_to(&index.sizes())?,
        };
        if index.numel() == 0 {
            let none = Dims::from_elem(0, self.ndim().max(1));
            return Ok((along, index.detach().reshaped(&none)?, source.flat()?.narrow(0, 0, 0)?.reshaped(&none)?));
        }
        self.check_covers(index, Some(along.dim))?;
        source.check_covers(index, None)?;
        let (index, mut source) = (index.with_rank(1)?, source.with_rank(1)?);
        for (dim, size) in (0..).zip(index.sizes()) {
            source = if source.size(dim)? == size { source } else { source.narrow(dim, 0, size as i64)? };
        }
        Ok((along, index, source))
    }

    /// Writes each element of `source` to its position along `dim`, or adds it there.
    pub fn scatter_in_place(&self, dim: i64, index: &Tensor, source: Operand, accumulate: bool) -> Result<Tensor> {
        let (along, index, source) = self.scattered(dim, index, source)?;
        along.scatter(self, &index, &source, if accumulate { Combiner::Add } else { Combiner::Replace })
    }

    /// The same, into a contiguous copy.
    pub fn scatter(&self, dim: i64, index: &Tensor, source: Operand, accumulate: bool) -> Result<Tensor> {
        let (along, index, source) = self.scattered(dim, index, source)?;
        let combiner = if accumulate { Combiner::Add } else { Combiner::Replace };
        IndexedDim { is_copy: true, ..along }.scatter(&self.packed_copy()?, &index, &source, combiner)
    }

    pub fn index_select(&self, dim: i64, index: &Tensor) -> Result<Tensor> {
        let error = if wrap_dim(dim, self.ndim())? == 0 { ErrorKind::Index } else { ErrorKind::Runtime };
        IndexedDim::strict(dim, self.ndim(), error)?.select(self, index)
    }

    fn update_slices(&self, dim: i64, index: &Tensor, source: &Tensor, combiner: Combiner) -> Result<Tensor> {
        let along = IndexedDim::strict(dim, self.ndim(), ErrorKind::Index)?;
        let fills = source.ndim() == 0 && (self.ndim() > 1 || index.numel() != 1);
        ensure!(
            !fills,
            Runtime,
            "expected a slice of the source for each of {} indices, got a 0-dim source",
            index.numel()
        );
        along.update(
            self,
            index,
            &if self.ndim() == 0 { source.squeeze(Some(&[0]))? } else { source.clone() },
            combiner,
        )
    }

    pub fn index_add_in_place(&self, dim: i64, index: &Tensor, source: &Tensor, alpha: Scalar) -> Result<Tensor> {
        alpha.check_fits(self.dtype())?;
        self.check_same_dtype(source)?;
        self.update_slices(dim, index, &source.scaled(alpha.cast(self.dtype().computed()))?, Combiner::Add)
    }

    pub fn index_copy_in_place(&self, dim: i64, index: &Tensor, source: &Tensor) -> Result<Tensor> {
        self.update_slices(dim, index, source, Combiner::Replace)
    }

    pub fn index_fill_in_place(&self, dim: i64, index: &Tensor, value: Operand) -> Result<Tensor> {
        ensure!(index.dtype().is_integer(), Index, "expected an integer index, got {}", index.dtype());
        ensure!(index.ndim() <= 1, Runtime, "expected a vector of indices, got shape {:?}", index.sizes());
        let (along, value) = (IndexedDim::subscript(wrap_dim(dim, self.ndim())?), self.fill_value(value)?);
        if !is_recorded(&[(&value).into()]) {
            return along.update(self, index, &value, Combiner::Replace);
        }
        // Through a mask, an index that is repeated still sends the value its gradient once.
        let sizes: Dims = (0..).zip(self.sizes()).map(|(at, size)| if at == along.dim { size } else { 1 }).collect();
        let mask = Tensor::full(&sizes, false.into(), self.options().with_dtype(DType::Bool))?;
        self.masked_fill_into(&mask.index_fill_in_place(dim, index, true.into())?, (&value).into(), Out::InPlace(self))
    }

    /// The elements at row-major positions.
    pub fn take(&self, index: &Tensor) -> Result<Tensor> {
        IndexedDim::subscript(0).joining(self.ndim()).select(self, index, &index.sizes())
    }

    pub fn put_in_place(&self, index: &Tensor, source: &Tensor, accumulate: bool) -> Result<Tensor> {
        let (wanted, count) = (index.numel(), source.numel());
        ensure!(wanted == count, Index, "expected a value for each of {wanted} indices, got {count}");
        let combiner = if accumulate { Combiner::Add } else { Combiner::Replace };
        IndexedDim::subscript(0).joining(self.ndim()).update(self, index, source, combiner)
    }
}
