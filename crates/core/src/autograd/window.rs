//! The gradients of views and of writes through them. Both lay the gradient out in a block of memory just as the
//! tensors lay in theirs. Where they can they reuse a block, so that many small views cost no more than their elements.

use super::accumulate::claim;
use crate::backend::Movement;
use crate::dtype::DType;
use crate::error::Result;
use crate::geometry::{Dims, Geometry};
use crate::record::is_recorded;
use crate::strided::Snapshot;
use crate::tensor::graph::{Placement, Window};
use crate::tensor::{Operand, Tensor};

/// A dense tensor in the inner dtype that stands for the storage from `start`, in bytes, onwards.
struct Frame {
    memory: Tensor,
    start: usize,
}

impl Frame {
    /// Flat zeros that cover both tensors.
    fn new(Window { outer, inner }: &Window, like: &Tensor) -> Result<Frame> {
        let unit = outer.dtype.size().max(inner.dtype.size());
        let start = [outer, inner].map(|place| place.geometry.offset * place.dtype.size()).into_iter().min();
        let start = start.unwrap_or(0) / unit * unit;
        let end =
            outer.geometry.bytes_needed(outer.dtype.size())?.max(inner.geometry.bytes_needed(inner.dtype.size())?);
        let len = end.saturating_sub(start).next_multiple_of(unit) / inner.dtype.size();
        Ok(Frame { memory: Tensor::full(&[len], 0.into(), like.options().with_dtype(inner.dtype))?, start })
    }

    /// The gradient of the dense tensor at `outer`. It is copied unless it lies alike, and may be used as `is_written`
    /// says: to write to it, nothing else may see it.
    fn holding(outer: &Placement, grad: Tensor, is_written: bool) -> Result<Frame> {
        let layout = Geometry { offset: 0, ..outer.geometry.clone() };
        let lies_alike = |grad: &Tensor| {
            let data = &grad.meta().data;
            let own = &data.geometry;
            (own.offset, own.sizes(), data.dtype, data.conj) == (0, layout.sizes(), outer.dtype, false)
                && (0..own.ndim()).all(|dim| own.sizes[dim] == 1 || own.strides[dim] == layout.strides[dim])
        };
        let memory = match if is_written { claim(grad) } else { Ok(grad) } {
            Ok(grad) if lies_alike(&grad) => grad,
            Ok(grad) | Err(grad) => {
                Tensor::from_snapshot(Snapshot::allocate(layout, outer.dtype, grad.device())?).copy_from(&grad)?
            }
        };
        Ok(Frame { memory, start: outer.geometry.offset * outer.dtype.size() })
    }

    fn at(&self, place: &Placement) -> Result<Tensor> {
        self.memory.restrided("as_strided", |data| {
            (data.geometry, data.dtype, data.conj) = (place.geometry.clone(), place.dtype, place.conj);
            data.geometry.offset -= self.start / place.dtype.size();
            Ok(())
        })
    }

    /// Adds values at a placement whose elements may share memory.
    fn accumulate(&self, place: &Placement, values: &Tensor) -> Result<()> {
        let (geometry, values) = (&place.geometry, if place.conj { values.conj()? } else { values.clone() });
        if !is_recorded(&[(&values).into()])
            && self.at(place)?.raw_snapshot()?.0.try_movement(Movement::Accumulate, &[(&values.snapshot()?).into()])?
        {
            return Ok(());
        }
        let offset = geometry.offset - self.start / place.dtype.size();
        let positions = Tensor::positions(self.memory.numel(), &self.memory)?.strided(
            geometry.sizes(),
            geometry.strides(),
            offset,
        )?;
        self.memory.index_add_in_place(0, &positions.flat()?, &values.flat()?, 1.into()).map(drop)
    }
}

impl Window {
    /// Whether the inner tensor has elements, and they are some of those of a dense outer one, read in the same way.
    pub(super) fn is_plain(&self) -> bool {
        let Window { outer, inner } = self;
        let (Some(whole), Some(part)) = (outer.geometry.span(), inner.geometry.span()) else { return false };
        (outer.dtype, outer.conj, inner.conj) == (inner.dtype, false, false)
            && (whole.start <= part.start && part.start < part.end && part.end <= whole.end)
            && outer.geometry.is_dense()
    }

    /// The amounts that pad the inner tensor to the outer one, if it is a block of that and that is contiguous.
    fn margins(&self) -> Option<Dims<i64>> {
        let (outer, inner) = (&self.outer.geometry, &self.inner.geometry);
        if inner.strides != outer.strides
            || !self.is_plain()
            || outer.strides != Geometry::contiguous(outer.sizes()).ok()?.strides
        {
            return None;
        }
        let (mut amounts, mut rest) = (Dims::new(), inner.offset - outer.offset);
        for (&whole, &part) in outer.sizes().iter().zip(inner.sizes()).rev() {
            let before = rest % whole;
            amounts.extend([before as i64, (whole - before).checked_sub(part)? as i64]);
            rest /= whole;
        }
        Some(amounts)
    }

