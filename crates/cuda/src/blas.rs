//! cuBLAS.

use std::ptr::null_mut;

use cudarc::cublas::sys::cublasComputeType_t::{CUBLAS_COMPUTE_32F, CUBLAS_COMPUTE_64F};
use cudarc::cublas::sys::cublasDiagType_t::{CUBLAS_DIAG_NON_UNIT, CUBLAS_DIAG_UNIT};
use cudarc::cublas::sys::cublasFillMode_t::{CUBLAS_FILL_MODE_LOWER, CUBLAS_FILL_MODE_UPPER};
use cudarc::cublas::sys::cublasOperation_t::{CUBLAS_OP_N, CUBLAS_OP_T};
use cudarc::cublas::sys::cudaDataType_t::*;
use cudarc::cublas::sys::{self, cublasHandle_t, cublasOperation_t, cublasStatus_t};

use crate::library::Library;
use crate::matrices::{Addresses, Matrices, Precision, Stack, batches, int};
use crate::{Error, Gpu, Result};

static LIBRARY: Library = Library::new("cuBLAS", &["libcublasLt.so."], "libcublas.so.13");

fn check(function: &str, status: cublasStatus_t) -> Result<()> {
    match status {
        cublasStatus_t::CUBLAS_STATUS_SUCCESS => Ok(()),
        _ => Err(Error::from_library(function, &status, status == cublasStatus_t::CUBLAS_STATUS_ALLOC_FAILED)),
    }
}

/// A new handle is on the legacy default stream, and reads factors from the host.
fn create() -> Result<cublasHandle_t> {
    let mut handle = null_mut();
    // This mode also leaves TF32 off.
    let mode = sys::cublasMath_t::CUBLAS_MATH_DISALLOW_REDUCED_PRECISION_REDUCTION;
    // SAFETY: the library is loaded, and a context is current.
    unsafe {
        call!(cublasCreate_v2(&mut handle))?;
        call!(cublasSetMathMode(handle, mode))?;
    }
    Ok(handle)
}

fn operation(matrices: &Matrices) -> cublasOperation_t {
    if matrices.transposed { CUBLAS_OP_T } else { CUBLAS_OP_N }
}

/// `out = alpha * a @ b`, plus the old `out` if `accumulate`, for `count` matrices.
#[derive(Clone, Copy)]
pub struct Product {
    pub precision: Precision,
    pub rows: usize,
    pub columns: usize,
    pub inner: usize,
    pub count: usize,
    /// Its real and imaginary parts.
    pub alpha: [f64; 2],
    pub accumulate: bool,
}

/// `count` triangular systems `a @ x = b`, where `b` has this shape.
#[derive(Clone, Copy)]
pub struct Systems {
    pub precision: Precision,
    pub rows: usize,
    pub columns: usize,
    pub count: usize,
    pub upper: bool,
    /// Whether the diagonal counts as ones.
    pub unit: bool,
    /// Whether the batched routine takes them.
    pub together: bool,
}

// The arguments of the calls are grouped by operand.
#[rustfmt::skip]
impl Gpu {
    fn with_blas(&self, work: impl FnOnce(cublasHandle_t) -> Result<()>) -> Result<()> {
        self.with_handle(&self.libraries.blas, create, work)
    }

    /// # Safety
    /// The operands are live matrices of these shapes on this GPU. Those of `out` are not transposed, and overlap
    /// nothing.
    pub unsafe fn multiply(&self, product: &Product, [out, a, b]: [Matrices; 3]) -> Result<()> {
        let precision = product.precision;
        let (m, n, k) = (int(product.rows)?, int(product.columns)?, int(product.inner)?);
        let (lda, ldb, ldc) = (int(a.leading)?, int(b.leading)?, int(out.leading)?);
        let (alpha, beta) = (precision.factor(product.alpha), precision.factor([product.accumulate.into(), 0.0]));
        let (kind, compute) = match precision {
            Precision::F16 => (CUDA_R_16F, CUBLAS_COMPUTE_32F),
            Precision::BF16 => (CUDA_R_16BF, CUBLAS_COMPUTE_32F),
            Precision::F32 => (CUDA_R_32F, CUBLAS_COMPUTE_32F),
            Precision::F64 => (CUDA_R_64F, CUBLAS_COMPUTE_64F),
            Precision::C64 => (CUDA_C_32F, CUBLAS_COMPUTE_32F),
            Precision::C128 => (CUDA_C_64F, CUBLAS_COMPUTE_64F),
        };
        let algorithm = sys::cublasGemmAlgo_t::CUBLAS_GEMM_DEFAULT;
        let stride = |matrices: &Matrices| (matrices.step / precision.size()) as i64;
        // SAFETY: the caller's promise. The factors are read before each call returns.
        self.with_blas(|handle| batches(product.count).try_for_each(|(first, count)| unsafe {
            match count {
                1 => call!(cublasGemmEx(
                    handle, operation(&a), operation(&b), m, n, k,
                    alpha.pointer(), a.at(first) as _, kind, lda, b.at(first) as _, kind, ldb,
                    beta.pointer(), out.at(first) as _, kind, ldc, compute, algorithm
                )),
                _ => call!(cublasGemmStridedBatchedEx(
                    handle, operation(&a), operation(&b), m, n, k,
                    alpha.pointer(), a.at(first) as _, kind, lda, stride(&a), b.at(first) as _, kind, ldb, stride(&b),
                    beta.pointer(), out.at(first) as _, kind, ldc, stride(&out), count, compute, algorithm
                )),
            }
        }))
    }

