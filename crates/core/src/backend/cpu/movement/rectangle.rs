//! The loops that move a rectangle of elements, for each way in which its two sides may lie.

use crate::backend::cpu::cast::copy_bytes;
use crate::backend::cpu::gemm::prefetch;
use crate::backend::cpu::grid::Grid;
use crate::formula::simd::vectorised;

/// Shorter rows do not repay a vector loop.
const LONG_ROW: usize = 16;

/// # Safety
/// As for [`Grid::copy_from`], with elements of `E`'s size.
pub unsafe fn move_elements<E: Copy>(to: Grid, from: Grid, width: usize, height: usize) {
    let size = size_of::<E>() as isize;
    // SAFETY: the caller's promise, and each loop is given the layout that it needs.
    unsafe {
        if to.step == size && from.step == size && width > 1 {
            return move_runs(to, from, width * size_of::<E>(), height);
        }
        if to.step == size && from.step == 0 && width >= height.clamp(1, 8) {
            return fill_rows::<E>(to, from, width, height);
        }
        if to.step == size && from.step == -size && width >= LONG_ROW {
            // The compiler shuffles blocks of narrow elements badly.
            return match const { size_of::<E>() >= 4 } {
                true => reverse_rows::<E>(to, from, width, height),
                false => pack_rows::<E, -1>(to, from, width, height),
            };
        }
        if const { size_of::<E>() <= 8 } && regroup::<E, 2>(to, from, width, height) {
            return;
        }
        if const { size_of::<E>() <= 4 }
            && (regroup::<E, 3>(to, from, width, height) || regroup::<E, 4>(to, from, width, height))
        {
            return;
        }
        #[cfg(target_arch = "x86_64")]
        if const { size_of::<E>() <= 8 } && width.min(height) * size_of::<E>() >= 16 {
            // Upside down, a source whose columns run backwards is a plain transpose.
            let flip = |grid: Grid| Grid { pitch: -grid.pitch, ..grid.at(0, height - 1) };
            let (to, from) = if to.step == size && from.pitch == -size { (flip(to), flip(from)) } else { (to, from) };
            if to.step == size && from.pitch == size {
                return x86::transpose::<E>(to, from, width, height);
            } else if to.pitch == size && from.step == size {
                return x86::transpose::<E>(to.transposed(), from.transposed(), height, width);
            }
        }
        move_one_by_one::<E>(to, from, width, height)
    }
}

/// Moves contiguous rows of `bytes`, at least two. A short one is two moves that overlap, with no call.
///
/// # Safety
/// As for [`move_elements`].
#[inline(never)]
unsafe fn move_runs(to: Grid, from: Grid, bytes: usize, height: usize) {
    #[inline(always)]
    unsafe fn by_ends<const N: usize>(to: Grid, from: Grid, bytes: usize, height: usize) {
        for row in 0..height {
            let (to, from) = (to.at(0, row).ptr.cast::<[u8; N]>(), from.at(0, row).ptr.cast::<[u8; N]>());
            // SAFETY: a row has at least `N` bytes.
            unsafe {
                to.write(from.read());
                to.byte_add(bytes - N).write(from.byte_add(bytes - N).read());
            }
        }
    }
    // SAFETY: the caller's promise.
    unsafe {
        match bytes {
            ..=4 => by_ends::<2>(to, from, bytes, height),
            5..=8 => by_ends::<4>(to, from, bytes, height),
            9..=16 => by_ends::<8>(to, from, bytes, height),
            17..=32 => by_ends::<16>(to, from, bytes, height),
            33..=64 => by_ends::<32>(to, from, bytes, height),
            _ => (0..height).for_each(|row| copy_bytes(to.at(0, row).ptr, from.at(0, row).ptr, bytes)),
        }
    }
}

/// Fills each contiguous row with one element.
///
/// # Safety
/// As for [`move_elements`], and the rows are not empty.
unsafe fn fill_rows<E: Copy>(to: Grid, from: Grid, width: usize, height: usize) {
    // SAFETY: every address is that of an element of the rectangle.
    vectorised(
        #[inline(always)]
        move |_| unsafe {
            for row in 0..height {
                let (start, value) = (to.at(0, row).ptr.cast::<E>(), from.at(0, row).ptr.cast::<E>().read_unaligned());
                for column in 0..width {
                    start.add(column).write_unaligned(value);
                }
            }
        },
    )
}

