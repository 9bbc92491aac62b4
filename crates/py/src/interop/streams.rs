//! Keeps work on shared GPU memory in order with that of the other library.

use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use rtensor_core::Device;
use rtensor_core::cuda::Gpu;

use crate::error::engine;

/// A stream, by the number that DLPack and the CUDA array interface give it.
#[derive(Clone, Copy)]
pub struct Stream(usize);

impl Stream {
    /// What DLPack means when it names none.
    pub const LEGACY: Stream = Stream(1);
    /// A handle is an address, and none lies in the first page.
    const LEAST_HANDLE: i64 = 4096;

    /// The protocols forbid 0, which could mean either default stream; but CUDA keeps those two in order.
    pub fn new(number: i64) -> PyResult<Stream> {
        match number {
            0..=2 | Stream::LEAST_HANDLE.. => Ok(Stream(number as usize)),
            _ => Err(PyValueError::new_err(format!("expected the stream 1, 2 or a CUDA handle, got {number}"))),
        }
    }

    /// Our current one.
    pub fn ours(py: Python, device: Device) -> PyResult<Stream> {
        engine(py, || Ok(Stream(device.gpu()?.stream().number().max(Stream::LEGACY.0))))
    }

    pub fn number(self) -> usize {
        self.0
    }

    /// Makes what this stream is given from now on wait for what `earlier` has now.
    pub fn follow(self, py: Python, earlier: Stream, device: Device) -> PyResult<()> {
        // SAFETY: both protocols make the other library promise that its stream is a live one of this GPU.
        engine(py, || Ok(unsafe { device.gpu()?.order_streams(earlier.0, self.0) }?))
    }
}

/// Gives borrowed memory back only when our queued work is done, since its owner may reuse it on any stream.
pub struct ReturnedWhenIdle {
    pub gpu: &'static Gpu,
    pub _owner: Box<dyn Send + Sync>,
}

impl Drop for ReturnedWhenIdle {
    fn drop(&mut self) {
        // It fails only once the context is lost, and the work with it.
        let _lost = Python::try_attach(|py| py.detach(|| self.gpu.wait_for_streams()));
    }
}
