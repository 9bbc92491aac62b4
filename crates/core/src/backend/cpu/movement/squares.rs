//! Transposing in the 16-byte registers of SSE2 or NEON.

#[cfg(target_arch = "aarch64")]
use std::arch::aarch64::{uint8x16_t as Line, *};
#[cfg(target_arch = "x86_64")]
use std::arch::x86_64::{__m128i as Line, *};

use super::rectangle::move_one_by_one;
use crate::backend::cpu::gemm::{Matrix, copy_block, prefetch};
use crate::backend::cpu::grid::Grid;

/// Moves elements of up to 8 bytes from contiguous columns to contiguous rows, in squares of registers.
///
/// # Safety
/// As for [`move_elements`](super::rectangle::move_elements).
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
    // SAFETY: zeros are a valid register, and each register is a column or a row of the square.
    unsafe {
        let mut lines = [std::mem::zeroed::<Line>(); N];
        for i in 0..N {
            lines[i] = from.at(i, 0).ptr.cast::<Line>().read_unaligned();
        }
        for _ in 0..const { N.ilog2() } {
            let old = lines;
            for i in 0..N / 2 {
                (lines[2 * i], lines[2 * i + 1]) = interleaved::<N>(old[i], old[i + N / 2]);
            }
        }
        for i in 0..N {
            to.at(0, i).ptr.cast::<Line>().write_unaligned(lines[i]);
        }
    }
}

#[cfg(target_arch = "x86_64")]
#[inline(always)]
fn interleaved<const N: usize>(a: Line, b: Line) -> (Line, Line) {
    // SAFETY: SSE2 is part of x86-64.
    unsafe {
        match N {
            2 => (_mm_unpacklo_epi64(a, b), _mm_unpackhi_epi64(a, b)),
            4 => (_mm_unpacklo_epi32(a, b), _mm_unpackhi_epi32(a, b)),
            8 => (_mm_unpacklo_epi16(a, b), _mm_unpackhi_epi16(a, b)),
            _ => (_mm_unpacklo_epi8(a, b), _mm_unpackhi_epi8(a, b)),
        }
    }
}

#[cfg(target_arch = "aarch64")]
#[inline(always)]
fn interleaved<const N: usize>(a: Line, b: Line) -> (Line, Line) {
    macro_rules! zipped {
        ($low:ident, $high:ident, $from_bytes:ident, $to_bytes:ident) => {
            ($to_bytes($low($from_bytes(a), $from_bytes(b))), $to_bytes($high($from_bytes(a), $from_bytes(b))))
        };
    }
    // SAFETY: NEON is part of aarch64.
    unsafe {
        match N {
            2 => zipped!(vzip1q_u64, vzip2q_u64, vreinterpretq_u64_u8, vreinterpretq_u8_u64),
            4 => zipped!(vzip1q_u32, vzip2q_u32, vreinterpretq_u32_u8, vreinterpretq_u8_u32),
            8 => zipped!(vzip1q_u16, vzip2q_u16, vreinterpretq_u16_u8, vreinterpretq_u8_u16),
            _ => (vzip1q_u8(a, b), vzip2q_u8(a, b)),
        }
    }
}
