//! Copies between devices. Only dense bytes cross; a GPU does the converting and rearranging where it can.

use super::Source;
use super::cpu::read_scalars;
use crate::dtype::Scalar;
use crate::error::Result;
use crate::geometry::{Geometry, MemoryFormat};
use crate::plan::Pinned;
use crate::storage::Device;

impl Pinned {
    /// Like a backend's `copy`, from any device. Unless it may `overlap` with the host's work, and the host's side is
    /// page-locked, it is done with the host's memory when it returns.
    #[inline]
    pub fn receive(&self, source: &Pinned, conjugate: bool, overlap: bool) -> Result<()> {
        match self.device() == source.device() {
            true => self.backend().copy(self, Source::Tensor(source), conjugate),
            false => self.transfer(source, conjugate, overlap),
        }
    }

    fn transfer(&self, source: &Pinned, conjugate: bool, overlap: bool) -> Result<()> {
        let fills = self.sizes() == source.sizes() && self.is_dense();
        let is_alike = || (0..self.ndim()).all(|dim| self.sizes[dim] == 1 || self.strides[dim] == source.strides[dim]);
        if self.numel() == 0 {
            Ok(())
        } else if fills && is_alike() && self.dtype() == source.dtype() && !conjugate {
            self.take_bytes(source, overlap)
        } else if fills && self.device() == Device::Cpu {
            let staged = Pinned::allocate(self.packed_as(MemoryFormat::Preserve)?, self.dtype(), source.device())?;
            staged.receive(source, conjugate, false)?;
            self.take_bytes(&staged, overlap)
        } else {
            let dense = if source.is_dense() { source.clone() } else { source.duplicate(source.dtype(), false)? };
            let arrived = Pinned::allocate(dense.packed_as(MemoryFormat::Preserve)?, dense.dtype(), self.device())?;
            arrived.take_bytes(&dense, overlap)?;
            self.receive(&arrived, conjugate, false)
        }
    }

    /// Both are dense, and alike in layout and dtype.
    fn take_bytes(&self, source: &Pinned, overlap: bool) -> Result<()> {
        let start = |operand: &Pinned| operand.offset() * operand.dtype().size();
        let bytes = self.numel() * self.dtype().size();
        let copy = || self.buffer().copy_from(start(self), source.buffer(), start(source), bytes, overlap);
        crate::parallel::waiting(copy)
    }

    /// These values in contiguous host memory.
    pub fn on_host(self) -> Result<Pinned> {
        if self.device() == Device::Cpu && self.is_contiguous() {
            return Ok(self);
        }
        let copy = Pinned::allocate(Geometry::contiguous(self.sizes())?, self.dtype(), Device::Cpu)?;
        copy.receive(&self, false, false).map(|()| copy)
    }

    /// The value of an operand with one element.
    pub fn only_value(self) -> Result<Scalar> {
        Ok(read_scalars(self.on_host()?).next().expect("it has an element"))
    }
}
