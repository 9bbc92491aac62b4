//! Dense factorisations. A batch is shared among the threads; a single matrix shares its products and updates.

#[macro_use]
mod packet;

mod balance;
mod bulge;
mod cholesky;
mod columns;
mod condensed;
pub mod cross;
mod deferred;
mod deflation;
mod diagonalise;
mod divide;
mod field;
mod general;
mod hermitian;
mod householder;
mod indefinite;
mod lu;
mod matrix;
mod merge;
mod product;
mod root_free;
mod rotations;
mod schur;
mod secular;
mod sharing;
mod svd;
mod tall;
mod triangular;

use householder::{Apply, apply_reflectors};
use matrix::{Field, Matrix, Vector};

use super::CHECKED_DTYPE;
use super::scratch::{Memory, Scratch};
use crate::backend::Factor;
use crate::dtype::{C128, DType, Element, with_element};
use crate::error::Result;
use crate::parallel;
use crate::strided::{LoopNest, Offsets, Snapshot};

/// Memory that one thread reuses from matrix to matrix.
#[derive(Default)]
struct Workspace {
    vectors: Memory,
    square: Memory,
    outer: Memory,
    padded: Memory,
    bands: Bands,
    order: Vec<usize>,
}

#[derive(Default)]
struct Bands(Vec<f64>);

impl Bands {
    /// A diagonal, and one beside it with a spare zero at its end.
    fn zeroed(&mut self, n: usize) -> (&mut [f64], &mut [f64]) {
        self.0.clear();
        self.0.resize(2 * n, 0.0);
        self.0.split_at_mut(n)
    }
}

/// Counts the steps since an iteration last found a value, and decides what counts as zero.
struct Patience {
    norm: f64,
    steps: usize,
}

impl Patience {
    /// After this many steps, small against the whole matrix is small enough.
    const LENIENT: usize = 30;
    const LIMIT: usize = 1000;

    fn new(norm: f64) -> Patience {
        Patience { norm, steps: 0 }
    }

    #[inline(always)]
    fn is_negligible(&self, size: f64, neighbours: f64) -> bool {
        let scale = if self.steps < Patience::LENIENT { neighbours } else { neighbours.max(self.norm) };
        size <= f64::EPSILON / 2.0 * scale + 1e-290
    }

    fn for_bands(diagonal: &[f64], beside: &[f64]) -> Patience {
        Patience::new(diagonal.iter().chain(beside).fold(0.0, |norm, x| x.abs().max(norm)))
    }

    /// Zeros the nearest negligible entry beside the diagonal above `last`, and gives the start of the block below it.
    fn split(&self, diagonal: &[f64], beside: &mut [f64], last: usize) -> usize {
        let splits = |&i: &usize| self.is_negligible(beside[i].abs(), diagonal[i].abs() + diagonal[i + 1].abs());
        (0..last).rev().find(splits).inspect(|&i| beside[i] = 0.0).map_or(0, |i| i + 1)
    }

    fn spend(&mut self) -> bool {
        self.steps += 1;
        self.steps < Patience::LIMIT
    }

    /// Whether it is time to break a possible cycle.
    fn is_stuck(&self) -> bool {
        self.steps.is_multiple_of(10)
    }

    fn renew(&mut self) {
        self.steps = 0;
    }
}

/// An operand's first matrix.
struct Origin {
    ptr: *mut u8,
    sizes: [usize; 2],
    strides: [isize; 2],
    dtype: DType,
}

// SAFETY: it is only an address, and each thread has its own matrices of the operands that are written.
unsafe impl Sync for Origin {}

impl Origin {
    fn of(operand: &Snapshot) -> Origin {
        let (sizes, strides) =
            operand.sizes().last_chunk().zip(operand.strides().last_chunk()).expect("operands are matrices");
        Origin { ptr: operand.ptr(), sizes: *sizes, strides: *strides, dtype: operand.dtype() }
    }
}

