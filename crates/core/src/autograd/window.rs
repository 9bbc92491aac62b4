//! The gradients of views and of writes through them. Both lay the gradient out in a fresh block of memory just as
//! the tensors lay in theirs.

use crate::dtype::DType;
use crate::error::Result;
use crate::tensor::Tensor;
use crate::tensor::graph::{Placement, Window};

/// A flat tensor in the inner dtype that stands for the storage from `start`, in bytes, onwards.
struct Frame {
    flat: Tensor,
    start: usize,
}

impl Frame {
    fn new(Window { outer, inner }: &Window, like: &Tensor) -> Result<Frame> {
        let unit = outer.dtype.size().max(inner.dtype.size());
        let start = [outer, inner].map(|place| place.geometry.offset * place.dtype.size()).into_iter().min();
        let start = start.unwrap_or(0) / unit * unit;
        let end =
            outer.geometry.bytes_needed(outer.dtype.size())?.max(inner.geometry.bytes_needed(inner.dtype.size())?);
        let len = end.saturating_sub(start).next_multiple_of(unit) / inner.dtype.size();
        Ok(Frame { flat: Tensor::full(&[len], 0.into(), like.options().with_dtype(inner.dtype))?, start })
    }

    fn at(&self, place: &Placement) -> Result<Tensor> {
        self.flat.restrided("as_strided", |data| {
            (data.geometry, data.dtype, data.conj) = (place.geometry.clone(), place.dtype, place.conj);
            data.geometry.offset -= self.start / place.dtype.size();
            Ok(())
        })
    }

    /// Adds values at a placement whose elements may share memory.
    fn accumulate(&self, place: &Placement, values: &Tensor) -> Result<()> {
        let geometry = &place.geometry;
        let offset = geometry.offset - self.start / place.dtype.size();
        let positions =
            Tensor::positions(self.flat.numel(), &self.flat)?.strided(geometry.sizes(), geometry.strides(), offset)?;
        let values = if place.conj { values.conj()? } else { values.clone() };
        self.flat.index_add_in_place(0, &positions.flat()?, &values.flat()?, 1.into()).map(drop)
    }
}

impl Window {
    /// The outer tensor's gradient from the inner one's.
    pub(super) fn outer_gradient(&self, grad: &Tensor) -> Result<Tensor> {
        if grad.numel() == 0 || self.outer.geometry.numel() == 0 {
            return Tensor::full(self.outer.geometry.sizes(), 0.into(), grad.options().with_dtype(self.outer.dtype));
        }
        let frame = Frame::new(self, grad)?;
        match self.inner.geometry.may_overlap_itself() {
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
        counts.accumulate(&place, &counts.flat.new_full(place.geometry.sizes(), 1.into())?)?;
        grad.div(&counts.at(&place)?)
    }

    /// Splits the outer tensor's gradient into that of its old values and that of the values written inside it.
    pub(super) fn split_gradient(&self, grad: &Tensor) -> Result<[Tensor; 2]> {
        let frame = Frame::new(self, grad)?;
        frame.at(&self.outer)?.copy_from(grad)?;
        let written = frame.at(&self.inner)?.copied()?;
        frame.at(&self.inner)?.fill(0)?;
        Ok([frame.at(&self.outer)?, written])
    }
}
