//! cuSOLVER.
//!
//! The operands of each routine are live stacks on this GPU, as long as each other, that do not overlap. None is empty,
//! unless it is a factor that is not wanted. `pivots` and `info` hold LAPACK's 32-bit integers.

mod direct;
mod spectral;

use std::ptr::null_mut;

use cudarc::cusolver::sys::cusolverStatus_t::{CUSOLVER_STATUS_ALLOC_FAILED, CUSOLVER_STATUS_SUCCESS};
use cudarc::cusolver::sys::{self, cublasFillMode_t, cusolverDnHandle_t, cusolverStatus_t};

use crate::library::Library;
use crate::{Allocation, Error, Gpu, Precision, Result, Stream};

static LIBRARY: Library = Library::new(
    "cuSOLVER",
    &["libnvJitLink.so.", "libcusparse.so.", "libcublasLt.so.", "libcublas.so."],
    "libcusolver.so.12",
);

const LOWER: cublasFillMode_t = cublasFillMode_t::CUBLAS_FILL_MODE_LOWER;

fn check(function: &str, status: cusolverStatus_t) -> Result<()> {
    match status {
        CUSOLVER_STATUS_SUCCESS => Ok(()),
        _ => Err(Error::from_library(function, &status, status == CUSOLVER_STATUS_ALLOC_FAILED)),
    }
}

fn create(stream: &Stream) -> Result<cusolverDnHandle_t> {
    let mut handle = null_mut();
    // SAFETY: a context is current, and the stream is its own.
    unsafe {
        call!(cusolverDnCreate(&mut handle))?;
        call!(cusolverDnSetStream(handle, stream.handle.cast())).map(|()| handle)
    }
}

impl Gpu {
    fn with_solver(&self, work: impl FnOnce(cusolverDnHandle_t) -> Result<()>) -> Result<()> {
        let stream = self.stream();
        self.with_handle(&stream.libraries.solver, || create(stream), work)
    }

    /// The workspace that `query` asks for, and its length in elements.
    fn queried(&self, precision: Precision, query: impl FnOnce(&mut i32) -> Result<()>) -> Result<(Allocation, i32)> {
        let mut len = 0;
        query(&mut len)?;
        let elements = usize::try_from(len).map_err(|_| {
            Error::new("expected a matrix whose workspace has fewer than 2^31 elements, got a larger; use cpu".into())
        })?;
        Ok((self.allocate(elements * precision.size())?, len))
    }
}
