//! `rtensor._C`: the Python binding. It has no code for any single operator; those come from the core's table.

// `inventory`, behind `#[pymethods]`, names a platform that older compilers do not know.
#![allow(unexpected_cfgs)]

macro_rules! add_functions {
    ($module:ident: $($function:path),+) => { $($module.add_function(wrap_pyfunction!($function, $module)?)?;)+ };
}

/// A square table of the instances of an entry point. A method descriptor passes no data of its own, so each method
/// needs an entry point that knows its index.
macro_rules! entry_points {
    ($entry:ident: $($digit:literal)+) => {{
        const fn row<const HIGH: usize>() -> [pyo3::ffi::PyCFunctionFastWithKeywords; [$($digit),+].len()] {
            [$($entry::<HIGH, $digit>),+]
        }
        [$(row::<$digit>()),+]
    }};
}

mod autograd;
mod call;
mod compile;
mod constants;
mod construct;
mod cuda;
mod error;
mod generator;
mod interop;
mod members;
mod number;
mod overrides;
mod profiler;
mod settings;
mod shared;
mod storage;
mod tensor;
mod th;
mod tuples;

use pyo3::exceptions::PyImportError;
use pyo3::prelude::*;
use rtensor_core::{Error, SimdLevel, parallel};

#[global_allocator]
static ALLOCATOR: rtensor_core::Allocator = rtensor_core::Allocator;

// The identity of tensor objects relies on the interpreter lock.
#[pymodule(name = "_C", gil_used = true)]
fn extension(module: &Bound<PyModule>) -> PyResult<()> {
    SimdLevel::requested().map_err(PyImportError::new_err)?;
    error::engine(module.py(), rtensor_core::check_reserve)?;
    parallel::set_blocking_hook(|work| Python::attach(|py| py.detach(work)));
    parallel::set_interrupt_hook(|| Python::attach(|py| py.check_signals()).map_err(Error::foreign));
    rtensor_core::set_relink_hook(tensor::relink);

    let folders = module.py().import("sys")?.getattr("path")?.try_iter()?;
    rtensor_core::cuda::set_package_folders(folders.filter_map(|folder| folder.ok()?.extract().ok()).collect());

    module.add("_cuda_is_emulated", rtensor_core::cuda::is_emulated())?;
    module.add("__version__", env!("CARGO_PKG_VERSION"))?;
    module.setattr("_LinAlgError", module.py().get_type::<error::LinAlgError>())?;
    module.add("AcceleratorError", module.py().get_type::<error::AcceleratorError>())?;
    module.add("OutOfMemoryError", module.py().get_type::<error::OutOfMemoryError>())?;
    module.add_class::<tensor::PyTensor>()?;
    module.add_class::<storage::PyStorage>()?;
    module.add_class::<storage::PyTypedStorage>()?;
    overrides::register(module)?;
    overrides::guard_members(module.py())?;
    tensor::install_in_place(module.py())?;
    autograd::register(module)?;
    call::register(module)?;
    compile::register(module)?;
    constants::register(module)?;
    construct::register(module)?;
    cuda::register(module)?;
    generator::register(module)?;
    interop::register(module)?;
    members::register(module)?;
    profiler::register(module)?;
    settings::register(module)?;
    shared::register(module)?;
    th::register(module)?;

    let names: Vec<String> = module.index()?.extract()?;
    module.setattr("__all__", names.into_iter().filter(|name| !name.starts_with('_')).collect::<Vec<_>>())
}