/// Fills contiguous rows from those that run backwards, in blocks of which the last two may overlap.
///
/// # Safety
/// As for [`move_elements`], and the rows are long.
unsafe fn reverse_rows<E: Copy>(to: Grid, from: Grid, width: usize, height: usize) {
    // Rows of a few kilobytes that run backwards make no stream for the processor to fetch ahead.
    let fetched = if width * size_of::<E>() > 512 { (width * size_of::<E>()).div_ceil(64).min(32) } else { 0 };
    // SAFETY: every block lies within a row of the rectangle.
    vectorised(
        #[inline(always)]
        move |_| unsafe {
            for row in 0..height {
                for line in 0..if row + 2 < height { fetched } else { 0 } {
                    prefetch(from.at(0, row + 2).ptr.wrapping_sub(64 * line));
                }
                let (to, from) = (to.at(0, row).ptr.cast::<E>(), from.at(0, row).ptr.cast::<E>());
                for block in 0..width.div_ceil(LONG_ROW) {
                    let first = (block * LONG_ROW).min(width - LONG_ROW);
                    let values = from.sub(first + LONG_ROW - 1).cast::<[E; LONG_ROW]>().read_unaligned();
                    for i in 0..LONG_ROW {
                        to.add(first + i).write_unaligned(values[LONG_ROW - 1 - i]);
                    }
                }
            }
        },
    )
}

/// Fills contiguous rows from those whose elements are `STEP` apart. With that known, the loop becomes shuffles.
///
/// # Safety
/// As for [`move_elements`].
unsafe fn pack_rows<E: Copy, const STEP: isize>(to: Grid, from: Grid, width: usize, height: usize) {
    // SAFETY: every address is that of an element of the rectangle.
    vectorised(
        #[inline(always)]
        move |_| unsafe {
            for row in 0..height {
                let (to, from) = (to.at(0, row).ptr.cast::<E>(), from.at(0, row).ptr.cast::<E>());
                for column in 0..width {
                    to.add(column).write_unaligned(from.offset(STEP * column as isize).read_unaligned());
                }
            }
        },
    )
}