/// One matrix of each operand.
#[derive(Clone, Copy)]
struct Item<'a> {
    operands: &'a [Origin],
    offsets: &'a Offsets,
}

impl<'a> Item<'a> {
    #[inline(always)]
    fn matrix<T: Element>(self, operand: usize) -> Matrix<'a, T> {
        let Origin { ptr, sizes, strides, dtype } = self.operands[operand];
        assert!(dtype == T::DTYPE);
        // SAFETY: the offset is that of a matrix of this snapshots, and only views reach it meanwhile.
        unsafe { Matrix::from_raw(ptr.wrapping_offset(self.offsets[operand]).cast(), sizes, strides) }
    }

    #[inline(always)]
    fn vector<T: Element>(self, operand: usize) -> Vector<'a, T> {
        self.matrix(operand).col(0)
    }

    /// The last operand takes a status.
    #[inline(always)]
    fn report(self, status: usize) {
        self.vector(self.operands.len() - 1).set(0, status as i32);
    }
}

/// Visits each position of the first operand's batch. `cost` is the work for one, over the cube of its size.
fn for_each(operands: &[&Snapshot], cost: usize, visit: impl Fn(Item, &mut Workspace) + Sync) {
    let first = operands[0];
    let mut sizes = first.sizes.clone();
    let [rows, cols] = [2, 1].map(|from_end| std::mem::replace(&mut sizes[first.ndim() - from_end], 1));
    let layouts: Vec<_> = operands.iter().map(|operand| (&***operand, operand.dtype().size())).collect();
    let plan = LoopNest::new(&sizes, &layouts);
    let depth = rows.min(operands[1].sizes[operands[1].ndim() - 1].max(cols));
    let count = plan.steps(0);
    let work =
        (rows.saturating_mul(cols + 16).saturating_mul(depth + 16) / 8).saturating_mul(cost).saturating_mul(count);
    let origins: Vec<_> = operands.iter().map(|operand| Origin::of(operand)).collect();
    let run = |range: std::ops::Range<usize>| {
        let mut space = Workspace::default();
        let (inner, mut offsets) = (plan.axis(0), Offsets::default());
        let mut left_in_row = 0;
        for position in range {
            if left_in_row == 0 {
                (offsets, left_in_row) = (plan.offsets(0, position), inner.size - position % inner.size);
            }
            visit(Item { operands: &origins, offsets: &offsets }, &mut space);
            offsets.iter_mut().zip(inner.strides).for_each(|(offset, stride)| *offset += stride);
            left_in_row -= 1;
        }
    };
    if count >= parallel::num_threads().max(2) {
        parallel::for_ranges(count, work, &run)
    } else {
        parallel::blocking(work, &|| run(0..count))
    }
}

pub fn factor(factor: Factor, operands: &[&Snapshot]) -> Result<()> {
    let dtype = operands[0].dtype();
    if let Factor::Solve | Factor::Invert = factor {
        // Its matrix may be expanded, so unlike the others it is not known to fit in memory.
        let bytes = Origin::of(operands[1]).sizes.into_iter().fold(dtype.size(), usize::saturating_mul);
        ensure!(Scratch::try_new(bytes).is_some(), OutOfMemory, "not enough memory for {bytes} bytes of working space");
    }
    match (factor, dtype) {
        (Factor::Eigh | Factor::Svd | Factor::Eig, DType::F64) => iterate::<f64>(factor, operands),
        (Factor::Eigh | Factor::Svd | Factor::Eig, _) => iterate::<C128>(factor, operands),
        _ => with_element!(dtype, T: Inexact => eliminate::<T>(factor, operands)).expect(CHECKED_DTYPE),
    }
    Ok(())
}

