//! Winograd's F(2 x 2, 3 x 3): 16 products give a tile of four outputs, in place of 36. Its factors are only 1 and 1/2,
//! and no output reads beyond its own window, so it is about as accurate as the plain sum.
//!
//! The unsafe functions need the instruction set of their vector.

use crate::backend::cpu::gemm::Vector;
use crate::formula::simd::vectorised;

pub const POINTS: usize = 16;

/// Applies a one-dimensional transform to the columns of a square, and then to its rows.
#[inline(always)]
pub fn both_ways<T: Copy, const N: usize, const M: usize>(
    square: [[T; N]; N],
    transform: impl Fn([T; N]) -> [T; M],
) -> [[T; M]; M] {
    let (mut halfway, mut result) = ([[square[0][0]; N]; M], [[square[0][0]; M]; M]);
    for column in 0..N {
        let mut line = square[0];
        for row in 0..N {
            line[row] = square[row][column];
        }
        let line = transform(line);
        for row in 0..M {
            halfway[row][column] = line[row];
        }
    }
    for row in 0..M {
        result[row] = transform(halfway[row]);
    }
    result
}

#[inline(always)]
pub unsafe fn of_pixels<V: Vector>(square: [[V; 4]; 4]) -> [[V; 4]; 4] {
    both_ways(
        square,
        // SAFETY: the caller's promise.
        #[inline(always)]
        |[a, b, c, d]| unsafe { [a.minus(c), b.plus(c), c.minus(b), b.minus(d)] },
    )
}

#[inline(always)]
pub unsafe fn of_filter<V: Vector<Element = f32>>(taps: [[V; 3]; 3]) -> [[V; 4]; 4] {
    both_ways(
        taps,
        // SAFETY: the caller's promise.
        #[inline(always)]
        |[a, b, c]| unsafe { [a, a.plus(c).plus(b).times(V::splat(0.5)), a.plus(c).minus(b).times(V::splat(0.5)), c] },
    )
}

#[inline(always)]
pub unsafe fn of_products<V: Vector>(square: [[V; 4]; 4]) -> [[V; 2]; 2] {
    both_ways(
        square,
        // SAFETY: the caller's promise.
        #[inline(always)]
        |[a, b, c, d]| unsafe { [a.plus(b).plus(c), b.minus(c).minus(d)] },
    )
}

/// The transforms would let a pixel under a tap of 0 into the rounding of the result.
pub fn has_zero(taps: &[f32]) -> bool {
    vectorised(
        #[inline(always)]
        |_| taps.iter().fold(0, |found, &tap| found | u32::from(tap == 0.0)) != 0,
    )
}
