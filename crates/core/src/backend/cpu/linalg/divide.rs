//! Divide and conquer for the eigenvalues of a tridiagonal matrix (Cuppen) and the singular values of a bidiagonal one
//! (Gu and Eisenstat). The halves are solved apart, and [`merge`] joins them.
//!
//! A bidiagonal matrix is cut between columns, and the row that joins two parts belongs to neither. So every part but
//! the last has a spare column, whose right vector spans its null space.

use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use super::super::scratch::{Memory, list_of};
use super::Patience;
use super::diagonalise::{of_bidiagonal, of_tridiagonal};
use super::matrix::{Field, Matrix, Vector};
use super::merge::{Halves, merge};
use super::root_free;
use super::rotations::{LEAF, Rotations};
use super::sharing::share;
use crate::parallel;

/// A merge errs by a rounding of the largest value. Where one is less than this share of it, an iteration finds the
/// values again, since that keeps more digits of a graded matrix's small ones.
const SMALL: f64 = 1e-6;
/// The sizes whose values alone are found fastest by the iterations on squares.
const ROOT_FREE: Range<usize> = 5..80;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Form {
    Tridiagonal,
    Bidiagonal,
}

impl Form {
    /// Finds the values alone. Gives whether it converged.
    fn find_values(self, diagonal: &mut [f64], beside: &mut [f64]) -> bool {
        let is_found = match self {
            Form::Tridiagonal => root_free::eigenvalues(diagonal, beside),
            Form::Bidiagonal => root_free::singular_values(diagonal, beside),
        };
        let converged = is_found || self.iterate(diagonal, beside, &mut [Rotations::new(0), Rotations::new(0)]);
        if self == Form::Bidiagonal {
            diagonal.iter_mut().for_each(|value| *value = value.abs());
        }
        converged
    }

    /// Singular values may be left negative.
    #[inline(always)]
    fn iterate(self, diagonal: &mut [f64], beside: &mut [f64], [left, right]: &mut [Rotations; 2]) -> bool {
        match self {
            Form::Tridiagonal => of_tridiagonal(diagonal, beside, right),
            Form::Bidiagonal => of_bidiagonal(diagonal, beside, left, right),
        }
    }
}

/// Leaves the values on the `diagonal`, in no order, and their left and right vectors in `bases`, which start as zeros.
/// A basis with no rows is not wanted. `beside` has a spare zero at its end. Gives whether it converged.
pub fn diagonalise(form: Form, diagonal: &mut [f64], beside: &mut [f64], bases: [Matrix<f64>; 2]) -> bool {
    let mut end = diagonal.len();
    if bases[1].rows == 0 && ROOT_FREE.contains(&end) {
        return form.find_values(diagonal, beside);
    } else if end <= LEAF {
        return Problem { form, values: Vector::over(diagonal), beside, bases }.solve_leaf(0..end);
    }
    let patience = Patience::for_bands(diagonal, beside);
    while end > 0 {
        let start = patience.split(diagonal, beside, end - 1);
        let bases = bases.map(|basis| basis.block(start.min(basis.rows)..end.min(basis.rows), start..end));
        if !solve_unreduced(form, &mut diagonal[start..end], &mut beside[start..end], bases) {
            return false;
        }
        end = start;
    }
    true
}

fn solve_unreduced(form: Form, diagonal: &mut [f64], beside: &mut [f64], [left, right]: [Matrix<f64>; 2]) -> bool {
    let n = diagonal.len();
    if n <= LEAF {
        return Problem { form, values: Vector::over(diagonal), beside, bases: [left, right] }.solve_leaf(0..n);
    }
    let (mut original, mut memory) = (list_of(diagonal.iter().copied()), Memory::default());
    let right = if right.rows == 0 { Matrix::zeros(&mut memory, 2, n) } else { right };
    if !(Problem { form, values: Vector::over(diagonal), beside, bases: [left, right] }).solve_shared() {
        return false;
    }
    let least = SMALL * diagonal.iter().fold(0.0, |largest, value| value.abs().max(largest));
    if diagonal.iter().any(|value| value.abs() < least) && form.find_values(&mut original, beside) {
        let mut order = list_of(0..n);
        order.sort_unstable_by(|&i, &j| diagonal[i].total_cmp(&diagonal[j]));
        original.sort_unstable_by(f64::total_cmp);
        order.into_iter().zip(original).for_each(|(place, value)| diagonal[place] = value);
    }
    true
}

