//! Moves rectangles of elements between layouts and dtypes. Every driver stages its operands through this.

use std::mem::MaybeUninit;

use super::cast;
use crate::dtype::DType;
use crate::formula::kernel::MAX_INPUTS;
use crate::formula::reduce::Rows;
use crate::formula::simd::vectorised;
use crate::strided::Snapshot;

/// Elements converted at a time when a side has to be packed first.
const CONVERTED: usize = 256;
/// Contiguous rows of this length are converted where they lie.
const LONG_ROW: usize = 32;

/// Rows of elements in memory. Distances are in bytes.
#[derive(Clone, Copy)]
pub struct Grid {
    pub ptr: *mut u8,
    pub step: isize,
    pub pitch: isize,
    pub dtype: DType,
}

// SAFETY: a grid is only an address; the drivers give each thread its own part of an output.
unsafe impl Sync for Grid {}

/// Binds `$E` to a plain type of `$size` bytes, for loops that only move data.
macro_rules! with_size {
    ($size:expr, $E:ident => $body:expr) => {
        with_size!($size, $E, $body, 1 u8, 2 u16, 4 u32, 8 u64, _ [u64; 2])
    };
    ($size:expr, $E:ident, $body:expr, $($bytes:tt $type:ty),+) => {
        match $size {
            $($bytes => {
                type $E = $type;
                $body
            })+
        }
    };
}
pub(super) use with_size;

impl Grid {
    /// Rows of `width` elements with no gaps.
    #[inline]
    pub fn packed(ptr: *mut u8, dtype: DType, width: usize) -> Grid {
        Grid { ptr, step: dtype.size() as isize, pitch: (width * dtype.size()) as isize, dtype }
    }

    /// Its rows are contiguous.
    #[inline]
    pub fn rows(self) -> Rows {
        Rows { first: self.ptr, pitch: self.pitch }
    }

    /// A dense tensor's memory as one row.
    pub fn flat(tensor: &Snapshot) -> Grid {
        Grid::packed(tensor.ptr(), tensor.dtype(), 0)
    }

    #[inline]
    pub fn shifted(self, bytes: isize) -> Grid {
        Grid { ptr: self.ptr.wrapping_offset(bytes), ..self }
    }

    #[inline]
    pub fn at(self, column: usize, row: usize) -> Grid {
        self.shifted(column as isize * self.step + row as isize * self.pitch)
    }

    #[inline]
    pub fn transposed(self) -> Grid {
        Grid { step: self.pitch, pitch: self.step, ..self }
    }

    #[inline]
    pub fn has_contiguous_rows(self, width: usize) -> bool {
        width <= 1 || self.step == self.dtype.size() as isize
    }

    #[inline]
    pub fn is_packed(self, width: usize, height: usize) -> bool {
        self.has_contiguous_rows(width) && (height == 1 || self.pitch == (width * self.dtype.size()) as isize)
    }

    /// Copies a rectangle from `source`, converting its dtype.
    ///
    /// # Safety
    /// Both grids hold `height` rows of `width` elements, and do not overlap.
    pub unsafe fn copy_from(self, source: Grid, width: usize, height: usize) {
        if self.dtype == source.dtype {
            // SAFETY: the caller's promise.
            return with_size!(self.dtype.size(), E => unsafe { move_elements::<E>(self, source, width, height) });
        }
        let convert = cast::kernel(source.dtype, self.dtype).run;
        if self.is_packed(width, height) && source.is_packed(width, height) {
            // SAFETY: the caller's promise.
            return unsafe { convert(self.ptr, [source.ptr.cast_const(); MAX_INPUTS], width * height) };
        }
        if width >= LONG_ROW && self.has_contiguous_rows(width) && source.has_contiguous_rows(width) {
            for row in 0..height {
                // SAFETY: the caller's promise.
                unsafe { convert(self.at(0, row).ptr, [source.at(0, row).ptr.cast_const(); MAX_INPUTS], width) };
            }
            return;
        }
        let mut blocks = MaybeUninit::<[[u128; CONVERTED]; 2]>::uninit();
        let blocks = [0, 1].map(|i| blocks.as_mut_ptr().cast::<[u128; CONVERTED]>().wrapping_add(i).cast::<u8>());
        let rows = (CONVERTED / width.max(1)).max(1);
        for column in (0..width).step_by(CONVERTED) {
            for row in (0..height).step_by(rows) {
                let (width, height) = (CONVERTED.min(width - column), rows.min(height - row));
                let (from, to) = (source.at(column, row), self.at(column, row));
                let packed = |grid: Grid, block| match grid.is_packed(width, height) {
                    true => grid,
                    false => Grid::packed(block, grid.dtype, width),
                };
                let (packed_from, packed_to) = (packed(from, blocks[0]), packed(to, blocks[1]));
                // SAFETY: this part lies within the caller's rectangle, and fits a block.
                unsafe {
                    if packed_from.ptr != from.ptr {
                        packed_from.copy_from(from, width, height);
                    }
                    packed_to.copy_from(packed_from, width, height);
                    if packed_to.ptr != to.ptr {
                        to.copy_from(packed_to, width, height);
                    }
                }
            }
        }
    }
}

