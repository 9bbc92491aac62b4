//! Triangular systems, and the factorisations that lead to them.

use rtensor_cuda::{Gpu, Matrices, Systems};

use super::super::launch::opaque;
use super::super::matrices::{along, batch, in_place, precision, rearranged, shape};
use super::stack::{Form, allocate, assign, clear, impose, is_worth_batching, kernel, launch, stacks, working_copy};
use crate::backend::Triangle;
use crate::dtype::DType;
use crate::error::Result;
use crate::strided::Snapshot;

pub fn lu(gpu: &Gpu, a: &Snapshot, pivots: &Snapshot, info: &Snapshot) -> Result<()> {
    if a.numel() == 0 {
        return clear(gpu, info);
    }
    let (operands, [rows, columns]) = (stacks(gpu, [a, pivots, info])?, shape(a));
    // SAFETY: the operands are snapshots, and of the shapes that `Factor::Lu` has.
    unsafe {
        match rows == columns && is_worth_batching(operands[0].count, shape(a)) {
            true => gpu.lu_together(precision(a.dtype()), operands),
            false => gpu.lu(precision(a.dtype()), operands),
        }?;
        launch(gpu, &kernel("SettleLu", [], a.dtype()), 1, &operands)
    }
}

pub fn solve(gpu: &Gpu, x: &Snapshot, a: &Snapshot, b: &Snapshot, info: &Snapshot) -> Result<()> {
    let (factors, pivots) = (working_copy(gpu, x, a)?, allocate(x, [shape(a)[0], 1], DType::I32)?);
    lu(gpu, &factors, &pivots, info)?;
    assign(gpu, x, b)?;
    swap_stacked_rows(gpu, x, &pivots)?;
    [Triangle::UNIT_LOWER, Triangle::UPPER].into_iter().try_for_each(|triangle| substitute(gpu, x, &factors, triangle))
}

pub fn swap_rows(gpu: &Gpu, b: &Snapshot, pivots: &Snapshot) -> Result<()> {
    swap_stacked_rows(gpu, b, &working_copy(gpu, b, pivots)?)
}

fn swap_stacked_rows(gpu: &Gpu, b: &Snapshot, pivots: &Snapshot) -> Result<()> {
    if pivots.numel() == 0 {
        return Ok(());
    }
    // SAFETY: the operands are snapshots, and the pivots have been checked to name rows.
    unsafe { launch(gpu, &kernel("SwapRows", [], opaque(b.dtype())), shape(b)[1], &stacks(gpu, [b, pivots])?) }
}

pub fn substitute(gpu: &Gpu, b: &Snapshot, a: &Snapshot, triangle: Triangle) -> Result<()> {
    if b.numel() == 0 {
        return Ok(());
    }
    let ([solutions], [rows, columns], Triangle { upper, unit }) = (stacks(gpu, [b])?, shape(b), triangle);
    let Some(of_a) = in_place(gpu, a)? else { return substitute(gpu, b, &rearranged(gpu, a)?, triangle) };
    let of_b = Matrices { address: solutions.address, leading: rows, step: 0, transposed: false };
    let (plan, precision) = (batch([b, a]), precision(b.dtype()));
    let count = plan.axis(0).size;
    let systems =
        Systems { precision, rows, columns, count, upper, unit, together: is_worth_batching(count, shape(a)) };
    // SAFETY: these are matrices of snapshots, and `b` is a private copy.
    (0..plan.steps(1))
        .try_for_each(|position| Ok(unsafe { gpu.substitute(&systems, along([of_b, of_a], &plan, position)) }?))
}

pub fn cholesky(gpu: &Gpu, a: &Snapshot, info: &Snapshot) -> Result<()> {
    if a.numel() == 0 {
        return clear(gpu, info);
    }
    let operands = stacks(gpu, [a, info])?;
    if a.dtype().is_complex() {
        // The imaginary parts of the diagonal must not count.
        impose(gpu, Form::Hermitian, a)?;
    }
    // SAFETY: the operands are snapshots, and of the shapes that `Factor::Cholesky` has.
    unsafe {
        match is_worth_batching(operands[0].count, shape(a)) {
            true => gpu.cholesky_together(precision(a.dtype()), operands),
            false => gpu.cholesky(precision(a.dtype()), operands),
        }?;
        launch(gpu, &kernel("SettleCholesky", [], a.dtype()), 1, &operands)?;
    }
    impose(gpu, Form::Lower, a)
}
