//! cuBLAS.

use std::ptr::null_mut;

use cudarc::cublas::sys::cublasComputeType_t::{CUBLAS_COMPUTE_32F, CUBLAS_COMPUTE_32F_FAST_TF32, CUBLAS_COMPUTE_64F};
use cudarc::cublas::sys::cublasDiagType_t::{CUBLAS_DIAG_NON_UNIT, CUBLAS_DIAG_UNIT};
use cudarc::cublas::sys::cublasFillMode_t::{CUBLAS_FILL_MODE_LOWER, CUBLAS_FILL_MODE_UPPER};
use cudarc::cublas::sys::cublasOperation_t::{CUBLAS_OP_N, CUBLAS_OP_T};
use cudarc::cublas::sys::cudaDataType_t::*;
use cudarc::cublas::sys::{self, cublasHandle_t, cublasOperation_t, cublasStatus_t};

use crate::library::Library;
use crate::matrices::{Addresses, Matrices, Precision, Stack, batches, int};
use crate::{Address, Error, Gpu, Result, Stream, Switch};

pub(crate) static LIBRARY: Library = Library::new("cuBLAS", &["libcublasLt.so."], "libcublas.so.13");

fn check(function: &str, status: cublasStatus_t) -> Result<()> {
    match status {
        cublasStatus_t::CUBLAS_STATUS_SUCCESS => Ok(()),
        _ => Err(Error::from_library(function, &status, status == cublasStatus_t::CUBLAS_STATUS_ALLOC_FAILED)),
    }
}

/// What NVIDIA recommends from Hopper on.
pub(crate) const WORKSPACE_BYTES: usize = 32 << 20;

/// A stream's handle, which reads factors from the host. With a workspace of ours, its calls allocate nothing.
#[derive(Clone, Copy)]
pub(crate) struct Blas {
    pub handle: cublasHandle_t,
    pub workspace: Address,
}

fn create(stream: &Stream) -> Result<Blas> {
    let (mut handle, mut workspace) = (null_mut(), 0);
    // This mode also leaves TF32 off, unless a call asks for it.
    let mode = sys::cublasMath_t::CUBLAS_MATH_DISALLOW_REDUCED_PRECISION_REDUCTION;
    // SAFETY: a context is current, and the workspace is never freed. Setting a stream would undo it, so it is last.
    unsafe {
        call!(cublasCreate_v2(&mut handle))?;
        call!(cublasSetMathMode(handle, mode))?;
        call!(cublasSetStream_v2(handle, stream.handle.cast()))?;
        driver!(cuMemAlloc_v2(&mut workspace, WORKSPACE_BYTES))?;
        call!(cublasSetWorkspace_v2(handle, workspace as _, WORKSPACE_BYTES))?;
    }
    Ok(Blas { handle, workspace })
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
    /// What may allow it TF32.
    pub switch: Option<Switch>,
}

impl Product {
    pub(crate) fn is_tf32(&self) -> bool {
        self.precision == Precision::F32 && self.switch.is_some_and(Switch::is_on)
    }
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
    pub(crate) fn with_blas<T>(&self, work: impl FnOnce(Blas) -> Result<T>) -> Result<T> {
        let stream = self.stream();
        self.with_handle(&stream.libraries.blas, || create(stream), |blas @ Blas { handle, workspace }| {
            if !stream.is_capturing()? {
                return work(blas);
            }
            // Graphs of one stream may be replayed side by side, so each takes its workspace from its own pool.
            let own = self.allocate(WORKSPACE_BYTES)?;
            // SAFETY: both blocks have that size, and outlive the work that is queued with them.
            let set = |start: Address| unsafe { call!(cublasSetWorkspace_v2(handle, start as _, WORKSPACE_BYTES)) };
            let outcome = set(own.address()).and_then(|()| work(Blas { handle, workspace: own.address() }));
            set(workspace).and(outcome)
        })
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
            Precision::F32 if product.is_tf32() => (CUDA_R_32F, CUBLAS_COMPUTE_32F_FAST_TF32),
            Precision::F32 => (CUDA_R_32F, CUBLAS_COMPUTE_32F),
            Precision::F64 => (CUDA_R_64F, CUBLAS_COMPUTE_64F),
            Precision::C64 => (CUDA_C_32F, CUBLAS_COMPUTE_32F),
            Precision::C128 => (CUDA_C_64F, CUBLAS_COMPUTE_64F),
        };
        let algorithm = sys::cublasGemmAlgo_t::CUBLAS_GEMM_DEFAULT;
        let stride = |matrices: &Matrices| (matrices.step / precision.size()) as i64;
        // SAFETY: the caller's promise. The factors are read before each call returns.
        self.with_blas(|Blas { handle, .. }| batches(product.count).try_for_each(|(first, count)| unsafe {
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
            return self.with_blas(|Blas { handle, .. }| (0..systems.count).try_for_each(|i| unsafe {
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
        self.with_blas(|Blas { handle, .. }| batches(systems.count).try_for_each(|(first, count)| unsafe {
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
        self.with_blas(|Blas { handle, .. }| batches(a.count).try_for_each(|(first, count)| unsafe {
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
        self.with_blas(|Blas { handle, .. }| batches(a.count).try_for_each(|(first, count)| unsafe {
            call_in!(precision, [
                F32: cublasSgeqrfBatched, F64: cublasDgeqrfBatched, C64: cublasCgeqrfBatched, C128: cublasZgeqrfBatched
            ](handle, a.rows, a.columns, of_a.at(first) as _, a.rows, of_taus.at(first) as _, &mut info, count))
        }))
    }
}
