//! Accumulates the plane rotations of an iteration. They are queued, and then run over one strip of rows at a time,
//! which stays in cache and is a thread's own.

use super::super::scratch::Memory;
use super::matrix::{Field, Matrix};
use crate::formula::simd::vectorised;
use crate::formula::vmath::madd;
use crate::parallel;

const STRIP: usize = 32;
const QUEUE: usize = 1 << 14;

/// Takes `(x, y)` to `(cos x + sin y, cos y - sin x)`.
#[derive(Clone, Copy)]
pub struct Givens {
    pub cos: f64,
    pub sin: f64,
}

impl Givens {
    /// The rotation that takes `(x, y)` to `(length, 0)`, and that length.
    #[inline(always)]
    pub fn new(x: f64, y: f64) -> (Givens, f64) {
        let squares = x * x + y * y;
        if squares > 1e-290 {
            let length = squares.sqrt();
            return (Givens { cos: x / length, sin: y / length }, length);
        }
        Givens::of_tiny(x, y)
    }

    #[cold]
    fn of_tiny(x: f64, y: f64) -> (Givens, f64) {
        if y == 0.0 {
            return (Givens { cos: 1.0, sin: 0.0 }, x);
        }
        let scale = libm::scalbn(1.0, 600);
        let (rotation, length) = Givens::new(x * scale, y * scale);
        (rotation, length / scale)
    }

    #[inline(always)]
    pub fn apply(self, x: f64, y: f64) -> (f64, f64) {
        (self.cos * x + self.sin * y, self.cos * y - self.sin * x)
    }
}

/// A real orthogonal matrix that starts as the identity, and whose columns are rotated.
#[derive(Default)]
pub struct Rotations {
    size: usize,
    /// Strip after strip, each of them column after column.
    strips: Memory,
    queue: Vec<(u32, u32, Givens)>,
}

#[inline(always)]
fn position(size: usize, row: usize, col: usize) -> usize {
    (row / STRIP * size + col) * STRIP + row % STRIP
}

impl Rotations {
    /// With a size of 0, rotations are ignored.
    pub fn reset(&mut self, size: usize) {
        self.size = size;
        self.queue.clear();
        let strips = self.strips.zeroed(size.next_multiple_of(STRIP) * size);
        (0..size).for_each(|i| strips[position(size, i, i)] = 1.0);
    }

    #[inline(always)]
    pub fn rotate(&mut self, a: usize, b: usize, rotation: Givens) {
        if self.size > 0 {
            self.queue.push((a as u32, b as u32, rotation));
            if self.queue.len() == QUEUE {
                self.flush();
            }
        }
    }

    fn flush(&mut self) {
        let (len, count, queue) = (self.size * STRIP, self.size.div_ceil(STRIP), &self.queue);
        let strips = Matrix::over(self.strips.contents(), len, count, len);
        parallel::run(count, queue.len() * self.size / 2, &|strip| {
            let strip = strips.col(strip);
            vectorised(
                #[inline(always)]
                |isa| {
                    let column = |col: u32| strip.part(col as usize * STRIP..(col as usize + 1) * STRIP);
                    // A sweep hands one column from rotation to rotation, which then stays in registers.
                    let (mut held, mut carried) = (0, column(0).load::<STRIP>());
                    for &(a, b, Givens { cos, sin }) in queue {
                        if a != held {
                            column(held).store(carried);
                            carried = column(a).load();
                        }
                        let mut other = column(b).load::<STRIP>();
                        for (x, y) in carried.iter_mut().zip(&mut other) {
                            (*y, *x) = (madd(isa, cos, *x, sin * *y), madd(isa, -sin, *x, cos * *y));
                        }
                        column(a).store(other);
                        held = b;
                    }
                    column(held).store(carried);
                },
            )
        });
        self.queue.clear();
    }

    /// Writes the columns in `order`, each times `sign` of its old position, to a square matrix.
    pub fn write<T: Field>(&mut self, out: Matrix<T>, order: &[usize], sign: impl Fn(usize) -> f64) {
        self.flush();
        for (col, &source) in order.iter().enumerate() {
            for start in (0..self.size).step_by(STRIP) {
                let (part, sign) = (out.col(col).part(start..self.size.min(start + STRIP)), sign(source));
                let values = &self.strips.contents::<f64>()[position(self.size, start, source)..][..part.len];
                values.iter().enumerate().for_each(|(row, value)| part.set(row, T::of(value * sign)));
            }
        }
    }
}
