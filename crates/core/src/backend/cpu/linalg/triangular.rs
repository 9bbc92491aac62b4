//! Triangular systems. They are halved until the parts are small, so that most of the work is matrix products.

use super::super::scratch::Memory;
use super::matrix::{Field, Matrix};
use super::packet::{Divisor, Packet, Simd};
use super::sharing::{half, product_work, share, share_columns};
use crate::backend::Triangle;

/// The largest triangle that is not halved again, and the same for fewer than `FEW_SIDES` right-hand sides.
const SMALL: usize = 64;
const SMALL_FOR_FEW: usize = 8;
const FEW_SIDES: usize = 3;
/// The bytes of right-hand sides that go through a substitution side by side.
const ABREAST_BYTES: usize = 256;
/// The unknowns, and the packets of right-hand sides, that stay in registers.
const ROWS: usize = 4;
const PACKETS: usize = 2;

/// Overwrites `b` with the solution of `a x = b`, reading only one triangle of `a`.
pub fn solve<T: Field>(a: Matrix<T>, triangle: Triangle, b: Matrix<T>) {
    let work = product_work::<T>(a.rows, b.cols, a.rows / 2 + 16);
    share_columns(b.cols, work, &|cols| solve_halves(a, triangle, b.columns(cols), &mut Memory::default()));
}

/// Sets `x` to the inverse of the lower triangle of `a`, and calls `finish` with the first of each few columns and
/// their number. The zeros above the diagonal take no work.
pub fn invert_lower<T: Field>(a: Matrix<T>, unit: bool, x: Matrix<T>, finish: &(dyn Fn(usize, usize) + Sync)) {
    let n = a.rows;
    let width = (n / 8).next_multiple_of(16).max(32);
    x.set_identity();
    share(n.div_ceil(width), product_work::<T>(n, n, n / 6 + 16), &|piece| {
        let (first, end) = (piece * width, n.min((piece + 1) * width));
        solve(a.from(first, first), Triangle { upper: false, unit }, x.block(first..n, first..end));
        finish(first, end - first);
    });
}

fn solve_halves<T: Field>(a: Matrix<T>, triangle: Triangle, b: Matrix<T>, memory: &mut Memory) {
    let n = a.rows;
    if n <= SMALL_FOR_FEW && (b.cols < FEW_SIDES || n * n * b.cols <= 256) {
        return if triangle.upper {
            substitute(a.mirrored().upside_down(), triangle.unit, b.upside_down())
        } else {
            substitute(a, triangle.unit, b)
        };
    } else if n <= SMALL && b.cols >= FEW_SIDES {
        return substitute_abreast(a, triangle, b, memory);
    }
    let (first, second) = if triangle.upper { (half(n)..n, 0..half(n)) } else { (0..half(n), half(n)..n) };
    let (solved, rest) = (b.rows_in(first.clone()), b.rows_in(second.clone()));
    solve_halves(a.block(first.clone(), first.clone()), triangle, solved, memory);
    rest.add_product(-1.0, a.block(second.clone(), first), solved);
    solve_halves(a.block(second.clone(), second), triangle, rest, memory);
}

fn substitute<T: Field>(lower: Matrix<T>, unit: bool, b: Matrix<T>) {
    for row in 0..lower.rows {
        for col in 0..b.cols {
            let rest = (0..row).fold(b.get(row, col), |rest, k| rest - lower.get(row, k) * b.get(k, col));
            b.set(row, col, if unit { rest } else { rest.over(lower.get(row, row)) });
        }
    }
}

/// Copies the triangle, as a lower one, and a few right-hand sides at a time, as rows, for [`substitute_rows`].
fn substitute_abreast<T: Field>(a: Matrix<T>, triangle: Triangle, b: Matrix<T>, memory: &mut Memory) {
    let (n, padded, abreast) = (a.rows, a.rows.next_multiple_of(ROWS), ABREAST_BYTES / size_of::<T>());
    let (for_sides, for_triangle) = memory.zeroed((abreast + padded) * padded).split_at_mut(abreast * padded);
    let sides = Matrix::over(for_sides, abreast, padded, abreast);
    let negated = Matrix::over(for_triangle, padded, padded, padded);
    let lower = if triangle.upper { a.mirrored().upside_down() } else { a };
    for col in 0..padded {
        negated.set(col, col, if triangle.unit || col >= n { T::one() } else { lower.get(col, col) });
        (col + 1..n).for_each(|row| negated.set(row, col, -lower.get(row, col)));
    }
    for start in (0..b.cols).step_by(abreast) {
        let own = b.columns(start..b.cols.min(start + abreast)).transposed();
        let copy = sides.block(0..own.rows, 0..n);
        let copy = if triangle.upper { copy.mirrored() } else { copy };
        copy.copy_from(own);
        substitute_rows(negated, triangle.unit, sides, own.rows);
        own.copy_from(copy);
    }
}

kernel! {
    /// Solves for at least the first `count` rows of `sides`. Below its diagonal, the triangle is `negated`.
    #[expect(clippy::needless_range_loop, reason = "constant trip counts keep the arrays in registers")]
    fn substitute_rows(negated: Matrix<T>, unit: bool, sides: Matrix<T>, count: usize) {
        let (n, step) = (negated.rows, Packet::<V, T>::LEN);
        assert!(n.is_multiple_of(ROWS) && [negated.cols, sides.cols] == [n; 2]);
        assert!(count.next_multiple_of(PACKETS * step) <= sides.rows && sides.strides()[0] == 1);
        assert!(negated.strides()[0] == 1);
        for first in (0..n).step_by(ROWS) {
            let mut pivots = [Divisor::new(T::one()); ROWS];
            for row in 0..ROWS {
                pivots[row] = Divisor::new(negated.get(first + row, first + row));
            }
            for side in (0..count).step_by(PACKETS * step) {
                // SAFETY: a kernel has its instruction set, and the assertions keep each tile within the matrices.
                unsafe {
                    let mut rest = [[Packet::<V, T>::zero(); PACKETS]; ROWS];
                    for row in 0..ROWS {
                        for i in 0..PACKETS {
                            rest[row][i] = Packet::load(sides.at(side, first + row).add(i * step));
                        }
                    }
                    for k in 0..first {
                        let (known, factors) = (sides.at(side, k), negated.at(first, k));
                        for row in 0..ROWS {
                            for i in 0..PACKETS {
                                let known = Packet::load(known.add(i * step));
                                rest[row][i] = rest[row][i].plus_times(known, *factors.add(row));
                            }
                        }
                    }
                    for row in 0..ROWS {
                        for i in 0..PACKETS {
                            for k in 0..ROWS {
                                if k < row {
                                    let factor = *negated.at(first + row, first + k);
                                    rest[row][i] = rest[row][i].plus_times(rest[k][i], factor);
                                }
                            }
                            if !unit {
                                rest[row][i] = rest[row][i].over(pivots[row]);
                            }
                            rest[row][i].store(sides.at(side, first + row).add(i * step));
                        }
                    }
                }
            }
        }
    }
}
