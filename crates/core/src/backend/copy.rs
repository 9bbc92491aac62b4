//! Copies, on one device or between two. Only dense bytes cross; a GPU does the converting and rearranging where it can.

use smallvec::SmallVec;

use super::small::read_scalars;
use super::{Call, Movement, Primitive, Source, submit, supports};
use crate::dtype::{DType, Scalar};
use crate::error::Result;
use crate::geometry::{Geometry, MemoryFormat};
use crate::storage::{Access, Device, Storage};
use crate::strided::Snapshot;

impl Snapshot {
    /// Takes the values of a number, or of a tensor on this device, broadcast and converted.
    #[inline]
    pub fn assign<'a>(&self, source: impl Into<Source<'a>>) -> Result<()> {
        submit(Call::new(Primitive::Copy { conjugate: false }, &[self], &[source.into()]))
    }

    /// Fills the windows of a fresh tensor, as [`Movement::Assemble`] does.
    pub fn assign_all<'a>(windows: &[Snapshot], sources: impl IntoIterator<Item = Source<'a>>) -> Result<()> {
        let writes: SmallVec<[&Snapshot; 8]> = windows.iter().collect();
        let reads: SmallVec<[Source; 8]> = sources.into_iter().collect();
        let call = Call::new(Primitive::Movement(&Movement::Assemble), &writes, &reads);
        if windows.len() > 1 && supports(&call)? {
            return submit(call);
        }
        windows.iter().zip(&reads).try_for_each(|(window, &source)| window.assign(source))
    }

    /// Writes this by a [`Movement`], and tells whether the device has that one.
    pub fn try_movement(&self, movement: Movement, reads: &[Source]) -> Result<bool> {
        let writes = [self];
        let call = Call::new(Primitive::Movement(&movement), &writes, reads);
        if supports(&call)? { submit(call).map(|()| true) } else { Ok(false) }
    }

    /// Like `assign`, from any device. Unless it may `overlap` with the host's work, and the host's side is
    /// page-locked, it is done with the host's memory when it returns.
    #[inline]
    pub fn receive(&self, source: &Snapshot, conjugate: bool, overlap: bool) -> Result<()> {
        match self.device() == source.device() {
            true => submit(Call::new(Primitive::Copy { conjugate }, &[self], &[source.into()])),
            false => self.transfer(source, conjugate, overlap),
        }
    }

    fn transfer(&self, source: &Snapshot, conjugate: bool, overlap: bool) -> Result<()> {
        let fills = self.sizes() == source.sizes() && self.is_dense();
        let is_alike = || (0..self.ndim()).all(|dim| self.sizes[dim] == 1 || self.strides[dim] == source.strides[dim]);
        if self.numel() == 0 || self.device() == Device::Meta {
            Ok(())
        } else if fills && is_alike() && self.dtype() == source.dtype() && !conjugate {
            self.take_bytes(source, overlap)
        } else if fills && self.device() == Device::Cpu {
            let staged = Snapshot::allocate(self.packed_as(MemoryFormat::Preserve)?, self.dtype(), source.device())?;
            staged.receive(source, conjugate, false)?;
            self.take_bytes(&staged, overlap)
        } else {
            let dense = if source.is_dense() { source.clone() } else { source.duplicate(source.dtype(), false)? };
            let arrived = Snapshot::allocate(dense.packed_as(MemoryFormat::Preserve)?, dense.dtype(), self.device())?;
            arrived.take_bytes(&dense, overlap)?;
            self.receive(&arrived, conjugate, false)
        }
    }

    /// Both are dense, and alike in layout and dtype.
    fn take_bytes(&self, source: &Snapshot, overlap: bool) -> Result<()> {
        submit(Call::new(Primitive::Transfer { overlap }, &[self], &[source.into()]))
    }

    /// These values in contiguous host memory.
    pub fn on_host(self) -> Result<Snapshot> {
        self.buffer().check_unbatched()?;
        match self.device() {
            Device::Cpu if self.is_contiguous() => return self.buffer().settle(Access::Read).map(|()| self),
            Device::Meta if self.numel() > 0 => return Err(Device::no_values()),
            _ => {}
        }
        let copy = Snapshot::allocate(Geometry::contiguous(self.sizes())?, self.dtype(), Device::Cpu)?;
        copy.receive(&self, false, false)?;
        copy.buffer().settle(Access::Read).map(|()| copy)
    }

    /// The value of an operand with one element.
    pub fn only_value(self) -> Result<Scalar> {
        Ok(read_scalars(self.on_host()?).next().expect("it has an element"))
    }

    /// A private copy in `dtype`, with its dimensions in the same order.
    pub fn duplicate(&self, dtype: DType, conjugate: bool) -> Result<Snapshot> {
        let copy = Snapshot::allocate(self.packed_as(crate::geometry::MemoryFormat::Preserve)?, dtype, self.device())?;
        copy.receive(self, conjugate, false)?;
        Ok(copy)
    }

    /// These values in `dtype`, copied only if that differs.
    pub fn converted(self, dtype: DType) -> Result<Snapshot> {
        if self.dtype() == dtype { Ok(self) } else { self.duplicate(dtype, false) }
    }

    /// These values in contiguous memory of `dtype`, copied only if need be.
    pub fn packed_in(self, dtype: DType) -> Result<Snapshot> {
        if self.dtype() == dtype && self.is_contiguous() {
            return Ok(self);
        }
        let copy = self.new_empty(self.sizes(), dtype)?;
        copy.assign(&self).map(|()| copy)
    }

    pub fn packed(self) -> Result<Snapshot> {
        let dtype = self.dtype();
        self.packed_in(dtype)
    }

    /// These values, copied only if writing to `out` could change them.
    pub fn apart_from(self, out: &Snapshot) -> Result<Snapshot> {
        if self.may_overlap(out) { self.duplicate(self.dtype(), false) } else { Ok(self) }
    }
}

impl Storage {
    /// Moves the contents to a buffer of `bytes` bytes. A kernel that is running finishes on the old one.
    pub fn resize(&self, bytes: usize) -> Result<()> {
        self.reallocate(bytes, |buffers| {
            let kept = Geometry::contiguous(&[bytes.min(buffers[1].len())])?;
            if kept.numel() == 0 {
                return Ok(());
            }
            let [new, old] = buffers.map(|buffer| Snapshot::new(buffer.clone(), kept.clone(), DType::U8));
            new?.take_bytes(&old?, false)
        })
    }

    pub(crate) fn grow_to(&self, bytes: usize) -> Result<()> {
        if bytes > self.nbytes() { self.resize(bytes) } else { Ok(()) }
    }
}
