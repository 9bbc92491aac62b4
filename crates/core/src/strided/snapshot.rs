use std::ops::Range;
use std::sync::Arc;

use crate::dtype::DType;
use crate::error::Result;
use crate::geometry::{Geometry, MAX_DIMS};
use crate::storage::batch::Level;
use crate::storage::{Buffer, Device};

/// A snapshot of a tensor for a kernel. It keeps the memory alive, and its elements are proven to be aligned and to
/// lie inside that memory.
#[derive(Clone)]
pub struct Snapshot {
    buffer: Arc<Buffer>,
    geometry: Geometry,
    dtype: DType,
}

impl Snapshot {
    #[inline(always)]
    pub fn new(buffer: Arc<Buffer>, geometry: Geometry, dtype: DType) -> Result<Snapshot> {
        geometry.check_within(dtype.size(), buffer.len())?;
        let aligned = buffer.is_aligned_to(dtype.real().size());
        ensure!(aligned, Runtime, "expected memory aligned for {dtype}, got address {:#x}", buffer.address());
        Ok(Snapshot { buffer, geometry, dtype })
    }

    /// Uninitialised memory for `geometry`.
    #[inline(always)]
    pub fn allocate(geometry: Geometry, dtype: DType, device: Device) -> Result<Snapshot> {
        let buffer = Buffer::new(geometry.bytes_needed(dtype.size())?, device)?;
        Ok(Snapshot { buffer, geometry, dtype })
    }

    /// Uninitialised host memory that GPUs can use directly.
    pub fn allocate_page_locked(geometry: Geometry, dtype: DType) -> Result<Snapshot> {
        Ok(Snapshot { buffer: Buffer::page_locked(geometry.bytes_needed(dtype.size())?)?, geometry, dtype })
    }

    /// Uninitialised contiguous memory on the same device.
    #[inline(always)]
    pub fn new_empty(&self, sizes: &[usize], dtype: DType) -> Result<Snapshot> {
        Snapshot::allocate(Geometry::contiguous(sizes)?, dtype, self.device())
    }

    /// The same memory under a changed geometry.
    pub fn view(&self, change: impl FnOnce(&mut Geometry) -> Result<()>) -> Result<Snapshot> {
        self.view_as(self.dtype, change)
    }

    pub fn view_as(&self, dtype: DType, change: impl FnOnce(&mut Geometry) -> Result<()>) -> Result<Snapshot> {
        let mut geometry = self.geometry.clone();
        change(&mut geometry)?;
        Snapshot::new(self.buffer.clone(), geometry, dtype)
    }

    #[inline]
    pub fn laid_out(&self, geometry: Geometry) -> Result<Snapshot> {
        Snapshot::new(self.buffer.clone(), geometry, self.dtype)
    }

    pub fn narrowed(&self, dim: usize, range: Range<usize>) -> Result<Snapshot> {
        self.view(|geometry| {
            geometry.narrow(dim, range.start, range.len());
            Ok(())
        })
    }

    /// A 0-dim tensor acts as a vector of one element wherever a dimension is named.
    pub fn at_least_1d(mut self) -> Snapshot {
        if self.geometry.ndim() == 0 {
            self.geometry.insert(0, 1, 1);
        }
        self
    }

    #[inline(always)]
    pub fn into_parts(self) -> (Arc<Buffer>, Geometry, DType) {
        (self.buffer, self.geometry, self.dtype)
    }

    #[inline]
    pub fn dtype(&self) -> DType {
        self.dtype
    }

    #[inline]
    pub fn device(&self) -> Device {
        self.buffer.device()
    }

    pub fn buffer(&self) -> &Arc<Buffer> {
        &self.buffer
    }

    #[inline]
    pub fn is_batched(&self) -> bool {
        self.buffer.is_batched()
    }

    /// The slices along `dim`, as the samples of `level`.
    pub fn batched(self, level: &Arc<Level>, dim: usize) -> Result<Snapshot> {
        let (buffer, mut geometry, dtype) = self.into_parts();
        let fits = geometry.sizes.get(dim) == Some(&level.size) && !buffer.levels().contains(level);
        ensure!(fits, Runtime, "expected {} samples along dimension {dim}, got shape {}", level.size, geometry.shape());
        let is_single = geometry.numel() == 0 || level.size == 1;
        let stride = geometry.remove(dim).1 as usize * usize::from(!is_single) * dtype.size();
        Snapshot::new(buffer.with_level(level, stride, geometry.bytes_needed(dtype.size())?), geometry, dtype)
    }

