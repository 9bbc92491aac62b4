//! Images of any layout and dtype, cut into blocks that a kernel can use.

use std::ops::Range;

use crate::backend::cpu::gemm::Matrix;
use crate::backend::cpu::grid::Grid;
use crate::backend::cpu::scratch::Scratch;
pub use crate::backend::cpu::transfer::{LANES, overlapping_blocks, transfer};
use crate::dtype::{DType, Element};
use crate::error::Result;
use crate::strided::Snapshot;

/// The elements that a task aims to work on at a time.
pub const BLOCK: usize = 1 << 14;

/// An operand of shape `(batch, channels, pixels)`.
#[derive(Clone, Copy)]
pub struct Planes {
    /// The first image, with a row for each channel.
    pub grid: Grid,
    /// The bytes from one image to the next.
    pub image: isize,
    pub sizes: [usize; 3],
}

impl Planes {
    /// The loops rest on these checks, and not on the operator's: another thread may have replaced a tensor's data since.
    pub fn new(operand: &Snapshot, sizes: [usize; 3], dtype: DType) -> Result<Planes> {
        check(operand, operand.sizes() == sizes && operand.dtype() == dtype && operand.numel() > 0)?;
        let stride = |dim: usize| if sizes[dim] > 1 { operand.strides[dim] * dtype.size() as isize } else { 0 };
        let step = if sizes[2] > 1 { stride(2) } else { dtype.size() as isize };
        let pitch = stride(usize::from(sizes[1] > 1));
        Ok(Planes { grid: Grid { ptr: operand.ptr(), step, pitch, dtype }, image: stride(0), sizes })
    }

    pub fn of(operand: &Snapshot) -> Result<Planes> {
        Planes::new(operand, *operand.sizes().first_chunk().unwrap_or(&[0; 3]), operand.dtype())
    }

    /// Another operand with this batch and these channels.
    pub fn beside(&self, operand: &Snapshot, pixels: usize, dtype: DType) -> Result<Planes> {
        Planes::new(operand, [self.sizes[0], self.sizes[1], pixels], dtype)
    }

    pub fn dtype(&self) -> DType {
        self.grid.dtype
    }

    pub fn numel(&self) -> usize {
        self.sizes.iter().product()
    }

    /// Whether the channels of a pixel are closer together than the pixels of a channel.
    pub fn is_interleaved(&self) -> bool {
        self.sizes[1] > 1 && self.sizes[2] > 1 && (1..self.grid.step).contains(&self.grid.pitch)
    }

    /// Part of an image, with a row for each pixel if it is to be `interleaved`, and otherwise for each channel.
    #[inline]
    pub fn block(&self, image: usize, channels: &Range<usize>, pixels: &Range<usize>, interleaved: bool) -> Block {
        let grid = self.grid.shifted(image as isize * self.image).at(pixels.start, channels.start);
        match interleaved {
            true => Block { grid: grid.transposed(), width: channels.len(), height: pixels.len() },
            false => Block { grid, width: pixels.len(), height: channels.len() },
        }
    }
}

pub fn check(operand: &Snapshot, fits: bool) -> Result<()> {
    ensure!(
        fits,
        Runtime,
        "expected operands that agree, got a {} one of shape {}; did its data change during the call?",
        operand.dtype(),
        operand.shape()
    );
    Ok(())
}

/// Makes each operand one image with all the planes as its channels, if the strides of every one allow that.
pub fn merge_batches<const N: usize>(mut operands: [Option<&mut Planes>; N]) {
    let is_even =
        |planes: &Planes| planes.sizes[0] == 1 || planes.image == planes.grid.pitch * planes.sizes[1] as isize;
    if operands.iter().flatten().all(|planes| is_even(planes)) {
        for planes in operands.iter_mut().flatten() {
            planes.sizes = [1, planes.sizes[0] * planes.sizes[1], planes.sizes[2]];
        }
    }
}

/// Cuts images into tasks, each a band of their outermost axis in some channels of one image.
pub struct Tiling {
    batch: usize,
    channels: usize,
    len: usize,
    planes: usize,
    band: usize,
}

impl Tiling {
    /// The axis has `len` positions. A task has at least `planes` channels and `band` positions, if there are so many.
    pub fn new([batch, channels, pixels]: [usize; 3], len: usize, planes: usize, band: usize) -> Tiling {
        let planes = (BLOCK / pixels).max(planes);
        let planes = if planes > LANES { planes.next_multiple_of(2 * LANES) } else { planes }.min(channels);
        let bands = (planes.saturating_mul(pixels) / BLOCK).min(len / band).max(1);
        Tiling { batch, channels, len, planes, band: len.div_ceil(bands) }
    }

    /// A task for each whole plane.
    pub fn by_planes(batch: usize, channels: usize, len: usize) -> Tiling {
        Tiling { batch, channels, len, planes: 1, band: len }
    }

    pub fn has_bands(&self) -> bool {
        self.band < self.len
    }

    pub fn count(&self) -> usize {
        self.len.div_ceil(self.band) * self.batch * self.channels.div_ceil(self.planes)
    }

