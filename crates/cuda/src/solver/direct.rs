//! The factorisations that take a fixed number of steps.

use cudarc::cusolver::sys::cublasOperation_t::{CUBLAS_OP_C, CUBLAS_OP_T};
use cudarc::cusolver::sys::{self, cublasSideMode_t::CUBLAS_SIDE_LEFT};

use super::{LIBRARY, LOWER, check};
use crate::matrices::{Addresses, batches};
use crate::{Gpu, Precision, Result, Stack};

// The arguments of the calls are grouped by operand.
#[rustfmt::skip]
impl Gpu {
    /// LU with partial pivoting, in place.
    ///
    /// # Safety
    /// The operands are as this module says, with a pivot for each element of the diagonal.
    pub unsafe fn lu(&self, precision: Precision, [a, pivots, info]: [Stack; 3]) -> Result<()> {
        // SAFETY: the caller's promise.
        self.with_solver(|handle| unsafe {
            let (work, _) = self.queried(precision, |len| call_in!(precision, [
                F32: cusolverDnSgetrf_bufferSize, F64: cusolverDnDgetrf_bufferSize,
                C64: cusolverDnCgetrf_bufferSize, C128: cusolverDnZgetrf_bufferSize
            ](handle, a.rows, a.columns, a.address as _, a.rows, len)))?;
            (0..a.count).try_for_each(|i| call_in!(precision, [
                F32: cusolverDnSgetrf, F64: cusolverDnDgetrf, C64: cusolverDnCgetrf, C128: cusolverDnZgetrf
            ](
                handle, a.rows, a.columns, a.at(i) as _, a.rows,
                work.address() as _, pivots.at(i) as _, info.at(i) as _
            )))
        })
    }

    /// Overwrites the lower triangle with its Cholesky factor, and the rest perhaps with scraps.
    ///
    /// # Safety
    /// The operands are as this module says, and `a` is square.
    pub unsafe fn cholesky(&self, precision: Precision, [a, info]: [Stack; 2]) -> Result<()> {
        // SAFETY: the caller's promise.
        self.with_solver(|handle| unsafe {
            let (work, len) = self.queried(precision, |len| call_in!(precision, [
                F32: cusolverDnSpotrf_bufferSize, F64: cusolverDnDpotrf_bufferSize,
                C64: cusolverDnCpotrf_bufferSize, C128: cusolverDnZpotrf_bufferSize
            ](handle, LOWER, a.rows, a.address as _, a.rows, len)))?;
            (0..a.count).try_for_each(|i| call_in!(precision, [
                F32: cusolverDnSpotrf, F64: cusolverDnDpotrf, C64: cusolverDnCpotrf, C128: cusolverDnZpotrf
            ](handle, LOWER, a.rows, a.at(i) as _, a.rows, work.address() as _, len, info.at(i) as _)))
        })
    }

    /// Like `cholesky`, for many small matrices.
    ///
    /// # Safety
    /// As for `cholesky`.
    pub unsafe fn cholesky_together(&self, precision: Precision, [a, info]: [Stack; 2]) -> Result<()> {
        let of_a = Addresses::of(self, &a)?;
        // SAFETY: the caller's promise.
        self.with_solver(|handle| batches(a.count).try_for_each(|(first, count)| unsafe {
            call_in!(precision, [
                F32: cusolverDnSpotrfBatched, F64: cusolverDnDpotrfBatched,
                C64: cusolverDnCpotrfBatched, C128: cusolverDnZpotrfBatched
            ](handle, LOWER, a.rows, of_a.at(first) as _, a.rows, info.at(first) as _, count))
        }))
    }

