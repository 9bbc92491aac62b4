//! The GPUs, streams, events and graphs behind `rtensor.cuda`.

use std::sync::Arc;

use pyo3::prelude::*;
use rtensor_core::cuda::{self, Event, Gauge, Gpu, Graph, Pool, Stream, Switch};
use rtensor_core::{Device, Generator, Result, parallel};

use crate::constants;
use crate::error::{during, engine, within};
use crate::generator::PyGenerator;
use crate::tensor::Given;

/// Makes a call to the driver that may wait.
fn waiting<T: Send>(py: Python, operation: &'static str, call: impl Fn() -> cuda::Result<T> + Sync) -> PyResult<T> {
    during(py, operation, || Ok(parallel::waiting(call)?))
}

/// Makes a call that must follow what `compile` has queued.
fn in_order<T: Send>(py: Python, operation: &'static str, call: impl Fn() -> cuda::Result<T> + Sync) -> PyResult<T> {
    during(py, operation, || rtensor_core::queue::flush_own("a GPU's stream was used"))?;
    waiting(py, operation, call)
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

    /// The four numbers of the blocks, their bytes, the bytes asked for and those reserved; then retries and refusals.
    fn usage(&self, py: Python) -> PyResult<([[usize; 4]; 4], usize, usize)> {
        let usage = in_order(py, "memory_stats", || self.0.usage())?;
        let numbers = |Gauge { current, peak, allocated, freed }| [current, peak, allocated, freed];
        Ok(([usage.blocks, usage.bytes, usage.requested, usage.reserved].map(numbers), usage.retries, usage.refusals))
    }

    fn reset_peaks(&self, py: Python) -> PyResult<()> {
        in_order(py, "reset_peak_memory_stats", || self.0.reset_peaks())
    }

    fn reset_totals(&self) {
        self.0.reset_totals();
    }

    fn set_limit(&self, bytes: Option<usize>) {
        self.0.set_limit(bytes);
    }

    fn current_stream(&self) -> PyStream {
        PyStream(self.0.stream())
    }

    fn default_stream(&self) -> PyStream {
        PyStream(self.0.default_stream)
    }

    fn take_stream(&self, py: Python, priority: i32) -> PyResult<PyStream> {
        waiting(py, "Stream", || self.0.take_stream(priority)).map(PyStream)
    }

    /// Calls a function of another library, which takes the GPU whose context is current.
    fn call_within<'py>(&self, function: &Bound<'py, PyAny>) -> PyResult<Bound<'py, PyAny>> {
        let _current = engine(function.py(), || Ok(self.0.enter()?))?;
        function.call0()
    }

    fn new_pool(&self) -> PyPool {
        PyPool(Pool::new(self.0))
    }

    fn begin_capture(&self, py: Python, pool: &PyPool) -> PyResult<()> {
        in_order(py, "CUDAGraph.capture_begin", || self.0.begin_capture(pool.0.clone()))
    }

    fn end_capture(&self, py: Python) -> PyResult<PyGraph> {
        let flushed = in_order(py, "CUDAGraph.capture_end", || Ok(()));
        flushed.and(waiting(py, "CUDAGraph.capture_end", || self.0.end_capture())).map(PyGraph)
    }

    fn free_and_total(&self, py: Python) -> PyResult<(usize, usize)> {
        waiting(py, "mem_get_info", || self.0.free_and_total()).map(Into::into)
    }

    fn empty_cache(&self, py: Python) -> PyResult<()> {
        waiting(py, "empty_cache", || self.0.empty_cache())
    }

    fn synchronize(&self, py: Python) -> PyResult<()> {
        in_order(py, "synchronize", || self.0.synchronize().and_then(|()| self.0.check_faults()))
    }
}

