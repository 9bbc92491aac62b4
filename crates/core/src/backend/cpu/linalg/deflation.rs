//! Aggressive early deflation. In Schur form, a window at the end of a Hessenberg block is joined to the rest by one
//! column, the spike. An eigenvalue whose part of that is negligible has converged, and the others make good shifts.

use std::ops::Range;

use super::super::scratch::Memory;
use super::bulge::{Shifts, Short, replay};
use super::condensed::hessenberg;
use super::lu::solve_tiny;
use super::matrix::{Field, Matrix, Vector};
use super::schur::{block_values, triangularise};
use crate::dtype::C128;

/// Those that have converged gather near the end, so the search stops after this many blocks in a row that have not.
const MISSES: usize = 6;

/// The rows of the diagonal block that ends before `end`, and starts no earlier than `least`.
fn block_before<T: Field>(t: Matrix<T>, end: usize, least: usize) -> Range<usize> {
    end - 1 - usize::from(end >= least + 2 && t.get(end - 1, end - 2) != T::zero())..end
}

/// A block's eigenvalues; a single one comes twice.
fn values_of<T: Field>(t: Matrix<T>, block: &Range<usize>) -> [C128; 2] {
    if block.len() == 2 { block_values(t, block.start) } else { [t.get(block.start, block.start).cast(); 2] }
}

/// Works on the last `size` rows of the `active` block, which has more. Gives how many it has split off, and shifts
/// with the best first; or `None` if the window's own iteration fails. `z` is as for a sweep.
pub fn deflate_early<T: Field>(
    h: Matrix<T>,
    z: Matrix<T>,
    active: Range<usize>,
    size: usize,
) -> Option<(usize, Vec<Shifts>)> {
    let (window, mut memory) = (active.end - size..active.end, Memory::default());
    let (own, coupling) = (h.block(window.clone(), window.clone()), h.get(window.start, window.start - 1));
    let both = Matrix::zeros(&mut memory, size, 2 * size);
    let (t, v) = (both.columns(0..size), both.from(0, size));
    t.copy_from(own);
    v.set_identity();
    if !triangularise(t, v) {
        return None;
    }
    let (mut checked, mut kept, mut misses) = (0, size, 0);
    'search: while checked < kept && misses < MISSES {
        let mut block = block_before(t, kept, checked);
        let [one, other] = values_of(t, &block).map(|value| value.l1_norm());
        let bound = f64::EPSILON * if one.min(other) > 0.0 { one.min(other) } else { coupling.size() } + 1e-290;
        if block.clone().all(|col| coupling.size() * v.get(0, col).size() <= bound) {
            (kept, misses) = (block.start, 0);
            continue;
        }
        while block.start > checked {
            let above = block_before(t, block.start, checked);
            if !swap(t, v, above.clone(), block.len()) {
                break 'search;
            }
            block = above.start..above.start + block.len();
        }
        (checked, misses) = (block.end, misses + 1);
    }
    let shifts = shifts_of(t, [0..checked, checked..kept]);
    if kept < size {
        let spike = restore_hessenberg(t, v, kept, coupling);
        h.set(window.start, window.start - 1, spike);
        own.copy_from(t);
        let (outer, mut memory) = (if z.rows > 0 { 0..h.cols } else { active }, Memory::default());
        for part in [h.block(outer.start..window.start, window.clone()), z.columns(window.clone())] {
            part.set_product(part.copy_in(&mut memory), v);
        }
        let beside = h.block(window.clone(), window.end..outer.end);
        beside.set_product(v.adjoint(), beside.copy_in(&mut memory));
    }
    Some((size - kept, shifts))
}

/// The eigenvalues in each of these runs of blocks, from its end, in pairs.
fn shifts_of<T: Field>(t: Matrix<T>, runs: [Range<usize>; 2]) -> Vec<Shifts> {
    let (mut shifts, mut single) = (Vec::new(), None);
    for mut run in runs {
        while !run.is_empty() {
            let block = block_before(t, run.end, run.start);
            let values = values_of(t, &block);
            run.end = block.start;
            if block.len() == 2 {
                shifts.push(values);
            } else if let Some(earlier) = single.take() {
                shifts.push([earlier, values[0]]);
            } else {
                single = Some(values[0]);
            }
        }
    }
    shifts
}

