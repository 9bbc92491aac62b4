//! cuBLASLt, for products that add a bias as they store their results.

use std::ffi::c_void;
use std::ptr::null_mut;

use cudarc::cublaslt::sys::cublasLtMatmulDescAttributes_t::*;
use cudarc::cublaslt::sys::cublasLtMatmulPreferenceAttributes_t::*;
use cudarc::cublaslt::sys::cublasStatus_t::{self, *};
use cudarc::cublaslt::sys::{self, cublasComputeType_t::*, cudaDataType_t::*};
use rustc_hash::FxHashMap;

use crate::blas::WORKSPACE_BYTES;
use crate::library::Library;
use crate::{Address, Error, Gpu, Matrices, Precision, Product, Result, int};

static LIBRARY: Library = Library::new("cuBLAS", &[], "libcublasLt.so.13");

/// Of every operand, in bytes.
const ALIGNMENT: u32 = 16;
const MOST_PLANS: usize = 1024;

fn check(function: &str, status: cublasStatus_t) -> Result<()> {
    match status {
        CUBLAS_STATUS_SUCCESS => Ok(()),
        _ => Err(Error::from_library(function, &status, status == CUBLAS_STATUS_ALLOC_FAILED)),
    }
}

/// All that the choice of a kernel depends on.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct Problem {
    precision: Precision,
    is_tf32: bool,
    /// For the output and the two factors: the rows, columns and leading dimension as stored, and whether it is transposed.
    operands: [([usize; 3], bool); 3],
}

pub(crate) struct Plan {
    operation: sys::cublasLtMatmulDesc_t,
    layouts: [sys::cublasLtMatrixLayout_t; 3],
    /// None if the library has no kernel for it.
    algorithm: Option<sys::cublasLtMatmulAlgo_t>,
}

pub(crate) type Plans = FxHashMap<Problem, Plan>;

impl Drop for Plan {
    fn drop(&mut self) {
        // SAFETY: each is destroyed once, and queued work does not refer to them.
        unsafe {
            drop(call!(cublasLtMatmulDescDestroy(self.operation)));
            let made = self.layouts.into_iter().filter(|layout| !layout.is_null());
            made.for_each(|layout| drop(call!(cublasLtMatrixLayoutDestroy(layout))));
        }
    }
}

fn bytes_of<T>(value: &T) -> *const c_void {
    std::ptr::from_ref(value).cast()
}

impl Plan {
    /// # Safety
    /// `T` is the attribute's documented type.
    unsafe fn set<T>(&self, attribute: sys::cublasLtMatmulDescAttributes_t, value: T) -> Result<()> {
        // SAFETY: the caller's promise.
        unsafe { call!(cublasLtMatmulDescSetAttribute(self.operation, attribute, bytes_of(&value), size_of::<T>())) }
    }

