//! The profiler's switch, and spans around calls. Calls come here by the detour that function modes take.

use std::sync::{Mutex, PoisonError};

use pyo3::prelude::*;
use rtensor_core::Tensor;
use rtensor_core::profile::{self, Allocation, Kind, Options, Span};

use crate::call::Args;
use crate::overrides;
use crate::tensor::as_tensor;

/// The span of an operator, if the profiler is on.
#[cold]
pub fn operator(name: &str, args: &Args) -> Option<Span> {
    if !profile::is_on() {
        return None;
    }
    // A spare tensor would be handed out with no allocation to count.
    Tensor::drop_spares();
    let shapes = || args.iter().map(|arg| as_tensor(arg).map_or(Vec::new(), |x| x.sizes().to_vec())).collect();
    Span::open(name.to_owned().into(), Kind::Operator, &shapes)
}

/// A labelled span, from now until it is closed.
#[pyclass(frozen, module = "rtensor._C", name = "_Span")]
struct PySpan(Mutex<Option<Span>>);

#[pymethods]
impl PySpan {
    #[new]
    fn new(name: &str) -> PySpan {
        Tensor::drop_spares();
        PySpan(Mutex::new(Span::open(name.to_owned().into(), Kind::Label, &Vec::new)))
    }

    /// End the span.
    fn close(&self) {
        Tensor::drop_spares();
        let _span = self.0.lock().unwrap_or_else(PoisonError::into_inner).take();
    }
}

#[pyfunction]
fn _profiler_enabled() -> bool {
    profile::is_on()
}

/// False if it is on already.
#[pyfunction]
fn _start_profiler(shapes: bool, memory: bool, waits_for_gpus: bool) -> bool {
    let has_started = profile::start(Options { shapes, memory, wait: waits_for_gpus.then_some(wait_for_gpus) });
    if has_started {
        overrides::force_detour(true);
    }
    has_started
}

fn wait_for_gpus() {
    // A GPU's failure is lasting, so its next use reports it.
    rtensor_core::cuda::Gpu::opened().for_each(|gpu| drop(gpu.synchronize()));
}

#[pyfunction]
fn _stop_profiler() {
    Tensor::drop_spares();
    if profile::stop() {
        overrides::force_detour(false);
    }
}

/// The name, kind, thread, start, return, end and shapes.
type Row = (String, u32, u32, u64, u64, u64, Vec<Vec<usize>>);

#[pyfunction]
fn _take_profile() -> (Vec<Row>, Vec<Allocation>) {
    let (events, allocations) = profile::take();
    let row = |e: profile::Event| (e.name.into_owned(), e.kind as u32, e.thread, e.start, e.returned, e.end, e.shapes);
    (events.into_iter().map(row).collect(), allocations)
}

#[pyfunction]
fn _flops() -> (u128, u128, u128) {
    rtensor_core::flops().into()
}

pub fn register(module: &Bound<PyModule>) -> PyResult<()> {
    add_functions!(module: _flops, _profiler_enabled, _start_profiler, _stop_profiler, _take_profile);
    module.add_class::<PySpan>()
}
