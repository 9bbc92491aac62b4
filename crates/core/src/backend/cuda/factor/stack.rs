//! Batches of column-major matrices with no gaps, which factorisations work in.

use rtensor_cuda::{Arguments, Gpu, Kernel, Stack, int};

use super::super::launch::{address, blocks, stored};
use super::super::map::{copy, map};
use super::super::matrices::{parts, shape, with_shape};
use super::super::reduce::reduce;
use crate::backend::Source;
use crate::dtype::DType;
use crate::error::Result;
use crate::strided::Snapshot;

/// The batched routines give a matrix to one block of threads. That beats a call for each matrix up to this size, and
/// with at least a matrix for each `ROWS_PER_MATRIX` rows.
const LARGEST_BATCHED: usize = 256;
const ROWS_PER_MATRIX: usize = 16;

pub fn is_worth_batching(count: usize, [rows, columns]: [usize; 2]) -> bool {
    count >= (rows / ROWS_PER_MATRIX).max(2) && rows.min(columns) <= LARGEST_BATCHED
}

pub fn count(operand: &Snapshot) -> usize {
    operand.sizes()[..operand.ndim() - 2].iter().product()
}

pub fn transposed(operand: &Snapshot) -> Result<Snapshot> {
    operand.view(|geometry| {
        geometry.transpose(operand.ndim() - 2, operand.ndim() - 1);
        Ok(())
    })
}

/// The leading rows and columns of each matrix.
pub fn corner(operand: &Snapshot, [rows, columns]: [usize; 2]) -> Result<Snapshot> {
    operand.narrowed(operand.ndim() - 2, 0..rows)?.narrowed(operand.ndim() - 1, 0..columns)
}

/// Uninitialised matrices for each position in the batch of `like`.
pub fn allocate(like: &Snapshot, [rows, columns]: [usize; 2], dtype: DType) -> Result<Snapshot> {
    transposed(&like.new_empty(&with_shape(like, [columns, rows]), dtype)?)
}

/// A copy of `source` for each position in the batch of `like`.
pub fn working_copy(gpu: &Gpu, like: &Snapshot, source: &Snapshot) -> Result<Snapshot> {
    let copied = allocate(like, shape(source), source.dtype())?;
    assign(gpu, &copied, source).map(|()| copied)
}

pub fn assign(gpu: &Gpu, out: &Snapshot, source: &Snapshot) -> Result<()> {
    copy(gpu, out, Source::Tensor(source), false)
}

pub fn clear(gpu: &Gpu, out: &Snapshot) -> Result<()> {
    copy(gpu, out, Source::Number(0.into()), false)
}

/// Operands that have one batch, as the libraries address them.
pub fn stacks<const N: usize>(gpu: &Gpu, operands: [&Snapshot; N]) -> Result<[Stack; N]> {
    let count = count(operands[0]);
    let mut stacks = [Stack { address: 0, rows: 0, columns: 0, count, step: 0 }; N];
    for (stack, operand) in stacks.iter_mut().zip(operands) {
        let [rows, columns] = shape(operand);
        assert!(operand.numel() == count * rows * columns && transposed(operand)?.is_contiguous());
        // The lengths of workspaces are `int`s too, and grow with the matrix.
        int(rows * columns)?;
        let (address, step) = (address(gpu, operand)?, rows * columns * operand.dtype().size());
        *stack = Stack { address, rows: int(rows)?, columns: int(columns)?, count, step };
    }
    Ok(stacks)
}

/// A kernel of `factor.cuh`. Its template takes `numbers` and then the element type.
pub fn kernel<const N: usize>(template: &'static str, numbers: [usize; N], dtype: DType) -> Kernel {
    Kernel::new("factor.cuh", template).numbers(numbers).types([stored(dtype)])
}

/// Launches `threads` threads for each matrix.
///
/// # Safety
/// The stacks are live, and have the shapes and the types of the kernel's fields.
pub unsafe fn launch(gpu: &Gpu, kernel: &Kernel, threads: usize, stacks: &[Stack]) -> Result<()> {
    let mut arguments = Arguments::default();
    for stack in stacks {
        arguments.words([stack.address]).sizes([stack.step, stack.count]);
        arguments.divisor(stack.rows as usize).divisor(stack.columns as usize);
    }
    // SAFETY: the caller's promise.
    Ok(unsafe { gpu.launch(kernel, blocks(threads * stacks[0].count), &arguments) }?)
}

/// As `Form` in `factor.cuh`.
#[derive(Clone, Copy)]
pub enum Form {
    Lower,
    Upper,
    Identity,
    /// Of a square, from its lower triangle.
    Hermitian,
}

pub fn impose(gpu: &Gpu, form: Form, a: &Snapshot) -> Result<()> {
    impose_on_columns(gpu, form, a, shape(a)[1])
}

pub fn impose_on_columns(gpu: &Gpu, form: Form, a: &Snapshot, columns: usize) -> Result<()> {
    let ([whole], kernel) = (stacks(gpu, [a])?, kernel("Impose", [form as usize], a.dtype()));
    assert!(columns <= shape(a)[1]);
    // SAFETY: these are the leading columns of a snapshots.
    unsafe { launch(gpu, &kernel, shape(a)[0] * columns, &[Stack { columns: columns as i32, ..whole }]) }
}

/// Powers of two that keep squares from overflowing or vanishing, which not all of NVIDIA's routines guard against.
/// A scale is infinite where a value is not finite.
pub struct Scales(Snapshot);

impl Scales {
    /// One for each matrix, or else for each of its `columns`.
    pub fn of(gpu: &Gpu, a: &Snapshot, columns: usize) -> Result<Scales> {
        let (mut sizes, dtype) = (with_shape(a, [1, columns]), a.dtype().real());
        sizes.push(1);
        let scales = a.new_empty(&sizes, dtype)?;
        reduce(gpu, "Scale", dtype, &scales, &parts(a)?, None)?;
        Ok(Scales(scales))
    }

    /// Replaces each real number `x` in `operand` with an expression of it and its scale `y`.
    pub fn apply(&self, gpu: &Gpu, expression: &'static str, operand: &Snapshot) -> Result<()> {
        let reals = parts(operand)?;
        let dtypes = [reals.dtype(), reals.dtype(), self.0.dtype()];
        map(gpu, expression, dtypes, &reals, &[Source::Tensor(&reals), Source::Tensor(&self.0)])
    }
}