fn iterate<T: Field>(factor: Factor, operands: &[&Snapshot]) {
    for_each(operands, 16, |item, space| {
        let a = item.matrix::<T>(0);
        let converged = match factor {
            Factor::Svd if a.cols == 0 => {
                item.matrix::<T>(1).set_identity();
                true
            }
            _ if a.cols == 0 => true,
            Factor::Svd => svd::svd(a, item.matrix(1), item.vector(2), item.matrix(3), space),
            Factor::Eigh => hermitian::eigh(a, item.vector(1), item.matrix(2), space),
            _ => general::eig(a, item.vector(1), item.matrix(2), space),
        };
        item.report(usize::from(!converged));
    });
}

fn eliminate<T: Field>(factor: Factor, operands: &[&Snapshot]) {
    match factor {
        Factor::Lu => for_each(operands, 1, |item, _| item.report(lu::lu::<T>(item.matrix(0), item.vector(1)))),
        Factor::Solve => for_each(operands, 1, |item, space| {
            item.report(lu::solve_general::<T>(item.matrix(0), item.matrix(1), item.matrix(2), space))
        }),
        Factor::Invert => {
            for_each(operands, 2, |item, space| item.report(lu::invert::<T>(item.matrix(0), item.matrix(1), space)))
        }
        Factor::LuSolve { adjoint } => for_each(operands, 1, |item, _| {
            lu::solve_factored::<T>(item.matrix(1), item.vector(2), item.matrix(0), adjoint)
        }),
        Factor::InvertLower => for_each(operands, 1, |item, _| {
            triangular::invert_lower::<T>(item.matrix(1), false, item.matrix(0), &|_, _| {})
        }),
        Factor::CholeskyInverse => {
            for_each(operands, 1, |item, _| cholesky::invert::<T>(item.matrix(0), item.matrix(1)))
        }
        Factor::Reflect { adjoint } => for_each(operands, 2, |item, _| {
            let how = if adjoint { Apply::Adjoint } else { Apply::Product };
            apply_reflectors::<T>(item.matrix(1), item.vector(2), item.matrix(0), how)
        }),
        Factor::ReflectorProduct => for_each(operands, 2, |item, _| {
            item.matrix::<T>(0).set_identity();
            apply_reflectors::<T>(item.matrix(1), item.vector(2), item.matrix(0), Apply::ToIdentity)
        }),
        Factor::SwapRows => for_each(operands, 1, |item, _| lu::swap_rows::<T>(item.matrix(0), item.vector(1), 0)),
        Factor::Triangular(triangle) => {
            for_each(operands, 1, |item, _| triangular::solve::<T>(item.matrix(1), triangle, item.matrix(0)))
        }
        Factor::Cholesky => for_each(operands, 1, |item, _| {
            let a = item.matrix::<T>(0);
            item.report(cholesky::cholesky(a));
            a.clear_upper();
        }),
        Factor::Reflectors => for_each(operands, 2, |item, _| householder::qr::<T>(item.matrix(0), item.vector(1))),
        Factor::Ldl { hermitian } => for_each(operands, 1, |item, space| {
            item.report(indefinite::ldl::<T>(item.matrix(0), item.vector(1), &mut space.vectors, hermitian))
        }),
        Factor::LdlSolve { hermitian } => for_each(operands, 1, |item, _| {
            indefinite::solve::<T>(item.matrix(1), item.vector(2), item.matrix(0), hermitian)
        }),
        Factor::Eigh | Factor::Svd | Factor::Eig => unreachable!("these iterate"),
        Factor::Qr { steps } => for_each(operands, 2, |item, space| {
            let (a, q) = (item.matrix::<T>(0), item.matrix::<T>(1));
            // A lone R keeps the signs that it has beside Q.
            if q.cols == 0 && steps < a.cols {
                return tall::triangularise(a, steps);
            }
            let taus = Vector::over(space.vectors.zeroed(steps));
            householder::qr(a, taus);
            if q.cols > 0 {
                q.set_identity();
                apply_reflectors(a, taus, q, Apply::ToIdentity);
            }
            a.columns(0..steps).clear_lower();
        }),
    }
}