    fn new(handle: sys::cublasLtHandle_t, problem: Problem, bias: Address) -> Result<Plan> {
        let kind = match problem.precision {
            Precision::F16 => CUDA_R_16F,
            Precision::BF16 => CUDA_R_16BF,
            _ => CUDA_R_32F,
        };
        let compute = if problem.is_tf32 { CUBLAS_COMPUTE_32F_FAST_TF32 } else { CUBLAS_COMPUTE_32F };
        let (mut operation, mut preference, mut count) = (null_mut(), null_mut(), 0);
        // SAFETY: a context is current, each attribute has its documented type, and all zeros is a valid result.
        unsafe {
            call!(cublasLtMatmulDescCreate(&mut operation, compute, CUDA_R_32F))?;
            let mut plan = Plan { operation, layouts: [null_mut(); 3], algorithm: None };
            for (layout, ([rows, columns, leading], _)) in plan.layouts.iter_mut().zip(problem.operands) {
                call!(cublasLtMatrixLayoutCreate(layout, kind, rows as u64, columns as u64, int(leading)?.into()))?;
            }
            plan.set(CUBLASLT_MATMUL_DESC_TRANSA, i32::from(problem.operands[1].1))?;
            plan.set(CUBLASLT_MATMUL_DESC_TRANSB, i32::from(problem.operands[2].1))?;
            plan.set(CUBLASLT_MATMUL_DESC_EPILOGUE, sys::cublasLtEpilogue_t::CUBLASLT_EPILOGUE_BIAS as u32)?;
            plan.set(CUBLASLT_MATMUL_DESC_BIAS_POINTER, bias)?;

            call!(cublasLtMatmulPreferenceCreate(&mut preference))?;
            let prefer = |attribute, value, size| {
                call!(cublasLtMatmulPreferenceSetAttribute(preference, attribute, value, size))
            };
            prefer(CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, bytes_of(&(WORKSPACE_BYTES as u64)), 8)?;
            // Partial sums stay in `float32`.
            let sums = sys::cublasLtReductionScheme_t::CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE as u32;
            for (attribute, value) in [
                (CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK, sums),
                (CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES, ALIGNMENT),
                (CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES, ALIGNMENT),
                (CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES, ALIGNMENT),
                (CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES, ALIGNMENT),
            ] {
                prefer(attribute, bytes_of(&value), 4)?;
            }
            let ([out, a, b], mut best) = (plan.layouts, std::mem::zeroed::<sys::cublasLtMatmulHeuristicResult_t>());
            #[rustfmt::skip]
            let search = call!(cublasLtMatmulAlgoGetHeuristic(
                handle, operation, a, b, out, out, preference, 1, &mut best, &mut count
            ));
            plan.algorithm = (search.is_ok() && count > 0).then_some(best.algo);
            call!(cublasLtMatmulPreferenceDestroy(preference)).map(|()| plan)
        }
    }
}

impl Gpu {
    /// [`Gpu::multiply`] for one product, plus `bias` on each column, if the library has a kernel for that.
    ///
    /// # Safety
    /// As for that, and the bias has an element for each row.
    pub unsafe fn multiply_and_add(&self, product: &Product, operands: [Matrices; 3], bias: Address) -> Result<bool> {
        let (&Product { precision, rows, columns, inner, .. }, [out, a, b]) = (product, operands);
        let is_aligned = |bytes: u64| bytes.is_multiple_of(ALIGNMENT.into());
        let suits = |x: &Matrices| is_aligned(x.address) && is_aligned((x.leading * precision.size()) as u64);
        if precision.size() > 4 || product.count > 1 || !is_aligned(bias) || !operands.iter().all(suits) {
            return Ok(false);
        }
        let stored = |x: Matrices, [down, across]: [usize; 2]| {
            (if x.transposed { [across, down, x.leading] } else { [down, across, x.leading] }, x.transposed)
        };
        let operands = [stored(out, [rows, columns]), stored(a, [rows, inner]), stored(b, [inner, columns])];
        let problem = Problem { precision, is_tf32: product.is_tf32(), operands };
        let (alpha, beta, stream) = (precision.factor(product.alpha), precision.factor([0.0; 2]), self.stream());
        self.with_blas(|blas| {
            // A handle of cuBLAS is also one of cuBLASLt.
            let (handle, mut plans) = (blas.handle.cast(), stream.libraries.blas_lt.lock());
            if !plans.contains_key(&problem) {
                if plans.len() == MOST_PLANS {
                    plans.clear();
                }
                plans.insert(problem, Plan::new(handle, problem, bias)?);
            }
            let plan @ &Plan { operation, layouts: [of_out, of_a, of_b], algorithm } = &plans[&problem];
            let Some(algorithm) = algorithm else { return Ok(false) };
            // SAFETY: the caller's promise, and the workspace is this stream's.
            #[rustfmt::skip]
            unsafe {
                plan.set(CUBLASLT_MATMUL_DESC_BIAS_POINTER, bias)?;
                call!(cublasLtMatmul(
                    handle, operation, alpha.pointer(), a.address as _, of_a, b.address as _, of_b,
                    beta.pointer(), out.address as _, of_out, out.address as _, of_out,
                    &algorithm, blas.workspace as _, WORKSPACE_BYTES, stream.handle.cast()
                ))?
            };
            Ok(true)
        })
    }
}