/// Folds the spike into its first element, which it gives, and makes the first `kept` rows of `t` Hessenberg again.
fn restore_hessenberg<T: Field>(t: Matrix<T>, v: Matrix<T>, kept: usize, coupling: T) -> T {
    if kept == 0 {
        return T::zero();
    }
    let [mut for_both, mut for_taus, mut memory] = Default::default();
    let both = Matrix::zeros(&mut for_both, kept + 1, 2 * (kept + 1));
    let (bordered, q, head) = (both.columns(0..kept + 1), both.from(0, kept + 1), t.block(0..kept, 0..kept));
    (0..kept).for_each(|row| bordered.set(row + 1, 0, coupling * v.get(0, row).conj()));
    bordered.from(1, 1).copy_from(head);
    hessenberg(bordered, q, Vector::over(Memory::zeroed(&mut for_taus, kept)), &mut memory);
    head.copy_from(bordered.from(1, 1));
    let (q, beside, vectors) = (q.from(1, 1), t.block(0..kept, kept..t.cols), v.columns(0..kept));
    beside.set_product(q.adjoint(), beside.copy_in(&mut memory));
    vectors.set_product(vectors.copy_in(&mut memory), q);
    bordered.get(1, 0)
}

/// Exchanges the block `upper` with the one of `q` rows after it (Bai and Demmel), unless that would be inaccurate.
fn swap<T: Field>(t: Matrix<T>, v: Matrix<T>, upper: Range<usize>, q: usize) -> bool {
    let (at, p) = (upper.start, upper.len());
    let (pair, n) = (t.block(at..at + p + q, at..at + p + q), p + q);
    let (mut for_system, mut for_trial) = ([T::zero(); 24], [T::zero(); 16]);
    // Sylvester's equation gives the subspace of the lower block's eigenvalues, as the columns of `[-x; 1]`.
    let all = Matrix::over(&mut for_system, 4, 6, 4);
    let (system, sides, x) = (all.columns(0..4), all.columns(4..5), all.columns(5..6));
    (p * q..4).for_each(|i| system.set(i, i, T::one()));
    for (i, j) in (0..p).flat_map(|i| (0..q).map(move |j| (i, j))) {
        let row = i + p * j;
        (0..p).for_each(|k| system.set(row, k + p * j, pair.get(i, k)));
        (0..q).for_each(|k| system.set(row, i + p * k, system.get(row, i + p * k) - pair.get(p + k, p + j)));
        sides.set(row, 0, pair.get(i, p + j));
    }
    solve_tiny::<T, 4>(x, system, sides);
    let basis = system.block(0..n, 0..q);
    basis.fill(|row, col| if row < p { -x.get(row + p * col, 0) } else { T::of(f64::from(row - p == col)) });

    let trial = Matrix::over(&mut for_trial, n, n, 4);
    trial.fill(|row, col| pair.get(row, col));
    let mut reflectors = [Short::new(0, 2, [T::zero(); 3]).0; 2];
    for (k, reflector) in reflectors[..q].iter_mut().enumerate() {
        let column = std::array::from_fn(|i| if i <= p { basis.get(k + i, k) } else { T::zero() });
        *reflector = Short::new(k, p + 1, column).0;
        reflector.reflect_columns(basis.from(0, k + 1));
        reflector.reflect_columns(trial);
        reflector.reflect_singly(trial);
        reflector.at += at;
    }
    let bound = 10.0 * f64::EPSILON * pair.largest_part() + 1e-290;
    // A single eigenvalue keeps its digits, however small it is beside the other block.
    let singles = [(q == 1).then(|| (0, pair.get(p, p))), (p == 1).then(|| (q, pair.get(0, 0)))];
    let zeros = (q..n).flat_map(|row| (0..q).map(move |col| (row, col, T::zero())));
    for (row, col, value) in zeros.chain(singles.into_iter().flatten().map(|(k, value)| (k, k, value))) {
        let error = (trial.get(row, col) - value).size();
        if error > bound || error.is_nan() {
            return false;
        }
        trial.set(row, col, value);
    }
    pair.fill(|row, col| trial.get(row, col));
    reflectors[..q].iter().for_each(|reflector| reflector.reflect_columns(t.from(0, at + n)));
    [t.rows_in(0..at), v].into_iter().for_each(|rows| replay(rows, 0, &reflectors[..q], false));
    true
}