    /// Adds the inner tensor's gradient to what the outer one has so far, and tells whether it could.
    pub(super) fn try_add(&self, total: &mut Option<Tensor>, grad: &Tensor) -> Result<bool> {
        let fits = |total: &mut Tensor| {
            let is_alike = |tensor: &Tensor, place: &Placement| {
                !tensor.is_special() && tensor.dtype() == place.dtype && *tensor.sizes() == *place.geometry.sizes()
            };
            is_alike(total, &self.outer) && is_alike(grad, &self.inner) && total.device() == grad.device()
        };
        let Some(sum) =
            total.take_if(|total| fits(total) && self.is_plain() && !self.inner.geometry.may_overlap_itself())
        else {
            return Ok(false);
        };
        let frame = Frame::holding(&self.outer, sum, true)?;
        frame.at(&self.inner)?.add_in_place(grad)?;
        *total = Some(frame.memory);
        Ok(true)
    }

    /// The part of the outer tensor's tangent that a plain window shows.
    pub(super) fn inner_of(&self, tangent: &Tensor) -> Result<Tensor> {
        Frame::holding(&self.outer, tangent.clone(), false)?.at(&self.inner)
    }

    /// The outer tensor's tangent after a write through a plain window. At least one of the two is given.
    pub(super) fn overwritten(&self, old: Option<&Tensor>, new: Option<&Tensor>) -> Result<Tensor> {
        let zeros = || new.expect("one is given").new_zeros(self.outer.geometry.sizes());
        let frame = Frame::holding(&self.outer, old.cloned().map_or_else(zeros, Ok)?, true)?;
        frame.at(&self.inner)?.copy_from(new.map_or(0.into(), Operand::from))?;
        Ok(frame.memory)
    }

    /// The outer tensor's gradient from the inner one's.
    pub(super) fn outer_gradient(&self, grad: &Tensor) -> Result<Tensor> {
        if grad.numel() == 0 || self.outer.geometry.numel() == 0 {
            return Tensor::full(self.outer.geometry.sizes(), 0.into(), grad.options().with_dtype(self.outer.dtype));
        }
        if let Some(amounts) = self.margins().filter(|_| *grad.sizes() == *self.inner.geometry.sizes()) {
            return grad.pad(&amounts, "constant", false.into());
        }
        let (overlaps, wide) = (self.inner.geometry.may_overlap_itself(), self.inner.dtype.computed());
        if overlaps && wide != self.inner.dtype && self.outer.dtype == self.inner.dtype {
            let [outer, inner] = [&self.outer, &self.inner].map(|place| Placement { dtype: wide, ..place.clone() });
            return Window { outer, inner }.outer_gradient(&grad.to_dtype(wide)?)?.to_dtype(self.outer.dtype);
        }
        let frame = Frame::new(self, grad)?;
        match overlaps {
            true => frame.accumulate(&self.inner, grad)?,
            false => drop(frame.at(&self.inner)?.copy_from(grad)?),
        }
        self.share_out(frame.at(&self.outer)?)
    }

    /// Outer elements that share an address share its gradient equally.
    fn share_out(&self, grad: Tensor) -> Result<Tensor> {
        if !self.outer.geometry.may_overlap_itself() {
            return Ok(grad);
        }
        let place = Placement { dtype: DType::F32, conj: false, ..self.outer.clone() };
        let counts = Frame::new(&Window { outer: place.clone(), inner: place.clone() }, &grad)?;
        counts.accumulate(&place, &counts.memory.new_full(place.geometry.sizes(), 1.into())?)?;
        grad.div(&counts.at(&place)?)
    }

    /// Splits the outer tensor's gradient into that of its old values, if `keeps_old`, and that of the values written
    /// inside it.
    pub(super) fn split_gradient(&self, grad: Tensor, keeps_old: bool) -> Result<[Option<Tensor>; 2]> {
        let frame = match self.is_plain() {
            true => Frame::holding(&self.outer, grad, keeps_old)?,
            false => {
                Frame::new(self, &grad).and_then(|frame| frame.at(&self.outer)?.copy_from(&grad).map(|_| frame))?
            }
        };
        let written = frame.at(&self.inner)?.copied()?;
        let old = keeps_old.then(|| frame.at(&self.inner)?.fill(0).and_then(|_| frame.at(&self.outer)));
        Ok([old.transpose()?, Some(written)])
    }
}