    /// Overwrites `b` with the solutions.
    ///
    /// # Safety
    /// As for `multiply`, with `b` as the output.
    pub unsafe fn substitute(&self, systems: &Systems, [b, a]: [Matrices; 2]) -> Result<()> {
        let (m, n, lda, ldb) = (int(systems.rows)?, int(systems.columns)?, int(a.leading)?, int(b.leading)?);
        let (side, one) = (sys::cublasSideMode_t::CUBLAS_SIDE_LEFT, systems.precision.factor([1.0, 0.0]));
        let stored = if systems.upper != a.transposed { CUBLAS_FILL_MODE_UPPER } else { CUBLAS_FILL_MODE_LOWER };
        let diagonal = if systems.unit { CUBLAS_DIAG_UNIT } else { CUBLAS_DIAG_NON_UNIT };
        if !systems.together {
            // SAFETY: the caller's promise.
            return self.with_blas(|handle| (0..systems.count).try_for_each(|i| unsafe {
                call_in!(systems.precision, [
                    F32: cublasStrsm_v2, F64: cublasDtrsm_v2, C64: cublasCtrsm_v2, C128: cublasZtrsm_v2
                ](
                    handle, side, stored, operation(&a), diagonal, m, n, one.pointer(),
                    a.at(i) as _, lda, b.at(i) as _, ldb
                ))
            }));
        }
        let listed = |matrices: Matrices| Addresses::new(self, matrices.address, matrices.step, systems.count);
        let (of_a, of_b) = (listed(a)?, listed(b)?);
        // SAFETY: the caller's promise.
        self.with_blas(|handle| batches(systems.count).try_for_each(|(first, count)| unsafe {
            call_in!(systems.precision, [
                F32: cublasStrsmBatched, F64: cublasDtrsmBatched, C64: cublasCtrsmBatched, C128: cublasZtrsmBatched
            ](
                handle, side, stored, operation(&a), diagonal, m, n, one.pointer(),
                of_a.at(first) as _, lda, of_b.at(first) as _, ldb, count
            ))
        }))
    }

    /// Like `lu`, for many small square matrices.
    ///
    /// # Safety
    /// As for `lu`.
    pub unsafe fn lu_together(&self, precision: Precision, [a, pivots, info]: [Stack; 3]) -> Result<()> {
        let of_a = Addresses::of(self, &a)?;
        // SAFETY: the caller's promise.
        self.with_blas(|handle| batches(a.count).try_for_each(|(first, count)| unsafe {
            call_in!(precision, [
                F32: cublasSgetrfBatched, F64: cublasDgetrfBatched, C64: cublasCgetrfBatched, C128: cublasZgetrfBatched
            ](handle, a.rows, of_a.at(first) as _, a.rows, pivots.at(first) as _, info.at(first) as _, count))
        }))
    }

    /// Like `qr`, for many small matrices.
    ///
    /// # Safety
    /// As for `qr`.
    pub unsafe fn qr_together(&self, precision: Precision, [a, taus]: [Stack; 2]) -> Result<()> {
        let (of_a, of_taus) = (Addresses::of(self, &a)?, Addresses::of(self, &taus)?);
        // It is on the host, and says no more than the status.
        let mut info = 0;
        // SAFETY: the caller's promise.
        self.with_blas(|handle| batches(a.count).try_for_each(|(first, count)| unsafe {
            call_in!(precision, [
                F32: cublasSgeqrfBatched, F64: cublasDgeqrfBatched, C64: cublasCgeqrfBatched, C128: cublasZgeqrfBatched
            ](handle, a.rows, a.columns, of_a.at(first) as _, a.rows, of_taus.at(first) as _, &mut info, count))
        }))
    }
}