/// # Safety
/// As for [`Grid::copy_from`], with elements of `E`'s size.
unsafe fn move_elements<E: Copy>(to: Grid, from: Grid, width: usize, height: usize) {
    let size = size_of::<E>() as isize;
    // SAFETY: every address is that of an element of the rectangle.
    unsafe {
        if to.step == size && from.step == size && width * size_of::<E>() >= 32 {
            return (0..height)
                .for_each(|row| cast::copy_bytes(to.at(0, row).ptr, from.at(0, row).ptr, width * size_of::<E>()));
        }
        if to.step == size && from.step == 0 && width >= height.min(8) {
            return vectorised(
                #[inline(always)]
                |_| {
                    for row in 0..if width > 0 { height } else { 0 } {
                        let (start, value) =
                            (to.at(0, row).ptr.cast::<E>(), from.at(0, row).ptr.cast::<E>().read_unaligned());
                        (0..width).for_each(|column| start.add(column).write_unaligned(value));
                    }
                },
            );
        }
        if size == 4 && (regroup::<2>(to, from, width, height) || regroup::<3>(to, from, width, height)) {
            return;
        }
        #[cfg(target_arch = "x86_64")]
        if size == 4 && width.min(height) >= 4 {
            if to.step == size && from.pitch == size {
                return transpose_words(to, from, width, height);
            } else if to.pitch == size && from.step == size {
                return transpose_words(to.transposed(), from.transposed(), height, width);
            }
        }
        move_one_by_one::<E>(to, from, width, height)
    }
}

/// Moves 4-byte elements between long rows and groups of `N` neighbours, if that is how they lie. With the group's
/// size known, the loops become shuffles.
///
/// # Safety
/// As for [`move_elements`].
unsafe fn regroup<const N: usize>(to: Grid, from: Grid, width: usize, height: usize) -> bool {
    let (to, from, len, rows) =
        if width == N { (to.transposed(), from.transposed(), height, N) } else { (to, from, width, height) };
    let splits = to.step == 4 && from.step == 4 * N as isize;
    let joins = from.step == 4 && rows == N && to.transposed().is_packed(N, len);
    if len < 16 || !(splits || joins) {
        return false;
    }
    // SAFETY: every address is that of an element of the rectangle.
    vectorised(
        #[inline(always)]
        |_| unsafe {
            let row = |grid: Grid, row: usize| grid.at(0, row).ptr.cast::<u32>();
            if joins {
                let (to, from) = (row(to, 0), std::array::from_fn::<_, N, _>(|at| row(from, at)));
                for i in 0..len {
                    (0..N).for_each(|at| to.add(N * i + at).write_unaligned(from[at].add(i).read_unaligned()));
                }
                return;
            }
            for (to, from) in (0..rows).map(|at| (row(to, at), row(from, at))) {
                for i in 0..len {
                    to.add(i).write_unaligned(from.add(N * i).read_unaligned());
                }
            }
        },
    );
    true
}

/// # Safety
/// As for [`move_elements`].
unsafe fn move_one_by_one<E: Copy>(to: Grid, from: Grid, width: usize, height: usize) {
    // A short inner loop costs more than a strided one.
    let swap = width < 8 && height > width;
    let (to, from, width, height) =
        if swap { (to.transposed(), from.transposed(), height, width) } else { (to, from, width, height) };
    for row in 0..height {
        for column in 0..width {
            let (to, from) = (to.at(column, row).ptr.cast::<E>(), from.at(column, row).ptr.cast::<E>());
            // SAFETY: both are elements of the rectangle.
            unsafe { to.write_unaligned(from.read_unaligned()) }
        }
    }
}

/// Moves 4-byte elements from contiguous columns to contiguous rows, 4 by 4 in registers.
///
/// # Safety
/// As for [`move_elements`].
#[cfg(target_arch = "x86_64")]
unsafe fn transpose_words(to: Grid, from: Grid, width: usize, height: usize) {
    use std::arch::x86_64::*;

    use super::gemm::{Matrix, copy_block};

    if width.min(height) >= 8
        && (to.pitch | from.step) & 3 == 0
        && (to.ptr.addr() | from.ptr.addr()) & 3 == 0
        && to.pitch.abs() < from.step.abs()
    {
        let matrix =
            |grid: Grid| Matrix::<f32> { ptr: grid.ptr.cast(), row_stride: grid.pitch / 4, col_stride: grid.step / 4 };
        // SAFETY: the caller's promise; the words are aligned, and only moved.
        return unsafe { with_vector!(f32, copy_block(matrix(from), matrix(to), height, width)) };
    }
    let (whole_width, whole_height) = (width / 4 * 4, height / 4 * 4);
    // SAFETY: SSE is part of x86-64, and every block and remainder lies within the rectangle.
    unsafe {
        let block = |column: usize, row: usize| {
            let [mut a, mut b, mut c, mut d] = [0, 1, 2, 3].map(|i| _mm_loadu_ps(from.at(column + i, row).ptr.cast()));
            _MM_TRANSPOSE4_PS(&mut a, &mut b, &mut c, &mut d);
            for (i, values) in [a, b, c, d].into_iter().enumerate() {
                _mm_storeu_ps(to.at(column, row + i).ptr.cast(), values);
            }
        };
        // The side with the larger stride uses up each cache line at once, since its lines compete for few sets.
        if from.step.unsigned_abs() >= to.pitch.unsigned_abs() {
            (0..width / 4).for_each(|column| (0..height / 4).for_each(|row| block(4 * column, 4 * row)));
        } else {
            (0..height / 4).for_each(|row| (0..width / 4).for_each(|column| block(4 * column, 4 * row)));
        }
        move_one_by_one::<u32>(to.at(whole_width, 0), from.at(whole_width, 0), width - whole_width, height);
        move_one_by_one::<u32>(to.at(0, whole_height), from.at(0, whole_height), whole_width, height - whole_height);
    }
}