    /// The band, image and channels of a task. The band changes least often.
    pub fn task(&self, index: usize) -> (Range<usize>, usize, Range<usize>) {
        let groups = self.channels.div_ceil(self.planes);
        let (rest, channel) = (index / groups, index % groups * self.planes);
        let start = rest / self.batch * self.band;
        (start..self.len.min(start + self.band), rest % self.batch, channel..self.channels.min(channel + self.planes))
    }
}

/// A rectangle of an operand. Every unsafe method needs its elements, and as many behind a matrix.
#[derive(Clone, Copy)]
pub struct Block {
    pub grid: Grid,
    pub width: usize,
    pub height: usize,
}

impl Block {
    #[inline]
    pub fn is_packed(self) -> bool {
        self.grid.is_packed(self.width, self.height)
    }

    /// Its rows, if they are contiguous elements of `T`, and have no gaps if they must be `packed`.
    #[inline]
    pub fn rows<T: Element>(self, packed: bool) -> Option<Matrix<T>> {
        let Block { grid, width, height } = self;
        let fits = grid.dtype == T::DTYPE && if packed { self.is_packed() } else { grid.has_contiguous_rows(width) };
        let row_stride = if height == 1 { width as isize } else { grid.pitch / size_of::<T>() as isize };
        fits.then_some(Matrix { ptr: grid.ptr.cast(), row_stride, col_stride: 1 })
    }

    /// Some of its pixels, which are its rows if it is `interleaved`, and otherwise its columns.
    pub fn pixels(self, pixels: Range<usize>, interleaved: bool) -> Block {
        match interleaved {
            true => Block { grid: self.grid.at(0, pixels.start), height: pixels.len(), ..self },
            false => Block { grid: self.grid.at(pixels.start, 0), width: pixels.len(), ..self },
        }
    }

    /// Fills the contiguous rows of a matrix, unless they are this block's own.
    #[inline]
    pub unsafe fn copy_to<T: Element>(self, rows: Matrix<T>) {
        if rows.ptr.cast() != self.grid.ptr {
            // SAFETY: the caller's promise.
            unsafe { transfer(grid_of(rows), self.grid, self.width, self.height) }
        }
    }

    /// The reverse of [`Block::copy_to`].
    #[inline]
    pub unsafe fn copy_from<T: Element>(self, rows: Matrix<T>) {
        if rows.ptr.cast() != self.grid.ptr {
            // SAFETY: the caller's promise.
            unsafe { transfer(self.grid, grid_of(rows), self.width, self.height) }
        }
    }

    /// Zeroes the rows that stand for this block.
    pub unsafe fn clear<T: Element>(self, rows: Matrix<T>) {
        let is_packed = rows.row_stride == self.width as isize;
        let (len, count) = if is_packed { (self.width * self.height, 1) } else { (self.width, self.height) };
        // SAFETY: the caller's promise.
        (0..count).for_each(|row| unsafe { rows.at(row, 0).write_bytes(0, len) });
    }
}

#[inline]
fn grid_of<T: Element>(rows: Matrix<T>) -> Grid {
    Grid { pitch: rows.row_stride * size_of::<T>() as isize, ..Grid::packed(rows.ptr.cast(), T::DTYPE, 0) }
}

/// Uninitialised memory that grows to whatever is asked of it. What it gives is valid until the next request.
#[derive(Default)]
pub struct Room(Option<(Scratch, usize)>);

impl Room {
    pub fn bytes(&mut self, len: usize, dtype: DType) -> *mut u8 {
        let bytes = len.max(1).saturating_mul(dtype.size());
        self.0.take_if(|(_, size)| *size < bytes);
        self.0.get_or_insert_with(|| (Scratch::new(bytes), bytes)).0.ptr()
    }

    /// Contiguous rows that stand for those of `block`, with no gaps if they must be `packed`: its own if it has such.
    #[inline]
    pub fn rows_for<T: Element>(&mut self, block: Block, packed: bool) -> Matrix<T> {
        let room = || Matrix::row_major(self.bytes(block.width * block.height, T::DTYPE).cast(), block.width);
        block.rows(packed).unwrap_or_else(room)
    }

    /// Zeroed rows of `pitch` elements, which is at least the block's width.
    pub fn padded_rows_for<T: Element>(&mut self, block: Block, pitch: usize) -> Matrix<T> {
        let rows = Matrix::<T>::row_major(self.bytes(pitch.saturating_mul(block.height), T::DTYPE).cast(), pitch);
        // SAFETY: there is room for them.
        unsafe { rows.ptr.write_bytes(0, pitch * block.height) };
        rows
    }

    /// [`Room::rows_for`], holding the block's values.
    ///
    /// # Safety
    /// The block lies within its operand.
    #[inline]
    pub unsafe fn read<T: Element>(&mut self, block: Block, packed: bool) -> Matrix<T> {
        let rows = self.rows_for(block, packed);
        // SAFETY: the caller's promise, and the rows have room.
        unsafe { block.copy_to(rows) };
        rows
    }
}
