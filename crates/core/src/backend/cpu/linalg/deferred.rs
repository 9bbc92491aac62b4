//! A matrix that reflectors change from both sides, and whose updates are put off.
//!
//! Each step of a reduction needs products with all that remains, and then changes it by two outer products. While the
//! rest is large, these gather for one matrix product. Once it fits the caches, the next step's pass applies them as it
//! reads, which takes no longer than reading alone.

// Constant trip counts over indices are what lets the compiler keep the arrays in registers.
#![expect(clippy::needless_range_loop)]

use std::ops::Range;

use super::super::scratch::Memory;
use super::matrix::{Field, Matrix, Vector};
use super::packet::{Inner, Packet, Simd};
use super::sharing::{even_part, piece_count, share, triangle_part};

/// The copy is padded with zeros to a multiple of this, and passes start at one, so that no packet is partial.
pub const ALIGN: usize = 8;
/// Columns that are read side by side.
const GROUP: usize = 4;
/// The outer products that gather, in a matrix of more than `CACHED_BYTES`.
const PANEL: usize = 48;
const CACHED_BYTES: usize = 4 << 20;
/// What stays in the first-level cache between two visits.
const REVISITED_BYTES: usize = 16 << 10;

/// Stands for `stored - left @ right^H`. Vectors are as long as `stored` is tall, and are zero before the corner.
pub struct Deferred<'a, T> {
    pub stored: Matrix<'a, T>,
    left: Matrix<'a, T>,
    right: Matrix<'a, T>,
    count: usize,
    /// Whether only the lower triangle is kept, with whole blocks of [`ALIGN`] on the diagonal.
    is_hermitian: bool,
    /// The first row and column that are kept up to date, rounded down.
    corner: [usize; 2],
    /// A column for each thread's sums.
    partial: Matrix<'a, T>,
    weights: Vector<'a, T>,
}

/// The bytes that a pass from `corner` reads.
fn bytes<T>(stored: Matrix<T>, [top, first]: [usize; 2], is_hermitian: bool) -> usize {
    ((stored.rows - top) * (stored.cols - first) * size_of::<T>()) >> usize::from(is_hermitian)
}

