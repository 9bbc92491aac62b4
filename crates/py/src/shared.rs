//! Shared memory. `rtensor.multiprocessing` and the data loader make the files, and pass them between processes.

use std::sync::Arc;

use pyo3::prelude::*;
use rtensor_core::Mapping;

use crate::error::during;
use crate::storage::PyStorage;

/// Gives its object up at once, on whichever thread drops the memory.
pub struct Keeper(pub Option<Py<PyAny>>);

impl Drop for Keeper {
    fn drop(&mut self) {
        Python::try_attach(|_| drop(self.0.take()));
    }
}

/// A shared mapping of the first `size` bytes of a file, which must keep at least that many.
#[pyclass(frozen, module = "rtensor._C", name = "_Mapping")]
struct PyMapping(Arc<Mapping>);

#[pymethods]
impl PyMapping {
    #[new]
    fn new(descriptor: i32, size: usize, populate: bool) -> PyResult<PyMapping> {
        // SAFETY: the callers size the file first, and never shorten it. A file of the user's is theirs to keep whole.
        Ok(PyMapping(unsafe { Mapping::new(descriptor, size, populate) }?))
    }

    /// The storage of some of the bytes, which keeps `keeper` alive.
    fn storage(&self, py: Python, at: usize, size: usize, keeper: Py<PyAny>, resizable: bool) -> PyResult<PyStorage> {
        let keeper = Box::new(Keeper(Some(keeper)));
        during(py, "shared memory", || self.0.storage(at, size, keeper, resizable)).map(Into::into)
    }

    /// Move the contents of a storage here.
    fn adopt(&self, py: Python, storage: &PyStorage, at: usize, keeper: Py<PyAny>) -> PyResult<()> {
        during(py, "share_memory_", || self.0.adopt(storage.storage()?, at, Box::new(Keeper(Some(keeper)))))
    }
}

/// The keeper of a storage in shared memory, and otherwise None.
#[pyfunction]
fn _keeper_of(py: Python, storage: &PyStorage) -> Option<Py<PyAny>> {
    storage
        .in_memory()?
        .with_keeper(|keeper| Some(keeper.downcast_ref::<Keeper>()?.0.as_ref()?.clone_ref(py)))
        .flatten()
}

pub fn register(module: &Bound<PyModule>) -> PyResult<()> {
    add_functions!(module: _keeper_of);
    module.add_class::<PyMapping>()
}