#[pyclass(frozen, module = "rtensor._C", name = "_Stream")]
struct PyStream(&'static Stream);

#[pymethods]
impl PyStream {
    /// The index of its GPU, its handle and its priority.
    #[getter]
    fn identity(&self) -> (u8, usize, i32) {
        (self.0.gpu, self.0.number(), self.0.priority)
    }

    fn give_up(&self) {
        self.0.give_up();
    }

    fn make_current(&self, py: Python) -> PyResult<()> {
        in_order(py, "set_stream", || Ok(())).map(|()| self.0.make_current())
    }

    fn is_capturing(&self, py: Python) -> PyResult<bool> {
        during(py, "is_current_stream_capturing", || Ok(self.0.is_capturing()?))
    }

    fn is_done(&self, py: Python) -> PyResult<bool> {
        in_order(py, "Stream.query", || self.0.is_done())
    }

    fn synchronize(&self, py: Python) -> PyResult<()> {
        in_order(py, "Stream.synchronize", || self.0.synchronize().and_then(|()| Gpu::get(self.0.gpu)?.check_faults()))
    }

    fn note_use_of(&self, py: Python, tensor: Given) -> PyResult<()> {
        during(py, "record_stream", || tensor.0.storage().record_stream(self.0))
    }
}

#[pyclass(frozen, module = "rtensor._C", name = "_Pool")]
struct PyPool(Arc<Pool>);

#[pyclass(frozen, module = "rtensor._C", name = "_Graph")]
struct PyGraph(Graph);

#[pymethods]
impl PyGraph {
    fn replay(&self, py: Python) -> PyResult<()> {
        in_order(py, "CUDAGraph.replay", || self.0.replay())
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

    fn record(&self, py: Python, stream: &PyStream) -> PyResult<()> {
        in_order(py, "Event.record", || self.0.record(stream.0))
    }

    fn is_done(&self, py: Python) -> PyResult<bool> {
        during(py, "Event.query", || Ok(self.0.is_done()?))
    }

    fn synchronize(&self, py: Python) -> PyResult<()> {
        waiting(py, "Event.synchronize", || self.0.synchronize().and_then(|()| self.0.gpu.check_faults()))
    }

    fn hold_up(&self, py: Python, stream: &PyStream) -> PyResult<()> {
        in_order(py, "Event.wait", || self.0.hold_up(stream.0))
    }

    fn milliseconds_until(&self, py: Python, end: &PyEvent) -> PyResult<f32> {
        during(py, "Event.elapsed_time", || Ok(self.0.milliseconds_until(&end.0)?))
    }
}

#[pyfunction]
fn _cuda_device_count(py: Python) -> usize {
    py.detach(cuda::device_count)
}

#[pyfunction]
fn _cuda_is_available(py: Python) -> bool {
    py.detach(cuda::is_available)
}

#[pyfunction]
fn _cudnn_version(py: Python) -> Option<usize> {
    py.detach(cuda::cudnn_version)
}

/// Gives the state of a switch, after setting it if one is given.
#[pyfunction]
#[pyo3(signature = (name, state = None))]
fn _cuda_switch(py: Python, name: &str, state: Option<bool>) -> PyResult<bool> {
    let switch = match name {
        "tf32_products" => Switch::Tf32Products,
        "tf32_convolutions" => Switch::Tf32Convolutions,
        "cudnn" => Switch::Cudnn,
        _ => return Err(pyo3::exceptions::PyKeyError::new_err(name.to_owned())),
    };
    if let Some(state) = state {
        in_order(py, "backends", || Ok(())).map(|()| switch.set(state))?;
    }
    Ok(switch.is_on())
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
    add_functions!(module: _cuda_device_count, _cuda_is_available, _cudnn_version, _cuda_switch);
    add_functions!(module: _cuda_generator, _seed_gpus, _swap_current_gpu);
    module.add_class::<PyGpu>()?;
    module.add_class::<PyStream>()?;
    module.add_class::<PyPool>()?;
    module.add_class::<PyGraph>()?;
    module.add_class::<PyEvent>()
}
