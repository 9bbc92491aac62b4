//! The GPUs and events behind `rtensor.cuda`.

use pyo3::prelude::*;
use rtensor_core::cuda::{self, Event, Gpu};
use rtensor_core::{Device, Generator, Result, parallel};

use crate::constants;
use crate::error::{during, engine, within};
use crate::generator::PyGenerator;

/// Makes a call to the driver that may wait.
fn waiting<T: Send>(py: Python, operation: &'static str, call: impl Fn() -> cuda::Result<T> + Sync) -> PyResult<T> {
    during(py, operation, || Ok(parallel::waiting(call)?))
}

/// Runs `body` on the index of the GPU that `device` names, or of the current one.
fn with_index<T>(operation: &str, device: &Bound<PyAny>, body: impl FnOnce(u8) -> Result<T>) -> PyResult<T> {
    let py = device.py();
    let chosen = if device.is_none() { Ok(Device::Cuda(None)) } else { constants::device(device) };
    let result = chosen.and_then(|device| engine(py, || body(device.gpu_index()?)));
    result.map_err(|error| within(py, operation, error))
}

#[pyclass(frozen, module = "rtensor._C", name = "_Gpu")]
struct PyGpu(&'static Gpu);

#[pymethods]
impl PyGpu {
    #[new]
    fn new(operation: &str, device: &Bound<PyAny>) -> PyResult<PyGpu> {
        with_index(operation, device, |index| Ok(PyGpu(parallel::waiting(|| Gpu::get(index))?)))
    }

    /// The GPU if this process has used it. The driver is not loaded for this.
    #[staticmethod]
    fn if_open(operation: &str, device: &Bound<PyAny>) -> PyResult<Option<PyGpu>> {
        with_index(operation, device, |index| Ok(Gpu::if_open(index)?.map(PyGpu)))
    }

    #[staticmethod]
    fn opened() -> Vec<PyGpu> {
        Gpu::opened().map(PyGpu).collect()
    }

    #[getter]
    fn index(&self) -> u8 {
        self.0.index
    }

    #[getter]
    fn name(&self) -> &str {
        &self.0.name
    }

    #[getter]
    fn capability(&self) -> (i32, i32) {
        self.0.capability
    }

    #[getter]
    fn multiprocessors(&self) -> usize {
        self.0.multiprocessors
    }

    #[getter]
    fn allocated(&self) -> usize {
        self.0.usage().allocated
    }

    #[getter]
    fn peak(&self) -> usize {
        self.0.usage().peak
    }

    fn reset_peak(&self) {
        self.0.reset_peak();
    }

    fn reserved(&self, py: Python) -> PyResult<usize> {
        during(py, "memory_reserved", || Ok(self.0.reserved()?))
    }

    fn free_and_total(&self, py: Python) -> PyResult<(usize, usize)> {
        waiting(py, "mem_get_info", || self.0.free_and_total()).map(Into::into)
    }

    fn empty_cache(&self, py: Python) -> PyResult<()> {
        waiting(py, "empty_cache", || self.0.empty_cache())
    }

    fn synchronize(&self, py: Python) -> PyResult<()> {
        during(py, "synchronize", || rtensor_core::queue::flush_own("a GPU was waited for"))?;
        waiting(py, "synchronize", || self.0.synchronize())
    }
}

#[pyclass(frozen, module = "rtensor._C", name = "_Event")]
struct PyEvent(Event);

#[pymethods]
impl PyEvent {
    #[new]
    fn new(py: Python, gpu: &PyGpu, timed: bool) -> PyResult<PyEvent> {
        during(py, "Event", || Ok(PyEvent(Event::new(gpu.0, timed)?)))
    }

    fn record(&self, py: Python) -> PyResult<()> {
        during(py, "Event.record", || {
            rtensor_core::queue::flush_own("an event was recorded").and_then(|()| Ok(self.0.record()?))
        })
    }

    fn is_done(&self, py: Python) -> PyResult<bool> {
        during(py, "Event.query", || Ok(self.0.is_done()?))
    }

    fn synchronize(&self, py: Python) -> PyResult<()> {
        waiting(py, "Event.synchronize", || self.0.synchronize())
    }

    fn hold_up(&self, py: Python, gpu: &PyGpu) -> PyResult<()> {
        during(py, "Event.wait", || Ok(self.0.hold_up(gpu.0)?))
    }

    fn milliseconds_until(&self, py: Python, end: &PyEvent) -> PyResult<f32> {
        during(py, "Event.elapsed_time", || Ok(self.0.milliseconds_until(&end.0)?))
    }
}

#[pyfunction]
fn _cuda_device_count(py: Python) -> usize {
    py.detach(Device::cuda_count)
}

/// The generator that operators use on a GPU when given none. The driver is not loaded for this.
#[pyfunction]
fn _cuda_generator(operation: &str, device: &Bound<PyAny>) -> PyResult<PyGenerator> {
    let device = with_index(operation, device, |index| Gpu::if_open(index).map(|_| Ok(Device::Cuda(Some(index))))?)?;
    Ok(PyGenerator(Generator::global_for(device), device))
}

#[pyfunction]
fn _swap_current_gpu(index: u8) -> u8 {
    Device::swap_current_gpu(index)
}

#[pyfunction]
fn _seed_gpus(seed: u64) {
    Generator::seed_gpus(seed);
}

pub fn register(module: &Bound<PyModule>) -> PyResult<()> {
    add_functions!(module: _cuda_device_count, _cuda_generator, _seed_gpus, _swap_current_gpu);
    module.add_class::<PyGpu>()?;
    module.add_class::<PyEvent>()
}