impl<'a, T: Field> Deferred<'a, T> {
    /// Copies `a`, which is at least as tall as wide, and gives some vectors too.
    pub fn new(a: Matrix<T>, is_hermitian: bool, memory: &'a mut Memory) -> (Self, [Vector<'a, T>; 4]) {
        let [rows, cols] = [a.rows, a.cols].map(|size| size.next_multiple_of(ALIGN));
        let work = bytes(a, [0, 0], is_hermitian);
        let room = if work > CACHED_BYTES { PANEL } else { 2 };
        let threads = piece_count(cols, work);
        let mut all = Matrix::zeros(memory, rows, cols + 2 * room + threads + 5);
        let [stored, left, right, partial, vectors] = [cols, room, room, threads, 5].map(|cols| {
            let part = all.columns(0..cols);
            all = all.from(0, cols);
            part
        });
        stored.block(0..a.rows, 0..a.cols).copy_from(a);
        let deferred =
            Deferred { stored, left, right, count: 0, is_hermitian, corner: [0, 0], partial, weights: vectors.col(4) };
        (deferred, std::array::from_fn(|col| vectors.col(col)))
    }

    fn is_cached(&self) -> bool {
        self.left.cols == 2 || bytes(self.stored, self.corner, self.is_hermitian) <= CACHED_BYTES
    }

    /// Sets `out` to a column, from the row `top` on.
    pub fn read_column(&self, col: usize, top: usize, out: Vector<T>) {
        let rows = top..top + out.len;
        out.copy_from(self.stored.col(col).part(rows.clone()));
        out.add_image(
            -1.0,
            self.left.block(rows, 0..self.count),
            self.right.block(col..col + 1, 0..self.count).adjoint(),
        );
    }

    /// Gives up the rows before `top` and the columns before `first`, and makes room for another step.
    pub fn shrink(&mut self, top: usize, first: usize) {
        let top = top / ALIGN * ALIGN;
        self.corner = [top, if self.is_hermitian { top } else { first / GROUP * GROUP }];
        if self.count > 2 && (self.count == PANEL || self.is_cached()) {
            let (first, count) = (self.corner[1], std::mem::take(&mut self.count));
            let (rest, left) = (self.stored.from(top, first), self.left.from(top, 0).columns(0..count));
            let right = self.right.block(first..self.stored.cols, 0..count).adjoint();
            if self.is_hermitian {
                rest.add_lower_product(-1.0, left, right)
            } else {
                rest.add_product(-1.0, left, right)
            }
        }
    }

    /// Subtracts `left @ right^H`.
    pub fn subtract_outer(&mut self, left: Vector<T>, right: Vector<T>) {
        let [top, first] = self.corner;
        self.left.col(self.count).from(top).copy_from(left.from(top));
        self.right.col(self.count).from(first).copy_from(right.from(first));
        self.count += 1;
    }

    /// Subtracts from `out` what the updates take from the product with `x`, or from the adjoint's.
    pub fn correct(&self, out: Vector<T>, x: Vector<T>, adjoint: bool) {
        if self.count == 0 {
            return;
        }
        let [top, first] = self.corner;
        let (inner, outer, read, written) =
            if adjoint { (self.left, self.right, top, first) } else { (self.right, self.left, first, top) };
        let weights = self.weights.part(0..PANEL);
        weights.clear();
        let pass =
            Pass { a: inner, top: read / ALIGN * ALIGN, is_lower: false, update: None, x, dots: weights, sums: None };
        traverse(pass, 0..self.count.next_multiple_of(GROUP));
        out.from(written).add_image(
            -1.0,
            outer.from(written, 0).columns(0..self.count),
            weights.part(0..self.count).column(),
        );
    }

    /// Starts a pass that adds to `dots`, and takes the updates into it if they are due.
    fn pass<'b>(&mut self, x: Vector<'b, T>, dots: Vector<'b, T>) -> Pass<'b, T>
    where
        'a: 'b,
    {
        let is_due = self.is_cached() && std::mem::take(&mut self.count) > 0;
        dots.clear();
        self.correct(dots, x, true);
        let update = is_due.then_some([self.left, self.right]);
        Pass { a: self.stored, top: self.corner[0], is_lower: self.is_hermitian, update, x, dots, sums: None }
    }

    /// Shares out the columns. Each thread adds to zeros of its own, whose total is left in `sums`.
    fn for_columns(&self, sums: Vector<T>, visit: &(dyn Fn(Range<usize>, Vector<T>) + Sync)) {
        let ([top, first], bytes) = (self.corner, bytes(self.stored, self.corner, self.is_hermitian));
        let (cols, work) = (self.stored.cols - first, bytes * T::PARTS / 3);
        let pieces = piece_count(cols, work).min(self.partial.cols);
        share(pieces, work, &|piece| {
            let part =
                if self.is_hermitian { triangle_part(cols, pieces, piece) } else { even_part(cols, pieces, piece) };
            let own = if piece == 0 { sums } else { self.partial.col(piece) };
            own.from(top).clear();
            visit(first + part.start..first + part.end, own);
        });
        (1..pieces).for_each(|piece| sums.from(top).subtract(-T::one(), self.partial.col(piece).from(top)));
    }

    /// Sets `image` to the square's product with `x`, and `adjoint_image` to its adjoint's. For a Hermitian one, the
    /// product is the sum of the two.
    pub fn multiply(&mut self, x: Vector<T>, image: Vector<T>, adjoint_image: Vector<T>) {
        let pass = self.pass(x, adjoint_image);
        self.for_columns(image, &|cols, sums| traverse(Pass { sums: Some(sums), ..pass }, cols));
        if !self.is_hermitian {
            self.correct(image, x, false);
        }
    }

    /// Finds, in one pass, what the reflector `v, tau` that starts in row `k` subtracts (`v @ change^H`), the conjugate
    /// of the `row` that it leaves there, and the `image` of that row under the stored columns after `k + 1`.
    pub fn reflect_and_multiply(&mut self, k: usize, v: Vector<T>, tau: T, [change, row, image]: [Vector<T>; 3]) {
        let (pass, stored, top) = (self.pass(v, change), self.stored, self.corner[0]);
        let later = self.right.from(k + 1, 0).columns(0..self.count);
        row.clear();
        row.from(k + 1).add_image(-1.0, later, self.left.block(k..k + 1, 0..self.count).adjoint());
        let step = (REVISITED_BYTES / size_of::<T>() / (stored.rows - top) / GROUP).max(1) * GROUP;
        self.for_columns(image, &|cols, sums| {
            for start in cols.clone().step_by(step) {
                let end = cols.end.min(start + step);
                traverse(pass, start..end);
                for col in start.max(k + 1)..end {
                    change.set(col, tau * change.get(col));
                    row.set(col, row.get(col) + stored.get(k, col).conj() - change.get(col));
                }
                let cols = (k + 2).clamp(start, end)..end;
                sums.from(top).add_image(1.0, stored.block(top..stored.rows, cols.clone()), row.part(cols).column());
            }
        });
        change.part(0..k + 1).clear();
    }
}

