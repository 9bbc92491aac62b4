//! Plane rotations.

use super::matrix::{Matrix, Vector};

/// The largest problem that is solved by rotations, unless only its values are wanted.
pub const LEAF: usize = 10;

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

    pub fn rotate(self, a: Vector<f64>, b: Vector<f64>) {
        for row in 0..a.len {
            let (x, y) = self.apply(a.get(row), b.get(row));
            a.set(row, x);
            b.set(row, y);
        }
    }
}

/// A small orthogonal matrix that starts as the identity, and whose columns are rotated.
pub struct Rotations {
    size: usize,
    columns: [[f64; LEAF]; LEAF],
}

impl Rotations {
    /// With a size of 0, rotations are ignored.
    #[inline(always)]
    pub fn new(size: usize) -> Rotations {
        let mut columns = [[0.0; LEAF]; LEAF];
        (0..size).for_each(|i| columns[i][i] = 1.0);
        Rotations { size, columns }
    }

    #[inline(always)]
    pub fn rotate(&mut self, a: usize, b: usize, rotation: Givens) {
        if self.size > 0 {
            let (mut first, mut second) = (self.columns[a], self.columns[b]);
            for row in 0..LEAF {
                (first[row], second[row]) = rotation.apply(first[row], second[row]);
            }
            (self.columns[a], self.columns[b]) = (first, second);
        }
    }

    #[inline(always)]
    pub fn matrix(&mut self) -> Matrix<'_, f64> {
        Matrix::over(self.columns.as_flattened_mut(), self.size, self.size, LEAF)
    }
}