struct Problem<'a> {
    form: Form,
    values: Vector<'a, f64>,
    beside: &'a [f64],
    /// For values alone, the right basis has only each part's first row and its last.
    bases: [Matrix<'a, f64>; 2],
}

fn halves(part: Range<usize>) -> [Range<usize>; 2] {
    let middle = part.start + part.len() / 2;
    [part.start..middle, middle..part.end]
}

impl Problem<'_> {
    /// The threads take whole parts while there are enough, and then share each merge.
    fn solve_shared(&self) -> bool {
        let n = self.values.len;
        let depth = parallel::num_threads().next_power_of_two().min(n / (2 * LEAF)).max(1).ilog2();
        let part =
            |depth: u32, index: usize| (0..depth).rev().fold(0..n, |part, bit| halves(part)[index >> bit & 1].clone());
        let converged = AtomicBool::new(true);
        share(1 << depth, 40 * n * n, &|index| {
            converged.fetch_and(self.solve(part(depth, index)), Relaxed);
        });
        converged.into_inner()
            && (0..depth).rev().all(|depth| (0..1 << depth).all(|index| self.join(part(depth, index))))
    }

    fn solve(&self, part: Range<usize>) -> bool {
        if part.len() <= LEAF {
            return self.solve_leaf(part);
        }
        halves(part.clone()).into_iter().all(|half| self.solve(half)) && self.join(part)
    }

    /// A part's rows and columns of each basis.
    #[inline(always)]
    fn bases_of(&self, part: Range<usize>) -> [Matrix<'_, f64>; 2] {
        self.bases.map(|basis| match basis.rows == self.values.len {
            true => basis.block(part.clone(), part.clone()),
            false => basis.columns(part.clone()),
        })
    }

    fn solve_leaf(&self, part: Range<usize>) -> bool {
        let (n, is_last) = (part.len(), part.end == self.values.len);
        let (mut diagonal, mut beside, values) = ([0.0; LEAF], [0.0; LEAF], self.values.part(part.clone()));
        let count = n - usize::from(self.form == Form::Bidiagonal && !is_last);
        (0..count).for_each(|i| diagonal[i] = values.get(i));
        (0..n - 1).for_each(|i| beside[i] = self.beside[part.start + i]);
        if self.form == Form::Tridiagonal {
            // Each cut takes away a matrix of rank one, which its merge puts back.
            diagonal[0] -= self.beside[..part.start].last().map_or(0.0, |x| x.abs());
            diagonal[n - 1] -= if is_last { 0.0 } else { self.beside[part.end - 1].abs() };
        }
        let bases = self.bases_of(part);
        let size = |basis: Matrix<f64>| if basis.rows == 0 { 0 } else { n };
        let mut rotations = [Rotations::new(size(bases[0])), Rotations::new(size(bases[1]))];
        if !self.form.iterate(&mut diagonal[..n], &mut beside[..n], &mut rotations) {
            return false;
        }
        for side in [0, 1].into_iter().filter(|&side| bases[side].rows > 0) {
            let (basis, found) = (bases[side], rotations[side].matrix());
            basis.fill(|row, col| found.get(if row + 1 == basis.rows { n - 1 } else { row }, col));
        }
        for (i, &value) in diagonal[..count].iter().enumerate() {
            let is_turned = self.form == Form::Bidiagonal && value.is_sign_negative();
            values.set(i, if is_turned { -value } else { value });
            if is_turned {
                bases[1].col(i).update([], |x, []| -x);
            }
        }
        true
    }

    fn join(&self, part: Range<usize>) -> bool {
        let (n, cut) = (self.values.len, halves(part.clone())[0].len());
        let has_vectors = self.bases[1].rows == n;
        merge(Halves {
            form: self.form,
            values: self.values.part(part.clone()),
            cut,
            coupling: self.beside[part.start + cut - 1],
            has_spare: self.form == Form::Bidiagonal && part.end < n,
            upper_rows: if has_vectors { cut } else { 1 },
            updates_bases: has_vectors || part.len() < n,
            bases: self.bases_of(part),
        })
    }
}

/// Copies the columns of `basis` in this order.
pub fn gather_columns<T: Field>(out: Matrix<T>, basis: Matrix<f64>, order: &[usize]) {
    parallel::for_ranges(out.cols, out.rows * out.cols, &|cols| {
        for col in cols {
            let (to, from) = (out.col(col), basis.col(order[col]));
            (0..to.len).for_each(|row| to.set(row, T::of(from.get(row))));
        }
    });
}