/// One visit to the columns of `a` from the row `top`, or from their blocks on the diagonal.
#[derive(Clone, Copy)]
struct Pass<'a, T> {
    a: Matrix<'a, T>,
    top: usize,
    is_lower: bool,
    /// First `a` loses the product of the first two columns of one and the adjoint of the other's.
    update: Option<[Matrix<'a, T>; 2]>,
    x: Vector<'a, T>,
    /// Gains `a^H @ x`.
    dots: Vector<'a, T>,
    /// Gains `a @ x`, without the blocks on the diagonal of a lower triangle.
    sums: Option<Vector<'a, T>>,
}

kernel! {
    fn traverse(pass: Pass<T>, cols: Range<usize>) {
        match (pass.update.is_some(), pass.sums.is_some()) {
            (true, true) => traverse_as::<V, T, true, true>(pass, cols),
            (true, false) => traverse_as::<V, T, true, false>(pass, cols),
            (false, true) => traverse_as::<V, T, false, true>(pass, cols),
            (false, false) => traverse_as::<V, T, false, false>(pass, cols),
        }
    }
}

/// Only [`traverse`] may call it.
#[inline(always)]
fn traverse_as<V: Simd<Element = T::Part>, T: Field, const UPDATES: bool, const SUMS: bool>(
    pass: Pass<T>,
    cols: Range<usize>,
) {
    let (Pass { a, x, .. }, group, step) = (pass, GROUP / T::PARTS, Packet::<V, T>::LEN);
    let ([left, right], sums) = (pass.update.unwrap_or([a; 2]), pass.sums.unwrap_or(x));
    assert!((a.rows | pass.top | ALIGN).is_multiple_of(step));
    assert!(left.rows == a.rows && x.len == a.rows && sums.len == a.rows);
    let terms = [left.col(0).ptr(), left.col(1).ptr()];
    for first in cols.step_by(group) {
        let mut row = if pass.is_lower { first / ALIGN * ALIGN } else { pass.top };
        let first_summed = if pass.is_lower { row + ALIGN } else { 0 };
        let (mut columns, mut factors, mut weights) = ([x.ptr(); GROUP], [[T::zero(); 2]; GROUP], [T::zero(); GROUP]);
        for i in 0..group {
            columns[i] = a.col(first + i).ptr();
            if UPDATES {
                factors[i] = [-right.get(first + i, 0).conj(), -right.get(first + i, 1).conj()];
            }
            if SUMS {
                weights[i] = x.get(first + i);
            }
        }
        // SAFETY: a kernel has its instruction set, and all these columns hold `a.rows` elements, in whole packets.
        unsafe {
            let mut dots = [Inner::<V, T>::zero(); GROUP];
            while row < a.rows {
                let (own, mut sum) = (Packet::<V, T>::load(x.ptr().add(row)), Packet::<V, T>::zero());
                let mut parts = [sum; 2];
                if UPDATES {
                    parts = [Packet::load(terms[0].add(row)), Packet::load(terms[1].add(row))];
                }
                if SUMS {
                    sum = Packet::load(sums.ptr().add(row));
                }
                for i in 0..group {
                    let mut value = Packet::<V, T>::load(columns[i].add(row));
                    if UPDATES {
                        value = value.plus_times(parts[0], factors[i][0]).plus_times(parts[1], factors[i][1]);
                        value.store(columns[i].add(row));
                    }
                    dots[i].include(value, own);
                    sum = sum.plus_times(value, weights[i]);
                }
                if SUMS && row >= first_summed {
                    sum.store(sums.ptr().add(row));
                }
                row += step;
            }
            for i in 0..group {
                pass.dots.set(first + i, pass.dots.get(first + i) + dots[i].total());
            }
        }
    }
}