    /// All the samples of `level` along a new dimension `dim`, if this has that level.
    pub fn unbatched(&self, level: &Level, dim: usize) -> Result<Option<Snapshot>> {
        let Some((buffer, stride)) = self.buffer.without_level(level) else { return Ok(None) };
        let (mut geometry, dtype) = (self.geometry.clone(), self.dtype);
        ensure!(self.ndim() < MAX_DIMS, Runtime, "expected at most {MAX_DIMS} dimensions with the batch, got more");
        ensure!(
            stride.is_multiple_of(dtype.size()) || level.size <= 1,
            Runtime,
            "expected samples that lie whole {dtype} elements apart, got {stride} bytes; clone before viewing as that"
        );
        geometry.insert(dim, level.size, (stride / dtype.size()) as isize);
        Snapshot::new(buffer, Geometry::new(geometry.sizes(), geometry.strides(), geometry.offset)?, dtype).map(Some)
    }

    /// The first element, which the host can reach.
    #[inline]
    pub fn ptr(&self) -> *mut u8 {
        assert!(self.device() == Device::Cpu, "the host can follow only its own addresses");
        self.ptr_on_any_device()
    }

    /// Where the first element is on its device.
    #[inline]
    pub fn address(&self) -> usize {
        self.buffer.address().wrapping_add(self.geometry.offset.wrapping_mul(self.dtype.size()))
    }

    /// The first element, for another library.
    #[inline]
    pub fn ptr_on_any_device(&self) -> *mut u8 {
        self.buffer.ptr().wrapping_add(self.geometry.offset.wrapping_mul(self.dtype.size()))
    }

    /// Of its bytes, in a buffer that starts at `origin`.
    fn addresses(&self, origin: usize) -> Range<usize> {
        let address = |element: usize| origin + element * self.dtype.size();
        self.span().map_or(0..0, |span| address(span.start)..address(span.end))
    }

    /// Where the two buffers start, or as good as that for comparing, unless one has no memory yet to share.
    #[inline]
    fn origins(&self, other: &Snapshot) -> Option<[usize; 2]> {
        if Arc::ptr_eq(&self.buffer, &other.buffer) {
            return Some([0; 2]);
        }
        (self.buffer.is_placed() && other.buffer.is_placed()).then(|| [self.buffer.address(), other.buffer.address()])
    }

    /// Whether their addresses tell how they lie in every sample.
    #[inline]
    fn lines_up_with(&self, other: &Snapshot) -> bool {
        !(self.is_batched() || other.is_batched()) || Arc::ptr_eq(&self.buffer, &other.buffer)
    }

    #[cold]
    fn batch_addresses(&self) -> Range<usize> {
        let Some(batch) = self.buffer.batch() else { return self.addresses(self.buffer.address()) };
        batch.memory.address()..batch.memory.address() + batch.memory.len()
    }

    /// Compares addresses rather than storages, since two imports of one array have a storage each.
    #[inline]
    pub fn may_overlap(&self, other: &Snapshot) -> bool {
        let (ours, theirs) = match (self.lines_up_with(other), self.origins(other)) {
            (true, None) => return false,
            (true, Some([ours, theirs])) => (self.addresses(ours), other.addresses(theirs)),
            (false, _) => (self.batch_addresses(), other.batch_addresses()),
        };
        ours.start < theirs.end && theirs.start < ours.end && self.device() != Device::Meta
    }

    /// Whether each element is at the same address in both, so that a pointwise kernel may work in place.
    pub fn coincides(&self, other: &Snapshot) -> bool {
        let first = |x: &Snapshot, origin: usize| origin.wrapping_add(x.offset.wrapping_mul(x.dtype.size()));
        self.origins(other).is_some_and(|[ours, theirs]| first(self, ours) == first(other, theirs))
            && (self.dtype.size(), self.sizes()) == (other.dtype.size(), other.sizes())
            && (0..self.ndim()).all(|dim| self.sizes[dim] == 1 || self.strides[dim] == other.strides[dim])
            && !self.may_overlap_itself()
            && self.lines_up_with(other)
    }

    #[inline]
    pub fn check_writable(&self) -> Result<()> {
        match self.buffer.is_writable() {
            true => Ok(()),
            false if self.buffer.is_read_only_copy() => bail!(
                Runtime,
                "expected a writable tensor, got a read-only copy, such as a slice with a negative step or a view of \
                 a quantized weight; clone it first, or write to the original"
            ),
            false => bail!(Runtime, "expected a writable tensor, got read-only memory; clone it first"),
        }
    }
}

impl std::ops::Deref for Snapshot {
    type Target = Geometry;

    #[inline]
    fn deref(&self) -> &Geometry {
        &self.geometry
    }
}
