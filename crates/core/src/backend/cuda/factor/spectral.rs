//! Eigenvalues and singular values.

use rtensor_cuda::Gpu;

use super::super::map::copy;
use super::super::matrices::{precision, shape};
use super::super::reduce::reduce;
use super::householder::Reflectors;
use super::stack::{Form, Scales, allocate, assign, clear, corner, count, impose, is_worth_batching};
use super::stack::{stacks, transposed, working_copy};
use crate::backend::{Call, Factor, Primitive, Source, submit};
use crate::error::Result;
use crate::geometry::{Dims, MemoryFormat};
use crate::storage::Device;
use crate::strided::Snapshot;

/// The widest matrices that the batched routines take. They use Jacobi's method, which may stall where the others
/// succeed, so they work on a copy.
const WIDEST_BATCHED: usize = 32;

fn suits_jacobi(a: &Snapshot) -> bool {
    shape(a)[1] <= WIDEST_BATCHED && is_worth_batching(count(a), shape(a))
}

fn all_converged(gpu: &Gpu, info: &Snapshot) -> Result<bool> {
    let worst = info.new_empty(&Dims::from_elem(1, info.ndim()), info.dtype())?;
    reduce(gpu, "Max", info.dtype(), &worst, info, None)?;
    Ok(!worst.only_value()?.is_nonzero())
}

/// Runs `iterate` on `a` at a moderate scale. A matrix that is not finite, which cuSOLVER would answer with an error
/// for the whole call, is replaced with zeros and reported in `info`.
fn normalised(gpu: &Gpu, [a, values, info]: [&Snapshot; 3], iterate: impl FnOnce() -> Result<()>) -> Result<()> {
    if a.numel() == 0 {
        return clear(gpu, info);
    }
    let scales = Scales::of(gpu, a, 1)?;
    scales.apply(gpu, "is_finite(y) ? x / y : 0", a)?;
    iterate()?;
    scales.apply(gpu, "x * y", values)?;
    scales.apply(gpu, "x != 0 || !is_finite(y)", info)
}

pub fn eigh(gpu: &Gpu, [a, values, vectors, info]: [&Snapshot; 4]) -> Result<()> {
    let (is_wanted, precision) = (vectors.numel() > 0, precision(a.dtype()));
    impose(gpu, Form::Hermitian, a)?;
    normalised(gpu, [a, values, info], || {
        let work = if is_wanted { vectors.clone() } else { allocate(a, shape(a), a.dtype())? };
        let operands = stacks(gpu, [&work, values, info])?;
        if suits_jacobi(a) {
            assign(gpu, &work, a)?;
            // SAFETY: the operands are snapshots, and of the shapes that `Factor::Eigh` has.
            unsafe { gpu.eigh_together(precision, is_wanted, operands) }?;
            if all_converged(gpu, info)? {
                return Ok(());
            }
        }
        assign(gpu, &work, a)?;
        // SAFETY: as above.
        Ok(unsafe { gpu.eigh(precision, is_wanted, operands) }?)
    })
}

pub fn svd(gpu: &Gpu, operands @ [a, u, values, v, info]: [&Snapshot; 5]) -> Result<()> {
    impose(gpu, Form::Identity, u)?;
    normalised(gpu, [a, values, info], || {
        if suits_jacobi(a) && svd_by_jacobi(gpu, operands)? {
            return Ok(());
        }
        let adjoint = allocate(v, shape(v), v.dtype())?;
        // SAFETY: the operands are snapshots, and of the shapes that `Factor::Svd` has.
        unsafe { gpu.svd(precision(a.dtype()), stacks(gpu, [a, u, values, &adjoint, info])?) }?;
        match v.numel() {
            0 => Ok(()),
            _ => copy(gpu, v, Source::Tensor(&transposed(&adjoint)?), v.dtype().is_complex()),
        }
    })
}

/// A tall matrix gives way to its R. `u` starts as the identity. Gives whether every matrix converged.
fn svd_by_jacobi(gpu: &Gpu, [a, u, values, v, info]: [&Snapshot; 5]) -> Result<bool> {
    let ([rows, columns], work, is_wanted) = (shape(a), working_copy(gpu, a, a)?, v.numel() > 0);
    let (mut square, mut reflectors) = (work.clone(), None);
    if rows > columns {
        reflectors = Some(Reflectors::new(gpu, &work, columns)?);
        square = working_copy(gpu, a, &corner(&work, [columns; 2])?)?;
        impose(gpu, Form::Upper, &square)?;
    }
    let left = allocate(a, [columns; 2], a.dtype())?;
    let right = if is_wanted { v.clone() } else { allocate(a, [columns; 2], a.dtype())? };
    // SAFETY: the operands are snapshots, and the three matrices are squares of one size.
    unsafe { gpu.svd_together(precision(a.dtype()), is_wanted, stacks(gpu, [&square, &left, values, &right, info])?) }?;
    if is_wanted {
        assign(gpu, &corner(u, [columns; 2])?, &left)?;
        reflectors.map_or(Ok(()), |reflectors| reflectors.apply(u))?;
    }
    all_converged(gpu, info)
}

/// On the host, where even cuSOLVER's own routine does much of its work.
pub fn eig(a: &Snapshot, results: [&Snapshot; 3]) -> Result<()> {
    let twin = |own: &Snapshot| Snapshot::allocate(own.packed_as(MemoryFormat::Preserve)?, own.dtype(), Device::Cpu);
    let [matrices, values, vectors, info] = [twin(a)?, twin(results[0])?, twin(results[1])?, twin(results[2])?];
    matrices.receive(a, false, false)?;
    submit(Call::new(Primitive::Factor(Factor::Eig), &[&matrices, &values, &vectors, &info], &[]))?;
    results.iter().zip([values, vectors, info]).try_for_each(|(result, found)| result.receive(&found, false, false))
}
