//! The factorisations that iterate. They take finite matrices in double precision, and may wait for the GPU.

use std::ptr::null_mut;

use cudarc::cusolver::sys::cusolverEigMode_t::{CUSOLVER_EIG_MODE_NOVECTOR, CUSOLVER_EIG_MODE_VECTOR};
use cudarc::cusolver::sys::{self, cusolverEigMode_t};

use super::{LIBRARY, LOWER, check};
use crate::matrices::batches;
use crate::{Gpu, Precision, Result, Stack};

fn mode(with_vectors: bool) -> cusolverEigMode_t {
    if with_vectors { CUSOLVER_EIG_MODE_VECTOR } else { CUSOLVER_EIG_MODE_NOVECTOR }
}

// The arguments of the calls are grouped by operand.
#[rustfmt::skip]
impl Gpu {
    /// The ascending eigenvalues of the Hermitian `a`, which becomes its eigenvectors or else scraps.
    ///
    /// # Safety
    /// The operands are as the parent module says. `a` is square, and there is a real value for each column.
    pub unsafe fn eigh(&self, precision: Precision, vectors: bool, [a, values, info]: [Stack; 3]) -> Result<()> {
        // SAFETY: the caller's promise.
        self.with_solver(|handle| unsafe {
            let (work, len) = self.queried(precision, |len| call_in!(precision, [
                F64: cusolverDnDsyevd_bufferSize, C128: cusolverDnZheevd_bufferSize
            ](handle, mode(vectors), LOWER, a.rows, a.address as _, a.rows, values.address as _, len)))?;
            (0..a.count).try_for_each(|i| call_in!(precision, [F64: cusolverDnDsyevd, C128: cusolverDnZheevd](
                handle, mode(vectors), LOWER, a.rows, a.at(i) as _, a.rows, values.at(i) as _,
                work.address() as _, len, info.at(i) as _
            )))
        })
    }

    /// Like `eigh`, for many matrices of at most 32 rows, by Jacobi's method.
    ///
    /// # Safety
    /// As for `eigh`, and the stacks have no gaps.
    pub unsafe fn eigh_together(&self, precision: Precision, vectors: bool, operands: [Stack; 3]) -> Result<()> {
        let ([a, values, info], mut settings) = (operands, null_mut());
        // SAFETY: the caller's promise. The settings are destroyed after their last use.
        self.with_solver(|handle| unsafe {
            // By default it sorts, and iterates to the machine's precision.
            call!(cusolverDnCreateSyevjInfo(&mut settings))?;
            let outcome = batches(a.count).try_for_each(|(first, count)| {
                let (work, len) = self.queried(precision, |len| call_in!(precision, [
                    F64: cusolverDnDsyevjBatched_bufferSize, C128: cusolverDnZheevjBatched_bufferSize
                ](
                    handle, mode(vectors), LOWER, a.rows, a.at(first) as _, a.rows, values.at(first) as _,
                    len, settings, count
                )))?;
                call_in!(precision, [F64: cusolverDnDsyevjBatched, C128: cusolverDnZheevjBatched](
                    handle, mode(vectors), LOWER, a.rows, a.at(first) as _, a.rows, values.at(first) as _,
                    work.address() as _, len, info.at(first) as _, settings, count
                ))
            });
            outcome.and(call!(cusolverDnDestroySyevjInfo(settings)))
        })
    }

    /// The descending singular values of `a`, which is destroyed, with U and the adjoint of V if `u` has columns.
    ///
    /// # Safety
    /// The operands are as the parent module says. `a` is at least as tall as wide, and there is a real value for each
    /// column. If they are wanted, `u` is square or shaped as `a`, and `vh` is a square as wide as `a`.
    pub unsafe fn svd(&self, precision: Precision, [a, u, values, vh, info]: [Stack; 5]) -> Result<()> {
        let job = match u.columns {
            0 => b'N',
            columns if columns > a.columns => b'A',
            _ => b'S',
        } as i8;
        let unconverged = self.allocate(a.columns as usize * size_of::<f64>())?;
        // SAFETY: the caller's promise.
        self.with_solver(|handle| unsafe {
            let (work, len) = self.queried(precision, |len| call_in!(precision, [
                F64: cusolverDnDgesvd_bufferSize, C128: cusolverDnZgesvd_bufferSize
            ](handle, a.rows, a.columns, len)))?;
            (0..a.count).try_for_each(|i| call_in!(precision, [F64: cusolverDnDgesvd, C128: cusolverDnZgesvd](
                handle, job, job, a.rows, a.columns, a.at(i) as _, a.rows, values.at(i) as _,
                u.at(i) as _, a.rows, vh.at(i) as _, a.columns,
                work.address() as _, len, unconverged.address() as _, info.at(i) as _
            )))
        })
    }

    /// Like `svd`, for many square matrices of at most 32 rows, by Jacobi's method. It gives V itself.
    ///
    /// # Safety
    /// As for `svd`, and the stacks have no gaps. `u` and `v` are shaped as `a` even if no `vectors` are wanted.
    pub unsafe fn svd_together(&self, precision: Precision, vectors: bool, operands: [Stack; 5]) -> Result<()> {
        let ([a, u, values, v, info], mut settings) = (operands, null_mut());
        let n = a.rows;
        // SAFETY: the caller's promise. The settings are destroyed after their last use.
        self.with_solver(|handle| unsafe {
            call!(cusolverDnCreateGesvdjInfo(&mut settings))?;
            let outcome = batches(a.count).try_for_each(|(first, count)| {
                let (work, len) = self.queried(precision, |len| call_in!(precision, [
                    F64: cusolverDnDgesvdjBatched_bufferSize, C128: cusolverDnZgesvdjBatched_bufferSize
                ](
                    handle, mode(vectors), n, n, a.at(first) as _, n, values.at(first) as _,
                    u.at(first) as _, n, v.at(first) as _, n, len, settings, count
                )))?;
                call_in!(precision, [F64: cusolverDnDgesvdjBatched, C128: cusolverDnZgesvdjBatched](
                    handle, mode(vectors), n, n, a.at(first) as _, n, values.at(first) as _,
                    u.at(first) as _, n, v.at(first) as _, n,
                    work.address() as _, len, info.at(first) as _, settings, count
                ))
            });
            outcome.and(call!(cusolverDnDestroyGesvdjInfo(settings)))
        })
    }
}