    /// Overwrites `a` with R, and below it with the reflectors whose product is Q.
    ///
    /// # Safety
    /// The operands are as this module says. `a` is at least as tall as wide, and there is a tau for each column.
    pub unsafe fn qr(&self, precision: Precision, [a, taus]: [Stack; 2]) -> Result<()> {
        let info = self.allocate(size_of::<i32>())?;
        // SAFETY: the caller's promise.
        self.with_solver(|handle| unsafe {
            let (work, len) = self.queried(precision, |len| call_in!(precision, [
                F32: cusolverDnSgeqrf_bufferSize, F64: cusolverDnDgeqrf_bufferSize,
                C64: cusolverDnCgeqrf_bufferSize, C128: cusolverDnZgeqrf_bufferSize
            ](handle, a.rows, a.columns, a.address as _, a.rows, len)))?;
            (0..a.count).try_for_each(|i| call_in!(precision, [
                F32: cusolverDnSgeqrf, F64: cusolverDnDgeqrf, C64: cusolverDnCgeqrf, C128: cusolverDnZgeqrf
            ](
                handle, a.rows, a.columns, a.at(i) as _, a.rows, taus.at(i) as _,
                work.address() as _, len, info.address() as _
            )))
        })
    }

    /// Overwrites `q`, whose first columns hold reflectors, with the leading columns of their product.
    ///
    /// # Safety
    /// The operands are as this module says. `q` is at least as tall as wide, and has a column for each tau.
    pub unsafe fn form_q(&self, precision: Precision, [q, taus]: [Stack; 2]) -> Result<()> {
        let info = self.allocate(size_of::<i32>())?;
        // SAFETY: the caller's promise.
        self.with_solver(|handle| unsafe {
            let (work, len) = self.queried(precision, |len| call_in!(precision, [
                F32: cusolverDnSorgqr_bufferSize, F64: cusolverDnDorgqr_bufferSize,
                C64: cusolverDnCungqr_bufferSize, C128: cusolverDnZungqr_bufferSize
            ](handle, q.rows, q.columns, taus.rows, q.address as _, q.rows, taus.address as _, len)))?;
            (0..q.count).try_for_each(|i| call_in!(precision, [
                F32: cusolverDnSorgqr, F64: cusolverDnDorgqr, C64: cusolverDnCungqr, C128: cusolverDnZungqr
            ](
                handle, q.rows, q.columns, taus.rows, q.at(i) as _, q.rows, taus.at(i) as _,
                work.address() as _, len, info.address() as _
            )))
        })
    }

    /// Multiplies `c` by the adjoint of the Q that `qr` left in `a` and `taus`.
    ///
    /// # Safety
    /// As for `qr`, and `c` is as tall as `a`.
    pub unsafe fn undo_q(&self, precision: Precision, [c, a, taus]: [Stack; 3]) -> Result<()> {
        let info = self.allocate(size_of::<i32>())?;
        let adjoint = if matches!(precision, Precision::F32 | Precision::F64) { CUBLAS_OP_T } else { CUBLAS_OP_C };
        // SAFETY: the caller's promise.
        self.with_solver(|handle| unsafe {
            let (work, len) = self.queried(precision, |len| call_in!(precision, [
                F32: cusolverDnSormqr_bufferSize, F64: cusolverDnDormqr_bufferSize,
                C64: cusolverDnCunmqr_bufferSize, C128: cusolverDnZunmqr_bufferSize
            ](
                handle, CUBLAS_SIDE_LEFT, adjoint, c.rows, c.columns, taus.rows,
                a.address as _, a.rows, taus.address as _, c.address as _, c.rows, len
            )))?;
            (0..c.count).try_for_each(|i| call_in!(precision, [
                F32: cusolverDnSormqr, F64: cusolverDnDormqr, C64: cusolverDnCunmqr, C128: cusolverDnZunmqr
            ](
                handle, CUBLAS_SIDE_LEFT, adjoint, c.rows, c.columns, taus.rows,
                a.at(i) as _, a.rows, taus.at(i) as _, c.at(i) as _, c.rows,
                work.address() as _, len, info.address() as _
            )))
        })
    }
}