/// Moves elements between long rows and groups of `N` neighbours, if that is how they lie.
///
/// # Safety
/// As for [`move_elements`].
#[inline(always)]
unsafe fn regroup<E: Copy, const N: isize>(to: Grid, from: Grid, width: usize, height: usize) -> bool {
    let (size, group) = (size_of::<E>() as isize, N as usize);
    let (to, from, len, rows) =
        if width == group { (to.transposed(), from.transposed(), height, group) } else { (to, from, width, height) };
    if len < LONG_ROW {
        return false;
    }
    if to.step == size && from.step == N * size {
        // SAFETY: the caller's promise.
        unsafe { pack_rows::<E, N>(to, from, len, rows) };
        return true;
    }
    let joins = from.step == size && rows == group && to.transposed().is_packed(group, len);
    if joins {
        // SAFETY: every address is that of an element of the rectangle.
        vectorised(
            #[inline(always)]
            move |_| unsafe {
                for i in 0..len {
                    for row in 0..N {
                        let value = from.ptr.offset(row * from.pitch).cast::<E>().add(i).read_unaligned();
                        to.ptr.cast::<E>().add(N as usize * i).offset(row).write_unaligned(value);
                    }
                }
            },
        );
    }
    joins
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

#[cfg(target_arch = "x86_64")]
mod x86 {
    use std::arch::x86_64::*;

    use super::{Grid, move_one_by_one, prefetch};
    use crate::backend::cpu::gemm::{Matrix, copy_block};

    /// Moves elements of up to 8 bytes from contiguous columns to contiguous rows, in squares of registers.
    ///
    /// # Safety
    /// As for [`move_elements`](super::move_elements).
    pub unsafe fn transpose<E: Copy>(to: Grid, from: Grid, width: usize, height: usize) {
        let size = size_of::<E>() as isize;
        // Each cache line of one side is used up at once: the side that has many short runs, or else the one with the
        // larger stride, since its lines compete for few sets.
        let is_thin = width.min(height) <= 16 && width.max(height) >= 64;
        let goes_down = if is_thin { height < width } else { to.pitch.unsigned_abs() <= from.step.unsigned_abs() };
        if const { size_of::<E>() >= 4 }
            && width.min(height) >= 8
            && (to.pitch | from.step) % size == 0
            && (to.ptr.addr() | from.ptr.addr()).is_multiple_of(size_of::<E>())
            && goes_down
            && (is_thin || to.pitch.abs() < from.step.abs())
        {
            fn matrix<T>(grid: Grid) -> Matrix<T> {
                let size = size_of::<T>() as isize;
                Matrix { ptr: grid.ptr.cast(), row_stride: grid.pitch / size, col_stride: grid.step / size }
            }
            // SAFETY: the caller's promise; the words are aligned, and only moved.
            return unsafe {
                match const { size_of::<E>() } {
                    4 => with_vector!(f32, copy_block(matrix::<f32>(from), matrix(to), height, width)),
                    _ => with_vector!(f64, copy_block(matrix::<f64>(from), matrix(to), height, width)),
                }
            };
        }
        let side = 16 / size_of::<E>();
        let (across, down) = (width / side * side, height / side * side);
        // SAFETY: the squares and the remainders lie within the rectangle.
        unsafe {
            match side {
                2 => squares::<2>(to, from, across, down, goes_down),
                4 => squares::<4>(to, from, across, down, goes_down),
                8 => squares::<8>(to, from, across, down, goes_down),
                _ => squares::<16>(to, from, across, down, goes_down),
            }
            move_one_by_one::<E>(to.at(across, 0), from.at(across, 0), width - across, height);
            move_one_by_one::<E>(to.at(0, down), from.at(0, down), across, height - down);
        }
    }

    /// # Safety
    /// As for [`transpose`], with `N` elements to a register, and sizes that are multiples of that.
    unsafe fn squares<const N: usize>(to: Grid, from: Grid, width: usize, height: usize, goes_down: bool) {
        let (outer, inner) = if goes_down { (width / N, height / N) } else { (height / N, width / N) };
        for i in 0..outer {
            for j in 0..inner {
                let (column, row) = if goes_down { (N * i, N * j) } else { (N * j, N * i) };
                // A column is too short a stream for the processor to fetch ahead by itself.
                if goes_down && j % 4 == 0 {
                    for next in column + 8.max(N)..column + 8.max(N) + N {
                        prefetch(from.at(next, row).ptr);
                    }
                }
                if !goes_down && j % 4 == 0 {
                    for next in row + 8.max(N)..row + 8.max(N) + N {
                        prefetch(to.at(column, next).ptr);
                    }
                }
                // SAFETY: the square lies within the rectangle.
                unsafe { square::<N>(to.at(column, row), from.at(column, row)) }
            }
        }
    }

    /// Interleaving the first half of the registers with the second, log2(`N`) times over, transposes them.
    ///
    /// # Safety
    /// As for [`squares`], with both sizes `N`.
    #[inline(always)]
    #[allow(clippy::needless_range_loop)] // only plain loops are sure to be unrolled
    unsafe fn square<const N: usize>(to: Grid, from: Grid) {
        // SAFETY: SSE2 is part of x86-64, and each register is a column or a row of the square.
        unsafe {
            let mut lines = [_mm_setzero_si128(); N];
            for i in 0..N {
                lines[i] = _mm_loadu_si128(from.at(i, 0).ptr.cast());
            }
            for _ in 0..const { N.ilog2() } {
                let old = lines;
                for i in 0..N / 2 {
                    let (a, b) = (old[i], old[i + N / 2]);
                    (lines[2 * i], lines[2 * i + 1]) = match N {
                        2 => (_mm_unpacklo_epi64(a, b), _mm_unpackhi_epi64(a, b)),
                        4 => (_mm_unpacklo_epi32(a, b), _mm_unpackhi_epi32(a, b)),
                        8 => (_mm_unpacklo_epi16(a, b), _mm_unpackhi_epi16(a, b)),
                        _ => (_mm_unpacklo_epi8(a, b), _mm_unpackhi_epi8(a, b)),
                    };
                }
            }
            for i in 0..N {
                _mm_storeu_si128(to.at(0, i).ptr.cast(), lines[i]);
            }
        }
    }
}
