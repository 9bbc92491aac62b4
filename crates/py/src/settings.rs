//! Settings of the process, and facts about its machine.

use pyo3::exceptions::PyRuntimeError;
use pyo3::prelude::*;
use rtensor_core::registry::autocast;
use rtensor_core::{DType, Device, SimdLevel, parallel};

use crate::constants::{self, PyDType, PyDevice};
use crate::error::{during, within};

/// The dtype of floating-point results that no operand decides.
#[pyfunction]
fn get_default_dtype(py: Python) -> PyResult<Bound<PyDType>> {
    PyDType::object(py, DType::default_float())
}

/// Set the dtype of floating-point results that no operand decides.
#[pyfunction]
#[pyo3(signature = (dtype, /))]
fn set_default_dtype(py: Python, dtype: &PyDType) -> PyResult<()> {
    during(py, "set_default_dtype", || DType::set_default_float(dtype.0))
}

/// The device that this thread's new tensors go to, unless they are given one.
#[pyfunction]
fn get_default_device() -> PyDevice {
    PyDevice(Device::for_new_tensors().resolved())
}

/// Set the device that this thread's new tensors go to, unless they are given one. None means the CPU.
#[pyfunction]
fn set_default_device(py: Python, device: Option<&Bound<PyAny>>) -> PyResult<()> {
    let device = device.map(constants::device).transpose().map_err(|error| within(py, "set_default_device", error))?;
    device.unwrap_or_default().use_for_new_tensors();
    Ok(())
}

/// How many threads share a large operation.
#[pyfunction]
fn get_num_threads() -> usize {
    parallel::num_threads()
}

/// Set how many threads share a large operation. Results do not depend on it.
#[pyfunction]
#[pyo3(signature = (count, /))]
fn set_num_threads(count: i64) -> PyResult<()> {
    let most = parallel::MAX_THREADS;
    if !(1..=most as i64).contains(&count) {
        return Err(PyRuntimeError::new_err(format!(
            "set_num_threads: expected from 1 to {most} threads, got {count}"
        )));
    }
    parallel::set_num_threads(count as usize);
    Ok(())
}

/// What this thread's products are computed in under autocast, on the CPU and on GPUs.
#[pyfunction]
fn _autocast_dtypes(py: Python) -> PyResult<Vec<Option<Bound<PyDType>>>> {
    autocast::dtypes().into_iter().map(|dtype| dtype.map(|dtype| PyDType::object(py, dtype)).transpose()).collect()
}

#[pyfunction]
fn _set_autocast_dtypes(on_cpu: Option<&PyDType>, on_gpus: Option<&PyDType>) {
    autocast::set_dtypes([on_cpu, on_gpus].map(|dtype| dtype.map(|dtype| dtype.0)));
}

/// The cores that the affinity mask and the container's quota allow.
#[pyfunction]
fn _available_cores() -> usize {
    std::thread::available_parallelism().map_or(1, usize::from)
}

/// How often `body()` reached a tensor's elements other than through `submit` or the path of small calls.
#[pyfunction]
fn _count_stray_accesses(body: &Bound<PyAny>) -> PyResult<usize> {
    let mut outcome = Ok(());
    let count = rtensor_core::count_stray_accesses(|| outcome = body.call0().map(drop));
    outcome.map(|()| count)
}

/// Gives back the memory that is kept for reuse, so that a call's own can be measured.
#[pyfunction]
fn _release_caches() {
    rtensor_core::release_caches();
}

/// The instruction set in use.
#[pyfunction]
fn _simd_level() -> &'static str {
    SimdLevel::current().name()
}

/// The instruction sets that this processor can run.
#[pyfunction]
fn _simd_levels() -> Vec<&'static str> {
    SimdLevel::supported().iter().map(|level| level.name()).collect()
}

pub fn register(module: &Bound<PyModule>) -> PyResult<()> {
    add_functions!(module: get_default_dtype, set_default_dtype, get_num_threads, set_num_threads);
    add_functions!(module: get_default_device, set_default_device, _available_cores, _count_stray_accesses);
    add_functions!(module: _autocast_dtypes, _set_autocast_dtypes, _simd_level, _simd_levels, _release_caches);
    Ok(())
}
